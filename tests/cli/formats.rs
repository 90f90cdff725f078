//! Backfills from the agents that have no hooks of ours, and from many transcripts at once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Place, numbered};

/// Writes a transcript below the home folder, dated so that it is not still being written.
fn transcript(place: &Place, name: &str, text: &str) -> PathBuf {
    let path = place.home.join(name);
    place.write(&path, text);
    File::open(&path)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_770_000_000))
        .unwrap();
    path
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn backfill(place: &Place, path: &Path) -> String {
    place.ok(&["agentcov", "backfill", "--path", path.to_str().unwrap()])
}

/// The lines of a file that were read with at least this confidence.
fn read_lines(place: &Place, file: &str, confidence: &str) -> Vec<u32> {
    let out = place.home.join("coverage.json");
    place.ok(&[
        "agentcov",
        "report",
        "--format",
        "json",
        "--min-confidence",
        confidence,
        "--out",
        out.to_str().unwrap(),
    ]);
    let report: Value = serde_json::from_str(&place.read(out)).unwrap();
    let lines = report["files"][file]["lines"].as_object().into_iter().flatten();
    let mut read: Vec<u32> = lines
        .filter(|(_, line)| line["read_count"] != 0)
        .map(|(number, _)| number.parse().unwrap())
        .collect();
    read.sort_unstable();
    read
}

fn cursor_rows(calls: &[(&str, Value)]) -> String {
    let row = |(name, input): &(&str, Value)| json!({"role": "assistant", "message": {"content": [{"type": "tool_use", "name": name, "input": input}]}});
    lines(&calls.iter().map(row).collect::<Vec<_>>())
}

/// A Gemini CLI session of this project that reads `a.py`.
fn gemini(place: &Place, id: &str, more: &[Value]) -> PathBuf {
    place.write(place.home.join(".gemini/tmp/shop/.project_root"), place.root.to_str().unwrap());
    let result = json!([{"functionResponse": {"id": id, "response": {"output": place.read("a.py")}}}]);
    let call = json!({"id": id, "name": "read_file", "args": {"file_path": "a.py"}, "status": "success", "result": result});
    let header = json!({"sessionId": id, "projectHash": "", "startTime": "2026-01-01T00:00:00Z"});
    let reply = json!({"id": id, "type": "gemini", "timestamp": "2026-01-01T00:00:01Z", "toolCalls": [call]});
    transcript(
        place,
        &format!(".gemini/tmp/shop/chats/session-{id}.jsonl"),
        &lines(&[&[header], more, &[reply]].concat()),
    )
}

#[test]
fn a_call_that_cursor_tells_through_claudes_hook_is_cursors_and_counts_once() {
    let place = Place::with(&[("a.py", &numbered("a", 5)), ("b.py", "one\n")]);
    let (log, file) = (place.home.join("c1.jsonl"), place.root.join("b.py"));
    let fire = |event: &str, mut payload: Value| {
        let common = json!({"cursor_version": "3.8", "conversation_id": "c1", "cwd": "", "workspace_roots": [place.root], "transcript_path": log});
        payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        place.fire("claude", event, payload);
    };
    let shell = json!({"tool_name": "Shell", "tool_use_id": "h1", "tool_input": {"command": "head -2 a.py"},
        "tool_output": json!({"output": numbered("a", 2), "exitCode": 0}).to_string()});
    let write = json!({"tool_name": "Write", "tool_use_id": "h2", "tool_input": {"file_path": file}, "tool_output": "{}"});
    fire("sessionStart", json!({}));
    // Hooks in both the user's and the project's settings fire twice.
    fire("postToolUse", shell.clone());
    fire("postToolUse", shell.clone());
    fire("preToolUse", write.clone());
    let replace = json!({"path": file, "old_string": "one", "new_string": "one two"});
    place.write(&log, cursor_rows(&[("Shell", shell["tool_input"].clone()), ("StrReplace", replace)]));
    assert_eq!(place.steps().len(), 2);
    place.write("b.py", "one two\n");
    fire("postToolUse", write);

    insta::assert_snapshot!(place.stable(&backfill(&place, &log)), @r"
    cursor session c1: no new tool calls
    note: Cursor keeps no tool results, times or token counts, so reads are inferred and a failed edit looks like any other
    ");
    let sessions = place.json(&["agentbisect", "sessions", "--json"])["sessions"].clone();
    assert_eq!(
        (&sessions[0]["agent"], &sessions[0]["steps"], &sessions[1]),
        (&json!("cursor"), &json!(2), &Value::Null)
    );
    assert_eq!(read_lines(&place, "a.py", "inferred"), [1, 2]);
}

#[test]
fn reads_with_no_result_are_inferred_and_windows_paths_map_onto_the_project() {
    let place = Place::with(&[("src/a.py", &numbered("a", 9)), ("src/b.py", "one\n")]);
    place.write("src/b.py", "two\n");
    let rows = cursor_rows(&[
        ("Read", json!({"path": r"C:\dev\shop\src\a.py", "offset": 3, "limit": 2})),
        ("Read", json!({"path": r"C:\dev\shop\src\a.py", "offset": -2})),
        ("StrReplace", json!({"path": r"c:\dev\shop\src\b.py", "old_string": "one", "new_string": "two"})),
    ]);
    insta::assert_snapshot!(place.stable(&backfill(&place, &transcript(&place, "c1.jsonl", &rows))), @r"
    imported 3 event(s) into ~/shop (3)
    cursor session c1: 3 new tool calls
    note: Cursor keeps no tool results, times or token counts, so reads are inferred and a failed edit looks like any other
    ");
    assert_eq!(
        (read_lines(&place, "src/a.py", "inferred"), read_lines(&place, "src/a.py", "exact")),
        (vec![3, 4], vec![])
    );
    assert_eq!(place.changes(), ["c1:3: src/b.py"]);

    // Saved again, it has another time.
    fs::remove_file(place.home.join("c1.jsonl")).unwrap();
    place.write(place.home.join("c1.jsonl"), rows.replace(':', ": ").replace(r": \\", r":\\"));
    insta::assert_snapshot!(place.stable(&backfill(&place, &place.home.join("c1.jsonl"))), @r"
    cursor session c1: no new tool calls
    note: Cursor keeps no tool results, times or token counts, so reads are inferred and a failed edit looks like any other
    ");
}

#[test]
fn a_project_below_a_containers_folder_is_found_and_another_project_is_refused() {
    let place = Place::with(&[("a.py", &numbered("a", 2))]);
    let run = |name: &str, files: &[&str]| {
        let steps: Vec<_> = files.iter().map(|file| json!({"tool_name": "read_file", "tool_args": {"path": file}, "tool_result": numbered("a", 2)})).collect();
        transcript(&place, name, &json!({"metadata": {"cwd": "/workspace"}, "steps": steps}).to_string())
    };
    let foreign =
        run("other.json", &["/workspace/lib/a.py", "/workspace/x.py", "/workspace/y.py", "/workspace/z.py"]);
    insta::assert_snapshot!(place.shown(&["agentcov", "backfill", "--path", foreign.to_str().unwrap()]), @r"
    --- stderr
    agentcov: error: session other-e262701a ran in /workspace, and the files that it names are not those of ~/shop
    hint: run this in that session's project
    --- exit 2
    ");
    backfill(&place, &run("run.json", &["/workspace/app/a.py"]));
    assert_eq!(read_lines(&place, "a.py", "exact"), [1, 2]);
}

#[test]
fn one_bad_file_is_reported_and_the_rest_go_in() {
    let place = Place::with(&[("a.py", &numbered("a", 2))]);
    (0..20).for_each(|id| drop(gemini(&place, &format!("g{id}"), &[])));
    let manifest = json!({"session_id": "s1", "cwd": place.root});
    transcript(&place, ".cline/data/sessions/s1/s1.json", &manifest.to_string());
    transcript(&place, ".cline/data/sessions/s1/s1.messages.json", "{\"messages\": [");
    let ran = place.run(&["agentcov", "backfill", "--all"]);
    assert_eq!(ran.stdout.matches("1 new tool call").count(), 20);
    insta::assert_snapshot!(place.stable(&ran.error()), @r"warning: ~/.cline/data/sessions/s1/s1.messages.json: ~/.cline/data/sessions/s1/s1.messages.json is not complete JSON: EOF while parsing a list at line 1 column 14");
}

#[test]
fn a_second_backfill_opens_no_unchanged_transcript() {
    let place = Place::with(&[("a.py", &numbered("a", 2))]);
    let path = gemini(&place, "g1", &[]);
    place.ok(&["agentcov", "backfill", "--all"]);
    // Whatever opened it now would find another session there.
    let other = place.read(&path).replace("g1", "g2");
    transcript(&place, path.to_str().unwrap(), &other);
    assert_eq!(place.ok(&["agentcov", "backfill", "--all"]), "gemini session g1: no new tool calls\n");
    transcript(&place, path.to_str().unwrap(), &(other + "\n"));
    insta::assert_snapshot!(place.shown(&["agentcov", "backfill", "--all"]), @r"
    imported 1 event(s) into ~/shop (1)
    gemini session g2: 1 new tool call
    ");
}

#[test]
fn images_are_not_stored_and_a_record_past_the_limit_is_named() {
    let place = Place::with(&[("a.py", &numbered("a", 2))]);
    let image = |megabytes: usize| json!({"type": "user", "content": [{"inlineData": {"data": "iVBO".repeat(megabytes << 18)}}]});
    let printed = backfill(&place, &gemini(&place, "g1", &[image(4), image(65)]));
    insta::assert_snapshot!(place.stable(&printed), @r"
    imported 1 event(s) into ~/shop (1)
    gemini session g1: 1 new tool call
      skipped 1 record: record over 64 MiB
    ");
    let stored = walkdir::WalkDir::new(place.root.join(".agentcov"))
        .into_iter()
        .map(|file| file.unwrap().metadata().unwrap().len());
    assert!(stored.sum::<u64>() < 2 << 20);
}

#[test]
fn a_session_outlives_its_transcript() {
    let place = Place::with(&[("a.py", &numbered("a", 2))]);
    let path = gemini(&place, "g1", &[]);
    place.ok(&["agentcov", "backfill", "--all"]);
    fs::remove_file(path).unwrap();
    place.write(place.home.join("other.json"), json!([{"tool_name": "ls"}]).to_string());
    backfill(&place, &place.home.join("other.json"));
    fs::remove_file(place.root.join(".agentcov/store/transcripts")).unwrap();
    let steps = place.json(&["agentbisect", "steps", "--session", "g1", "--json"]);
    assert_eq!(
        (&steps["steps"][1]["tool_use_id"], read_lines(&place, "a.py", "exact")),
        (&json!("g1"), vec![1, 2])
    );
}
