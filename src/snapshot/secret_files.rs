//! Finds the secret files on disk. Most are ignored by git, so no snapshot holds them.

use std::fs;
use std::io::{ErrorKind, Read};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::rules::Rules;
use super::stat_cache::{self, ItemKind, Signature, StatCache};
use crate::model::RelPath;
use crate::repo::Worktree;
use crate::secrets::{MAX_SECRET_FILE_BYTES, is_secret_file};
use crate::sys::disk::open_file;
use crate::sys::parallel;
use crate::sys::stat::Stat;

/// An ignored folder with more entries than this holds data or dependencies, and is not listed further.
const MAX_IGNORED_ENTRIES: usize = 256;

struct Folder {
    path: RelPath,
    /// The folders inside an ignored one are not searched.
    is_ignored: bool,
}

#[derive(Default)]
struct Listing {
    /// Each with whether it may be ignored.
    folders: Vec<(RelPath, bool)>,
    secret_files: Vec<RelPath>,
    is_generated: bool,
}

impl Listing {
    fn add(&mut self, parent: &RelPath, name: &str, is_folder: bool, may_be_ignored: bool) {
        let Some(path) = parent.join(name) else { return };
        self.is_generated |= ["CACHEDIR.TAG", "pyvenv.cfg"].contains(&name) && !parent.is_root();
        if is_folder {
            self.folders.push((path, may_be_ignored));
        } else if is_secret_file(path.as_str()) {
            self.secret_files.push(path);
        }
    }
}

/// The path and content of each secret file in the project's folders, and directly inside its ignored folders.
pub fn secret_files(worktree: &Worktree) -> Result<Vec<(RelPath, Vec<u8>)>> {
    let rules = Rules::new(worktree);
    // Any other folder may be of any size, and nothing has been recorded in it.
    let is_project = !worktree.is_home() && (worktree.git.is_some() || worktree.repository.has_store());
    // Every command that prints comes here, usually just after a capture has listed the same folders.
    let bytes = stat_cache_of(worktree).unwrap_or_default();
    let cache = StatCache::parse(&bytes);
    let known = FxHashMap::from_iter(cache.listings.iter().map(|listing| (&*listing.path, listing)));
    let mut level = vec![Folder { path: RelPath::root(), is_ignored: false }];
    let mut found = Vec::new();
    while !level.is_empty() {
        let listings = parallel::map(&level, 64, |folder| {
            list(&worktree.root, folder, known.get(folder.path.as_str()).copied())
        });
        level.clear();
        for listing in listings {
            let Listing { folders, secret_files, .. } = listing?;
            for path in secret_files {
                let file = path.on_disk(&worktree.root);
                let content =
                    unless_hidden(read_small(&file)).with_context(|| format!("cannot read {path}"))?;
                found.extend(content.flatten().map(|content| (path, content)));
            }
            let searched =
                folders.into_iter().filter(|(path, _)| is_project && !rules.is_never_captured(path));
            level.extend(searched.map(|(path, may_be_ignored)| Folder {
                is_ignored: may_be_ignored && rules.ignores(&path, true),
                path,
            }));
        }
    }
    Ok(found)
}

fn stat_cache_of(worktree: &Worktree) -> Option<Vec<u8>> {
    let (file, mut bytes) = (open_file(&worktree.state_dir().join(stat_cache::FILE_NAME)).ok()?, Vec::new());
    let size = file.metadata().ok()?.len();
    bytes.try_reserve(size.try_into().ok()?).ok()?;
    file.take(size).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// `known` is how the last capture found the folder. It is used only if no name there has changed since.
fn list(root: &std::path::Path, folder: &Folder, known: Option<&stat_cache::Listing<'_>>) -> Result<Listing> {
    let (mut listing, on_disk) = (Listing::default(), folder.path.on_disk(root));
    let is_current = |known: &&stat_cache::Listing<'_>| {
        Stat::of(&on_disk).is_some_and(|stat| Signature::of(&stat) == known.signature)
    };
    if let Some(known) = known.filter(is_current) {
        for item in &known.items {
            let is_folder = matches!(item.kind, ItemKind::Folder | ItemKind::Excluded { is_folder: true });
            listing.add(&folder.path, &item.name, is_folder, item.ignored);
        }
    } else {
        let entries =
            unless_hidden(on_disk.read_dir()).with_context(|| format!("cannot list {}", folder.path))?;
        let limit = if folder.is_ignored { MAX_IGNORED_ENTRIES } else { usize::MAX };
        for entry in entries.into_iter().flatten().take(limit) {
            let entry = entry?;
            let is_folder = unless_hidden(entry.file_type())?.is_some_and(|kind| kind.is_dir());
            if let Some(name) = entry.file_name().to_str() {
                listing.add(&folder.path, name, is_folder, true);
            }
        }
    }
    if folder.is_ignored || listing.is_generated {
        listing.folders.clear();
    }
    Ok(listing)
}

/// Follows a link, since `.env` often is one. `None` for a pipe, a device or a large file.
fn read_small(file: &std::path::Path) -> std::io::Result<Option<Vec<u8>>> {
    // A link may lead nowhere, or round in a circle.
    let is_small =
        file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_SECRET_FILE_BYTES as u64);
    is_small.then(|| fs::read(file)).transpose()
}

/// `None` for what has just been removed, or what this user may not read. The agent could not read that either.
fn unless_hidden<T>(result: std::io::Result<T>) -> std::io::Result<Option<T>> {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    match result {
        Err(error)
            if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied | InvalidFilename) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}
