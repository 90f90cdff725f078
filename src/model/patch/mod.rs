//! The patch formats that agents write, and how their hunks find a place in a file.

mod apply;
mod envelope;
#[cfg(test)]
mod tests;
mod unified;

pub(super) use apply::{apply_hunks, unapply_hunks};
pub use envelope::parse_envelope;
pub use unified::{parse_hunks, parse_unified};

use super::HunkLine;

/// A line of a hunk's body. Editors and models drop the space before an empty line of context.
pub fn hunk_line(line: &str) -> Option<HunkLine> {
    match line.as_bytes() {
        [] | [b'\r'] => Some(HunkLine::Context(line.to_owned())),
        [b' ', ..] => Some(HunkLine::Context(line[1..].to_owned())),
        [b'-', ..] => Some(HunkLine::Removed(line[1..].to_owned())),
        [b'+', ..] => Some(HunkLine::Added(line[1..].to_owned())),
        _ => None,
    }
}
