//! One module for each agent: finding and reading its transcripts, reading its hook payloads, and
//! installing its hooks. Nothing after this module knows an agent's name.

mod claude;
mod codex;
pub mod install;
mod pi;
mod shared;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::model::{Activity, HookEvent, SessionId, Timestamp};
pub use shared::jsonl::mend_json;

pub trait Agent: Sync {
    /// As given to `--agent`.
    fn name(&self) -> &'static str;

    /// The sessions that the agent keeps on this machine and that `wanted` may mean, found as
    /// cheaply as its layout allows. Subagents are part of their parent's session.
    fn discover(&self, home: &Path, wanted: Wanted<'_>) -> Vec<Transcript>;

    /// The sessions in a file, judged by its content; none when it is not this agent's format.
    fn identify(&self, path: &Path) -> Result<Vec<Transcript>>;

    /// What the session and its subagents did since `cursor`, which an earlier reading gave.
    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<Reading>;

    /// Separate sessions that carry this one on, which a backfill of it also brings in.
    fn related(&self, _transcript: &Transcript) -> Vec<Transcript> {
        Vec::new()
    }

    /// `None` for an agent that we do not record live.
    fn hook_setup(&self, _home: &Path) -> Option<install::Setup> {
        None
    }

    /// `None` for a payload that there is no need to record.
    fn hook_event(&self, _payload: &Value) -> Option<HookEvent> {
        None
    }
}

/// Narrows a search for transcripts. The caller makes the final choice.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// Sessions whose id begins with this.
    Id(&'a str),
    /// Sessions that began in this folder or below it.
    Project(&'a Path),
}

/// Where one session is kept, and what its first records say.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    pub agent: &'static str,
    pub session: SessionId,
    pub path: PathBuf,
    /// The folder in which the session began, on the machine where it ran.
    pub cwd: Option<String>,
    pub started: Timestamp,
    /// The commit checked out then, in formats that name it.
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// In the order in which things happened, with calls placed where they ended. It may repeat
    /// activity from the reading before, unchanged; every call has an id.
    pub activity: Vec<Activity>,
    /// Where to go on from. It is stored, so it holds no prompt, tool input or output.
    pub cursor: String,
    /// Reading stopped early to bound memory: read again from `cursor`.
    pub more: bool,
    /// The files read. While none of them changes, there is nothing new to read.
    pub files: Vec<PathBuf>,
    /// How many records were passed over, by reason; each is counted in one reading only.
    pub skipped: BTreeMap<String, u64>,
    /// How many records were read with U+FFFD in place of invalid text.
    pub mended: u64,
}

/// Every agent that we can read.
pub static AGENTS: &[&dyn Agent] = &[&codex::Codex, &claude::Claude, &pi::Pi];

pub fn named(name: &str) -> Option<&'static dyn Agent> {
    AGENTS.iter().copied().find(|agent| agent.name() == name)
}
