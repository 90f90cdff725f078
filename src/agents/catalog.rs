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

/// Another version may make something else of a file.
const VERSION: &str = env!("CARGO_PKG_VERSION");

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

/// The id, path, folder, start, commit, offset and last update of a transcript.
type Session = (SessionId, PathBuf, Option<String>, i64, Option<String>, u64, Option<i64>);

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
            let restored = entry.sessions.iter().cloned().map(
                |(session, path, cwd, started, commit, offset, updated)| Transcript {
                    agent: agent.name(),
                    session,
                    path,
                    cwd,
                    started: Timestamp(started),
                    commit,
                    offset,
                    updated: updated.map(Timestamp),
                },
            );
            return restored.collect();
        }
        let Some(Ok(found)) = stamps[0].map(|_| look()) else { return Vec::new() };
        let sessions = found.iter().cloned().map(
            |Transcript { session, path, cwd, started, commit, offset, updated, .. }| {
                (session, path, cwd, started.0, commit, offset, updated.map(|time| time.0))
            },
        );
        let entry = Entry { stamps, sessions: sessions.collect() };
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner).push((path.to_owned(), entry));
        found
    }
}
