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
use crate::snapshot::{DroppedList, Reachable, Roots};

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
    let mut candidates = Vec::new();
    for (blob, paths) in old_contents(workspace, sessions)? {
        match sizes.get(&blob.0) {
            Some(&size) if size >= MIN_STORED_BYTES && !needed.contains(&blob.0) => {
                candidates.push((size, blob, paths))
            }
            _ => {}
        }
    }
    candidates.sort_by_key(|(size, blob, _)| (Reverse(*size), blob.0));

    let (accessed, changed) = (store.paths_with_line_accesses()?, store.paths_changed_by_calls()?);
    let mut freed = 0;
    for (size, blob, paths) in candidates {
        if freed >= wanted_bytes {
            break;
        }
        if !paths.is_disjoint(&accessed) {
            continue;
        }
        // A damaged object is left for the repacking to report.
        let Ok(content) = snapshots.blob(blob) else { continue };
        if count_lines(&content).is_none() || content.len() >= MIN_TEXT_BYTES && paths.is_disjoint(&changed) {
            tracing::debug!(%blob, size, "dropping an old content: the store is over its budget");
            chosen.insert(blob.0, size);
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
