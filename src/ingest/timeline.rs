//! Adds steps to worktrees' timelines. All steps are written here, which keeps these invariants:
//!
//! - A step's `before` is the tree of the step before it on its timeline, and its changes are the
//!   difference between the two trees.
//! - A session's own step also begins from the tree of the step before it in that session. Where
//!   other sessions have changed files in between, a gap step brings the session up to date.
//! - Earlier work is inserted only just before a gap step, which then keeps what is still unexplained.

use std::collections::hash_map::Entry as MapEntry;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    Cause, Entry, RelPath, SessionId, StateQuality, StepId, StepKind, Timestamp, TreeId, WorktreeId,
};
use crate::snapshot::{SnapshotStore, session_branch};
use crate::store::{CallSpan, NewStep, SessionKey, StepPlace, Store, StoredStep};

/// The distance between the positions of appended steps, which leaves room to insert others.
const STRIDE: i64 = 1 << 20;

/// The files at some moment, and how well they are known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub tree: Option<TreeId>,
    pub quality: StateQuality,
}

impl State {
    pub const UNKNOWN: Self = Self { tree: None, quality: StateQuality::Unknown };

    pub fn captured(tree: TreeId) -> Self {
        Self { tree: Some(tree), quality: StateQuality::Captured }
    }

    pub fn after(step: &StoredStep) -> Self {
        Self { tree: step.tree, quality: step.state }
    }
}

/// The session and the timeline that a step goes to.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub session: SessionKey,
    pub worktree: &'a WorktreeId,
}

/// The cause of each change of a step.
#[derive(Clone, Debug)]
pub struct Causes {
    usual: Cause,
    /// For a guess, also the earliest time at which the change can have been made.
    exceptions: FxHashMap<RelPath, (Cause, Option<Timestamp>)>,
}

impl Causes {
    pub fn all(usual: Cause) -> Self {
        Self { usual, exceptions: FxHashMap::default() }
    }

    /// For a step whose changes were stored without their causes, as in an older bundle.
    pub fn presumed(step: &NewStep) -> Self {
        Self::all(match step.kind {
            StepKind::Call if step.state < StateQuality::Replayed => Cause::Guess,
            StepKind::Call | StepKind::Wrap | StepKind::Rewind => Cause::Command,
            StepKind::Start | StepKind::Snapshot | StepKind::Outside | StepKind::OtherSession => {
                Cause::Outside
            }
        })
    }

    pub(crate) fn set(&mut self, path: &RelPath, cause: Cause, since: Option<Timestamp>) {
        if cause == self.usual {
            self.exceptions.remove(path);
        } else {
            self.exceptions.insert(path.clone(), (cause, if cause == Cause::Guess { since } else { None }));
        }
    }

    /// With a guess in place of every cause but an edit.
    pub(super) fn only_edits_exact(&self) -> Self {
        let edits = self.exceptions.iter().filter(|(_, (cause, _))| *cause == Cause::Edit);
        Self { usual: Cause::Guess, exceptions: edits.map(|(path, cause)| (path.clone(), *cause)).collect() }
    }

    pub(crate) fn of(&self, path: &RelPath) -> (Cause, Option<Timestamp>) {
        self.exceptions.get(path).copied().unwrap_or((self.usual, None))
    }
}

/// The timeline of a session that came in a bundle of other files than the project's.
pub(crate) fn guest_timeline(session: &SessionId) -> WorktreeId {
    WorktreeId::imported(&session.0)
}

/// Where the next step of a timeline goes.
struct Cursor {
    last: Option<StoredStep>,
    /// The gap step before which steps are being inserted. `None` at the end of the timeline.
    next: Option<StoredStep>,
}

struct SessionEnd {
    last: Option<StoredStep>,
    /// States to add to the session's branch of the snapshot store.
    new_states: Vec<(TreeId, Timestamp, String)>,
}

pub(crate) struct TimelineWriter<'a> {
    store: &'a Store,
    snapshots: &'a SnapshotStore,
    cursors: FxHashMap<WorktreeId, Cursor>,
    sessions: FxHashMap<SessionKey, SessionEnd>,
}

impl<'a> TimelineWriter<'a> {
    pub fn new(store: &'a Store, snapshots: &'a SnapshotStore) -> Self {
        Self { store, snapshots, cursors: FxHashMap::default(), sessions: FxHashMap::default() }
    }

    fn cursor(&mut self, worktree: &WorktreeId) -> Result<&mut Cursor> {
        if !self.cursors.contains_key(worktree) {
            let last = self.store.step_before(worktree, i64::MAX)?;
            self.cursors.insert(worktree.clone(), Cursor { last, next: None });
        }
        Ok(self.cursors.get_mut(worktree).expect("it was just inserted"))
    }

    fn session(&mut self, session: SessionKey) -> Result<&mut SessionEnd> {
        Ok(match self.sessions.entry(session) {
            MapEntry::Occupied(known) => known.into_mut(),
            MapEntry::Vacant(new) => {
                new.insert(SessionEnd { last: self.store.last_step(session)?, new_states: Vec::new() })
            }
        })
    }

    /// The step that the next one will follow on a timeline.
    pub fn last(&mut self, worktree: &WorktreeId) -> Result<Option<StoredStep>> {
        Ok(self.cursor(worktree)?.last)
    }

    pub fn tree(&mut self, worktree: &WorktreeId) -> Result<Option<TreeId>> {
        Ok(self.last(worktree)?.and_then(|last| last.tree))
    }

    pub fn last_of_session(&mut self, session: SessionKey) -> Result<Option<StoredStep>> {
        Ok(self.session(session)?.last)
    }

    /// Adds a step. The first step of a session is its start, whatever `step` says. Any other step
    /// that is the session's own must follow a `reach` or a `catch_up`.
    pub fn push(
        &mut self,
        to: Destination<'_>,
        mut step: NewStep,
        span: CallSpan,
        causes: &Causes,
    ) -> Result<StepId> {
        let previous = self.last_of_session(to.session)?;
        let number = previous.map_or(0, |previous| previous.number + 1);
        if number == 0 {
            step.kind = StepKind::Start;
        }
        let (position, before) = (self.next_position(to.worktree)?, self.tree(to.worktree)?);
        let Destination { session, worktree } = to;
        let id =
            self.store.add_step(StepPlace { session, number, worktree, position, before }, &step, span)?;
        let NewStep { kind, at, summary, tree, state } = step;
        let stored = StoredStep { id, session, number, position, kind, at, before, tree, state };
        self.add_changes(&stored, causes)?;
        self.cursor(worktree)?.last = Some(stored);
        let end = self.session(session)?;
        end.last = Some(stored);
        if let Some(tree) = tree
            && previous.is_none_or(|previous| previous.tree != Some(tree))
        {
            end.new_states.push((tree, at, summary));
        }
        Ok(id)
    }

    fn next_position(&mut self, worktree: &WorktreeId) -> Result<i64> {
        let store = self.store;
        let Cursor { last, next } = self.cursor(worktree)?;
        let Some(next) = next else { return Ok(last.map_or(0, |last| last.position + STRIDE)) };
        let position = last.map_or(next.position - STRIDE, |last| last.position + 1);
        if position == next.position {
            store.make_room(worktree, position, STRIDE)?;
            next.position += STRIDE;
        }
        Ok(position)
    }

    /// Gives the paths that the step changed.
    fn add_changes(&self, step: &StoredStep, causes: &Causes) -> Result<Vec<RelPath>> {
        let Some((before, after)) = step.before.zip(step.tree).filter(|(before, after)| before != after)
        else {
            return Ok(Vec::new());
        };
        let changes = self.snapshots.diff(before, after)?;
        let renames = self.snapshots.renames(&changes)?;
        let sources: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
        for change in &changes {
            let (cause, since) = causes.of(&change.path);
            self.store.add_change(step.id, &change.path, sources.get(&change.path).copied(), cause, since)?;
        }
        Ok(changes.into_iter().map(|change| change.path).collect())
    }

    /// Brings a timeline and a session to `state`, with a gap step if either is not there yet.
    pub(super) fn reach(
        &mut self,
        to: Destination<'_>,
        at: Timestamp,
        state: State,
        causes: &Causes,
    ) -> Result<()> {
        let known = self.tree(to.worktree)?;
        let kind = match self.last_of_session(to.session)? {
            None => StepKind::Start,
            Some(_) if known.is_some() && known != state.tree => StepKind::Outside,
            Some(last) if last.tree != state.tree || known != state.tree => StepKind::OtherSession,
            Some(_) => return Ok(()),
        };
        let step =
            NewStep { kind, at, summary: gap_summary(kind).into(), tree: state.tree, state: state.quality };
        self.push(to, step, CallSpan::default(), causes).map(drop)
    }

    /// Brings a session up to date with what others have added to the timeline.
    pub(super) fn catch_up(&mut self, to: Destination<'_>, at: Timestamp) -> Result<()> {
        let state = self.last(to.worktree)?.as_ref().map_or(State::UNKNOWN, State::after);
        self.reach(to, at, state, &Causes::all(Cause::Outside))
    }

    /// Makes the next steps of a timeline go just before the gap step `next`, and gives that step.
    /// `end_insertion` must follow.
    pub(super) fn begin_insertion(&mut self, worktree: &WorktreeId, next: StepId) -> Result<StoredStep> {
        let next = self.store.stored_step(next)?.context("the store has lost a step")?;
        let last = self.store.step_before(worktree, next.position)?;
        self.cursors.insert(worktree.clone(), Cursor { last, next: Some(next) });
        Ok(next)
    }

    /// Joins the inserted steps to the rest of the timeline. `present` is the worktree's files now.
    pub(super) fn end_insertion(&mut self, worktree: &WorktreeId, present: Option<TreeId>) -> Result<()> {
        let Some(Cursor { last: Some(last), next: Some(next) }) = self.cursors.remove(worktree) else {
            return Ok(());
        };
        let unnoticed = self.unnoticed_by(worktree, &next, last.tree, present)?;
        let cause = if last.state >= StateQuality::Replayed { Cause::Outside } else { Cause::Guess };
        self.revise_from(worktree, next, last.tree, unnoticed, cause)
    }

    /// The inserted changes that the gap step `next` had not noticed, but a later gap step did, or
    /// will. They stay in force until then, and are not taken back by `next`.
    fn unnoticed_by(
        &self,
        worktree: &WorktreeId,
        next: &StoredStep,
        inserted: Option<TreeId>,
        present: Option<TreeId>,
    ) -> Result<Vec<(RelPath, Option<Entry>)>> {
        let is_complete = next.kind == StepKind::Start && next.state == StateQuality::Captured;
        let (Some(inserted), Some(tree), false) = (inserted, next.tree, is_complete) else {
            return Ok(Vec::new());
        };
        let Some(old) = next.before else { return Ok(Vec::new()) };
        let mut unnoticed = Vec::new();
        for change in self.snapshots.diff(old, inserted)? {
            let is_noticed_later =
                match (self.store.next_change(worktree, next.position - 1, &change.path)?, present) {
                    (Some(step), _) => {
                        step.id != next.id && (step.kind.is_gap() || step.kind == StepKind::Snapshot)
                    }
                    (None, Some(present)) => {
                        self.snapshots.entry(present, &change.path)?
                            != self.snapshots.entry(tree, &change.path)?
                    }
                    (None, None) => false,
                };
            if is_noticed_later {
                unnoticed.push((change.path, change.after));
            }
        }
        Ok(unnoticed)
    }

    /// Adds changes to a stored step, as if it had made them. No later step may have changed those files.
    pub(super) fn amend(
        &mut self,
        worktree: &WorktreeId,
        step: StepId,
        files: Vec<(RelPath, Option<Entry>)>,
    ) -> Result<()> {
        let step = self.store.stored_step(step)?.context("the store has lost a step")?;
        self.cursors.remove(worktree);
        self.revise_from(worktree, step, step.before, files, Cause::Edit)
    }

    /// Gives `step` another tree before it, and puts `files` in its tree and those after it. Each file
    /// stays until the next step that changes it. `cause` is that of any change that `step` gains.
    fn revise_from(
        &mut self,
        worktree: &WorktreeId,
        mut step: StoredStep,
        mut before: Option<TreeId>,
        mut files: Vec<(RelPath, Option<Entry>)>,
        mut cause: Cause,
    ) -> Result<()> {
        loop {
            let old_tree = step.tree;
            step.before = before;
            step.tree = old_tree.map(|tree| self.snapshots.edit_tree(tree, &files)).transpose()?;
            self.store_revision(&step, cause)?;
            let next =
                if step.tree == old_tree { None } else { self.store.step_after(worktree, step.position)? };
            let Some(next) = next else { return Ok(()) };
            let changes = self.store.changes_of(next.id)?;
            files.retain(|(path, _)| changes.iter().all(|change| change.path != *path));
            (before, step, cause) = (step.tree, next, Cause::Guess);
        }
    }

    fn store_revision(&mut self, step: &StoredStep, cause: Cause) -> Result<()> {
        self.store.revise_step(step)?;
        let changed: FxHashSet<_> = self.add_changes(step, &Causes::all(cause))?.into_iter().collect();
        for change in self.store.changes_of(step.id)? {
            if !changed.contains(&change.path) {
                self.store.remove_change(step.id, &change.path)?;
            }
        }
        if matches!(step.kind, StepKind::Outside | StepKind::OtherSession) {
            self.label_gap(step)?;
        }
        if let Some(last) = self.sessions.get_mut(&step.session).and_then(|end| end.last.as_mut())
            && last.id == step.id
        {
            *last = *step;
        }
        Ok(())
    }

    fn label_gap(&self, step: &StoredStep) -> Result<()> {
        let kind = if step.before == step.tree { StepKind::OtherSession } else { StepKind::Outside };
        self.store.relabel_step(step.id, kind, gap_summary(kind))
    }

    /// Makes the next steps of a session its first ones. `rejoin` must follow.
    pub(super) fn restart(&mut self, session: SessionKey) -> Result<()> {
        self.store.set_numbers_aside(session)?;
        self.session(session)?.last = None;
        Ok(())
    }

    /// Puts the steps that a session had before `restart` after the new ones. Its old start stays as a
    /// gap step, if it bridges a gap. Gives how much their numbers rose.
    pub(super) fn rejoin(&mut self, old_start: StepId) -> Result<u32> {
        let old_start = self.store.stored_step(old_start)?.context("the store has lost a step")?;
        let rise = match self.last_of_session(old_start.session)? {
            None => 0,
            Some(last) if last.tree == old_start.tree && old_start.before == old_start.tree => {
                self.store.remove_step(old_start.id, last.id)?;
                last.number
            }
            Some(last) => {
                self.label_gap(&old_start)?;
                last.number + 1
            }
        };
        self.store.restore_numbers(old_start.session, rise)?;
        self.session(old_start.session)?.last = self.store.last_step(old_start.session)?;
        self.cursors.clear();
        Ok(rise)
    }

    /// Brings the timelines back in line with the invariants, after `gc` or an upgrade.
    pub(super) fn repair(mut self) -> Result<()> {
        // These now hold the changes of the sessions that were dropped.
        for step in self.store.stale_steps()? {
            self.store_revision(&step, Cause::Guess)?;
        }
        self.place_old_steps()
    }

    /// Puts the steps that an earlier release stored on timelines, one session after another.
    fn place_old_steps(&mut self) -> Result<()> {
        for (mut step, mut worktree) in self.store.unplaced_steps()? {
            let session = self.store.session_id(step.session)?;
            if self.store.import_of(&session)?.is_some_and(|import| import.is_guest) {
                worktree = guest_timeline(&session);
                if step.number == 0 {
                    self.store.assign_worktree(step.session, &worktree)?;
                }
            }
            (step.position, step.before) = (self.next_position(&worktree)?, self.tree(&worktree)?);
            self.store.revise_step(&step)?;
            if step.number == 0 {
                self.add_changes(&step, &Causes::all(Cause::Outside))?;
            }
            self.cursor(&worktree)?.last = Some(step);
        }
        Ok(())
    }

    /// Writes the new states to disk, which must come before the store's commit.
    pub fn finish(self) -> Result<()> {
        for (session, end) in self.sessions.iter().filter(|(_, end)| !end.new_states.is_empty()) {
            self.snapshots
                .extend_branch(&session_branch(&self.store.session_id(*session)?), &end.new_states)?;
        }
        self.snapshots.flush()
    }
}

fn gap_summary(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Start => "start",
        StepKind::OtherSession => "changes by other sessions, or in another worktree",
        _ => "changes from outside the session",
    }
}
