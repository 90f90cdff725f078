//! Everything that one run of a command showed.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::failure::Failure;
use super::registry::{FRAMEWORKS, framework};
use super::results::{Completion, Results, Suite};
use super::{events, fallback, findings, text};
use crate::model::{FrameworkId, TestId};

/// What a command left behind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Output<'a> {
    /// Both streams, as `plain` text.
    pub text: &'a str,
    /// What the plugins wrote. Empty where they were not used.
    pub events: &'a str,
    pub exit_code: i32,
    /// The project's folder, from which files are named.
    pub root: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// In the order of the output, each once. Empty when the command exited with 0, and only then.
    pub failures: Vec<Failure>,
    pub suites: Vec<Suite>,
    /// The frameworks that confirmed running only the selected tests.
    pub narrowed: BTreeSet<FrameworkId>,
}

impl Report {
    pub fn read(output: Output<'_>) -> Self {
        let text = relative_to(output.root, output.text);
        let lines = text::unprefixed(&text);
        let mut results = Results::default();
        events::read(output.events, output.root, &mut results);
        let reported: BTreeSet<FrameworkId> = results.suites.iter().map(|suite| suite.framework).collect();
        let is_unexplained = output.exit_code != 0 && results.failures.is_empty();

        let mut outside_tests = vec![true; lines.len()];
        for framework in FRAMEWORKS {
            let Some(first) = lines.iter().position(|line| framework.recognises(line)) else { continue };
            let last = lines.iter().rposition(|line| framework.recognises(line)).unwrap_or(first);
            let known = results.failures.len();
            if is_unexplained || !reported.contains(&framework.id()) {
                framework.read(&lines, &mut results);
            }
            if results.failures.len() > known || reported.contains(&framework.id()) {
                outside_tests[first..=last].fill(false);
            }
        }

        let Results { mut failures, mut suites, narrowed } = results;
        if output.exit_code == 0 {
            // The command has the last word: it may retry tests, or expect some to fail.
            failures.clear();
        } else {
            let outside: Vec<&str> =
                lines.iter().zip(outside_tests).filter(|pair| pair.1).map(|pair| *pair.0).collect();
            failures.extend(findings::of_known_tools(&outside));
            if failures.is_empty() {
                failures = fallback::failures(&lines, output.exit_code);
            }
        }
        // A test with subtests or retries may be reported both ways.
        for Suite { passed, failed, .. } in &mut suites {
            passed.retain(|test| !failed.contains(test));
        }
        Self { failures: distinct(failures), suites, narrowed }
    }

    /// Only what test frameworks printed, for a run whose exit code is not known.
    pub(super) fn of_tests(output: &str, root: &str) -> Self {
        let text = relative_to(root, output);
        let (lines, mut results) = (text::unprefixed(&text), Results::default());
        for framework in
            FRAMEWORKS.iter().filter(|framework| lines.iter().any(|line| framework.recognises(line)))
        {
            framework.read(&lines, &mut results);
        }
        Self { failures: distinct(results.failures), suites: results.suites, narrowed: BTreeSet::new() }
    }

    /// For a run whose output says nothing, since it did not start or did not end.
    pub fn of(failure: Failure) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }

    /// What this run calls `test`. That is its own id, unless the run used another framework for it.
    /// If several tests could be the one, none is chosen.
    pub fn id_of<'a>(&'a self, test: &'a TestId) -> &'a TestId {
        if self.suites.iter().any(|suite| suite.framework == test.framework) {
            return test;
        }
        let listed = self.suites.iter().flat_map(|suite| suite.failed.iter().chain(&suite.passed));
        let mut same = listed.filter(|other| test.is_same_in_another_framework(other));
        match same.next() {
            Some(first) if same.all(|other| other == first) => first,
            _ => test,
        }
    }

    pub fn shows(&self, failure: &Failure) -> bool {
        let Failure::Test { id, error } = failure else { return self.failures.contains(failure) };
        let id = self.id_of(id);
        let is_it = |other: &Failure| matches!(other, Failure::Test { id: its, error: raised } if its == id && raised == error);
        self.failures.iter().any(is_it)
    }

    /// Whether running `test` alone may work, and would leave anything out.
    pub fn is_worth_narrowing_to(&self, test: &TestId) -> bool {
        let is_reachable = |suite: &Suite| suite.is_from_plugin || !framework(test.framework).needs_plugin();
        let has_others = |suite: &Suite| !suite.lists_passes || suite.passed.len() + suite.failed.len() > 1;
        self.suites.iter().any(|suite| suite.failed.contains(test) && is_reachable(suite))
            && (self.suites.len() > 1
                || self
                    .suites
                    .iter()
                    .any(|suite| has_others(suite) || suite.completion != Completion::Complete))
    }

    /// Adds what a later part of the same command showed.
    pub fn extend(&mut self, later: Self) {
        let new: Vec<_> =
            later.failures.into_iter().filter(|failure| !self.failures.contains(failure)).collect();
        self.failures.extend(new);
        self.suites.extend(later.suites);
        self.narrowed.extend(later.narrowed);
    }
}

fn relative_to(root: &str, text: &str) -> String {
    if root.is_empty() { text.to_owned() } else { text.replace(&format!("{root}/"), "") }
}

fn distinct(mut failures: Vec<Failure>) -> Vec<Failure> {
    let mut seen = FxHashSet::default();
    failures.retain(|failure| seen.insert(failure.clone()));
    failures
}
