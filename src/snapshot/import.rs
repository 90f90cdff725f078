//! Copies a commit's files from the user's repository, so that the snapshot store owns them.

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::folder::Node;
use super::object::{HASH, MAX_FILE_BYTES};
use super::store::SnapshotStore;
use crate::model::{Entry, FileMode, RelPath, TreeId, count_lines};
use crate::repo::{Git, Tracked, Worktree};

struct Import<'a, P> {
    snapshots: &'a SnapshotStore,
    repository: &'a gix::Repository,
    present: TreeId,
    is_here: P,
}

impl SnapshotStore {
    /// The state that a checkout of `commit` gives. What a commit does not hold as it would be on
    /// disk (submodules, files under a filter or a line-ending rule) is taken from `present`, the
    /// project's state now.
    pub fn import_commit(
        &self,
        worktree: &Worktree,
        repository: &Git,
        commit: ObjectId,
        present: TreeId,
    ) -> Result<TreeId> {
        let import =
            Import { snapshots: self, repository: &repository.0, present, is_here: self.existence_check() };
        let copy = || import.folder(&RelPath::root(), repository.0.find_commit(commit)?.tree_id()?.detach());
        let stored = copy().with_context(|| format!("cannot read commit {commit}"))?;
        let mut changes = self.diff(stored, present)?;
        changes
            .retain(|change| change.before.zip(change.after).is_some_and(|(old, new)| old.blob != new.blob));
        let tracked = worktree.git.as_ref().filter(|_| !changes.is_empty()).and_then(Tracked::read);
        let converts = std::cell::LazyCell::new(|| repository.converts_line_endings());
        let mut as_on_disk = Vec::new();
        for change in changes {
            let (Some(old), Some(new)) = (change.before, change.after) else { continue };
            let file = change.path.on_disk(&worktree.root);
            let clean = tracked
                .as_ref()
                .and_then(|tracked| tracked.clean_blob(&change.path, &file.symlink_metadata().ok()?));
            let blob = if clean == Some(old.blob.0) {
                new.blob
            } else if old.mode != FileMode::Link && *converts && self.gains_crlf(old, new)? {
                self.put_blob(&self.blob(old.blob)?.replace("\n", "\r\n"))?
            } else {
                continue;
            };
            as_on_disk.push((change.path, Some(Entry { blob, ..old })));
        }
        self.edit_tree(stored, &as_on_disk)
    }

    /// Whether git stores with LF a file that it checks out with CRLF.
    fn gains_crlf(&self, stored: Entry, on_disk: Entry) -> Result<bool> {
        let on_disk = self.blob(on_disk.blob)?;
        let has_crlf = count_lines(&on_disk).is_some() && on_disk.contains_str("\r\n");
        Ok(has_crlf && !self.blob(stored.blob)?.contains(&b'\r'))
    }
}

impl<P: Fn(&ObjectId) -> bool> Import<'_, P> {
    fn folder(&self, path: &RelPath, id: ObjectId) -> Result<TreeId> {
        // A stored folder has all of its files, unless some contents were dropped.
        if self.has(&id) && self.snapshots.dropped_list()?.is_empty() {
            return Ok(TreeId(id));
        }
        let (tree, mut nodes) = (self.repository.find_tree(id)?, std::collections::BTreeMap::new());
        for entry in tree.decode()?.entries {
            let name = entry.filename.to_str().unwrap_or_default();
            let Some(inner) = path.join(name).filter(|inner| inner.name() == name && !name.is_empty()) else {
                continue;
            };
            if super::rules::is_version_control(name) {
                continue;
            }
            let node = match Node::new(entry.mode.kind(), entry.oid.into()) {
                Some(Node::Folder(tree)) => Some(Node::Folder(self.folder(&inner, tree.0)?)),
                Some(Node::File(file)) => self.file(file)?.map(Node::File),
                None => self.snapshots.node(self.present, &inner)?,
            };
            nodes.insert(name, node.filter(|node| *node != Node::Folder(TreeId::empty())));
        }
        self.snapshots.put_folder(TreeId::empty(), nodes)
    }

    fn file(&self, entry: Entry) -> Result<Option<Entry>> {
        if self.has(&entry.blob.0) {
            return Ok(Some(entry));
        }
        if self.repository.find_header(entry.blob.0)?.size() > MAX_FILE_BYTES {
            return Ok(None);
        }
        Ok(Some(Entry {
            blob: self.snapshots.put_blob(&self.repository.find_blob(entry.blob.0)?.data)?,
            ..entry
        }))
    }

    fn has(&self, id: &ObjectId) -> bool {
        id.kind() == HASH && (self.snapshots.is_unwritten(id) || (self.is_here)(id))
    }
}
