//! Lets other processes watch and stop a search while it runs.
//!
//! A search appends its progress to a file in the store, and holds that file's lock, so a killed search
//! is never taken for a running one. Another process stops it by creating a second file beside it.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnose::find::{Progress, Purpose, RunRecord, Suspect};
use crate::model::{SessionId, Timestamp};
use crate::repo::Worktree;
use crate::runner::Cancel;
use crate::secrets::redact;
use crate::sys::folder::{self, Replace, if_present};

const PROGRESS: &str = "jsonl";
const STOP: &str = "stop";
const STOP_POLL: Duration = Duration::from_millis(200);

/// Where a search stands. Each line of its file is one of these, with only the runs that are new.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunningSearch {
    pub id: String,
    pub session: SessionId,
    command: String,
    started_at: Timestamp,
    purpose: Purpose,
    testing: Vec<u32>,
    suspects: Vec<Suspect>,
    /// How many runs come before `runs`.
    earlier_runs: usize,
    runs: Vec<RunRecord>,
}

impl RunningSearch {
    /// Leaves out the first `count` runs, which the reader has or does not want.
    pub fn skip_runs(&mut self, count: usize) {
        self.earlier_runs += self.runs.drain(..count.min(self.runs.len())).count();
    }
}

/// Publishes one search until it is dropped. A search does not depend on it, so its errors are only logged.
pub(super) struct ProgressFile {
    path: PathBuf,
    file: Option<File>,
    last: RunningSearch,
    /// Dropping this ends the thread that waits for a request to stop.
    _watching: mpsc::Sender<()>,
}

impl ProgressFile {
    pub fn create(worktree: &Worktree, session: &SessionId, command: &str, cancel: &Cancel) -> Self {
        let started_at = Timestamp::now();
        let id = format!("{}-{}", started_at.0, std::process::id());
        let path = folder(worktree).join(&id).with_extension(PROGRESS);
        let file =
            create_locked(&path).inspect_err(|error| tracing::debug!(%error, "cannot publish the search"));
        let (watching, ended) = mpsc::channel();
        let (request, cancel) = (path.with_extension(STOP), cancel.clone());
        std::thread::spawn(move || {
            while ended.recv_timeout(STOP_POLL) == Err(RecvTimeoutError::Timeout) {
                if request.exists() {
                    return cancel.cancel();
                }
            }
        });
        let last = RunningSearch {
            id,
            session: session.clone(),
            command: redact(command).into_owned(),
            started_at,
            purpose: Purpose::Search,
            testing: Vec::new(),
            suspects: Vec::new(),
            earlier_runs: 0,
            runs: Vec::new(),
        };
        Self { path, file: file.ok(), last, _watching: watching }
    }

    pub fn update(&mut self, progress: &Progress<'_>) {
        let Some(file) = &mut self.file else { return };
        let last = &mut self.last;
        last.skip_runs(usize::MAX);
        last.runs.extend(progress.runs.iter().skip(last.earlier_runs).cloned());
        (last.purpose, last.testing, last.suspects) =
            (progress.purpose, progress.testing.into(), progress.suspects.into());
        let mut append = || anyhow::Ok(file.write_all((serde_json::to_string(last)? + "\n").as_bytes())?);
        if let Err(error) = append() {
            tracing::debug!(%error, "cannot publish the search's progress");
            self.file = None;
        }
    }
}

impl Drop for ProgressFile {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// The searches that are running in any worktree of the repository, oldest first.
pub fn searches(worktree: &Worktree) -> Result<Vec<RunningSearch>> {
    let mut searches = Vec::new();
    for entry in if_present(folder(worktree).read_dir())?.into_iter().flatten() {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == PROGRESS) {
            searches.extend(read(&path)?);
        }
    }
    searches.sort_by_key(|search| search.started_at);
    Ok(searches)
}

/// Asks the search `id` to end with what it knows. One that has ended already is no error.
pub fn stop(worktree: &Worktree, id: &str) -> Result<()> {
    if searches(worktree)?.iter().any(|search| search.id == id) {
        File::create(folder(worktree).join(id).with_extension(STOP))?;
    }
    Ok(())
}

fn folder(worktree: &Worktree) -> PathBuf {
    worktree.repository.store_dir().join("running")
}

/// The file gets its name only once it is locked.
fn create_locked(path: &Path) -> Result<File> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(folder::replace(path, Replace::default().private(), |file| {
        file.lock().and_then(|()| file.try_clone())
    })?)
}

fn read(path: &Path) -> Result<Option<RunningSearch>> {
    let Some(mut file) = if_present(File::open(path))? else { return Ok(None) };
    match file.try_lock_shared() {
        Ok(()) => {
            remove(path);
            return Ok(None);
        }
        Err(TryLockError::WouldBlock) => {}
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    // The last line may be half written.
    let updates =
        serde_json::Deserializer::from_slice(&bytes).into_iter::<RunningSearch>().map_while(Result::ok);
    Ok(updates.reduce(|mut earlier, mut next| {
        earlier.runs.append(&mut next.runs);
        RunningSearch { earlier_runs: 0, runs: earlier.runs, ..next }
    }))
}

/// What cannot be removed is harmless, since nobody holds its lock.
fn remove(path: &Path) {
    for file in [path, &path.with_extension(STOP)] {
        fs::remove_file(file).ok();
    }
}
