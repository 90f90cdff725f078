//! Keeps the store and the sandboxes bounded without the user's help. It never drops a session.
//!
//! The work is done in the background: by the refresh after an agent's turn, or by a process that a
//! command starts.

pub(super) mod schedule;
mod work;

pub use work::run;
pub(super) use work::run_for_project;
