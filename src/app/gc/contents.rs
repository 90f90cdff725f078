//! Chooses old file contents to drop when the store is over its budget.
//!
//! Reads and authorship are followed through the text of old files, so that text is evidence and
//! stays. What can go is what has no lines to follow: binary files, and very large text files that no
//! call read or changed. Nothing goes that today's files, an undo point or a protected session holds.

use std::cmp::Reverse;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::roots;
use super::sessions::{Sessions, states_of};
use crate::app::Workspace;
use crate::model::{BlobId, RelPath, TreeId, count_lines};
use crate::snapshot::{DroppedList, LargeReader, Reachable, Roots};

/// Dropping a smaller content costs a state more than it saves the store.
const MIN_STORED_BYTES: u64 = 16 << 10;
/// A text file of this size is data, not source code.
const MIN_TEXT_BYTES: usize = 1 << 20;

/// Old versions of files that were dropped to keep the store within its budget.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct DroppedContents {
    pub files: usize,
    /// The room that they took in the store.
    pub bytes: u64,
}

impl DroppedContents {
    pub fn of(list: &DroppedList) -> Self {
        Self { files: list.len(), bytes: list.values().sum() }
    }
}

impl std::fmt::Display for DroppedContents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} old version(s) of large files ({})", self.files, indicatif::HumanBytes(self.bytes))
    }
}

/// The largest contents that may be dropped, until they add up to `wanted_bytes`.
pub(super) fn choose(workspace: &Workspace, sessions: &Sessions, wanted_bytes: u64) -> Result<DroppedList> {
    let Workspace { snapshots, store, .. } = workspace;
    let mut chosen = DroppedList::new();
    if wanted_bytes == 0 {
        return Ok(chosen);
    }
    let (sizes, needed) = (snapshots.sizes()?, needed(workspace, sessions)?);
    let (mut old, mut reader) = (old_contents(workspace, sessions)?, LargeReader::new(snapshots)?);
    let (accessed, changed) = (store.paths_with_line_accesses()?, store.paths_changed_by_calls()?);
    old.retain(|blob, paths| !needed.contains(&blob.0) && paths.is_disjoint(&accessed));

    // Dropping a first version alone would free nothing, since the next would be stored whole in its place.
    let mut groups = FxHashMap::from_iter(old.keys().map(|blob| (blob.0, vec![blob.0])));
    let firsts = reader.first_versions();
    for later in reader.in_order(&Vec::from_iter(firsts.keys().copied())) {
        groups.entry(firsts[&later]).and_modify(|group| group.push(later));
    }
    let size_of = |id: &ObjectId| sizes.get(id).copied().unwrap_or(0);
    let mut groups =
        Vec::from_iter(groups.into_values().map(|group| (group.iter().map(size_of).sum::<u64>(), group)));
    groups.retain(|(size, group)| {
        *size >= MIN_STORED_BYTES && group.iter().all(|id| old.contains_key(&BlobId(*id)))
    });
    groups.sort_by_key(|(size, group)| (Reverse(*size), group[0]));

    let mut freed = 0;
    for (size, group) in groups {
        if freed >= wanted_bytes {
            break;
        }
        // A damaged object is left for the repacking to report.
        let has_no_lines_to_follow = |id: &ObjectId| {
            reader.read(*id).is_ok_and(|content| {
                count_lines(&content).is_none()
                    || content.len() >= MIN_TEXT_BYTES && old[&BlobId(*id)].is_disjoint(&changed)
            })
        };
        if !chosen.contains_key(&group[0]) && group.iter().all(has_no_lines_to_follow) {
            tracing::debug!(blob = %group[0], versions = group.len(), size, "dropping: the store is over its budget");
            chosen.extend(group.iter().map(|id| (*id, size_of(id))));
            freed += size;
        }
    }
    Ok(chosen)
}

/// The objects that must stay, whatever the budget.
pub(super) fn needed(workspace: &Workspace, sessions: &Sessions) -> Result<FxHashSet<ObjectId>> {
    let mut named = roots::outside_the_database(workspace)?;
    named.extend(workspace.store.evidence_blobs()?);
    for session in &sessions.protected {
        named.extend(states_of(workspace, session)?);
    }
    Ok(Reachable::new(&workspace.snapshots)?.add(&Roots::named(named)).into_iter().collect())
}

/// The contents in the states of old sessions, each with the paths that it has had.
fn old_contents(workspace: &Workspace, sessions: &Sessions) -> Result<FxHashMap<BlobId, FxHashSet<RelPath>>> {
    let (mut contents, mut previous) = (FxHashMap::<_, FxHashSet<_>>::default(), TreeId::empty());
    for (session, _) in &sessions.old {
        for tree in states_of(workspace, session)?.into_iter().map(TreeId) {
            // Likewise for a damaged state.
            let Ok(changes) = workspace.snapshots.diff(previous, tree) else { continue };
            for change in changes {
                if let Some(entry) = change.after {
                    contents.entry(entry.blob).or_default().insert(change.path);
                }
            }
            previous = tree;
        }
    }
    Ok(contents)
}
