//! One line of `events.jsonl`, ours or another tool's. Readers of the format ignore keys that they
//! do not know, and reject any other kind, confidence or version.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::MAX_TASK_LABEL;
use super::{Event, EventCall, EventDetail, EventKind, Span, weight};
use crate::model::text::{brief, digest};
use crate::model::{AccessKind, BlobId, Confidence, LineSet, SCHEMA_VERSION, SessionId, Timestamp, TreeId};

/// In the storage folder.
pub const EVENTS_FILE: &str = "events.jsonl";
pub(super) const IMPORT_SOURCE: &str = "agent-coverage-import";
/// No id this long is given to two calls.
const UNIQUE_ID_LENGTH: usize = 20;

/// Fields stand in alphabetical order, which the format promises.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EventLine {
    pub agent: String,
    /// The git id of the content that `ranges` are numbered in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub blob: Option<BlobId>,
    pub command: Option<String>,
    pub confidence: Confidence,
    pub cwd: Option<String>,
    pub event_id: String,
    pub file: Option<String>,
    pub kind: LineKind,
    pub ranges: Vec<WeightedRange>,
    pub reason: Option<String>,
    pub repo_root: Option<String>,
    pub schema_version: u32,
    pub session_id: Option<SessionId>,
    pub source: String,
    pub task_path: Vec<String>,
    /// ISO 8601.
    pub timestamp: String,
    pub tool_name: Option<String>,
    pub tool_use_id: Option<String>,
    pub turn_id: Option<String>,
    pub weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Read,
    SearchSeen,
    Unknown,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WeightedRange {
    pub confidence: Option<Confidence>,
    pub end: u32,
    pub start: u32,
    /// In a search, under 0.35 means context.
    pub weight: Option<f64>,
}

impl Default for EventLine {
    fn default() -> Self {
        Self {
            agent: "codex".into(),
            blob: None,
            command: None,
            confidence: Confidence::Exact,
            cwd: None,
            event_id: String::new(),
            file: None,
            kind: LineKind::Read,
            ranges: Vec::new(),
            reason: None,
            repo_root: None,
            schema_version: SCHEMA_VERSION,
            session_id: None,
            source: "manual".into(),
            task_path: Vec::new(),
            timestamp: String::new(),
            tool_name: None,
            tool_use_id: None,
            turn_id: None,
            weight: 1.0,
        }
    }
}

impl EventLine {
    /// `None` for a write, which the format has no kind for.
    pub fn of(event: &Event, origin: &EventCall, root: &Path) -> Option<Self> {
        let mut ranges = Vec::new();
        for span in event.spans() {
            let (confidence, weight) = (Some(span.confidence), Some(span.weight));
            let weighted = |start, end| WeightedRange { confidence, end, start, weight };
            ranges.extend(span.lines.ranges().iter().map(|range| weighted(range.start, range.end)));
        }
        ranges.sort_by_key(|range| range.start);
        Some(Self {
            kind: match event.kind() {
                EventKind::Read => LineKind::Read,
                EventKind::Search => LineKind::SearchSeen,
                EventKind::Unknown => LineKind::Unknown,
                EventKind::Write => return None,
            },
            agent: origin.agent.clone(),
            blob: event.blob(),
            command: origin.command.clone(),
            confidence: event.confidence(),
            cwd: origin.cwd.as_deref().map(String::from),
            event_id: event.id.clone(),
            file: event.path.as_ref().map(ToString::to_string),
            ranges,
            reason: if let EventDetail::Unknown { reason } = &event.detail {
                Some(reason.clone())
            } else {
                None
            },
            repo_root: Some(root.to_string_lossy().into()),
            schema_version: SCHEMA_VERSION,
            session_id: origin.session.clone(),
            source: origin.source.to_string(),
            task_path: origin.task_path.to_vec(),
            timestamp: origin.at.to_string(),
            tool_name: origin.tool.clone(),
            tool_use_id: origin.tool_use_id.clone(),
            turn_id: origin.turn.clone(),
            weight: event.spans().iter().map(|span| span.weight).fold(0.0, f64::max),
        })
    }

    /// A time without a zone is in UTC.
    pub(super) fn time(&self) -> Timestamp {
        ["", "Z"]
            .iter()
            .find_map(|zone| Timestamp::parse(&[&self.timestamp, *zone].concat()))
            .unwrap_or_default()
    }

    /// A hash that stays the same when the event is imported again, although its id and time may not.
    pub(super) fn identity(&self) -> Result<String> {
        let ranges: Vec<_> = self.ranges.iter().map(|range| (range.start, range.end)).collect();
        digest(&if self.source == IMPORT_SOURCE {
            serde_json::to_vec(&(&self.file, ranges, &self.command, &self.task_path, &self.reason))?
        } else {
            serde_json::to_vec(&(&self.file, ranges, &self.event_id, &self.timestamp))?
        })
    }

    /// Whether this is about `call`, whose id it has. Some models number their calls, and other
    /// tools may know a session by another name.
    pub(super) fn may_describe(&self, call: &EventCall) -> bool {
        let sessions = self.session_id.as_ref().zip(call.session.as_ref());
        sessions.is_some_and(|(theirs, ours)| theirs.0.contains(&ours.0))
            || call.tool_use_id.as_ref().is_some_and(|id| id.len() >= UNIQUE_ID_LENGTH)
    }

    /// `blob` is the content that the ranges are taken to be numbered in.
    pub(super) fn detail(&self, blob: Option<BlobId>) -> EventDetail {
        let span = |range: &WeightedRange| {
            let weight = range.weight.unwrap_or(self.weight).max(0.0);
            let kind = match self.kind {
                LineKind::Read => AccessKind::Read,
                LineKind::SearchSeen if weight < weight::SEARCH_HIT => AccessKind::SearchContext,
                LineKind::SearchSeen => AccessKind::SearchHit,
                LineKind::Unknown => return None,
            };
            let confidence = range.confidence.unwrap_or(self.confidence).min(self.confidence);
            let lines = LineSet::span(range.start.max(1), range.end);
            (!lines.is_empty()).then_some(Span { kind, confidence, weight, lines })
        };
        let spans: Vec<_> = self.ranges.iter().filter_map(span).collect();
        let reason = match blob {
            Some(blob) if !spans.is_empty() => return EventDetail::Lines { blob, spans },
            _ if spans.is_empty() => "the event names no lines",
            _ => "the file, as it was read, is not known to the project",
        };
        EventDetail::Unknown { reason: self.reason.clone().unwrap_or_else(|| reason.into()) }
    }

    pub(super) fn into_origin(self, tree: TreeId) -> EventCall {
        EventCall {
            at: self.time(),
            session: self.session_id,
            agent: self.agent,
            tree: Some(tree),
            source: self.source.into(),
            turn: self.turn_id,
            tool_use_id: self.tool_use_id,
            tool: self.tool_name,
            command: self.command,
            task_path: self.task_path.iter().map(|label| brief(label, MAX_TASK_LABEL).into()).collect(),
            ..EventCall::default()
        }
    }
}
