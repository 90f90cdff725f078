//! Writes the difference between two states into a folder.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{FileChange, SnapshotStore};
use crate::model::{Entry, FileMode, RelPath};

impl SnapshotStore {
    /// Makes each changed path below `top` as its `after` says, whatever file is there now: a
    /// caller that cares for those bytes stores them first. Each file is replaced whole and gets a
    /// new time. No link is followed, and a folder goes only when it is empty.
    pub fn lay_out(&self, top: &Path, changes: &[FileChange]) -> Result<()> {
        for change in changes.iter().filter(|change| change.after.is_none()) {
            remove(top, &change.path)
                .with_context(|| format!("cannot remove {}", change.path.on_disk(top).display()))?;
        }
        for change in changes {
            if let Some(entry) = change.after {
                let written = self.write_entry(top, &change.path, entry, None);
                written.with_context(|| format!("cannot write {}", change.path.on_disk(top).display()))?;
            }
        }
        Ok(())
    }

    /// One file of `lay_out`. With `permissions`, it has those before it has any content.
    pub(crate) fn write_entry(
        &self,
        top: &Path,
        path: &RelPath,
        entry: Entry,
        permissions: Option<u32>,
    ) -> Result<()> {
        let content = self.blob(entry.blob)?;
        let mut folder = top.to_owned();
        for name in path.parent().unwrap_or_default().as_str().split_terminator('/') {
            folder.push(name);
            match folder.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => bail!("{} is in the way, and is no folder", folder.display()),
                Err(_) => fs::create_dir_all(&folder)?,
            }
        }
        let target = path.on_disk(top);
        let present = target.symlink_metadata().ok();
        if present.as_ref().is_some_and(fs::Metadata::is_dir) {
            // Empty folders are in no state, so some may be left inside.
            for inner in walkdir::WalkDir::new(&target).contents_first(true) {
                fs::remove_dir(inner?.path()).context("a folder with other files in it is in the way")?;
            }
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(super::rules::UNFINISHED_PREFIX);
        if entry.mode == FileMode::Link {
            builder.make_in(&folder, |link| symlink(OsStr::from_bytes(&content), link))?.persist(&target)?;
            return Ok(());
        }
        let executable = entry.mode == FileMode::Executable;
        builder.permissions(Permissions::from_mode(if executable { 0o777 } else { 0o666 }));
        let mut file = builder.tempfile_in(&folder)?;
        let old = present.filter(fs::Metadata::is_file).map(|old| old.permissions().mode());
        if let Some(mode) = permissions.or_else(|| carried_permissions(old?, entry.mode)) {
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
        }
        file.write_all(&content)?;
        file.persist(&target)?;
        Ok(())
    }
}

/// What a file's permissions become when it takes another mode; `None` for a link. A state knows
/// only the executable bit, so a private file must stay private.
pub(crate) fn carried_permissions(old: u32, mode: FileMode) -> Option<u32> {
    let old = old & 0o777;
    match (mode, old & 0o100 != 0) {
        (FileMode::Link, _) => None,
        (FileMode::Executable, false) => Some(old | (old & 0o444) >> 2),
        (FileMode::Regular, true) => Some(old & !0o111),
        _ => Some(old),
    }
}

fn remove(top: &Path, path: &RelPath) -> Result<()> {
    let folders: Vec<_> = std::iter::successors(path.parent(), RelPath::parent)
        .filter(|folder| !folder.is_root())
        .map(|folder| folder.on_disk(top))
        .collect();
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    if !folders.iter().all(|folder| is_folder(folder)) || is_folder(&path.on_disk(top)) {
        return Ok(());
    }
    match fs::remove_file(path.on_disk(top)) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    for folder in folders {
        if fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
}
