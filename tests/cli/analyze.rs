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
    insta::assert_snapshot!(shown + &place.stable(&place.sh("cat t/runs/* t/steps/* t/reads/* t/edits/*")), @"");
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
    insta::assert_snapshot!(files + &shard("1/3"), @"");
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
