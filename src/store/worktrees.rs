//! Which worktree a session is at work in.

use anyhow::Result;

use super::Store;
use crate::model::{SessionId, WorktreeId};

impl Store {
    /// The worktree of the session's last step.
    pub fn last_worktree_of(&self, session: &SessionId) -> Result<Option<WorktreeId>> {
        let sql = "SELECT worktree FROM steps WHERE session = (SELECT key FROM sessions WHERE id = ?)
                   ORDER BY number DESC LIMIT 1";
        self.first(sql, [session], |row| row.get(0))
    }
}
