//! Turns a commit of the user's repository into the state that checking it out would give.
//!
//! That differs from the commit's own tree. Submodules are at the commits that it records, a sparse
//! checkout leaves files out, and filters and line-ending rules change bytes. The files are copied, so
//! the state does not depend on the repository afterwards.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::folder::Node;
use super::object::{HASH, MAX_FILE_BYTES};
use super::rules::is_version_control;
use super::store::SnapshotStore;
use crate::model::{Entry, FileMode, RelPath, TreeId, count_lines, hinted};
use crate::repo::{Conversions, Git, GitDirs, SparsePatterns, Tracked, Worktree, lfs_file_size};

impl SnapshotStore {
    /// `present` is the worktree's state now. Where git may not run programs, it stands in for what
    /// only they could give: a filtered file that is unchanged, or a submodule whose commit is missing.
    pub fn import_commit(
        &self,
        worktree: &Worktree,
        git: &Git,
        commit: ObjectId,
        present: TreeId,
    ) -> Result<TreeId> {
        self.import(&worktree.root, git, commit, present)
    }

    fn import(&self, root: &Path, git: &Git, commit: ObjectId, present: TreeId) -> Result<TreeId> {
        let import = Import {
            snapshots: self,
            root,
            git,
            commit,
            present,
            submodules: RefCell::default(),
            sparse: git.sparse_patterns()?,
            is_stored: &self.existence_check(),
        };
        let state = import.copy_fetching().and_then(|stored| import.convert(stored));
        state.with_context(|| format!("cannot read commit {commit}"))
    }
}

struct Import<'a> {
    snapshots: &'a SnapshotStore,
    /// The folder whose files `present` holds.
    root: &'a Path,
    git: &'a Git,
    commit: ObjectId,
    present: TreeId,
    /// Those met so far. Their files are converted by their own repositories.
    submodules: RefCell<Vec<RelPath>>,
    sparse: Option<SparsePatterns>,
    is_stored: &'a dyn Fn(&ObjectId) -> bool,
}

impl Import<'_> {
    /// Copies the commit's tree. A partial clone needs up to two fetches: its folders, then its files.
    fn copy_fetching(&self) -> Result<TreeId> {
        let root = self.git.0.find_commit(self.commit)?.tree_id()?.detach();
        let mut asked = BTreeSet::new();
        loop {
            let mut missing = BTreeSet::new();
            let tree = self.copy_folder(&RelPath::root(), root, &mut missing)?;
            if missing.is_empty() {
                return Ok(tree);
            }
            let fetch = || self.git.fetch(&Vec::from_iter(missing.iter().copied()));
            if !missing.is_disjoint(&asked) || self.git.if_allowed(fetch)?.is_none() {
                let message = format!("{} of its objects are not in this clone", missing.len());
                return Err(hinted(message, "check that `git fetch` works here"));
            }
            asked.append(&mut missing);
        }
    }

    fn copy_folder(&self, path: &RelPath, id: ObjectId, missing: &mut BTreeSet<ObjectId>) -> Result<TreeId> {
        // A stored folder has all of its files, unless some contents were dropped.
        if self.sparse.is_none() && self.has(&id) && self.snapshots.dropped_list()?.is_empty() {
            return Ok(TreeId(id));
        }
        let Some(tree) = self.git.0.try_find_object(id)? else {
            missing.insert(id);
            return Ok(TreeId::empty());
        };
        let (tree, mut nodes) = (tree.try_into_tree()?, BTreeMap::new());
        for entry in tree.decode()?.entries {
            // A capture would skip these names too.
            let Ok(name) = entry.filename.to_str() else { continue };
            let Some(inner) = path.join(name).filter(|inner| inner.name() == name && !name.is_empty()) else {
                continue;
            };
            if is_version_control(name)
                || self.is_outside_checkout(&inner, !entry.mode.is_blob_or_symlink())?
            {
                continue;
            }
            let node = match Node::new(entry.mode.kind(), entry.oid.into()) {
                Some(Node::Folder(tree)) => Some(Node::Folder(self.copy_folder(&inner, tree.0, missing)?)),
                Some(Node::File(file)) => self.copy_file(file, missing)?.map(Node::File),
                None => Some(Node::Folder(self.submodule(&inner, entry.oid.into())?)),
            };
            nodes.insert(name, node.filter(|node| *node != Node::Folder(TreeId::empty())));
        }
        self.snapshots.put_folder(TreeId::empty(), nodes)
    }

    fn is_outside_checkout(&self, path: &RelPath, is_folder: bool) -> Result<bool> {
        let is_excluded = self.sparse.as_ref().is_some_and(|sparse| !sparse.include(path, is_folder));
        // Git counts an excluded file again once it is on disk.
        Ok(is_excluded && self.snapshots.node(self.present, path)?.is_none())
    }

    fn copy_file(&self, entry: Entry, missing: &mut BTreeSet<ObjectId>) -> Result<Option<Entry>> {
        if self.has(&entry.blob.0) {
            return Ok(Some(entry));
        }
        match self.git.0.try_find_header(entry.blob.0)? {
            None => {
                missing.insert(entry.blob.0);
                Ok(None)
            }
            Some(header) if header.size() > MAX_FILE_BYTES => Ok(None),
            Some(_) => {
                let blob = self.snapshots.put_blob(&self.git.0.find_blob(entry.blob.0)?.data)?;
                Ok(Some(Entry { blob, ..entry }))
            }
        }
    }

    fn submodule(&self, path: &RelPath, commit: ObjectId) -> Result<TreeId> {
        self.submodules.borrow_mut().push(path.clone());
        let present =
            self.snapshots.node(self.present, path)?.and_then(Node::folder).unwrap_or(TreeId::empty());
        // An empty folder marks a submodule that the user has chosen not to check out.
        let on_disk = path.on_disk(self.root);
        if on_disk.read_dir().is_ok_and(|mut names| names.next().is_none()) {
            return Ok(present);
        }
        let Some(inner) = self.git.submodule(self.commit, path)? else { return Ok(present) };
        let fetch =
            || inner.fetch(&[commit]).with_context(|| format!("the submodule {path} lacks commit {commit}"));
        if !inner.0.has_object(commit) && inner.if_allowed(fetch)?.is_none() {
            tracing::debug!(%path, %commit, "a submodule stays as it is now: its commit is missing");
            return Ok(present);
        }
        self.snapshots.import(&on_disk, &inner, commit, present)
    }

    /// `stored` with each file as a checkout would write it. One that is the same as now needs no work.
    fn convert(&self, stored: TreeId) -> Result<TreeId> {
        let root = self.root;
        let mut differing = self.snapshots.diff(stored, self.present)?;
        differing.retain(|change| {
            change.before.is_some_and(|old| {
                old.mode != FileMode::Link && change.after.is_none_or(|new| new.blob != old.blob)
            })
        });
        differing
            .retain(|change| self.submodules.borrow().iter().all(|top| change.path.below(top).is_none()));
        if differing.is_empty() {
            return Ok(stored);
        }
        let tracked = GitDirs::at(root).as_ref().and_then(Tracked::read);
        let (mut converted, mut others) = (Vec::new(), Vec::new());
        for change in differing {
            let Some(old) = change.before else { continue };
            let on_disk = change.path.on_disk(root).symlink_metadata().ok();
            let clean = tracked
                .as_ref()
                .zip(on_disk)
                .and_then(|(tracked, file)| tracked.clean_blob(&change.path, &file));
            if clean == Some(old.blob.0) {
                // The file on disk is that conversion, even if it is too large to be in a state.
                converted.push((change.path, change.after.map(|new| Entry { blob: new.blob, ..old })));
            } else {
                others.push((change.path, old));
            }
        }
        let conversions = self.conversions(stored, &others)?;
        // Git converts only in a worktree.
        if conversions.any && self.git.0.workdir().is_some_and(Path::is_dir) {
            match self.git.if_allowed(|| self.convert_with_git(&others))? {
                Some(files) => converted.extend(files),
                None if conversions.to_crlf => converted.extend(self.guess_line_endings(&others)?),
                None => {}
            }
        }
        self.snapshots.edit_tree(stored, &converted)
    }

    fn conversions(&self, stored: TreeId, files: &[(RelPath, Entry)]) -> Result<Conversions> {
        if files.is_empty() {
            return Ok(Conversions::default());
        }
        let above = files.iter().flat_map(|(path, _)| std::iter::successors(path.parent(), RelPath::parent));
        let mut conversions = self.git.conversions();
        for file in BTreeSet::from_iter(above).iter().filter_map(|folder| folder.join(".gitattributes")) {
            if let Some(text) = self.snapshots.content(stored, &file)? {
                conversions.add_attributes(&text);
            }
        }
        Ok(conversions)
    }

    fn convert_with_git(&self, files: &[(RelPath, Entry)]) -> Result<Vec<(RelPath, Option<Entry>)>> {
        let tree = self.git.0.find_commit(self.commit)?.tree()?;
        let (mut converted, mut wanted, mut modes) = (Vec::new(), Vec::new(), Vec::new());
        for (path, entry) in files {
            // The repository may use another hash than the store.
            let Some(own) = tree.lookup_entry(path.as_str().split('/').map(str::as_bytes))? else { continue };
            if lfs_file_size(&self.snapshots.blob(entry.blob)?).is_some_and(|size| size > MAX_FILE_BYTES) {
                converted.push((path.clone(), None));
            } else {
                wanted.push((path, own.object_id()));
                modes.push(entry.mode);
            }
        }
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        self.git.check_out(self.commit, &wanted, folder.path())?;
        for ((path, _), mode) in wanted.into_iter().zip(modes) {
            let file = path.on_disk(folder.path());
            let fits = file.metadata()?.len() <= MAX_FILE_BYTES;
            let blob = if fits { Some(self.snapshots.put_blob(&std::fs::read(file)?)?) } else { None };
            converted.push((path.clone(), blob.map(|blob| Entry { mode, blob })));
        }
        Ok(converted)
    }

    /// Without git: a file that is stored with LF gets CRLF if it has that today.
    fn guess_line_endings(&self, files: &[(RelPath, Entry)]) -> Result<Vec<(RelPath, Option<Entry>)>> {
        let mut converted = Vec::new();
        for (path, entry) in files {
            let Some(today) = self.snapshots.content(self.present, path)? else { continue };
            let stored = self.snapshots.blob(entry.blob)?;
            if count_lines(&today).is_some() && today.contains_str("\r\n") && !stored.contains(&b'\r') {
                let blob = self.snapshots.put_blob(&stored.replace("\n", "\r\n"))?;
                converted.push((path.clone(), Some(Entry { blob, ..*entry })));
            }
        }
        Ok(converted)
    }

    fn has(&self, id: &ObjectId) -> bool {
        id.kind() == HASH && (self.snapshots.is_unwritten(id) || (self.is_stored)(id))
    }
}
