//! Chooses the events and the lines that count for one command.

use globset::{Glob, GlobMatcher};
use rustc_hash::FxHashSet;

use super::{EventCall, EventDetail, EventLog};
use crate::model::{Confidence, LineSet, RelPath, SessionId, Timestamp, TreeId};

/// An empty list filters nothing out. Sessions imported from other projects count only when named.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub sessions: Vec<SessionId>,
    /// Leaves out later steps. Only of use with one session.
    pub up_to_step: Option<u32>,
    /// Leaves out the rest of its session.
    pub subagent: Option<String>,
    pub agents: Vec<String>,
    pub since: Option<Timestamp>,
    pub min_confidence: Option<Confidence>,
    /// Keeps a call once for each session that holds it, for a page that filters by session itself.
    pub keep_copies: bool,
    pub paths: Vec<PathPattern>,
    /// Patterns of files to leave out, as in the `exclude` setting.
    pub exclude: Vec<String>,
    pub skip_tests: bool,
    /// Also counts the files that `.gitattributes` marks as generated.
    pub include_generated: bool,
    /// Only lines that this commit does not have are counted.
    pub changed_since: Option<DiffBase>,
}

/// The commit that `--diff` compares with, and its files.
#[derive(Clone, Copy, Debug)]
pub struct DiffBase {
    pub commit: gix::ObjectId,
    pub tree: TreeId,
}

/// A file, a folder, or a glob. A name such as `[id].ts` is tried as both.
#[derive(Clone, Debug)]
pub struct PathPattern {
    path: RelPath,
    glob: Option<GlobMatcher>,
    /// Only these lines of the files that match.
    pub lines: Option<LineSet>,
}

impl PathPattern {
    pub fn new(path: RelPath) -> Self {
        let glob = path.as_str().contains(['*', '?', '[']).then(|| Glob::new(path.as_str()).ok());
        Self { glob: glob.flatten().map(|glob| glob.compile_matcher()), path, lines: None }
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        path.below(&self.path).is_some()
            || self.glob.as_ref().is_some_and(|glob| glob.is_match(path.as_str()))
    }
}

impl Filter {
    /// One session, as it stood after a step.
    pub fn at_step(session: &SessionId, step: u32) -> Self {
        Self { sessions: vec![session.clone()], up_to_step: Some(step), ..Self::default() }
    }

    pub fn admits_path(&self, path: &RelPath) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|pattern| pattern.matches(path))
    }

    /// The lines of `path` that count, unless all of them do.
    pub(super) fn lines_of(&self, path: &RelPath) -> Option<LineSet> {
        let mut lines = None;
        for pattern in self.paths.iter().filter(|pattern| pattern.matches(path)) {
            lines.get_or_insert_with(LineSet::default).add_all(pattern.lines.as_ref()?);
        }
        lines
    }

    pub(super) fn narrows_files(&self) -> bool {
        !self.paths.is_empty() || !self.exclude.is_empty() || self.skip_tests || self.changed_since.is_some()
    }

    pub(super) fn admits_session(&self, log: &EventLog, id: Option<&SessionId>, agent: &str) -> bool {
        let is_among = |sessions: &[SessionId]| id.is_some_and(|id| sessions.contains(id));
        (self.sessions.is_empty() && !is_among(&log.guests) || is_among(&self.sessions))
            && (self.agents.is_empty() || self.agents.iter().any(|name| name == agent))
    }

    pub(super) fn admits_moment(&self, step: Option<u32>, at: Timestamp) -> bool {
        self.up_to_step.is_none_or(|last| step.is_some_and(|step| step <= last))
            && self.since.is_none_or(|since| at >= since)
    }

    fn admits(&self, log: &EventLog, origin: &EventCall) -> bool {
        self.admits_session(log, origin.session.as_ref(), &origin.agent)
            && (self.subagent.is_none() || self.subagent == origin.subagent)
            && self.admits_moment(origin.step, origin.at)
    }

    /// Drops the events that do not pass; paths are filtered later. A call that is in several of the
    /// remaining sessions counts once.
    pub fn apply(&self, log: &mut EventLog) {
        let mut admitted: Vec<bool> = log.origins.iter().map(|origin| self.admits(log, origin)).collect();
        if !self.keep_copies && log.origins.iter().any(|origin| origin.is_copy) {
            let originals =
                log.origins.iter().zip(&admitted).filter(|(origin, admitted)| **admitted && !origin.is_copy);
            let mut calls: FxHashSet<_> =
                originals.map(|(origin, _)| (&origin.tool_use_id, origin.at)).collect();
            for (origin, admitted) in log.origins.iter().zip(&mut admitted) {
                if *admitted && origin.is_copy {
                    *admitted = calls.insert((&origin.tool_use_id, origin.at));
                }
            }
        }
        log.events.retain_mut(|event| {
            if let (EventDetail::Lines { spans, .. }, Some(least)) = (&mut event.detail, self.min_confidence)
            {
                spans.retain(|span| span.confidence >= least);
                if spans.is_empty() {
                    return false;
                }
            }
            admitted[event.origin_index()]
        });
    }
}
