//! `fork` and `revert`, and the undoing of either. Each is planned, shown, and only then carried out.

mod apply;
mod fork;
mod outcome;
mod revert;

pub use apply::undo;
pub use fork::fork;
pub use outcome::{ChangedFile, Options, Rewound};
pub use revert::revert;
pub(super) use revert::revert_unrecorded;

pub use crate::rewind::RewindKind;
