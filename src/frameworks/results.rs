//! The results of tests, as a framework's reader collects them.

use std::collections::BTreeSet;

use super::failure::Failure;
use super::text::Raised;
use crate::model::{FrameworkId, TestId};

/// Whether a suite tried all of its tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Complete,
    /// It printed its summary, but so it would after giving up at the first failure.
    Unclear,
    Stopped,
}

/// Tests that ran together: one start of a framework, or one of its files, packages or binaries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suite {
    pub framework: FrameworkId,
    /// Tells it from the framework's other suites in the same run. May be empty.
    pub name: String,
    pub completion: Completion,
    pub failed: BTreeSet<TestId>,
    pub passed: BTreeSet<TestId>,
    /// Every test that passed is in `passed`. Many tools print only a dot or a count.
    pub lists_passes: bool,
    /// These results came from the framework's plugin, and not from its text.
    pub is_from_plugin: bool,
}

impl Suite {
    pub(super) fn new(framework: FrameworkId, name: &str, completion: Completion) -> Self {
        let (failed, passed) = Default::default();
        let name = name.trim_start_matches("./").to_owned();
        Self { framework, name, completion, failed, passed, lists_passes: false, is_from_plugin: false }
    }

    pub(super) fn pass(&mut self, unit: &str, name: &str) {
        self.passed.insert(TestId::new(self.framework, unit, name));
    }

    /// Notes a failed test, and gives its failure.
    pub(super) fn fail(&mut self, unit: &str, name: &str, raised: Option<Raised<'_>>) -> Failure {
        let id = TestId::new(self.framework, unit, name);
        self.failed.insert(id.clone());
        Failure::in_test(id, raised)
    }
}

#[derive(Debug, Default)]
pub(super) struct Results {
    pub failures: Vec<Failure>,
    pub suites: Vec<Suite>,
    /// The frameworks that confirmed running only the selected tests.
    pub narrowed: BTreeSet<FrameworkId>,
}

impl Results {
    /// Adds a suite, unless there is no sign that it ran.
    pub fn add(&mut self, suite: Suite) {
        if suite.completion != Completion::Stopped || !suite.failed.is_empty() || !suite.passed.is_empty() {
            self.suites.push(suite);
        }
    }
}
