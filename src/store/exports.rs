//! Sessions that came from an export. They are listed among the imports, as guests, so that nothing
//! treats their states as this worktree's. Unlike other guests they count in coverage and history.

use anyhow::Result;

use super::{SessionKey, Store};
use crate::model::{SessionId, Timestamp};

/// Begins the identity of such an import.
const PREFIX: &str = "export:";

impl Store {
    pub fn note_export(&self, session: SessionKey, identity: &str) -> Result<()> {
        let sql = "INSERT INTO imports (session, bundle, is_guest, left_out) VALUES (?, ?, 1, '[]')";
        self.run(sql, (session, format!("{PREFIX}{identity}")))
    }

    /// The identity that the session was imported with, and the time of its last step. `None` unless it
    /// came from an export.
    pub fn export_of(&self, session: &SessionId) -> Result<Option<(String, Timestamp)>> {
        let sql = "SELECT substr(bundle, length(?2) + 1),
                          coalesce((SELECT at FROM steps WHERE session = key ORDER BY number DESC LIMIT 1), 0)
                   FROM sessions JOIN imports ON session = key WHERE id = ?1 AND bundle GLOB ?2 || '*'";
        self.first(sql, (session, PREFIX), |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Its timeline is its own, so no other needs repair.
    pub fn remove_exported_session(&self, session: &SessionId) -> Result<()> {
        self.run("DELETE FROM sessions WHERE id = ?", [session])
    }
}
