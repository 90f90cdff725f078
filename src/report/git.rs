//! Which checkout a report is of.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::coverage::Record;
use crate::model::TreeId;
use crate::project::{Repository, Tracked};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GitState {
    pub branch: Option<String>,
    /// Whether the files differ from those of `head`.
    pub dirty: Option<bool>,
    pub head: Option<String>,
    pub root: PathBuf,
    pub tracked_file_count: usize,
    /// SHA-256 over the sorted paths, each followed by a NUL.
    pub tracked_file_inventory_hash: String,
}

impl GitState {
    /// Without git, the files of `state` stand for the tracked ones.
    pub fn of(Record { project, ledger, .. }: Record<'_>, state: TreeId) -> Result<Self> {
        let mut paths: Vec<Vec<u8>> = match project.git.as_ref().and_then(Tracked::read) {
            Some(tracked) => tracked.paths().map(Vec::from).collect(),
            None => ledger.files(state)?.iter().map(|(path, _)| path.as_str().into()).collect(),
        };
        paths.dedup();
        let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha256);
        paths.iter().flat_map(|path| [path.as_slice(), b"\0"]).for_each(|part| hasher.update(part));
        let mut git = Self {
            branch: None,
            dirty: None,
            head: None,
            root: project.root.clone(),
            tracked_file_count: paths.len(),
            tracked_file_inventory_hash: hasher.try_finalize()?.to_string(),
        };
        if let Some(repository) = Repository::open(project)? {
            git.branch = repository.0.head_name().ok().flatten().map(|name| name.shorten().to_string());
            if let Some(head) = repository.commit("HEAD") {
                git.head = Some(head.to_string());
                // A partial clone may lack the commit's files.
                git.dirty =
                    ledger.import_commit(project, &repository, head, state).ok().map(|tree| tree != state);
            }
        }
        Ok(git)
    }
}
