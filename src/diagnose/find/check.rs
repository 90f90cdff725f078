//! Undoes a change on the last state, and runs the test to see whether that fixes it.

use std::rc::Rc;

use anyhow::Result;

use super::change::Change;
use super::context::SearchContext;
use super::finding::{Purpose, Undo, UndoExtent};
use super::lock_files;
use super::tester::{Tester, named};
use crate::diagnose::undo::{Undone, undo_within_lines};
use crate::frameworks::Failure;
use crate::model::TreeId;
use crate::runner::{Judgement, Run, Subject};
use crate::search::Outcome;

/// What came of undoing a change on the last state.
#[derive(Clone, Debug, Default)]
pub(super) struct Check {
    pub extent: UndoExtent,
    /// The last state without the change, unless that is a conflict.
    pub tree: Option<TreeId>,
    /// The change that was undone to get it.
    pub undone: Option<Undo>,
    pub result: Effect,
    pub obstacles: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Effect {
    #[default]
    Untried,
    Conflicts,
    StillFails,
    /// The run has failures that the last state's had not.
    FailsOtherwise(Rc<Run>),
    /// The run may still have other failures of the last state's.
    Fixes(Rc<Run>),
}

impl Check {
    pub fn fixes(&self) -> bool {
        matches!(self.result, Effect::Fixes(_))
    }
}

/// The failures of `run` that the last state did not have.
pub(super) fn new_failures<'r>(
    context: &SearchContext<'_>,
    tester: &Tester<'_>,
    run: &'r Run,
) -> Vec<&'r Failure> {
    let known = tester.runs(context.last);
    run.report.failures.iter().filter(|failure| !known.iter().any(|run| run.shows(failure))).collect()
}

/// Undoes a change on `base` and runs the test, widening the undo while it conflicts or breaks
/// something else. If none is clean, the narrowest that could be run is reported.
pub(super) fn check_undo(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    change: &Change,
    base: TreeId,
) -> Result<Check> {
    let mut narrowest: Option<Check> = None;
    for &(extent, without) in &change.without {
        let tree = match undo_within_lines(context.snapshots, without, change.after, base)? {
            Undone::Clean(tree) => lock_files::restore(context.snapshots, [change.before, base, tree])?,
            Undone::Conflicts(conflicts) => {
                let obstacles = conflicts.iter().map(ToString::to_string).collect();
                narrowest.get_or_insert(Check {
                    extent,
                    tree: None,
                    undone: None,
                    result: Effect::Conflicts,
                    obstacles,
                });
                continue;
            }
        };
        let outcome = tester.decide(Subject::tree(tree), change.evidence, context.options.least_passes())?;
        if outcome == Outcome::Pass {
            // Only the whole command shows what else the undo breaks.
            tester.guilty = change.hunks.first().map(|hunk| {
                let line = hunk.added.first().or(hunk.removed.first()).map(|(line, _)| format!(":{line}"));
                format!("{}{}", hunk.path, line.unwrap_or_default())
            });
            let checked = tester.observe_whole(Purpose::Verify, Subject::tree(tree));
            tester.guilty = None;
            checked?;
        }
        let runs = tester.runs(tree);
        let clean = runs.iter().find(|run| {
            !run.is_narrowed()
                && tester.judge(run) != Judgement::Failed
                && new_failures(context, tester, run).is_empty()
        });
        let undone = Some(Undo { without, with: change.after });
        let check = |result, obstacles| Check { extent, tree: Some(tree), undone, result, obstacles };
        match (outcome, clean, runs.last()) {
            (Outcome::Pass, Some(run), _) => return Ok(check(Effect::Fixes(run.clone()), Vec::new())),
            (Outcome::Fail, ..) => {
                return Ok(narrowest
                    .filter(|check| check.tree.is_some())
                    .unwrap_or(check(Effect::StillFails, Vec::new())));
            }
            (_, _, Some(run)) if narrowest.as_ref().is_none_or(|check| check.tree.is_none()) => {
                narrowest = Some(check(
                    Effect::FailsOtherwise(run.clone()),
                    named(new_failures(context, tester, run)),
                ));
            }
            _ => {}
        }
    }
    Ok(narrowest.unwrap_or_default())
}
