//! File operations inside a sandbox. None follows a link, since a test may have put one anywhere.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::sys::folder::Folder;
use crate::sys::{os, parallel};

/// Removes whatever is at `path`, read-only folders included.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            os::set_mode(path, 0o700)?;
            path.read_dir()?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// As `remove`, for a folder of many files. Some disks make each removal wait, so many are made at once.
pub(super) fn remove_large(path: &Path) -> io::Result<()> {
    let mut levels = BTreeMap::<_, Vec<_>>::new();
    for entry in walkdir::WalkDir::new(path).follow_root_links(false).min_depth(1).into_iter().flatten() {
        levels.entry(Reverse(entry.depth())).or_default().push(entry);
    }
    let remove_all = |entries: &[walkdir::DirEntry]| {
        let top = Folder::open(path).ok()?;
        for siblings in entries.chunk_by(|one, next| one.path().parent() == next.path().parent()) {
            let folder = top.folder(siblings[0].path().parent()?.strip_prefix(path).ok()?).ok()?;
            for entry in siblings {
                let name = entry.file_name();
                if entry.file_type().is_dir() {
                    folder.remove_empty_folder(name)
                } else {
                    folder.remove_file(name)
                }
                .ok();
            }
        }
        Some(())
    };
    for entries in levels.values() {
        parallel::map_waiting(entries, 32, remove_all);
    }
    // This takes what read-only folders kept, and reports what cannot be removed.
    remove(path)
}

/// Leaves a writable folder at `path`, whose parent must be one.
pub(super) fn make_folder(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() && os::mode(&found) & 0o700 == 0o700 => Ok(()),
        Ok(found) if found.is_dir() => os::set_mode(path, 0o755),
        _ => remove(path).and_then(|()| fs::create_dir(path)),
    }
}

/// Puts a new file at `path`, with the time `modified`.
pub(super) fn write(path: &Path, content: &[u8], mode: u32, modified: SystemTime) -> io::Result<()> {
    remove(path)?;
    let mut file = os::create_new_file(path, mode)?;
    file.write_all(content)?;
    file.set_modified(modified)
}

/// Puts a link at `path`, unless that very link is there.
pub(super) fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    remove(path)?;
    os::symlink(target, path)
}
