//! File states rebuilt from a transcript alone, against the files that were really there.

use serde_json::json;

use crate::support::{Place, numbered};
use crate::transcript::Transcript;

fn project() -> Place {
    Place::with(&[
        ("a.py", &numbered("a", 30)),
        ("b.py", &numbered("b", 30)),
        ("lib/c.py", &numbered("c", 30)),
    ])
}

/// Runs a history with the reflog, as on the user's machine, and without, as in a fresh clone.
fn with_and_without_reflog(history: impl Fn(&Transcript<'_>), check: impl Fn(&Place, &Transcript<'_>)) {
    for has_reflog in [true, false] {
        let place = project();
        let session = Transcript::new(&place, "s1");
        history(&session);
        if !has_reflog {
            place.sh("rm -r .git/logs/HEAD");
        }
        check(&place, &session);
    }
}

fn states(place: &Place) -> Vec<String> {
    place.steps().iter().map(|step| step["state"].as_str().unwrap().to_owned()).collect()
}

/// An agent writes its transcript late, so the disk may hold the work of a call that it lacks.
#[test]
fn an_edit_tool_is_not_given_another_file_that_changed_around_its_time() {
    // The edit begins at second 10 and ends at second 20.
    for time in ["2024-03-01T10:00:15Z", "2024-03-01T10:00:20.5Z"] {
        let place = project();
        let session = Transcript::new(&place, "s1");
        session.edit("edit", "a.py", "a_3 =", "three =");
        place.sh(&format!("echo 'x = 1' > later.py; touch -d {time} later.py"));
        session.backfill();
        assert!(place.changes().contains(&"edit: a.py".into()), "{time}: {:?}", place.changes());
    }
}

#[test]
fn edits_and_plain_shell_writes_are_replayed_exactly() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session
        .edit("edit", "a.py", "a_3 =", "three =")
        .bash("heredoc", "cat > new.py <<'END'\nx = 1\nEND")
        .bash("append", "echo 'y = 2' >> new.py")
        .bash("copy", "cp new.py lib")
        .bash("move", "mv lib pkg")
        .edit("moved", "pkg/c.py", "c_3 =", "three =")
        .bash("glob", "rm pkg/n*.py")
        .bash("restore", "git restore a.py")
        .bash("remove", "rm -r pkg new.py")
        .is_rebuilt_exactly();
    assert_eq!(states(&place)[..8], ["replayed"; 8]);
}

#[test]
fn an_unseen_write_goes_to_the_command_that_named_the_file() {
    let place = project();
    Transcript::new(&place, "s1")
        .edit("before", "a.py", "a_3 =", "three =")
        .bash("sed", "sed -i.bak s/a_9/nine/ a.py; rm a.py.bak")
        .bash("tests", "python3 -c 'print(1)'")
        .edit("after", "a.py", "a_20 =", "twenty =")
        .is_rebuilt_exactly();
    assert_eq!(place.changes(), ["before: a.py", "sed: a.py", "after: a.py"]);
    assert_eq!(states(&place), ["replayed", "replayed", "inferred", "inferred", "inferred"]);
}

#[test]
fn a_scripts_change_is_placed_by_the_reads_around_it() {
    let place = project();
    place.write("../tidy", "sed -i.bak s/b_9/nine/ b.py; rm b.py.bak");
    place.write("../idle", "true");
    Transcript::new(&place, "s1")
        .bash("idle", "sh ../idle")
        .read("old", "b.py")
        .bash("tidy", "sh ../tidy")
        .read("new", "b.py")
        .bash("idle again", "sh ../idle")
        .is_rebuilt_exactly();
}

#[test]
fn a_scripts_change_is_placed_by_the_files_time() {
    let place = project();
    place.write("../make", "echo made > made.py; touch -d $NOW made.py");
    place.write("../idle", "true");
    Transcript::new(&place, "s1")
        .bash("idle", "sh ../idle")
        .bash("make", "sh ../make")
        .bash("idle again", "sh ../idle")
        .is_rebuilt_exactly();
}

#[test]
fn files_that_were_dirty_are_part_of_the_start() {
    let place = project();
    place.sh("echo dirty >> a.py; echo dirty >> b.py; echo new > notes.txt; touch -d 2023-01-01T00:00:00Z b.py notes.txt");
    Transcript::new(&place, "s1")
        .read("read", "a.py")
        .edit("edit", "a.py", "a_3 =", "three =")
        .is_rebuilt_exactly();
    assert_eq!(place.changes(), ["edit: a.py"]);
}

#[test]
fn a_persons_edit_between_turns_is_an_outside_step() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.prompt("one").read("first", "a.py").edit("edit", "a.py", "a_3 =", "three =");
    session.person("sed -i.bak s/a_9/nine/ a.py; rm a.py.bak");
    session
        .prompt("two")
        .read("second", "a.py")
        .edit("on theirs", "a.py", "nine =", "ten =")
        .is_rebuilt_exactly();
    assert_eq!(place.changes(), ["edit: a.py", "outside: a.py", "on theirs: a.py"]);
}

#[test]
fn work_after_the_session_is_no_part_of_it() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.edit("edit", "a.py", "a_3 =", "three =").bash("sed", "sed -i.bak s/b_9/nine/ b.py; rm b.py.bak");
    session.person("git commit -qam ours");
    session.person("echo later | tee -a a.py b.py lib/c.py; git commit -qam later");
    session.is_rebuilt_exactly();
}

#[test]
fn a_commit_shows_what_a_formatter_did() {
    with_and_without_reflog(
        |session| {
            session.person("echo 'echo tidy >> b.py' > ../tidy");
            session
                .edit("edit", "a.py", "a_3 =", "three =")
                .bash("tidy", "sh ../tidy")
                .bash("commit", "git commit -am work");
            session.edit("next", "b.py", "tidy", "tidier");
            session.person("git commit -qam next");
            session.person("git rm -q b.py; git commit -qm later");
        },
        |_, session| session.is_rebuilt_exactly(),
    );
}

#[test]
fn a_command_that_changed_nothing_is_not_given_a_later_commit() {
    let weeks_later = "export GIT_AUTHOR_DATE=2024-04-01T00:00:00Z GIT_COMMITTER_DATE=2024-04-01T00:00:00Z";
    let unrelated = format!("{weeks_later}; git commit -q --allow-empty -m between");
    for (command, between) in
        [("git restore b.py", "true"), ("sed -i.bak s/absent/x/ b.py; rm b.py.bak", &unrelated)]
    {
        with_and_without_reflog(
            |session| {
                session.bash("idle", command).edit("edit", "a.py", "a_3 =", "three =");
                session.bash("commit", "git commit -am work").read("read", "a.py");
                session.person(&format!("{between}; echo later >> b.py; git commit -qam later"));
            },
            |_, session| session.is_rebuilt_exactly(),
        );
    }
}

#[test]
fn commits_to_other_branches_during_a_call_are_not_its_own() {
    let elsewhere = [
        // A hook that keeps logs on a branch of their own.
        "git init -q ../other; cd ../other; echo log > log.txt; git add .",
        // Someone else at work on the project.
        "git clone -q . ../other; cd ../other; git reset -q --hard HEAD~; echo theirs >> b.py",
    ];
    for (setup, commit) in elsewhere.into_iter().zip(["git commit -qam work", "git commit -am work"]) {
        with_and_without_reflog(
            |session| {
                session.edit("edit", "a.py", "a_3 =", "three =");
                session.call("commit", "Bash", json!({"command": commit}), || {
                    let output = session.person(commit);
                    session.person(&format!(
                        "({setup}; git -c user.name=x -c user.email=x@example.com commit -qam other); \
                         git fetch -q ../other HEAD:other"
                    ));
                    output
                });
                session.edit("next", "lib/c.py", "c_3 =", "three =");
            },
            |_, session| session.is_rebuilt_exactly(),
        );
    }
}

#[test]
fn states_that_only_a_lost_commit_could_bear_out_are_inferred() {
    let dirty: fn(&Transcript<'_>) = |session| drop(session.person("echo dirty >> b.py"));
    let formatted: fn(&Transcript<'_>) = |session| {
        session.edit("edit", "a.py", "a_3 =", "three =");
        session.bash("sed", "sed -i.bak s/b_9/nine/ b.py; rm b.py.bak");
    };
    for work in [dirty, formatted] {
        let place = project();
        let session = Transcript::new(&place, "s1");
        work(&session);
        session.bash("commit", "git commit -am work");
        session.person("git reset -q --hard HEAD~; rm -r .git/logs .git/ORIG_HEAD; git prune");
        session.backfill();
        assert!(session.wrong_states().contains(&"commit".to_owned()));
    }
}

#[test]
fn the_agents_own_git_moves_are_followed() {
    with_and_without_reflog(
        |session| {
            session
                .person("git switch -qc side; echo side >> b.py; git commit -qam side; git switch -q main");
            session
                .edit("edit", "a.py", "a_3 =", "three =")
                .bash("stash", "git stash")
                .bash("switch", "git switch side")
                .bash("pop", "git stash pop")
                .bash("commit", "git commit -am work")
                .edit("dropped", "lib/c.py", "c_3 =", "three =")
                .bash("reset", "git reset --hard")
                .bash("back", "git checkout main");
        },
        |_, session| session.is_rebuilt_exactly(),
    );
}

#[test]
fn a_person_switching_branches_is_followed() {
    with_and_without_reflog(
        |session| {
            session.person("git switch -qc side; sed -i.bak s/_9/_nine/ a.py b.py; rm *.bak; git commit -qam side; git switch -q main");
            session.prompt("one").read("on main", "a.py");
            session.person("git switch -q side");
            session.prompt("two").read("on side", "a.py").edit("edit", "lib/c.py", "c_3 =", "three =");
            session.person("git commit -qam work; git switch -q main");
        },
        |place, session| {
            session.is_rebuilt_exactly();
            assert_eq!(place.changes(), ["outside: a.py b.py", "edit: lib/c.py"]);
        },
    );
}

#[test]
fn a_subagent_whose_transcript_is_lost_is_given_its_changes() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session
        .read("old", "b.py")
        .call("child", "mcp__crew__delegate", json!({}), || session.person("echo 'by = the child' >> b.py"));
    session.read("new", "b.py").is_rebuilt_exactly();
    assert_eq!(
        (place.changes(), &states(&place)[2]),
        (vec!["child: b.py".to_owned()], &"inferred".to_owned())
    );
}

#[test]
fn a_read_of_a_version_that_is_nowhere_else_is_spliced_in() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.read("first", "a.py");
    session.person("sed -i.bak s/a_9/nine/ a.py; rm a.py.bak; echo 'a plan of two lines\nthat is deleted later' > plan.md");
    session.bash("part", "sed -n 5,15p a.py").read("plan", "plan.md");
    session.person("git checkout -q a.py; rm plan.md");
    session.backfill();
    assert!(session.wrong_states().iter().all(|id| id != "plan"));
    insta::assert_snapshot!(place.sh("agentbisect diff 0 3 | grep '^[-+].*line 9'").trim(), @r"
    -a_9 = 'line 9 of a'
    +nine = 'line 9 of a'
    ");
}

#[test]
fn the_end_of_an_attached_part_is_not_the_end_of_the_file() {
    for parts in [vec![6..=14], vec![1..=14], vec![1..=14, 20..=24]] {
        let place = project();
        let session = Transcript::new(&place, "s1");
        session.read("first", "a.py");
        session.person("sed -i.bak s/a_9/nine/ a.py; rm a.py.bak");
        let text = place.read("a.py");
        let row = |number: usize| format!("{number}\t{}\n", text.lines().nth(number - 1).unwrap());
        let parts = Vec::from_iter(parts.into_iter().map(|part| String::from_iter(part.map(row))));
        let file = format!("{}/a.py", session.cwd);
        session.attachment(
            json!({"type": "edited_text_file", "filename": file, "snippet": parts.join("...\n")}),
        );
        session.read("other", "b.py");
        session.person("git checkout -q a.py");
        session.backfill();
        assert_eq!(session.wrong_states(), [""; 0], "{parts:?}");
    }
}

#[test]
fn output_that_a_tool_cut_short_changes_no_state() {
    let whole = numbered("big", 400);
    let place = Place::with(&[("big.py", &whole)]);
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let (head, tail) = (lines[..60].concat(), lines[340..].concat());
    let session = Transcript::new(&place, "s1");
    let cuts = [
        head.clone(),
        head.clone() + "...",
        tail.clone(),
        format!("{head}big_6 ~~ snip ~~ big'\n{tail}Saved to a file"),
    ];
    for (number, shown) in cuts.into_iter().enumerate() {
        session.call(&number.to_string(), "Bash", json!({"command": "cat big.py"}), || shown);
    }
    session.is_rebuilt_exactly();
    assert_eq!(states(&place), ["replayed"; 5]);
}

#[test]
fn an_edit_that_fits_no_known_version_makes_later_states_unknown() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.edit("fits", "b.py", "b_3 =", "three =");
    session.person("echo gone >> a.py");
    session.edit("misfit", "a.py", "gone", "went");
    session.person("git checkout -q a.py");
    session.backfill();
    assert_eq!(session.wrong_states(), ["misfit"]);
    assert_eq!(states(&place).last().unwrap(), "unknown");
}

#[test]
fn without_git_the_start_is_found_by_undoing_the_edits() {
    let place = Place::new();
    place.write("a.py", numbered("a", 9));
    place.write("old.py", "x = 1\n");
    Transcript::new(&place, "s1")
        .edit("insert", "a.py", "a_3 =", "three = 3\na_3 =")
        .bash("create", "echo 'y = 2' > new.py")
        .bash("move", "mv old.py moved.py")
        .is_rebuilt_exactly();
    assert_eq!(place.changes(), ["insert: a.py", "create: new.py", "move: moved.py old.py"]);
}

#[test]
fn nothing_in_a_transcript_is_run_or_written() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.call("command", "Bash", json!({"command": "touch ran ~/ran"}), String::new);
    for (id, file) in [("up", "../escaped"), ("git", ".git/hooks/pre-commit")] {
        session.call(id, "Write", json!({"file_path": file, "content": "x"}), String::new);
    }
    let before = place.contents();
    session.backfill();
    assert_eq!(place.contents(), before);
    assert!(
        ["ran", "escaped", "shop/.git/hooks/pre-commit"].iter().all(|name| !place.home.join(name).exists())
    );
    assert!(place.changes().iter().all(|change| change.starts_with("command")));
}

/// The origin of a line of `a.py`: the id of its call, or else its kind.
fn origin(place: &Place, line: usize) -> String {
    let blame = place.json(&["agentcov", "blame", &format!("a.py:{line}"), "--json"]);
    let origin = &blame["ranges"][0]["origin"];
    origin["step"]["tool_use_id"].as_str().or(origin["kind"].as_str()).unwrap().to_owned()
}

#[test]
fn a_script_is_not_the_author_of_what_an_earlier_script_wrote_in_a_part_that_was_not_read() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session
        .bash(
            "first",
            "python3 -c \"p = 'a.py'; s = open(p).read(); open(p, 'w').write(s.replace('a_25', 'lower'))\"",
        )
        .bash("top", "sed -n 1,5p a.py")
        .bash(
            "second",
            "python3 -c \"s = open('a.py').read(); open('a.py', 'w').write(s.replace('a_2 ', 'upper '))\"",
        )
        .read("whole", "a.py");
    session.backfill();
    assert_eq!(origin(&place, 25), "unknown");
}

#[test]
fn a_command_is_not_given_the_change_of_a_later_script_that_names_the_file() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session
        .bash("sed", "perl -pi -e 's/a_2 /upper /' a.py")
        .bash(
            "script",
            "python3 -c \"p = 'a.py'; s = open(p).read(); open(p, 'w').write(s.replace('a_25', 'a_2'))\"",
        )
        .bash("commit", "git commit -qam both");
    session.backfill();
    assert_ne!(origin(&place, 25), "sed");
}

#[test]
fn an_edit_is_the_author_of_a_line_that_the_transcript_masks() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session
        .edit("edit", "a.py", "'line 9 of a'", "'blanked_out'")
        .bash("check", "python3 -c 'import a'")
        .bash("commit", "git commit -qam url");
    place.write(&session.path, place.read(&session.path).replace("blanked_out", "REDACTED"));
    session.backfill();
    assert_eq!(origin(&place, 9), "edit");
}

#[test]
fn a_commit_on_another_branch_does_not_undo_a_commit_that_was_rebased_later() {
    let place = project();
    let session = Transcript::new(&place, "s1");
    session.read("first", "lib/c.py").edit("edit", "a.py", "a_3 =", "three =");
    session.bash("commit", "git commit -qam ours").read("second", "lib/c.py");
    session.person(
        "git worktree add -q -b other ../other HEAD~; cd ../other; echo theirs >> lib/c.py; git commit -qam theirs",
    );
    session.edit("next", "b.py", "b_3 =", "three =").read("third", "lib/c.py");
    session.person(
        "git commit -qam next; git worktree remove ../other; git rebase -q other; rm -r .git/logs .git/ORIG_HEAD",
    );
    session.is_rebuilt_exactly();
}

#[test]
fn an_older_session_of_another_checkout_does_not_make_later_lines_older_than_the_record() {
    let place = project();
    let mut ours = Transcript::new(&place, "ours");
    let mut theirs = ours.beside("theirs");
    (ours.cwd, theirs.cwd) = ("/home/one/src/shop".into(), "/home/two/src/shop".into());
    ours.read("first", "b.py");
    theirs.read("look", "a.py");
    ours.bash("sed", "sed -i.bak '3,6s/a_/renamed_/' a.py; rm a.py.bak")
        .bash("commit", "git commit -qam ours");
    place.ok(&["agentcov", "backfill", "--path", ours.path.parent().unwrap().to_str().unwrap()]);
    assert_eq!(origin(&place, 3), "sed");
}
