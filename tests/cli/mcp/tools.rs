//! What each tool does, and to which project and session.

use serde_json::{Value, json};

use super::{Client, TEST, broken_shop};
use crate::support::{Place, numbered};
use crate::verdicts::{HALF_DONE, PYTHON, session, whole_runs};

/// A call from the session `session`, between the hooks that Claude Code would fire.
fn hooked(place: &Place, client: &mut Client, session: &str, tool: &str, arguments: Value) -> Value {
    let id = format!("toolu_{}", client.requests);
    let name = format!("mcp__agentbisect__agentbisect_{tool}");
    let call = json!({"session_id": session, "tool_name": name, "tool_use_id": id, "tool_input": arguments});
    place.fire("claude", "PreToolUse", call.clone());
    client.meta["claudecode/toolUseId"] = id.into();
    let result = client.call(tool, arguments);
    place.fire("claude", "PostToolUse", call);
    result
}

#[test]
fn results_are_those_of_the_commands() {
    let place = broken_shop();
    place.shell_call("read", "cat tax.py");
    let mut client = Client::new(&place);
    for (tool, program, command) in [
        ("status", "agentbisect", "status"),
        ("steps", "agentbisect", "steps"),
        ("coverage", "agentcov", "summary"),
        ("unread", "agentcov", "unread"),
        ("blind_edits", "agentcov", "blind-edits"),
    ] {
        let mut result = client.call(tool, json!({}));
        result.as_object_mut().unwrap().remove("remarks");
        assert_eq!(result, place.json(&[program, command, "--json"]));
    }
    assert_eq!(
        client.call("blame", json!({"path": "tax.py"})),
        place.json(&["agentcov", "blame", "tax.py", "--json"])
    );
    assert_eq!(
        client.call("get_diff", json!({"step_number": 2}))["patch"],
        place.ok(&["agentbisect", "diff", "2"])
    );
}

#[test]
fn an_agent_reverts_its_own_bug_and_that_is_one_step() {
    let place = broken_shop();
    let mut client = Client::new(&place);
    let mut call = |tool, arguments| hooked(&place, &mut client, "s1", tool, arguments);
    assert_eq!(call("bisect", json!({"test_command": TEST}))["culprit"]["step"]["tool_use_id"], "bug");
    assert_eq!(call("revert", json!({"dry_run": true}))["applied"], false);
    assert_eq!(call("revert", json!({}))["applied"], true);
    assert_eq!([place.read("tax.py"), place.read("two.txt")], ["rate = 1\n", "2\n"]);
    assert_eq!(place.changes(), ["one: one.txt", "bug: tax.py", "two: two.txt", "rewind: tax.py"]);
    assert_eq!(call("bisect", json!({"test_command": TEST}))["classification"], "NO_REGRESSION");
    call("revert", json!({"undo": true}));
    assert_eq!(place.read("tax.py"), "rate = 2\n");
}

#[test]
fn a_search_is_narrowed_and_the_next_one_remembers_the_failing_test() {
    let place = session(&PYTHON, &HALF_DONE);
    let mut client = Client::new(&place);
    let mut search = || whole_runs(&client.call("bisect", json!({"test_command": "python3 -m unittest"})));
    assert_eq!([search(), search()], [2, 1]);
}

#[test]
fn without_hooks_an_agent_records_steps_and_goes_back() {
    let place = Place::with(&[("tax.py", "rate = 1\n"), (".gitignore", "*.log\n")]);
    let mut client = Client::new(&place);
    client.call("snapshot", json!({"summary": "start"}));
    place.sh("echo 'rate = 2' > tax.py; touch a.log");
    let recorded = client.call("snapshot", json!({"summary": "raise", "files": ["tax.py", "a.log"]}));
    assert_eq!(recorded["steps"][0]["files"], json!(["tax.py"]));
    assert!(
        matches!(&recorded["remarks"].as_array().unwrap()[..], [only] if only.to_string().contains("a.log"))
    );
    let before = place.contents();
    let rewound = client.call("rewind", json!({"target_step": 0, "hint": "keep the rate"}));
    assert!(rewound["prompt"].as_str().unwrap().contains("keep the rate"));
    assert_eq!(place.read("tax.py"), "rate = 1\n");
    client.call("rewind", json!({"undo": true}));
    assert_eq!(place.contents(), before);
}

#[test]
fn a_reviewer_is_told_what_it_has_not_read_whatever_others_have() {
    let place = Place::with(&[("a.py", &numbered("a", 30))]);
    place.start_session();
    place.shell_call("all", "cat a.py");
    place.fire("claude", "SessionStart", json!({"session_id": "reviewer"}));
    let read = json!({"session_id": "reviewer", "tool_name": "Bash", "tool_use_id": "some",
        "tool_input": {"command": "head a.py"}, "tool_response": {"stdout": numbered("a", 10)}});
    place.fire("claude", "PostToolUse", read);
    let mut client = Client::new(&place);
    let unknown = client.call("unread", json!({}));
    assert_eq!(unknown["files"], json!([]));
    insta::assert_snapshot!(unknown["remarks"][0].as_str().unwrap(), @r"Your own session is not known, so this counts what any recorded session read. You may not have read those lines yourself.");

    let mut call = |session, tool, arguments| hooked(&place, &mut client, session, tool, arguments);
    let unread = call("reviewer", "unread", json!({"paths": ["*.py"]}));
    assert_eq!(unread["files"][0]["unread_ranges"], json!([{"start": 11, "end": 30}]));
    assert_eq!(call("reviewer", "coverage", json!({}))["read_lines"], 10);
    assert_eq!(call("reviewer", "coverage", json!({"session": "all"}))["read_lines"], 30);
    assert_eq!(call("s1", "coverage", json!({}))["read_lines"], 30);
}

#[test]
fn an_agent_without_hooks_is_known_by_its_transcript() {
    let place = Place::with(&[("a.py", &numbered("a", 30))]);
    place.start_session();
    place.shell_call("all", "cat a.py");
    let now = agentcov::model::Timestamp::now();
    let opening =
        json!({"timestamp": now, "type": "session_meta", "payload": {"id": "quiet", "cwd": place.root}});
    place.write("../.codex/sessions/2027/01/01/rollout-quiet.jsonl", format!("{opening}\n"));
    let mut client = Client::with(place.command(&["agentbisect", "mcp"]), "codex-mcp-client");
    let guessed = client.call("coverage", json!({}));
    assert_eq!(guessed["read_lines"], 0);
    insta::assert_snapshot!(guessed["remarks"], @r#"["Session quiet is assumed to be yours, since its transcript is the last that was written.","This counts what session quiet and its subagents read."]"#);
    client.meta["threadId"] = "quiet".into();
    let named = client.call("coverage", json!({}));
    assert_eq!(named["read_lines"], 0);
    insta::assert_snapshot!(named["remarks"], @r#"["This counts what session quiet and its subagents read."]"#);
}

#[test]
fn an_agent_works_on_its_own_steps_once_it_has_changed_something() {
    let place = broken_shop();
    place.fire("claude", "SessionStart", json!({"session_id": "new"}));
    let mut client = Client::new(&place);
    assert_eq!(hooked(&place, &mut client, "new", "status", json!({}))["session"]["id"], "s1");
    let call = json!({"session_id": "new", "tool_name": "Bash", "tool_use_id": "n", "tool_input": {"command": "touch n"}});
    place.fire("claude", "PreToolUse", call.clone());
    place.write("n", "");
    place.fire("claude", "PostToolUse", call);
    place.shell_call("later", "touch later");
    assert_eq!(hooked(&place, &mut client, "new", "status", json!({}))["session"]["id"], "new");
}

#[test]
fn a_server_started_outside_a_project_asks_for_one_and_records_nothing_there() {
    let place = broken_shop();
    place.write("../app/program", "");
    for folder in [place.home.clone(), place.home.join("app"), place.home.parent().unwrap().to_owned()] {
        let mut command = place.command(&["agentbisect", "mcp"]);
        command.current_dir(&folder);
        let mut client = Client::with(command, "claude-ai");
        assert!(client.error("snapshot", json!({"summary": "x"})).contains("call again with `workspace`"));
        assert!(!folder.join(".agentcov").exists());
        let error = client.error("status", json!({"workspace": place.home}));
        insta::allow_duplicates! { insta::assert_snapshot!(place.stable(&error), @r"
        error: ~ is not a project's folder
        hint: call again with `workspace`, the absolute path of the project's folder
        "); }
        assert_eq!(client.call("status", json!({"workspace": place.root}))["sessions"], 1);
    }
    let mut command = place.command(&["agentbisect", "mcp", "-w", "shop"]);
    command.current_dir(&place.home);
    assert_eq!(Client::with(command, "claude-ai").call("status", json!({}))["sessions"], 1);
}

#[test]
fn bad_arguments_and_conflicts_are_errors_that_change_nothing() {
    let place = broken_shop();
    place.shell_call("again", "echo 'rate = 3' > tax.py");
    let (before, mut client) = (place.contents(), Client::new(&place));
    let calls = [
        ("revert", json!({"step_number": 1, "dryrun": true})),
        ("revert", json!({"step_number": 1, "undo": true})),
        ("revert", json!({})),
        ("revert", json!({"step_number": 2})),
        ("rewind", json!({})),
        ("rewind", json!({"target_step": -1})),
        ("get_diff", json!({"step_number": 99})),
        ("bisect", json!({})),
        ("bisect", json!({"test_command": TEST, "timeout_seconds": -1})),
        ("unread", json!({"paths": ["missing"]})),
    ];
    let errors = calls.map(|(tool, arguments)| client.error(tool, arguments));
    insta::assert_snapshot!(place.stable(&errors.join("\n\n")), @r#"
    error: agentbisect_revert has no argument `dryrun`
    hint: it takes dry_run, force, session, step_number, undo, workspace

    error: `undo` takes no step
    hint: it undoes the last revert

    error: no search has been made
    hint: run `agentcov find "TEST COMMAND"` first, or name a step

    {"advice":null,"applied":false,"conflicts":[{"message":"tax.py:1 changed again since","path":"tax.py"}],"files":[],"folder":"~/shop","label":"revert of step 2","left_alone":[],"patch":"","prompt":null,"prompt_file":null,"refusals":[],"remarks":["Nothing was changed, since other work is in the way. Make the change by hand."],"resume":null,"schema_version":1,"session":"s1","verb":"revert","warnings":[]}

    error: give either `target_step` or `undo`
    hint: agentbisect_steps lists the steps

    error: the arguments do not fit the tool's schema: invalid value: integer `-1`, expected u32

    error: there is no step 99: the session ends at step 4
    hint: run `agentcov steps` to list them

    error: the arguments do not fit the tool's schema: missing field `test_command`

    error: `timeout_seconds` is not a length of time: cannot convert float seconds to Duration: value is negative

    error: no file of the project matches missing
    hint: check the path; files that git ignores are not covered
    "#);
    assert_eq!(place.contents(), before);
    client.call("steps", json!({"session": "", "before_step": null}));
}

#[test]
fn long_results_say_what_was_cut_and_how_to_get_the_rest() {
    let place = broken_shop();
    place.shell_call("big", "seq 9000 > big.txt; for n in $(seq 100); do echo $n > file$n; done");
    (0..20).for_each(|n| place.shell_call(&format!("look{n}"), "true"));
    let mut client = Client::new(&place);

    let (mut patch, mut pages) = (String::new(), 0);
    loop {
        let page = client.call("get_diff", json!({"step_number": 4, "from_line": patch.lines().count() + 1}));
        (patch, pages) = (patch + page["patch"].as_str().unwrap(), pages + 1);
        let Some(cut) = page["cut"][0].as_str() else { break };
        assert!(cut.ends_with(&format!("from_line={}", patch.lines().count() + 1)));
    }
    assert!(pages > 3 && patch == place.ok(&["agentbisect", "diff", "4"]));

    assert_eq!(client.call("steps", json!({}))["cut"][0], "steps: 9 earlier; call again with before_step=9");
    assert_eq!(client.call("steps", json!({"before_step": 9}))["steps"][8]["number"], 8);
    assert_eq!(client.call("steps", json!({"only_changes": true}))["steps"].as_array().unwrap().len(), 4);
    assert_eq!(
        client.call("unread", json!({}))["cut"][0],
        "files: 40 more have unread lines; narrow with `paths`"
    );
    let found = client.call("bisect", json!({"test_command": format!("seq 50000; {TEST}")}));
    assert_eq!(found["culprit"]["hunks"][0]["added"], json!([[1, "rate = 2"]]));
    assert!(
        client.call("revert", json!({"step_number": 4, "dry_run": true}))["cut"]
            .to_string()
            .contains("patch")
    );
}

#[test]
fn secrets_in_changed_lines_are_not_sent_to_the_model() {
    let place = Place::with(&[("tax.py", "rate = 1\n")]);
    place.start_session();
    place.write("../secret", "API_KEY=made-up-0123456789\n");
    place.shell_call("leak", "cp ../secret tax.py");
    let mut client = Client::new(&place);
    for (tool, arguments) in [
        ("get_diff", json!({"step_number": 1})),
        ("bisect", json!({"test_command": TEST})),
        ("revert", json!({})),
    ] {
        let result = client.call(tool, arguments).to_string();
        assert!(result.contains("API_KEY=[REDACTED]") && !result.contains("made-up"), "{result}");
    }
}

#[test]
fn a_reviewing_subagent_is_not_credited_with_what_its_parent_read() {
    let place = Place::with(&[("a.py", &numbered("a", 30))]);
    place.start_session();
    place.shell_call("all", "cat a.py");
    let read = json!({"agent_id": "helper", "tool_name": "Bash", "tool_use_id": "some",
        "tool_input": {"command": "head a.py"}, "tool_response": numbered("a", 10)});
    place.fire("codex", "PostToolUse", read);
    let name = "mcp__agentbisect__agentbisect_coverage";
    place.fire("codex", "PreToolUse", json!({"agent_id": "helper", "tool_name": name, "tool_use_id": "ask"}));
    let mut client = Client::new(&place);
    client.meta["callId"] = "ask".into();
    assert_eq!(client.call("coverage", json!({}))["read_lines"], 10);
    assert_eq!(client.call("coverage", json!({"session": "s1"}))["read_lines"], 30);
}
