//! Makes contents safe to rely on before the user's files are overwritten.
//!
//! Hooks do not have time to verify what they read or to wait for the disk, so both happen here.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};

use super::large::LargeReader;
use super::object::Object;
use super::pack;
use super::pack_file::Durability;
use super::store::{MAX_UNWRITTEN_BYTES, SnapshotStore};
use crate::model::BlobId;
use crate::sys::folder::{self, Replace};

impl SnapshotStore {
    /// From now on, an object whose bytes do not hash to its id is an error.
    pub fn check_reads(&self) {
        self.checks_reads.store(true, Ordering::Relaxed);
        self.folders.forget();
        self.blobs.forget();
    }

    /// Makes these contents survive a power cut, and proves that they can be read back.
    pub fn keep_durably(&self, blobs: impl IntoIterator<Item = BlobId>) -> Result<()> {
        self.check_reads();
        let ids = std::collections::BTreeSet::from_iter(blobs.into_iter().map(|blob| blob.0));
        let (large, small): (Vec<_>, Vec<_>) = ids.iter().partition(|id| self.is_large(**id));
        // A new pack needs a few syncs in all, while the existing files would need one each.
        let folder = self.dir.join("objects/pack");
        let mut packer = Packer::new(&folder);
        small.into_iter().try_for_each(|id| packer.add(self.object(id)?))?;
        packer.finish()?;
        if !large.is_empty() {
            let packed = LargeReader::new(self)?.pack(&large, &folder)?;
            packed.unreadable.into_values().try_for_each(Err)?;
        }
        self.flush()?;
        ids.into_iter().try_for_each(|id| self.stored(id).map(drop))
    }
}

/// Writes objects to packs of bounded size, and syncs each before starting the next.
pub(super) struct Packer {
    pub folder: std::path::PathBuf,
    waiting: Vec<Object>,
    bytes: usize,
    /// The index of each pack so far.
    pub written: Vec<std::path::PathBuf>,
}

impl Packer {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), waiting: Vec::new(), bytes: 0, written: Vec::new() }
    }

    pub fn add(&mut self, object: Object) -> Result<()> {
        self.bytes += object.data.len();
        self.waiting.push(object);
        if self.bytes > MAX_UNWRITTEN_BYTES { self.finish() } else { Ok(()) }
    }

    pub fn finish(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            let index = pack::write(&self.folder, &Vec::from_iter(&self.waiting), Durability::Immediate)
                .with_context(|| format!("cannot write to {}", self.folder.display()))?;
            self.written.push(index);
        }
        (self.waiting, self.bytes) = (Vec::new(), 0);
        Ok(())
    }
}

/// Replaces a file whole, and waits until the new one would survive a power cut.
pub(crate) fn replace_durably(path: &Path, content: &[u8]) -> Result<()> {
    folder::replace(path, Replace::default().durable().private(), |file| file.write_all(content))
        .with_context(|| format!("cannot write {}", path.display()))
}
