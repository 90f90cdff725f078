use std::path::PathBuf;

use proptest::prelude::*;

use super::LargeReader;
use crate::model::BlobId;
use crate::snapshot::object::LARGE_BYTES;
use crate::snapshot::pack_file::PackFile;
use crate::snapshot::samples::{assert_git_finds_no_fault, edited, noise};
use crate::snapshot::{DroppedList, Faults, Pruning, Roots, SnapshotStore};

const SIZE: usize = LARGE_BYTES + 20_000;

/// A store, and the contents that it must be able to give back.
struct Trial {
    folder: tempfile::TempDir,
    kept: Vec<(BlobId, Vec<u8>)>,
}

impl Trial {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), kept: Vec::new() }
    }

    fn open(&self) -> SnapshotStore {
        SnapshotStore::open(self.folder.path()).unwrap()
    }

    fn capture(&mut self, content: &[u8]) {
        let store = self.open();
        self.kept.push((store.put_blob(content).unwrap(), content.into()));
        store.flush().unwrap();
    }

    /// Captures `count` versions, each one edit from the content before it.
    fn edit(&mut self, count: u64) {
        for _ in 0..count {
            self.capture(&edited(&self.kept.last().unwrap().1, self.kept.len() as u64, 1));
        }
    }

    fn gc(&self) -> Faults {
        let store = self.open();
        let mut pruning = Pruning::begin(&store, DroppedList::new()).unwrap().unwrap();
        pruning.keep(&Roots::named(self.kept.iter().map(|(blob, _)| blob.0).collect())).unwrap();
        let faults = pruning.faults().clone();
        assert!(faults.ids().next().is_some() || pruning.finish(|_| Ok(())).unwrap());
        faults
    }

    fn packs(&self) -> Vec<PathBuf> {
        let packs = PackFile::all_in(&self.folder.path().join("objects/pack"), |_| true).unwrap();
        packs.iter().map(|pack| pack.index.with_extension("pack")).collect()
    }

    /// Checks that gix, our own reader and git can all read the store. Returns its size in copies.
    #[track_caller]
    fn check(&self) -> f64 {
        let store = self.open();
        let mut reader = LargeReader::new(&store).unwrap();
        for (blob, content) in &self.kept {
            assert!(*store.blob(*blob).unwrap() == **content && *reader.read(blob.0).unwrap() == *content);
        }
        assert_git_finds_no_fault(self.folder.path());
        let files = walkdir::WalkDir::new(self.folder.path())
            .into_iter()
            .map(|file| file.unwrap().metadata().unwrap());
        files.filter(|file| file.is_file()).map(|file| file.len()).sum::<u64>() as f64 / SIZE as f64
    }
}

#[test]
fn versions_from_many_turns_take_about_one_copy_even_after_the_first_are_dropped() {
    let mut trial = Trial::new();
    trial.capture(&noise(0, SIZE));
    for _ in 0..4 {
        trial.edit(10);
        trial.open().compact().unwrap();
    }
    assert!(trial.check() < 1.2);
    trial.kept.drain(..5);
    trial.kept.remove(10);
    trial.gc();
    assert!(trial.check() < 1.2);
}

#[test]
fn the_copy_made_before_a_rewind_is_merged_again() {
    let mut trial = Trial::new();
    trial.capture(&noise(0, SIZE));
    trial.edit(3);
    trial.open().compact().unwrap();
    trial.open().keep_durably([trial.kept[2].0]).unwrap();
    assert!(trial.check() > 2.0);
    trial.open().compact().unwrap();
    assert!(trial.check() < 1.2);
}

#[test]
fn a_damaged_entry_is_never_copied_and_its_pack_stays() {
    let mut trial = Trial::new();
    trial.capture(&noise(0, SIZE));
    trial.edit(2);
    trial.open().compact().unwrap();
    let pack = trial.packs().remove(0);
    let sound = std::fs::read(&pack).unwrap();
    let mut damaged = sound.clone();
    damaged[SIZE / 2] ^= 1;
    std::fs::write(&pack, damaged).unwrap();

    trial.edit(1);
    trial.open().compact().unwrap();
    assert_eq!(trial.gc().damaged, trial.kept[..3].iter().map(|(blob, _)| blob.0).collect());
    assert!(trial.open().keep_durably([trial.kept[1].0]).is_err());
    // The disk's fault was temporary.
    assert!(trial.packs().contains(&pack));
    std::fs::write(&pack, sound).unwrap();
    trial.gc();
    assert!(trial.check() < 1.2);
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn every_version_survives_any_order_of_captures_upkeep_and_gc(
        actions in prop::collection::vec((0..10u8, any::<u64>()), 4..16),
    ) {
        let mut trial = Trial::new();
        trial.capture(&noise(0, SIZE));
        for (action, seed) in actions {
            let any = seed as usize % trial.kept.len();
            let (blob, content) = trial.kept[any].clone();
            match action {
                0 => trial.capture(&noise(seed, SIZE)),
                1 => trial.capture(&[&content[..content.len() / 3], &noise(seed, SIZE / 2)].concat()),
                2 | 3 => trial.open().compact().unwrap(),
                4 => trial.open().keep_durably([blob]).unwrap(),
                5 => {
                    trial.kept.retain(|(other, _)| *other == blob || (u64::from(other.0.first_byte()) ^ seed) & 1 == 0);
                    prop_assert!(trial.gc().ids().next().is_none());
                }
                _ => trial.capture(&edited(&content, seed, any + 1)),
            }
        }
        trial.check();
        trial.open().compact().unwrap();
        trial.check();
    }
}
