//! Claude Code: a file of rows for each session, with its subagents' files below or beside it.

mod backups;
mod rows;
mod saved;
mod subagents;
mod tools;

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::install::{EVENTS, Form, HookProgram, HookSetup, Layout};
use super::shared::tools::items;
use super::shared::{folders, jsonl, payload, stream};
use super::transcript::by_starting_folder;
use super::{Agent, AgentName, Catalog, ParsedBatch, Resume, Transcript, Wanted};
use crate::model::{HookEvent, HookKind, SessionId, Timestamp};

/// A file with more rows than this of no known type, before its first message, is no transcript.
const MOST_STRANGE_ROWS: usize = 50;

pub struct Claude;

impl Agent for Claude {
    fn name(&self) -> AgentName {
        AgentName::Claude
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let keep =
            |name: &str| name.ends_with(".jsonl") && !is_subagent_file(name) && wanted.allows_name(name);
        let files = catalog.files(self.name(), &folder(home).join("projects"), 2, keep);
        let look = |path: &Path| match self.identify(path)? {
            // A session that never had a prompt holds only bookkeeping.
            found if found.is_empty() && has_unknown_rows(path)? => Catalog::not_understood(path),
            found => Ok(found),
        };
        by_starting_folder(&files, wanted, |path| catalog.sessions(self.name(), path, || look(path)).pop())
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let Some(first) = FirstRow::of(path)? else { return Ok(Vec::new()) };
        let stem = folders::name(path).trim_end_matches(".jsonl");
        if first.is_sidechain && stem != first.session_id && !first.session_id.contains('/') {
            let name = format!("{}.jsonl", first.session_id);
            let mut places = path.ancestors().skip(1).take(5).map(|folder| folder.join(&name));
            if let Some(parent) = places.find(|place| place.is_file()) {
                return self.identify(&parent);
            }
        }
        // A fork or an old resume may begin with rows that bear the id of the session they came from.
        let is_id = stem.len() == 36 && stem.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
        let id = if is_id { stem } else { &first.session_id };
        let copied_from = (id != first.session_id).then(|| first.session_id.clone());
        Ok(vec![Transcript {
            cwd: first.cwd,
            started: Timestamp::parse(&first.timestamp).unwrap_or_default(),
            forked_from: first.forked_from["sessionId"]
                .as_str()
                .map(str::to_owned)
                .or(copied_from)
                .map(SessionId),
            ..Transcript::new(AgentName::Claude, id, path)
        }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let subagents = subagent_files(transcript);
        let files = std::iter::once(&transcript.path).chain(&subagents);
        stream::read(
            files.map(|path| (path.clone(), rows::Rows::new(transcript, &subagents))).collect(),
            cursor,
        )
    }

    /// Version 1 resumes a session as a new one, which begins with a copy of its rows.
    fn related(&self, transcript: &Transcript) -> Vec<Transcript> {
        let origin = |path: &Path| {
            let first = FirstRow::of(path).ok()??;
            if first.version?.starts_with("1.") { first.uuid } else { None }
        };
        let Some(own) = origin(&transcript.path) else { return Vec::new() };
        let beside = folders::files(folders::parent(&transcript.path), 1, |name| name.ends_with(".jsonl"));
        let resumes = beside.iter().filter(|path| origin(path).as_ref() == Some(&own));
        let resumes = resumes.filter_map(|path| self.identify(path).ok()?.pop());
        resumes.filter(|other| other.session != transcript.session).collect()
    }

    fn resume(&self, transcript: &Transcript, call: Option<&str>) -> Result<Option<Resume>> {
        let fork = ["claude", "--resume", &transcript.session.0, "--fork-session"];
        let row = call.map(|id| result_row(&transcript.path, id)).transpose()?.flatten();
        Ok(Some(match row {
            Some(row) => Resume::new(
                fork.into_iter().chain(["--resume-session-at", &row, "-p", "PROMPT"]),
                "Put your next prompt in place of PROMPT. Afterwards, `claude --continue` opens the new session.",
            ),
            None => Resume::new(
                fork,
                "That is the whole conversation: go back in it with /rewind, and restore only the conversation.",
            ),
        }))
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        // Before 2.1.101 an unknown event voids the whole settings file, and this one is recent.
        let too_old = last_version(home).is_some_and(|version| version < vec![2, 0, 76]);
        let failures = (!too_old).then_some("PostToolUseFailure");
        let upgrade =
            "This Claude Code is too old to report failed commands: install again after upgrading it.";
        let restart = "A Claude Code session that is already open is recorded once you restart or resume it.";
        Some(HookSetup {
            program: HookProgram::Own(self.name()),
            user_path: folder(home).join("settings.json"),
            repo_path: ".claude/settings.json",
            form: Form::Handlers(Layout::Grouped, EVENTS.into_iter().chain(failures).collect()),
            advice: too_old.then_some(upgrade).into_iter().chain([restart]).collect(),
            repo_advice: "Claude Code reads a project's settings when it is started in the project's root.",
        })
    }

    fn hook_event(&self, payload: &Value) -> Option<HookEvent> {
        let mut event = payload::event(payload, tools::action, |call, response| {
            tools::end_from_hook(call, &payload["tool_input"], response);
        })?;
        if let HookKind::Prompt(text) = &event.kind
            && rows::is_injected(text)
        {
            event.kind = HookKind::JobEnded(tools::ended_task(text)?.to_owned());
        }
        Some(event)
    }
}

pub(super) fn folder(home: &Path) -> PathBuf {
    folders::from_environment("CLAUDE_CONFIG_DIR", home).unwrap_or_else(|| home.join(".claude"))
}

/// The version that began the newest session, which tells without running anything.
fn last_version(home: &Path) -> Option<Vec<u32>> {
    let files = folders::files(&folder(home).join("projects"), 2, |name| name.ends_with(".jsonl"));
    let mut by_time: Vec<_> =
        files.iter().map(|path| (path.metadata().and_then(|found| found.modified()).ok(), path)).collect();
    by_time.sort();
    let version = by_time.iter().rev().find_map(|(_, path)| FirstRow::of(path).ok()??.version)?;
    Some(version.split('.').map_while(|number| number.parse().ok()).collect())
}

fn has_unknown_rows(path: &Path) -> Result<bool> {
    Ok(jsonl::head(path, MOST_STRANGE_ROWS, |text| {
        if rows::is_known(text) { Continue(()) } else { Break(Some(())) }
    })?
    .is_some())
}

/// The id of the row that holds the result of the call `id`.
fn result_row(path: &Path, id: &str) -> Result<Option<String>> {
    jsonl::head(path, usize::MAX, |text| {
        let row: Value =
            if text.contains(id) { serde_json::from_str(text).unwrap_or_default() } else { Value::Null };
        if items(&row["message"]["content"]).iter().any(|block| block["tool_use_id"] == id)
            && row["isSidechain"] != true
        {
            Break(row["uuid"].as_str().map(str::to_owned))
        } else {
            Continue(())
        }
    })
}

fn is_subagent_file(name: &str) -> bool {
    name.starts_with("agent-") && name.ends_with(".jsonl")
}

fn subagent_files(transcript: &Transcript) -> Vec<PathBuf> {
    let mut beside = folders::files(folders::parent(&transcript.path), 1, is_subagent_file);
    beside.retain(|path| {
        folders::name(path) != folders::name(&transcript.path)
            && matches!(FirstRow::of(path), Ok(Some(first)) if first.session_id == transcript.session.0)
    });
    // Requests made on the side, as for compaction, are kept like a subagent's.
    let keep = |name: &str| is_subagent_file(name) || name == "calls.jsonl.record";
    let below = folders::files(&transcript.path.with_extension("").join("subagents"), 3, keep);
    [beside, below].concat()
}

/// The first row of the conversation, after any bookkeeping.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstRow {
    r#type: String,
    session_id: String,
    cwd: Option<String>,
    uuid: Option<String>,
    version: Option<String>,
    #[serde(default)]
    timestamp: String,
    #[serde(default)]
    is_sidechain: bool,
    #[serde(default)]
    forked_from: Value,
    #[serde(rename = "message")]
    _message: HasContent,
}

/// Tells these rows from those of other agents that also have a `message`.
#[derive(Deserialize)]
struct HasContent {
    #[serde(rename = "content")]
    _content: serde::de::IgnoredAny,
}

impl FirstRow {
    fn of(path: &Path) -> Result<Option<Self>> {
        let mut strangers = 0;
        jsonl::head(path, 10_000, |text| match serde_json::from_str::<Self>(text) {
            Ok(row) if matches!(&*row.r#type, "user" | "assistant") => Break(Some(row)),
            _ => {
                strangers += usize::from(!rows::is_known(text));
                if strangers > MOST_STRANGE_ROWS { Break(None) } else { Continue(()) }
            }
        })
    }
}
