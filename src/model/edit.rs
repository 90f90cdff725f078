//! Changes to one file, as a tool or a command describes them, and how to replay and undo them.

#[derive(Clone, Debug, PartialEq)]
pub struct FileEdit {
    pub path: String,
    pub change: Change,
    pub before: Before,
}

impl FileEdit {
    pub fn new(path: impl Into<String>, change: Change) -> Self {
        Self { path: path.into(), change, before: Before::NotRecorded }
    }
}

/// What the transcript says the file held just before an edit.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Before {
    #[default]
    NotRecorded,
    Absent,
    /// The whole file, though its CRLFs may have become LFs.
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Creates or replaces the whole file.
    Write(String),
    Append(String),
    /// Each replacement applies to the result of the one before.
    Replace(Vec<Replacement>),
    Patch(Vec<Hunk>),
    /// Of a file or, from a shell, of a folder.
    Delete,
    /// Of a file or a folder. As with `mv`, an existing folder at `to` receives it.
    Move {
        to: String,
    },
    /// As `Move`, but the source stays.
    Copy {
        to: String,
    },
    /// `git restore` or `git checkout --` of a file or a folder; no revision means the index.
    Restore {
        revision: Option<String>,
    },
    /// The file was changed in a way that cannot be replayed.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    pub all: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunk {
    /// The first line in the old file, in formats that give it.
    pub old_start: Option<u32>,
    /// Lines to find, in order, before looking for the hunk (`@@ def total`).
    pub anchors: Vec<String>,
    pub lines: Vec<HunkLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HunkLine {
    Context(String),
    Removed(String),
    Added(String),
}

impl Change {
    /// The file after this change, keeping its line endings. `None` when the change does not fit
    /// `content`, or is not a change of content (`Delete`, `Move`, `Copy`, `Restore`, `Unknown`).
    pub fn apply(&self, _content: &[u8]) -> Option<Vec<u8>> {
        todo!()
    }

    /// The file before this change, given the file after it. `None` when the change does not fit,
    /// fits in several places, or kept nothing of what it replaced.
    pub fn unapply(&self, _content: &[u8]) -> Option<Vec<u8>> {
        todo!()
    }
}
