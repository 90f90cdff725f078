//! The agents that run the generic hook program.

use serde_json::{Value, json};

use crate::model::{Model, PROMPT, SUBAGENT_PROMPT, ToolCall};
use crate::trial::{Trial, run};
use crate::{CHANGED, NEVER_SHOWN, RANGE, SLOW, WRITES_THEN_FAILS, trials};

/// One agent's way to make each kind of call.
struct Tools<'a> {
    shell: &'a dyn Fn(&str) -> ToolCall,
    /// Of lines 5 to 13, or of a whole file.
    read: &'a dyn Fn(Value, bool) -> ToolCall,
    edit: &'a dyn Fn(Value, &str, &str) -> ToolCall,
    write: &'a dyn Fn(Value, &str) -> ToolCall,
    subagent: ToolCall,
}

fn model(
    trial: &Trial,
    Tools { shell, read, edit, write, subagent }: Tools<'_>,
    last: Option<ToolCall>,
) -> Model {
    let file = |name: &str| json!(trial.project().join(name));
    let calls = vec![
        shell(RANGE),
        read(file("zones.py"), true),
        shell("cat big.py"),
        shell(NEVER_SHOWN),
        shell(SLOW),
        edit(file("windows.py"), "SECOND = 2", "SECOND = 20"),
        edit(file("calc.py"), "no such line", "x"),
        edit(file("calc.py"), "n + 1", "n - 1"),
        edit(file("notes.txt"), "drop this\n", ""),
        subagent,
        shell(WRITES_THEN_FAILS),
    ];
    let of_subagent = [read(file("extras.py"), false), write(file("later.py"), "LATER = 1\n")];
    Model::start(calls, of_subagent.into_iter().chain(last).collect())
}

/// Adds `fields` to a settings file that may already hold our hooks.
fn add_settings(trial: &Trial, in_home: &str, fields: Value) {
    let old = std::fs::read_to_string(trial.project().join("..").join(in_home)).unwrap_or("{}".into());
    let mut settings: Value = serde_json::from_str(&old).unwrap();
    settings.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    trial.write(in_home, &settings.to_string());
}

fn gemini(live: bool) {
    let trial = Trial::new("gemini", live);
    let tools = Tools {
        shell: &|command| ("run_shell_command", json!({"command": command})),
        read: &|path, ranged| {
            (
                "read_file",
                if ranged {
                    json!({"file_path": path, "start_line": 5, "end_line": 13})
                } else {
                    json!({"file_path": path})
                },
            )
        },
        edit: &|path, old, new| {
            (
                "replace",
                json!({"file_path": path, "instruction": "Change it.", "old_string": old, "new_string": new}),
            )
        },
        write: &|path, text| ("write_file", json!({"file_path": path, "content": text})),
        subagent: ("invoke_agent", json!({"agent_name": "generalist", "prompt": SUBAGENT_PROMPT})),
    };
    let model = model(&trial, tools, Some(("complete_task", json!({"result": {"response": "Done."}}))));
    let settings = json!({"security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false}});
    add_settings(&trial, ".gemini/settings.json", settings);
    let mut gemini = trial.command("gemini");
    gemini
        .env("GOOGLE_GEMINI_BASE_URL", &model.url)
        .env("GEMINI_API_KEY", "dummy")
        .env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    run(gemini.args(["-p", PROMPT, "-m", "gemini-3.1-pro-preview", "--approval-mode", "yolo"]));
    trial.check(&model, &CHANGED);
}

fn opencode(live: bool) {
    let trial = Trial::new("opencode", live);
    let tools = Tools {
        shell: &|command| ("bash", json!({"command": command, "description": "Run it."})),
        read: &|path, ranged| {
            (
                "read",
                if ranged {
                    json!({"filePath": path, "offset": 5, "limit": 9})
                } else {
                    json!({"filePath": path})
                },
            )
        },
        edit: &|path, old, new| ("edit", json!({"filePath": path, "oldString": old, "newString": new})),
        write: &|path, text| ("write", json!({"filePath": path, "content": text})),
        subagent: (
            "task",
            json!({"description": "Extras", "prompt": SUBAGENT_PROMPT, "subagent_type": "general"}),
        ),
    };
    let model = model(&trial, tools, None);
    let provider = json!({"npm": "@ai-sdk/anthropic", "options": {"baseURL": model.url.clone() + "/v1", "apiKey": "dummy"}, "models": {"m": {}}});
    let settings = json!({"provider": {"scripted": provider}, "model": "scripted/m", "small_model": "scripted/m",
        "permission": {"edit": "allow", "bash": "allow"}, "autoupdate": false, "share": "disabled"});
    add_settings(&trial, ".config/opencode/opencode.json", settings);
    if live {
        run(trial.command("agentcov").args(["setup", "--agent", "opencode", "--write"]));
    }
    let mut opencode = trial.command("opencode");
    for feature in ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"] {
        opencode.env(format!("OPENCODE_DISABLE_{feature}"), "1");
    }
    run(opencode
        .env("npm_config_offline", "true")
        .env("npm_config_fetch_retries", "0")
        .args(["run", PROMPT]));
    trial.check(&model, &CHANGED);
    assert_eq!(model.requests()[0].contains("agentbisect_bisect"), live);
}

fn cline(live: bool) {
    let trial = Trial::new("cline", live);
    let tools = Tools {
        shell: &|command| ("run_commands", json!({"commands": [command]})),
        read: &|path, ranged| {
            let file = if ranged {
                json!({"path": path, "start_line": 5, "end_line": 13})
            } else {
                json!({"path": path})
            };
            ("read_files", json!({"files": [{"path": trial.project().join("check.py")}, file]}))
        },
        edit: &|path, old, new| ("editor", json!({"path": path, "old_text": old, "new_text": new})),
        write: &|path, text| ("editor", json!({"path": path, "new_text": text})),
        subagent: ("spawn_agent", json!({"systemPrompt": "Help.", "task": SUBAGENT_PROMPT})),
    };
    let model = model(&trial, tools, None);
    let cline = || {
        let mut cline = trial.command("cline");
        cline
            .env("CLINE_NO_AUTO_UPDATE", "1")
            .env("CLINE_TELEMETRY_DISABLED", "1")
            .env("CLINE_SESSION_BACKEND_MODE", "local");
        cline
    };
    run(cline().args([
        "auth",
        "-p",
        "openai-compatible",
        "-k",
        "dummy",
        "-m",
        "m",
        "-b",
        &format!("{}/v1", model.url),
    ]));
    run(cline().args(["--act", "--auto-approve", "true", PROMPT]));
    trial.check(&model, &CHANGED);
}

fn copilot(live: bool) {
    let trial = Trial::new("copilot", live);
    let tools = Tools {
        shell: &|command| ("bash", json!({"command": command, "description": "Run it."})),
        read: &|path, ranged| {
            (
                "view",
                if ranged { json!({"path": path, "view_range": [5, 13]}) } else { json!({"path": path}) },
            )
        },
        edit: &|path, old, new| ("edit", json!({"path": path, "old_str": old, "new_str": new})),
        write: &|path, text| ("create", json!({"path": path, "file_text": text})),
        subagent: (
            "task",
            json!({"agent_type": "general-purpose", "name": "extras", "description": "Extras", "prompt": SUBAGENT_PROMPT, "mode": "sync"}),
        ),
    };
    let model = model(&trial, tools, None);
    if live {
        run(trial.command("agentcov").args(["setup", "--agent", "copilot", "--write"]));
        // Copilot runs these too, so every event reaches two hooks.
        run(trial.command("agentcov").args(["hooks", "install", "claude", "--repo"]));
    }
    let mut copilot = trial.command("copilot");
    copilot
        .env("COPILOT_PROVIDER_BASE_URL", format!("{}/v1", model.url))
        .env("COPILOT_PROVIDER_API_KEY", "dummy");
    copilot.env("COPILOT_MODEL", "m").env("COPILOT_OFFLINE", "true").env("COPILOT_ALLOW_ALL", "true");
    run(copilot.args(["-p", PROMPT, "--allow-all-tools", "--no-auto-update"]));
    trial.check(&model, &CHANGED);
    assert_eq!(model.requests()[0].contains("agentbisect_bisect"), live);
}

trials!(gemini, opencode, cline, copilot);
