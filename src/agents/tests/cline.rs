use serde_json::json;

use super::*;

fn exchange(second: i64, id: &str, tool: &str, input: Value, result: Value) -> [Value; 2] {
    let ts = 1_770_000_000_000 + second * 1000;
    let metrics = json!({"inputTokens": 100, "outputTokens": 10, "cacheReadTokens": 40});
    [
        json!({"id": id, "role": "assistant", "ts": ts, "metrics": metrics, "content": [{"type": "tool_use", "id": id, "name": tool, "input": input}]}),
        json!({"role": "user", "ts": ts + 1, "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
    ]
}

#[test]
fn each_item_of_a_batch_is_a_call_and_long_output_is_cut_as_it_was_for_the_model() {
    let (home, folder) = (Home::new(), ".cline/data/sessions/s1");
    let item = |query: &str, result: &str, success: bool| json!({"query": query, "result": result, "success": success});
    let long = ["a".repeat(3983), "b".repeat(100), "c".repeat(3983)].concat();
    let typed = |text: &str| json!({"role": "user", "ts": 1_770_000_000_000_i64, "content": [{"type": "text", "text": text}]});
    let messages = [
        [typed("<user_input mode=\"act\">Go.</user_input>"), typed("[SYSTEM] Finish.")],
        exchange(
            1,
            "r",
            "read_files",
            json!({}),
            json!([item("a.py:2-EOF", "2 | two", true), item("gone.py", "", false)]),
        ),
        exchange(
            3,
            "c",
            "run_commands",
            json!({"commands": ["cat big", {"command": "ls", "args": ["a b"]}]}),
            json!([item("cat…", &long, true), item("ls", "", true)]),
        ),
        exchange(
            4,
            "e",
            "editor",
            json!({"path": "a.py", "insert_line": 2, "new_text": "new"}),
            item("insert:a.py", "ok", true).to_string().into(),
        ),
    ];
    home.write(
        &format!("{folder}/s1.json"),
        json!({"session_id": "s1", "cwd": "/shop", "messages_path": ""}).to_string(),
    );
    home.write(
        &format!("{folder}/s1.messages.json"),
        json!({"sessionId": "s1", "messages": messages.concat()}).to_string(),
    );
    let searched = exchange(2, "s", "search_codebase", json!({}), json!([item("total", "none", true)]));
    let child = json!({"sessionId": "s1__x", "origin": {"parentThreadId": "s1"}, "messages": searched});
    let child = home.write(&format!("{folder}/agent_x.messages.json"), child.to_string());

    assert_eq!(discovered("cline", &home, Wanted::Project("/shop".as_ref())), [identify(&child)]);
    let reading = read(&child);
    let cut = format!("c: $ cat big => {}", long.replace(&"b".repeat(100), "\n[truncated]\n"));
    let expected = [
        "> Go.",
        "r: read a.py => 2 | two",
        "r#2: read gone.py (failed) => ",
        "[agent_x] s: search total => none",
        &cut,
        "c#2: $ ls 'a b' => ",
        "e: edit a.py => ok",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!(
        (applied(calls(&reading)[5], "1\n2\n"), tokens(&reading)),
        ("1\nnew\n2\n".into(), [400, 40, 160])
    );
}

const TASK: &str = "<task>\nGo.\n</task>\n\n<environment_details>\n# Current Working Directory (c:\\my shop) Files\n</environment_details>";
const DIFF: &str = "------- SEARCH\none\n=======\n</diff>\n+++++++ REPLACE";
const SAVED: &str = "[replace_in_file for 'a.py'] Result:\nSaved.\n\n<final_file_content path=\"a.py\">\n</diff>\n\n</final_file_content>";
const RAN: &str =
    "[execute_command for 'echo 'a' && b < c'] Result:\nCommand failed with exit code 1.\nOutput:\na";

#[test]
fn a_classic_task_has_calls_as_tags_or_blocks_and_results_as_text() {
    let said = |role: &str, texts: &[&str]| json!({"role": role, "content": texts.iter().map(|text| json!({"type": "text", "text": text})).collect::<Vec<_>>()});
    let formatted = "[write_to_file for 'b.py'] Result:\nSaved.\n<final_file_content path=\"b.py\">\nb = 1\n\n</final_file_content>";
    let messages = json!([
        said("user", &[TASK]),
        said("assistant", &["So:\n<execute_command>\n<command>echo 'a' && b < c</command>\n</execute_command>"]),
        said("user", &[RAN]),
        said("assistant", &[&format!("<replace_in_file>\n<path>a.py</path>\n<diff>\n{DIFF}\n</diff>\n</replace_in_file>")]),
        said("user", &[SAVED, "<user_message>\nMore.\n</user_message>"]),
        said("assistant", &["<read_file><path>a.py</path></read_file>"]),
        said("user", &["[read_file for 'a.py'] Result:", "<task>no prompt</task>"]),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "w", "name": "write_to_file", "input": {"absolutePath": "b.py", "content": "b=1"}}]},
        said("user", &[formatted]),
    ]);
    let (home, task) = (Home::new(), ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks/17");
    home.write(&format!("{task}/api_conversation_history.json"), messages.to_string());
    let found = discovered("cline", &home, Wanted::Id("1"));
    assert_eq!(found[0].cwd.as_deref(), Some("c:/my shop"));
    let reading = read_on(&found[0], None);
    let expected = [
        "> Go.",
        "17:1.0.0: $ echo 'a' && b < c (failed) => a",
        "17:3.0.0: edit a.py => </diff>\n",
        "> More.",
        "17:5.0.0: read a.py => <task>no prompt</task>",
        "w: edit b.py => b = 1\n",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!(
        [applied(calls(&reading)[1], "one\n"), applied(calls(&reading)[3], "")],
        ["</diff>\n", "b = 1\n"]
    );
}

#[test]
fn the_messages_for_the_screen_serve_when_the_conversation_is_missing() {
    let request = |ts: i64, text: &str| {
        let said = json!({"request": text, "tokensIn": 5, "tokensOut": 10, "cacheReads": 100});
        json!({"ts": ts, "say": "api_req_started", "text": said.to_string()})
    };
    let shown = json!({"ts": 3, "ask": "tool", "text": json!({"content": DIFF}).to_string()});
    let messages = json!([
        request(1, TASK),
        request(2, &format!("{RAN}\n\n<environment_details>")),
        shown,
        request(4, SAVED)
    ]);
    let reading = read(&Home::new().write("17/ui_messages.json", messages.to_string()));
    assert_eq!(
        story(&reading),
        ["> Go.", "17:1: $ echo 'a' && b < c (failed) => a", "17:3: edit a.py => </diff>\n"]
    );
    assert_eq!(
        (applied(calls(&reading)[1], "one\n"), tokens(&reading)),
        ("</diff>\n".into(), [315, 30, 300])
    );
}

#[test]
fn a_call_on_the_screen_is_a_step_or_is_counted_although_no_request_holds_its_result() {
    let said = |kind: &str, text: Value| json!({"ts": 1, "say": kind, "text": text.to_string()});
    let request = |text: &str| said("api_req_started", json!({"request": text}));
    let reads = said("tool", json!({"tool": "readFile", "path": "a.py"}));
    let messages = [
        request(TASK),
        said("tool", json!({"tool": "listFilesTopLevel"})),
        request("[list_files for '.'] Result:\na.py"),
        said("command", json!("sleep 9")),
        request("[TASK RESUMPTION]"),
        said("completion_result", json!("Done.")),
        json!({"ts": 1, "ask": "completion_result", "text": ""}),
        request("[TASK RESUMPTION]"),
        reads,
        request("[read_file for 'a.py'] Result:\none"),
    ];
    let home = Home::new();
    let write = |count: usize| home.write("17/ui_messages.json", json!(messages[..count]).to_string());
    let early = read(&write(9));
    assert_eq!(story(&early), ["> Go.", "17:1: inert => ?", "17:5: inert => ?"]);
    let counts = [(ParsedBatch::NO_RESULT.into(), 1), (ParsedBatch::NO_RESULT_YET.into(), 1)];
    assert_eq!(early.skipped, counts.into());
    let later = read_on(&identify(&write(10)), Some(&early.cursor));
    assert_eq!(story(&later), ["17:9: read a.py => one"]);
    assert_eq!(later.skipped, [].into());
}
