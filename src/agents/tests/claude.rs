use serde_json::json;

use super::*;
use crate::model::{Before, Output};

const ID: &str = "11111111-2222-4333-8444-555555555555";

fn with(mut row: Value, fields: Value) -> Value {
    row.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    row
}

fn row(kind: &str, second: u32, content: Value) -> Value {
    json!({"type": kind, "sessionId": ID, "cwd": "/shop", "timestamp": time(second), "message": {"content": content}})
}

pub fn prompt(second: u32, text: &str) -> Value {
    row("user", second, json!(text))
}

pub fn call(second: u32, id: &str, tool: &str, input: Value) -> Value {
    row("assistant", second, json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]))
}

pub fn result(second: u32, id: &str, text: &str) -> Value {
    row("user", second, json!([{"type": "tool_result", "tool_use_id": id, "content": text}]))
}

fn failure(second: u32, id: &str, text: &str) -> Value {
    row(
        "user",
        second,
        json!([{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": true}]),
    )
}

#[test]
fn results_are_joined_to_calls_and_keep_only_what_the_tool_showed() {
    let preview = "<persisted-output>\nOutput too large (9MB). Saved\n\nPreview (first 2KB):\nhead\n...\n</persisted-output>";
    let reading = read_records(&[
        json!({"type": "queue-operation", "message": 5}),
        prompt(0, "Go"),
        call(1, "a", "Read", json!({"file_path": "a.py"})),
        call(1, "b", "Bash", json!({"command": "cat b.py"})),
        result(2, "b", preview),
        result(2, "a", "     1→x\n\n<system-reminder>\nMind this.\n</system-reminder>\n"),
        call(3, "c", "Bash", json!({"command": "make"})),
        failure(4, "c", "Exit code 2\nno rule"),
        call(5, "d", "Bash", json!({"command": "rm a.py"})),
        failure(6, "d", "The user doesn't want to proceed."),
        call(7, "e", "mcp__files__readTextFile", json!({"paths": ["a.py", "b.py"]})),
        row(
            "user",
            8,
            json!([{"type": "tool_result", "tool_use_id": "e", "content": [{"text": "x"}, {"text": "y"}]}]),
        ),
        call(9, "f", "Bash", json!({"command": "./killed"})),
        prompt(10, "<task-notification>done</task-notification>"),
        prompt(
            11,
            "<command-message>tidy</command-message><command-name>/tidy</command-name><command-args>a</command-args>",
        ),
        json!({"type": "attachment", "uuid": "g", "attachment": {"type": "file", "filename": "c.py",
            "content": {"file": {"content": "x\ny", "startLine": 4, "numLines": 2}}}}),
        json!({"type": "attachment", "uuid": "h", "attachment": {"type": "edited_text_file", "filename": "c.py", "snippet": "4\tz"}}),
        prompt(12, "<bash-input>ls</bash-input>"),
        with(prompt(12, "<bash-stdout>a.py</bash-stdout><bash-stderr></bash-stderr>"), json!({"uuid": "i"})),
    ]);
    let expected = [
        "> Go",
        "b: $ cat b.py => head\n[truncated]",
        "a: read a.py =>      1→x\n",
        "c: $ make (failed) => no rule",
        "d: inert (failed) => The user doesn't want to proceed.",
        "e: read a.py b.py => x\ny",
        "f: $ ./killed (failed) => ?",
        "> /tidy a",
        "g: read c.py => 4\tx\n5\ty",
        "h: read c.py => 4\tz",
        "i: $ ls => a.py",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!(reading.skipped, BTreeMap::new());
}

#[test]
fn a_reply_that_spans_rows_and_readings_counts_once_at_its_largest() {
    let part = |output: u32, extra: Value| {
        let message = json!({"id": "m", "content": [], "usage": {"input_tokens": "1", "cache_read_input_tokens": null, "output_tokens": f64::from(output)}});
        with(with(row("assistant", 1, json!([])), json!({"message": message})), extra)
    };
    let reading =
        read_records(&[part(9, json!({"requestId": "r"})), part(9, json!({})), part(159, json!({}))]);
    assert_eq!(output_tokens([&reading]), 159);
}

#[test]
fn subagents_are_merged_by_time_wherever_their_version_keeps_them() {
    let child = |id: &str, session: &str, second| {
        let rows = [call(second, id, "Read", json!({"file_path": "a.py"})), result(second, id, "")];
        lines(&rows.map(|row| with(row, json!({"isSidechain": true, "agentId": id, "sessionId": session}))))
    };
    let spawn = |id: &str, second| {
        [
            call(second, "t", "Agent", json!({})),
            with(result(second + 2, "t", ""), json!({"toolUseResult": {"agentId": id}})),
        ]
    };
    let home = Home::new();
    let project = ".claude/projects/-shop";
    let main =
        home.write(&format!("{project}/{ID}.jsonl"), lines(&[spawn("new", 1), spawn("lost", 6)].concat()));
    let new = home.write(&format!("{project}/{ID}/subagents/agent-new.jsonl"), child("new", ID, 2));
    let old = home.write(&format!("{project}/agent-old.jsonl"), child("old", ID, 5));
    home.write(&format!("{project}/agent-other.jsonl"), child("other", "another", 5));
    let expected = ["[new] new: read a.py => ", "t: inert => ", "[old] old: read a.py => ", "t: opaque => "];
    assert_eq!(story(&read(&main)), expected);
    assert_eq!([identify(&new).path, identify(&old).path], [main.clone(), main.clone()]);

    let found = |wanted| named("claude").unwrap().discover(home.path(), wanted, &Catalog::default());
    assert_eq!(found(Wanted::Id("1111")), [identify(&main)]);
    assert_eq!(found(Wanted::Project("/shop".as_ref())), [identify(&main)]);
    assert_eq!(found(Wanted::Project("/sho".as_ref())), []);
}

#[test]
fn only_version_1_carries_a_session_on_under_another_id() {
    for (version, expected) in [("1.0.100", vec!["resumed"]), ("2.1.0", vec![])] {
        let home = Home::new();
        let [first, ..] = [("first", "u1"), ("resumed", "u1"), ("other", "u2")].map(|(id, uuid)| {
            let row = with(prompt(1, "Go"), json!({"sessionId": id, "uuid": uuid, "version": version}));
            home.write(&format!("{id}.jsonl"), lines(&[row]))
        });
        let related = named("claude").unwrap().related(&identify(&first));
        assert_eq!(related.iter().map(|found| &found.session.0).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn both_layouts_of_backups_give_the_file_before_an_edit_and_no_name_leads_outside() {
    let backup = |name: &str, second| json!({"backupFileName": name, "backupTime": time(second)});
    let delta = |backup| json!({"type": "file-history-delta", "trackingPath": "a.py", "backup": backup});
    let snapshot = |backup| json!({"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": {"a.py": backup}}});
    let known = Before::Text("x\r\n".into());
    for (row, expected) in [
        (delta(backup("0f@v1", 6)), &known),
        (snapshot(backup("0f@v1", 6)), &known),
        (snapshot(backup("0f@v1", 1)), &Before::NotRecorded),
        (delta(backup("../../../secret", 6)), &Before::NotRecorded),
        (delta(json!({"backupFileName": null, "backupTime": time(6)})), &Before::Absent),
    ] {
        let home = Home::new();
        home.write("secret", "secret");
        home.write(&format!(".claude/file-history/{ID}/0f@v1"), "x\r\n");
        let rows = [
            call(5, "a", "Write", json!({"file_path": "/shop/a.py", "content": "y"})),
            row,
            result(7, "a", ""),
        ];
        let reading = read(&home.write(&format!(".claude/projects/-shop/{ID}.jsonl"), lines(&rows)));
        let Action::Edit(edits) = &calls(&reading)[0].action else { panic!() };
        assert_eq!(&edits[0].before, expected);
    }
}

#[test]
fn an_edit_is_replayed_as_claude_made_it() {
    let edit = |old: &str, new: &str, structured: Value, content: &str| {
        let input = json!({"file_path": "a.py", "old_string": old, "new_string": new});
        let rows =
            [call(1, "a", "Edit", input), with(result(2, "a", ""), json!({"toolUseResult": structured}))];
        applied(calls(&read_records(&rows))[0], content)
    };
    assert_eq!(edit("it's", "x", json!({"oldString": "it’s", "newString": "y"}), "it’s\n"), "y\n");
    assert_eq!(
        edit("b", "", json!({"structuredPatch": [{"oldLines": 3, "newLines": 2}]}), "a\nb\nc\n"),
        "a\nc\n"
    );
    assert_eq!(edit("b", "", json!({"structuredPatch": [{"oldLines": 1, "newLines": 1}]}), "abc\n"), "ac\n");
    assert_eq!(edit("b", "", json!(null), "a\nb\nc\n"), "a\nc\n");
}

#[test]
fn a_hook_credits_no_more_than_the_model_is_sent() {
    let ended = |tool: &str, response: Value| {
        let input = json!({"file_path": "a.py", "command": "cat a.py"});
        hooked(
            "claude",
            json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": input, "tool_response": response}),
        )
    };
    let file = json!({"file": {"content": "x\ny", "startLine": 7, "numLines": 2}});
    assert_eq!(ended("Read", file).output, Output::Seen("7\tx\n8\ty".into()));
    let persisted = json!({"stdout": "123456\n".repeat(4000), "persistedOutputPath": "/somewhere"});
    assert_eq!(ended("Bash", persisted).output, Output::Unconfirmed("123456\n".repeat(285)));

    let failed = json!({"hook_event_name": "PostToolUseFailure", "tool_name": "Bash",
        "tool_input": {"command": "make"}, "error": "Exit code 2\nno rule"});
    assert_eq!(describe(&hooked("claude", failed)), "-: $ make (failed) => no rule");
}

#[test]
fn a_result_written_before_its_call_still_ends_it() {
    let read = call(1, "a", "Read", json!({"file_path": "a.py"}));
    let reading = read_records(&[prompt(0, "Go"), result(2, "a", "1\tx"), read]);
    assert_eq!(
        (story(&reading), reading.skipped.len()),
        (vec!["> Go".into(), "a: read a.py => 1\tx".into()], 0)
    );
    assert_eq!(
        reading.activity[1].at.to_string(),
        crate::model::Timestamp::parse(&time(2)).unwrap().to_string()
    );
}

#[test]
fn an_advisors_tokens_count_under_its_own_model() {
    let iteration = |kind: &str, output: u32| json!({"type": kind, "output_tokens": output});
    let iterations = [
        iteration("message", 10),
        with(iteration("advisor_message", 900), json!({"model": "large"})),
        iteration("message", 20),
    ];
    let message = json!({"id": "m", "model": "small", "content": [], "usage": {"output_tokens": 30, "iterations": iterations}});
    let reading = read_records(&[with(row("assistant", 1, json!([])), json!({"message": message}))]);
    assert_eq!(models(&reading), [("large", 900), ("small", 30)]);
}

#[test]
fn reading_a_saved_output_shows_the_command_that_produced_it() {
    let saved = "/home/dev/.claude/projects/-shop/s/tool-results/b1.txt";
    let notice = format!(
        "<persisted-output>\nToo large. Full output saved to: {saved}\n\nPreview (first 2KB):\nx\n</persisted-output>"
    );
    let read =
        |id: &str| [call(3, id, "Read", json!({"file_path": saved})), result(4, id, "     1→x\n     2→\ty")];
    let first = [call(1, "a", "Bash", json!({"command": "cat a.py"})), result(2, "a", &notice)];
    let reading = read_records(&[&first[..], &read("b"), &[prompt(5, "Again")], &read("c")].concat());
    let [a, b, c] = calls(&reading)[..] else { panic!() };
    assert_eq!((b.output_of.as_deref(), b.output.text()), (Some(&a.action), Some("x\n\ty")));
    assert_eq!(c.output_of.as_deref(), Some(&Action::Opaque));
}

#[test]
fn a_background_command_runs_until_it_is_seen_to_end() {
    let start = |id: &str, job: &str| {
        let notice =
            format!("Command running in background with ID: {job}. Output is being written to a file.");
        [
            call(1, id, "Bash", json!({"command": "./build", "run_in_background": true})),
            result(1, id, &notice),
        ]
    };
    let ask = |id: &str, status: &str| {
        [
            call(2, id, "TaskOutput", json!({"task_id": "j1"})),
            result(2, id, &format!("<status>{status}</status>")),
        ]
    };
    let notice = "<task-notification>\n<task-id>j2</task-id>\n<status>failed</status>\n</task-notification>";
    let rows = [start("a", "j1"), start("b", "j2"), ask("c", "running"), ask("d", "completed")].concat();
    let reading = read_records(&[rows, vec![prompt(3, notice)]].concat());
    let jobs: Vec<_> = calls(&reading)
        .iter()
        .map(|call| (call.left_running.as_deref(), call.ended_job.as_deref()))
        .collect();
    assert_eq!(jobs, [(Some("j1"), None), (Some("j2"), None), (None, None), (None, Some("j1"))]);
    assert_eq!(story(&reading).last().unwrap(), "end of j2");

    let started = json!({"tool_name": "Bash", "tool_input": {"command": "./build"}, "tool_response": {"backgroundTaskId": "j2"}});
    assert_eq!(hooked("claude", started).left_running.as_deref(), Some("j2"));
    let told = json!({"hook_event_name": "UserPromptSubmit", "prompt": notice});
    assert_eq!(named("claude").unwrap().hook_event(&told).unwrap().kind, HookKind::JobEnded("j2".into()));
}

#[test]
fn a_fork_names_the_session_that_it_copied() {
    let home = Home::new();
    let fork = with(prompt(1, "Go"), json!({"forkedFrom": {"sessionId": "parent"}}));
    assert_eq!(identify(&home.write("a.jsonl", lines(&[fork]))).forked_from.unwrap().0, "parent");
    assert_eq!(identify(&home.write("b.jsonl", lines(&[prompt(1, "Go")]))).forked_from, None);
}

#[test]
fn a_conversation_is_resumed_at_the_row_of_a_calls_result() {
    let rows = [call(1, "a", "Read", json!({})), with(result(2, "a", ""), json!({"uuid": "row"}))];
    let home = Home::new();
    let transcript = identify(&home.write("s.jsonl", lines(&rows)));
    let command = |call| named("claude").unwrap().resume(&transcript, Some(call)).unwrap().unwrap().command;
    assert_eq!(
        command("a"),
        format!("claude --resume {ID} --fork-session --resume-session-at row -p PROMPT")
    );
    assert_eq!(command("other"), format!("claude --resume {ID} --fork-session"));
}

#[test]
fn a_call_that_the_server_runs_is_a_step() {
    let blocks = json!([{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}]);
    let reading = read_records(&[prompt(1, "Go"), row("assistant", 2, blocks)]);
    assert_eq!(story(&reading), ["> Go", "s: inert => ?"]);
    assert_eq!(reading.skipped, [].into());
}

#[test]
fn a_subagent_that_ended_is_reported_for_as_long_as_it_has_no_transcript() {
    let spawn = |outcome: Value| {
        vec![call(1, "t", "Agent", json!({})), with(result(2, "t", ""), json!({"toolUseResult": outcome}))]
    };
    let lost = |reading: &ParsedBatch| reading.skipped.get(ParsedBatch::LOST_SUBAGENT).copied().unwrap_or(0);
    let launched = spawn(json!({"status": "async_launched", "agentId": "a1"}));
    let notice = prompt(
        3,
        "<task-notification>\n<task-id>a1</task-id>\n<status>completed</status>\n</task-notification>",
    );
    let unnamed = spawn(json!({"totalToolUseCount": 7}));
    let inline = with(prompt(1, "Look"), json!({"isSidechain": true}));
    assert_eq!(lost(&read_records(&launched)), 0);
    assert_eq!(lost(&read_records(&unnamed)), 1);
    assert_eq!(lost(&read_records(&[unnamed[0].clone(), inline, unnamed[1].clone()])), 0);

    let finished = spawn(json!({"status": "completed", "agentId": "a1", "totalToolUseCount": 7}));
    let run = json!({"toolUseResult": {"status": "async_launched", "taskId": "a1", "runId": "wf_7"}});
    let workflow = vec![call(1, "t", "Workflow", json!({})), with(result(2, "t", ""), run), notice.clone()];
    for (rows, child) in [
        (finished, "s/subagents/agent-a1.jsonl"),
        ([launched, vec![notice]].concat(), "agent-a1.jsonl"),
        (workflow, "s/subagents/workflows/wf_7/agent-b2.jsonl"),
    ] {
        let home = Home::new();
        let transcript = identify(&home.write("s.jsonl", lines(&rows)));
        let first = read_on(&transcript, None);
        let again = read_on(&transcript, Some(&first.cursor));
        home.write(child, "{\"type\":");
        assert_eq!([&first, &again, &read_on(&transcript, Some(&again.cursor))].map(lost), [1, 1, 0]);
    }
    assert!(ParsedBatch::is_provisional(ParsedBatch::LOST_SUBAGENT));
}

#[test]
fn a_cursor_that_holds_only_the_turn_is_still_followed() {
    let home = Home::new();
    let transcript = identify(&home.write("s.jsonl", lines(&[prompt(1, "Go")])));
    let mut cursor: Value = serde_json::from_str(&read_on(&transcript, None).cursor).unwrap();
    for turn in [json!("u1"), Value::Null] {
        cursor["s.jsonl"]["context"] = turn;
        assert_eq!(read_on(&transcript, Some(&cursor.to_string())).activity, []);
    }
}
