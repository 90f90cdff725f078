//! How far an interrupted search had come. It is kept beside the sandboxes, and used once.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::model::TreeId;
use crate::repo::Worktree;
use crate::runner::{Setup, digest};
use crate::sys::folder::{self, if_present};
use crate::sys::os;

/// Each state that was tried, and whether it failed.
pub(super) type Progress = Vec<(TreeId, bool)>;

pub(super) struct ResumeState {
    file: PathBuf,
    /// Progress is good only for the same command in the same folder.
    test: [String; 2],
}

impl ResumeState {
    pub fn new(worktree: &Worktree, setup: &Setup) -> Self {
        let file = setup.pool.folder().join(format!("commit-delta/{}.json", worktree.unique_name()));
        Self { file, test: [setup.command.to_string(), setup.cwd.to_string()] }
    }

    fn key(&self, ends: [TreeId; 2]) -> Result<String> {
        digest(&serde_json::to_string(&(&self.test, ends))?)
    }

    /// What an interrupted search between the same `ends` had learned.
    pub fn take(&self, ends: [TreeId; 2]) -> Result<Progress> {
        let context = || format!("cannot use {}", self.file.display());
        let Some(saved) = if_present(fs::read(&self.file)).with_context(context)? else {
            return Ok(Vec::new());
        };
        if_present(fs::remove_file(&self.file)).with_context(context)?;
        // Another version's file is as good as none.
        let (key, progress): (String, Progress) = serde_json::from_slice(&saved).unwrap_or_default();
        Ok(if key == self.key(ends)? { progress } else { Vec::new() })
    }

    pub fn keep(&self, ends: [TreeId; 2], progress: Progress) -> Result<()> {
        let content = serde_json::to_vec(&(self.key(ends)?, progress))?;
        let made = os::private_folders().recursive(true).create(self.file.with_file_name(""));
        made.and_then(|()| folder::write(&self.file, &content))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }
}
