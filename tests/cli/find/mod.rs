//! `agentcov find` and `demo`.

mod origins;
mod toolchains;

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Place, numbered};

const STEPS: usize = 16;
/// Reports like pytest on each of the files `a` and `b`, which must say `ok`. `half` stops it early.
const SUITE: &str = r#"! grep -qs half a b || { echo 'SyntaxError: half done'; exit 1; }
echo '=== short test summary info ==='
for f in a b; do grep -qs ok $f && ! grep -qs bug $f || { echo "FAILED t.py::$f - assert 0"; code=1; }; done
echo '2 passed in 0.1s'; exit ${code:-0}"#;
const TEST: &str = "sh suite.sh";

fn shop() -> Place {
    Place::with(&[("suite.sh", SUITE), ("a", "ok\n"), ("b", "ok\n"), (".gitignore", "ignored\n")])
}

/// Every step adds a note, and some also run a script.
fn record(here: Place, scripts: &[(usize, &str)]) -> Place {
    here.ok(&["agentbisect", "snapshot", "start"]);
    for step in 1..=STEPS {
        here.write(format!("notes/{step}"), format!("note {step}\n"));
        scripts.iter().filter(|(at, _)| *at == step).for_each(|(_, script)| drop(here.sh(script)));
        here.ok(&["agentbisect", "snapshot", &format!("edit {step}")]);
    }
    here
}

fn session(scripts: &[(usize, &str)]) -> Place {
    record(shop(), scripts)
}

#[track_caller]
pub fn find(here: &Place, words: &[&str]) -> Value {
    let before = here.contents();
    let ran = here.run(&[&["agentbisect", "find", "--json"], words].concat());
    let found: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!((ran.code, ran.stderr.as_str()), (i32::from(found["culprit"].is_null()), ""));
    assert_eq!(here.contents(), before);
    found
}

/// The printed answer, without the figures that depend on how the search went.
fn answer(here: &Place, words: &[&str]) -> String {
    let shown = here.shown(&[&["agentbisect", "find", "--no-html"], words].concat());
    let figures =
        regex::Regex::new(r"(, [0-9]+% sure)?, after [0-9]+ runs? in .*|Ran in .*\n( {10}.*\n)*").unwrap();
    figures.replace_all(&shown, "").into_owned()
}

/// The classification's first word, then each cause's step, with `!` if its undo does not fix.
pub fn gist(found: &Value) -> String {
    let causes = [&found["culprit"]].into_iter().chain(found["other_causes"].as_array().unwrap());
    let step = |cause: &Value| {
        format!(" {}{}", cause["step"]["number"], if cause["undo_fixes"] == true { "" } else { "!" })
    };
    let steps: String = causes.filter(|cause| !cause.is_null()).map(step).collect();
    found["classification"].as_str().unwrap().split('_').next().unwrap().to_owned() + &steps
}

pub fn runs(found: &Value) -> &[Value] {
    found["runs"].as_array().unwrap()
}

#[test]
fn the_step_and_its_guilty_line_are_named_and_every_run_is_listed() {
    let here = session(&[(6, "printf 'fine\\nok\\nbug\\nalso fine\\n' > a"), (9, "echo later >> a")]);
    let found = find(&here, &[&format!("echo >> ~/runs; {TEST}")]);
    assert_eq!(gist(&found), "CONFIRMED 6");
    assert_eq!([&found["last_good_step"]["number"], &found["first_bad_step"]["number"]], [5, 6]);
    assert!(
        found["culprit"]["patch"].as_str().unwrap().ends_with(" ok\n+bug\n"),
        "{}",
        found["culprit"]["patch"]
    );
    assert_eq!(runs(&found).len(), here.read(here.home.join("runs")).len());
    assert!(found["confidence"].as_f64().unwrap() >= 0.97 && found["schema_version"] == 1);

    insta::assert_snapshot!(answer(&here, &[TEST]), @r"
    Step 6 broke it: edit 6

        a:3  ok
        + bug

    Failure   t.py::a
    Undo      Undoing these lines on the latest snapshot fixes it.

    The undo, as a patch on the files that were tested

        --- a/a
        +++ b/a
        @@ -1,5 +1,4 @@
         fine
         ok
        -bug
         also fine
         later

    Result    CONFIRMED_FIRST_REGRESSION
              The test passes after step 5 and fails after step 6.

    Next      agentcov revert   applies that patch, and keeps the later work
              agentcov diff 6   shows the whole step
    ");
}

#[test]
fn no_step_is_blamed_when_none_broke_it() {
    let here = session(&[]);
    for (command, expected, most_runs) in [
        ("true", "NO", 60),
        ("false", "BROKEN", 6),
        ("no-such-program", "INCONCLUSIVE", 1),
        ("exit 125", "INCONCLUSIVE", 1),
        ("test -e notes/9 || exit 125; false", "INCONCLUSIVE", 30),
    ] {
        let found = find(&here, &[command]);
        assert_eq!(gist(&found), expected, "{command}");
        assert!(runs(&found).len() <= most_runs, "{command}: {}", runs(&found).len());
    }
    insta::assert_snapshot!(answer(&here, &["echo all is well"]), @r"
    Nothing to find: the test passes on the latest snapshot

        all is well

    Result    NO_REGRESSION
              It was repeated in case it is flaky (`--deterministic` runs it once). 60 runs passed,
              which rules out a failure in 5% of runs or more.
              If it fails for you, compare the output above with yours. The sandbox has your files and
              environment, but no terminal, and it rebuilds the project's code, so a stale build of
              yours may be the cause. A command that ends in a pipe hides its exit code.
    --- exit 1
    ");
}

#[test]
fn a_state_that_fails_in_another_way_is_not_bad() {
    let here = session(&[(2, "echo half > b"), (10, "echo ok > b"), (13, "echo bug >> a")]);
    assert_eq!(gist(&find(&here, &[TEST])), "CONFIRMED 13");
    assert!(find(&here, &[TEST, "--any-failure", "--bad", "9"])["culprit"]["step"]["number"] == 2);
}

#[test]
fn among_untestable_steps_the_one_that_wrote_the_line_is_named() {
    let here =
        session(&[(4, "echo half >> b"), (7, "echo bug >> a"), (9, "echo more >> a"), (11, "echo ok > b")]);
    let found = find(&here, &[TEST]);
    assert_eq!(gist(&found), "PROBABLE 7");
    assert_eq!([&found["range"]["first"]["number"], &found["range"]["last"]["number"]], [4, 11]);
    assert!(found["confidence"].as_f64().unwrap() < 0.91);
}

#[test]
fn a_break_that_was_fixed_is_not_the_culprit() {
    for again in ["echo bug >> a", "echo no > a"] {
        let here = session(&[(3, "echo bug >> a"), (12, "echo ok > a"), (14, again)]);
        let found = find(&here, &[TEST]);
        assert_eq!((gist(&found).as_str(), &found["first_bad_step"]["number"]), ("EARLIEST 14", &json!(3)));
    }
}

#[test]
fn a_break_that_was_fixed_elsewhere_is_not_the_culprit() {
    let here = session(&[(3, "touch x"), (12, "touch y"), (14, "touch z")]);
    assert_eq!(gist(&find(&here, &["! test -e [z] && { ! test -e [x] || test -e [y]; }"])), "EARLIEST 14");
}

#[test]
fn two_causes_of_one_failure_are_both_found() {
    let here = session(&[(3, "touch x"), (12, "touch y")]);
    assert_eq!(gist(&find(&here, &["! test -e [x] && ! test -e [y]"])), "CONFIRMED 3 12");
    let here = session(&[(5, "touch x y")]);
    assert_eq!(gist(&find(&here, &["! test -e [x] && ! test -e [y]"])), "CONFIRMED 5 5");
}

#[test]
fn each_failing_test_gets_its_own_cause() {
    let here = session(&[(4, "echo bug >> b"), (11, "echo bug >> a")]);
    let found = find(&here, &[TEST]);
    assert_eq!(gist(&found), "CONFIRMED 11 4");
    assert_eq!(
        [&found["culprit"]["failures"], &found["other_causes"][0]["failures"]],
        [&json!(["t.py::a"]), &json!(["t.py::b"])]
    );
}

#[test]
fn a_failure_that_the_first_one_hid_is_found_too() {
    let here = session(&[(4, "echo bug >> a"), (11, "echo bug >> b")]);
    let script = "for f in [ab]; do ! grep -q bug $f || { echo AssertionError: wrong $f; exit 1; }; done";
    assert_eq!(gist(&find(&here, &[script])), "CONFIRMED 4 11");
}

#[test]
fn a_test_that_was_red_all_along_is_set_aside() {
    let here = shop();
    here.write("a", "bug\n");
    let found = find(&record(here, &[(9, "echo bug >> b")]), &[TEST]);
    assert_eq!((gist(&found).as_str(), &found["unexplained"]), ("CONFIRMED 9", &json!(["t.py::a"])));
}

#[test]
fn a_start_that_fails_is_no_broken_baseline_if_it_passed_since() {
    let here = shop();
    here.write("a", "bug\n");
    assert_eq!(
        gist(&find(&record(here, &[(3, "echo ok > a"), (14, "echo no > a")]), &[TEST])),
        "CONFIRMED 14"
    );
}

#[test]
fn a_line_that_was_rewritten_but_never_fixed_is_still_undone() {
    let here = session(&[(5, "echo wrong > a"), (12, "echo worse > a")]);
    let found = find(&here, &[TEST]);
    assert_eq!(
        (gist(&found).as_str(), &found["culprit"]["obstacles"]),
        ("CONFIRMED 5", &json!(["a:1 changed again since"]))
    );
}

#[test]
fn an_undo_that_breaks_another_test_is_not_called_a_fix() {
    let here = session(&[(5, "echo bug >> a"), (9, "touch needs")]);
    let found =
        find(&here, &[&format!("if test -e needs && ! grep -q bug a; then echo bug >> b; fi; {TEST}")]);
    assert_eq!(
        (gist(&found).as_str(), &found["culprit"]["obstacles"]),
        ("CONFIRMED 5!", &json!(["t.py::b"]))
    );
}

#[test]
fn a_stash_and_its_pop_are_not_blamed_for_what_they_carry() {
    let here = shop();
    here.start_session();
    for (id, command) in [
        ("1", "echo 1 >> b"),
        ("2", "echo bug >> a"),
        ("3", "git stash"),
        ("4", "git stash pop"),
        ("5", "touch c"),
    ] {
        here.shell_call(id, command);
    }
    assert_eq!(gist(&find(&here, &[TEST])), "CONFIRMED 2");
}

#[test]
fn a_test_written_after_the_bug_leads_to_the_bug() {
    let here = session(&[(3, "echo bug >> a"), (12, "mkdir tests; cp suite.sh tests/new")]);
    for command in ["sh tests/new", "for t in $(ls tests/* 2> /dev/null); do sh $t || exit; done"] {
        let found = find(&here, &[command]);
        assert_eq!(
            (gist(&found).as_str(), &found["pinned"]),
            ("CONFIRMED 3", &json!(["tests/new"])),
            "{command}"
        );
    }
}

#[test]
fn a_new_test_in_an_old_file_can_be_selected() {
    let here = shop();
    here.write("tests/old", "exit 4\n");
    let here = record(here, &[(3, "echo bug >> a"), (12, "cp suite.sh tests/old")]);
    assert_eq!(gist(&find(&here, &["sh tests/old"])), "CONFIRMED 3");
}

#[test]
fn a_test_written_beside_the_code_leads_to_the_bug() {
    let here = shop();
    here.write("lib", numbered("v", 20));
    let here = record(
        here,
        &[(3, "sed -i.old s/v_2\\ /bug\\ / lib; rm lib.old"), (12, "echo 'fn taxes() {}' >> lib")],
    );
    let script = "! { grep -q taxes lib && grep -q bug lib && echo 'test tests::taxes ... FAILED'; }";
    assert_eq!(gist(&find(&here, &[script])), "CONFIRMED 3");
}

#[test]
fn a_pin_that_leaves_nothing_passing_is_dropped() {
    let here = session(&[(3, "echo true > app.sh"), (10, "echo false >> app.sh")]);
    let found = find(&here, &["./app.sh 2> /dev/null || test -e app.sh || exit 125; sh app.sh"]);
    assert_eq!((gist(&found).as_str(), &found["pinned"]), ("CONFIRMED 10", &json!([])));
    let here = session(&[(7, "mkdir tests; echo 'exit 1' > tests/new")]);
    assert_eq!(
        gist(&find(&here, &["for t in $(ls tests/* 2> /dev/null); do sh $t || exit; done"])),
        "CONFIRMED 7"
    );
}

#[test]
fn pins_and_the_command_are_relative_to_the_callers_folder() {
    let here = session(&[(3, "echo bug >> a"), (10, "cp suite.sh notes/on")]);
    let mut command = here.command(&[
        "agentbisect",
        "find",
        "--json",
        "--pin",
        "on",
        "! { ls o* && grep bug ../a; } > /dev/null 2>&1",
    ]);
    let found =
        serde_json::from_str(&Place::finish(command.current_dir(here.root.join("notes")), b"").exits(0))
            .unwrap();
    assert_eq!(gist(&found), "CONFIRMED 3");
    insta::assert_snapshot!(here.shown(&["agentbisect", "find", "--pin", "nothing", TEST]), @r"
    --- stderr
    agentbisect: error: the project has no nothing
    hint: give --pin a file or folder of the project
    --- exit 2
    ");
}

#[test]
fn the_answer_says_what_the_agent_had_read() {
    let here = Place::with(&[("a.py", &numbered("a", 9)), ("check.py", &numbered("check", 6))]);
    here.start_session();
    here.shell_call("1", "head -n 5 a.py; head -n 2 check.py");
    here.shell_call("2", "grep -v -e a_5 -e a_6 a.py > new; mv new a.py");
    here.shell_call("3", "cat check.py");
    insta::assert_snapshot!(answer(&here, &["grep -q 'a_[56]' *.py || { echo at check.py:3; false; }"]), @r"
    Step 2 broke it: grep -v -e a_5 -e a_6 a.py > new; mv new a.py

        a.py:5  a_4 = 'line 4 of a'
        - a_5 = 'line 5 of a'
        - a_6 = 'line 6 of a'

    Failure   exit code 1
    Undo      Undoing these lines on the latest snapshot fixes it.
    Read      The agent had seen 1 of the 2 lines that it changed here.
    Trace     check.py: the agent had seen 2 of the 6 lines

    The undo, as a patch on the files that were tested

        --- a/a.py
        +++ b/a.py
        @@ -2,6 +2,8 @@
         a_2 = 'line 2 of a'
         a_3 = 'line 3 of a'
         a_4 = 'line 4 of a'
        +a_5 = 'line 5 of a'
        +a_6 = 'line 6 of a'
         a_7 = 'line 7 of a'
         a_8 = 'line 8 of a'
         a_9 = 'line 9 of a'

    Result    CONFIRMED_FIRST_REGRESSION
              The test passes after step 1 and fails after step 2.

    Next      agentcov revert   applies that patch, and keeps the later work
              agentcov diff 2   shows the whole step
    ");
}

#[test]
fn the_search_goes_on_into_earlier_sessions() {
    let here = session(&[(15, "echo bug >> a")]);
    here.start_session();
    here.shell_call("1", "touch c");
    let found = find(&here, &[TEST]);
    assert_eq!((gist(&found).as_str(), &found["session"]), ("CONFIRMED 15", &json!("s1")));
    assert_eq!(gist(&find(&here, &[TEST, "--good", "0"])), "BROKEN");
}

#[test]
fn an_edit_since_the_last_step_is_a_step_too() {
    let here = session(&[]);
    here.write("a", "no\n");
    assert_eq!(find(&here, &[TEST])["culprit"]["step"]["kind"], "outside");
}

#[test]
fn a_flaky_test_is_noticed_and_repeated() {
    let here = session(&[(6, "echo bug >> a")]);
    let luck = "echo >> ~/runs; test $(wc -c < ~/runs | cksum | cut -c 4) -lt 5";
    let found = find(&here, &[&format!("{luck} || {TEST}")]);
    assert_eq!(gist(&found), "CONFIRMED 6");
    assert!((0.25..0.75).contains(&found["flaky"]["after"].as_f64().unwrap()), "{}", found["flaky"]);
}

#[test]
fn flags_trade_runs_for_certainty() {
    let here = session(&[(6, "echo bug >> a")]);
    let searched = |words: &[&str]| {
        // An earlier search would say where to look.
        here.sh("rm -rf ~/.cache");
        let found = find(&here, &[&[TEST, "--no-narrow"], words].concat());
        assert_eq!(gist(&found), "CONFIRMED 6", "{words:?}");
        runs(&found).iter().filter(|run| run["purpose"] == "search").count()
    };
    assert_eq!(searched(&["--deterministic"]), 6);
    assert_eq!(
        searched(&["--deterministic", "-r", "3", "--stability-policy", "require_all_pass", "-s", "binary"]),
        18
    );
    assert_eq!(searched(&["--deterministic", "--good", "5", "--bad", "6"]), 2);
    assert!(searched(&["--confidence", "0.999"]) > searched(&[]));
    searched(&["--jobs", "3"]);
    assert!(find(&here, &[TEST, "--no-reduce"])["culprit"]["patch"].as_str().unwrap().contains("+note 6"));
    here.sh("rm -rf ~/.cache");
    let cut = find(&here, &[TEST, "--max-runs", "4"]);
    assert_eq!((gist(&cut).as_str(), runs(&cut).len()), ("INCONCLUSIVE", 4));
    insta::assert_snapshot!(here.shown(&["agentbisect", "find", TEST, "--good", "6", "--bad", "6"]), @r"
    --- stderr
    agentbisect: error: the good step, 6, does not come before the bad one, 6
    hint: run `agentcov steps` to list them
    --- exit 2
    ");
}

#[test]
fn a_hang_can_be_the_failure() {
    let here = session(&[(15, "touch hang")]);
    let found = find(
        &here,
        &["! test -e hang || sleep 600", "--timeout", "1", "--deterministic", "--good", "14", "--no-reduce"],
    );
    assert_eq!((gist(&found).as_str(), &found["failures"]), ("CONFIRMED 15", &json!(["timed out"])));
}

#[test]
fn an_interrupted_search_says_what_it_knows() {
    let here = session(&[(6, "echo bug >> a")]);
    let script =
        format!("echo >> ~/runs; test $(wc -l < ~/runs) -lt 5 || {{ touch ~/stuck; sleep 600; }}; {TEST}");
    let search =
        here.command(&["agentbisect", "find", "--json", &script]).stdout(Stdio::piped()).spawn().unwrap();
    assert!((0..6000).any(
        |_| here.home.join("stuck").exists() || (std::thread::sleep(Duration::from_millis(10)), false).1
    ));
    here.sh(&format!("kill -s INT {}", search.id()));
    let done = search.wait_with_output().unwrap();
    let text = String::from_utf8(done.stdout).unwrap();
    let found: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((done.status.code(), &found["interrupted"], runs(&found).len()), (Some(130), &json!(true), 4));
    assert!(found["suspects"].as_array().unwrap().iter().any(|suspect| suspect["step"] == 6), "{found}");
}

#[test]
fn secrets_are_kept_out_of_the_store_and_the_step_summary() {
    let token = format!("ghp_{}", "Ab1".repeat(12));
    let here = session(&[(6, &format!("echo 'bug ```` {token}' >> a"))]);
    let summary = here.home.join("summary.md");
    let mut command = here.command(&["agentbisect", "find", &format!("echo {token}; {TEST}")]);
    Place::finish(command.env("GITHUB_STEP_SUMMARY", &summary), b"").exits(0);
    let summary = here.read(summary);
    assert!(
        summary.starts_with("### agentcov: CONFIRMED_FIRST_REGRESSION\n\n`````text\nStep 6")
            && !summary.contains(&token),
        "{summary}"
    );
    assert_eq!(here.sh(&format!("cat .agentcov/store/store.db* | grep -ac {token} || true")), "0\n");
}

fn demo(language: &str) {
    let here = Place::new();
    let found = here.json(&["agentbisect", "demo", "--lang", language, "--json"]);
    assert_eq!(gist(&found), "CONFIRMED 12");
    assert_eq!(found["culprit"]["hunks"][0]["added"].as_array().unwrap().len(), 1);
    assert_eq!(found["culprit"]["had_read"], json!({"seen": 0, "of": 1}));
    assert!(here.contents().is_empty());
}

#[test]
fn the_demo_really_searches() {
    demo("python");
}

#[test]
#[ignore = "needs node"]
fn the_demo_really_searches_with_node() {
    demo("node");
}
