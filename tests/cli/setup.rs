//! `agentbisect setup`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Place;

const DESKTOP: &str = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
const CODEX: &str = "\u{feff}# mine\r\nnotify = [\"say\",   'done'] # keep\r\n\r\n[mcp_servers.zed]\r\ncommand = 'zed'\r\n\r\n[tui]\r\n# theme = 'dark'";
const CLAUDE: &str = "{\n\t// mine\n\t\"mcpServers\": {\n\t\t\"zed\": {\"env\": {\"API_KEY\": \"made-up-0123456789\"}},\n\t},\n\t\"a\": 1.50\n}";

fn setup(place: &Place, words: &[&str]) -> String {
    place.ok(&[&["agentbisect", "setup"], words].concat())
}

/// Each file in the home folder, with what a rewrite would change even if its bytes stayed.
fn files(place: &Place) -> BTreeMap<PathBuf, (u64, Vec<u8>)> {
    let all = walkdir::WalkDir::new(&place.home).into_iter().map(Result::unwrap);
    all.filter(|found| found.file_type().is_file())
        .map(|found| {
            (found.path().to_owned(), (found.metadata().unwrap().ino(), fs::read(found.path()).unwrap()))
        })
        .collect()
}

fn entry(place: &Place, in_home: &str) -> Value {
    let text = place.read(place.home.join(in_home));
    match in_home.ends_with(".toml") {
        true => toml_edit::de::from_str::<Value>(&text).unwrap()["mcp_servers"]["agentbisect"].take(),
        false => serde_json::from_str::<Value>(&text).unwrap()["mcpServers"]["agentbisect"].take(),
    }
}

#[test]
fn each_client_gets_its_files_once_and_only_with_write() {
    let desktop = format!("{DESKTOP}/Claude/claude_desktop_config.json");
    for (client, settings, skills, hooks) in [
        ("codex", ".codex/config.toml", Some(".agents"), Some(".codex/hooks.json")),
        ("claude-code", ".claude.json", Some(".claude"), Some(".claude/settings.json")),
        ("claude", &desktop, None, None),
        ("cursor", ".cursor/mcp.json", Some(".cursor"), Some(".cursor/hooks.json")),
        ("antigravity", ".gemini/config/mcp_config.json", Some(".gemini/config"), None),
        ("cline", ".cline/data/settings/cline_mcp_settings.json", Some(".cline"), Some(".cline/hooks")),
        ("windsurf", ".config/devin/mcp_config.json", Some(".config/devin"), None),
        ("gemini", ".gemini/settings.json", Some(".gemini"), None),
    ] {
        let place = Place::new();
        let before = files(&place);
        let preview = setup(&place, &["--agent", client]);
        insta::allow_duplicates! { insta::assert_snapshot!(preview.lines().last().unwrap(), @r"Nothing was written. Add --write to make these changes."); }
        assert_eq!(files(&place), before);

        setup(&place, &["--agent", client, "--write"]);
        let skill = skills.map(|folder| format!("{folder}/skills/agentbisect/SKILL.md"));
        let mut wanted: Vec<_> = [Some(settings), skill.as_deref(), hooks, Some(".gitconfig")]
            .into_iter()
            .filter_map(|file| Some(place.home.join(file?)))
            .collect();
        wanted.sort();
        let after = files(&place);
        // Cline has a folder with a script for each event.
        let mut written: Vec<_> = after
            .keys()
            .map(|file| file.ancestors().find(|above| above.ends_with("hooks")).unwrap_or(file))
            .collect();
        written.dedup();
        assert_eq!(written, wanted);
        let entry = entry(&place, settings);
        assert_eq!(
            [&entry["command"], &entry["args"]],
            [&json!(env!("CARGO_BIN_EXE_agentbisect")), &json!(["mcp"])]
        );
        assert_eq!(place.home.join(settings).metadata().unwrap().mode() & 0o077, 0);

        assert!(!setup(&place, &["--agent", client, "--write"]).contains("ated"));
        assert_eq!(files(&place), after);
        setup(&place, &["--agent", client, "--remove", "--write"]);
        assert!(after.keys().all(|file| file.exists() == file.ends_with(".gitconfig")), "{client}");
    }
}

#[test]
fn comments_and_other_entries_survive_and_removal_gives_the_same_bytes() {
    let hooks =
        "{\"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"a\"}]}, {\"hooks\": [{\"command\": \"b\"}]}]}}";
    let originals = [
        ("../.codex/config.toml", CODEX),
        ("../.codex/hooks.json", hooks),
        ("../.claude.json", CLAUDE),
        ("../.cursor/mcp.json", "{\"mcpServers\": {}}"),
        ("../.gemini/config/mcp_config.json", ""),
    ];
    let place = Place::new();
    originals.iter().for_each(|(name, text)| place.write(name, text));
    let preview = setup(&place, &[]);
    assert!(
        preview.contains("+[mcp_servers.agentbisect]") && preview.contains("+        \"agentbisect\": {"),
        "{preview}"
    );
    assert!(!preview.contains("made-up") && !preview.contains("Gemini CLI"), "{preview}");

    setup(&place, &["--write"]);
    assert!(place.read("../.codex/config.toml").starts_with(CODEX));
    let stop =
        serde_json::from_str::<Value>(&place.read("../.codex/hooks.json")).unwrap()["hooks"]["Stop"].take();
    assert_eq!([0, 1].map(|group| stop[group]["hooks"][0]["command"].clone()), ["a", "b"]);
    assert!(originals.iter().all(|(name, _)| place.read(name).contains("agent")));
    setup(&place, &["--remove", "--write"]);
    originals.iter().for_each(|(name, text)| assert_eq!(place.read(name), *text));
}

#[test]
fn removal_keeps_what_was_changed_meanwhile() {
    let place = Place::new();
    let originals = [("../.codex/config.toml", &*format!("{CODEX}\r\n")), ("../.claude.json", CLAUDE)];
    originals.iter().for_each(|(name, text)| place.write(name, text));
    setup(&place, &["--write"]);
    originals.iter().for_each(|(name, _)| place.write(name, place.read(name).replace("mine", "changed")));
    setup(&place, &["--remove", "--write"]);
    originals.iter().for_each(|(name, text)| assert_eq!(place.read(name), text.replace("mine", "changed")));
}

#[test]
fn one_file_that_cannot_be_used_stops_every_change() {
    let errors = [
        ("../.codex/config.toml", &b"model = 'a'\n[tui"[..]),
        ("../.codex/config.toml", b"mcp_servers = {}"),
        ("../.codex/config.toml", b"\xff\xfea\0"),
        ("../.codex/hooks.json", b"{"),
        ("../.cursor/mcp.json", b"{\"mcpServers\": []}"),
    ]
    .map(|(name, text)| {
        let place = Place::new();
        place.write("../.claude.json", "{}");
        place.write(name, text);
        let before = files(&place);
        let error = place.run(&["agentbisect", "setup", "--write"]).error();
        assert_eq!(files(&place), before);
        place.stable(&error)
    });
    insta::assert_snapshot!(errors.concat(), @r"
    agentbisect: error: cannot use ~/.codex/config.toml: line 2: unclosed table, expected `]`
    hint: it is unchanged; correct it, and try again
    agentbisect: error: cannot use ~/.codex/config.toml: `mcp_servers.agentbisect` must be a table with a header, and not inline
    hint: it is unchanged; correct it, and try again
    agentbisect: error: ~/.codex/config.toml is not UTF-8 text
    hint: save it as UTF-8, and try again
    agentbisect: error: cannot use ~/.codex/hooks.json: Unterminated object on line 1 column 1
    hint: it is unchanged; correct it, and try again
    agentbisect: error: cannot use ~/.cursor/mcp.json: `mcpServers` is not an object
    hint: it is unchanged; correct it, and try again
    ");
}

#[test]
fn a_linked_file_stays_a_link() {
    let place = Place::new();
    place.write("../dotfiles/codex.toml", CODEX);
    fs::create_dir(place.home.join(".codex")).unwrap();
    symlink("../dotfiles/codex.toml", place.home.join(".codex/config.toml")).unwrap();
    setup(&place, &["--write"]);
    assert!(place.home.join(".codex/config.toml").is_symlink());
    assert_eq!(entry(&place, "dotfiles/codex.toml")["tool_timeout_sec"], 3600);
}

#[test]
fn commands_run_from_a_folder_whose_name_needs_quoting() {
    let place = Place::with(&[]);
    let folder = place.home.join("it's my \"bin\" \\");
    fs::create_dir(&folder).unwrap();
    for program in [env!("CARGO_BIN_EXE_agentbisect"), env!("CARGO_BIN_EXE_agentcov-codex-hook")] {
        symlink(program, folder.join(program.rsplit('/').next().unwrap())).unwrap();
    }
    let mut command =
        place.command(&["agentbisect", "setup", "--agent", "codex", "--agent", "cursor", "--write"]);
    Place::finish(command.env("PATH", &folder), b"").exits(0);
    for settings in [".codex/config.toml", ".cursor/mcp.json"] {
        let program = entry(&place, settings)["command"].take();
        assert_eq!(program, json!(folder.join("agentbisect")));
        place.ok(&[program.as_str().unwrap(), "mcp"]);
    }
    let hooks: Value = serde_json::from_str(&place.read("../.codex/hooks.json")).unwrap();
    let hook = hooks["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let payload = json!({"hook_event_name": "SessionStart", "session_id": "live", "cwd": place.root});
    Place::finish(&mut place.command(&["bash", "-c", hook]), payload.to_string().as_bytes()).exits(0);
    assert_eq!(place.json(&["agentbisect", "sessions", "--json"])["sessions"][0]["id"], "live");
}

#[test]
fn an_entry_that_is_there_keeps_the_users_own_settings() {
    let place = Place::new();
    let old = json!({"command": "python", "args": ["-m", "agentbisect"], "env": {"A": "1"}});
    place.write("../.cursor/mcp.json", json!({"mcpServers": {"agentbisect": old}}).to_string());
    place.write(
        "../.codex/config.toml",
        "[mcp_servers.agentbisect]\ncommand = '/old/agentbisect'\nargs = ['mcp', '-w', '/p']\n",
    );
    place.write("../.cursor/skills/agentbisect/SKILL.md", "my own");
    let printed = place.stable(&setup(&place, &["--write"]));
    insta::assert_snapshot!(printed.lines().find(|line| line.contains("SKILL.md is")).unwrap().trim(), @r"~/.cursor/skills/agentbisect/SKILL.md is not agentcov's, and is left alone.");
    let command = env!("CARGO_BIN_EXE_agentbisect");
    assert_eq!(
        entry(&place, ".cursor/mcp.json"),
        json!({"command": command, "args": ["mcp"], "env": {"A": "1"}})
    );
    assert_eq!(entry(&place, ".codex/config.toml"), json!({"command": command, "args": ["mcp", "-w", "/p"]}));
    setup(&place, &["--remove", "--write"]);
    assert_eq!(place.read("../.cursor/skills/agentbisect/SKILL.md"), "my own");
}

#[test]
fn older_versions_and_moved_folders_are_followed() {
    let place = Place::new();
    let cline =
        format!("{DESKTOP}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json");
    let older = [".codeium/windsurf/mcp_config.json", ".gemini/antigravity/mcp_config.json", &cline];
    older.iter().for_each(|name| place.write(place.home.join(name), ""));
    place.sh("mkdir ~/a ~/b; CODEX_HOME=~/a CLAUDE_CONFIG_DIR=~/b agentbisect setup --write");
    for name in older.into_iter().chain(["a/config.toml", "b/.claude.json"]) {
        assert_eq!(entry(&place, name)["args"], json!(["mcp"]), "{name}");
    }
    assert!(
        [".config/devin", ".gemini/config", ".codex", ".claude.json"]
            .iter()
            .all(|name| !place.home.join(name).exists())
    );
}

#[test]
fn a_projects_settings_name_no_path_of_this_machine() {
    let place = Place::with(&[]);
    insta::assert_snapshot!(place.shown(&["agentbisect", "setup", "--write"]), @r"
    --- stderr
    agentbisect: error: no agent has settings here yet
    hint: name one with --agent: codex, claude-code, claude, cursor, antigravity, cline, windsurf, gemini, opencode, copilot
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentbisect", "setup", "--agent", "claude", "--repo"]), @r"
    --- stderr
    agentbisect: error: Claude Desktop has no settings for one project
    hint: leave out --repo
    --- exit 2
    ");
    setup(
        &place,
        &["--repo", "--write", "--agent", "codex", "--agent", "antigravity", "--agent", "claude-code"],
    );
    for name in ["shop/.mcp.json", "shop/.codex/config.toml", "shop/.agents/mcp_config.json"] {
        assert_eq!(entry(&place, name)["command"], "agentbisect");
    }
    assert!(
        place
            .read(".agents/skills/agentbisect/SKILL.md")
            .starts_with("---\nname: agentbisect\ndescription: ")
    );
    assert!(!place.home.join(".codex").exists());
}
