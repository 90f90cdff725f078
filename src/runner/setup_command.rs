//! The command that prepares a sandbox for a state: the user's `--setup`, or the default install.
//!
//! This file decides what to run and when. It runs nothing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::model::dependencies::{LOCK_FILES, LockFile};
use crate::model::{BlobId, RelPath, TreeId, hinted};
use crate::repo::Config;
use crate::snapshot::SnapshotStore;

/// Other files that say what is installed, besides lock files and their manifests.
const OTHER_MANIFESTS: [&str; 7] = [
    "requirements*.txt",
    "requirements/*.txt",
    "constraints*.txt",
    "setup.py",
    "setup.cfg",
    "environment.yml",
    ".npmrc",
];

/// What the user asked for on the command line.
#[derive(Clone, Debug, Default)]
pub struct SetupOptions {
    /// Shell text.
    pub command: Option<String>,
    /// Globs. They replace the manifests and lock files as the command's inputs.
    pub inputs: Vec<String>,
    pub is_disabled: bool,
}

#[derive(Clone, Debug)]
pub enum SetupMode {
    Off,
    /// Nothing runs until a failure may be due to today's dependencies. Then it becomes `Installing`.
    MayInstall,
    /// Each state gets the dependencies in its own lock files.
    Installing,
    Command(SetupCommand),
}

#[derive(Clone, Debug)]
pub struct SetupCommand {
    pub(super) script: Script,
    inputs: GlobSet,
}

/// Shell text, and the folder that it starts in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Script {
    pub text: String,
    pub folder: RelPath,
}

impl SetupMode {
    /// A command from the command line starts in `cwd`, like the test. The setting starts at the root.
    pub fn new(options: &SetupOptions, config: &Config, cwd: &RelPath) -> Result<Self> {
        let script = match (&options.command, &config.setup) {
            _ if options.is_disabled => return Ok(Self::Off),
            (Some(text), _) => Script { text: text.clone(), folder: cwd.clone() },
            (None, Some(text)) => Script { text: text.clone(), folder: RelPath::root() },
            (None, None) if options.inputs.is_empty() => return Ok(Self::MayInstall),
            (None, None) => {
                return Err(hinted("--setup-input needs a setup command", "give one with --setup"));
            }
        };
        let mut patterns: Vec<&str> = options.inputs.iter().map(String::as_str).collect();
        if patterns.is_empty() && options.command.is_none() {
            patterns.extend(config.setup_inputs.iter().map(String::as_str));
        }
        if patterns.is_empty() {
            let locked = LOCK_FILES.iter().flat_map(|lock| lock.manifests.iter().copied().chain([lock.name]));
            patterns.extend(locked.chain(OTHER_MANIFESTS));
        }
        Ok(Self::Command(SetupCommand { script, inputs: globs(&patterns)? }))
    }

    /// Whether anything but the test may run.
    pub(super) fn is_active(&self) -> bool {
        matches!(self, Self::Installing | Self::Command(_))
    }
}

/// Each pattern matches the end of a file's path, or of the path of a folder above it.
fn globs(patterns: &[&str]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for given in patterns {
        let pattern = given.trim_start_matches("./").trim_matches('/');
        let pattern = if pattern.is_empty() || pattern == "." { "*" } else { pattern };
        for glob in [format!("**/{pattern}"), format!("**/{pattern}/**")] {
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            set.add(glob.map_err(|error| {
                hinted(
                    format!("the setup input `{given}` is not a glob: {}", error.kind()),
                    "write it like `proto/*.proto`",
                )
            })?);
        }
    }
    Ok(set.build()?)
}

impl SetupCommand {
    /// Whether it must run for `tree`, in a sandbox that it last prepared for `prepared`.
    pub(super) fn is_due(
        &self,
        snapshots: &SnapshotStore,
        prepared: Option<TreeId>,
        tree: TreeId,
    ) -> Result<bool> {
        let Some(prepared) = prepared else { return Ok(true) };
        Ok(snapshots.diff(prepared, tree)?.iter().any(|change| self.inputs.is_match(change.path.as_str())))
    }
}

/// The version of each lock file that one sandbox has installed, where that is no longer the user's.
/// `None` is a version that is not known, as after a failed install.
#[derive(Default)]
pub(super) struct Installed(BTreeMap<RelPath, Option<BlobId>>);

impl Installed {
    /// The lock files of `tree` that differ from what is installed. `present` is the user's state.
    pub fn outdated(
        &self,
        snapshots: &SnapshotStore,
        present: TreeId,
        tree: TreeId,
    ) -> Result<Vec<(RelPath, BlobId)>> {
        let changed = snapshots.diff(present, tree)?.into_iter().map(|change| change.path);
        let changed = changed.filter(|path| LockFile::of(path).is_some());
        let mut outdated = Vec::new();
        for path in BTreeSet::from_iter(changed.chain(self.0.keys().cloned())) {
            if let Some(entry) = snapshots.entry(tree, &path)?
                && self.0.get(&path) != Some(&Some(entry.blob))
            {
                outdated.push((path, entry.blob));
            }
        }
        Ok(outdated)
    }

    pub fn set(&mut self, lock_file: &RelPath, version: Option<BlobId>) {
        // Two package managers with one manifest install into the same folder.
        let manifest = LockFile::of(lock_file).map(|lock| lock.manifests[0]);
        let rivals = LOCK_FILES.iter().filter(|lock| Some(lock.manifests[0]) == manifest);
        let folder = lock_file.parent().unwrap_or_default();
        self.0.extend(rivals.filter_map(|lock| Some((folder.join(lock.name)?, None))));
        self.0.insert(lock_file.clone(), version);
    }
}
