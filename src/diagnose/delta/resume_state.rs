//! How far an interrupted search had come, kept beside the sandboxes.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::model::TreeId;
use crate::repo::Worktree;
use crate::runner::Setup;
use crate::sys::disk::{sync, sync_folder};

/// Each state that was tried, and whether it failed.
pub(super) type Progress = Vec<(TreeId, bool)>;

pub(super) struct Keepsakes {
    folder: PathBuf,
    worktree: String,
    /// Progress is good only for the same command in the same folder.
    test: [String; 2],
}

impl Keepsakes {
    pub fn new(worktree: &Worktree, setup: &Setup) -> Self {
        let test = [setup.command.to_string(), setup.cwd.to_string()];
        Self { folder: setup.pool.folder().join("commit-delta"), worktree: worktree.unique_name(), test }
    }

    fn progress_file(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.worktree))
    }

    /// A hash, since the command may hold a secret.
    fn key(&self, ends: [TreeId; 2]) -> Result<String> {
        let search = serde_json::to_vec(&(&self.test, ends))?;
        Ok(gix::objs::compute_hash(gix::hash::Kind::Sha1, gix::objs::Kind::Blob, &search)?.to_string())
    }

    /// What an interrupted search between the same `ends` had learned. It is used once.
    pub fn take_progress(&self, ends: [TreeId; 2]) -> Progress {
        let saved = fs::read(self.progress_file()).unwrap_or_default();
        fs::remove_file(self.progress_file()).ok();
        let (key, progress): (String, Progress) = serde_json::from_slice(&saved).unwrap_or_default();
        if self.key(ends).is_ok_and(|ours| ours == key) { progress } else { Vec::new() }
    }

    pub fn keep_progress(&self, ends: [TreeId; 2], progress: Progress) -> Result<()> {
        let saved = self.keep(".json", &serde_json::to_vec(&(self.key(ends)?, progress))?)?;
        Ok(fs::rename(saved, self.progress_file())?)
    }

    /// Writes a new file that only the user can read, through to the disk.
    fn keep(&self, suffix: &str, content: &[u8]) -> Result<PathBuf> {
        let write = || -> Result<PathBuf> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let prefix = format!("{}-", self.worktree);
            let (mut file, path) =
                tempfile::Builder::new().prefix(&prefix).suffix(suffix).tempfile_in(&self.folder)?.keep()?;
            file.write_all(content)?;
            sync(&file)?;
            sync_folder(&self.folder)?;
            Ok(path)
        };
        write().with_context(|| format!("cannot write in {}", self.folder.display()))
    }
}
