//! The record as events: what one call showed or wrote of one file, numbered as the file was then.

use std::cell::LazyCell;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{EventLine, weight};
use crate::model::text::brief;
use crate::model::{
    AccessKind, BlobId, Confidence, LineSet, RelPath, SessionId, StateQuality, Timestamp, TreeId,
};
use crate::store::{AccessRow, CallKey, CallRow, ForeignRow, PromptKey, Store, UnresolvedRow};

/// A prompt is repeated for every line that was read under it, so only its start is kept.
pub(super) const MAX_TASK_LABEL: usize = 240;

/// For each call the place of its origin, and how well the files after it are known.
type Calls = FxHashMap<CallKey, (usize, StateQuality)>;

/// The call behind an event.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub session: Option<SessionId>,
    pub agent: String,
    /// Absent when we did not witness the call.
    pub step: Option<u32>,
    /// For a call that we did not witness, the project's files then, as far as they are known.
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
    /// Another session holds the same call, as a fork and its origin do.
    pub is_copy: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    origin: usize,
    pub path: Option<RelPath>,
    pub finding: Finding,
}

#[derive(Clone, Debug)]
pub enum Finding {
    /// Never without a span, and all its spans are of one `EventKind`.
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
        if let Finding::Lines { spans, .. } = &self.finding { spans } else { &[] }
    }

    pub fn kind(&self) -> EventKind {
        self.spans().first().map_or(EventKind::Unknown, |span| span.kind.into())
    }

    /// That of its least sure span.
    pub fn confidence(&self) -> Confidence {
        self.spans().iter().map(|span| span.confidence).min().unwrap_or(Confidence::Unknown)
    }

    pub fn blob(&self) -> Option<BlobId> {
        if let Finding::Lines { blob, .. } = self.finding { Some(blob) } else { None }
    }

    /// The place of its origin in the log.
    pub fn origin_index(&self) -> usize {
        self.origin
    }
}

#[derive(Clone, Default)]
pub struct Log {
    pub origins: Vec<Origin>,
    /// Oldest first.
    pub events: Vec<Event>,
    /// Imported sessions that count only where a filter names them.
    pub(super) guests: Vec<SessionId>,
}

impl Log {
    pub fn load(store: &Store) -> Result<Self> {
        let mut log = Self::default();
        store.at_one_moment(|| {
            log.guests = store.guests()?;
            let calls = log.add_calls(store)?;
            log.add_findings(store, &calls)?;
            log.add_foreign(store)
        })?;
        log.events.sort_by_key(|event| (log.origins[event.origin].at, event.origin));
        Ok(log)
    }

    pub fn origin(&self, event: &Event) -> &Origin {
        &self.origins[event.origin]
    }

    fn add_calls(&mut self, store: &Store) -> Result<Calls> {
        let prompts = store.prompt_texts()?;
        let mut task_paths: FxHashMap<[Option<PromptKey>; 2], Arc<[String]>> = FxHashMap::default();
        let (mut places, mut shared) = (FxHashMap::default(), Shared::default());
        store.each_call(|call: CallRow| {
            let task_path = task_paths.entry([call.prompt, call.task]).or_insert_with_key(|keys| {
                let texts = keys.iter().flatten().filter_map(|key| prompts.get(key));
                texts.filter(|text| !text.is_empty()).map(|text| brief(text, MAX_TASK_LABEL).into()).collect()
            });
            let source = if call.by_hook {
                shared.text(&[&call.agent, "-post-tool-use"].concat())
            } else {
                shared.text("transcript-backfill")
            };
            places.insert(call.key, (self.origins.len(), call.state));
            self.origins.push(Origin {
                session: Some(call.session),
                agent: call.agent,
                step: Some(call.step),
                tree: None,
                at: call.at,
                source,
                turn: call.turn,
                tool_use_id: call.tool_use_id,
                tool: Some(call.tool),
                command: Some(call.command),
                cwd: Some(shared.text(&call.cwd)),
                subagent: call.thread,
                task_path: task_path.clone(),
                is_copy: call.is_copy,
            });
        })?;
        Ok(places)
    }

    fn add_findings(&mut self, store: &Store, calls: &Calls) -> Result<()> {
        let prefix = store.event_prefix()?;
        // The events of the call whose accesses are being read.
        let mut open: FxHashMap<(RelPath, BlobId, EventKind), usize> = FxHashMap::default();
        store.each_access(|AccessRow { key, call, blob, access }| {
            let Some(&(origin, state)) = calls.get(&call) else { return };
            if self.events.last().is_some_and(|last| last.origin != origin) {
                open.clear();
            }
            let command = self.origins[origin].command.as_deref().unwrap_or_default();
            let weight = weight::of(access.kind, command, &access.path);
            // What a step wrote is no surer than the change that it is taken to have made.
            let is_guess = access.kind == AccessKind::Written && state < StateQuality::Replayed;
            let confidence = if is_guess { Confidence::Inferred } else { access.confidence };
            let span = Span { kind: access.kind, confidence, weight, lines: access.lines };
            let place =
                *open.entry((access.path.clone(), blob, span.kind.into())).or_insert(self.events.len());
            match self.events.get_mut(place) {
                Some(Event { finding: Finding::Lines { spans, .. }, .. }) => spans.push(span),
                _ => self.events.push(Event {
                    id: format!("{prefix}0{key:015x}"),
                    origin,
                    path: Some(access.path),
                    finding: Finding::Lines { blob, spans: vec![span] },
                }),
            }
        })?;
        for UnresolvedRow { key, call, unresolved } in store.unresolved()? {
            self.events.extend(calls.get(&call).map(|&(origin, _)| Event {
                id: format!("{prefix}1{key:015x}"),
                origin,
                path: unresolved.path,
                finding: Finding::Unknown { reason: unresolved.reason },
            }));
        }
        Ok(())
    }

    /// A call that we witnessed too counts only as we saw it.
    fn add_foreign(&mut self, store: &Store) -> Result<()> {
        let witnessed = LazyCell::new(|| {
            let mut by_id: FxHashMap<&str, Vec<&Origin>> = FxHashMap::default();
            for origin in &self.origins {
                by_id.entry(origin.tool_use_id.as_deref().unwrap_or_default()).or_default().push(origin);
            }
            by_id
        });
        let mut origins = Vec::new();
        store.each_foreign_event(|_, ForeignRow::<EventLine> { event, tree, blob }| {
            let same_id =
                event.tool_use_id.as_deref().filter(|id| !id.is_empty()).and_then(|id| witnessed.get(id));
            if same_id.is_some_and(|calls| calls.iter().any(|call| event.may_tell_of(call))) {
                return;
            }
            let (path, finding) = (event.file.clone().and_then(RelPath::new), event.finding(blob));
            let origin = self.origins.len() + origins.len();
            self.events.push(Event { id: event.event_id.clone(), origin, path, finding });
            origins.push(event.into_origin(tree));
        })?;
        drop(witnessed);
        self.origins.append(&mut origins);
        Ok(())
    }
}

/// Keeps one copy of a text that most events repeat.
#[derive(Default)]
struct Shared(FxHashSet<Arc<str>>);

impl Shared {
    fn text(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.0.insert(text.clone());
            text
        })
    }
}
