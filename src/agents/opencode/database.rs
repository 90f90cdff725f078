//! The database also holds the user's credentials, so only the tables of sessions and messages are ever
//! read, and nothing is written or copied. An upgrade to OpenCode 2 leaves the old tables as they were.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use rusqlite::{Connection, OpenFlags};
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{messages, v2};
use crate::agents::shared::folders::{self, journal};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::{document, jsonl};
use crate::agents::{AgentName, ParsedBatch, Transcript};
use crate::model::{SessionId, Timestamp};

pub const MAGIC: &str = "SQLite format 3\0";
const NOT_JSON: &str = "row that is not JSON";

/// The tables of one generation of OpenCode.
#[derive(Clone, Copy, PartialEq)]
struct Tables {
    sessions: &'static str,
    /// Those whose rows belong to a session.
    rows: &'static [&'static str],
}

const V1: Tables = Tables { sessions: "session", rows: &["message", "part"] };
const V2: Tables = Tables { sessions: "session_v2", rows: &["session_message"] };
/// Previews of version 2 kept its messages under the old table of sessions.
const PREVIEW: Tables = Tables { sessions: "session", rows: &["session_message"] };

impl Tables {
    /// Defines `family` as the session `?1` and its subagents at any depth.
    fn family(self) -> String {
        let table = self.sessions;
        format!(
            "WITH RECURSIVE family(id) AS (SELECT ?1 UNION SELECT s.id FROM {table} s JOIN family ON parent_id = family.id)"
        )
    }
}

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

    fn table_names(&self) -> Result<Vec<String>> {
        let mut query = self.0.prepare("SELECT name FROM sqlite_master WHERE type = 'table'")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The generations whose tables it has, the newest first.
    fn generations(&self) -> Result<Vec<Tables>> {
        let names = self.table_names()?;
        let has = |table: &&str| names.iter().any(|name| name == table);
        Ok([V2, V1, PREVIEW]
            .into_iter()
            .filter(|tables| has(&tables.sessions) && tables.rows.iter().all(has))
            .collect())
    }

    /// None in another program's database. It is an error if OpenCode's own has sessions that we cannot read.
    pub fn sessions(&self, path: &Path) -> Result<Vec<Transcript>> {
        let generations = self.generations()?;
        if folders::name(path).starts_with("opencode") {
            let names = self.table_names()?;
            let is_newer = |name: &&String| {
                name.strip_prefix("session_v").and_then(|rest| rest.parse::<u32>().ok()) > Some(2)
            };
            if let Some(table) = names.iter().find(is_newer) {
                bail!("its table {table} is from a newer OpenCode than this version of agentcov supports");
            }
            ensure!(
                names.is_empty() || !generations.is_empty(),
                "its tables are not those of OpenCode 1 or 2"
            );
        }
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        for Tables { sessions, .. } in generations {
            let sql = format!("SELECT * FROM {sessions} WHERE parent_id IS NULL ORDER BY time_created");
            let mut query = self.0.prepare(&sql)?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let id: String = row.get("id")?;
                let [started, updated] =
                    [row.get("time_created")?, row.get("time_updated")?].map(Timestamp::from_millis);
                let transcript = Transcript {
                    cwd: row.get("directory")?,
                    started,
                    updated: Some(updated),
                    // Only version 2 has this column.
                    forked_from: row.get("fork_session_id").ok().map(SessionId),
                    ..Transcript::new(AgentName::OpenCode, &id, path)
                };
                found.extend(seen.insert(id).then_some(transcript));
            }
        }
        Ok(found)
    }

    /// The newest generation that has messages of `session`, and a value that changes whenever they do.
    fn version(&self, session: &str) -> Result<Option<(Tables, String)>> {
        for tables in self.generations()? {
            let sum = |table| {
                format!(
                    "(SELECT count(*) || '/' || total(time_updated) FROM {table} WHERE session_id IN family)"
                )
            };
            let sums = tables.rows.iter().map(sum).collect::<Vec<_>>().join(" || '/' || ");
            let version: String =
                self.0
                    .query_row(&format!("{} SELECT {sums}", tables.family()), [session], |row| row.get(0))?;
            let sql = format!("SELECT count(*) FROM {} WHERE id = ?", tables.sessions);
            if !version.starts_with("0/")
                && self.0.query_row(&sql, [session], |row| row.get::<_, i64>(0))? > 0
            {
                return Ok(Some((tables, version)));
            }
        }
        Ok(None)
    }

    /// Rows are updated in place, so a session that has changed at all is read whole.
    pub fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let (session, files) =
            (&transcript.session.0, vec![transcript.path.clone(), journal(&transcript.path)]);
        let (read_version, progress) = cursor.and_then(|cursor| cursor.split_once(' ')).unzip();
        let changed = self.version(session)?.filter(|(_, version)| read_version != Some(version));
        let Some((tables, version)) = changed else {
            return Ok(ParsedBatch {
                cursor: cursor.unwrap_or_default().to_owned(),
                files,
                ..ParsedBatch::default()
            });
        };
        let mut out = Sink::default();
        if tables == V1 {
            self.read_v1(session, &mut out)?
        } else {
            self.read_v2(tables, session, &mut out)?
        }
        let reading = document::reading(out, files, progress)?;
        Ok(ParsedBatch { cursor: format!("{version} {}", reading.cursor), ..reading })
    }

    fn read_v1(&self, session: &str, out: &mut Sink) -> Result<()> {
        let sql =
            "SELECT id, session_id, data FROM message WHERE session_id IN family ORDER BY time_created, id";
        let mut messages = self.0.prepare(&format!("{} {sql}", V1.family()))?;
        let mut parts = self.0.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
        let mut rows = messages.query([session])?;
        while let Some(row) = rows.next()? {
            let (id, thread): (String, String) = (row.get(0)?, row.get(1)?);
            out.thread = (thread != session).then_some(thread);
            let own = parts.query_map([&id], |row| Ok(record(row, 0)))?.collect::<Result<Vec<_>, _>>()?;
            own.iter().filter(|part| part.is_none()).for_each(|_| out.skip(NOT_JSON));
            let Some(mut message) = record(row, 2) else {
                out.skip(NOT_JSON);
                continue;
            };
            message["id"] = id.into();
            messages::take(&message, &own.into_iter().flatten().collect::<Vec<_>>(), out);
        }
        Ok(())
    }

    fn read_v2(&self, tables: Tables, session: &str, out: &mut Sink) -> Result<()> {
        let (family, table) = (tables.family(), tables.sessions);
        // The table has a session's latest folder. Where it began is in its first move.
        let sql = format!(
            "{family} SELECT id, coalesce((SELECT data ->> '$.previous.location.directory' FROM session_message
                 WHERE session_id = s.id AND type = 'location-switched' AND json_valid(data) ORDER BY seq), directory)
             FROM {table} s WHERE id IN family"
        );
        let mut threads = self.0.prepare(&sql)?;
        let mut messages =
            self.0.prepare("SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq")?;
        for thread in threads.query_map([session], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (thread, mut cwd): (String, String) = thread?;
            let mut rows = messages.query([&thread])?;
            out.thread = (thread != session).then_some(thread);
            while let Some(row) = rows.next()? {
                let (id, kind): (String, String) = (row.get(0)?, row.get(1)?);
                match record(row, 2) {
                    Some(message) => v2::take(&id, &kind, &message, &mut cwd, out),
                    None => out.skip(NOT_JSON),
                }
            }
        }
        Ok(())
    }
}

fn record(row: &rusqlite::Row<'_>, column: usize) -> Option<Value> {
    let bytes = row.get_ref(column).ok()?.as_bytes().ok()?;
    serde_json::from_str(&jsonl::lossy_json(bytes)).ok().filter(Value::is_object)
}
