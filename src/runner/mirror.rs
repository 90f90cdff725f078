//! Keeping a copy of a real file or folder, by copying only what differs. Files are cloned or
//! copied and never hard-linked, so no write to the copy can reach the original.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::process::Cancel;
use super::relocate::Relocation;
use super::{disk, pnp};
use crate::model::hinted;
use crate::sys::disk::free_bytes;
use crate::sys::os;
use crate::sys::parallel;

/// Larger files are not searched for the project's path.
const LARGEST_RELOCATED: u64 = 8 << 20;
/// Copying stops rather than leave less of the disk than this.
const SPARE_BYTES: u64 = 500 << 20;

/// Which files have the project's path in them replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rewrite {
    Nothing,
    /// What installers generate. Packages' own files cannot know where the project is.
    Launchers,
    Text,
}

pub(super) struct Mirror<'a> {
    pub relocation: &'a Relocation,
    pub cancel: &'a Cancel,
}

impl Mirror<'_> {
    /// Makes `copy`, whose parent must be a folder, the same as `real`.
    pub fn update(&self, real: &Path, copy: &Path, rewrite: Rewrite) -> Result<()> {
        let context = || format!("cannot copy {} into a sandbox", real.display());
        let mut files = Vec::new();
        match fs::symlink_metadata(real) {
            Ok(found) => self
                .shape(real.to_owned(), copy.to_owned(), found.file_type(), &mut files)
                .with_context(context)?,
            Err(_) => disk::remove(copy)?,
        }
        let can_clone = AtomicBool::new(true);
        let copied = parallel::map(&files, 128, |(real, copy)| self.file(real, copy, rewrite, &can_clone));
        copied.into_iter().collect::<Result<()>>().with_context(context)
    }

    /// Makes the folders and links, removes what is surplus, and lists the files.
    fn shape(
        &self,
        real: PathBuf,
        copy: PathBuf,
        kind: fs::FileType,
        files: &mut Vec<(PathBuf, PathBuf)>,
    ) -> Result<()> {
        if kind.is_symlink() {
            disk::link(&copy, &self.relocation.link(&fs::read_link(real)?))?;
        } else if kind.is_dir() {
            self.cancel.check()?;
            disk::make_folder(&copy)?;
            if is_other_work_tree(&real) {
                return Ok(());
            }
            // What the user cannot read, their test cannot either.
            let mut entries: Vec<_> = real.read_dir().into_iter().flatten().flatten().collect();
            // Such a file leads to a repository elsewhere.
            entries.retain(|entry| {
                entry.file_name() != ".git" || entry.file_type().is_ok_and(|kind| kind.is_dir())
            });
            let names: FxHashSet<_> = entries.iter().map(fs::DirEntry::file_name).collect();
            // First, since the disk may take a surplus name for a wanted one.
            for entry in copy.read_dir()?.flatten().filter(|entry| !names.contains(&entry.file_name())) {
                disk::remove(&entry.path())?;
            }
            for entry in entries {
                self.shape(entry.path(), copy.join(entry.file_name()), entry.file_type()?, files)?;
            }
        } else if kind.is_file() {
            files.push((real, copy));
        }
        Ok(())
    }

    fn file(&self, real: &Path, copy: &Path, rewrite: Rewrite, can_clone: &AtomicBool) -> Result<()> {
        self.cancel.check()?;
        let Ok(original) = fs::symlink_metadata(real) else { return Ok(()) };
        if fs::symlink_metadata(copy).is_ok_and(|copied| is_current(&copied, &original)) {
            return Ok(());
        }
        let mut source = match File::open(real) {
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
                return Ok(());
            }
            opened => opened?,
        };
        let rewritten = pnp::is_map(real)
            || original.len() <= LARGEST_RELOCATED
                && (rewrite == Rewrite::Text || rewrite == Rewrite::Launchers && is_launcher(real));
        if rewritten {
            ensure_room(copy, original.len())?;
            let mut content = Vec::new();
            std::io::Read::read_to_end(&mut source, &mut content)?;
            let moved = if pnp::is_map(real) {
                pnp::relocate(&content, real.parent().unwrap_or(real), copy.parent().unwrap_or(copy))
            } else if rewrite == Rewrite::Launchers && !content.contains(&0) {
                self.relocation.text(&content)
            } else {
                self.relocation.file(&content)
            };
            disk::write(copy, &moved, os::mode(&original), original.modified()?)?;
            return Ok(fs::set_permissions(copy, original.permissions())?);
        }
        disk::remove(copy)?;
        if !can_clone.load(Ordering::Relaxed) || reflink_copy::reflink(real, copy).is_err() {
            can_clone.store(false, Ordering::Relaxed);
            ensure_room(copy, original.len())?;
            fs::copy(real, copy)?;
        }
        Ok(File::open(copy)?.set_modified(original.modified()?)?)
    }
}

/// A copy has its original's time. Installers set that time freely, so the copy must also be
/// younger than the original's last change.
fn is_current(copy: &Metadata, original: &Metadata) -> bool {
    let stamp = |file: &Metadata| (file.modified().ok(), os::mode(file));
    stamp(copy) == stamp(original) && os::changed_at(copy) > os::changed_at(original)
}

/// Agents keep work trees inside the project, each as large as the project and of no use to its tests.
pub(super) fn is_other_work_tree(folder: &Path) -> bool {
    crate::repo::GitDirs::at(folder).is_some_and(|git| git.is_linked_work_tree())
}

fn is_launcher(file: &Path) -> bool {
    let folder = file.parent().and_then(Path::file_name).and_then(OsStr::to_str).unwrap_or_default();
    ["bin", ".bin", "site-packages", "node_modules"].contains(&folder)
        || file.file_name().is_some_and(|name| name == "direct_url.json" || name == "pyvenv.cfg")
}

fn ensure_room(copy: &Path, bytes: u64) -> Result<()> {
    if bytes < 1 << 20 {
        return Ok(());
    }
    if free_bytes(copy.parent().unwrap_or(copy))? < bytes.saturating_add(SPARE_BYTES) {
        return Err(hinted("the disk is too full", "name a folder on a larger disk with --sandbox-dir"));
    }
    Ok(())
}
