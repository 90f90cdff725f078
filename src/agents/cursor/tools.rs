//! Cursor's tools, as its transcripts and its hooks name them.

use serde_json::Value;

use crate::agents::shared::{editor, tools};
use crate::model::{Action, Change};

const INERT: &[&str] = &[
    "Glob",
    "LS",
    "ReadLints",
    "TodoWrite",
    "CreatePlan",
    "AskQuestion",
    "SwitchMode",
    "WebSearch",
    "WebFetch",
    "Await",
    "AwaitShell",
    "Task",
    "GenerateImage",
];

pub fn action(tool: &str, input: &Value) -> Action {
    let replacement = || tools::replacements(input, &["old_string"], &["new_string"]);
    match tool {
        // A negative offset counts from the end of the file, whose length then is not recorded.
        "Read" | "ReadFile" if input["offset"].to_string().trim_matches('"').starts_with('-') => {
            Action::Read { paths: tools::paths(input), first_line: None, line_count: Some(0) }
        }
        "Read" | "ReadFile" => tools::read(input),
        "Grep" | "rg" | "SemanticSearch" => tools::search(input),
        "Shell" | "Bash" => tools::shell(input),
        "StrReplace" | "Edit" => tools::edit(input, replacement()),
        "EditNotebook" => tools::edit(input, None),
        "Write" => tools::write(input),
        "Delete" => tools::edit(input, Some(Change::Delete)),
        "ApplyPatch" => editor::envelope(input),
        _ if INERT.contains(&tool) => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}
