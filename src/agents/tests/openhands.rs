use serde_json::json;

use super::*;
use crate::model::Before;

fn action(id: &str, tool: &str, input: Value) -> Value {
    json!({"id": format!("e{id}"), "kind": "ActionEvent", "tool_name": tool, "tool_call_id": id, "action": input})
}

fn observation(id: &str, text: &str, mut details: Value) -> Value {
    details["content"] = json!([{"text": text}]);
    json!({"kind": "ObservationEvent", "action_id": format!("e{id}"), "observation": details})
}

fn conversation(home: &Home, folder: &str, first_second: u32, events: Vec<Value>) -> PathBuf {
    // Past five digits the names no longer sort as text.
    for (index, mut event) in (0..).zip(events) {
        event["timestamp"] = time(first_second + index * 10).trim_end_matches('Z').into();
        event["source"] = if event["kind"] == "MessageEvent" { "user" } else { "agent" }.into();
        let number = if index == 0 { 0 } else { 99_997 + index };
        home.write(&format!("{folder}/events/event-{number:05}-x.json"), event.to_string());
    }
    let usage = json!({"token_usages": [{"response_id": "r1", "prompt_tokens": 90, "completion_tokens": 7, "cache_read_tokens": 60}]});
    let state = json!({"id": "c-1", "workspace": {"working_dir": "/shop"}, "stats": {"usage_to_metrics": {"agent": usage}}});
    home.write(&format!("{folder}/base_state.json"), state.to_string())
}

#[test]
fn a_conversation_takes_in_its_subagent_and_follows_its_shell() {
    let (home, folder) = (Home::new(), ".openhands/conversations/c1");
    let moved = json!({"exit_code": 1, "metadata": {"working_dir": "/shop/lib"}});
    conversation(
        &home,
        folder,
        0,
        vec![
            json!({"kind": "MessageEvent", "llm_message": {"content": [{"text": "Go."}]}}),
            json!({"kind": "HookExecutionEvent", "hook_input": {"tool_name": "terminal"}}),
            action("a", "terminal", json!({"command": "cd lib; false"})),
            observation("a", "", moved),
            action("b", "terminal", json!({"command": "cat x"})),
            observation("b", "text", json!({"exit_code": 0})),
            action("c", "file_editor", json!({"command": "insert", "path": "/shop/a.py"})),
            observation(
                "c",
                "done",
                json!({"prev_exist": true, "old_content": "1\n", "new_content": "1\n2\n"}),
            ),
            json!({"kind": "NovelEvent"}),
            action("d", "terminal", json!({"command": "still running"})),
        ],
    );
    let view = vec![
        action("a", "file_editor", json!({"command": "view", "path": "/shop/b.py"})),
        observation("a", "1\tb", json!({})),
    ];
    let child = conversation(&home, &format!("{folder}/subagents/s1"), 45, view);

    let found = discovered("openhands", &home, Wanted::Project("/shop".as_ref()));
    assert_eq!(found, [identify(&child)]);
    let reading = read(&child);
    let expected = [
        "> Go.",
        "a: $ cd lib; false (failed) => ",
        "b: $ cat x => text",
        "[s1] event-ea: read /shop/b.py => 1\tb",
        "c: edit /shop/a.py => done",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!([&*calls(&reading)[0].cwd, &calls(&reading)[1].cwd], ["/shop", "/shop/lib"]);
    assert_eq!(first_edit(calls(&reading)[3]).before, Before::Text("1\n".into()));
    assert_eq!((tokens(&reading), reading.skipped.len()), ([90, 7, 60], 2));
    let again = read_on(&found[0], Some(&reading.cursor));
    assert_eq!((again.activity, again.skipped), (vec![], [(ParsedBatch::NO_RESULT_YET.into(), 1)].into()));
}

#[test]
fn output_is_cut_again_as_it_was_for_the_model() {
    let output = ["a".repeat(14_944), "b".repeat(140), "c".repeat(14_916)].concat();
    let status = json!({"metadata": {"suffix": "\n[The command completed.]  "}});
    let events =
        vec![action("a", "terminal", json!({"command": "cat big"})), observation("a", &output, status)];
    let reading = read(&conversation(&Home::new(), "c1", 0, events));
    assert_eq!(
        calls(&reading)[0].output.text().unwrap(),
        output.replace(&"b".repeat(140), "\n[truncated]\n")
    );
}

fn old_events() -> Vec<Value> {
    let arguments = json!({"command": "create", "path": "/work/p/new.py", "file_text": "made\n"}).to_string();
    let called = json!({"id": "t2", "function": {"name": "str_replace_editor", "arguments": arguments}});
    let response = json!({"id": "r1", "usage": {"prompt_tokens": 50, "completion_tokens": 5}, "choices": [{"message": {"tool_calls": [called]}}]});
    let metadata = |id: &str| json!({"tool_call_id": id, "model_response": response});
    let events = [
        json!({"action": "message", "source": "user", "args": {"content": "Go."}}),
        json!({"action": "edit", "args": {"command": "str_replace", "path": "/work/p/a.py", "old_str": "x", "new_str": "y"}, "tool_call_metadata": metadata("t1")}),
        json!({"observation": "edit", "cause": 1, "content": "ok", "extras": {"prev_exist": false, "old_content": "x", "new_content": "y"}}),
        json!({"action": "edit", "args": {"path": "/work/p/new.py", "content": ""}, "tool_call_metadata": metadata("t2")}),
        json!({"observation": "edit", "cause": 3, "content": "+made", "extras": {"formatted_output_and_error": "created"}}),
        json!({"action": "read", "args": {"path": "/work/p/gone.py"}, "tool_call_metadata": metadata("t1")}),
        json!({"observation": "read", "cause": 5, "content": "ERROR:\nno", "extras": {}}),
    ];
    let dated = (0..).zip(events).map(|(id, mut event)| {
        (event["id"], event["timestamp"]) = (id.into(), time(id).into());
        event["source"] = event["source"].as_str().unwrap_or("agent").into();
        event
    });
    dated.collect()
}

#[test]
fn older_events_read_the_same_from_a_folder_an_export_and_a_benchmark() {
    let (home, events) = (Home::new(), old_events());
    let files: Vec<_> = events
        .iter()
        .map(|event| home.write(&format!("s/events/{}.json", event["id"]), event.to_string()))
        .collect();
    let instance = |id: &str, history: Value| {
        json!({"instance_id": id, "test_result": {}, "history": history, "instance": {"base_commit": "abc"},
            "instruction": "<uploaded_files>\n/work/p\n</uploaded_files>"})
    };
    let pairs = events.chunks(2).collect::<Vec<_>>();
    let output = lines(&[
        instance("failed", Value::Null),
        instance("flat", json!(events)),
        instance("paired", json!(pairs)),
    ]);
    let mut found =
        named("openhands").unwrap().identify(&home.write("output.jsonl", output + "{\"cut\n")).unwrap();
    let cut = named("openhands").unwrap().read(&found.pop().unwrap(), None).unwrap_err();
    assert!(cut.to_string().starts_with("cannot read the instance at byte "), "{cut}");
    assert_eq!((found.len(), found[1].commit.as_deref()), (3, Some("abc")));
    assert_eq!(read_on(&found.remove(0), None).activity, []);
    found.extend([identify(&files[0]), identify(&home.write("trajectory.json", json!(events).to_string()))]);
    for transcript in found {
        let reading = read_on(&transcript, None);
        let expected = [
            "> Go.",
            "t1: edit /work/p/a.py => ok",
            "t2: edit /work/p/new.py => created",
            "event-5: read /work/p/gone.py (failed) => ERROR:\nno",
        ];
        assert_eq!(story(&reading), expected);
        assert_eq!([applied(calls(&reading)[0], "a x"), applied(calls(&reading)[1], "")], ["a y", "made\n"]);
        assert_eq!((transcript.cwd.as_deref(), tokens(&reading)), (Some("/work/p"), [50, 5, 0]));
    }
}
