//! Writes packs of large contents, one content at a time.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use rustc_hash::FxHashMap;

use crate::model::BlobId;
use crate::snapshot::matching::Match;
use crate::snapshot::object::HASH;
use crate::snapshot::pack_file::{Durability, PackWriter, Placed};
use crate::snapshot::store::SnapshotStore;
use crate::snapshot::{delta, pack};

const PREFIX: &str = "pack-large-";
/// Reading a content applies at most this many deltas, which takes about as long as decompressing it.
const MAX_DEPTH: usize = 32;
/// A new version makes upkeep copy its whole pack, so a pack of this size takes no further family.
const USUAL_BYTES: u32 = 32 << 20;

pub(in crate::snapshot) fn is_index(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
}

/// Each pack is synced to disk before it gets its name.
pub struct LargeWriter {
    folder: PathBuf,
    pack: Option<PackWriter>,
    /// For each content in that pack, how many deltas lead to it, and from which whole one.
    chains: FxHashMap<ObjectId, (usize, ObjectId)>,
    indexes: Vec<PathBuf>,
}

impl LargeWriter {
    pub fn new(snapshots: &SnapshotStore) -> Self {
        Self::in_folder(&snapshots.dir.join("objects/pack"))
    }

    pub(super) fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.into(), pack: None, chains: FxHashMap::default(), indexes: Vec::new() }
    }

    /// Stores a content that is like none before it.
    pub fn put(&mut self, content: &[u8]) -> Result<BlobId> {
        let id = gix::objs::compute_hash(HASH, Kind::Blob, content)?;
        self.begin_family()?;
        self.add_whole(id, content).map(|()| BlobId(id))
    }

    /// Stores a content that has these `matches` with `base`, which has `base_size` bytes. That must be the
    /// last content given to `put`, or a version of it.
    pub fn put_version(
        &mut self,
        content: &[u8],
        (base, base_size): (BlobId, usize),
        matches: &[Match],
    ) -> Result<BlobId> {
        let id = gix::objs::compute_hash(HASH, Kind::Blob, content)?;
        self.add_delta(id, base.0, &delta::encode(base_size, content, matches)).map(|()| BlobId(id))
    }

    /// Returns the index of each pack.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.end_pack_from(0)?;
        Ok(self.indexes)
    }

    pub(super) fn begin_family(&mut self) -> Result<()> {
        self.end_pack_from(USUAL_BYTES)
    }

    /// The base for a content that is most like `parent`. `None` if that is not in the open pack.
    pub(super) fn base_for(&self, parent: ObjectId) -> Option<ObjectId> {
        self.chains.get(&parent).map(|&(depth, whole)| if depth < MAX_DEPTH { parent } else { whole })
    }

    pub(super) fn add_whole(&mut self, id: ObjectId, content: &[u8]) -> Result<()> {
        self.add_encoded(id, None, &pack::encode(&[(id, Header::Blob, content)])?.bytes)
    }

    pub(super) fn add_delta(&mut self, id: ObjectId, base: ObjectId, instructions: &[u8]) -> Result<()> {
        let entry = pack::encode(&[(id, Header::RefDelta { base_id: base }, instructions)])?;
        self.add_encoded(id, Some(base), &entry.bytes)
    }

    /// `entry` is a header and compressed data. A delta's `base` must be in the open pack.
    pub(super) fn add_encoded(&mut self, id: ObjectId, base: Option<ObjectId>, entry: &[u8]) -> Result<()> {
        let chain = base.map_or((0, id), |base| (self.chains[&base].0 + 1, self.chains[&base].1));
        ensure!(self.chains.insert(id, chain).is_none(), "the content {id} is given twice");
        let pack = match &mut self.pack {
            Some(pack) => pack,
            none => none.insert(PackWriter::new(&self.folder, None)?),
        };
        pack.add(entry, [Placed { id, checksum: crc32fast::hash(entry), offset: 0 }])
    }

    pub(super) fn end_pack_from(&mut self, bytes: u32) -> Result<()> {
        if let Some(pack) = self.pack.take_if(|pack| pack.bytes >= bytes) {
            self.indexes.push(pack.finish(PREFIX, Durability::Immediate)?);
            self.chains.clear();
        }
        Ok(())
    }
}
