//! What is left of format 4, in which each worktree had a store of its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::repository::{Repository, WORKTREES};
use super::worktree::Worktree;
use crate::model::WorktreeId;
use crate::sys::folder::{self, Folder, Replace, UNFINISHED_PREFIX, if_present};

/// What belongs to one worktree, and now lies in its state folder under the same last name.
const NEWLY_CAPTURED: &str = "shadow_git/surfaced";
const JOURNAL: &str = "rewinds";
const CACHES: [&str; 3] = ["shadow_git/last-capture", "shadow_git/stat-cache-1", "shadow_git/over-budget"];

/// Relative to the store.
fn main_state() -> PathBuf {
    Path::new(WORKTREES).join(WorktreeId::main().as_str())
}

fn in_state(state: &Path, old: &str) -> PathBuf {
    state.join(Path::new(old).file_name().unwrap_or_default())
}

/// Moves the main worktree's files from among the shared ones to its own folder in the store.
pub(super) fn move_main_state(store: &Folder) -> io::Result<()> {
    let state = &main_state();
    for old in [NEWLY_CAPTURED, JOURNAL].into_iter().chain(CACHES) {
        let new = in_state(state, old);
        if store.kind_of(old)?.is_some() && store.kind_of(&new)?.is_none() {
            store.create_folder(state)?;
            store.rename(old, new)?;
        }
    }
    Ok(())
}

impl Worktree {
    /// The store that this linked worktree still has of its own, as if the worktree were a repository.
    pub fn former_store(&self) -> Option<Repository> {
        let former = self.repository.with_store_in(&self.root, &self.storage);
        (self.storage != self.repository.storage && former.has_store()).then_some(former)
    }

    /// Keeps the undo journal and the list of newly captured files, and removes the rest. Its
    /// snapshots, database and inbox must have been merged.
    pub fn retire_former_store(&self, former: &Repository) -> Result<()> {
        let (store, state) = (former.store_dir(), self.state_dir());
        let retire = || -> io::Result<()> {
            // A worktree that was cut off from its repository for a time has a store of today's format.
            move_main_state(&Folder::open(&store)?)?;
            let old_state = store.join(main_state());
            // Hooks may have begun a new list. Each line stands alone, so one that is repeated does no harm.
            if let Some(lines) = if_present(fs::read(in_state(&old_state, NEWLY_CAPTURED)))? {
                let list = in_state(&state, NEWLY_CAPTURED);
                let newer = if_present(fs::read(&list))?.unwrap_or_default();
                folder::write(&list, &[lines, newer].concat())?;
            }
            for entry in if_present(old_state.join(JOURNAL).read_dir())?.into_iter().flatten() {
                let (entry, journal) = (entry?, Folder::open(&state)?.create_folder(JOURNAL)?);
                if journal.kind_of(entry.file_name())?.is_none() {
                    let mut content = File::open(entry.path())?;
                    let how = Replace::default().private().durable();
                    journal.replace(entry.file_name(), how, |file| io::copy(&mut content, file))?;
                }
            }
            // Renamed first, since a store that is half removed would look like one to merge.
            let removed = store.with_file_name(format!("{UNFINISHED_PREFIX}store"));
            if_present(fs::remove_dir_all(&removed))?;
            fs::rename(&store, &removed)?;
            fs::remove_dir_all(removed)
        };
        retire().with_context(|| format!("cannot remove {}", store.display()))
    }
}
