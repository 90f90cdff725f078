//! Finds the step at which guilty lines came into a timeline, and their numbers there.
//!
//! The states that were tested may have had files pinned or changes undone, so the lines are
//! recognised by their text.

use anyhow::Result;

use crate::diagnose::reduce::KeptHunk;
use crate::model::diff::line_changes;
use crate::model::{LineSet, RelPath, Step, TreeId, split_lines};
use crate::snapshot::SnapshotStore;

/// Guilty lines, numbered as in the two versions of a file.
#[derive(Debug)]
pub(super) struct Lines {
    pub path: RelPath,
    pub removed: LineSet,
    pub added: LineSet,
}

/// The lines of `hunk` that the change from `before` to `after` removes or adds.
pub(super) fn lines_in(
    snapshots: &SnapshotStore,
    hunk: &KeptHunk,
    [before, after]: [TreeId; 2],
) -> Result<Lines> {
    let mut wanted = Wanted::of(hunk);
    Ok(wanted.take(snapshots, [before, after], Match::AnyChange)?.0)
}

/// The steps that last wrote each line of `hunk`, latest first, as indices of `steps`.
pub(super) fn writers(
    snapshots: &SnapshotStore,
    steps: &[Step],
    hunk: &KeptHunk,
) -> Result<Vec<(usize, Lines)>> {
    let is_only_candidate = steps.iter().filter(|step| step.files.contains(&hunk.path)).count() == 1;
    let how = if is_only_candidate { Match::AnyChange } else { Match::NewText };
    let (mut wanted, mut writers) = (Wanted::of(hunk), Vec::new());
    for (at, step) in steps.iter().enumerate().rev() {
        let (Some(before), Some(after), true) = (step.before, step.tree, step.files.contains(&wanted.path))
        else {
            continue;
        };
        let has_no_lines = wanted.is_empty();
        let (lines, old_path) = wanted.take(snapshots, [before, after], how)?;
        if has_no_lines || !lines.removed.is_empty() || !lines.added.is_empty() {
            writers.push((at, lines));
        }
        if wanted.is_empty() {
            break;
        }
        wanted.path = old_path;
    }
    Ok(writers)
}

#[derive(Clone, Copy, PartialEq)]
enum Match {
    /// Any changed line with that text, so that a change of spacing or of place counts too.
    AnyChange,
    /// Only if the file gains or loses a line with that text.
    NewText,
}

/// The lines that have not been accounted for, each with its number in the tested state.
struct Wanted {
    path: RelPath,
    removed: Vec<(u32, Vec<u8>)>,
    added: Vec<(u32, Vec<u8>)>,
}

impl Wanted {
    fn of(hunk: &KeptHunk) -> Self {
        let [removed, added] = [&hunk.removed, &hunk.added].map(|lines| {
            let lines = lines.iter().map(|(number, text)| (*number, unspaced(text.as_bytes())));
            lines.filter(|(_, text)| !text.is_empty()).collect()
        });
        Self { path: hunk.path.clone(), removed, added }
    }

    fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    /// Takes out the lines that one change accounts for. Also gives the file's name before it.
    fn take(
        &mut self,
        snapshots: &SnapshotStore,
        [before, after]: [TreeId; 2],
        how: Match,
    ) -> Result<(Lines, RelPath)> {
        let mut old_path = self.path.clone();
        if snapshots.entry(before, &self.path)?.is_none() {
            let renames = snapshots.renames(&snapshots.diff(before, after)?)?;
            old_path = renames
                .into_iter()
                .find(|rename| rename.to == self.path)
                .map_or(old_path, |rename| rename.from);
        }
        let old = snapshots.content_or_empty(snapshots.entry(before, &old_path)?)?;
        let new = snapshots.content_or_empty(snapshots.entry(after, &self.path)?)?;
        let changes = line_changes(&old, &new);
        let [old, new] = [&old, &new].map(|text| Vec::from_iter(split_lines(text).map(unspaced)));
        let take =
            |wanted: &mut Vec<(u32, Vec<u8>)>, changed: Vec<u32>, side: &[Vec<u8>], other: &[Vec<u8>]| {
                let mut found = LineSet::default();
                wanted.retain(|(number, text)| {
                    let count = |lines: &[Vec<u8>]| lines.iter().filter(|line| *line == text).count();
                    let same = changed.iter().filter(|&&at| side[at as usize] == *text).map(|at| at + 1);
                    match same.min_by_key(|line| line.abs_diff(*number)) {
                        Some(line) if how == Match::AnyChange || count(side) > count(other) => {
                            found.add(line, line)
                        }
                        _ => return true,
                    }
                    false
                });
                found
            };
        let removed = take(
            &mut self.removed,
            changes.iter().flat_map(|change| change.before.clone()).collect(),
            &old,
            &new,
        );
        let added = take(
            &mut self.added,
            changes.iter().flat_map(|change| change.after.clone()).collect(),
            &new,
            &old,
        );
        Ok((Lines { path: self.path.clone(), removed, added }, old_path))
    }
}

/// A line without its white space.
pub(super) fn unspaced(line: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(line).split_whitespace().collect::<String>().into_bytes()
}
