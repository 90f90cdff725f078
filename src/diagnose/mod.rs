//! From a failing test to the change that caused it, and back.

pub mod find;
mod reduce;
pub mod rewind;
mod undo;

pub use reduce::{ChangeKind, Culprit, Extent, KeptHunk, ReduceOptions, Reduced, Stage, Tested, reduce};
pub use undo::{Conflict, ConflictKind, Undone, locate, undo, undo_within_lines};
