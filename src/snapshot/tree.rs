//! Reads states, compares them, and derives new ones. The work is proportional to what is asked for
//! or what differs, not to the size of the state.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use gix::objs::Kind;

use super::folder::{Folder, Node};
use super::store::SnapshotStore;
use crate::model::{Entry, RelPath, TreeId};

/// How one path differs between two states; `None` where the state has no file there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl SnapshotStore {
    pub(super) fn folder(&self, tree: TreeId) -> Result<Arc<Folder>> {
        if tree == TreeId::empty() {
            return Ok(Arc::default());
        }
        if let Some(folder) = self.folders.get(&tree) {
            return Ok(folder);
        }
        Ok(self.remember(tree, Folder::parse(self.read(tree.0)?)?))
    }

    /// Whether the state is stored and its top folder can be read. The empty one always is.
    pub(super) fn has_state(&self, tree: TreeId) -> bool {
        self.folder(tree).is_ok()
    }

    fn remember(&self, tree: TreeId, folder: Folder) -> Arc<Folder> {
        let bytes = folder.bytes.len();
        self.folders.keep(tree, Arc::new(folder), bytes)
    }

    /// Stores `base` with each name set to its node, or removed for `None`.
    pub(super) fn put_folder<'n>(
        &self,
        base: TreeId,
        changes: impl IntoIterator<Item = (&'n str, Option<Node>)>,
    ) -> Result<TreeId> {
        let old = self.folder(base)?;
        let folder = old.with(changes)?;
        // The empty tree is written too, since a commit may name it.
        if folder.bytes == old.bytes && folder.len() > 0 {
            return Ok(base);
        }
        let tree = TreeId(self.put(Kind::Tree, folder.bytes.clone())?);
        self.remember(tree, folder);
        Ok(tree)
    }

    pub(super) fn node(&self, tree: TreeId, path: &RelPath) -> Result<Option<Node>> {
        let mut node = Some(Node::Folder(tree));
        for name in path.as_str().split_terminator('/') {
            let Some(Node::Folder(tree)) = node else { return Ok(None) };
            node = self.folder(tree)?.get(name);
        }
        Ok(node)
    }

    /// The file or link at `path`.
    pub fn entry(&self, tree: TreeId, path: &RelPath) -> Result<Option<Entry>> {
        Ok(self.node(tree, path)?.and_then(Node::file))
    }

    pub fn is_folder(&self, tree: TreeId, path: &RelPath) -> Result<bool> {
        Ok(self.node(tree, path)?.and_then(Node::folder).is_some())
    }

    /// The bytes of the file at `path`, or the target of the link there.
    pub fn content(&self, tree: TreeId, path: &RelPath) -> Result<Option<Arc<[u8]>>> {
        self.entry(tree, path)?.map(|entry| self.blob(entry.blob)).transpose()
    }

    /// The bytes of one side of a change; none for an absent file.
    pub fn content_or_empty(&self, entry: Option<Entry>) -> Result<Arc<[u8]>> {
        entry.map_or_else(|| Ok(Arc::default()), |entry| self.blob(entry.blob))
    }

    /// Every file of a state, sorted by path.
    pub fn files(&self, tree: TreeId) -> Result<Vec<(RelPath, Entry)>> {
        self.files_at(tree, &RelPath::root())
    }

    /// The file at `path`, or the files at any depth below it, sorted by path.
    pub fn files_at(&self, tree: TreeId, path: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        let changes = self.sorted_changes(path, None, self.node(tree, path)?)?;
        Ok(changes.into_iter().filter_map(|change| Some((change.path, change.after?))).collect())
    }

    /// The files that differ, sorted by path.
    pub fn diff(&self, before: TreeId, after: TreeId) -> Result<Vec<FileChange>> {
        self.sorted_changes(&RelPath::root(), Some(Node::Folder(before)), Some(Node::Folder(after)))
    }

    fn sorted_changes(
        &self,
        path: &RelPath,
        before: Option<Node>,
        after: Option<Node>,
    ) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        self.compare(path.clone(), before, after, &mut changes)?;
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    fn compare(
        &self,
        path: RelPath,
        before: Option<Node>,
        after: Option<Node>,
        out: &mut Vec<FileChange>,
    ) -> Result<()> {
        let [old, new] = [before, after].map(|node| node.and_then(Node::folder).unwrap_or(TreeId::empty()));
        if old != new {
            let (old, new) = (self.folder(old)?, self.folder(new)?);
            for (name, [before, after]) in old.differences(&new) {
                let inner =
                    path.join(name).with_context(|| format!("a snapshot has the unsafe name {name:?}"))?;
                self.compare(inner, before, after, out)?;
            }
        }
        let [before, after] = [before, after].map(|node| node.and_then(Node::file));
        if before != after {
            out.push(FileChange { path, before, after });
        }
        Ok(())
    }

    /// `base` with each file set, or removed for `None`. Of two changes to one path the later wins. A
    /// file takes the place of a folder, and a folder that of a file.
    pub fn edit_tree(&self, base: TreeId, changes: &[(RelPath, Option<Entry>)]) -> Result<TreeId> {
        let changes =
            changes.iter().filter(|(path, _)| !path.is_root()).map(|(path, entry)| (path.as_str(), *entry));
        self.edit_folder(base, changes.collect())
    }

    fn edit_folder(&self, base: TreeId, changes: Vec<(&str, Option<Entry>)>) -> Result<TreeId> {
        let old = self.folder(base)?;
        let mut edited: BTreeMap<&str, Option<Node>> = BTreeMap::new();
        let mut deeper: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (path, entry) in changes {
            let now = || edited.get(path).copied().unwrap_or_else(|| old.get(path));
            match path.split_once('/') {
                Some((name, rest)) => deeper.entry(name).or_default().push((rest, entry)),
                None if entry.is_some() || matches!(now(), Some(Node::File(_))) => {
                    edited.insert(path, entry.map(Node::File));
                }
                None => {}
            }
        }
        for (name, changes) in deeper {
            let inner = edited.get(name).copied().unwrap_or_else(|| old.get(name)).and_then(Node::folder);
            let tree = self.edit_folder(inner.unwrap_or(TreeId::empty()), changes)?;
            if tree != TreeId::empty() || inner.is_some() {
                edited.insert(name, (tree != TreeId::empty()).then_some(Node::Folder(tree)));
            }
        }
        self.put_folder(base, edited)
    }
}
