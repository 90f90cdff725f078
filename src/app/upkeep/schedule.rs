//! Decides when upkeep is due, and starts it. The time of a stamp file says when it last ran.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use crate::repo::Worktree;
use crate::runner::Pool;
use crate::snapshot::SnapshotStore;
use crate::sys::process::start_in_background;

pub(super) const HOUR: Duration = Duration::from_secs(3600);
const UPKEEP_STARTED: &str = "upkeep-started";

/// Starts the project's upkeep if that is due. It costs a command a few `stat` calls.
pub fn start_if_due(worktree: &Worktree, snapshots: &SnapshotStore) {
    let interval = if snapshots.seems_loose() { Duration::from_secs(10) } else { HOUR };
    if claim_after(&worktree.repository.store_dir().join(UPKEEP_STARTED), interval) {
        start(&["--root".as_ref(), worktree.root.as_os_str()]);
    }
}

/// As `start_if_due`, for a search's pool. Not every search has a store.
pub fn start_for_pool_if_due(pool: &Pool) {
    if pool.stamp().exists() && claim_after(&pool.stamp(), 24 * HOUR) {
        start(&["--sandbox-dir".as_ref(), pool.folder().as_os_str()]);
    }
}

fn start(arguments: &[&OsStr]) {
    if let Ok(mut child) = start_in_background("agentcov", &[&["upkeep".as_ref()], arguments].concat()) {
        // A server is long-lived, and must reap its children.
        std::thread::Builder::new().spawn(move || child.wait()).ok();
    }
}

/// Whether `interval` has passed since the stamp was written. If so, or if it is missing, it is renewed.
fn claim_after(stamp: &Path, interval: Duration) -> bool {
    let age = age_of(stamp);
    age.is_none_or(|age| age >= interval) && std::fs::write(stamp, "\n").is_ok() && age.is_some()
}

/// `None` if there is no stamp. One from the future, as after the clock is set back, counts as very old.
pub(super) fn age_of(stamp: &Path) -> Option<Duration> {
    let written = stamp.metadata().and_then(|file| file.modified()).ok()?;
    Some(match written.elapsed() {
        Ok(age) => age,
        Err(ahead) if ahead.duration() > HOUR => Duration::MAX,
        Err(_) => Duration::ZERO,
    })
}
