//! Encodes objects as git deltas: copies from an earlier object, and new bytes between them. A step
//! changes a few lines of a file and one entry in each folder above it, so deltas are very small.

use rustc_hash::FxHashMap;

use super::object::Object;
use crate::sys::parallel;

/// A smaller object costs about as much as the id of its base.
const SMALLEST: usize = 96;
/// Reading an object applies at most this many deltas.
const MAX_DEPTH: usize = 12;
/// A shorter match takes more bytes as a copy instruction than as itself.
const SHORTEST_COPY: usize = 8;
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
        let delta = base.map(|base| Delta { base, instructions: encode(&objects[base].data, &object.data) });
        let delta = delta.filter(|delta| delta.instructions.len() < object.data.len() / 2);
        chains.push(
            delta.as_ref().map_or((0, index), |delta| (chains[delta.base].0 + 1, chains[delta.base].1)),
        );
        deltas.push(delta);
    }
    deltas
}

/// Places about 32 bytes apart, each with a hash of the bytes before it. They are chosen by those
/// bytes, so an edit moves only the ones next to it.
fn anchors(data: &[u8]) -> impl Iterator<Item = (usize, u32)> {
    let mut hash = 0u32;
    data.iter().enumerate().filter_map(move |(at, &byte)| {
        hash = (hash << 1).wrapping_add((u32::from(byte) + 1).wrapping_mul(0x9e37_79b1));
        (hash >> 27 == 0).then_some((at + 1, hash))
    })
}

/// The least anchors under several orderings. Objects that share most anchors share most of these.
fn marks(data: &[u8]) -> [u32; MARKS] {
    const ORDERINGS: [u32; MARKS] = [0x85eb_ca6b, 0xc2b2_ae35, 0x27d4_eb2f, 0x1656_67b1];
    anchors(data).fold([u32::MAX; MARKS], |least, (_, hash)| {
        std::array::from_fn(|which| least[which].min((hash + 1).wrapping_mul(ORDERINGS[which])))
    })
}

fn encode(base: &[u8], target: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for mut size in [base.len(), target.len()] {
        while size > 0x7f {
            out.push(size as u8 | 0x80);
            size >>= 7;
        }
        out.push(size as u8);
    }
    // Most changes are in one place, and then only that place is looked into.
    let head = common_start(base, target);
    let tail = common_end(&base[head..], &target[head..]);
    let (old, new) = (&base[head..base.len() - tail], &target[head..target.len() - tail]);
    copy(&mut out, 0, head);
    let places: FxHashMap<u32, usize> = anchors(old).map(|(at, hash)| (hash, at)).collect();
    let mut done = 0;
    for (at, hash) in anchors(new) {
        if at < done {
            continue;
        }
        let Some(&from) = places.get(&hash) else { continue };
        let (back, on) = (common_end(&old[..from], &new[done..at]), common_start(&old[from..], &new[at..]));
        if back + on >= SHORTEST_COPY {
            insert(&mut out, &new[done..at - back]);
            copy(&mut out, head + from - back, back + on);
            done = at + on;
        }
    }
    insert(&mut out, &new[done..]);
    copy(&mut out, base.len() - tail, tail);
    out
}

fn common_start(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
}

fn common_end(one: &[u8], other: &[u8]) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count()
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
        let mut git = std::process::Command::new("git");
        let checked = git.arg("--git-dir").arg(to.path()).args(["fsck", "--full"]).output().unwrap();
        assert!(checked.status.success(), "{checked:?}");
        packed.sizes().unwrap().values().sum()
    }

    fn noise(seed: u64, bytes: usize) -> Vec<u8> {
        let mut noise = vec![0; bytes];
        fastrand::Rng::with_seed(seed).fill(&mut noise);
        noise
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
