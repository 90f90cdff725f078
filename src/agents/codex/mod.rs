//! Codex: a rollout file for each thread. A session is a top-level thread, the further files that
//! its rewinds began, and the threads of its subagents.

mod files;
mod javascript;
mod jobs;
mod patches;
mod record;
mod rollout;
mod script;
mod tools;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::install::{EVENTS, Form, HookProgram, HookSetup, Layout};
use super::shared::{folders, payload, stream};
use super::{Agent, AgentName, Catalog, ParsedBatch, Resume, Transcript, Wanted};
use crate::model::{HookEvent, HookKind};
use files::{Header, Rollouts};

pub struct Codex;

impl Agent for Codex {
    fn name(&self) -> AgentName {
        AgentName::Codex
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let rollouts = Rollouts::under(&folder(home), |folder, depth, keep| {
            catalog.files(self.name(), folder, depth, keep)
        });
        let named = rollouts.paths().filter(|path| wanted.allows_name(folders::name(path)));
        let top_level = named.flat_map(|path| {
            catalog.sessions(self.name(), path, || match Header::of(path)? {
                Some(Header { transcript, parent: None }) => Ok(vec![transcript]),
                Some(_) => Ok(Vec::new()),
                None => Catalog::not_understood(path),
            })
        });
        let mut seen = std::collections::HashSet::new();
        top_level.filter(|found| wanted.allows(found) && seen.insert(found.session.clone())).collect()
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let header = Header::of(path)?;
        Ok(header.map(|header| Rollouts::around(path).top_of(header).transcript).into_iter().collect())
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let family = Rollouts::around(&transcript.path).family(transcript);
        let children = Vec::from_iter(family.iter().filter_map(|(_, thread)| thread.clone()));
        let parsers =
            family.into_iter().map(|(path, thread)| (path, rollout::Rollout::new(thread, children.clone())));
        stream::read(parsers.collect(), cursor)
    }

    fn resume(&self, transcript: &Transcript, _call: Option<&str>) -> Result<Option<Resume>> {
        let advice = "That is the whole conversation. Codex goes back only to a prompt: press Esc twice to choose one.";
        Ok(Some(Resume::new(["codex", "fork", &transcript.session.0], advice)))
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        Some(HookSetup {
            program: HookProgram::Own(self.name()),
            user_path: folder(home).join("hooks.json"),
            repo_path: ".codex/hooks.json",
            form: Form::Handlers(Layout::Grouped, EVENTS.into()),
            advice: vec![
                "Codex skips a hook until you trust it: start `codex`, type /hooks, and trust agentcov's.",
            ],
            repo_advice: "Codex runs a project's hooks only once you have trusted the project too.",
        })
    }

    fn hook_event(&self, payload: &Value) -> Option<HookEvent> {
        let mut event = payload::event(payload, tools::action, tools::end_from_hook)?;
        // A subagent's payload names its own rollout.
        event.transcript.take_if(|_| event.thread.is_some());
        // A patch sent through the shell fires hooks under a fresh id, and is recorded under the shell's.
        if let HookKind::CallStarted(call) | HookKind::CallEnded(call) = &mut event.kind
            && let ("apply_patch", Some(parent)) = (&*call.tool, payload["parent_tool_use_id"].as_str())
        {
            call.id = Some(parent.to_owned());
        }
        Some(event)
    }
}

pub(super) fn folder(home: &Path) -> PathBuf {
    folders::from_environment("CODEX_HOME", home).unwrap_or_else(|| home.join(".codex"))
}
