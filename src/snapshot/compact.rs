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
use super::object::HASH;
use super::prune::files_in;
use super::store::SnapshotStore;
use crate::sys::disk::bytes_in;

/// Loose objects are left alone until they take this much of the disk.
const LOOSE_BYTES: u64 = 2 << 20;
/// Every pack slows the search for an object, and starts its delta chains again.
const MAX_SMALL_PACKS: usize = 24;
const SMALL_PACK_BYTES: u64 = 4 << 20;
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
        let mut loose: Vec<_> = gix::odb::loose::Store::at(&objects, HASH).iter().flatten().collect();
        if loose.iter().map(|id| bytes_in(&self.loose_file(id))).sum::<u64>() > LOOSE_BYTES {
            // In order of creation, each version of a file comes after the most similar one.
            loose.sort_by_cached_key(|id| modified(&self.loose_file(id)));
            let (unreadable, _) = self.repack(&loose)?;
            for id in loose.iter().filter(|id| !unreadable.contains(*id)) {
                fs::remove_file(self.loose_file(id)).ok();
            }
        }
        let is_small = |index: &PathBuf| bytes_in(&index.with_extension("pack")) < SMALL_PACK_BYTES;
        let mut small: Vec<_> = files_in(&packs)?
            .into_iter()
            .filter(|file| has_extension(file, "idx"))
            .filter(is_small)
            .collect();
        if small.len() > MAX_SMALL_PACKS && self.alone(|| Ok(()))?.is_some() {
            small.sort_by_cached_key(|index| modified(index));
            self.merge_packs(&small)?;
        }
        Ok(())
    }

    fn merge_packs(&self, indexes: &[PathBuf]) -> Result<()> {
        let read = |file| {
            let mut entries: Vec<_> = gix::odb::pack::index::File::at(file, HASH).ok()?.iter().collect();
            entries.sort_unstable_by_key(|entry| entry.pack_offset);
            Some((file, Vec::from_iter(entries.into_iter().map(|entry| entry.oid))))
        };
        let (packs, mut seen): (Vec<_>, _) =
            (indexes.iter().filter_map(read).collect(), FxHashSet::default());
        let ids: Vec<_> =
            packs.iter().flat_map(|(_, ids)| ids).copied().filter(|id| seen.insert(*id)).collect();
        let (unreadable, written) = self.repack(&ids)?;
        // Another command may know a pack by its index, and have yet to open it.
        self.alone(|| {
            for (index, ids) in &packs {
                if !written.contains(index) && !ids.iter().any(|id| unreadable.contains(id)) {
                    fs::remove_file(index)?;
                    fs::remove_file(index.with_extension("pack")).ok();
                }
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

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|end| end == extension)
}

fn modified(file: &Path) -> Option<std::time::SystemTime> {
    file.metadata().ok()?.modified().ok()
}
