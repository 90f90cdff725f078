//! An agent that `setup` configured plants a bug, then finds and reverts it through the MCP tools.

use serde_json::json;

use crate::model::{Model, SUBAGENT_PROMPT, ToolCall};
use crate::trial::{Trial, run};
use crate::{RANGE, codex_patches, run_claude, run_codex};

fn then_mend(work: [ToolCall; 3]) -> Vec<ToolCall> {
    let tools = [
        ("mcp__agentbisect.agentbisect_unread", json!({"paths": ["rates.py"]})),
        ("mcp__agentbisect.agentbisect_bisect", json!({"test_command": "python3 check.py"})),
        ("mcp__agentbisect.agentbisect_revert", json!({})),
    ];
    [work, tools].concat()
}

/// Another session has read the whole file, which must not count for the agent.
fn set_up(agent: &'static str, client: &str, live: bool) -> Trial {
    let trial = Trial::new(agent, false);
    run(trial.command("agentbisect").args(["setup", "--agent", client, "--write"]));
    if !live {
        run(trial.command("agentcov").args([&format!("uninstall-{agent}-hooks"), "--user"]));
    }
    trial.write("reads.json", r#"[{"cmd": "cat rates.py", "ranges": ["rates.py:1:60"]}]"#);
    run(trial.command("agentcov").args(["import", "../reads.json"]));
    trial
}

fn check(trial: &Trial, model: &Model) {
    let sent = model.requests().concat().replace('\\', "");
    for wanted in [
        "- agentbisect: ",
        r#""unread_ranges":[{"end":9,"start":1},{"end":60,"start":20}]"#,
        r#""added":[[2,"    return n - 1"]]"#,
        r#""undo_fixes":true"#,
        r#""applied":true"#,
    ] {
        let last = model.requests().pop().unwrap();
        assert!(
            sent.contains(wanted),
            "{wanted} is not in …{}",
            &last[last.ceil_char_boundary(last.len() - 9000)..]
        );
    }
    run(trial.command("python3").args(["-B", "check.py"]));
    assert!(trial.project().join("later.py").exists());
    let listed = trial.json(&["steps"]);
    let changing = listed["steps"].as_array().unwrap().iter().filter(|step| step["files"][0].is_string());
    let changes: Vec<_> = changing.map(|step| json!([step["kind"], step["files"]])).collect();
    let wanted = json!([["call", ["calc.py"]], ["call", ["later.py"]], ["rewind", ["calc.py"]]]);
    assert_eq!(json!(changes), wanted, "{listed:#}");
}

fn codex(live: bool, model_setting: &str, calls: Vec<ToolCall>) {
    let (trial, model) = (set_up("codex", "codex", live), Model::start(calls, Vec::new()));
    run_codex(&trial, &model, model_setting);
    check(&trial, &model);
}

fn codex_calls() -> Vec<ToolCall> {
    let [_, bug, _, later] = codex_patches();
    then_mend([
        ("exec_command", json!({"cmd": RANGE})),
        ("apply_patch", json!(bug)),
        ("apply_patch", json!(later)),
    ])
}

fn codex_direct(live: bool) {
    codex(live, "model = 'gpt-5.5'", codex_calls());
}

fn codex_code_mode(live: bool) {
    let script = |(tool, input): ToolCall| {
        ("exec", json!(format!("text(await tools.{}({input}));", tool.replace('.', "__"))))
    };
    codex(live, "", codex_calls().into_iter().map(script).collect());
}

fn claude(live: bool) {
    let trial = set_up("claude", "claude-code", live);
    let file = |name: &str| trial.project().join(name);
    let work = [
        ("Bash", json!({"command": RANGE})),
        ("Edit", json!({"file_path": file("calc.py"), "old_string": "n + 1", "new_string": "n - 1"})),
        ("Write", json!({"file_path": file("later.py"), "content": "LATER = 1\n"})),
    ];
    let model = Model::start(then_mend(work), Vec::new());
    run_claude(&trial, &model);
    check(&trial, &model);
}

/// The parent reads lines 10 to 19, and its subagent only the first three.
fn review(read: fn(&str) -> ToolCall, delegate: Vec<ToolCall>, agent: impl Fn(&Model)) {
    let ask = ("mcp__agentbisect.agentbisect_unread", json!({"paths": ["rates.py"]}));
    let model = Model::start([vec![read(RANGE)], delegate].concat(), vec![read("head -n 3 rates.py"), ask]);
    agent(&model);
    let sent = model.requests().concat().replace('\\', "");
    let answer =
        sent.split_once(r#""unread_ranges":["#).map(|(_, rest)| &rest[..rest.floor_char_boundary(400)]);
    assert!(answer.is_some_and(|ranges| ranges.starts_with(r#"{"end":60,"start":4}]"#)), "{answer:?}");
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn a_subagent_of_claude_is_told_what_it_has_not_read_itself() {
    let trial = set_up("claude", "claude-code", true);
    let task = json!({"description": "Review", "prompt": SUBAGENT_PROMPT, "run_in_background": false});
    let read = |command: &str| ("Bash", json!({"command": command}));
    review(read, vec![("Agent", task)], |model| run_claude(&trial, model));
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn a_subagent_of_codex_is_told_what_it_has_not_read_itself() {
    let trial = set_up("codex", "codex", true);
    let delegate = vec![
        (
            "collaboration.spawn_agent",
            json!({"task_name": "review", "message": SUBAGENT_PROMPT, "fork_turns": "none"}),
        ),
        ("collaboration.wait_agent", json!({"timeout_ms": 60_000})),
    ];
    let read = |command: &str| {
        ("exec", json!(format!("text(await tools.exec_command({}));", json!({"cmd": command}))))
    };
    review(read, delegate, |model| run_codex(&trial, model, ""));
}

crate::trials!(codex_direct, codex_code_mode, claude);
