//! Undoes an earlier change on a later snapshot, and keeps the work done since.
//!
//! Each hunk is first merged by lines. A hunk whose lines were moved or reformatted since is looked
//! for by its tokens, and undone where it is now, in the formatting that it has now. Nothing but the
//! change itself is ever removed: whatever cannot be placed is a conflict.

mod follow;
mod merge;
mod rewrite;
#[cfg(test)]
mod tests;
mod tokens;

use std::fmt;

use anyhow::Result;
use rustc_hash::FxHashMap;

use self::follow::Follower;
use self::merge::{Doubt, changed_side};
use self::rewrite::Tolerance;
use crate::model::dependencies::LockFile;
use crate::model::diff::{LineChange, line_changes};
use crate::model::{Entry, FileMode, LineSet, RelPath, TreeId, count_lines};
use crate::snapshot::SnapshotStore;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undone {
    /// The later state without the change. It is the later state itself if the change was gone.
    Clean(TreeId),
    Conflicts(Vec<Conflict>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// As the later state names it.
    pub path: RelPath,
    pub kind: ConflictKind,
}

/// What later work did to the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConflictKind {
    /// It changed the same lines, which are now these.
    Lines(LineSet),
    /// It changed a file that can only be put back or removed whole.
    Changed,
    Deleted,
    Renamed,
    /// It put something else where the file belongs.
    Occupied,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.kind {
            ConflictKind::Lines(lines) => write!(f, "{path}:{lines} changed again since"),
            ConflictKind::Changed => write!(f, "{path} changed again since"),
            ConflictKind::Deleted => write!(f, "{path} was deleted since"),
            ConflictKind::Renamed => write!(f, "{path} was renamed again since"),
            ConflictKind::Occupied => write!(f, "something else is now at {path}"),
        }
    }
}

/// Undoes, on `later`, the change that led from `before` to `after`. It follows renamed files, and
/// moved and reformatted code. Later edits to the same lines are a conflict.
pub fn undo(snapshots: &SnapshotStore, before: TreeId, after: TreeId, later: TreeId) -> Result<Undone> {
    undo_with(snapshots, [before, after, later], Tolerance::Formatting)
}

/// Like `undo`, but also merges within a line that was edited since, as by renaming a variable. The
/// result is a guess, so the caller must test it.
pub fn undo_within_lines(
    snapshots: &SnapshotStore,
    before: TreeId,
    after: TreeId,
    later: TreeId,
) -> Result<Undone> {
    undo_with(snapshots, [before, after, later], Tolerance::Edits)
}

/// Where a line of `then`, counted from 1, is in `now`. `None` if it is gone.
pub fn locate(
    snapshots: &SnapshotStore,
    then: TreeId,
    path: &RelPath,
    line: u32,
    now: TreeId,
) -> Result<Option<(RelPath, u32)>> {
    let Some(old) = snapshots.entry(then, path)? else { return Ok(None) };
    let since = snapshots.diff(then, now)?;
    let renamed = snapshots.renames(&since)?.into_iter().find(|rename| rename.from == *path);
    let path_now = renamed.map_or_else(|| path.clone(), |rename| rename.to);
    let index = line.saturating_sub(1);
    if let Some(content) = snapshots.content(now, &path_now)? {
        let changes = line_changes(&snapshots.blob(old.blob)?, &content);
        match changes.iter().rfind(|change| change.before.start <= index) {
            None => return Ok(Some((path_now, line))),
            Some(above) if above.before.end <= index => {
                return Ok(Some((path_now, line - above.before.end + above.after.end)));
            }
            Some(_) => {}
        }
    }
    Follower::new(snapshots, then, &since, Tolerance::Edits).locate_line(old.blob, index, &path_now, now)
}

/// A hunk that is undone by following its tokens, once all the others have been merged by lines.
struct Displaced {
    /// The file's name in the later snapshot, and its name once the change is undone.
    paths: [RelPath; 2],
    hunk: follow::Hunk,
}

fn undo_with(
    snapshots: &SnapshotStore,
    [before, after, later]: [TreeId; 3],
    tolerance: Tolerance,
) -> Result<Undone> {
    let changes = snapshots.diff(before, after)?;
    let renames = snapshots.renames(&changes)?;
    let sources: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
    let targets: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.from, &rename.to)).collect();
    let since = snapshots.diff(after, later)?;
    let renames_since = snapshots.renames(&since)?;
    let moved_since: FxHashMap<_, _> =
        renames_since.iter().map(|rename| (&rename.from, &rename.to)).collect();
    let mut follower = Follower::new(snapshots, after, &since, tolerance);

    let (mut removals, mut files, mut conflicts, mut displaced) = (vec![], vec![], vec![], vec![]);
    for change in changes.iter().filter(|change| !targets.contains_key(&change.path)) {
        let old_path = sources.get(&change.path).copied().unwrap_or(&change.path);
        let path = moved_since.get(&change.path).copied().unwrap_or(&change.path);
        let was_renamed = *old_path != change.path;
        if was_renamed && *path != change.path && path != old_path {
            conflicts.push(Conflict { path: path.clone(), kind: ConflictKind::Renamed });
            continue;
        }
        let new_path = if was_renamed { old_path } else { path };
        let versions = [snapshots.entry(before, old_path)?, change.after, snapshots.entry(later, path)?];
        let merged = merge_entries(snapshots, versions, |hunk, doubt| {
            // Later work may have put back its own version of the missing lines.
            let may_be_restored = doubt == Doubt::RivalInsertion && tolerance == Tolerance::Formatting;
            // Only its package manager can edit within a lock file's entries.
            if may_be_restored || LockFile::of(path).is_some() {
                return Ok(false);
            }
            let is_found = follower.undo_hunk(&hunk, path, later)?.is_some();
            if is_found {
                displaced.push(Displaced { paths: [path.clone(), new_path.clone()], hunk });
            }
            Ok(is_found)
        })?;
        match merged {
            Ok(entry) => {
                removals.push((path.clone(), None));
                files.extend(entry.map(|entry| (new_path.clone(), Some(entry))));
            }
            Err(kind) => conflicts.push(Conflict { path: path.clone(), kind }),
        }
    }

    let cleared = snapshots.edit_tree(later, &removals)?;
    for (path, _) in &files {
        let mut is_occupied = snapshots.is_folder(cleared, path)?;
        for place in std::iter::successors(Some(path.clone()), RelPath::parent) {
            is_occupied |= snapshots.entry(cleared, &place)?.is_some();
        }
        if is_occupied {
            conflicts.push(Conflict { path: path.clone(), kind: ConflictKind::Occupied });
        }
    }
    if !conflicts.is_empty() {
        return Ok(Undone::Conflicts(conflicts));
    }
    let mut undone = snapshots.edit_tree(cleared, &files)?;
    for Displaced { paths: [path, new_path], hunk } in displaced {
        match follower.undo_hunk(&hunk, &new_path, undone)? {
            Some((file, entry)) => undone = snapshots.edit_tree(undone, &[(file, Some(entry))])?,
            None => return Ok(Undone::Conflicts(vec![Conflict { path, kind: ConflictKind::Changed }])),
        }
    }
    Ok(Undone::Clean(undone))
}

/// Merges one file. `follow` is offered each hunk that a merge by lines cannot place with certainty,
/// and says whether it will undo that hunk itself.
fn merge_entries(
    snapshots: &SnapshotStore,
    [before, after, later]: [Option<Entry>; 3],
    mut follow: impl FnMut(follow::Hunk, Doubt) -> Result<bool>,
) -> Result<Result<Option<Entry>, ConflictKind>> {
    if let Some(entry) = changed_side(before, after, later) {
        return Ok(Ok(entry));
    }
    let Some(after) = after else { return Ok(Err(ConflictKind::Occupied)) };
    let Some(before) = before else { return Ok(Err(ConflictKind::Changed)) };
    let whole_file_conflict = if later.is_some() { ConflictKind::Changed } else { ConflictKind::Deleted };
    if [Some(before), Some(after), later].iter().flatten().any(|entry| entry.mode == FileMode::Link) {
        return Ok(Err(whole_file_conflict));
    }
    let Some(mode) = changed_side(before.mode, after.mode, later.unwrap_or(after).mode) else {
        return Ok(Err(whole_file_conflict));
    };
    if let Some(blob) = later.and_then(|later| changed_side(before.blob, after.blob, later.blob)) {
        return Ok(Ok(Some(Entry { mode, blob })));
    }
    let texts =
        [snapshots.blob(before.blob)?, snapshots.blob(after.blob)?, snapshots.content_or_empty(later)?];
    if texts.iter().any(|text| count_lines(text).is_none()) {
        return Ok(Err(whole_file_conflict));
    }
    let mut offer = |back: &LineChange, doubt| {
        follow(follow::Hunk { before: before.blob, after: after.blob, back: back.clone() }, doubt)
    };
    if later.is_none() {
        // The file is gone, but its code may live on in others.
        let hunks = line_changes(&texts[1], &texts[0]);
        let mut is_found = !hunks.is_empty();
        for back in &hunks {
            is_found = is_found && offer(back, Doubt::Overlap)?;
        }
        return Ok(if is_found { Ok(None) } else { Err(ConflictKind::Deleted) });
    }
    let mut failure = None;
    let merged = merge::merge_texts([&texts[0], &texts[1], &texts[2]], |back, doubt| {
        offer(back, doubt).unwrap_or_else(|error| {
            failure = Some(error);
            false
        })
    });
    match (failure, merged) {
        (Some(error), _) => Err(error),
        (None, Ok(text)) => Ok(Ok(Some(Entry { mode, blob: snapshots.put_blob(&text)? }))),
        (None, Err(lines)) => Ok(Err(ConflictKind::Lines(lines))),
    }
}
