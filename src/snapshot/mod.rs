//! Snapshots of the user's files.
//!
//! The `SnapshotStore` holds the states of all of a repository's worktrees as git objects. A `WorkingCopy`
//! captures one worktree into it. A state holds exact bytes: no filter, line-ending rule or git
//! setting changes them. Capturing starts no process and never writes the user's files.

mod branches;
mod bulk;
mod capture;
mod checkout;
mod compact;
mod delta;
mod dropped;
mod durable;
mod folder;
mod import;
mod large;
mod loose;
mod matching;
mod merge;
mod object;
mod pack;
mod pack_file;
mod patch;
mod prune;
mod rename;
mod rules;
#[cfg(test)]
pub(crate) mod samples;
mod scan;
mod secret_files;
mod spelling;
mod stat_cache;
mod store;
#[cfg(test)]
mod tests;
mod times;
mod tree;
mod uncaptured;
mod working_copy;

pub use branches::{PRESENT_BRANCH, session_branch};
pub use capture::{Capture, NoStates};
pub(crate) use checkout::carried_permissions;
pub use dropped::DroppedList;
pub(crate) use durable::replace_durably;
pub(crate) use large::{LargeReader, LargeWriter};
pub(crate) use matching::{Match, matches};
pub use object::MAX_FILE_BYTES;
pub use patch::write_hunks;
pub(crate) use prune::sweep_replacements;
pub use prune::{Faults, Pruning, Reachable, Roots};
pub use rename::Rename;
pub(crate) use rules::UNFINISHED_PREFIX;
pub(crate) use rules::is_unfinished;
pub use rules::{BUNDLE_ENDING, FORK_PROMPT, Rules};
pub use secret_files::secret_files;
pub(crate) use stat_cache::Signature;
pub use stat_cache::SkipReason;
pub use store::SnapshotStore;
pub use tree::FileChange;
pub use uncaptured::{Move, Moves};
pub use working_copy::{LockedWorkingCopy, WorkingCopy};
