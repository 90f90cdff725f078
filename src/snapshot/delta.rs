//! Encodes objects as git deltas: copies from an earlier object, and new bytes between them. A step
//! changes a few lines of a file and one entry in each folder above it, so deltas are very small.

use rustc_hash::FxHashMap;

use super::matching::{Anchors, Match, matches};
use super::object::Object;
use crate::sys::parallel;

/// A smaller object costs about as much as the id of its base.
const SMALLEST: usize = 96;
/// Reading an object applies at most this many deltas.
const MAX_DEPTH: usize = 12;
/// Objects that share one of this many marks are tried against each other.
const MARKS: usize = 4;

pub(super) struct Delta {
    /// An earlier index in the same list.
    pub base: usize,
    pub instructions: Vec<u8>,
}

/// For each object, a delta if that is much smaller. Bases are chosen by content, so renames are followed.
pub(super) fn find(objects: &[&Object]) -> Vec<Option<Delta>> {
    let marks =
        parallel::map(objects, 64, |object| (object.data.len() >= SMALLEST).then(|| marks(&object.data)));
    let mut last_with = FxHashMap::default();
    // For each object, how many deltas lead to it, and from which whole one.
    let mut chains: Vec<(usize, usize)> = Vec::with_capacity(objects.len());
    let mut deltas = Vec::with_capacity(objects.len());
    for (index, (object, marks)) in objects.iter().zip(marks).enumerate() {
        let keys = marks.into_iter().flatten().map(|mark| (object.kind, mark));
        let alike: Vec<usize> = keys.filter_map(|key| last_with.insert(key, index)).collect();
        let votes = |one: usize| alike.iter().filter(|&&other| other == one).count();
        let most_similar =
            alike.iter().copied().filter(|&one| one != index).max_by_key(|&one| (votes(one), one));
        let base = most_similar.map(|base| if chains[base].0 < MAX_DEPTH { base } else { chains[base].1 });
        let delta = base.and_then(|base| {
            Some(Delta { base, instructions: if_much_smaller(&objects[base].data, &object.data)? })
        });
        chains.push(
            delta.as_ref().map_or((0, index), |delta| (chains[delta.base].0 + 1, chains[delta.base].1)),
        );
        deltas.push(delta);
    }
    deltas
}

/// The least anchors under several orderings. Objects that share most anchors share most of these.
fn marks(data: &[u8]) -> [u32; MARKS] {
    const ORDERINGS: [u32; MARKS] = [0x85eb_ca6b, 0xc2b2_ae35, 0x27d4_eb2f, 0x1656_67b1];
    Anchors::DENSE.of(data).fold([u32::MAX; MARKS], |least, (_, hash)| {
        std::array::from_fn(|which| least[which].min((hash as u32 + 1).wrapping_mul(ORDERINGS[which])))
    })
}

/// The instructions that make `target` from `base`, if they take less than half of its size.
pub(super) fn if_much_smaller(base: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    Some(encode(base.len(), target, &matches(base, target))).filter(|delta| delta.len() < target.len() / 2)
}

pub(super) fn encode(base_size: usize, target: &[u8], matches: &[Match]) -> Vec<u8> {
    let mut out = Vec::new();
    for mut size in [base_size, target.len()] {
        while size > 0x7f {
            out.push(size as u8 | 0x80);
            size >>= 7;
        }
        out.push(size as u8);
    }
    let mut done = 0;
    for &Match { at, from, length } in matches {
        insert(&mut out, &target[done..at]);
        copy(&mut out, from, length);
        done = at + length;
    }
    insert(&mut out, &target[done..]);
    out
}

/// Follows the instructions that `encode` wrote. `None` if they do not fit `base`.
pub(super) fn apply(base: &[u8], mut instructions: &[u8]) -> Option<Vec<u8>> {
    let mut sizes = [0, 0];
    for size in &mut sizes {
        let length = instructions.iter().take(4).position(|byte| *byte < 0x80)? + 1;
        let digits = instructions.split_off(..length)?;
        *size = digits.iter().rev().fold(0, |size, digit| size << 7 | usize::from(digit & 0x7f));
    }
    let mut out = Vec::with_capacity(sizes[1]);
    while let Some(&flags) = instructions.split_off_first() {
        let piece = if flags < 0x80 {
            instructions.split_off(..usize::from(flags))?
        } else {
            let mut bytes = [0; 8];
            for bit in (0..7).filter(|bit| flags & 1 << bit != 0) {
                bytes[bit] = *instructions.split_off_first()?;
            }
            let both = u64::from_le_bytes(bytes);
            base.get(both as u32 as usize..)?.get(..(both >> 32) as usize)?
        };
        if out.len() + piece.len() > sizes[1] {
            return None;
        }
        out.extend_from_slice(piece);
    }
    (sizes == [base.len(), out.len()]).then_some(out)
}

fn insert(out: &mut Vec<u8>, bytes: &[u8]) {
    for piece in bytes.chunks(0x7f) {
        out.push(piece.len() as u8);
        out.extend_from_slice(piece);
    }
}

/// An instruction has a bit for each byte of its offset and size that is not zero.
fn copy(out: &mut Vec<u8>, from: usize, count: usize) {
    const LONGEST: usize = 0xff_ffff;
    for start in (0..count).step_by(LONGEST) {
        let [offset, size] =
            [from + start, LONGEST.min(count - start)].map(|number| (number as u32).to_le_bytes());
        let flags = out.len();
        out.push(0x80);
        for (bit, &byte) in offset.iter().chain(&size[..3]).enumerate().filter(|(_, byte)| **byte != 0) {
            out[flags] |= 1 << bit;
            out.push(byte);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::SnapshotStore;
    use super::super::durable::Packer;
    use super::super::samples::{assert_git_finds_no_fault, edited, noise, repetitive};

    /// Packs the contents, and has a fresh snapshot store and git read them back. Gives the pack's size.
    fn round_trip(contents: &[Vec<u8>]) -> u64 {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let source = SnapshotStore::open(from.path()).unwrap();
        let blobs: Vec<_> = contents.iter().map(|content| source.put_blob(content).unwrap()).collect();
        drop(SnapshotStore::open(to.path()).unwrap());
        let (mut packer, mut seen) =
            (Packer::new(&to.path().join("objects/pack")), std::collections::BTreeSet::new());
        for blob in blobs.iter().filter(|blob| seen.insert(**blob)) {
            packer.add(source.object(blob.0).unwrap()).unwrap();
        }
        packer.finish().unwrap();
        let packed = SnapshotStore::open(to.path()).unwrap();
        assert!(blobs.iter().zip(contents).all(|(blob, content)| *packed.blob(*blob).unwrap() == **content));
        assert_git_finds_no_fault(to.path());
        packed.sizes().unwrap().values().sum()
    }

    #[test]
    fn a_hundred_versions_cost_little_more_than_one() {
        let (mut content, mut random) = (noise(0, 70_000), fastrand::Rng::with_seed(1));
        let version = |seed| {
            for _ in 0..2 {
                let at = random.usize(..content.len() - 20);
                content.splice(at..at + 20, noise(seed, 30));
            }
            content.clone()
        };
        let bytes = round_trip(&Vec::from_iter((1..=100).map(version)));
        assert!(bytes < 2 * 70_000, "{bytes}");
    }

    #[test]
    fn a_copy_longer_than_one_instruction_is_split() {
        let mut out = Vec::new();
        super::copy(&mut out, 0x100, 0x100_0001);
        assert_eq!(out, [0xf2, 1, 0xff, 0xff, 0xff, 0x99, 0xff, 1, 2]);
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_delta_gives_its_target_back_and_a_cut_one_gives_nothing(
            seed: u64, size in prop_oneof![0..300usize, 0..100_000usize], edits in 0..12usize, is_repetitive: bool,
        ) {
            let base = if is_repetitive { repetitive(seed, size) } else { noise(seed, size) };
            let target = edited(&base, seed, edits);
            let delta = super::encode(base.len(), &target, &super::matches(&base, &target));
            prop_assert!(super::apply(&base, &delta) == Some(target));
            prop_assert!(super::apply(&base, &delta[..seed as usize % delta.len()]).is_none());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(24))]

        #[test]
        fn contents_made_of_the_same_pieces_come_back_exactly(
            recipes in prop::collection::vec(prop::collection::vec((0..6u64, 0..400usize), 0..12), 1..30),
        ) {
            let piece = |&(seed, length): &(u64, usize)| if seed == 0 { vec![0; length] } else { noise(seed, length) };
            round_trip(&Vec::from_iter(recipes.iter().map(|recipe| recipe.iter().flat_map(piece).collect())));
        }
    }
}
