//! The folder that `storage_dir` names, which holds a worktree's reports and, for the main
//! worktree, the store.
//!
//! The setting may have come with a clone. So the folder is reached through no link in the project,
//! and is taken only if it is new or holds nothing but agentcov's files.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::config::{CONFIG_FILE, DEFAULT_STORAGE};
use crate::model::{Timestamp, hinted, path};
use crate::sys::folder::{Folder, UNFINISHED_PREFIX, if_present};
use crate::sys::{home, os};

pub(super) const STORE: &str = "store";
/// The first file of every store. Git cannot commit this name, so a store that came with a
/// repository lacks it.
pub(super) const STORE_MARKER: &str = "store/.git";
pub(super) const IGNORE_FILE: &str = ".gitignore";
const IGNORE_ALL: &[u8] = b"*\n";
/// In a storage folder outside its project, identifies the project's folder whatever its name.
const OWNER_FILE: &str = "project-folder";
/// What agentcov, or the Python agentcov, leaves in a storage folder.
const OWN_NAMES: [&str; 5] =
    ["events.jsonl", "coverage.json", "AGENT_FORK_PROMPT.md", OWNER_FILE, ".DS_Store"];
const OWN_REPORTS: [&str; 5] = ["agentcov.info", "agentcov.html", "find.html", "gcov", ".DS_Store"];

/// Where `setting` puts the storage of the project at `root`.
pub(super) fn locate(root: &Path, setting: &str) -> PathBuf {
    let given = root.join(home::expand(setting));
    let folder = given.to_str().map_or(given.clone(), |given| path::join("", given).into());
    if folder.starts_with(root) {
        return folder;
    }
    // Several projects may name the same folder outside themselves.
    let own = folder.join(unique_name(root));
    if !own.exists()
        && let Some(former) = under_former_name(&folder, root)
        && fs::rename(&former, &own).is_err()
        && former.exists()
    {
        return former;
    }
    own
}

/// A name for the project at `root` that no other project on the machine has.
pub(crate) fn unique_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    format!("{name}-{:08x}", crc32fast::hash(os::bytes_of(root)))
}

fn is_unique_name(name: &OsStr) -> bool {
    let hash = name.to_str().and_then(|name| name.rsplit_once('-')).map_or("", |(_, hash)| hash);
    hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The subfolder of `shared` that the project at `root` had before it was renamed.
fn under_former_name(shared: &Path, root: &Path) -> Option<PathBuf> {
    let owner = folder_identity(root).ok()?;
    let subfolders = shared.read_dir().ok()?.flatten().filter(|entry| is_unique_name(&entry.file_name()));
    let is_owned =
        |folder: &PathBuf| fs::read_to_string(folder.join(OWNER_FILE)).is_ok_and(|text| text == owner);
    subfolders.map(|entry| entry.path()).find(is_owned)
}

/// Survives a rename. The time of creation tells the folder from a later one that reuses its inode.
fn folder_identity(root: &Path) -> std::io::Result<String> {
    let folder = root.metadata()?;
    let created = folder.created().map_or(0, |time| Timestamp::from(time).0);
    Ok(format!("{} {created}\n", os::file_id(&folder).inode))
}

/// Opens the storage folder of the project at `root`. `None` when there is none yet.
pub(super) fn open(root: &Path, storage: &Path) -> Result<Option<Folder>> {
    if_present(open_existing(root, storage)).map_err(|error| {
        let message = format!("cannot use {}: {error}", storage.display());
        hinted(message, format!("make it a folder of your own, or set `storage_dir` in {CONFIG_FILE}"))
    })
}

pub(super) fn open_existing(root: &Path, storage: &Path) -> std::io::Result<Folder> {
    let (trusted, below) = split(root, storage);
    Folder::open(trusted)?.folder(below)
}

/// The folder that links may lead to, and the rest of the way.
fn split<'a>(root: &'a Path, storage: &'a Path) -> (&'a Path, &'a Path) {
    match storage.strip_prefix(root) {
        Ok(below) => (root, below),
        Err(_) => (storage.parent().unwrap_or(storage), storage.file_name().unwrap_or_default().as_ref()),
    }
}

/// Fails if using `storage` would take over a folder that is not ours. Writes nothing.
pub(super) fn check(root: &Path, storage: &Path) -> Result<()> {
    let refuse = |folder: &Path, reason: String| {
        let message = format!("`storage_dir` in {CONFIG_FILE} names {}, {reason}", folder.display());
        Err(hinted(message, "name a new or empty folder"))
    };
    let existing = open(root, storage)?;
    if storage == root.join(DEFAULT_STORAGE) {
        return Ok(());
    }
    let mut in_git =
        storage.iter().skip_while(|name| !path::folded(&name.to_string_lossy()).eq(".git".chars()));
    if in_git.nth(1).is_some_and(|name| !name.to_string_lossy().contains("agentcov")) {
        return refuse(storage, "which is among git's own files".into());
    }
    let folder = match existing {
        Some(folder) if folder.kind_of(STORE_MARKER).is_ok_and(|marker| marker.is_some()) => return Ok(()),
        Some(folder) => Some(folder),
        None if storage.starts_with(root) => None,
        None => if_present(Folder::open(split(root, storage).0))?,
    };
    let Some(folder) = folder else { return Ok(()) };
    match first_foreign_name(&folder).with_context(|| format!("cannot read {}", folder.path().display()))? {
        Some(name) => refuse(folder.path(), format!("which holds other files, such as {name:?}")),
        None => Ok(()),
    }
}

fn first_foreign_name(folder: &Folder) -> Result<Option<String>> {
    let mut foreign = Vec::new();
    for (name, _) in folder.entries()? {
        let text = name.to_string_lossy();
        let is_own = match &*text {
            IGNORE_FILE => folder.read(IGNORE_FILE)?.as_deref() == Some(IGNORE_ALL),
            "reports" => folder.folder("reports")?.entries()?.iter().all(|(name, _)| {
                OWN_REPORTS.iter().any(|own| name == own)
                    || name.to_string_lossy().starts_with(UNFINISHED_PREFIX)
            }),
            // Whether it is ours is decided when the store is checked.
            STORE => true,
            _ => OWN_NAMES.contains(&&*text) || text.starts_with(UNFINISHED_PREFIX) || is_unique_name(&name),
        };
        if !is_own {
            foreign.push(text.into_owned());
        }
    }
    Ok(foreign.into_iter().min())
}

/// Opens the storage folder, and creates it or whatever `git clean` took of it.
pub(super) fn create(root: &Path, storage: &Path) -> Result<Folder> {
    check(root, storage)?;
    let create = || -> Result<Folder> {
        let (trusted, below) = split(root, storage);
        if !storage.starts_with(root) {
            fs::create_dir_all(trusted)?;
        }
        let folder = Folder::open(trusted)?.create_folder(below)?;
        if folder.kind_of(IGNORE_FILE)?.is_none() {
            folder.write(IGNORE_FILE, IGNORE_ALL)?;
        }
        if !storage.starts_with(root) {
            let owner = folder_identity(root)?;
            if folder.read(OWNER_FILE)?.as_deref() != Some(owner.as_bytes()) {
                folder.write(OWNER_FILE, owner.as_bytes())?;
            }
        }
        Ok(folder)
    };
    create().with_context(|| format!("cannot create {}", storage.display()))
}
