//! Pairs files that went with files that came, by their content.

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

use super::{FileChange, SnapshotStore};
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
        let only = |change: &'_ FileChange, side: Option<Entry>| {
            side.filter(|_| change.before.xor(change.after).is_some())
        };
        let gone: Vec<Candidate> =
            changes.iter().filter_map(|c| Some((&c.path, only(c, c.before)?))).collect();
        let come: Vec<Candidate> =
            changes.iter().filter_map(|c| Some((&c.path, only(c, c.after)?))).collect();
        let mut by_content: FxHashMap<BlobId, Vec<&RelPath>> = FxHashMap::default();
        for (path, entry) in gone.iter().filter(|(_, entry)| !entry.blob.0.is_empty_blob()) {
            by_content.entry(entry.blob).or_default().push(path);
        }
        let mut pairs = Vec::new();
        for (to, entry) in &come {
            let Some(twins) = by_content.get_mut(&entry.blob).filter(|twins| !twins.is_empty()) else {
                continue;
            };
            let namesake = twins.iter().position(|from| from.name() == to.name());
            pairs.push((twins.remove(namesake.unwrap_or(0)), *to));
        }
        let mut paired: FxHashSet<&RelPath> = pairs.iter().flat_map(|(from, to)| [*from, *to]).collect();
        let [gone, come] = [gone, come].map(|mut side| {
            side.retain(|(path, _)| !paired.contains(path));
            side
        });
        for (from, to) in self.similar_pairs(&gone, &come)? {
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
        gone: &[Candidate<'a>],
        come: &[Candidate<'a>],
    ) -> Result<Vec<(&'a RelPath, &'a RelPath)>> {
        if !(1..=MAX_COMPARISONS).contains(&(gone.len() * come.len())) {
            return Ok(Vec::new());
        }
        let outlines = |side: &[Candidate]| -> Result<Vec<Outline>> {
            let outline = |blob| {
                // An empty outline is like no other.
                Ok(if self.was_dropped(blob)? { Outline::of(b"") } else { Outline::of(&self.blob(blob)?) })
            };
            side.iter().map(|(_, entry)| outline(entry.blob)).collect()
        };
        let (old, new) = (outlines(gone)?, outlines(come)?);
        let mut scored = Vec::new();
        for ((from, _), old) in gone.iter().zip(&old) {
            for ((to, _), new) in come.iter().zip(&new) {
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

    /// `None` under a half.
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
