//! Lines that a step changed or deleted although its session had never been shown them.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::coverage::{Query, log};
use crate::coverage::{self, BlindEdit};
use crate::history::{Branch, History};
use crate::model::SCHEMA_VERSION;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BlindEdits {
    pub schema_version: u32,
    /// By session, step and path.
    pub edits: Vec<BlindEdit>,
    /// How many edits are not listed because they are not certain.
    pub left_out: usize,
}

/// Only those that are certain, unless `all` are asked for.
pub fn blind_edits(workspace: &Workspace, query: &Query, all: bool) -> Result<BlindEdits> {
    let log = log(workspace)?;
    let (filter, state) = query.resolve(workspace, &log)?;
    let history = History::new(&workspace.worktree, &workspace.store, &workspace.snapshots)?;
    let branch = filter
        .changed_since
        .map(|base| Branch::between(&history, &workspace.snapshots, base.tree, state.tree));
    let mut edits =
        coverage::blind_edits(workspace.recording(), &history, &log, &filter, branch.transpose()?.as_ref())?;
    let found = edits.len();
    edits.retain(|edit| all || edit.certain);
    Ok(BlindEdits { schema_version: SCHEMA_VERSION, left_out: found - edits.len(), edits })
}
