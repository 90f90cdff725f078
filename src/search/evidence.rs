//! Deciding whether one state holds a fault, when a single run may lie.

use super::{Outcome, Tally};

/// The odds at which a state is taken to hold the fault. A mistake here loses the culprit.
const GUILTY_ODDS: f64 = 500.0;
/// The odds at which it is taken to be free of it. A mistake here only keeps a spare change.
const INNOCENT_ODDS: f64 = 100.0;
/// Rates too close to tell apart would otherwise be tested for ever.
const MOST_RUNS: u32 = 100;

/// How the test behaved on states known to lack the fault, and on states known to hold it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    pub good: Tally,
    pub bad: Tally,
}

impl Evidence {
    /// Whether no run has gone against its state, so that one run of another can be believed.
    pub fn is_steady(self) -> bool {
        self.good.failures == 0 && self.bad.passes == 0
    }

    /// Whether bad states fail more often than good ones by three standard errors.
    pub fn is_distinct(self) -> bool {
        let angle = |tally: Tally| tally.failure_rate().sqrt().asin();
        let variance = |tally: Tally| 0.25 / f64::from(tally.verdicts());
        angle(self.bad) - angle(self.good) >= 3.0 * (variance(self.good) + variance(self.bad)).sqrt()
    }

    /// What the `runs` of one state show, or `None` while it needs another: Wald's sequential test
    /// between the two failure rates. On a steady test the first run decides.
    pub fn judge(self, runs: Tally) -> Option<Outcome> {
        if runs.unresolved >= if self.is_steady() { 1 } else { 2 } && runs.unresolved > runs.verdicts() {
            return Some(Outcome::Unresolved);
        }
        if self.is_steady() && runs.verdicts() > 0 && runs.failures * runs.passes == 0 {
            return Some(if runs.failures > 0 { Outcome::Fail } else { Outcome::Pass });
        }
        let (good, bad) = (self.good.failure_rate(), self.bad.failure_rate());
        let odds = f64::from(runs.failures) * (bad / good).ln()
            + f64::from(runs.passes) * ((1.0 - bad) / (1.0 - good)).ln();
        if odds >= GUILTY_ODDS.ln() {
            Some(Outcome::Fail)
        } else if odds <= -INNOCENT_ODDS.ln() {
            Some(Outcome::Pass)
        } else {
            (runs.verdicts() >= MOST_RUNS).then_some(Outcome::Unresolved)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(failures: u32, passes: u32) -> Tally {
        Tally { passes, failures, unresolved: 0 }
    }

    #[test]
    fn one_run_decides_on_a_steady_test() {
        let steady = Evidence { good: tally(0, 1), bad: tally(1, 0) };
        let verdicts = [tally(0, 0), tally(1, 0), tally(0, 1)].map(|runs| steady.judge(runs));
        assert_eq!(verdicts, [None, Some(Outcome::Fail), Some(Outcome::Pass)]);
    }

    #[test]
    fn a_pass_proves_little_when_the_fault_shows_half_the_time() {
        let flaky = Evidence { good: tally(0, 20), bad: tally(10, 10) };
        assert_eq!([flaky.judge(tally(0, 6)), flaky.judge(tally(0, 7))], [None, Some(Outcome::Pass)]);
        assert!(flaky.is_distinct() && !Evidence { good: tally(8, 12), ..flaky }.is_distinct());
    }

    #[test]
    fn a_failure_proves_little_when_good_states_fail_too() {
        let flaky = Evidence { good: tally(3, 17), bad: tally(20, 0) };
        assert_eq!([flaky.judge(tally(3, 0)), flaky.judge(tally(4, 0))], [None, Some(Outcome::Fail)]);
    }
}
