//! Where a session is kept, and which sessions a search is for.

use std::path::{Path, PathBuf};

use super::name::AgentName;
use super::shared::clock;
use super::shared::folders::{name, parent};
use crate::model::{SessionId, Timestamp, path};

/// Narrows a search for transcripts. The caller makes the final choice.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// Sessions whose id begins with this.
    Id(&'a str),
    /// Sessions that began in this folder or below it.
    Project(&'a Path),
}

/// Where one session is kept, and what its first records say.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    pub agent: AgentName,
    pub session: SessionId,
    pub path: PathBuf,
    /// The folder in which the session began, on the machine where it ran.
    pub cwd: Option<String>,
    pub started: Timestamp,
    /// The commit checked out then, in formats that name it.
    pub commit: Option<String>,
    /// Where the session begins, in a file that holds several one after another.
    pub offset: u64,
    /// When the session was last added to, where its file's time does not tell.
    pub updated: Option<Timestamp>,
    /// The session whose history this one began with.
    pub forked_from: Option<SessionId>,
}

impl Transcript {
    pub fn last_written(&self) -> Timestamp {
        self.updated.unwrap_or_else(|| clock::modified(&self.path))
    }

    /// A session of which nothing more is known yet.
    pub(super) fn new(agent: AgentName, session: impl Into<String>, path: &Path) -> Self {
        Self {
            agent,
            session: SessionId(session.into()),
            path: path.to_owned(),
            cwd: None,
            started: Timestamp::default(),
            commit: None,
            offset: 0,
            updated: None,
            forked_from: None,
        }
    }
}

impl Wanted<'_> {
    /// Whether a file of this name can hold a wanted session, where names hold ids.
    pub fn allows_name(self, name: &str) -> bool {
        match self {
            Self::Id(prefix) => name.contains(prefix),
            Self::Project(_) => true,
        }
    }

    pub fn allows(self, transcript: &Transcript) -> bool {
        match self {
            Self::Id(prefix) => transcript.session.0.starts_with(prefix),
            Self::Project(root) => {
                transcript.cwd.as_ref().is_some_and(|cwd| path::below(cwd, &root.to_string_lossy()).is_some())
            }
        }
    }
}

/// The wanted sessions among sorted `files`, in a layout with a folder for each starting folder.
/// Such a folder's name is lossy and can be overridden, so one that does not resemble the project
/// is judged by its first session.
pub fn by_starting_folder(
    files: &[PathBuf],
    wanted: Wanted<'_>,
    identify: impl Fn(&Path) -> Option<Transcript>,
) -> Vec<Transcript> {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(100).collect::<String>();
    let mut found = Vec::new();
    for group in files.chunk_by(|a, b| a.parent() == b.parent()) {
        let folder = name(parent(&group[0]));
        let foreign = matches!(wanted, Wanted::Project(root)
            if folder.starts_with('-') && !letters(folder).starts_with(&letters(&root.to_string_lossy())));
        let mut sessions = group.iter().filter_map(|path| identify(path)).peekable();
        if !foreign || sessions.peek().is_some_and(|first| wanted.allows(first)) {
            found.extend(sessions.filter(|session| wanted.allows(session)));
        }
    }
    found
}
