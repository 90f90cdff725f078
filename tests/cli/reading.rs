//! Transcripts and hooks of odd shapes, from which nothing may be lost.

use serde_json::{Value, json};

use crate::support::{Place, numbered};
use crate::transcript::Transcript;

fn lines_read(place: &Place) -> String {
    let summary = place.ok(&["agentcov", "summary"]);
    summary.split_whitespace().skip_while(|word| *word != "Lines:").nth(1).unwrap().to_owned()
}

#[test]
fn long_output_counts_once_the_model_reads_the_file_that_it_was_saved_to() {
    let content = numbered("big", 400);
    let place = Place::with(&[("big.py", &content)]);
    let session = Transcript::new(&place, "s1");
    let saved = session.path.with_extension("").join("tool-results/b1.txt");
    let preview: String = content.split_inclusive('\n').take(2).collect();
    session.prompt("go").call("long", "Bash", json!({"command": "cat big.py"}), || {
        let notice = format!("Output too large (40KB). Full output saved to: {}", saved.display());
        format!("<persisted-output>\n{notice}\n\nPreview (first 2KB):\n{preview}...\n</persisted-output>")
    });
    session.call("rest", "Read", json!({"file_path": saved}), || {
        content.lines().zip(1..).map(|(line, number)| format!("{number}\t{line}\n")).collect()
    });
    session.is_rebuilt_exactly();
    assert_eq!(lines_read(&place), "400/400");
}

#[test]
fn a_notebooks_cells_count_as_its_source_lines() {
    let notebook = "{\n \"cells\": [{\"cell_type\": \"code\", \"id\": \"c1\",\n   \"source\": [\n    \"import math\\n\",\n    \"print(math.sqrt(16))\"\n   ]}]\n}\n";
    let place = Place::with(&[("n.ipynb", notebook)]);
    let session = Transcript::new(&place, "s1");
    session.prompt("go").call("cells", "Read", json!({"file_path": place.root.join("n.ipynb")}), || {
        "<cell id=\"c1\">import math\nprint(math.sqrt(16))</cell id=\"c1\">".into()
    });
    session.is_rebuilt_exactly();
    assert_eq!(lines_read(&place), "2/7");
}

#[test]
fn results_written_before_their_calls_lose_neither_the_read_nor_the_edit() {
    let place = Place::with(&[("a.py", &numbered("a", 5)), ("b.py", "LIMIT = 10\n")]);
    let session = Transcript::new(&place, "s1");
    session.prompt("go").read("look", "a.py").edit("raise", "b.py", "10", "99");
    let text = place.read(&session.path);
    let rows: Vec<_> = text.split_inclusive('\n').collect();
    place.write(&session.path, [0, 2, 1, 4, 3].map(|index| rows[index]).concat());
    session.is_rebuilt_exactly();
    assert_eq!((lines_read(&place), place.changes()), ("5/6".into(), vec!["raise: b.py".to_owned()]));
}

#[test]
fn a_call_that_copilot_sends_through_claude_codes_hook_is_copilots() {
    let place = Place::with(&[("a.py", &numbered("a", 3))]);
    let result = json!({"result_type": "success", "text_result_for_llm": place.read("a.py")});
    let call = json!({"timestamp": "2027-01-01T00:00:00Z", "tool_name": "Bash", "tool_input": {"command": "cat a.py"}, "tool_result": result});
    place.fire("claude", "PostToolUse", call);
    let sessions = place.json(&["agentcov", "sessions", "--json"]);
    let agents: Vec<&Value> =
        sessions["sessions"].as_array().unwrap().iter().map(|one| &one["agent"]).collect();
    assert_eq!((agents, lines_read(&place)), (vec![&json!("copilot")], "3/3".into()));
}

#[test]
fn lcov_names_only_files_that_its_readers_can_open() {
    let place = Place::with(&[("a.py", "one\n"), ("odd\r", "x\n"), ("two\nlines", "x\n")]);
    place.start_session();
    place.shell_call("look", "cat a.py");
    place.ok(&["agentcov", "report", "--format", "lcov"]);
    let report = place.read("agentcov.info");
    assert_eq!(Vec::from_iter(report.lines().filter_map(|row| row.strip_prefix("SF:"))), ["a.py"]);
}

#[test]
fn a_fork_says_how_to_resume_the_conversation_at_that_step() {
    let place = Place::with(&[("a.py", "one\n")]);
    let session = Transcript::new(&place, "s1");
    session.prompt("go").edit("good", "a.py", "one", "two").edit("bad", "a.py", "two", "three").backfill();
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "1"]), @r"
    <!-- Written by `agentbisect fork`, which may replace it. -->
    # Carry on from step 1

    The files were put back as they were after step 1 of an earlier attempt at the task below. Read a file again before you change it. Git's branch and index were not moved.

    ## The task

    ```text
    go
    ```

    ## Done and kept

    - Step 1, `Edit a.py`: `a.py`

    ## Taken back

    - Step 2, `Edit a.py`: `a.py`

    ---
    The fork to step 1 changed 1 file:
      modify  a.py
    Give the next agent ~/shop/AGENT_FORK_PROMPT.md
    Or resume the conversation: claude --resume s1 --fork-session --resume-session-at 1709287230000000000 -p PROMPT
      Put your next prompt in place of PROMPT. Afterwards, `claude --continue` opens the new session.
    To undo this: agentcov fork --undo
    ");
}
