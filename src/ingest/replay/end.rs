//! Checks replay against the first files known after the last call, which may be long after it.

use anyhow::Result;

use super::files::FileVersions;
use super::head::HeadTracker;
use super::placement::FileTime;
use super::repair::{Proof, learn};
use super::slot::Slot;
use super::versions::next_commit_of;
use crate::model::{Change, Entry, FileEdit, RelPath, Timestamp};
use crate::shell::Reach;

/// A commit made this soon after the last call may hold its work, whatever it was made on.
const AFTERMATH_SECONDS: i64 = 3600;
/// One copy, stash or `touch` gives its files times that are at most this far apart.
const BULK_WRITE_SECONDS: i64 = 2;
/// How many unchanged files are asked for their times.
const MAX_WITNESSES: usize = 50;

pub(super) fn reconcile(files: &mut FileVersions<'_>, git: &HeadTracker<'_>) -> Result<()> {
    let (inputs, end) = (files.inputs, files.inputs.last_slot());
    let mut is_unchecked = inputs.end.tree.is_none() || inputs.end.is_partial;
    if let Some(tree) = inputs.end.tree {
        let mut rewrites = None;
        for path in files.differing_from(tree)? {
            let truth = inputs.snapshots.entry(tree, &path)?;
            if inputs.end.is_partial && truth == inputs.snapshots.entry(files.base(), &path)? {
                continue;
            }
            let modified = inputs.modified(&path)?;
            let is_later_work = modified.is_none_or(|modified| modified > inputs.time_of(end))
                && git.is_committed_since(&path);
            if is_later_work && truth != files.latest(&path)? {
                // A command whose result is unknown must not be given the work of the weeks after it.
                if let Some(truth) = next_committed(files, git, &path)? {
                    learn(files, &path, end, Some(truth), Proof::Guess)?;
                }
                is_unchecked = true;
            } else {
                if rewrites.is_none() && truth != files.latest(&path)? {
                    rewrites = Some(times_of_rewrites(files)?);
                }
                let is_disturbed = |at: Timestamp| {
                    let near = at.plus_seconds(-BULK_WRITE_SECONDS)..=at.plus_seconds(BULK_WRITE_SECONDS);
                    rewrites.iter().flatten().any(|rewrite| near.contains(rewrite))
                };
                let time = modified.map(|at| FileTime { at, is_disturbed: is_disturbed(at) });
                learn(files, &path, end, truth, time.map_or(Proof::Record, Proof::Disk))?;
            }
        }
    }
    if is_unchecked || git.has_lost_commit {
        doubt_unchecked_writers(files);
    }
    if let Some(since) = files.guessed.values().min() {
        files.doubt(*since..end);
    }
    Ok(())
}

/// The times at which files were written although their content stayed the same.
fn times_of_rewrites(files: &FileVersions<'_>) -> Result<Vec<Timestamp>> {
    let inputs = files.inputs;
    let edited = files.differing_from(files.base())?.into_iter();
    let all = inputs.snapshots.files_at(inputs.end_tree, &RelPath::root())?;
    let sample = all.iter().step_by(all.len().div_ceil(MAX_WITNESSES).max(1)).map(|(path, _)| path.clone());
    let mut times = Vec::new();
    for path in edited.take(MAX_WITNESSES).chain(sample) {
        let last_write = inputs.time_of(files.versions(&path).last().map_or(Slot::START, |last| last.slot));
        let ours = files.latest(&path)?;
        if ours.is_some() && ours == inputs.snapshots.entry(inputs.end_tree, &path)? {
            times.extend(
                inputs.modified(&path)?.filter(|time| *time > last_write.plus_seconds(BULK_WRITE_SECONDS)),
            );
        }
    }
    Ok(times)
}

/// With no later state to check against, a writer whose result is not shown may have done anything.
fn doubt_unchecked_writers(files: &mut FileVersions<'_>) {
    let mut writes = files.inputs.calls.iter().map(|call| &call.writes);
    let first = writes.position(|writes| {
        writes.reach == Reach::Anything || writes.edits.iter().any(|edit| edit.change == Change::Unknown)
    });
    if let Some(first) = first {
        files.doubt(Slot::of_call(first)..files.inputs.last_slot());
    }
}

/// The unknown result of a command in the file, going by the next commit of it. The command may have
/// changed nothing, so that commit must follow on from the calls.
fn next_committed(files: &FileVersions<'_>, git: &HeadTracker<'_>, path: &RelPath) -> Result<Option<Entry>> {
    let inputs = files.inputs;
    // A restore brings back only what is older than itself.
    let is_restore = |edit: &FileEdit| matches!(edit.change, Change::Restore { .. });
    if files.unseen_writers(path).all(|index| inputs.calls[index].writes.edits.iter().all(is_restore)) {
        return Ok(None);
    }
    let Some(last) = files.versions(path).last() else { return Ok(None) };
    let next = next_commit_of(inputs, git, path, inputs.time_of(last.slot)).filter(|(commit, _)| {
        commit.parent == git.head.map(|head| head.commit.id)
            || commit.authored <= inputs.time_of(inputs.last_slot()).plus_seconds(AFTERMATH_SECONDS)
    });
    let content = next.and_then(|(_, blob)| inputs.commits.as_ref()?.content(blob));
    content.map(|content| inputs.with_content(last.entry, &content)).transpose()
}
