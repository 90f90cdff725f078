//! One timeline for each worktree, whatever the sessions and in whatever order they are imported.

use agentcov::model::{Step, StepKind, Timestamp, WorktreeId};
use agentcov::store::Store;
use serde_json::{Value, json};

use crate::recording::tick;
use crate::support::{Place, numbered};
use crate::transcript::Transcript;

fn project() -> Place {
    Place::with(&[("a.py", &numbered("a", 20)), ("b.py", &numbered("b", 20)), ("c.py", &numbered("c", 20))])
}

fn store(place: &Place) -> Store {
    place.ok(&["agentbisect", "sessions"]);
    Store::open(&place.root.join(".agentcov/store/store.db")).unwrap()
}

/// The main worktree's timeline, after checking that each step begins where the one before ended.
#[track_caller]
pub fn steps(place: &Place) -> Vec<Step> {
    let steps = store(place).timeline(&WorktreeId::main()).unwrap();
    let trees = [None].into_iter().chain(steps.iter().map(|step| step.tree));
    steps.iter().zip(trees).for_each(|(step, previous)| assert_eq!(step.before, previous, "{step:?}"));
    steps
}

/// For each change on that timeline: the id of its call (else `outside`), the file, and the cause.
#[track_caller]
pub fn changes(place: &Place) -> Vec<String> {
    let (store, mut changes) = (store(place), Vec::new());
    for step in steps(place) {
        for change in store.changes_of(step.id).unwrap() {
            let who = step.tool_use_id.as_deref().unwrap_or("outside");
            changes.push(format!("{who}: {} {}", change.path, json!(change.cause).as_str().unwrap()));
        }
    }
    changes
}

/// Fires Claude Code's hooks around `work`.
fn live(
    place: &Place,
    session: &str,
    id: &str,
    tool: &str,
    input: Value,
    response: Value,
    work: impl FnOnce(),
) {
    let mut call = json!({"session_id": session, "tool_name": tool, "tool_use_id": id, "tool_input": input});
    place.fire("claude", "PreToolUse", call.clone());
    tick();
    work();
    call["tool_response"] = response;
    place.fire("claude", "PostToolUse", call);
    tick();
}

fn live_write(place: &Place, session: &str, id: &str, file: &str, content: &str) {
    let input = json!({"file_path": place.root.join(file), "content": content});
    live(place, session, id, "Write", input, json!({}), || place.write(file, content));
}

fn live_command(place: &Place, id: &str, command: &str, work: impl FnOnce()) {
    live(place, "s1", id, "Bash", json!({"command": command}), json!({"stdout": ""}), work);
}

fn in_background(place: &Place, id: &str, command: &str) {
    let input = json!({"command": command, "run_in_background": true});
    live(place, "s1", id, "Bash", input, json!({"stdout": "", "backgroundTaskId": id}), || {});
}

fn prompt(place: &Place, session: &str) {
    place.fire("claude", "UserPromptSubmit", json!({"session_id": session, "prompt": "go on"}));
    tick();
}

#[test]
fn sessions_that_overlap_share_a_timeline_and_each_change_is_in_one_step() {
    let place = project();
    prompt(&place, "alpha");
    prompt(&place, "beta");
    live_write(&place, "beta", "first", "a.py", "beta\n");
    live_write(&place, "alpha", "theirs", "b.py", "alpha\n");
    place.write("c.py", "by hand\n");
    prompt(&place, "beta");
    live_write(&place, "beta", "last", "b.py", "beta\n");
    assert_eq!(
        changes(&place),
        ["first: a.py edit", "theirs: b.py edit", "outside: c.py outside", "last: b.py edit"]
    );
    assert_eq!(place.changes(), ["first: a.py", "outside: c.py", "last: b.py"]);
    assert_eq!(place.sh("agentbisect diff 2 | grep ^diff"), "diff --git a/c.py b/c.py\n");
}

#[test]
fn what_a_formatter_hook_does_belongs_to_its_edit_but_a_change_after_the_turn_does_not() {
    let place = project();
    prompt(&place, "s1");
    live_write(&place, "s1", "formatted", "a.py", "x=1\n");
    place.write("a.py", "x = 1\n");
    tick();
    live_write(&place, "s1", "next", "b.py", "y = 2\n");
    place.fire("claude", "SessionStart", json!({}));
    tick();
    place.write("b.py", "y = 3\n");
    prompt(&place, "s1");
    assert_eq!(changes(&place), ["formatted: a.py edit", "next: b.py edit", "outside: b.py outside"]);
    assert!(place.ok(&["agentbisect", "diff", "1"]).ends_with("+x = 1\n"));
}

#[test]
fn a_background_command_keeps_the_file_that_it_names_while_other_calls_run() {
    let place = project();
    prompt(&place, "s1");
    in_background(&place, "slow", "sleep 2; sed -i s/a_3/three/ a.py");
    live_command(&place, "script", "python3 make.py", || {
        place.write("a.py", "three\n");
        place.write("made.py", "made\n");
    });
    // It has made its change, so the next one is not its own.
    place.write("a.py", "by hand\n");
    prompt(&place, "s1");
    assert_eq!(changes(&place), ["slow: a.py command", "script: made.py command", "outside: a.py outside"]);
}

#[test]
fn what_changes_beside_a_background_script_is_a_guess_until_the_script_has_ended() {
    let place = project();
    prompt(&place, "s1");
    in_background(&place, "job", "python3 generate.py");
    place.write("a.py", "generated\n");
    live_command(&place, "tests", "pytest", || {});
    live(&place, "s1", "stop", "TaskStop", json!({"task_id": "job"}), json!({}), || {});
    place.write("b.py", "by hand\n");
    prompt(&place, "s1");
    assert_eq!(changes(&place), ["job: a.py guess", "outside: b.py outside"]);
}

#[test]
fn a_change_made_while_two_scripts_ran_is_a_guess_with_both_as_candidates() {
    let place = project();
    prompt(&place, "s1");
    live_command(&place, "outer", "./one", || {
        live_command(&place, "inner", "./two", || place.write("a.py", "x\n"))
    });
    assert_eq!(changes(&place), ["inner: a.py guess"]);
    let step = steps(&place).into_iter().find(|step| !step.files.is_empty()).unwrap();
    let candidates = store(&place).candidates(step.id, &step.files[0]).unwrap();
    assert_eq!(Vec::from_iter(candidates.iter().map(|step| step.summary.as_str())), ["./two", "./one"]);
}

#[test]
fn a_script_keeps_its_change_when_another_session_captures_it_in_an_earlier_batch() {
    let place = project();
    prompt(&place, "s1");
    live_command(&place, "slow", "./generate", || {
        place.write("a.py", "generated\n");
        prompt(&place, "other");
        place.ok(&["agentbisect", "sessions"]);
    });
    assert_eq!(changes(&place), ["slow: a.py command"]);
}

#[test]
fn a_wrapped_command_keeps_its_change_when_an_agent_captures_it_first() {
    let place = project();
    let hook = json!({"session_id": "agent", "hook_event_name": "UserPromptSubmit", "cwd": place.root, "prompt": "go"});
    place.ok(&[
        "agentbisect",
        "wrap",
        "sh",
        "-c",
        &format!("echo x > a.py; echo '{hook}' | agentcov-claude-hook"),
    ]);
    let changed: Vec<_> =
        steps(&place).into_iter().filter(|step| !step.files.is_empty()).map(|step| step.kind).collect();
    assert_eq!(changed, [StepKind::Wrap]);
}

#[test]
fn work_that_a_person_threw_away_is_not_in_the_next_sessions_states() {
    for (discard, commit) in [("git reset -q --hard", "true"), ("git checkout -q .", "git commit -qam work")]
    {
        let place = project();
        let first = Transcript::new(&place, "first");
        first.edit("attempt", "a.py", "a_3 =", "three =").person(discard);
        let (second, third) = (first.beside("second"), first.beside("third"));
        second.edit("kept", "b.py", "b_3 =", "three =").bash("commit", commit);
        third.read("notices", "a.py");
        place.ok(&["agentbisect", "backfill"]);
        assert_eq!(second.wrong_states(), [""; 0], "{discard}");
    }
}

#[test]
fn a_worktree_that_was_edited_by_path_and_then_removed_has_its_own_timeline() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.person("git worktree add -q ../side");
    let file = place.home.join("side/a.py");
    session.call(
        "there",
        "Edit",
        json!({"file_path": file, "old_string": "a_3 =", "new_string": "three ="}),
        String::new,
    );
    session.bash("remove", "git worktree remove ../side").backfill();
    assert_eq!(place.changes(), ["there: a.py"]);
    assert_eq!(changes(&place), [""; 0]);
}

#[test]
fn a_move_that_no_call_shows_is_one_step() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session
        .prompt("one")
        .read("old", "a.py")
        .edit("before", "a.py", "a_3 =", "three =")
        .person("mv a.py d.py");
    session.prompt("two").read("new", "d.py").edit("after", "d.py", "a_9 =", "nine =").is_rebuilt_exactly();
    assert_eq!(place.changes(), ["before: a.py", "outside: a.py d.py", "after: d.py"]);
}

#[test]
fn replay_gives_a_new_layout_to_an_edit_only_within_its_turn() {
    for (is_later, wanted) in
        [(false, &["edit: a.py edit"][..]), (true, &["edit: a.py edit", "outside: a.py outside"])]
    {
        let place = project();
        let session = Transcript::new(&place, "s1");
        session.read("old", "a.py").edit("edit", "a.py", "a_3 =", "three=");
        session.person("sed -i.bak 's/three=/three =/' a.py; rm a.py.bak");
        if is_later {
            session.prompt("go on");
        }
        session.bash("commit", "git commit -am work").backfill();
        assert_eq!(changes(&place), wanted);
    }
}

#[test]
fn a_call_that_cannot_write_is_never_given_a_change() {
    let place = project();
    prompt(&place, "s1");
    live_command(&place, "view", "gh pr view", || place.write("a.py", "by hand\n"));
    prompt(&place, "s1");
    assert_eq!(changes(&place), ["outside: a.py outside"]);

    let place = project();
    let session = Transcript::new(&place, "s1");
    session.prompt("review").read("old", "a.py");
    session.person("echo more >> a.py");
    session.prompt("again").call("view", "Bash", json!({"command": "gh pr view"}), String::new);
    session.read("new", "a.py").backfill();
    assert_eq!(changes(&place), ["outside: a.py outside"]);
}

/// Two sessions that take turns at the same files, and commit nothing.
fn interleaved(place: &Place) -> [Transcript<'_>; 2] {
    let alpha = Transcript::new(place, "alpha");
    let beta = alpha.beside("beta");
    alpha.read("look", "a.py").edit("one", "a.py", "a_3 =", "three =");
    beta.edit("two", "b.py", "b_3 =", "three =").edit("three", "c.py", "c_3 =", "three =");
    alpha.read("see", "b.py").edit("four", "b.py", "three =", "tres =").read("see more", "c.py");
    [alpha, beta]
}

#[test]
fn transcripts_are_replayed_together_in_time_order() {
    let place = project();
    let sessions = interleaved(&place);
    place.ok(&["agentbisect", "backfill"]);
    assert_eq!(changes(&place), ["one: a.py edit", "two: b.py edit", "three: c.py edit", "four: b.py edit"]);
    sessions.iter().for_each(|session| assert_eq!(session.wrong_states(), [""; 0]));
}

#[test]
fn a_session_is_replayed_again_when_one_that_ran_beside_it_is_imported() {
    let place = project();
    let [alpha, beta] = interleaved(&place);
    alpha.backfill();
    beta.backfill();
    assert_eq!(changes(&place), ["one: a.py edit", "two: b.py edit", "three: c.py edit", "four: b.py edit"]);
    assert_eq!(alpha.wrong_states(), [""; 0]);
}

#[test]
fn a_session_whose_transcript_has_lost_calls_keeps_its_steps() {
    let place = project();
    let [alpha, beta] = interleaved(&place);
    alpha.backfill();
    let of_alpha =
        || Vec::from_iter(steps(&place).iter().filter(|step| step.session.0 == "alpha").map(|step| step.id));
    let before = of_alpha();
    place.write(&alpha.path, String::from_iter(place.read(&alpha.path).split_inclusive('\n').take(2)));
    beta.backfill();
    assert_eq!(of_alpha(), before);
}

#[test]
fn a_transcript_that_comes_later_takes_its_changes_from_the_outside_steps_of_hooks() {
    let place = project();
    let unhooked = Transcript::new(&place, "unhooked");
    prompt(&place, "s1");
    unhooked.edit("one", "a.py", "a_3 =", "three =").edit("two", "b.py", "b_3 =", "three =");
    let now = Timestamp::now().to_string();
    let times = regex::Regex::new("2024-03-01T[^\"]*").unwrap();
    place.write(&unhooked.path, &*times.replace_all(&place.read(&unhooked.path), &now));
    tick();
    // The first capture notices one of the edits, and only the second the other.
    live_write(&place, "s1", "ours", "a.py", "ours\n");
    prompt(&place, "s1");
    assert_eq!(place.changes(), ["outside: a.py", "ours: a.py", "outside: b.py"]);
    unhooked.backfill();
    assert_eq!(changes(&place), ["one: a.py edit", "two: b.py edit", "ours: a.py edit"]);
    assert_eq!(place.steps()[2]["tool_use_id"], "ours");
}

#[test]
fn old_transcripts_go_in_ahead_of_what_hooks_recorded() {
    let place = project();
    let old = Transcript::new(&place, "old");
    old.edit("old edit", "a.py", "a_3 =", "three =");
    place.write("c.py", "by hand\n");
    prompt(&place, "s1");
    live_write(&place, "s1", "new edit", "b.py", "new\n");
    place.ok(&["agentbisect", "backfill"]);
    assert_eq!(changes(&place), ["old edit: a.py edit", "outside: c.py outside", "new edit: b.py edit"]);
    assert_eq!(place.changes(), ["new edit: b.py"]);
}

#[test]
fn a_session_is_followed_into_an_agents_worktree_and_back() {
    let place =
        Place::with(&[("a.py", &numbered("a", 20)), ("b.py", "b = 1\n"), (".gitignore", ".claude/\n")]);
    let mut session = Transcript::new(&place, "s1");
    session.edit("before", "b.py", "1", "2");
    session.call("enter", "EnterWorktree", json!({"name": "fix"}), || {
        session.person("git worktree add -q .claude/worktrees/fix")
    });
    session.move_to(place.root.join(".claude/worktrees/fix"));
    session.edit("there", "a.py", "a_3 =", "three =");
    session.move_to(place.root.clone());
    session.edit("after", "b.py", "2", "3").is_rebuilt_exactly();
    assert_eq!(place.changes(), ["before: b.py", "there: a.py", "after: b.py"]);
    assert_eq!(changes(&place), ["before: b.py edit", "after: b.py edit"]);
}

#[test]
fn the_sessions_of_a_removed_worktree_are_found_and_those_of_another_project_are_not() {
    let place = project();
    let mut session = Transcript::new(&place, "s1");
    let mut stranger = session.beside("stranger");
    session.person("git worktree add -q ../side");
    session.move_to(place.home.join("side"));
    session.edit("edit", "a.py", "a_3 =", "three =").bash("commit", "git commit -am work");
    stranger.cwd = place.home.join("blog").to_str().unwrap().into();
    stranger.call("read", "Read", json!({"file_path": "a.py"}), || numbered("post", 9));
    place.sh("git worktree remove ../side; git branch -qD side");
    let imported = place.json(&["agentbisect", "backfill", "--json"]);
    assert_eq!(imported["sessions"].as_array().map(Vec::len), Some(1), "{imported}");
    assert_eq!(session.wrong_states(), [""; 0]);
    assert!(steps(&place).is_empty());
}

#[test]
fn a_scripts_change_does_not_move_when_the_files_are_touched_or_stashed_later() {
    for later in ["true", "touch *.py", "git stash -q; git stash pop -q"] {
        let place = project();
        place.write("../tidy", "echo tidy >> b.py; touch -d $NOW b.py");
        let session = Transcript::new(&place, "s1");
        session.edit("edit", "a.py", "a_3 =", "three =").bash("tidy", "sh ../tidy").bash("list", "ls");
        session.person(later);
        session.is_rebuilt_exactly();
    }
}

#[test]
fn files_that_were_dirty_stay_in_the_start_when_all_files_are_touched_later() {
    let place = project();
    place.sh("echo dirty >> b.py; echo true > check.txt");
    let session = Transcript::new(&place, "s1");
    session.bash("status", "git status --short -uno").bash("size", "wc -l check.txt");
    session.edit("edit", "a.py", "a_3 =", "three =").person("touch *");
    session.is_rebuilt_exactly();
}

#[test]
fn a_persons_lines_are_not_given_to_a_substitution_that_cannot_have_written_them() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.prompt("one").bash("sed", "sed -i.bak 's/ = /=/' a.py b.py; rm a.py.bak b.py.bak");
    session.person("echo 'handwritten = 1' >> b.py");
    session.prompt("two").bash("commit", "git commit -am work").backfill();
    assert_eq!(changes(&place), ["sed: a.py command", "outside: b.py guess"]);
}

#[test]
fn an_edit_is_exact_although_another_file_of_its_state_is_a_guess() {
    let place = project();
    place.write("../tidy", "echo tidy >> b.py");
    let session = Transcript::new(&place, "s1");
    session.read("old", "b.py").bash("idle", "sh -c true; ../absent || true").bash("tidy", "sh ../tidy");
    session.edit("edit", "a.py", "a_3 =", "three =").read("new", "b.py").backfill();
    assert_eq!(changes(&place), ["tidy: b.py guess", "edit: a.py edit"]);
    assert_eq!(place.steps()[4]["state"], "inferred");
    let written = |file: &str| {
        let why = place.json(&["agentcov", "why", file, "--json"]);
        why["events"]
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["kind"] == "written" && event["confidence"] == "exact")
    };
    assert_eq!([written("a.py:3"), written("b.py:21")], [true, false]);
}

#[test]
fn a_background_commands_change_is_replayed_where_the_reads_show_it() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    let input = json!({"command": "sleep 60; sed -i s/a_3/three/ a.py", "run_in_background": true});
    session
        .call("slow", "Bash", input, || "Command running in background with ID: job".into())
        .read("old", "a.py");
    session.person("sed -i.bak s/a_3/three/ a.py; rm a.py.bak");
    session.read("new", "a.py").backfill();
    assert_eq!(changes(&place), ["slow: a.py command"]);
}

#[test]
fn a_stored_search_follows_its_steps_when_earlier_work_renumbers_them() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.edit("old", "b.py", "b_3 =", "three =");
    prompt(&place, "s1");
    live_write(&place, "s1", "break", "a.py", "broken\n");
    place.ok(&["agentbisect", "find", "! grep -q broken a.py", "--no-html"]);
    session.backfill();
    let search: Value = store(&place).last_search(&agentcov::model::SessionId("s1".into())).unwrap().unwrap();
    let step = &search["culprit"]["step"];
    assert_eq!((&step["tool_use_id"], &step["number"]), (&json!("break"), &json!(2)));
    assert_eq!(place.steps()[2]["id"], step["id"]);
}

#[test]
fn dropping_a_session_leaves_a_timeline_without_holes() {
    let place = project();
    for (session, file) in [("first", "a.py"), ("middle", "b.py"), ("last", "c.py")] {
        prompt(&place, session);
        live_write(&place, session, session, file, "new\n");
    }
    store(&place).drop_sessions(&[agentcov::model::SessionId("middle".into())]).unwrap();
    assert_eq!(changes(&place), ["first: a.py edit", "outside: b.py guess", "last: c.py edit"]);
    assert!(steps(&place).iter().all(|step| step.kind != StepKind::OtherSession));
}
