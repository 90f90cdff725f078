//! GitHub Copilot CLI: one file of events for each session, with its subagents' events among them.

mod events;
mod tools;

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::agent::expected_session;
use super::install::{EVENTS, Form, HookProgram, HookSetup, Layout};
use super::shared::tools::{string, text};
use super::shared::{folders, jsonl, payload, stream};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
use crate::model::{HookEvent, HookKind, Timestamp};

const FILE: &str = "events.jsonl";

pub struct Copilot;

/// Whether a payload that reached Claude Code's hook is Copilot's. Claude Code's own have no time,
/// and always name a transcript.
pub fn sent(payload: &Value) -> bool {
    payload["timestamp"].is_string()
        && payload["transcript_path"].as_str().is_none_or(|path| path.ends_with(FILE))
}

impl Agent for Copilot {
    fn name(&self) -> AgentName {
        AgentName::Copilot
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let state = folder(home).join("session-state");
        let sessions = catalog.subfolders(self.name(), &state, |name| wanted.allows_name(name));
        // Early versions kept each session in a file named for it.
        let older = catalog
            .files(self.name(), &state, 1, |name| name.ends_with(".jsonl") && wanted.allows_name(name));
        let files = sessions.into_iter().map(|session| session.join(FILE)).chain(older);
        let found = files.filter_map(|file| expected_session(self, catalog, &file));
        found.filter(|session| wanted.allows(session)).collect()
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let first = jsonl::head(path, 3, |line| match serde_json::from_str::<Value>(line) {
            Ok(event) => Break((event["type"] == "session.start").then_some(event)),
            Err(_) => Continue(()),
        })?;
        let start = first.as_ref().map_or(&Value::Null, |event| &event["data"]);
        let Some(id) = start["sessionId"].as_str() else { return Ok(Vec::new()) };
        let owned = |key: &str| start["context"][key].as_str().map(str::to_owned);
        Ok(vec![Transcript {
            cwd: owned("cwd"),
            commit: owned("headCommit"),
            started: Timestamp::parse(text(&start["startTime"])).unwrap_or_default(),
            ..Transcript::new(self.name(), id, path)
        }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        stream::read(vec![(transcript.path.clone(), events::Events::default())], cursor)
    }

    fn tool_in_hooks<'a>(&self, tool: &'a str) -> &'a str {
        tools::in_hooks(tool)
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        let events = EVENTS.into_iter().chain(["PostToolUseFailure"]).collect();
        Some(HookSetup {
            program: HookProgram::Generic(self.name()),
            user_path: folder(home).join("hooks/agentcov.json"),
            repo_path: ".github/hooks/agentcov.json",
            form: Form::Handlers(Layout::Flat { command: "bash", timeout: "timeoutSec" }, events),
            advice: vec![
                "A Copilot CLI session that is already open is recorded once you restart or resume it.",
            ],
            repo_advice: "Copilot CLI runs a project's hooks only in a folder that you trust.",
        })
    }

    fn hook_event(&self, given: &Value) -> Option<HookEvent> {
        let action = |tool: &str, input: &Value| tools::action(tools::own_name(tool, input), input);
        let mut event = payload::event(given, action, |call, response| {
            tools::end(call, string(response, &["text_result_for_llm"]).unwrap_or(text(response)));
        })?;
        if let HookKind::CallStarted(call) | HookKind::CallEnded(call) = &mut event.kind {
            call.tool = tools::own_name(&call.tool, &given["tool_input"]).to_owned();
        }
        // A subagent's payload has its own id for the session's.
        if let Some(parent) = given["parent_agent_id"].as_str() {
            parent.clone_into(&mut event.session);
        }
        Some(event)
    }
}

pub(super) fn folder(home: &Path) -> PathBuf {
    folders::from_environment("COPILOT_HOME", home).unwrap_or_else(|| home.join(".copilot"))
}
