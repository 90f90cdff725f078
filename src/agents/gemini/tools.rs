//! Gemini CLI's tools: what each does, and what its result says.

use serde_json::{Value, json};

use crate::agents::shared::editor;
use crate::agents::shared::results::{after, before, without_middle};
use crate::agents::shared::tools::{self, items, number, string, text};
use crate::model::{Action, Call, Output, path};

const INERT: &[&str] = &[
    "list_directory",
    "glob",
    "google_web_search",
    "web_fetch",
    "write_todos",
    "save_memory",
    "invoke_agent",
    "complete_task",
    "ask_user",
    "activate_skill",
    "enter_plan_mode",
    "exit_plan_mode",
    "update_topic",
];

pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        // The older `offset` counts from 0.
        "read_file" => match (tools::read(input), number(input, &["offset"])) {
            (Action::Read { paths, line_count, .. }, Some(offset)) => {
                Action::Read { paths, first_line: offset.checked_add(1), line_count }
            }
            (read, _) => read,
        },
        "read_many_files" => tools::read(&Value::Null),
        "grep_search" | "search_file_content" => {
            tools::search(&json!({"pattern": input["pattern"], "path": string(input, &["dir_path", "path"])}))
        }
        "run_shell_command" => tools::shell(input),
        "write_file" => tools::write(input),
        "replace" => tools::edit(input, tools::replacements(input, &["old_string"], &["new_string"])),
        _ if INERT.contains(&tool) => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// The folder that a call runs in, from the session's.
pub fn folder(tool: &str, input: &Value) -> String {
    match string(input, &["dir_path", "directory"]) {
        Some(folder) if tool == "run_shell_command" => path::join("", folder),
        _ => String::new(),
    }
}

/// A read's text, without the notice ahead of a partial one.
pub fn file_text(output: &str) -> &str {
    let is_partial = output.trim_start().starts_with("IMPORTANT: The file content has been truncated");
    if is_partial { after(output, "--- FILE CONTENT (truncated) ---\n") } else { output }
}

pub fn end(call: &mut Call, given: &Value) {
    // Each call of a turn may carry the responses of all.
    let parts = items(&given["result"]);
    let own = parts.iter().find(|part| part["functionResponse"]["id"] == given["id"]).or(parts.first());
    let response = own.map_or(&Value::Null, |part| &part["functionResponse"]["response"]);
    let output = string(response, &["output", "error"]).unwrap_or_default();
    call.failed = given["status"] != "success";
    complete(call, output, parts, &given["resultDisplay"]);
}

/// A hook is given the result before Gemini CLI shortens it for the model.
pub fn end_from_hook(call: &mut Call, response: &Value) {
    /// Of a command's longer result, the model is sent this many characters from each end.
    const HEAD: usize = 8_000;
    const TAIL: usize = 32_000;
    let content = &response["llmContent"];
    call.failed = !response["error"].is_null();
    let output = tools::result_text(content);
    let is_long = output.len() > HEAD + TAIL;
    let output = if is_long && matches!(call.action, Action::Shell { .. }) {
        without_middle(&output, HEAD, TAIL)
    } else {
        output
    };
    complete(call, &output, &[], &response["returnDisplay"]);
    if is_long && let Output::Seen(text) = &mut call.output {
        call.output = Output::Unconfirmed(std::mem::take(text));
    }
}

/// `output` and `parts` are what the model is sent, and `display` what the user is shown.
fn complete(call: &mut Call, output: &str, parts: &[Value], display: &Value) {
    let shown = match &mut call.action {
        Action::Read { paths, .. } if call.tool == "read_many_files" => {
            let all =
                parts.iter().map(|part| text(&part["text"])).chain([output]).collect::<Vec<_>>().join("\n");
            let named = all.lines().filter_map(|line| line.strip_prefix("--- ")?.strip_suffix(" ---"));
            paths.extend(named.filter(|name| *name != "End of content").map(str::to_owned));
            all
        }
        Action::Read { .. } => file_text(output).to_owned(),
        Action::Shell { .. } => {
            let (printed, succeeded) = command_output(output);
            call.failed |= !succeeded;
            let is_left =
                output.contains("\nBackground PIDs: ") && !output.contains("\nBackground PIDs: (none)");
            if is_left || output.contains("Command moved to background") {
                call.left_running = Some(call.id.clone().unwrap_or_default());
            }
            printed.to_owned()
        }
        Action::Edit(_) => {
            output.split_once("Here is the updated code:\n").map_or("", |(_, code)| code).to_owned()
        }
        _ => output.to_owned(),
    };
    // A replacement matches loosely and may be repaired by another model, so its arguments can mislead.

    if let (Some(edit), Some(new)) = (editor::only_edit(&mut call.action), display["newContent"].as_str()) {
        let old = display["originalContent"]
            .as_str()
            .filter(|old| !old.is_empty() || display["isNewFile"] == false);
        editor::settle(edit, old, new);
        // It also finds a file by its bare name.
        if let Some(file) = display["filePath"].as_str() {
            file.clone_into(&mut edit.path);
        }
    }
    call.output = Output::Seen(shown);
}

/// What a command printed, and whether it succeeded.
fn command_output(result: &str) -> (&str, bool) {
    let mut text = result.strip_suffix("\n</untrusted_context>").unwrap_or(result);
    let mut succeeded = true;
    let labels = ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: ", "Error: (none)"];
    for label in labels {
        if let Some(value) = text.rsplit_once('\n').and_then(|(_, last)| last.strip_prefix(label)) {
            succeeded &= label != "Exit Code: " || value == "0";
            text = before(text, "\n");
        }
    }
    let printed = text.strip_prefix("Output: ").unwrap_or_else(|| after(text, "\nOutput: "));
    (if printed == "(empty)" { "" } else { printed }, succeeded)
}
