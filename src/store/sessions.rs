//! Sessions, with their transcripts, prompts and token usage.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::columns::Json;
use super::{PromptKey, SessionKey, Store};
use crate::model::{Session, SessionId, Source, Timestamp, Tokens, WorktreeId};
use crate::secrets::redact;

/// How far a transcript has been imported. Every command imports what was added to it since.
#[derive(Clone, Debug)]
pub struct TranscriptCursor {
    pub session: SessionId,
    pub agent: String,
    pub path: PathBuf,
    /// The project's folder on the machine where the session ran, once known.
    pub root: Option<String>,
    /// Where the agent's reader goes on from.
    pub offset: Option<String>,
    pub files: Vec<FileStamp>,
    pub skipped: BTreeMap<String, u64>,
}

/// A file's size and time, or nothing while it does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub path: PathBuf,
    pub size_and_time: Option<(u64, i64)>,
}

impl Store {
    /// Adds the session if it is new.
    pub fn session_key(&self, id: &SessionId, agent: &str) -> Result<SessionKey> {
        match self.find_session(id)? {
            Some(key) => Ok(key),
            None => {
                self.insert("INSERT INTO sessions (id, agent) VALUES (?, ?)", (id, agent)).map(SessionKey)
            }
        }
    }

    pub fn find_session(&self, id: &SessionId) -> Result<Option<SessionKey>> {
        self.first("SELECT key FROM sessions WHERE id = ?", [id], |row| row.get(0))
    }

    pub fn session_id(&self, session: SessionKey) -> Result<SessionId> {
        let id = self.first("SELECT id FROM sessions WHERE key = ?", [session], |row| row.get(0))?;
        id.context("the store has lost a session")
    }

    pub fn note_fork(&self, session: SessionKey, parent: &SessionId) -> Result<()> {
        self.run("UPDATE sessions SET forked_from = ? WHERE key = ?", (parent, session))
    }

    /// Every session that has a step, oldest first.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        let sql = "
            SELECT s.id, s.agent, t.started, t.updated, t.last, t.changing,
                   coalesce(r.input, 0), coalesce(r.output, 0), coalesce(r.cached, 0),
                   (SELECT text FROM prompts WHERE session = s.key AND thread = '' ORDER BY first_at, key LIMIT 1),
                   (SELECT coalesce(sum(value), 0) FROM transcripts, json_each(skipped) WHERE session = s.key),
                   (SELECT is_guest FROM imports WHERE session = s.key), s.forked_from, coalesce(r.models, '[]')
            FROM sessions s
            JOIN (SELECT session, min(at) started, max(at) updated, max(number) last,
                         sum(kind NOT IN ('start', 'outside') AND EXISTS (SELECT 1 FROM changes WHERE step = id)) changing
                  FROM steps GROUP BY session) t ON t.session = s.key
            LEFT JOIN (SELECT session, total(input) input, total(output) output, total(cached) cached,
                              json_group_array(DISTINCT model) FILTER (WHERE model NOT NULL) models
                       FROM requests GROUP BY session) r ON r.session = s.key
            ORDER BY t.started, s.key";
        self.all(sql, [], |row| {
            Ok(Session {
                id: row.get(0)?,
                agent: row.get(1)?,
                started_at: row.get(2)?,
                updated_at: row.get(3)?,
                steps: row.get(4)?,
                changing_steps: row.get(5)?,
                tokens: tokens(row, 6)?,
                prompt: row.get(9)?,
                skipped_records: row.get::<_, i64>(10)?.unsigned_abs(),
                forked_from: row.get(12)?,
                models: row.get::<_, Json<_>>(13)?.0,
                source: match row.get(11)? {
                    None => Source::Recorded,
                    Some(false) => Source::ImportedOwn,
                    Some(true) => Source::ImportedForeign,
                },
            })
        })
    }

    /// The stored sessions, with or without a step, and those that `gc` dropped.
    pub fn sessions_ever_seen(&self) -> Result<rustc_hash::FxHashSet<SessionId>> {
        let ids =
            self.all("SELECT id FROM sessions UNION SELECT id FROM dropped_sessions", [], |row| row.get(0))?;
        Ok(ids.into_iter().collect())
    }

    /// The sessions with steps in a worktree during `span` that hold nothing but what replay made of
    /// their transcripts: no hook's record, no capture and no search.
    pub fn replayed_sessions_during(
        &self,
        worktree: &WorktreeId,
        span: RangeInclusive<Timestamp>,
    ) -> Result<Vec<SessionKey>> {
        let sql = "SELECT key FROM sessions s JOIN transcripts ON session = key
                   WHERE (SELECT at FROM steps WHERE session = s.key AND number = 0) <= ?3
                   AND (SELECT at FROM steps WHERE session = s.key ORDER BY number DESC LIMIT 1) >= ?2
                   AND (SELECT max(worktree = ?1) AND NOT max(state = 'captured') FROM steps WHERE session = s.key)
                   AND NOT EXISTS (SELECT 1 FROM calls WHERE session = s.key AND hook_at NOT NULL)
                   AND NOT EXISTS (SELECT 1 FROM searches WHERE instr(result, json_quote(s.id)))";
        self.all(sql, (worktree, span.start(), span.end()), |row| row.get(0))
    }

    /// Removes a session so that it can be imported afresh.
    pub fn forget_session(&self, session: SessionKey) -> Result<()> {
        self.run("DELETE FROM sessions WHERE key = ?", [session])
    }

    /// Whether any session has itself changed a file in a worktree.
    pub fn has_changes_by_sessions(&self, worktree: &WorktreeId) -> Result<bool> {
        let sql = "SELECT 1 FROM steps JOIN changes ON step = id WHERE worktree = ? AND kind NOT IN ('start', 'outside')";
        Ok(self.first(sql, [worktree], |_| Ok(()))?.is_some())
    }

    /// The session that last changed a file itself or, if none has, the last to do anything.
    /// Sessions of `worktree` come before those of other worktrees.
    /// A bundle's times are another machine's, so its session comes after ours, and a guest after all.
    pub fn latest_session(&self, worktree: &WorktreeId) -> Result<Option<SessionId>> {
        let sql = "SELECT s.id FROM steps JOIN sessions s ON s.key = steps.session LEFT JOIN imports USING (session)
                   ORDER BY is_guest IS 1, worktree = ? DESC, kind NOT IN ('start', 'outside') AND EXISTS (SELECT 1 FROM changes WHERE step = steps.id) DESC,
                            is_guest IS NULL DESC, at DESC, s.key DESC LIMIT 1";
        self.first(sql, [worktree], |row| row.get(0))
    }

    /// The session with a call under way whose id is one of `labels`, else the newest whose own id is.
    /// With the subagent that is making that call.
    pub fn session_labelled(&self, labels: &[String]) -> Result<Option<(SessionId, Option<String>)>> {
        let sql = "WITH labels AS (SELECT value FROM json_each(?))
                   SELECT s.id, o.thread FROM sessions s
                   LEFT JOIN open_calls o ON o.session = s.key AND o.name IN labels
                   WHERE (o.name NOT NULL OR s.id IN labels) AND EXISTS (SELECT 1 FROM steps WHERE session = s.key)
                   ORDER BY o.at DESC, s.key DESC LIMIT 1";
        self.first(sql, [serde_json::to_string(labels)?], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Notes where a session's transcript is. One that has moved is read from its start again.
    pub fn follow(&self, session: SessionKey, path: &std::path::Path) -> Result<()> {
        let sql = "INSERT INTO transcripts (session, path) VALUES (?1, ?2) ON CONFLICT DO UPDATE
                   SET path = ?2, cursor = NULL, files = '[]', skipped = '{}' WHERE path != ?2";
        self.run(sql, (session, path.to_string_lossy()))
    }

    /// The transcript of one session, or of all.
    pub fn transcript_cursors(&self, session: Option<SessionKey>) -> Result<Vec<TranscriptCursor>> {
        let sql = "SELECT id, agent, path, root, cursor, files, skipped FROM transcripts JOIN sessions ON key = session
                   WHERE ?1 IS NULL OR session = ?1 ORDER BY key";
        self.all(sql, [session], |row| {
            Ok(TranscriptCursor {
                session: row.get(0)?,
                agent: row.get(1)?,
                path: row.get::<_, String>(2)?.into(),
                root: row.get(3)?,
                offset: row.get(4)?,
                files: row.get::<_, Json<_>>(5)?.0,
                skipped: row.get::<_, Json<_>>(6)?.0,
            })
        })
    }

    pub fn save_progress(&self, session: SessionKey, cursor: &TranscriptCursor) -> Result<()> {
        let sql = "UPDATE transcripts SET root = ?, cursor = ?, files = ?, skipped = ? WHERE session = ?";
        self.run(sql, (&cursor.root, &cursor.offset, Json(&cursor.files), Json(&cursor.skipped), session))
    }

    /// A prompt that both a hook and the transcript report, or that is given again, is kept once.
    pub fn add_prompt(
        &self,
        session: SessionKey,
        thread: Option<&str>,
        text: &str,
        at: Timestamp,
    ) -> Result<PromptKey> {
        let values = (session, thread.unwrap_or(""), redact(text.trim()), at);
        let again = "UPDATE prompts SET first_at = min(first_at, ?4), last_at = max(last_at, ?4)
                     WHERE session = ?1 AND thread = ?2 AND text = ?3 RETURNING key";
        match self.first(again, values.clone(), |row| row.get(0))? {
            Some(key) => Ok(key),
            None => {
                self.insert("INSERT INTO prompts VALUES (NULL, ?1, ?2, ?3, ?4, ?4)", values).map(PromptKey)
            }
        }
    }

    pub fn last_prompt(&self, session: SessionKey, thread: Option<&str>) -> Result<Option<PromptKey>> {
        let sql = "SELECT key FROM prompts WHERE session = ? AND thread = ? ORDER BY last_at DESC, key DESC LIMIT 1";
        self.first(sql, (session, thread.unwrap_or("")), |row| row.get(0))
    }

    /// The prompts of the main thread, oldest first.
    pub fn prompts(&self, session: &SessionId) -> Result<Vec<String>> {
        let sql = "SELECT text FROM prompts JOIN sessions ON sessions.key = session
                   WHERE id = ? AND thread = '' ORDER BY first_at, prompts.key";
        self.all(sql, [session], |row| row.get(0))
    }

    /// Streams report a request several times as it grows, so the largest counts are the true ones.
    pub fn add_request(
        &self,
        session: SessionKey,
        id: &str,
        at: Timestamp,
        tokens: Tokens,
        model: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO requests SELECT agent, ?2, key, ?3, ?4, ?5, ?6, ?7 FROM sessions WHERE key = ?1
                   ON CONFLICT DO UPDATE SET input = max(input, ?4), output = max(output, ?5), cached = max(cached, ?6),
                   model = coalesce(model, ?7)";
        let [input, output, cached] =
            [tokens.input, tokens.output, tokens.cached].map(|n| i64::try_from(n).unwrap_or(0));
        self.run(sql, (session, id, at, input, output, cached, model.map(redact)))
    }

    /// The session's tokens for each model, where the transcript names it.
    pub fn tokens_by_model(&self, session: &SessionId) -> Result<Vec<(Option<String>, Tokens)>> {
        let sql = "SELECT model, total(input), total(output), total(cached) FROM requests JOIN sessions ON key = session
                   WHERE sessions.id = ? GROUP BY model ORDER BY 2 DESC";
        self.all(sql, [session], |row| Ok((row.get(0)?, tokens(row, 1)?)))
    }

    /// The tokens of the requests that the session made after `time`.
    pub fn tokens_since(&self, session: &SessionId, time: Timestamp) -> Result<Tokens> {
        let sql =
            "SELECT total(input), total(output), total(cached) FROM requests JOIN sessions ON key = session
                   WHERE sessions.id = ? AND at > ?";
        Ok(self.first(sql, (session, time), |row| tokens(row, 0))?.unwrap_or_default())
    }
}

/// Sums are taken as floats, which cannot overflow on an absurd transcript.
fn tokens(row: &Row<'_>, first: usize) -> rusqlite::Result<Tokens> {
    let count = |column| row.get::<_, f64>(first + column).map(|count| count as u64);
    Ok(Tokens { input: count(0)?, output: count(1)?, cached: count(2)? })
}
