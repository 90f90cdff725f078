//! Coverage as the front end needs it. Every mark names its call, so that the page can filter by itself.

use std::borrow::Cow;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::coverage::functions::Function;
use crate::coverage::{Coverage, Event, EventDetail, LeftOut};
use crate::model::text::cut;
use crate::model::{AccessKind, Confidence, LineSet, RelPath, SessionId};

const MAX_COMMAND: usize = 500;

#[derive(Serialize, JsonSchema)]
pub struct CoverageView<'a> {
    project: String,
    facts: Vec<String>,
    sessions: Vec<SessionLabel<'a>>,
    tasks: Vec<&'a str>,
    calls: Vec<CallView<'a>>,
    files: Vec<FileView<'a>>,
    unknown: Vec<UnknownView<'a>>,
    left_out: &'a [LeftOut],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
struct SessionLabel<'a> {
    id: Option<&'a SessionId>,
    agent: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct CallView<'a> {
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
    /// Calls in one group are the same call, held by a session and by its forks. Absent if there are no forks.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<usize>,
    /// It counts only if no earlier call of its group does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_copy: bool,
}

#[derive(Serialize, JsonSchema)]
struct FileView<'a> {
    path: &'a RelPath,
    line_count: u32,
    /// The first and the last line of each range.
    #[serde(serialize_with = "flat")]
    #[schemars(with = "Vec<u32>")]
    counted: &'a LineSet,
    /// The name, first line and last line of each function, if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    functions: Vec<(String, u32, u32)>,
    /// Also on the lines that are not counted.
    marks: Vec<MarkView<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct MarkView<'a> {
    call: usize,
    kind: AccessKind,
    confidence: Confidence,
    weight: f64,
    /// The first and the last line of each range.
    #[serde(serialize_with = "flat")]
    #[schemars(with = "Vec<u32>")]
    lines: &'a LineSet,
}

#[derive(Serialize, JsonSchema)]
struct UnknownView<'a> {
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

impl<'a> CoverageView<'a> {
    /// Adds the functions of each file, in the order of the files.
    pub fn add_functions(&mut self, functions: Vec<Option<Vec<Function>>>) {
        for (file, functions) in self.files.iter_mut().zip(functions) {
            let spans = functions
                .into_iter()
                .flatten()
                .map(|Function { name, lines }| (name, lines.start, lines.end));
            file.functions = spans.collect();
        }
    }

    /// `facts` are short notes on what the coverage is of.
    pub fn of(coverage: &'a Coverage, project: String, facts: Vec<String>) -> Self {
        let (log, mut origins) = (&coverage.log, Numbering::new());
        let call_of: Vec<usize> = log.events.iter().map(|event| origins.of(event.origin_index())).collect();
        let (mut sessions, mut tasks) = (Numbering::new(), Numbering::new());
        let (has_copies, mut groups) = (log.origins.iter().any(|origin| origin.is_copy), Numbering::new());
        let calls = origins.values.iter().map(|&index| &log.origins[index]).map(|origin| CallView {
            session: sessions.of(SessionLabel { id: origin.session.as_ref(), agent: &origin.agent }),
            tasks: origin.task_path.iter().map(|task| tasks.of(task.as_str())).collect(),
            subagent: origin.subagent.as_deref(),
            step: origin.step,
            at: origin.at.seconds(),
            command: origin.command.as_deref().map(|command| cut(command, MAX_COMMAND)),
            group: has_copies.then(|| groups.of((origin.tool_use_id.as_deref(), origin.at))),
            is_copy: origin.is_copy,
        });
        let calls = calls.collect();
        let files = coverage.files.iter().map(|file| {
            let marks = file.marks.iter().chain(&file.uncounted_marks).map(
                |crate::coverage::Mark { event, span }| MarkView {
                    call: call_of[*event],
                    kind: span.kind,
                    confidence: span.confidence,
                    weight: span.weight,
                    lines: &span.lines,
                },
            );
            FileView {
                path: &file.path,
                line_count: file.line_count,
                counted: &file.counted,
                functions: Vec::new(),
                marks: marks.collect(),
            }
        });
        let unknown =
            log.events.iter().zip(&call_of).filter_map(|(Event { path, detail, .. }, &call)| match detail {
                EventDetail::Unknown { reason } => Some(UnknownView { call, path: path.as_ref(), reason }),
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
