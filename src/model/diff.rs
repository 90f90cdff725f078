//! Where two texts differ, by whole lines with their endings.

use std::hash::Hash;
use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, InternedInput};

use super::split_lines;

/// Lines `before` of the old text became lines `after` of the new one. Both count from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineChange {
    pub before: Range<u32>,
    pub after: Range<u32>,
}

pub fn line_changes(old: &[u8], new: &[u8]) -> Vec<LineChange> {
    changes_between(split_lines(old), split_lines(new))
}

/// As `line_changes`, over lines that the caller has split and perhaps trimmed.
pub fn changes_between<L: AsRef<[u8]> + Default + Eq + Hash>(
    old: impl Iterator<Item = L>,
    new: impl Iterator<Item = L>,
) -> Vec<LineChange> {
    let mut input = InternedInput::default();
    input.update_before(old);
    input.update_after(new);
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_lines(&input);
    diff.hunks().map(|hunk| LineChange { before: hunk.before, after: hunk.after }).collect()
}
