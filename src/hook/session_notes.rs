//! What one hook of a session must tell the next: where the session has worked.
//!
//! A payload gives only the folder that the shell is in now, which may be in another repository. The
//! notes are small files in the user's cache, and hold nothing but paths. Without them an event goes
//! to the project of that folder, so a failure to read or write them is not an error.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::text::digest;
use crate::model::{Action, Call};
use crate::repo::Worktree;
use crate::sys::folder::{self, Replace};
use crate::sys::{disk, home, os};

/// The id of every session whose payloads name none. Those have nothing in common.
const UNNAMED: &str = "unnamed";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A worktree in which a session began, or was recorded.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Visit {
    pub repository: PathBuf,
    pub worktree: PathBuf,
}

impl Visit {
    fn to(worktree: &Worktree) -> Self {
        Self { repository: worktree.repository.root().into(), worktree: worktree.root.clone() }
    }
}

pub(super) struct SessionNotes {
    file: Option<PathBuf>,
    /// The first is where the session began. Empty if no hook saw that.
    visits: Vec<Visit>,
}

impl SessionNotes {
    pub fn read(session: &str) -> Self {
        let file = if session == UNNAMED { None } else { file_for(session) };
        let text = file.as_ref().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        let paths = Vec::from_iter(text.split(|&byte| byte == 0).map(os::path_of));
        let visit = |pair: &[&Path]| Visit { repository: pair[0].into(), worktree: pair[1].into() };
        Self { file, visits: paths.chunks_exact(2).map(visit).collect() }
    }

    pub fn visits(&self) -> &[Visit] {
        &self.visits
    }

    /// Starts the notes afresh.
    pub fn begin_in(&mut self, worktree: &Worktree) {
        self.visits = vec![Visit::to(worktree)];
        let line = encode(&self.visits[0]);
        let replace = |file: &Path| {
            folder::replace(file, Replace::default().private().disposable(), |file| file.write_all(&line))
        };
        write(self.file.as_deref(), replace);
    }

    /// Notes a worktree, unless it is known or the session's beginning is not.
    pub fn add(&mut self, worktree: &Worktree) {
        let visit = Visit::to(worktree);
        if !self.visits.is_empty() && !self.visits.contains(&visit) {
            let append =
                |file: &Path| disk::not_through_link().append(true).open(file)?.write_all(&encode(&visit));
            write(self.file.as_deref(), append);
            self.visits.push(visit);
        }
    }

    /// For a command that changes the shell's folder. The payload of its end gives the new one.
    pub fn note_starting_folder(&self, call: &Call) {
        write(self.file_of(call).as_deref(), |file| fs::write(file, &call.cwd));
    }

    pub fn starting_folder(&self, call: &Call) -> Option<String> {
        let file = self.file_of(call)?;
        let folder = fs::read_to_string(&file).ok()?;
        fs::remove_file(file).ok();
        Some(folder)
    }

    fn file_of(&self, call: &Call) -> Option<PathBuf> {
        let Action::Shell { command } = &call.action else { return None };
        let name = digest(call.id.as_ref().unwrap_or(command).as_bytes()).ok()?;
        Some(self.file.as_ref()?.with_extension(&name[..16]))
    }
}

/// Removes the notes of sessions that ended long ago.
pub fn sweep_session_notes() {
    let entries = notes_folder().and_then(|folder| folder.read_dir().ok());
    for entry in entries.into_iter().flatten().flatten() {
        let written = entry.metadata().and_then(|file| file.modified());
        if written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

fn notes_folder() -> Option<PathBuf> {
    Some(home::cache_folder()?.join("sessions"))
}

fn file_for(session: &str) -> Option<PathBuf> {
    Some(notes_folder()?.join(&digest(session.as_bytes()).ok()?[..24]))
}

fn encode(visit: &Visit) -> Vec<u8> {
    [os::bytes_of(&visit.repository), b"\0", os::bytes_of(&visit.worktree), b"\0"].concat()
}

fn write(file: Option<&Path>, write: impl Fn(&Path) -> io::Result<()>) {
    let Some(file) = file else { return };
    let written = write(file).or_else(|_| {
        os::private_folders().recursive(true).create(file.parent().unwrap_or(file))?;
        write(file)
    });
    if let Err(error) = written {
        tracing::debug!(%error, file = %file.display(), "the session's notes were not written");
    }
}
