//! Decides which files are left out of coverage: those that the `exclude` setting names or, without
//! that setting, installed packages and build output.

use std::sync::OnceLock;

use anyhow::Result;
use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::model::RelPath;
use crate::repo::{Config, Tracked, Worktree};

/// Folders that hold other people's code, or ours.
const INSTALLED_FOLDERS: &[&str] = &[".agentcov", ".next", ".venv", "node_modules", "vendor"];
/// Names of folders that tools write to. People also give these names to folders of source code.
const OUTPUT_FOLDERS: &[&str] = &["build", "coverage", "dist"];
const LOCK_FILES: &[&str] = &[
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "poetry.lock",
    "uv.lock",
    "Cargo.lock",
    "Gemfile.lock",
];

/// What one version of the settings leaves out.
pub(super) struct Exclusions<'a> {
    worktree: &'a Worktree,
    patterns: Patterns,
    uses_defaults: bool,
    /// Read only when a path needs it.
    tracked: OnceLock<Option<Tracked>>,
}

impl<'a> Exclusions<'a> {
    pub fn new(worktree: &'a Worktree) -> Result<Self> {
        Self::with_settings(worktree, &worktree.config)
    }

    pub fn with_settings(worktree: &'a Worktree, config: &Config) -> Result<Self> {
        let mut patterns: Vec<&str> = config.exclude.iter().flatten().map(String::as_str).collect();
        if !config.include_lockfiles {
            patterns.extend(LOCK_FILES);
        }
        Ok(Self {
            worktree,
            patterns: Patterns::new(&patterns)?,
            uses_defaults: config.exclude.is_none(),
            tracked: OnceLock::new(),
        })
    }

    /// Whether `path` is left out of the whole project's coverage.
    pub fn cover(&self, path: &RelPath) -> bool {
        self.cover_with_defaults(path, |folder| {
            let is_output = || {
                let is_nested = folder.as_str().contains('/');
                !is_nested || self.tracked().is_some_and(|tracked| !tracked.holds(folder))
            };
            INSTALLED_FOLDERS.contains(&folder.name())
                || OUTPUT_FOLDERS.contains(&folder.name()) && is_output()
        })
    }

    /// Whether a change to `path` is left out of a diff's coverage. A gate depends on this, so a
    /// folder's name alone never hides a file that is part of the branch.
    pub fn cover_change(&self, path: &RelPath) -> bool {
        self.cover_with_defaults(path, |folder| {
            INSTALLED_FOLDERS.contains(&folder.name()) && !self.is_tracked(folder)
        })
    }

    pub fn is_tracked(&self, path: &RelPath) -> bool {
        self.tracked().is_some_and(|tracked| tracked.holds(path))
    }

    pub fn tracked(&self) -> Option<&Tracked> {
        self.tracked.get_or_init(|| Tracked::of(self.worktree)).as_ref()
    }

    fn cover_with_defaults(&self, path: &RelPath, is_default_folder: impl Fn(&RelPath) -> bool) -> bool {
        let mut folders = std::iter::successors(path.parent(), RelPath::parent);
        self.patterns.matches(path) || self.uses_defaults && folders.any(|folder| is_default_folder(&folder))
    }
}

/// The patterns of the `exclude` setting. `docs/reference/settings.md` gives their forms.
pub(super) struct Patterns {
    paths: GlobSet,
    names: GlobSet,
}

impl Patterns {
    pub fn new(patterns: &[&str]) -> Result<Self> {
        let (mut paths, mut names) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for pattern in patterns {
            let pattern = pattern.trim().trim_start_matches("./");
            let body = pattern.trim_matches('/');
            if body.is_empty() {
                continue;
            }
            // Text that is not a valid glob, such as `a[`, stands for itself.
            let is_glob = body.contains(['*', '?', '[']) && Glob::new(body).is_ok();
            let body = if Glob::new(body).is_ok() { body.to_owned() } else { globset::escape(body) };
            let names_a_folder = pattern.ends_with('/');
            let is_anchored = pattern.starts_with('/') || body.contains('/') && !names_a_folder && !is_glob;
            let path = if is_anchored { body.clone() } else { format!("**/{body}") };
            // `*.js` is about files: it must not hide a folder called `next.js`.
            if names_a_folder || !is_glob {
                paths.add(Glob::new(&format!("{path}/*"))?);
            }
            if !pattern.contains('/') {
                names.add(Glob::new(&body)?);
            } else if !names_a_folder {
                paths.add(Glob::new(&path)?);
            }
        }
        Ok(Self { paths: paths.build()?, names: names.build()? })
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        self.paths.is_match(path.as_str()) || self.names.is_match(path.name())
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
            ("docs", "web/docs/deep/a.md", "docs.py"),
            ("docs", "web/docs", "old-docs/a.md"),
            ("/docs", "docs/a.md", "web/docs/a.md"),
            ("./src/gen", "src/gen/a.py", "src/general.py"),
        ] {
            let patterns = Patterns::new(&[pattern]).unwrap();
            let verdicts = [covered, spared].map(|path| patterns.matches(&RelPath::new(path).unwrap()));
            assert_eq!(verdicts, [true, false], "{pattern}");
        }
    }
}
