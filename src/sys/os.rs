//! Small things that the standard library offers only through its Unix extensions: paths as bytes,
//! permission bits, links, inodes and reads at an offset.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::model::Timestamp;

pub fn bytes_of(path: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    path.as_ref().as_bytes()
}

pub fn into_bytes(path: impl Into<OsString>) -> Vec<u8> {
    path.into().into_vec()
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn into_path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// The permission bits, such as `0o644`.
pub fn mode(file: &Metadata) -> u32 {
    file.mode() & 0o7777
}

/// Whether its owner may run the file.
pub fn is_executable(file: &Metadata) -> bool {
    file.mode() & 0o100 != 0
}

pub fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, permissions(mode))
}

/// Creates a file that must not exist yet, with `mode` less the umask.
pub fn create_new_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(mode).open(path)
}

pub fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// A builder of folders that are for their owner alone.
pub fn private_folders() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Tells a file from all others that exist at the same time, whatever its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

pub fn file_id(file: &Metadata) -> FileId {
    FileId { device: file.dev(), inode: file.ino() }
}

/// How many names the file has.
pub fn link_count(file: &Metadata) -> u64 {
    file.nlink()
}

/// When the file's content, name or mode last changed. No program can set this time.
pub fn changed_at(file: &Metadata) -> Timestamp {
    Timestamp::from_parts(file.ctime(), file.ctime_nsec())
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}
