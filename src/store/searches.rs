//! The results of `find`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::columns::Json;
use crate::model::{SessionId, Timestamp, WorktreeId};

/// A search as a list shows it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SearchRow {
    pub id: i64,
    pub session: SessionId,
    pub at: Timestamp,
    pub command: String,
    pub classification: String,
    /// The number of the guilty step.
    pub culprit: Option<u32>,
    /// That step is of this session, and did not just bring in a commit.
    pub is_own_step: bool,
    pub from_bundle: bool,
}

impl Store {
    pub fn add_search(&self, session: &SessionId, result: &impl Serialize) -> Result<()> {
        self.add_search_at(session, Timestamp::now(), result)
    }

    pub fn add_search_at(&self, session: &SessionId, at: Timestamp, result: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO searches (session, at, result) SELECT key, ?, ? FROM sessions WHERE id = ?";
        self.run(sql, (at, Json(result), session))
    }

    /// Oldest first.
    pub fn search_rows(&self) -> Result<Vec<SearchRow>> {
        let sql = "SELECT searches.key, id, at, result ->> 'command', result ->> 'classification',
                          result ->> '$.culprit.step.number', result ->> 'from_bundle' IS 1,
                          result ->> '$.culprit.step.session' IS id AND result ->> '$.culprit.origin.commit' IS NULL
                   FROM searches JOIN sessions ON sessions.key = session ORDER BY searches.key";
        self.all(sql, [], |row| {
            Ok(SearchRow {
                id: row.get(0)?,
                session: row.get(1)?,
                at: row.get(2)?,
                command: row.get(3)?,
                classification: row.get(4)?,
                culprit: row.get(5)?,
                from_bundle: row.get(6)?,
                is_own_step: row.get(7)?,
            })
        })
    }

    pub fn search<T: DeserializeOwned>(&self, id: i64) -> Result<Option<T>> {
        self.first("SELECT result FROM searches WHERE key = ?", [id], |row| Ok(row.get::<_, Json<T>>(0)?.0))
    }

    /// The latest search of a session.
    pub fn last_search<T: DeserializeOwned>(&self, session: &SessionId) -> Result<Option<T>> {
        let sql = "SELECT result FROM searches JOIN sessions ON sessions.key = session
                   WHERE id = ? ORDER BY searches.key DESC LIMIT 1";
        self.first(sql, [session], |row| Ok(row.get::<_, Json<T>>(0)?.0))
    }

    /// The latest search that was made in a worktree. One that came with another project's bundle is not.
    pub fn last_search_in<T: DeserializeOwned>(&self, worktree: &WorktreeId) -> Result<Option<T>> {
        let sql = "SELECT result FROM searches WHERE coalesce(result ->> 'worktree', ?1) = ?1 AND NOT (
                       session IN (SELECT session FROM imports WHERE is_guest) AND result ->> 'from_bundle' IS 1)
                   ORDER BY key DESC LIMIT 1";
        self.first(sql, [worktree], |row| Ok(row.get::<_, Json<T>>(0)?.0))
    }
}
