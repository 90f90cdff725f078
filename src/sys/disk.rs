//! Syncing to disk, free and used space, the file system's clock, and who may write a file.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{Access, OFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;

use crate::model::Timestamp;

/// Waits until the file's content would survive a power cut.
pub fn sync(file: &File) -> io::Result<()> {
    // On macOS this asks for `F_FULLFSYNC`, since `fsync` stops at the drive's cache. Network and
    // FAT volumes refuse that, and `fsync` is the most that they offer.
    match file.sync_all() {
        Err(error) if is_refusal(&error) => Ok(rustix::fs::fsync(file)?),
        done => done,
    }
}

/// Waits until the names in the folder would survive a power cut, if its file system supports that.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    sync_open_folder(&File::open(folder)?)
}

pub(super) fn sync_open_folder(folder: &File) -> io::Result<()> {
    match sync(folder) {
        Err(error) if is_refusal(&error) => Ok(()),
        done => done,
    }
}

fn is_refusal(error: &io::Error) -> bool {
    // The first two are one number on Linux, and two on macOS.
    let refusals = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::INVAL];
    Errno::from_io_error(error).is_some_and(|errno| refusals.contains(&errno))
}

/// How many more bytes fit on the disk that holds `folder`.
pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The space that a file or folder takes on the disk, as `du` counts it. What cannot be read counts as 0.
pub fn bytes_in(path: &Path) -> u64 {
    let files = walkdir::WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.map(|file| file.blocks() * 512).sum()
}

/// Touches the file, and returns the time that the file system gave it. No later write gets an earlier one.
pub fn touch(file: &File) -> io::Result<Timestamp> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let touch = || {
        rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now })?;
        file.metadata()
    };
    // Linux stamps files by the tick, so a write just before this would have the same time. Since
    // 6.13 it gives the exact time to a file whose own has been looked at in this tick.
    let touched = touch().and_then(|_| touch())?;
    Ok(Timestamp::from_parts(touched.ctime(), touched.ctime_nsec()))
}

pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

/// Whether the user who runs this program owns the file.
pub fn is_own(file: &Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw()
}

/// Options with which opening fails if the path's last name is a link.
pub fn not_through_link() -> OpenOptions {
    let mut options = File::options();
    options.custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
    options
}

/// Opens a file for reading. It does not follow a link or block on a pipe that has taken the file's place.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, rustix::fs::Mode::empty())?.into())
}

/// Has two files trade places, which not every file system can.
pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags};
    Ok(rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_system_that_cannot_sync_is_forgiven() {
        assert!(is_refusal(&Errno::NOTSUP.into()) && is_refusal(&Errno::INVAL.into()));
        assert!(!is_refusal(&Errno::IO.into()) && !is_refusal(&Errno::NOSPC.into()));
        assert!(sync_folder("/no/such/folder".as_ref()).is_err());
    }

    #[test]
    fn a_touch_falls_between_the_writes_around_it() {
        use std::io::Write;

        let write = |mut file: &File| {
            file.write_all(b"x").unwrap();
            let written = file.metadata().unwrap();
            Timestamp::from_parts(written.ctime(), written.ctime_nsec())
        };
        let new = || tempfile::tempfile().unwrap();
        let file = new();
        let is_clock_exact = [(); 50].map(|()| write(&file)).is_sorted_by(|one, next| one < next);
        for _ in 0..200 {
            let (lock, earlier, later) = (new(), new(), new());
            let (before, touched, after) = (write(&earlier), touch(&lock).unwrap(), write(&later));
            assert!(before <= touched && touched <= after);
            assert!(before < touched || !is_clock_exact);
        }
    }
}
