//! Finds the top folder of the worktree that a folder belongs to.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::config::{CONFIG_FILE, DEFAULT_STORAGE};
use super::git_dirs::GitDirs;
use crate::model::hinted;
use crate::sys::home;

/// In a project that was unpacked from a bundle, lists the files that came in it.
pub(super) const UNPACKED_INDEX: &str = ".agentcov/store/unpacked-index";
/// The folders of other version control systems, which also mark the top of a repository.
const OTHER_REPOSITORIES: [&str; 4] = [".jj", ".hg", ".sl", ".svn"];

/// The git top level, else the nearest folder that is marked as a project, else `start`. A folder
/// that a bundle was unpacked in is a project of its own, even inside a repository.
pub(super) fn find_root(start: &Path) -> Result<PathBuf> {
    let start = start.canonicalize().ok().filter(|start| start.is_dir()).ok_or_else(|| {
        hinted(format!("{} is not a folder", start.display()), "run this in the project's folder")
    })?;
    // A repository of dotfiles in the home folder does not make every folder part of one project.
    let home = real_home();
    let folders = || start.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
    let mut up_to_a_repository = folders().take_while(|folder| !folder.join(".git").exists());
    if let Some(unpacked) = up_to_a_repository.find(|folder| is_unpacked(folder)) {
        return Ok(unpacked.to_owned());
    }
    let mut repositories = folders().filter_map(|folder| Some((folder, GitDirs::at(folder)?)));
    let root = match repositories.next() {
        // An agent that steps into a submodule is still at work on the project around it.
        Some((top, git)) if git.is_submodule() && !is_marked(top) => {
            repositories.map(|(outer, _)| outer).find(|outer| is_marked(outer)).or(Some(top))
        }
        Some((top, _)) => Some(top),
        None => folders().find(|folder| is_marked(folder)),
    };
    Ok(root.unwrap_or(&start).to_owned())
}

/// Git cannot commit a file named `.git`, so a repository cannot make a subfolder pass for this.
fn is_unpacked(folder: &Path) -> bool {
    let index = folder.join(UNPACKED_INDEX);
    index.exists() && index.with_file_name(".git").exists()
}

/// Whether `folder` has our settings or storage, or is the top of a repository that is not git's.
pub(super) fn is_marked(folder: &Path) -> bool {
    folder.join(CONFIG_FILE).symlink_metadata().is_ok()
        || folder.join(DEFAULT_STORAGE).is_dir()
        || OTHER_REPOSITORIES.iter().any(|name| folder.join(name).is_dir())
}

pub(super) fn real_home() -> Option<PathBuf> {
    home::home()?.canonicalize().ok()
}
