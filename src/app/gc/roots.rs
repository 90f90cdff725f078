//! Which objects are still in use.

use anyhow::Result;
use gix::ObjectId;

use crate::app::Workspace;
use crate::hook::inbox;
use crate::rewind::Journal;
use crate::snapshot::{Roots, WorkingCopy};

/// Every object that anything names. The answer is complete only while no other process has the
/// object store open.
pub fn all(workspace: &Workspace) -> Result<Roots> {
    let mut roots = workspace.store.roots()?;
    roots.named.extend(outside_the_database(workspace)?);
    roots.named.extend(workspace.snapshots.tips()?);
    Ok(roots)
}

/// The last captures, the states in the inbox, and the contents that undo points hold.
pub(super) fn outside_the_database(
    Workspace { worktree, snapshots, .. }: &Workspace,
) -> Result<Vec<ObjectId>> {
    let mut roots = Vec::from_iter(inbox::named_trees(worktree)?.into_iter().map(|tree| tree.0));
    for worktree in worktree.repository.worktrees()? {
        if WorkingCopy::has_captured(&worktree) {
            let bases = WorkingCopy::new(snapshots, &worktree).lock()?.bases()?;
            roots.extend(bases.into_iter().map(|tree| tree.0));
        }
        roots.extend(Journal::of(&worktree).blobs()?.into_iter().map(|blob| blob.0));
    }
    Ok(roots)
}
