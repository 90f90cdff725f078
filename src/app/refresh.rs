//! The work that a hook starts in the background when the agent stops.

use std::path::Path;

use anyhow::Result;

use super::{Workspace, events, reports};
use crate::hook::log;
use crate::repo::{Lock, Worktree};

/// Catches up and rewrites the automatic reports, with failures sent to the hook log. One refresh
/// runs at a time and one more waits: that one will see all that any further one would.
pub fn refresh(start: &Path) -> Result<()> {
    let worktree = Worktree::discover_for_hook(start)?;
    worktree.create_store()?;
    let Some(place_in_line) = Lock::attempt(&worktree.repository.store_dir().join("refresh-next.lock"))?
    else {
        return Ok(());
    };
    let _running = Lock::wait(&worktree.repository.store_dir().join("refresh.lock"))?;
    drop(place_in_line);
    let opened =
        Worktree::discover(start).and_then(|worktree| Workspace::open_without_upkeep(worktree, |_| Ok(())));
    let problems = opened.and_then(|(workspace, ())| {
        // Not sooner, since a hook may wait for the catching up.
        crate::sys::process::yield_to_others();
        let warnings = [events::sync(&workspace)?, reports::write_automatic(&workspace)?];
        Ok([workspace.problems, warnings.concat()].concat())
    });
    for problem in problems.unwrap_or_else(|error| vec![format!("{error:#}")]) {
        log::append(&worktree, &format!("refresh: {problem}"));
    }
    crate::hook::sweep_session_notes();
    super::upkeep::run_for_project(&worktree);
    Ok(())
}
