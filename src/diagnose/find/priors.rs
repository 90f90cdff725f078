//! What earlier searches and the agents' own test runs suggest. It decides what is tried first, and
//! never a verdict: those runs were made elsewhere, or at another time.

use anyhow::Result;

use crate::frameworks::Failure;
use crate::model::{TestId, TestRun, TestStatus, TreeId};
use crate::runner::Memory;
use crate::search::{ChangePoint, History, Outcome, RatePrior, Tally};

/// The share of belief that goes where those runs point. The rest lets new runs overrule them.
const SHARE: f64 = 0.7;

pub(super) struct Priors<'a> {
    pub memory: Memory,
    pub agent_runs: &'a [(TreeId, TestRun)],
    pub command: String,
}

impl Priors<'_> {
    /// The tests that are likely to fail on the last state.
    pub fn failing(&self, last: TreeId) -> &[TestId] {
        let mut runs = self.agent_runs.iter().rev();
        let latest = runs.clone().find(|(_, run)| run.command == self.command);
        match runs.find(|(tree, run)| *tree == last && !run.failing.is_empty()).or(latest) {
            Some((_, run)) if !run.failing.is_empty() => &run.failing,
            _ => self.memory.failing(),
        }
    }

    /// What was seen of `failure` on a state. `recorded` is the same state without pins.
    pub fn tally(&self, tree: TreeId, recorded: Option<TreeId>, failure: &Failure) -> Result<Tally> {
        Ok([self.memory.tally(tree, failure)?, self.agents_tally(recorded, failure)].into_iter().sum())
    }

    /// What agents saw of `failure` on a state, in the project's own folder.
    pub fn agents_tally(&self, recorded: Option<TreeId>, failure: &Failure) -> Tally {
        let mut tally = Tally::default();
        let names_it = |run: &TestRun| {
            failure.test().is_some_and(|test| run.failing.iter().any(|other| other.name == test.name))
        };
        // Another command's pass counts only if that command is known to include the test.
        let includes_it = |run: &TestRun| {
            run.command == self.command
                || self.agent_runs.iter().any(|(_, other)| other.command == run.command && names_it(other))
        };
        for (_, run) in self.agent_runs.iter().filter(|(tested, _)| Some(*tested) == recorded) {
            if names_it(run) {
                tally.add(Outcome::Fail);
            } else if run.status == TestStatus::Passed && includes_it(run) {
                tally.add(Outcome::Pass);
            }
        }
        tally
    }
}

/// Moves some of the `weights`, which add up to 1, to where the earlier `tallies` put the change.
pub(super) fn adjust(weights: &mut [f64], tallies: &[Tally]) {
    let [_, between @ .., _] = tallies else { return };
    if between.iter().all(|tally| tally.verdicts() == 0) {
        return;
    }
    let mut earlier =
        ChangePoint::new(History::line(weights.len()), RatePrior::rising()).with_weights(weights);
    earlier.record(0, Outcome::Pass);
    earlier.record(weights.len() - 1, Outcome::Fail);
    for (at, tally) in tallies.iter().enumerate() {
        (0..tally.passes).for_each(|_| earlier.record(at, Outcome::Pass));
        (0..tally.failures).for_each(|_| earlier.record(at, Outcome::Fail));
    }
    for (weight, probability) in weights.iter_mut().zip(earlier.belief().at) {
        *weight = (1.0 - SHARE) * *weight + SHARE * probability;
    }
}
