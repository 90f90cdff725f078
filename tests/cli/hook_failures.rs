//! A hook never holds up the agent, and whatever keeps it from recording shows in `doctor`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use agentcov::repo::Lock;
use serde_json::{Value, json};

use crate::support::Place;

fn started() -> Place {
    let place = Place::with(&[("a", "one\n")]);
    place.start_session();
    place
}

fn check(diagnosis: &str, name: &str) -> Value {
    let diagnosis: Value = serde_json::from_str(diagnosis).unwrap();
    diagnosis["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
}

/// The lines that `doctor` shows, without their times.
fn logged(place: &Place) -> String {
    let log = check(&place.run(&["agentbisect", "doctor", "--json"]).stdout, "hook log");
    let lines = log["details"].as_array().unwrap().iter();
    lines.map(|line| line.as_str().unwrap().split_once(' ').unwrap().1).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_hook_returns_and_keeps_its_call_although_the_inbox_stays_locked() {
    let place = started();
    let held = Lock::wait(&place.root.join(".agentcov/store/inbox/lock")).unwrap();
    std::thread::scope(|scope| {
        for (id, command) in [("reads", "cat a"), ("writes", "./make")] {
            let call = json!({"tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": command}});
            scope.spawn(|| place.fire("codex", "PostToolUse", call));
        }
    });
    drop(held);
    let steps = place.steps();
    let mut ids: Vec<_> = steps.iter().filter_map(|step| step["tool_use_id"].as_str()).collect();
    ids.sort_unstable();
    assert_eq!(ids, ["reads", "writes"]);
    insta::assert_snapshot!(logged(&place), @r"
    codex hook: gave up after 5s; the event is recorded, but its files may not be
    codex hook: gave up after 5s; the event is recorded, but its files may not be
    ");
}

#[test]
fn a_hook_returns_although_its_input_never_ends() {
    let place = Place::new();
    let mut hook = place.command(&["agentcov-codex-hook"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = hook.stdin.take();
    assert!(hook.wait().unwrap().success());
}

#[test]
fn a_payload_that_is_not_understood_is_logged_without_its_values() {
    let place = started();
    place.fire("claude", "SubagentStop", json!({}));
    place.fire("claude", "Stop", json!({"agent_id": "helper"}));
    place.shell_call("fine", "cat a");
    assert_eq!(logged(&place), "");

    place.fire("claude", "PostToolUse", json!({"toolName": "Bash", "toolInput": {"command": "secret"}}));
    place.fire("claude", "PostToolUse", json!({"tool_name": "Bash", "args": {"command": "secret"}}));
    place.fire("claude", "PostToolUse", json!({"tool_name": "Read", "tool_input": {"where": "secret"}}));
    place.fire("claude", "ToolFinished", json!({}));
    Place::finish(&mut place.command(&["agentcov-pi-hook"]), b"secret").exits(0);
    insta::assert_snapshot!(logged(&place), @r"
    claude hook: the payload of `PostToolUse` was not understood, and is not recorded (fields: `cwd`, `hook_event_name`, `session_id`, `toolInput`, `toolName`); try a newer agentcov
    claude hook: the payload of `PostToolUse` has no tool input (fields: `args`, `cwd`, `hook_event_name`, `session_id`, `tool_name`); try a newer agentcov
    claude hook: the payload of `PostToolUse` has a tool input that was not understood (fields: `where`); try a newer agentcov
    claude hook: the payload of `ToolFinished` was not understood, and is not recorded (fields: `cwd`, `hook_event_name`, `session_id`); try a newer agentcov
    pi hook: the payload is not a JSON object
    ");
    assert_eq!(place.json(&["agentbisect", "status", "--json"])["hook_failures"], 5);
}

#[test]
fn a_full_log_is_rotated_and_its_lines_are_still_shown() {
    let place = started();
    place.write(".agentcov/store/hooks.log.1", "0 oldest\n");
    place.write(".agentcov/store/hooks.log", format!("1 {}\n2 recent\n", "x".repeat(256 << 10)));
    Place::finish(&mut place.command(&["agentcov-pi-hook"]), b"{").exits(0);
    assert_eq!(place.read(".agentcov/store/hooks.log").lines().count(), 1);
    assert_eq!(
        Vec::from_iter(logged(&place).lines().skip(1)),
        ["recent", "pi hook: the payload is not a JSON object"]
    );
}

#[test]
fn doctor_fails_when_hooks_cannot_write_the_store() {
    for blocked in [".agentcov/store", ".agentcov/store/inbox/lock"] {
        let place = started();
        let mut doctor = vec!["agentbisect", "doctor", "--json"];
        // Root can write any file, unless it gives up that right.
        if fs::metadata(&place.root).unwrap().uid() == 0 {
            doctor.splice(..0, ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]);
        }
        place.sh(&format!("chmod a-rwx {blocked}"));
        let diagnosis = place.run(&doctor);
        place.sh(&format!("chmod u+rwx {blocked}"));
        assert_eq!(check(&diagnosis.exits(1), "access")["details"], json!([place.root.join(blocked)]));
    }
}
