//! `analyze`: tables from transcripts, with no project.

use serde_json::json;

use crate::support::Place;

const GOLD: &str = "--- a/a.py\n+++ b/a.py\n@@ -7,3 +7,3 @@\n x\n-y\n+z\n w\n";

/// A run that reads around the line that `GOLD` changes, one that misses it, and a broken file.
fn with_runs() -> Place {
    let place = Place::new();
    let bash = |command: &str, output: &str| json!({"tool_name": "bash", "tool_args": {"command": command}, "tool_result": output});
    let edit = json!({"tool_name": "edit_file", "tool_args": {"path": "a.py", "old_string": "y", "new_string": "z"}});
    let runs = [
        (
            "shop-1",
            vec![
                bash("grep -n \"x, y\" a.py", "2:x, y\n"),
                bash("sed -n 7,9p a.py", "x\ny\nw\n"),
                edit,
                bash("pytest -q", "ok"),
            ],
        ),
        ("shop-2", vec![bash("tail -1 a.py", "w\n")]),
    ];
    for (task, steps) in runs {
        let run = json!({"metadata": {"session_id": task, "cwd": "/testbed"}, "steps": steps});
        place.write(format!("runs/{task}.json"), run.to_string());
        place.write(format!("gold/{task}.patch"), GOLD);
    }
    place.write("runs/broken.json", "{\"trajectory\": [");
    place.write("runs/notes.md", "No transcript.");
    place
}

#[test]
fn runs_become_tables_and_a_bad_file_becomes_a_row() {
    let place = with_runs();
    let shown =
        place.shown(&["agentcov", "analyze", "runs", "--out", "t", "--format", "csv", "--gold", "gold"]);
    insta::assert_snapshot!(shown + &place.stable(&place.sh("cat t/runs/* t/steps/* t/reads/* t/edits/*")), @r#"
    Wrote 2 runs to t
    --- stderr
    warning: 1 file could not be read: see the `error` column of `runs`
    run_id,file,error,agent,session,task,model,outcome,cost_usd,input_tokens,output_tokens,cached_tokens,prompts,steps,test_runs,files_read,files_edited,skipped_records,gold_lines,gold_lines_seen,gold_first_step,gold_all_step,gold_file_step
    8a525ad2037a2e45,runs/broken.json,~/shop/runs/broken.json is not complete JSON: EOF while parsing a list at line 1 column 16,,,,,,,,,,,,,,,,,,,,
    e79740e785cc8ed8,runs/shop-1.json,,trajectory,shop-1,shop-1,,,,,,,0,4,1,1,1,0,1,1,2,2,1
    0c2a4480f1abda6f,runs/shop-2.json,,trajectory,shop-2,shop-2,,,,,,,0,1,0,1,0,0,1,0,,,1
    run_id,step,call_id,time,subagent,tool,action,command,failed,runs_tests
    e79740e785cc8ed8,1,shop-1:1,[time],,bash,shell,"grep -n ""x, y"" a.py",false,false
    e79740e785cc8ed8,2,shop-1:2,[time],,bash,shell,"sed -n 7,9p a.py",false,false
    e79740e785cc8ed8,3,shop-1:3,[time],,edit_file,edit,,false,false
    e79740e785cc8ed8,4,shop-1:4,[time],,bash,shell,pytest -q,false,true
    0c2a4480f1abda6f,1,shop-2:1,[time],,bash,shell,tail -1 a.py,false,false
    run_id,step,path,start,end,kind,basis,gold
    e79740e785cc8ed8,1,a.py,2,2,search_hit,numbered,false
    e79740e785cc8ed8,2,a.py,7,9,read,counted,true
    0c2a4480f1abda6f,1,a.py,,,read,named,false
    run_id,step,path,change,gold
    e79740e785cc8ed8,3,a.py,modify,true
    "#);
    assert!(!place.root.join(".agentcov").exists());
}

#[test]
fn shards_share_a_folder_and_each_replaces_only_its_own_part() {
    let place = with_runs();
    let shard = |shard| {
        place.shown(&["agentcov", "analyze", "runs", "--out", "t", "--format", "csv", "--shard", shard])
    };
    for each in ["1/2", "2/2", "0/2"] {
        shard(each);
    }
    let files = place.sh("ls t/runs; tail -qn +2 t/runs/* | cut -d, -f2 | sort");
    insta::assert_snapshot!(files + &shard("1/3"), @r"
    part-00000-of-00002.csv
    part-00001-of-00002.csv
    runs/broken.json
    runs/shop-1.json
    runs/shop-2.json
    --- stderr
    agentcov: error: t/runs/part-00000-of-00002.csv has a different format or number of shards
    hint: give another --out, or delete the old tables
    --- exit 2
    ");
}

/// These columns of a CSV table in the folder `t`. The cells must hold no comma.
fn columns(place: &Place, table: &str, numbers: &str) -> String {
    place.sh(&format!("tail -qn +2 t/{table}/* | cut -d, -f{numbers}"))
}

#[test]
fn reference_patches_count_however_they_were_saved() {
    let place = with_runs();
    let task = json!({"instance_id": "shop-1", "patch": GOLD});
    for (name, text) in [
        ("spaces.patch", GOLD.replace('\n', "  \n")),
        ("windows.patch", format!("\u{feff}{}", GOLD.replace('\n', "\r\n"))),
        ("dots.patch", GOLD.replace("a/a", "./a").replace("b/a", "./a")),
        ("TASKS.JSONL", format!("\u{feff}{task}\n\n")),
        ("array.json", format!("{:#}", json!([task]))),
    ] {
        place.write(name, text);
        place.ok(&[
            "agentcov",
            "analyze",
            "runs/shop-1.json",
            "--out",
            "t",
            "--format",
            "csv",
            "--gold",
            name,
        ]);
        assert_eq!(columns(&place, "runs", "19-"), "1,1,2,2,1\n", "{name}");
    }
    place.write("other.patch", GOLD.replace("a.py", "b.py"));
    insta::assert_snapshot!(place.shown(&["agentcov", "analyze", "runs/shop-1.json", "--out", "u", "--gold", "other.patch"]), @r"
    Wrote 1 run to u
    --- stderr
    warning: no run read or edited a file of its reference patch: check the paths in the patches
    ");
}

#[test]
fn a_harbor_trial_is_one_run_with_its_task_and_reward() {
    let place = Place::new();
    let bash =
        |command: &str| json!({"tool_calls": [{"function_name": "bash", "arguments": {"command": command}}]});
    let steps = [bash("mkdir -p out && python tests/runtests.py"), bash("=1+1")];
    let run = json!({"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"model_name": "m"}, "steps": steps});
    let result = json!({"task_name": "shop-1", "verifier_result": {"rewards": {"reward": 1.0}}});
    let own_log = json!({"trajectory_format": "mini-swe-agent-1", "messages": []});
    for (name, content) in [
        ("agent/trajectory.json", run),
        ("agent/mini-swe-agent.trajectory.json", own_log),
        ("config.json", json!({})),
        ("result.json", result),
    ] {
        place.write(format!("jobs/trial/{name}"), content.to_string());
    }
    place.ok(&["agentcov", "analyze", "jobs", "--out", "t", "--format", "csv"]);
    assert_eq!(
        columns(&place, "runs", "2,3,6-8,15"),
        "jobs/trial/agent/trajectory.json,,shop-1,m,reward 1,1\n"
    );
    // No time is made up, and no cell is a formula.
    assert_eq!(columns(&place, "steps", "4,8"), ",mkdir -p out && python tests/runtests.py\n,'=1+1\n");
}

#[test]
fn a_name_in_capitals_is_read_like_any_other() {
    let place = Place::new();
    let step = json!({"tool_name": "bash", "tool_args": {"command": "ls"}});
    place.write("runs/A.JSONL", format!("{{damaged\n{step}\n"));
    place.write("runs/B.JSON", "{}");
    place.ok(&["agentcov", "analyze", "runs", "--out", "t", "--format", "csv"]);
    assert_eq!(
        columns(&place, "runs", "2,3,14"),
        "runs/A.JSONL,,1\nruns/B.JSON,not a transcript in a known format,\n"
    );
}

#[test]
#[ignore = "needs Java, and a python3 that has pyspark"]
fn spark_reads_the_shards_of_a_folder_as_one_table() {
    let place = with_runs();
    // There are four files, so the last shard has no rows.
    for shard in ["0/5", "1/5", "2/5", "3/5", "4/5"] {
        place.ok(&["agentcov", "analyze", "runs", "--out", "t", "--gold", "gold", "--shard", shard]);
    }
    let script = "
import os
os.environ['SPARK_LOCAL_IP'] = '127.0.0.1'
from pyspark.sql import SparkSession
spark = SparkSession.builder.master('local[1]').config(map={
    'spark.driver.host': '127.0.0.1', 'spark.driver.bindAddress': '127.0.0.1', 'spark.ui.enabled': 'false',
    'spark.sql.shuffle.partitions': '1', 'spark.local.dir': os.path.abspath('spark'),
}).getOrCreate()
tables = {name: spark.read.parquet(f't/{name}') for name in ['runs', 'steps', 'reads', 'edits']}
print(len(tables['runs'].inputFiles()), [table.count() for table in tables.values()])
seen = tables['reads'].where('gold').join(tables['runs'], 'run_id').select('task', 'path', 'start', 'end', 'gold_first_step')
print([tuple(row) for row in seen.collect()])
spark.stop()
";
    assert_eq!(place.ok(&["python3", "-c", script]), "5 [3, 5, 3, 1]\n[('shop-1', 'a.py', 7, 9, 2)]\n");
}

#[test]
#[ignore = "needs a python3 that has duckdb"]
fn duckdb_reads_the_same_rows_from_parquet_as_from_csv() {
    let place = with_runs();
    for format in ["csv", "parquet"] {
        place.ok(&["agentcov", "analyze", "runs", "--out", format, "--format", format, "--gold", "gold"]);
    }
    let script = "
import duckdb
for table in ['runs', 'steps', 'reads', 'edits']:
    parquet = duckdb.read_parquet(f'parquet/{table}/*')
    csv = duckdb.read_csv(f'csv/{table}/*', header=True, dtype=[str(kind) for kind in parquet.types])
    assert parquet.columns == csv.columns and parquet.fetchall() == csv.fetchall() != [], table
";
    place.ok(&["python3", "-c", script]);
}
