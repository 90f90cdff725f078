//! The hook payloads of Cline's SDK, which have a layout of their own and name neither the session's
//! folder nor its transcript.

use std::path::Path;

use serde_json::{Value, json};

use super::sdk;
use crate::agents::lossy_json;
use crate::agents::shared::tools::{field, items, text};
use crate::model::path;

/// The names of the hook files. Cline fires no `UserPromptSubmit` for a person's prompt.
pub const EVENTS: &[&str] =
    &["TaskStart", "TaskResume", "PreToolUse", "PostToolUse", "TaskComplete", "TaskCancel", "TaskError"];

/// `payload` in the common form; as it is when its event is not known. `cwd` is the hook's own folder,
/// and `sessions` the folder of all sessions.
pub fn common_payload(payload: Vec<u8>, cwd: Option<&Path>, sessions: Option<&Path>) -> Vec<u8> {
    let given: Value = serde_json::from_str(&lossy_json(&payload)).unwrap_or_default();
    let name = match text(&given["hookName"]) {
        "agent_start" | "agent_resume" => "SessionStart",
        "tool_call" => "PreToolUse",
        "tool_result" => "PostToolUse",
        "agent_end" | "agent_abort" | "agent_error" => "Stop",
        _ => return payload,
    };
    let session = given["sessionContext"]["rootSessionId"].as_str().unwrap_or(text(&given["taskId"]));
    let roots = items(&given["workspaceRoots"]);
    let is_inside = |cwd: &&str| roots.iter().any(|root| path::below(cwd, text(root)).is_some());
    let cwd = cwd.and_then(Path::to_str).filter(is_inside).unwrap_or(text(&given["workspaceRoots"][0]));
    let transcript = sessions.map(|sessions| sdk::messages_file(&sessions.join(session), session));
    let call = field(&given, &["tool_result", "tool_call"]);
    let common = json!({
        "hook_event_name": if call["error"].is_string() { "PostToolUseFailure" } else { name },
        "session_id": session,
        "cwd": cwd,
        "transcript_path": transcript.as_deref().and_then(Path::to_str),
        "agent_id": given["parent_agent_id"].is_string().then_some(&given["agent_id"]),
        "tool_name": call["name"],
        "tool_use_id": call["id"],
        "tool_input": call["input"],
        "tool_response": field(call, &["output", "error"]),
    });
    common.to_string().into_bytes()
}
