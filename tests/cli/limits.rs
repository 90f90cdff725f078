//! Input past the limits in `docs/reference/limits.md`. Without them, each of these would fill the memory or
//! run for hours. Those of bundles are in `bundle::refusals`.

use serde_json::{Value, json};

use crate::support::Place;
use crate::transcript::Transcript;

/// Backfills a write of `a.py`, one call that is not really made, and then a read.
fn replayed(tool: &str, input: Value) -> Vec<Value> {
    let place = Place::with(&[("a.py", "x\n"), ("d/f", "1\n"), ("big.py", &"x\n".repeat(100_000))]);
    let transcript = Transcript::new(&place, "s");
    transcript.prompt("go").call("odd", tool, input, String::new).read("read", "a.py").backfill();
    assert_eq!(place.json(&["agentcov", "summary", "--json"])["read_lines"], 1);
    place.steps()
}

#[test]
fn a_path_past_the_limits_is_no_file_of_the_project() {
    let deep = "a/".repeat(100_000) + "x";
    for (tool, input) in [
        ("Write", json!({"file_path": deep, "content": "x"})),
        ("Bash", json!({"command": format!("touch {deep}")})),
    ] {
        assert!(replayed(tool, input).iter().all(|step| step["files"] == json!([])));
    }
}

#[test]
fn an_edit_that_outgrows_the_limits_is_not_replayed() {
    let edits = vec![json!({"old_string": "x", "new_string": "x".repeat(1000), "replace_all": true}); 9];
    let patch = format!(
        "*** Begin Patch\n*** Update File: big.py\n@@\n{}-y\n+z\n*** End Patch",
        " x\n".repeat(50_000)
    );
    for (tool, input) in [
        ("MultiEdit", json!({"file_path": "a.py", "edits": edits})),
        ("Bash", json!({"command": format!("apply_patch <<'END'\n{patch}\nEND")})),
    ] {
        assert_ne!(replayed(tool, input)[1]["state"], "replayed");
    }
}

#[test]
fn copies_of_copies_are_followed_only_so_far() {
    let command: String = (0..40).map(|nth| format!("cp -r d e{nth}; mv e{nth} d/x{nth}\n")).collect();
    let step = replayed("Bash", json!({"command": command})).swap_remove(1);
    assert!((1000..=5000).contains(&step["files"].as_array().unwrap().len()));
}

#[test]
fn json_nested_past_the_limit_is_passed_over_or_refused() {
    let place = Place::with(&[("a.py", "x\n")]);
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let transcript = Transcript::new(&place, "s");
    transcript.prompt("go").append(&format!("{{\"type\":\"user\",\"message\":{{\"content\":{deep}}}}}\n"));
    transcript.read("read", "a.py").backfill();

    let hook = Place::finish(&mut place.command(&["agentcov-claude-hook"]), deep.as_bytes());
    assert_eq!((hook.code, hook.stdout + &hook.stderr), (0, String::new()));

    place.write(".agentcov/events.jsonl", format!("{{\"ranges\":{deep}}}\n"));
    let summary = place.run(&["agentcov", "summary"]);
    insta::assert_snapshot!(place.show(summary), @r"
    Files: 1
    Lines: 1/1 read (100.0%)
    Search-seen lines: 0
    Events: 1
    Unknown events: 0
    --- stderr
    warning: line 1 of ~/shop/.agentcov/events.jsonl is skipped: it is unfinished or damaged
    ");
    place.write("../list.json", format!("{{\"tasks\":[{}", "{\"children\":[".repeat(100_000)));
    insta::assert_snapshot!(place.shown(&["agentcov", "import", "../list.json"]), @r"
    --- stderr
    agentcov: error: cannot import ../list.json: recursion limit exceeded at line 1 column 829
    --- exit 2
    ");
}

#[test]
fn hits_that_each_fit_every_line_are_placed_only_so_far() {
    let place = Place::with(&[("a.py", &"the same line of code\n".repeat(20_000))]);
    place.start_session();
    place.shell_call("search", "grep same a.py");
    let summary = place.json(&["agentcov", "summary", "--json"]);
    assert!(
        summary["search_hit_lines"].as_u64().unwrap() < 100 && summary["unknown_events"] == 1,
        "{summary}"
    );
}
