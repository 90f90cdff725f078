//! Where agents keep their files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::model::{Timestamp, path};
use crate::sys::home;

/// The folder that an environment variable names. It applies only to the current user's home.
pub fn from_environment(variable: &str, home: &Path) -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os(variable).filter(|value| !value.is_empty())?);
    (home::home()? == home).then(|| home::expand_in(folder, home))
}

/// The files at most `depth` levels below `folder` whose names `keep` takes, sorted.
pub fn files(folder: &Path, depth: usize, keep: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    list(folder, depth, Kind::File, keep, |_| {})
}

/// The folders directly in `folder` whose names `keep` takes, sorted.
pub fn subfolders(folder: &Path, keep: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    list(folder, 1, Kind::Folder, keep, |_| {})
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
}

/// `failed` is told of each folder that exists and cannot be read.
pub fn list(
    folder: &Path,
    depth: usize,
    kind: Kind,
    keep: impl Fn(&str) -> bool,
    mut failed: impl FnMut(&walkdir::Error),
) -> Vec<PathBuf> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true) {
        match entry {
            Ok(entry) => {
                let is_kind =
                    if kind == Kind::File { entry.file_type().is_file() } else { entry.file_type().is_dir() };
                if is_kind && entry.file_name().to_str().is_some_and(&keep) {
                    found.push(entry.into_path());
                }
            }
            Err(error) => {
                let cause = error.io_error().map(std::io::Error::kind);
                if !matches!(cause, None | Some(ErrorKind::NotFound | ErrorKind::NotADirectory)) {
                    tracing::debug!(%error, "a folder of transcripts cannot be read");
                    failed(&error);
                }
            }
        }
    }
    found.sort();
    found
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// A file's size and the time when it was modified, by which a change is noticed.
pub fn stamp(path: &Path) -> Option<(u64, i64)> {
    path.metadata().and_then(|file| Ok((file.len(), Timestamp::from(file.modified()?).0))).ok()
}

/// Where an SQLite database keeps its newest changes.
pub fn journal(database: &Path) -> PathBuf {
    database.with_file_name(format!("{}-wal", name(database)))
}

/// The deepest folder that holds most of `paths`, for a format that does not say where it ran.
pub fn common_folder(paths: &[String]) -> Option<String> {
    let mut counts = std::collections::BTreeMap::<&str, usize>::new();
    for path in paths {
        for folder in path::ancestors(path) {
            *counts.entry(folder).or_default() += 1;
        }
    }
    let shared = counts.into_iter().filter(|(_, count)| count * 2 > paths.len());
    shared.map(|(folder, _)| folder).max_by_key(|folder| folder.len()).map(str::to_owned)
}
