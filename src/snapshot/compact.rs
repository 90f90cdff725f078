//! Gathers what hooks and commands left, a file for each object, into packs of deltas.
//!
//! Nothing is dropped, so nothing need be known of what is still named, and others go on using the
//! snapshot store meanwhile. A file goes only once a pack on the disk holds its object.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::durable::Packer;
use super::prune::files_in;
use super::{HASH, SnapshotStore};
use crate::sys::disk::bytes_in;

/// Loose objects are left alone until they take this much of the disk.
const LOOSE_BYTES: u64 = 2 << 20;
/// Every pack slows the search for an object, and starts its deltas afresh.
const MOST_SMALL_PACKS: usize = 24;
const SMALL_PACK_BYTES: u64 = 4 << 20;
/// No writer takes this long, so an unfinished file of this age is what a kill left.
const ABANDONED: Duration = Duration::from_secs(3600);

impl SnapshotStore {
    /// Whether loose objects have piled up far past the point at which `compact` takes them. Ids are
    /// spread evenly, so a few of the 256 folders tell.
    pub fn seems_loose(&self) -> bool {
        let sample = ["00", "40", "80", "c0"]
            .into_iter()
            .flat_map(|name| files_in(&self.dir.join("objects").join(name)));
        sample.map(|file| bytes_in(&file)).sum::<u64>() * 64 > 3 * LOOSE_BYTES
    }

    /// The caller sees to it that no other compacts or prunes at the same time.
    pub fn compact(&self) -> Result<()> {
        let objects = self.dir.join("objects");
        let packs = objects.join("pack");
        for file in files_in(&objects).chain(files_in(&packs)).filter(|file| is_abandoned(file)) {
            fs::remove_file(file).ok();
        }
        self.check_reads();
        let mut loose: Vec<_> = gix::odb::loose::Store::at(&objects, HASH).iter().flatten().collect();
        if loose.iter().map(|id| bytes_in(&self.loose_file(id))).sum::<u64>() > LOOSE_BYTES {
            // In the order of their making, each version of a file follows the one it is most like.
            loose.sort_by_cached_key(|id| modified(&self.loose_file(id)));
            let (unreadable, _) = self.repack(&loose)?;
            for id in loose.iter().filter(|id| !unreadable.contains(*id)) {
                fs::remove_file(self.loose_file(id)).ok();
            }
        }
        let is_small = |index: &PathBuf| bytes_in(&index.with_extension("pack")) < SMALL_PACK_BYTES;
        let mut small: Vec<_> =
            files_in(&packs).filter(|file| has_extension(file, "idx")).filter(is_small).collect();
        if small.len() > MOST_SMALL_PACKS && self.alone(|| Ok(()))?.is_some() {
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

    /// Gives the objects that it could not read, which are for `gc` to judge, and the new indexes.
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
