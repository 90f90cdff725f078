//! Finds the lines that an undo would remove although the culprit did not write them.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::arrival::unspaced;
use super::finding::{LaterWork, Undo};
use super::lock_files;
use crate::diagnose::KeptHunk;
use crate::model::dependencies::{LockFile, lock_file_of};
use crate::model::diff::line_changes;
use crate::model::{Step, split_lines};
use crate::snapshot::{FileChange, SnapshotStore};

/// What the culprit wrote.
#[derive(Clone, Copy, Default)]
pub(super) struct Written<'a> {
    pub guilty: &'a [KeptHunk],
    /// Its whole change.
    pub own: Option<Undo>,
    /// The steps after it, one of which may have brought a lock file up to date with it.
    pub later: &'a [Step],
}

/// What `undo` removes besides what the culprit wrote. `applied` is what it does to the last state,
/// where it can take more of a lock file. A line that is only moved or spaced differently is not removed.
pub(super) fn removed_by(
    snapshots: &SnapshotStore,
    undo: Undo,
    applied: Undo,
    Written { guilty, own, later }: Written<'_>,
) -> Result<Vec<LaterWork>> {
    let is_lock = |file: &FileChange| LockFile::of(&file.path).is_some();
    let mut undone = snapshots.diff(undo.without, undo.with)?;
    undone.retain(|file| !is_lock(file));
    undone.extend(snapshots.diff(applied.without, applied.with)?.into_iter().filter(is_lock));

    // A manifest is reduced as one piece with its lock file, so no run showed its lines to be guilty.
    let is_proven = |hunk: &&KeptHunk| {
        own.is_none() || lock_file_of(&hunk.path, undone.iter().map(|file| &file.path)).is_none()
    };
    let guilty = guilty.iter().filter(is_proven).flat_map(|hunk| &hunk.added);
    let mut accounted: FxHashSet<Vec<u8>> = guilty.map(|(_, text)| unspaced(text.as_bytes())).collect();
    let reversed = |file: &FileChange| FileChange { before: file.after, after: file.before, ..file.clone() };
    let mut known = Vec::from_iter(undone.iter().map(reversed));
    if let Some(own) = own {
        let owned = snapshots.diff(own.without, own.with)?;
        known.extend(lock_files::catching_up(snapshots, &undone, own.with, &owned, later)?);
        known.extend(owned);
    }
    for file in &known {
        accounted.extend(added_lines(snapshots, file)?);
    }
    let mut removed = Vec::new();
    for file in undone {
        let lines = added_lines(snapshots, &file)?;
        let lines = lines.iter().filter(|line| !line.is_empty() && !accounted.contains(*line)).count();
        if lines > 0 {
            removed.push(LaterWork { path: file.path, lines });
        }
    }
    Ok(removed)
}

/// The lines that a change adds, without their white space.
fn added_lines(snapshots: &SnapshotStore, change: &FileChange) -> Result<Vec<Vec<u8>>> {
    let (old, new) = (snapshots.content_or_empty(change.before)?, snapshots.content_or_empty(change.after)?);
    let lines = Vec::from_iter(split_lines(&new));
    let added = line_changes(&old, &new).into_iter().flat_map(|hunk| hunk.after);
    Ok(added.map(|at| unspaced(lines[at as usize])).collect())
}
