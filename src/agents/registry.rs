//! The list of agents, and the choice of one by name or by payload.

use serde_json::Value;

use super::agent::Agent;
use super::name::AgentName;
use super::{
    aider, antigravity, claude, cline, codex, copilot, cursor, gemini, opencode, openhands, pi, trajectory,
};
use crate::model::HookEvent;

/// Every agent that we can read.
pub static AGENTS: &[&dyn Agent] = &[
    &codex::Codex,
    &claude::Claude,
    &pi::Pi,
    &aider::Aider,
    &openhands::OpenHands,
    &cline::Cline,
    &antigravity::Antigravity,
    &gemini::Gemini,
    &cursor::Cursor,
    &opencode::OpenCode,
    &copilot::Copilot,
    &trajectory::Trajectories,
];

pub fn named(name: impl AsRef<str>) -> Option<&'static dyn Agent> {
    AGENTS.iter().copied().find(|agent| agent.name().as_str() == name.as_ref())
}

/// The agent that introduces itself to an MCP server by this name, such as `codex-mcp-client`.
pub fn behind_mcp_client(name: &str) -> Option<&'static dyn Agent> {
    let name = name.to_lowercase();
    // That is Claude Desktop, which keeps no transcripts.
    if name == "claude-ai" {
        return None;
    }
    named(name.trim_start_matches("github-").split(|c: char| !c.is_alphanumeric()).next()?)
}

/// A payload of the agent `hooked` in the form that [`hook_event`] reads. It must be called in the
/// hook's own process, whose folder and environment fill in what the payload leaves out.
pub fn common_payload(hooked: &str, payload: Vec<u8>) -> Vec<u8> {
    if AgentName::parse(hooked) == Some(AgentName::Cline) { cline::common_payload(payload) } else { payload }
}

/// The event in a payload given to the hook of the agent `hooked`, and the agent that really sent it:
/// Cursor and Copilot also run Claude Code's hooks.
///
/// It does not go through `AGENTS`, which would link every transcript reader into the hook programs
/// and slow their start.
pub fn hook_event(hooked: &str, payload: &Value) -> Option<(AgentName, HookEvent)> {
    fn of(agent: impl Agent, payload: &Value) -> Option<(AgentName, HookEvent)> {
        Some((agent.name(), agent.hook_event(payload)?))
    }
    match AgentName::parse(hooked)? {
        _ if cursor::sent(payload) => of(cursor::Cursor, payload),
        AgentName::Claude if copilot::sent(payload) => of(copilot::Copilot, payload),
        AgentName::Codex => of(codex::Codex, payload),
        AgentName::Claude => of(claude::Claude, payload),
        AgentName::Pi => of(pi::Pi, payload),
        AgentName::Cline => of(cline::Cline, payload),
        AgentName::Gemini => of(gemini::Gemini, payload),
        AgentName::Cursor => of(cursor::Cursor, payload),
        AgentName::OpenCode => of(opencode::OpenCode, payload),
        AgentName::Copilot => of(copilot::Copilot, payload),
        AgentName::Aider | AgentName::OpenHands | AgentName::Antigravity | AgentName::Trajectory => None,
    }
}
