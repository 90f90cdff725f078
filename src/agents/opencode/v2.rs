//! The messages of OpenCode 2: one row of `session_message` each, with a reply's calls inside it.

use serde_json::Value;

use super::tools;
use crate::agents::ParsedBatch;
use crate::agents::shared::clock;
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{items, result_text, text};
use crate::model::{Action, Call, Event, Output, path};

const BOOKKEEPING: &[&str] = &["agent-switched", "model-switched", "system", "skill", "idle"];

/// Takes one message of the type `kind`. `cwd` is the session's folder, which a message can move.
pub fn take(id: &str, kind: &str, message: &Value, cwd: &mut String, out: &mut Sink) {
    out.at = clock::of(&message["time"]["created"]).unwrap_or(out.at);
    match kind {
        "user" => out.prompt(text(&message["text"])),
        "assistant" | "compaction" => reply(message, cwd, out),
        "shell" => typed_command(id, message, cwd, out),
        "location-switched" => text(&message["location"]["directory"]).clone_into(cwd),
        "synthetic" => {
            if let Some(job) = message["metadata"]["shellID"].as_str() {
                out.job_ended(job);
            }
        }
        kind if BOOKKEEPING.contains(&kind) => {}
        kind => out.unknown_type(kind),
    }
}

fn reply(message: &Value, cwd: &str, out: &mut Sink) {
    tools::usage(&message["tokens"], text(&message["model"]["id"]), out);
    let mut calls = Vec::new();
    for part in items(&message["content"]) {
        match (text(&part["type"]), text(&part["state"]["status"])) {
            ("tool", "completed" | "error") => {
                calls.push((clock::of(&part["time"]["completed"]).unwrap_or(out.at), call(part, cwd, out)));
            }
            ("tool", _) => out.skip(ParsedBatch::NO_RESULT_YET),
            ("text" | "reasoning", _) => {}
            (kind, _) => out.unknown_type(kind),
        }
    }
    calls.sort_by_key(|(ended, _)| *ended);
    calls.into_iter().for_each(|(ended, call)| out.push(ended, Event::Call(call)));
}

fn call(part: &Value, cwd: &str, out: &Sink) -> Call {
    let (tool, state, time) = (text(&part["name"]), &part["state"], &part["time"]);
    let cwd = path::join(cwd, text(&state["input"]["workdir"]));
    let mut call = Call {
        started: clock::of(&time["ran"]).or(clock::of(&time["created"])).unwrap_or(out.at),
        failed: state["status"] == "error",
        ..out.begin(text(&part["id"]), tool, &cwd, tools::action(tool, &state["input"]))
    };
    let sent = if state["content"].is_null() { &state["error"]["message"] } else { &state["content"] };
    tools::end(&mut call, &result_text(sent), &state["metadata"]);
    call
}

/// A command that the user ran, whose output the model is then sent.
fn typed_command(id: &str, message: &Value, cwd: &str, out: &mut Sink) {
    let Some(ended) = clock::of(&message["time"]["completed"]) else {
        return out.skip(ParsedBatch::NO_RESULT_YET);
    };
    let call = Call {
        output: Output::Seen(result_text(&message["output"])),
        failed: message["exit"] != 0,
        ..out.begin(id, "user_bash", cwd, Action::Shell { command: text(&message["command"]).to_owned() })
    };
    out.push(ended, Event::Call(call));
}
