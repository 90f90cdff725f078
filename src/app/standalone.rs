//! The searches that need no recorded session: `commit-delta` and `git bayesect run`.

use std::path::Path;

use anyhow::Result;

use super::rewind::revert_unrecorded;
use super::upkeep::schedule::start_for_pool_if_due;
use crate::diagnose::bayesect::{Bisection, Observation, RunRequest};
use crate::diagnose::delta::{self, Delta, Request, Trial};
use crate::diagnose::standalone::Testing;
use crate::runner::{Pool, Run};

/// Reduces the changes in the project around `start`. A revert goes through the same journal as `agentcov
/// revert`.
pub fn commit_delta(start: &Path, request: &Request, watch: &mut dyn FnMut(&Trial)) -> Result<Delta> {
    tidy_sandboxes(&request.testing)?;
    delta::reduce(start, request, watch, &revert_unrecorded)
}

pub fn run_bayesect(
    bisection: &mut Bisection,
    request: &RunRequest,
    watch: &mut dyn FnMut(&str, Observation, &Run),
) -> Result<()> {
    tidy_sandboxes(&request.testing)?;
    bisection.run(request, watch)
}

fn tidy_sandboxes(testing: &Testing) -> Result<()> {
    start_for_pool_if_due(&Pool::new(testing.sandbox_dir.as_deref())?);
    Ok(())
}
