//! Writes a batch of objects that are in memory as one pack.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::zlib::stream::deflate::{Compress, FlushCompress};
use gix::zlib::{Compression, Status};

use super::delta;
use super::object::Object;
use super::pack_file::{Durability, PackWriter, Placed};
use crate::sys::parallel;

pub(super) const PREFIX: &str = "pack-";

/// Returns the index's file.
pub(super) fn write(folder: &Path, objects: &[&Object], durability: Durability) -> Result<PathBuf> {
    // One capture is mostly files, with no two versions of any, so deltas would not pay. A history
    // has at least as many folders and commits as files.
    let is_history = objects.iter().filter(|object| object.kind == Kind::Blob).count() * 2 <= objects.len();
    let deltas =
        if is_history || durability == Durability::Immediate { delta::find(objects) } else { Vec::new() };
    let entry = |(index, object): (usize, &&'_ Object)| match deltas.get(index) {
        Some(Some(delta)) => {
            (object.id, Header::RefDelta { base_id: objects[delta.base].id }, &delta.instructions[..])
        }
        _ => (object.id, header_of(object.kind), &objects[index].data[..]),
    };
    let entries: Vec<_> = objects.iter().enumerate().map(entry).collect();
    let mut pack = PackWriter::new(folder, Some(objects.len().try_into()?))?;
    let mut outcome = Ok(());
    parallel::ahead(
        &Vec::from_iter(entries.chunks(512)),
        |batch| encode(batch),
        |_, batch| {
            if outcome.is_ok() {
                outcome = batch.and_then(|batch| pack.add(&batch.bytes, batch.placed));
            }
        },
    );
    outcome?;
    pack.finish(PREFIX, durability)
}

fn header_of(kind: Kind) -> Header {
    match kind {
        Kind::Blob => Header::Blob,
        Kind::Tree => Header::Tree,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    }
}

pub(super) fn encode(entries: &[(ObjectId, Header, &[u8])]) -> Result<Encoder> {
    let size: usize = entries.iter().map(|(_, _, data)| data.len()).sum();
    // Source code compresses to about half, and growing the buffer would cost as much as compressing.
    let mut encoder = Encoder::new(size / 2);
    entries.iter().try_for_each(|&(id, header, data)| encoder.add(id, header, data))?;
    Ok(encoder)
}

/// Entries of a pack, one after another in memory.
pub(super) struct Encoder {
    pub bytes: Vec<u8>,
    pub placed: Vec<Placed>,
    compressor: Compress,
}

impl Encoder {
    pub fn new(capacity: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(capacity),
            placed: Vec::new(),
            compressor: Compress::new(Compression::BEST_SPEED),
        }
    }

    pub fn add(&mut self, id: ObjectId, header: Header, data: &[u8]) -> Result<()> {
        let offset = self.bytes.len();
        header.write_to(data.len() as u64, &mut self.bytes)?;
        deflate(&mut self.compressor, data, &mut self.bytes)?;
        self.placed.push(Placed {
            id,
            checksum: crc32fast::hash(&self.bytes[offset..]),
            offset: offset.try_into()?,
        });
        Ok(())
    }
}

/// Appends `data` to `out` as one zlib stream.
pub(super) fn deflate(compressor: &mut Compress, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    // The quickest level spends up to nine bits on a byte.
    out.resize(start + data.len() + data.len() / 8 + 64, 0);
    compressor.reset();
    let status = compressor.compress(data, &mut out[start..], FlushCompress::Finish)?;
    anyhow::ensure!(status == Status::StreamEnd, "compressed data outgrew its bound");
    out.truncate(start + usize::try_from(compressor.total_out())?);
    Ok(())
}
