//! The work that a hook starts in the background when the agent stops.

use std::path::Path;

use anyhow::Result;

use super::{Workspace, events, reports};
use crate::hook::log;
use crate::repo::{Lock, Worktree};

/// Catches up and rewrites the worktree's automatic reports, with failures sent to the hook log. One
/// refresh runs at a time, and one more waits for each worktree: it will see all that a further one would.
pub fn refresh(start: &Path) -> Result<()> {
    let worktree = Worktree::discover_for_hook(start)?;
    // What is left of a worktree that is being removed can look like a project without a store.
    if !worktree.repository.has_store() {
        return Ok(());
    }
    worktree.create_store()?;
    let Some(place_in_line) = Lock::attempt(&worktree.state_dir().join("refresh-next.lock"))? else {
        return Ok(());
    };
    let _running = Lock::wait(&worktree.repository.store_dir().join("refresh.lock"))?;
    drop(place_in_line);
    for problem in catch_up_and_report(&worktree).unwrap_or_else(|error| vec![format!("{error:#}")]) {
        log::append(&worktree, &format!("refresh: {problem}"));
    }
    crate::hook::sweep_session_notes();
    super::upkeep::run_for_project(&worktree);
    Ok(())
}

/// Returns the warnings.
fn catch_up_and_report(worktree: &Worktree) -> Result<Vec<String>> {
    // The settings may have changed during the wait. If the worktree has gone, another stands in for it.
    let is_gone = !worktree.id.is_main() && !worktree.root.join(".git").exists();
    let others = if is_gone { worktree.repository.existing_worktrees()? } else { vec![worktree.clone()] };
    let Some(Worktree { root, .. }) = others.first() else { return Ok(Vec::new()) };
    let current = Worktree::discover(root)?;
    let report = || -> Result<_> {
        let (workspace, ()) = Workspace::open_without_upkeep(current.clone(), |_| Ok(()))?;
        // Not sooner, since a hook may wait for the catching up.
        crate::sys::process::yield_to_others();
        if !current.has_storage() {
            return Ok(workspace.problems);
        }
        let warnings = [events::sync(&workspace)?, reports::write_automatic(&workspace)?];
        Ok([workspace.problems, warnings.concat()].concat())
    };
    // Failing to report on a worktree that has just been removed is no fault.
    report().or_else(
        |error| if current.id.is_main() || current.has_storage() { Err(error) } else { Ok(Vec::new()) },
    )
}
