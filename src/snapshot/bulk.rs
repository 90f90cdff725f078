//! Stores thousands of files at once, as a first capture does.
//!
//! Each file is compressed as soon as it is read, and goes straight into a pack. Holding the files until
//! `flush` would cost as much time in fresh memory as the compression does.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use rustc_hash::FxHashSet;

use super::loose;
use super::object::{HASH, LARGE_BYTES};
use super::pack::{self, Encoder};
use super::pack_file::{Durability, PackWriter};
use super::store::{SnapshotStore, locked};
use crate::model::BlobId;
use crate::sys::parallel;

const BATCH: usize = 128;
/// Finishing a pack takes one core, so the last one should not be much larger than this.
const PACK_BYTES: u32 = 24 << 20;

/// Contents that were put here cannot be read until `finish_during` returns.
pub(super) struct BulkWriter<'a> {
    snapshots: &'a SnapshotStore,
    folder: PathBuf,
    seen: Mutex<FxHashSet<ObjectId>>,
    pack: Mutex<Option<PackWriter>>,
}

impl<'a> BulkWriter<'a> {
    pub fn new(snapshots: &'a SnapshotStore) -> Self {
        let (seen, pack) = Default::default();
        Self { snapshots, folder: snapshots.dir.join("objects"), seen, pack }
    }

    /// Does `work` for each item, on every core. It is given a buffer, and a function that stores a content.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T, &mut Vec<u8>, &mut dyn FnMut(&[u8]) -> Result<BlobId>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let batches = parallel::map_batches(items, BATCH, |items| {
            let (is_missing, mut encoder, mut buffer) =
                (self.snapshots.absence_check(), Encoder::new(0), Vec::new());
            let mut put = |content: &[u8]| {
                let id = gix::objs::compute_hash(HASH, Kind::Blob, content)?;
                if !locked(&self.seen).insert(id) || !is_missing(&id) {
                    return Ok(BlobId(id));
                } else if content.len() >= LARGE_BYTES {
                    loose::write(&self.folder, [(id, Kind::Blob, content)])?;
                } else {
                    encoder.add(id, Header::Blob, content)?;
                }
                Ok(BlobId(id))
            };
            let done: Result<Vec<R>> = items.iter().map(|item| work(item, &mut buffer, &mut put)).collect();
            self.append(encoder).and(done)
        });
        let batches =
            batches.into_iter().collect::<Result<Vec<_>>>().with_context(|| self.snapshots.cannot_write())?;
        Ok(batches.into_iter().flatten().collect())
    }

    fn append(&self, Encoder { bytes, placed, .. }: Encoder) -> Result<()> {
        if placed.is_empty() {
            return Ok(());
        }
        let mut open = locked(&self.pack);
        let mut pack = open.take().map_or_else(|| PackWriter::new(&self.folder.join("pack"), None), Ok)?;
        pack.add(&bytes, placed)?;
        if pack.bytes < PACK_BYTES {
            *open = Some(pack);
            return Ok(());
        }
        drop(open);
        self.publish(pack)
    }

    /// Finishes the last pack on one core while `work` uses another.
    pub fn finish_during<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(pack) = locked(&self.pack).take() else { return work() };
        let (published, done) = parallel::both(|| self.publish(pack), work);
        published.with_context(|| self.snapshots.cannot_write()).and(done)
    }

    fn publish(&self, pack: PackWriter) -> Result<()> {
        pack.finish(pack::PREFIX, Durability::Eventual)?;
        self.snapshots.look_for_new_packs();
        Ok(())
    }
}
