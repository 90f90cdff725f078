//! Live recording through the hooks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Place, numbered};

fn recording(files: &[(&str, &str)]) -> Place {
    let place = Place::with(files);
    place.start_session();
    place
}

/// Lets the file system's clock move on.
pub fn tick() {
    std::thread::sleep(Duration::from_millis(25));
}

fn call(id: &str, tool: &str, command: &str) -> Value {
    json!({"tool_name": tool, "tool_use_id": id, "tool_input": {"command": command}, "tool_response": ""})
}

fn patch_of(file: &str) -> String {
    format!("*** Begin Patch\n*** Update File: {file}\n@@\n+more\n*** End Patch\n")
}

#[test]
fn every_kind_of_shell_edit_is_a_step_with_its_true_diff() {
    let place =
        recording(&[("a.py", "one\n"), ("lib/b.py", "two\n"), ("format.sh", "echo tidy >> lib2/b.py")]);
    place.shell_call("sed", "sed -i.bak s/one/uno/ a.py && rm a.py.bak");
    place.shell_call("heredoc", "cat > c.py <<'END'\nthree\nEND");
    place.shell_call("read", "cat a.py");
    place.shell_call("mv", "mv lib lib2");
    place.shell_call("script", "sh format.sh; exit 1");
    place.shell_call("rm", "rm c.py");
    let expected = ["sed: a.py", "heredoc: c.py", "mv: lib/b.py lib2/b.py", "script: lib2/b.py", "rm: c.py"];
    assert_eq!(place.changes(), expected);
    assert!(place.ok(&["agentbisect", "diff", "1"]).ends_with("@@ -1,1 +1,1 @@\n-one\n+uno\n"));
    assert!(place.steps().iter().all(|step| step["state"] == "captured"));
}

#[test]
fn a_claude_command_that_edits_and_then_fails_is_captured() {
    let place = Place::with(&[]);
    place.fire("claude", "SessionStart", json!({}));
    place.fire("claude", "PreToolUse", call("fails", "Bash", "./generate; false"));
    place.write("made.txt", "x");
    let failure = json!({"tool_name": "Bash", "tool_use_id": "fails", "tool_input": {"command": "./generate; false"}, "error": "Exit code 1"});
    place.fire("claude", "PostToolUseFailure", failure);
    assert_eq!(place.changes(), ["fails: made.txt"]);
}

#[test]
fn what_a_person_changed_before_a_call_is_an_outside_step() {
    let place = recording(&[("a.py", "one\n"), ("b.py", "two\n"), ("lib/gone.py", "x\n")]);
    place.write("b.py", "by hand\n");
    fs::remove_file(place.root.join("lib/gone.py")).unwrap();
    tick();
    place.shell_call("script", "python3 -c 'import os; os.system(\"echo x > made\")'");
    place.write("a.py", "by hand\n");
    place.fire("codex", "PreToolUse", call("patch", "apply_patch", &patch_of("a.py")));
    place.write("a.py", "by hand\nmore\n");
    place.fire("codex", "PostToolUse", call("patch", "apply_patch", &patch_of("a.py")));
    assert_eq!(
        place.changes(),
        ["outside: b.py lib/gone.py", "script: made", "outside: a.py", "patch: a.py"]
    );
}

#[test]
fn overlapping_calls_keep_their_own_changes() {
    let place = recording(&[("a.py", "one\n")]);
    place.fire("codex", "PreToolUse", call("slow", "Bash", "./slow"));
    place.write("slow.out", "x");
    tick();
    place.fire("codex", "PreToolUse", call("patch", "apply_patch", &patch_of("a.py")));
    place.fire("codex", "PreToolUse", call("quick", "Bash", "./quick"));
    place.write("a.py", "one\nmore\n");
    place.write("quick.out", "x");
    place.fire("codex", "PostToolUse", call("quick", "Bash", "./quick"));
    place.fire("codex", "PostToolUse", call("patch", "apply_patch", &patch_of("a.py")));
    place.fire("codex", "PostToolUse", call("slow", "Bash", "./slow"));
    assert_eq!(place.changes(), ["quick: quick.out", "patch: a.py", "slow: slow.out"]);
}

#[test]
fn another_sessions_edit_is_no_outside_step() {
    let place = recording(&[("a.py", "one\n")]);
    let mut theirs = call("theirs", "Bash", "./edit");
    theirs["session_id"] = "s2".into();
    place.fire("codex", "PreToolUse", call("ours", "Bash", "./edit"));
    place.fire("codex", "PreToolUse", theirs.clone());
    place.write("theirs.txt", "x");
    place.fire("codex", "PostToolUse", theirs);
    place.write("ours.txt", "x");
    place.fire("codex", "PostToolUse", call("ours", "Bash", "./edit"));
    assert_eq!(place.changes(), ["ours: ours.txt"]);
    assert_eq!(place.steps()[1]["kind"], "other_session");
}

#[test]
fn a_call_that_spans_a_command_or_is_told_twice_is_one_step() {
    let place = recording(&[]);
    for _ in 0..2 {
        place.fire("codex", "PreToolUse", call("once", "Bash", "./make"));
    }
    place.write("early", "x");
    place.ok(&["agentbisect", "status"]);
    place.write("late", "x");
    for _ in 0..2 {
        place.fire("codex", "PostToolUse", call("once", "Bash", "./make"));
    }
    assert_eq!(place.changes(), ["once: early late"]);
    assert_eq!(place.steps().len(), 2);
}

#[test]
fn concurrent_hooks_and_commands_lose_nothing() {
    let place = recording(&[("a.py", &numbered("a", 40))]);
    std::thread::scope(|scope| {
        for worker in 0..8 {
            let place = &place;
            scope.spawn(move || {
                for turn in 0..4 {
                    place.shell_call(&format!("call{worker}-{turn}"), &format!("touch new{worker}-{turn}"));
                }
                place.ok(&["agentbisect", "sessions"]);
            });
        }
    });
    let steps = place.steps();
    assert_eq!(steps.iter().filter(|step| step["kind"] == "call").count(), 32);
    assert_eq!(steps.iter().map(|step| step["files"].as_array().unwrap().len()).sum::<usize>(), 32);
    assert_eq!(
        place.ok(&["git", "--git-dir=.agentcov/store/shadow_git", "fsck", "--strict", "--no-dangling"]),
        ""
    );
}

#[test]
fn a_hook_exits_0_in_silence_whatever_it_is_given() {
    let place = recording(&[]);
    for input in ["", "{", "[]", r#"{"cwd": "/no/such/folder", "hook_event_name": "Stop"}"#, "\u{feff}\0"] {
        for agent in ["codex", "claude", "pi"] {
            let ran = Place::finish(
                &mut place.command(&[&format!("agentcov-{agent}-hook"), "--unknown"]),
                input.as_bytes(),
            );
            assert_eq!((ran.code, ran.stdout, ran.stderr), (0, String::new(), String::new()));
        }
    }
    // A snapshot store that cannot be written is logged, and the call is kept without its files.
    fs::remove_dir_all(place.root.join(".agentcov/store/shadow_git/objects")).unwrap();
    place.write(".agentcov/store/shadow_git/objects", "");
    place.shell_call("kept", "./nothing");
    assert!(place.read(".agentcov/store/hooks.log").contains("cannot open the snapshots"));
    assert!(place.read(".agentcov/store/inbox/open.jsonl").contains("kept"));
}

#[test]
fn half_an_emoji_and_a_torn_record_lose_no_other_call() {
    let place = recording(&[]);
    place.sh(r#"printf '{"at":1,"agent":"codex","captured":null,"payload":{"a":{}' >> .agentcov/store/inbox/open.jsonl"#);
    let mut payload = call("cut", "Bash", "echo HALF");
    payload
        .as_object_mut()
        .unwrap()
        .extend([("session_id".into(), "s1".into()), ("hook_event_name".into(), "PostToolUse".into())]);
    Place::finish(
        &mut place.command(&["agentcov-codex-hook"]),
        payload.to_string().replace("HALF", r"\ud83d").as_bytes(),
    );
    assert_eq!(place.steps().last().unwrap()["summary"], "echo \u{fffd}");
    assert!(place.read(".agentcov/store/hooks.log").contains("1 unfinished record"));
}

#[test]
fn a_capture_past_its_deadline_leaves_a_visible_gap() {
    let place = recording(&[]);
    let held = fs::File::open(place.root.join(".agentcov/store/worktrees/main/last-capture")).unwrap();
    held.lock().unwrap();
    place.fire("codex", "PostToolUse", call("late", "Bash", "./make"));
    drop(held);
    let steps = place.steps();
    assert_eq!((steps.len(), &steps[1]["state"]), (2, &json!("unknown")));
    assert_eq!(place.json(&["agentbisect", "status", "--json"])["hook_failures"], 1);
}

#[test]
fn files_are_ignored_exactly_as_git_would() {
    let place = recording(&[(".gitignore", "*.{tmp,bak}\n/top\nlogs/\n!keep.mine\ndeep/**/x \n\\#hash\n")]);
    place.sh(
        "printf '[core]\\n\\texcludesFile = \"~/my rules\"\\n' >> ~/.gitconfig; echo '*.mine' > ~/'my rules'",
    );
    let names =
        "a.tmp a.{tmp,bak} top sub/top logs/a sub/logs a.mine keep.mine deep/x deep/a/b/x deep/y #hash";
    names.split(' ').for_each(|name| place.write(name, ""));
    place.ok(&["agentbisect", "snapshot"]);
    let unignored = place.sh("git ls-files --others --exclude-standard");
    assert_eq!(unignored, "a.tmp\ndeep/y\nkeep.mine\nsub/logs\nsub/top\n");
    assert_eq!(place.steps().last().unwrap()["files"], json!(Vec::from_iter(unignored.lines())));
}

/// A project too large to be read while the agent waits, with the capture held up until the lock is dropped.
fn slow_to_start() -> (Place, fs::File) {
    let names: Vec<_> = (0..1500).map(|number| format!("module_{number}.py")).collect();
    let place = Place::with(&names.iter().map(|name| (name.as_str(), name.as_str())).collect::<Vec<_>>());
    place.fire("codex", "PreToolUse", call("first", "Bash", "cat module_0.py"));
    let held = fs::File::create(place.root.join(".agentcov/store/ingest.lock")).unwrap();
    held.lock().unwrap();
    place.start_session();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "Tidy up"}));
    assert!(!place.root.join(".agentcov/store/worktrees/main/last-capture").exists());
    (place, held)
}

#[test]
fn a_large_project_is_first_captured_in_the_background_yet_before_any_call_writes() {
    let (place, held) = slow_to_start();
    place.shell_call("change", "sh -c 'echo more >> module_7.py'");
    drop(held);
    assert_eq!(place.changes(), ["change: module_7.py"]);
    assert_eq!(place.steps()[0]["state"], "captured");
}

#[test]
fn a_command_run_during_the_first_call_does_not_hide_its_change() {
    let (place, held) = slow_to_start();
    drop(held);
    place.steps();
    place.shell_call("change", "./missing; echo more >> $(echo module_7.py); agentbisect status");
    assert_eq!(place.changes(), ["change: module_7.py"]);
}

#[test]
fn a_start_that_was_captured_after_a_change_says_so() {
    let (place, held) = slow_to_start();
    // Past a tick of the file system's clock.
    std::thread::sleep(Duration::from_millis(30));
    place.write("module_7.py", "changed");
    drop(held);
    assert_eq!(place.steps()[0]["state"], "unknown");
}

#[test]
fn the_store_is_private_keeps_no_secret_and_outlives_git_clean() {
    let place = recording(&[("a.py", "one\n")]);
    let token = ["ghp_", &"aB3".repeat(12)].concat();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": format!("use {token}")}));
    place.shell_call("secret", &format!("KEY={token} printf 'OUT%s' PUT; echo x > notes"));
    place.shell_call("clean", "git clean -fdxq && git add -A");
    assert_eq!(place.sh("git status --short"), "");
    assert_eq!(place.changes(), ["secret: notes", "clean: notes"]);
    assert_eq!(place.steps()[1]["prompt"], "use [REDACTED]");
    assert_eq!(place.root.join(".agentcov/store").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(place.run(&["grep", "-rlE", &format!("{token}|OUTPUT"), ".agentcov"]).exits(1), "");
}

#[test]
fn a_batch_left_by_a_kill_after_its_commit_goes_in_once() {
    let place = recording(&[]);
    let mut unnamed = call("", "Bash", "true");
    unnamed.as_object_mut().unwrap().remove("tool_use_id");
    place.fire("codex", "PostToolUse", unnamed);
    place.sh("cd .agentcov/store/inbox; mv open.jsonl taken-1.jsonl; cp taken-1.jsonl ~/");
    assert_eq!(place.steps().len(), 2);
    place.sh("cp ~/taken-1.jsonl .agentcov/store/inbox/");
    assert_eq!(place.steps().len(), 2);
}

#[test]
fn a_home_folder_gets_events_but_no_states() {
    let place = Place::new();
    place.write("../.agentcov.toml", "");
    let mut payload = call("home", "Bash", "./make");
    payload["cwd"] = json!(place.home);
    place.fire("codex", "PostToolUse", payload);
    let steps = place.json(&["agentbisect", "-w", "..", "steps", "--json"]);
    assert_eq!(
        (&steps["steps"][1]["tool_use_id"], &steps["steps"][1]["tree"]),
        (&json!("home"), &Value::Null)
    );
    let status = place.ok(&["agentbisect", "-w", "..", "status"]);
    insta::assert_snapshot!(crate::maintenance::line_of(&status, "No snapshots"), @r"No snapshots: snapshots are not taken of a home folder; work in a project's own folder");
}

#[test]
fn the_worktree_is_found_from_the_payloads_folder() {
    let place = Place::with(&[("src/a.py", "one\n")]);
    place.sh("git worktree add -q ../other");
    let mut payload = call("there", "Bash", "./make");
    payload["cwd"] = json!(place.home.join("other/src"));
    place.fire("codex", "PreToolUse", payload.clone());
    place.write(place.home.join("other/src/new.py"), "x");
    place.fire("codex", "PostToolUse", payload);
    assert_eq!(
        place.json(&["agentbisect", "-w", "../other", "steps", "--json"])["steps"][1]["files"],
        json!(["src/new.py"])
    );
    assert_eq!(place.json(&["agentbisect", "sessions", "--json"])["sessions"][0]["id"], "s1");
}

#[test]
fn the_users_git_settings_change_no_state_and_run_nothing() {
    let files = [("a.txt", "one\r\n"), (".gitattributes", "* filter=mark text=auto\n")];
    let [plain, set] = [(); 2].map(|()| Place::with(&files));
    set.sh("git config filter.mark.clean 'touch ~/ran; cat'; git config core.autocrlf true; git config commit.gpgsign true");
    let before = set.sh("find .git -type f ! -name exclude | sort | xargs cksum");
    let mut snapshot = set.command(&["agentbisect", "snapshot"]);
    Place::finish(
        snapshot.env("GIT_DIR", plain.root.join(".git")).env("GIT_OBJECT_DIRECTORY", "/nowhere"),
        b"",
    )
    .exits(0);
    plain.ok(&["agentbisect", "snapshot"]);
    assert_eq!(set.steps()[0]["tree"], plain.steps()[0]["tree"]);
    assert_eq!(set.sh("find .git -type f ! -name exclude | sort | xargs cksum"), before);
    assert!(!set.home.join("ran").exists());
}

#[test]
fn snapshots_and_wrapped_commands_make_a_manual_session() {
    let place = Place::new();
    place.write("a.txt", "one\n");
    place.ok(&["agentbisect", "snapshot", "start"]);
    place.write("a.txt", "two\n");
    place.ok(&["agentbisect", "snapshot", "second"]);
    place.write("by-hand", "x");
    let before = place.contents();
    assert_eq!(
        place.run(&["agentbisect", "wrap", "sh", "-c", "echo made; echo x > made; exit 3"]).exits(3),
        "made\n"
    );
    assert_eq!(place.changes(), ["snapshot: a.txt", "outside: by-hand", "wrap: made"]);
    place.sh("agentbisect diff 3 2 | git apply");
    assert_eq!(place.contents(), before);
    insta::assert_snapshot!(place.shown(&["agentbisect", "diff", "9"]), @r"
    --- stderr
    agentbisect: error: there is no step 9: the session ends at step 3
    hint: run `agentcov steps` to list them
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentbisect", "steps", "--session", "nope"]), @r"
    --- stderr
    agentbisect: error: no recorded session has the id nope
    hint: run `agentcov sessions` to list them
    --- exit 2
    ");
}

#[test]
fn a_folder_that_takes_the_place_of_another_is_the_doing_of_the_call() {
    for swap in ["rm -r a; mv b a", "rm -r a; mv b a; touch a/.x; rm a/.x", "rm -r a b; mv ../new a"] {
        let place = Place::with(&[("a/in/x", "old\n"), ("a/y", "old\n"), ("b/in/x", "new\n"), ("own", "")]);
        place.sh(&format!("cp -R b ../new; echo '{swap}' > ../swap"));
        place.start_session();
        place.write("own", "a person's edit");
        // Past a tick of the file system's clock.
        std::thread::sleep(std::time::Duration::from_millis(25));
        place.shell_call("swap", "sh ../swap");
        assert_eq!(place.changes(), ["outside: own", "swap: a/in/x a/y b/in/x"], "{swap}");
    }
}

#[test]
fn a_file_belongs_to_the_call_that_names_it_across_batches_and_sessions() {
    for (session, command) in [("s1", "echo 2 > two"), ("s2", "./make")] {
        let place = recording(&[]);
        let mut first = call("first", "Bash", "echo 1 > one");
        first["session_id"] = session.into();
        place.fire("codex", "PreToolUse", first.clone());
        place.fire("codex", "PreToolUse", call("second", "Bash", command));
        place.sh("echo 1 > one; echo 2 > two");
        place.fire("codex", "PostToolUse", call("second", "Bash", command));
        place.ok(&["agentbisect", "status"]);
        place.fire("codex", "PostToolUse", first);
        let files_of = |session, id| {
            let steps = place.json(&["agentbisect", "steps", "--json", "--session", session]);
            steps["steps"].as_array().unwrap().iter().find(|step| step["tool_use_id"] == id).unwrap()["files"]
                .clone()
        };
        assert_eq!([files_of(session, "first"), files_of("s1", "second")], [json!(["one"]), json!(["two"])]);
    }
}

#[test]
fn a_refused_edit_does_not_claim_what_a_script_or_a_person_then_does() {
    let place = recording(&[("a", "0\n")]);
    place.fire("codex", "PreToolUse", call("refused", "Bash", "echo 1 > a"));
    place.write("../script", "echo 2 > a");
    place.shell_call("script", "sh ../script");
    place.write("a", "3\n");
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "go on"}));
    assert_eq!(place.changes(), ["script: a", "outside: a"]);
}

#[test]
fn a_record_whose_state_a_power_cut_lost_goes_in_without_it() {
    let place = Place::with(&[("a.py", "1\n")]);
    place.start_session();
    place.steps();
    place.shell_call("lost", "echo 2 > a.py");
    let lost = place.sh("cut -c1-40 .agentcov/store/worktrees/main/last-capture");
    place.shell_call("after", "echo 3 > a.py");
    place.shell_call("kept", "echo 4 > a.py");
    place.sh(&format!("rm .agentcov/store/shadow_git/objects/{}/{}", &lost[..2], &lost[2..]));

    let steps = place.steps();
    let state = |id: &str| &steps.iter().find(|step| step["tool_use_id"] == id).unwrap()["state"];
    assert_eq!([state("lost"), state("kept")], ["unknown", "captured"]);
    assert!(place.read(".agentcov/store/hooks.log").contains("without their snapshots"));
}
