//! Packs loose objects as deltas, and merges small packs.
//!
//! Nothing is dropped, so it does not matter which objects are in use, and other processes can go on
//! using the store. A file is removed only after a pack on disk holds its objects.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::durable::Packer;
use super::large::{self, LargeReader};
use super::object::HASH;
use super::pack_file::{PackFile, SMALL_PACK_BYTES, files_in, has_extension, modified};
use super::store::SnapshotStore;
use crate::sys::disk::bytes_in;

/// Loose objects are left alone until they take this much of the disk.
const LOOSE_BYTES: u64 = 2 << 20;
/// Every pack slows the search for an object, and starts its delta chains again.
const MAX_SMALL_PACKS: usize = 24;
/// No writer takes this long, so an unfinished file of this age was left by a kill.
const ABANDONED: Duration = Duration::from_secs(3600);

impl SnapshotStore {
    /// Whether loose objects have piled up far past the point at which `compact` takes them. Ids are
    /// spread evenly, so a sample of the 256 folders is enough. Errors are left for `compact` to report.
    pub fn seems_loose(&self) -> bool {
        let sample = ["00", "40", "80", "c0"]
            .into_iter()
            .flat_map(|name| files_in(&self.dir.join("objects").join(name)).unwrap_or_default());
        sample.map(|file| bytes_in(&file)).sum::<u64>() * 64 > 3 * LOOSE_BYTES
    }

    /// The caller must ensure that no other process compacts or prunes at the same time.
    pub fn compact(&self) -> Result<()> {
        let objects = self.dir.join("objects");
        let packs = objects.join("pack");
        for file in
            [files_in(&objects)?, files_in(&packs)?].concat().into_iter().filter(|file| is_abandoned(file))
        {
            fs::remove_file(file).ok();
        }
        self.check_reads();
        let (large, mut loose): (Vec<_>, Vec<_>) = self.loose_ids().partition(|id| self.is_large(*id));
        if loose.iter().map(|id| bytes_in(&self.loose_file(id))).sum::<u64>() > LOOSE_BYTES {
            // In order of creation, each version of a file comes after the most similar one.
            loose.sort_by_cached_key(|id| modified(&self.loose_file(id)));
            let (unreadable, _) = self.repack(&loose)?;
            self.remove_loose(&loose, |id| unreadable.contains(id));
        }
        let is_small = |index: &Path| {
            !large::is_index(index) && bytes_in(&index.with_extension("pack")) < SMALL_PACK_BYTES
        };
        let small = PackFile::all_in(&packs, is_small)?;
        if small.len() > MAX_SMALL_PACKS && self.alone(|| Ok(()))?.is_some() {
            let mut seen = FxHashSet::default();
            let ids = Vec::from_iter(small.iter().flat_map(PackFile::ids).filter(|id| seen.insert(*id)));
            let (unreadable, written) = self.repack(&ids)?;
            self.remove_packs(&small, &written, |id| unreadable.contains(id))?;
        }
        self.pack_large(&large)
    }

    fn loose_ids(&self) -> impl Iterator<Item = ObjectId> {
        gix::odb::loose::Store::at(self.dir.join("objects"), HASH).iter().flatten()
    }

    /// Moves large loose contents into the packs that hold their other versions.
    fn pack_large(&self, loose: &[ObjectId]) -> Result<()> {
        let mut reader = LargeReader::new(self)?;
        if loose.is_empty() && !reader.has_duplicates() {
            return Ok(());
        }
        let mut old = reader.packs_to_join(loose);
        // A pack that could not be removed afterwards would only be duplicated.
        if !old.is_empty() && self.alone(|| Ok(()))?.is_none() {
            old.clear();
        }
        let ids = Vec::from_iter(old.iter().flat_map(PackFile::ids).chain(loose.iter().copied()));
        let packed = reader.pack(&ids, &self.dir.join("objects/pack"))?;
        let is_unreadable = |id: &ObjectId| packed.unreadable.contains_key(id);
        self.remove_loose(loose, is_unreadable);
        self.remove_packs(&old, &packed.indexes, is_unreadable)
    }

    fn remove_loose(&self, packed: &[ObjectId], is_unreadable: impl Fn(&ObjectId) -> bool) {
        for id in packed.iter().filter(|id| !is_unreadable(id)) {
            fs::remove_file(self.loose_file(id)).ok();
        }
    }

    /// Removes the `old` packs, whose readable objects have been copied to those with the indexes `new`.
    fn remove_packs(
        &self,
        old: &[PackFile],
        new: &[PathBuf],
        is_unreadable: impl Fn(&ObjectId) -> bool,
    ) -> Result<()> {
        let is_copied =
            |pack: &&PackFile| !new.contains(&pack.index) && !pack.ids().any(|id| is_unreadable(&id));
        let copied = Vec::from_iter(old.iter().filter(is_copied));
        if copied.is_empty() {
            return Ok(());
        }
        // Another command may know a pack by its index, and have yet to open it.
        self.alone(|| {
            for pack in copied {
                fs::remove_file(&pack.index)?;
                fs::remove_file(pack.index.with_extension("pack")).ok();
            }
            Ok(())
        })
        .map(drop)
    }

    /// Returns the objects that it could not read, which are left for `gc`, and the new indexes.
    fn repack(&self, ids: &[ObjectId]) -> Result<(FxHashSet<ObjectId>, Vec<PathBuf>)> {
        let (mut packer, mut unreadable) =
            (Packer::new(&self.dir.join("objects/pack")), FxHashSet::default());
        for &id in ids {
            match self.stored(id) {
                Ok(object) => packer.add(object)?,
                Err(_) => drop(unreadable.insert(id)),
            }
        }
        packer.finish()?;
        Ok((unreadable, packer.written))
    }
}

fn is_abandoned(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_unfinished = name.starts_with(".tmp")
        || name.starts_with("tmp_")
        || has_extension(file, "pack") && !file.with_extension("idx").exists();
    is_unfinished && modified(file).and_then(|at| at.elapsed().ok()).is_some_and(|age| age > ABANDONED)
}
