//! The results of `find`.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::columns::Json;
use crate::model::{SessionId, Timestamp};

impl Store {
    pub fn add_search(&self, session: &SessionId, result: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO searches (session, at, result) SELECT key, ?, ? FROM sessions WHERE id = ?";
        self.run(sql, (Timestamp::now(), Json(result), session))
    }

    /// The latest search of one session, or of any.
    pub fn last_search<T: DeserializeOwned>(&self, session: Option<&SessionId>) -> Result<Option<T>> {
        let sql = "SELECT result FROM searches JOIN sessions ON sessions.key = session
                   WHERE ?1 IS NULL OR id = ?1 ORDER BY searches.key DESC LIMIT 1";
        self.first(sql, [session], |row| Ok(row.get::<_, Json<T>>(0)?.0))
    }
}
