use serde_json::json;

use super::*;
use crate::model::Output;

pub fn header(id: &str, parent: Option<&str>) -> Value {
    json!({"type": "session", "id": id, "cwd": "/shop", "timestamp": time(0), "parentSession": parent})
}

pub fn entry(second: u32, message: Value) -> Value {
    json!({"type": "message", "timestamp": time(second), "message": message})
}

pub fn call(id: &str, tool: &str, arguments: Value) -> Value {
    let content = json!([{"type": "toolCall", "id": id, "name": tool, "arguments": arguments}]);
    json!({"role": "assistant", "content": content, "usage": {"input": 5, "output": 10}})
}

pub fn result(id: &str, text: &str, extra: (&str, Value)) -> Value {
    json!({"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": text}], extra.0: extra.1})
}

fn session(messages: Vec<Value>) -> ParsedBatch {
    let entries = (1..).zip(messages).map(|(second, message)| entry(second, message));
    read_records(&[header("s", None)].into_iter().chain(entries).collect::<Vec<_>>())
}

#[test]
fn results_lose_their_footers_and_calls_that_never_ran_are_inert() {
    let mut aborted = call("x", "bash", json!({"command": "rm a.py"}));
    aborted["stopReason"] = json!("aborted");
    let reading = session(vec![
        call("a", "read", json!({"path": "a.py"})),
        result("a", "x\n\n[82 more lines in file. Use offset=2 to continue.]", ("isError", json!(false))),
        call("b", "bash", json!({"command": "make"})),
        result(
            "b",
            "y\n\n[Showing lines 9-9 of 9. Full output: /x]\n\nCommand exited with code 1",
            ("isError", json!(true)),
        ),
        call("c", "grep", json!({"pattern": "z"})),
        result("c", "a-1.py-3-   y\na-1.py:4: z:5: w", ("isError", json!(false))),
        aborted,
        json!({"role": "user", "content": "Stop"}),
    ]);
    let expected = [
        "a: read a.py => x\n",
        "b: $ make (failed) => y\n",
        "c: search z => a-1.py-3-  y\na-1.py:4:z:5: w",
        "x: inert (failed) => ?",
        "> Stop",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!(output_tokens([&reading]), 40);
}

#[test]
fn an_edit_follows_pis_own_patch_or_else_any_form_of_its_arguments() {
    let one = json!({"oldText": "a", "newText": "b"});
    for (mut input, details, after) in [
        (one.clone(), json!({"diff": "for display"}), "b —\r\n"),
        (json!({"edits": one}), json!({}), "b —\r\n"),
        (json!({"edits": json!([one]).to_string()}), json!(null), "b —\r\n"),
        (json!({"edits": [one]}), json!({"patch": "--- a\n+++ a\n@@ -1 +1 @@\n-a —\n+b -\n"}), "b -\r\n"),
    ] {
        input["path"] = json!("a.py");
        let reading = session(vec![call("a", "edit", input), result("a", "", ("details", details))]);
        assert_eq!(applied(calls(&reading)[0], "a —\r\n"), after);
    }
}

#[test]
fn subagents_and_scripts_yield_their_inner_calls() {
    let child = [call("in", "read", json!({"path": "a.py"})), result("in", "x", ("isError", json!(false)))];
    let nested = json!({"complete": true, "calls": [{"id": "b/1", "name": "read", "status": "ok", "arguments": {"path": "b.py"}}]});
    let reading = session(vec![
        call("a", "subagent", json!({})),
        result("a", "", ("details", json!({"results": [{"agent": "scout", "messages": child}]}))),
        call("b", "codemode", json!({})),
        result("b", "Script completed\nWall time 0 seconds\nOutput:\ny", ("nestedCalls", nested)),
    ]);
    assert_eq!(
        story(&reading),
        ["[scout:a:0] in: read a.py => x", "a: inert => ", "b/1: read b.py => y", "b: inert => "]
    );
    assert_eq!(output_tokens([&reading]), 30);
}

#[test]
fn children_are_related_sessions_whose_copied_entries_match_the_parents() {
    let home = Home::new();
    let shared = [entry(1, call("a", "ls", json!({}))), entry(2, result("a", "", ("isError", json!(false))))];
    let write = |folder: &str, id: &str, parent| {
        home.write(
            &format!(".pi/agent/sessions/{folder}/t_{id}.jsonl"),
            lines(&[&[header(id, parent)], &shared[..]].concat()),
        )
    };
    let parent = write("--shop--", "one", None);
    let child = write("--shop--", "two", Some("/another/machine/t_one.jsonl"));
    write("--shop-lib--", "three", Some(r"C:\pi\t_two.jsonl"));
    write("--shop--", "unrelated", None);
    let pi = named("pi").unwrap();
    let related = pi.related(&pi.discover(home.path(), Wanted::Id("on"), &Catalog::default())[0]);
    assert_eq!(related.iter().map(|found| &found.session.0).collect::<Vec<_>>(), ["two", "three"]);
    assert_eq!(read(&parent).activity, read(&child).activity);
}

#[test]
fn a_hook_cannot_confirm_what_a_script_was_given() {
    let payload = json!({"tool_name": "read", "tool_input": {"path": "a.py"}, "tool_response": "x", "parent_tool_use_id": "b"});
    assert_eq!(hooked("pi", payload).output, Output::Unconfirmed("x".into()));
}
