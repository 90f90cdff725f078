//! Codex's tools: what each does, and what its result says.

use serde_json::Value;

use crate::agents::shared::tools::{self, string};
use crate::model::{Action, Call, Output, patch};

/// The tool's name decides, since hooks put a patch in the same `command` field as shell text.
pub fn action(tool: &str, input: &Value) -> Action {
    const INERT: &[&str] = &[
        "update_plan",
        "view_image",
        "tool_search",
        "web_search",
        "request_user_input",
        "request_permissions",
        "list_dir",
        "grep_files",
        "list_mcp_resources",
        "list_mcp_resource_templates",
        "get_goal",
        "create_goal",
        "update_goal",
        "wait",
        "tool_suggest",
    ];
    /// Hooks glue a namespace to the front of these.
    const FOR_SUBAGENTS: &[&str] = &["_agent", "list_agents", "send_input", "send_message", "followup_task"];
    match tool {
        "apply_patch" => {
            let text = input.as_str().or_else(|| string(input, &["command", "input", "patch"]));
            text.and_then(patch::parse_envelope).map_or(Action::Opaque, Action::Edit)
        }
        // Only typing can make a running program do something new. Ctrl-C and Ctrl-D end it.
        "write_stdin" if tools::text(&input["chars"]).trim_matches(['\u{3}', '\u{4}']).is_empty() => {
            Action::Inert
        }
        "write_stdin" => Action::Opaque,
        _ if tool.starts_with("mcp__") => tools::unfamiliar(tool, input),
        _ if INERT.contains(&tool) || FOR_SUBAGENTS.iter().any(|end| tool.ends_with(end)) => Action::Inert,
        _ => match (tools::command(input), intercepted_patch(input)) {
            (_, Some(edit)) => edit,
            (Some(command), None) => Action::Shell { command },
            (None, None) => tools::unfamiliar(tool, input),
        },
    }
}

/// A command that is only `apply_patch` never reaches a shell, so its heredoc need not even end.
fn intercepted_patch(input: &Value) -> Option<Action> {
    let text = match input["command"].as_array().map(Vec::as_slice) {
        Some([program, text]) if program == "apply_patch" || program == "applypatch" => {
            text.as_str()?.to_owned()
        }
        _ => {
            let command = tools::command(input)?;
            let (first, body) = command.trim_start().split_once('\n')?;
            let tag = first
                .strip_prefix("apply_patch")?
                .trim()
                .strip_prefix("<<")?
                .trim()
                .trim_matches(['\'', '"']);
            let after = body.split_once("\n*** End Patch")?.1.trim();
            (after.is_empty() || after == tag).then(|| body.to_owned())?
        }
    };
    patch::parse_envelope(&text).map(Action::Edit)
}

/// The result of a command or a patch, without its header.
#[derive(Default)]
pub struct Chunk {
    pub text: String,
    pub exit_code: Option<i64>,
    /// The session in which the command goes on running.
    pub running: Option<u64>,
}

impl Chunk {
    /// From the header lines of today's results, or the JSON of old ones.
    pub fn parse(result: &str) -> Option<Self> {
        if result.starts_with('{') {
            let mut fields: Value = serde_json::from_str(result).ok()?;
            let Value::String(text) = fields.get_mut("output")?.take() else { return None };
            let exit_code = fields["exit_code"].as_i64().or(fields["metadata"]["exit_code"].as_i64());
            return Some(Self { text, exit_code, running: fields["session_id"].as_u64() });
        }
        let starts = ["Chunk ID: ", "Exit code: ", "Wall time: ", "Command: "];
        starts.iter().any(|start| result.starts_with(start)).then_some(())?;
        let (header, text) = result.split_once("\nOutput:")?;
        let after = |start: &str| header.lines().find_map(|line| line.strip_prefix(start));
        Some(Self {
            text: text.strip_prefix('\n').unwrap_or(text).to_owned(),
            exit_code: after("Process exited with code ")
                .or(after("Exit code: "))
                .and_then(|code| code.parse().ok()),
            running: after("Process running with session ID ").and_then(|id| id.parse().ok()),
        })
    }
}

/// A command's output without the lines that announce a truncation.
pub fn without_warning(mut text: String) -> String {
    for start in ["Warning: truncated output (", "Total output lines: "] {
        if text.starts_with(start)
            && let Some(end) = text.find('\n')
        {
            text.drain(..=end + usize::from(text[end + 1..].starts_with('\n')));
        }
    }
    text
}

pub fn end_from_hook(call: &mut Call, response: &Value) {
    let mut text = tools::result_text(response);
    if let (Action::Edit(_), Some(chunk)) = (&call.action, Chunk::parse(&text)) {
        (call.failed, text) = (chunk.exit_code.is_some_and(|code| code != 0), chunk.text);
    }
    // The result of a call made by a script goes to the script, and one from MCP is cut later.
    let direct = response.is_string() && !call.id.as_ref().is_some_and(|id| id.starts_with("exec-"));
    call.output = if direct { Output::Seen } else { Output::Unconfirmed }(without_warning(text));
}
