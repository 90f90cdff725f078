//! `AGENTCOV_LOG`.

use serde_json::json;

use crate::support::Place;

const SECRET: &str = "k2j4h5g6f7d8s9a0q1w2";

fn hook_with_log(place: &Place, event: &str, command: &str) {
    let call = json!({
        "session_id": "s1", "cwd": place.root, "hook_event_name": event, "tool_name": "Bash",
        "tool_use_id": "c1", "tool_input": {"command": command}, "tool_response": "",
    });
    let mut hook = place.command(&["agentcov-codex-hook"]);
    let ran = Place::finish(hook.env("AGENTCOV_LOG", "debug").current_dir("/"), call.to_string().as_bytes());
    assert_eq!(place.show(ran), "");
}

#[test]
fn a_hook_writes_its_debug_log_to_the_hook_log_and_still_records() {
    let place = Place::with(&[("a.py", "x = 1\n")]);
    place.start_session();
    hook_with_log(&place, "PreToolUse", "echo y > a.py");
    place.write("a.py", "y\n");
    hook_with_log(&place, "PostToolUse", "echo y > a.py");
    assert!(place.read(".agentcov/store/hooks.log").contains(" debug: DEBUG agentcov::hook"));
    assert_eq!(place.changes(), ["c1: a.py"]);
    assert_eq!(place.json(&["agentcov", "status", "--json"])["hook_failures"], 0);
}

#[test]
fn the_log_goes_to_standard_error_without_secrets() {
    let place = Place::with(&[(".env", &format!("KEY={SECRET}\n")), (&format!("{SECRET}.py"), "x = 1\n")]);
    place.start_session();
    place.shell_call("c1", &format!("cat {SECRET}.py"));
    let ran = place.run(&["env", "AGENTCOV_LOG=debug", "agentcov", "summary", "--json"]);
    assert!(ran.stderr.contains("[REDACTED].py") && !ran.stderr.contains(SECRET), "{ran:?}");
    assert_eq!(ran.exits(0), place.ok(&["agentcov", "summary", "--json"]));
}

#[test]
fn a_filter_that_cannot_be_read_gets_a_warning() {
    let place = Place::with(&[]);
    insta::assert_snapshot!(place.run(&["env", "AGENTCOV_LOG=a=b=c", "agentcov", "sessions"]).stderr, @r#"warning: AGENTCOV_LOG is not a filter such as `debug`: error parsing level filter: expected one of "off", "error", "warn", "info", "debug", "trace", or a number 0-5"#);
}
