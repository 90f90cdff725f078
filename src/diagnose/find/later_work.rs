//! Finds the lines that an undo would remove although the culprit did not write them.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::arrival::unspaced;
use super::finding::{LaterWork, Undo};
use crate::diagnose::KeptHunk;
use crate::model::diff::line_changes;
use crate::model::{RelPath, TreeId, split_lines};
use crate::snapshot::SnapshotStore;

/// What `undo` removes besides the `guilty` lines and the lines added by `own`, the culprit's whole
/// change. A line that is only moved or spaced differently is not removed.
pub(super) fn removed_by(
    snapshots: &SnapshotStore,
    undo: Undo,
    guilty: &[KeptHunk],
    own: Option<Undo>,
) -> Result<Vec<LaterWork>> {
    let guilty = guilty.iter().flat_map(|hunk| &hunk.added).map(|(_, text)| unspaced(text.as_bytes()));
    let mut accounted: FxHashSet<Vec<u8>> = guilty.collect();
    for [from, to] in own.map(|own| [own.without, own.with]).into_iter().chain([[undo.with, undo.without]]) {
        accounted.extend(added_lines(snapshots, from, to)?.into_iter().flat_map(|(_, lines)| lines));
    }
    let mut removed = Vec::new();
    for (path, lines) in added_lines(snapshots, undo.without, undo.with)? {
        let lines = lines.iter().filter(|line| !line.is_empty() && !accounted.contains(*line)).count();
        if lines > 0 {
            removed.push(LaterWork { path, lines });
        }
    }
    Ok(removed)
}

/// For each file, the lines that `to` has and `from` has not, without their white space.
fn added_lines(snapshots: &SnapshotStore, from: TreeId, to: TreeId) -> Result<Vec<(RelPath, Vec<Vec<u8>>)>> {
    let mut files = Vec::new();
    for change in snapshots.diff(from, to)? {
        let (old, new) =
            (snapshots.content_or_empty(change.before)?, snapshots.content_or_empty(change.after)?);
        let lines = Vec::from_iter(split_lines(&new));
        let added = line_changes(&old, &new).into_iter().flat_map(|hunk| hunk.after);
        files.push((change.path, added.map(|at| unspaced(lines[at as usize])).collect()));
    }
    Ok(files)
}
