//! Finds the folder at which a session's paths fit the project's files, for a session that did not run
//! in any of the repository's worktrees.

use std::collections::BTreeSet;

use anyhow::Result;
use gix::objs::Kind;
use rustc_hash::FxHashSet;

use crate::ingest::paths::PathMapper;
use crate::model::{Action, Before, Call, RelPath, TreeId, path};
use crate::repo::Git;
use crate::shell;
use crate::snapshot::SnapshotStore;

/// How many of a session's calls are asked where its project lay.
const CALLS_SAMPLED: usize = 400;
const WORDS_SAMPLED: usize = 64;
/// How many of the folders that they name are tried as the project's.
const FOLDERS_TRIED: usize = 60;
/// Smaller files are the same in many projects.
const MIN_DISTINCTIVE_BYTES: usize = 200;

/// The paths that some calls name.
pub(super) struct NamedPaths {
    /// Where the calls began. Empty when that is not known.
    cwd: String,
    /// Files that tools were given.
    files: BTreeSet<String>,
    /// Words of commands, and the files of failed calls. Any of them may be a file.
    words: BTreeSet<String>,
}

impl NamedPaths {
    pub fn of<'c>(cwd: &str, calls: impl Iterator<Item = &'c Call>) -> Self {
        let cwd = if path::is_within_limits(cwd) { cwd } else { "" };
        let (mut files, mut words) = (BTreeSet::new(), BTreeSet::new());
        for call in calls.take(CALLS_SAMPLED) {
            let cwd = path::join(cwd, &call.cwd);
            let named = if call.failed { &mut words } else { &mut files };
            match &call.action {
                Action::Read { paths, .. } => named.extend(paths.iter().map(|given| path::join(&cwd, given))),
                Action::Edit(edits) => named.extend(edits.iter().map(|edit| path::join(&cwd, &edit.path))),
                Action::Shell { command } => {
                    words.extend(
                        shell::mentions(command, &cwd).iter().take(WORDS_SAMPLED).map(shell::Mention::path),
                    );
                }
                Action::Search { .. } | Action::Inert | Action::Opaque => {}
            }
        }
        files.retain(|file| path::is_within_limits(file));
        words.retain(|word| !files.contains(word) && path::is_within_limits(word));
        Self { cwd: cwd.into(), files, words }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.words.is_empty()
    }

    /// Whether at most half of the files are given by absolute paths that lead somewhere else.
    pub fn may_be_in(&self, here: &PathMapper) -> bool {
        let elsewhere =
            self.files.iter().filter(|file| path::is_absolute(file) && here.locate(file).is_none());
        elsewhere.count() * 2 <= self.files.len()
    }

    /// The folder under which most of the paths are files of `tree`. `here` is tried first.
    pub fn best_root(&self, here: &str, snapshots: &SnapshotStore, tree: TreeId) -> Result<Option<String>> {
        let inside = path::join(&self.cwd, "_");
        let mut roots: Vec<&str> = [here].into_iter().chain(path::ancestors(&inside)).collect();
        let (start, near) = (roots.get(1).copied().unwrap_or("/"), roots.len());
        roots.extend(folders_below(start, self.files.iter().chain(&self.words)));
        // An agent may work on a project by absolute paths, from anywhere.
        roots.extend(folders_below("/", self.files.iter().filter(|file| path::below(file, start).is_none())));
        let mut best = (0, None);
        for (index, root) in roots.into_iter().enumerate() {
            let (mut found, mut missing) = (0, 0);
            let named =
                self.files.iter().map(|file| (file, true)).chain(self.words.iter().map(|word| (word, false)));
            for (named, is_file) in named {
                let file = path::below(&path::join(root, named), root).and_then(RelPath::new);
                match file.map(|file| snapshots.entry(tree, &file)).transpose()? {
                    Some(Some(_)) => found += 1,
                    Some(None) if is_file => missing += 1,
                    // Away from the starting folder, a project must account for most of the session's files.
                    None if is_file && index >= near => missing += 1,
                    _ => {}
                }
            }
            // Every project has a README, so a stray match is not enough.
            if found > best.0 && found * 2 >= missing {
                best = (found, Some(root.to_owned()));
            }
        }
        Ok(best.1)
    }
}

/// The folders that `paths` lead through below `start`, shallowest first. A project may lie in one, as
/// it does in a container's `/workspace`.
fn folders_below<'p>(start: &str, paths: impl Iterator<Item = &'p String>) -> impl Iterator<Item = &'p str> {
    let is_below =
        |folder: &&str| path::is_absolute(folder) && (start == "/" || path::below(folder, start).is_some());
    let folders = paths.flat_map(|named| path::ancestors(named)).filter(is_below);
    let by_depth: BTreeSet<_> = folders.map(|folder| (folder.matches('/').count(), folder)).collect();
    by_depth.into_iter().map(|(_, folder)| folder).take(FOLDERS_TRIED)
}

/// Whether the repository holds most of the edited files exactly as the session first found them.
pub(super) fn edited_our_files(git: &Git, calls: &[&Call]) -> bool {
    let edits =
        calls.iter().flat_map(|call| if let Action::Edit(edits) = &call.action { &edits[..] } else { &[] });
    let (mut seen, mut ours, mut others) = (FxHashSet::default(), 0, 0);
    for edit in edits.filter(|edit| seen.insert(&edit.path)) {
        if let Before::Text(text) = &edit.before
            && text.len() >= MIN_DISTINCTIVE_BYTES
        {
            let blob = gix::objs::compute_hash(git.0.object_hash(), Kind::Blob, text.as_bytes());
            *if blob.is_ok_and(|blob| git.0.has_object(blob)) { &mut ours } else { &mut others } += 1;
        }
    }
    ours > others
}
