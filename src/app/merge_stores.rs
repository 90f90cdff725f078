//! Merges the stores that linked worktrees had until format 4 into the repository's one store.
//!
//! Each part can be repeated, and the old store is removed last. So a merge that is killed is
//! finished by the next command, and nothing is lost or added twice.

use anyhow::{Context, Result};

use crate::hook::inbox;
use crate::repo::{Lock, Repository, Worktree};
use crate::snapshot::SnapshotStore;
use crate::store::Store;

/// The fact in which a store of format 4 names the last inbox file that it committed.
const LAST_BATCH: &str = "last_batch";

/// Returns a warning for each store that could not be merged. Those stay as they are.
pub(super) fn merge_former_stores(
    repository: &Repository,
    store: &Store,
    snapshots: &SnapshotStore,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for worktree in repository.linked_worktrees()? {
        if let Some(former) = worktree.former_store()
            && let Err(error) = merge(&worktree, &former, store, snapshots)
        {
            warnings.push(format!("the record in {} is left out: {error:#}", former.store_dir().display()));
        }
    }
    Ok(warnings)
}

fn merge(worktree: &Worktree, former: &Repository, store: &Store, snapshots: &SnapshotStore) -> Result<()> {
    let _alone = Lock::wait(&worktree.repository.store_dir().join("merge.lock"))?;
    if !former.has_store() {
        return Ok(());
    }
    former.check_store()?;
    worktree.repository.remember(worktree)?;
    snapshots.copy_from(&SnapshotStore::open(&former.snapshots_dir())?)?;
    store.merge(&former.database_file(), &worktree.id).context("cannot merge its database")?;
    let committed = Store::open(&former.database_file())?.fact::<String>(LAST_BATCH)?;
    inbox::adopt(former, worktree, committed.as_deref())?;
    tracing::debug!(worktree = %worktree.id, "its former store was merged");
    worktree.retire_former_store(former)
}
