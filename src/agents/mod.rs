//! One module for each agent: finding and reading its transcripts, reading its hook payloads, and
//! installing its hooks. Nothing after this module knows an agent's name.

mod aider;
mod antigravity;
mod catalog;
mod claude;
mod cline;
mod codex;
mod cursor;
mod gemini;
pub mod install;
mod opencode;
mod openhands;
mod pi;
mod shared;
#[cfg(test)]
mod tests;
pub mod trajectory;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::model::{Activity, HookEvent, SessionId, Timestamp};
pub use catalog::Catalog;
pub use shared::folders::stamp;
pub use shared::jsonl::mend_json;

pub trait Agent: Sync {
    /// As given to `--agent`.
    fn name(&self) -> &'static str;

    /// The sessions that the agent keeps on this machine and that `wanted` may mean, found as
    /// cheaply as its layout allows. Subagents are part of their parent's session.
    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript>;

    /// The sessions in a file, judged by its content; none when it is not this agent's format.
    fn identify(&self, path: &Path) -> Result<Vec<Transcript>>;

    /// What the session and its subagents did since `cursor`, which an earlier reading gave.
    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<Reading>;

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
    /// Where the session begins, in a file that holds several one after another.
    pub offset: u64,
    /// When the session was last added to, where its file's time does not tell.
    pub updated: Option<Timestamp>,
    /// The session whose history this one began with.
    pub forked_from: Option<SessionId>,
}

impl Transcript {
    pub fn last_written(&self) -> Timestamp {
        self.updated.unwrap_or_else(|| shared::clock::modified(&self.path))
    }

    /// A session of which nothing more is known yet.
    fn new(agent: &dyn Agent, session: impl Into<String>, path: &Path) -> Self {
        Self {
            agent: agent.name(),
            session: SessionId(session.into()),
            path: path.to_owned(),
            cwd: None,
            started: Timestamp::default(),
            commit: None,
            offset: 0,
            updated: None,
            forked_from: None,
        }
    }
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
    /// How many records were not used, by reason. Every call, result, prompt and usage record is either
    /// in `activity` or counted here, in one reading only, unless its reason [`Self::is_provisional`].
    pub skipped: BTreeMap<String, u64>,
    /// How many records were read with U+FFFD in place of invalid text.
    pub mended: u64,
}

impl Reading {
    pub const UNFINISHED: &str = "unfinished last line";
    const NO_RESULT_YET: &str = "call with no result yet";
    const NO_CALL_YET: &str = "result with no call yet";
    const NO_CALL: &str = "result with no call";

    /// Whether records skipped for this reason may still be used, once more is written. Every
    /// reading counts those afresh.
    pub fn is_provisional(reason: &str) -> bool {
        [Self::UNFINISHED, Self::NO_RESULT_YET, Self::NO_CALL_YET].contains(&reason)
    }
}

/// Every agent that we can read.
pub static AGENTS: &[&dyn Agent] = &[
    &codex::Codex,
    &claude::Claude,
    &pi::Pi,
    &aider::Aider,
    &openhands::OpenHands,
    &cline::Cline,
    &antigravity::Antigravity,
    &gemini::Gemini,
    &cursor::Cursor,
    &opencode::OpenCode,
    &trajectory::Trajectories,
];

/// The event in a payload given to the hook of the agent `hooked`, and the agent that sent it.
///
/// It does not go through `AGENTS`, which would link every reader of transcripts into the hook
/// programs, and slow their start.
pub fn hook_event(hooked: &str, payload: &Value) -> Option<(&'static str, HookEvent)> {
    fn of(agent: impl Agent, payload: &Value) -> Option<(&'static str, HookEvent)> {
        Some((agent.name(), agent.hook_event(payload)?))
    }
    // Cursor also runs Claude Code's hooks.
    match if cursor::sent(payload) { "cursor" } else { hooked } {
        "codex" => of(codex::Codex, payload),
        "claude" => of(claude::Claude, payload),
        "pi" => of(pi::Pi, payload),
        "cursor" => of(cursor::Cursor, payload),
        _ => None,
    }
}

/// The agent that introduces itself to an MCP server by this name, such as `codex-mcp-client`.
pub fn behind_mcp_client(name: &str) -> Option<&'static dyn Agent> {
    // Claude Desktop, which keeps no transcripts.
    let name = Some(name.to_lowercase()).filter(|name| name != "claude-ai")?;
    named(name.split(|c: char| !c.is_alphanumeric()).next()?)
}

pub fn named(name: &str) -> Option<&'static dyn Agent> {
    AGENTS.iter().copied().find(|agent| agent.name() == name)
}
