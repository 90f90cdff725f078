//! Tells which contents are alike without holding them in memory, whatever their files are called.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::snapshot::matching::rolling_hashes;

const MARKS: usize = 32;

/// A sample of a content's hashes, sorted. Contents that share most of their bytes share most of these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sketch(Vec<u32>);

impl Sketch {
    pub fn of(content: &[u8]) -> Self {
        let (mut least, mut limit) = (Vec::with_capacity(MARKS + 1), u64::MAX);
        for hash in rolling_hashes(content) {
            if hash < limit
                && let Err(place) = least.binary_search(&hash)
            {
                least.insert(place, hash);
                least.truncate(MARKS);
                limit = least.get(MARKS - 1).copied().unwrap_or(limit);
            }
        }
        let mut marks = Vec::from_iter(least.iter().map(|hash| (hash ^ hash >> 32) as u32));
        marks.sort_unstable();
        Self(marks)
    }

    fn shared(&self, other: &Self) -> usize {
        self.0.iter().filter(|mark| other.0.binary_search(mark).is_ok()).count()
    }
}

/// An item, and the earlier one that is most like it, if any is like it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Version<T> {
    pub item: T,
    pub parent: Option<T>,
}

/// Groups the items that are alike. Each group keeps their order, so only its first has no parent.
pub(super) fn families<T: Copy>(items: &[(T, Sketch)]) -> Vec<Vec<Version<T>>> {
    let mut last_with = FxHashMap::default();
    let (mut families, mut family_of) = (Vec::new(), Vec::with_capacity(items.len()));
    for (index, (item, sketch)) in items.iter().enumerate() {
        let mut earlier = Vec::from_iter(sketch.0.iter().filter_map(|mark| last_with.insert(*mark, index)));
        earlier.sort_unstable();
        earlier.dedup();
        let scores = earlier.into_iter().filter(|other| *other != index);
        let scores = scores.map(|other| (sketch.shared(&items[other].1), other));
        let parent = scores.filter(|(shared, _)| shared * 4 >= sketch.0.len()).max().map(|(_, other)| other);
        let family = parent.map_or(families.len(), |parent| family_of[parent]);
        if parent.is_none() {
            families.push(Vec::new());
        }
        families[family].push(Version { item: *item, parent: parent.map(|parent| items[parent].0) });
        family_of.push(family);
    }
    families
}
