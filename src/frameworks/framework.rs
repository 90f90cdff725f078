//! What every test framework's module provides.

use super::plugins::{Plugins, Variables};
use super::results::Results;
use super::selection::{Granularity, Selection};
use crate::model::{FrameworkId, TestId};

pub(super) trait Framework: Sync {
    fn id(&self) -> FrameworkId;

    /// Whether a line is one that only this framework prints. Its text is read only if there is one,
    /// and whatever lies between two such lines is taken for the output of its tests.
    fn recognises(&self, line: &str) -> bool;

    /// Reads printed results. `lines` may hold other tools' output too.
    fn read(&self, lines: &[&str], results: &mut Results);

    /// The unit and name of a test that the framework's plugin reported.
    fn unit_and_name<'a>(&self, file: &'a str, name: &'a str) -> (&'a str, &'a str) {
        (file, name)
    }

    /// Whether its tests can be selected only where its plugin has reported results.
    fn needs_plugin(&self) -> bool {
        false
    }

    fn can_select(&self, test: &TestId, granularity: Granularity) -> bool {
        granularity == Granularity::Tests || !test.unit.is_empty()
    }

    /// Sets the variables, beyond those that every plugin reads, that limit a run to `selection`.
    fn select(&self, _selection: &Selection, _plugins: Plugins<'_>, _variables: &mut Variables) {}
}
