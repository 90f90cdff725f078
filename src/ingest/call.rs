//! A call from a transcript, with what has been worked out about it.

use crate::hook::Writes;
use crate::model::{Call, Timestamp};
use crate::store::{NewCall, PromptKey, States};

#[derive(Clone)]
pub struct TranscriptCall {
    pub call: Call,
    /// When it ended.
    pub at: Timestamp,
    pub writes: Writes,
    /// Its label, redacted.
    pub command: String,
    pub thread: Option<String>,
    /// The index of its session among those being imported.
    pub session: usize,
    /// The index of the folder that it worked in, among its session's.
    pub folder: usize,
    /// The user has spoken since the session's call before.
    pub begins_turn: bool,
    /// When the work that it left running ended, or is taken to have ended.
    pub runs_until: Option<Timestamp>,
    /// For a session's first call, the commit that the transcript says was checked out.
    pub commit: Option<String>,
    /// These two are set once the prompts are stored.
    pub prompt: Option<PromptKey>,
    pub task: Option<PromptKey>,
}

impl TranscriptCall {
    pub fn to_store(&self, states: Option<States>) -> NewCall<'_> {
        NewCall {
            call: &self.call,
            command: &self.command,
            thread: self.thread.as_deref(),
            prompt: self.prompt,
            task: self.task,
            hook_at: None,
            transcript_at: Some(self.at),
            is_copy: false,
            states,
        }
    }
}
