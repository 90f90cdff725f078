//! Loads all events from the store, with the calls behind them, in time order.

use std::cell::LazyCell;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::event::{Event, EventCall, EventDetail, EventKind, MAX_TASK_LABEL, Span};
use super::{EventLine, weight};
use crate::model::text::brief;
use crate::model::{AccessKind, BlobId, Confidence, RelPath, SessionId, StateQuality};
use crate::store::{AccessRow, CallKey, CallRow, ForeignRow, PromptKey, Store, UnresolvedRow};

/// For each call, its index in the log, and how well the files after it are known.
type Calls = FxHashMap<CallKey, (usize, StateQuality)>;

#[derive(Clone, Default)]
pub struct EventLog {
    pub origins: Vec<EventCall>,
    /// Oldest first.
    pub events: Vec<Event>,
    /// Imported sessions that count only where a filter names them.
    pub(super) guests: Vec<SessionId>,
}

impl EventLog {
    pub fn load(store: &Store) -> Result<Self> {
        let mut log = Self::default();
        store.at_one_moment(|| {
            log.guests = store.guests()?;
            let calls = log.add_calls(store)?;
            log.add_events(store, &calls)?;
            log.add_foreign(store)
        })?;
        log.events.sort_by_key(|event| (log.origins[event.origin].at, event.origin));
        Ok(log)
    }

    pub fn origin(&self, event: &Event) -> &EventCall {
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
            self.origins.push(EventCall {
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

    fn add_events(&mut self, store: &Store, calls: &Calls) -> Result<()> {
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
                Some(Event { detail: EventDetail::Lines { spans, .. }, .. }) => spans.push(span),
                _ => self.events.push(Event {
                    id: format!("{prefix}0{key:015x}"),
                    origin,
                    path: Some(access.path),
                    detail: EventDetail::Lines { blob, spans: vec![span] },
                }),
            }
        })?;
        for UnresolvedRow { key, call, unresolved } in store.unresolved()? {
            self.events.extend(calls.get(&call).map(|&(origin, _)| Event {
                id: format!("{prefix}1{key:015x}"),
                origin,
                path: unresolved.path,
                detail: EventDetail::Unknown { reason: unresolved.reason },
            }));
        }
        Ok(())
    }

    /// Adds other tools' events, except for calls that we recorded ourselves.
    fn add_foreign(&mut self, store: &Store) -> Result<()> {
        let recorded = LazyCell::new(|| {
            let mut by_id: FxHashMap<&str, Vec<&EventCall>> = FxHashMap::default();
            for origin in &self.origins {
                by_id.entry(origin.tool_use_id.as_deref().unwrap_or_default()).or_default().push(origin);
            }
            by_id
        });
        let mut origins = Vec::new();
        store.each_foreign_event(|_, ForeignRow::<EventLine> { event, tree, blob }| {
            let same_id =
                event.tool_use_id.as_deref().filter(|id| !id.is_empty()).and_then(|id| recorded.get(id));
            if same_id.is_some_and(|calls| calls.iter().any(|call| event.may_describe(call))) {
                return;
            }
            let (path, detail) = (event.file.clone().and_then(RelPath::new), event.detail(blob));
            let origin = self.origins.len() + origins.len();
            self.events.push(Event { id: event.event_id.clone(), origin, path, detail });
            origins.push(event.into_origin(tree));
        })?;
        drop(recorded);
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
