//! The one search that the dashboard has under way.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::error::ApiError;
use crate::app::find::{Request, find};
use crate::diagnose::find::{Purpose, RunRecord, Suspect};
use crate::model::{SessionId, Timestamp, hinted};
use crate::runner::Cancel;

#[derive(Default)]
pub(super) struct Searches {
    standing: Mutex<Option<RunningSearch>>,
    worker: Mutex<Option<(Cancel, JoinHandle<()>)>>,
}

/// Where the search stands, or why it ended without an answer.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct RunningSearch {
    /// Counts the searches of this launch.
    number: u32,
    session: SessionId,
    command: String,
    started_at: Timestamp,
    purpose: Purpose,
    testing: Vec<u32>,
    suspects: Vec<Suspect>,
    /// How many runs come before `runs`.
    earlier_runs: usize,
    runs: Vec<RunRecord>,
    is_running: bool,
    failure: Option<ApiError>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Searches {
    pub fn begin(self: Arc<Self>, start: PathBuf, session: SessionId, request: Request) -> Result<()> {
        let mut worker = locked(&self.worker);
        let mut standing = locked(&self.standing);
        if standing.as_ref().is_some_and(|standing| standing.is_running) {
            return Err(hinted("a search is already running", "wait for it, or stop it"));
        }
        *standing = Some(RunningSearch {
            number: standing.as_ref().map_or(1, |last| last.number + 1),
            session,
            command: request.command.clone(),
            started_at: Timestamp::now(),
            purpose: Purpose::Search,
            testing: Vec::new(),
            suspects: Vec::new(),
            earlier_runs: 0,
            runs: Vec::new(),
            is_running: true,
            failure: None,
        });
        let (searches, cancel) = (self.clone(), request.cancel.clone());
        let thread = std::thread::spawn(move || {
            let searched = find(&start, &request, |progress| {
                searches.change(|standing| {
                    (standing.purpose, standing.testing) = (progress.purpose, progress.testing.into());
                    standing.suspects = progress.suspects.into();
                    standing.runs.extend_from_slice(&progress.runs[standing.runs.len()..]);
                });
            });
            let failure = searched.err().map(ApiError::from);
            searches.change(|standing| (standing.is_running, standing.failure) = (false, failure));
        });
        *worker = Some((cancel, thread));
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut RunningSearch)) {
        locked(&self.standing).as_mut().map(change);
    }

    /// Less the first `runs` of the search `number`, which the asker has.
    pub fn standing(&self, number: u32, runs: usize) -> Option<RunningSearch> {
        let mut standing = locked(&self.standing).clone()?;
        standing.earlier_runs = if standing.number == number { runs.min(standing.runs.len()) } else { 0 };
        standing.runs.drain(..standing.earlier_runs);
        Some(standing)
    }

    /// The search then ends with what it knows.
    pub fn stop(&self) {
        locked(&self.worker).iter().for_each(|(cancel, _)| cancel.cancel());
    }

    /// Stops the search, and waits until no test of its own is left running.
    pub fn finish(&self) {
        self.stop();
        if let Some((_, thread)) = locked(&self.worker).take() {
            thread.join().ok();
        }
    }
}
