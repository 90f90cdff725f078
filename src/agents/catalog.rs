//! Remembers which sessions each file holds, so that a search for transcripts opens only the files
//! that are new or have changed. It is only a cache. It also collects what a search could not read.

use std::collections::{BTreeMap, BTreeSet};

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::name::AgentName;
use super::shared::folders::{self, Kind};
use super::transcript::Transcript;
use crate::model::{SessionId, Timestamp};
use crate::sys::folder;

/// Of the program and of this file's layout. Another version may find other sessions in a file.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");

#[derive(Default)]
pub struct Catalog {
    saved: BTreeMap<PathBuf, Entry>,
    fresh: Mutex<Vec<(PathBuf, Entry)>>,
    problems: Mutex<BTreeMap<AgentName, BTreeSet<String>>>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The size and time of the file, and of its journal if it is a database.
    stamps: [Option<(u64, i64)>; 2],
    sessions: Vec<Session>,
}

/// A [`Transcript`] without its agent, with times as nanoseconds.
#[derive(Clone, Serialize, Deserialize)]
struct Session {
    id: SessionId,
    path: PathBuf,
    cwd: Option<String>,
    started: i64,
    commit: Option<String>,
    offset: u64,
    updated: Option<i64>,
    forked_from: Option<SessionId>,
}

impl Session {
    fn of(transcript: Transcript) -> Self {
        let Transcript { agent: _, session, path, cwd, started, commit, offset, updated, forked_from } =
            transcript;
        let (started, updated) = (started.0, updated.map(|time| time.0));
        Self { id: session, path, cwd, started, commit, offset, updated, forked_from }
    }

    fn transcript(self, agent: AgentName) -> Transcript {
        let Self { id, path, cwd, started, commit, offset, updated, forked_from } = self;
        let (started, updated) = (Timestamp(started), updated.map(Timestamp));
        Transcript { agent, session: id, path, cwd, started, commit, offset, updated, forked_from }
    }
}

impl Catalog {
    pub fn load(file: &Path) -> Self {
        // A cache that cannot be read is built again.
        let bytes = std::fs::read(file).unwrap_or_default();
        let saved = postcard::from_bytes::<(&str, _)>(&bytes).ok().filter(|(version, _)| *version == VERSION);
        Self { saved: saved.map(|(_, saved)| saved).unwrap_or_default(), ..Self::default() }
    }

    pub fn save(mut self, file: &Path) -> Result<()> {
        let fresh = self.fresh.into_inner().unwrap_or_else(PoisonError::into_inner);
        if fresh.is_empty() {
            return Ok(());
        }
        self.saved.extend(fresh);
        self.saved.retain(|path, _| path.exists());
        Ok(folder::write(file, &postcard::to_stdvec(&(VERSION, &self.saved))?)?)
    }

    /// A line for each agent of which something was found and could not be read. Any of it may hold
    /// sessions of this project.
    pub fn problems(&self) -> Vec<String> {
        let describe = |(agent, problems): (&AgentName, &BTreeSet<String>)| {
            let more = if problems.len() > 1 {
                format!(" (and {} more)", problems.len() - 1)
            } else {
                String::new()
            };
            Some(format!("{agent}: {}{more}", problems.first()?))
        };
        self.problems.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(describe).collect()
    }

    fn note_problem(&self, agent: AgentName, problem: String) {
        self.problems
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(agent)
            .or_default()
            .insert(problem);
    }

    /// As `folders::files`, and notes the folders that cannot be read.
    pub(super) fn files(
        &self,
        agent: AgentName,
        folder: &Path,
        depth: usize,
        keep: impl Fn(&str) -> bool,
    ) -> Vec<PathBuf> {
        folders::list(folder, depth, Kind::File, keep, |error| self.note_problem(agent, error.to_string()))
    }

    /// As `folders::subfolders`, and notes a folder that cannot be read.
    pub(super) fn subfolders(
        &self,
        agent: AgentName,
        folder: &Path,
        keep: impl Fn(&str) -> bool,
    ) -> Vec<PathBuf> {
        folders::list(folder, 1, Kind::Folder, keep, |error| self.note_problem(agent, error.to_string()))
    }

    /// The result for a file that should hold a session, and in which none was recognised.
    pub(super) fn not_understood(path: &Path) -> Result<Vec<Transcript>> {
        /// An agent that was stopped at once leaves a file with hardly anything in it.
        const STUB_BYTES: u64 = 1024;
        ensure!(path.metadata()?.len() <= STUB_BYTES, "this version of agentcov does not support its layout");
        Ok(Vec::new())
    }

    /// What `look` finds in `path`, or found when the file was last as it is now.
    pub(super) fn sessions(
        &self,
        agent: AgentName,
        path: &Path,
        look: impl FnOnce() -> Result<Vec<Transcript>>,
    ) -> Vec<Transcript> {
        let is_database = path.extension().is_some_and(|extension| extension == "db");
        let stamps =
            [folders::stamp(path), is_database.then(|| folders::stamp(&folders::journal(path))).flatten()];
        if let Some(entry) = self.saved.get(path).filter(|entry| entry.stamps == stamps) {
            return entry.sessions.iter().cloned().map(|session| session.transcript(agent)).collect();
        }
        let found = match stamps[0].map(|_| look()) {
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                self.note_problem(agent, format!("{} was not read: {}", path.display(), error.root_cause()));
                return Vec::new();
            }
            None => return Vec::new(),
        };
        let entry = Entry { stamps, sessions: found.iter().cloned().map(Session::of).collect() };
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner).push((path.to_owned(), entry));
        found
    }
}
