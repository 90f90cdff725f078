//! Files that are damaged, replaced, huge or foreign.

use serde_json::json;

use super::claude::{call, prompt, result};
use super::*;
use crate::agents::lossy_json;
use crate::agents::shared::jsonl::MAX_RECORD_BYTES;

fn skipped(reading: &ParsedBatch) -> Vec<(&str, u64)> {
    reading.skipped.iter().map(|(reason, count)| (reason.as_str(), *count)).collect()
}

#[test]
fn damage_never_stops_a_reading_and_is_counted_once() {
    let text = |text: &str| prompt(1, "TEXT").to_string().replace("TEXT", text) + "\r\n";
    let invalid = text("caf?").bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect::<Vec<_>>();
    let waiting = call(2, "a", "Bash", json!({"command": "ls"}));
    let middle = format!("{waiting}\n\nnot json\n{{\"type\":\"novel\"}}\n7\n{}", text("cut \\ud83d"));
    let (home, last) = (Home::new(), text("last"));
    let whole = ["\u{feff}".as_bytes(), &invalid, middle.as_bytes(), last.as_bytes()].concat();
    let transcript = identify(&home.write("s.jsonl", &whole[..whole.len() - 9]));

    let first = read_on(&transcript, None);
    assert_eq!(story(&first), ["> caf\u{fffd}", "a: $ ls (failed) => ?", "> cut \u{fffd}"]);
    let reasons = [
        "line that is not JSON",
        "record of an unknown shape",
        "unfinished last line",
        "unknown record type \"novel\"",
    ];
    assert_eq!((skipped(&first), first.with_invalid_text), (reasons.map(|reason| (reason, 1)).into(), 2));
    let second = read_on(&transcript, Some(&first.cursor));
    assert_eq!((story(&second), skipped(&second)), (vec![], vec![("unfinished last line", 1)]));
    home.write("s.jsonl", whole);
    assert_eq!(story(&read_on(&transcript, Some(&second.cursor))), ["> last"]);
}

#[test]
fn only_lone_surrogates_are_replaced() {
    for (json, text) in [
        (r#""\ud83d\ude00""#, "😀"),
        (r#""\\ud83d""#, r"\ud83d"),
        (r#""\\\uDE00\ud83d\ud83d\ude00""#, "\\\u{fffd}\u{fffd}😀"),
    ] {
        assert_eq!(serde_json::from_str::<String>(&lossy_json(json.as_bytes())).unwrap(), text);
    }
}

#[test]
fn a_file_that_shrank_or_was_replaced_is_read_from_its_start() {
    for replacement in [vec![prompt(1, "new")], vec![prompt(1, "new"), prompt(2, "owt"), prompt(3, "three")]]
    {
        let home = Home::new();
        let transcript = identify(&home.write("s.jsonl", lines(&[prompt(1, "one"), prompt(2, "two")])));
        let cursor = read_on(&transcript, None).cursor;
        home.write("s.jsonl", lines(&replacement));
        assert_eq!(read_on(&transcript, Some(&cursor)).activity.len(), replacement.len());
    }
}

#[test]
fn a_long_session_comes_in_bounded_readings_that_keep_its_order() {
    let output = "x".repeat(100_000);
    let rows = |seconds: &mut dyn Iterator<Item = u32>| {
        let pair = |at: u32| {
            [
                call(at, &at.to_string(), "Bash", json!({"command": "ls"})),
                result(at, &at.to_string(), &output),
            ]
        };
        lines(&seconds.flat_map(pair).collect::<Vec<_>>())
    };
    let home = Home::new();
    let transcript = identify(&home.write("s.jsonl", rows(&mut (0..40).filter(|at| at % 13 != 12))));
    home.write("s/subagents/agent-a.jsonl", rows(&mut (12..40).step_by(13)));
    let mut readings = vec![read_on(&transcript, None)];
    while let Some(last) = readings.last().filter(|last| last.more) {
        readings.push(read_on(&transcript, Some(&last.cursor)));
    }
    let order = readings.iter().flat_map(calls).map(|call| call.id.as_ref().unwrap().parse::<u32>().unwrap());
    assert_eq!(order.collect::<Vec<_>>(), (0..40).collect::<Vec<_>>());
    assert!(readings.len() > 2);
}

#[test]
fn an_enormous_record_is_named_and_passed_over() {
    let text =
        [lines(&[prompt(1, "one")]), "x".repeat(MAX_RECORD_BYTES), "\n".into(), lines(&[prompt(2, "two")])]
            .concat();
    let reading = read(&Home::new().write("s.jsonl", text));
    assert_eq!(story(&reading), ["> one", "> two"]);
    assert_eq!(skipped(&reading), [("record over 64 MiB", 1)]);
}

#[test]
fn other_files_are_no_transcripts_and_utf16_is_named() {
    let (home, claude) = (Home::new(), named("claude").unwrap());
    for content in [
        &b""[..],
        b"\x89PNG\0\0",
        b"[1]\n",
        b"{\"id\":\"a\",\"timestamp\":\"2026-01-01T00:00:00Z\"}\n{\"type\":\"user\"}\n",
    ] {
        let path = home.write("other.jsonl", content);
        assert!(
            AGENTS.iter().all(|agent| agent.identify(&path).unwrap_or_default().is_empty()),
            "{content:?}"
        );
    }
    let error = claude.identify(&home.write("wide.jsonl", b"\xff\xfe{\0}\0")).unwrap_err();
    assert!(error.to_string().contains("UTF-16"));
}
