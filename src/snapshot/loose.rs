//! Writes git objects as one file each.
//!
//! Gix would set up a compressor for every object, which takes a hook longer than the writing does.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gix::ObjectId;
use gix::objs::Kind;
use gix::zlib::Compression;
use gix::zlib::stream::deflate::Compress;

use super::pack;

/// Compressing a file of this size would save one disk block at most.
const UNCOMPRESSED_UP_TO: u16 = 8000;

/// The file of an object, below the folder `objects`.
pub(super) fn path(objects: &Path, id: &ObjectId) -> PathBuf {
    let hex = id.to_string();
    objects.join(&hex[..2]).join(&hex[2..])
}

pub(super) fn write<'a>(
    folder: &Path,
    objects: impl IntoIterator<Item = (ObjectId, Kind, &'a [u8])>,
) -> Result<()> {
    let mut compressor = None;
    for (id, kind, data) in objects {
        let header = gix::objs::encode::loose_header(kind, data.len() as u64);
        let whole = [&header[..], data].concat();
        let mut encoded = Vec::new();
        match u16::try_from(whole.len()) {
            Ok(length) if length <= UNCOMPRESSED_UP_TO => encoded = uncompressed(&whole, length),
            _ => {
                let compressor = compressor.get_or_insert_with(|| Compress::new(Compression::BEST_SPEED));
                pack::deflate(compressor, &whole, &mut encoded)?;
            }
        }
        // All drafts are in one folder, where upkeep finds those that a kill leaves behind.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&encoded)?;
        let file = path(folder, &id);
        match draft.persist(&file) {
            Err(failed) if failed.error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(file.parent().unwrap_or(folder))?;
                failed.file.persist(file)?
            }
            moved => moved?,
        };
    }
    Ok(())
}

/// `data`, which is `length` bytes long, as a zlib stream of one stored block.
fn uncompressed(data: &[u8], length: u16) -> Vec<u8> {
    let checksum = zlib_rs::adler32::adler32(1, data).to_be_bytes();
    [&[0x78, 1, 1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), data, &checksum].concat()
}
