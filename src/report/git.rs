//! Which checkout a report is of.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::coverage::{Coverage, Recording};
use crate::model::TreeId;
use crate::repo::Git;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GitState {
    pub branch: Option<String>,
    /// Whether the files differ from those of `head`.
    pub dirty: Option<bool>,
    pub head: Option<String>,
    pub root: PathBuf,
    /// The files that the report counts.
    pub tracked_file_count: usize,
    /// SHA-256 over their sorted paths, each followed by a NUL.
    pub tracked_file_inventory_hash: String,
}

impl GitState {
    /// `present` is the project's state now.
    pub fn of(
        Recording { worktree, snapshots, .. }: Recording<'_>,
        coverage: &Coverage,
        present: TreeId,
    ) -> Result<Self> {
        let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
        coverage
            .files
            .iter()
            .flat_map(|file| [file.path.as_str(), "\0"])
            .for_each(|part| hasher.update(part.as_bytes()));
        let mut git = Self {
            branch: None,
            dirty: None,
            head: None,
            root: worktree.root.clone(),
            tracked_file_count: coverage.files.len(),
            tracked_file_inventory_hash: hasher.try_finalize()?.to_string(),
        };
        if let Some(repository) = Git::open(worktree)? {
            git.branch = repository.branch();
            if let Some(head) = repository.commit("HEAD") {
                git.head = Some(head.to_string());
                // A partial clone may lack the commit's files.
                git.dirty = snapshots
                    .import_commit(worktree, &repository, head, present)
                    .ok()
                    .map(|tree| tree != present);
            }
        }
        Ok(git)
    }

    /// The branch and the commit, for the reader of a report.
    pub fn in_words(&self) -> Vec<String> {
        let changes = if self.dirty == Some(true) { " with changes" } else { "" };
        let commit = self.head.as_ref().map(|head| format!("{head:.10}{changes}"));
        self.branch.clone().into_iter().chain(commit).collect()
    }
}
