//! A session's rows as they go into a bundle and come out of one.

use anyhow::{Context, Result};
use rusqlite::params;
use serde::de::DeserializeOwned;

use super::columns::Json;
use super::timeline::CallSpan;
use super::{CallKey, NewStep, PromptKey, SessionKey, States, Store};
use crate::model::{
    BlobId, Cause, LineAccess, RelPath, SessionId, StepId, TestRun, Timestamp, Tokens, Unresolved,
};

const SESSION: &str = "(SELECT key FROM sessions WHERE id = ?1)";

/// How a session came from a bundle.
#[derive(Clone, Debug)]
pub struct Import {
    /// The same whenever that bundle is given again.
    pub bundle: String,
    /// It joined a project that has files of its own.
    pub is_guest: bool,
    pub left_out: Vec<String>,
}

pub struct PromptRow {
    pub thread: Option<String>,
    pub text: String,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

/// A call, with what it showed.
pub struct WholeCall {
    pub id: Option<String>,
    pub tool: String,
    pub command: String,
    pub cwd: String,
    pub turn: Option<String>,
    pub thread: Option<String>,
    pub prompt: Option<PromptKey>,
    pub task: Option<PromptKey>,
    pub hook_at: Option<Timestamp>,
    pub transcript_at: Option<Timestamp>,
    pub accesses: Vec<(LineAccess, BlobId)>,
    pub unresolved: Vec<Unresolved>,
    pub tests: Option<TestRun>,
}

/// What made a change and, for a guess, the earliest time at which it can have been made.
type CauseSince = (Cause, Option<Timestamp>);

impl Store {
    pub fn note_import(&self, session: SessionKey, import: &Import) -> Result<()> {
        let Import { bundle, is_guest, left_out } = import;
        self.run("INSERT INTO imports VALUES (?, ?, ?, ?)", (session, bundle, is_guest, Json(left_out)))
    }

    pub fn import_of(&self, session: &SessionId) -> Result<Option<Import>> {
        let sql = format!("SELECT bundle, is_guest, left_out FROM imports WHERE session = {SESSION}");
        self.first(&sql, [session], |row| {
            Ok(Import { bundle: row.get(0)?, is_guest: row.get(1)?, left_out: row.get::<_, Json<_>>(2)?.0 })
        })
    }

    pub fn session_from_bundle(&self, bundle: &str) -> Result<Option<SessionId>> {
        self.first(
            "SELECT id FROM sessions JOIN imports ON session = key WHERE bundle = ?",
            [bundle],
            |row| row.get(0),
        )
    }

    /// The imported sessions that count only where they are named. Those from exports count everywhere.
    pub fn guests(&self) -> Result<Vec<SessionId>> {
        self.all("SELECT id FROM sessions JOIN imports ON session = key WHERE is_guest AND bundle NOT GLOB 'export:*'", [], |row| row.get(0))
    }

    /// Whether the id is taken, if only by a session that has no step yet.
    pub fn has_session(&self, session: &SessionId) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM sessions WHERE id = ?", [session], |_| Ok(()))?.is_some())
    }

    pub fn has_step_at(&self, session: &SessionId, at: Timestamp) -> Result<bool> {
        let sql = format!("SELECT 1 FROM steps WHERE session = {SESSION} AND at = ?2");
        Ok(self.first(&sql, (session, at), |_| Ok(()))?.is_some())
    }

    /// In order, without their prompts and files.
    pub fn step_rows(&self, session: &SessionId) -> Result<Vec<(StepId, NewStep)>> {
        let sql = format!(
            "SELECT id, kind, at, summary, tree, state FROM steps WHERE session = {SESSION} ORDER BY number"
        );
        self.all(&sql, [session], |row| {
            let (kind, at, summary) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok((row.get(0)?, NewStep { kind, at, summary, tree: row.get(4)?, state: row.get(5)? }))
        })
    }

    pub fn call_span(&self, step: StepId) -> Result<CallSpan> {
        let sql = "SELECT began, writes_unnamed FROM steps WHERE id = ?";
        let span =
            self.first(sql, [step], |row| Ok(CallSpan { began: row.get(0)?, writes_unnamed: row.get(1)? }))?;
        span.context("the step is not in the store")
    }

    /// Each file that the step changed, with its cause.
    pub fn causes_of(&self, step: StepId) -> Result<Vec<(RelPath, CauseSince)>> {
        let sql = "SELECT path, cause, since FROM changes WHERE step = ? ORDER BY path";
        self.all(sql, [step], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))
    }

    pub fn prompt_rows(&self, session: &SessionId) -> Result<Vec<(PromptKey, PromptRow)>> {
        let sql = format!(
            "SELECT key, nullif(thread, ''), text, first_at, last_at FROM prompts WHERE session = {SESSION} ORDER BY key"
        );
        self.all(&sql, [session], |row| {
            let (thread, text) = (row.get(1)?, row.get(2)?);
            Ok((row.get(0)?, PromptRow { thread, text, first_at: row.get(3)?, last_at: row.get(4)? }))
        })
    }

    pub fn add_prompt_row(&self, session: SessionKey, row: &PromptRow) -> Result<PromptKey> {
        let values = (session, row.thread.as_deref().unwrap_or(""), &row.text, row.first_at, row.last_at);
        self.insert("INSERT INTO prompts VALUES (NULL, ?, ?, ?, ?, ?)", values).map(PromptKey)
    }

    /// The contents that the session's calls showed or wrote lines of.
    pub fn contents_shown(&self, session: &SessionId) -> Result<Vec<(RelPath, BlobId)>> {
        let sql = format!(
            "SELECT DISTINCT path, blob FROM calls JOIN sightings ON call = calls.key WHERE session = {SESSION}
             ORDER BY path, blob"
        );
        self.all(&sql, [session], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn whole_calls(&self, step: StepId) -> Result<Vec<WholeCall>> {
        let sql =
            "SELECT key, tool_use_id, tool, command, cwd, turn, thread, prompt, task, hook_at, transcript_at
                   FROM calls WHERE step = ? ORDER BY key";
        let calls = self.all(sql, [step], |row| {
            let call = WholeCall {
                id: row.get(1)?,
                tool: row.get(2)?,
                command: row.get(3)?,
                cwd: row.get(4)?,
                turn: row.get(5)?,
                thread: row.get(6)?,
                prompt: row.get(7)?,
                task: row.get(8)?,
                hook_at: row.get(9)?,
                transcript_at: row.get(10)?,
                accesses: Vec::new(),
                unresolved: Vec::new(),
                tests: None,
            };
            Ok((row.get::<_, CallKey>(0)?, call))
        })?;
        let with_evidence = |(key, call): (CallKey, WholeCall)| {
            let sql = "SELECT path, kind, confidence, lines, blob FROM sightings WHERE call = ? ORDER BY key";
            let accesses = self.all(sql, [key], |row| {
                let (path, kind) = (row.get(0)?, row.get(1)?);
                Ok((LineAccess { path, kind, confidence: row.get(2)?, lines: row.get(3)? }, row.get(4)?))
            })?;
            let sql = "SELECT path, reason FROM unresolved WHERE call = ? ORDER BY key";
            let unresolved =
                self.all(sql, [key], |row| Ok(Unresolved { path: row.get(0)?, reason: row.get(1)? }))?;
            let sql = "SELECT run FROM test_runs WHERE call = ?";
            let tests = self.first(sql, [key], |row| Ok(row.get::<_, Json<TestRun>>(0)?.0))?;
            Ok(WholeCall { accesses, unresolved, tests, ..call })
        };
        calls.into_iter().map(with_evidence).collect()
    }

    pub fn add_whole_call(
        &self,
        session: SessionKey,
        step: StepId,
        call: &WholeCall,
        states: Option<States>,
    ) -> Result<()> {
        let sql =
            "INSERT INTO calls (session, step, tool_use_id, tool, command, cwd, turn, thread, prompt, task,
                                      hook_at, transcript_at, tree_before, tree_after)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let WholeCall { id, tool, command, cwd, turn, thread, prompt, task, hook_at, transcript_at, .. } =
            call;
        let (before, after) = states.map(|states| (states.before, states.after)).unzip();
        let values = params![
            session,
            step,
            id,
            tool,
            command,
            cwd,
            turn,
            thread,
            prompt,
            task,
            hook_at,
            transcript_at,
            before,
            after
        ];
        let key = CallKey(self.insert(sql, values)?);
        call.accesses.iter().try_for_each(|(access, blob)| self.add_access(key, access, *blob))?;
        call.tests.iter().try_for_each(|run| self.add_test_run(key, run))?;
        call.unresolved.iter().try_for_each(|unresolved| self.add_unresolved(key, unresolved))
    }

    /// The time, the tokens and the model of each request, oldest first.
    pub fn requests(&self, session: &SessionId) -> Result<Vec<(Timestamp, Tokens, Option<String>)>> {
        let sql = format!(
            "SELECT at, input, output, cached, model FROM requests WHERE session = {SESSION} ORDER BY at, id"
        );
        self.all(&sql, [session], |row| {
            let count = |column| row.get::<_, i64>(column).map(i64::unsigned_abs);
            Ok((row.get(0)?, Tokens { input: count(1)?, output: count(2)?, cached: count(3)? }, row.get(4)?))
        })
    }

    /// Oldest first.
    pub fn latest_searches<T: DeserializeOwned>(
        &self,
        session: &SessionId,
        most: usize,
    ) -> Result<Vec<(Timestamp, T)>> {
        let sql = format!(
            "SELECT at, result FROM searches WHERE session = {SESSION} ORDER BY key DESC LIMIT {most}"
        );
        let mut searches = self.all(&sql, [session], |row| Ok((row.get(0)?, row.get::<_, Json<T>>(1)?.0)))?;
        searches.reverse();
        Ok(searches)
    }
}
