//! Merges the database that a linked worktree used to have into the repository's.
//!
//! The tables and their references are read from the schema, so a migration needs no change here as
//! long as it declares them. Each incoming key is raised past those in use. Nothing is overwritten.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Store;
use super::columns::Json;
use crate::model::WorktreeId;

/// The event prefix of each store that has been merged, which is also what identifies it.
const MERGED: &str = "merged-stores";
/// References that the first migration does not declare: table, column, and the table referred to.
const UNDECLARED: [(&str, &str, &str); 2] = [("calls", "prompt", "prompts"), ("calls", "task", "prompts")];

/// For each table that has a key of its own, what is added to the incoming ones.
type Offsets = BTreeMap<String, i64>;

impl Store {
    pub fn merged_event_prefixes(&self) -> Result<Vec<String>> {
        Ok(self.fact(MERGED)?.unwrap_or_default())
    }

    /// Adds all that the database at `path` holds, as the record of `worktree`, and waits for the disk.
    /// Merging it again adds nothing.
    pub fn merge(&self, path: &Path, worktree: &WorktreeId) -> Result<()> {
        // Opening migrates it to this store's format.
        let prefix = Self::open(path)?.event_prefix()?;
        if self.merged_event_prefixes()?.contains(&prefix) {
            return Ok(());
        }
        self.run("ATTACH CAST(? AS TEXT) AS incoming", [crate::sys::os::bytes_of(path)])?;
        self.0.pragma_update(None, "synchronous", "FULL")?;
        let merged = self.transaction(|| {
            self.0.pragma_update(None, "defer_foreign_keys", true)?;
            self.copy_incoming(worktree)?;
            self.set_fact(MERGED, &[self.merged_event_prefixes()?, vec![prefix]].concat())
        });
        self.0.execute_batch("PRAGMA synchronous = NORMAL; DETACH incoming")?;
        merged
    }

    fn copy_incoming(&self, worktree: &WorktreeId) -> Result<()> {
        let sql = "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'";
        let tables: Vec<String> = self.all(sql, [], |row| row.get(0))?;
        let mut offsets = Offsets::new();
        for table in &tables {
            if let Some(key) = self.own_key(table)? {
                let sql = format!(
                    "SELECT max(coalesce(max({key}), 0),
                                coalesce((SELECT seq FROM main.sqlite_sequence WHERE name = ?), 0)) FROM main.{table}"
                );
                offsets.insert(table.clone(), self.0.query_row(&sql, [table], |row| row.get(0))?);
            }
        }
        let renamed = self.taken_session_ids(worktree)?;
        for table in &tables {
            self.copy_table(table, &offsets, worktree)?;
        }
        self.settle_twins(offsets["sessions"], &renamed)?;
        self.renumber_searches(&offsets, &renamed)
    }

    /// The column that numbers the table's rows, unless it only refers to another table's.
    fn own_key(&self, table: &str) -> Result<Option<String>> {
        let sql = "SELECT name FROM pragma_table_info(?1, 'main') WHERE pk = 1 AND type = 'INTEGER'
                   AND NOT EXISTS (SELECT 1 FROM pragma_table_info(?1, 'main') WHERE pk > 1)
                   AND name NOT IN (SELECT \"from\" FROM pragma_foreign_key_list(?1, 'main'))";
        self.first(sql, [table], |row| row.get(0))
    }

    /// A session that worked in two worktrees is in both stores. The incoming part gets another id.
    fn taken_session_ids(&self, worktree: &WorktreeId) -> Result<BTreeMap<String, String>> {
        let sql =
            "SELECT id, id || '+' || ? FROM incoming.sessions WHERE id IN (SELECT id FROM main.sessions)";
        Ok(self.all(sql, [worktree.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    fn copy_table(&self, table: &str, offsets: &Offsets, worktree: &WorktreeId) -> Result<()> {
        let sql = "SELECT \"from\", \"table\" FROM pragma_foreign_key_list(?, 'main')";
        let mut keys = BTreeMap::<String, String>::from_iter(
            self.all(sql, [table], |row| Ok((row.get(0)?, row.get(1)?)))?,
        );
        let undeclared = UNDECLARED.iter().filter(|(holder, ..)| *holder == table);
        keys.extend(undeclared.map(|&(_, column, target)| (column.into(), target.into())));
        keys.extend(self.own_key(table)?.map(|key| (key, table.into())));

        let names: Vec<String> =
            self.all("SELECT name FROM pragma_table_info(?, 'main')", [table], |row| row.get(0))?;
        // An id holds no character that SQL would take for more than text.
        let value =
            |name: &String| match (table, name.as_str(), keys.get(name).and_then(|to| offsets.get(to))) {
                (_, _, Some(offset)) => format!("\"{name}\" + {offset}"),
                (_, "worktree", _) => {
                    format!("iif(worktree = '{}', '{worktree}', worktree)", WorktreeId::main())
                }
                ("sessions", "id", _) => {
                    format!("iif(id IN (SELECT id FROM main.sessions), id || '+{worktree}', id)")
                }
                _ => format!("\"{name}\""),
            };
        let values = Vec::from_iter(names.iter().map(value)).join(", ");
        // What is left out is a fact, request, event or import that this store has already.
        let copied = self.0.execute(
            &format!("INSERT OR IGNORE INTO main.{table} SELECT {values} FROM incoming.{table}"),
            [],
        )?;
        if table == "sessions" {
            let incoming: usize =
                self.0.query_row("SELECT count(*) FROM incoming.sessions", [], |row| row.get::<_, u32>(0))?
                    as usize;
            ensure!(copied == incoming, "some of its sessions have been merged before");
        }
        Ok(())
    }

    /// Keeps what both stores held from counting twice.
    fn settle_twins(&self, offset: i64, renamed: &BTreeMap<String, String>) -> Result<()> {
        let imported_twice =
            "DELETE FROM main.sessions WHERE key - ? IN (SELECT session FROM incoming.imports)
                              AND key NOT IN (SELECT session FROM main.imports)";
        self.run(imported_twice, [offset])?;
        for (original, twin) in renamed {
            let copies = "UPDATE main.calls SET is_copy = 1
                          WHERE session = (SELECT key FROM main.sessions WHERE id = ?2) AND tool_use_id IN (
                              SELECT tool_use_id FROM main.calls
                              WHERE session = (SELECT key FROM main.sessions WHERE id = ?1))";
            self.run(copies, [original, twin])?;
            let transcript =
                "DELETE FROM main.transcripts WHERE session = (SELECT key FROM main.sessions WHERE id = ?)";
            self.run(transcript, [twin])?;
        }
        Ok(())
    }

    /// A search's result is JSON, and names steps and sessions.
    fn renumber_searches(&self, offsets: &Offsets, renamed: &BTreeMap<String, String>) -> Result<()> {
        let sql = "SELECT key, result FROM main.searches WHERE key > ?";
        let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)?, row.get::<_, Json<Value>>(1)?.0));
        for (key, mut result) in self.all(sql, [offsets["searches"]], read)? {
            renumber(&mut result, offsets["steps"], renamed);
            self.run("UPDATE main.searches SET result = ? WHERE key = ?", (Json(&result), key))?;
        }
        Ok(())
    }
}

fn renumber(json: &mut Value, step_offset: i64, renamed: &BTreeMap<String, String>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| renumber(item, step_offset, renamed)),
        Value::Object(fields) => {
            let is_step = fields.contains_key("session") && fields.contains_key("number");
            for (name, value) in fields {
                match (name.as_str(), value.as_i64(), value.as_str().and_then(|id| renamed.get(id))) {
                    ("id", Some(id), _) if is_step => *value = (id + step_offset).into(),
                    ("session", _, Some(twin)) => *value = twin.as_str().into(),
                    _ => renumber(value, step_offset, renamed),
                }
            }
        }
        _ => {}
    }
}
