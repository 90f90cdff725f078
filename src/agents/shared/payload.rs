//! The hook payload that Claude Code defined, and that other agents and our own extensions follow with
//! small differences. This runs inside every hook, so it does no I/O.

use serde_json::Value;

use super::tools::{field, string, unwrapped};
use crate::model::{Action, Call, HookEvent, HookKind, path};

/// The event in `payload`. `action` judges a tool and its input; `end` completes a call from its
/// response.
pub fn event(
    payload: &Value,
    action: impl FnOnce(&str, &Value) -> Action,
    end: impl FnOnce(&mut Call, &Value),
) -> Option<HookEvent> {
    named_event(string(payload, &["hook_event_name"]).unwrap_or("PostToolUse"), payload, action, end)
}

/// As [`event`], for an agent that has its own names for events. `name` is Claude Code's.
pub fn named_event(
    name: &str,
    payload: &Value,
    action: impl FnOnce(&str, &Value) -> Action,
    end: impl FnOnce(&mut Call, &Value),
) -> Option<HookEvent> {
    let owned = |keys: &[&str]| string(payload, keys).filter(|text| !text.is_empty()).map(str::to_owned);
    let input = unwrapped(field(payload, &["tool_input", "input", "arguments"]));
    let folder = string(&input, &["workdir", "cwd"]);
    let cwd = string(payload, &["cwd"]).or(folder).unwrap_or_default();
    let thread = owned(&["agent_id"]);
    let call = || {
        let tool = owned(&["tool_name", "name", "tool"])?;
        Some(Call {
            id: owned(&["tool_use_id", "call_id"]),
            turn: owned(&["turn_id", "prompt_id"]),
            cwd: folder.map_or_else(|| cwd.to_owned(), |folder| path::join(cwd, folder)),
            action: action(&tool, &input),
            tool,
            ..Call::default()
        })
    };
    let kind = match name {
        "SessionStart" if thread.is_none() => HookKind::SessionStarted,
        "Stop" | "SessionEnd" if thread.is_none() => HookKind::TurnEnded,
        "UserPromptSubmit" => HookKind::Prompt(owned(&["prompt"]).unwrap_or_default()),
        "PreToolUse" => HookKind::CallStarted(call()?),
        name @ ("PostToolUse" | "PostToolUseFailure") => {
            let mut call = Call { failed: name == "PostToolUseFailure", ..call()? };
            let response = field(payload, &["tool_response", "tool_result", "response", "output", "error"]);
            if !response.is_null() {
                end(&mut call, response);
            }
            HookKind::CallEnded(call)
        }
        _ => return None,
    };
    Some(HookEvent {
        session: owned(&["session_id", "conversation_id"])
            .or_else(|| std::env::var("CODEX_SESSION_ID").ok())
            .unwrap_or_else(|| "unnamed".to_owned()),
        cwd: cwd.to_owned(),
        transcript: owned(&["transcript_path"]).map(Into::into),
        thread,
        task_path: [owned(&["user_request", "prompt"]), owned(&["subagent", "task"])],
        sent_at: owned(&["timestamp"]),
        kind,
    })
}
