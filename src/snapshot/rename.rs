//! Detects renames, by pairing removed and added files with similar content.

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

use super::store::SnapshotStore;
use super::tree::FileChange;
use crate::model::{BlobId, Entry, RelPath, split_lines};

/// Past this many pairs, only files that moved unchanged are recognised.
const MAX_COMPARISONS: usize = 250_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub from: RelPath,
    pub to: RelPath,
}

type Candidate<'a> = (&'a RelPath, Entry);

impl SnapshotStore {
    /// The renames among `changes`: as in git, a pair of which at least half is the same.
    pub fn renames(&self, changes: &[FileChange]) -> Result<Vec<Rename>> {
        let removed: Vec<Candidate> =
            changes.iter().filter(|c| c.after.is_none()).filter_map(|c| Some((&c.path, c.before?))).collect();
        let added: Vec<Candidate> =
            changes.iter().filter(|c| c.before.is_none()).filter_map(|c| Some((&c.path, c.after?))).collect();
        let mut by_content: FxHashMap<BlobId, Vec<&RelPath>> = FxHashMap::default();
        for (path, entry) in removed.iter().filter(|(_, entry)| !entry.blob.0.is_empty_blob()) {
            by_content.entry(entry.blob).or_default().push(path);
        }
        let mut pairs = Vec::new();
        for (to, entry) in &added {
            let Some(identical) = by_content.get_mut(&entry.blob).filter(|identical| !identical.is_empty())
            else {
                continue;
            };
            let namesake = identical.iter().position(|from| from.name() == to.name());
            pairs.push((identical.remove(namesake.unwrap_or(0)), *to));
        }
        let mut paired: FxHashSet<&RelPath> = pairs.iter().flat_map(|(from, to)| [*from, *to]).collect();
        let [removed, added] = [removed, added].map(|mut side| {
            side.retain(|(path, _)| !paired.contains(path));
            side
        });
        for (from, to) in self.similar_pairs(&removed, &added)? {
            if !paired.contains(from) && !paired.contains(to) {
                paired.extend([from, to]);
                pairs.push((from, to));
            }
        }
        Ok(pairs.into_iter().map(|(from, to)| Rename { from: from.clone(), to: to.clone() }).collect())
    }

    /// Most similar first.
    fn similar_pairs<'a>(
        &self,
        removed: &[Candidate<'a>],
        added: &[Candidate<'a>],
    ) -> Result<Vec<(&'a RelPath, &'a RelPath)>> {
        if !(1..=MAX_COMPARISONS).contains(&(removed.len() * added.len())) {
            return Ok(Vec::new());
        }
        let outlines = |side: &[Candidate]| -> Result<Vec<Outline>> {
            let outline = |blob| {
                // An empty outline is like no other.
                Ok(if self.was_dropped(blob)? { Outline::of(b"") } else { Outline::of(&self.blob(blob)?) })
            };
            side.iter().map(|(_, entry)| outline(entry.blob)).collect()
        };
        let (old, new) = (outlines(removed)?, outlines(added)?);
        let mut scored = Vec::new();
        for ((from, _), old) in removed.iter().zip(&old) {
            for ((to, _), new) in added.iter().zip(&new) {
                scored
                    .extend(old.percent_shared(new).map(|percent| (std::cmp::Reverse(percent), *from, *to)));
            }
        }
        scored.sort();
        Ok(scored.into_iter().map(|(_, from, to)| (from, to)).collect())
    }
}

/// How many bytes of a file each distinct line makes up.
struct Outline {
    lines: FxHashMap<u64, usize>,
    bytes: usize,
}

impl Outline {
    fn of(content: &[u8]) -> Self {
        let mut lines = FxHashMap::default();
        for line in split_lines(content).map(<[u8]>::trim_ascii) {
            *lines.entry(FxBuildHasher.hash_one(line)).or_default() += line.len();
        }
        Self { bytes: lines.values().sum(), lines }
    }

    /// `None` if it is less than half.
    fn percent_shared(&self, other: &Self) -> Option<usize> {
        let larger = self.bytes.max(other.bytes);
        if self.bytes.min(other.bytes) * 2 < larger {
            return None;
        }
        let shared: usize =
            self.lines.iter().filter_map(|(line, bytes)| Some(other.lines.get(line)?.min(bytes))).sum();
        (shared * 100).checked_div(larger).filter(|percent| *percent >= 50)
    }
}
