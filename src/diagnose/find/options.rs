//! What the caller gives a search, and what it is told while the search runs.

use super::finding::{Purpose, RunRecord, Suspect};
use crate::model::{RelPath, TestRun, TreeId};
use crate::runner::Verdict;
use crate::search::DEFAULT_CONFIDENCE;

#[derive(Clone, Debug)]
pub struct FindOptions {
    /// Files and folders to keep at their last version in every run.
    pub pins: Vec<RelPath>,
    /// Believe every run.
    pub deterministic: bool,
    /// The probability at which the bisection stops.
    pub confidence: f64,
    pub max_runs: usize,
    pub reduce: bool,
    /// Take any failing exit code for the failure.
    pub any_failure: bool,
    /// How many runs make one verdict, and by what rule.
    pub retries: usize,
    pub stability: Stability,
    /// Begin with the steps that changed the files named in the failure.
    pub follow_trace: bool,
    /// The states hold the test files at their version from the start.
    pub original_tests: bool,
    /// Run only the failing tests, once that is seen to reproduce them.
    pub narrow: bool,
    /// The agents' own test runs, oldest first, each with its state. They say what to try first.
    pub agent_runs: Vec<(TreeId, TestRun)>,
}

impl Default for FindOptions {
    fn default() -> Self {
        Self {
            pins: Vec::new(),
            deterministic: false,
            confidence: DEFAULT_CONFIDENCE,
            max_runs: 1000,
            reduce: true,
            any_failure: false,
            retries: 1,
            stability: Stability::Majority,
            follow_trace: true,
            original_tests: false,
            narrow: true,
            agent_runs: Vec::new(),
        }
    }
}

impl FindOptions {
    /// Even on a test that looked steady, one pass is too little to build on.
    pub(super) fn least_passes(&self) -> u32 {
        if self.deterministic { 1 } else { 2 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    Majority,
    RequireAllPass,
}

/// Where a search stands as a round of runs begins.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    pub purpose: Purpose,
    /// The steps about to be tested. Empty for states made of parts of steps.
    pub testing: &'a [u32],
    pub runs: &'a [RunRecord],
    pub suspects: &'a [Suspect],
    /// Where the guilty lines are, such as "pricing.py:12 in the snapshot of step 4", once only the
    /// check for what else their undo does is left.
    pub guilty: Option<&'a str>,
}

impl Progress<'_> {
    pub fn likeliest(&self) -> Option<&Suspect> {
        self.suspects.iter().max_by(|a, b| a.probability.total_cmp(&b.probability))
    }

    /// Such as "testing step 12".
    pub fn doing(&self) -> String {
        if let Some(found) = self.guilty {
            return format!("found {found}; checking the undo");
        }
        let steps = self.testing.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        match self.purpose {
            Purpose::Search if self.runs.is_empty() => {
                "preparing a sandbox and testing the latest snapshot".into()
            }
            Purpose::Search if self.runs.iter().all(|run| run.verdict == Verdict::Pass) => {
                "it passes, so it is repeated in case it is flaky (--deterministic runs it once)".into()
            }
            Purpose::Search if !steps.is_empty() => format!("testing step {steps}"),
            Purpose::Search => "testing a commit".into(),
            Purpose::Reduce => "narrowing it down to lines".into(),
            Purpose::Verify => "checking the answer".into(),
        }
    }
}
