//! The queries behind coverage: every call, the lines that each showed or wrote, and imported events.

use anyhow::{Context, Result};
use rusqlite::{Row, Transaction, TransactionBehavior};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::Json;
use super::{CallKey, PromptKey, Store};
use crate::model::{BlobId, LineAccess, RelPath, SessionId, StateQuality, Timestamp, TreeId, Unresolved};

pub struct CallRow {
    pub key: CallKey,
    pub session: SessionId,
    pub agent: String,
    pub step: u32,
    /// How well the files after its step are known.
    pub state: StateQuality,
    pub at: Timestamp,
    pub by_hook: bool,
    pub is_copy: bool,
    pub tool_use_id: Option<String>,
    pub tool: String,
    pub command: String,
    pub cwd: String,
    pub turn: Option<String>,
    pub thread: Option<String>,
    pub prompt: Option<PromptKey>,
    pub task: Option<PromptKey>,
}

pub struct AccessRow {
    pub key: i64,
    pub call: CallKey,
    pub blob: BlobId,
    pub access: LineAccess,
}

pub struct UnresolvedRow {
    pub key: i64,
    pub call: CallKey,
    pub unresolved: Unresolved,
}

/// `T` is the event, as its line in `events.jsonl` has it.
pub struct ForeignRow<T> {
    pub event: T,
    pub tree: TreeId,
    pub blob: Option<BlobId>,
}

impl Store {
    /// Runs `read` in one read transaction, so that it does not see what other processes add meanwhile.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _reading = Transaction::new_unchecked(&self.0, TransactionBehavior::Deferred)?;
        read()
    }

    /// The first half of the id of every event that was recorded in this store.
    pub fn event_prefix(&self) -> Result<String> {
        self.fact("event-prefix")?.context("the store has lost its id")
    }

    pub fn prompt_texts(&self) -> Result<FxHashMap<PromptKey, String>> {
        let rows = self.all("SELECT key, text FROM prompts", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.into_iter().collect())
    }

    /// Every call, in the order in which they were added.
    pub fn each_call(&self, mut take: impl FnMut(CallRow)) -> Result<()> {
        let sql = "
            SELECT c.key, s.id, agent, number, coalesce(nullif(transcript_at, 0), hook_at, t.at), hook_at IS NOT NULL,
                   is_copy, tool_use_id, tool, command, cwd, turn, thread, prompt, task, state
            FROM calls c CROSS JOIN steps t ON t.id = c.step CROSS JOIN sessions s ON s.key = c.session
            ORDER BY c.key";
        self.each(sql, |row| {
            take(CallRow {
                key: row.get(0)?,
                session: row.get(1)?,
                agent: row.get(2)?,
                step: row.get(3)?,
                at: row.get(4)?,
                by_hook: row.get(5)?,
                is_copy: row.get(6)?,
                tool_use_id: row.get(7)?,
                tool: row.get(8)?,
                command: row.get(9)?,
                cwd: row.get(10)?,
                turn: row.get(11)?,
                thread: row.get(12)?,
                prompt: row.get(13)?,
                task: row.get(14)?,
                state: row.get(15)?,
            });
            Ok(())
        })
    }

    /// In the order in which they were added, which keeps those of one call together.
    pub fn each_access(&self, mut take: impl FnMut(AccessRow)) -> Result<()> {
        self.each(
            "SELECT key, call, blob, path, kind, confidence, lines FROM sightings ORDER BY key",
            |row| {
                let access = LineAccess {
                    path: row.get(3)?,
                    kind: row.get(4)?,
                    confidence: row.get(5)?,
                    lines: row.get(6)?,
                };
                take(AccessRow { key: row.get(0)?, call: row.get(1)?, blob: row.get(2)?, access });
                Ok(())
            },
        )
    }

    pub fn unresolved(&self) -> Result<Vec<UnresolvedRow>> {
        self.all("SELECT key, call, path, reason FROM unresolved ORDER BY key", [], |row| {
            let unresolved = Unresolved { path: row.get::<_, Option<RelPath>>(2)?, reason: row.get(3)? };
            Ok(UnresolvedRow { key: row.get(0)?, call: row.get(1)?, unresolved })
        })
    }

    /// Whether there is no session, and no other tool's event.
    pub fn is_blank(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM steps UNION ALL SELECT 1 FROM foreign_events LIMIT 1";
        Ok(self.first(sql, [], |_| Ok(()))?.is_none())
    }

    pub fn has_foreign_event(&self, identity: &str) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM foreign_events WHERE identity = ?", [identity], |_| Ok(()))?.is_some())
    }

    pub fn add_foreign_event(&self, identity: &str, row: &ForeignRow<impl Serialize>) -> Result<()> {
        self.run(
            "INSERT INTO foreign_events VALUES (NULL, ?, ?, ?, ?)",
            (identity, Json(&row.event), row.tree, row.blob),
        )
    }

    /// Each with its identity, in the order in which they were imported.
    pub fn each_foreign_event<T: DeserializeOwned>(
        &self,
        mut take: impl FnMut(String, ForeignRow<T>),
    ) -> Result<()> {
        self.each("SELECT identity, event, tree, blob FROM foreign_events ORDER BY key", |row| {
            take(
                row.get(0)?,
                ForeignRow { event: row.get::<_, Json<T>>(1)?.0, tree: row.get(2)?, blob: row.get(3)? },
            );
            Ok(())
        })
    }

    /// Differs after any event has been added or removed, since keys are never used again.
    pub fn events_version(&self) -> Result<Vec<(i64, Option<i64>)>> {
        let sql = ["sightings", "unresolved", "foreign_events"]
            .map(|table| format!("SELECT (SELECT count(*) FROM {table}), (SELECT max(key) FROM {table})"));
        self.all(&sql.join(" UNION ALL "), [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The files after the session's step `number` or, where those are not known, before it.
    pub fn tree_up_to(&self, session: &SessionId, number: u32) -> Result<Option<TreeId>> {
        let sql = "SELECT tree FROM steps JOIN sessions s ON s.key = session
                   WHERE s.id = ? AND number <= ? AND tree IS NOT NULL ORDER BY number DESC LIMIT 1";
        self.first(sql, (session, number), |row| row.get(0))
    }

    fn each(&self, sql: &str, take: impl FnMut(&Row<'_>) -> rusqlite::Result<()>) -> Result<()> {
        self.all(sql, [], take).map(drop)
    }
}
