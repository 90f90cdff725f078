//! What a caller gives a reduction: its options, and the results of the test.

use std::collections::BTreeSet;

use crate::model::RelPath;
use crate::search::{Evidence, Outcome};

#[derive(Clone, Debug, Default)]
pub struct ReduceOptions {
    /// The most states to hand to the test at once; at least 1.
    pub jobs: usize,
    /// The runs so far of good and of bad states. They say whether the test is flaky, and how.
    pub evidence: Evidence,
    /// The files that the failure names, whose changes are tried first.
    pub named: BTreeSet<RelPath>,
    /// Run every state at least this often.
    pub least_runs: u32,
    /// The user vouches that the test is steady, so the answer is not run again.
    pub deterministic: bool,
    /// Stop at whole hunks.
    pub hunks_only: bool,
}

/// Why states are being tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Files,
    Hunks,
    Lines,
    /// To confirm the answer, or to measure how flaky the test is.
    Repeat,
}

/// One run of the test.
#[derive(Clone, Debug)]
pub struct Tested {
    pub outcome: Outcome,
    /// Read for missing names when the outcome is unresolved.
    pub output: String,
}
