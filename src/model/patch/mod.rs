//! The patch formats that agents write, and how their hunks find a place in a file.

mod apply;
mod envelope;
#[cfg(test)]
mod tests;
mod unified;

pub(super) use apply::{apply_hunks, unapply_hunks};
pub use envelope::parse_envelope;
pub use unified::{parse_hunks, parse_unified};

pub use super::hunk::hunk_line;
