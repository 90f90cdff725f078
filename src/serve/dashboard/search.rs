//! Runs the searches that the dashboard starts, one at a time. Their progress is read from the store, like
//! that of any other search.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::error::ApiError;
use crate::app::find::{Request, find};
use crate::model::{Timestamp, hinted};
use crate::runner::Cancel;

#[derive(Default)]
pub(super) struct Searches {
    worker: Mutex<Option<(Cancel, JoinHandle<()>)>>,
    failure: Arc<Mutex<Option<SearchFailure>>>,
}

/// The error that ended the last search after it had started.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct SearchFailure {
    at: Timestamp,
    #[serde(flatten)]
    error: ApiError,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Searches {
    /// Returns when the search is about to run its first test, or with the reason why it cannot.
    pub fn begin(&self, start: PathBuf, request: Request) -> Result<()> {
        let mut worker = locked(&self.worker);
        if worker.as_ref().is_some_and(|(_, thread)| !thread.is_finished()) {
            return Err(hinted("a search is already running", "wait for it, or stop it"));
        }
        *locked(&self.failure) = None;
        let (failure, cancel) = (self.failure.clone(), request.cancel.clone());
        let (started, wait_for_start) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            // Closing the channel without an error says that the search has started.
            let mut started = Some(started);
            let Err(error) = find(&start, &request, |_| started = None) else { return };
            match started {
                Some(started) => started.send(error).expect("`begin` is waiting"),
                None => *locked(&failure) = Some(SearchFailure { at: Timestamp::now(), error: error.into() }),
            }
        });
        if let Ok(error) = wait_for_start.recv() {
            return Err(error);
        }
        *worker = Some((cancel, thread));
        Ok(())
    }

    pub fn failure(&self) -> Option<SearchFailure> {
        locked(&self.failure).clone()
    }

    /// Stops the search, and waits until none of its tests is running.
    pub fn finish(&self) {
        if let Some((cancel, thread)) = locked(&self.worker).take() {
            cancel.cancel();
            // A panic has been printed already.
            thread.join().ok();
        }
    }
}
