//! Adds steps to a session, each with the files in which it differs from the one before.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Ingest;
use crate::model::{SessionId, StateQuality, StepId, StepKind, Timestamp, TreeId};
use crate::snapshot::{SnapshotStore, session_branch};
use crate::store::{LastStep, NewStep, SessionKey, Store};

pub(super) const START: &str = "start";
pub(super) const OUTSIDE: &str = "changes from outside the session";

pub(crate) struct Timeline<'a> {
    store: &'a Store,
    snapshots: &'a SnapshotStore,
    pub key: SessionKey,
    branch: String,
    last: Option<LastStep>,
    new_states: Vec<(TreeId, Timestamp, String)>,
}

impl<'a> Timeline<'a> {
    pub fn open(ingest: &Ingest<'a>, session: &SessionId, agent: &str) -> Result<Self> {
        let (store, snapshots) = (ingest.store, ingest.snapshots);
        let key = store.session_key(session, agent)?;
        let last = store.step_up_to(key, u32::MAX)?;
        Ok(Self { store, snapshots, key, branch: session_branch(session), last, new_states: Vec::new() })
    }

    pub fn last(&self) -> Option<LastStep> {
        self.last
    }

    pub fn tree(&self) -> Option<TreeId> {
        self.last?.tree
    }

    /// The first step of a session is its start, whatever `step` says.
    pub fn push(&mut self, mut step: NewStep) -> Result<StepId> {
        let number = self.last.map_or(0, |last| last.number + 1);
        if number == 0 {
            step.kind = StepKind::Start;
        }
        let id = self.store.add_step(self.key, number, &step)?;
        if let Some((before, after)) = self.tree().zip(step.tree).filter(|(before, after)| before != after) {
            let changes = self.snapshots.diff(before, after)?;
            let renames = self.snapshots.renames(&changes)?;
            let sources: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
            for change in &changes {
                self.store.add_change(id, &change.path, sources.get(&change.path).copied())?;
            }
        }
        if let Some(tree) = step.tree.filter(|tree| Some(*tree) != self.tree()) {
            self.new_states.push((tree, step.at, step.summary));
        }
        self.last = Some(LastStep { id, number, at: step.at, tree: step.tree, state: step.state });
        Ok(id)
    }

    pub fn push_captured(
        &mut self,
        kind: StepKind,
        at: Timestamp,
        summary: String,
        tree: Option<TreeId>,
    ) -> Result<StepId> {
        let state = if tree.is_some() { StateQuality::Captured } else { StateQuality::Unknown };
        self.push(NewStep { kind, at, summary, tree, state })
    }

    /// Brings the session to a state that was captured, by a step that is not its own doing.
    pub fn reach(&mut self, tree: TreeId, at: Timestamp) -> Result<()> {
        if self.tree() != Some(tree) {
            let summary = if self.last.is_some() { OUTSIDE } else { START };
            self.push_captured(StepKind::Outside, at, summary.into(), Some(tree))?;
        }
        Ok(())
    }

    /// Gives the session an earlier start, and has the next `count` steps go in right after it.
    /// The last of them must reach the old start's files.
    pub fn restart(&mut self, start: &NewStep, count: u32) -> Result<()> {
        self.store.move_start(self.key, start)?;
        self.store.shift_steps(self.key, count)?;
        self.new_states.extend(start.tree.map(|tree| (tree, start.at, START.into())));
        self.last = self.store.step_up_to(self.key, 0)?;
        Ok(())
    }

    /// Has later steps go at the end again, after a `restart`.
    pub fn go_to_end(&mut self) -> Result<()> {
        self.last = self.store.step_up_to(self.key, u32::MAX)?;
        Ok(())
    }

    /// Writes the states out, which must come before the store's commit.
    pub fn finish(self) -> Result<()> {
        self.snapshots.extend_branch(&self.branch, &self.new_states)
    }
}
