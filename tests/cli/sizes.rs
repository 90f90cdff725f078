//! What is written stays in proportion to what was recorded.

use serde_json::{Value, json};

use crate::support::{Place, numbered};

#[test]
fn a_long_prompt_is_whole_once_and_not_once_for_each_step() {
    let place = Place::with(&[("a.py", "1\n")]);
    let prompt = format!("Fix this log:\n{}end", numbered("log", 10_000));
    place.start_session();
    place.fire("codex", "UserPromptSubmit", json!({"prompt": prompt}));
    (2..8).for_each(|n| place.shell_call(&format!("c{n}"), &format!("echo {n} > a.py")));

    let listed = place.ok(&["agentbisect", "steps", "--json"]);
    assert_eq!(
        serde_json::from_str::<Value>(&listed).unwrap()["long_prompts"],
        json!([{"step": 1, "text": prompt}])
    );
    assert_eq!(listed.matches("log_10000 ").count(), 1);
    let found = place.ok(&["agentbisect", "find", "grep -q '[1-4]' a.py", "--json"]);
    for output in [found, place.read(".agentcov/reports/find.html")] {
        assert!(output.contains("Fix this log") && !output.contains("log_500 "));
    }
}

#[test]
fn a_large_automatic_report_leaves_out_the_calls_of_each_line_and_says_so() {
    let place = Place::with(&[("small.py", "1\n"), ("large.py", &numbered("a", 6000))]);
    let automatic = || {
        place.ok(&["agentcov", "refresh"]);
        serde_json::from_str::<Value>(&place.read(".agentcov/coverage.json")).unwrap()
    };
    place.start_session();
    place.shell_call("small", "cat small.py");
    let small = automatic();
    assert_eq!(small["line_calls_omitted"], false);
    assert_eq!(small["files"]["small.py"]["lines"]["1"]["commands"], json!(["cat small.py"]));

    (0..5)
        .for_each(|n| place.shell_call(&format!("c{n}"), &format!("cat large.py # {n} {}", "x".repeat(200))));
    let large = automatic();
    let line = &large["files"]["large.py"]["lines"]["6000"];
    assert_eq!(
        (&large["line_calls_omitted"], &line["read_count"], line.get("commands")),
        (&json!(true), &json!(5), None)
    );

    place.ok(&["agentcov", "report", "--format", "json"]);
    let complete = place.read(".agentcov/coverage.json");
    assert!(complete.len() > 20_000_000 && complete.contains("\"line_calls_omitted\": false"));
}
