//! Maps the paths that an agent used onto a worktree. The agent may have known the worktree by another
//! folder, or have run on another machine.

use std::path::Path;

use anyhow::Result;

use crate::model::{FileMode, RelPath, TreeId, path};
use crate::repo::Worktree;
use crate::snapshot::SnapshotStore;
use crate::sys::home;
use crate::sys::names::Folding;

const MAX_LINKS: usize = 8;

#[derive(Clone)]
pub struct PathMapper {
    /// The folders by which the agent knew the worktree's top. There is at least one.
    roots: Vec<String>,
    /// The worktree itself, if the agent ran in it. Its links can then be followed on disk.
    local: Option<Worktree>,
    /// Which spellings of a name the agent's disk took for one.
    pub folding: Folding,
}

impl PathMapper {
    /// For an agent that ran in the worktree itself.
    pub fn local(worktree: &Worktree) -> Self {
        let on_disk = if worktree.exists() { &worktree.root } else { worktree.repository.root() };
        Self {
            roots: vec![worktree.root.to_string_lossy().into()],
            local: Some(worktree.clone()),
            folding: Folding::at(on_disk),
        }
    }

    /// For an agent that ran in a copy or a clone at `root`.
    pub fn foreign(root: &str) -> Self {
        Self { roots: vec![root.into()], local: None, folding: Folding::usual_at(root) }
    }

    pub fn add_root(&mut self, root: &str) {
        if !self.roots.iter().any(|known| known == root) {
            self.roots.push(root.into());
            // One may lie inside another.
            self.roots.sort_by_key(|root| std::cmp::Reverse(root.len()));
        }
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Where a path made by `model::path::join` lies in the worktree.
    pub fn locate(&self, path: &str) -> Option<RelPath> {
        if let Some(in_home) = path.strip_prefix('~') {
            return self.locate(&path::join("/", &(self.home()? + in_home)));
        }
        let below = self.roots.iter().find_map(|root| path::below(path, root));
        let plain = below.filter(|below| path::is_within_limits(below)).and_then(RelPath::new);
        if plain.is_some() || !path.starts_with('/') {
            return plain;
        }
        self.local.as_ref()?.locate(Path::new(path))
    }

    fn home(&self) -> Option<String> {
        if self.is_local() {
            return home::home()?.to_str().map(str::to_owned);
        }
        let names: Vec<_> = self.roots[0].split('/').collect();
        Some(names.get(..if matches!(*names.get(1)?, "home" | "Users") { 3 } else { 2 })?.join("/"))
    }

    /// A path as a person in the worktree would write it.
    pub fn shorten(&self, cwd: &str, path: &str) -> String {
        match self.locate(&path::join(cwd, path)) {
            Some(inside) if inside.is_root() => ".".into(),
            Some(inside) => inside.to_string(),
            None => path.into(),
        }
    }

    /// Where `path` leads through the links of a tree, spelled as there. `None` when out of the worktree.
    pub fn follow_links(
        &self,
        snapshots: &SnapshotStore,
        tree: TreeId,
        mut path: RelPath,
    ) -> Result<Option<RelPath>> {
        for _ in 0..MAX_LINKS {
            path = snapshots.spelled(tree, &path, self.folding)?;
            let mut nearest = None;
            for part in std::iter::successors(Some(path.clone()), RelPath::parent) {
                if let Some(entry) = snapshots.entry(tree, &part)? {
                    nearest = Some((part, entry));
                    break;
                }
            }
            let Some((link, entry)) = nearest.filter(|(_, entry)| entry.mode == FileMode::Link) else {
                return Ok(Some(path));
            };
            let folder = path::join(&self.roots[0], link.parent().unwrap_or_default().as_str());
            let target = path::join(&folder, &String::from_utf8_lossy(&snapshots.blob(entry.blob)?));
            match self.locate(&path::join(&target, path.below(&link).unwrap_or_default())) {
                Some(next) => path = next,
                None => break,
            }
        }
        Ok(None)
    }
}
