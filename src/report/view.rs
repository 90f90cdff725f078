//! Coverage as the web front end takes it: every mark with its call, so that the page can filter by
//! itself. `web/coverage-model.js` has the same types.

use std::borrow::Cow;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::coverage::{Coverage, Event, EventDetail, LeftOut};
use crate::model::text::cut;
use crate::model::{AccessKind, Confidence, LineSet, RelPath, SessionId};

const MAX_COMMAND: usize = 500;

#[derive(Serialize)]
pub struct View<'a> {
    project: String,
    facts: Vec<String>,
    sessions: Vec<Session<'a>>,
    tasks: Vec<&'a str>,
    calls: Vec<Call<'a>>,
    files: Vec<SourceFile<'a>>,
    unknown: Vec<Unknown<'a>>,
    left_out: &'a [LeftOut],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
struct Session<'a> {
    id: Option<&'a SessionId>,
    agent: &'a str,
}

#[derive(Serialize)]
struct Call<'a> {
    session: usize,
    tasks: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subagent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<u32>,
    /// In seconds.
    at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct SourceFile<'a> {
    path: &'a RelPath,
    line_count: u32,
    #[serde(serialize_with = "flat")]
    counted: &'a LineSet,
    marks: Vec<Mark<'a>>,
}

#[derive(Serialize)]
struct Mark<'a> {
    call: usize,
    kind: AccessKind,
    confidence: Confidence,
    weight: f64,
    #[serde(serialize_with = "flat")]
    lines: &'a LineSet,
}

#[derive(Serialize)]
struct Unknown<'a> {
    call: usize,
    path: Option<&'a RelPath>,
    reason: &'a str,
}

fn flat<S: Serializer>(lines: &LineSet, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(lines.ranges().iter().flat_map(|range| [range.start, range.end]))
}

/// Numbers distinct values in the order in which they come.
struct Numbering<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }

    fn of(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

impl<'a> View<'a> {
    /// `facts` are short notes on what the coverage is of.
    pub fn of(coverage: &'a Coverage, project: String, facts: Vec<String>) -> Self {
        let (log, mut origins) = (&coverage.log, Numbering::new());
        let call_of: Vec<usize> = log.events.iter().map(|event| origins.of(event.origin_index())).collect();
        let (mut sessions, mut tasks) = (Numbering::new(), Numbering::new());
        let calls = origins.values.iter().map(|&index| &log.origins[index]).map(|origin| Call {
            session: sessions.of(Session { id: origin.session.as_ref(), agent: &origin.agent }),
            tasks: origin.task_path.iter().map(|task| tasks.of(task.as_str())).collect(),
            subagent: origin.subagent.as_deref(),
            step: origin.step,
            at: origin.at.seconds(),
            command: origin.command.as_deref().map(|command| cut(command, MAX_COMMAND)),
        });
        let calls = calls.collect();
        let files = coverage.files.iter().map(|file| {
            let marks = file.marks.iter().map(|crate::coverage::Mark { event, span }| Mark {
                call: call_of[*event],
                kind: span.kind,
                confidence: span.confidence,
                weight: span.weight,
                lines: &span.lines,
            });
            SourceFile {
                path: &file.path,
                line_count: file.line_count,
                counted: &file.counted,
                marks: marks.collect(),
            }
        });
        let unknown =
            log.events.iter().zip(&call_of).filter_map(|(Event { path, detail, .. }, &call)| match detail {
                EventDetail::Unknown { reason } => Some(Unknown { call, path: path.as_ref(), reason }),
                EventDetail::Lines { .. } => None,
            });
        Self {
            project,
            facts,
            sessions: sessions.values,
            tasks: tasks.values,
            calls,
            files: files.collect(),
            unknown: unknown.collect(),
            left_out: &coverage.left_out,
        }
    }
}
