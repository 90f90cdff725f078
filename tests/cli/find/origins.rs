//! `find` names whoever wrote the guilty lines, however they reached this worktree.

use std::path::Path;

use serde_json::{Value, json};

use super::{answer, find, gist};
use crate::support::{Place, numbered};

const TEST: &str = "sh check";
const GOOD: &str = "    total = goods + shipping\n";
const BAD: &str = "    total = goods - shipping\n";
const COMMIT: &str = "git add -A && git commit -qm work";
const AS_COLLEAGUE: &str = "git -c user.name=colleague commit -qam";

fn prices() -> String {
    format!("{}\n\ndef total(goods, shipping):\n{GOOD}    return total\n", numbered("rate", 8))
}

fn shop() -> Place {
    let check = "cat *.py | grep -q 'goods *+ *shipping' || { echo 'AssertionError: wrong total'; exit 1; }";
    Place::with(&[("prices.py", &prices()), ("check", check)])
}

/// One Claude Code session in one folder.
struct Agent<'a> {
    place: &'a Place,
    session: &'a str,
    folder: &'a Path,
}

impl<'a> Agent<'a> {
    fn at(place: &'a Place, session: &'a str, folder: &'a Path) -> Self {
        let agent = Self { place, session, folder };
        agent.fire("SessionStart", json!({}));
        agent.fire("UserPromptSubmit", json!({"prompt": format!("The task of {session}")}));
        agent
    }

    fn new(place: &'a Place, session: &'a str) -> Self {
        Self::at(place, session, &place.root)
    }

    fn fire(&self, event: &str, mut payload: Value) {
        (payload["session_id"], payload["cwd"]) = (self.session.into(), json!(self.folder));
        self.place.fire("claude", event, payload);
    }

    fn call(&self, id: &str, tool: &str, input: Value, work: impl FnOnce()) -> &Self {
        let call = json!({"tool_name": tool, "tool_use_id": id, "tool_input": input, "tool_response": {}});
        self.fire("PreToolUse", call.clone());
        work();
        self.fire("PostToolUse", call);
        self
    }

    fn edit(&self, id: &str, file: &str, old: &str, new: &str) -> &Self {
        let path = self.folder.join(file);
        let input = json!({"file_path": path, "old_string": old, "new_string": new});
        self.call(id, "Edit", input, || self.place.write(&path, self.place.read(&path).replacen(old, new, 1)))
    }

    fn run(&self, id: &str, command: &str) -> &Self {
        let in_folder = format!("cd '{}'; {command}", self.folder.display());
        self.call(id, "Bash", json!({"command": command}), || drop(self.place.sh(&in_folder)))
    }
}

/// The classification, the origin, the call or kind of `culprit.step`, and that of `arrived_by`.
fn blamed(place: &Place) -> String {
    let found = find(place, &[TEST]);
    let culprit = &found["culprit"];
    let call =
        |step: &Value| step["tool_use_id"].as_str().or(step["kind"].as_str()).unwrap_or("-").to_owned();
    let origin = &culprit["origin"];
    let origin = origin["commit"]["subject"].as_str().or(origin["kind"].as_str()).unwrap_or("-");
    let gist = gist(&found);
    let classification = gist.split(' ').next().unwrap();
    format!(
        "{classification} {origin}, {}, arrived by {}",
        call(&culprit["step"]),
        call(&culprit["arrived_by"])
    )
}

#[test]
fn a_visit_to_another_branch_is_not_blamed() {
    for leaves_a_file in [false, true] {
        let place = shop();
        place.sh("git checkout -qb feature");
        Agent::new(&place, "mon")
            .run("note", "touch a")
            .edit("bug", "prices.py", GOOD, BAD)
            .run("commit", COMMIT);
        place.sh("git checkout -q main");
        let hotfix = Agent::new(&place, "tue");
        hotfix.run("hot", &format!("touch h && {COMMIT}"));
        if leaves_a_file {
            hotfix.run("stray", "touch stray");
        }
        place.sh("git checkout -q feature");
        Agent::new(&place, "wed").run("more", "touch c");
        let blamed = blamed(&place);
        let arrival = if leaves_a_file { "outside" } else { "-" };
        assert_eq!(blamed, format!("CONFIRMED step, bug, arrived by {arrival}"));
    }
}

#[test]
fn a_parallel_sessions_edit_is_not_an_outside_change() {
    let place = shop();
    let (alpha, beta) = (Agent::new(&place, "alpha"), Agent::new(&place, "beta"));
    beta.run("one", "touch a");
    alpha.edit("bug", "prices.py", GOOD, BAD);
    beta.run("two", "touch b");
    assert_eq!(blamed(&place), "CONFIRMED step, bug, arrived by -");
}

#[test]
fn lines_merged_from_a_removed_worktree_are_traced_to_their_step_and_located_today() {
    let place = shop();
    let topic = place.home.join("topic");
    place.sh("git worktree add -q ../topic");
    Agent::at(&place, "topic", &topic)
        .edit("bug", "prices.py", GOOD, BAD)
        .run("commit", &format!("touch t && {COMMIT}"));
    Agent::new(&place, "main")
        .run("merge", "git merge -q --squash topic && git worktree remove ../topic")
        .run("rename", "git mv prices.py totals.py")
        .edit("top", "totals.py", "rate_1 ", "# Totals.\nrate_1 ");
    let shown = regex::Regex::new("topic-[0-9a-f]+")
        .unwrap()
        .replace(&answer(&place, &[TEST]), "topic-ID")
        .into_owned();
    insta::assert_snapshot!(shown, @r"
    Step 1 of session topic broke it: Edit prices.py

        totals.py:13  def total(goods, shipping):  (moved from prices.py:12)
        -     total = goods + shipping
        +     total = goods - shipping

    Failure   AssertionError: wrong total
    Prompt    The task of topic
    Worktree  topic-ID
    Arrived   by step 1: git merge -q --squash topic && git worktree remove ../topic
    Undo      Undoing these lines on the latest snapshot fixes it.

    The undo, as a patch on the files that were tested

        --- a/totals.py
        +++ b/totals.py
        @@ -10,5 +10,5 @@


         def total(goods, shipping):
        -    total = goods - shipping
        +    total = goods + shipping
             return total

    Result    CONFIRMED_FIRST_REGRESSION
              The test passes after step 0 and fails after step 1.

    Next      agentcov revert                   applies that patch, and keeps the later work
              agentcov diff 1 --session topic   shows the whole step
    ");
    place.ok(&["agentbisect", "revert"]);
    assert_eq!(place.read("totals.py"), format!("# Totals.\n{}", prices()));
}

/// Moves `total` to a file of its own, which then gains a function.
const MOVE: &str = "tail -n 3 prices.py > totals.py; head -n 8 prices.py > new; mv new prices.py; \
                    printf '\\n\\ndef feature():\\n    return 1\\n' >> totals.py";

#[test]
fn a_bug_that_arrives_together_with_a_move_is_parted_from_it() {
    for way in ["detour", "merge", "pull"] {
        let place = shop();
        let other = place.home.join("other");
        let expected = match way {
            "detour" => {
                place.sh("git checkout -qb feature");
                Agent::new(&place, "mon")
                    .run("move", MOVE)
                    .edit("bug", "totals.py", GOOD, BAD)
                    .run("commit", COMMIT);
                place.sh("git checkout -q main");
                Agent::new(&place, "tue").run("stray", "touch stray").run("back", "git checkout -q feature");
                "CONFIRMED step, bug, arrived by back"
            }
            "merge" => {
                place.sh("git worktree add -q ../other");
                Agent::at(&place, "topic", &other)
                    .edit("bug", "prices.py", GOOD, BAD)
                    .run("move", MOVE)
                    .run("commit", COMMIT);
                Agent::new(&place, "main").run("merge", "git merge -q --squash other");
                "CONFIRMED step, bug, arrived by merge"
            }
            _ => {
                place.sh("git clone -q . ../other");
                place.write("../other/prices.py", prices().replace(GOOD, BAD));
                place.sh(&format!(
                    "cd ../other; {AS_COLLEAGUE} Tidy; {MOVE}; git add -A; {AS_COLLEAGUE} Move"
                ));
                Agent::new(&place, "main").run("pull", "git pull -q ../other main");
                "CONFIRMED Tidy, pull, arrived by pull"
            }
        };
        assert_eq!(blamed(&place), expected);
        let broken = place.read("totals.py");
        place.ok(&["agentbisect", "revert"]);
        assert_eq!(place.read("totals.py"), broken.replace(BAD, GOOD), "{way}");
    }
}

#[test]
fn a_colleagues_commit_is_named_with_the_pull_that_brought_it() {
    for bad in [BAD, ""] {
        let place = shop();
        place.sh("git clone -q . ../theirs");
        place.write("../theirs/prices.py", prices().replace(GOOD, bad));
        place.sh(&format!(
            "cd ../theirs; {AS_COLLEAGUE} 'Tidy totals'; touch x; git add x; {AS_COLLEAGUE} Other"
        ));
        Agent::new(&place, "s")
            .run("own", "touch a")
            .run("pull", "git pull -q ../theirs main")
            .run("more", "touch b");
        assert_eq!(blamed(&place), "CONFIRMED Tidy totals, pull, arrived by pull");
    }
}

#[test]
fn the_search_goes_on_into_commits_when_the_record_runs_out() {
    let place = shop();
    place.sh(&format!("touch 1 && {COMMIT} && git checkout -qb theirs"));
    place.write("prices.py", prices().replace(GOOD, BAD));
    place.sh(&format!(
        "{AS_COLLEAGUE} 'Tidy totals' && git checkout -q main && git merge -q --no-ff -m Merge theirs"
    ));
    place.sh(&format!("for n in 2 3 4 5 6; do touch $n && {COMMIT}; done"));
    Agent::new(&place, "s").run("own", "touch a");
    let id = place.sh("git rev-parse --short=8 theirs");
    insta::assert_snapshot!(answer(&place, &[TEST]).replace(id.trim(), "ID"), @r"
    Commit ID by colleague broke it: Tidy totals

        prices.py:12  def total(goods, shipping):
        -     total = goods + shipping
        +     total = goods - shipping

    Failure   AssertionError: wrong total
    Undo      Undoing these lines on the latest snapshot fixes it.

    The undo, as a patch on the files that were tested

        --- a/prices.py
        +++ b/prices.py
        @@ -9,5 +9,5 @@


         def total(goods, shipping):
        -    total = goods - shipping
        +    total = goods + shipping
             return total

    Result    CONFIRMED_FIRST_REGRESSION

    Next      agentcov revert     applies that patch, and keeps the later work
              git show ID   shows the whole commit
    ");
    place.ok(&["agentbisect", "revert"]);
    assert_eq!(place.read("prices.py"), prices());
}

#[test]
fn a_new_worktree_that_begins_broken_names_the_step_that_broke_its_branch() {
    let mut place = shop();
    Agent::new(&place, "first").edit("bug", "prices.py", GOOD, BAD).run("commit", COMMIT);
    place.sh("git worktree add -q ../topic");
    let topic = place.home.join("topic");
    let main = std::mem::replace(&mut place.root, topic);
    Agent::new(&place, "second").run("own", "touch a");
    assert_eq!(blamed(&place), "CONFIRMED step, bug, arrived by -");
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "1", "--session", "first"]), @r"
    --- stderr
    agentbisect: error: step 1 has the files of another worktree, main
    hint: run this there, or add `--into DIR`; --force puts them here
    --- exit 2
    ");
    place.root = main;
    insta::assert_snapshot!(place.shown(&["agentbisect", "revert"]), @r#"
    --- stderr
    agentbisect: error: no search has been made
    hint: run `agentcov find "TEST COMMAND"` first, or name a step
    --- exit 2
    "#);
}

#[test]
fn a_change_from_before_the_record_is_nobodys_step() {
    let place = shop();
    place.write("prices.py", prices().replace(GOOD, BAD));
    Agent::new(&place, "s").run("own", "touch a");
    assert_eq!(blamed(&place), "CONFIRMED outside, start, arrived by -");
    assert_eq!(gist(&find(&place, &[TEST, "--good", "0"])), "BROKEN");
}

#[test]
fn a_test_that_was_committed_failing_is_a_broken_baseline() {
    let place = shop();
    place.write("tests/new", "echo 'AssertionError: not written yet'; exit 1");
    place.sh(COMMIT);
    Agent::new(&place, "s").run("own", "touch a");
    assert_eq!(
        gist(&find(&place, &["for t in $(ls tests/* 2> /dev/null); do sh $t || exit; done"])),
        "BROKEN"
    );
}

#[test]
fn certainty_belongs_to_the_guilty_change_and_not_to_the_whole_state() {
    let place = shop();
    Agent::new(&place, "s").run("one", "touch a").edit("bug", "prices.py", GOOD, BAD).run("two", "touch b");
    place.steps();
    place.sql("UPDATE steps SET state = 'inferred' WHERE number IN (1, 2)");
    let exact = find(&place, &[TEST]);
    assert_eq!((gist(&exact).as_str(), &exact["range"]), ("CONFIRMED 2", &Value::Null));

    place.sql("UPDATE changes SET cause = 'guess' WHERE path = 'prices.py'");
    let guessed = find(&place, &[TEST]);
    assert_eq!(
        (gist(&guessed).as_str(), &guessed["culprit"]["origin"]["kind"]),
        ("PROBABLE 2", &json!("unknown"))
    );
    assert_eq!([&guessed["range"]["first"]["number"], &guessed["range"]["last"]["number"]], [1, 3]);
    assert!(guessed["confidence"].as_f64().unwrap() < 0.8 && exact["confidence"].as_f64().unwrap() > 0.95);
}

#[test]
fn a_step_that_cannot_be_tested_is_not_said_to_fail() {
    let place = shop();
    Agent::new(&place, "s")
        .run("one", "touch half")
        .run("two", "touch a")
        .edit("bug", "prices.py", GOOD, BAD)
        .run("four", "rm half")
        .run("five", "touch b");
    let shown = answer(&place, &[&format!("test -e half && exit 125; {TEST}")]);
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    assert!(shown.contains("Step 3 broke it") && !shown.contains("and fails after"), "{shown}");
    assert!(shown.contains("first seen to fail after step 4."), "{shown}");
}

#[test]
fn with_no_state_that_can_be_tested_the_difference_from_the_commit_is_reduced() {
    let place = shop();
    place.write("half", "");
    let agent = Agent::new(&place, "s");
    agent
        .run("one", "touch a")
        .run("bug", "sed -i.old 's/ + / - /' prices.py; rm prices.py.old")
        .run("two", "rm half");
    assert_eq!(gist(&find(&place, &[&format!("! test -e [h]alf || exit 125; {TEST}")])), "PROBABLE 2");
}

#[test]
fn a_guessed_start_that_fails_is_no_proof_of_a_broken_baseline() {
    for (is_committed, expected) in [(false, "INCONCLUSIVE"), (true, "BROKEN")] {
        let place = if is_committed { Place::with(&[("a", "bug\n")]) } else { Place::new() };
        place.write("a", "bug\n");
        place.sh("agentbisect snapshot; touch b; agentbisect snapshot");
        place.sql("UPDATE steps SET state = 'inferred'");
        assert_eq!(gist(&find(&place, &["! grep -q bug [a]"])), expected);
    }
}
