use serde_json::json;

use super::*;
use crate::model::Change;

fn step(index: u32, kind: &str, content: &str) -> Value {
    let source = if kind == "USER_INPUT" { "USER_EXPLICIT" } else { "MODEL" };
    json!({"step_index": index, "source": source, "type": kind, "status": "DONE", "created_at": time(index), "content": content})
}

fn reply(index: u32, calls: &[(&str, Value)]) -> Value {
    let mut reply = step(index, "PLANNER_RESPONSE", "");
    reply["tool_calls"] = calls.iter().map(|(name, args)| json!({"name": name, "args": args})).collect();
    reply
}

fn view(path: &str) -> (&str, Value) {
    ("view_file", json!({"AbsolutePath": path}))
}

#[test]
fn results_find_their_calls_by_number_across_disorder_and_rewinds() {
    let mut running = step(6, "GENERIC", "Tool is running as a background task");
    running["status"] = "RUNNING".into();
    let finished = "Task id \"x/task-6\" finished with result:\n\n\t\t\t\tThe command exited with code 1.\n\t\t\t\tOutput:\n\t\t\t\tno\n</SYSTEM_MESSAGE>";
    let reading = read_records(&[
        step(0, "USER_INPUT", "<USER_REQUEST>\nGo.\n</USER_REQUEST>\n<ADDITIONAL_METADATA>"),
        step(2, "GENERIC", "Total Lines: 2\n1: one\n2: \nThe above content"),
        reply(1, &[view("/shop/a.py"), ("grep_search", json!({"Query": "x"})), view("/shop/lost.py")]),
        step(
            3,
            "GENERIC",
            &json!({"File": "C:\\shop\\a.py", "LineNumber": 4, "LineContent": "x\r"}).to_string(),
        ),
        reply(5, &[("run_command", json!({"CommandLine": "make", "Cwd": "/shop/lib"}))]),
        running,
        step(7, "SYSTEM_MESSAGE", finished),
        step(0, "USER_INPUT", "Again."),
        reply(1, &[view("/shop/b.py")]),
        step(2, "ERROR_MESSAGE", "1: bad call"),
    ]);
    let expected = [
        "> Go.",
        "step-2: read /shop/a.py => 1: one\n2: \n",
        "step-3: search x => c:/shop/a.py:4:x\n",
        "step-4: read /shop/lost.py (failed) => ?",
        "step-6: $ make (failed) => no\n",
        "> Again.",
        "step-2: read /shop/b.py (failed) => ",
    ];
    assert_eq!((story(&reading), &*calls(&reading)[3].cwd), (expected.map(String::from).into(), "/shop/lib"));
}

#[test]
fn an_abridged_edit_is_unknown_unless_its_diff_is_whole() {
    let cut =
        |tool| (tool, json!({"TargetFile": "\"/shop/a.py\"", "CodeContent": "\"long\n<truncated 9 bytes>"}));
    let diff = "[diff_block_start]\n@@ -2,2 +2,2 @@\n-x\n+y\n \n[diff_block_end]";
    let reading = read_records(&[
        reply(0, &[cut("write_to_file"), cut("replace_file_content")]),
        step(1, "CODE_ACTION", "Created file"),
        step(2, "CODE_ACTION", diff),
    ]);
    assert_eq!(first_edit(calls(&reading)[0]).change, Change::Unknown);
    assert_eq!(applied(calls(&reading)[1], "x\r\nx\r\n"), "x\r\ny\r\n");
    assert_eq!(reading.skipped["argument cut short in an abridged log"], 2);
}

#[test]
fn every_copy_of_a_log_leads_to_the_one_with_the_most() {
    let (home, logs) = (Home::new(), ".gemini/antigravity-cli/brain/c1/.system_generated/logs");
    let views = [view("/shop/lib/a.py"), view("/shop/b.py"), view("/home/dev/.gemini/brain/plan.md")];
    let log = |steps| lines(&vec![reply(0, &views); steps]);
    let [full, abridged, shard] = ["transcript_full.jsonl", "transcript.jsonl", "chunks/transcript/0.jsonl"]
        .map(|name| home.write(&format!("{logs}/{name}"), log(1)));
    let found = discovered("antigravity", &home, Wanted::Project("/shop".as_ref()));
    assert_eq!((&*found[0].session.0, &found[0].path), ("c1", &full));
    assert_eq!(identify(&shard), found[0]);
    fs::write(&abridged, log(9)).unwrap();
    assert_eq!(identify(&full).path, abridged);
}
