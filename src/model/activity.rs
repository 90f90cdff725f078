//! What an agent did, in the one form that every agent's transcripts and hooks are turned into.
//!
//! Paths are text as the agent gave it: absolute, or relative to the call's `cwd`, on the machine
//! where it ran. Ingest maps them onto the project.

use std::ops::AddAssign;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FileEdit, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    /// For a call, when it ended. A fork's copy of an activity has the original's time.
    pub at: Timestamp,
    /// The subagent that did it; `None` for the main thread.
    pub thread: Option<String>,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// What a person asked for or, in a subagent's thread, the task it was given.
    Prompt(String),
    Call(Call),
    /// One request to the model. `request` is the same wherever the request is repeated, and
    /// differs between requests of any two sessions; the largest count of each kind is kept.
    Usage {
        request: String,
        tokens: Tokens,
        model: Option<String>,
    },
    /// The work that a call left running has ended; see [`Call::left_running`].
    JobEnded(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// The same in a hook's payload and in the transcript. Old hooks give none.
    pub id: Option<String>,
    /// The agent's own name for the tool.
    pub tool: String,
    pub turn: Option<String>,
    /// The folder in which the call began.
    pub cwd: String,
    pub started: Timestamp,
    pub action: Action,
    pub output: Output,
    /// The tool reported an error. A failed edit changed nothing; a failed command may have.
    pub failed: bool,
    /// Of a command, where the agent reports it.
    pub exit_code: Option<i64>,
    /// The call returned while its work went on, so it may write later too. Holds the id by which
    /// the session knows that job.
    pub left_running: Option<String>,
    /// The job that this call saw end.
    pub ended_job: Option<String>,
    /// What an earlier call did, when the output here is really that call's: it was saved to a file
    /// that is now being read, or it is being collected from a job. `cwd` is then the earlier call's.
    pub output_of: Option<Box<Action>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Action {
    /// A read tool, or an attachment. The range is what was asked for; the output decides.
    Read { paths: Vec<String>, first_line: Option<u32>, line_count: Option<u32> },
    /// A search of file contents under `paths`, or under the call's folder when there are none.
    Search { pattern: String, paths: Vec<String> },
    /// Shell text. An argument list is quoted back into text, without a `bash -lc` around it.
    Shell { command: String },
    /// Changes made by an edit tool, in order.
    Edit(Vec<FileEdit>),
    /// Known to neither show nor change a file: plans, listings, web searches, starting a subagent.
    #[default]
    Inert,
    /// A tool that we do not know, which may have shown or changed anything.
    Opaque,
}

/// The text that a call sent back to the model, without the agent's headers and footers. Markers of
/// truncation stay in it, since they separate lines that were not adjacent.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Output {
    /// Exactly what the model was sent.
    Seen(String),
    /// From a hook, and possibly more than the model was sent.
    Unconfirmed(String),
    /// The format keeps no output, or the call has not ended.
    #[default]
    NotRecorded,
}

impl Output {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Seen(text) | Self::Unconfirmed(text) => Some(text),
            Self::NotRecorded => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// Everything sent to the model, cached or not.
    pub input: u64,
    pub output: u64,
    /// The part of `input` that was read from a cache.
    pub cached: u64,
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cached = self.cached.saturating_add(other.cached);
    }
}

/// One hook payload.
#[derive(Clone, Debug, PartialEq)]
pub struct HookEvent {
    /// The top-level session, also when a subagent fired the hook.
    pub session: String,
    pub cwd: String,
    /// The top-level session's transcript, when the payload names it. It may not exist yet.
    pub transcript: Option<PathBuf>,
    pub thread: Option<String>,
    /// What the user asked for, and the subagent's task, where a call's own payload says so.
    pub task_path: [Option<String>; 2],
    /// The agent's own time for the event, where it gives one. Two equal events that have it are one
    /// event, which reached two of our hooks.
    pub sent_at: Option<String>,
    pub kind: HookKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HookKind {
    SessionStarted,
    Prompt(String),
    CallStarted(Call),
    /// Its `cwd` may be where the call ended; ingest prefers that of the matching start.
    CallEnded(Call),
    /// The work that a call left running has ended.
    JobEnded(String),
    /// The agent stopped to wait for the user, or the session ended.
    TurnEnded,
}
