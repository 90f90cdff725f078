//! The journal from which rewinds are undone. Each finished rewind is a numbered file, and the one in
//! progress is `unfinished.json`. An entry is on the disk before any file that it names is changed.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::replacement::FileReplacement;
use crate::model::{BlobId, RelPath, SessionId, Timestamp, hinted};
use crate::repo::Worktree;
use crate::snapshot::replace_durably;
use crate::sys::disk::sync_folder;
use crate::sys::folder::if_present;

const UNFINISHED: &str = "unfinished.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RewindKind {
    Fork,
    Revert,
}

impl std::fmt::Display for RewindKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Fork => "fork",
            Self::Revert => "revert",
        })
    }
}

/// One rewind: all that it replaces, and what with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalEntry {
    /// An undo has the number of what it undoes.
    pub number: u32,
    pub verb: RewindKind,
    /// Such as "fork to step 19".
    pub label: String,
    pub session: SessionId,
    pub at: Timestamp,
    pub is_undo: bool,
    /// An undo that overwrites later work, and so must itself be undoable.
    pub is_forced: bool,
    #[serde(rename = "swaps")]
    pub replacements: Vec<FileReplacement>,
    /// What an interrupted attempt at this undo had already replaced.
    pub done: Vec<FileReplacement>,
    /// The folders above the files, sorted, each with its permissions if it has been seen.
    pub folders: Vec<(RelPath, Option<u32>)>,
}

impl JournalEntry {
    pub(super) fn blobs(&self) -> impl Iterator<Item = BlobId> {
        let versions = self
            .replacements
            .iter()
            .chain(&self.done)
            .flat_map(|replacement| [replacement.before, replacement.after]);
        versions.flatten().map(|version| version.entry.blob)
    }

    /// What to do when this was interrupted.
    pub(super) fn remedy(&self) -> String {
        let effect = if self.is_undo { "finish it" } else { "put the files back as they were" };
        format!("run `agentcov {} --undo` to {effect}", self.verb)
    }
}

pub struct Journal(PathBuf);

impl Journal {
    pub fn of(worktree: &Worktree) -> Self {
        Self(worktree.state_dir().join("rewinds"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The contents that the rewinds replaced and wrote, the unfinished one's included.
    pub fn blobs(&self) -> Result<Vec<BlobId>> {
        let entries = self.unfinished()?.into_iter().chain(self.entries()?);
        Ok(entries.flat_map(|rewind| Vec::from_iter(rewind.blobs())).collect())
    }

    /// The finished rewinds that can be undone, oldest first.
    pub fn entries(&self) -> Result<Vec<JournalEntry>> {
        let context = || format!("cannot read {}", self.0.display());
        let mut numbers: Vec<u32> = Vec::new();
        for entry in if_present(fs::read_dir(&self.0)).with_context(context)?.into_iter().flatten() {
            let name = entry.with_context(context)?.file_name();
            numbers.extend(name.to_str().and_then(|name| name.strip_suffix(".json")?.parse::<u32>().ok()));
        }
        numbers.sort_unstable();
        numbers.into_iter().filter_map(|number| read(&self.file(number)).transpose()).collect()
    }

    pub fn unfinished(&self) -> Result<Option<JournalEntry>> {
        read(&self.0.join(UNFINISHED))
    }

    /// What to tell the user if a rewind was cut short.
    pub fn interruption(&self) -> Option<String> {
        let message =
            |rewind: JournalEntry| format!("the {} was interrupted; {}", rewind.label, rewind.remedy());
        self.unfinished().map_or_else(|error| Some(format!("{error:#}")), |rewind| rewind.map(message))
    }

    /// A second rewind on top of an interrupted one could not be undone cleanly.
    pub(super) fn refuse_if_interrupted(&self) -> Result<()> {
        match self.unfinished()? {
            Some(rewind) => Err(hinted(format!("the {} was interrupted", rewind.label), rewind.remedy())),
            None => Ok(()),
        }
    }

    pub(super) fn begin(&self, rewind: &JournalEntry) -> Result<()> {
        fs::create_dir_all(&self.0)?;
        sync_folder(&self.0.join(".."))?;
        if let Some(undone) = self.unfinished()?.filter(|earlier| !earlier.is_undo) {
            self.keep(&undone)?;
        }
        replace_durably(&self.0.join(UNFINISHED), &serde_json::to_vec(rewind)?)
    }

    pub(super) fn end(&self, rewind: &JournalEntry) -> Result<()> {
        if rewind.is_undo && !rewind.is_forced {
            self.forget(rewind)?;
        } else {
            let replacements = [&rewind.done[..], &rewind.replacements].concat();
            self.keep(&JournalEntry {
                is_undo: false,
                is_forced: false,
                replacements,
                done: Vec::new(),
                ..rewind.clone()
            })?;
        }
        Ok(fs::remove_file(self.0.join(UNFINISHED))?)
    }

    fn keep(&self, rewind: &JournalEntry) -> Result<()> {
        replace_durably(&self.file(rewind.number), &serde_json::to_vec(rewind)?)
    }

    pub fn forget(&self, rewind: &JournalEntry) -> Result<()> {
        match fs::remove_file(self.file(rewind.number)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn file(&self, number: u32) -> PathBuf {
        self.0.join(format!("{number}.json"))
    }
}

fn read(file: &Path) -> Result<Option<JournalEntry>> {
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {}", file.display()))?,
    };
    serde_json::from_slice(&bytes).map(Some).map_err(|error| {
        hinted(
            format!("{} is damaged: {error}", file.display()),
            "move it away; only that one undo will be lost",
        )
    })
}
