//! `events.jsonl` and `import`.

use super::*;

const EVENTS: &str = ".agentcov/events.jsonl";

fn events(place: &Place) -> Vec<Value> {
    place.ok(&["agentcov", "summary"]);
    place.read(EVENTS).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn foreign(id: &str, file: &str, start: u32, end: u32) -> Value {
    json!({"agent": "codex", "event_id": id, "file": file, "ranges": [{"start": start, "end": end}], "timestamp": "2021-01-01T00:00:00+00:00"})
}

fn append(place: &Place, text: &str) {
    let old = std::fs::read_to_string(place.root.join(EVENTS)).unwrap_or_default();
    place.write(EVENTS, old + text);
}

#[test]
fn the_export_is_appended_to_and_comes_back_when_lost_or_spoiled() {
    let place = shop();
    calls(&place, &["head -3 a.py"]);
    let first = events(&place);
    assert_eq!(first[0]["ranges"], json!([{"start": 1, "end": 3, "confidence": "exact", "weight": 0.8}]));
    calls(&place, &["grep -n -A1 'a_9 ' a.py", "echo x > new"]);
    let both = events(&place);
    assert_eq!((both.len(), &both[0], &both[1]["kind"]), (2, &first[0], &json!("search_seen")));

    place.sh("git clean -qfdx");
    assert_eq!(events(&place), both);
    place.write(EVENTS, place.read(EVENTS).replace("\"end\":3", "\"end\":60"));
    assert_eq!(events(&place), both);
    assert_eq!(read(&place, &[]), "a.py 1-3");
}

#[test]
fn anothers_events_go_in_once_as_inferred_and_are_carried_from_the_commit_they_saw() {
    let place = shop();
    place.write("a.py", numbered("new", 5) + &numbered("a", 60));
    place.sh("git mv lib/b.py c.py");
    let lines = [foreign("1", "a.py", 1, 2), foreign("2", "lib/b.py", 8, 99), foreign("3", "../up.py", 1, 1)];
    append(&place, &lines.map(|line| format!("{line}\r\n")).concat());
    for _ in 0..2 {
        assert_eq!(read(&place, &[]), "a.py 6-7; c.py 8-9");
        let report = json_report(&place);
        let line = &report["files"]["a.py"]["lines"]["6"];
        assert_eq!(
            json!([line["read_count"], line["confidence"], report["summary"]["unknown_events"]]),
            json!([1, "inferred", 1])
        );
        assert_eq!(events(&place).len(), 3);
        place.sh("rm .agentcov/events.jsonl");
    }
}

#[test]
fn a_torn_line_is_skipped_with_a_warning_and_never_lost() {
    let place = shop();
    let torn = r#"{"agent":"codex","command":"cat"#;
    append(&place, &format!("{torn}{}\n{torn}", foreign("glued", "lib/b.py", 1, 2)));
    calls(&place, &["head -3 a.py"]);
    let ran = place.run(&["agentcov", "summary"]);
    insta::assert_snapshot!(place.stable(&ran.stderr), @r"warning: line 1 of ~/shop/.agentcov/events.jsonl is skipped, as are 1 more: it is unfinished or damaged");
    assert_eq!(read(&place, &[]), "a.py 1-3; lib/b.py 1-2");

    let whole = place.read(EVENTS);
    assert_eq!(whole.lines().nth(1), Some(torn));
    place.write(EVENTS, whole.replace("head -3", "head -4"));
    place.ok(&["agentcov", "summary"]);
    assert_eq!(place.read(EVENTS), whole);
}

#[test]
fn a_call_that_we_witness_too_counts_only_as_we_saw_it() {
    let place = shop();
    let mut whole_file = foreign("1", "a.py", 1, 60);
    (whole_file["tool_use_id"], whole_file["session_id"]) = ("t1".into(), "old".into());
    append(&place, &format!("{whole_file}\n"));
    assert_eq!(read(&place, &[]), "a.py 1-60");
    backfill(
        &place,
        "old.jsonl",
        claude_transcript("old", &place.root, &[("t1", "cat a.py", &numbered("a", 4))]),
    );
    assert_eq!(read(&place, &[]), "a.py 1-4");
}

#[test]
fn an_export_alone_gives_a_new_store_its_coverage() {
    let place = shop();
    calls(&place, &["head -3 a.py", "cat lib/b.py"]);
    events(&place);
    place.sh("rm -rf .agentcov/store");
    place.write("a.py", numbered("new", 1) + &numbered("a", 60));
    assert_eq!(read(&place, &[]), "a.py 2-4; lib/b.py 1-9");
    assert_eq!(events(&place).len(), 2);
}

#[test]
fn projects_that_share_a_storage_folder_take_only_their_own_history_from_it() {
    let place =
        Place::with(&[("a.py", &numbered("a", 9)), (".agentcov.toml", "storage_dir = '../records'\n")]);
    let [mut ours, mut theirs] = [foreign("1", "a.py", 1, 2), foreign("2", "a.py", 5, 6)];
    (ours["repo_root"], theirs["repo_root"]) = (json!(place.root), json!(place.home.join("other")));
    let shared = format!("{ours}\n{theirs}\n");
    place.write("../records/events.jsonl", &shared);
    assert_eq!(read(&place, &[]), "a.py 1-2");
    assert_eq!(place.read("../records/events.jsonl"), shared);
    assert_eq!(place.sh("cat ../records/shop-*/events.jsonl").lines().count(), 1);
}

#[test]
fn both_forms_of_import_go_in_once() {
    let place = shop();
    let import = |given: Value| {
        place.write("../reads.json", format!("\u{feff}{given}"));
        place.ok(&["agentcov", "import", "../reads.json"])
    };
    let flat = json!([{"cmd": "TOKEN=hunter2 view", "ranges": ["./a.py:1:3", format!("{}/lib/b.py:9", place.root.display())]}]);
    assert_eq!(import(flat.clone()), format!("imported 2 event(s) into {} (2)\n", place.root.display()));
    insta::assert_snapshot!(place.stable(&import(flat)), @r"imported 0 event(s) into ~/shop (0)");
    import(
        json!({"tasks": [{"prompt": "Audit", "children": [{"kind": "review", "children": [{"coverage": [{"command": "view", "ranges": ["a.py:58:99"]}]}]}]}]}),
    );
    assert_eq!(read(&place, &[]), "a.py 1-3,58-60; lib/b.py 9");
    let events = events(&place);
    assert_eq!(
        json!([events.len(), events[0]["command"], events[2]["task_path"]]),
        json!([3, "TOKEN=[REDACTED] view", ["Audit", "review", "task"]])
    );
}

#[test]
fn a_malformed_range_is_reported_and_a_broken_file_changes_nothing() {
    let place = shop();
    let import = |text: &str| {
        place.write("../reads.json", text);
        place.run(&["agentcov", "import", "../reads.json"])
    };
    let broken = ["[{\"ranges\": [\"a.py:1\"]},\n{", "{\"files\": []}", "[{\"range\": []}]", ""];
    insta::assert_snapshot!(broken.map(|text| import(text).error()).concat(), @r#"
    agentcov: error: cannot import ../reads.json: EOF while parsing an object at line 2 column 1
    agentcov: error: cannot import ../reads.json: it has neither "coverage" nor "tasks"
    agentcov: error: cannot import ../reads.json: missing field `ranges` at line 1 column 14
    agentcov: error: cannot import ../reads.json: EOF while parsing a value at line 1 column 0
    "#);
    assert_eq!(summary(&place, &[])["events"], 0);

    let ran =
        import(r#"[{"ranges": ["a.py:2"]}, {"ranges": ["a.py:9:3", "a.py:61", "gone.py:1", "../x:1", 7]}]"#);
    insta::assert_snapshot!(place.show(ran), @r#"
    imported 6 event(s) into ~/shop (6)
    --- stderr
    warning: ../reads.json: item 2: the range "a.py:9:3" is not path:line or path:start:end, counted from 1
    warning: ../reads.json: item 2: the range "a.py:61" begins after the file's last line
    warning: ../reads.json: item 2: the range "gone.py:1" names no text file of the project
    warning: ../reads.json: item 2: the range "../x:1" is outside the project
    warning: ../reads.json: item 2: the range 7 is not path:line or path:start:end, counted from 1
    "#);
    assert_eq!((read(&place, &[]).as_str(), &summary(&place, &[])["unknown_events"]), ("a.py 2", &json!(5)));
}

#[test]
fn a_file_that_has_not_changed_is_not_read_again() {
    let place = shop();
    append(&place, "not JSON\n");
    let [first, second] = [(); 2].map(|()| place.stable(&place.run(&["agentcov", "summary"]).stderr));
    insta::assert_snapshot!(first, @r"warning: line 1 of ~/shop/.agentcov/events.jsonl is skipped: it is not a JSON object");
    insta::assert_snapshot!(second, @"");
}
