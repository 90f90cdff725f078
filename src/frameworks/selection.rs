//! The tests that a narrowed run is limited to.

use crate::model::{FrameworkId, TestId};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    Tests,
    /// Every test in the files of the selected ones, for a test that depends on its neighbours.
    Files,
}

/// The plugins receive this as JSON. They match a unit by the end of a file's path, since printed
/// results give paths from whatever folder the tests ran in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Selection {
    pub granularity: Granularity,
    pub tests: Vec<TestId>,
}

impl Selection {
    pub fn includes(&self, test: &TestId) -> bool {
        self.tests.iter().any(|selected| {
            let unit = selected.unit.rsplit("../").next().unwrap_or_default();
            // libtest is given only names, whichever binary they are in.
            let is_in_unit = test.unit.ends_with(unit) || test.framework == FrameworkId::Libtest;
            selected.framework == test.framework
                && is_in_unit
                && (self.granularity == Granularity::Files || selected.name == test.name)
        })
    }

    pub(super) fn of(&self, framework: FrameworkId) -> impl Iterator<Item = &TestId> {
        self.tests.iter().filter(move |test| test.framework == framework)
    }

    pub(super) fn names(&self, framework: FrameworkId) -> impl Iterator<Item = &str> {
        self.of(framework).map(|test| test.name.as_str())
    }
}
