//! Finds the change that makes a test fail, and works out its undo. It never writes the user's files.

pub mod bayesect;
pub mod delta;
pub mod find;
mod reduce;
pub mod standalone;
mod undo;

pub use reduce::{
    ChangeKind, Culprit, Extent, KeptHunk, Location, ReduceOptions, Reduced, Stage, Tested, reduce,
};
pub use undo::{Conflict, ConflictKind, Undone, locate, undo};
