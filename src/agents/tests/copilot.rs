use serde_json::json;

use super::*;

fn event(kind: &str, data: Value) -> Value {
    json!({"type": kind, "id": format!("{kind}:{}", data["toolCallId"]), "timestamp": time(1), "data": data})
}

fn start() -> Value {
    event("session.start", json!({"sessionId": "s", "startTime": time(0), "context": {"cwd": "/shop"}}))
}

fn call(id: &str, tool: &str, arguments: Value, sent: &str) -> [Value; 2] {
    [
        event("tool.execution_start", json!({"toolCallId": id, "toolName": tool, "arguments": arguments})),
        event(
            "tool.execution_complete",
            json!({"toolCallId": id, "success": true, "result": {"content": sent}}),
        ),
    ]
}

#[test]
fn calls_keep_what_the_model_was_sent() {
    let long = "Output too large to read at once (9 MB). Saved to: /x\n\nPreview (first 500 chars):\none\ntw\n<shellId: 0 completed with exit code 0>";
    let mut by_subagent = call("f", "view", json!({"path": "b.py"}), "b");
    by_subagent.iter_mut().for_each(|event| event["agentId"] = "child".into());
    by_subagent.reverse();
    let events = [
        [start(), event("user.message", json!({"content": "Go"}))],
        call("a", "view", json!({"path": "a.py", "view_range": [3, 5]}), "three"),
        call("b", "bash", json!({"command": "cat a.py"}), long),
        call("c", "bash", json!({"command": "make"}), "no rule\n<shellId: 1 completed with exit code 2>"),
        call("d", "bash", json!({"command": "./slow"}), "<command started in background with shellId: j>"),
        call("e", "read_bash", json!({"shellId": "j"}), "late\n<shellId: j completed with exit code 0>"),
        by_subagent,
        call("g", "edit", json!({"path": "a.py", "old_str": "x", "new_str": "y"}), "Updated."),
        [event("hook.start", json!({})), event("novel.thing", json!({}))],
    ];
    let reading = read_records(&events.concat());
    let expected = [
        "> Go",
        "a: read a.py => three",
        "b: $ cat a.py => one\ntw\n[truncated]",
        "c: $ make (failed) => no rule",
        "d: $ ./slow => ",
        "e: inert => late",
        "[child] f: read b.py => b",
        "g: edit a.py => Updated.",
    ];
    assert_eq!(story(&reading), expected);
    let calls = calls(&reading);
    assert_eq!((calls[3].left_running.as_deref(), calls[4].ended_job.as_deref()), (Some("j"), Some("j")));
    assert_eq!((calls[4].output_of.as_deref(), applied(calls[6], "x")), (Some(&calls[3].action), "y".into()));
    assert_eq!(reading.skipped, [("unknown record type \"novel.thing\"".into(), 1)].into());
}

#[test]
fn totals_count_only_where_requests_have_no_records() {
    let usage = json!({"model": "m", "inputTokens": 100, "outputTokens": 7, "cacheReadTokens": 20});
    let totals = event("session.shutdown", json!({"modelMetrics": {"m": {"usage": usage}}}));
    let request = event("session.usage_record", json!({"usage": usage}));
    for events in [vec![start(), totals.clone()], vec![start(), request, totals]] {
        let reading = read_records(&events);
        assert_eq!((tokens(&reading), models(&reading)), ([100, 7, 20], vec![("m", 7)]));
    }
}

#[test]
fn a_session_in_a_layout_that_we_do_not_know_is_reported() {
    let home = Home::new();
    home.write(".copilot/session-state/s/events.jsonl", lines(&[start()]));
    home.write(".copilot/session-state/t/events.jsonl", lines(&vec![json!({"kind": "begin"}); 200]));
    let catalog = Catalog::default();
    let found = named("copilot").unwrap().discover(home.path(), Wanted::Project("/shop".as_ref()), &catalog);
    let [problem] = &catalog.problems()[..] else { panic!("{:?}", catalog.problems()) };
    assert!(found.len() == 1 && problem.contains("t/events.jsonl was not read: this version"), "{problem}");
}
