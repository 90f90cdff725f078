//! Carries a file's owner, mode and extended attributes over to the file that replaces it.

use std::fs::File;
use std::io;

use rustix::fs::{Gid, Mode, Stat, Uid, XattrFlags};
use rustix::io::Errno;

/// Copies the extended attributes that this user may read and set. On Linux, access lists and
/// security labels are among them.
pub(super) fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let names = read_sized(|buffer| rustix::fs::flistxattr(from, buffer))?.unwrap_or_default();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Some(value) = read_sized(|buffer| rustix::fs::fgetxattr(from, name, buffer))? {
            if_permitted(rustix::fs::fsetxattr(to, name, &value, XattrFlags::empty()))?;
        }
    }
    Ok(())
}

/// Makes a call that fills a buffer, with a larger one for as long as it finds that too small.
pub(super) fn read_sized(call: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> io::Result<Option<Vec<u8>>> {
    let mut buffer = vec![0; 1024];
    loop {
        match call(&mut buffer) {
            Err(Errno::RANGE) => buffer.resize(4 * buffer.len(), 0),
            filled => return Ok(if_permitted(filled)?.map(|length| buffer[..length].to_vec())),
        }
    }
}

pub(super) fn copy_owner_and_mode(file: &File, old: Option<&Stat>, mode: Option<Mode>) -> io::Result<()> {
    if old.is_none() && mode.is_none() {
        return Ok(());
    }
    let new = rustix::fs::fstat(file)?;
    // One at a time, since a member of the group may set the group but not the owner.
    if let Some(old) = old.filter(|old| old.st_gid != new.st_gid) {
        if_permitted(rustix::fs::fchown(file, None, Some(Gid::from_raw(old.st_gid))))?;
    }
    if let Some(mode) = mode.filter(|mode| *mode != Mode::from_raw_mode(new.st_mode)) {
        if_permitted(rustix::fs::fchmod(file, mode))?;
    }
    if let Some(old) = old.filter(|old| old.st_uid != new.st_uid) {
        if_permitted(rustix::fs::fchown(file, Some(Uid::from_raw(old.st_uid)), None))?;
    }
    Ok(())
}

/// Only root may give a file away, and some file systems have no owners, modes or attributes.
pub(super) fn if_permitted<T>(done: Result<T, Errno>) -> io::Result<Option<T>> {
    match done {
        Err(Errno::PERM | Errno::ACCESS | Errno::INVAL | Errno::NOTSUP | Errno::NOSYS) => Ok(None),
        done => Ok(Some(done?)),
    }
}

pub(super) fn permissions(mode: u32) -> Mode {
    // The raw type is narrower on macOS.
    Mode::from_raw_mode((mode & 0o7777) as rustix::fs::RawMode)
}
