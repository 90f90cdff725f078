//! The database also holds the user's credentials, so only three tables are ever read, and nothing
//! is written or copied.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use super::{OpenCode, messages};
use crate::agents::shared::folders::journal;
use crate::agents::shared::stream::Sink;
use crate::agents::shared::{document, jsonl};
use crate::agents::{Reading, Transcript};
use crate::model::Timestamp;

pub const MAGIC: &str = "SQLite format 3\0";

/// The session and its subagents at any depth.
const FAMILY: &str = "WITH RECURSIVE family(id) AS (SELECT ?1 UNION SELECT session.id FROM session JOIN family ON parent_id = family.id)";

pub struct Database(Connection);

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        // With no journal nobody has it open, and even a reader would leave one behind.
        let mode = if journal(path).exists() { "mode=ro" } else { "immutable=1" };
        let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("file:{escaped}?{mode}"), flags)?;
        connection.execute_batch("BEGIN")?;
        Ok(Self(connection))
    }

    /// None in another program's database.
    pub fn sessions(&self, path: &Path) -> Result<Vec<Transcript>> {
        let tables = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('session', 'message', 'part')";
        if self.0.query_row(tables, [], |row| row.get::<_, i64>(0))? < 3 {
            return Ok(Vec::new());
        }
        let sql = "SELECT id, directory, time_created, time_updated FROM session WHERE parent_id IS NULL ORDER BY time_created";
        let mut query = self.0.prepare(sql)?;
        let sessions = query.query_map([], |row| {
            let transcript = Transcript::new(&OpenCode, row.get::<_, String>(0)?, path);
            let [started, updated] = [row.get(2)?, row.get(3)?].map(Timestamp::from_millis);
            Ok(Transcript { cwd: row.get(1)?, started, updated: Some(updated), ..transcript })
        })?;
        Ok(sessions.collect::<Result<_, _>>()?)
    }

    /// Rows are updated in place, so a session that has changed at all is read whole.
    pub fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<Reading> {
        let (session, files) =
            (&transcript.session.0, vec![transcript.path.clone(), journal(&transcript.path)]);
        let sum = |table| {
            format!("(SELECT count(*) || '/' || total(time_updated) FROM {table} WHERE session_id IN family)")
        };
        let sql = format!("{FAMILY} SELECT {} || '/' || {}", sum("message"), sum("part"));
        let version: String = self.0.query_row(&sql, [session], |row| row.get(0))?;
        let (read_version, progress) = cursor.and_then(|cursor| cursor.split_once(' ')).unzip();
        if let Some(cursor) = cursor.filter(|_| read_version == Some(&version)) {
            return Ok(Reading { cursor: cursor.to_owned(), files, ..Reading::default() });
        }
        let mut out = Sink::default();
        let sql = format!(
            "{FAMILY} SELECT id, session_id, data FROM message WHERE session_id IN family ORDER BY time_created, id"
        );
        let (mut messages, mut parts) = (
            self.0.prepare(&sql)?,
            self.0.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?,
        );
        let mut rows = messages.query([session])?;
        while let Some(row) = rows.next()? {
            let (id, thread): (String, String) = (row.get(0)?, row.get(1)?);
            out.thread = (thread != *session).then_some(thread);
            let own = parts.query_map([&id], |row| Ok(record(row, 0)))?.collect::<Result<Vec<_>, _>>()?;
            own.iter().filter(|part| part.is_none()).for_each(|_| out.skip("row that is not JSON"));
            let Some(mut message) = record(row, 2) else {
                out.skip("row that is not JSON");
                continue;
            };
            message["id"] = id.into();
            messages::take(&message, &own.into_iter().flatten().collect::<Vec<_>>(), &mut out);
        }
        let reading = document::reading(out, files, progress)?;
        Ok(Reading { cursor: format!("{version} {}", reading.cursor), ..reading })
    }
}

fn record(row: &rusqlite::Row<'_>, column: usize) -> Option<Value> {
    let bytes = row.get_ref(column).ok()?.as_bytes().ok()?;
    serde_json::from_str(&jsonl::mend_json(bytes)).ok().filter(Value::is_object)
}
