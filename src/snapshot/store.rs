//! The object store: states as git objects, in a bare repository that is written without running git.
//!
//! New objects stay in memory until `flush`. Each is written after the objects that it names, so a
//! tree on disk is complete.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::{Exists, Find, Kind};
use gix::odb::Header;
use rustc_hash::FxHashMap;

use super::folder::Folder;
use super::object::{HASH, LARGE_BYTES, Object};
use super::pack_file::Durability;
use super::{loose, pack};
use crate::model::{BlobId, TreeId, hinted};
use crate::repo::Lock;
use crate::sys;
use crate::sys::memo::Memo;
use crate::sys::parallel;

/// Past this, new objects are written without waiting for `flush`.
pub(super) const MAX_UNWRITTEN_BYTES: usize = 64 << 20;
/// From this many objects on, one pack is faster to write than a file for each.
pub(super) const PACK_FROM: usize = 32;
/// Where `gc` builds the next folder of objects.
pub(super) const NEXT_OBJECTS: &str = "objects-next";

type Handle = gix::odb::store::Handle<Arc<gix::odb::Store>>;

pub struct SnapshotStore {
    pub(super) dir: PathBuf,
    pub(super) objects: Arc<gix::odb::Store>,
    /// Handles are not `Sync`, so each reader borrows one.
    handles: Mutex<Vec<Handle>>,
    unwritten: Mutex<Batch>,
    /// Recently read or written objects, which are often read next.
    pub(super) blobs: Memo<BlobId, Arc<[u8]>>,
    pub(super) folders: Memo<TreeId, Arc<Folder>>,
    /// Whether each object read from disk is hashed again.
    pub(super) checks_reads: AtomicBool,
    /// Shared by every process that has the store open, since each may be using objects that nothing
    /// on disk names yet.
    pub(super) in_use: Lock,
    pub(super) dropped: OnceLock<BTreeMap<ObjectId, u64>>,
}

#[derive(Default)]
struct Batch {
    in_order: Vec<Object>,
    by_id: FxHashMap<ObjectId, usize>,
    bytes: usize,
}

impl Batch {
    fn get(&self, id: ObjectId) -> Option<Object> {
        self.by_id.get(&id).map(|&index| self.in_order[index].clone())
    }
}

impl SnapshotStore {
    /// Opens the store in `dir`, and creates it if it is missing.
    pub fn open(dir: &Path) -> Result<Self> {
        let open = || -> Result<_> {
            if !dir.join("HEAD").exists() {
                fs::create_dir_all(dir.join("objects/pack"))?;
                fs::create_dir_all(dir.join("refs/heads"))?;
                fs::write(
                    dir.join("config"),
                    "[core]\n\tbare = true\n[gc]\n\tauto = 0\n\tpruneExpire = never\n",
                )?;
                sys::folder::write(&dir.join("HEAD"), b"ref: refs/heads/present\n")?;
            }
            let in_use = Lock::share(&dir.join("in-use"))?;
            finish_swap(dir);
            Ok((in_use, open_objects(dir)?))
        };
        let (in_use, objects) =
            open().with_context(|| format!("cannot open the snapshots in {}", dir.display()))?;
        Ok(Self {
            dir: dir.into(),
            objects,
            in_use,
            dropped: OnceLock::new(),
            handles: Mutex::default(),
            unwritten: Mutex::default(),
            blobs: Memo::new(MAX_UNWRITTEN_BYTES),
            folders: Memo::new(MAX_UNWRITTEN_BYTES),
            checks_reads: AtomicBool::new(false),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn blob(&self, id: BlobId) -> Result<Arc<[u8]>> {
        self.blobs.get(&id).map_or_else(|| Ok(self.cache(id, self.read(id.0)?)), Ok)
    }

    fn cache(&self, id: BlobId, content: Arc<[u8]>) -> Arc<[u8]> {
        let bytes = content.len();
        if self.checks_reads.load(Ordering::Relaxed) { content } else { self.blobs.keep(id, content, bytes) }
    }

    pub fn put_blob(&self, content: &[u8]) -> Result<BlobId> {
        self.put(Kind::Blob, content.into()).map(BlobId)
    }

    pub(super) fn read(&self, id: ObjectId) -> Result<Arc<[u8]>> {
        Ok(self.object(id)?.data)
    }

    pub(super) fn object(&self, id: ObjectId) -> Result<Object> {
        let found = locked(&self.unwritten).get(id);
        found.map_or_else(|| self.stored(id), Ok)
    }

    pub(super) fn stored(&self, id: ObjectId) -> Result<Object> {
        let (kind, data) = self.with_handle(|handle| self.read_through(handle, id))?;
        Ok(Object { id, kind, data: data.into() })
    }

    /// As `read`, but maps the object's pack into memory only for this call.
    pub(super) fn read_unmapped(&self, id: ObjectId) -> Result<Vec<u8>> {
        if let Some(object) = locked(&self.unwritten).get(id) {
            return Ok(object.data.to_vec());
        }
        Ok(self.read_through(&open_objects(&self.dir)?.to_handle_arc(), id)?.1)
    }

    /// Whether this is a file's content of `LARGE_BYTES` or more. False if that cannot be read.
    pub fn is_large(&self, id: ObjectId) -> bool {
        if let Some(object) = locked(&self.unwritten).get(id) {
            return object.is_large();
        }
        let header = self.with_handle(|handle| handle.try_header(&id));
        matches!(header, Ok(Some(header)) if header.kind() == Kind::Blob && header.size() >= LARGE_BYTES as u64)
    }

    fn with_handle<T>(&self, work: impl FnOnce(&Handle) -> T) -> T {
        let handle = locked(&self.handles).pop().unwrap_or_else(|| self.objects.to_handle_arc());
        let done = work(&handle);
        locked(&self.handles).push(handle);
        done
    }

    fn read_through(&self, handle: &Handle, id: ObjectId) -> Result<(Kind, Vec<u8>)> {
        let mut buffer = Vec::new();
        let found =
            handle.try_find(&id, &mut buffer).map(|found| found.map(|found| (found.kind, found.data.len())));
        let fault =
            |what: String| hinted(format!("object {id} {what}"), "run `agentcov doctor` to check the store");
        let Some((kind, size)) = found.map_err(|error| fault(format!("is damaged: {error}")))? else {
            if self.dropped_list()?.contains_key(&id) {
                return Err(hinted(
                    format!(
                        "an old version of a large file ({id}) was dropped to keep the store within its budget"
                    ),
                    "use a later step; raise `max_store_bytes` in .agentcov.toml to keep more",
                ));
            }
            return Err(fault("is missing from the snapshots".into()));
        };
        buffer.truncate(size);
        if self.checks_reads.load(Ordering::Relaxed) && gix::objs::compute_hash(HASH, kind, &buffer)? != id {
            return Err(fault("is damaged: its content does not match its id".into()));
        }
        Ok((kind, buffer))
    }

    pub(super) fn loose_file(&self, id: &ObjectId) -> PathBuf {
        loose::path(&self.dir.join("objects"), id)
    }

    /// Returns an existence check that does not rescan the packs at every miss.
    pub(super) fn existence_check(&self) -> impl Fn(&ObjectId) -> bool + use<> {
        let mut handle = self.objects.to_handle_arc();
        handle.refresh_never();
        move |id| handle.exists(id)
    }

    pub(super) fn is_unwritten(&self, id: &ObjectId) -> bool {
        locked(&self.unwritten).by_id.contains_key(id)
    }

    pub(super) fn put(&self, kind: Kind, data: Arc<[u8]>) -> Result<ObjectId> {
        let id = gix::objs::compute_hash(HASH, kind, &data)?;
        let mut unwritten = locked(&self.unwritten);
        let next = unwritten.in_order.len();
        if *unwritten.by_id.entry(id).or_insert(next) == next {
            unwritten.bytes += data.len();
            unwritten.in_order.push(Object { id, kind, data });
        }
        if unwritten.bytes > MAX_UNWRITTEN_BYTES {
            self.write_out(&mut unwritten)?;
        }
        Ok(id)
    }

    /// Writes the new objects. Call it before their ids are stored or passed to another process.
    pub fn flush(&self) -> Result<()> {
        self.write_out(&mut locked(&self.unwritten))
    }

    /// As `existence_check`, but says whether the object has to be written.
    pub(super) fn absence_check(&self) -> impl Fn(&ObjectId) -> bool {
        // A power cut can leave an object's file empty. It must not keep a good copy from being written.
        let remove_if_damaged = |id: &ObjectId| {
            let file = self.loose_file(id);
            let is_damaged = || self.checks_reads.load(Ordering::Relaxed) && self.stored(*id).is_err();
            file.metadata().is_ok_and(|file| file.len() == 0 || is_damaged()) && fs::remove_file(file).is_ok()
        };
        let is_present = self.existence_check();
        move |id| !is_present(id) || remove_if_damaged(id)
    }

    pub(super) fn cannot_write(&self) -> String {
        format!("cannot write to the snapshots in {}", self.dir.display())
    }

    pub(super) fn look_for_new_packs(&self) {
        // Any miss has that effect.
        self.objects.to_handle_arc().exists(&HASH.null());
    }

    fn write_out(&self, unwritten: &mut Batch) -> Result<()> {
        let are_new = parallel::map_batches(&unwritten.in_order, 512, |objects| {
            let is_missing = self.absence_check();
            Vec::from_iter(objects.iter().map(|object| is_missing(&object.id)))
        });
        let new = unwritten.in_order.iter().zip(are_new.concat()).filter(|(_, is_new)| *is_new);
        // Large contents stay out of ordinary packs, so that upkeep can move each one to its other versions.
        let (large, new): (Vec<&Object>, Vec<_>) =
            new.map(|(object, _)| object).partition(|object| object.is_large());
        let folder = self.dir.join("objects");
        let write_loose = |objects: &[&Object]| {
            loose::write(&folder, objects.iter().map(|object| (object.id, object.kind, &*object.data)))
        };
        let write = || {
            parallel::map_batches(&large, 1, write_loose).into_iter().collect::<Result<()>>()?;
            if new.len() < PACK_FROM {
                return write_loose(&new);
            }
            pack::write(&folder.join("pack"), &new, Durability::Eventual).map(|_| self.look_for_new_packs())
        };
        write().with_context(|| self.cannot_write())?;
        for blob in std::mem::take(unwritten).in_order.into_iter().filter(|object| object.kind == Kind::Blob)
        {
            self.cache(BlobId(blob.id), blob.data);
        }
        Ok(())
    }
}

fn open_objects(dir: &Path) -> Result<Arc<gix::odb::Store>> {
    let slots = gix::odb::store::init::Slots::AsNeededByDiskState { multiplier: 2.0, minimum: 256 };
    let options =
        gix::odb::store::init::Options { slots, current_dir: Some(dir.into()), ..Default::default() };
    Ok(Arc::new(gix::odb::Store::at_opts(dir.join("objects"), HASH, &mut std::iter::empty(), options)?))
}

/// Completes the swap of the object folders, if a kill interrupted it between its two renames.
pub(super) fn finish_swap(dir: &Path) {
    if !dir.join("objects").exists() {
        // This fails if another process has just done it.
        fs::rename(dir.join(NEXT_OBJECTS), dir.join("objects")).ok();
    }
}

/// The data in these mutexes is valid between any two statements, so poisoning can be ignored.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
