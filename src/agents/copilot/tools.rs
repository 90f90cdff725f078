//! Copilot CLI's tools: what each does, and what its result says.

use serde_json::{Value, json};

use crate::agents::shared::editor;
use crate::agents::shared::results::after;
use crate::agents::shared::tools::{self, string};
use crate::model::{Action, Call, Output};

const INERT: &[&str] = &[
    "glob",
    "task",
    "skill",
    "sql",
    "session_store_sql",
    "ask_user",
    "update_todo",
    "report_intent",
    "task_complete",
    "exit_plan_mode",
    "web_fetch",
    "web_search",
    "store_memory",
    "fetch_copilot_cli_documentation",
    "list_agents",
    "read_agent",
    "write_agent",
    "list_bash",
    "read_bash",
    "stop_bash",
];

/// Hooks give these tools Claude Code's names.
const IN_HOOKS: [(&str, &str); 11] = [
    ("Read", "view"),
    ("Bash", "bash"),
    ("Edit", "edit"),
    ("Write", "create"),
    ("Grep", "grep"),
    ("Glob", "glob"),
    ("Agent", "task"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
    ("AskUserQuestion", "ask_user"),
    ("TodoWrite", "update_todo"),
];

/// The transcript's name for a tool that a hook names.
pub fn own_name<'a>(tool: &'a str, input: &Value) -> &'a str {
    if tool == "Edit" && input["path"].is_null() {
        return "apply_patch";
    }
    IN_HOOKS.into_iter().find(|(hooked, _)| *hooked == tool).map_or(tool, |(_, own)| own)
}

/// The name that [`own_name`] gives to a transcript's tool, where a hook cannot tell it from another.
pub fn in_hooks(tool: &str) -> &str {
    match tool {
        "rg" => "grep",
        "powershell" => "bash",
        "str_replace_editor" => "edit",
        tool => tool,
    }
}

pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        "view" => editor::action(
            &json!({"command": "view", "path": input["path"], "view_range": input["view_range"]}),
        ),
        "edit" | "str_replace_editor" if input["command"].is_string() => editor::action(input),
        "edit" => tools::edit(input, tools::replacements(input, &["old_str"], &["new_str"])),
        "create" => tools::write(input),
        "apply_patch" => editor::envelope(input),
        "bash" | "powershell" | "local_shell" => tools::shell(input),
        // One path may be given where a list is expected.
        "grep" | "rg" if input["output_mode"] == "content" => tools::search(
            &json!({"pattern": input["pattern"], "path": string(input, &["path", "paths"]), "paths": input["paths"]}),
        ),
        "grep" | "rg" => Action::Inert,
        _ if INERT.contains(&tool) => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// Completes a call from the text that the model was sent.
pub fn end(call: &mut Call, sent: &str) {
    let mut text = sent;
    if matches!(call.action, Action::Shell { .. }) || call.tool.ends_with("_bash") {
        let (output, last) = sent.rsplit_once('\n').unwrap_or(("", sent));
        if let Some(status) = last.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'))
            && (status.contains("shellId") || status.contains("exit code"))
        {
            text = output;
            note_status(call, status);
        }
    }
    call.output = Output::Seen(if text.starts_with("Output too large to read at once") {
        // The preview stops in the middle of a line.
        format!("{}\n[truncated]", after(after(text, "\nPreview ("), "\n"))
    } else {
        text.to_owned()
    });
}

/// Reads `shellId: 3 completed with exit code 0`, or `command started in background with shellId: 3`.
fn note_status(call: &mut Call, status: &str) {
    let job = status.split_once("shellId: ").and_then(|(_, rest)| rest.split(' ').next()).map(str::to_owned);
    let code = status.split_once("exit code ").map(|(_, code)| code);
    call.failed |= code.is_some_and(|code| code != "0");
    if matches!(call.action, Action::Shell { .. }) {
        call.left_running = if code.is_none() { job } else { None };
    } else if code.is_some() || call.tool == "stop_bash" {
        call.ended_job = job;
    }
}
