//! `fork` and `revert`, which must never lose a byte.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Place, numbered};

const GIT_FILES: &str = "find . -path '*/.git/*' -type f ! -name exclude | sort | xargs cksum";

/// With `files` as step 0.
fn started(files: &[(&str, &str)]) -> Place {
    let place = Place::with(files);
    place.ok(&["agentbisect", "snapshot"]);
    place
}

fn step(place: &Place, script: &str) {
    place.sh(&format!("{script}\nagentbisect snapshot"));
}

fn fork(place: &Place, words: &[&str]) -> Value {
    place.json(&[&["agentbisect", "fork", "--json"], words].concat())
}

fn paths(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

/// Runs a command that must meet a conflict and change nothing. Gives the files named.
#[track_caller]
fn conflicts(place: &Place, words: &[&str]) -> Vec<String> {
    let before = place.contents();
    let result: Value =
        serde_json::from_str(&place.run(&[&["agentbisect"], words, &["--json"]].concat()).exits(1)).unwrap();
    assert_eq!((place.contents(), &result["applied"]), (before, &json!(false)));
    paths(&result["conflicts"]).into_iter().map(String::from).collect()
}

fn call_in(place: &Place, session: &str, command: &str) {
    let call = json!({"session_id": session, "tool_name": "Bash", "tool_use_id": command, "tool_input": {"command": command}, "tool_response": ""});
    place.fire("codex", "PreToolUse", call.clone());
    place.sh(command);
    place.fire("codex", "PostToolUse", call);
}

#[test]
fn files_that_an_uncommitted_rule_protected_outlive_any_number_of_forks() {
    let place = started(&[("a", "one\n")]);
    step(&place, "echo two > a; echo data/ > .gitignore; mkdir data; echo kept > data/x");
    fork(&place, &["0"]);
    assert!(!place.root.join(".gitignore").exists());
    assert_eq!(paths(&fork(&place, &["0"])["left_alone"]), ["data/x"]);
    assert_eq!([place.read("a"), place.read("data/x")], ["one\n", "kept\n"]);
}

#[test]
fn a_file_that_was_ignored_or_too_large_at_the_step_is_not_deleted() {
    let place = Place::with(&[(".gitignore", "*.env\n"), (".agentcov.toml", "max_new_file_bytes = 50")]);
    step(&place, "echo key > my.env; seq 100 > big; echo /mine >> .git/info/exclude; echo x > mine");
    step(&place, ": > .gitignore; seq 3 > big; : > .git/info/exclude; echo x > new");
    let forked = fork(&place, &["0"]);
    assert_eq!(paths(&forked["left_alone"]), ["big", "mine", "my.env"]);
    assert_eq!(paths(&forked["files"]), [".gitignore", "new"]);

    // A session from before the hooks has only its own rules to go by.
    fork(&place, &["--undo"]);
    fs::remove_file(place.root.join(".agentcov/store/worktrees/main/surfaced")).unwrap();
    assert_eq!(paths(&fork(&place, &["0"])["left_alone"]), ["my.env"]);
}

#[test]
fn a_small_new_file_returns_on_undo_and_a_large_one_is_left_alone_and_named() {
    let place = started(&[(".agentcov.toml", "max_new_file_bytes = 50")]);
    place.sh("echo x > small; seq 100 > large");
    let before = place.contents();
    assert_eq!(paths(&fork(&place, &["0"])["left_alone"]), ["large"]);
    assert!(!place.root.join("small").exists());
    fork(&place, &["--undo"]);
    assert_eq!(place.contents(), before);
}

#[test]
fn what_is_in_no_state_is_stored_before_it_is_overwritten_or_else_left_alone() {
    let place = started(&[]);
    step(&place, "mkdir lib; echo old | tee ignored huge pipe folder lib/a");
    step(
        &place,
        "printf 'ignored\\n*.o\\nlib\\n' > .gitignore; echo precious > ignored; rm -r pipe folder lib; mkfifo pipe; mkdir folder; echo x > folder/a.o; ln -s .. lib",
    );
    fs::File::create(place.root.join("huge")).unwrap().set_len(65 << 20).unwrap();
    let forked = fork(&place, &["1", "--force"]);
    assert_eq!(paths(&forked["left_alone"]), ["folder", "huge", "lib/a", "pipe"]);
    assert_eq!(place.read("ignored"), "old\n");
    assert!(!place.home.join("a").exists());
    fork(&place, &["--undo"]);
    assert_eq!([place.read("ignored"), place.read("folder/a.o")], ["precious\n", "x\n"]);
    assert_eq!(place.root.join("huge").metadata().unwrap().len(), 65 << 20);
}

#[test]
fn undo_brings_back_bytes_links_and_every_permission() {
    let place = started(&[("a", "one\n"), ("run", "x\n"), ("swap/inner", "x")]);
    let start = place.contents();
    place.sh("echo hand >> a; chmod 744 run; ln -s a link; rm -r swap; echo x > swap; umask 077; mkdir keys; echo x > keys/id");
    let before = place.contents();
    fork(&place, &["0"]);
    assert_eq!(place.contents(), start);
    fork(&place, &["--undo"]);
    assert_eq!(place.contents(), before);
    assert_eq!(place.root.join("keys").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!place.root.join("AGENT_FORK_PROMPT.md").exists());
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "--undo"]), @r"
    --- stderr
    agentbisect: error: there is no fork to undo
    hint: `agentcov steps` lists the steps that `fork` can go to
    --- exit 2
    ");
    let summaries: Vec<_> = place.steps().iter().map(|step| step["summary"].clone()).collect();
    assert_eq!(summaries[2..], ["fork to step 0", "undo of the fork to step 0"]);
}

#[test]
fn rewritten_and_restored_files_belong_to_the_projects_owner_and_secrets_stay_private() {
    let place = started(&[("a", "one\n"), ("keys/.env", "KEY=1\n")]);
    step(&place, "echo two > a; rm -r keys");
    // Only root can give files away. For anyone else, the owner is their own throughout.
    let owner = place.sh("chown 4321:4321 . a 2> /dev/null || true; ls -ldn . | awk '{print $3, $4}'");
    place.ok(&["agentbisect", "revert", "1"]);
    assert_eq!(place.sh("ls -ldn a keys keys/.env | awk '{print $3, $4}'"), owner.repeat(3));
    assert_eq!(place.root.join("keys/.env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn no_repositorys_own_files_are_touched() {
    let place = started(&[("a", "one\n"), ("nested", "a file first\n")]);
    step(
        &place,
        "echo two > a; git commit -qam two; echo three > a; git add a; rm nested; git init -q nested; git init -q fresh; echo x | tee nested/b fresh/nul",
    );
    let (before, git) = (place.contents(), place.sh(GIT_FILES));
    assert_eq!(paths(&fork(&place, &["0"])["left_alone"]), ["nested"]);
    assert_eq!((place.read("a"), place.sh(GIT_FILES)), ("one\n".into(), git.clone()));
    fork(&place, &["--undo"]);
    assert_eq!((place.contents(), place.sh(GIT_FILES)), (before, git));
}

#[test]
fn odd_names_and_line_endings_make_the_round_trip() {
    let names = ["née", " lead", "-rf", "new\nline", "q\"\\/ x"];
    let place = Place::with(&[(".gitattributes", "* text=auto\n")]);
    place.sh("git config core.autocrlf true");
    names.iter().for_each(|name| place.write(name, "one\r\ntwo\n"));
    step(&place, "");
    let start = place.contents();
    names[..3].iter().for_each(|name| place.write(name, b"caf\xe9\r\n"));
    names[3..].iter().for_each(|name| fs::remove_file(place.root.join(name)).unwrap());
    let before = place.contents();
    fork(&place, &["0"]);
    assert_eq!(place.contents(), start);
    fork(&place, &["--undo"]);
    assert_eq!(place.contents(), before);
}

#[test]
fn a_missing_emptied_or_swapped_object_stops_a_fork_before_the_first_write() {
    for damage in ["rm -f \"$0\"", "rm -f \"$0\"; : > \"$0\"", "cp -f \"$1\" \"$0\""] {
        let place = started(&[("a", "first"), ("z", "needed")]);
        step(&place, "echo 2 | tee a z new");
        let [needed, other] = ["needed", "first"].map(|content| place.loose_object(content));
        place.ok(&["sh", "-c", damage, needed.to_str().unwrap(), other.to_str().unwrap()]);
        let before = place.contents();
        for words in [&["fork", "0"][..], &["revert", "1"], &["fork", "0", "--into", "../copy"]] {
            assert!(place.run(&[&["agentbisect"], words].concat()).error().contains("agentcov doctor"));
        }
        assert_eq!((place.contents(), place.home.join("copy").exists()), (before, false));
    }
}

#[test]
fn a_damaged_copy_of_the_present_is_stored_afresh_before_the_file_goes() {
    for junk in ["", "junk"] {
        let place = started(&[]);
        step(&place, "printf precious > a");
        let object = place.loose_object("precious");
        fs::remove_file(&object).unwrap();
        fs::write(object, junk).unwrap();
        fork(&place, &["0"]);
        fork(&place, &["--undo"]);
        assert_eq!(place.read("a"), "precious");
    }
}

#[test]
fn undo_keeps_the_work_done_after_the_fork() {
    let place = started(&[("a", "1\n2\n3\n"), ("b", "1\n")]);
    step(&place, "printf 'one\\n2\\n3\\n' > a; echo agent > b");
    fork(&place, &["0"]);
    place.sh("echo 4 >> a; echo later > b; echo x > new");
    assert_eq!(conflicts(&place, &["fork", "--undo"]), ["b"]);
    let later = place.contents();
    fork(&place, &["--undo", "--force"]);
    assert_eq!(["a", "b", "new"].map(|name| place.read(name)), ["one\n2\n3\n4\n", "agent\n", "x\n"]);
    fork(&place, &["--undo"]);
    assert_eq!(place.contents(), later);
}

#[test]
fn rewinding_one_session_leaves_anothers_edits_alone() {
    let place = Place::with(&[("a", "0\n"), ("b", "0\n"), ("mine", "0\n")]);
    call_in(&place, "B", "echo B > b");
    call_in(&place, "A", "echo A > a");
    place.write("mine", "by hand\n");
    assert_eq!(paths(&fork(&place, &["0", "--session", "B"])["left_alone"]), ["a"]);
    assert_eq!(["a", "b", "mine"].map(|name| place.read(name)), ["A\n", "0\n", "0\n"]);
    fork(&place, &["--undo"]);
    call_in(&place, "A", "echo A >> b");
    assert_eq!(conflicts(&place, &["fork", "0", "--session", "B"]), ["b"]);
    fork(&place, &["0", "--session", "B", "--force"]);
    assert_eq!(["a", "b"].map(|name| place.read(name)), ["A\n", "0\n"]);
}

#[test]
fn anothers_edit_is_theirs_even_if_the_step_came_later_without_noticing_it() {
    let place = Place::with(&[("a", "0\n"), ("b", "0\n")]);
    call_in(&place, "B", "echo B > b");
    call_in(&place, "A", "echo A > a");
    call_in(&place, "B", "cat b");
    fork(&place, &["2", "--session", "B"]);
    assert_eq!(place.read("a"), "A\n");
}

#[test]
fn an_unknown_state_is_refused_unless_forced_and_an_inferred_one_is_said_to_be() {
    let place = started(&[("a", "0\n")]);
    step(&place, "echo 1 > a");
    step(&place, "echo 2 > a");
    place.sql("UPDATE steps SET state = iif(number = 0, 'inferred', 'unknown') WHERE number < 2");
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "1"]), @r"
    --- stderr
    agentbisect: error: the files of step 1 are unknown: a change is missing from the record
    hint: choose another from `agentcov steps`, or add --force
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentbisect", "revert", "2"]), @r"
    --- stderr
    agentbisect: error: the files of step 1 are unknown: a change is missing from the record
    hint: choose another from `agentcov steps`, or add --force
    --- exit 2
    ");
    fork(&place, &["1", "--force"]);
    assert_eq!(place.read("a"), "1\n");
    insta::assert_snapshot!(place.run(&["agentbisect", "fork", "0"]).stderr, @r"warning: the files of step 0 were inferred from the transcript, not recorded, and may differ from what was there");
}

#[test]
fn a_dry_run_and_a_fork_into_another_folder_leave_the_project_alone() {
    let place = started(&[("a", "0\n"), ("lib/secret", "x")]);
    step(&place, "echo 1 | tee a new; chmod 600 lib/secret; chmod 700 lib");
    let before = place.contents();
    assert_eq!(
        place.ok(&["agentbisect", "fork", "0", "--dry-run"]),
        "The fork to step 0 would change 2 files:\n  modify  a\n  delete  new\n"
    );
    place.ok(&["agentbisect", "revert", "1", "--dry-run"]);
    fork(&place, &["0", "--into", "../copy"]);
    assert_eq!(
        place.sh("cd ../copy; ls; cat a; ls -ld lib lib/secret | cut -c1-10"),
        "AGENT_FORK_PROMPT.md\na\nlib\n0\ndrwx------\n-rw-------\n"
    );
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "0", "--into", "../copy"]), @r"
    --- stderr
    agentbisect: error: ~/shop/../copy is not an empty folder
    hint: name a new folder outside the project
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "0", "--into", "lib/copy"]), @r"
    --- stderr
    agentbisect: error: ~/shop/lib/copy is inside the project
    hint: name a new folder outside the project
    --- exit 2
    ");
    assert_eq!((place.contents(), place.steps().len()), (before, 2));
    assert!(!place.root.join("AGENT_FORK_PROMPT.md").exists());
}

#[test]
fn a_prompt_file_of_the_users_own_is_not_replaced() {
    let place = started(&[]);
    place.write("AGENT_FORK_PROMPT.md", "my notes");
    fork(&place, &["0", "--hint", "go slowly"]);
    assert_eq!(place.read("AGENT_FORK_PROMPT.md"), "my notes");
    assert!(place.read(".agentcov/AGENT_FORK_PROMPT.md").contains("go slowly"));
}

#[test]
fn after_a_search_revert_undoes_only_the_bug_and_a_fork_tells_the_next_agent_of_it() {
    let filler = numbered("rate", 9);
    let place = Place::with(&[
        ("calc", &format!("{filler}plus\n")),
        ("check", "grep -q plus calc || { echo wrong sign; exit 1; }"),
    ]);
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "Tidy the rates"}));
    insta::assert_snapshot!(place.shown(&["agentbisect", "revert"]), @r#"
    --- stderr
    agentbisect: error: no search has been made
    hint: run `agentcov find "TEST COMMAND"` first, or name a step
    --- exit 2
    "#);
    place.shell_call("notes", "echo x > notes");
    place.write(place.home.join("next"), format!("tidied\n{filler}minus\n"));
    place.shell_call("bug", "cp ../next calc");
    place.shell_call("later", "echo later >> calc");
    place.ok(&["agentbisect", "find", "sh check"]);
    let broken = place.contents();

    place.ok(&["agentbisect", "revert"]);
    assert_eq!(place.read("calc"), format!("tidied\n{filler}plus\nlater\n"));
    insta::assert_snapshot!(place.shown(&["agentbisect", "revert"]), @r"The revert of the culprit in step 2 has no file to change.");
    place.ok(&["agentbisect", "revert", "--undo"]);
    assert_eq!(place.contents(), broken);

    let printed = place.ok(&["agentbisect", "fork", "1", "--hint", "keep the sign"]);
    let prompt = place.read("AGENT_FORK_PROMPT.md");
    assert!(printed.starts_with(&prompt));
    insta::assert_snapshot!(place.stable(&prompt), @r"
    <!-- Written by `agentbisect fork`, which may replace it. -->
    # Carry on from step 1

    The files were put back as they were after step 1 of an earlier attempt at the task below. Read a file again before you change it. Git's branch and index were not moved.

    ## Hint from the user

    keep the sign

    ## The task

    ```text
    Tidy the rates
    ```

    ## Done and kept

    - Step 1, `echo x > notes`: `notes`

    ## Taken back

    - Step 2, `cp ../next calc`: `calc`
    - Step 3, `echo later >> calc`: `calc`
    - Step 4, `revert of the culprit in step 2`: `calc`
    - Step 5, `undo of the revert of the culprit in step 2`: `calc`

    ## What went wrong

    `sh check` failed:

    ```text
    wrong sign
    ```

    A search blamed this change, from step 2 (`cp ../next calc`). Undoing it made the test pass. It has been undone. Do not make it again.

    ```diff
    diff --git a/calc b/calc
    index 7466603..e267815 100644
    --- a/calc
    +++ b/calc
    @@ -7,4 +7,4 @@
     rate_7 = 'line 7 of rate'
     rate_8 = 'line 8 of rate'
     rate_9 = 'line 9 of rate'
    -plus
    +minus
    ```

    Run `sh check` as you go.
    ");
}

/// Runs a revert that must be refused and change nothing. Gives the kinds of its refusals.
#[track_caller]
fn refusals(place: &Place) -> Vec<String> {
    assert_eq!(conflicts(place, &["revert"]), [""; 0]);
    let result: Value =
        serde_json::from_str(&place.run(&["agentbisect", "revert", "--json"]).exits(1)).unwrap();
    result["refusals"]
        .as_array()
        .unwrap()
        .iter()
        .map(|refusal| refusal["kind"].as_str().unwrap().into())
        .collect()
}

#[test]
fn revert_applies_the_patch_that_find_showed_to_code_that_has_moved_and_keeps_its_new_neighbours() {
    let shipping = |test: &str| {
        format!("def shipping(goods):\n    if goods {test} 5000:\n        return 0\n    return 499\n")
    };
    let check = "from pricing import shipping\nassert shipping(5000) == 0\n";
    let place = started(&[("pricing.py", &shipping(">=")), ("check.py", check)]);
    place.write("pricing.py", shipping(">"));
    step(&place, "");
    let module = |test| format!("{}\n\ndef express(weight):\n    return 999 + weight\n", shipping(test));
    place.write("ship.py", module(">"));
    step(&place, "echo 'from ship import shipping' > pricing.py");
    let found = place.json(&["agentbisect", "find", "--json", "python3 check.py"]);
    let reverted = place.json(&["agentbisect", "revert", "--json"]);
    assert_eq!((&found["culprit"]["step"]["number"], &found["undo_patch"]), (&json!(1), &reverted["patch"]));
    assert_eq!(
        [place.read("ship.py"), place.read("pricing.py")],
        [module(">="), "from ship import shipping\n".into()]
    );
}

#[test]
fn revert_refuses_a_search_of_other_files_than_todays() {
    let place = started(&[("rate", "1\n"), ("check", "grep -q 1 rate\n")]);
    step(&place, "echo 2 > rate");
    place.sh("agentbisect find 'sh check' > found.txt; agentbisect revert --dry-run");
    place.sh("echo 'grep -q 2 rate' > check; git commit -qam 'on purpose'");
    assert_eq!(refusals(&place), ["files_changed"]);
    insta::assert_snapshot!(place.shown(&["agentbisect", "revert"]), @r"
    Nothing was changed, since the revert of the culprit in step 1 is not safe:
      these files have changed since the search: check

    diff --git a/rate b/rate
    index 0cfbf08..d00491f 100644
    --- a/rate
    +++ b/rate
    @@ -1,1 +1,1 @@
    -2
    +1

    Run `agentcov find` again, to test the undo on them.
    To apply this patch anyway, add --force. `agentcov revert --undo` undoes it.
    --- exit 1
    ");
    insta::assert_snapshot!(place.shown(&["agentbisect", "revert", "--force"]), @r"
    The revert of the culprit in step 1 changed 1 file:
      modify  rate

    diff --git a/rate b/rate
    index 0cfbf08..d00491f 100644
    --- a/rate
    +++ b/rate
    @@ -1,1 +1,1 @@
    -2
    +1

    To undo this: agentcov revert --undo
    --- stderr
    warning: these files have changed since the search: check
    ");
    assert_eq!(place.read("rate"), "1\n");
}

#[test]
fn revert_refuses_an_undo_that_was_seen_to_fail() {
    let place = started(&[("a", "ok\n")]);
    step(&place, "echo bug >> a");
    step(&place, "touch needs");
    let test = "if grep -q bug a; then echo AssertionError; exit 1; elif ls need*; then exit 125; fi";
    place.ok(&["agentbisect", "find", test]);
    assert_eq!(refusals(&place), ["not_seen_to_pass"]);
    place.ok(&["agentbisect", "revert", "--force"]);
    assert_eq!(place.read("a"), "ok\n");
}

#[test]
fn revert_refuses_an_undo_that_removes_later_work() {
    let place = started(&[("a", "ok\n")]);
    step(&place, "echo wrong > a");
    step(&place, "echo rewritten > a");
    let found = place.json(&["agentbisect", "find", "--json", "grep -q ok [a]"]);
    assert_eq!(found["undo_removes"], json!([{"path": "a", "lines": 1}]));
    assert_eq!(refusals(&place), ["removes_later_work"]);
}

#[test]
fn a_revert_that_meets_later_work_or_an_ignored_file_changes_nothing() {
    let place = started(&[("a", "1\n"), ("b", "1\n")]);
    step(&place, "echo 2 | tee a b out");
    step(&place, "echo 3 > b");
    assert_eq!(conflicts(&place, &["revert", "1"]), ["b"]);
    step(&place, "rm out; echo 4 > a");
    step(&place, "echo out > .gitignore; echo precious > out");
    assert_eq!(conflicts(&place, &["revert", "3"]), ["out"]);
}

/// Each round kills the command once a random one of the files has changed, and then its undo.
#[test]
fn a_kill_at_any_point_loses_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let place = Place::new();
    let name = |number: usize| format!("f{}/{number}", number / 10);
    (0..120).filter(|n| n % 3 != 0).for_each(|n| place.write(name(n), format!("old {n}\n")));
    step(&place, "");
    place.sh("rm -r f*");
    (0..120).filter(|n| n % 3 != 1).for_each(|n| place.write(name(n), format!("new {n}\n")));
    step(&place, "chmod 600 f3/*");
    let before = place.contents();
    let mut kill_midway = |words: &[&str]| {
        let watched = place.root.join(match random.u8(..4) {
            0 => ".agentcov/store/worktrees/main/rewinds/unfinished.json".into(),
            _ => name(random.usize(..120)),
        });
        let was = fs::read(&watched).ok();
        let mut child = place.command(words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while fs::read(&watched).ok() == was && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
    };
    for (verb, number) in [("fork", "0"), ("revert", "1")].repeat(3) {
        kill_midway(&["agentbisect", verb, number]);
        if place.root.join(".agentcov/store/worktrees/main/rewinds/unfinished.json").exists() {
            assert!(
                place
                    .run(&["agentbisect", "steps"])
                    .stderr
                    .contains(&format!("run `agentcov {verb} --undo`"))
            );
            assert!(place.run(&["agentbisect", verb, number]).error().contains("was interrupted"));
        }
        kill_midway(&["agentbisect", verb, "--undo"]);
        let last = place.run(&["agentbisect", verb, "--undo"]);
        assert!(last.code == 0 || last.stderr.contains("to undo"), "{last:?}");
        assert_eq!(place.contents(), before);
        assert_eq!(place.run(&["agentbisect", "steps"]).stderr, "");
    }
}
