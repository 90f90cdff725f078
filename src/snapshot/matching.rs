//! Finds the parts of one content that another has too.

use rustc_hash::FxHashMap;

/// A shorter match takes more bytes as a copy instruction than as itself.
const SHORTEST_COPY: usize = 8;
/// Anchors are spaced more widely in a content that would have more than this many.
const MAX_ANCHORS: usize = 1 << 19;
/// From this size on, 32 bytes are too few to tell the places in a content apart.
const WIDE_WINDOW_FROM: usize = 64 << 10;

/// The `length` bytes at `at` in the new content are those at `from` in the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    pub at: usize,
    pub from: usize,
    pub length: usize,
}

/// In the order of `target`. None is empty, and no two overlap there.
pub fn matches(base: &[u8], target: &[u8]) -> Vec<Match> {
    // Most changes are in one place, and then only that place is looked into.
    let head = common_start(base, target);
    let tail = common_end(&base[head..], &target[head..]);
    let (old, new) = (&base[head..base.len() - tail], &target[head..target.len() - tail]);
    let anchors = Anchors::for_size(old.len());
    let mut places = FxHashMap::default();
    for (at, hash) in anchors.of(old).take(2 * MAX_ANCHORS) {
        // In text that repeats, the first place gives the longest match.
        places.entry(hash).or_insert(at);
    }
    let next_after = |done: usize| {
        let start = done.saturating_sub(anchors.window);
        let later = anchors.of(&new[start..]).map(|(at, hash)| (start + at, hash));
        later.filter(|(at, _)| *at >= done).find_map(|(at, hash)| {
            let from = *places.get(&hash)?;
            let (back, on) =
                (common_end(&old[..from], &new[done..at]), common_start(&old[from..], &new[at..]));
            let found = Match { at: head + at - back, from: head + from - back, length: back + on };
            (found.length >= SHORTEST_COPY).then_some(found)
        })
    };
    let mut found = vec![Match { at: 0, from: 0, length: head }];
    found.extend(std::iter::successors(next_after(0), |last| next_after(last.at + last.length - head)));
    found.push(Match { at: target.len() - tail, from: base.len() - tail, length: tail });
    found.retain(|found| found.length > 0);
    found
}

/// A random-looking number for each byte. Multiples of one number would give "20" and "12" the same hash.
const SCATTERED: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < table.len() {
        let multiple = (byte as u128 + 1) * 0x9e37_79b9_7f4a_7c15;
        let product = (multiple as u64 ^ multiple as u64 >> 29) as u128 * 0xbf58_476d_1ce4_e5b9;
        table[byte] = product as u64 ^ (product >> 64) as u64;
        byte += 1;
    }
    table
};

/// For each byte, a hash of the 64 bytes that end with it. The lowest N bits depend on the last N only.
pub(super) fn rolling_hashes(data: &[u8]) -> impl Iterator<Item = u64> {
    let mut hash = 0u64;
    data.iter().map(move |&byte| {
        hash = (hash << 1).wrapping_add(SCATTERED[usize::from(byte)]);
        hash
    })
}

/// Places that are chosen by the bytes before them, so that an edit moves only the ones next to it.
#[derive(Clone, Copy)]
pub(super) struct Anchors {
    /// How many bytes are hashed.
    window: usize,
    /// They are about two to the power of this apart.
    spacing: u32,
}

impl Anchors {
    pub const DENSE: Self = Self { window: 32, spacing: 5 };

    fn for_size(bytes: usize) -> Self {
        if bytes < WIDE_WINDOW_FROM {
            return Self::DENSE;
        }
        Self {
            window: 64,
            spacing: (bytes / MAX_ANCHORS).next_power_of_two().ilog2().max(Self::DENSE.spacing),
        }
    }

    /// Each place with its hash, whose highest bits are zero.
    pub fn of(self, data: &[u8]) -> impl Iterator<Item = (usize, u64)> {
        let (used, limit) = (u64::MAX >> (64 - self.window), 1 << (self.window as u32 - self.spacing));
        (1..).zip(rolling_hashes(data).map(move |hash| hash & used)).filter(move |(_, hash)| *hash < limit)
    }
}

/// Whole blocks are compared first, which is many times faster on a large file.
const BLOCK: usize = 32;

fn common_start(one: &[u8], other: &[u8]) -> usize {
    let blocks = one.as_chunks::<BLOCK>().0.iter().zip(other.as_chunks::<BLOCK>().0);
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    same + one[same..].iter().zip(&other[same..]).take_while(|(a, b)| a == b).count()
}

fn common_end(one: &[u8], other: &[u8]) -> usize {
    let blocks = one.as_rchunks::<BLOCK>().1.iter().rev().zip(other.as_rchunks::<BLOCK>().1.iter().rev());
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    let [one, other] = [one, other].map(|side| side[..side.len() - same].iter().rev());
    same + one.zip(other).take_while(|(a, b)| a == b).count()
}
