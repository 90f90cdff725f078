//! The messages of OpenCode 1. A message is one prompt or one request to the model, and its parts hold the calls.

use serde_json::Value;

use super::tools::{self, listing};
use crate::agents::ParsedBatch;
use crate::agents::shared::clock;
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{read, string, text};
use crate::model::{Call, Event, Output, path};

const BOOKKEEPING: &[&str] = &[
    "text",
    "reasoning",
    "step-start",
    "step-finish",
    "patch",
    "snapshot",
    "file",
    "agent",
    "compaction",
    "subtask",
    "retry",
];
pub fn take(message: &Value, parts: &[Value], out: &mut Sink) {
    out.at = clock::of(&message["time"]["created"]).unwrap_or(out.at);
    if message["role"] == "user" {
        let typed = parts.iter().filter(|part| part["type"] == "text" && part["synthetic"] != true);
        out.prompt(&typed.map(|part| text(&part["text"])).collect::<Vec<_>>().join("\n"));
        return mentions(message, parts, out);
    }
    tools::usage(&message["tokens"], text(&message["modelID"]), out);
    let mut calls = Vec::new();
    for part in parts {
        match text(&part["type"]) {
            "tool" if matches!(text(&part["state"]["status"]), "completed" | "error") => {
                let ended = clock::of(&part["state"]["time"]["end"]).unwrap_or(out.at);
                calls.push((ended, call(part, text(&message["path"]["cwd"]), out)));
            }
            "tool" => out.skip(ParsedBatch::NO_RESULT_YET),
            kind if BOOKKEEPING.contains(&kind) => {}
            kind => out.unknown_type(kind),
        }
    }
    calls.sort_by_key(|(ended, _)| *ended);
    calls.into_iter().for_each(|(ended, call)| out.push(ended, Event::Call(call)));
}

/// A file that a prompt mentions is added as text that tells of a read, and then its result.
fn mentions(message: &Value, parts: &[Value], out: &mut Sink) {
    for (index, pair) in parts.windows(2).enumerate() {
        let given = text(&pair[0]["text"]).strip_prefix("Called the Read tool with the following input: ");
        if let Some(input) = given.and_then(|input| serde_json::from_str(input).ok()) {
            let call = out.begin(format!("{}@{index}", text(&message["id"])), "mention", "", read(&input));
            out.call(Call { output: Output::Seen(listing(text(&pair[1]["text"]))), ..call });
        }
    }
}

fn call(part: &Value, cwd: &str, out: &Sink) -> Call {
    let (tool, state) = (text(&part["tool"]), &part["state"]);
    let cwd = path::join(cwd, text(&state["input"]["workdir"]));
    let mut call = Call {
        started: clock::of(&state["time"]["start"]).unwrap_or(out.at),
        failed: state["status"] == "error",
        ..out.begin(text(&part["callID"]), tool, &cwd, tools::action(tool, &state["input"]))
    };
    tools::end(&mut call, string(state, &["output", "error"]).unwrap_or_default(), &state["metadata"]);
    call
}
