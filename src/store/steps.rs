//! The steps of a session, and the files that each changed.

use anyhow::Result;

use super::browse::ShortPrompts;
use super::columns::Json;
use super::{SessionKey, Store};
use crate::model::{RelPath, SessionId, StateQuality, Step, StepId, StepKind, Timestamp, TreeId};
use crate::snapshot::Rename;

#[derive(Clone, Debug)]
pub struct NewStep {
    pub kind: StepKind,
    pub at: Timestamp,
    /// Already redacted.
    pub summary: String,
    pub tree: Option<TreeId>,
    pub state: StateQuality,
}

#[derive(Clone, Copy, Debug)]
pub struct LastStep {
    pub id: StepId,
    pub number: u32,
    pub at: Timestamp,
    pub tree: Option<TreeId>,
    pub state: StateQuality,
}

/// One file that a step of another session changed.
#[derive(Clone, Debug)]
pub struct OthersEdit {
    pub session: SessionId,
    pub kind: StepKind,
    pub at: Timestamp,
    pub tree: Option<TreeId>,
    pub path: RelPath,
}

impl Store {
    pub fn add_step(&self, session: SessionKey, number: u32, step: &NewStep) -> Result<StepId> {
        let sql = "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
        self.insert(sql, (session, number, step.kind, step.at, &step.summary, step.tree, step.state))
            .map(StepId)
    }

    pub fn add_change(&self, step: StepId, path: &RelPath, moved_from: Option<&RelPath>) -> Result<()> {
        self.run("INSERT INTO changes VALUES (?, ?, ?)", (step, path, moved_from))
    }

    /// The last step whose number is at most `number`.
    pub fn step_up_to(&self, session: SessionKey, number: u32) -> Result<Option<LastStep>> {
        let sql = "SELECT id, number, at, tree, state FROM steps WHERE session = ? AND number <= ? ORDER BY number DESC LIMIT 1";
        self.first(sql, (session, number), |row| {
            Ok(LastStep {
                id: row.get(0)?,
                number: row.get(1)?,
                at: row.get(2)?,
                tree: row.get(3)?,
                state: row.get(4)?,
            })
        })
    }

    /// Gives the session another start, in the place of step 0.
    pub fn move_start(&self, session: SessionKey, start: &NewStep) -> Result<()> {
        let sql = "UPDATE steps SET at = ?, tree = ?, state = ? WHERE session = ? AND number = 0";
        self.run(sql, (start.at, start.tree, start.state, session))
    }

    /// Makes room for `count` steps after step 0.
    pub fn shift_steps(&self, session: SessionKey, count: u32) -> Result<()> {
        self.run("UPDATE steps SET number = number + ? WHERE session = ? AND number > 0", (count, session))
    }

    /// In order, from step 0.
    pub fn steps(&self, session: &SessionId) -> Result<Vec<Step>> {
        self.steps_from_to(session, 0, u32::MAX)
    }

    pub fn step(&self, session: &SessionId, number: u32) -> Result<Option<Step>> {
        Ok(self.steps_from_to(session, number, number)?.pop())
    }

    fn steps_from_to(&self, session: &SessionId, first: u32, last: u32) -> Result<Vec<Step>> {
        let sql = "
            SELECT t.id, number, kind, at, summary, tool, tool_use_id, c.thread, c.prompt, state, tree,
                   (SELECT json_group_array(path) FROM changes WHERE step = t.id)
            FROM steps t JOIN sessions s ON s.key = t.session
            LEFT JOIN calls c ON kind = 'call' AND c.key = (SELECT min(key) FROM calls WHERE step = t.id)
            WHERE s.id = ? AND number BETWEEN ? AND ? ORDER BY number";
        let mut prompts = ShortPrompts::new(self);
        self.all(sql, (session, first, last), |row| {
            Ok(Step {
                id: row.get(0)?,
                session: session.clone(),
                number: row.get(1)?,
                kind: row.get(2)?,
                at: row.get(3)?,
                summary: row.get(4)?,
                tool: row.get(5)?,
                tool_use_id: row.get(6)?,
                subagent: row.get(7)?,
                prompt: prompts.get(row.get(8)?)?,
                state: row.get(9)?,
                tree: row.get(10)?,
                files: row.get::<_, Json<_>>(11)?.0,
            })
        })
    }

    /// The files that other sessions' own steps changed after `since`, oldest first. Calls that
    /// `session` holds too, as a fork and its origin do, are left out.
    pub fn edits_of_others(&self, session: &SessionId, since: Timestamp) -> Result<Vec<OthersEdit>> {
        let sql = "
            SELECT s.id, t.kind, t.at, t.tree, path FROM steps t JOIN sessions s ON s.key = t.session
            JOIN changes ON changes.step = t.id
            WHERE s.id != ?1 AND t.at > ?2 AND t.kind IN ('call', 'wrap', 'snapshot')
            AND s.key NOT IN (SELECT session FROM imports) AND NOT EXISTS (
                SELECT 1 FROM calls theirs JOIN calls ours INDEXED BY calls_by_id USING (tool_use_id, transcript_at)
                WHERE theirs.step = t.id AND ours.session = (SELECT key FROM sessions WHERE id = ?1))
            ORDER BY t.at";
        self.all(sql, (session, since), |row| {
            Ok(OthersEdit {
                session: row.get(0)?,
                kind: row.get(1)?,
                at: row.get(2)?,
                tree: row.get(3)?,
                path: row.get(4)?,
            })
        })
    }

    /// The session's renames in order, each with the number of its step.
    pub fn renames(&self, session: &SessionId) -> Result<Vec<(u32, Rename)>> {
        let sql = "SELECT number, moved_from, path FROM sessions s JOIN steps t ON t.session = s.key
                   JOIN changes ON step = t.id WHERE s.id = ? AND moved_from IS NOT NULL ORDER BY number";
        self.all(sql, [session], |row| Ok((row.get(0)?, Rename { from: row.get(1)?, to: row.get(2)? })))
    }
}
