//! `sessions`, `steps` and `show`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::Place;

/// A Codex session on the branch `topic`, and an old Claude Code session that only its transcript tells of.
fn two_sessions() -> Place {
    let place = Place::with(&[("calc.py", "RATE = 2\n"), (".env", "KEY=k2j4h5g6f7d8s9a0q1w2\n")]);
    let said = |text: &str| json!({"type": "text", "text": text});
    let call = json!({"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "make test"}});
    let output = format!("Exit code 2\n{}KEY=k2j4h5g6f7d8s9a0q1w2 is \u{1b}[31mwrong", "ok\n".repeat(14));
    let rows = [
        ("user", json!("Prüfe die STEUER")),
        ("assistant", json!([said("I will run the tests."), call])),
        ("user", json!([{"type": "tool_result", "tool_use_id": "t1", "is_error": true, "content": output}])),
        ("assistant", json!([said("They fail.")])),
    ];
    let row = |(second, (role, content)): (usize, (&str, Value))| {
        let (time, message) =
            (format!("2021-01-01T00:00:0{second}Z"), json!({"role": role, "content": content}));
        format!(
            "{}\n",
            json!({"type": role, "uuid": time, "sessionId": "old", "cwd": place.root, "timestamp": time, "message": message})
        )
    };
    place.write("../old.jsonl", rows.into_iter().enumerate().map(row).collect::<String>());
    place.sh("agentcov backfill --path ../old.jsonl; git switch -qc topic");
    place.start_session();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": "Raise the rate"}));
    place.shell_call("c1", "cat calc.py");
    place.shell_call("c2", &format!("cd {} && sed -i s/2/3/ calc.py", place.root.display()));
    place
}

#[test]
fn sessions_are_listed_with_their_branches_and_found_by_what_they_did() {
    let place = two_sessions();
    assert_snapshot!(place.shown(&["agentcov", "sessions"]), @r"
    SESSION  AGENT   STARTED (UTC)     BRANCH  STEPS  FILES  TOKENS IN  OUT  PROMPT
    old      claude  [time]  main        1      0          0    0  Prüfe die STEUER
    s1       codex   [time]  topic       2      1          0    0  Raise the rate
    ");
    for (filter, expected) in [
        (["--grep", "PRÜFE"], "old"),
        (["--grep", "make test"], "old"),
        (["--grep", "calc.py"], "s1"),
        (["--grep", "%"], ""),
        (["--since", "1d"], "s1"),
        (["--agent", "claude"], "old"),
        (["--branch", "topic"], "s1"),
    ] {
        let listed = place.json(&[&["agentcov", "sessions", "--json"], &filter[..]].concat());
        let ids =
            listed["sessions"].as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap());
        assert_eq!(ids.collect::<String>(), expected, "{filter:?}");
    }
}

#[test]
fn steps_have_times_and_can_be_narrowed_to_changes() {
    let place = two_sessions();
    assert_snapshot!(place.shown(&["agentcov", "steps", "--changes"]), @r"
    STEP  TIME (UTC)           STATE     SUMMARY                CHANGED
          > Raise the rate
       2  [time]  captured  sed -i s/2/3/ calc.py  calc.py
    ");
}

#[test]
fn show_gives_the_result_and_the_words_while_the_transcript_exists() {
    let place = two_sessions();
    assert_snapshot!(place.shown(&["agentcov", "show", "1", "--session", "old"]), @r"
    Step 1 of session old, at [time] UTC

    Prompt     Prüfe die STEUER
    Said       I will run the tests.
    Call       make test
    Result     exit code 2
    Output     (3 lines left out)
               ok
               ok
               ok
               ok
               ok
               ok
               ok
               ok
               ok
               ok
               ok
               [REDACTED] is \u{1b}[31mwrong
    Then said  They fail.

    It changed no file.
    ");
    assert_snapshot!(place.shown(&["agentcov", "show", "2"]), @r"
    Step 2 of session s1, at [time] UTC

    Prompt     Raise the rate
    Call       cd ~/shop && sed -i s/2/3/ calc.py
    Result     not known without the transcript

    diff --git a/calc.py b/calc.py
    index 3b18573..762539e 100644
    --- a/calc.py
    +++ b/calc.py
    @@ -1,1 +1,1 @@
    -RATE = 2
    +RATE = 3
    ");
    place.sh("rm ../old.jsonl");
    let shown = place.json(&["agentcov", "show", "1", "--session", "old", "--json"]);
    assert_eq!(json!([shown["command"], shown["result"], shown["said"]]), json!(["make test", null, null]));
}
