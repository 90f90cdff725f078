//! A message is one prompt or one request to the model, and its parts hold the calls.

use serde_json::Value;

use crate::agents::Reading;
use crate::agents::shared::results::{after, between, count};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{self, string, text};
use crate::agents::shared::{clock, editor};
use crate::model::{Action, Before, Call, Event, Output, Tokens, path};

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
const INERT: &[&str] = &[
    "glob",
    "list",
    "task",
    "todowrite",
    "todoread",
    "webfetch",
    "websearch",
    "codesearch",
    "question",
    "skill",
    "invalid",
];

pub fn take(message: &Value, parts: &[Value], out: &mut Sink) {
    out.at = clock::of(&message["time"]["created"]).unwrap_or(out.at);
    if message["role"] == "user" {
        let typed = parts.iter().filter(|part| part["type"] == "text" && part["synthetic"] != true);
        out.prompt(&typed.map(|part| text(&part["text"])).collect::<Vec<_>>().join("\n"));
        return mentions(message, parts, out);
    }
    let tokens = &message["tokens"];
    let sum = |counts: &[&Value]| counts.iter().fold(0, |sum: u64, value| sum.saturating_add(count(value)));
    let (read, written) = (&tokens["cache"]["read"], &tokens["cache"]["write"]);
    let (input, output) =
        (sum(&[&tokens["input"], read, written]), sum(&[&tokens["output"], &tokens["reasoning"]]));
    out.set_model(text(&message["modelID"]));
    // A fork copies messages under new ids.
    out.usage(format!("{}:{input}", out.at.0), Tokens { input, output, cached: count(read) });
    let mut calls = Vec::new();
    for part in parts {
        match text(&part["type"]) {
            "tool" if matches!(text(&part["state"]["status"]), "completed" | "error") => {
                let ended = clock::of(&part["state"]["time"]["end"]).unwrap_or(out.at);
                calls.push((ended, call(part, text(&message["path"]["cwd"]), out)));
            }
            "tool" => out.skip(Reading::NO_RESULT_YET),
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
            let call =
                out.begin(format!("{}@{index}", text(&message["id"])), "mention", "", tools::read(&input));
            out.call(Call { output: Output::Seen(listing(text(&pair[1]["text"]))), ..call });
        }
    }
}

fn call(part: &Value, cwd: &str, out: &Sink) -> Call {
    let (tool, state) = (text(&part["tool"]), &part["state"]);
    let (input, metadata) = (&state["input"], &state["metadata"]);
    let mut action = match tool {
        "read" => tools::read(input),
        "grep" => tools::search(input),
        "bash" => tools::shell(input),
        "write" => tools::write(input),
        // The diff in an edit's metadata has lost its common indentation.
        "edit" | "multiedit" => {
            tools::edit(input, tools::replacements(input, &["oldString"], &["newString"]))
        }
        "apply_patch" | "patch" => editor::envelope(input),
        _ if INERT.contains(&tool) => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    };
    if let Some(edit) = editor::only_edit(&mut action) {
        let [before, after] = ["before", "after"].map(|key| metadata["filediff"][key].as_str());
        if let Some(after) = after {
            editor::settle(edit, before.filter(|before| !before.is_empty()), after);
        } else if metadata["exists"] == false {
            edit.before = Before::Absent;
        }
    }
    let output = string(state, &["output", "error"]).unwrap_or_default();
    let shown = match action {
        Action::Read { .. } => listing(output),
        Action::Shell { .. } if output == "(no output)" => String::new(),
        Action::Shell { .. } if output.starts_with("...output truncated...") => {
            format!("[truncated]\n{}", after(after(output, "Full output saved to: "), "\n\n"))
        }
        _ => output.to_owned(),
    };
    Call {
        started: clock::of(&state["time"]["start"]).unwrap_or(out.at),
        output: Output::Seen(shown),
        failed: state["status"] == "error" || metadata["exit"].as_i64().is_some_and(|code| code != 0),
        ..out.begin(text(&part["callID"]), tool, &path::join(cwd, text(&input["workdir"])), action)
    }
}

fn listing(output: &str) -> String {
    let inside =
        between(output, "<content>\n", "\n</content>").or_else(|| between(output, "<file>\n", "\n</file>"));
    let mut lines = inside.unwrap_or(output).to_owned();
    tools::strip_footer(&mut lines, &["("]);
    lines
}
