//! Remembers which sessions each file holds, so that a search for transcripts opens only the files
//! that are new or have changed. It is only a cache.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::shared::folders;
use super::{Agent, Transcript};
use crate::model::{SessionId, Timestamp};

/// Of the program and of this file's layout. Another version may find other sessions in a file.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");

#[derive(Default)]
pub struct Catalog {
    saved: BTreeMap<PathBuf, Entry>,
    fresh: Mutex<Vec<(PathBuf, Entry)>>,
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

    fn transcript(self, agent: &dyn Agent) -> Transcript {
        let Self { id, path, cwd, started, commit, offset, updated, forked_from } = self;
        let (started, updated) = (Timestamp(started), updated.map(Timestamp));
        Transcript {
            agent: agent.name(),
            session: id,
            path,
            cwd,
            started,
            commit,
            offset,
            updated,
            forked_from,
        }
    }
}

impl Catalog {
    pub fn load(file: &Path) -> Self {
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
        let mut draft = tempfile::NamedTempFile::new_in(folders::parent(file))?;
        draft.write_all(&postcard::to_stdvec(&(VERSION, &self.saved))?)?;
        draft.persist(file)?;
        Ok(())
    }

    /// The sessions in `path`; none if it is missing or cannot be read.
    pub(super) fn identify(&self, agent: &dyn Agent, path: &Path) -> Vec<Transcript> {
        self.sessions(agent, path, || agent.identify(path))
    }

    /// What `look` finds in `path`, or found when the file was last as it is now.
    pub(super) fn sessions(
        &self,
        agent: &dyn Agent,
        path: &Path,
        look: impl FnOnce() -> Result<Vec<Transcript>>,
    ) -> Vec<Transcript> {
        let is_database = path.extension().is_some_and(|extension| extension == "db");
        let stamps =
            [folders::stamp(path), is_database.then(|| folders::stamp(&folders::journal(path))).flatten()];
        if let Some(entry) = self.saved.get(path).filter(|entry| entry.stamps == stamps) {
            return entry.sessions.iter().cloned().map(|session| session.transcript(agent)).collect();
        }
        let Some(Ok(found)) = stamps[0].map(|_| look()) else { return Vec::new() };
        let entry = Entry { stamps, sessions: found.iter().cloned().map(Session::of).collect() };
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner).push((path.to_owned(), entry));
        found
    }
}
