//! Tool calls, and the lines that each showed or wrote.

use anyhow::Result;
use rusqlite::{Row, params};

use super::columns::Json;
use super::{PromptKey, SessionKey, Store};
use crate::model::{BlobId, Call, LineAccess, RelPath, StepId, Timestamp, TreeId, Unresolved};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKey(pub(super) i64);

/// The files just before and just after a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct States {
    pub before: TreeId,
    pub after: TreeId,
}

pub struct NewCall<'a> {
    pub call: &'a Call,
    /// Already redacted.
    pub command: &'a str,
    pub thread: Option<&'a str>,
    pub prompt: Option<PromptKey>,
    pub task: Option<PromptKey>,
    pub hook_at: Option<Timestamp>,
    pub transcript_at: Option<Timestamp>,
    pub states: Option<States>,
}

#[derive(Clone, Debug)]
pub struct KnownCall {
    pub key: CallKey,
    pub step: StepId,
    pub has_id: bool,
    pub command: String,
    pub hook_at: Option<Timestamp>,
    pub transcript_at: Option<Timestamp>,
    pub states: Option<States>,
}

#[derive(Clone, Debug)]
pub struct OpenCall {
    pub session: SessionKey,
    /// What joins its start to its end.
    pub name: String,
    pub cwd: String,
    pub at: Timestamp,
    /// The files that it names as written.
    pub paths: Vec<RelPath>,
    /// The subagent that is making it.
    pub thread: Option<String>,
}

fn open(row: &Row<'_>) -> rusqlite::Result<OpenCall> {
    let (session, name, paths) = (SessionKey(row.get(0)?), row.get(1)?, row.get::<_, Json<_>>(4)?.0);
    Ok(OpenCall { session, name, cwd: row.get(2)?, at: row.get(3)?, paths, thread: row.get(5)? })
}

const KNOWN: &str = "SELECT key, step, command, hook_at, transcript_at, tree_before, tree_after, tool_use_id NOT NULL FROM calls";

fn known(row: &Row<'_>) -> rusqlite::Result<KnownCall> {
    let states = Option::zip(row.get(5)?, row.get(6)?).map(|(before, after)| States { before, after });
    Ok(KnownCall {
        key: row.get(0)?,
        step: row.get(1)?,
        has_id: row.get(7)?,
        command: row.get(2)?,
        hook_at: row.get(3)?,
        transcript_at: row.get(4)?,
        states,
    })
}

impl Store {
    pub fn add_call(&self, session: SessionKey, step: StepId, new: &NewCall<'_>) -> Result<CallKey> {
        let sql = "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let NewCall { call, command, thread, prompt, task, hook_at, transcript_at, states } = new;
        let is_copy = self.is_copy(session, call, *transcript_at)?;
        let (before, after) = states.map(|states| (states.before, states.after)).unzip();
        let values = params![
            session,
            step,
            call.id,
            call.tool,
            command,
            call.cwd,
            call.turn,
            thread,
            prompt,
            task,
            hook_at,
            transcript_at,
            is_copy,
            before,
            after
        ];
        self.insert(sql, values).map(CallKey)
    }

    fn is_copy(&self, session: SessionKey, call: &Call, at: Option<Timestamp>) -> Result<bool> {
        let sql = "SELECT 1 FROM calls INDEXED BY calls_by_id WHERE session != ? AND tool_use_id = ? AND transcript_at = ?";
        Ok(self.first(sql, (session, &call.id, at.filter(|at| at.is_known())), |_| Ok(()))?.is_some())
    }

    /// Oldest first. Some models give every call the same id.
    pub fn calls_with_id(&self, session: SessionKey, id: &str) -> Result<Vec<KnownCall>> {
        let sql =
            format!("{KNOWN} INDEXED BY calls_by_id WHERE session = ? AND tool_use_id = ? ORDER BY key");
        self.all(&sql, (session, id), known)
    }

    /// The calls that only hooks have told of, oldest first.
    pub fn unconfirmed_calls(&self, session: SessionKey) -> Result<Vec<KnownCall>> {
        let sql = format!(
            "{KNOWN} INDEXED BY calls_by_time WHERE session = ? AND transcript_at IS NULL ORDER BY key"
        );
        self.all(&sql, [session], known)
    }

    /// The last call that the transcript has told of.
    pub fn last_told_call(&self, session: SessionKey) -> Result<Option<KnownCall>> {
        let sql = format!(
            "{KNOWN} WHERE session = ? AND transcript_at IS NOT NULL ORDER BY transcript_at DESC, key DESC LIMIT 1"
        );
        self.first(&sql, [session], known)
    }

    pub fn note_hook(&self, call: CallKey, at: Timestamp) -> Result<()> {
        self.run("UPDATE calls SET hook_at = ? WHERE key = ?", (at, call))
    }

    pub fn confirm_call(&self, key: CallKey, told: &NewCall<'_>) -> Result<()> {
        let sql = "UPDATE calls SET tool_use_id = ?, cwd = ?, transcript_at = ?, turn = coalesce(turn, ?),
                   prompt = coalesce(prompt, ?), task = coalesce(task, ?) WHERE key = ?";
        let call = told.call;
        self.run(sql, (&call.id, &call.cwd, told.transcript_at, &call.turn, told.prompt, told.task, key))
    }

    /// Drops what a call was thought to have shown.
    pub fn forget_evidence(&self, key: CallKey) -> Result<()> {
        self.run("DELETE FROM sightings WHERE call = ? AND kind != 'written'", [key])?;
        self.run("DELETE FROM unresolved WHERE call = ?", [key])
    }

    pub fn add_access(&self, call: CallKey, access: &LineAccess, blob: BlobId) -> Result<()> {
        let LineAccess { path, kind, confidence, lines } = access;
        self.run(
            "INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (call, path, blob, kind, confidence, lines),
        )
    }

    pub fn add_unresolved(&self, call: CallKey, unresolved: &Unresolved) -> Result<()> {
        self.run(
            "INSERT INTO unresolved VALUES (NULL, ?, ?, ?)",
            (call, &unresolved.path, &unresolved.reason),
        )
    }

    pub fn open_call(&self, call: &OpenCall) -> Result<()> {
        let OpenCall { session, name, cwd, at, paths, thread } = call;
        self.run(
            "INSERT OR REPLACE INTO open_calls VALUES (?, ?, ?, ?, ?, ?)",
            (session, name, cwd, at, Json(paths), thread),
        )
    }

    pub fn close_call(&self, session: SessionKey, name: &str) -> Result<Option<OpenCall>> {
        self.first("DELETE FROM open_calls WHERE session = ? AND name = ? RETURNING *", (session, name), open)
    }

    /// Of every session, the calls that began at `time` or later, have not ended, and name a file.
    pub fn writers_open_since(&self, time: Timestamp) -> Result<Vec<OpenCall>> {
        self.all("SELECT * FROM open_calls WHERE at >= ? AND paths != '[]'", [time], open)
    }

    /// After a prompt or the end of a turn, the session's open calls will write nothing more.
    pub fn release_paths(&self, session: SessionKey) -> Result<()> {
        self.run("UPDATE open_calls SET paths = '[]' WHERE session = ?", [session])
    }

    pub fn is_open(&self, session: SessionKey, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM open_calls WHERE session = ? AND name = ?";
        Ok(self.first(sql, (session, name), |_| Ok(()))?.is_some())
    }

    pub fn has_call_open_since(&self, session: SessionKey, time: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM open_calls WHERE session = ? AND at >= ?";
        Ok(self.first(sql, (session, time), |_| Ok(()))?.is_some())
    }

    /// Some calls fire no hook when they fail.
    pub fn forget_calls_open_since(&self, time: Timestamp) -> Result<()> {
        self.run("DELETE FROM open_calls WHERE at < ?", [time])
    }
}
