//! Which idle sandboxes to remove.

use std::path::Path;

use anyhow::Result;

use super::sessions::DAY;
use crate::model::Timestamp;
use crate::runner::{IdleSandbox, Pool};

/// Another project's sandbox is kept for this long after its last use.
const SANDBOX_DAYS: i64 = 14;
/// Past this total size, the least recently used ones are removed sooner.
const SANDBOX_BYTES: u64 = 10 << 30;

/// Removes the idle sandboxes that are stale or take too much room, and all those of `worktree`.
pub fn sweep(pool: &Pool, worktree: Option<&Path>, dry_run: bool) -> Result<Vec<IdleSandbox>> {
    let mut swept = Vec::new();
    for sandbox in unwanted(pool.idle()?, worktree, Timestamp::now()) {
        if dry_run || sandbox.remove()? {
            swept.push(sandbox);
        }
    }
    Ok(swept)
}

fn unwanted(mut idle: Vec<IdleSandbox>, worktree: Option<&Path>, now: Timestamp) -> Vec<IdleSandbox> {
    idle.sort_by_key(|sandbox| std::cmp::Reverse(sandbox.last_used));
    let mut kept_bytes = 0;
    idle.retain(|sandbox| {
        let days = if kept_bytes + sandbox.bytes > SANDBOX_BYTES { 1 } else { SANDBOX_DAYS };
        let is_unwanted = sandbox.last_used.plus_seconds(days * DAY) < now
            || Some(sandbox.worktree.as_path()) == worktree
            || !sandbox.worktree.exists();
        kept_bytes += if is_unwanted { 0 } else { sandbox.bytes };
        is_unwanted
    });
    idle
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sandboxes_go_when_stale_or_past_the_pools_room_but_not_on_the_day_of_their_use() {
        let now = Timestamp::now();
        let sandbox = |(hours, gigabytes): (i64, u64)| IdleSandbox {
            folder: hours.to_string().into(),
            worktree: "/".into(),
            last_used: now.plus_seconds(-3600 * hours),
            bytes: gigabytes << 30,
        };
        let gone = |idle: &[(i64, u64)]| {
            let unwanted = unwanted(idle.iter().copied().map(sandbox).collect(), None, now);
            Vec::from_iter(unwanted.iter().map(|sandbox| sandbox.folder.display().to_string()))
        };
        assert_eq!(gone(&[(400, 1), (50, 6), (30, 6), (70, 1)]), ["50", "400"]);
        assert_eq!(gone(&[(1, 20), (2, 20), (30, 1)]), ["30"]);
    }
}
