use serde_json::json;

use super::*;
use crate::model::Change;

fn row(calls: &[(&str, Value)]) -> Value {
    let blocks: Vec<_> =
        calls.iter().map(|(name, input)| json!({"type": "tool_use", "name": name, "input": input})).collect();
    json!({"role": "assistant", "message": {"content": blocks}})
}

#[test]
fn calls_have_no_output_and_what_is_missing_is_not_guessed() {
    let reading = read_records(&[
        json!({"role": "user", "message": {"content": [{"text": "<timestamp>x</timestamp>\n<user_query>\nGo.\n</user_query>"}]}}),
        row(&[
            ("Read", json!({"path": "/shop/a.py", "offset": -5})),
            ("StrReplace", json!({"path": "/shop/a.py", "new_string": "x"})),
        ]),
        json!({"type": "turn_ended"}),
        row(&[("ApplyPatch", "*** Begin Patch\n*** Delete File: /shop/b.py\n*** End Patch".into())]),
    ]);
    let expected = [
        "> Go.",
        "session:1: read /shop/a.py => ?",
        "session:2: edit /shop/a.py => ?",
        "session:3: edit /shop/b.py => ?",
    ];
    assert_eq!(story(&reading), expected);
    assert!(matches!(calls(&reading)[0].action, Action::Read { line_count: Some(0), .. }));
    assert_eq!(first_edit(calls(&reading)[1]).change, Change::Unknown);
}

#[test]
fn a_workspace_is_told_from_one_whose_name_begins_the_same() {
    let home = Home::new();
    for (folder, id, file) in [
        ("dev-my-shop", "a", "/dev/my.shop/a.py"),
        ("dev-my-shop-old", "b", "/dev/my.shop-old/a.py"),
        ("dev-my-shop-lib", "c", "/dev/my.shop/lib/a.py"),
    ] {
        home.write(
            &format!(".cursor/projects/{folder}/agent-transcripts/{id}/{id}.jsonl"),
            lines(&[row(&[("Read", json!({"path": file}))])]),
        );
    }
    let child = home.write(
        ".cursor/projects/dev-my-shop/agent-transcripts/a/subagents/x.jsonl",
        lines(&[row(&[("Glob", json!({}))])]),
    );
    let found = discovered("cursor", &home, Wanted::Project("/dev/my.shop".as_ref()));
    assert_eq!(found.iter().map(|found| &*found.session.0).collect::<Vec<_>>(), ["a", "c"]);
    assert_eq!(story(&read(&child)), ["a:1: read /dev/my.shop/a.py => ?", "[x] x:1: inert => ?"]);
}

#[test]
fn values_in_a_plain_transcript_run_over_lines() {
    let text = "user:\n<user_query>\nGo.\n</user_query>\n\nassistant:\n[Tool call] Write\n  path: /shop/a.yml\n  contents: job:\n  command: make\n\n\
                [Tool call] StrReplace\n  path: /shop/a.yml\n  old_string: a\nb\n  new_string: c\n\n[Tool result] Write\n\n";
    let reading = read(&Home::new().write("s.txt", text));
    assert_eq!(story(&reading), ["> Go.", "s:1: edit /shop/a.yml => ?", "s:2: edit /shop/a.yml => ?"]);
    assert_eq!(
        [applied(calls(&reading)[0], ""), applied(calls(&reading)[1], "a\nb\n")],
        ["job:\n  command: make\n", "c\n"]
    );
}
