//! What the real project holds besides its snapshot: ignored dependencies, caches, settings and data.
//! These join every state in a sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustc_hash::{FxHashSet, FxHasher};

use super::mirror::{Rewrite, is_other_work_tree};
use crate::model::RelPath;
use crate::sys::os;

/// A folder of data with more entries than this is checked once a search, not before every run.
const MOST_CHECKED_EACH_RUN: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Installed packages. Made equal to the real ones at the start of each search.
    Dependencies,
    /// A folder that its tool can make again, such as Cargo's `target`. Copied once.
    Cache,
    /// Build output. The sandbox keeps its own until the real one changes.
    Built,
    /// Anything else, such as `.env`. Put back when a run changes it.
    Data,
}

impl Kind {
    /// `inside` is the path below the project's root, and `path` the same on disk.
    pub fn of(inside: &Path, path: &Path) -> Self {
        const INSTALLED: [&str; 8] =
            ["node_modules", "vendor", ".tox", ".nox", ".pixi", ".yarn", "deps", "Pods"];
        const OUTPUT: [&str; 14] = [
            "__pycache__",
            "target",
            "build",
            "_build",
            ".build",
            "dist",
            "out",
            "obj",
            ".gradle",
            ".next",
            ".turbo",
            ".cache",
            ".zig-cache",
            "dist-newstyle",
        ];
        const OBJECTS: [&str; 6] = ["o", "a", "lo", "d", "class", "rlib"];
        let is_one_of =
            |names: &[&str], name: Option<&OsStr>| names.iter().any(|&known| name == Some(known.as_ref()));
        let holds = |names: &[&str]| names.iter().any(|name| path.join(name).exists());
        if is_one_of(&INSTALLED, inside.file_name()) || holds(&["pyvenv.cfg", "conda-meta"]) {
            Self::Dependencies
        } else if holds(&["CACHEDIR.TAG", ".rustc_info.json"]) {
            Self::Cache
        } else if is_one_of(&OUTPUT, inside.file_name()) && path.is_dir()
            || is_one_of(&OBJECTS, inside.extension()) && path.is_file()
            || holds(&["CMakeCache.txt", "build.ninja"])
        {
            Self::Built
        } else {
            Self::Data
        }
    }

    pub fn rewrite(self) -> Rewrite {
        match self {
            Self::Dependencies => Rewrite::Launchers,
            Self::Cache => Rewrite::Nothing,
            Self::Built | Self::Data => Rewrite::Text,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct IgnoredEntry {
    pub kind: Kind,
    /// Changes whenever the real one does. Not kept for dependencies and caches.
    pub version: u64,
    pub checked_each_run: bool,
}

/// What is in the real project and not in its present state, by path below the root.
#[derive(Debug, Default)]
pub(super) struct IgnoredFiles {
    pub entries: BTreeMap<PathBuf, IgnoredEntry>,
    /// The folders that have a `.git`.
    pub repositories: Vec<RelPath>,
}

impl IgnoredFiles {
    /// Lists only the folders that hold `files`, so no ignore rule is needed: the rest is ignored.
    pub fn survey(root: &Path, files: &[RelPath], store: &Path) -> Self {
        let mut folders = BTreeSet::from([RelPath::root()]);
        for file in files {
            let mut above = file.parent();
            while let Some(folder) = above.filter(|folder| !folders.contains(folder)) {
                above = folder.parent();
                folders.insert(folder);
            }
        }
        let known: FxHashSet<&str> = files.iter().chain(&folders).map(RelPath::as_str).collect();
        let mut ignored = Self::default();
        for folder in &folders {
            for entry in folder.on_disk(root).read_dir().into_iter().flatten().flatten() {
                let name = entry.file_name();
                let inside = Path::new(folder.as_str()).join(&name);
                if name == ".git" {
                    ignored.repositories.push(folder.clone());
                } else if !inside.to_str().is_some_and(|path| known.contains(path)) {
                    ignored.add(inside, &entry.path(), store);
                }
            }
        }
        ignored
    }

    fn add(&mut self, inside: PathBuf, path: &Path, store: &Path) {
        // Real bytecode could pass for that of another state's source.
        if inside.ends_with("__pycache__") || inside.ends_with(".agentcov") || path == store {
            return;
        }
        if store.starts_with(path) {
            for entry in path.read_dir().into_iter().flatten().flatten() {
                self.add(inside.join(entry.file_name()), &entry.path(), store);
            }
            return;
        }
        let kind = Kind::of(&inside, path);
        // Through a link, the sandbox would build into the folder that the real project uses.
        if path.is_symlink() && matches!(kind, Kind::Cache | Kind::Built) {
            return;
        }
        let (mut version, mut count) = (0u64, 0);
        if matches!(kind, Kind::Built | Kind::Data) {
            let walk = walkdir::WalkDir::new(path).follow_root_links(false);
            let ours =
                |entry: &walkdir::DirEntry| !entry.file_type().is_dir() || !is_other_work_tree(entry.path());
            for found in
                walk.into_iter().filter_entry(ours).flatten().filter_map(|entry| entry.metadata().ok())
            {
                let mut hasher = FxHasher::default();
                (os::file_id(&found), found.len(), os::changed_at(&found).0).hash(&mut hasher);
                version = version.wrapping_add(hasher.finish());
                count += 1;
            }
        }
        let checked_each_run = kind == Kind::Data && count <= MOST_CHECKED_EACH_RUN;
        self.entries.insert(inside, IgnoredEntry { kind, version, checked_each_run });
    }

    /// The same entries, at the paths that `spell` gives.
    pub fn respelled(&self, spell: impl Fn(&RelPath) -> Result<RelPath>) -> Result<Self> {
        let entry = |(inside, extra): (&PathBuf, &IgnoredEntry)| {
            let spelled = inside.to_str().and_then(RelPath::new).map(|path| spell(&path)).transpose()?;
            Ok((spelled.map_or_else(|| inside.clone(), |path| path.as_str().into()), extra.clone()))
        };
        Ok(Self {
            entries: self.entries.iter().map(entry).collect::<Result<_>>()?,
            repositories: self.repositories.iter().map(&spell).collect::<Result<_>>()?,
        })
    }

    /// The entry that is `path` or holds it.
    pub fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|above| self.entries.contains_key(*above))
    }

    /// Whether `folder` is an entry or holds one.
    pub fn any_within(&self, folder: &Path) -> bool {
        self.entries.range(folder.to_owned()..).next().is_some_and(|(path, _)| path.starts_with(folder))
    }
}
