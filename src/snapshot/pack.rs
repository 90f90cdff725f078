//! Writes many objects as one git pack with its index (both version 2).

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::zlib::stream::deflate::{Compress, FlushCompress};
use gix::zlib::{Compression, Status};
use tempfile::NamedTempFile;

use super::delta;
use super::object::{HASH, Object};
use crate::sys::disk::{sync, sync_folder};
use crate::sys::parallel;

struct Placed {
    id: ObjectId,
    checksum: u32,
    offset: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    Eventual,
    /// The pack survives a power cut that comes right after.
    Immediate,
}

/// Returns the index's file. The caller keeps a pack far below the 2 GiB at which offsets would need
/// a second table.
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
    let mut placed = Vec::with_capacity(objects.len());
    let (pack, name) = with_checksum(folder, |out| {
        out.write_all(b"PACK\0\0\0\x02")?;
        out.write_all(&u32::try_from(objects.len())?.to_be_bytes())?;
        let mut start = 12;
        let (batches, mut outcome) = (Vec::from_iter(entries.chunks(512)), Ok(()));
        let mut add = |(bytes, entries): (Vec<u8>, Vec<Placed>)| {
            placed.extend(entries.into_iter().map(|entry| Placed { offset: start + entry.offset, ..entry }));
            start += u32::try_from(bytes.len())?;
            anyhow::Ok(out.write_all(&bytes)?)
        };
        parallel::ahead(
            &batches,
            |batch| encode(batch),
            |_, batch| {
                if outcome.is_ok() {
                    outcome = batch.and_then(&mut add);
                }
            },
        );
        outcome
    })?;
    placed.sort_unstable_by_key(|entry| entry.id);
    let (index, _) = with_checksum(folder, |out| {
        out.write_all(b"\xfftOc\0\0\0\x02")?;
        for byte in 0..=u8::MAX {
            let up_to = placed.partition_point(|entry| entry.id.first_byte() <= byte);
            out.write_all(&u32::try_from(up_to)?.to_be_bytes())?;
        }
        placed.iter().try_for_each(|entry| out.write_all(entry.id.as_bytes()))?;
        placed.iter().try_for_each(|entry| out.write_all(&entry.checksum.to_be_bytes()))?;
        placed.iter().try_for_each(|entry| out.write_all(&entry.offset.to_be_bytes()))?;
        Ok(out.write_all(name.as_bytes())?)
    })?;
    if durability == Durability::Immediate {
        sync(pack.as_file())?;
        sync(index.as_file())?;
    }
    // Readers find a pack by its index, so that comes last.
    pack.persist(folder.join(format!("pack-{name}.pack")))?;
    let index_file = folder.join(format!("pack-{name}.idx"));
    index.persist(&index_file)?;
    if durability == Durability::Immediate {
        sync_folder(folder)?;
    }
    Ok(index_file)
}

fn header_of(kind: Kind) -> Header {
    match kind {
        Kind::Blob => Header::Blob,
        Kind::Tree => Header::Tree,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    }
}

fn encode(entries: &[(ObjectId, Header, &[u8])]) -> Result<(Vec<u8>, Vec<Placed>)> {
    let size: usize = entries.iter().map(|(_, _, data)| data.len()).sum();
    // Source code compresses to about half, and growing the buffer would cost as much as compressing.
    let (mut bytes, mut placed) = (Vec::with_capacity(size / 2), Vec::new());
    let mut compressor = Compress::new(Compression::BEST_SPEED);
    for &(id, header, data) in entries {
        let offset = bytes.len();
        header.write_to(data.len() as u64, &mut bytes)?;
        deflate(&mut compressor, data, &mut bytes)?;
        placed.push(Placed { id, checksum: crc32fast::hash(&bytes[offset..]), offset: offset.try_into()? });
    }
    Ok((bytes, placed))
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

/// A temporary file holding what `body` writes, and then the hash of that.
fn with_checksum(
    folder: &Path,
    body: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<(NamedTempFile, ObjectId)> {
    let file = tempfile::Builder::new().prefix("tmp_pack_").tempfile_in(folder)?;
    let mut out = BufWriter::new(gix::hash::io::Write::new(file, HASH));
    body(&mut out)?;
    let gix::hash::io::Write { hash, inner: mut file } =
        out.into_inner().map_err(|error| error.into_error())?;
    let checksum = hash.try_finalize()?;
    file.write_all(checksum.as_bytes())?;
    Ok((file, checksum))
}
