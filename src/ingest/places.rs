//! Maps the paths of a session, which may have run in another folder or on another machine, onto
//! the project.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::model::{Action, Call, RelPath, TreeId, path};
use crate::repo::Worktree;
use crate::snapshot::SnapshotStore;
use crate::sys::names::Folding;

/// How many of a session's calls are asked where its project lay.
const CALLS_SAMPLED: usize = 400;
/// How many of the folders that they name are tried as the project's.
const FOLDERS_TRIED: usize = 60;

pub(super) struct Places<'a> {
    worktree: &'a Worktree,
    /// The project's folder, as the session knew it.
    pub root: String,
    /// Which spellings of a name its disk took for one.
    pub folding: Folding,
}

impl<'a> Places<'a> {
    /// For a session that ran in the project itself.
    pub fn here(worktree: &'a Worktree) -> Self {
        Self::at(worktree, worktree.root.to_string_lossy().into_owned())
    }

    pub fn at(worktree: &'a Worktree, root: String) -> Self {
        let folding = if worktree.root == Path::new(&root) {
            Folding::at(&worktree.root)
        } else {
            Folding::usual_at(&root)
        };
        Self { worktree, root, folding }
    }

    /// Finds the folder that makes a session's paths fit the files of `present`. `None` when no
    /// folder does.
    pub fn fit<'c>(
        worktree: &'a Worktree,
        snapshots: &SnapshotStore,
        present: Option<TreeId>,
        cwd: &str,
        calls: impl Iterator<Item = &'c Call>,
    ) -> Result<Option<Self>> {
        let here = Self::here(worktree);
        let cwd = if path::is_within_limits(cwd) { cwd } else { "" };
        if path::is_absolute(cwd) && worktree.owns_folder(Path::new(cwd)) {
            return Ok(Some(here));
        }
        let (files, words) = named_paths(cwd, calls.take(CALLS_SAMPLED));
        let is_placed = path::is_absolute(cwd);
        if is_placed && files.is_empty() && words.is_empty() {
            return Ok(Some(Self::at(worktree, path::join(cwd, "."))));
        }
        // A session that does not say where it ran is from here, unless its paths lead elsewhere.
        let is_foreign = |file: &&String| path::is_absolute(file) && here.locate(file).is_none();
        let may_be_here = !is_placed && files.iter().filter(is_foreign).count() * 2 <= files.len();
        let Some(present) = present else { return Ok(may_be_here.then_some(here)) };
        let inside = path::join(cwd, "_");
        let mut folders: Vec<&str> = path::ancestors(&inside).collect();
        let (start, above) = (folders.first().copied().unwrap_or("/"), folders.len());
        folders.extend(folders_below(start, files.iter().chain(&words)));
        // An agent may work on a project by absolute paths, from anywhere.
        folders.extend(folders_below("/", files.iter().filter(|file| path::below(file, start).is_none())));
        let mut best = (0, None);
        let candidates =
            [here].into_iter().chain(folders.into_iter().map(|folder| Self::at(worktree, folder.to_owned())));
        for (index, places) in candidates.enumerate() {
            let (mut found, mut missing) = (0, 0);
            for (named, is_file) in
                files.iter().map(|file| (file, true)).chain(words.iter().map(|word| (word, false)))
            {
                let named = path::join(&places.root, named);
                match places.below_root(&named).map(|file| snapshots.entry(present, &file)).transpose()? {
                    Some(Some(_)) => found += 1,
                    Some(None) if is_file => missing += 1,
                    // Away from the starting folder, a project must account for most of the session's files.
                    None if is_file && index > above => missing += 1,
                    _ => {}
                }
            }
            // Every project has a README, so a stray match is not enough.
            if found > best.0 && found * 2 >= missing {
                best = (found, Some(places));
            }
        }
        Ok(best.1.or_else(|| may_be_here.then(|| Self::here(worktree))))
    }

    /// Where a path made by `model::path::join` lies in the project.
    pub fn locate(&self, path: &str) -> Option<RelPath> {
        let is_here = self.worktree.root == Path::new(&self.root);
        let Some(in_home) = path.strip_prefix('~') else {
            let through_links = || self.worktree.locate(Path::new(path));
            return self
                .below_root(path)
                .or_else(|| (is_here && path.starts_with('/')).then(through_links)?);
        };
        let home = if is_here {
            std::env::home_dir()?.to_str()?.to_owned()
        } else {
            let names: Vec<_> = self.root.split('/').collect();
            names.get(..if matches!(*names.get(1)?, "home" | "Users") { 3 } else { 2 })?.join("/")
        };
        self.locate(&path::join("/", &(home + in_home)))
    }

    fn below_root(&self, path: &str) -> Option<RelPath> {
        RelPath::new(path::below(path, &self.root).filter(|below| path::is_within_limits(below))?)
    }

    /// A path as a person in the project would write it.
    pub fn shorten(&self, cwd: &str, path: &str) -> String {
        match self.locate(&path::join(cwd, path)) {
            Some(inside) if inside.is_root() => ".".into(),
            Some(inside) => inside.to_string(),
            None => path.into(),
        }
    }
}

/// The folders that `paths` lead through below `start`, shallowest first. A project may lie in one,
/// as it does in a container's `/workspace`.
fn folders_below<'p>(start: &str, paths: impl Iterator<Item = &'p String>) -> impl Iterator<Item = &'p str> {
    let is_below =
        |folder: &&str| path::is_absolute(folder) && (start == "/" || path::below(folder, start).is_some());
    let folders = paths.flat_map(|named| path::ancestors(named)).filter(is_below);
    let by_depth: BTreeSet<_> = folders.map(|folder| (folder.matches('/').count(), folder)).collect();
    by_depth.into_iter().map(|(_, folder)| folder).take(FOLDERS_TRIED)
}

/// The files that tools were given, and the words of commands, any of which may be a file.
fn named_paths<'c>(cwd: &str, calls: impl Iterator<Item = &'c Call>) -> (BTreeSet<String>, BTreeSet<String>) {
    let (mut files, mut words) = (BTreeSet::new(), BTreeSet::new());
    for call in calls {
        let whole = |given: &str| path::join(&path::join(cwd, &call.cwd), given);
        // A failed call may have named a file that never was.
        let named = if call.failed { &mut words } else { &mut files };
        match &call.action {
            Action::Read { paths, .. } => named.extend(paths.iter().map(|given| whole(given))),
            Action::Edit(edits) => named.extend(edits.iter().map(|edit| whole(&edit.path))),
            Action::Shell { command } => {
                words.extend(
                    command
                        .split(|c: char| c.is_whitespace() || "'\";|&<>()".contains(c))
                        .take(64)
                        .map(whole),
                );
            }
            Action::Search { .. } | Action::Inert | Action::Opaque => {}
        }
    }
    files.retain(|file| path::is_within_limits(file));
    words.retain(|word| !files.contains(word) && path::is_within_limits(word));
    (files, words)
}
