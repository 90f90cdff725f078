//! The `main` of the hook programs.
//!
//! They link only what recording needs, so that they start quickly. For anything more, which the user
//! has to ask for, they hand their process over to `agentcov`.

use super::{log, record_input};
use crate::sys::launch::replace_with;

/// Under this name, `agentcov` is a hook that writes the debug log. Its argument is the agent.
pub const NAME_WITH_DEBUG_LOG: &str = "agentcov-debug-hook";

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
    record_input(agent, |payload| {
        inspect(&payload);
        Some(payload)
    });
}
