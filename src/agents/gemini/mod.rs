//! Gemini CLI: a log of updates for each session, with its subagents' logs in a folder beside it.
//! Older versions wrote one JSON document. Both name the project only by a hash of its folder.

mod messages;
mod tools;

use std::ops::ControlFlow::Break;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::agent::expected_session;
use super::install::{Form, HookProgram, HookSetup, Layout};
use super::shared::stream::{self, Parser, Sink};
use super::shared::tools::{items, text};
use super::shared::{document, folders, jsonl, payload};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
use crate::model::{HookEvent, HookKind, Timestamp, path};
use messages::Messages;

/// Its events, each with Claude Code's name for it.
const EVENTS: [(&str, &str); 6] = [
    ("SessionStart", "SessionStart"),
    ("BeforeAgent", "UserPromptSubmit"),
    ("BeforeTool", "PreToolUse"),
    ("AfterTool", "PostToolUse"),
    ("AfterAgent", "Stop"),
    ("SessionEnd", "SessionEnd"),
];

pub struct Gemini;

impl Agent for Gemini {
    fn name(&self) -> AgentName {
        AgentName::Gemini
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let root = if let Wanted::Project(root) = wanted { root.to_str() } else { None };
        let mut found = Vec::new();
        for project in catalog.subfolders(self.name(), &folder(home).join("tmp"), |_| true) {
            let is_root = root.is_some_and(|root| hash(root) == folders::name(&project));
            let named = recorded_root(&project).zip(root);
            if named.is_some_and(|(folder, root)| path::below(&folder, root).is_none()) {
                continue;
            }
            let files =
                catalog.files(self.name(), &project.join("chats"), 1, |name| name.starts_with("session-"));
            let sessions = files.iter().filter_map(|file| expected_session(self, catalog, file));
            if is_root {
                found.extend(sessions.map(|session| Transcript { cwd: root.map(str::to_owned), ..session }));
            } else {
                found.extend(sessions.filter(|session| wanted.allows(session)));
            }
        }
        found
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let opening = document::opening(path)?;
        if !opening.starts_with('{') || !document::has_keys(&opening, &["sessionId", "projectHash"]) {
            return Ok(Vec::new());
        }
        let header = match log_header(path)? {
            Some(header) => header,
            // Resuming a document copies it to a log, and leaves it.
            None if path.with_extension("jsonl").is_file() && path.with_extension("jsonl") != path => {
                return self.identify(&path.with_extension("jsonl"));
            }
            None if opening.lines().next().is_some_and(is_json) && opening.trim_end().contains('\n') => {
                return Ok(Vec::new());
            }
            None => document::json(path)?,
        };
        let (Some(id), Some(project_hash)) = (header["sessionId"].as_str(), header["projectHash"].as_str())
        else {
            return Ok(Vec::new());
        };
        let beside = folders::parent(path);
        if header["kind"] == "subagent"
            && let Some(parent) = parent_of(beside)
        {
            return Ok(vec![parent]);
        }
        Ok(vec![Transcript {
            cwd: recorded_root(folders::parent(beside)).or_else(|| hashed_folder(&opening, project_hash)),
            started: Timestamp::parse(text(&header["startTime"])).unwrap_or_default(),
            ..Transcript::new(AgentName::Gemini, id, path)
        }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let path = &transcript.path;
        if !jsonl::has_jsonl_extension(path) && log_header(path)?.is_none() {
            let (mut messages, mut out) = (Messages::new(None), Sink::default());
            items(&document::json(path)?["messages"])
                .iter()
                .for_each(|message| messages.take(message, &mut out));
            messages.count_waiting(&mut out);
            return document::reading(out, vec![path.clone()], cursor);
        }
        let own = !transcript.session.0.contains(['/', '.']);
        let children = folders::files(&path.with_file_name(&transcript.session.0), 2, |name| {
            own && name.ends_with(".jsonl")
        });
        let thread = |file: &PathBuf| Some(folders::name(file).trim_end_matches(".jsonl").to_owned());
        let children = children.into_iter().map(|file| (Messages::new(thread(&file)), file));
        let files = [(Messages::new(None), path.clone())].into_iter().chain(children);
        stream::read(files.map(|(parser, file)| (file, parser)).collect(), cursor)
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        Some(HookSetup {
            program: HookProgram::Generic(self.name()),
            user_path: folder(home).join("settings.json"),
            repo_path: ".gemini/settings.json",
            form: Form::Handlers(Layout::GroupedMillis, EVENTS.map(|(own, _)| own).into()),
            advice: vec![
                "A Gemini CLI session that is already open is recorded once you restart or resume it.",
            ],
            repo_advice: "Gemini CLI runs a project's hooks only in a folder that you trust.",
        })
    }

    fn hook_event(&self, given: &Value) -> Option<HookEvent> {
        let (_, name) = EVENTS.into_iter().find(|(own, _)| given["hook_event_name"] == *own)?;
        let mut event = payload::named_event(name, given, tools::action, tools::end_from_hook)?;
        match &mut event.kind {
            HookKind::CallStarted(call) | HookKind::CallEnded(call) => {
                call.cwd = path::join(&call.cwd, &tools::folder(&call.tool, &given["tool_input"]));
            }
            // On a resume, it names a file that is never written.
            HookKind::SessionStarted => event.transcript = None,
            _ => {}
        }
        Some(event)
    }
}

fn is_json(line: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok()
}

/// `None` for a document, which has its messages in it.
fn log_header(path: &Path) -> Result<Option<Value>> {
    let is_header = |header: &Value| header["projectHash"].is_string() && header["messages"].is_null();
    jsonl::head(path, 3, |line| Break(serde_json::from_str(line).ok().filter(is_header)))
}

/// The session whose subagents are kept in `folder`.
fn parent_of(folder: &Path) -> Option<Transcript> {
    let id = folders::name(folder);
    let suffix = format!("{}.jsonl", id.get(..8)?);
    let files = folders::files(folders::parent(folder), 1, |name| name.ends_with(&suffix));
    files
        .iter()
        .flat_map(|file| Gemini.identify(file).unwrap_or_default())
        .find(|found| found.session.0 == id)
}

fn recorded_root(project: &Path) -> Option<String> {
    Some(std::fs::read_to_string(project.join(".project_root")).ok()?.trim().to_owned())
}

/// The folder with this hash, among those above the paths that the session begins by naming.
fn hashed_folder(opening: &str, wanted: &str) -> Option<String> {
    let named =
        opening.split(['"', '\\']).filter_map(|piece| Some(format!("{}/", &piece[piece.find('/')?..])));
    let named: Vec<String> = named.filter(|path| path.len() < 300).take(300).collect();
    let folders: std::collections::BTreeSet<&str> =
        named.iter().flat_map(|file| path::ancestors(file)).collect();
    folders.into_iter().find(|folder| hash(folder) == wanted).map(str::to_owned)
}

fn hash(folder: &str) -> String {
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
    hasher.update(folder.as_bytes());
    hasher.try_finalize().map(|id| id.to_string()).unwrap_or_default()
}

pub(super) fn folder(home: &Path) -> std::path::PathBuf {
    folders::from_environment("GEMINI_CLI_HOME", home).unwrap_or_else(|| home.to_owned()).join(".gemini")
}
