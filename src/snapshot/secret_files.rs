//! Finds the secret files on disk. Most are ignored by git, so no snapshot holds them.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};

use super::rules::Rules;
use crate::model::RelPath;
use crate::repo::Worktree;
use crate::secrets::{MAX_SECRET_FILE_BYTES, is_secret_file};
use crate::sys::parallel;

/// An ignored folder with more entries than this holds data or dependencies, and is not listed further.
const MAX_IGNORED_ENTRIES: usize = 256;

struct Folder {
    path: RelPath,
    /// The folders inside an ignored one are not searched.
    is_ignored: bool,
}

#[derive(Default)]
struct Listing {
    folders: Vec<RelPath>,
    secret_files: Vec<RelPath>,
}

/// The path and content of each secret file in the project's folders, and directly inside its ignored folders.
pub fn secret_files(worktree: &Worktree) -> Result<Vec<(RelPath, Vec<u8>)>> {
    let rules = Rules::new(worktree);
    // Any other folder may be of any size, and nothing has been recorded in it.
    let is_project = !worktree.is_home() && (worktree.git.is_some() || worktree.repository.has_store());
    let mut level = vec![Folder { path: RelPath::root(), is_ignored: false }];
    let mut found = Vec::new();
    while !level.is_empty() {
        let listings = parallel::map(&level, 64, |folder| list(&worktree.root, folder));
        level.clear();
        for listing in listings {
            let Listing { folders, secret_files } = listing?;
            for path in secret_files {
                let file = path.on_disk(&worktree.root);
                let content =
                    unless_hidden(read_small(&file)).with_context(|| format!("cannot read {path}"))?;
                found.extend(content.flatten().map(|content| (path, content)));
            }
            let searched = folders.into_iter().filter(|path| is_project && !rules.is_never_captured(path));
            level.extend(searched.map(|path| Folder { is_ignored: rules.ignores(&path, true), path }));
        }
    }
    Ok(found)
}

fn list(root: &std::path::Path, folder: &Folder) -> Result<Listing> {
    let mut listing = Listing::default();
    let entries = unless_hidden(folder.path.on_disk(root).read_dir())
        .with_context(|| format!("cannot list {}", folder.path))?;
    let limit = if folder.is_ignored { MAX_IGNORED_ENTRIES } else { usize::MAX };
    let mut is_generated = false;
    for entry in entries.into_iter().flatten().take(limit) {
        let entry = entry?;
        let Some(path) = entry.file_name().to_str().and_then(|name| folder.path.join(name)) else { continue };
        is_generated |= ["CACHEDIR.TAG", "pyvenv.cfg"].contains(&path.name()) && !folder.path.is_root();
        if unless_hidden(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
            listing.folders.push(path);
        } else if is_secret_file(path.as_str()) {
            listing.secret_files.push(path);
        }
    }
    if folder.is_ignored || is_generated {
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
