//! An event is what one call showed or wrote of one file. Its lines are numbered as the file was then.

use std::sync::Arc;

use crate::model::{AccessKind, BlobId, Confidence, LineSet, RelPath, SessionId, Timestamp, TreeId};

/// A prompt is repeated for every line that was read under it, so only its start is kept.
pub(super) const MAX_TASK_LABEL: usize = 240;

/// The call behind an event.
#[derive(Clone, Debug, Default)]
pub struct EventCall {
    pub session: Option<SessionId>,
    pub agent: String,
    /// Absent for an event that another tool recorded.
    pub step: Option<u32>,
    /// For such an event, the project's files at that time, as far as they are known.
    pub tree: Option<TreeId>,
    pub at: Timestamp,
    /// How it came to be recorded.
    pub source: Arc<str>,
    pub turn: Option<String>,
    pub tool_use_id: Option<String>,
    pub tool: Option<String>,
    pub command: Option<String>,
    pub cwd: Option<Arc<str>>,
    pub subagent: Option<String>,
    /// The user's prompt, then the subagent's.
    pub task_path: Arc<[String]>,
    /// Another session holds the same call, as a fork and its parent do.
    pub is_copy: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    pub(super) origin: usize,
    pub path: Option<RelPath>,
    pub detail: EventDetail,
}

#[derive(Clone, Debug)]
pub enum EventDetail {
    /// It has at least one span, and all its spans are of one `EventKind`.
    Lines {
        blob: BlobId,
        spans: Vec<Span>,
    },
    Unknown {
        reason: String,
    },
}

#[derive(Clone, Debug)]
pub struct Span {
    pub kind: AccessKind,
    pub confidence: Confidence,
    /// How much attention the lines are taken to have had.
    pub weight: f64,
    pub lines: LineSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventKind {
    Read,
    Search,
    Write,
    Unknown,
}

impl From<AccessKind> for EventKind {
    fn from(kind: AccessKind) -> Self {
        match kind {
            AccessKind::Read => Self::Read,
            AccessKind::SearchHit | AccessKind::SearchContext => Self::Search,
            AccessKind::Written => Self::Write,
        }
    }
}

impl Event {
    pub fn spans(&self) -> &[Span] {
        if let EventDetail::Lines { spans, .. } = &self.detail { spans } else { &[] }
    }

    pub fn kind(&self) -> EventKind {
        self.spans().first().map_or(EventKind::Unknown, |span| span.kind.into())
    }

    /// The confidence of its least certain span.
    pub fn confidence(&self) -> Confidence {
        self.spans().iter().map(|span| span.confidence).min().unwrap_or(Confidence::Unknown)
    }

    pub fn blob(&self) -> Option<BlobId> {
        if let EventDetail::Lines { blob, .. } = self.detail { Some(blob) } else { None }
    }

    /// The index of its call in the log.
    pub fn origin_index(&self) -> usize {
        self.origin
    }
}
