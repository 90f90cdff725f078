//! All the worktrees of a repository, past and present, and which of them a path lies in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git_dirs::GitDirs;
use super::identity;
use super::repository::{Repository, WORKTREES};
use super::root::is_marked;
use super::worktree::{ROOTS_FILE, Worktree};
use crate::model::{RelPath, WorktreeId, path};
use crate::sys::folder::if_present;
use crate::sys::os;

/// Where Claude Code makes worktrees, inside the one that it was started in.
const AGENT_WORKTREES: &str = ".claude/worktrees/";

impl Repository {
    /// The main worktree first, then each linked one that git lists, then those that were recorded
    /// and have been removed.
    pub fn worktrees(&self) -> Result<Vec<Worktree>> {
        let mut worktrees = self.existing_worktrees()?;
        for (id, mut roots) in self.recorded_roots()? {
            if !id.is_main() && !worktrees.iter().any(|worktree| worktree.id == id) {
                worktrees.extend(roots.pop().map(|root| self.at_or_removed(id, root)));
            }
        }
        Ok(worktrees)
    }

    pub fn worktree(&self, id: &WorktreeId) -> Result<Option<Worktree>> {
        Ok(self.worktrees()?.into_iter().find(|worktree| worktree.id == *id))
    }

    /// The worktree whose top folder is or was `root`, for a caller who knows that it was one.
    pub fn worktree_at(&self, root: &Path) -> Worktree {
        self.existing_at(root)
            .unwrap_or_else(|| Worktree::removed(self, identity::derive(&self.root, root), root.into()))
    }

    pub fn worktree_map(&self) -> Result<WorktreeMap> {
        let mut roots = BTreeMap::new();
        for (id, former) in self.recorded_roots()? {
            // The store may have been copied with the project, or another project have taken its place.
            let former = former.into_iter().filter(|root| !self.is_another_project(root));
            roots.extend(former.map(|root| (root, id.clone())));
        }
        roots.extend(self.existing_worktrees()?.into_iter().map(|worktree| (worktree.root, worktree.id)));
        let as_text = |(root, id): (PathBuf, _)| (root.to_string_lossy().into_owned(), id);
        Ok(WorktreeMap { roots: roots.into_iter().map(as_text).collect() })
    }

    /// The worktrees that are on disk now.
    pub fn existing_worktrees(&self) -> Result<Vec<Worktree>> {
        let mut worktrees = Vec::new();
        if !self.is_bare {
            worktrees.push(Worktree::load_leniently(self.root.clone()));
        }
        worktrees.extend(self.linked_worktrees()?);
        Ok(worktrees)
    }

    /// The linked worktrees that git lists, and that are on disk now.
    pub fn linked_worktrees(&self) -> Result<Vec<Worktree>> {
        let Some(common) = self.git_dir() else { return Ok(Vec::new()) };
        let linked = GitDirs::linked_to(common).context("cannot list the repository's worktrees")?;
        Ok(linked.into_iter().filter_map(|(top, _)| self.existing_at(&top)).collect())
    }

    fn existing_at(&self, root: &Path) -> Option<Worktree> {
        let worktree = Worktree::load_leniently(root.into());
        (worktree.repository.root == self.root).then_some(worktree)
    }

    /// Git does not list a worktree that was moved by hand, though it still works.
    fn at_or_removed(&self, id: WorktreeId, root: PathBuf) -> Worktree {
        let existing = self.existing_at(&root).filter(|existing| existing.id == id);
        existing.unwrap_or_else(|| Worktree::removed(self, id, root))
    }

    fn is_another_project(&self, root: &Path) -> bool {
        (GitDirs::at(root).is_some() || is_marked(root)) && self.existing_at(root).is_none()
    }

    /// For each worktree in the store, the folders that it has had, oldest first.
    fn recorded_roots(&self) -> Result<BTreeMap<WorktreeId, Vec<PathBuf>>> {
        let read = || -> Result<_> {
            let mut recorded = BTreeMap::new();
            let Some(store) = self.open_store()? else { return Ok(recorded) };
            let Some(folder) = if_present(store.folder(WORKTREES))? else { return Ok(recorded) };
            for id in folder.entries()?.iter().filter_map(|(name, _)| WorktreeId::new(name.to_str()?)) {
                let listed = folder.read(Path::new(id.as_str()).join(ROOTS_FILE))?;
                recorded.insert(id, listed.as_deref().map(parse_roots).unwrap_or_default());
            }
            Ok(recorded)
        };
        read().with_context(|| format!("cannot list the worktrees in {}", self.store_dir().display()))
    }
}

pub(super) fn parse_roots(file: &[u8]) -> Vec<PathBuf> {
    file.split(|&byte| byte == 0)
        .filter(|root| !root.is_empty())
        .map(|root| os::path_of(root).into())
        .collect()
}

/// Maps absolute paths, as `model::path::join` spells them, to worktrees. It knows the folders that
/// they have now and those that they had before, and does no I/O.
#[derive(Clone, Debug, Default)]
pub struct WorktreeMap {
    roots: Vec<(String, WorktreeId)>,
}

impl WorktreeMap {
    /// The innermost worktree that holds `path`, and the top folder that it has in that path.
    pub fn root_of<'p>(&self, path: &'p str) -> Option<(WorktreeId, &'p str)> {
        let (root, id) = self.innermost(path, |_| true)?;
        let rest = path::below(path, root)?;
        // An agent's own worktree may have come and gone without any hook firing in it.
        let name = rest.strip_prefix(AGENT_WORKTREES).and_then(|rest| rest.split('/').next());
        match name {
            Some(name) if !name.is_empty() => {
                let top = &path[..path.len() - rest.len() + AGENT_WORKTREES.len() + name.len()];
                Some((self.derive(top), top))
            }
            _ => Some((id.clone(), &path[..root.len()])),
        }
    }

    /// The innermost worktree that holds `path`, and where in it the path lies.
    pub fn locate(&self, path: &str) -> Option<(WorktreeId, RelPath)> {
        let (id, root) = self.root_of(path)?;
        Some((id, RelPath::new(path::below(path, root)?)?))
    }

    /// Adds a folder that is known to have been a worktree, unless the map has it. Gives its id.
    pub fn add(&mut self, root: &str) -> WorktreeId {
        if let Some((_, id)) = self.roots.iter().find(|(known, _)| known == root) {
            return id.clone();
        }
        let id = self.derive(root);
        self.roots.push((root.into(), id.clone()));
        id
    }

    /// Every folder that is or was the top of a worktree.
    pub fn roots(&self) -> impl Iterator<Item = (&str, &WorktreeId)> {
        self.roots.iter().map(|(root, id)| (root.as_str(), id))
    }

    fn derive(&self, top: &str) -> WorktreeId {
        let main_top = self.innermost(top, WorktreeId::is_main).map_or("", |(root, _)| root);
        identity::derive(main_top.as_ref(), top.as_ref())
    }

    fn innermost(
        &self,
        path: &str,
        is_wanted: impl Fn(&WorktreeId) -> bool,
    ) -> Option<&(String, WorktreeId)> {
        let holding =
            self.roots.iter().filter(|(root, id)| is_wanted(id) && path::below(path, root).is_some());
        holding.max_by_key(|(root, _)| root.len())
    }
}
