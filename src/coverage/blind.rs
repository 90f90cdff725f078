//! Finds the lines that a step changed or deleted although its session had never been shown them.
//!
//! This is an accusation, so only a step's own edits count: not what it merged in, checked out,
//! reformatted or moved.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::exclusions::Exclusions;
use super::filter::Filter;
use super::log::EventLog;
use super::record::Recording;
use super::seen_lines::SeenLines;
use crate::history::text::{Comparison, Tolerance, line_key};
use crate::history::{Branch, History, OriginKind};
use crate::model::{
    FileMode, LineSet, RelPath, SessionId, Step, StepId, StepKind, TreeId, count_lines, split_lines,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BlindEdit {
    pub step: Step,
    /// As it was called before the step.
    pub path: RelPath,
    /// Numbered as the file was before the step. Blank lines are left out.
    pub lines: LineSet,
    /// The step deleted the whole file.
    pub deleted: bool,
    /// False when an unknown event may have shown the lines, when the session saw lines just like them
    /// elsewhere in the file, or when the call does not name the file, as with a generator.
    pub certain: bool,
}

/// By session, step and path. With a `branch`, only the edits that are part of it.
pub fn blind_edits(
    record: Recording<'_>,
    history: &History<'_>,
    log: &EventLog,
    filter: &Filter,
    branch: Option<&Branch>,
) -> Result<Vec<BlindEdit>> {
    let exclusions = Exclusions::new(record.worktree)?;
    let scope = branch.map(|branch| Scope::of(record, branch)).transpose()?;
    let mut search = Search { record, history, filter, exclusions, scope, found: Vec::new() };
    for session in record.store.sessions()? {
        let is_in_scope = search.scope.as_ref().is_none_or(|scope| scope.sessions.contains(&session.id));
        if is_in_scope && filter.admits_session(log, Some(&session.id), &session.agent) {
            search.session(&session.id, log)?;
        }
    }
    // A fork that an earlier version recorded holds copies of its origin's steps.
    let mut seen = FxHashSet::default();
    search.found.retain(|BlindEdit { step, path, .. }| {
        seen.insert((step.tool_use_id.clone(), step.at, path.clone()))
    });
    Ok(search.found)
}

/// What a branch is made of. An edit is part of it if the branch still has lines that the edit wrote,
/// or lacks lines that the edit removed.
struct Scope {
    sessions: FxHashSet<SessionId>,
    steps: FxHashSet<StepId>,
    removed: FxHashMap<RelPath, FxHashSet<u64>>,
}

impl Scope {
    fn of(record: Recording<'_>, branch: &Branch) -> Result<Self> {
        let origins =
            branch.hunks.iter().map(|hunk| &hunk.origin).filter(|origin| origin.kind == OriginKind::Step);
        let steps: Vec<_> = origins.filter_map(|origin| origin.step.as_ref()).collect();
        let mut removed = FxHashMap::default();
        for file in &branch.files {
            let text = record.snapshots.content(branch.base, &file.old_path)?.unwrap_or_default();
            let keys: FxHashSet<_> = keys(&text, &file.removed).collect();
            removed.insert(file.path.clone(), keys.clone());
            removed.insert(file.old_path.clone(), keys);
        }
        Ok(Self {
            sessions: steps.iter().map(|step| step.session.clone()).collect(),
            steps: steps.iter().map(|step| step.id).collect(),
            removed,
        })
    }

    fn holds(&self, step: &Step, path: &RelPath, text: &[u8], lines: &LineSet) -> bool {
        self.removed.get(path).is_some_and(|removed| {
            self.steps.contains(&step.id) || keys(text, lines).any(|key| removed.contains(&key))
        })
    }
}

fn keys<'a>(text: &'a [u8], lines: &'a LineSet) -> impl Iterator<Item = u64> + 'a {
    let wanted = (1..).zip(split_lines(text)).filter(|(number, _)| lines.contains(*number));
    wanted.map(|(_, line)| line_key(line, Tolerance::Formatter))
}

struct Search<'a> {
    record: Recording<'a>,
    history: &'a History<'a>,
    filter: &'a Filter,
    exclusions: Exclusions<'a>,
    scope: Option<Scope>,
    found: Vec<BlindEdit>,
}

impl Search<'_> {
    fn session(&mut self, session: &SessionId, log: &EventLog) -> Result<()> {
        let mut seen_lines = SeenLines::new(self.record, log, session, self.filter.min_confidence)?;
        for step in &self.record.store.steps(session)? {
            let is_wanted =
                step.kind == StepKind::Call && self.filter.admits_moment(Some(step.number), step.at);
            if let (true, Some(before), Some(after)) = (is_wanted, step.before, step.tree) {
                let seen_lines = seen_lines.go_to(step.number);
                step.files.iter().try_for_each(|path| self.file(step, [before, after], path, seen_lines))?;
            }
        }
        Ok(())
    }

    fn file(
        &mut self,
        step: &Step,
        [before, after]: [TreeId; 2],
        path: &RelPath,
        seen_lines: &SeenLines<'_>,
    ) -> Result<()> {
        let snapshots = self.record.snapshots;
        let new_path =
            seen_lines.renames().find(|rename| rename.from == *path).map_or(path, |rename| &rename.to);
        if self.exclusions.cover(path) || !self.filter.admits_path(path) && !self.filter.admits_path(new_path)
        {
            return Ok(());
        }
        let (old, new) = (snapshots.entry(before, path)?, snapshots.entry(after, new_path)?);
        for entry in old.iter().chain(&new) {
            if entry.mode == FileMode::Link || snapshots.was_dropped(entry.blob)? {
                return Ok(());
            }
        }
        let old = snapshots.content_or_empty(old)?;
        if count_lines(&old).is_none_or(|lines| lines == 0) {
            return Ok(());
        }
        // Most changes are of lines that were read, and that is cheaper to ask than who made them.
        let changed = Comparison::new(&old, &snapshots.content_or_empty(new)?).removed_lines();
        let unseen = seen_lines.unseen(path, &old, &changed)?;
        if unseen.is_empty()
            || self.scope.as_ref().is_some_and(|scope| !scope.holds(step, path, &old, &unseen))
        {
            return Ok(());
        }
        let Some((lines, writer)) = self.history.rewritten_by(step.id, new_path, &unseen)? else {
            return Ok(());
        };
        let is_in_doubt = seen_lines.is_in_doubt(path) || seen_lines.saw_the_like(path, &old, &lines)?;
        tracing::debug!(step = step.number, %path, %unseen, own = %lines, ?writer, is_in_doubt, "blind edit");
        if !lines.is_empty() {
            let certain = writer.is_deliberate() && !is_in_doubt;
            self.found.push(BlindEdit {
                step: step.clone(),
                path: path.clone(),
                lines,
                deleted: new.is_none(),
                certain,
            });
        }
        Ok(())
    }
}
