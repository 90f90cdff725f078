//! File states as git objects, in a bare repository that we write in process.
//!
//! The snapshot store holds exact bytes: no filter, line-ending rule or user setting touches them. New
//! objects stay in memory until `flush`, and are written after all that they name, so a tree that is
//! on disk is whole.

mod capture;
mod checkout;
mod compact;
mod delta;
mod dropped;
mod durable;
mod folder;
mod import;
mod merge;
mod pack;
mod patch;
mod prune;
mod rename;
mod rules;
mod scan;
mod secret_files;
mod spelling;
mod stat_cache;
#[cfg(test)]
mod tests;
mod times;
mod tree;
mod uncaptured;
mod working_copy;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::{Exists, Find, Kind};
use gix::zlib::Compression;
use gix::zlib::stream::deflate::Compress;
use rustc_hash::FxHashMap;

pub use capture::{Capture, NoStates};
pub(crate) use checkout::carried_permissions;
pub use dropped::DroppedList;
pub(crate) use durable::replace_durably;
pub use patch::write_hunks;
pub(crate) use prune::sweep_replacements;
pub use prune::{Faults, Pruning, Reachable, Roots};
pub use rename::Rename;
pub(crate) use rules::UNFINISHED_PREFIX;
pub(crate) use rules::is_unfinished;
pub use rules::{BUNDLE_ENDING, FORK_PROMPT, Rules};
pub use secret_files::secret_files;
pub(crate) use stat_cache::Signature;
pub use stat_cache::SkipReason;
pub use tree::FileChange;
pub use working_copy::{LockedWorkingCopy, WorkingCopy};

use crate::model::{BlobId, SessionId, Timestamp, TreeId, hinted};
use crate::repo::Lock;
use crate::sys::memo::Memo;
use crate::sys::parallel;

/// No file larger than this is ever captured.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// The branch of the project's files as each command found them.
pub const PRESENT_BRANCH: &str = "present";
const HASH: gix::hash::Kind = gix::hash::Kind::Sha1;
/// Past this, new objects are written without waiting for `flush`.
const MAX_UNWRITTEN_BYTES: usize = 64 << 20;
/// From this many objects on, one pack is quicker to write than a file for each.
const PACK_FROM: usize = 32;
/// Compressing a file of this size saves a block of the disk at best, and setting up to do so is slow.
const UNCOMPRESSED_UP_TO: u16 = 8000;

pub struct SnapshotStore {
    dir: PathBuf,
    objects: Arc<gix::odb::Store>,
    /// Handles are not `Sync`, so each reader borrows one.
    handles: Mutex<Vec<gix::odb::store::Handle<Arc<gix::odb::Store>>>>,
    unwritten: Mutex<Batch>,
    /// What was read or written lately, which is often read next.
    blobs: Memo<BlobId, Arc<[u8]>>,
    folders: Memo<TreeId, Arc<folder::Folder>>,
    /// Whether each object read from disk is hashed again.
    checks_reads: AtomicBool,
    /// Shared by all who have the snapshot store open, since they may name objects that nothing stored does.
    in_use: Lock,
    dropped: OnceLock<DroppedList>,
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

#[derive(Clone)]
struct Object {
    id: ObjectId,
    kind: Kind,
    data: Arc<[u8]>,
}

impl SnapshotStore {
    /// Opens the snapshot store in `dir`, making it if need be.
    pub fn open(dir: &Path) -> Result<Self> {
        let open = || -> Result<_> {
            if !dir.join("HEAD").exists() {
                fs::create_dir_all(dir.join("objects/pack"))?;
                fs::create_dir_all(dir.join("refs/heads"))?;
                fs::write(
                    dir.join("config"),
                    "[core]\n\tbare = true\n[gc]\n\tauto = 0\n\tpruneExpire = never\n",
                )?;
                replace_file(&dir.join("HEAD"), b"ref: refs/heads/present\n")?;
            }
            let in_use = Lock::share(&dir.join("in-use"))?;
            prune::finish_swap(dir);
            let slots = gix::odb::store::init::Slots::AsNeededByDiskState { multiplier: 2.0, minimum: 256 };
            let options =
                gix::odb::store::init::Options { slots, current_dir: Some(dir.into()), ..Default::default() };
            Ok((
                in_use,
                gix::odb::Store::at_opts(dir.join("objects"), HASH, &mut std::iter::empty(), options)?,
            ))
        };
        let (in_use, objects) =
            open().with_context(|| format!("cannot open the ledger {}", dir.display()))?;
        Ok(Self {
            dir: dir.into(),
            objects: Arc::new(objects),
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
        self.blobs.get(&id).map_or_else(|| Ok(self.recall(id, self.read(id.0)?)), Ok)
    }

    fn recall(&self, id: BlobId, content: Arc<[u8]>) -> Arc<[u8]> {
        let bytes = content.len();
        if self.checks_reads.load(Ordering::Relaxed) { content } else { self.blobs.keep(id, content, bytes) }
    }

    pub fn put_blob(&self, content: &[u8]) -> Result<BlobId> {
        self.put(Kind::Blob, content.into()).map(BlobId)
    }

    fn read(&self, id: ObjectId) -> Result<Arc<[u8]>> {
        Ok(self.object(id)?.data)
    }

    fn object(&self, id: ObjectId) -> Result<Object> {
        let found = locked(&self.unwritten).get(id);
        found.map_or_else(|| self.stored(id), Ok)
    }

    fn stored(&self, id: ObjectId) -> Result<Object> {
        let handle = locked(&self.handles).pop().unwrap_or_else(|| self.objects.to_handle_arc());
        let mut buffer = Vec::new();
        let found = handle.try_find(&id, &mut buffer);
        let found =
            found.map(|found| found.map(|found| Object { id, kind: found.kind, data: found.data.into() }));
        locked(&self.handles).push(handle);
        let fault = |what: String| {
            hinted(format!("object {id} {what}"), "run `agentbisect doctor` to check the store")
        };
        let Some(object) = found.map_err(|error| fault(format!("of the ledger is damaged: {error}")))? else {
            if self.dropped_list()?.contains_key(&id) {
                return Err(hinted(
                    format!(
                        "an old version of a large file ({id}) was dropped to keep the store within its budget"
                    ),
                    "use a later step; raise `max_store_bytes` in .agentcov.toml to keep more",
                ));
            }
            return Err(fault("is missing from the ledger".into()));
        };
        if self.checks_reads.load(Ordering::Relaxed)
            && gix::objs::compute_hash(HASH, object.kind, &object.data)? != id
        {
            return Err(fault("of the ledger is damaged: it holds other bytes".into()));
        }
        Ok(object)
    }

    fn loose_file(&self, id: &ObjectId) -> PathBuf {
        let hex = id.to_string();
        self.dir.join("objects").join(&hex[..2]).join(&hex[2..])
    }

    /// A test for objects that are here, which does not look for new packs at every miss.
    fn presence(&self) -> impl Fn(&ObjectId) -> bool + use<> {
        let mut handle = self.objects.to_handle_arc();
        handle.refresh_never();
        move |id| handle.exists(id)
    }

    fn put(&self, kind: Kind, data: Arc<[u8]>) -> Result<ObjectId> {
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

    fn write_out(&self, unwritten: &mut Batch) -> Result<()> {
        // A power cut can leave an object's file there but empty, and it must not hide a sound copy.
        let was_spoiled = |id: &ObjectId| {
            let file = self.loose_file(id);
            let is_damaged = || self.checks_reads.load(Ordering::Relaxed) && self.stored(*id).is_err();
            file.metadata().is_ok_and(|file| file.len() == 0 || is_damaged()) && fs::remove_file(file).is_ok()
        };
        let are_new = parallel::map_batches(&unwritten.in_order, 512, |objects| {
            let present = self.presence();
            Vec::from_iter(objects.iter().map(|object| !present(&object.id) || was_spoiled(&object.id)))
        });
        let new = unwritten.in_order.iter().zip(are_new.concat()).filter(|(_, is_new)| *is_new);
        let new: Vec<&Object> = new.map(|(object, _)| object).collect();
        let written = if new.len() >= PACK_FROM {
            pack::write(&self.dir.join("objects/pack"), &new, pack::Durability::Eventual).map(drop)
        } else {
            self.write_loose(&new)
        };
        written.with_context(|| format!("cannot write to the ledger {}", self.dir.display()))?;
        if new.len() >= PACK_FROM {
            // A miss makes the store look at its folder of packs again.
            self.objects.to_handle_arc().exists(&new[0].id);
        }
        for blob in std::mem::take(unwritten).in_order.into_iter().filter(|object| object.kind == Kind::Blob)
        {
            self.recall(BlobId(blob.id), blob.data);
        }
        Ok(())
    }

    /// Gix would set up a compressor for each object, which costs a hook more than the writing.
    fn write_loose(&self, objects: &[&Object]) -> Result<()> {
        let mut compressor = None;
        for Object { id, kind, data } in objects {
            let (file, mut packed) = (self.loose_file(id), Vec::new());
            let header = gix::objs::encode::loose_header(*kind, data.len() as u64);
            let whole = [&header[..], data].concat();
            match u16::try_from(whole.len()).ok().filter(|length| *length <= UNCOMPRESSED_UP_TO) {
                Some(length) => packed = uncompressed(&whole, length),
                None => {
                    let compressor = compressor.get_or_insert_with(|| Compress::new(Compression::BEST_SPEED));
                    pack::deflate(compressor, &whole, &mut packed)?;
                }
            }
            let mut unfinished = tempfile::NamedTempFile::new_in(self.dir.join("objects"))?;
            unfinished.write_all(&packed)?;
            if let Err(failed) = unfinished.persist(&file) {
                fs::create_dir_all(file.parent().unwrap_or(&self.dir))?;
                failed.file.persist(file)?;
            }
        }
        Ok(())
    }

    /// Adds states to the end of a branch, so that plain git can show them, and flushes.
    pub fn extend_branch(&self, branch: &str, states: &[(TreeId, Timestamp, String)]) -> Result<()> {
        let file = self.branch_file(branch);
        let mut tip = read_tip(&file)?;
        let mut last = tip
            .and_then(|tip| gix::objs::CommitRefIter::from_bytes(&self.read(tip).ok()?, HASH).tree_id().ok());
        tip = tip.filter(|_| last.is_some());
        let old_tip = tip;
        for (tree, at, message) in states {
            if last.replace(tree.0) == Some(tree.0) {
                continue;
            }
            let parent = tip.map_or_else(String::new, |tip| format!("parent {tip}\n"));
            let who = format!("agentcov <agentcov> {} +0000", at.seconds().max(0));
            let message = message.replace('\0', "");
            let commit = format!("tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{message}\n");
            tip = Some(self.put(Kind::Commit, commit.as_bytes().into())?);
        }
        self.flush()?;
        match tip {
            Some(new_tip) if tip != old_tip => replace_file(&file, format!("{new_tip}\n").as_bytes()),
            _ => Ok(()),
        }
    }

    fn branch_file(&self, branch: &str) -> PathBuf {
        let name = branch.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        self.dir.join("refs/heads").join(&name[..name.len().min(200)])
    }
}

/// `None` for a branch that does not exist, or that a power cut emptied.
fn read_tip(file: &Path) -> Result<Option<ObjectId>> {
    match fs::read(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        hex => {
            let hex = hex.with_context(|| format!("cannot read {}", file.display()))?;
            Ok(ObjectId::from_hex(hex.trim_ascii()).ok())
        }
    }
}

/// `data`, which is `length` bytes long, as a zlib stream of one stored block.
fn uncompressed(data: &[u8], length: u16) -> Vec<u8> {
    let checksum = zlib_rs::adler32::adler32(1, data).to_be_bytes();
    [&[0x78, 1, 1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), data, &checksum].concat()
}

/// The branch that holds a session's states.
pub fn session_branch(session: &SessionId) -> String {
    format!("session-{session}")
}

/// Replaces a file whole, so that a reader sees the old one or the new one.
fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    // Git passes over a name ending in `.lock`, should a kill leave one among the refs.
    let mut file = tempfile::Builder::new().suffix(".lock").tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.persist(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// What these mutexes guard is whole between statements, so a panic elsewhere cannot spoil it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
