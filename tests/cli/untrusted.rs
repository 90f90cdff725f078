//! Whatever links, stores and settings a cloned repository holds, nothing outside it changes.

use serde_json::json;

use crate::support::Place;

/// A clone of a repository in which `script` was committed, beside a folder of the user's files.
fn clone_after(script: &str) -> Place {
    let place = Place::new();
    place.write("../mine/thesis", "my thesis\n");
    place.write("../mine/taken-1.jsonl", "a photo\n");
    place.sh(&format!(
        "touch -t 202001010000 ../mine/*; mkdir ../upstream; cd ../upstream; git init -q; echo 'a = 1' > a.py
         {script}
         git add -Af; git commit -qm start; git clone -q . ../shop"
    ));
    place
}

/// `ln -s` from `link` to `target` in the user's folder, making the folders above the link.
fn plant(link: &str, target: &str) -> String {
    format!("mkdir -p $(dirname {link}); ln -s $HOME/mine/{target} {link}")
}

fn users_files(place: &Place) -> String {
    place.sh("cd ../mine; find . | sort; cat thesis taken-1.jsonl")
}

/// Has every writer run. Commands may refuse, but must not crash.
fn use_everything(place: &Place) {
    place.start_session();
    place.shell_call("edit", "cat a.py; echo 'b = 2' >> a.py");
    for command in [
        "refresh",
        "upkeep",
        "summary",
        "report --format json",
        "report --format lcov",
        "report --format gcov",
        "html",
        "fork 0",
        "gc",
        "doctor",
        "install-claude-hooks --repo",
        "setup --repo --agent claude --write",
    ] {
        let ran = place.run(&Vec::from_iter(["agentcov"].into_iter().chain(command.split(' '))));
        assert!((0..=2).contains(&ran.code) && !ran.stderr.contains("Usage:"), "{command}: {ran:?}");
        assert!(!ran.stdout.contains("my thesis"), "{command}: {ran:?}");
    }
}

#[test]
fn links_in_place_of_any_folder_or_report_lead_no_write_out_of_the_clone() {
    let reports = [
        plant(".agentcov/reports", ""),
        plant(".agentcov/.gitignore", "missing"),
        plant(".agentcov/coverage.json", "thesis"),
        plant(".agentcov/AGENT_FORK_PROMPT.md", "thesis"),
        plant("agentcov.info", "thesis"),
        plant("agentcov-html", ""),
        plant("coverage-gcov/src", ""),
        plant(".claude", ""),
        plant(".mcp.json", "missing"),
        "mkdir src; echo 'c = 3' > src/c.py; echo mine > AGENT_FORK_PROMPT.md".into(),
        "echo 'auto_reports = [\"lcov\", \"html\"]' > .agentcov.toml".into(),
    ];
    for script in [
        plant(".agentcov", ""),
        plant(".agentcov/store", ""),
        [plant(".agentcov/store/inbox", ""), plant(".agentcov/store/hooks.log", "thesis")].join(";"),
        [plant(".agentcov/events.jsonl", "thesis"), plant(".claude/settings.json", "missing")].join(";"),
        format!("{}; echo 'storage_dir = \"out/records\"' > .agentcov.toml", plant("out", "")),
        "echo 'storage_dir = \"~/mine\"' > .agentcov.toml".into(),
        reports.join(";"),
    ] {
        let place = clone_after(&script);
        let before = users_files(&place);
        use_everything(&place);
        assert_eq!(users_files(&place), before, "{script}");
    }
}

#[test]
fn a_link_that_a_pull_brings_into_the_store_stops_every_writer() {
    for link in ["budget-checked", "hooks.log", "inbox/open.jsonl", "store.db-wal", "worktrees/main/surfaced"]
    {
        let place = clone_after("");
        place.start_session();
        place.ok(&["agentcov", "summary"]);
        let planted = plant(&format!(".agentcov/store/{link}"), "thesis");
        place.sh(&format!(
            "cd ../upstream; {planted}; git add -Af; git commit -qm link; cd ../shop; git pull -q"
        ));
        let before = users_files(&place);
        use_everything(&place);
        assert_eq!(users_files(&place), before, "{link}");
        assert_eq!(place.run(&["agentcov", "doctor"]).code, 1);
    }
}

#[test]
fn a_link_with_the_name_of_a_patch_is_not_written_through() {
    let place = clone_after(&plant("minimal.patch", "thesis"));
    place.write("a.py", "a = 2\n");
    let before = users_files(&place);
    assert_ne!(place.run(&["commit-delta", "-o", "minimal.patch", "--", "grep", "-q", "1", "a.py"]).code, 0);
    assert_eq!(users_files(&place), before);
}

#[test]
fn a_store_that_was_committed_is_not_used() {
    let place = clone_after("agentcov snapshot; rm .agentcov/store/.git");
    place.start_session();
    assert_eq!(place.sh("git status --porcelain --ignored"), "");
    insta::assert_snapshot!(place.shown(&["agentcov", "sessions"]), @"
    --- stderr
    agentcov: error: ~/shop/.agentcov/store was not made by agentcov here, and may have come with the repository
    hint: move it away; if it is your own copy, put `gitdir: shadow_git` in its .git file
    --- exit 2
    ");

    // As after a pull into a store that was made here.
    place.write(".agentcov/store/.git", "gitdir: shadow_git\n");
    insta::assert_snapshot!(place.shown(&["agentcov", "sessions"]), @"
    --- stderr
    agentcov: error: git tracks files in ~/shop/.agentcov/store, so they are not trusted
    hint: run `git rm -r .agentcov/store` in ~/shop
    --- exit 2
    ");
}

#[test]
fn a_store_that_borrows_objects_is_not_used() {
    let place = clone_after("");
    place.start_session();
    place.write(".agentcov/store/shadow_git/objects/info/alternates", "../../../../.git/objects\n");
    insta::assert_snapshot!(place.shown(&["agentcov", "sessions"]), @"
    --- stderr
    agentcov: error: ~/shop/.agentcov/store/shadow_git/objects/info/alternates leads to another repository, which agentcov did not put there
    hint: remove it; nothing is recorded until then
    --- exit 2
    ");
}

#[test]
fn settings_in_the_project_may_be_links_to_its_own_files() {
    let place = clone_after("mkdir .agents; echo {} > .agents/settings.json; ln -s .agents .claude");
    place.ok(&["agentcov", "install-claude-hooks", "--repo"]);
    assert!(place.read(".agents/settings.json").contains("agentcov-claude-hook"));
}

#[test]
fn hooks_record_nothing_unless_the_settings_are_understood_and_allow_it() {
    for settings in [
        &b"record = false\nexclude = 'dist/'"[..],
        b"record = false\n[agentcov]\nexclude = []",
        b"# caf\xe9\nrecord = false",
        b"\xff\xfer\0e\0c\0",
        b"record = False",
        b"recording = false",
        b"max_files = 'many'",
    ] {
        let place = Place::with(&[("a.py", "a = 1\n")]);
        place.write(".agentcov.toml", settings);
        place.start_session();
        place.shell_call("read", "cat a.py");
        assert!(!place.root.join(".agentcov").exists(), "{}", settings.escape_ascii());
        let doctor = place.run(&["agentcov", "doctor", "--json"]).stdout;
        assert_ne!(serde_json::from_str::<serde_json::Value>(&doctor).unwrap()["checks"][0]["level"], "ok");
    }
}

#[test]
fn an_unknown_setting_is_named_and_stops_nothing() {
    let place = Place::with(&[("a.py", "a = 1\n"), (".agentcov.toml", "excludes = ['docs/']\n")]);
    place.shell_call("read", "cat a.py");
    insta::assert_snapshot!(place.run(&["agentcov", "summary"]).stderr, @"warning: .agentcov.toml has the unknown key `excludes`; did you mean `exclude`?");
    let check = &place.json(&["agentcov", "doctor", "--json"])["checks"][0];
    assert_eq!([&check["name"], &check["level"]], ["settings", "warning"]);
    assert_eq!(
        check["details"],
        json!([".agentcov.toml has the unknown key `excludes`; did you mean `exclude`?"])
    );
}

#[test]
fn hooks_record_outside_git_only_in_a_folder_that_is_marked_as_a_project() {
    for (marking, is_recorded) in [
        ("true", false),
        ("touch .agentcov.toml", true),
        ("mkdir .agentcov", true),
        ("mkdir .hg", true),
        ("agentcov install-codex-hooks --repo --force", true),
    ] {
        let place = Place::new();
        place.write("passwords.csv", "site,password\n");
        place.sh(marking);
        place.start_session();
        assert_eq!(place.root.join(".agentcov/store/inbox/open.jsonl").exists(), is_recorded, "{marking}");
        assert_eq!(place.root.join(".agentcov").exists(), is_recorded, "{marking}");
    }
}
