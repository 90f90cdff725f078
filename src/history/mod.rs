//! Gives every line, and every change, one origin: a step, a commit, outside, or unknown.
//!
//! Carrying is not writing. A checkout, merge, rebase, stash, rename, move or formatter only carries
//! lines, and this is told from the content: nothing here depends on which git command was run, or on
//! commit ids, which squashes and rebases change. Nothing is stored either. A question reads the
//! changes of the files that it touches, by path, so its cost does not grow with the rest of the record.

mod branch;
mod changes;
mod commits;
mod origin;
mod questions;
mod removal;
mod sources;
mod task;
pub mod text;
mod trace;
mod writer;

pub use branch::{Branch, BranchHunk};
pub use origin::{Attribution, CommitInfo, Origin, OriginKind, Provenance};
pub use questions::History;
pub use writer::Writer;
