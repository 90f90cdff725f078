//! One line of the inbox, parsed.

use crate::hook::inbox::{self, Captured};
use crate::model::{HookEvent, Timestamp, WorktreeId};

pub(super) struct HookRecord {
    pub at: Timestamp,
    pub agent: &'static str,
    pub event: HookEvent,
    pub worktree: WorktreeId,
    /// The worktree's folder when the hook ran.
    pub root: Option<String>,
    /// The same call also has a record for another worktree.
    pub is_extra: bool,
    pub captured: Option<Captured>,
}

impl HookRecord {
    /// Whether it is an earlier event again, told by a second hook. Calls with ids are also known
    /// again by those.
    pub fn repeats_one_of(&self, earlier: &[Self]) -> bool {
        /// The hooks of one event run together, so its copies are close.
        const NEARBY: usize = 32;
        self.event.sent_at.is_some()
            && earlier
                .iter()
                .rev()
                .take(NEARBY)
                .any(|other| other.worktree == self.worktree && other.event == self.event)
    }

    /// `None` for a line that a kill left unfinished.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let (record, payload) = inbox::parse(line)?;
        let (agent, mut event) = inbox::event_of(&record.agent, payload)?;
        if let Some(session) = record.session {
            event.session = session;
        }
        Some(Self {
            at: Timestamp(record.at),
            agent,
            event,
            worktree: record.worktree,
            root: record.root,
            is_extra: record.is_extra,
            captured: record.captured,
        })
    }
}
