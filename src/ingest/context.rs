//! What every part of ingest works with.

use super::replay::RepoCache;
use crate::model::{Timestamp, TreeId};
use crate::repo::Worktree;
use crate::snapshot::{Capture, SnapshotStore};
use crate::store::Store;

#[derive(Clone, Copy)]
pub struct IngestContext<'a> {
    /// The worktree that the command runs in.
    pub worktree: &'a Worktree,
    pub store: &'a Store,
    pub snapshots: &'a SnapshotStore,
    /// Its files when the inbox was taken. `None` when it is too large to have states.
    pub present: Option<&'a Capture>,
    /// The time just before they were captured.
    pub began: Timestamp,
    pub repo_cache: &'a RepoCache,
    /// Whether replay may have git apply filters and fetch.
    pub programs: crate::repo::Programs,
}

impl IngestContext<'_> {
    pub fn present_tree(&self) -> Option<TreeId> {
        self.present.map(|present| present.tree)
    }
}
