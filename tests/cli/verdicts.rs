//! What `find` accepts as a pass, as a failure, and as proof of a broken baseline, and how few tests it runs.

use serde_json::{Value, json};

use crate::find::{find, gist, runs};
use crate::support::Place;

/// Commits `files`, then records each script as a step.
pub fn session(files: &[(&str, &str)], scripts: &[&str]) -> Place {
    let here = Place::with(
        &[files, &[(".gitignore", "__pycache__\n.*_cache\nnode_modules\ntarget\ndist\n")]].concat(),
    );
    record(here, scripts)
}

fn record(here: Place, scripts: &[&str]) -> Place {
    here.ok(&["agentbisect", "snapshot", "start"]);
    for script in scripts {
        here.sh(script);
        here.ok(&["agentbisect", "snapshot", script]);
    }
    here
}

pub fn whole_runs(found: &Value) -> usize {
    runs(found).iter().filter(|run| run["narrowed"] == false).count()
}

fn notes(found: &Value) -> String {
    Vec::from_iter(found["notes"].as_array().unwrap().iter().map(|note| note.as_str().unwrap())).join("\n")
}

/// One test for each of the files `a`, `m` and `z`, which must say 1. Each leaves a line in `~/ran`.
const TESTS: &str = "import os, unittest
class T(unittest.TestCase):
    def check(self, name):
        with open(os.path.expanduser('~/ran'), 'a') as ran: print(name, file=ran)
        with open(name) as file: self.assertEqual(file.read(), '1\\n')
    def test_a(self): self.check('a')
    def test_m(self): self.check('m')
    def test_z(self):
        with self.subTest('one case', i=1): self.check('z')
";
pub const PYTHON: [(&str, &str); 4] = [("test_t.py", TESTS), ("a", "1\n"), ("m", "1\n"), ("z", "1\n")];
/// Another test is red while the guilty step is made, and its repair must not be blamed.
pub const HALF_DONE: [&str; 5] = ["touch n1", "echo 2 > a", "echo 2 > z", "echo 1 > a", "touch n2"];
const UNITTEST: &str = "python3 -m unittest -q";

#[test]
fn only_the_failing_test_is_run_until_the_undo_is_checked() {
    let here = session(
        &[&PYTHON[..], &[("Makefile", "test:\n\tPYTHONPATH=src python3 -m unittest -f\n")]].concat(),
        &HALF_DONE,
    );
    let found = find(&here, &["make -f Makefile test"]);
    assert_eq!((gist(&found).as_str(), &found["failures"]), ("CONFIRMED 3", &json!(["test_t.T.test_z"])));
    assert_eq!((whole_runs(&found), here.read(here.home.join("ran")).matches('m').count()), (2, 2));
    assert_eq!(runs(&found).last().unwrap()["narrowed"], false);
}

#[test]
fn a_step_that_may_only_have_made_the_test_run_is_not_confirmed() {
    let old = "import unittest\nclass T(unittest.TestCase):\n    def test_old(self): pass\n";
    let here = session(
        &[
            &PYTHON[..],
            &[("old.py", old), ("../run", "python3 -m unittest $(cat modules)"), ("modules", "old\n")],
        ]
        .concat(),
        &["echo 2 > z", "echo test_t > modules", "rm old.py"],
    );
    let found = find(&here, &["sh ~/run", "--deterministic"]);
    assert_eq!(
        (gist(&found).as_str(), &found["last_good_lacks_test"]),
        ("PROBABLE 2!", &json!(true)),
        "{found:#}"
    );
    assert!(notes(&found).contains("the bug may be older"), "{found:#}");
}

/// A file of tests for each name, whose test needs the file of that name to say 1.
fn file_for_each(names: &[&str], scripts: &[&str]) -> Place {
    let test = |name: &&str| {
        format!(
            "import os, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        \
             with open(os.path.expanduser('~/ran'), 'a') as ran: print('{name}', file=ran)\n        \
             with open('{name}') as file: self.assertEqual(file.read(), '1\\n')\n"
        )
    };
    let tests = Vec::from_iter(names.iter().map(|name| (format!("test_{name}.py"), test(name))));
    let tests = tests.iter().map(|(path, text)| (path.as_str(), text.as_str()));
    session(&Vec::from_iter(tests.chain(names.iter().map(|&name| (name, "1\n")))), scripts)
}

#[test]
fn several_causes_share_one_whole_run_for_their_undos() {
    let steps = ["echo 2 > a", "touch n1", "echo 2 > z", "touch n2", "echo 2 > m"];
    for here in [session(&PYTHON, &steps), file_for_each(&["a", "m", "z", "fine"], &steps)] {
        let found = find(&here, &[UNITTEST]);
        assert_eq!((gist(&found).as_str(), whole_runs(&found)), ("CONFIRMED 1 5 3", 2), "{found:#}");
        assert_eq!(runs(&found).last().unwrap()["narrowed"], false);
        here.ok(&["agentbisect", "revert"]);
        here.sh(UNITTEST);
    }
}

#[test]
fn an_undo_whose_whole_run_was_put_off_is_still_not_trusted_without_it() {
    let needs_the_bug = "sed -i.old \"s/open('m')/open('a')/; s/'1/'2/\" test_m.py";
    let here = file_for_each(&["a", "m", "z"], &["echo 2 > a", needs_the_bug, "echo 2 > z"]);
    let found = find(&here, &[UNITTEST, "--deterministic"]);
    assert_eq!(
        (gist(&found).as_str(), &found["culprit"]["obstacles"]),
        ("CONFIRMED 1! 3", &json!(["test_m.T.test"]))
    );

    let here = file_for_each(&["a", "m", "z"], &["echo 2 > a", "touch n", "echo 2 > z"]);
    let all = runs(&find(&here, &[UNITTEST, "--deterministic", "--sandbox-dir", "../first"])).len();
    let stopped = find(&here, &[UNITTEST, "--deterministic", "--max-runs", &(all - 1).to_string()]);
    assert_eq!(gist(&stopped), "PROBABLE 1!");
    here.run(&["agentbisect", "revert"]).exits(1);
}

#[test]
fn a_break_that_fails_several_files_is_bisected_with_one_of_them() {
    let mut steps = ["touch n1", "touch n2", "touch n3", "touch n4", "touch n5", "touch n6"];
    steps[3] = "echo 2 > shared";
    let here = file_for_each(&["a", "z", "fine", "shared"], &[]);
    here.sh("rm test_shared.py; sed -i.old \"s/open('[az]')/open('shared')/\" test_a.py test_z.py");
    let here = record(here, &steps);
    let found = find(&here, &[UNITTEST, "--good", "1"]);
    assert_eq!((gist(&found).as_str(), whole_runs(&found)), ("CONFIRMED 5", 2));
    assert_eq!(found["culprit"]["failures"], json!(["test_a.T.test", "test_z.T.test"]));
    // Beside the whole runs, only to see that the undo leaves no other cause.
    assert_eq!(here.read("../ran").matches('z').count(), 3);
}

/// Reports like `go test`. Two tests need the file `a` to say 1, and a later one always panics.
const GO: &str = r#"#!/bin/sh
for test in TestA TestB TestPanics; do
  case "$GOFLAGS" in *$test*) echo "=== RUN   $test";; *-run*) continue;; esac
  if [ $test = TestPanics ] || ! grep -q 1 a; then
    printf -- '--- FAIL: %s (0.00s)\n    m_test.go:5: wrong\n' $test; failed=1
    [ $test = TestPanics ] && printf 'panic: nil [recovered]\n\ngoroutine 7 [running]:\n'
  elif [ "$GOFLAGS" ]; then echo "--- PASS: $test (0.00s)"; fi
done
if [ "$failed" ]; then printf 'FAIL\texample.com/m\t0.002s\nFAIL\n'; exit 1; fi
printf 'ok  \texample.com/m\t0.002s\n'
"#;

#[test]
fn one_cause_is_searched_for_once_although_a_panic_hides_which_tests_pass() {
    let here = session(&[("a", "1\n"), ("go", GO)], &["chmod +x go", "echo 2 > a", "touch n"]);
    let found = find(&here, &["./go test ./...", "--good", "1"]);
    assert_eq!(gist(&found), "CONFIRMED 2", "{found:#}");
    assert_eq!(found["culprit"]["failures"].as_array().unwrap().len(), 2);
    assert!(!runs(&found).iter().any(|run| run["target"].to_string().contains("TestB")), "{found:#}");
}

/// Searches on a terminal, and gives what it showed by the time of the last whole run. The last script
/// must create `n2`.
fn shown_during_the_last_check(scripts: &[&str]) -> String {
    let waits = "import pathlib, time, unittest
class T(unittest.TestCase):
    def test_wait(self):
        if not pathlib.Path('n2').exists() or pathlib.Path('z').read_text() != '1\\n': return
        screen, end = pathlib.Path.home() / 'screen', time.time() + 30
        while b'checking the undo' not in screen.read_bytes() and time.time() < end: time.sleep(0.02)
        screen.with_name('seen').write_text(screen.read_text(errors='replace'))
";
    let here = session(&[&PYTHON[..], &[("test_wait.py", waits)]].concat(), scripts);
    let spawn = format!("import pty; pty.spawn(['agentbisect', 'find', '--no-html', '{UNITTEST}'])");
    here.sh(&format!("TERM=xterm python3 -c {} > ~/screen", shell_words::quote(&spawn)));
    here.read(here.home.join("seen"))
}

#[test]
fn a_terminal_shows_the_guilty_line_during_the_last_whole_run() {
    let shown = shown_during_the_last_check(&HALF_DONE);
    assert!(shown.contains("found z:1 in the snapshot of step 3; checking the undo"), "{shown}");
}

#[test]
fn the_early_answer_names_a_snapshot_that_has_the_line() {
    let shown = shown_during_the_last_check(&[
        "echo '(' >> test_t.py",
        "touch n1",
        "echo 2 > z",
        "git checkout test_t.py",
        "touch n2",
    ]);
    assert!(shown.contains("found z:1 in the snapshot of step 4;"), "{shown}");
}

#[test]
fn a_pipe_gets_the_answer_and_no_progress() {
    let ran = session(&PYTHON, &HALF_DONE).run(&["agentbisect", "find", UNITTEST]);
    assert_eq!((ran.stdout.lines().next(), &*ran.stderr), (Some("Step 3 broke it: echo 2 > z"), ""));
}

#[test]
fn innocent_changes_that_need_each_other_are_not_blamed() {
    let test = "import unittest, code_\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(code_.b, 1)\n";
    let hunks = "a = {'old': 0}\n\nb = 1\n\nc = a['old']\n";
    for code in [hunks, &hunks.replace("\n\n", "\n")] {
        let here = session(
            &[("test_t.py", test), ("code_.py", code)],
            &["sed -i.bak 's/old/newer/; s/= 1/= 2/' code_.py; rm *.bak", "touch n"],
        );
        assert_eq!(gist(&find(&here, &[UNITTEST])), "CONFIRMED 1");
        here.ok(&["agentbisect", "revert"]);
        assert_eq!(here.read("code_.py"), code.replace("old", "newer"));
    }
}

#[test]
fn the_runs_of_the_undo_also_confirm_the_boundary() {
    let steps: Vec<String> = (1..=24).map(|step| format!("echo {step} > n{step}")).collect();
    let here = session(&[], &Vec::from_iter(steps.iter().map(String::as_str)));
    let found = find(&here, &["! test -e $(echo n17)"]);
    assert_eq!(gist(&found), "CONFIRMED 17");
    assert!(found["confidence"].as_f64().unwrap() >= 0.97);
    let runs_of = |step: Value| runs(&found).iter().filter(|run| run["step"] == step).count();
    assert_eq!([runs_of(json!(16)), runs_of(Value::Null)], [1, 2], "{found:#}");
}

#[test]
fn a_run_that_stopped_early_says_nothing_of_later_tests() {
    let here = session(&PYTHON, &HALF_DONE);
    // `-I` keeps the plugin out, so that only the printed results are known.
    for (command, expected) in [
        ("python3 -m unittest -f", "PROBABLE 3"),
        ("python3 -I -m unittest discover -f", "PROBABLE 3"),
        ("rm -f x.db; python3 -m unittest", "CONFIRMED 3"),
        ("rm -f x.db; python3 -I -m unittest discover", "CONFIRMED 3"),
    ] {
        let found = find(&here, &[command, "--no-narrow", "--deterministic"]);
        assert_eq!((gist(&found).as_str(), whole_runs(&found)), (expected, runs(&found).len()), "{command}");
    }
}

#[test]
fn a_test_that_depends_on_another_is_not_judged_alone() {
    let reads = "import os, unittest\nclass T(unittest.TestCase):\n    def test(self): os.environ['SEEN'] = open('z').read()\n";
    // The first passes alone in every state, and the second fails alone in every state.
    for default in ["1\\n", "none"] {
        let checks = format!(
            "import os, unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(os.getenv('SEEN', '{default}'), '1\\n')\n"
        );
        let here = session(&[("test_a.py", reads), ("test_b.py", &checks), ("z", "1\n")], &HALF_DONE);
        assert_eq!(gist(&find(&here, &[UNITTEST, "--deterministic"])), "CONFIRMED 3", "{default}");
    }
}

#[test]
fn a_state_without_the_test_has_not_passed_it() {
    let steps = ["echo 2 > z", "touch n", &format!("cat > test_t.py <<'END'\n{TESTS}END")];
    let found = find(&session(&PYTHON[1..], &steps), &[UNITTEST]);
    assert_eq!(gist(&found), "CONFIRMED 1");
    let start = runs(&found).iter().find(|run| run["step"] == 0 && run["is_altered"] == false).unwrap();
    assert_eq!(start["verdict"], "INCONCLUSIVE");
}

#[test]
fn an_undo_that_breaks_a_test_outside_the_selection_says_which() {
    let here = session(
        &PYTHON,
        &[
            "echo 2 > z",
            "sed -i.old \"s/self.check('m')/self.assertNotEqual(open('z').read(), '1\\\\\\\\n')/\" test_t.py",
        ],
    );
    let found = find(&here, &[UNITTEST, "--deterministic"]);
    assert_eq!(
        (gist(&found).as_str(), &found["culprit"]["obstacles"]),
        ("CONFIRMED 1!", &json!(["test_t.T.test_m"]))
    );
}

#[test]
fn a_package_that_was_added_later_does_not_hide_the_break() {
    let suite = r"for p in p_*; do if grep -q 2 $p; then printf -- '--- FAIL: Test (0s)\nFAIL\t%s\t0.1s\n' $p; code=1;
                  else printf 'ok  \t%s\t0.1s\n' $p; fi; done; exit ${code:-0}";
    let here = session(&[("p_a", "2"), ("p_b", "1")], &["touch n", "echo 2 > p_b", "echo 1 > p_c"]);
    let found = find(&here, &[suite]);
    assert_eq!((gist(&found).as_str(), &found["unexplained"]), ("CONFIRMED 2", &json!(["p_a.Test"])));
}

#[test]
fn an_old_finding_does_not_hide_a_new_one() {
    let steps = ["touch n", "printf 'moved\\nbad\\n' > old.py", "echo bad >> old.py", "echo fine >> new.py"];
    let here = session(&[("old.py", "bad\n"), ("new.py", "")], &steps);
    for message in ["error: Bad  [misc]", "1: E101 bad", "is bad"] {
        let checker = format!("! grep -n bad *.py | sed 's/:bad/: {message}/; s/: 1:/:1:/' | grep .");
        let found = find(&here, &[&checker, "--deterministic"]);
        assert_eq!(
            (gist(&found).as_str(), found["unexplained"].as_array().unwrap().len()),
            ("CONFIRMED 3", 1),
            "{message}"
        );
    }
}

#[test]
fn a_failed_link_of_a_chain_does_not_hide_the_next() {
    let types = "! grep -q 2 t.ts || { echo \"t.ts(1,1): error TS2322: Wrong type.\"; exit 2; }";
    let chain = format!("sh types.sh && {UNITTEST}");
    let steps = ["echo 2 > z", "touch n", "echo 2 > t.ts"];
    for (start, expected) in [("1", "CONFIRMED 3 1"), ("2\n", "CONFIRMED 1")] {
        let here = session(&[&PYTHON[..], &[("types.sh", types), ("t.ts", start)]].concat(), &steps);
        assert_eq!(gist(&find(&here, &[&chain, "--deterministic"])), expected);
    }
    // Nothing but a check is run after a failure.
    let here = session(&[("types.sh", types), ("t.ts", "2")], &["touch n"]);
    find(&here, &["sh types.sh && touch ~/deployed && pytest", "--deterministic"]);
    assert!(!here.home.join("deployed").exists());
}

#[test]
fn a_command_that_runs_no_test_is_no_broken_baseline() {
    let here = session(&PYTHON, &["echo 2 > z"]);
    for command in [
        "python3 -m unitest test_t.py",
        "python3 tset_t.py",
        "python3 -m unittest test_u",
        "python3 \"x",
        "make tset",
        "git stauts",
    ] {
        assert_eq!(gist(&find(&here, &[command, "--deterministic"])), "INCONCLUSIVE", "{command}");
    }
}

#[test]
fn tests_that_never_load_are_a_broken_baseline_only_if_the_code_is_at_fault() {
    for (test, expected) in
        [("import os; os.environ['DATABASE']", "INCONCLUSIVE"), ("def broken(:", "BROKEN")]
    {
        let here = session(&[("test_t.py", test)], &["touch n"]);
        assert_eq!(gist(&find(&here, &[UNITTEST, "--deterministic"])), expected, "{test}");
    }
}

#[test]
fn a_baseline_is_broken_only_if_nothing_outside_the_snapshots_can_explain_it() {
    let files = [&PYTHON[..3], &[("z", "2\n"), ("paths.txt", "../lib")]].concat();
    for (step, doubt) in [
        ("touch n", None),
        ("echo {} > package-lock.json", Some("step 1 changed package-lock.json")),
        ("touch n # pip install -U x", Some("step 1 ran `pip install`")),
        ("mkdir dist; touch n dist/a", Some("the current dist,")),
        ("mkdir ../lib; touch n ../lib/a", Some("/lib, which no snapshot holds")),
        (
            "echo 'print(\"Address already in use\")' >> test_t.py",
            Some("A port that the test needs is taken"),
        ),
    ] {
        let found = find(&session(&files, &[step]), &[UNITTEST, "--deterministic"]);
        assert_eq!(gist(&found), if doubt.is_some() { "INCONCLUSIVE" } else { "BROKEN" }, "{step}");
        assert!(doubt.is_none_or(|doubt| notes(&found).contains(doubt)), "{step}: {}", notes(&found));
    }
}

#[test]
fn an_old_failure_does_not_make_a_new_one_part_of_the_baseline() {
    let suite = "echo '=== FAILURES ===\nFAILED t.py::old'; test -e [n] && echo 'FAILED t.py::new\n2 failed in 1s'; false";
    let found = find(&session(&[], &["touch n"]), &[suite, "--deterministic"]);
    assert_eq!(gist(&found), "INCONCLUSIVE");
    insta::assert_snapshot!(notes(&found), @r"Some of these failures are there at the start, but not: t.py::new. No snapshot passed those either. Try a command that runs only them.");
}

#[test]
fn commit_delta_sets_old_failures_aside_and_runs_only_the_new_one() {
    let here = Place::with(&[&PYTHON[..], &[("a", "2\n"), (".gitignore", "__pycache__\n")]].concat());
    here.sh("echo 2 > z; touch n1 n2 n3");
    here.ok(&["commit-delta", "--json", "../out", "python3", "-m", "unittest"]);
    let report: Value = serde_json::from_str(&here.read("../out")).unwrap();
    assert_eq!(
        (report["minimal"].as_array().unwrap().len(), &report["minimal"][0]["path"]),
        (1, &json!("z"))
    );
    assert_eq!(here.read("../ran").matches('m').count(), 2);
}

#[test]
fn bayesect_narrows_only_when_asked() {
    let here = Place::with(&PYTHON);
    here.sh("for n in 1 2 3 4 5 6; do echo $n > n; test $n != 2 || echo 2 > z; git add -A; git commit -qm $n; done");
    for flags in [&[][..], &["--narrow"]] {
        here.write("../ran", "");
        here.ok(&["git-bayesect", "start", "--old", "main~6"]);
        let status =
            here.json(&[&["git-bayesect", "run", "--json"], flags, &["python3", "-m", "unittest"]].concat());
        assert_eq!(status["likeliest"]["commits"][0], here.sh("git rev-parse main~4").trim());
        let ran = here.read("../ran");
        assert_eq!(ran.matches('m').count() < ran.matches('z').count(), !flags.is_empty(), "{ran}");
    }
}

/// An agent runs the tests, makes twelve steps of which the ninth is guilty, and runs them again.
fn red_session(files: &[(&str, &str)]) -> Place {
    let here = Place::with(&[&PYTHON[..], files, &[(".gitignore", "__pycache__\n")]].concat());
    here.start_session();
    for step in 1..=12 {
        match step {
            8 | 12 => here.shell_call(&step.to_string(), &format!("{UNITTEST} 2>&1 | tail -n 50")),
            9 => here.shell_call("9", "echo 2 > z"),
            _ => here.shell_call(&step.to_string(), &format!("touch n{step}")),
        }
    }
    here.write("../ran", "");
    here
}

#[test]
fn the_agents_own_test_runs_are_listed_and_save_the_first_whole_run() {
    let here = red_session(&[]);
    let listed = here.json(&["agentbisect", "steps", "--json"]);
    let summary =
        |run: &Value| json!([run["step"], run["command"], run["status"], run["passed"], run["failed"]]);
    assert_eq!(
        Vec::from_iter(listed["test_runs"].as_array().unwrap().iter().map(summary)),
        [json!([8, UNITTEST, "passed", 3, 0]), json!([12, UNITTEST, "failed", 2, 1])]
    );
    let ran = here.run(&["agentbisect", "find", "--last", "--json", "--deterministic"]);
    assert_eq!(ran.stderr, format!("The agent's last failing test run: {UNITTEST}\n"));
    let found: Value = serde_json::from_str(&ran.exits(0)).unwrap();
    assert_eq!((gist(&found).as_str(), whole_runs(&found)), ("CONFIRMED 9", 1));
    assert_eq!(here.read("../ran").matches('m').count(), 1);
    // After the two ends, the bisection starts where the agent saw the test pass.
    assert!(runs(&found)[2]["step"].as_u64().unwrap() >= 7, "{found:#}");
    insta::assert_snapshot!(here.shown(&["agentbisect", "find"]), @r#"
    --- stderr
    agentbisect: error: no test command was given
    hint: give one, as in `agentcov find "pytest -q"`, or use --last
    --- exit 2
    "#);
}

#[test]
fn a_failure_that_the_agent_did_not_see_is_still_traced() {
    let here = red_session(&[]);
    here.shell_call("13", "echo 2 > a");
    let found = find(&here, &[UNITTEST, "--deterministic"]);
    assert_eq!(gist(&found), "CONFIRMED 9 13");
}

#[test]
fn an_earlier_search_says_where_to_look_but_is_not_believed() {
    let steps: Vec<String> = (1..=24).map(|step| format!("touch n{step}")).collect();
    let here = session(&[], &Vec::from_iter(steps.iter().map(String::as_str)));
    let search = |guilty: u32| {
        here.write("../guilty", format!("n{guilty}"));
        let found = find(&here, &["! test -e $(cat ~/guilty)", "--deterministic"]);
        assert_eq!(gist(&found), format!("CONFIRMED {guilty}"));
        runs(&found).iter().filter(|run| run["purpose"] == "search").count()
    };
    let (first, again) = (search(17), search(17));
    assert!(first >= 6 && again == 4, "{first}, then {again}");
    search(5);
}

#[test]
fn a_pass_that_the_agent_saw_rules_out_a_broken_baseline() {
    let test = "import os, unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertFalse(os.path.exists(os.path.expanduser('~/changed')))\n";
    let here = Place::with(&[("test_t.py", test), (".gitignore", "__pycache__\n")]);
    here.start_session();
    here.shell_call("1", UNITTEST);
    here.shell_call("2", "touch n");
    here.write("../changed", "");
    let found = find(&here, &[UNITTEST, "--deterministic"]);
    assert_eq!(gist(&found), "INCONCLUSIVE");
    assert!(notes(&found).starts_with("The agent saw this pass on the files of step 0"), "{}", notes(&found));
}

#[test]
fn renaming_a_file_is_not_blamed_for_its_old_finding() {
    let here =
        session(&[("old.py", "bad\n"), ("other.py", "")], &["mv old.py moved.py", "echo worse > other.py"]);
    let checker = r"! grep -n . *.py | sed -E 's/:([a-z]+)$/: error: \1  [misc]/' | grep .";
    let found = find(&here, &[checker, "--deterministic"]);
    assert_eq!(
        (gist(&found).as_str(), &found["unexplained"]),
        ("CONFIRMED 2", &json!(["moved.py: bad [misc]"]))
    );
}
