//! Coverage from transcripts, alone and beside the hooks.

use super::*;

#[test]
fn a_codex_search_goes_to_the_sessions_own_folder_and_id_from_wherever_it_is_backfilled() {
    let place = Place::with(&[("lib/b.py", &numbered("b", 9))]);
    let rows = [
        ("session_meta", json!({"id": "rollout", "cwd": place.root.join("lib")})),
        (
            "response_item",
            json!({"type": "function_call", "name": "exec_command", "call_id": "c", "arguments": r#"{"cmd": "rg -n b_3"}"#}),
        ),
        (
            "response_item",
            json!({"type": "function_call_output", "call_id": "c", "output": "b.py:3:b_3 = 'line 3 of b'\n"}),
        ),
    ];
    let rows = rows.map(|(kind, payload)| {
        format!("{}\n", json!({"timestamp": "2021-01-01T00:00:00Z", "type": kind, "payload": payload}))
    });
    place.write("../rollout.jsonl", rows.concat());
    place.sh("cd ..; agentcov --root shop backfill --path rollout.jsonl; test ! -e .agentcov");
    let report = json_report(&place);
    assert_eq!(report["files"]["lib/b.py"]["lines"]["3"]["search_hit_count"], 1);
    assert_eq!(report["sessions"][0]["session_id"], "rollout");
}

#[test]
fn a_transcript_of_a_moved_checkout_that_ends_inside_a_character_is_mapped_onto_the_project() {
    let place = Place::with(&[("b.py", &numbered("b", 9))]);
    let old = place.home.join("before/shop");
    let transcript = claude_transcript("s", &old, &[("t1", "cat b.py", &numbered("b", 9))]);
    backfill(&place, "s.jsonl", [transcript.as_bytes(), b"{\"type\":\"caf\xc3"].concat());
    assert_eq!(read(&place, &[]), "b.py 1-9");
    assert!(!old.exists());
}

#[test]
fn backfilling_again_after_an_edit_credits_no_new_line() {
    let place = Place::with(&[("b.py", &numbered("b", 9))]);
    let transcript = claude_transcript("s", &place.root, &[("t1", "cat b.py", &numbered("b", 9))]);
    backfill(&place, "s.jsonl", &transcript);
    let exported = place.read(".agentcov/events.jsonl");
    place.write("b.py", numbered("b", 10));
    backfill(&place, "s.jsonl", &transcript);
    assert!(report(&place, &[]).contains("DA:9,1\nDA:10,0\n"));
    assert_eq!((exported.lines().count(), &exported), (1, &place.read(".agentcov/events.jsonl")));
}

#[test]
fn a_call_that_a_hook_and_the_transcript_both_saw_counts_once_as_the_transcript_has_it() {
    let place = Place::with(&[("b.py", &numbered("b", 9))]);
    call_in(&place, "claude", "s", "cat b.py");
    assert_eq!(read(&place, &[]), "b.py 1-9");
    backfill(
        &place,
        "s.jsonl",
        claude_transcript("s", &place.root, &[("cat b.py", "cat b.py", &numbered("b", 4))]),
    );
    assert!(report(&place, &[]).contains("DA:4,1\nDA:5,0\n"));
    assert_eq!(summary(&place, &[])["sessions"], 1);
    let event: Value = serde_json::from_str(&place.read(".agentcov/events.jsonl")).unwrap();
    assert_eq!(event["ranges"][0]["end"], 4);
}

#[test]
fn a_forks_copy_of_a_call_counts_once_but_belongs_to_both_sessions() {
    let place = Place::with(&[("b.py", &numbered("b", 9))]);
    for session in ["origin", "fork"] {
        backfill(
            &place,
            &format!("{session}.jsonl"),
            claude_transcript(session, &place.root, &[("t1", "cat b.py", &numbered("b", 9))]),
        );
    }
    for filters in [&[][..], &["--session", "fork"], &["--session", "fork", "--session", "origin"]] {
        assert!(report(&place, filters).contains("DA:1,1\n"), "{filters:?}");
    }
}

#[test]
fn a_line_read_very_often_keeps_its_count_and_a_bounded_attribution() {
    let place = Place::with(&[("b.py", &numbered("b", 2))]);
    let items: Value =
        (0..3000).map(|number| json!({"cmd": format!("view {number}"), "ranges": ["b.py:1:2"]})).collect();
    place.write("../reads.json", items.to_string());
    place.ok(&["agentcov", "import", "../reads.json"]);
    let line = &json_report(&place)["files"]["b.py"]["lines"]["2"];
    let lengths = ["attributions", "events", "commands"].map(|key| line[key].as_array().unwrap().len());
    assert_eq!((&line["read_count"], lengths), (&json!(3000), [24, 24, 12]));
}
