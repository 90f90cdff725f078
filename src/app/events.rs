//! Exchanges read events with other tools.

use std::path::Path;

use anyhow::{Context, Result};

use super::Workspace;
use crate::coverage::Imported;
use crate::model::TreeId;
use crate::report::events;

/// Imports what others added to `events.jsonl`, and appends our new events. Returns the warnings.
pub fn sync(workspace: &Workspace) -> Result<Vec<String>> {
    events::sync(workspace.recording(), workspace.present_tree().unwrap_or(TreeId::empty()))
}

/// Imports a list of ranges that were read. What was imported before adds nothing.
pub fn import(workspace: &Workspace, file: &Path) -> Result<Imported> {
    sync(workspace)?;
    let import = || {
        crate::coverage::import(
            workspace.recording(),
            workspace.present_tree()?,
            &std::fs::read_to_string(file)?,
        )
    };
    let imported = import().with_context(|| format!("cannot import {}", file.display()))?;
    sync(workspace)?;
    Ok(imported)
}
