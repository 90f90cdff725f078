//! Sessions and their steps, as stored and as printed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RelPath, Timestamp, Tokens, TreeId, WorktreeId};

/// The `schema_version` of every JSON result.
pub const SCHEMA_VERSION: u32 = 1;

/// The agent's own id for a session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SessionId(pub String);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Stays the same when steps are renumbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct StepId(pub i64);

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Session {
    pub id: SessionId,
    pub agent: String,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// The number of the last step.
    pub steps: u32,
    /// How many steps changed files.
    pub changing_steps: u32,
    /// Subagents included, each request once.
    pub tokens: Tokens,
    /// The first prompt.
    pub prompt: Option<String>,
    /// Transcript records that could not be read.
    pub skipped_records: u64,
    pub source: Source,
    /// The session whose conversation this one began with.
    pub forked_from: Option<SessionId>,
    /// The models that answered its requests, where the transcript names them.
    pub models: Vec<String>,
}

impl Session {
    /// Whether it changed files of this project.
    pub fn worked_here(&self) -> bool {
        self.changing_steps > 0 && self.source != Source::ImportedForeign
    }
}

/// How a session came to be in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Recorded,
    /// From the bundle that this project's files were laid out from.
    #[serde(rename = "unpacked")]
    ImportedOwn,
    /// From a bundle of other files than this project's. It counts only where it is named.
    #[serde(rename = "guest")]
    ImportedForeign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub id: StepId,
    pub session: SessionId,
    /// Step 0 is the start.
    pub number: u32,
    pub kind: StepKind,
    pub at: Timestamp,
    /// A snapshot's message, else a short label.
    pub summary: String,
    pub tool: Option<String>,
    pub tool_use_id: Option<String>,
    /// The subagent that made the call.
    pub subagent: Option<String>,
    /// The prompt that the agent was working on, cut to 2,000 columns.
    pub prompt: Option<std::sync::Arc<str>>,
    /// The files that the step changed.
    pub files: Vec<RelPath>,
    /// How well the files after the step are known.
    pub state: StateQuality,
    /// The files after the step, as a tree in the snapshot store. Absent when the project is too large.
    #[schemars(with = "Option<String>")]
    pub tree: Option<TreeId>,
    /// The files just before the step, on its worktree's timeline.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub before: Option<TreeId>,
    /// The worktree whose files these are.
    #[serde(default)]
    pub worktree: WorktreeId,
}

impl Step {
    pub const PROMPT_COLUMNS: usize = 2000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Start,
    Call,
    Snapshot,
    Wrap,
    /// A `fork` or a `revert`, or the undoing of one.
    Rewind,
    /// A change that no recorded call made: a person's, or an editor's.
    Outside,
    /// The session catches up with other sessions' changes, or moves to another worktree. It changes
    /// no file itself.
    OtherSession,
}

impl StepKind {
    /// Whether the step stands for the time between a session's own actions.
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Start | Self::Outside | Self::OtherSession)
    }
}

/// What made a step's change to one file. Only a `Guess` is in doubt, whatever the quality of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The call spelled the change out: an edit tool, a patch or a here-document. This includes what
    /// a formatter hook then did to the file.
    Edit,
    /// A command that can write the file made it.
    Command,
    /// No call can have made it.
    Outside,
    /// It could belong to several steps, and this one is the likeliest.
    Guess,
}

/// Ordered from least to most sure. A verdict is no surer than its states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateQuality {
    /// A change is known to be missing from it.
    Unknown,
    /// Rebuilt, with a change whose content or place is a guess.
    Inferred,
    /// Rebuilt from edits that all applied exactly.
    Replayed,
    /// Read from the disk at the time.
    Captured,
}

impl fmt::Display for StateQuality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unknown => "unknown",
            Self::Inferred => "inferred",
            Self::Replayed => "replayed",
            Self::Captured => "captured",
        })
    }
}
