//! The tests that a narrowed run is limited to.

use serde::Serialize;

use super::failure::{FrameworkId, TestId};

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
    pub(super) fn names(&self, framework: FrameworkId) -> impl Iterator<Item = &str> {
        self.tests.iter().filter(move |test| test.framework == framework).map(|test| test.name.as_str())
    }
}
