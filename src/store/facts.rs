//! Single named values, stored as JSON.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::columns::Json;

impl Store {
    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.first("SELECT value FROM facts WHERE name = ?", [name], |row| Ok(row.get::<_, Json<T>>(0)?.0))
    }

    pub fn set_fact(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, Json(value)))
    }
}
