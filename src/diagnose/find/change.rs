//! Reduces the difference between a passing state and a failing one to the lines that matter.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::context::SearchContext;
use super::finding::{Purpose, Undo, UndoExtent};
use super::tester::Tester;
use crate::diagnose::reduce::{KeptHunk, ReduceOptions, Stage, Tested, reduce};
use crate::frameworks::Failure;
use crate::model::{Hinted, TreeId};
use crate::runner::Subject;
use crate::search::{Evidence, Outcome};

/// The part of the difference between two states that makes the test fail.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub before: TreeId,
    pub after: TreeId,
    /// `before` with only this change.
    pub only: TreeId,
    /// `after` without it, narrowest first.
    pub without: Vec<(UndoExtent, TreeId)>,
    /// Empty if it was not reduced.
    pub hunks: Vec<KeptHunk>,
    pub evidence: Evidence,
    /// Why a reduction that was tried gave nothing.
    pub not_reduced: Option<String>,
}

impl Change {
    pub fn whole(before: TreeId, after: TreeId, evidence: Evidence) -> Self {
        let without = vec![(UndoExtent::Step, before)];
        Self { before, after, only: after, without, hunks: Vec::new(), evidence, not_reduced: None }
    }

    pub fn narrowest(&self) -> Undo {
        Undo { without: self.without[0].1, with: self.after }
    }

    /// The same, but never undone whole. For a change that spans many steps, that would be no answer.
    pub fn only_in_part(&self) -> Self {
        let mut change = self.clone();
        change.without.retain(|&(extent, _)| extent != UndoExtent::Step || self.without.len() == 1);
        change
    }
}

/// A reduction that was begun at an unconfirmed boundary met a state that both passes and fails.
#[derive(Debug, thiserror::Error)]
#[error("the test is flaky, so the boundary may be luck")]
pub(super) struct Premature;

/// The reductions of one search, by their two states and the failures that they were made for.
#[derive(Default)]
pub(super) struct Reductions(FxHashMap<(TreeId, TreeId, Vec<Failure>), Change>);

impl Reductions {
    /// Unless the boundary `is_confirmed`, fails with [`Premature`] at the first sign of flakiness, since
    /// measuring the failure rates of two states that are alike would take hundreds of runs.
    pub fn reduce(
        &mut self,
        context: &SearchContext<'_>,
        tester: &mut Tester<'_>,
        [before, after]: [TreeId; 2],
        evidence: Evidence,
        is_confirmed: bool,
    ) -> Result<Change> {
        let key = (before, after, tester.target.failures().to_vec());
        // One that believed every run is void once the test proves flaky.
        if let Some(known) =
            self.0.get(&key).filter(|known| evidence.is_steady() || !known.evidence.is_steady())
        {
            let evidence = if evidence.is_steady() { known.evidence } else { evidence };
            return Ok(Change { evidence, ..known.clone() });
        }
        let options = ReduceOptions {
            jobs: tester.jobs(),
            evidence,
            named: context.favoured(),
            deterministic: context.options.deterministic,
            ..ReduceOptions::default()
        };
        let reduced = reduce(context.snapshots, before, after, &options, |trees, stage| {
            let tested = test(tester, trees, stage)?;
            anyhow::ensure!(
                is_confirmed || !trees.iter().any(|&tree| tester.tally(tree).is_mixed()),
                Premature
            );
            Ok(tested)
        })?;
        let evidence = reduced.flakiness.unwrap_or(evidence);
        let change = match reduced.stopped {
            Some(error) if error.is::<Hinted>() => {
                Change { not_reduced: Some(error.to_string()), ..Change::whole(before, after, evidence) }
            }
            // What is left of a reduction that was cut short is not known to be guilty.
            Some(error) => return Err(error),
            None => {
                let mut without = vec![
                    (UndoExtent::Lines, reduced.lines.without),
                    (UndoExtent::Hunks, reduced.hunks.without),
                    (UndoExtent::Step, before),
                ];
                without.dedup_by_key(|(_, tree)| *tree);
                let (only, hunks) = (reduced.lines.only, reduced.kept);
                Change { before, after, only, without, hunks, evidence, not_reduced: None }
            }
        };
        self.0.insert(key, change.clone());
        Ok(change)
    }
}

/// Runs each of `trees` once more. The same tree may come twice.
fn test(tester: &mut Tester<'_>, trees: &[TreeId], stage: Stage) -> Result<Vec<Tested>> {
    let purpose = if stage == Stage::Repeat { Purpose::Verify } else { Purpose::Reduce };
    let mut seen: FxHashMap<_, _> = trees.iter().map(|&tree| (tree, tester.outcomes(tree).count())).collect();
    tester.observe(purpose, &trees.iter().map(|&tree| Subject::tree(tree)).collect::<Vec<_>>())?;
    let tested = |&tree: &TreeId| {
        let nth = seen.entry(tree).or_default();
        *nth += 1;
        let output = tester.runs(tree).last().map(|run| run.output.clone()).unwrap_or_default();
        Tested { outcome: tester.outcomes(tree).nth(*nth - 1).unwrap_or(Outcome::Unresolved), output }
    };
    Ok(trees.iter().map(tested).collect())
}
