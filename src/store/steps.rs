//! The steps of a session, and the files that each changed.

use anyhow::Result;

use super::columns::Json;
use super::{SessionKey, Store};
use crate::ledger::Rename;
use crate::model::{RelPath, SessionId, StateQuality, Step, StepId, StepKind, Timestamp, TreeId};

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
        let sql = "
            SELECT t.id, number, kind, at, summary, tool, tool_use_id, c.thread, p.text, state, tree,
                   (SELECT json_group_array(path) FROM changes WHERE step = t.id)
            FROM steps t JOIN sessions s ON s.key = t.session
            LEFT JOIN calls c ON kind = 'call' AND c.key = (SELECT min(key) FROM calls WHERE step = t.id)
            LEFT JOIN prompts p ON p.key = c.prompt
            WHERE s.id = ? ORDER BY number";
        self.all(sql, [session], |row| {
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
                prompt: row.get(8)?,
                state: row.get(9)?,
                tree: row.get(10)?,
                files: row.get::<_, Json<_>>(11)?.0,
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
