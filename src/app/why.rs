//! Who wrote a file, or some of its lines, and which steps read them.

use anyhow::Result;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::blame::{BlameRange, asked_lines, blame, file_path};
use super::coverage::{Query, coverage};
use crate::coverage::{Coverage, EventCall, EventDetail, EventKind, FileCoverage};
use crate::model::{
    AccessKind, Confidence, LineRange, LineSet, RelPath, SCHEMA_VERSION, SessionId, Timestamp, hinted,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Why {
    pub schema_version: u32,
    pub path: RelPath,
    /// The lines asked about.
    pub lines: LineSet,
    /// Those of them that nothing read.
    pub unread: LineSet,
    /// As `blame` gives them. Filters do not change who wrote a line.
    pub origins: Vec<BlameRange>,
    /// Oldest first. A line is in at most one `written` event: that of its origin, when that is a step.
    pub events: Vec<Access>,
}

/// What one call showed or wrote of the lines.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Access {
    /// Absent for an unknown event, which may have shown any line of the file.
    pub kind: Option<AccessKind>,
    /// Why the event is unknown.
    pub reason: Option<String>,
    pub confidence: Confidence,
    /// As they are numbered today. Empty when they have all changed since.
    pub lines: LineSet,
    pub at: Timestamp,
    pub agent: String,
    pub session: Option<SessionId>,
    pub step: Option<u32>,
    pub subagent: Option<String>,
    pub tool_use_id: Option<String>,
    pub command: Option<String>,
    /// The user's prompt, then the subagent's.
    pub task_path: Vec<String>,
}

impl Access {
    fn new(call: &EventCall, kind: Option<AccessKind>, confidence: Confidence, lines: LineSet) -> Self {
        Self {
            kind,
            reason: None,
            confidence,
            lines,
            at: call.at,
            agent: call.agent.clone(),
            session: call.session.clone(),
            step: call.step,
            subagent: call.subagent.clone(),
            tool_use_id: call.tool_use_id.clone(),
            command: call.command.clone(),
            task_path: call.task_path.to_vec(),
        }
    }
}

/// `file` is absolute, or from the project's root.
pub fn why(workspace: &Workspace, query: &Query, file: &str, lines: Option<LineRange>) -> Result<Why> {
    let path = file_path(workspace, file)?;
    let coverage = coverage(workspace, &Query { paths: vec![path.to_string()], ..query.clone() })?;
    let Some(covered) = coverage.file(&path) else {
        return Err(hinted(
            format!("{file} is not a text file that coverage counts"),
            "name one file that exists, and that `exclude` in .agentcov.toml does not cover",
        ));
    };
    let asked = asked_lines(&path, covered.line_count, lines)?;
    let mut events = reads(&coverage, covered, &asked);
    // Where a line that has changed stands today cannot be said.
    events.retain(|event| lines.is_none() || event.kind.is_none() || !event.lines.is_empty());
    let origins = blame(workspace, file, lines)?.ranges;
    events.extend(writes(workspace, &coverage, &origins)?.into_iter().filter(|event| passes(query, event)));
    events.sort_by_key(|event| event.at);
    let unread = covered.unread().within(&asked);
    Ok(Why { schema_version: SCHEMA_VERSION, path, lines: asked, unread, origins, events })
}

fn reads(coverage: &Coverage, file: &FileCoverage, asked: &LineSet) -> Vec<Access> {
    let (mut reads, mut marks) = (Vec::new(), file.marks.iter().peekable());
    for &number in &file.events {
        let event = &coverage.log.events[number];
        let call = coverage.log.origin(event);
        let own_marks = std::iter::from_fn(|| marks.next_if(|mark| mark.event == number));
        let mut found: Vec<_> = own_marks
            .map(|mark| {
                Access::new(call, Some(mark.span.kind), mark.span.confidence, mark.span.lines.within(asked))
            })
            .collect();
        if found.is_empty() {
            let kind = event.spans().first().map(|span| span.kind);
            let reason =
                if let EventDetail::Unknown { reason } = &event.detail { Some(reason.clone()) } else { None };
            found.push(Access { reason, ..Access::new(call, kind, event.confidence(), LineSet::default()) });
        }
        if event.kind() != EventKind::Write {
            reads.extend(found);
        }
    }
    reads
}

/// One event for each step that is an origin.
fn writes(workspace: &Workspace, coverage: &Coverage, origins: &[BlameRange]) -> Result<Vec<Access>> {
    // A step's own call is its first.
    let calls = coverage.log.origins.iter().rev();
    let calls: FxHashMap<_, _> = calls.map(|call| ((call.session.as_ref(), call.step), call)).collect();
    let mut by_step = std::collections::BTreeMap::new();
    for range in origins {
        if let Some(step) = range.provenance.author() {
            by_step.entry(step.id).or_insert((step, LineSet::default())).1.add(range.start, range.end);
        }
    }
    let mut writes = Vec::new();
    for (step, lines) in by_step.into_values() {
        let call = match calls.get(&(Some(&step.session), Some(step.number))) {
            Some(call) if step.tool.is_some() => (*call).clone(),
            _ => EventCall {
                session: Some(step.session.clone()),
                agent: workspace.store.agent_of(&step.session)?,
                step: Some(step.number),
                at: step.at,
                tool_use_id: step.tool_use_id.clone(),
                command: Some(step.summary.clone()),
                task_path: step.prompt.iter().map(ToString::to_string).collect(),
                ..Default::default()
            },
        };
        writes.push(Access::new(&call, Some(AccessKind::Written), Confidence::Exact, lines));
    }
    Ok(writes)
}

fn passes(query: &Query, event: &Access) -> bool {
    let is_session = |start: &String| event.session.as_ref().is_some_and(|id| id.0.starts_with(start));
    (query.sessions.is_empty() || query.sessions.iter().any(is_session))
        && (query.agents.is_empty() || query.agents.contains(&event.agent))
        && query.since.is_none_or(|since| event.at >= since)
}
