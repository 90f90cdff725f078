//! Lines that a step changed or deleted although its session had never been shown them.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::exclusions::Exclusions;
use super::{EventLog, Filter, Recording, SeenLines, carry};
use crate::model::{FileMode, LineSet, RelPath, SessionId, StateQuality, Step, StepKind, count_lines};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BlindEdit {
    pub step: Step,
    /// As it was called before the step.
    pub path: RelPath,
    /// Numbered as the file was before the step. Blank lines are left out.
    pub lines: LineSet,
    /// The step deleted the whole file.
    pub deleted: bool,
    /// False when an unknown event may have shown the lines, or the step's files were guessed.
    pub certain: bool,
}

/// By session, step and path.
pub fn blind_edits(record: Recording<'_>, log: &EventLog, filter: &Filter) -> Result<Vec<BlindEdit>> {
    let mut review =
        Review { record, filter, exclusions: Exclusions::new(record.worktree)?, found: Vec::new() };
    for session in record
        .store
        .sessions()?
        .iter()
        .filter(|session| filter.admits_session(log, Some(&session.id), &session.agent))
    {
        review.session(&session.id, log)?;
    }
    // A fork holds copies of its origin's steps.
    let mut seen = FxHashSet::default();
    review.found.retain(|BlindEdit { step, path, .. }| {
        seen.insert((step.tool_use_id.clone(), step.at, path.clone()))
    });
    Ok(review.found)
}

struct Review<'a> {
    record: Recording<'a>,
    filter: &'a Filter,
    exclusions: Exclusions<'a>,
    found: Vec<BlindEdit>,
}

impl Review<'_> {
    fn session(&mut self, session: &SessionId, log: &EventLog) -> Result<()> {
        let mut seen_lines = SeenLines::new(self.record, log, session, self.filter.min_confidence)?;
        for pair in self.record.store.steps(session)?.windows(2) {
            let (before, step) = (&pair[0], &pair[1]);
            if step.kind == StepKind::Call && self.filter.admits_moment(Some(step.number), step.at) {
                self.step(before, step, seen_lines.go_to(step.number))?;
            }
        }
        Ok(())
    }

    fn step(&mut self, before: &Step, step: &Step, seen_lines: &SeenLines<'_>) -> Result<()> {
        let renames: FxHashMap<_, _> =
            seen_lines.renames().map(|rename| (&rename.from, &rename.to)).collect();
        let snapshots = self.record.snapshots;
        let (Some(old_tree), Some(new_tree)) = (before.tree, step.tree) else { return Ok(()) };
        for path in &step.files {
            let now = renames.get(path).copied().unwrap_or(path);
            if self.exclusions.cover(path) || !self.filter.admits_path(path) && !self.filter.admits_path(now)
            {
                continue;
            }
            let old = snapshots.content_or_empty(
                snapshots.entry(old_tree, path)?.filter(|old| old.mode != FileMode::Link),
            )?;
            if count_lines(&old).is_none_or(|lines| lines == 0) {
                continue;
            }
            let new = snapshots.entry(new_tree, now)?;
            let mut changed = LineSet::default();
            for change in carry::changes(&old, &snapshots.content_or_empty(new)?) {
                changed.add(change.before.start + 1, change.before.end);
            }
            let lines = seen_lines.unseen(path, &old, &changed)?;
            let certain =
                !seen_lines.is_in_doubt(path) && before.state.min(step.state) >= StateQuality::Replayed;
            if !lines.is_empty() {
                self.found.push(BlindEdit {
                    step: step.clone(),
                    path: path.clone(),
                    lines,
                    deleted: new.is_none(),
                    certain,
                });
            }
        }
        Ok(())
    }
}
