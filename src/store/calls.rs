//! Tool calls, and the lines that each showed or wrote.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{CallKey, PromptKey, SessionKey, Store};
use crate::model::{BlobId, Call, LineAccess, StepId, Timestamp, TreeId, Unresolved, WorktreeId};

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
    /// Another session holds the original.
    pub is_copy: bool,
    pub states: Option<States>,
}

/// A stored call, as far as ingest needs it to recognise the call again.
#[derive(Clone, Debug)]
pub struct KnownCall {
    pub key: CallKey,
    pub step: StepId,
    pub worktree: WorktreeId,
    pub has_id: bool,
    pub command: String,
    pub hook_at: Option<Timestamp>,
    pub transcript_at: Option<Timestamp>,
    pub states: Option<States>,
}

const KNOWN: &str =
    "SELECT key, step, command, hook_at, transcript_at, tree_before, tree_after, tool_use_id NOT NULL,
                     (SELECT worktree FROM steps WHERE id = step) FROM calls";

fn known(row: &Row<'_>) -> rusqlite::Result<KnownCall> {
    let states = Option::zip(row.get(5)?, row.get(6)?).map(|(before, after)| States { before, after });
    Ok(KnownCall {
        key: row.get(0)?,
        step: row.get(1)?,
        worktree: row.get(8)?,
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
        let NewCall { call, command, thread, prompt, task, hook_at, transcript_at, is_copy, states } = new;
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

    pub fn call_ids(&self, session: SessionKey) -> Result<Vec<Option<String>>> {
        self.all("SELECT tool_use_id FROM calls WHERE session = ?", [session], |row| row.get(0))
    }

    pub fn has_calls_besides(&self, session: SessionKey) -> Result<bool> {
        Ok(self
            .first("SELECT 1 FROM calls WHERE session < ?1 OR session > ?1", [session], |_| Ok(()))?
            .is_some())
    }

    /// The call of another session that `call` is a copy of. A fork copies its parent's calls, with their times.
    pub fn original_call(
        &self,
        session: SessionKey,
        call: &Call,
        at: Timestamp,
    ) -> Result<Option<KnownCall>> {
        if !at.is_known() {
            return Ok(None);
        }
        let sql = format!(
            "{KNOWN} INDEXED BY calls_by_id WHERE session != ? AND tool_use_id = ? AND transcript_at = ? AND NOT is_copy
             ORDER BY key"
        );
        self.first(&sql, (session, &call.id, at), known)
    }

    /// Oldest first. Some models give every call the same id.
    pub fn calls_with_id(&self, session: SessionKey, id: &str) -> Result<Vec<KnownCall>> {
        let sql =
            format!("{KNOWN} INDEXED BY calls_by_id WHERE session = ? AND tool_use_id = ? ORDER BY key");
        self.all(&sql, (session, id), known)
    }

    /// The calls that hooks reported and the transcript has not, oldest first.
    pub fn unconfirmed_calls(&self, session: SessionKey) -> Result<Vec<KnownCall>> {
        let sql = format!(
            "{KNOWN} INDEXED BY calls_by_time WHERE session = ? AND transcript_at IS NULL ORDER BY key"
        );
        self.all(&sql, [session], known)
    }

    /// The last call that was found in the transcript.
    pub fn last_confirmed_call(&self, session: SessionKey) -> Result<Option<KnownCall>> {
        let sql = format!(
            "{KNOWN} WHERE session = ? AND transcript_at IS NOT NULL ORDER BY transcript_at DESC, key DESC LIMIT 1"
        );
        self.first(&sql, [session], known)
    }

    pub fn note_hook(&self, call: CallKey, at: Timestamp) -> Result<()> {
        self.run("UPDATE calls SET hook_at = ? WHERE key = ?", (at, call))
    }

    /// Adds what the transcript says to a call that a hook reported.
    pub fn confirm_call(&self, key: CallKey, new: &NewCall<'_>) -> Result<()> {
        let sql = "UPDATE calls SET tool_use_id = ?, cwd = ?, transcript_at = ?, turn = coalesce(turn, ?),
                   prompt = coalesce(prompt, ?), task = coalesce(task, ?) WHERE key = ?";
        let call = new.call;
        self.run(sql, (&call.id, &call.cwd, new.transcript_at, &call.turn, new.prompt, new.task, key))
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

    /// Gives `to` a copy of the call of the step `from`, for a change that the call made after it returned.
    pub fn repeat_call(&self, from: StepId, to: StepId, states: States) -> Result<CallKey> {
        let sql = "INSERT INTO calls (session, step, tool_use_id, tool, command, cwd, turn, thread, prompt, task, hook_at,
                                      transcript_at, tree_before, tree_after)
                   SELECT session, ?, tool_use_id, tool, command, cwd, turn, thread, prompt, task, hook_at, transcript_at, ?, ?
                   FROM calls WHERE step = ? ORDER BY key LIMIT 1";
        self.insert(sql, (to, states.before, states.after, from)).map(CallKey)
    }
}
