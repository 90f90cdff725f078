//! OpenCode's tools in both its generations: what each does, and what its result says.

use serde_json::Value;

use crate::agents::shared::editor;
use crate::agents::shared::results::{after, between, count};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools;
use crate::model::{Action, Before, Call, Output, Tokens};

const INERT: &[&str] = &[
    "glob",
    "list",
    "task",
    "subagent",
    "todowrite",
    "todoread",
    "webfetch",
    "websearch",
    "codesearch",
    "question",
    "skill",
    "invalid",
];

pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        "read" => tools::read(input),
        "grep" => tools::search(input),
        "bash" | "shell" => tools::shell(input),
        "write" => tools::write(input),
        // The diff in an edit's metadata has lost its common indentation.
        "edit" | "multiedit" => {
            tools::edit(input, tools::replacements(input, &["oldString"], &["newString"]))
        }
        "apply_patch" | "patch" => editor::envelope(input),
        _ if INERT.contains(&tool) => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// Completes a call from the text that the model was sent.
pub fn end(call: &mut Call, output: &str, metadata: &Value) {
    if let Some(edit) = editor::only_edit(&mut call.action) {
        let [before, after] = ["before", "after"].map(|key| metadata["filediff"][key].as_str());
        if let Some(after) = after {
            editor::settle(edit, before.filter(|before| !before.is_empty()), after);
        } else if metadata["exists"] == false {
            edit.before = Before::Absent;
        }
    }
    call.failed |= metadata["exit"].as_i64().is_some_and(|code| code != 0);
    if metadata["status"] == "running" {
        call.left_running = metadata["shellID"].as_str().map(str::to_owned);
    }
    call.output = Output::Seen(match call.action {
        Action::Read { .. } => listing(output),
        Action::Shell { .. } if output == "(no output)" || call.left_running.is_some() => String::new(),
        Action::Shell { .. } if output.starts_with("...output truncated...") => {
            format!("[truncated]\n{}", after(after(output, "Full output saved to: "), "\n\n"))
        }
        _ => output.to_owned(),
    });
}

/// The numbered lines of a read, without the tool's heading and footer.
pub fn listing(output: &str) -> String {
    let inside =
        between(output, "<content>\n", "\n</content>").or_else(|| between(output, "<file>\n", "\n</file>"));
    let is_headed = output.starts_with("Read file ");
    let mut lines = if is_headed { after(output, "\n") } else { inside.unwrap_or(output) }.to_owned();
    tools::strip_footer(&mut lines, &["(", "[Output truncated. Continue"]);
    lines
}

/// Counts the request that was made at `out.at`.
pub fn usage(tokens: &Value, model: &str, out: &mut Sink) {
    let sum = |counts: &[&Value]| counts.iter().fold(0, |sum: u64, value| sum.saturating_add(count(value)));
    let (read, written) = (&tokens["cache"]["read"], &tokens["cache"]["write"]);
    let (input, output) =
        (sum(&[&tokens["input"], read, written]), sum(&[&tokens["output"], &tokens["reasoning"]]));
    out.set_model(model);
    // A fork copies messages under new ids.
    out.usage(format!("{}:{input}", out.at.0), Tokens { input, output, cached: count(read) });
}
