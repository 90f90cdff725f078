//! Chooses the fewest tests that still show a failure.
//!
//! A selection is used for a failure only after a run of it has reproduced that failure. The tests
//! alone are tried first, then their files. If neither does, the whole command is run. A selection keeps
//! to one file or package, since loading or building each further one can take as long as the first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::run::Run;
use super::verdict::Target;
use crate::frameworks::{Failure, Granularity, Selection, can_select};
use crate::model::TestId;

/// A file's failing tests are selected together, so that one run serves the search for each. Beyond this
/// many, a narrowed run would no longer be quick.
pub const MOST_SELECTED: usize = 12;

#[derive(Debug, Default)]
pub(super) struct Narrowing {
    /// The selections that reproduced each failure. The last is the one in use.
    proven: BTreeMap<Failure, Vec<Arc<Selection>>>,
    tried: BTreeSet<(TestId, Granularity)>,
}

impl Narrowing {
    /// The selection that is known to show one of the target's failures.
    pub fn selection(&self, target: &Target) -> Option<&Arc<Selection>> {
        let is_only_tests = target.failures().iter().all(|failure| failure.test().is_some());
        if is_only_tests {
            target.failures().iter().find_map(|failure| self.proven.get(failure)?.last())
        } else {
            None
        }
    }

    /// Whether a run's result can be believed for `target`.
    pub fn bears_on(&self, run: &Run, target: &Target) -> bool {
        let Some(selection) = &run.selection else { return true };
        let is_proven = |failure| self.proven.get(failure).is_some_and(|proven| proven.contains(selection));
        target.failures().iter().any(is_proven)
            && target.failures().iter().all(|failure| failure.test().is_some())
    }

    /// The next selection to try for a target that has none yet, or one that spans several files. It is given only once.
    pub fn next_to_try(&mut self, target: &Target) -> Option<Selection> {
        let report = &target.model()?.report;
        let own: Vec<&TestId> = target.failures().iter().map(Failure::test).collect::<Option<_>>()?;
        let is_in_one_unit =
            |known: &Arc<Selection>| known.tests.iter().all(|test| test.unit == known.tests[0].unit);
        if self.selection(target).is_some_and(is_in_one_unit) || !report.is_worth_narrowing_to(own[0]) {
            return None;
        }
        [Granularity::Tests, Granularity::Files].into_iter().find_map(|granularity| {
            let is_untried = |test: &TestId| {
                test.unit == own[0].unit
                    && can_select(test, granularity)
                    && !self.tried.contains(&(test.clone(), granularity))
            };
            if !is_untried(own[0]) {
                return None;
            }
            let others = report.failures.iter().filter_map(Failure::test).filter(|test| !own.contains(test));
            let tests = own.iter().copied().chain(others).filter(|test| is_untried(test));
            let tests: Vec<TestId> = tests.take(MOST_SELECTED).cloned().collect();
            self.tried.extend(tests.iter().map(|test| (test.clone(), granularity)));
            Some(Selection { granularity, tests })
        })
    }

    /// Takes note of which of the `expected` failures a narrowed run reproduced. Says whether any was.
    pub fn learn(&mut self, run: &Run, expected: &[Failure]) -> bool {
        let Some(selection) = &run.selection else { return false };
        let is_reproduced = |failure: &&Failure| {
            let is_applied = failure.test().is_some_and(|test| run.report.narrowed.contains(&test.framework));
            is_applied && run.covers(failure) && run.shows(failure)
        };
        let mut reproduced = expected.iter().filter(is_reproduced).peekable();
        let is_any = reproduced.peek().is_some();
        for failure in reproduced {
            self.proven.entry(failure.clone()).or_default().push(selection.clone());
        }
        is_any
    }
}
