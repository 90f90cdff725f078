//! The work of upkeep: packing objects, meeting the store's budget, and removing stale sandboxes.

use std::path::Path;

use anyhow::Result;

use super::schedule::{HOUR, age_of, start_for_pool_if_due};
use crate::app::gc::{self, Options};
use crate::hook::log;
use crate::repo::{Lock, Repository, Worktree};
use crate::runner::Pool;
use crate::snapshot::{SnapshotStore, WorkingCopy};
use crate::sys::disk::bytes_in;
use crate::sys::process::yield_to_others;

const BUDGET_CHECKED: &str = "budget-checked";

/// The background process: tidies the sandboxes in `sandbox_dir` if given, and otherwise the project at `root`.
pub fn run(root: &Path, sandbox_dir: Option<&Path>) -> Result<()> {
    yield_to_others();
    match sandbox_dir {
        Some(_) => drop(gc::sandboxes::sweep(&Pool::new(sandbox_dir)?, None, false)?),
        None => run_for_project(&Worktree::discover(root)?),
    }
    Ok(())
}

/// Packs loose objects, and drops old contents if the store is over its budget. Failures go to the hook log.
pub fn run_for_project(worktree: &Worktree) {
    if let Err(error) = maintain_store(worktree) {
        log::append(worktree, &format!("gc: {error:#}"));
    }
    if let Ok(pool) = Pool::new(None) {
        start_for_pool_if_due(&pool);
    }
}

fn compact(repository: &Repository) -> Result<()> {
    let snapshots = SnapshotStore::open(&repository.snapshots_dir())?;
    for removed in repository.worktrees()?.iter().filter(|worktree| !worktree.exists()) {
        WorkingCopy::new(&snapshots, removed).drop_stat_cache()?;
    }
    snapshots.compact()
}

fn maintain_store(worktree: &Worktree) -> Result<()> {
    worktree.repository.check_store()?;
    let Some(_alone) = Lock::attempt(&worktree.repository.store_dir().join(gc::LOCK_FILE))? else {
        return Ok(());
    };
    let compacted = compact(&worktree.repository);
    let stamp = worktree.repository.store_dir().join(BUDGET_CHECKED);
    if age_of(&stamp).is_some_and(|age| age < HOUR) {
        return compacted;
    }
    std::fs::write(stamp, "\n")?;
    if bytes_in(&worktree.repository.store_dir()) > worktree.config.max_store_bytes {
        // A store that must stay over its budget is not worth repacking every hour.
        let options = Options { keep_sessions: true, ..Options::default() };
        let trial = gc::collect(worktree, &Options { dry_run: true, ..options.clone() })?;
        let is_owed = worktree.repository.store_dir().join(gc::REPACK_OWED).exists();
        if is_owed || trial.contents.files > 0 || trial.bytes_after < trial.bytes_before / 2 {
            gc::collect(worktree, &options)?;
        }
    }
    compacted
}
