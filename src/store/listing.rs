//! Queries for listing sessions and finding one among them.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Store;
use crate::model::{SessionId, Timestamp, WorktreeId};

/// The steps that a session took itself, as opposed to those that stand for others' changes.
const OWN_STEP: &str = "steps.kind NOT IN ('start', 'outside', 'other_session')";

impl Store {
    /// The sessions with `text`, in any case, in a prompt, a command or the path of a file they changed.
    pub fn sessions_mentioning(&self, text: &str) -> Result<FxHashSet<SessionId>> {
        let sql = format!(
            "SELECT id, text FROM sessions JOIN (
                 SELECT session, text FROM prompts
                 UNION ALL SELECT session, command FROM calls
                 UNION ALL SELECT session, path FROM steps JOIN changes ON step = id WHERE {OWN_STEP}
             ) ON session = key"
        );
        // SQLite knows the case of ASCII letters only.
        let wanted = text.to_lowercase();
        let found = self.all(&sql, [], |row| {
            let is_match = row.get::<_, String>(1)?.to_lowercase().contains(&wanted);
            is_match.then(|| row.get(0)).transpose()
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn changed_file_counts(&self) -> Result<FxHashMap<SessionId, u32>> {
        let sql = format!(
            "SELECT s.id, count(DISTINCT path) FROM changes JOIN steps ON steps.id = step
             JOIN sessions s ON s.key = session WHERE {OWN_STEP} GROUP BY session"
        );
        Ok(self.all(&sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// When and where the sessions that ran on this machine took their steps.
    pub fn local_step_times(&self) -> Result<Vec<(SessionId, WorktreeId, Timestamp)>> {
        let sql = format!(
            "SELECT s.id, worktree, at FROM steps JOIN sessions s ON s.key = session
             WHERE {OWN_STEP} AND session NOT IN (SELECT session FROM imports)"
        );
        self.all(&sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }
}
