//! The distinct states that led to the last one, in order.

use std::ops::RangeInclusive;

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::finding::Undo;
use crate::diagnose::reduce::KeptHunk;
use crate::diagnose::undo::{Undone, undo_within_lines};
use crate::model::{Entry, RelPath, StateQuality, Step, TreeId};
use crate::runner::Subject;
use crate::snapshot::SnapshotStore;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub tree: TreeId,
    /// The step that made it, as an index of the timeline's steps.
    pub made_by: usize,
    /// False when a change could not be carried onto it.
    pub testable: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Timeline<'a> {
    pub steps: &'a [Step],
    /// Never empty.
    pub states: Vec<State>,
}

impl<'a> Timeline<'a> {
    /// The last of `steps` must have a tree.
    ///
    /// A detour that comes back to an earlier state, as `git stash` and `git stash pop` do, is left
    /// out: the step that returns did not write what it brings back. A step that makes the very same
    /// change a second time did.
    pub fn new(steps: &'a [Step]) -> Self {
        let made = steps
            .iter()
            .enumerate()
            .filter_map(|(made_by, step)| Some(State { tree: step.tree?, made_by, testable: true }));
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
            let is_repeat = first > 0
                && all[first - 1].tree == all[at - 1].tree
                && !steps[all[at].made_by].summary.contains("stash");
            left = if is_repeat { at } else { first };
            states.push(all[left]);
        }
        states.reverse();
        Self { steps, states }
    }

    pub fn last(&self) -> usize {
        self.states.len() - 1
    }

    pub fn tree(&self, at: usize) -> TreeId {
        self.states[at].tree
    }

    pub fn step(&self, at: usize) -> &'a Step {
        &self.steps[self.states[at].made_by]
    }

    /// All that one of the steps changed.
    pub fn change_of(&self, step: &Step) -> Option<Undo> {
        let at = self.steps.iter().position(|known| known.id == step.id)?;
        Some(Undo {
            without: self.steps[..at].iter().rev().find_map(|earlier| earlier.tree)?,
            with: step.tree?,
        })
    }

    pub fn subject(&self, at: usize) -> Subject {
        Subject::step(self.tree(at), self.step(at))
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
        Ok(Self { steps: self.steps, states })
    }

    /// The steps, by index, that may have made the change from the state `good` to the state `bad`,
    /// and how well the states on its two sides are known. They reach out to the nearest sure states.
    pub fn suspects(&self, good: usize, bad: usize) -> (RangeInclusive<usize>, StateQuality) {
        let quality = |at: usize| {
            if self.steps[at].tree.is_some() { self.steps[at].state } else { StateQuality::Unknown }
        };
        let is_sure = |&at: &usize| quality(at) >= StateQuality::Replayed;
        let (before, after) = (self.states[good + 1].made_by - 1, self.states[bad].made_by);
        let first = (0..=before).rfind(is_sure).unwrap_or(0) + 1;
        let last = (after..self.steps.len()).find(is_sure).unwrap_or(self.steps.len() - 1);
        (first..=last, quality(before).min(quality(after)))
    }

    /// The steps among `span` that last wrote each of the lines, in order.
    pub fn writers(
        &self,
        snapshots: &SnapshotStore,
        span: RangeInclusive<usize>,
        hunks: &[KeptHunk],
    ) -> Result<Vec<usize>> {
        let mut writers = Vec::new();
        for hunk in hunks {
            let added = hunk.added.iter().map(|(_, text)| (text.trim(), true));
            let mut lines: Vec<_> =
                added.chain(hunk.removed.iter().map(|(_, text)| (text.trim(), false))).collect();
            lines.retain(|(text, _)| !text.is_empty());
            let mut path = hunk.path.clone();
            for at in span.clone().rev() {
                let before = self.steps[..at].iter().rev().find_map(|step| step.tree);
                let Some((before, after)) = before.zip(self.steps[at].tree) else { continue };
                let (mut old, new) = (snapshots.entry(before, &path)?, snapshots.entry(after, &path)?);
                if old == new {
                    continue;
                } else if lines.is_empty() {
                    writers.push(at);
                    break;
                }
                if old.is_none()
                    && let Some(rename) = snapshots
                        .renames(&snapshots.diff(before, after)?)?
                        .into_iter()
                        .find(|rename| rename.to == path)
                {
                    path = rename.from;
                    old = snapshots.entry(before, &path)?;
                }
                let (old, new) = (snapshots.content_or_empty(old)?, snapshots.content_or_empty(new)?);
                let count = |text: &[u8], wanted: &str| {
                    text.lines().filter(|line| line.to_str_lossy().trim() == wanted).count()
                };
                let open = lines.len();
                lines.retain(|&(text, is_added)| {
                    let (old, new) = (count(&old, text), count(&new, text));
                    !if is_added { new > old } else { new < old }
                });
                writers.extend((lines.len() < open).then_some(at));
                if lines.is_empty() {
                    break;
                }
            }
        }
        writers.sort_unstable();
        writers.dedup();
        Ok(writers)
    }
}

/// `None` on a conflict.
fn undone(snapshots: &SnapshotStore, change: Undo, later: TreeId) -> Result<Option<TreeId>> {
    Ok(match undo_within_lines(snapshots, change.without, change.with, later)? {
        Undone::Clean(tree) => Some(tree),
        Undone::Conflicts(_) => None,
    })
}
