//! Where agents keep their files.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::agents::{Agent, Catalog, Transcript, Wanted};
use crate::model::{Timestamp, path};

/// The folder that an environment variable names. It speaks only of the current user's home.
pub fn from_environment(variable: &str, home: &Path) -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os(variable).filter(|value| !value.is_empty())?);
    (std::env::home_dir()? == home).then(|| in_home(&folder, home))
}

/// `folder` with a leading `~` worked out.
pub fn in_home(folder: &Path, home: &Path) -> PathBuf {
    folder.strip_prefix("~").map_or_else(|_| folder.to_owned(), |rest| home.join(rest))
}

/// The files at most `depth` levels below `folder` whose names `keep` takes, sorted.
pub fn files(folder: &Path, depth: usize, keep: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let entries = WalkDir::new(folder).max_depth(depth).follow_links(true).into_iter().flatten();
    let kept =
        entries.filter(|entry| entry.file_type().is_file() && entry.file_name().to_str().is_some_and(&keep));
    let mut found: Vec<PathBuf> = kept.map(walkdir::DirEntry::into_path).collect();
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

/// The folders directly in `folder` whose names `keep` takes, sorted.
pub fn subfolders(folder: &Path, keep: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<PathBuf> = entries.filter(|path| keep(name(path)) && path.is_dir()).collect();
    found.sort();
    found
}

/// The wanted sessions in those of `files` that exist and can be read.
pub fn sessions_in(
    agent: &dyn Agent,
    catalog: &Catalog,
    files: impl IntoIterator<Item = PathBuf>,
    wanted: Wanted<'_>,
) -> Vec<Transcript> {
    let sessions = files.into_iter().flat_map(|file| catalog.identify(agent, &file));
    sessions.filter(|session| wanted.allows(session)).collect()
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

impl Wanted<'_> {
    /// Whether a file of this name can hold a wanted session, where names hold ids.
    pub fn allows_name(self, name: &str) -> bool {
        match self {
            Self::Id(prefix) => name.contains(prefix),
            Self::Project(_) => true,
        }
    }

    pub fn allows(self, transcript: &Transcript) -> bool {
        match self {
            Self::Id(prefix) => transcript.session.0.starts_with(prefix),
            Self::Project(root) => {
                transcript.cwd.as_ref().is_some_and(|cwd| path::below(cwd, &root.to_string_lossy()).is_some())
            }
        }
    }
}

/// The wanted sessions among sorted `files`, in a layout with a folder for each starting folder.
/// Such a folder's name is lossy and can be overridden, so one that does not resemble the project
/// is judged by its first session.
pub fn by_starting_folder(
    files: &[PathBuf],
    wanted: Wanted<'_>,
    identify: impl Fn(&Path) -> Option<Transcript>,
) -> Vec<Transcript> {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(100).collect::<String>();
    let mut found = Vec::new();
    for group in files.chunk_by(|a, b| a.parent() == b.parent()) {
        let folder = name(parent(&group[0]));
        let foreign = matches!(wanted, Wanted::Project(root)
            if folder.starts_with('-') && !letters(folder).starts_with(&letters(&root.to_string_lossy())));
        let mut sessions = group.iter().filter_map(|path| identify(path)).peekable();
        if !foreign || sessions.peek().is_some_and(|first| wanted.allows(first)) {
            found.extend(sessions.filter(|session| wanted.allows(session)));
        }
    }
    found
}
