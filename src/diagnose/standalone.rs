//! What `commit-delta` and `git bayesect` share. They need no recorded session, so their snapshots
//! are kept in a temporary store and nothing is left in the project.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::model::{RelPath, TreeId, hinted, path};
use crate::repo::{Git, Programs, Worktree};
use crate::runner::{Cancel, Setup, SetupMode, SetupOptions, TestCommand};
use crate::snapshot::{Capture, MAX_FILE_BYTES, SnapshotStore, WorkingCopy};

/// A project under git, and the folder in it that the user is in.
pub struct Checkout {
    pub worktree: Worktree,
    pub repository: Git,
    pub cwd: RelPath,
}

/// How to run the user's test.
#[derive(Clone, Debug)]
pub struct Testing {
    pub command: TestCommand,
    pub jobs: usize,
    pub launcher: Option<String>,
    pub setup: SetupOptions,
    pub sandbox_dir: Option<PathBuf>,
    pub cancel: Cancel,
}

impl Checkout {
    pub fn open(start: &Path) -> Result<Self> {
        let mut worktree = Worktree::discover(start)?;
        // The cap keeps a lasting store small. Here it would only hide a culprit.
        worktree.config.max_new_file_bytes = MAX_FILE_BYTES;
        let repository = Git::open(&worktree)?.ok_or_else(|| {
            hinted(format!("{} is not a git repository", worktree.root.display()), "run it inside one")
        })?;
        let repository = repository.with_programs(Programs::Required);
        let cwd = worktree.relative(&start.canonicalize()?).unwrap_or_default();
        Ok(Self { worktree, repository, cwd })
    }

    pub fn commit(&self, revision: &str) -> Result<ObjectId> {
        let unknown = || hinted(format!("`{revision}` is not a commit"), "`git log --oneline` lists them");
        self.repository.commit(revision).ok_or_else(unknown)
    }

    pub(super) fn setup(&self, testing: &Testing) -> Result<Setup> {
        let mut setup = Setup::new(&self.worktree, testing.command.clone(), testing.sandbox_dir.as_deref())?;
        (setup.cwd, setup.jobs, setup.cancel) = (self.cwd.clone(), testing.jobs, testing.cancel.clone());
        setup.launcher = testing.launcher.clone();
        setup.mode = SetupMode::new(&testing.setup, &self.worktree.config, &self.cwd)?;
        Ok(setup)
    }
}

/// A snapshot store in a temporary folder, which holds the user's files as they are now.
pub(super) struct Scratch<'a> {
    checkout: &'a Checkout,
    pub snapshots: SnapshotStore,
    pub present: Capture,
    _folder: tempfile::TempDir,
}

impl<'a> Scratch<'a> {
    pub fn new(checkout: &'a Checkout, program: &str) -> Result<Self> {
        let (prefix, private) = (format!("{program}-"), crate::sys::os::permissions(0o700));
        let folder = tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        let snapshots = SnapshotStore::open(folder.path())?;
        let present = WorkingCopy::new(&snapshots, &checkout.worktree).lock()?.capture()?;
        Ok(Self { checkout, snapshots, present, _folder: folder })
    }

    pub fn tree_of(&self, commit: ObjectId) -> Result<TreeId> {
        let Checkout { worktree, repository, .. } = self.checkout;
        self.snapshots.import_commit(worktree, repository, commit, self.present.tree)
    }
}

/// Each pattern is a path, a folder, a file's name, or a glob that fits the end of a path.
pub(super) struct PathPatterns(GlobSet);

impl PathPatterns {
    /// A path may be given from the project's root, from the user's folder, or in full.
    pub fn new(patterns: &[String], checkout: &Checkout) -> Result<Self> {
        let root = checkout.worktree.root.to_string_lossy();
        let mut set = GlobSetBuilder::new();
        for given in patterns {
            let from_here = path::join(&path::join(&root, checkout.cwd.as_str()), given);
            let from_root = path::join("", given);
            let mut globs = vec![format!("**/{from_root}"), format!("{from_root}/**")];
            let exact =
                [path::below(&from_here, &root), Some(from_root.as_str()).filter(|path| !path.is_empty())];
            for exact in exact.into_iter().flatten().map(globset::escape) {
                globs.extend([if exact.is_empty() { "**".into() } else { format!("{exact}/**") }, exact]);
            }
            for glob in globs {
                // What is no glob, such as `a[.txt`, may still be a name.
                if let Ok(glob) = GlobBuilder::new(&glob).literal_separator(true).build() {
                    set.add(glob);
                }
            }
        }
        Ok(Self(set.build()?))
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
    }
}
