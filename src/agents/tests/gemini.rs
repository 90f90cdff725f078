use serde_json::json;

use super::*;
use crate::model::Before;

/// Of `/home/dev/shop`.
const HASH: &str = "e828acfc792e3bbcd2a6c6c35323cb44b7b438741c168c8ec59aefe347f193bb";

fn header(id: &str, kind: &str) -> Value {
    json!({"sessionId": id, "projectHash": HASH, "startTime": time(0), "kind": kind})
}

fn reply(second: u32, calls: &[Value]) -> Value {
    let tokens = json!({"input": 100, "output": 10, "thoughts": 2, "cached": 40});
    json!({"id": format!("m{second}"), "type": "gemini", "timestamp": time(second), "tokens": tokens, "toolCalls": calls})
}

fn call(id: &str, name: &str, args: Value, output: &str) -> Value {
    let response =
        |id: &str, output: &str| json!({"functionResponse": {"id": id, "response": {"output": output}}});
    json!({"id": id, "name": name, "args": args, "status": "success", "result": [response("other", "no"), response(id, output)]})
}

#[test]
fn a_message_that_grows_counts_once_and_removals_erase_nothing() {
    let partial =
        "\nIMPORTANT: The file content has been truncated.\n\n--- FILE CONTENT (truncated) ---\ntwo";
    let read = call("r", "read_file", json!({"file_path": "a.py"}), partial);
    let output = "<untrusted_context>\nOutput: Exit Code: 0\nExit Code: 2\nProcess Group PGID: 9\n</untrusted_context>";
    let ran = call("c", "run_shell_command", json!({"command": "make", "dir_path": "lib"}), output);
    let mut edit = call(
        "e",
        "replace",
        json!({"file_path": "a.py", "old_string": "  one", "new_string": "1"}),
        "Here is the updated code:\n1",
    );
    edit["resultDisplay"] = json!({"originalContent": "one\ntwo\n", "newContent": "1\ntwo\n"});
    let parts = ["See @b.py", "\n--- Content from referenced files ---", "\nContent from @b.py:\n", "b"]
        .map(|text| json!({"text": text}));
    let reading = read_records(&[
        header("s1", "main"),
        json!({"id": "u0", "type": "user", "content": [{"text": "<session_context>"}]}),
        json!({"id": "u1", "type": "user", "content": parts}),
        reply(1, &[json!({"id": "r", "name": "read_file", "status": "scheduled"})]),
        reply(1, std::slice::from_ref(&read)),
        reply(1, &[read, ran]),
        json!({"$patch": {"removeIds": ["m1"]}}),
        reply(2, &[edit]),
    ]);
    let expected = [
        "> See @b.py",
        "u1@2: read b.py => b",
        "r: read a.py => two",
        "c: $ make (failed) => Exit Code: 0",
        "e: edit a.py => 1",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!((&*calls(&reading)[2].cwd, tokens(&reading)), ("lib", [200, 24, 80]));
    assert_eq!(first_edit(calls(&reading)[3]).before, Before::Text("one\ntwo\n".into()));
    assert_eq!(applied(calls(&reading)[3], "one\r\ntwo\r\n"), "1\r\ntwo\r\n");
}

#[test]
fn a_subagents_log_belongs_to_its_parent() {
    let (home, id) = (Home::new(), "12345678-abcd");
    home.write(".gemini/tmp/shop/.project_root", "/shop");
    home.write(".gemini/tmp/shop/chats/session-1-12345678.jsonl", lines(&[header(id, "main")]));
    let records =
        [header("x", "subagent"), reply(1, &[call("r", "read_file", json!({"file_path": "a.py"}), "a")])];
    let child = home.write(&format!(".gemini/tmp/shop/chats/{id}/x.jsonl"), lines(&records));
    assert_eq!(discovered("gemini", &home, Wanted::Project("/shop".as_ref())), [identify(&child)]);
    assert_eq!(story(&read(&child)), ["[x] r: read a.py => a"]);
}

#[test]
fn an_older_document_is_found_by_its_hash_and_counts_offsets_from_zero() {
    let (home, mut file) = (Home::new(), header("s1", "main"));
    let output = "Command: ls\nDirectory: (root)\nOutput: a.py\nError: (none)\nExit Code: 0\nSignal: 0";
    file["messages"] = json!([reply(
        1,
        &[
            call(
                "r",
                "read_file",
                json!({"absolute_path": "/home/dev/shop/a.py", "offset": 4, "limit": 2}),
                "five"
            ),
            call("c", "run_shell_command", json!({"command": "ls"}), output),
        ]
    )]);
    let path = home.write(&format!(".gemini/tmp/{HASH}/chats/session-1.json"), format!("{file:#}"));
    assert_eq!(discovered("gemini", &home, Wanted::Project("/home/dev/shop".as_ref())), [identify(&path)]);
    let reading = read(&path);
    assert_eq!(story(&reading)[1], "c: $ ls => a.py");
    assert!(matches!(
        calls(&reading)[0].action,
        Action::Read { first_line: Some(5), line_count: Some(2), .. }
    ));
    let resumed =
        home.write(&format!(".gemini/tmp/{HASH}/chats/session-1.jsonl"), lines(&[header("s1", "main")]));
    assert_eq!(identify(&path).path, resumed);
}
