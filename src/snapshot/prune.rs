//! Finding the objects that are still named, checking them, and dropping all others.
//!
//! What is kept is copied into fresh packs while others go on using the snapshot store. Then, with the
//! snapshot store to ourselves for a moment, the new folder of objects takes the old one's place. So a kill
//! leaves either every object or every kept one, and never a tree without its files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::{CommitRefIter, Exists, Kind, TreeRefIter};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dropped::DroppedList;
use super::durable::Packer;
use super::{HASH, Object, SnapshotStore};
use crate::model::TreeId;
use crate::sys::disk::sync_folder;
use crate::sys::parallel;

const NEXT: &str = "objects-next";
const OLD: &str = "objects-old";
/// Hooks and most commands are done with the snapshot store in less than this, and a search is not.
const PATIENCE: Duration = Duration::from_secs(3);

/// Objects that something outside the snapshot store names.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    pub named: Vec<ObjectId>,
    /// Words that look like ids, and count if the snapshot store has such an object.
    pub mentioned: Vec<ObjectId>,
}

impl Roots {
    pub fn named(named: Vec<ObjectId>) -> Self {
        Self { named, mentioned: Vec::new() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// Gone, or emptied by a power cut.
    pub missing: BTreeSet<ObjectId>,
    /// There, but not to be read.
    pub damaged: BTreeSet<ObjectId>,
}

impl Faults {
    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.missing.iter().chain(&self.damaged)
    }
}

/// The objects that a growing set of roots leads to.
pub struct Reachable<'a> {
    snapshots: &'a SnapshotStore,
    seen: FxHashSet<ObjectId>,
    /// These may be missing without that being a fault.
    dropped: &'a DroppedList,
    /// Those of them that were reached, and were missing.
    still_dropped: DroppedList,
    pub faults: Faults,
}

impl<'a> Reachable<'a> {
    pub fn new(snapshots: &'a SnapshotStore) -> Result<Self> {
        snapshots.check_reads();
        let (dropped, still_dropped) = (snapshots.dropped_list()?, DroppedList::new());
        Ok(Self { snapshots, seen: FxHashSet::default(), dropped, still_dropped, faults: Faults::default() })
    }

    /// Gives the objects that no earlier root led to. The files within states are not read.
    pub fn add(&mut self, roots: &Roots) -> Vec<ObjectId> {
        let handle = self.snapshots.objects.to_handle_arc();
        let mentioned = roots.mentioned.iter().filter(|id| !self.seen.contains(*id) && handle.exists(id));
        let mut waiting: Vec<_> = roots.named.iter().chain(mentioned).copied().collect();
        let mut new = Vec::new();
        while let Some(id) = waiting.pop() {
            // Git knows the empty tree without holding it.
            if !self.seen.insert(id) || id == TreeId::empty().0 && !handle.exists(&id) {
                continue;
            }
            let Some(object) = self.sound(id, self.snapshots.object(id)) else { continue };
            new.push(id);
            match object.kind {
                Kind::Tree => {
                    for entry in TreeRefIter::from_bytes(&object.data, HASH).flatten() {
                        match entry.mode.is_tree() {
                            true => waiting.push(entry.oid.into()),
                            false => {
                                new.extend(self.seen.insert(entry.oid.into()).then(|| entry.oid.to_owned()))
                            }
                        }
                    }
                }
                Kind::Commit => {
                    let commit = || CommitRefIter::from_bytes(&object.data, HASH);
                    waiting.extend(commit().parent_ids().chain(commit().tree_id().ok()));
                }
                Kind::Blob | Kind::Tag => {}
            }
        }
        new
    }

    /// Reads and hashes all that `roots` newly lead to. Gives how many objects that is.
    pub fn check(&mut self, roots: &Roots) -> Result<usize> {
        let mut count = 0;
        self.read(roots, |_| {
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    fn read(&mut self, roots: &Roots, mut each: impl FnMut(Object) -> Result<()>) -> Result<()> {
        let snapshots = self.snapshots;
        // An object may be as large as a file can be, so only small ones are held side by side.
        let read_ahead =
            |id: &ObjectId| snapshots.object(*id).ok().filter(|object| object.data.len() < 256 << 10);
        for ids in self.add(roots).chunks(1024) {
            for (id, small) in ids.iter().zip(parallel::map(ids, 32, read_ahead)) {
                self.sound(*id, small.map_or_else(|| snapshots.object(*id), Ok)).map_or(Ok(()), &mut each)?;
            }
        }
        Ok(())
    }

    fn sound(&mut self, id: ObjectId, object: Result<Object>) -> Option<Object> {
        if object.is_err() {
            let is_empty = self.snapshots.loose_file(&id).metadata().is_ok_and(|file| file.len() == 0);
            let is_there = !is_empty && self.snapshots.objects.to_handle_arc().exists(&id);
            if is_there {
                self.faults.damaged.insert(id);
            } else if let Some(&bytes) = self.dropped.get(&id) {
                self.still_dropped.insert(id, bytes);
            } else {
                self.faults.missing.insert(id);
            }
        }
        object.ok()
    }
}

/// A new folder of objects in the making. The caller sees to it that there is only one.
pub struct Pruning<'a> {
    reach: Reachable<'a>,
    packer: Packer,
    /// Contents that are left out although states name them.
    dropping: DroppedList,
}

impl<'a> Pruning<'a> {
    /// `None` while another command goes on using the snapshot store.
    pub fn begin(snapshots: &'a SnapshotStore, dropping: DroppedList) -> Result<Option<Self>> {
        for leftover in [NEXT, OLD] {
            fs::remove_dir_all(snapshots.dir.join(leftover)).ok();
        }
        if snapshots.alone(|| Ok(()))?.is_none() {
            return Ok(None);
        }
        let packs = snapshots.dir.join(NEXT).join("pack");
        fs::create_dir_all(&packs)?;
        let mut reach = Reachable::new(snapshots)?;
        reach.seen.extend(dropping.keys());
        Ok(Some(Self { reach, packer: Packer::new(&packs), dropping }))
    }

    pub fn dropping(&self) -> &DroppedList {
        &self.dropping
    }

    /// Keeps the contents that were to be dropped but have become needed.
    pub fn spare(&mut self, is_needed: impl Fn(&ObjectId) -> bool) -> Result<()> {
        let spared = self.dropping.extract_if(.., |id, _| is_needed(id)).map(|(id, _)| id).collect();
        self.keep_again(spared)
    }

    pub fn keep(&mut self, roots: &Roots) -> Result<()> {
        self.reach.read(roots, |object| self.packer.add(object))?;
        self.packer.finish()
    }

    pub fn faults(&self) -> &Faults {
        &self.reach.faults
    }

    /// Tries the faulty objects once more, for when some were stored afresh.
    pub fn retry(&mut self) -> Result<()> {
        let faulty = std::mem::take(&mut self.reach.faults).ids().copied().collect();
        self.keep_again(faulty)
    }

    fn keep_again(&mut self, named: Vec<ObjectId>) -> Result<()> {
        for id in &named {
            self.reach.seen.remove(id);
        }
        self.keep(&Roots::named(named))
    }

    /// Drops every object that was not kept, after `last_call` has kept what was named meanwhile.
    /// Says whether it did, which it cannot while another command goes on using the snapshot store. If so,
    /// this `SnapshotStore` is out of date, and is good only for dropping.
    pub fn finish(mut self, last_call: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        let snapshots = self.reach.snapshots;
        let [objects, next, old] = ["objects", NEXT, OLD].map(|name| snapshots.dir.join(name));
        let swapped = snapshots.alone(|| {
            last_call(&mut self)?;
            self.dropping.append(&mut self.reach.still_dropped);
            snapshots.write_dropped_list(&self.dropping)?;
            for folder in [&snapshots.dir, &snapshots.dir.join("refs/heads")] {
                sweep_replacements(folder);
            }
            sync_folder(&next)?;
            fs::rename(&objects, &old)?;
            fs::rename(&next, &objects)?;
            Ok(sync_folder(&snapshots.dir)?)
        })?;
        fs::remove_dir_all(if swapped.is_some() { &old } else { &next })
            .context("cannot remove old objects")?;
        Ok(swapped.is_some())
    }
}

impl Drop for Pruning<'_> {
    /// A copy that was given up goes, unless it is all that there is.
    fn drop(&mut self) {
        let dir = &self.reach.snapshots.dir;
        finish_swap(dir);
        if dir.join("objects").exists() {
            fs::remove_dir_all(dir.join(NEXT)).ok();
        }
    }
}

/// Mends what a kill between the two renames leaves.
pub(super) fn finish_swap(dir: &Path) {
    if !dir.join("objects").exists() {
        fs::rename(dir.join(NEXT), dir.join("objects")).ok();
    }
}

/// Removes the files that a kill kept from replacing others in `folder`.
pub(crate) fn sweep_replacements(folder: &Path) {
    for file in files_in(folder).filter(|file| is_replacement(file)) {
        fs::remove_file(file).ok();
    }
}

fn is_replacement(file: &Path) -> bool {
    file.extension().is_some_and(|end| end == "lock")
        || file.file_name().is_some_and(|name| super::is_unfinished(&name.to_string_lossy()))
}

pub(super) fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl SnapshotStore {
    /// Does `work` while nobody else has the snapshot store open. `None` if that does not come about soon.
    pub(super) fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let (lock, began) = (self.in_use.file(), Instant::now());
        lock.unlock()?;
        let mut is_alone = lock.try_lock().is_ok();
        while !is_alone && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(2));
            is_alone = lock.try_lock().is_ok();
        }
        let done = is_alone.then(work).transpose();
        lock.unlock()?;
        lock.lock_shared()?;
        done
    }

    /// The last commit of every branch.
    pub fn tips(&self) -> Result<Vec<ObjectId>> {
        let branches = files_in(&self.dir.join("refs/heads")).filter(|file| !is_replacement(file));
        branches.filter_map(|file| super::read_tip(&file).transpose()).collect()
    }

    /// Removes every branch but these.
    pub fn keep_branches(&self, branches: impl Iterator<Item = String>) -> Result<()> {
        let kept: FxHashSet<_> = branches.map(|branch| self.branch_file(&branch)).collect();
        let folder = self.dir.join("refs/heads");
        files_in(&folder)
            .filter(|file| !is_replacement(file) && !kept.contains(file))
            .try_for_each(fs::remove_file)?;
        Ok(sync_folder(&folder)?)
    }

    /// How many bytes each object takes, compressed.
    pub fn sizes(&self) -> FxHashMap<ObjectId, u64> {
        let (objects, mut sizes) = (self.dir.join("objects"), FxHashMap::default());
        for id in gix::odb::loose::Store::at(&objects, HASH).iter().flatten() {
            sizes.insert(id, self.loose_file(&id).metadata().map_or(0, |file| file.len()));
        }
        for file in
            files_in(&objects.join("pack")).filter(|file| file.extension().is_some_and(|end| end == "idx"))
        {
            let index = gix::odb::pack::index::File::at(&file, HASH);
            let (Ok(index), Ok(pack)) = (index, file.with_extension("pack").metadata()) else { continue };
            let mut entries: Vec<_> = index.iter().collect();
            entries.sort_unstable_by_key(|entry| entry.pack_offset);
            let ends = entries.iter().skip(1).map(|next| next.pack_offset).chain([pack.len()]);
            sizes.extend(
                entries
                    .iter()
                    .zip(ends)
                    .map(|(entry, end)| (entry.oid, end.saturating_sub(entry.pack_offset))),
            );
        }
        sizes
    }
}
