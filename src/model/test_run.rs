//! Tests, and the runs of them that an agent made.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::path::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FrameworkId {
    Pytest,
    Unittest,
    /// Rust's harness, under `cargo test` or nextest.
    Libtest,
    Go,
    Jest,
    Vitest,
    Mocha,
    /// `node --test`, and anything else that prints TAP.
    Node,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TestId {
    pub framework: FrameworkId,
    /// The test's file, module, package or binary. Empty when the output does not say.
    pub unit: String,
    /// The test's name, after those of the groups around it.
    pub name: String,
}

impl TestId {
    pub fn new(framework: FrameworkId, unit: &str, name: &str) -> Self {
        Self { framework, unit: unit.trim_start_matches("./").to_owned(), name: name.to_owned() }
    }

    /// Whether another framework calls this test `other`, as after a move from Jest to Vitest or from
    /// unittest to pytest. They differ in their separators, and in the folder that units are named from.
    pub fn is_same_in_another_framework(&self, other: &Self) -> bool {
        fn parts(text: &str) -> Vec<&str> {
            text.split(['/', '.', ':', '>', '›']).map(str::trim).filter(|part| !part.is_empty()).collect()
        }
        let [unit, other_unit] = [self, other].map(|test| parts(test.unit.trim_end_matches(".py")));
        self.framework != other.framework
            && parts(&self.name) == parts(&other.name)
            && (unit.ends_with(&other_unit) || other_unit.ends_with(&unit))
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = match self.framework {
            _ if self.unit.is_empty() => "",
            FrameworkId::Pytest => "::",
            FrameworkId::Unittest | FrameworkId::Go => ".",
            FrameworkId::Vitest => " > ",
            FrameworkId::Libtest | FrameworkId::Jest | FrameworkId::Mocha | FrameworkId::Node => " › ",
        };
        write!(f, "{}{separator}{}", self.unit, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestStatus {
    Passed,
    Failed,
    /// The output was cut or hidden, and the agent did not say how the command ended.
    Unknown,
}

/// What is kept of a call that ran tests. Its output is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestRun {
    /// The part of the call that ran tests, without pipes to `tail` and the like. Secrets are redacted.
    pub command: String,
    /// Where `command` starts.
    pub folder: RelPath,
    /// `command` is complete: nothing in it was redacted, or depends on the rest of the call.
    pub can_rerun: bool,
    pub status: TestStatus,
    /// That of the whole call, where the agent reports one. After a pipe it is not the tests' own.
    #[serde(default)]
    pub exit_code: Option<i64>,
    /// The counts in the framework's summary; 0 where there was none.
    pub passed: u32,
    pub failed: u32,
    /// The first of the tests that the output names as failed.
    pub failing: Vec<TestId>,
}
