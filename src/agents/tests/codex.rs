use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;

use super::*;
use crate::model::Output;

const PATCH: &str = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** End Patch";

/// A thread or turn id, which begins with its time.
fn id(second: u32) -> String {
    format!("019ca8d0-{second:04}-7000-8000-000000000000")
}

fn record(kind: &str, payload: Value) -> Value {
    json!({"timestamp": time(30), "type": kind, "payload": payload})
}

pub fn meta(second: u32, mut fields: Value) -> Value {
    (fields["id"], fields["cwd"], fields["timestamp"]) =
        (json!(id(second)), json!("/shop"), json!(time(second)));
    record("session_meta", fields)
}

pub fn event(payload: Value) -> Value {
    record("event_msg", payload)
}

pub fn call(id: &str, tool: &str, input: Value) -> Value {
    record(
        "response_item",
        match input {
            Value::String(_) => {
                json!({"type": "custom_tool_call", "call_id": id, "name": tool, "input": input})
            }
            _ => {
                json!({"type": "function_call", "call_id": id, "name": tool, "arguments": input.to_string()})
            }
        },
    )
}

fn output(id: &str, output: impl Into<Value>) -> Value {
    record("response_item", json!({"type": "function_call_output", "call_id": id, "output": output.into()}))
}

pub fn chunk(id: &str, status: &str, text: &str) -> Value {
    output(id, format!("Chunk ID: 1\nWall time: 0 seconds\nProcess {status}\nOutput:\n{text}"))
}

fn printed(id: &str, status: &str, parts: &[&str]) -> Value {
    let header = format!("Script {status}\nWall time 0 seconds\nOutput:\n");
    output(id, [&*header].iter().chain(parts).map(|text| json!({"text": text})).collect::<Value>())
}

fn ran(id: &str, command: &str, returned: &str) -> Value {
    let item = json!({"type": "CommandExecution", "id": id, "command": ["/bin/bash", "-lc", command],
        "cwd": "file:///shop/my%20lib", "aggregated_output": returned, "exit_code": 0});
    event(json!({"type": "item_completed", "item": item}))
}

fn tokens(total: u32, last: u32) -> Value {
    let info =
        json!({"total_token_usage": {"output_tokens": total}, "last_token_usage": {"output_tokens": last}});
    event(json!({"type": "token_count", "info": info}))
}

fn session(fields: Value, records: &[Value]) -> ParsedBatch {
    read_records(&[&[meta(1, fields)], records].concat())
}

#[test]
fn every_generation_of_shell_and_patch_calls_is_read() {
    let old_result = |code: i32| json!({"output": "out", "metadata": {"exit_code": code}}).to_string();
    let changes =
        json!({"/shop/a.py": {"type": "update", "unified_diff": "@@ -2 +2 @@\n-x\n+y\n", "move_path": null}});
    let reading = session(
        json!({}),
        &[
            event(json!({"type": "user_message", "message": "Go"})),
            call("a", "shell", json!({"command": ["cat", "my a.py"], "workdir": "lib"})),
            output("a", old_result(1)),
            call("b", "shell", json!({"command": ["bash", "-lc", format!("apply_patch << 'END'\n{PATCH}")]})),
            output("b", old_result(0)),
            call("c", "shell", json!({"command": ["apply_patch", PATCH]})),
            output("c", "error: no"),
            call("d", "apply_patch", json!(PATCH)),
            event(json!({"type": "patch_apply_end", "call_id": "d", "success": true, "changes": changes})),
            output("d", "Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess."),
            call("e", "exec_command", json!({"cmd": "cat a.py"})),
            chunk(
                "e",
                "exited with code 0",
                "Warning: truncated output (original token count: 9)\nTotal output lines: 9\n\nx…2 tokens truncated…y",
            ),
        ],
    );
    let expected = [
        "> Go",
        "a: $ cat 'my a.py' (failed) => out",
        "b: edit a.py => out",
        "c: edit a.py (failed) => error: no",
        "d: edit /shop/a.py => Success.",
        "e: $ cat a.py => x…2 tokens truncated…y",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!(calls(&reading)[0].cwd, "/shop/lib");
    assert_eq!(applied(calls(&reading)[3], "x\nx\n"), "x\ny\n");
}

#[test]
fn the_oldest_files_have_bare_items() {
    let said = |text: &str| json!({"type": "message", "role": "user", "content": [{"text": text}]});
    let reading = read_records(&[
        json!({"id": "old", "timestamp": time(1), "git": {}}),
        json!({"record_type": "state"}),
        said("<environment_context>\nCurrent working directory: /shop\n</environment_context>"),
        said("Go"),
        call("a", "shell", json!({"command": ["ls"]}))["payload"].take(),
        output("a", r#"{"output":"a.py","metadata":{"exit_code":0}}"#)["payload"].take(),
    ]);
    assert_eq!(story(&reading), ["> Go", "a: $ ls => a.py"]);
    assert_eq!((&*calls(&reading)[0].cwd, reading.skipped.len()), ("/shop", 0));
}

#[test]
fn output_collected_by_waiting_belongs_to_its_command_until_other_work_begins() {
    let poll = |id| call(id, "write_stdin", json!({"session_id": 7, "chars": ""}));
    let reading = session(
        json!({}),
        &[
            call("a", "exec_command", json!({"cmd": "cat a.py"})),
            chunk("a", "running with session ID 7", "on"),
            poll("b"),
            chunk("b", "exited with code 0", "e\n"),
            call("c", "exec_command", json!({"cmd": "serve"})),
            chunk("c", "running with session ID 7", "up"),
            call("d", "apply_patch", json!(PATCH)),
            output("d", "Success."),
            poll("e"),
            chunk("e", "running with session ID 7", "log"),
        ],
    );
    let expected = [
        "a: $ cat a.py => one\n",
        "b: inert => ",
        "c: $ serve => up",
        "d: edit a.py => Success.",
        "e: inert => log",
    ];
    assert_eq!(story(&reading), expected);
    let [a, _, c, _, e] = calls(&reading)[..] else { panic!() };
    assert_eq!((&a.left_running, c.left_running.as_deref()), (&None, Some("c")));
    assert_eq!(e.output_of.as_deref(), Some(&c.action));
}

#[test]
fn a_command_that_was_left_running_is_seen_to_end() {
    let left = |id: &str, session: u32| {
        [
            call(id, "exec_command", json!({"cmd": "serve"})),
            chunk(id, &format!("running with session ID {session}"), ""),
        ]
    };
    let endings = [
        call("p", "write_stdin", json!({"session_id": 1})),
        chunk("p", "exited with code 0", ""),
        call("q", "write_stdin", json!({"session_id": 2, "chars": "quit\n"})),
        output("q", "write_stdin failed: stdin is closed"),
        event(json!({"type": "task_complete"})),
        event(json!({"type": "exec_command_end", "call_id": "b"})),
    ];
    let reading = session(json!({}), &[&left("a", 1)[..], &left("b", 2), &endings].concat());
    let refused = "q: inert (failed) => write_stdin failed: stdin is closed";
    assert_eq!(story(&reading), ["a: $ serve => ", "p: inert => ", refused, "b: $ serve => ", "end of b"]);
    assert_eq!(calls(&reading)[1].ended_job.as_deref(), Some("a"));
}

#[test]
fn a_lost_subagents_work_is_the_spawning_calls_and_never_the_waits() {
    let reading = session(
        json!({}),
        &[
            call("s", "spawn_agent", json!({})),
            output("s", ""),
            call("w", "wait_agent", json!({})),
            output("w", ""),
            event(json!({"type": "task_complete"})),
        ],
    );
    assert_eq!(story(&reading), ["s: opaque => ", "w: inert => ", "end of s"]);
}

#[test]
fn each_subagent_is_reported_for_as_long_as_it_has_no_rollout() {
    let started = |second| {
        let item = json!({"type": "SubAgentActivity", "kind": "started", "agent_thread_id": id(second)});
        event(json!({"type": "item_completed", "item": item}))
    };
    let home = Home::new();
    let write = |second: u32, records: &[Value]| {
        home.write(&format!("rollout-2026-03-01T10-00-0{second}-{}.jsonl", id(second)), lines(records))
    };
    let spawns = [
        meta(1, json!({})),
        call("s", "spawn_agent", json!({})),
        output("s", json!({"agent_id": id(2)}).to_string()),
        started(2),
        started(3),
        call("t", "spawn_agent", json!({})),
        output("t", json!({"agent_id": id(4)}).to_string()),
    ];
    let transcript = identify(&write(1, &spawns));
    let lost = |reading: &ParsedBatch| reading.skipped.get(ParsedBatch::LOST_SUBAGENT).copied().unwrap_or(0);
    let mut reading = read_on(&transcript, None);
    assert_eq!(lost(&reading), 3);
    for (child, still_lost) in [(2, 2), (3, 1), (4, 0)] {
        write(child, &[meta(child, json!({"parent_thread_id": id(1)}))]);
        reading = read_on(&transcript, Some(&reading.cursor));
        assert_eq!(lost(&reading), still_lost);
    }
}

#[test]
fn control_records_are_known_and_usage_names_its_model() {
    let kinds = [
        "dynamic_tools_updated",
        "inter_agent_communication",
        "security_risk_score",
        "realtime_item",
        "retained_context",
    ];
    let mut records = kinds.map(|kind| record(kind, json!({"content": 5, "item": []}))).to_vec();
    records.extend([
        record("turn_context", json!({"model": "large"})),
        tokens(5, 5),
        record("novel", json!({})),
    ]);
    let reading = session(json!({"forked_from_id": id(0)}), &records);
    assert_eq!(models(&reading), [("large", 5)]);
    assert_eq!(reading.skipped, [("unknown record type \"novel\"".into(), 1)].into());
}

#[test]
fn a_scripts_inner_calls_each_get_only_what_was_printed_of_them() {
    let escaped =
        json!([{"status": "fulfilled", "value": {"chunk_id": "1", "output": "b1\n\"b2\"\n"}}]).to_string();
    let cut = r#"{"chunk_id":"1","output":"e\\n1\n\"e2\"\ne\…9 tokens truncated…\ne9\n"}"#;
    let reading = session(
        json!({"history_mode": "paginated"}),
        &[
            call("s", "exec", json!("for (const cmd of all) await tools.exec_command({cmd})")),
            ran("exec-a", "cat a.py", "a1\n\na2\na3\n"),
            ran("exec-b", "cat b.py", "b1\n\"b2\"\n"),
            printed("s", "running with cell ID 4", &[&escaped]),
            call("w", "wait", json!({"cell_id": "4"})),
            ran("exec-c", "cat c.py", "c1\n\nc2\n"),
            ran("exec-d", "cat copy.py", "b1\n\"b2\"\n"),
            printed("w", "completed", &["Start:\na1\n\na2"]),
            call("t", "exec", json!("text(await tools.exec_command({cmd: 'cat e.py'}))")),
            ran("exec-e", "cat e.py", "all of it"),
            printed("t", "completed", &[cut]),
        ],
    );
    let expected = [
        "exec-a: $ cat a.py => a1\n\na2\n",
        "exec-b: $ cat b.py => b1\n\"b2\"\n",
        "exec-c: $ cat c.py => ",
        "exec-d: $ cat copy.py => ",
        "w: inert => ",
        "exec-e: $ cat e.py => e\\n1\n\"e2\"\ne\\…9 tokens truncated…\ne9\n",
    ];
    assert_eq!(story(&reading), expected);
    assert_eq!(calls(&reading)[0].cwd, "/shop/my lib");
}

#[test]
fn without_items_literal_calls_are_recovered_and_computed_ones_are_opaque() {
    let literal = format!(
        "// tools.exec_command({{cmd: 'no'}})\nconst patch = `{PATCH}`;\nconst cmd = 'cat \\u00e9\\x2epy';\n\
         text(await tools.exec_command({{cmd, \"yield_time_ms\": 10,}})); text(await tools.apply_patch(patch));\n\
         text((await tools.exec_command({{cmd: \"echo \\\"tools.x($1)\\\"\"}})).output.replace(/'/g, ''));"
    );
    let reading = session(
        json!({}),
        &[
            call("a", "exec", json!(literal)),
            printed("a", "completed", &[r#"{"chunk_id":"1","exit_code":1,"output":"one\n"}"#, "{}", "two"]),
            call(
                "b",
                "exec",
                json!(
                    "await tools.exec_command({cmd: `cat ${name}`}); tools.exec_command({cmd: 'rm ' + name})"
                ),
            ),
            printed("b", "completed", &["three"]),
            call(
                "c",
                "exec",
                json!("text(await tools.exec_command({cmd: 'ls'}) + await tools.exec_command({cmd: 'pwd'}))"),
            ),
            printed("c", "completed", &["both"]),
            call(
                "d",
                "exec",
                json!(format!(
                    "await tools.exec_command({})",
                    json!({"cmd": format!("apply_patch <<E\n{PATCH}\nE")})
                )),
            ),
            event(
                json!({"type": "patch_apply_end", "call_id": "exec-d", "changes": {"a.py": {"type": "delete"}}}),
            ),
            printed("d", "completed", &[]),
        ],
    );
    let expected = [
        "a/1: $ cat é.py (failed) => one\n",
        "a/2: edit a.py => ",
        "a/3: $ echo \"tools.x($1)\" => two",
        "b: opaque => three",
        "c/1: $ ls => ",
        "c/2: $ pwd => ",
        "c: $ (\nls\n)\n(\npwd\n) => both",
        "exec-d: edit a.py => ",
    ];
    assert_eq!(story(&reading), expected);
}

#[test]
fn a_session_spans_rewinds_archives_and_children_and_counts_each_request_once() {
    let turn = |second| event(json!({"type": "task_started", "turn_id": id(second)}));
    let work = |name: &str| [call(name, "update_plan", json!({})), output(name, "")];
    let parent =
        [&[meta(1, json!({})), turn(2)], &work("parent")[..], &[tokens(100, 100), tokens(100, 100)]].concat();
    let child = |second| meta(second, json!({"parent_thread_id": id(1), "forked_from_id": id(1)}));
    let mut marked = [&[child(6)], &work("parent")[..], &[tokens(5, 5)]].concat();
    marked[0]["payload"]["subagent_history_start_ordinal"] = json!(3);
    (0..).zip(&mut marked).for_each(|(ordinal, record)| record["ordinal"] = json!(ordinal));
    let mut rewound = [&[meta(1, json!({}))], &work("rewound")[..]].concat();
    rewound[0]["payload"]["timestamp"] = json!(time(8));

    let home = Home::new();
    let name = |second: u32, thread| format!("rollout-2026-03-01T10-00-0{second}-{}", id(thread));
    let write = |second, thread, records: &[Value]| {
        home.write(&format!(".codex/sessions/2026/03/01/{}.jsonl", name(second, thread)), lines(records))
    };
    let first = write(1, 1, &parent);
    let replaying =
        [&[child(3)], &parent[..], &[turn(4), tokens(100, 100)], &work("child"), &[tokens(120, 20)]].concat();
    let others = [
        write(3, 3, &replaying),
        write(5, 5, &[child(5), tokens(5, 5)]),
        write(6, 6, &marked),
        write(8, 1, &rewound),
    ];
    write(9, 9, &[meta(9, json!({"forked_from_id": id(1)})), tokens(1000, 1000)]);

    let (transcript, reading) = (identify(&first), read(&first));
    assert_eq!(
        story(&reading),
        [
            "parent: inert => ".to_owned(),
            "rewound: inert => ".into(),
            format!("[{}] child: inert => ", id(3))
        ]
    );
    assert_eq!(output_tokens([&reading]), 130);
    assert!(others.iter().all(|path| identify(path) == transcript));

    let packed = compress_to_vec(&*fs::read(&first).unwrap(), CompressionLevel::Fastest);
    let archived = home.write(&format!(".codex/archived_sessions/{}.jsonl.zst", name(1, 1)), packed);
    fs::remove_file(first).unwrap();
    assert_eq!(read_on(&transcript, Some(&reading.cursor)).activity, []);
    assert_eq!(read(&archived).activity, reading.activity);
    let found =
        named("codex").unwrap().discover(home.path(), Wanted::Project("/shop".as_ref()), &Catalog::default());
    assert_eq!(found.into_iter().map(|found| found.session.0).collect::<Vec<_>>(), [id(1), id(9)]);
}

#[test]
fn a_hook_is_judged_by_its_tool_before_its_command() {
    let started = |tool: &str, command: &str, parent: Option<&str>| {
        let payload = json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {"command": command},
            "tool_use_id": "own", "parent_tool_use_id": parent});
        describe(&hooked("codex", payload))
    };
    assert_eq!(started("apply_patch", PATCH, None), "own: edit a.py => ?");
    assert_eq!(started("apply_patch", PATCH, Some("shell")), "shell: edit a.py => ?");
    assert_eq!(started("Bash", &format!("apply_patch <<'E'\n{PATCH}\nE"), None), "own: edit a.py => ?");
    assert!(started("Bash", &format!("apply_patch <<'E'\n{PATCH}\nE\nrm b.py"), None).starts_with("own: $ "));
    assert_eq!(started("mcp__remote__run", "rm a.py", None), "own: opaque => ?");
}

#[test]
fn a_hook_takes_other_spellings_and_doubts_what_a_script_was_given() {
    let other = json!({"name": "shell", "arguments": r#"{"cmd": "cat a.py", "workdir": "/shop"}"#, "call_id": "a",
        "response": {"stdout": "x", "stderr": "y"}});
    let call = hooked("codex", other);
    assert_eq!((describe(&call), &*call.cwd), ("a: $ cat a.py => x\ny".into(), "/shop"));
    let viewer = json!({"tool": "mcp__fs__file", "input": {"op": "view", "file": "a.py", "start_line": 3, "end_line": 7}});
    let expected = Action::Read { paths: vec!["a.py".into()], first_line: Some(3), line_count: Some(5) };
    assert_eq!(hooked("codex", viewer).action, expected);
    let inner =
        json!({"tool_name": "Bash", "tool_input": "cat a.py", "tool_use_id": "exec-1", "tool_response": "x"});
    assert_eq!(hooked("codex", inner).output, Output::Unconfirmed("x".into()));
}

fn patched(id: &str, changes: Value) -> Value {
    event(json!({"type": "patch_apply_end", "call_id": id, "success": true, "changes": changes}))
}

/// What the call's patches make of one file.
fn after_patches(call: &Call, file: &str, content: &str) -> String {
    let Action::Edit(edits) = &call.action else { panic!("{call:?}") };
    let own = edits.iter().filter(|edit| edit.path.ends_with(file));
    String::from_utf8(own.fold(content.into(), |text: Vec<u8>, edit| edit.change.apply(&text).unwrap()))
        .unwrap()
}

#[test]
fn every_section_of_a_patch_counts_although_only_a_files_last_is_recorded() {
    let section = |file: &str, old: &str, new: &str| format!("*** Update File: {file}\n@@\n-{old}\n+{new}\n");
    let sections =
        [section("a.py", "1", "one"), section("b.py", "x", "y"), section("/shop/a.py", "2", "two")];
    let patch = format!("*** Begin Patch\n{}*** End Patch", sections.concat());
    let update = |diff: &str| json!({"type": "update", "unified_diff": diff});
    let changes = json!({"/shop/a.py": update("@@ -2 +2 @@\n-2\n+two\n"), "/shop/b.py": update("@@ -2 +2 @@\n-x\n+y\n")});
    let command = format!("cd /shop && apply_patch <<'E'\n{patch}\nE");
    let script = format!("await tools.apply_patch(computed()); await tools.apply_patch({})", json!(patch));
    for mode in ["legacy", "paginated"] {
        let reading = session(
            json!({"history_mode": mode}),
            &[
                call("a", "apply_patch", json!(patch)),
                patched("a", changes.clone()),
                output("a", "Success."),
                call("b", "exec_command", json!({"cmd": command, "workdir": "lib"})),
                patched("b", changes.clone()),
                output("b", "Success."),
                call("c", "exec", json!(script)),
                patched("exec-1", changes.clone()),
                patched("exec-2", changes.clone()),
                printed("c", "completed", &[]),
            ],
        );
        let after = |file, content| -> Vec<_> {
            calls(&reading).iter().map(|call| after_patches(call, file, content)).collect()
        };
        assert_eq!(after("a.py", "1\n2\n"), ["one\ntwo\n", "one\ntwo\n", "1\ntwo\n", "one\ntwo\n"]);
        // A file with one section keeps the recorded line numbers.
        assert_eq!(after("b.py", "x\nx\n"), ["x\ny\n"; 4]);
    }
    let payload = json!({"hook_event_name": "PostToolUse", "session_id": "s", "cwd": "/shop",
        "tool_name": "apply_patch", "tool_input": {"command": patch}, "tool_response": "Success."});
    assert_eq!(after_patches(&hooked("codex", payload), "a.py", "1\n2\n"), "one\ntwo\n");
}

#[test]
fn a_file_is_deleted_before_another_takes_its_name() {
    let patch =
        "*** Begin Patch\n*** Delete File: b.py\n*** Update File: a.py\n*** Move to: b.py\n*** End Patch";
    let changes = json!({"/shop/a.py": {"type": "update", "unified_diff": "", "move_path": "/shop/b.py"},
        "/shop/b.py": {"type": "delete"}});
    let reading = session(
        json!({}),
        &[call("a", "apply_patch", json!(patch)), patched("a", changes), output("a", "Success.")],
    );
    assert_eq!(story(&reading), ["a: edit /shop/b.py /shop/a.py => Success."]);
}

#[test]
fn calls_that_have_no_result_record_are_steps_or_are_counted() {
    let search = record("response_item", json!({"type": "web_search_call", "action": {"type": "search"}}));
    let typed = json!({"type": "exec_command_end", "call_id": "u", "source": "user_shell",
        "command": ["bash", "-lc", "rm a.py"], "exit_code": 0});
    let reading = session(
        json!({"history_mode": "paginated"}),
        &[
            event(json!({"type": "web_search_end", "call_id": "ws_1"})),
            search.clone(),
            search,
            record("response_item", json!({"type": "image_generation_call", "id": "ig_1"})),
            event(typed),
            call("s", "exec", json!("await tools.exec_command({cmd: 'ls'}); await tools.novel({})")),
            ran("exec-1", "ls", ""),
            event(json!({"type": "item_completed", "item": {"type": "Novel", "id": "exec-2"}})),
            printed("s", "completed", &[]),
        ],
    );
    let calls = calls(&reading);
    let tools: Vec<_> = calls.iter().map(|call| &call.tool).collect();
    assert_eq!(tools, ["web_search", "web_search", "image_generation", "user_shell", "exec_command"]);
    assert_ne!(calls[0].id, calls[1].id);
    assert_eq!(story(&reading)[2..4], ["ig_1: inert => ?", "u: $ rm a.py => ?"]);
    assert_eq!(reading.skipped, [("unknown record type \"Novel\"".into(), 1)].into());
}
