//! Tells a hook payload that is not needed from one that is not understood.
//!
//! Agents change their payloads between versions. If that went unnoticed, recording would stop in
//! silence. A description names fields but never their values, which may be secret.

use serde_json::Value;

use crate::model::{Action, Call, HookEvent, HookKind};

/// Events that agents send, and that may give nothing to record.
const NOT_NEEDED: &[&str] = &[
    "BeforeSubmitPrompt",
    "CwdChanged",
    "MessageDisplay",
    "Notification",
    "PermissionDenied",
    "PermissionRequest",
    "PostCompact",
    "PostToolBatch",
    "PreCompact",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "UserPromptSubmit",
];
const INPUT_FIELDS: &[&str] = &["tool_input", "input", "arguments"];
/// Tools whose arguments we must be able to read.
const CORE_TOOLS: &[&str] = &["bash", "read", "edit", "write"];
const MAX_NAMES: usize = 20;
const MAX_NAME_CHARS: usize = 40;

/// What was not understood in `payload`, of which `event` was made.
pub(super) fn problem(payload: &Value, event: Option<&HookEvent>) -> Option<String> {
    let name = payload["hook_event_name"].as_str();
    let input = INPUT_FIELDS.iter().map(|field| &payload[field]).find(|input| !input.is_null());
    let (what, object) = match (event.map(|event| &event.kind), input) {
        (None, _) if !payload.is_object() => return Some("the payload is not a JSON object".into()),
        (None, _) if name.is_some_and(|name| is_among(NOT_NEEDED, name)) => return None,
        (None, _) => ("was not understood, and is not recorded", payload),
        (Some(HookKind::CallStarted(_) | HookKind::CallEnded(_)), None) => ("has no tool input", payload),
        (Some(HookKind::CallStarted(call) | HookKind::CallEnded(call)), Some(input))
            if is_unreadable(call) =>
        {
            ("has a tool input that was not understood", input)
        }
        (Some(HookKind::Prompt(_)), _) if payload["prompt"].is_null() => ("has no prompt", payload),
        _ => return None,
    };
    let fields = object.as_object().into_iter().flat_map(|fields| fields.keys());
    let fields: Vec<_> = fields.take(MAX_NAMES).map(|field| quoted(field)).collect();
    let name = name.map_or_else(|| "an unnamed event".into(), quoted);
    Some(format!("the payload of {name} {what} (fields: {}); try a newer agentcov", fields.join(", ")))
}

fn is_unreadable(call: &Call) -> bool {
    is_among(CORE_TOOLS, &call.tool)
        && match &call.action {
            Action::Read { paths, .. } => paths.is_empty(),
            action => matches!(action, Action::Opaque),
        }
}

fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn quoted(name: &str) -> String {
    format!("`{:.MAX_NAME_CHARS$}`", name.escape_debug().to_string())
}
