//! Looks for the version of a file that explains a read, or that an edit was made to: in nearby
//! commits, in what came later with the edits in between undone, and in the file's history.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::Replay;
use super::commits::Commit;
use super::history::Slot;
use super::repair::Source;
use crate::model::{Before, Change, FileEdit, RelPath, Timestamp};

/// How many of a file's versions in history are tried for one read.
const MAX_CANDIDATES: usize = 80;
/// How many commits are tried as the one that was checked out.
const MAX_MOVES: usize = 3;

impl<'a> Replay<'a> {
    /// A content of the file, just before a call, that `explains` accepts. When that is because
    /// another commit was checked out, replay follows that commit and this gives nothing.
    pub(super) fn find_version(
        &mut self,
        index: usize,
        path: &RelPath,
        explains: impl Fn(&Self, &[u8]) -> bool,
    ) -> Result<Option<Vec<u8>>> {
        let now = self.calls[index].at;
        let later = |replay: &Self| {
            anyhow::Ok(
                replay.later_versions(index, path)?.into_iter().find(|content| explains(replay, content)),
            )
        };
        let may_have_moved = !self.commits.as_ref().is_some_and(|commits| commits.is_logged())
            && !self.history.is_suspect(path);
        if !may_have_moved && let Some(content) = later(self)? {
            return Ok(Some(content));
        }
        let mut versions = self.commits.as_ref().map(|commits| commits.versions_of(path)).unwrap_or_default();
        versions.sort_by_key(|(commit, _)| commit.authored.0.abs_diff(now.0));
        let (mut tried, mut good, mut nearest) = (FxHashSet::default(), FxHashSet::default(), None);
        for (_, blob) in &versions {
            if tried.len() < MAX_CANDIDATES && tried.insert(*blob) {
                let stored = self.commits.as_ref().and_then(|commits| commits.content(*blob));
                let redone = stored.as_ref().and_then(|stored| self.history.redo(path, stored));
                if let Some(content) =
                    [stored, redone].into_iter().flatten().find(|content| explains(self, content))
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

        let checked_out = self
            .head
            .zip(self.commits.as_ref())
            .and_then(|(head, commits)| commits.blob_at(&head.commit, path));
        versions.retain(|(commit, blob)| good.contains(blob) && commit.committed <= now);
        versions.sort_by_key(|(commit, _)| std::cmp::Reverse(commit.committed));
        if checked_out.is_none_or(|blob| !good.contains(&blob)) {
            for (commit, _) in versions.into_iter().take(MAX_MOVES) {
                if self.import(commit).map_or(Ok(false), |new| self.had_moved(new, index, false))? {
                    break;
                }
            }
            if self.content(self.history.latest(path)?)?.is_some_and(|content| explains(self, &content)) {
                return Ok(None);
            }
        }
        Ok(later(self)?.or(nearest))
    }

    /// What the file was before a call, if nothing but the agent's edits came between that and a
    /// later record of it. The nearest record comes first.
    pub(super) fn later_versions(&self, index: usize, path: &RelPath) -> Result<Vec<Vec<u8>>> {
        let records = self.later_records(index, path)?.into_iter();
        Ok(records.filter_map(|(at, content)| self.undone(index, path, at, content)).collect())
    }

    /// The file's whole content at times from a call on, earliest first.
    fn later_records(&self, index: usize, path: &RelPath) -> Result<Vec<(Timestamp, Vec<u8>)>> {
        let mut records = Vec::new();
        let recorded = self.edits_from(index, path).find(|(_, edit)| matches!(edit.before, Before::Text(_)));
        if let Some((at, edit)) = recorded {
            let content = self.content(self.recorded(&edit.before, self.history.latest(path)?)?.flatten())?;
            records.extend(content.map(|content| (Timestamp(at.0 - 1), content.to_vec())));
        }
        if let Some((commits, (commit, blob))) =
            self.commits.as_ref().zip(self.next_commit_of(path, self.time_of(Slot::before_call(index))))
        {
            records.extend(commits.content(blob).map(|content| (commit.authored, content)));
        }
        if !self.is_committed_since(path) {
            let content = self.content(self.snapshots.entry(self.end_tree, path)?)?;
            records.extend(content.map(|content| (Timestamp(i64::MAX), content.to_vec())));
        }
        records.sort_by_key(|(at, _)| *at);
        Ok(records)
    }

    /// Fills in what a call wrote unseen from the next record of each file, unless another such write
    /// comes first. The reads in between then meet the true file.
    pub(super) fn foresee_writes(&mut self, index: usize) -> Result<()> {
        let slot = Slot::of_call(index);
        for path in self.history.take_suspects(slot) {
            let unseen = self
                .edits_from(index + 1, &path)
                .find(|(_, edit)| edit.change == Change::Unknown)
                .map(|(at, _)| at);
            let mut records = self.later_records(index + 1, &path)?.into_iter();
            let next = records.next().filter(|(at, _)| {
                *at <= self.time_of(self.end()) && unseen.is_none_or(|unseen| *at < unseen)
            });
            let Some(content) = next.and_then(|(at, content)| self.undone(index + 1, &path, at, content))
            else {
                continue;
            };
            let ours = self.history.latest(&path)?;
            let truth = Some(self.with_content(ours, &content)?);
            if truth != ours {
                self.learn(&path, slot, truth, Source::Guess)?;
            }
        }
        Ok(())
    }

    /// The writes to a file from a call on, each with its time.
    fn edits_from(
        &self,
        index: usize,
        path: &RelPath,
    ) -> impl DoubleEndedIterator<Item = (Timestamp, &'a FileEdit)> {
        let calls = self.calls[index..].iter().filter(|told| !told.call.failed);
        let edits = calls.flat_map(|told| told.writes.edits.iter().map(|edit| (told.at, edit)));
        edits.filter(move |(_, edit)| {
            edit.path.ends_with(path.name()) && self.places.locate(&edit.path).as_ref() == Some(path)
        })
    }

    /// `content`, which the file had at `time`, less the edits from a call on.
    fn undone(&self, index: usize, path: &RelPath, time: Timestamp, content: Vec<u8>) -> Option<Vec<u8>> {
        self.edits_from(index, path).rev().filter(|(at, _)| *at <= time).try_fold(
            content,
            |content, (_, edit)| {
                // An edit whose lines a formatter has touched since stays in, as the lesser error.
                (!matches!(edit.change, Change::Write(_)))
                    .then(|| edit.change.unapply(&content).unwrap_or(content))
            },
        )
    }

    /// The first commit from `time` on that changed the file from how `HEAD` has it, and its blob.
    pub(super) fn next_commit_of(&self, path: &RelPath, time: Timestamp) -> Option<(Commit, gix::ObjectId)> {
        let (commits, head) = (self.commits.as_ref()?, self.head?);
        let old = commits.blob_at(&head.commit, path);
        let mut later = commits.versions_of(path);
        later.retain(|(commit, blob)| commit.authored.seconds() >= time.seconds() && Some(*blob) != old);
        later.sort_by_key(|(commit, _)| commit.authored);
        let below = |commit: &Commit| commits.blob_at(&commits.get(commit.parent?)?, path);
        // The commit that ours was may have been remade, with the file otherwise.
        let is_soon = |commit: &Commit| commit.authored <= self.time_of(self.end());
        later
            .into_iter()
            .find(|(commit, blob)| below(commit) == old || is_soon(commit) && below(commit) != Some(*blob))
    }

    /// When two files that a later commit changed are found to have been changed already, the work
    /// was lying there uncommitted, and most likely all of it.
    pub(super) fn expect_rest_of_commit(&mut self, index: usize, path: &RelPath) -> Result<()> {
        let Some((commit, _)) = self.next_commit_of(path, self.calls[index].at) else { return Ok(()) };
        let signs = self.signs_of_commit.entry(commit.id).or_default();
        if !signs.insert(path.clone()) || signs.len() != 2 {
            return Ok(());
        }
        let below = commit.parent.and_then(|parent| self.import(self.commits.as_ref()?.get(parent)?));
        let (Some(below), Some(new)) = (below, self.import(commit)) else { return Ok(()) };
        for change in self.snapshots.diff(below.tree, new.tree)? {
            let is_seen = self.signs_of_commit[&commit.id].contains(&change.path);
            if is_seen || self.history.latest(&change.path)? != change.before {
                continue;
            }
            let truth = match self.content(change.after)? {
                Some(content) => match self.undone(index, &change.path, commit.authored, content.to_vec()) {
                    Some(content) => Some(self.with_content(change.after, &content)?),
                    None => continue,
                },
                None => change.after,
            };
            if truth != change.before {
                self.learn(&change.path, Slot::before_call(index), truth, Source::Guess)?;
            }
        }
        Ok(())
    }
}
