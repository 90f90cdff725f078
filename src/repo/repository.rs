//! What all worktrees of a repository share: the settings of the store, and its place.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::config::Config;
use super::git_dirs::GitDirs;
use super::storage::{self, STORE, STORE_MARKER};
use crate::model::{Timestamp, WorktreeId};
use crate::sys::folder::Folder;
use crate::sys::home;

pub(super) const INBOX: &str = "inbox";
pub(super) const SNAPSHOTS: &str = "shadow_git";
pub(super) const WORKTREES: &str = "worktrees";
/// The storage folder inside a bare repository.
const BARE_STORAGE: &str = "agentcov";

#[derive(Clone, Debug)]
pub struct Repository {
    /// The main worktree's top folder, or a bare repository's own. Absolute, with links resolved.
    pub(super) root: PathBuf,
    pub(super) is_bare: bool,
    /// The git folder that all worktrees share.
    common: Option<PathBuf>,
    /// The main worktree's settings.
    pub config: Config,
    /// Holds the store.
    pub(super) storage: PathBuf,
}

impl Repository {
    /// The repository of the worktree at `top`. `settings_in` gives the settings for a folder.
    pub(super) fn of<E>(
        top: &Path,
        git: Option<&GitDirs>,
        settings_in: impl FnOnce(&Path) -> Result<Config, E>,
    ) -> Result<Self, E> {
        let main_top = match git {
            Some(git) if git.is_linked_work_tree() => git.main_top(),
            // A `.git` file may lead to a bare repository whose worktrees lie around it.
            Some(git) if git.own != top.join(".git") && git.is_bare() => None,
            _ => Some(top.to_owned()),
        };
        let config = settings_in(main_top.as_deref().unwrap_or(top))?;
        let (common, is_bare) = (git.map(|git| git.common.clone()), main_top.is_none());
        let root = main_top.or_else(|| common.clone()).unwrap_or_else(|| top.into());
        let storage = if is_bare && home::expand(&config.storage_dir).is_relative() {
            root.join(BARE_STORAGE)
        } else {
            storage::locate(&root, &config.storage_dir)
        };
        Ok(Self { root, is_bare, common, config, storage })
    }

    pub(super) fn with_store_in(&self, root: &Path, storage: &Path) -> Self {
        Self { root: root.into(), is_bare: false, storage: storage.into(), ..self.clone() }
    }

    /// The main worktree's top folder, or a bare repository's own folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The git folder that all worktrees share. `None` for a project without git.
    pub fn git_dir(&self) -> Option<&Path> {
        self.common.as_deref()
    }

    pub fn store_dir(&self) -> PathBuf {
        self.storage.join(STORE)
    }

    pub fn inbox_dir(&self) -> PathBuf {
        self.store_dir().join(INBOX)
    }

    pub fn snapshots_dir(&self) -> PathBuf {
        self.store_dir().join(SNAPSHOTS)
    }

    pub fn database_file(&self) -> PathBuf {
        self.store_dir().join("store.db")
    }

    pub fn hook_log_file(&self) -> PathBuf {
        self.store_dir().join("hooks.log")
    }

    /// The folder in the store that belongs to one worktree alone.
    pub(super) fn state_dir_of(&self, id: &WorktreeId) -> PathBuf {
        self.store_dir().join(WORKTREES).join(id.as_str())
    }

    /// The store's folder, reached through no link. `None` unless agentcov has made one.
    pub fn open_store(&self) -> Result<Option<Folder>> {
        match storage::open(&self.root, &self.storage)? {
            Some(storage) if storage.kind_of(STORE_MARKER)?.is_some() => Ok(Some(storage.folder(STORE)?)),
            _ => Ok(None),
        }
    }

    /// Whether there is a store that can be opened.
    pub fn has_store(&self) -> bool {
        self.open_store().is_ok_and(|store| store.is_some())
    }

    /// When the store was made, by the file system's clock.
    pub(super) fn recording_since(&self) -> Option<Timestamp> {
        Some(self.storage.join(STORE_MARKER).metadata().ok()?.modified().ok()?.into())
    }
}
