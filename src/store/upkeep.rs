//! Queries for `gc` and `doctor`: dropping sessions, finding the objects in use, and checking integrity.

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Store;
use crate::model::{RelPath, SessionId, Timestamp};
use crate::snapshot::Roots;

impl Store {
    /// Removes the sessions, and remembers that they were dropped.
    pub fn drop_sessions(&self, sessions: &[SessionId]) -> Result<()> {
        self.transaction(|| {
            for session in sessions {
                self.run("DELETE FROM sessions WHERE id = ?", [session])?;
                self.run("DELETE FROM facts WHERE name = 'asked-for-' || ?", [session])?;
                self.run(
                    "INSERT OR REPLACE INTO dropped_sessions VALUES (?, ?)",
                    (session, Timestamp::now()),
                )?;
            }
            self.rejoin_timelines()?;
            // If the original of a call was dropped, its oldest copy that is a step becomes the original.
            // A copy on a session's start stays one, so that the original can be imported again.
            let promote = "UPDATE calls SET is_copy = 0 WHERE is_copy
                AND step NOT IN (SELECT id FROM steps WHERE kind = 'start') AND NOT EXISTS (
                SELECT 1 FROM calls twin INDEXED BY calls_by_id WHERE twin.tool_use_id = calls.tool_use_id
                AND twin.transcript_at = calls.transcript_at AND twin.session != calls.session
                AND (NOT twin.is_copy OR twin.key < calls.key))";
            self.run(promote, [])
        })
    }

    pub fn dropped_at(&self, session: &SessionId) -> Result<Option<Timestamp>> {
        self.first("SELECT at FROM dropped_sessions WHERE id = ?", [session], |row| row.get(0))
    }

    /// Lets a dropped session come back whole. What it did since is merged as it is read again.
    pub fn allow_again(&self, session: &SessionId) -> Result<()> {
        self.set_fact(&format!("asked-for-{session}"), &Timestamp::now().0)?;
        let sql = "DELETE FROM transcripts
                   WHERE session IN (SELECT key FROM sessions JOIN dropped_sessions USING (id) WHERE id = ?)";
        self.run(sql, [session])?;
        self.run("DELETE FROM dropped_sessions WHERE id = ?", [session])
    }

    /// When each session was last searched, or backfilled by name. That counts as using it.
    pub fn last_asked_for(&self) -> Result<FxHashMap<SessionId, Timestamp>> {
        let sql = "SELECT id, max(at) FROM (
                       SELECT id, at FROM searches JOIN sessions ON sessions.key = session
                       UNION ALL SELECT id, CAST(value AS INTEGER) FROM sessions JOIN facts ON name = 'asked-for-' || id
                   ) GROUP BY id";
        Ok(self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// The sessions with a step that the user asked for: a snapshot, a `wrap`, a fork or a revert.
    pub fn sessions_made_by_hand(&self) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE agent = 'manual'
                   OR key IN (SELECT session FROM steps WHERE kind IN ('snapshot', 'wrap', 'rewind'))";
        self.all(sql, [], |row| row.get(0))
    }

    /// Returns the space of deleted rows to the file system.
    pub fn shrink(&self) -> Result<()> {
        // Objects are removed next, and without `fullfsync` macOS may write that first.
        Ok(self.0.execute_batch("PRAGMA fullfsync = ON; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// The contents that reads and writes are numbered in.
    pub fn evidence_blobs(&self) -> Result<Vec<ObjectId>> {
        self.ids_in_columns("blob%")
    }

    /// The paths of which any line was read or written.
    pub fn paths_with_line_accesses(&self) -> Result<FxHashSet<RelPath>> {
        Ok(self.all("SELECT DISTINCT path FROM sightings", [], |row| row.get(0))?.into_iter().collect())
    }

    pub fn paths_changed_by_calls(&self) -> Result<FxHashSet<RelPath>> {
        let sql = "SELECT DISTINCT path FROM changes JOIN steps ON steps.id = step WHERE kind = 'call'";
        Ok(self.all(sql, [], |row| row.get(0))?.into_iter().collect())
    }

    /// The object ids in every column whose name is like `pattern`.
    fn ids_in_columns(&self, pattern: &str) -> Result<Vec<ObjectId>> {
        let sql = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND c.name LIKE ?";
        let columns: Vec<(String, String)> =
            self.all(sql, [pattern], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut ids = Vec::new();
        for (table, column) in columns {
            ids.extend(
                self.ids(&format!("SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL"))?,
            );
        }
        Ok(ids)
    }

    /// Texts that are not object ids are skipped.
    fn ids(&self, sql: &str) -> Result<Vec<ObjectId>> {
        let texts = self.all(sql, [], |row| row.get::<_, String>(0))?;
        Ok(texts.iter().filter_map(|id| id.parse().ok()).collect())
    }

    /// Every object that a column or a stored result names.
    pub fn roots(&self) -> Result<Roots> {
        let named = [self.ids_in_columns("tree%")?, self.evidence_blobs()?].concat();
        let in_json = "SELECT DISTINCT atom FROM (SELECT result json_text FROM searches UNION ALL SELECT value FROM facts),
                       json_tree(json_text) WHERE type = 'text' AND length(atom) = 40";
        Ok(Roots { named, mentioned: self.ids(in_json)? })
    }

    /// What SQLite finds wrong with the file.
    pub fn faults(&self) -> Result<Vec<String>> {
        let sql = "SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'
                   UNION SELECT 'a row of ' || \"table\" || ' has lost its row of ' || parent FROM pragma_foreign_key_check";
        self.all(sql, [], |row| row.get(0))
    }

    pub fn note_hook_fired(&self, agent: &str, at: Timestamp) -> Result<()> {
        self.set_fact(&format!("last-hook-{agent}"), &at.0)
    }

    /// When one of the agent's hooks last fired in this project.
    pub fn last_hook_fired(&self, agent: &str) -> Result<Option<Timestamp>> {
        Ok(self.fact(&format!("last-hook-{agent}"))?.map(Timestamp))
    }
}
