//! Follows what was on one worktree's disk through a chunk of records.
//!
//! Hooks capture nothing for a call that only reads. A later capture gives the time of each change,
//! and so shows which changes such a call can already have seen.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::record::HookRecord;
use crate::hook::inbox::Captured;
use crate::model::{Entry, RelPath, Timestamp, TreeId, WorktreeId};
use crate::snapshot::SnapshotStore;

pub(super) struct Disk {
    /// The last capture, by any session.
    pub captured: Option<TreeId>,
    /// `captured` with the changes that had been made by now, though only a later capture saw them.
    pub readable: Option<TreeId>,
    /// The time of the last change that the first capture of all may have come too late for.
    pub missed_until: Option<Timestamp>,
    /// When each file that a capture found changed was last written.
    pub change_times: FxHashMap<RelPath, Timestamp>,
    unseen: FxHashMap<RelPath, Option<Entry>>,
    /// By the index of the first record after them.
    early_changes: FxHashMap<usize, Vec<(RelPath, Option<Entry>)>>,
}

impl Disk {
    /// `latest` is a capture made after all the records, and `fallback` the files if there is no capture.
    pub fn new(
        snapshots: &SnapshotStore,
        worktree: &WorktreeId,
        records: &[HookRecord],
        latest: Option<&Captured>,
        fallback: Option<TreeId>,
    ) -> Result<Self> {
        let own = records.iter().enumerate().filter(|(_, record)| record.worktree == *worktree);
        let captures: Vec<_> = (own.filter_map(|(index, record)| Some((index, record.captured.as_ref()?))))
            .chain(latest.map(|latest| (records.len(), latest)))
            .collect();
        let mut early_changes: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for &(seen_at, capture) in &captures {
            for (path, time) in &capture.changed {
                let made_at = records[..seen_at].partition_point(|record| record.at.0 <= *time);
                let next = (made_at..seen_at).find(|index| records[*index].worktree == *worktree);
                if let Some(next) = next {
                    early_changes
                        .entry(next)
                        .or_default()
                        .push((path.clone(), snapshots.entry(capture.tree, path)?));
                }
            }
        }
        let captured = captures.first().map(|(_, first)| first.before.unwrap_or(first.tree)).or(fallback);
        let first_of_all = captures.iter().find(|(_, capture)| capture.before.is_none());
        Ok(Self {
            captured,
            readable: captured,
            missed_until: first_of_all
                .and_then(|(_, first)| first.changed.iter().map(|(_, time)| Timestamp(*time)).max()),
            change_times: FxHashMap::default(),
            unseen: FxHashMap::default(),
            early_changes,
        })
    }

    /// Moves on to the moment of the record at `index`.
    pub fn advance(
        &mut self,
        snapshots: &SnapshotStore,
        index: usize,
        captured: Option<&Captured>,
    ) -> Result<()> {
        let early = self.early_changes.remove(&index);
        if captured.is_none() && early.is_none() {
            return Ok(());
        }
        if let Some(captured) = captured {
            self.captured = Some(captured.tree);
            for (path, time) in &captured.changed {
                self.unseen.remove(path);
                self.change_times.insert(path.clone(), Timestamp(*time));
            }
        }
        self.unseen.extend(early.into_iter().flatten());
        let unseen: Vec<_> = self.unseen.iter().map(|(path, entry)| (path.clone(), *entry)).collect();
        self.readable = self.captured.map(|tree| snapshots.edit_tree(tree, &unseen)).transpose()?;
        Ok(())
    }
}
