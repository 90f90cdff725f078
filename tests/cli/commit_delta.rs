//! `commit-delta` on dirty trees of every kind.

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{Place, numbered};

const GOOD: &str = "def tax(n):\n    return n + 1\n";
const BAD: &str = "def tax(n):\n    return n - 1\n";
const CHECK: &str = "from calc import tax\nassert tax(2) == 3, 'wrong tax'\n";
const GREP: &str = "grep -q ok z";

/// `z` holds `ok`, and there is one harmless change.
fn project(files: &[(&str, &str)]) -> Place {
    let usual = [(".gitignore", "__pycache__/\n.venv/\ndeps/\n"), ("noise", "1\n"), ("z", "ok\n")];
    let place = Place::with(&[&usual, files].concat());
    place.write("noise", "2\n");
    place
}

fn with_bug(files: &[(&str, &str)]) -> Place {
    let place = project(files);
    place.write("z", "bad\n");
    place
}

/// Twenty changed files, of which `f13` has the word `bug`.
fn with_many_changes() -> Place {
    let place = project(&[]);
    (0..20).for_each(|n| {
        place.write(format!("f{n:02}"), if n == 13 { "bug\n".into() } else { format!("{n}\n") })
    });
    place
}

/// The report, after checking that nothing of the user's changed and nothing was left.
#[track_caller]
fn reduce(place: &Place, flags: &[&str], script: &str) -> Value {
    let before = (place.contents(), place.sh("find .git -type f | sort | xargs cksum"));
    let files = ["commit-delta", "-o", "../r.patch", "--json", "../r.json"];
    place.ok(&[&files, flags, &["--", "sh", "-c", script]].concat());
    assert_eq!((place.contents(), place.sh("find .git -type f | sort | xargs cksum")), before);
    assert_eq!(place.sh("ls -A . .. | grep -e agentcov -e commit-delta || true"), "");
    serde_json::from_str(&place.read("../r.json")).unwrap()
}

/// The printed report up to its counts of trials, which depend on the order of the search.
fn without_counts(printed: &str) -> &str {
    printed.split_once("\nTrials: ").unwrap().0
}

fn kept(report: &Value) -> Vec<&str> {
    report["minimal"].as_array().unwrap().iter().map(|hunk| hunk["id"].as_str().unwrap()).collect()
}

#[track_caller]
fn blames(place: &Place, script: &str, ids: &[&str]) {
    assert_eq!(kept(&reduce(place, &[], script)), ids);
}

#[test]
fn the_report_log_and_json_tell_of_every_trial() {
    let place = with_bug(&[("y", "ok\n")]);
    place.write("y", "bad\n");
    let script = "echo >> $HOME/runs; grep -q ok y z";
    let flags = ["commit-delta", "-v", "--log", "../log", "--json", "../json", "sh", "-c", script];
    let ran = place.run(&flags);
    let report: Value = serde_json::from_str(&place.read("../json")).unwrap();
    let (runs, stats) = (place.read("../runs").len(), &report["stats"]);
    assert_eq!((&stats["trials"], &stats["cache_hits"]), (&(runs + 2).into(), &2.into()));
    assert_eq!([&report["trials"][0]["label"], &report["trials"][1]["label"]], ["HEAD", "working-tree"]);
    assert_eq!(report["witnesses"][1]["removed_id"], "z#1");
    assert_eq!((ran.stderr.lines().count(), place.read("../log").lines().count()), (runs, runs + 4));
    assert_snapshot!(without_counts(&ran.exits(0)), @r"
    Minimal failure-inducing change set:

    y
      hunk 1
        -ok
        +bad

    z
      hunk 1
        -ok
        +bad

    Full working tree: FAIL  3 files, 3 hunks, 6 changed lines
    Reduced patch:     FAIL  2 files, 2 hunks, 4 changed lines
    Reduction:         3 -> 2 hunks (33% fewer), 6 -> 4 lines

    Removing any remaining hunk:
      without y#1: PASS
      without z#1: PASS
      1-minimal: yes
    ");
}

#[test]
fn what_cannot_be_reduced_is_refused_with_its_cause() {
    let refusal = |place: &Place, script| place.shown(&["commit-delta", "sh", "-c", script]);
    assert_snapshot!(refusal(&Place::new(), "false"), @r"
    --- stderr
    commit-delta: ~/shop is not a git repository
    hint: run it inside one
    --- exit 2
    ");
    assert_snapshot!(refusal(&Place::with(&[]), "false"), @r"
    --- stderr
    commit-delta: working tree has no reducible changes vs HEAD
    hint: to search committed changes, name a good commit with --base
    --- exit 2
    ");
    let place = with_bug(&[]);
    assert_snapshot!(refusal(&place, "true"), @r"
    --- stderr
    commit-delta: full working tree is GOOD: the command passed 8 times, so there is nothing to reduce
    hint: give a command that fails now; changes left out by --include or --exclude are not applied
    --- exit 2
    ");
    assert_snapshot!(refusal(&place, "grep -q ok z || exit 125"), @r"
    --- stderr
    commit-delta: full working tree is UNRESOLVED: exit 125
    hint: the command must fail, and not with 125
    --- exit 2
    ");
    assert_snapshot!(refusal(&place, "echo no such module; false"), @r"
    --- stderr
    commit-delta: HEAD is not GOOD: exit 1
    hint: name a good commit with --base, or keep a file that the command needs with --pin
      | no such module
    --- exit 2
    ");
    assert_snapshot!(place.shown(&["commit-delta", "no-such-program"]), @r"
    --- stderr
    commit-delta: HEAD is not GOOD: exit 127
    hint: name a good commit with --base, or keep a file that the command needs with --pin
      | no-such-program: No such file or directory (os error 2)
    --- exit 2
    ");
}

#[test]
fn a_different_error_is_not_the_failure() {
    let gap = "\n".repeat(9);
    let place =
        project(&[("calc.py", &format!("def f():\n    pass\n{gap}{GOOD}{gap}# end\n")), ("check.py", CHECK)]);
    place.write("calc.py", format!("def f():\n    pass\nAREA = eval('P' + 'I')\n{gap}{BAD}{gap}# end\n"));
    place.write("check.py", format!("import builtins\nbuiltins.PI = 3\n{CHECK}"));
    blames(&place, "python3 check.py", &["calc.py#2"]);
    assert_eq!(kept(&reduce(&place, &["--strict-exits"], "python3 check.py")), ["calc.py#1"]);
}

#[test]
fn a_compile_error_is_not_the_failure() {
    let main = "mod a;\nmod b;\nmod z;\nfn main() { assert_eq!(z::get() + b::N, 3); }\n";
    let files =
        [("a.rs", "pub fn old() -> i32 { 1 }\n"), ("z.rs", "pub fn get() -> i32 { crate::a::old() }\n")];
    let place = project(&[files[0], files[1], ("b.rs", "pub const N: i32 = 2;\n"), ("main.rs", main)]);
    files.iter().for_each(|(name, code)| place.write(name, code.replace("old", "new")));
    place.write("b.rs", "pub const N: i32 = 5;\n");
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    blames(&place, &format!("{rustc:?} main.rs -o $HOME/main && $HOME/main"), &["b.rs#1"]);
}

#[test]
fn an_editable_install_imports_each_trial() {
    let place = project(&[("src/calc.py", GOOD), ("t.py", "import calc\n"), ("check.py", CHECK)]);
    place.sh(
        "python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo $HOME/shop/src > calc.pth",
    );
    place.write("src/calc.py", BAD);
    place.write("t.py", "import calc\nassert calc.tax(2) == 3\n");
    blames(&place, ".venv/bin/python t.py", &["src/calc.py#1", "t.py#1"]);
    blames(&place, ".venv/bin/python check.py", &["src/calc.py#1"]);
}

#[test]
fn ignored_dependencies_and_submodules_are_there() {
    let place = project(&[]);
    place.sh("git init -q ../lib; cd ../lib; echo ok > word; git add .; git commit -qm lib; cd ../shop
        git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm sub; mkdir deps; echo ok > deps/word");
    place.write("z", "bad\n");
    blames(&place, "cmp z deps/word && cmp z lib/word", &["z#1"]);
}

#[test]
fn a_new_script_that_the_command_names_is_in_every_trial() {
    let place = with_bug(&[]);
    place.sh("printf '#!/bin/sh\\ngrep -q ok z\\n' > repro.sh; chmod +x repro.sh");
    let report = reduce(&place, &[], "./repro.sh");
    assert!(kept(&report) == ["z#1"] && !place.read("../r.patch").contains("repro"));
    assert_eq!(kept(&reduce(&place, &["--include", "z"], "./repro.sh")), ["z#1"]);
}

#[test]
fn a_new_file_that_the_command_names_can_still_be_the_culprit() {
    let place = project(&[]);
    place.write("new", "poison\n");
    blames(&place, "! grep -qs poison new", &["new#1"]);
}

#[test]
fn a_new_test_that_needs_new_code_is_reduced_to_its_failure() {
    let place = project(&[]);
    place.write("calc.py", BAD);
    place.write("check.py", CHECK);
    blames(&place, "python3 check.py", &["calc.py#1"]);
}

#[test]
fn a_pinned_change_is_in_every_trial_and_not_in_the_result() {
    let place = with_bug(&[("t.sh", "true\n")]);
    place.write("t.sh", GREP);
    blames(&place, "sh t.sh", &["t.sh#1", "z#1"]);
    assert_eq!(kept(&reduce(&place, &["--pin", "t.sh"], "sh t.sh")), ["z#1"]);
}

#[test]
fn the_command_starts_in_the_callers_folder() {
    let place = with_bug(&[("sub/t.sh", "grep -q ok ../z\n")]);
    assert_snapshot!(without_counts(&place.sh("cd sub; commit-delta -o here.patch sh t.sh")), @r"
    Minimal failure-inducing change set:

    z
      hunk 1
        -ok
        +bad

    Full working tree: FAIL  2 files, 2 hunks, 4 changed lines
    Reduced patch:     FAIL  1 files, 1 hunks, 2 changed lines
    Reduction:         2 -> 1 hunks (50% fewer), 4 -> 2 lines

    Removing any remaining hunk:
      (single remaining hunk)
      1-minimal: yes
    ");
    assert!(place.read("sub/here.patch").contains("+bad"));
}

#[test]
fn unrelated_changes_of_any_kind_are_applied_exactly_and_not_blamed() {
    let place = project(&[
        ("crlf", "a\r\nb\r\n"),
        ("t.sh", "true\n"),
        ("q.sql", "a\n-- comment\nb\n"),
        ("é.txt", "\x0c\n"),
    ]);
    place.write("logo.png", b"\x89PNG\0one");
    place.write("latin", b"caf\xe9\n");
    place.write("moved", numbered("m", 9));
    place.sh("ln -s z link; git add . ':!noise'; git commit -qm more; git config diff.mnemonicPrefix true
        git mv moved renamed; echo more >> renamed; rm link; echo file > link
        printf '#!/bin/sh\\n' > helper.sh; chmod +x helper.sh; echo ./helper.sh > t.sh");
    for (name, content) in [
        ("crlf", &b"a\r\nc\r\n"[..]),
        ("q.sql", b"a\nb\n"),
        ("é.txt", b"\x0c\nx\n"),
        ("logo.png", b"\x89PNG\0two"),
        ("latin", b"caf\xe9s\n"),
        ("z", b"bad\n"),
    ] {
        place.write(name, content);
    }
    blames(&place, "cat latin; test $(wc -c < crlf) = 6 && sh t.sh && grep -q ok z", &["z#1"]);
}

#[test]
fn any_kind_of_change_can_be_the_culprit_and_its_patch_applies() {
    for (change, test, id) in [
        ("mv lines other", "test -e lines", "other#1"),
        ("chmod -x run.sh", "./run.sh", "run.sh#1"),
        ("rm run.sh", "./run.sh", "run.sh#1"),
        ("printf 'ok\\r\\n' > z", "grep -qx ok z", "z#1"),
        ("printf ok > z", "test $(wc -l < z) = 1", "z#1"),
        ("rm pkg/__init__.py", "test -e pkg/__init__.py", "pkg/__init__.py#1"),
        ("printf '\\0\\377' > blob", "test ! -e blob", "blob#1"),
        (": > empty", "test ! -e empty", "empty#1"),
        ("ln -s z link", "test ! -h link", "link#1"),
        ("printf 'caf\\351\\n' > z", GREP, "z#1"),
        ("printf '1\\n2\\nnew\\n3\\n4\\n' > lines", "test $(sed -n 3p lines) = 3", "lines#1"),
    ] {
        let place = project(&[("lines", "1\n2\n3\n4\n"), ("pkg/__init__.py", ""), ("run.sh", "#!/bin/sh\n")]);
        place.sh(&format!("chmod +x run.sh; git commit -qm mode run.sh; {change}"));
        blames(&place, test, &[id]);
        place.sh("git checkout -q noise");
        let dirty = place.contents();
        place.sh("git stash -uq; git apply ../r.patch");
        assert_eq!(place.contents(), dirty, "{change}");
    }
}

#[test]
fn filters_take_paths_folders_names_and_globs() {
    let place = project(&[(".github/a/ci.yml", "ok\n")]);
    place.write(".github/a/ci.yml", "bad\n");
    let test = "grep -q ok .github/a/ci.yml";
    for pattern in [".github", "./.github/", ".github/a/ci.yml", "ci.yml", "*.yml", "a/*.yml"] {
        assert_eq!(reduce(&place, &["--include", pattern], test)["stats"]["input_hunks"], 1, "{pattern}");
    }
    let both = place.run(&["commit-delta", "--include", ".", "--exclude", "*.yml", "sh", "-c", test]);
    assert_snapshot!(place.show(both), @r"
    --- stderr
    commit-delta: full working tree is GOOD: the command passed 8 times, so there is nothing to reduce
    hint: give a command that fails now; changes left out by --include or --exclude are not applied
    --- exit 2
    ");
}

#[test]
fn the_bug_may_be_a_type_error_or_a_hang() {
    let place = project(&[("calc.py", GOOD), ("check.py", CHECK)]);
    place.write("calc.py", GOOD.replace('1', "'1'"));
    blames(&place, "python3 check.py", &["calc.py#1"]);
    let hang = reduce(&with_bug(&[]), &["--timeout", "1.5s"], "grep -q ok z || sleep 600");
    assert_eq!(kept(&hang), ["z#1"]);
}

/// A test whose luck, from 0 to 99, is the same in every run of the suite.
fn lucky(seed: u64, place: &Place, script: &str) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    place.write("../luck", (0..2000).map(|_| format!("{}\n", random.u8(..100))).collect::<String>());
    place.write("../runs", "");
    format!("echo >> $HOME/runs; luck=$(sed -n \"$(($(wc -l < $HOME/runs)))p\" $HOME/luck); {script}")
}

#[test]
fn flakes_do_not_change_the_answer() {
    let place = with_many_changes();
    for seed in 0..3 {
        for (flags, script) in [
            (&[][..], "test $luck -ge 15 && ! grep -q bug f*"),
            (&["--confirm", "3"], "test $luck -lt 50 || ! grep -q bug f*"),
        ] {
            assert_eq!(
                kept(&reduce(&place, flags, &lucky(seed, &place, script))),
                ["f13#1"],
                "{seed}: {script}"
            );
        }
    }
}

#[test]
fn a_stray_failure_of_the_first_run_is_not_what_is_reduced() {
    let place = with_many_changes();
    let script =
        "case $(($(wc -l < $HOME/runs))) in 2|3) echo 'OSError: no network'; exit 1; esac; ! grep -q bug f*";
    blames(&place, &lucky(0, &place, script), &["f13#1"]);
}

#[test]
fn a_signal_ends_the_test_keeps_the_best_so_far_and_the_next_run_resumes() {
    let place = with_many_changes();
    let stall =
        "if test $(wc -l < $HOME/runs) -eq 6; then sleep 600 & echo $! > $HOME/child; kill $PPID; wait; fi";
    let script = lucky(0, &place, &format!("{stall}; ! grep -q bug f*"));
    let printed = place.run(&["commit-delta", "-o", "best.patch", "sh", "-c", &script]).exits(130);
    assert_snapshot!(without_counts(&printed).lines().last().unwrap(), @r"  1-minimal: no (the search ended before that was shown)");
    assert!(place.read("best.patch").contains("+bug"));
    assert!(!place.read("best.patch").contains("noise"));
    assert_eq!(place.sh("ps -o stat= -p $(cat ../child) | grep -v Z || true"), "");
    place.ok(&["commit-delta", "-o", "best.patch", "--json", "../json", "sh", "-c", &script]);
    let stats = &serde_json::from_str::<Value>(&place.read("../json")).unwrap()["stats"];
    assert_eq!([&stats["input_hunks"], &stats["output_hunks"], &stats["cache_hits"]], [21, 1, 3]);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_any_run() {
    let place = with_bug(&[]);
    assert_snapshot!(place.shown(&["commit-delta", "-o", "nodir/x.patch", "sh", "-c", "touch $HOME/ran"]), @r"
    --- stderr
    commit-delta: cannot write nodir/x.patch: No such file or directory (os error 2)
    --- exit 2
    ");
    assert!(!place.home.join("ran").exists());
}

#[test]
fn one_bad_line_is_found_in_a_large_new_file() {
    let place = project(&[("t.sh", "! grep -qs poison big.py\n")]);
    place.write("big.py", numbered("v", 401).replace("line 123 ", "poison "));
    assert_eq!(reduce(&place, &["--jobs", "3"], "sh t.sh")["stats"]["output_lines"], 1);
    assert_eq!(reduce(&place, &["--hunks-only"], "sh t.sh")["stats"]["output_lines"], 401);
}

#[test]
fn no_git_hook_fires() {
    let place = with_bug(&[]);
    place.sh("mkdir -p .git/hooks; cd .git/hooks; echo 'touch $HOME/fired' > post-checkout; chmod +x post-checkout");
    blames(&place, GREP, &["z#1"]);
    assert!(!place.home.join("fired").exists());
}

#[test]
fn committed_changes_are_searched_from_another_base() {
    let place = with_bug(&[]);
    place.sh("git commit -qam bug");
    assert_eq!(kept(&reduce(&place, &["--base", "HEAD~"], GREP)), ["z#1"]);
}

#[test]
fn revert_takes_out_only_the_culprit_and_says_how_to_bring_it_back() {
    let place = project(&[("calc.py", GOOD), ("check.py", CHECK)]);
    place.write("calc.py", format!("{BAD}# kept\n"));
    let dirty = place.contents();
    let printed = place.ok(&["commit-delta", "--revert", "python3", "check.py"]);
    assert_eq!([place.read("calc.py"), place.read("noise")], [format!("{GOOD}# kept\n"), "2\n".into()]);
    let advice = printed.lines().find_map(|line| line.split_once("bring it back: ")).unwrap().1;
    assert_eq!(advice, "agentcov revert --undo");
    place.sh(advice);
    assert_eq!(place.contents(), dirty);
}

#[test]
fn revert_spares_what_the_user_changed_during_the_search() {
    let place = with_bug(&[]);
    place.write("../edit.sh", "echo fixed by hand > $HOME/shop/z");
    let said = place.run(&["commit-delta", "--revert", "sh", "-c", "sh $HOME/edit.sh; grep -q ok z"]).error();
    assert_snapshot!(said, @r"
    commit-delta: nothing was reverted: z:1 changed again since
    hint: run commit-delta again
    ");
    assert_eq!(place.read("z"), "fixed by hand\n");
}
