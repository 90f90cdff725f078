//! Tells whether something that no snapshot holds has changed in a way that could change a test.

use std::path::Path;
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use super::ignored::Kind;
use super::mirror::is_other_work_tree;
use crate::frameworks::pattern;
use crate::model::Timestamp;

/// A larger folder is judged by its first entries.
const MOST_ENTRIES: usize = 50_000;

/// Whether a file at or below `path` was written after `time`. Caches and logs do not count.
pub(super) fn has_changed(path: &Path, time: Timestamp) -> bool {
    let matters = |entry: &DirEntry| {
        let is_tools_own =
            pattern!(r"^(?:\.git|\.agentcov|__pycache__|\.cache|\.vite.*|.*\.tsbuildinfo|\.eslintcache)$");
        let is_cache = entry.file_type().is_dir()
            && (Kind::of(entry.path(), entry.path()) == Kind::Cache
                || entry.depth() > 0 && is_other_work_tree(entry.path()));
        !is_cache && !is_log(entry.path()) && !is_tools_own.is_match(&entry.file_name().to_string_lossy())
    };
    let entries = WalkDir::new(path).into_iter().filter_entry(matters).flatten().take(MOST_ENTRIES);
    let mut files =
        entries.filter(|entry| entry.file_type().is_file()).filter_map(|entry| entry.metadata().ok());
    // Installers give files the times that they had in the package.
    files.any(|file| crate::sys::os::changed_at(&file) > time)
}

/// When a package was last added to or removed from a folder of dependencies.
pub(super) fn installed_at(folder: &Path) -> Option<SystemTime> {
    let is_on_the_way = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        pattern!(r"^(?:lib|python.*|site-packages|\.package-lock\.json|\.modules\.yaml)$").is_match(&name)
    };
    let entries =
        WalkDir::new(folder).min_depth(1).max_depth(3).into_iter().filter_entry(is_on_the_way).flatten();
    entries.filter_map(|entry| entry.metadata().ok()?.modified().ok()).max()
}

/// Whether a file is one that tools write all the time and no build reads.
pub(super) fn is_log(path: &Path) -> bool {
    let usual = pattern!(
        r"(?:\.log|\.md|(?:^|/)(?:logs|htmlcov|\.?coverage|\.DS_Store|\.idea|\.vscode|\.claude|\.codex|\.aider.*))$"
    );
    usual.is_match(&path.to_string_lossy())
}
