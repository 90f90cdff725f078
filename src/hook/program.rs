//! The `main` of the hook programs.
//!
//! They link only what recording needs, so that they start quickly. For anything more, which the user
//! has to ask for, they hand their process over to `agentcov`.

use super::{inbox, log, record_input};
use crate::agents::hook_event;
use crate::repo::Worktree;
use crate::sys::launch::replace_with;

/// Under this name, `agentcov` is a hook that writes the debug log. Its argument is the agent.
pub const NAME_WITH_DEBUG_LOG: &str = "agentcov-debug-hook";

/// Only the environment turns the read gate on. No setting does, since a repository could set that.
const READ_GATE_VARIABLE: &str = "AGENTCOV_REQUIRE_READ";

/// Records the payload on standard input, and never fails.
pub fn main(agent: &str) {
    if log::debug_filter().is_some() {
        // This returns only if `agentcov` is missing. The event is then recorded without the log.
        replace_with("agentcov", NAME_WITH_DEBUG_LOG, [agent]);
    }
    run(agent, |_| {});
}

/// As `main`, but shows the payload to `inspect` first.
pub fn run(agent: &str, inspect: impl FnOnce(&[u8])) {
    let (revision, mut gate) = (std::env::var(READ_GATE_VARIABLE).unwrap_or_default(), None);
    record_input(agent, |payload| {
        inspect(&payload);
        if !revision.is_empty() {
            gate = read_gate_arguments(agent, &payload, &revision);
        }
        Some(payload)
    });
    if let Some(arguments) = gate {
        replace_with("agentcov", "agentcov", arguments);
    }
}

/// `None` unless the agent is about to stop in a project that is recorded.
fn read_gate_arguments(agent: &str, payload: &[u8], revision: &str) -> Option<Vec<String>> {
    let json = inbox::json_of(payload);
    if json["hook_event_name"] != "Stop" {
        return None;
    }
    let (_, event) = hook_event(agent, &json)?;
    let folder = if event.cwd.is_empty() { "." } else { &event.cwd };
    if !Worktree::discover_for_hook(folder.as_ref()).is_ok_and(|worktree| worktree.is_recorded()) {
        return None;
    }
    let mut arguments = vec![
        "read-gate".into(),
        format!("--root={folder}"),
        format!("--session={}", event.session),
        format!("--revision={revision}"),
    ];
    arguments.extend((json["stop_hook_active"] == true).then(|| "--was-sent-back".into()));
    Some(arguments)
}
