//! Builds a new project in a temporary folder, so that its folder is never left half filled.
//!
//! The work is done in a hidden folder whose name follows from the target's, so the next import to
//! that target finds what a killed one left.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::model::hinted;
use crate::repo::{Worktree, unique_name};
use crate::snapshot::{BUNDLE_ENDING, UNFINISHED_PREFIX};
use crate::sys::{disk, os};

const BUILDING: &str = "building";
/// Its name once it is whole, and has only to be moved.
const READY: &str = "ready";

pub(super) struct Staging {
    folder: PathBuf,
    target: PathBuf,
    /// The open folder, which is locked.
    _lock: File,
}

impl Staging {
    /// `None` when `target` has files of its own. `bundle` may lie in it, and is not one of them.
    pub fn begin(target: &Path, bundle: &Path) -> Result<Option<Self>> {
        let there = target.ancestors().find(|folder| folder.exists()).unwrap_or(target);
        if !there.is_dir() {
            return Err(hinted(
                format!("{} is not a folder", there.display()),
                "name a new folder, or a project",
            ));
        }
        let real = there.canonicalize()?;
        let rest = target.strip_prefix(there)?;
        ensure!(
            rest.iter().all(|name| name != ".."),
            "{} goes through a folder that does not exist",
            target.display()
        );
        let target: PathBuf = real.join(rest).components().collect();
        let device = |folder: &Path| folder.metadata().map(|found| os::file_id(&found).device).ok();
        let beside = real
            .parent()
            .filter(|parent| real == target && disk::is_writable(parent) && device(parent) == device(&real));
        let name = format!("{UNFINISHED_PREFIX}{:08x}", crc32fast::hash(unique_name(&target).as_bytes()));
        let folder = beside.unwrap_or(&real).join(name);

        let bundle = bundle.canonicalize()?;
        let is_vacant = || is_vacant(&target, [&folder, &bundle]);
        if !folder.exists() && !is_vacant() {
            return Ok(None);
        }
        let staging = Self { _lock: claim(&folder)?, folder: folder.clone(), target: target.clone() };
        if folder.join(READY).exists() && !is_vacant() {
            staging.move_in()?;
        }
        if !is_vacant() {
            return Ok(None);
        }
        for left in [BUILDING, READY].map(|name| folder.join(name)).iter().filter(|left| left.exists()) {
            fs::remove_dir_all(left)?;
        }
        fs::create_dir(staging.project_folder())?;
        Ok(Some(staging))
    }

    pub fn project_folder(&self) -> PathBuf {
        self.folder.join(BUILDING)
    }

    /// Gives the project's folder.
    pub fn finish(self) -> Result<PathBuf> {
        if !self.target.exists() {
            fs::create_dir_all(self.target.parent().unwrap_or(&self.target))?;
            fs::rename(self.project_folder(), &self.target)?;
        } else {
            // A folder that exists keeps its identity, since a shell may be in it.
            fs::rename(self.project_folder(), self.folder.join(READY))?;
            self.move_in()?;
        }
        Ok(self.target.clone())
    }

    /// The store goes last. A name that is taken keeps what it has.
    fn move_in(&self) -> Result<()> {
        let ready = self.folder.join(READY);
        let mut names = ready.read_dir()?.map(|found| Ok(found?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort_by_key(|name| name == ".agentcov");
        if has_blank_store(&self.target) && names.last().is_some_and(|name| name == ".agentcov") {
            fs::remove_dir_all(self.target.join(".agentcov"))?;
        }
        for name in names.iter().filter(|name| self.target.join(name).symlink_metadata().is_err()) {
            fs::rename(ready.join(name), self.target.join(name))?;
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}

fn claim(folder: &Path) -> Result<File> {
    let claim = || -> Result<File> {
        os::private_folders().recursive(true).create(folder)?;
        let lock = disk::not_through_link().read(true).open(folder)?;
        let held = lock.metadata()?;
        ensure!(disk::is_own(&held), "it belongs to another user");
        let is_held = lock.try_lock().is_ok()
            && folder.metadata().is_ok_and(|now| os::file_id(&now) == os::file_id(&held));
        is_held.then_some(lock).ok_or_else(|| hinted("another import is using it", "wait for it to end"))
    };
    claim().with_context(|| format!("cannot use {}", folder.display()))
}

/// Whether `folder` is missing, or holds nothing but bundles, `ours`, and what a file manager leaves.
fn is_vacant(folder: &Path, ours: [&Path; 2]) -> bool {
    let Ok(mut entries) = folder.read_dir() else { return !folder.exists() };
    entries.all(|found| {
        found.is_ok_and(|found| {
            let name = found.file_name();
            ours.contains(&found.path().as_path())
                || name == ".DS_Store"
                || name.to_string_lossy().ends_with(BUNDLE_ENDING)
                || name == ".agentcov" && has_blank_store(folder)
        })
    })
}

/// Any command leaves a store behind, even `status` in an empty folder.
fn has_blank_store(folder: &Path) -> bool {
    let worktree = Worktree::new(folder.into(), Default::default());
    let is_blank = || -> Result<bool> {
        let only_ours = worktree
            .storage
            .read_dir()?
            .flatten()
            .all(|found| [".gitignore", "store"].map(Into::into).contains(&found.file_name()));
        let no_records = worktree
            .repository
            .inbox_dir()
            .read_dir()?
            .flatten()
            .all(|file| file.metadata().is_ok_and(|file| file.len() == 0));
        let no_undo = crate::rewind::Journal::of(&worktree).entries()?.is_empty();
        Ok(only_ours
            && no_records
            && no_undo
            && crate::store::Store::open(&worktree.repository.database_file())?.sessions()?.is_empty())
    };
    worktree.repository.database_file().exists() && is_blank().unwrap_or(false)
}
