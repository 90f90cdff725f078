//! The real agents, driven by a scripted model that plants a bug. Each is run
//! twice: with our hooks installed, and with only its transcript to go by. `run` sets them up.

mod gate;
mod generic;
mod mcp;
mod model;
mod plugin;
mod trial;

use std::process::Command;

use model::{Model, PROMPT, RUNNING, SUBAGENT_PROMPT, ToolCall};
use serde_json::json;
use trial::{Trial, run};

const RANGE: &str = "sed -n '10,19p' rates.py";
const NEVER_SHOWN: &str = "cat hidden.py > /dev/null";
const SLOW: &str = "head -n 3 slow.py; sleep 3; tail -n 2 slow.py";
const WRITES_THEN_FAILS: &str = "echo 'LOG = 1' > log.py; exit 1";
const CHANGED: [&str; 5] = ["windows.py", "calc.py", "notes.txt", "later.py", "log.py"];

/// The one model that is given tools directly, and not through a script.
const CODEX_DIRECT: &str = "model = 'gpt-5.5'";

fn patch(body: &str) -> String {
    format!("*** Begin Patch\n*** {body}\n*** End Patch\n")
}

fn codex_patches() -> [String; 4] {
    [
        "Update File: windows.py\n@@\n-SECOND = 2\n+SECOND = 20\n+BETWEEN = 21",
        "Update File: calc.py\n@@ def tax(n):\n-    return n + 1\n+    return n - 1",
        "Update File: notes.txt\n@@\n-drop this",
        "Add File: later.py\n+LATER = 1",
    ]
    .map(patch)
}

fn codex(live: bool, model_setting: &str, main: Vec<ToolCall>, subagent: Vec<ToolCall>) {
    let (trial, model) = (Trial::new("codex", live), Model::start(main, subagent));
    run_codex(&trial, &model, model_setting);
    trial.check(&model, &CHANGED);
}

fn run_codex(trial: &Trial, model: &Model, model_setting: &str) {
    let settings = format!(
        "{model_setting}\nmodel_provider = 'scripted'\napproval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n\
         [model_providers.scripted]\nname = 'scripted'\nbase_url = '{}/v1'\nwire_api = 'responses'\nenv_key = 'KEY'\n",
        model.url
    );
    let set_up = std::fs::read_to_string(trial.project().join("../.codex/config.toml")).unwrap_or_default();
    trial.write(".codex/config.toml", &(settings + &set_up));
    // The flag stands in for the user's trust, for this one run.
    run(trial.command("codex").env("KEY", "dummy").args(["exec", "--dangerously-bypass-hook-trust", PROMPT]));
}

fn codex_direct(live: bool) {
    codex(live, CODEX_DIRECT, codex_direct_calls(), Vec::new());
}

fn codex_direct_calls() -> Vec<ToolCall> {
    let shell = |command: &str| ("exec_command", json!({"cmd": command}));
    let [crlf, bug, deletion, later] = codex_patches();
    vec![
        shell(RANGE),
        shell("cat zones.py extras.py"),
        shell("cat big.py"),
        shell(NEVER_SHOWN),
        ("exec_command", json!({"cmd": SLOW, "yield_time_ms": 1500})),
        ("write_stdin", json!({"session_id": RUNNING, "yield_time_ms": 10_000})),
        ("apply_patch", json!(crlf)),
        ("apply_patch", json!(patch("Update File: calc.py\n@@\n-no such line\n+x"))),
        shell(&format!("apply_patch <<'PATCH'\n{bug}PATCH")),
        ("apply_patch", json!(deletion)),
        ("apply_patch", json!(later)),
        shell(WRITES_THEN_FAILS),
    ]
}

fn codex_code_mode(live: bool) {
    let script = |source: String| ("exec", json!(source));
    let shell = |command: &str| format!("tools.exec_command({})", json!({"cmd": command}));
    let [crlf, bug, deletion, later] = codex_patches().map(|text| json!(text).to_string());
    let wrapped = format!("apply_patch <<'PATCH'\n{}PATCH", serde_json::from_str::<String>(&later).unwrap());
    let three = [RANGE, "cat hidden.py", "cat zones.py"].map(shell).join(", ");
    let calls = vec![
        script(format!(
            "const [a, b, c] = await Promise.all([{three}]); text(c); text('Rates:\\n' + a.output);"
        )),
        script(format!("text((await {}).output);", shell("cat big.py"))),
        script(format!("text(await tools.exec_command({}));", json!({"cmd": SLOW, "yield_time_ms": 1500}))),
        script(format!("text(await tools.write_stdin({{session_id: {RUNNING}, yield_time_ms: 9000}}));")),
        script(format!("await tools.apply_patch({crlf});")),
        script(format!("for (const patch of [{bug}, {deletion}]) text(await tools.apply_patch(patch));")),
        script(format!("text(await {}); await {};", shell(&wrapped), shell(WRITES_THEN_FAILS))),
        ("collaboration.spawn_agent", json!({"task_name": "extras", "message": SUBAGENT_PROMPT})),
        ("collaboration.wait_agent", json!({"timeout_ms": 30_000})),
    ];
    codex(live, "", calls, vec![script(format!("text(await {});", shell("cat extras.py")))]);
}

fn claude(live: bool) {
    claude_trial(&Trial::new("claude", live));
}

fn claude_trial(trial: &Trial) -> Model {
    let file = |name: &str| trial.project().join(name);
    let shell = |command: &str| ("Bash", json!({"command": command}));
    let edit = |name, old: &str, new: &str| {
        ("Edit", json!({"file_path": file(name), "old_string": old, "new_string": new}))
    };
    let calls = vec![
        shell(RANGE),
        ("Read", json!({"file_path": file("zones.py"), "offset": 5, "limit": 9})),
        shell("cat big.py"),
        shell(NEVER_SHOWN),
        shell(SLOW),
        edit("windows.py", "SECOND = 2", "SECOND = 20\nBETWEEN = 21"),
        edit("calc.py", "no such line", "x"),
        edit("calc.py", "n + 1", "n - 1"),
        edit("notes.txt", "drop this", ""),
        ("Agent", json!({"description": "Extras", "prompt": SUBAGENT_PROMPT, "run_in_background": false})),
        shell(WRITES_THEN_FAILS),
    ];
    let subagent = vec![
        ("Read", json!({"file_path": file("extras.py")})),
        ("Write", json!({"file_path": file("later.py"), "content": "LATER = 1\n"})),
    ];
    let model = Model::start(calls, subagent);
    run_claude(trial, &model);
    trial.check(&model, &CHANGED);
    model
}

fn claude_command(trial: &Trial, model: &Model) -> Command {
    let mut claude = trial.command("claude");
    claude.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", "dummy");
    claude
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("CLAUDE_CODE_TMPDIR", trial.project().join("../tmp"));
    claude
}

fn run_claude(trial: &Trial, model: &Model) {
    run(claude_command(trial, model).args([
        "-p",
        PROMPT,
        "--permission-mode",
        "acceptEdits",
        "--allowedTools",
        "Bash,Read,Edit,Write,Agent,mcp__agentbisect",
    ]));
}

fn pi(live: bool) {
    pi_trial(&Trial::new("pi", live), &[]);
}

fn pi_trial(trial: &Trial, packages: &[&str]) {
    let shell = |command: &str| ("bash", json!({"command": command}));
    let edit = |name: &str, old: &str, new: &str| {
        ("edit", json!({"path": name, "edits": [{"oldText": old, "newText": new}]}))
    };
    let calls = vec![
        shell(RANGE),
        ("read", json!({"path": "zones.py", "offset": 5, "limit": 9})),
        ("read", json!({"path": "big.py"})),
        shell(NEVER_SHOWN),
        shell(SLOW),
        edit("windows.py", "SECOND = 2", "SECOND = 20\nBETWEEN = 21"),
        edit("calc.py", "no such line", "x"),
        edit("calc.py", "n + 1", "n - 1"),
        edit("notes.txt", "drop this\n", ""),
        ("subagent", json!({"agent": "helper", "task": SUBAGENT_PROMPT})),
        shell(WRITES_THEN_FAILS),
    ];
    let subagent = vec![
        ("read", json!({"path": "extras.py"})),
        ("write", json!({"path": "later.py", "content": "LATER = 1\n"})),
    ];
    let model = Model::start(calls, subagent);
    run_pi(trial, &model, packages);
    trial.check(&model, &CHANGED);
}

fn run_pi(trial: &Trial, model: &Model, packages: &[&str]) {
    let provider = json!({"baseUrl": model.url.clone() + "/v1", "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "m"}]});
    let extension = trial.agents.join("@earendil-works/pi-coding-agent/examples/extensions/subagent");
    let settings = json!({"defaultProvider": "scripted", "defaultModel": "m", "cacheWarming": "off", "extensions": [extension]});
    trial.write(".pi/agent/models.json", &json!({"providers": {"scripted": provider}}).to_string());
    trial.write(".pi/agent/settings.json", &settings.to_string());
    trial.write(".pi/agent/agents/helper.md", "---\nname: helper\ndescription: Helps\n---\nHelp.\n");
    for package in packages {
        run(trial.command("pi").env("PI_OFFLINE", "1").args(["install", package]));
    }
    run(trial.command("pi").env("PI_OFFLINE", "1").args(["-p", PROMPT]));
}

macro_rules! trials {
    ($($agent:ident),*) => {$(
        mod $agent {
            #[test]
            #[ignore = "needs the real agent: see tests/real_agents/run"]
            fn recorded_live() {
                super::$agent(true);
            }

            #[test]
            #[ignore = "needs the real agent: see tests/real_agents/run"]
            fn from_its_transcript_alone() {
                super::$agent(false);
            }
        }
    )*};
}

use trials;

trials!(codex_direct, codex_code_mode, claude, pi);
