//! The distinct states that led to the last one, in order: those of steps, and before them any commits.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::FxHashMap;

use super::finding::Undo;
use crate::diagnose::undo::{Undone, undo_within_lines};
use crate::model::{Entry, RelPath, StateQuality, Step, StepKind, TreeId};
use crate::runner::Subject;
use crate::snapshot::SnapshotStore;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub tree: TreeId,
    /// The step that made it, as an index of the timeline's steps.
    pub made_by: usize,
    /// Set for a commit from before the first step. That step then counts as having brought it.
    pub commit: Option<ObjectId>,
    /// False when a change could not be carried onto it.
    pub testable: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Timeline<'a> {
    pub steps: Cow<'a, [Step]>,
    /// Never empty.
    pub states: Vec<State>,
}

impl<'a> Timeline<'a> {
    /// The last of `steps` must have a tree.
    ///
    /// A detour that comes back to an earlier state, as a visit to another branch does, is left out:
    /// the step that returns did not write what it brings back. A call that makes the very same change
    /// a second time is kept, and `history` says whether it wrote or carried it.
    pub fn new(steps: impl Into<Cow<'a, [Step]>>) -> Self {
        let steps = steps.into();
        let made = steps.iter().enumerate().filter_map(|(made_by, step)| {
            Some(State { tree: step.tree?, made_by, commit: None, testable: true })
        });
        let mut all: Vec<State> = made.collect();
        all.dedup_by_key(|state| state.tree);
        let mut first_at = FxHashMap::default();
        for (at, state) in all.iter().enumerate() {
            first_at.entry(state.tree).or_insert(at);
        }
        let mut states = Vec::new();
        let mut left = all.len();
        while let Some(at) = left.checked_sub(1) {
            let first = first_at[&all[at].tree];
            let kind = steps[all[at].made_by].kind;
            let is_action = !kind.is_gap() && kind != StepKind::Rewind;
            let is_repeat = first > 0 && all[first - 1].tree == all[at - 1].tree && is_action;
            left = if is_repeat { at } else { first };
            states.push(all[left]);
        }
        states.reverse();
        Self { steps, states }
    }

    /// The states of `commits`, oldest first, all of which `step` brought.
    pub fn of_commits(commits: Vec<(ObjectId, TreeId)>, step: &Step) -> Self {
        Self { steps: vec![step.clone()].into(), states: Vec::new() }.after_commits(commits)
    }

    /// This timeline, led by the states of `commits`, oldest first.
    pub fn after_commits(&self, commits: Vec<(ObjectId, TreeId)>) -> Self {
        let led = commits.into_iter().map(|(id, tree)| State {
            tree,
            made_by: 0,
            commit: Some(id),
            testable: true,
        });
        let mut states: Vec<State> = led.chain(self.states.iter().copied()).collect();
        states.dedup_by_key(|state| state.tree);
        Self { steps: self.steps.clone(), states }
    }

    /// The index of a step, unless that step is part of a detour. Then it is that of the step which
    /// made the state that the detour left.
    pub fn before_any_detour(&self, step: usize) -> usize {
        match self.states.iter().rfind(|state| state.made_by <= step) {
            Some(state) if self.steps[step].tree.is_some_and(|tree| tree != state.tree) => state.made_by,
            _ => step,
        }
    }

    pub fn last(&self) -> usize {
        self.states.len() - 1
    }

    pub fn tree(&self, at: usize) -> TreeId {
        self.states[at].tree
    }

    pub fn step(&self, at: usize) -> &Step {
        &self.steps[self.states[at].made_by]
    }

    pub fn subject(&self, at: usize) -> Subject {
        match self.states[at].commit {
            Some(commit) => Subject::commit(self.tree(at), commit),
            None => Subject::step(self.tree(at), self.step(at)),
        }
    }

    /// With `files` in every state as they are in the last.
    pub fn pinning(&self, snapshots: &SnapshotStore, files: &[RelPath]) -> Result<Self> {
        let last = self.tree(self.last());
        let pins: Vec<(RelPath, Option<Entry>)> = files
            .iter()
            .map(|file| Ok((file.clone(), snapshots.entry(last, file)?)))
            .collect::<Result<_>>()?;
        self.changing(0, |_, tree| {
            if pins.is_empty() { Ok(Some(tree)) } else { snapshots.edit_tree(tree, &pins).map(Some) }
        })
    }

    /// From the state `good` on, with a change taken back from the states after it.
    pub fn undoing(&self, snapshots: &SnapshotStore, change: Undo, good: usize) -> Result<Self> {
        self.changing(
            good,
            |at, tree| if at == good { Ok(Some(tree)) } else { undone(snapshots, change, tree) },
        )
    }

    /// With a change made in every state before `made`, where it first came.
    pub fn backdating(&self, snapshots: &SnapshotStore, change: Undo, made: usize) -> Result<Self> {
        let reversed = Undo { without: change.with, with: change.without };
        self.changing(
            0,
            |at, tree| if at >= made { Ok(Some(tree)) } else { undone(snapshots, reversed, tree) },
        )
    }

    fn changing(
        &self,
        from: usize,
        change: impl Fn(usize, TreeId) -> Result<Option<TreeId>>,
    ) -> Result<Self> {
        let mut states = Vec::new();
        for (at, state) in self.states.iter().enumerate().skip(from) {
            let tree = if state.testable { change(at, state.tree)? } else { None };
            states.push(State { tree: tree.unwrap_or(state.tree), testable: tree.is_some(), ..*state });
        }
        states.dedup_by_key(|state| (state.tree, state.testable));
        Ok(Self { steps: self.steps.clone(), states })
    }

    /// The steps, by index, that may have made the change from the state `good` to the state `bad`,
    /// and how well the states on its two sides are known. They reach out to the nearest sure states.
    pub fn suspects(&self, good: usize, bad: usize) -> (RangeInclusive<usize>, StateQuality) {
        let quality = |at: usize| {
            if self.steps[at].tree.is_some() { self.steps[at].state } else { StateQuality::Unknown }
        };
        let is_sure = |&at: &usize| quality(at) >= StateQuality::Replayed;
        let (before, after) = (self.states[good + 1].made_by.checked_sub(1), self.states[bad].made_by);
        if self.states[bad].commit.is_some() {
            return (0..=0, StateQuality::Captured);
        }
        let first = before.map_or(0, |before| (0..=before).rfind(is_sure).unwrap_or(0) + 1);
        let last = (after..self.steps.len()).find(is_sure).unwrap_or(self.steps.len() - 1);
        (first..=last, before.map_or(StateQuality::Captured, quality).min(quality(after)))
    }
}

/// `None` on a conflict.
fn undone(snapshots: &SnapshotStore, change: Undo, later: TreeId) -> Result<Option<TreeId>> {
    Ok(match undo_within_lines(snapshots, change.without, change.with, later)? {
        Undone::Clean(tree) => Some(tree),
        Undone::Conflicts(_) => None,
    })
}
