//! Joins the two halves of a move that no call shows.
//!
//! The new file and the loss of the old one are noticed at different times, and placed one by one. In
//! between, states would hold both files or neither, so both changes are put in one slot.

use anyhow::Result;

use super::files::{FileVersions, Maker, Unexplained};
use super::slot::{Slot, Window};
use crate::model::Cause;

pub(super) fn join_moves(files: &mut FileVersions<'_>) -> Result<()> {
    let halves = std::mem::take(&mut files.appeared_or_gone);
    let changes: Vec<_> = halves.iter().map(|half| half.change.clone()).collect();
    for rename in files.inputs.snapshots.renames(&changes)? {
        let old = halves.iter().find(|half| half.change.path == rename.from && half.change.after.is_none());
        let new = halves.iter().find(|half| half.change.path == rename.to && half.change.before.is_none());
        let (Some(old), Some(new)) = (old, new) else { continue };
        let shared = Window {
            first: old.window.first.max(new.window.first),
            last: old.window.last.min(new.window.last),
        };
        let last_gap = shared.gaps().next_back().map(Slot::before_call);
        let Some(slot) = [new.slot, old.slot].into_iter().chain(last_gap).find(|slot| shared.holds(*slot))
        else {
            continue;
        };
        tracing::debug!(from = %rename.from, to = %rename.to, ?slot, "joined the halves of a move");
        for half in [old, new] {
            move_version(files, half, slot);
        }
    }
    Ok(())
}

/// Does nothing if another version of the file is in the way.
fn move_version(files: &mut FileVersions<'_>, half: &Unexplained, slot: Slot) {
    let since = files.inputs.time_of(half.window.first.previous());
    let versions = files.versions_mut(&half.change.path);
    let is_it = |index: &usize| {
        versions[*index].slot == half.slot && versions[*index].entry.is_some() == half.change.after.is_some()
    };
    let Some(index) = (0..versions.len()).find(is_it) else { return };
    let keeps_order = versions[..index].iter().all(|earlier| earlier.slot <= slot)
        && versions[index + 1..].iter().all(|later| later.slot >= slot);
    let version = &mut versions[index];
    if keeps_order && version.slot != slot {
        let is_certain = !slot.is_call() && version.maker.cause == Cause::Outside;
        version.slot = slot;
        version.maker = if is_certain { Maker::at(slot) } else { Maker::guess(since) };
    }
}
