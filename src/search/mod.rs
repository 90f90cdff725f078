//! The two searches, free of I/O: where in a history a test's behaviour changed ([`ChangePoint`]),
//! and which of a set of changes make it fail ([`reduce`]). `docs/internals/search.md` gives the method.

mod change_point;
mod evidence;
mod history;
mod rates;
mod reduce;
mod untestable;

pub use change_point::{Belief, ChangePoint, Conclusion, DEFAULT_CONFIDENCE, Shift};
pub use evidence::Evidence;
pub use history::History;
pub use rates::{Beta, RatePrior};
pub use reduce::{FULLY_GROUPED, GROUP_TRIALS, Item, LIKELIEST_GROUPS, Reduction, Trial, reduce};

/// What one run says about the failure being looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Pass,
    /// Failed in the way being looked for.
    Fail,
    /// Says nothing: it did not build, was skipped, or failed in another way.
    Unresolved,
}

/// The outcomes of repeated runs of one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tally {
    pub passes: u32,
    pub failures: u32,
    pub unresolved: u32,
}

impl Tally {
    pub fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Pass => self.passes += 1,
            Outcome::Fail => self.failures += 1,
            Outcome::Unresolved => self.unresolved += 1,
        }
    }

    /// The runs that passed or failed.
    pub fn verdicts(self) -> u32 {
        self.passes + self.failures
    }

    /// Whether the state both passed and failed.
    pub fn is_mixed(self) -> bool {
        self.passes > 0 && self.failures > 0
    }

    /// An estimate that is never quite 0 or 1, and one half before any run.
    pub fn failure_rate(self) -> f64 {
        (f64::from(self.failures) + 0.5) / (f64::from(self.verdicts()) + 1.0)
    }
}

impl FromIterator<Outcome> for Tally {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        let mut tally = Self::default();
        outcomes.into_iter().for_each(|outcome| tally.add(outcome));
        tally
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |all, one| Self {
            passes: all.passes + one.passes,
            failures: all.failures + one.failures,
            unresolved: all.unresolved + one.unresolved,
        })
    }
}

/// Keeps the `count` positions that are farthest from those being tested now, since they add the most.
pub fn keep_farthest(positions: &mut Vec<usize>, busy: &[usize], count: usize) {
    positions.sort_by_key(|at| std::cmp::Reverse(busy.iter().map(|other| other.abs_diff(*at)).min()));
    positions.truncate(count);
}

/// Prior weights that favour the places that a failure's output points at: those share 60% of the
/// belief, and all share the rest. Even when nothing is named.
pub fn favouring(named: &[bool]) -> Vec<f64> {
    let (all, count) = (named.len() as f64, named.iter().filter(|&&named| named).count() as f64);
    let even = if count == 0.0 { 1.0 } else { 0.4 } / all;
    named.iter().map(|&named| if named { even + 0.6 / count } else { even }).collect()
}
