//! Installing and removing hooks.

use std::fs;

use serde_json::{Value, json};

use crate::recording::tick;
use crate::support::Place;

#[test]
fn an_installed_command_records_and_codex_is_never_told_to_trust_it() {
    let place = Place::with(&[("a.py", "x = 1\n")]);
    let install = || place.run(&["agentcov", "install-codex-hooks", "--user"]).exits(0);
    let file = place.home.join(".codex/hooks.json");
    assert!(
        install().starts_with(&format!("{}: updated\nCodex skips a hook until you trust it", file.display()))
    );
    insta::assert_snapshot!(place.stable(&install()), @r"
    ~/.codex/hooks.json: already installed
    Codex skips a hook until you trust it: start `codex`, type /hooks, and trust agentcov's.
    ");
    assert_eq!(fs::read_dir(place.home.join(".codex")).unwrap().count(), 1);

    let settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let command = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let payload = json!({"hook_event_name": "SessionStart", "session_id": "live", "cwd": place.root});
    place.sh(&format!("echo '{payload}' | {command}"));
    assert_eq!(place.json(&["agentbisect", "sessions", "--json"])["sessions"][0]["id"], "live");

    let uninstall = || place.run(&["agentcov", "uninstall-codex-hooks", "--user"]).exits(0);
    insta::assert_snapshot!(place.stable(&uninstall()).trim_end().trim_end_matches(char::is_numeric), @r"
    ~/.codex/hooks.json: updated
    The original file is saved as ~/.codex/hooks.json.bak.
    ");
    assert!(!file.exists());
    insta::assert_snapshot!(place.stable(&uninstall()), @r"~/.codex/hooks.json: no agentcov hooks found");
}

#[test]
fn a_dry_run_prints_the_file_and_its_difference_and_writes_nothing() {
    let original = "{\n  \"theme\": \"dark\"\n}\n";
    let place = Place::with(&[(".claude/settings.json", original)]);
    let ran = place.run(&["agentcov", "install-claude-hooks", "--repo", "--dry-run"]);
    assert!(ran.stderr.contains("\n+  \"hooks\": {\n"), "{ran:?}");
    let merged: Value = serde_json::from_str(&ran.exits(0)).unwrap();
    assert!(merged["theme"] == "dark" && merged["hooks"]["PostToolUseFailure"].is_array());
    assert_eq!(fs::read_to_string(place.root.join(".claude/settings.json")).unwrap(), original);
}

#[test]
fn a_scope_is_required_and_a_project_outside_git_needs_force() {
    let place = Place::new();
    insta::assert_snapshot!(place.shown(&["agentcov", "install-pi-hooks"]), @r"
    --- stderr
    error: the following required arguments were not provided:
      <--user|--repo>

    Usage: agentcov install-pi-hooks <--user|--repo>

    For more information, try '--help'.
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentcov", "install-pi-hooks", "--repo"]), @r"
    --- stderr
    agentcov: error: ~/shop is not a git repository
    hint: run this in the project, or add --force to install here anyway
    --- exit 2
    ");
    place.run(&["agentcov", "install-pi-hooks", "--repo", "--force"]).exits(0);
    assert!(place.root.join(".pi/extensions/agentcov.js").is_file());
}

#[test]
fn an_agents_own_variable_moves_its_settings() {
    let place = Place::new();
    for (agent, variable, file) in [
        ("codex", "CODEX_HOME", "hooks.json"),
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("pi", "PI_CODING_AGENT_DIR", "extensions/agentcov.js"),
    ] {
        place.sh(&format!("{variable}=$HOME/moved agentcov install-{agent}-hooks --user"));
        assert!(place.home.join("moved").join(file).is_file(), "{variable}");
    }
}

#[test]
fn a_scripts_command_is_one_call_although_an_old_transcript_lacks_its_id() {
    let place = Place::with(&[("a.py", "x = 1\n")]);
    let record = |kind: &str, payload: Value| {
        tick();
        format!(
            "{}\n",
            json!({"timestamp": agentcov::model::Timestamp::now(), "type": kind, "payload": payload})
        )
    };
    place.start_session();
    let script = "text((await tools.exec_command({cmd: 'cat a.py'})).output)";
    let mut rollout = record("session_meta", json!({"id": "s1", "cwd": place.root}));
    rollout += &record(
        "response_item",
        json!({"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": script}),
    );
    tick();
    place.shell_call("exec-1", "cat a.py");
    let output = "Script completed\nOutput:\nx = 1\n";
    rollout += &record(
        "response_item",
        json!({"type": "custom_tool_call_output", "call_id": "c", "output": output}),
    );
    place.write("../rollout.jsonl", rollout);
    tick();
    insta::assert_snapshot!(place.shown(&["agentcov", "backfill", "--path", "../rollout.jsonl"]), @r"codex session s1: no new tool calls");
    assert_eq!(place.steps()[1]["tool_use_id"], "c/1");
}

#[test]
fn every_live_agents_hooks_install_once_and_leave_nothing_behind() {
    for agent in ["codex", "claude", "pi", "gemini", "opencode", "cline", "cursor", "copilot"] {
        let place = Place::with(&[("a.py", "one\n")]);
        let hooks = |verb| {
            place.ok(&["agentcov", "hooks", verb, agent, "--repo"]);
            place.contents()
        };
        let (before, installed) = (place.contents(), hooks("install"));
        assert_ne!(installed, before, "{agent}");
        assert_eq!(hooks("install"), installed, "{agent}");
        let mut left = hooks("uninstall");
        left.retain(|name, _| !name.to_string_lossy().contains(".bak."));
        assert_eq!(left, before, "{agent}");
    }
}
