//! Lines that a step changed or deleted although its session had never been shown them.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::exclusions::Exclusions;
use super::{Filter, Log, Recall, Record, carry};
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
pub fn blind_edits(record: Record<'_>, log: &Log, filter: &Filter) -> Result<Vec<BlindEdit>> {
    let mut review =
        Review { record, filter, exclusions: Exclusions::new(record.project)?, found: Vec::new() };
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
    record: Record<'a>,
    filter: &'a Filter,
    exclusions: Exclusions<'a>,
    found: Vec<BlindEdit>,
}

impl Review<'_> {
    fn session(&mut self, session: &SessionId, log: &Log) -> Result<()> {
        let mut recall = Recall::new(self.record, log, session, self.filter.min_confidence)?;
        for pair in self.record.store.steps(session)?.windows(2) {
            let (before, step) = (&pair[0], &pair[1]);
            if step.kind == StepKind::Call && self.filter.admits_moment(Some(step.number), step.at) {
                self.step(before, step, recall.go_to(step.number))?;
            }
        }
        Ok(())
    }

    fn step(&mut self, before: &Step, step: &Step, recall: &Recall<'_>) -> Result<()> {
        let renames: FxHashMap<_, _> = recall.renames().map(|rename| (&rename.from, &rename.to)).collect();
        let ledger = self.record.ledger;
        let (Some(old_tree), Some(new_tree)) = (before.tree, step.tree) else { return Ok(()) };
        for path in &step.files {
            let now = renames.get(path).copied().unwrap_or(path);
            if self.exclusions.cover(path) || !self.filter.admits_path(path) && !self.filter.admits_path(now)
            {
                continue;
            }
            let old = ledger
                .content_or_empty(ledger.entry(old_tree, path)?.filter(|old| old.mode != FileMode::Link))?;
            if count_lines(&old).is_none_or(|lines| lines == 0) {
                continue;
            }
            let new = ledger.entry(new_tree, now)?;
            let mut changed = LineSet::default();
            for change in carry::changes(&old, &ledger.content_or_empty(new)?) {
                changed.add(change.before.start + 1, change.before.end);
            }
            let lines = recall.unseen(path, &old, &changed)?;
            let certain = !recall.is_in_doubt(path) && before.state.min(step.state) >= StateQuality::Replayed;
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
