//! Finds the objects that are still in use, checks them, and drops all others.
//!
//! The objects to keep are copied into new packs while other processes go on using the store. Then,
//! at a moment when no other process has it open, the new folder of objects replaces the old one. A
//! kill therefore leaves either every object or every kept one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::{CommitRefIter, Exists, Kind, TreeRefIter};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dropped::DroppedList;
use super::durable::Packer;
use super::large::LargeReader;
use super::object::{HASH, Object};
use super::pack_file::{PackFile, files_in};
use super::rules::is_unfinished;
use super::store::{NEXT_OBJECTS, SnapshotStore, finish_swap};
use crate::model::TreeId;
use crate::sys::disk::sync_folder;
use crate::sys::folder::if_present;
use crate::sys::parallel;

const OLD_OBJECTS: &str = "objects-old";
/// Hooks and most commands close the store sooner than this. A search does not.
const PATIENCE: Duration = Duration::from_secs(3);

/// Objects that are named from outside the object store.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    pub named: Vec<ObjectId>,
    /// Texts that look like ids. They count if there is such an object.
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
    /// Present, but unreadable.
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

    /// Returns the objects that no earlier root led to. File contents are not read.
    pub fn add(&mut self, roots: &Roots) -> Vec<ObjectId> {
        let handle = self.snapshots.objects.to_handle_arc();
        let mentioned = roots.mentioned.iter().filter(|id| !self.seen.contains(*id) && handle.exists(id));
        let unseen = roots.named.iter().filter(|id| !self.seen.contains(*id)).chain(mentioned);
        let (mut new, mut waiting): (Vec<_>, Vec<_>) = unseen.partition(|id| self.snapshots.is_large(**id));
        new.retain(|id| self.seen.insert(*id));
        while let Some(id) = waiting.pop() {
            // Git knows the empty tree without holding it.
            if !self.seen.insert(id) || id == TreeId::empty().0 && !handle.exists(&id) {
                continue;
            }
            let Some(object) = self.record_fault(id, self.snapshots.object(id)) else { continue };
            new.push(id);
            match object.kind {
                Kind::Tree => {
                    for entry in TreeRefIter::from_bytes(&object.data, HASH).flatten() {
                        if entry.mode.is_tree() {
                            waiting.push(entry.oid.into());
                        } else if self.seen.insert(entry.oid.into()) {
                            new.push(entry.oid.into());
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

    /// Reads and hashes the objects that `roots` newly lead to, and returns their number.
    pub fn check(&mut self, roots: &Roots) -> Result<usize> {
        let mut count = 0;
        let large = self.read_small(roots, |_| {
            count += 1;
            Ok(())
        })?;
        let mut reader = LargeReader::new(self.snapshots)?;
        for id in reader.in_order(&large) {
            count += usize::from(self.record_fault(id, reader.read(id)).is_some());
        }
        Ok(count)
    }

    /// Reads the objects that `roots` newly lead to, except the large ones, which it returns.
    fn read_small(
        &mut self,
        roots: &Roots,
        mut each: impl FnMut(Object) -> Result<()>,
    ) -> Result<Vec<ObjectId>> {
        let (snapshots, mut large) = (self.snapshots, Vec::new());
        let read = |id: &ObjectId| (!snapshots.is_large(*id)).then(|| snapshots.object(*id));
        for ids in self.add(roots).chunks(512) {
            for (&id, object) in ids.iter().zip(parallel::map(ids, 32, read)) {
                match object {
                    Some(object) => self.record_fault(id, object).map_or(Ok(()), &mut each)?,
                    None => large.push(id),
                }
            }
        }
        Ok(large)
    }

    /// Returns the object if it could be read, and otherwise notes the fault.
    fn record_fault<T>(&mut self, id: ObjectId, object: Result<T>) -> Option<T> {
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

/// A new folder of objects that is being filled. The caller must ensure that there is only one.
pub struct Pruning<'a> {
    reach: Reachable<'a>,
    packer: Packer,
    /// Contents that are left out although states name them.
    dropping: DroppedList,
}

impl<'a> Pruning<'a> {
    /// `None` if another process keeps the store open.
    pub fn begin(snapshots: &'a SnapshotStore, dropping: DroppedList) -> Result<Option<Self>> {
        for leftover in [NEXT_OBJECTS, OLD_OBJECTS] {
            if_present(fs::remove_dir_all(snapshots.dir.join(leftover)))?;
        }
        if snapshots.alone(|| Ok(()))?.is_none() {
            return Ok(None);
        }
        let packs = snapshots.dir.join(NEXT_OBJECTS).join("pack");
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
        let large = self.reach.read_small(roots, |object| self.packer.add(object))?;
        self.packer.finish()?;
        if !large.is_empty() {
            for (id, error) in
                LargeReader::new(self.reach.snapshots)?.pack(&large, &self.packer.folder)?.unreadable
            {
                self.reach.record_fault::<()>(id, Err(error));
            }
        }
        Ok(())
    }

    pub fn faults(&self) -> &Faults {
        &self.reach.faults
    }

    /// Tries the faulty objects again, after some were stored anew.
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
    /// Returns false if another process keeps the store open. After true, this `SnapshotStore` is out of date
    /// and must not be used.
    pub fn finish(mut self, last_call: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        let snapshots = self.reach.snapshots;
        let [objects, next, old] =
            ["objects", NEXT_OBJECTS, OLD_OBJECTS].map(|name| snapshots.dir.join(name));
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
    /// Removes an abandoned copy, unless it is the only one.
    fn drop(&mut self) {
        let dir = &self.reach.snapshots.dir;
        finish_swap(dir);
        if dir.join("objects").exists() {
            fs::remove_dir_all(dir.join(NEXT_OBJECTS)).ok();
        }
    }
}

/// Removes the unfinished files that a kill left in `folder`. One that cannot be removed does no harm.
pub(crate) fn sweep_replacements(folder: &Path) {
    for file in files_in(folder).into_iter().flatten().filter(|file| is_draft(file)) {
        fs::remove_file(file).ok();
    }
}

/// Older versions ended such a file's name with `.lock`.
pub(super) fn is_draft(file: &Path) -> bool {
    file.extension().is_some_and(|end| end == "lock")
        || file.file_name().is_some_and(|name| is_unfinished(&name.to_string_lossy()))
}

impl SnapshotStore {
    /// Does `work` while no other process has the store open. `None` if that does not happen soon.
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

    /// How many bytes each object takes, compressed.
    pub fn sizes(&self) -> Result<FxHashMap<ObjectId, u64>> {
        let (objects, mut sizes) = (self.dir.join("objects"), FxHashMap::default());
        for id in gix::odb::loose::Store::at(&objects, HASH).iter().flatten() {
            sizes.insert(id, self.loose_file(&id).metadata().map_or(0, |file| file.len()));
        }
        for pack in PackFile::all_in(&objects.join("pack"), |_| true)? {
            sizes.extend(pack.entries.iter().map(|entry| (entry.id, entry.range.end - entry.range.start)));
        }
        Ok(sizes)
    }
}
