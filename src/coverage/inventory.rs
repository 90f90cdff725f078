//! The files that coverage is measured against: the text files of a state, tracked or not, less
//! those that the settings exclude and our own reports.

use std::collections::BTreeSet;

use anyhow::Result;
use globset::{Glob, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FileCoverage, Record};
use crate::ledger::{Capture, SkipReason};
use crate::model::{FileMode, LineSet, RelPath, count_lines};
use crate::project::Config;
use crate::store::Store;

const LOCK_FILES: &[&str] = &[
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "poetry.lock",
    "uv.lock",
    "Cargo.lock",
    "Gemfile.lock",
];

pub struct Inventory {
    /// Sorted by path, and as yet without marks.
    pub files: Vec<FileCoverage>,
    pub left_out: Vec<LeftOut>,
}

/// A file that may hold text, and is in no total.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: LeftOutReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeftOutReason {
    /// By `exclude` or `include_lockfiles`.
    Excluded,
    TooLarge,
    /// Its content or its name cannot be read.
    Unreadable,
}

impl LeftOutReason {
    pub(super) fn is_captured(self) -> bool {
        self == Self::Excluded
    }
}

impl Inventory {
    pub fn of(record: Record<'_>, state: &Capture) -> Result<Self> {
        let (exclusions, reports) =
            (Exclusions::new(&record.project.config)?, OwnReports::load(record.store)?);
        let known_counts = crate::ledger::WorkingCopy::new(record.ledger, record.project).line_counts();
        let (mut files, mut left_out) = (Vec::new(), Vec::new());
        for (path, entry) in record.ledger.files(state.tree)? {
            if entry.mode == FileMode::Link
                || reports.holds(&path) && is_report(&record.ledger.blob(entry.blob)?)
            {
                continue;
            }
            let line_count = match known_counts.get(&entry.blob) {
                Some(known) => *known,
                None => count_lines(&record.ledger.blob(entry.blob)?),
            };
            let Some(line_count) = line_count else { continue };
            if exclusions.cover(&path) {
                left_out.push(LeftOut { path: path.to_string(), reason: LeftOutReason::Excluded });
            } else {
                let counted = LineSet::span(1, line_count);
                files.push(FileCoverage {
                    path,
                    blob: entry.blob,
                    line_count,
                    counted,
                    events: Vec::new(),
                    marks: Vec::new(),
                });
            }
        }
        for (path, reason) in &state.skipped {
            let reason = match reason {
                SkipReason::Special => continue,
                SkipReason::TooLarge => LeftOutReason::TooLarge,
                SkipReason::Unreadable | SkipReason::Name => LeftOutReason::Unreadable,
            };
            if RelPath::new(path).is_none_or(|path| !reports.holds(&path) && !exclusions.cover(&path)) {
                left_out.push(LeftOut { path: path.clone(), reason });
            }
        }
        left_out.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self { files, left_out })
    }
}

/// The user may have put a file of their own where a report once was.
fn is_report(content: &[u8]) -> bool {
    let start = &content[..content.len().min(512)];
    let marks = ["TN:agentcov\n", "0:Source:", "{\n  \"files\": {", "content=\"agentcov\""];
    start.is_empty() || marks.iter().any(|mark| memchr::memmem::find(start, mark.as_bytes()).is_some())
}

/// The `exclude` and `include_lockfiles` settings.
pub(super) struct Exclusions {
    paths: GlobSet,
    names: GlobSet,
}

impl Exclusions {
    pub fn new(config: &Config) -> Result<Self> {
        let (mut paths, mut names) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        // What is no glob, such as `a[`, stands for itself.
        let glob = |pattern: &str| Glob::new(pattern).or_else(|_| Glob::new(&globset::escape(pattern)));
        let lock_files = LOCK_FILES.iter().copied().filter(|_| !config.include_lockfiles);
        for pattern in config.exclude.iter().map(|pattern| pattern.trim()).chain(lock_files) {
            let pattern = pattern.trim_start_matches("./");
            let below = if pattern.ends_with('/') { "*" } else { "" };
            let at_any_depth = pattern.ends_with('/') || pattern.contains(['*', '?', '[']);
            match pattern.strip_prefix('/') {
                Some("") => continue,
                Some(anchored) => paths.add(glob(&[anchored, below].concat())?),
                None if !pattern.contains('/') => names.add(glob(pattern)?),
                None if at_any_depth => paths.add(glob(&["**/", pattern, below].concat())?),
                None => paths.add(glob(pattern)?),
            };
        }
        Ok(Self { paths: paths.build()?, names: names.build()? })
    }

    pub fn cover(&self, path: &RelPath) -> bool {
        self.paths.is_match(path.as_str()) || self.names.is_match(path.name())
    }
}

/// Where in the project we have written reports.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OwnReports {
    files: BTreeSet<RelPath>,
    /// Of these, only the `.gcov` files are ours.
    gcov_folders: BTreeSet<RelPath>,
}

impl OwnReports {
    const FACT: &str = "own-reports";

    pub(super) fn load(store: &Store) -> Result<Self> {
        Ok(store.fact(Self::FACT)?.unwrap_or_default())
    }

    pub fn note(store: &Store, path: RelPath, is_gcov_folder: bool) -> Result<()> {
        store.transaction(|| {
            let mut reports = Self::load(store)?;
            let is_new =
                if is_gcov_folder { &mut reports.gcov_folders } else { &mut reports.files }.insert(path);
            if is_new { store.set_fact(Self::FACT, &reports) } else { Ok(()) }
        })
    }

    pub(super) fn holds(&self, path: &RelPath) -> bool {
        // Reports in their default places may have been committed from another checkout.
        ["agentcov.info", "agentcov-html/index.html"].contains(&path.as_str())
            || self.files.contains(path)
            || path.name().ends_with(".gcov")
                && (path.as_str().starts_with("coverage-gcov/")
                    || self.gcov_folders.iter().any(|folder| path.below(folder).is_some()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_names_a_folder_a_path_or_a_file_name() {
        for (pattern, covered, spared) in [
            ("build/", "src/build/a.py", "src/rebuild/build"),
            ("/build/", "build/x/a.py", "src/build/a.py"),
            ("gen/api/", "src/gen/api/a.py", "gen/a.py"),
            ("*.min.js", "web/a.min.js", "a.min.js/b"),
            ("/a.py", "a.py", "src/a.py"),
            ("docs/*.md", "src/docs/deep/a.md", "src/a.md"),
            ("gen/a.py", "gen/a.py", "src/gen/a.py"),
            ("odd[", "src/odd[", "odd"),
        ] {
            let exclusions =
                Exclusions::new(&Config { exclude: vec![pattern.into()], ..Config::default() }).unwrap();
            let verdicts = [covered, spared].map(|path| exclusions.cover(&RelPath::new(path).unwrap()));
            assert_eq!(verdicts, [true, false], "{pattern}");
        }
    }
}
