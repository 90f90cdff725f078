//! What a search needs from whatever runs its tests.

use std::sync::Arc;

use anyhow::Result;

use super::run::{Run, Subject};
use crate::frameworks::Selection;

#[derive(Clone, Debug)]
pub struct Job {
    pub subject: Subject,
    /// The tests to run, or `None` for the whole command.
    pub selection: Option<Arc<Selection>>,
}

pub trait Executor {
    /// How many jobs may be under way at once. At least 1.
    fn slots(&self) -> usize;

    /// Starts a job and returns at once. A slot must be free.
    fn start(&mut self, job: Job) -> Result<()>;

    /// The next run to end. A job must be under way. Fails with `Interrupted` once cancelled.
    fn wait(&mut self) -> Result<Run>;
}
