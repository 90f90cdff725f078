use serde_json::json;

use super::*;
use crate::agents::trajectory::benchmark_run;
use crate::model::Change;

/// The story of a file, without its ids.
fn told(reading: &ParsedBatch) -> Vec<String> {
    let bare = |line: &String| {
        if line.starts_with('>') { line } else { line.split_once(": ").map_or(&**line, |(_, rest)| rest) }
            .to_owned()
    };
    story(reading).iter().map(bare).collect()
}

/// Also checks that reading it in one pass, where that is possible, gives the same.
fn document(file: &Value) -> ParsedBatch {
    let home = Home::new();
    let path = home.write("run.json", format!("{file:#}"));
    let reading = read(&path);
    if let Some((transcript, at_once)) = benchmark_run(&path) {
        let all = |batch: &ParsedBatch| (story(batch), tokens(batch), batch.outcome.clone());
        let found = identify(&path);
        assert_eq!(
            (transcript.session, transcript.cwd, all(&at_once)),
            (found.session, found.cwd, all(&reading))
        );
    }
    reading
}

#[test]
fn the_generic_format_is_the_same_as_lines_an_array_and_an_object() {
    let steps = [
        json!({"step_number": 1, "user_prompt": "Go.", "tool_name": "read_file", "files_affected": ["a.py"], "tool_result": "one"}),
        json!({"tool_name": "edit_file", "tool_args": {"path": "a.py", "old_string": "one", "new_string": "1"}, "usage": {"completion_tokens": "4"}}),
        json!({"tool_name": "magic", "diff": "--- a/b.py\n+++ b/b.py\n@@ -1 +1 @@\n-b\n+c\n"}),
        json!({"tool_name": "magic", "tool_args": "text", "files_affected": ["c.py"]}),
        json!({"tool_name": "magic", "files_affected": ["d.py"], "commit_hash": "abc"}),
        json!({"agent_thought": "Hm."}),
        json!({"tool_name": ["bash"]}),
        json!({"tool_name": "Bash", "tool_args": {"command": "make"}, "tool_result": {"stdout": "ok"}}),
    ];
    for reading in
        [read_records(&steps), document(&json!(steps)), document(&json!({"metadata": {}, "steps": steps}))]
    {
        let expected = [
            "> Go.",
            "read a.py => one",
            "edit a.py => ?",
            "edit b.py => ?",
            "edit c.py => ?",
            "edit d.py => ?",
            "$ make => ok",
        ];
        assert_eq!(told(&reading), expected);
        let calls = calls(&reading);
        assert_eq!([applied(calls[1], "one"), applied(calls[2], "b\n")], ["1", "c\n"]);
        let changes = [3, 4].map(|index| first_edit(calls[index]).change.clone());
        assert_eq!(changes, [Change::Unknown, Change::Restore { revision: Some("abc".into()) }]);
        assert_eq!((tokens(&reading)[1], reading.skipped["record of an unknown shape"]), (4, 1));
    }
}

#[test]
fn mini_swe_agent_shows_the_model_only_the_ends_of_long_output() {
    let said = |role: &str, content: &str| json!({"role": role, "content": content});
    let cut = "<returncode>1</returncode>\n<warning>\n</warning><output_head>\nab\n</output_head>\n<output_tail>\nyz\n</output_tail>";
    let reading = document(&json!([
        said("system", "Rules."),
        said("user", "Go."),
        said("assistant", "```bash\nls\n```\n```bash\npwd\n```"),
        said("user", "Give exactly one action."),
        said("assistant", "```bash\ncat a.py\n```"),
        {"role": "user", "content": cut, "extra": {"raw_output": "abcxyz"}},
        {"role": "assistant", "content": null, "extra": {"actions": [{"command": "git diff"}]}},
        said("exit", "+submitted"),
    ]));
    assert_eq!(told(&reading), ["> Go.", "$ cat a.py (failed) => ab\n[truncated]\nyz\n", "$ git diff => "]);
}

#[test]
fn swe_agent_edits_the_open_file_and_a_refused_edit_shows_no_new_code() {
    let step = |action: &str, observation: &str| json!({"action": action, "observation": observation, "state": {"working_dir": "/repo"}});
    let reading = document(&json!({"trajectory": [
        step("str_replace_editor view /repo/b.py --view_range 2 3", "2\tb"),
        step("open a.py", "[File: a.py (1 lines total)]\r\n1:one"),
        step("edit 1:1\n(\nend_of_edit", "Your proposed edit has introduced new syntax error(s).\n1:(\nThis is the original code\n1:one"),
        step("edit 'one' 'it'\"'\"'s'", "Text replaced."),
    ]}));
    let expected = [
        "read /repo/b.py => 2\tb",
        "read /repo/a.py => [File: a.py (1 lines total)]\n1:one",
        "edit /repo/a.py (failed) => \n1:one",
        "edit /repo/a.py => Text replaced.",
    ];
    assert_eq!(
        (told(&reading), applied(calls(&reading)[3], "one")),
        (expected.map(String::from).into(), "it's".into())
    );
}

#[test]
fn one_capture_of_a_terminal_is_shared_out_among_its_commands() {
    let keys = |keys: &str| json!({"function_name": "bash_command", "arguments": {"keystrokes": keys}});
    let screen = "New Terminal Output:\nroot@box:/repo# cd lib\nroot@box:/repo/lib# cat a.py\none\nroot@box:/repo/lib#\n\n";
    let step = json!({"source": "agent", "tool_calls": [keys("cd lib\n"), keys("cat a.py\n"), keys("C-c")], "observation": {"results": [{"content": screen}]}});
    let child = json!({"trajectory_id": "x", "steps": [{"source": "user", "message": [{"text": "Help."}]}]});
    let reading = document(
        &json!({"schema_version": "ATIF-v1.7", "session_id": "s", "steps": [step], "subagent_trajectories": [child]}),
    );
    assert_eq!(
        story(&reading),
        ["s:0.0: $ cd lib => ", "s:0.1: $ cat a.py => one\n", "s:0.2: opaque => ?", "[x] > Help."]
    );
    assert_eq!(calls(&reading)[1].cwd, "/repo/lib");
}

#[test]
fn a_line_that_the_terminal_wrapped_is_one_line() {
    let long = "x".repeat(160);
    let call = json!({"function_name": "bash_command", "arguments": {"keystrokes": "cat a.py\n"}});
    let screen = format!("root@box:/repo# cat a.py\n{long}\ny\nz\nroot@box:/repo#\n");
    let step = json!({"tool_calls": [call], "observation": {"results": [{"content": screen}]}});
    let reading = document(&json!({"schema_version": "ATIF-v1.6", "steps": [step]}));
    assert_eq!(calls(&reading)[0].output.text(), Some(&*format!("{long}y\nz\n")));
}

#[test]
fn keys_typed_into_an_open_heredoc_are_no_command() {
    let call = json!({"function_name": "bash_command", "arguments": {"keystrokes": "cat a.py\n"}});
    let step = json!({"tool_calls": [call], "observation": {"results": [{"content": ">\n> cat a.py\n>\n"}]}});
    let reading = document(&json!({"schema_version": "ATIF-v1.6", "steps": [step]}));
    assert_eq!(calls(&reading)[0].action, Action::Opaque);
}

#[test]
fn mini_swe_agent_is_known_behind_a_long_submission() {
    let reply = |command: &str| {
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}});
        let extra = json!({"actions": [{"command": command}], "response": {"model": "m", "usage": usage, "choices": []}});
        json!({"role": "assistant", "extra": extra})
    };
    let result = json!({"role": "tool", "content": "<returncode>0</returncode>\n<output>\nx\n</output>"});
    let reading = document(&json!({
        "info": {"exit_status": "Submitted", "submission": "+\n".repeat(200_000)},
        "messages": [reply("ls"), result, reply("pwd"), result, {"role": "exit"}],
        "trajectory_format": "mini-swe-agent-1.1",
    }));
    assert_eq!(told(&reading), ["$ ls => x\n", "$ pwd => x\n"]);
    assert_eq!(tokens(&reading).iter().sum::<u64>(), 2 * (9 + 2 + 4));
}

#[test]
fn swe_agents_editor_reads_no_folder_no_missing_file_and_no_gap_in_an_outline() {
    let view = |path: &str, observation: &str| json!({"action": format!("str_replace_editor view {path}"), "observation": observation});
    let note = "<NOTE>This file is too large to display entirely.</NOTE>";
    let reading = document(&json!({"trajectory": [
        view("/repo", "Here's the files and directories up to 2 levels deep in /repo:\n/repo/a.py"),
        view("/repo/b.py", "The path /repo/b.py does not exist."),
        view("/repo/a.py", &format!("{note}\n1 def a():\n2 ... eliding lines 2-8 ...\n9 b = 1")),
    ]}));
    let calls = calls(&reading);
    assert_eq!((&calls[0].action, calls[1].failed), (&Action::Inert, true));
    assert_eq!(calls[2].output.text(), Some(&*format!("{note}\n1 def a():\n9 b = 1")));
}

#[test]
fn other_json_is_claimed_by_no_agent() {
    for text in [
        r#"{"hook_event_name": "PostToolUse", "tool_name": "Bash"}"#,
        r#"{"jobs": {"test": {"steps": [{"run": "make"}]}}}"#,
        r#"[{"id": 1, "timestamp": "x", "source": "web"}]"#,
        r#"[{"role": "admin"}]"#,
        "{\"role\": // a comment\n}",
    ] {
        let home = Home::new();
        let path = home.write("data.json", text);
        assert!(AGENTS.iter().all(|agent| agent.identify(&path).unwrap().is_empty()), "{text}");
    }
}

#[test]
fn swe_agents_edits_by_line_number_are_replayed() {
    let edited = |action: &str, content: &str| {
        let step = json!({"action": action, "observation": "[File: /a.py (3 lines total)]\n1:one"});
        applied(calls(&document(&json!({"trajectory": [step]})))[0], content)
    };
    assert_eq!(
        edited("edit 2:2\n    two\n\n    more\nend_of_edit", "1\n2\n3\n"),
        "1\n    two\n\n    more\n3\n"
    );
    assert_eq!(edited("edit 2:9\nend_of_edit", "1\r\n2\r\n3\r\n"), "1\r\n");
    assert_eq!(edited("edit 1:1\nnew\nend_of_edit", "\n"), "new\n");
    assert_eq!(edited("insert 'new' 1", "1\n2\n"), "1\nnew\n2\n");
}
