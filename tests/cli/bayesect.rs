//! `git bayesect` on histories of every shape.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Place, Ran};

const TEST: &str = "exit $(cat value)";

/// Commits `c0` to `c31`, each tagged, in which the file `value` holds the test's exit code.
fn history_in(format: &str, value: impl Fn(usize) -> u8) -> Place {
    let place = Place::new();
    let file = |name: &str, text: String| format!("M 644 inline {name}\ndata {}\n{text}\n", text.len());
    let commit = |n: usize| {
        let head =
            format!("commit refs/heads/main\ncommitter dev <dev@example.com> {n} +0000\ndata <<.\nc{n}\n.\n");
        let files = file("value", value(n).to_string()) + &file(&format!("notes/{n}"), n.to_string());
        format!("{head}{files}reset refs/tags/c{n}\nfrom refs/heads/main\n\n")
    };
    place.write("../stream", (0..32).map(commit).collect::<String>());
    place.sh(&format!(
        "git init -q --object-format={format}; git fast-import --quiet < ../stream; git reset -q --hard"
    ));
    place
}

fn started(value: impl Fn(usize) -> u8) -> Place {
    let place = history_in("sha1", value);
    place.sh("git bayesect start --old c0");
    place
}

fn broken_at(guilty: usize) -> Place {
    started(|n| u8::from(n >= guilty))
}

fn run(place: &Place, flags: &[&str], script: &str) -> Ran {
    place.run(&[&["git", "bayesect", "run"], flags, &["sh", "-c", script]].concat())
}

fn id(place: &Place, revision: &str) -> String {
    place.sh(&format!("git rev-parse '{revision}^{{commit}}'")).trim().into()
}

/// `text` with each commit's id replaced by its subject.
fn by_subject(place: &Place, text: &str) -> String {
    let commits = place.sh("git log --all --format='%H %s'");
    let named =
        |text: String, (id, subject): (&str, &str)| text.replace(id, subject).replace(&id[..10], subject);
    commits.lines().filter_map(|row| row.split_once(' ')).fold(place.stable(text), named)
}

/// The last conclusion that was printed, without the figures that depend on the order of the runs.
fn conclusion(place: &Place, printed: &str) -> String {
    let rule = format!("{}\n", "=".repeat(80));
    let is_conclusion = |block: &&str| block.starts_with("Bisection ") || block.starts_with("No change");
    let block = by_subject(
        place,
        printed.rsplit(&rule).find(is_conclusion).unwrap().split("Entropy").next().unwrap(),
    );
    regex::Regex::new(r"[0-9.]+%|[0-9]+( observations| of them)").unwrap().replace_all(&block, "N$1").into()
}

/// What went to standard error, and the exit code.
fn complaint(place: &Place, words: &[&str]) -> String {
    let ran = place.run(&[&["git", "bayesect"], words].concat());
    by_subject(place, &place.show(Ran { stdout: String::new(), ..ran }))
}

#[track_caller]
fn converges(place: &Place, flags: &[&str], script: &str, guilty: &str) -> String {
    let printed = conclusion(place, &run(place, flags, script).exits(0));
    let expected = format!("Bisection converged to {} (N) after N observations", id(place, guilty));
    assert_eq!(printed.lines().next().unwrap(), by_subject(place, &expected));
    printed
}

fn status(place: &Place) -> Value {
    place.json(&["git_bayesect", "status", "--json"])
}

fn state(place: &Place) -> Value {
    serde_json::from_str(&place.read(".git/BAYESECT_STATE")).unwrap()
}

#[test]
fn a_steady_test_takes_few_runs_and_leaves_the_user_on_their_branch() {
    let place = broken_at(20);
    assert_eq!(place.sh("git branch --show-current"), "");
    assert_snapshot!(converges(&place, &["--"], TEST, "c20"), @r"
    Bisection converged to c20 (N) after N observations
    Observed subsequent failure rate is N, prior failure rate is N
    The failure rate rose: broken by c20
    ");
    assert!(status(&place)["observations"].as_u64().unwrap() <= 10);
    assert_eq!(place.sh("git branch --show-current; git status --short --ignored"), "main\n");
}

#[test]
fn git_in_the_test_sees_the_commit_being_tested() {
    let script = "test -z \"$(git status --short)\" || exit 125; test $(git rev-list --count HEAD) -le 13";
    converges(&started(|_| 0), &[], script, "c13");
}

#[test]
fn a_fall_is_called_a_fix() {
    assert_snapshot!(converges(&started(|n| u8::from(n < 20)), &[], TEST, "c20"), @r"
    Bisection converged to c20 (N) after N observations
    Observed subsequent failure rate is N, prior failure rate is N
    The failure rate fell: fixed by c20
    ");
}

#[test]
fn a_flaky_test_is_bisected_with_several_jobs() {
    let place = broken_at(9);
    // Every second run of a bad commit passes.
    let script = "runs=$HOME/runs-$(ls notes | wc -l | tr -d ' '); n=1; until mkdir $runs-$n 2>&-; do n=$((n + 1)); done
        exit $(($(cat value) * (n % 2)))";
    converges(&place, &["--jobs", "2"], script, "c9");
}

#[test]
fn manual_observations_converge_and_reset_returns_to_the_branch() {
    let place = broken_at(7);
    let printed = place.sh("for n in 1 2 3 4 5 6 7 8 9 10 11; do
        if test $(cat value) = 0; then git bayesect success; else git bayesect fail; fi; done");
    assert_snapshot!(conclusion(&place, &printed), @r"
    Bisection converged to c7 (N) after N observations
    Observed subsequent failure rate is N, prior failure rate is N
    The failure rate rose: broken by c7
    ");
    assert!(
        place
            .sh("git bayesect status")
            .lines()
            .any(|row| row.contains(&"█".repeat(20)) && row.ends_with(" c7"))
    );
    assert_eq!(
        place.sh("git bayesect reset; git branch --show-current; ls .git | grep BAYESECT || true"),
        "Returned to main\nmain\n"
    );
    assert_snapshot!(complaint(&place, &["status"]), @r"
    --- stderr
    ERROR: no bisection is in progress
    hint: begin with `git bayesect start --old REV`
    --- exit 1
    ");
}

#[test]
fn the_state_file_has_its_usual_keys_and_the_log_replays() {
    let place = broken_at(7);
    place.sh("git bayesect prior --commit c3 --weight 2.5; git bayesect beta-priors --alpha-new 2
        git bayesect skip --commit c4; git bayesect fail --commit c9; git bayesect pass; git bayesect undo");
    let expected = json!({
        "version": 2, "old_sha": id(&place, "c0"), "new_sha": id(&place, "c31"),
        "beta_priors": {"alpha_new": 2.0, "beta_new": 0.5, "alpha_old": 0.5, "beta_old": 0.5},
        "priors": {id(&place, "c3"): 2.5}, "results": [[id(&place, "c4"), "skip"], [id(&place, "c9"), "fail"]],
    });
    assert_eq!(state(&place), expected);
    place.sh("git bayesect log > ../log; git bayesect reset; sh -e ../log");
    assert_eq!(state(&place), expected);
}

#[test]
fn untestable_commits_are_skipped() {
    let skipping = |guilty| started(move |n| if (8..20).contains(&n) { 125 } else { u8::from(n >= guilty) });
    converges(&skipping(24), &[], TEST, "c24");
    let place = skipping(12);
    let printed = run(&place, &[], TEST).exits(0);
    assert_snapshot!(conclusion(&place, &printed), @r"
    Bisection narrowed to 13 commits (N) after N observations; skipped commits prevent narrowing it further
    Observed subsequent failure rate is N, prior failure rate is N
    The failure rate rose: broken by one of
      c20 c20
      c19 c19
      c18 c18
      c17 c17
      c16 c16
      c15 c15
      c14 c14
      c13 c13
      c12 c12
      c11 c11
      c10 c10
      c9 c9
      c8 c8
    ");
}

#[test]
fn a_skipped_commit_is_not_checked_out_again() {
    let place = broken_at(7);
    let seen = place
        .sh("for n in 1 2 3 4 5 6; do git rev-parse HEAD; git bayesect skip > /dev/null; done | sort -u");
    assert_eq!(seen.lines().count(), 6);
}

#[test]
fn a_test_that_behaves_the_same_everywhere_names_no_commit() {
    for script in ["true", "false", "echo >> $HOME/runs; test $(($(wc -l < $HOME/runs) * 7 % 11)) -gt 3"] {
        let place = broken_at(7);
        let printed = conclusion(&place, &run(&place, &[], script).exits(1));
        insta::allow_duplicates! { assert_snapshot!(printed, @r"
        No change found (N) after N observations
        The test failed N of them, equally often on old and new commits; try an earlier --old
        "); }
    }
}

#[test]
fn a_command_that_cannot_run_is_an_error_unless_only_old_commits_lack_it() {
    let place = broken_at(20);
    assert_snapshot!(complaint(&place, &["run", "no-such-program"]), @r"
    --- stderr
    ERROR: cannot run `no-such-program` on the new commit (exit 127): no-such-program: No such file or directory (os error 2)
    hint: check the command; if that is the failure you are looking for, add `|| exit 1` in a shell
    --- exit 1
    ");
    assert_eq!(state(&place)["results"], json!([]));
    converges(&place, &[], &format!("test -e notes/18 || exit 127; {TEST}"), "c20");
}

#[test]
fn a_timeout_is_the_failure_only_if_the_new_commit_has_no_other() {
    let plain = "git bayesect beta_priors --alpha-new 1 --beta-new 0 --alpha-old 0 --beta-old 1";
    for script in [
        "test $(cat value) = 0 || sleep 600",
        "test $(ls notes | wc -l) -ne 17 || sleep 600; exit $(cat value)",
    ] {
        let place = broken_at(31);
        place.sh(plain);
        converges(&place, &["--timeout", "1.5"], script, "c31");
    }
}

/// `side~2` breaks the test, and is merged into `main` as `main~`.
fn merged() -> Place {
    let place = Place::with(&[("value", "0")]);
    place.sh("save() { git add .; git commit -qm $1; }; git tag old; git switch -qc side
        for n in 0 1 2 3 4 5; do echo $((n >= 3)) > value; echo $n > side$n; save s$n; done
        git switch -q main; for n in 1 2 3; do echo $n > trunk; save m$n; done
        git merge -q --no-ff -m merge side; echo 4 > trunk; save m4");
    place
}

#[test]
fn a_commit_inside_a_merged_branch_is_found_from_either_side() {
    let place = merged();
    for old in ["old", "side~4", "main~2"] {
        place.sh(&format!("git bayesect start --old {old}"));
        converges(&place, &[], TEST, "side~2");
    }
}

#[test]
fn an_old_commit_that_is_no_ancestor_gives_way_to_the_merge_base() {
    let place = merged();
    assert_snapshot!(complaint(&place, &["start", "--old", "main~2", "--new", "side"]), @r"
    --- stderr
    warning: main~2 is not an ancestor of side: starting at their merge base start
    ");
    assert_eq!(state(&place)["old_sha"], id(&place, "old"));
    assert_snapshot!(complaint(&place, &["start", "--old", "main", "--new", "old"]), @r"
    --- stderr
    ERROR: old has no commit that main lacks
    hint: --old must be the earlier of the two
    --- exit 1
    ");
}

#[test]
fn annotated_tags_and_sha256_repositories_work() {
    let place = history_in("sha256", |n| u8::from(n >= 12));
    place.sh("git tag -am v v1 c0; git tag -am v v2 c30; git bayesect start --old v1 --new v2");
    converges(&place, &[], TEST, "c12");
}

#[test]
fn uncommitted_work_is_never_in_the_way_of_a_run_nor_lost() {
    let place = history_in("sha1", |n| u8::from(n >= 25));
    place.write("value", "0");
    place.write("notes/new.sh", TEST);
    let before = place.contents();
    assert!(place.run(&["git", "bayesect", "start", "--old", "c0"]).stderr.contains("would be overwritten"));
    let ran = place.run(&["git", "bayesect", "fail"]);
    assert!(
        ran.code == 1 && ran.stderr.contains("nothing was recorded") && state(&place)["results"] == json!([])
    );
    converges(&place, &[], "sh notes/new.sh", "c25");
    assert_eq!(place.contents(), before);
}

#[test]
fn every_observation_outlives_a_signal_and_a_run_goes_on_from_there() {
    for (signal, code) in [("INT", 130), ("KILL", -1)] {
        let place = broken_at(20);
        let script = format!(
            "echo >> $HOME/runs; test $(wc -l < $HOME/runs) -ne 4 || {{ kill -s {signal} $PPID; sleep 600; }}; {TEST}"
        );
        place.run(&["git-bayesect", "run", "sh", "-c", &script]).exits(code);
        assert_eq!(place.sh("git branch --show-current; git status --short"), "main\n");
        assert_eq!(status(&place)["observations"], 3);
        run(&place, &["--max-runs", "2"], TEST).exits(1);
        assert_eq!(status(&place)["observations"], 5);
        converges(&place, &[], TEST, "c20");
    }
}

#[test]
fn certain_priors_give_plain_bisection_and_impossible_ones_are_refused() {
    let place = broken_at(20);
    place.sh("git bayesect beta_priors --alpha-new 1 --beta-new 0 --alpha-old 0 --beta-old 1");
    converges(&place, &[], TEST, "c20");
    assert_eq!(status(&place)["observations"], 5);
    let before = state(&place);
    for words in [
        "beta_priors --alpha-new 0",
        "beta_priors --beta-old -1",
        "prior --commit c1 --weight -1",
        "prior --commit c1 --weight nan",
    ] {
        place.run(&["sh", "-c", &format!("git bayesect {words}")]).exits(1);
    }
    assert_eq!(state(&place), before);
}

#[test]
fn priors_come_from_callbacks_globs_and_patterns_over_the_range_alone() {
    let place = merged();
    let weighed = |words: &str| {
        place.sh(&format!("git bayesect start --old side~4; git bayesect {words}"));
        let rows = status(&place)["commits"].as_array().unwrap().clone();
        let heavy = rows
            .iter()
            .filter(|row| row["weight"] == 10.0)
            .map(|row| row["subject"].as_str().unwrap().to_owned());
        (heavy.collect::<Vec<_>>(), state(&place)["priors"].as_object().unwrap().len())
    };
    for words in [
        "priors_from_filenames --filenames-callback 'return 10 if any(\"side4\" in f for f in filenames)'",
        "priors_from_filenames --filenames-callback 'print(1)\nif \"side4\" in filenames:\n  return 10'",
        "priors-from-filenames --glob 'side[04]'",
        "priors_from_text --text-callback 'return 10 if \"b/side4\" in text else None'",
        "priors_from_text --pattern 'b/side[04]'",
    ] {
        assert_eq!(weighed(words), (vec!["merge".into(), "s4".into()], 2), "{words}");
    }
    assert_snapshot!(complaint(&place, &["priors_from_text", "--text-callback", "return 1 / 0"]), @r"
    --- stderr
    ERROR: the text callback failed: ZeroDivisionError: division by zero
    --- exit 1
    ");
}

#[test]
fn odds_on_a_commit_become_its_weight() {
    let place = broken_at(20);
    assert!(place.sh("git bayesect prior --commit c5 --alpha 9 --beta 1").ends_with("to 270.0\n"));
}

#[test]
fn an_observation_outside_the_range_is_warned_of() {
    let place = history_in("sha1", |_| 0);
    place.sh("git bayesect start --old c10");
    assert_snapshot!(complaint(&place, &["fail", "--commit", "c3"]), @r"
    --- stderr
    warning: c3 is outside c10..c31, so it is ignored
    ");
    assert_eq!(status(&place)["observations"], 0);
}
