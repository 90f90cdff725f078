//! Turns runs of a test into verdicts on states. One run is believed until some state is seen both
//! to pass and to fail; from then on each is run as often as the two failure rates require.

use anyhow::{Error, Result};
use rustc_hash::FxHashMap;

use super::options::{ReduceOptions, Stage, Tested};
use crate::model::{TreeId, hinted};
use crate::search::{Evidence, Outcome, Tally};

/// How many runs of each end the rates of a flaky test are estimated from.
const CALIBRATION: std::ops::Range<u32> = 8..100;
/// A test known to be flaky whose ends look steady for this long is only rarely so.
const RARELY_FLAKY: u32 = 24;

/// Why a reduction cannot go on.
pub(super) enum Halt {
    /// Verdicts already given may be wrong.
    Flaky,
    TooLong,
    Stopped(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Stopped(error)
    }
}

pub(super) type Test<'a> = dyn FnMut(&[TreeId], Stage) -> Result<Vec<Tested>> + 'a;

pub(super) struct Judge<'a, 'b> {
    test: &'a mut Test<'b>,
    ends: [TreeId; 2],
    jobs: usize,
    least_runs: u32,
    tallies: FxHashMap<TreeId, Tally>,
    /// The output of each state's last unresolved run.
    errors: FxHashMap<TreeId, String>,
    /// The rates in use, which hold still between restarts so that verdicts do.
    evidence: Evidence,
    is_flaky: bool,
}

impl<'a, 'b> Judge<'a, 'b> {
    pub fn new(test: &'a mut Test<'b>, ends: [TreeId; 2], options: &ReduceOptions) -> Self {
        let evidence = options.evidence;
        let tallies = ends.into_iter().zip([evidence.good, evidence.bad]).collect();
        let (jobs, least_runs) = (options.jobs.max(1), options.least_runs);
        Self {
            test,
            ends,
            jobs,
            least_runs,
            tallies,
            errors: FxHashMap::default(),
            evidence,
            is_flaky: !evidence.is_steady(),
        }
    }

    /// The evidence, if the test was seen to be flaky.
    pub fn flakiness(&self) -> Option<Evidence> {
        self.is_flaky.then_some(self.evidence)
    }

    fn tally(&self, tree: TreeId) -> Tally {
        self.tallies.get(&tree).copied().unwrap_or_default()
    }

    fn run(&mut self, trees: &[TreeId], stage: Stage) -> Result<(), Halt> {
        let mut runs = Vec::new();
        for batch in trees.chunks(self.jobs) {
            runs.extend((self.test)(batch, stage)?);
        }
        let was_flaky = self.is_flaky;
        for (tree, run) in trees.iter().zip(runs) {
            let tally = self.tallies.entry(*tree).or_default();
            tally.add(run.outcome);
            self.is_flaky |= tally.is_mixed();
            self.errors.extend((run.outcome == Outcome::Unresolved).then_some((*tree, run.output)));
        }
        if self.is_flaky == was_flaky { Ok(()) } else { Err(Halt::Flaky) }
    }

    fn verdict(&self, tree: TreeId) -> Option<Outcome> {
        let tally = self.tally(tree);
        let least = self.least_runs.max(1 + u32::from(self.is_flaky));
        match self.ends.iter().position(|&end| end == tree) {
            Some(end) => Some([Outcome::Pass, Outcome::Fail][end]),
            None if tally.verdicts() + tally.unresolved < least => None,
            None => self.evidence.judge(tally),
        }
    }

    /// The verdict on each state, with the output of one that is unresolved.
    pub fn decide(&mut self, trees: &[TreeId], stage: Stage) -> Result<Vec<Tested>, Halt> {
        loop {
            let mut open: Vec<TreeId> =
                trees.iter().copied().filter(|&tree| self.verdict(tree).is_none()).collect();
            open.dedup();
            if open.is_empty() {
                break;
            }
            self.run(&open, stage)?;
        }
        let tested = |tree: &TreeId| {
            Some(Tested {
                outcome: self.verdict(*tree)?,
                output: self.errors.get(tree).cloned().unwrap_or_default(),
            })
        };
        Ok(trees.iter().filter_map(tested).collect())
    }

    /// Measures the failure rates of a flaky test at the two ends, unless they are known.
    pub fn calibrate(&mut self) -> Result<(), Halt> {
        for _ in 0..CALIBRATION.end {
            let [good, bad] = self.ends.map(|end| self.tally(end));
            self.evidence = Evidence { good, bad };
            let enough = if self.evidence.is_steady() { RARELY_FLAKY } else { CALIBRATION.start };
            if !self.is_flaky || good.verdicts().min(bad.verdicts()) >= enough && self.evidence.is_distinct()
            {
                return Ok(());
            }
            self.run(&self.ends.clone(), Stage::Repeat)?;
        }
        let [good, bad] = [self.evidence.good, self.evidence.bad]
            .map(|runs| format!("{} of {}", runs.failures, runs.verdicts()));
        let message =
            format!("the test is flaky: it failed {bad} runs with the changes and {good} without them");
        Err(hinted(message, "make the command repeat the test, so that it fails more reliably").into())
    }

    /// Checks the answer with fresh runs, since it was picked for having failed. On a test that
    /// seems steady, `doubt` asks for that many more.
    pub fn confirm(&mut self, tree: TreeId, doubt: u32) -> Result<(), Halt> {
        let is_all = tree == self.ends[1];
        if self.is_flaky {
            if !is_all {
                self.tallies.remove(&tree);
            }
            let fails = self.decide(&[tree], Stage::Repeat)?.iter().all(|run| run.outcome == Outcome::Fail);
            return if fails { Ok(()) } else { Err(Halt::Flaky) };
        }
        let wanted = if is_all { 3 } else { (4 + doubt).saturating_sub(self.evidence.bad.failures).max(2) };
        let again = vec![tree; wanted.saturating_sub(self.tally(tree).failures) as usize];
        self.run(&again, Stage::Repeat)
    }
}
