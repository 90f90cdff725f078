//! Adds steps to timelines and revises them. Only `ingest::TimelineWriter` calls these, and it keeps
//! the invariants that tie the rows together.

use anyhow::Result;
use rusqlite::{Params, Row, params};

use super::{SessionKey, Store};
use crate::model::{Cause, RelPath, StateQuality, StepId, StepKind, Timestamp, TreeId, WorktreeId};

/// Added to the numbers of a session's steps while earlier steps are inserted ahead of them.
const SET_ASIDE: u32 = 1 << 30;

#[derive(Clone, Debug)]
pub struct NewStep {
    pub kind: StepKind,
    pub at: Timestamp,
    /// Already redacted.
    pub summary: String,
    pub tree: Option<TreeId>,
    pub state: StateQuality,
}

/// A step's place in its session and on its timeline.
#[derive(Clone, Copy, Debug)]
pub struct StepPlace<'a> {
    pub session: SessionKey,
    pub number: u32,
    pub worktree: &'a WorktreeId,
    pub position: i64,
    pub before: Option<TreeId>,
}

/// When a step's call began, and whether it can write files that it does not name.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallSpan {
    pub began: Option<Timestamp>,
    pub writes_unnamed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StoredStep {
    pub id: StepId,
    pub session: SessionKey,
    pub number: u32,
    pub position: i64,
    pub kind: StepKind,
    pub at: Timestamp,
    pub before: Option<TreeId>,
    pub tree: Option<TreeId>,
    pub state: StateQuality,
}

const COLUMNS: &str = "id, session, number, coalesce(position, 0), kind, at, tree_before, tree, state";

fn stored(row: &Row<'_>) -> rusqlite::Result<StoredStep> {
    Ok(StoredStep {
        id: row.get(0)?,
        session: row.get(1)?,
        number: row.get(2)?,
        position: row.get(3)?,
        kind: row.get(4)?,
        at: row.get(5)?,
        before: row.get(6)?,
        tree: row.get(7)?,
        state: row.get(8)?,
    })
}

impl Store {
    pub fn add_step(&self, place: StepPlace<'_>, step: &NewStep, span: CallSpan) -> Result<StepId> {
        let sql = "INSERT INTO steps (session, number, worktree, position, tree_before, kind, at, summary, tree, state,
                                      began, writes_unnamed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let StepPlace { session, number, worktree, position, before } = place;
        let NewStep { kind, at, summary, tree, state } = step;
        let CallSpan { began, writes_unnamed } = span;
        let values = params![
            session,
            number,
            worktree,
            position,
            before,
            kind,
            at,
            summary,
            tree,
            state,
            began,
            writes_unnamed
        ];
        self.insert(sql, values).map(StepId)
    }

    /// A change that is stored already keeps its cause.
    pub fn add_change(
        &self,
        step: StepId,
        path: &RelPath,
        moved_from: Option<&RelPath>,
        cause: Cause,
        since: Option<Timestamp>,
    ) -> Result<()> {
        let sql = "INSERT INTO changes (step, path, moved_from, cause, since) VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET moved_from = ?3";
        self.run(sql, (step, path, moved_from, cause, since))
    }

    pub fn remove_change(&self, step: StepId, path: &RelPath) -> Result<()> {
        self.run("DELETE FROM changes WHERE step = ? AND path = ?", (step, path))
    }

    /// Stores a step's position and trees.
    pub fn revise_step(&self, step: &StoredStep) -> Result<()> {
        let sql = "UPDATE steps SET position = ?, tree_before = ?, tree = ?, is_stale = 0 WHERE id = ?";
        self.run(sql, (step.position, step.before, step.tree, step.id))
    }

    pub fn relabel_step(&self, step: StepId, kind: StepKind, summary: &str) -> Result<()> {
        self.run("UPDATE steps SET kind = ?, summary = ? WHERE id = ?", (kind, summary, step))
    }

    /// Removes a step that changed nothing. Its calls go to `heir`.
    pub fn remove_step(&self, step: StepId, heir: StepId) -> Result<()> {
        self.run("UPDATE calls SET step = ? WHERE step = ?", (heir, step))?;
        self.run("DELETE FROM steps WHERE id = ?", [step])
    }

    fn stored_steps(&self, condition: &str, params: impl Params) -> Result<Vec<StoredStep>> {
        self.all(&format!("SELECT {COLUMNS} FROM steps WHERE {condition}"), params, stored)
    }

    pub fn first_step(&self, session: SessionKey) -> Result<Option<StoredStep>> {
        Ok(self.stored_steps("session = ? AND number = 0", [session])?.pop())
    }

    pub fn last_step(&self, session: SessionKey) -> Result<Option<StoredStep>> {
        let condition = "session = ? AND number < ? ORDER BY number DESC LIMIT 1";
        Ok(self.stored_steps(condition, (session, SET_ASIDE))?.pop())
    }

    /// The position of a session's last step on one timeline.
    pub fn last_position(&self, session: SessionKey, worktree: &WorktreeId) -> Result<Option<i64>> {
        let sql = "SELECT position FROM steps INDEXED BY steps_in_order
                   WHERE session = ? AND number < ? AND worktree = ? ORDER BY number DESC LIMIT 1";
        self.first(sql, (session, SET_ASIDE, worktree), |row| row.get(0))
    }

    pub fn stored_step(&self, id: StepId) -> Result<Option<StoredStep>> {
        Ok(self.stored_steps("id = ?", [id])?.pop())
    }

    /// The last step of a timeline whose position is below `position`.
    pub fn step_before(&self, worktree: &WorktreeId, position: i64) -> Result<Option<StoredStep>> {
        let condition = "worktree = ? AND position < ? ORDER BY position DESC LIMIT 1";
        Ok(self.stored_steps(condition, (worktree, position))?.pop())
    }

    pub fn step_after(&self, worktree: &WorktreeId, position: i64) -> Result<Option<StoredStep>> {
        let condition = "worktree = ? AND position > ? ORDER BY position LIMIT 1";
        Ok(self.stored_steps(condition, (worktree, position))?.pop())
    }

    /// The first step after `position` that changed a file.
    pub fn next_change(
        &self,
        worktree: &WorktreeId,
        position: i64,
        path: &RelPath,
    ) -> Result<Option<StoredStep>> {
        let condition = "id IN (SELECT step FROM changes WHERE path = ?) AND +worktree = ? AND position > ?
                         ORDER BY position LIMIT 1";
        Ok(self.stored_steps(condition, (path, worktree, position))?.pop())
    }

    /// A timeline's gap steps from `time` on, in order.
    pub fn gap_steps_since(&self, worktree: &WorktreeId, time: Timestamp) -> Result<Vec<StoredStep>> {
        let condition =
            "worktree = ? AND at >= ? AND kind IN ('start', 'outside', 'other_session') ORDER BY position";
        self.stored_steps(condition, (worktree, time))
    }

    /// Raises the positions from `first` on.
    pub fn make_room(&self, worktree: &WorktreeId, first: i64, room: i64) -> Result<()> {
        let sql = "UPDATE steps SET position = position + ? WHERE worktree = ? AND position >= ?";
        self.run(sql, (room, worktree, first))
    }

    pub fn first_worktree(&self, session: SessionKey) -> Result<Option<WorktreeId>> {
        self.first("SELECT worktree FROM steps WHERE session = ? AND number = 0", [session], |row| row.get(0))
    }

    /// Closes the holes that dropping sessions has left in the timelines. The next ingest works out the
    /// changes of the steps after them.
    pub fn rejoin_timelines(&self) -> Result<()> {
        let sql = "UPDATE steps SET tree_before = previous, is_stale = 1 FROM (
                       SELECT id, lag(tree) OVER (PARTITION BY worktree ORDER BY position) previous
                       FROM steps WHERE position IS NOT NULL
                   ) chain WHERE steps.id = chain.id AND tree_before IS NOT previous";
        self.run(sql, [])
    }

    /// Whether any step has no position yet, or stale changes.
    pub fn has_unplaced_steps(&self) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM steps WHERE position IS NULL OR is_stale", [], |_| Ok(()))?.is_some())
    }

    pub fn stale_steps(&self) -> Result<Vec<StoredStep>> {
        self.stored_steps("is_stale", [])
    }

    /// The steps that an earlier release stored, one session after another.
    pub fn unplaced_steps(&self) -> Result<Vec<(StoredStep, WorktreeId)>> {
        let sql = format!(
            "SELECT {COLUMNS}, worktree FROM steps t WHERE position IS NULL
             ORDER BY (SELECT at FROM steps WHERE session = t.session AND number = 0), session, number"
        );
        self.all(&sql, [], |row| Ok((stored(row)?, row.get(9)?)))
    }

    /// Puts all of a session's steps in one worktree. They must have no position yet.
    pub fn assign_worktree(&self, session: SessionKey, worktree: &WorktreeId) -> Result<()> {
        self.run("UPDATE steps SET worktree = ? WHERE session = ?", (worktree, session))
    }

    /// Frees a session's numbers for earlier steps. `restore_numbers` must follow in the same transaction.
    pub fn set_numbers_aside(&self, session: SessionKey) -> Result<()> {
        self.run("UPDATE steps SET number = number + ? WHERE session = ?", (SET_ASIDE, session))
    }

    /// Gives the steps that were set aside their old numbers plus `rise`.
    pub fn restore_numbers(&self, session: SessionKey, rise: u32) -> Result<()> {
        let sql = "UPDATE steps SET number = number - ?1 + ?2 WHERE session = ?3 AND number >= ?1";
        self.run(sql, (SET_ASIDE, rise, session))?;
        self.renumber_in_searches(session, rise)
    }

    /// Stored searches quote step numbers, which must go on naming the same steps.
    fn renumber_in_searches(&self, session: SessionKey, rise: u32) -> Result<()> {
        use super::columns::Json;
        let id = self.session_id(session)?;
        let sql = "SELECT key, result FROM searches WHERE instr(result, json_quote(?))";
        for (key, Json(mut result)) in self.all(sql, [&id], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))? {
            raise_numbers(&mut result, &id.0, rise);
            self.run("UPDATE searches SET result = ? WHERE key = ?", (Json(&result), key))?;
        }
        Ok(())
    }
}

/// A result names a step by an object that has its `session` and either its `number` or `step`.
fn raise_numbers(value: &mut serde_json::Value, session: &str, rise: u32) {
    match value {
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(|item| raise_numbers(item, session, rise))
        }
        serde_json::Value::Object(fields) => {
            let is_ours = fields.get("session").is_some_and(|id| id == session);
            for (name, field) in fields {
                match field.as_u64() {
                    Some(number) if is_ours && matches!(name.as_str(), "number" | "step") => {
                        *field = (number + u64::from(rise)).into();
                    }
                    _ => raise_numbers(field, session, rise),
                }
            }
        }
        _ => {}
    }
}
