//! Choosing transcripts, reading on in them, and joining them to what hooks recorded.

use serde_json::{Value, json};

use crate::support::{Place, numbered};
use crate::transcript::Transcript;

fn project() -> Place {
    Place::with(&[("a.py", &numbered("a", 9)), ("b.py", &numbered("b", 9))])
}

fn lines_read(place: &Place) -> String {
    place.ok(&["agentcov", "summary"]).lines().nth(1).unwrap().to_owned()
}

fn numbers(place: &Place) -> Vec<(Value, Value)> {
    let calls = place.steps().into_iter().filter(|step| step["kind"] == "call");
    calls.map(|step| (step["tool_use_id"].clone(), step["number"].clone())).collect()
}

/// Makes an edit that both the hooks and the transcript tell of.
fn live_edit(place: &Place, session: &Transcript<'_>, id: &str, file: &str, old: &str) {
    let input = json!({"file_path": place.root.join(file), "old_string": old, "new_string": "changed"});
    let payload =
        json!({"tool_name": "Edit", "tool_use_id": id, "tool_input": input, "transcript_path": session.path});
    place.fire("claude", "PreToolUse", payload.clone());
    session.edit(id, file, old, "changed");
    place.fire("claude", "PostToolUse", payload);
}

#[test]
fn a_transcript_is_followed_as_it_grows_and_outlives_its_file() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.prompt("the task").read("read", "a.py");
    insta::assert_snapshot!(place.stable(&session.backfill()), @r"
    imported 1 event(s) into ~/shop (1)
    claude session s1: 1 new tool call
    ");
    assert_eq!(session.backfill(), "claude session s1: no new tool calls\n");
    session.edit("edit", "b.py", "b_3 =", "three =");
    assert_eq!(place.changes(), ["edit: b.py"]);
    assert_eq!(session.wrong_states(), [""; 0]);
    std::fs::remove_file(&session.path).unwrap();
    assert_eq!(place.steps()[2]["prompt"], "the task");
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");
    assert_eq!(place.json(&["agentbisect", "sessions", "--json"])["sessions"][0]["tokens"]["output"], 6);
}

#[test]
fn bad_records_are_counted_and_the_rest_goes_in() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.read("first", "a.py");
    session.append("not json\n{\"type\": \"from-the-future\"}\n");
    session.read("second", "b.py");
    session.append("{\"type\": \"user\", \"message\": {\"con");
    place.write(&session.path, format!("\u{feff}{}", place.read(&session.path).replace('\n', "\r\n")));
    assert_eq!(session.backfill().matches("skipped 1 record").count(), 3);
    assert_eq!(lines_read(&place), "Lines: 18/18 read (100.0%)");
}

#[test]
fn what_cannot_be_backfilled_is_an_error_that_names_the_cause() {
    let place = project();
    for id in ["same-1", "same-2"] {
        Transcript::new(&place, id).read(id, "a.py");
    }
    place.write("../empty.jsonl", "");
    let errors = [
        ["--session-id", "same"],
        ["--session-id", "other"],
        ["--path", "a.py"],
        ["--path", "../empty.jsonl"],
        ["--path", "nowhere"],
        ["--agent", "nobody"],
        ["--agent", "codex"],
    ]
    .map(|[flag, value]| {
        place.run(&["agentcov", "backfill", flag, value]).error().lines().next().unwrap().to_owned()
    });
    insta::assert_snapshot!(place.stable(&errors.join("\n")), @r"
    agentcov: error: same is a prefix of 2 session ids: same-1, same-2
    agentcov: error: no transcript has the session id other
    agentcov: error: a.py is not a transcript in a known format
    agentcov: error: ../empty.jsonl is empty
    agentcov: error: cannot read nowhere: No such file or directory (os error 2)
    agentcov: error: no agent is called nobody
    agentcov: error: no agent has a transcript of a session in ~/shop
    ");
    assert!(place.ok(&["agentcov", "backfill", "--all"]).starts_with("imported 2 event(s)"));
}

#[test]
fn a_session_from_another_machine_goes_in_only_if_its_paths_fit() {
    let place = project();
    let mut ours = Transcript::new(&place, "ours");
    ours.cwd = "/Users/dev/code/store".into();
    ours.read("read", "a.py").backfill();
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");

    let mut other = Transcript::new(&place, "other");
    other.cwd = "/Users/dev/code/blog".into();
    other.call("read", "Read", json!({"file_path": "/Users/dev/code/blog/post.md"}), || "1\ttext".into());
    insta::assert_snapshot!(place.shown(&["agentcov", "backfill", "--session-id", "other"]), @r"
    --- stderr
    agentcov: error: session other ran in /Users/dev/code/blog, and the files that it names are not those of ~/shop
    hint: run this in that session's project
    --- exit 2
    ");
    assert_eq!(place.json(&["agentbisect", "sessions", "--json"])["sessions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_session_that_began_beside_the_project_is_mapped_by_the_files_that_it_names() {
    let place = project();
    let mut session = Transcript::new(&place, "s1");
    session.cwd = "/Users/dev/tasks".into();
    session.call("read", "Read", json!({"file_path": "/Users/dev/code/store/a.py"}), || numbered("a", 9));
    session.backfill();
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");
}

#[test]
fn a_call_that_hooks_missed_joins_the_step_before_it() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    place.fire("claude", "SessionStart", json!({}));
    live_edit(&place, &session, "one", "b.py", "b_3");
    let one = numbers(&place);
    session.read("missed", "a.py");
    live_edit(&place, &session, "two", "b.py", "b_4");
    assert_eq!(numbers(&place), [one[0].clone(), (json!("two"), json!(2))]);
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");
    assert_eq!(session.backfill(), "claude session s1: no new tool calls\n");
}

#[test]
fn work_from_before_the_hooks_goes_in_ahead_of_theirs() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.read("old read", "a.py").edit("old edit", "a.py", "a_3 =", "three =");
    place.fire("claude", "SessionStart", json!({}));
    place.fire(
        "claude",
        "PreToolUse",
        json!({"tool_name": "Bash", "tool_use_id": "new", "tool_input": {"command": "touch c"}}),
    );
    session.bash("new", "touch c");
    place.fire(
        "claude",
        "PostToolUse",
        json!({"tool_name": "Bash", "tool_use_id": "new", "tool_input": {"command": "touch c"}}),
    );
    let id = place.steps()[1]["id"].clone();
    insta::assert_snapshot!(place.stable(&session.backfill()), @r"
    imported 2 event(s) into ~/shop (2)
    claude session s1: 2 new tool calls
      earlier work was added, so step numbers went up by 2
    ");
    assert_eq!(place.changes(), ["old edit: a.py", "new: c"]);
    assert_eq!((&place.steps()[3]["id"], session.wrong_states()), (&id, Vec::new()));
}

#[test]
fn the_transcript_decides_what_the_model_saw() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    let input = json!({"command": "cat a.py"});
    let whole = json!({"stdout": place.read("a.py"), "stderr": ""});
    place.fire("claude", "PostToolUse", json!({"tool_name": "Bash", "tool_use_id": "cat", "tool_input": input, "tool_response": whole, "transcript_path": session.path}));
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");
    session.call("cat", "Bash", input, || numbered("a", 3) + "... [6 lines truncated] ...");
    assert!(lines_read(&place).starts_with("Lines: 3/18"));
    assert_eq!(place.steps().len(), 2);
}

#[test]
fn a_read_after_a_persons_edit_is_checked_against_the_edited_file() {
    let place = project();
    place.start_session();
    place.write("a.py", numbered("by_hand", 9));
    std::thread::sleep(std::time::Duration::from_millis(25));
    place.shell_call("read", "cat a.py");
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");
}

#[test]
fn a_forks_copy_of_its_origin_counts_once() {
    let place = project();
    let origin = Transcript::new(&place, "origin");
    origin.read("read", "a.py");
    let fork = Transcript::new(&place, "fork");
    fork.append(&place.read(&origin.path).replace("\"origin\"", "\"fork\""));
    place.ok(&["agentcov", "backfill"]);
    assert!(place.read(place.ok(&["agentcov", "report"]).trim()).contains("SF:a.py\nDA:1,1\n"));
    let sessions = place.json(&["agentbisect", "sessions", "--json"]);
    assert_eq!(
        sessions["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["tokens"]["output"].as_u64().unwrap())
            .sum::<u64>(),
        3
    );
}

#[test]
fn a_last_line_counts_as_skipped_only_while_it_is_unfinished() {
    let place = Place::with(&[("a.py", "one\n")]);
    let session = Transcript::new(&place, "s1");
    session.prompt("go").read("first", "a.py").read("second", "a.py");
    let whole = place.read(&session.path);
    let unfinished = json!({"unfinished last line": 1, "call with no result yet": 1});
    for (missing, skipped) in [(20, unfinished.clone()), (10, unfinished), (0, json!({}))] {
        place.write(&session.path, &whole[..whole.len() - missing]);
        let done = place.json(&["agentbisect", "backfill", "--session-id", "s1", "--json"]);
        assert_eq!(done["sessions"][0]["skipped"], skipped, "{done}");
    }
}

#[test]
fn several_paths_and_a_colleagues_folder_give_the_sessions_of_this_project() {
    let place = project();
    let mine = Transcript::new(&place, "mine");
    mine.edit("edit", "a.py", "a_3 =", "three =");
    for (id, cwd, file) in [("one", "shop", "b.py"), ("two", "shop", "b.py"), ("blog", "blog", "a.py")] {
        let mut theirs = mine.beside(id);
        theirs.cwd = format!("/home/colleague/src/{cwd}");
        // The blog has a file of the same name, with other lines.
        let shown = if cwd == "shop" { place.read(file) } else { numbered("post", 9) };
        theirs.call(id, "Read", json!({"file_path": format!("{}/{file}", theirs.cwd)}), || shown);
        place.write(format!("../theirs/{id}.jsonl"), place.read(&theirs.path));
        std::fs::remove_file(&theirs.path).unwrap();
    }
    let words = ["agentcov", "backfill", "--path", mine.path.to_str().unwrap(), "../theirs"];
    insta::assert_snapshot!(place.shown(&words), @r"
    imported 3 event(s) into ~/shop (3)
    claude session mine: 1 new tool call
    claude session one: 1 new tool call
    claude session two: 1 new tool call
    left out 1 session of other projects; name a file with --path to import it anyway
    ");
    assert_eq!(lines_read(&place), "Lines: 9/18 read (50.0%)");
    assert_eq!(crate::timeline::changes(&place), ["edit: a.py edit"]);
    assert_eq!(crate::timeline::steps(&place).len(), 2);
}

#[test]
fn a_session_that_made_one_of_our_commits_fits_whatever_files_it_names() {
    let place = project();
    let mut session = Transcript::new(&place, "s1");
    session.cwd = "C:\\code\\Shop".into();
    session.call("notes", "Read", json!({"file_path": "C:\\notes\\todo.md"}), || "1\tcommit".into());
    session.bash("commit", "git commit --allow-empty -m nothing");
    assert_eq!(
        place.json(&["agentcov", "backfill", "--session-id", "s1", "--json"])["sessions"][0]["new_calls"],
        2
    );
}

#[test]
fn a_session_that_was_resumed_in_a_copy_of_its_folder_goes_on_with_the_same_files() {
    let place = project();
    let mut session = Transcript::new(&place, "s1");
    session.cwd = "/old/place/shop".into();
    session.edit("first", "a.py", "a_3 =", "three =");
    session.cwd = "/new/place/shop".into();
    session.prompt("go on").edit("second", "a.py", "three =", "tres =").is_rebuilt_exactly();
    assert_eq!(place.changes(), ["first: a.py", "second: a.py"]);
}

#[test]
fn a_read_of_a_deleted_file_is_not_unknown_and_the_summary_explains_those_that_are() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.read("read", "b.py").bash("remove", "rm b.py");
    // It shows a file that no state has, and then changes another.
    session.call("ghost", "Bash", json!({"command": "cat ghost.py; echo x >> a.py"}), || {
        place.sh("echo x >> a.py");
        numbered("ghost", 9)
    });
    session.backfill();
    insta::assert_snapshot!(place.shown(&["agentcov", "summary"]), @r"
    Files: 1
    Lines: 0/10 read (0.0%)
    Search-seen lines: 0
    Events: 2
    Unknown events: 1
      the file is not among those recorded: 1
    ");
}
