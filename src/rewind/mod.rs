//! Changes the user's files, for `fork`, `revert` and the undoing of either.
//!
//! A plan is built against the disk and changes nothing. Carrying it out is journalled, so that it can
//! be undone, even after a crash.

mod disk;
mod journal;
mod plan;
mod refusal;
mod replacement;
#[cfg(test)]
mod tests;
mod write;

pub use journal::{Journal, JournalEntry, RewindKind};
pub use plan::{Plan, Planner, first_seen};
pub use refusal::{Refusal, refusals};
pub use replacement::{FileReplacement, Obstacle, Version};
pub use write::{carry_out, copy_out};
