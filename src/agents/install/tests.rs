use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::settings::Settings;
use super::*;
use crate::agents::{AgentName, named};

/// A home with the hook programs in a folder whose name needs quoting.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.programs()).unwrap();
        for agent in ["codex", "claude", "pi"] {
            symlink("/bin/cat", home.programs().join(format!("agentcov-{agent}-hook"))).unwrap();
        }
        symlink("/bin/cat", home.programs().join("agentcov-hook")).unwrap();
        home
    }

    fn programs(&self) -> PathBuf {
        self.0.path().join("it's my bin")
    }

    fn hooks(&self, agent: &str, settings: Option<&str>) -> Hooks<'_> {
        let hooks = Hooks::of(named(agent).unwrap(), self.0.path(), Scope::User).unwrap();
        fs::create_dir_all(hooks.path().parent().unwrap()).unwrap();
        settings.inspect(|text| fs::write(hooks.path(), text).unwrap());
        hooks
    }

    fn install(&self, hooks: &Hooks<'_>) -> Option<PathBuf> {
        hooks.install(&self.programs(), false).unwrap()[0].write().unwrap()
    }
}

fn text(hooks: &Hooks<'_>) -> Option<String> {
    fs::read_to_string(hooks.path()).ok()
}

fn commands(hooks: &Hooks<'_>, event: &str) -> Vec<String> {
    let settings = Settings::parse(&text(hooks).unwrap()).unwrap().get(&[]).unwrap().unwrap();
    let groups = settings["hooks"][event].as_array().into_iter().flatten();
    let handlers = groups.flat_map(|group| group["hooks"].as_array().unwrap());
    handlers.map(|handler| handler["command"].as_str().unwrap().to_owned()).collect()
}

const FOREIGN: &str = "\u{feff}{\r\n\t// mine\r\n\t\"z\": 1.50,\r\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"say done\"}]}]}\r\n}";

#[test]
fn install_then_uninstall_gives_the_same_bytes() {
    for original in
        [None, Some(""), Some("{}"), Some("{\n}\n"), Some("{\"hooks\": {\"Stop\": [ ]}}"), Some(FOREIGN)]
    {
        let home = Home::new();
        let hooks = home.hooks("claude", original);
        let backup = home.install(&hooks);
        assert_eq!(backup.map(|path| fs::read_to_string(path).unwrap()).as_deref(), original);
        assert_eq!(hooks.status().unwrap(), Status::Installed);
        hooks.uninstall().unwrap()[0].write().unwrap();
        assert_eq!(text(&hooks).as_deref(), original);
        assert_eq!(hooks.status().unwrap(), Status::Absent);
    }
}

#[test]
fn uninstall_keeps_what_the_user_changed_meanwhile() {
    let home = Home::new();
    let hooks = home.hooks("codex", Some(FOREIGN));
    home.install(&hooks);
    assert_eq!(commands(&hooks, "Stop")[0], "say done");
    fs::write(hooks.path(), text(&hooks).unwrap().replace("mine", "changed")).unwrap();
    assert_eq!(hooks.uninstall().unwrap().remove(0).after.unwrap(), FOREIGN.replace("mine", "changed"));
}

#[test]
fn a_second_install_writes_nothing() {
    for agent in ["codex", "claude", "pi"] {
        let home = Home::new();
        let hooks = home.hooks(agent, None);
        home.install(&hooks);
        assert!(!hooks.install(&home.programs(), false).unwrap()[0].changes(), "{agent}");
    }
}

#[test]
fn settings_that_cannot_be_understood_are_refused() {
    for broken in
        ["{\"a\": ", "[]", "{\"hooks\": []}", "{\"hooks\": {\"Stop\": {}}}", "{\"hooks\": {}, \"hooks\": {}}"]
    {
        let home = Home::new();
        let error = home.hooks("codex", Some(broken)).install(&home.programs(), true).unwrap_err();
        assert!(error.to_string().contains("hooks.json"), "{error}");
    }
}

#[test]
fn a_link_stays_a_link_and_a_private_file_private() {
    let home = Home::new();
    let (hooks, real) = (home.hooks("claude", None), home.0.path().join("dotfile"));
    fs::write(&real, "{}").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    symlink("../dotfile", hooks.path()).unwrap();
    let backup = home.install(&hooks).unwrap();
    assert!(hooks.path().is_symlink() && fs::read_to_string(&real).unwrap().contains("agentcov-claude-hook"));
    assert_eq!([real, backup].map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o600; 2]);
}

#[test]
fn the_python_tools_entries_are_taken_over_in_place() {
    let handlers =
        |commands: &[&str]| commands.iter().map(|command| json!({"command": command})).collect::<Value>();
    let settings = json!({"hooks": {
        "PostToolUse": [{"matcher": "Bash", "hooks": handlers(&["agentcov hook post-tool-use"])}, {"hooks": handlers(&["lint"])}],
        "Stop": [{"hooks": handlers(&["agentcov hook stop", "agentcov hook stop && say done"])}],
    }});
    let home = Home::new();
    let hooks = home.hooks("codex", Some(&settings.to_string()));
    assert_eq!(hooks.status().unwrap(), Status::Outdated);
    home.install(&hooks);
    let ours = commands(&hooks, "SessionStart").remove(0);
    assert_eq!(commands(&hooks, "PostToolUse"), [&ours, "lint"]);
    assert_eq!(commands(&hooks, "Stop"), ["agentcov hook stop && say done", &ours]);
    assert!(!text(&hooks).unwrap().contains("matcher"));
}

#[test]
fn commands_run_from_any_path_and_never_deny_a_call() {
    let home = Home::new();
    let user = home.hooks("codex", None);
    let repo = Hooks::of(named("claude").unwrap(), home.0.path(), Scope::Repo(home.0.path())).unwrap();
    let run = |hooks: &Hooks<'_>| {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", format!("{}:/usr/bin:/bin", home.programs().display()));
        let payload = Stdio::from(fs::File::open(hooks.path()).unwrap());
        let output = shell.args(["-c", &commands(hooks, "PreToolUse")[0]]).stdin(payload).output().unwrap();
        (output.status.code().unwrap(), !output.stdout.is_empty())
    };
    for hooks in [&user, &repo] {
        home.install(hooks);
        assert_eq!(run(hooks), (0, true));
    }
    assert!(!text(&repo).unwrap().contains("my bin"));
    fs::remove_dir_all(home.programs()).unwrap();
    assert_eq!([run(&user), run(&repo)], [(127, false), (0, false)]);
    assert!(matches!(user.status().unwrap(), Status::ProgramMissing(_)));
}

#[test]
fn an_old_claude_is_not_given_an_event_that_would_void_its_settings() {
    for (version, handlers) in [("1.0.100", 0), ("2.0.76", 1), ("2.1.9", 1)] {
        let home = Home::new();
        let project = home.0.path().join(".claude/projects/-shop");
        fs::create_dir_all(&project).unwrap();
        let row =
            json!({"type": "user", "sessionId": "s", "version": version, "message": {"content": "hello"}});
        fs::write(project.join("s.jsonl"), row.to_string()).unwrap();
        let hooks = home.hooks("claude", None);
        home.install(&hooks);
        assert_eq!(commands(&hooks, "PostToolUseFailure").len(), handlers, "{version}");
    }
}

#[test]
fn another_extension_of_the_same_name_is_replaced_only_by_force() {
    let home = Home::new();
    let hooks = home.hooks("pi", Some("// mine"));
    assert!(hooks.install(&home.programs(), false).is_err() && !hooks.uninstall().unwrap()[0].changes());
    hooks.install(&home.programs(), true).unwrap()[0].write().unwrap();
    assert_eq!(
        super::hooks::extension_location(&text(&hooks).unwrap()).unwrap(),
        home.programs().join("agentcov-pi-hook").to_str().unwrap()
    );
    assert_eq!(hooks.uninstall().unwrap().remove(0).after.unwrap(), "// mine");
}

#[test]
fn every_agents_hooks_install_once_and_leave_nothing_behind() {
    for agent in AgentName::HOOKED {
        let home = Home::new();
        let hooks = home.hooks(agent.as_str(), None);
        let apply = |rewrites: Vec<Rewrite>| {
            rewrites.iter().filter(|one| one.write().is_ok() && one.changes()).count()
        };
        let files = apply(hooks.install(&home.programs(), false).unwrap());
        assert_eq!(hooks.status().unwrap(), Status::Installed, "{agent}");
        assert_eq!(apply(hooks.install(&home.programs(), false).unwrap()), 0, "{agent}");
        assert_eq!(apply(hooks.uninstall().unwrap()), files, "{agent}");
        assert_eq!((hooks.status().unwrap(), hooks.path().is_file()), (Status::Absent, false), "{agent}");
    }
}

#[test]
fn a_flat_list_keeps_the_users_own_handlers() {
    let own = "{\n  \"version\": 1,\n  \"hooks\": {\"stop\": [{\"command\": \"say done\"}]}\n}\n";
    let home = Home::new();
    let hooks = home.hooks("cursor", Some(own));
    fs::remove_file(home.install(&hooks).unwrap()).unwrap();
    let settings: Value = serde_json::from_str(&text(&hooks).unwrap()).unwrap();
    assert_eq!(settings["hooks"]["stop"][0], json!({"command": "say done"}));
    assert!(settings["hooks"]["stop"][1]["command"].as_str().unwrap().contains("agentcov-hook' cursor"));
    assert_eq!(hooks.uninstall().unwrap().remove(0).after.as_deref(), Some(own));
}

#[test]
fn a_missing_generic_program_is_silent_and_refuses_no_call() {
    for location in ["/nowhere/agentcov-hook", "agentcov-hook"] {
        let command = HookProgram::Generic(AgentName::Copilot).command(location);
        let mut shell = Command::new("/bin/sh");
        let ran = shell
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .args(["-c", &command])
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert_eq!((ran.status.code(), ran.stdout.len() + ran.stderr.len()), (Some(0), 0), "{command}");
    }
}

#[test]
fn a_users_own_script_is_never_replaced() {
    let home = Home::new();
    let hooks = home.hooks("cline", None);
    fs::create_dir(hooks.path()).unwrap();
    fs::write(hooks.path().join("PreToolUse.sh"), "#!/bin/sh\nguard\n").unwrap();
    assert!(hooks.install(&home.programs(), false).is_err());
    assert!(hooks.uninstall().unwrap().iter().all(|rewrite| !rewrite.changes()));
}

#[test]
fn the_plugin_runs_the_shared_commands_on_every_event() {
    let plugin: Value = serde_json::from_str(include_str!("../../../plugin/hooks/hooks.json")).unwrap();
    let [codex, claude] =
        [AgentName::Codex, AgentName::Claude].map(HookProgram::Own).map(|own| own.command(&own.file_name()));
    // Only Codex sets this variable.
    let command = format!("if [ -n \"$PLUGIN_ROOT\" ]; then {codex}; else {claude}; fi");
    for event in EVENTS.into_iter().chain(["PostToolUseFailure"]) {
        assert_eq!(plugin["hooks"][event][0]["hooks"][0]["command"], command, "{event}");
    }
    let manifest: Value =
        serde_json::from_str(include_str!("../../../plugin/.claude-plugin/plugin.json")).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
}
