//! The queries behind the pages: a little about every step of a session, or everything about one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::columns::Json;
use super::{PromptKey, Store};
use crate::model::text::{cut, cut_start, width};
use crate::model::{
    LineAccess, RelPath, SessionId, StateQuality, Step, StepId, StepKind, Timestamp, TreeId, WorktreeId,
};

/// The least that can be said of a step.
pub struct StepMark {
    pub at: Timestamp,
    pub changed_files: u32,
    pub prompt: Option<PromptKey>,
}

/// A step as a list shows it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StepRow {
    pub id: StepId,
    pub number: u32,
    pub kind: StepKind,
    pub at: Timestamp,
    pub summary: String,
    /// The summary with long paths cut at their start, where that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub state: StateQuality,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// The first few files that it changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<RelPath>,
    #[serde(skip)]
    pub tree: Option<TreeId>,
}

/// A step's own call.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StepCall {
    pub tool: String,
    pub command: String,
    pub prompt: Option<Arc<str>>,
    /// The subagent's own prompt.
    pub task: Option<Arc<str>>,
}

/// Reads each prompt once, and cuts it to the length that a step carries. A pasted log may be megabytes
/// long, and have thousands of steps under it.
pub(super) struct ShortPrompts<'a> {
    store: &'a Store,
    known: FxHashMap<PromptKey, Arc<str>>,
}

impl<'a> ShortPrompts<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, known: FxHashMap::default() }
    }

    pub fn get(&mut self, key: Option<PromptKey>) -> rusqlite::Result<Option<Arc<str>>> {
        let Some(key) = key else { return Ok(None) };
        if !self.known.contains_key(&key) {
            let mut query = self.store.0.prepare_cached("SELECT text FROM prompts WHERE key = ?")?;
            let text: String = query.query_row([key], |row| row.get(0))?;
            self.known.insert(key, cut(&text, Step::PROMPT_COLUMNS).into());
        }
        Ok(self.known.get(&key).cloned())
    }
}

/// `text` as a label in which each long path is cut to its last folders and its file name. `None` if it has none.
fn with_short_paths(text: &str) -> Option<String> {
    const PATH_COLUMNS: usize = 28;
    const LABEL_COLUMNS: usize = 100;
    let is_long_path = |word: &str| word.contains('/') && width(word) > PATH_COLUMNS;
    let words = text.split_whitespace().take(LABEL_COLUMNS);
    if !words.clone().any(is_long_path) {
        return None;
    }
    let words = words.map(|word| match word.rsplit_once('/') {
        Some((_, name)) => cut_start(word, PATH_COLUMNS.max(width(name) + 2)),
        None => word.into(),
    });
    Some(cut(&words.collect::<Vec<_>>().join(" "), LABEL_COLUMNS).into_owned())
}

impl Store {
    /// In order, from step 0.
    pub fn step_marks(&self, session: &SessionId) -> Result<Vec<StepMark>> {
        let sql = "
            SELECT at, (SELECT count(*) FROM changes WHERE step = t.id AND kind != 'start'),
                   (SELECT prompt FROM calls WHERE kind = 'call' AND step = t.id ORDER BY key LIMIT 1)
            FROM steps t WHERE session = (SELECT key FROM sessions WHERE id = ?) ORDER BY number";
        self.all(sql, [session], |row| {
            Ok(StepMark { at: row.get(0)?, changed_files: row.get(1)?, prompt: row.get(2)? })
        })
    }

    pub fn listed_steps(&self, session: &SessionId, numbers: Range<u32>) -> Result<Vec<StepRow>> {
        let sql = "
            SELECT id, number, kind, at, summary, state, tree,
                   (SELECT thread FROM calls WHERE kind = 'call' AND step = t.id ORDER BY key LIMIT 1),
                   (SELECT json_group_array(path) FROM (SELECT path FROM changes WHERE step = t.id AND kind != 'start' LIMIT 8)),
                   (SELECT command FROM calls WHERE summary LIKE '%…' AND kind = 'call' AND step = t.id ORDER BY key LIMIT 1),
                   worktree
            FROM steps t WHERE session = (SELECT key FROM sessions WHERE id = ?) AND number >= ? AND number < ?
            ORDER BY number";
        self.all(sql, (session, numbers.start, numbers.end), |row| {
            let (summary, command): (String, Option<String>) = (row.get(4)?, row.get(9)?);
            Ok(StepRow {
                label: with_short_paths(command.as_ref().unwrap_or(&summary)),
                id: row.get(0)?,
                number: row.get(1)?,
                kind: row.get(2)?,
                at: row.get(3)?,
                summary,
                state: row.get(5)?,
                // An export holds no source, so its files have only placeholders for lines.
                tree: if row.get::<_, WorktreeId>(10)?.is_exported() { None } else { row.get(6)? },
                subagent: row.get(7)?,
                files: row.get::<_, Json<_>>(8)?.0,
            })
        })
    }

    /// For each step from `from`, all that a filter can find it by: its call, its subagent and its files.
    pub fn step_texts(&self, session: &SessionId, from: u32) -> Result<Vec<String>> {
        let sql = "
            SELECT concat_ws(' ',
                coalesce((SELECT group_concat(concat_ws(' ', command, thread), ' ') FROM calls
                          WHERE kind = 'call' AND step = t.id), summary),
                (SELECT group_concat(path, ' ') FROM changes WHERE kind != 'start' AND step = t.id),
                (SELECT group_concat(DISTINCT path) FROM calls JOIN sightings ON call = calls.key
                 WHERE step = t.id AND sightings.kind = 'read' AND NOT instr(command, path)))
            FROM steps t WHERE session = (SELECT key FROM sessions WHERE id = ?) AND number >= ? ORDER BY number";
        self.all(sql, (session, from), |row| row.get(0))
    }

    /// The session's subagents in the order of their first calls, each with the prompt that it was given.
    pub fn subagents(&self, session: &SessionId) -> Result<Vec<(String, Option<PromptKey>)>> {
        let sql =
            "SELECT thread, min(task) FROM calls WHERE session = (SELECT key FROM sessions WHERE id = ?)
                   AND thread IS NOT NULL GROUP BY thread ORDER BY min(key)";
        self.all(sql, [session], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The number of the session's last fork or revert.
    pub fn last_rewind(&self, session: &SessionId) -> Result<Option<u32>> {
        let sql = "SELECT number FROM steps WHERE session = (SELECT key FROM sessions WHERE id = ?)
                   AND kind = 'rewind' ORDER BY number DESC LIMIT 1";
        self.first(sql, [session], |row| row.get(0))
    }

    pub fn prompt_text(&self, prompt: PromptKey) -> Result<Option<String>> {
        self.first("SELECT text FROM prompts WHERE key = ?", [prompt], |row| row.get(0))
    }

    pub fn call_of(&self, step: StepId) -> Result<Option<StepCall>> {
        let sql = "SELECT tool, command, prompt, task FROM calls WHERE step = ? ORDER BY key LIMIT 1";
        let mut prompts = ShortPrompts::new(self);
        self.first(sql, [step], |row| {
            let (prompt, task) = (prompts.get(row.get(2)?)?, prompts.get(row.get(3)?)?);
            Ok(StepCall { tool: row.get(0)?, command: row.get(1)?, prompt, task })
        })
    }

    /// What the step's calls showed the model.
    pub fn shown_by(&self, step: StepId) -> Result<Vec<LineAccess>> {
        let sql = "SELECT path, kind, confidence, lines FROM calls JOIN sightings ON call = calls.key
                   WHERE step = ? AND kind != 'written' ORDER BY sightings.key";
        self.all(sql, [step], |row| {
            Ok(LineAccess {
                path: row.get(0)?,
                kind: row.get(1)?,
                confidence: row.get(2)?,
                lines: row.get(3)?,
            })
        })
    }

    /// Each path that `wanted` accepts, with the trees before and after every step that changed it.
    pub fn trees_around_changes(&self, wanted: fn(&str) -> bool) -> Result<Vec<(RelPath, TreeId)>> {
        let paths: Vec<RelPath> = self.all("SELECT DISTINCT path FROM changes", [], |row| row.get(0))?;
        let sql = "WITH changed AS (SELECT tree_before, tree FROM changes JOIN steps ON id = step WHERE path = ?)
                   SELECT * FROM (SELECT tree FROM changed UNION SELECT tree_before FROM changed) WHERE tree NOT NULL";
        let mut found = Vec::new();
        for path in paths.iter().filter(|path| wanted(path.as_str())) {
            found.extend(self.all(sql, [path], |row| Ok((path.clone(), row.get(0)?)))?);
        }
        Ok(found)
    }

    /// The whole text of each prompt that is cut in `Step::prompt`, with the first step made under it.
    pub fn long_prompts(&self, session: &SessionId) -> Result<Vec<(u32, String)>> {
        let sql = "SELECT first, text FROM prompts JOIN (
                       SELECT prompt, min(number) AS first FROM calls JOIN steps t ON t.id = step
                       WHERE t.session = (SELECT key FROM sessions WHERE id = ?) GROUP BY prompt
                   ) ON key = prompt ORDER BY first";
        let mut prompts: Vec<(u32, String)> =
            self.all(sql, [session], |row| Ok((row.get(0)?, row.get(1)?)))?;
        prompts.retain(|(_, text)| matches!(cut(text, Step::PROMPT_COLUMNS), Cow::Owned(_)));
        Ok(prompts)
    }

    /// Differs once a session, step, prompt, read or search has been added, or a transcript read on.
    pub fn version(&self) -> Result<String> {
        let sql = "SELECT json_array(
            (SELECT count(*) FROM sessions), (SELECT max(id) FROM steps), (SELECT max(key) FROM prompts),
            (SELECT max(key) FROM sightings), (SELECT max(key) FROM unresolved), (SELECT max(key) FROM searches),
            (SELECT group_concat(files) FROM transcripts))";
        let facts: Option<String> = self.first(sql, [], |row| row.get(0))?;
        crate::model::text::digest(facts.unwrap_or_default().as_bytes())
    }
}
