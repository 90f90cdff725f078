//! The SQLite database: the record of truth, since agents delete their transcripts.
//!
//! It holds no tool output, and commands and prompts only with their secrets redacted.

mod browse;
mod bundles;
mod calls;
mod columns;
mod coverage;
mod history;
mod merge;
mod running;
mod searches;
mod sessions;
mod steps;
mod timeline;
mod upkeep;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use browse::{StepCall, StepMark, StepRow};
pub use bundles::{Import, PromptRow, WholeCall};
pub use calls::{CallKey, KnownCall, NewCall, States};
pub use coverage::{AccessRow, CallRow, ForeignRow, UnresolvedRow};
pub use history::{ChangeRow, Moment};
pub use running::{Freedom, Job, JobKind, OpenCall};
pub use searches::SearchRow;
pub use sessions::{FileStamp, PromptKey, SessionKey, TranscriptCursor};
pub use steps::{OthersEdit, StepChange};
pub use timeline::{CallSpan, NewStep, StepPlace, StoredStep};

use crate::model::hinted;

/// Script N takes a database from version N - 1 to N. A released script never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];

pub struct Store(Connection);

impl Store {
    /// Opens the database at `path`, making or migrating it as needed.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let store = Self(Connection::open(path)?);
            store.0.busy_timeout(Duration::from_secs(120))?;
            store.0.set_prepared_statement_cache_capacity(64);
            store.migrate(path, MIGRATIONS)?;
            store.0.execute_batch(
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY",
            )?;
            Ok(store)
        };
        open().map_err(name_full_disk).with_context(|| format!("cannot open {}", path.display()))
    }

    fn migrate(&self, path: &Path, migrations: &[&str]) -> Result<()> {
        let pending = || -> Result<&[&str]> {
            let version: u32 = self.0.pragma_query_value(None, "user_version", |row| row.get(0))?;
            migrations.get(version as usize..).ok_or_else(|| {
                hinted(
                    format!("it has format {version}, from a newer agentcov"),
                    "upgrade agentcov; the store is unchanged",
                )
            })
        };
        if pending()?.is_empty() {
            return Ok(());
        }
        // SQLite does not wait for another process that is also changing the journal mode.
        let _alone = crate::repo::Lock::wait(&path.with_extension("migration-lock"))?;
        self.0.pragma_update(None, "journal_mode", "WAL")?;
        self.transaction(|| {
            pending()?.iter().try_for_each(|script| self.0.execute_batch(script))?;
            Ok(self.0.pragma_update(None, "user_version", u32::try_from(migrations.len())?)?)
        })
    }

    /// Keeps all that `work` writes or, if it fails, none of it.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
        let done = work()?;
        transaction.commit()?;
        Ok(done)
    }

    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.first("SELECT value FROM facts WHERE name = ?", [name], |row| {
            Ok(row.get::<_, columns::Json<T>>(0)?.0)
        })
    }

    pub fn set_fact(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, columns::Json(value)))
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    /// Gives the new row's key.
    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.0.prepare_cached(sql)?.insert(params)?)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

/// The first thing that SQLite needs room for is its shared index, and it calls the lack an I/O error.
fn name_full_disk(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error) {
        Some(cause) if cause.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE => {
            hinted("the disk is full", "free some room, and run this again")
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_migrated_whole_or_not_at_all_and_a_newer_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let store = Store::open(&path).unwrap();
        store.set_fact("kept", &7).unwrap();

        let next = "CREATE TABLE later (x)";
        assert!(store.migrate(&path, &[MIGRATIONS, &[next, "not sql"]].concat()).is_err());
        assert_eq!(Store::open(&path).unwrap().fact("kept").unwrap(), Some(7));

        store.migrate(&path, &[MIGRATIONS, &[next]].concat()).unwrap();
        assert_eq!(store.fact("kept").unwrap(), Some(7));
        assert!(format!("{:#}", Store::open(&path).err().unwrap()).contains("newer agentcov"));
    }
}
