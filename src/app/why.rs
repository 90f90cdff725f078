//! Which steps read and wrote a file, or some of its lines.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::coverage::{Query, coverage, project_path};
use crate::coverage::{Coverage, EventDetail, FileCoverage};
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
    /// Oldest first.
    pub events: Vec<Touch>,
}

/// What one call showed or wrote of the lines.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Touch {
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

/// `file` is absolute, or from the project's root.
pub fn why(workspace: &Workspace, query: &Query, file: &str, lines: Option<LineRange>) -> Result<Why> {
    // A read through a link counts for the file that it leads to.
    let target = workspace
        .worktree
        .root
        .join(file)
        .canonicalize()
        .ok()
        .and_then(|real| workspace.worktree.relative(&real));
    let path = target.map_or_else(|| project_path(workspace, file), Ok)?;
    let coverage = coverage(workspace, &Query { paths: vec![path.to_string()], ..query.clone() })?;
    let Some(file) = coverage.file(&path) else {
        return Err(hinted(
            format!("{file} is not a text file that coverage counts"),
            "name one file that exists, and that `exclude` in .agentcov.toml does not cover",
        ));
    };
    let asked = lines
        .map_or(file.counted.clone(), |lines| LineSet::span(lines.start, lines.end).within(&file.counted));
    if let Some(lines) = lines.filter(|_| asked.is_empty()) {
        return Err(hinted(
            format!("{path} has no line {lines}"),
            format!("its last line is {}", file.line_count),
        ));
    }
    let mut events = touches(&coverage, file, &asked);
    // Where a line that has changed stands today cannot be said.
    events.retain(|touch| lines.is_none() || touch.kind.is_none() || !touch.lines.is_empty());
    Ok(Why {
        schema_version: SCHEMA_VERSION,
        unread: file.unread().within(&asked),
        path,
        lines: asked,
        events,
    })
}

fn touches(coverage: &Coverage, file: &FileCoverage, asked: &LineSet) -> Vec<Touch> {
    let (mut touches, mut marks) = (Vec::new(), file.marks.iter().peekable());
    for &number in &file.events {
        let event = &coverage.log.events[number];
        let origin = coverage.log.origin(event);
        let touch = |kind, confidence, lines| Touch {
            kind,
            reason: if let EventDetail::Unknown { reason } = &event.detail {
                Some(reason.clone())
            } else {
                None
            },
            confidence,
            lines,
            at: origin.at,
            agent: origin.agent.clone(),
            session: origin.session.clone(),
            step: origin.step,
            subagent: origin.subagent.clone(),
            tool_use_id: origin.tool_use_id.clone(),
            command: origin.command.clone(),
            task_path: origin.task_path.to_vec(),
        };
        let before = touches.len();
        while let Some(mark) = marks.next_if(|mark| mark.event == number) {
            touches.push(touch(Some(mark.span.kind), mark.span.confidence, mark.span.lines.within(asked)));
        }
        if touches.len() == before {
            touches.push(touch(
                event.spans().first().map(|span| span.kind),
                event.confidence(),
                LineSet::default(),
            ));
        }
    }
    touches
}
