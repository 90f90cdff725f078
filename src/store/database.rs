//! Opens and migrates the database, and runs statements on it.
//!
//! A migration is applied whole or not at all, and a database from a newer release is left unchanged.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior};

use crate::model::hinted;
use crate::repo::Lock;

/// Script N takes a database from version N - 1 to N. A released script never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
];

pub struct Store(pub(super) Connection);

impl Store {
    /// Opens the database at `path`, and creates or migrates it as needed.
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
        let _alone = Lock::wait(&path.with_extension("migration-lock"))?;
        let is_empty = self.0.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0;
        if is_empty {
            // There is nothing to roll back to, and a journal file would make the first command wait for the disk.
            self.0.pragma_update(None, "journal_mode", "MEMORY")?;
        }
        self.0.pragma_update(None, "journal_mode", "WAL")?;
        if is_empty {
            // If a power cut loses the new tables, the next command creates them again.
            self.0.pragma_update(None, "synchronous", "OFF")?;
        }
        self.transaction(|| {
            pending()?.iter().try_for_each(|script| self.0.execute_batch(script))?;
            Ok(self.0.pragma_update(None, "user_version", u32::try_from(migrations.len())?)?)
        })
    }

    /// Commits everything that `work` writes, or nothing if it fails.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
        let done = work()?;
        transaction.commit()?;
        Ok(done)
    }

    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    /// Returns the new row's key.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.0.prepare_cached(sql)?.insert(params)?)
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

/// On a full disk SQLite first fails to grow its shared index, and reports that as an I/O error.
fn name_full_disk(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error) {
        Some(cause) if cause.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE => {
            hinted("the disk is full", "free some disk space, and run this again")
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
