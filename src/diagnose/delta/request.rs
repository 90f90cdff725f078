//! What `commit-delta` is asked to do.

use std::time::Duration;

use crate::diagnose::standalone::Testing;

#[derive(Clone, Debug)]
pub struct Request {
    pub testing: Testing,
    /// The revision that is known to be good.
    pub base: String,
    /// By default, a minute or five times the longest run.
    pub timeout: Option<Duration>,
    /// Run every candidate at least this often.
    pub confirm: u32,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub pin: Vec<String>,
    pub any_failure: bool,
    pub hunks_only: bool,
    /// Run only the failing tests, once that is seen to reproduce them.
    pub narrow: bool,
    pub revert: bool,
}
