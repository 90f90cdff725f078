//! Writes the difference between two states into a folder.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::store::SnapshotStore;
use super::tree::FileChange;
use crate::model::{Entry, FileMode, RelPath};
use crate::sys::folder::{EntryKind, Folder, Replace};
use crate::sys::os;

impl SnapshotStore {
    /// Gives each changed path below `top` its `after` content, overwriting whatever file is there: the
    /// caller must store those bytes first if they matter. Each file is replaced atomically, keeps its
    /// owner and gets a new time. No link is followed, and only empty folders are removed.
    pub fn lay_out(&self, top: &Path, changes: &[FileChange]) -> Result<()> {
        for change in changes.iter().filter(|change| change.after.is_none()) {
            remove(top, &change.path)
                .with_context(|| format!("cannot remove {}", change.path.on_disk(top).display()))?;
        }
        for change in changes {
            if let Some(entry) = change.after {
                let written = self.write_entry(top, &change.path, entry);
                written.with_context(|| format!("cannot write {}", change.path.on_disk(top).display()))?;
            }
        }
        Ok(())
    }

    fn write_entry(&self, top: &Path, path: &RelPath, entry: Entry) -> Result<()> {
        let id = entry.blob.0;
        let content = if self.is_large(id) { self.read_unmapped(id)?.into() } else { self.blob(entry.blob)? };
        let folder = Folder::open(top)?.create_folder(path.parent().unwrap_or_default().as_str())?;
        let (name, target) = (path.name(), path.on_disk(top));
        let old_kind = folder.kind_of(name)?;
        if old_kind == Some(EntryKind::Folder) {
            // Empty folders are in no state, so some may be left inside.
            for inner in walkdir::WalkDir::new(&target).contents_first(true) {
                fs::remove_dir(inner?.path()).context("a folder with other files in it is in the way")?;
            }
        }
        if entry.mode == FileMode::Link {
            return Ok(folder.replace_with_link(name, os::path_of(&content))?);
        }
        let permissions = match old_kind {
            Some(EntryKind::File) => carried_permissions(os::mode(&target.symlink_metadata()?), entry.mode),
            _ => None,
        };
        let how = match permissions {
            Some(mode) => Replace::default().mode(mode),
            None if entry.mode == FileMode::Executable => Replace::default().executable(),
            None => Replace::default(),
        };
        Ok(folder.replace(name, how, |file| file.write_all(&content))?)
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

/// Removes the file, and the folders that this leaves empty. A folder at `path` is left alone, and so
/// is whatever lies behind a link.
fn remove(top: &Path, path: &RelPath) -> Result<()> {
    let top = Folder::open(top)?;
    let folders = std::iter::successors(path.parent(), RelPath::parent).filter(|folder| !folder.is_root());
    let folders: Vec<_> = folders.collect();
    for folder in folders.iter().rev() {
        if top.kind_of(folder.as_str())? != Some(EntryKind::Folder) {
            return Ok(());
        }
    }
    match top.kind_of(path.as_str())? {
        Some(EntryKind::Folder) => return Ok(()),
        Some(_) => top.remove_file(path.as_str())?,
        None => {}
    }
    for folder in folders {
        if top.remove_empty_folder(folder.as_str()).is_err() {
            break;
        }
    }
    Ok(())
}
