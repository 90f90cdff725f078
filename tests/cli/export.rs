//! A record that is exported, and imported in another clone.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::{Place, numbered};

/// A branch on which a session read `a.py:1-5`, changed line 3, and changed line 8 unread.
fn recorded() -> Place {
    let place = Place::with(&[("a.py", &numbered("a", 9)), (".env", "TOKEN=planted0secret1value\n")]);
    place.sh("git checkout -qb topic");
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "Tune the numbers"}));
    place.shell_call("read", "head -5 a.py; cat .env");
    place.shell_call("draft", "sed -i 's/line 3 of a/first draft/' a.py");
    place.shell_call("seen", "sed -i 's/first draft/final wording/' a.py");
    place.shell_call("blind", "sed -i 's/line 8 of a/unread wording/' a.py");
    place.shell_call("new", "cat > b.py <<'END'\nheredoc_body = 'only in the source'\nEND");
    place.shell_call("commit", "git add -A && git commit -qm work");
    place.ok(&["agentcov", "export", "-o", "../record"]);
    place
}

/// Squashes the branch, and clones the result to `../ci`, where `later` is then committed.
fn clone_after_squash(place: &Place, later: &str) {
    place.sh(&format!(
        "git checkout -qb squashed main; git merge -q --squash topic; git commit -qm squashed
         git clone -q --no-local --single-branch . ../ci; cd ../ci; {later}
         git commit -qam later --allow-empty"
    ));
}

fn in_clone(place: &Place, command: &str) -> Value {
    serde_json::from_str(&place.sh(&format!("cd ../ci; agentcov {command} --json"))).unwrap()
}

fn unpacked(place: &Place) -> String {
    let mut json = String::new();
    let packed = std::fs::File::open(place.home.join("record")).unwrap();
    flate2::read::GzDecoder::new(packed).read_to_string(&mut json).unwrap();
    json
}

#[test]
fn origins_reads_and_blind_edits_survive_a_squash_and_later_edits() {
    let place = recorded();
    clone_after_squash(&place, "sed -i '1i import os' a.py");
    let import = || place.sh("cd ../ci; agentcov import ../record");
    insta::assert_snapshot!(import(), @"../record: 1 session added, 0 updated, 0 already here");
    insta::assert_snapshot!(import(), @"../record: 0 sessions added, 0 updated, 1 already here");

    let author = |range: &Value| {
        let origin = &range["origin"];
        let who = origin["step"]["tool_use_id"].as_str().or(origin["commit"]["subject"].as_str());
        format!("{} {}", range["start"], who.unwrap_or("unknown"))
    };
    let authors = |file: &str| {
        Vec::from_iter(
            in_clone(&place, &format!("blame {file}"))["ranges"].as_array().unwrap().iter().map(author),
        )
    };
    assert_eq!(authors("a.py"), ["1 later", "2 start", "4 seen", "5 start", "9 blind", "10 start"]);
    assert_eq!(authors("b.py"), ["1 new"]);
    assert_eq!(in_clone(&place, "blame b.py")["ranges"][0]["origin"]["step"]["prompt"], "Tune the numbers");
    assert_eq!(in_clone(&place, "summary a.py")["read_lines"], 4);
    let blind = in_clone(&place, "blind-edits");
    assert_eq!(
        Vec::from_iter(blind["edits"].as_array().unwrap().iter().map(|edit| &edit["step"]["tool_use_id"])),
        ["blind"]
    );
}

#[test]
fn an_export_holds_no_source_and_no_secret_and_prompts_only_if_wanted() {
    let place = recorded();
    let json = unpacked(&place);
    for text in [
        "line 1 of a",
        "first draft",
        "final wording",
        "heredoc_body",
        "planted0",
        ".env",
        place.root.to_str().unwrap(),
    ] {
        assert!(!json.contains(text), "{text} is in {json}");
    }
    assert!(json.contains("Tune the numbers"));
    place.ok(&["agentcov", "export", "--no-prompts", "-o", "../record"]);
    assert!(!unpacked(&place).contains("Tune"));
}

#[test]
fn a_later_export_continues_a_session_and_none_changes_a_recorded_one() {
    let place = recorded();
    place.sh("git clone -q . ../ci; cp ../record ../older");
    place.shell_call("more", "tail -1 a.py");
    place.ok(&["agentcov", "export", "-o", "../record"]);
    insta::assert_snapshot!(place.sh("agentcov import ../record; cd ../ci; agentcov import ../older ../record ../older"), @"
    ../record: 0 sessions added, 0 updated, 1 already here
    ../older: 1 session added, 0 updated, 0 already here
    ../record: 0 sessions added, 1 updated, 0 already here
    ../older: 0 sessions added, 0 updated, 1 already here
    ");
    assert_eq!(in_clone(&place, "summary a.py")["read_lines"], 5);
}

#[test]
fn the_placeholders_of_an_imported_session_reach_no_file() {
    let place = recorded();
    clone_after_squash(&place, "");
    place.sh("cd ../ci; agentcov import ../record; agentcov gc; agentcov doctor");
    for command in [
        "fork 2 --force",
        "fork 2 --into ../copy",
        "revert 3 --force",
        "diff 3",
        "find true",
        "bundle export",
    ] {
        let ran = place.run(&["sh", "-c", &format!("cd ../ci; agentcov {command} --session s1")]);
        insta::allow_duplicates! { insta::assert_snapshot!(ran.error(), @r"
        agentcov: error: session s1 came from an export, which holds no files
        hint: ask its author for `agentcov bundle export`, or name a session that was recorded here
        "); }
    }
    assert_eq!(place.sh("cd ../ci; git status --porcelain"), "");
}

#[test]
fn a_damaged_export_is_refused_whole() {
    let place = recorded();
    place.sh("git clone -q . ../ci; head -c 200 ../record > ../bad");
    let import = || place.run(&["sh", "-c", "cd ../ci; agentcov import ../bad"]).error();
    import();
    let sound: Value = serde_json::from_str(&unpacked(&place)).unwrap();
    for (pointer, value) in [
        ("/version", json!(2)),
        ("/files/0/path", json!("../outside")),
        ("/files/0/versions/1/0/0", json!(4_000_000_000_u32)),
        ("/sessions/0/id", json!("")),
        ("/sessions/0/steps/1/at", json!(i64::MAX)),
        ("/sessions/0/steps/2/changes/0/version", json!(99)),
        ("/sessions/0/steps/1/calls/0/prompt", json!(99)),
        ("/sessions/0/steps/1/calls/0/accesses/0/lines/0/1", json!(99)),
    ] {
        let mut damaged = sound.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packed.write_all(damaged.to_string().as_bytes()).unwrap();
        place.write("../bad", packed.finish().unwrap());
        import();
        assert_eq!(in_clone(&place, "sessions")["sessions"], json!([]), "{pointer}");
    }
}

#[test]
fn agent_trace_gives_each_sessions_lines_and_a_revision_only_while_they_fit_it() {
    let place = recorded();
    let trace = || -> Value {
        place.ok(&["agentcov", "export", "--format", "agent-trace", "-o", "../trace.json"]);
        serde_json::from_str(&place.read("../trace.json")).unwrap()
    };
    let ranges = json!([{"start_line": 3, "end_line": 3}, {"start_line": 8, "end_line": 8}]);
    let conversation = json!({"url": "agentcov:session/s1", "contributor": {"type": "ai"}, "ranges": ranges});
    assert_eq!(trace()["files"][0], json!({"path": "a.py", "conversations": [conversation]}));
    assert_eq!(trace()["vcs"]["revision"], place.sh("git rev-parse HEAD").trim());
    place.sh("sed -i 1d a.py");
    assert_eq!(trace()["vcs"], Value::Null);
}

#[test]
fn a_review_of_imported_sessions_counts_a_later_sessions_test_run() {
    let check = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): import a\n";
    let place =
        Place::with(&[("a.py", "price = 1\n"), ("test_a.py", check), (".gitignore", "__pycache__\n")]);
    place.sh("git checkout -qb topic");
    place.shell_call("read", "cat a.py");
    place.shell_call("edit", "sed -i s/1/2/ a.py");
    place.sh("git commit -qam work; git clone -q . ../ci");
    let findings = || {
        place.sh("agentcov export -o ../record; cd ../ci; agentcov import ../record");
        let review = place.sh("cd ../ci; agentcov review origin/main... --format json");
        let review: Value = serde_json::from_str(&review).unwrap();
        Vec::from_iter(review["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].clone()))
    };
    assert_eq!(findings(), ["untested"]);
    let printed = place.sh("python3 -m unittest 2>&1");
    let run = json!({"session_id": "s2", "tool_name": "Bash", "tool_use_id": "test",
                     "tool_input": {"command": "python3 -m unittest"}, "tool_response": printed});
    place.fire("codex", "PostToolUse", run);
    assert_eq!(findings(), Vec::<Value>::new());
}
