//! Looks for the version of a file that explains a read, or that an edit was made to. The candidates are
//! nearby commits, later records with the edits in between undone, and the file's history.

use std::sync::Arc;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::commits::Commit;
use super::files::{FileVersions, Maker};
use super::head::{Head, HeadTracker};
use super::inputs::Inputs;
use super::placement::{Plausibility, plausibility};
use super::repair::{Proof, learn};
use super::slot::{Slot, Window};
use crate::model::{Before, Change, RelPath, Timestamp};

/// How many of a file's versions in history are tried for one read.
const MAX_CANDIDATES: usize = 80;
/// How many commits are tried as the one that was checked out.
const MAX_MOVES: usize = 3;

/// A content of the file, just before a call, that `explains` accepts. When that is because another
/// commit was checked out, replay follows that commit and this gives nothing.
pub(super) fn find_version<'a>(
    files: &mut FileVersions<'a>,
    git: &mut HeadTracker<'a>,
    index: usize,
    path: &RelPath,
    explains: impl Fn(&FileVersions<'a>, &Arc<[u8]>) -> bool,
) -> Result<Option<Arc<[u8]>>> {
    let (inputs, now) = (files.inputs, files.inputs.calls[index].at);
    let later = |files: &FileVersions<'a>, git: &HeadTracker<'a>| {
        anyhow::Ok(
            later_versions(files, git, index, path)?
                .into_iter()
                .map(Arc::from)
                .find(|content| explains(files, content)),
        )
    };
    let Some(commits) = &inputs.commits else { return later(files, git) };
    let may_have_moved = !commits.is_logged() && !files.is_suspect(path);
    if !may_have_moved && let Some(content) = later(files, git)? {
        return Ok(Some(content));
    }
    let mut versions = commits.versions_of(path);
    versions.sort_by_key(|(commit, _)| commit.authored.0.abs_diff(now.0));
    let (mut tried, mut good, mut nearest) = (FxHashSet::default(), FxHashSet::default(), None);
    for (_, blob) in &versions {
        if tried.len() < MAX_CANDIDATES && tried.insert(*blob) {
            let stored = commits.content(*blob);
            let redone = stored.iter().filter_map(|stored| files.redo(path, stored).map(Arc::from));
            if let Some(content) =
                stored.clone().into_iter().chain(redone).find(|content| explains(files, content))
            {
                if !may_have_moved {
                    return Ok(Some(content));
                }
                good.insert(*blob);
                nearest.get_or_insert(content);
            }
        }
    }
    if !may_have_moved {
        return Ok(None);
    }

    let checked_out = git.head.and_then(|head| commits.blob_at(&head.commit, path));
    versions.retain(|(commit, blob)| good.contains(blob) && commit.committed <= now);
    versions.sort_by_key(|(commit, _)| std::cmp::Reverse(commit.committed));
    if checked_out.is_none_or(|blob| !good.contains(&blob)) {
        for new in versions.into_iter().take(MAX_MOVES).filter_map(|(commit, _)| Head::of(inputs, commit)) {
            if git.had_moved(files, new, index, false)? {
                break;
            }
        }
        if inputs.content(files.latest(path)?)?.is_some_and(|content| explains(files, &content)) {
            return Ok(None);
        }
    }
    Ok(later(files, git)?.or(nearest))
}

/// What the file was before a call, if nothing but the agent's edits came between that and a later
/// record of it. The nearest record comes first.
pub(super) fn later_versions(
    files: &FileVersions<'_>,
    git: &HeadTracker<'_>,
    index: usize,
    path: &RelPath,
) -> Result<Vec<Vec<u8>>> {
    let records = later_records(files, git, index, path)?.into_iter();
    Ok(records.filter_map(|(at, content)| without_edits(files.inputs, index, path, at, content)).collect())
}

/// The file's whole content at times from a call on, earliest first.
fn later_records(
    files: &FileVersions<'_>,
    git: &HeadTracker<'_>,
    index: usize,
    path: &RelPath,
) -> Result<Vec<(Timestamp, Vec<u8>)>> {
    let (inputs, mut records) = (files.inputs, Vec::new());
    let recorded = inputs.edits_from(index, path).find(|(_, edit)| matches!(edit.before, Before::Text(_)));
    if let Some((call, edit)) = recorded {
        let content = inputs.content(files.recorded(&edit.before, files.latest(path)?)?.flatten())?;
        records.extend(content.map(|content| (Timestamp(inputs.calls[call].at.0 - 1), content.to_vec())));
    }
    let next = next_commit_of(inputs, git, path, inputs.time_of(Slot::before_call(index)));
    if let Some((commits, (commit, blob))) = inputs.commits.as_ref().zip(next) {
        records.extend(commits.content(blob).map(|content| (commit.authored, content.to_vec())));
    }
    if !git.is_committed_since(path) {
        let content = inputs.content(inputs.snapshots.entry(inputs.end_tree, path)?)?;
        records.extend(content.map(|content| (Timestamp(i64::MAX), content.to_vec())));
    }
    records.sort_by_key(|(at, _)| *at);
    Ok(records)
}

/// Fills in the unknown result of a call's writes from the next record of each file, unless another
/// such write, or a script that names the file, comes first. The reads in between then meet the true file.
pub(super) fn foresee_writes(
    files: &mut FileVersions<'_>,
    git: &HeadTracker<'_>,
    index: usize,
) -> Result<()> {
    let (inputs, slot) = (files.inputs, Slot::of_call(index));
    let suspects = files.take_suspects(slot);
    if inputs.calls[index].runs_until.is_some() {
        return Ok(());
    }
    for path in suspects {
        let unseen = inputs.edits_from(index + 1, &path).find(|(_, edit)| edit.change == Change::Unknown);
        let unseen = unseen.map(|(call, _)| call);
        let script = inputs.scripts_naming(&path, index + 1..inputs.calls.len()).next();
        let Some((at, content)) = later_records(files, git, index + 1, &path)?.into_iter().next() else {
            continue;
        };
        if at > inputs.time_of(inputs.last_slot())
            || unseen.into_iter().chain(script).any(|call| inputs.calls[call].at <= at)
        {
            continue;
        }
        let Some(content) = without_edits(inputs, index + 1, &path, at, content) else { continue };
        let ours = files.latest(&path)?;
        let truth = Some(inputs.with_content(ours, &content)?);
        if truth == ours {
            continue;
        }
        // If a person had a turn before that record, the change may be theirs.
        let until_record = Window {
            first: slot,
            last: Slot::before_call(inputs.calls.partition_point(|call| call.at < at)),
        };
        let has_pause = inputs.last_pause(until_record).is_some();
        let plausible =
            if has_pause { plausibility(inputs, index, ours, truth)? } else { Plausibility::Explained };
        if plausible != Plausibility::Contradicted {
            learn(files, &path, slot, truth, Proof::Guess)?;
        }
        if plausible == Plausibility::Possible
            && let Some(last) = files.versions_mut(&path).last_mut()
        {
            last.maker = Maker::guess(inputs.calls[index].at);
        }
    }
    Ok(())
}

/// `content`, which the file had at `time`, with the edits from a call on undone.
pub(super) fn without_edits(
    inputs: &Inputs<'_>,
    index: usize,
    path: &RelPath,
    time: Timestamp,
    mut content: Vec<u8>,
) -> Option<Vec<u8>> {
    for (_, edit) in inputs.edits_from(index, path).rev().filter(|(call, _)| inputs.calls[*call].at <= time) {
        if matches!(edit.change, Change::Write(_)) {
            return None;
        }
        // An edit whose lines a formatter has touched since stays in, as the lesser error.
        content = edit.change.unapply(&content).unwrap_or(content);
    }
    Some(content)
}

/// The first commit from `time` on that changed the file from how `HEAD` has it, and its blob.
pub(super) fn next_commit_of(
    inputs: &Inputs<'_>,
    git: &HeadTracker<'_>,
    path: &RelPath,
    time: Timestamp,
) -> Option<(Commit, ObjectId)> {
    let (commits, head) = (inputs.commits.as_ref()?, git.head?);
    let old = commits.blob_at(&head.commit, path);
    let mut later = commits.versions_of(path);
    later.retain(|(commit, blob)| commit.authored.seconds() >= time.seconds() && Some(*blob) != old);
    later.sort_by_key(|(commit, _)| commit.authored);
    // With a reflog, the commits of other worktrees and clones can be told from this one's.
    if commits.is_logged() {
        later.retain(|(commit, _)| commits.was_made_here(commit.id));
    }
    let in_parent = |commit: &Commit| commits.blob_at(&commits.get(commit.parent?)?, path);
    // The commit that was checked out may have been rebased, with another version of the file.
    let is_soon = |commit: &Commit| commit.authored <= inputs.time_of(inputs.last_slot());
    later.into_iter().find(|(commit, blob)| {
        in_parent(commit) == old || is_soon(commit) && in_parent(commit) != Some(*blob)
    })
}
