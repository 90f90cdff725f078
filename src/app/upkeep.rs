//! Keeps the store and the sandboxes bounded without the user's help. The work is done in the
//! background: by the refresh after an agent's turn, or by a process that a command leaves behind.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::gc::{self, Options};
use crate::hook::log;
use crate::repo::{Lock, Worktree};
use crate::runner::Pool;
use crate::snapshot::SnapshotStore;
use crate::sys::disk::bytes_in;
use crate::sys::process::{start_in_background, yield_to_others};

const HOUR: Duration = Duration::from_secs(3600);
/// Files whose times say when each thing was last done.
const BUDGET_CHECKED: &str = "budget-checked";
const UPKEEP_STARTED: &str = "upkeep-started";

/// Starts the project's upkeep if that is due. It costs a command a few `stat` calls.
pub(super) fn start_if_due(worktree: &Worktree, snapshots: &SnapshotStore) {
    let interval = if snapshots.seems_loose() { Duration::from_secs(10) } else { HOUR };
    if claim_after(&worktree.repository.store_dir().join(UPKEEP_STARTED), interval) {
        start(&["--root".as_ref(), worktree.root.as_os_str()]);
    }
}

/// As `start_if_due`, for a search's pool. Not every search has a store.
pub(super) fn start_for_pool_if_due(pool: &Pool) {
    if pool.stamp().exists() && claim_after(&pool.stamp(), 24 * HOUR) {
        start(&["--sandbox-dir".as_ref(), pool.folder().as_os_str()]);
    }
}

fn start(arguments: &[&OsStr]) {
    if let Ok(mut child) = start_in_background("agentcov", &[&["upkeep".as_ref()], arguments].concat()) {
        // A server lives long, and must not gather zombies.
        std::thread::Builder::new().spawn(move || child.wait()).ok();
    }
}

/// Whether `interval` has passed since this last said so, or since it was first asked.
fn claim_after(stamp: &Path, interval: Duration) -> bool {
    let age = age_of(stamp);
    age.is_none_or(|age| age >= interval) && std::fs::write(stamp, "\n").is_ok() && age.is_some()
}

/// A stamp from the future, as after the clock is set back, counts as long past.
fn age_of(stamp: &Path) -> Option<Duration> {
    Some(
        stamp
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .unwrap_or_else(|ahead| if ahead.duration() > HOUR { Duration::MAX } else { Duration::ZERO }),
    )
}

/// What `start` starts: tidies the sandboxes in `sandbox_dir`, else the project at `root`.
pub fn run(root: &Path, sandbox_dir: Option<&Path>) -> Result<()> {
    yield_to_others();
    match sandbox_dir {
        Some(_) => drop(gc::sandboxes::sweep(&Pool::new(sandbox_dir)?, None, false)?),
        None => tend(&Worktree::discover(root)?),
    }
    Ok(())
}

/// Compacts the snapshot store, and collects if the store is over its budget. Failures go to the hook log.
pub(super) fn tend(worktree: &Worktree) {
    if let Err(error) = tend_store(worktree) {
        log::append(worktree, &format!("gc: {error:#}"));
    }
    if let Ok(pool) = Pool::new(None) {
        start_for_pool_if_due(&pool);
    }
}

fn tend_store(worktree: &Worktree) -> Result<()> {
    worktree.repository.check_store()?;
    let Some(_alone) = Lock::attempt(&worktree.repository.store_dir().join(gc::LOCK_FILE))? else {
        return Ok(());
    };
    let compacted = SnapshotStore::open(&worktree.repository.snapshots_dir())?.compact();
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
