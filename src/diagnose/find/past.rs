//! The history that a search goes through: a worktree's timeline, then the commits before it.

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::finding::Undo;
use super::timeline::Timeline;
use crate::history::History;
use crate::model::{Step, Timestamp, TreeId};
use crate::repo::{Git, Worktree};
use crate::snapshot::SnapshotStore;
use crate::store::Store;

/// How many commits back a search goes. Beyond that, today's dependencies seldom fit.
const MOST_COMMITS: usize = 256;
/// Each time a start fails, the next one lies this many times as far back.
const STRIDE: usize = 4;

pub struct Past<'a> {
    /// Oldest first. The last must have a tree, whose failure is the one looked for.
    pub steps: Vec<Step>,
    /// Where in `steps` the search begins, and then where else while it finds no state that passes.
    pub starts: Vec<usize>,
    /// The numbers of the first and the last step, if the user chose them.
    pub good: Option<u32>,
    pub bad: Option<u32>,
    /// The user's files, which `revert` would change. `None` if the steps are of another project.
    pub today: Option<TreeId>,
    /// `None` without git, and if the steps are of another project.
    pub commits: Option<Commits<'a>>,
    pub history: History<'a>,
    pub store: &'a Store,
}

/// The starts for a search that begins at `steps[first]`: that one, then those of earlier sessions,
/// ever further back. None is on a detour, since the undo point for there would look like the break.
pub fn starts_from(steps: &[Step], first: usize) -> Vec<usize> {
    let mut seen = FxHashSet::default();
    let earlier: Vec<usize> = (0..first).filter(|&at| seen.insert(&steps[at].session)).collect();
    let mut starts = vec![first];
    starts.extend(distances().skip(1).map_while(|back| Some(earlier[earlier.len().checked_sub(back)?])));
    starts.push(0);
    let whole = Timeline::new(steps);
    starts.iter_mut().for_each(|start| *start = whole.before_any_detour(*start));
    starts.dedup();
    starts
}

/// 0, 1, and then further by `STRIDE` each time.
pub(super) fn distances() -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), |&back: &usize| Some((back * STRIDE).max(1)))
}

/// The user's commits, as states that can be tested.
pub struct Commits<'a> {
    git: Git,
    worktree: &'a Worktree,
    snapshots: &'a SnapshotStore,
    present: TreeId,
}

impl<'a> Commits<'a> {
    /// `None` without git.
    pub fn open(
        worktree: &'a Worktree,
        snapshots: &'a SnapshotStore,
        present: TreeId,
    ) -> Result<Option<Self>> {
        Ok(Git::open(worktree)?.map(|git| Self {
            git: git.with_programs(crate::repo::Programs::Required),
            worktree,
            snapshots,
            present,
        }))
    }

    /// The commit that was checked out at `time`, then its first parents.
    pub(super) fn before(&self, time: Timestamp) -> Vec<ObjectId> {
        let commits = self.git.checked_out_at(time).into_iter().flat_map(|commit| self.first_parents(commit));
        commits.take(MOST_COMMITS + 1).collect()
    }

    /// `commit`, then its first parents.
    pub(super) fn first_parents(&self, commit: ObjectId) -> impl Iterator<Item = ObjectId> {
        std::iter::successors(Some(commit), |&commit| self.parents(commit).first().copied())
    }

    /// The commits, which are given latest first, with their states and oldest first.
    pub(super) fn states(&self, commits: &[ObjectId]) -> Result<Vec<(ObjectId, TreeId)>> {
        commits.iter().rev().map(|&commit| Ok((commit, self.tree(commit)?))).collect()
    }

    /// A shallow clone lacks the parents of its oldest commits.
    pub(super) fn parents(&self, commit: ObjectId) -> Vec<ObjectId> {
        let Ok(commit) = self.git.0.find_commit(commit) else { return Vec::new() };
        commit.parent_ids().map(gix::Id::detach).filter(|parent| self.git.0.has_object(parent)).collect()
    }

    fn tree(&self, commit: ObjectId) -> Result<TreeId> {
        self.snapshots.import_commit(self.worktree, &self.git, commit, self.present)
    }

    /// All that a commit changed.
    pub(super) fn change(&self, commit: ObjectId) -> Result<Option<Undo>> {
        let Some(&parent) = self.parents(commit).first() else { return Ok(None) };
        Ok(Some(Undo { without: self.tree(parent)?, with: self.tree(commit)? }))
    }
}
