//! The calls that can still change files: those that have not ended, and those that left a job behind.

use anyhow::Result;
use rusqlite::{Row, params};

use super::columns::Json;
use super::{Freedom, JobKind, SessionKey, Store};
use crate::model::{Cause, RelPath, StepId, Timestamp, WorktreeId};

/// A call that a hook saw begin, and that none has seen end.
#[derive(Clone, Debug)]
pub struct OpenCall {
    pub session: SessionKey,
    /// What joins its start to its end.
    pub name: String,
    pub worktree: WorktreeId,
    pub cwd: String,
    pub at: Timestamp,
    /// The subagent that is making it.
    pub thread: Option<String>,
    /// The files that it names as written.
    pub paths: Vec<RelPath>,
    pub freedom: Freedom,
    /// Changes to other files that are its own, and wait for its end.
    pub held: Vec<(RelPath, Cause)>,
    /// The turn in which it began is over. It was refused, or it is still running beside the user.
    pub spans_turn: bool,
}

/// Work that can go on after its call has returned.
#[derive(Clone, Debug)]
pub struct Job {
    pub step: StepId,
    pub session: SessionKey,
    pub thread: Option<String>,
    pub kind: JobKind,
    /// The agent's id for it.
    pub name: Option<String>,
    /// The files that it names as written, and has not been seen to write yet.
    pub paths: Vec<RelPath>,
    pub since: Timestamp,
    /// When it ended, or will be taken to have ended.
    pub until: Timestamp,
    pub turn_ended: Option<Timestamp>,
}

const OPEN_CALL: &str = "session, name, worktree, cwd, at, thread, paths, freedom, held, spans_turn";

fn open_call(row: &Row<'_>) -> rusqlite::Result<OpenCall> {
    Ok(OpenCall {
        session: row.get(0)?,
        name: row.get(1)?,
        worktree: row.get(2)?,
        cwd: row.get(3)?,
        at: row.get(4)?,
        thread: row.get(5)?,
        paths: row.get::<_, Json<_>>(6)?.0,
        freedom: row.get(7)?,
        held: row.get::<_, Json<_>>(8)?.0,
        spans_turn: row.get(9)?,
    })
}

impl Store {
    pub fn save_open_call(&self, call: &OpenCall) -> Result<()> {
        let OpenCall { session, name, worktree, cwd, at, thread, paths, freedom, held, spans_turn } = call;
        let sql =
            format!("INSERT OR REPLACE INTO open_calls ({OPEN_CALL}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
        self.run(
            &sql,
            params![session, name, worktree, cwd, at, thread, Json(paths), freedom, Json(held), spans_turn],
        )
    }

    /// The open calls that began at `time` or later, oldest first.
    pub fn open_calls_since(&self, time: Timestamp) -> Result<Vec<OpenCall>> {
        self.all(&format!("SELECT {OPEN_CALL} FROM open_calls WHERE at >= ? ORDER BY at"), [time], open_call)
    }

    pub fn close_call(&self, session: SessionKey, name: &str) -> Result<()> {
        self.run("DELETE FROM open_calls WHERE session = ? AND name = ?", (session, name))
    }

    pub fn clear_open_calls(&self) -> Result<()> {
        self.run("DELETE FROM open_calls", [])
    }

    pub fn save_job(&self, job: &Job) -> Result<()> {
        let Job { step, session, thread, kind, name, paths, since, until, turn_ended } = job;
        let sql = "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![step, session, thread, kind, name, Json(paths), since, until, turn_ended])
    }

    /// The jobs of a worktree that had not ended by `time`, newest first.
    pub fn jobs_since(&self, worktree: &WorktreeId, time: Timestamp) -> Result<Vec<Job>> {
        let sql = "SELECT jobs.* FROM jobs INDEXED BY jobs_by_end CROSS JOIN steps ON id = step
                   WHERE until > ? AND worktree = ? ORDER BY step DESC";
        self.all(sql, (time, worktree), |row| {
            Ok(Job {
                step: row.get(0)?,
                session: row.get(1)?,
                thread: row.get(2)?,
                kind: row.get(3)?,
                name: row.get(4)?,
                paths: row.get::<_, Json<_>>(5)?.0,
                since: row.get(6)?,
                until: row.get(7)?,
                turn_ended: row.get(8)?,
            })
        })
    }

    /// An agent waits for an edit's hooks, so they have ended once the same thread does anything else.
    pub fn end_formatters(&self, session: SessionKey, thread: Option<&str>, at: Timestamp) -> Result<()> {
        let sql = "UPDATE jobs SET until = ?1 WHERE until > ?1 AND session = ?2 AND thread IS ?3 AND kind = 'formatter'";
        self.run(sql, (at, session, thread))
    }

    pub fn end_job(&self, session: SessionKey, name: &str, at: Timestamp) -> Result<()> {
        self.run(
            "UPDATE jobs SET until = ?1 WHERE until > ?1 AND session = ?2 AND name = ?3",
            (at, session, name),
        )
    }

    pub fn end_turn_of_jobs(&self, session: SessionKey, at: Timestamp) -> Result<()> {
        let sql = "UPDATE jobs SET turn_ended = ?1 WHERE until > ?1 AND session = ?2 AND turn_ended IS NULL";
        self.run(sql, (at, session))
    }

    pub fn forget_formatters_before(&self, time: Timestamp) -> Result<()> {
        self.run("DELETE FROM jobs WHERE until < ? AND kind = 'formatter'", [time])
    }
}
