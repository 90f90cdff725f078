//! What each agent's module provides.

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::batch::ParsedBatch;
use super::catalog::Catalog;
use super::install::HookSetup;
use super::name::AgentName;
use super::transcript::{Transcript, Wanted};
use crate::model::HookEvent;

pub trait Agent: Sync {
    fn name(&self) -> AgentName;

    /// The sessions that the agent keeps on this machine and that `wanted` may mean, found as
    /// cheaply as its layout allows. Subagents are part of their parent's session.
    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript>;

    /// The sessions in a file, judged by its content; none when it is not this agent's format.
    fn identify(&self, path: &Path) -> Result<Vec<Transcript>>;

    /// What the session and its subagents did since `cursor`, which an earlier reading gave.
    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch>;

    /// Separate sessions that carry this one on, which a backfill of it also brings in.
    fn related(&self, _transcript: &Transcript) -> Vec<Transcript> {
        Vec::new()
    }

    /// What the format does not keep, which a backfill tells the user.
    fn caveat(&self) -> Option<&'static str> {
        None
    }

    /// The format's times are local or guessed, so they can differ between readings. Its calls are
    /// known again by their ids alone, which are then unique in the session.
    fn has_loose_times(&self) -> bool {
        false
    }

    /// The name that the agent's hooks give to a tool of its transcripts.
    fn tool_in_hooks<'a>(&self, tool: &'a str) -> &'a str {
        tool
    }

    /// How to go on with the session's conversation from just after the call with this id, as a new
    /// session. `None` if the agent cannot fork a conversation.
    fn resume(&self, _transcript: &Transcript, _call: Option<&str>) -> Result<Option<Resume>> {
        Ok(None)
    }

    /// `None` for an agent that we do not record live.
    fn hook_setup(&self, _home: &Path) -> Option<HookSetup> {
        None
    }

    /// `None` for a payload that there is no need to record.
    fn hook_event(&self, _payload: &Value) -> Option<HookEvent> {
        None
    }
}

/// A command that starts an agent on a copy of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Resume {
    pub command: String,
    /// How to use it, or what the user must still do to reach the step.
    pub advice: &'static str,
}

impl Resume {
    pub(super) fn new<'a>(words: impl IntoIterator<Item = &'a str>, advice: &'static str) -> Self {
        Self { command: shell_words::join(words), advice }
    }
}

/// The wanted sessions in those of `files` that exist.
pub(super) fn sessions_in(
    agent: &dyn Agent,
    catalog: &Catalog,
    files: impl IntoIterator<Item = PathBuf>,
    wanted: Wanted<'_>,
) -> Vec<Transcript> {
    let sessions =
        files.into_iter().flat_map(|file| catalog.sessions(agent.name(), &file, || agent.identify(&file)));
    sessions.filter(|session| wanted.allows(session)).collect()
}

/// The session in a file where the agent keeps nothing but sessions. One that holds none, although it
/// has content, is in a layout that we do not know, and is reported.
pub(super) fn expected_session(agent: &dyn Agent, catalog: &Catalog, file: &Path) -> Option<Transcript> {
    let look = || {
        let found = agent.identify(file)?;
        if found.is_empty() { Catalog::not_understood(file) } else { Ok(found) }
    };
    catalog.sessions(agent.name(), file, look).pop()
}
