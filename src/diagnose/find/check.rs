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
use crate::runner::{Judgement, MOST_SELECTED, Run, Subject};
use crate::search::Outcome;

/// What came of undoing a change on the last state.
#[derive(Clone, Debug, Default)]
pub(super) struct Check {
    pub extent: UndoExtent,
    /// The last state without the change, unless that is a conflict.
    pub tree: Option<TreeId>,
    /// The change that was undone to get it, and the state that it was undone on.
    pub undone: Option<(Undo, TreeId)>,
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
    /// The run may still have other failures of the last state's. It is a narrowed one if the whole
    /// command was put off until those have been traced too.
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
    run.report.failures.iter().filter(|failure| !tester.has_shown(context.last, failure)).collect()
}

/// `base` without a change. `without` is the change's later state without it.
pub(super) fn undone(
    context: &SearchContext<'_>,
    change: &Change,
    without: TreeId,
    base: TreeId,
) -> Result<Undone> {
    Ok(match undo_within_lines(context.snapshots, without, change.after, base)? {
        Undone::Clean(tree) => {
            Undone::Clean(lock_files::restore(context.snapshots, [change.before, base, tree])?)
        }
        conflicts @ Undone::Conflicts(_) => conflicts,
    })
}

/// Undoes a change on `base` and runs the test, widening the undo while it conflicts or breaks
/// something else. If none is clean, the narrowest that could be run is reported. `untraced` are the other
/// failures that are still to be searched for.
pub(super) fn check_undo(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    change: &Change,
    base: TreeId,
    untraced: &[Failure],
) -> Result<Check> {
    let mut narrowest: Option<Check> = None;
    for &(extent, without) in &change.without {
        let tree = match undone(context, change, without, base)? {
            Undone::Clean(tree) => tree,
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
        let mut is_put_off = false;
        if outcome == Outcome::Pass {
            tester.guilty = place(tester, change);
            let checked = check_the_rest(context, tester, tree, untraced);
            tester.guilty = None;
            is_put_off = checked?;
        }
        let runs = tester.runs(tree);
        let clean = runs.iter().find(|run| {
            (is_put_off || !run.is_narrowed())
                && tester.judge(run) != Judgement::Failed
                && new_failures(context, tester, run).is_empty()
        });
        let undone = Some((Undo { without, with: change.after }, base));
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

/// A change's first line, and the tested snapshot that has it under that number.
fn place(tester: &Tester<'_>, change: &Change) -> Option<String> {
    let hunk = change.hunks.first()?;
    let (line, tree) = match (hunk.added.first(), hunk.removed.first()) {
        (None, removed @ Some(_)) => (removed, change.before),
        (added, _) => (added, change.after),
    };
    let line = line.map(|(line, _)| format!(":{line}"));
    let step = tester.step_of(tree).map(|step| format!(" in the snapshot of step {step}"));
    Some(format!("{}{}{}", hunk.path, line.unwrap_or_default(), step.unwrap_or_default()))
}

/// Only the whole command shows what else an undo breaks. If another cause remains, that run is put
/// off, so that one run checks all the undos. Says whether it was.
fn check_the_rest(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    tree: TreeId,
    untraced: &[Failure],
) -> Result<bool> {
    let are_few_tests = tester.not_run(tree, untraced).len() <= MOST_SELECTED
        && untraced.iter().all(|failure| failure.test().is_some());
    if tester.checks_undos_together && are_few_tests {
        tester.observe_rest(Purpose::Verify, Subject::tree(tree), untraced)?;
        let is_clean = |run: &Rc<Run>| run.is_narrowed() && new_failures(context, tester, run).is_empty();
        if tester.runs(tree).iter().all(is_clean)
            && untraced.iter().any(|failure| tester.has_shown(tree, failure))
        {
            return Ok(true);
        }
    }
    tester.observe_whole(Purpose::Verify, Subject::tree(tree))?;
    Ok(false)
}
