//! Finds what keeps hooks from writing to the store.
//!
//! A hook that cannot write the store cannot write its log either, so `doctor` has to look for itself.
//! The usual cause is a command that ran as another user, under `sudo` or in a container.

use std::path::PathBuf;

use crate::repo::Worktree;
use crate::sys::disk::is_writable;

/// Deep enough for the object folders and each worktree's files, and short of the objects themselves.
const DEPTH: usize = 3;

/// The files and folders that hooks must write, and that the current user cannot.
pub fn unwritable(worktree: &Worktree) -> Vec<PathBuf> {
    let store = worktree.repository.store_dir();
    let Some(nearest) = store.ancestors().find(|folder| folder.exists()) else { return Vec::new() };
    if !nearest.is_dir() || !is_writable(nearest) {
        return vec![nearest.to_owned()];
    }
    // A folder that cannot be listed is still reported, by its own entry.
    let entries = walkdir::WalkDir::new(&store).max_depth(DEPTH).sort_by_file_name().into_iter().flatten();
    let is_blocked = |path: &PathBuf| !is_writable(path) && path.exists();
    entries.map(walkdir::DirEntry::into_path).filter(is_blocked).collect()
}
