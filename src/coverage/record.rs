//! The inputs of coverage and of the reports.

use crate::repo::Worktree;
use crate::snapshot::SnapshotStore;
use crate::store::Store;

/// Everything that is recorded about a project: its database and its snapshots.
#[derive(Clone, Copy)]
pub struct Recording<'a> {
    pub worktree: &'a Worktree,
    pub store: &'a Store,
    pub snapshots: &'a SnapshotStore,
}
