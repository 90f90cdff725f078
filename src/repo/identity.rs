//! Gives each worktree an id that lasts.
//!
//! A linked worktree's id is derived from its folder, so a transcript of a worktree that is gone
//! leads to the id that its hooks used. The id is then pinned in git's own folder for that worktree,
//! which follows `git worktree move` and goes away with `git worktree remove`.

use std::path::Path;

use super::git_dirs::GitDirs;
use crate::model::WorktreeId;
use crate::sys::{folder, os};

const PIN_FILE: &str = "agentcov-id";

/// The id of a worktree first seen at `top`. Inside the main worktree only the relative path counts,
/// so that renaming the project changes nothing.
pub(super) fn derive(main_top: &Path, top: &Path) -> WorktreeId {
    let name = top.file_name().unwrap_or_default().to_string_lossy();
    WorktreeId::derived(&name, os::bytes_of(top.strip_prefix(main_top).unwrap_or(top)))
}

/// The id of the linked worktree that is now at `top`.
pub(super) fn of_linked(main_top: &Path, top: &Path, git: &GitDirs) -> WorktreeId {
    let derived = derive(main_top, top);
    match pinned(git) {
        Some(pinned) if pinned == derived || !is_copy(top, git) => pinned,
        Some(_) => derived,
        // Another worktree may have been moved away from this folder, and kept its id.
        None if is_pinned_by_another(&derived, git) => {
            WorktreeId::derived(derived.as_str(), os::bytes_of(git.own.file_name().unwrap_or_default()))
        }
        None => derived,
    }
}

/// If git's folder cannot be written, the id lasts only while the worktree stays where it is.
pub(super) fn pin(id: &WorktreeId, top: &Path, git: &GitDirs) {
    if pinned(git).is_none()
        && !is_copy(top, git)
        && let Err(error) = folder::write(&git.own.join(PIN_FILE), format!("{id}\n").as_bytes())
    {
        tracing::debug!(%id, %error, "the worktree's id was not pinned");
    }
}

fn pinned(git: &GitDirs) -> Option<WorktreeId> {
    WorktreeId::new(std::fs::read_to_string(git.own.join(PIN_FILE)).ok()?.trim())
}

/// A copy of a worktree shares git's folder with the original, which is still where git lists it.
fn is_copy(top: &Path, git: &GitDirs) -> bool {
    let is_in_use = |listed: &Path| GitDirs::at(listed).is_some_and(|original| original.own == git.own);
    git.listed_top().is_some_and(|listed| listed != top && is_in_use(&listed))
}

fn is_pinned_by_another(id: &WorktreeId, git: &GitDirs) -> bool {
    let mut others = GitDirs::linked_to(&git.common).into_iter().flatten();
    others.any(|(_, other)| pinned(&other).as_ref() == Some(id))
}
