//! The secret filter for whatever is shown about a project.

use std::path::Path;

use anyhow::Result;

use crate::coverage::Recording;
use crate::repo::Worktree;
use crate::secrets::Filter;
use crate::snapshot::{SnapshotStore, secret_files};
use crate::store::Store;

/// The filter of the project that the folder `start` belongs to. It creates no store and imports nothing.
///
/// It cannot fail, because errors are shown through it too. If the store cannot be read, nothing from the
/// store will be shown, so the files on disk are enough. If the project cannot, the same holds for them.
pub fn filter(start: &Path) -> Filter {
    let Ok(worktree) = Worktree::discover(start) else { return Filter::default() };
    let with_store = (worktree.repository.has_store() && worktree.repository.database_file().exists())
        .then(|| of_store(&worktree));
    with_store.and_then(Result::ok).or_else(|| of_disk(&worktree).ok()).unwrap_or_default()
}

fn of_store(worktree: &Worktree) -> Result<Filter> {
    let (snapshots, store) = (
        SnapshotStore::open(&worktree.repository.snapshots_dir())?,
        Store::open(&worktree.repository.database_file())?,
    );
    crate::report::secrets::filter(Recording { worktree, store: &store, snapshots: &snapshots })
}

fn of_disk(worktree: &Worktree) -> Result<Filter> {
    Filter::new(&secret_files(worktree)?.into_iter().map(|(_, content)| content).collect::<Vec<_>>())
}
