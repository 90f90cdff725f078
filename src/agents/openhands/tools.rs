//! OpenHands' tools: what each does, and what its observation says.

use serde_json::Value;

use crate::agents::shared::editor;
use crate::agents::shared::results::without_middle;
use crate::agents::shared::tools::{self, items, result_text, text, unwrapped};
use crate::model::{Action, Before, Call, Change, Output};

/// The most characters of a command's result that the model is sent.
const MAX_RESULT: usize = 30_000;
/// The length of the notice that stands for the rest, and what naming a saved copy adds to it.
const NOTICE: usize = 113;
const NOTICE_OF_COPY: usize = 153;

pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        // The arguments did not validate.
        _ if input.is_null() => Action::Inert,
        // Keys sent to a running program.
        "terminal" | "execute_bash" if input["is_input"] == true || input["is_input"] == "true" => {
            Action::Opaque
        }
        "terminal" | "execute_bash" => tools::shell(input),
        "file_editor" | "str_replace_editor" | "planning_file_editor" => editor::action(input),
        "apply_patch" => editor::envelope(input),
        // Its `grep` gives only the names of files.
        "grep" | "glob" | "think" | "finish" | "task" | "task_tracker" | "delegate" => Action::Inert,
        _ if tool.starts_with("browser") => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// An action of 0.x, which is named for what it does rather than for its tool.
pub fn old_action(name: &str, event: &Value) -> Action {
    let args = &event["args"];
    match name {
        "run" => action("terminal", args),
        "read" => editor::action(
            &serde_json::json!({"command": "view", "path": args["path"], "view_range": args["view_range"]}),
        ),
        "edit" if !text(&args["command"]).is_empty() => editor::action(args),
        "edit" | "run_ipython" => match editor_arguments(&event["tool_call_metadata"]) {
            Some(input) => editor::action(&input),
            None => tools::edit(args, None),
        },
        "write" if args["start"].as_i64().unwrap_or(0) <= 1 && args["end"].as_i64().unwrap_or(-1) < 0 => {
            tools::write(args)
        }
        "write" => tools::edit(args, None),
        "think" | "finish" | "reject" | "delegate" | "task_tracking" | "browse" | "browse_interactive" => {
            Action::Inert
        }
        _ => Action::Opaque,
    }
}

/// Early versions keep the editor's arguments only in the model's response.
fn editor_arguments(metadata: &Value) -> Option<Value> {
    let calls = items(&metadata["model_response"]["choices"][0]["message"]["tool_calls"]);
    let function = &calls.iter().find(|call| call["id"] == metadata["tool_call_id"])?["function"];
    (function["name"] == "str_replace_editor").then(|| unwrapped(&function["arguments"]).into_owned())
}

pub fn end(call: &mut Call, event: &Value) {
    let is_old = event["kind"].is_null();
    let details = &event[if is_old { "extras" } else { "observation" }];
    let content = if is_old { &event["content"] } else { &details["content"] };
    // Where an edit's content is a diff, that was for the screen.
    let sent =
        tools::string(details, &["formatted_output_and_error", "output"]).filter(|sent| !sent.is_empty());
    let mut shown = sent.map_or_else(|| result_text(content), str::to_owned);
    let exit_code =
        [&details["exit_code"], &details["metadata"]["exit_code"]].into_iter().find_map(Value::as_i64);
    // A negative code stands for a command that is still running.
    call.exit_code = exit_code.filter(|code| *code >= 0);
    call.failed = details.is_null()
        || details["is_error"] == true
        || event["observation"] == "error"
        || event["observation"] == "user_rejected"
        || exit_code.is_some_and(|code| code > 0)
        || is_old && exit_code.is_none() && shown.starts_with("ERROR:");
    if is_old {
        shown = without_middle(&shown, MAX_RESULT / 2, MAX_RESULT / 2);
    } else if matches!(call.action, Action::Shell { .. }) {
        shown = as_sent(&shown, details);
    }
    if !call.failed
        && let Some(edit) = editor::only_edit(&mut call.action)
    {
        // In 0.x these may be only the fragments that were exchanged, and `prev_exist` is then false.
        let old = if details["prev_exist"] == true { details["old_content"].as_str() } else { None };
        match (old, details["new_content"].as_str()) {
            (Some(old), Some(new)) => {
                (edit.before, edit.change) = (Before::Text(old.into()), Change::Write(new.into()))
            }
            (None, Some(_)) if !is_old && details["prev_exist"] == false => edit.before = Before::Absent,
            _ => {}
        }
    }
    call.action = editor::unless_listing(std::mem::take(&mut call.action), &shown);
    call.output = Output::Seen(shown);
}

/// Output is cut for the event, and again for the model once the lines of status have been added.
fn as_sent(output: &str, observation: &Value) -> String {
    let metadata = &observation["metadata"];
    let length = |text: &str| text.chars().count();
    let labelled =
        |label: &str, value: &str| if value.is_empty() { 0 } else { length(&format!("\n[{label}{value}]")) };
    let exit_code = metadata["exit_code"].as_u64().map(|code| code.to_string()).unwrap_or_default();
    let prefix = length(text(&metadata["prefix"]));
    let suffix = length(text(&metadata["suffix"]))
        + labelled("Current working directory: ", text(&metadata["working_dir"]))
        + labelled("Python interpreter: ", text(&metadata["py_interpreter_path"]))
        + labelled("Command finished with exit code ", &exit_code);
    if prefix + length(output) + suffix <= MAX_RESULT {
        return output.to_owned();
    }
    let head = (MAX_RESULT - NOTICE).div_ceil(2);
    let copy =
        observation["full_output_save_dir"].as_str().map_or(0, |folder| NOTICE_OF_COPY + length(folder));
    without_middle(
        output,
        head.saturating_sub(prefix),
        (MAX_RESULT - NOTICE - head).saturating_sub(copy + suffix),
    )
}
