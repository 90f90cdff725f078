//! Checks replay against the files after the session, which may be long after it.

use anyhow::Result;

use super::history::Slot;
use super::repair::Source;
use super::{Ending, Replay};
use crate::model::{Change, Entry, FileEdit, RelPath, Timestamp};
use crate::shell::Reach;

/// A commit made this soon after the session may hold its work, whatever it was made on.
const AFTERMATH_SECONDS: i64 = 3600;

impl Replay<'_> {
    pub(super) fn reconcile(&mut self, ending: Ending) -> Result<()> {
        let end = self.end();
        let mut is_unchecked = ending == Ending::Unknown;
        if !is_unchecked {
            for path in self.history.differing_from(self.end_tree)? {
                let truth = self.snapshots.entry(self.end_tree, &path)?;
                let modified = self.modified(&path).filter(|_| ending == Ending::Present);
                let is_later_work = modified.is_some_and(|modified| modified > self.time_of(end))
                    && self.is_committed_since(&path);
                if is_later_work && truth != self.history.latest(&path)? {
                    // What a command did unseen must not be given the work of the weeks after it.
                    let truth = self.next_committed(&path)?;
                    truth.map_or(Ok(()), |truth| self.learn(&path, end, Some(truth), Source::Guess))?;
                    is_unchecked = true;
                } else {
                    self.learn(&path, end, truth, modified.map_or(Source::Record, Source::Disk))?;
                }
            }
        }
        if is_unchecked || self.has_lost_commit {
            self.doubt_unchecked_writers();
        }
        if let Some(since) = self.guessed.values().min() {
            self.history.doubt(*since..end);
        }
        Ok(())
    }

    /// With no later state to check against, a writer whose result is not shown may have done anything.
    fn doubt_unchecked_writers(&mut self) {
        let mut writes = self.calls.iter().map(|told| &told.writes);
        let first = writes.position(|writes| {
            writes.reach == Reach::Anything || writes.edits.iter().any(|edit| edit.change == Change::Unknown)
        });
        if let Some(first) = first {
            self.history.doubt(Slot::of_call(first)..self.end());
        }
    }

    /// When the file was last written. For one that is gone, the latest time at which it went.
    pub(super) fn modified(&self, path: &RelPath) -> Option<Timestamp> {
        let on_disk =
            |path: RelPath| path.on_disk(&self.scene.worktree.root).symlink_metadata().ok()?.modified().ok();
        let times = &self.scene.recalled.times;
        times.get(path).unwrap_or_else(|| {
            let nearest = std::iter::successors(Some(path.clone()), RelPath::parent).find_map(on_disk);
            times.keep(path.clone(), nearest.map(Timestamp::from), path.as_str().len())
        })
    }

    /// Whether the commit checked out today has the file otherwise than the one that replay is on.
    pub(super) fn is_committed_since(&self, path: &RelPath) -> bool {
        let (Some(commits), Some(then)) = (&self.commits, self.head) else { return false };
        self.head_today
            .filter(|today| today.tree != then.commit.tree)
            .is_some_and(|today| commits.blob_at(&today, path) != commits.blob_at(&then.commit, path))
    }

    /// What a command left in the file unseen, going by the next commit of it. The command may
    /// have changed nothing, so that commit must follow on from the session.
    fn next_committed(&self, path: &RelPath) -> Result<Option<Entry>> {
        // A restore brings back only what is older than itself.
        let is_restore = |edit: &FileEdit| matches!(edit.change, Change::Restore { .. });
        let mut writers = self.history.unseen_writers(path);
        let may_be_new = writers.any(|index| !self.calls[index].writes.edits.iter().all(is_restore));
        let Some(last) = self.history.versions(path).last().filter(|_| may_be_new) else {
            return Ok(None);
        };
        let next = self.next_commit_of(path, self.time_of(last.slot)).filter(|(commit, _)| {
            commit.parent == self.head.map(|head| head.commit.id)
                || commit.authored <= self.time_of(self.end()).plus_seconds(AFTERMATH_SECONDS)
        });
        let content = next.and_then(|(_, blob)| self.commits.as_ref()?.content(blob));
        content.map(|content| self.with_content(last.entry, &content)).transpose()
    }
}
