//! Opens the store for a command, and prints the warnings that come up.

use std::path::Path;

use anyhow::Result;

use super::output;
use crate::app::Workspace;

/// Opens the project's store, and warns about anything that could not be imported.
pub(super) fn open(start: &Path) -> Result<Workspace> {
    Workspace::open(start).inspect(warn_of_problems)
}

/// As `open`, and also warns about unreadable lines in `events.jsonl`.
pub(super) fn open_for_coverage(start: &Path) -> Result<Workspace> {
    let workspace = open(start)?;
    crate::app::events::sync(&workspace)?.iter().for_each(|warning| output::warn(warning));
    if workspace.store.is_blank()? {
        output::warn("no session is recorded here; `agentcov backfill` imports past ones");
    }
    Ok(workspace)
}

pub(super) fn warn_of_problems(workspace: &Workspace) {
    workspace.problems.iter().for_each(|problem| output::warn(problem));
}
