//! A git pack and its index on disk (both version 2): writing one, and reading its entries as they are stored.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use gix::ObjectId;
use gix::hash::io::Write as Hashing;
use tempfile::NamedTempFile;

use super::object::HASH;
use crate::sys::disk::{sync, sync_folder};
use crate::sys::folder::if_present;
use crate::sys::os;

/// Smaller packs are merged, since every pack slows the search for an object.
pub(super) const SMALL_PACK_BYTES: u64 = 4 << 20;
const SIGNATURE: &[u8] = b"PACK\0\0\0\x02";
/// From here on, offsets would need a second table.
const MAX_BYTES: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub id: ObjectId,
    pub checksum: u32,
    pub offset: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    Eventual,
    /// The pack survives a power cut that comes right after.
    Immediate,
}

/// A pack under a temporary name. Its real name is its hash, which is known only at the end.
pub(super) struct PackWriter {
    folder: PathBuf,
    out: BufWriter<Hashing<NamedTempFile>>,
    count: Option<u32>,
    placed: Vec<Placed>,
    pub bytes: u32,
}

impl PackWriter {
    /// A pack begins with its `count` of entries. Without that, `finish` has to read it again for its hash.
    pub fn new(folder: &Path, count: Option<u32>) -> Result<Self> {
        let mut out = draft_in(folder)?;
        let header = [SIGNATURE, &count.unwrap_or(0).to_be_bytes()].concat();
        out.write_all(&header)?;
        Ok(Self { folder: folder.into(), out, count, placed: Vec::new(), bytes: header.len().try_into()? })
    }

    /// Appends encoded entries, whose offsets count from the start of `bytes`.
    pub fn add(&mut self, bytes: &[u8], entries: impl IntoIterator<Item = Placed>) -> Result<()> {
        let start = self.bytes;
        ensure!(bytes.len() < (MAX_BYTES - start) as usize, "a pack would be too large");
        self.placed.extend(entries.into_iter().map(|entry| Placed { offset: start + entry.offset, ..entry }));
        self.bytes += bytes.len() as u32;
        Ok(self.out.write_all(bytes)?)
    }

    /// Moves the pack into place under a name that begins with `prefix`, and returns its index's file.
    pub fn finish(self, prefix: &str, durability: Durability) -> Result<PathBuf> {
        let Self { folder, out, count, mut placed, .. } = self;
        let (mut pack, true_count) = (flushed(out)?, u32::try_from(placed.len())?);
        if count != Some(true_count) {
            os::write_all_at(pack.inner.as_file(), &true_count.to_be_bytes(), SIGNATURE.len() as u64)?;
            let mut again = Hashing::new(io::sink(), HASH);
            pack.inner.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(1 << 18, &mut pack.inner), &mut again)?;
            pack.hash = again.hash;
        }
        let (pack, name) = with_checksum(pack)?;

        placed.sort_unstable_by_key(|entry| entry.id);
        let mut out = draft_in(&folder)?;
        out.write_all(b"\xfftOc\0\0\0\x02")?;
        for byte in 0..=u8::MAX {
            let up_to = placed.partition_point(|entry| entry.id.first_byte() <= byte);
            out.write_all(&u32::try_from(up_to)?.to_be_bytes())?;
        }
        placed.iter().try_for_each(|entry| out.write_all(entry.id.as_bytes()))?;
        placed.iter().try_for_each(|entry| out.write_all(&entry.checksum.to_be_bytes()))?;
        placed.iter().try_for_each(|entry| out.write_all(&entry.offset.to_be_bytes()))?;
        out.write_all(name.as_bytes())?;
        let (index, _) = with_checksum(flushed(out)?)?;

        if durability == Durability::Immediate {
            sync(pack.as_file())?;
            sync(index.as_file())?;
        }
        // Readers find a pack by its index, so that comes last.
        let index_file = folder.join(format!("{prefix}{name}.idx"));
        pack.persist(index_file.with_extension("pack"))?;
        index.persist(&index_file)?;
        if durability == Durability::Immediate {
            sync_folder(&folder)?;
        }
        Ok(index_file)
    }
}

fn draft_in(folder: &Path) -> Result<BufWriter<Hashing<NamedTempFile>>> {
    let file = tempfile::Builder::new().prefix("tmp_pack_").tempfile_in(folder)?;
    Ok(BufWriter::with_capacity(1 << 16, Hashing::new(file, HASH)))
}

fn flushed(out: BufWriter<Hashing<NamedTempFile>>) -> io::Result<Hashing<NamedTempFile>> {
    out.into_inner().map_err(|error| error.into_error())
}

/// Ends the file with the hash of what it holds.
fn with_checksum(
    Hashing { hash, inner: mut file }: Hashing<NamedTempFile>,
) -> Result<(NamedTempFile, ObjectId)> {
    let checksum = hash.try_finalize()?;
    file.write_all(checksum.as_bytes())?;
    Ok((file, checksum))
}

/// What a pack holds, by its index.
#[derive(Clone)]
pub(super) struct PackFile {
    pub index: PathBuf,
    pub bytes: u64,
    /// In the order of the pack.
    pub entries: Vec<PackEntry>,
}

#[derive(Clone)]
pub(super) struct PackEntry {
    pub id: ObjectId,
    pub range: Range<u64>,
    checksum: Option<u32>,
}

impl PackFile {
    /// The packs whose index is `wanted` and can be read, oldest first.
    pub fn all_in(folder: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<Self>> {
        let mut indexes = files_in(folder)?;
        indexes.retain(|file| has_extension(file, "idx") && wanted(file));
        indexes.sort_by_cached_key(|index| (modified(index), index.clone()));
        Ok(indexes.into_iter().filter_map(Self::at).collect())
    }

    fn at(index: PathBuf) -> Option<Self> {
        let mut listed = Vec::from_iter(gix::odb::pack::index::File::at(&index, HASH).ok()?.iter());
        listed.sort_unstable_by_key(|entry| entry.pack_offset);
        let bytes = index.with_extension("pack").metadata().ok()?.len();
        let last = bytes.saturating_sub(HASH.len_in_bytes() as u64);
        let ends = listed.iter().skip(1).map(|next| next.pack_offset).chain([last]);
        let entries = listed.iter().zip(ends).map(|(entry, end)| PackEntry {
            id: entry.oid,
            range: entry.pack_offset.min(last)..end.min(last),
            checksum: entry.crc32,
        });
        Some(Self { index, bytes, entries: entries.collect() })
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.entries.iter().map(|entry| entry.id)
    }

    /// The entry's header and compressed data. `None` unless they are exactly as they were written.
    pub fn intact(&self, entry: &PackEntry) -> Option<Vec<u8>> {
        self.read(entry.range.clone()).filter(|bytes| Some(crc32fast::hash(bytes)) == entry.checksum)
    }

    pub fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(range.end - range.start).ok()?];
        os::read_exact_at(&File::open(self.index.with_extension("pack")).ok()?, &mut bytes, range.start)
            .ok()?;
        Some(bytes)
    }
}

/// A folder that does not exist has none.
pub(super) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || if_present(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect();
    let files: io::Result<_> = list();
    files.with_context(|| format!("cannot list {}", folder.display()))
}

pub(super) fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|end| end == extension)
}

pub(super) fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}
