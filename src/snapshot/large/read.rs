//! Reads many large contents in turn.
//!
//! Gix would decompress the base again for each version, and keep every pack mapped into memory.

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::Entry;
use gix::odb::pack::data::entry::Header;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sketch::{self, Sketch, Version};
use super::write::is_index;
use crate::snapshot::delta;
use crate::snapshot::object::HASH;
use crate::snapshot::pack_file::{PackFile, modified};
use crate::snapshot::store::SnapshotStore;
use crate::sys::folder::{self, Replace};

/// A cache, since a sketch takes a full read. Change the name whenever `Sketch` changes.
const SKETCHES: &str = "sketches-1";
/// The most that an entry's header takes.
const HEADER_BYTES: u64 = 32;

pub struct LargeReader<'a> {
    snapshots: &'a SnapshotStore,
    /// The packs of large contents, oldest first.
    pub(super) packs: Vec<PackFile>,
    /// Each copy of a content: its pack, and its place among that pack's entries.
    pub(super) copies: FxHashMap<ObjectId, Vec<(usize, usize)>>,
    sketches: FxHashMap<[u8; 20], Sketch>,
    /// The next version is usually a delta from this.
    last: Option<(ObjectId, Rc<Vec<u8>>)>,
}

/// An entry of a pack, as it was written.
pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    header: Entry,
}

impl Encoded {
    fn parse(bytes: Vec<u8>) -> Option<Self> {
        Some(Self { header: Entry::from_bytes(&bytes, 0, HASH).ok()?, bytes })
    }

    pub fn base(&self) -> Option<ObjectId> {
        if let Header::RefDelta { base_id } = self.header.header { Some(base_id) } else { None }
    }

    fn decompress(self) -> Option<Vec<u8>> {
        let mut data = vec![0; self.header.decompressed_size.try_into().ok()?];
        let compressed = self.bytes.get(self.header.header_size()..)?;
        gix::zlib::Inflate::default().once(compressed, &mut data).ok().map(|_| data)
    }
}

impl<'a> LargeReader<'a> {
    /// From here on, the store checks everything that it reads.
    pub fn new(snapshots: &'a SnapshotStore) -> Result<Self> {
        snapshots.check_reads();
        let packs = PackFile::all_in(&snapshots.dir.join("objects/pack"), is_index)?;
        let mut copies = FxHashMap::<_, Vec<_>>::default();
        for (number, pack) in packs.iter().enumerate() {
            pack.ids()
                .enumerate()
                .for_each(|(place, id)| copies.entry(id).or_default().push((number, place)));
        }
        let cached = std::fs::read(snapshots.dir.join(SKETCHES)).unwrap_or_default();
        let sketches = postcard::from_bytes(&cached).unwrap_or_default();
        Ok(Self { snapshots, packs, copies, sketches, last: None })
    }

    /// Each id once, oldest first as far as the store shows it. That is the fastest order to read them in.
    pub fn in_order(&self, ids: &[ObjectId]) -> Vec<ObjectId> {
        let mut seen = FxHashSet::default();
        let mut ids = Vec::from_iter(ids.iter().copied().filter(|id| seen.insert(*id)));
        ids.sort_by_cached_key(|id| match self.copies.get(id) {
            Some(copies) => (Ok(copies[0]), None),
            None => (Err(()), modified(&self.snapshots.loose_file(id))),
        });
        ids
    }

    /// The content, which is checked against its id.
    pub fn read(&mut self, id: ObjectId) -> Result<Rc<Vec<u8>>> {
        let last = self.last.take();
        let content = match last {
            Some((last_id, content)) if last_id == id => content,
            mut last => {
                let mut packs = self.copies.get(&id).into_iter().flatten();
                let packed = packs.find_map(|&(pack, _)| self.rebuild(pack, id, last.take()));
                drop(last);
                Rc::new(packed.map_or_else(|| self.snapshots.read_unmapped(id), Ok)?)
            }
        };
        self.last = Some((id, content.clone()));
        Ok(content)
    }

    /// Groups the contents that are alike, and otherwise keeps their order. One that cannot be read is alone.
    pub fn group(&mut self, ids: &[ObjectId]) -> Vec<ObjectId> {
        self.families(ids).into_iter().flatten().map(|version| version.item).collect()
    }

    /// For each content that is stored as a delta, the whole one that its chain begins with.
    pub fn first_versions(&self) -> FxHashMap<ObjectId, ObjectId> {
        let mut firsts = FxHashMap::default();
        for pack in &self.packs {
            for entry in &pack.entries {
                let header = entry.range.start..entry.range.end.min(entry.range.start + HEADER_BYTES);
                if let Some(base) = pack.read(header).and_then(|header| Encoded::parse(header)?.base()) {
                    firsts.insert(entry.id, firsts.get(&base).copied().unwrap_or(base));
                }
            }
        }
        firsts
    }

    pub(super) fn families(&mut self, ids: &[ObjectId]) -> Vec<Vec<Version<ObjectId>>> {
        let sketched = ids.iter().map(|&id| (id, self.sketch(id).unwrap_or_default()));
        sketch::families(&Vec::from_iter(sketched))
    }

    fn sketch(&mut self, id: ObjectId) -> Option<Sketch> {
        let key = id.as_bytes().try_into().ok()?;
        if let Some(known) = self.sketches.get::<[u8; 20]>(&key) {
            return Some(known.clone());
        }
        let sketch = Sketch::of(&self.read(id).ok()?);
        self.sketches.insert(key, sketch.clone());
        Some(sketch)
    }

    /// Keeps the sketches of these contents, and of those that were in packs already.
    pub(super) fn save_sketches(&mut self, ids: &[ObjectId]) -> Result<()> {
        let kept = FxHashSet::from_iter(ids.iter().chain(self.copies.keys()));
        self.sketches.retain(|id, _| kept.contains(&ObjectId::from(*id)));
        let (file, bytes) = (self.snapshots.dir.join(SKETCHES), postcard::to_stdvec(&self.sketches)?);
        Ok(folder::replace(&file, Replace::default().disposable().private(), |file| file.write_all(&bytes))?)
    }

    /// The content's entries that are not damaged.
    pub(super) fn entries_of(&self, id: ObjectId) -> impl Iterator<Item = Encoded> {
        self.copies.get(&id).into_iter().flatten().filter_map(|&copy| self.entry(copy))
    }

    fn entry(&self, (pack, place): (usize, usize)) -> Option<Encoded> {
        let pack = &self.packs[pack];
        Encoded::parse(pack.intact(&pack.entries[place])?)
    }

    /// Follows the content's chain of deltas in one pack, back to a whole content or to `last`.
    fn rebuild(&self, pack: usize, id: ObjectId, last: Option<(ObjectId, Rc<Vec<u8>>)>) -> Option<Vec<u8>> {
        let (mut chain, mut wanted) = (Vec::new(), id);
        let mut content = loop {
            if last.as_ref().is_some_and(|(known, _)| *known == wanted) {
                break last?.1;
            }
            let copy = *self.copies.get(&wanted)?.iter().find(|(number, _)| *number == pack)?;
            // A base comes before its deltas, so this ends even in a damaged pack.
            if chain.last().is_some_and(|later| copy >= *later) {
                return None;
            }
            let entry = self.entry(copy)?;
            let Some(base) = entry.base() else {
                drop(last);
                break Rc::new(entry.decompress()?);
            };
            chain.push(copy);
            wanted = base;
        };
        for copy in chain.into_iter().rev() {
            content = Rc::new(delta::apply(&content, &self.entry(copy)?.decompress()?)?);
        }
        Rc::into_inner(content)
            .filter(|content| gix::objs::compute_hash(HASH, Kind::Blob, content).ok() == Some(id))
    }
}
