//! Read coverage, from hooks and transcripts to every report.

mod audit;
mod carrying;
mod events;
mod gate;
mod interoperation;
mod questions;
mod read_gate;
mod reports;
mod transcripts;

use serde_json::{Value, json};

use crate::support::{Place, numbered};

/// A project of `a.py` (60 lines) and `lib/b.py` (9), with a session under way.
fn shop() -> Place {
    let place = Place::with(&[("a.py", &numbered("a", 60)), ("lib/b.py", &numbered("b", 9))]);
    place.start_session();
    place
}

/// Runs the commands as the session's calls.
fn calls(place: &Place, commands: &[&str]) {
    commands.iter().for_each(|command| place.shell_call(command, command));
}

/// A call that the hooks of `session` tell of.
fn call_in(place: &Place, agent: &str, session: &str, command: &str) {
    let mut call = json!({"session_id": session, "tool_name": "Bash", "tool_use_id": command, "tool_input": {"command": command}});
    place.fire(agent, "PreToolUse", call.clone());
    let output = place.sh(command);
    call["tool_response"] = if agent == "claude" { json!({"stdout": output}) } else { output.into() };
    place.fire(agent, "PostToolUse", call);
}

fn agentcov<'a>(words: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    [&["agentcov"], words, more].concat()
}

/// The text of the report whose path the command prints.
fn report(place: &Place, words: &[&str]) -> String {
    place.read(place.ok(&agentcov(&["report"], words)).trim_end())
}

fn json_report(place: &Place) -> Value {
    serde_json::from_str(&report(place, &["--format", "json"])).unwrap()
}

/// The lines that LCOV says were read, such as `a.py 1-3,7; b.py 2`.
fn read(place: &Place, filters: &[&str]) -> String {
    let files = report(place, filters);
    let file = |record: &str| {
        let counts = record.lines().filter_map(|row| row.strip_prefix("DA:")?.split_once(','));
        let lines: ::agentcov::model::LineSet =
            counts.filter(|(_, count)| *count != "0").map(|(line, _)| line.parse().unwrap()).collect();
        let name = record.lines().find_map(|row| row.strip_prefix("SF:"))?;
        (!lines.is_empty()).then(|| format!("{name} {lines}"))
    };
    files.split("end_of_record").filter_map(file).collect::<Vec<_>>().join("; ")
}

fn summary(place: &Place, filters: &[&str]) -> Value {
    place.json(&agentcov(&["summary", "--json"], filters))
}

/// A Claude Code transcript of shell calls, each with its id, command and output.
fn claude_transcript(session: &str, cwd: &std::path::Path, calls: &[(&str, &str, &str)]) -> String {
    let row = |kind: &str, id: &str, second: usize, content: Value| {
        let message = json!({"id": id, "role": kind, "content": content});
        let time = format!("2021-01-01T00:00:{second:02}.000Z");
        format!(
            "{}\n",
            json!({"type": kind, "uuid": format!("{kind}-{id}"), "sessionId": session, "cwd": cwd, "timestamp": time, "message": message})
        )
    };
    let mut text = row("user", "first", 0, "Audit the shop".into());
    for (second, (id, command, output)) in (1..).zip(calls) {
        text += &row(
            "assistant",
            id,
            second,
            json!([{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}]),
        );
        text +=
            &row("user", id, second, json!([{"type": "tool_result", "tool_use_id": id, "content": output}]));
    }
    text
}

fn backfill(place: &Place, name: &str, transcript: impl AsRef<[u8]>) {
    let path = place.home.join(name);
    place.write(&path, transcript);
    place.ok(&["agentcov", "backfill", "--path", path.to_str().unwrap()]);
}
