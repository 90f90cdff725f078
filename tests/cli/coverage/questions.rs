//! `summary`, `unread`, `why`, `blind-edits`, and the filters.

use super::*;

#[test]
fn summary_and_unread_keep_their_shape() {
    let place = shop();
    calls(&place, &["sed -n '2~2p' a.py", "cat lib/b.py", "grep -n 'a_1 ' a.py"]);
    assert_eq!(
        place.ok(&["agentcov", "summary"]),
        "Files: 2\nLines: 39/69 read (56.52%)\nSearch-seen lines: 1\nEvents: 3\nUnknown events: 0\n"
    );
    assert_eq!(
        place.ok(&["agentcov", "unread"]),
        "a.py: 30/60 unread (50.0% read) [1, 3, 5, 7, 9, 11, 13, 15, ...]\n"
    );
    assert_eq!(place.ok(&["agentcov", "unread", "lib"]), "No unread tracked lines.\n");
    assert_eq!(place.json(&["agentcov", "unread", "--json", "--limit", "0"])["more_files"], 1);
}

#[test]
fn untracked_and_latin_1_files_count_and_excluded_ones_are_named() {
    let place = Place::with(&[("build/a.py", "x\n"), ("Cargo.lock", "x\n"), (".gitignore", "out/\n")]);
    place.write("new.py", "one\ntwo");
    place.write("latin.py", b"caf\xe9\n");
    place.write("logo.png", b"\x89PNG\0");
    place.write("out/made.py", "x\n");
    let ran = place.run(&["agentcov", "summary"]);
    insta::assert_snapshot!(place.show(ran), @r"
    Files: 4
    Lines: 0/5 read (0.0%)
    Search-seen lines: 0
    Events: 0
    Unknown events: 0
    --- stderr
    warning: no session is recorded here; `agentcov backfill` imports past ones
    note: 1 file not counted, excluded, such as build/a.py
    ");

    place.write(".agentcov.toml", "exclude = ['.*', '*.py']\ninclude_lockfiles = false\n");
    insta::assert_snapshot!(place.ok(&["agentcov", "summary"]), @r"
    Files: 0
    Lines: 0/0 read (100.0%)
    Search-seen lines: 0
    Events: 0
    Unknown events: 0
    ");
}

#[test]
fn filters_choose_sessions_agents_times_confidence_and_paths() {
    let place = shop();
    calls(&place, &["sed -n 1,5p a.py"]);
    call_in(&place, "claude", "other", "cat lib/b.py");
    place.write(".agentcov/events.jsonl", r#"{"file": "a.py", "agent": "old", "timestamp": "2021-01-01T00:00:00", "ranges": [{"start": 50, "end": 51}]}"#);
    for (filters, lines) in [
        (&[][..], "a.py 1-5,50-51; lib/b.py 1-9"),
        (&["--session", "oth"], "lib/b.py 1-9"),
        (&["--session", "s1", "--session", "other"], "a.py 1-5; lib/b.py 1-9"),
        (&["--agent", "old"], "a.py 50-51"),
        (&["--since", "1h", "a.py"], "a.py 1-5"),
        (&["--since", "2021-01-01", "a.py"], "a.py 1-5,50-51"),
        (&["--min-confidence", "exact", "a.py"], "a.py 1-5"),
        (&["lib/*.py"], "lib/b.py 1-9"),
        (&["--root", "lib", "."], "lib/b.py 1-9"),
    ] {
        assert_eq!(read(&place, filters), lines, "{filters:?}");
    }
}

#[test]
fn a_filter_that_names_nothing_is_an_error_and_not_a_passed_gate() {
    let place = shop();
    let filters = [
        &["lbi"][..],
        &["../elsewhere"],
        &["--session", "nope"],
        &["--agent", "nope"],
        &["--diff", "nope"],
        &["--step", "9"],
    ];
    let errors =
        filters.map(|filter| place.run(&agentcov(&["summary", "--fail-under", "100"], filter)).error());
    insta::assert_snapshot!(place.stable(&errors.concat()), @r"
    agentcov: error: no file of the project matches lbi
    hint: check the path; files that git ignores are not covered
    agentcov: error: ~/shop/../elsewhere is outside the project ~/shop
    hint: name another project with --root
    agentcov: error: no recorded session has the id nope
    hint: run `agentcov sessions` to list them
    agentcov: error: no agent is called nope
    hint: `agentcov sessions` shows each session's agent
    agentcov: error: nope is not a commit
    hint: check it with `git log`; a shallow clone may need `git fetch --unshallow`
    agentcov: error: there is no step 9: the session ends at step 0
    hint: run `agentcov steps` to list them
    ");
}

#[test]
fn a_gate_on_a_diff_passes_once_every_changed_line_was_read() {
    let place = shop();
    place.sh("git switch -qc topic; git mv lib/b.py moved.py; git commit -qm move; git switch -q main");
    place.sh("echo changed > lib/b.py; git commit -qam later; git switch -q topic");
    place.write("a.py", numbered("a", 60).replace("line 7 of", "row 7 of"));
    place.write("new.py", numbered("new", 2));
    let gate = || place.run(&["agentcov", "summary", "--diff", "main...", "--fail-under", "100"]);
    calls(&place, &["sed -n 5,10p a.py"]);
    insta::assert_snapshot!(place.show(gate()), @r"
    Files: 2
    Lines: 1/3 read (33.33%)
    Search-seen lines: 0
    Events: 1
    Unknown events: 0
    --- stderr
    1 of 3 lines read is under 100%
    hint: `agentcov unread` with the same filters lists the rest
    --- exit 1
    ");
    assert_eq!(
        place.ok(&["agentcov", "unread", "--diff", "HEAD~"]),
        "new.py: 2/2 unread (0.0% read) [1-2]\n"
    );
    assert!(report(&place, &["--diff", "HEAD"]).starts_with("TN:agentcov\nSF:a.py\nDA:7,1\nLH:1\nLF:1\n"));
    calls(&place, &["cat new.py"]);
    insta::assert_snapshot!(place.show(gate()), @r"
    Files: 2
    Lines: 3/3 read (100.0%)
    Search-seen lines: 0
    Events: 2
    Unknown events: 0
    ");
}

#[test]
fn one_unread_line_is_not_rounded_away_by_the_gate() {
    let place = Place::with(&[("a.py", &"x\n".repeat(30_000))]);
    place.write("../reads.json", r#"[{"ranges": ["a.py:2:30000"]}]"#);
    place.ok(&["agentcov", "import", "../reads.json"]);
    insta::assert_snapshot!(place.shown(&["agentcov", "summary", "--fail-under", "100"]), @r"
    Files: 1
    Lines: 29999/30000 read (100.0%)
    Search-seen lines: 0
    Events: 1
    Unknown events: 0
    --- stderr
    29999 of 30000 lines read is under 100%
    hint: `agentcov unread` with the same filters lists the rest
    --- exit 1
    ");
}

#[test]
fn coverage_at_a_step_is_of_the_files_and_reads_then() {
    let place = shop();
    calls(&place, &["cat lib/b.py", "mv lib/b.py c.py", "head -2 a.py"]);
    assert_eq!(
        ["1", "2", "3"].map(|step| read(&place, &["--step", step])),
        ["lib/b.py 1-9", "c.py 1-9", "a.py 1-2; c.py 1-9"]
    );
}

#[test]
fn why_names_the_steps_commands_and_prompt() {
    let place = shop();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "Raise the \u{1b}[31mprices"}));
    calls(
        &place,
        &["sed -n 1,9p a.py", "sed -i.bak 's/line 7 of/row 7 of/' a.py; rm a.py.bak", "grep -n 'row 7' a.py"],
    );
    let steps = |at: &str| {
        let why = place.json(&["agentcov", "why", at, "--json"]);
        why["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| format!("{} {}", event["step"], event["kind"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(steps("a.py:6"), [r#"1 "read""#]);
    assert_eq!(steps("a.py:7"), [r#"2 "written""#, r#"3 "search_hit""#]);
    assert_eq!(steps("a.py").len(), 3);
    let text = place.shown(&["agentcov", "why", "a.py:6"]);
    insta::assert_snapshot!(text.split_once("start\n").unwrap().1, @r"

    read [6]
      by       codex, session s1, step 1, [time] UTC
      command  sed -n 1,9p a.py
      prompt   Raise the  [31mprices
    ");
    assert_eq!(place.ok(&["agentcov", "why", "a.py:30"]).lines().next(), Some("a.py:30: not read"));
    insta::assert_snapshot!(place.shown(&["agentcov", "why", "a.py:61"]), @r"
    --- stderr
    agentcov: error: a.py has no line 61
    hint: its last line is 60
    --- exit 2
    ");
}

#[test]
fn an_edit_is_blind_unless_its_own_session_was_shown_the_lines_before() {
    let place = shop();
    let edit = |file: &str, line: u32| {
        format!("sed 's/line {line} of/row {line} of/' {file} > ../t; cat ../t > {file}")
    };
    call_in(&place, "codex", "other", "cat a.py");
    calls(
        &place,
        &["sed -n 1,9p a.py", "grep -n 'a_20 ' a.py", "mv a.py c.py", "seq 3 > own", "seq 4 5 > own"],
    );
    calls(&place, &[&edit("c.py", 7), &edit("c.py", 20)]);
    assert_eq!(place.ok(&["agentcov", "blind-edits"]), "No blind edits.\n");

    calls(&place, &[&format!("sed -n 40p c.py; {}", edit("c.py", 40)), "head -2 lib/b.py", "rm lib/b.py"]);
    place.write("c.py", "a person's change\n");
    crate::recording::tick();
    calls(&place, &["touch last"]);
    let found = place.json(&["agentcov", "blind-edits", "--json"]);
    let brief = |edit: &Value| json!([edit["path"], edit["lines"], edit["deleted"], edit["certain"]]);
    assert_eq!(
        found["edits"].as_array().unwrap().iter().map(brief).collect::<Value>(),
        json!([["c.py", [{"start": 40, "end": 40}], false, true], ["lib/b.py", [{"start": 3, "end": 9}], true, true]])
    );
    assert!(
        place
            .ok(&["agentcov", "blind-edits", "lib"])
            .ends_with(": rm lib/b.py\n    lib/b.py: deleted with 7 unseen lines [3-9]\n")
    );
}
