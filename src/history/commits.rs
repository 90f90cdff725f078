//! Finds the commit that introduced some lines, as `git blame -w -M` does, or that removed them.
//!
//! Everything read from the repository is cached, so that many questions about one file cost one walk.
//! An object that a shallow or partial clone lacks ends the walk there.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::diff::tree::recorder::Change as TreeChange;
use gix::objs::TreeRefIter;
use rustc_hash::{FxHashMap, FxHashSet};

use super::origin::CommitInfo;
use super::text::{Comparison, Match, Tolerance};
use crate::model::{RelPath, Timestamp, split_lines};
use crate::repo::{Checkout, Git};
use crate::secrets::redact;

/// Only this many branches, the most recent, are searched for lines that `HEAD` does not have.
const MAX_BRANCHES: usize = 100;
/// Of the files that a commit deleted, this many are compared with one that it added.
const MAX_RENAME_CANDIDATES: usize = 200;
/// The search for a removal gives up after this many versions of the file.
const MAX_VERSIONS: usize = 2000;

struct Commit {
    tree: ObjectId,
    parents: Vec<ObjectId>,
    committed: i64,
    authored: i64,
}

/// A file as a commit has it. Ordered by time, so that a walk reaches a commit after its children.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FileAt {
    committed: i64,
    pub commit: ObjectId,
    pub path: RelPath,
    pub blob: ObjectId,
}

impl FileAt {
    /// Git counts in seconds, so this is the end of the commit's second.
    pub fn committed_by(&self) -> Timestamp {
        Timestamp::from_parts(self.committed, 0).plus_seconds(1)
    }
}

/// The commit that changed a file to some content, and the file in each of its parents.
struct Version {
    file: FileAt,
    parents: Vec<FileAt>,
}

pub(super) struct Commits {
    git: Git,
    reflog: OnceCell<Vec<Checkout>>,
    branches: OnceCell<Vec<ObjectId>>,
    commits: RefCell<FxHashMap<ObjectId, Option<Rc<Commit>>>>,
    /// By tree, and by the path below it.
    entries: RefCell<FxHashMap<String, FxHashMap<ObjectId, Option<ObjectId>>>>,
    versions: RefCell<FxHashMap<FileAt, Rc<Version>>>,
}

impl Commits {
    pub fn new(mut git: Git) -> Self {
        git.0
            .objects
            .set_pack_cache(|| Box::new(gix::odb::pack::cache::lru::StaticLinkedList::<64>::new(32 << 20)));
        // The files of one question share their commits' upper trees.
        git.0.object_cache_size(32 << 20);
        let (reflog, branches, commits, entries, versions) = Default::default();
        Self { git, reflog, branches, commits, entries, versions }
    }

    fn commit(&self, id: ObjectId) -> Result<Option<Rc<Commit>>> {
        if let Some(commit) = self.commits.borrow().get(&id) {
            return Ok(commit.clone());
        }
        let read = |object: gix::Object<'_>| -> Result<_> {
            let commit = object.try_into_commit()?;
            let commit = commit.decode()?;
            Ok(Rc::new(Commit {
                tree: commit.tree(),
                parents: commit.parents().collect(),
                committed: commit.committer()?.seconds(),
                authored: commit.author()?.seconds(),
            }))
        };
        let commit = self.git.0.try_find_object(id)?.map(read).transpose();
        let commit = commit.with_context(|| format!("cannot read commit {id}"))?;
        self.commits.borrow_mut().insert(id, commit.clone());
        Ok(commit)
    }

    fn entry(&self, tree: ObjectId, path: &str) -> Result<Option<ObjectId>> {
        if let Some(entry) = self.entries.borrow().get(path).and_then(|trees| trees.get(&tree)) {
            return Ok(*entry);
        }
        let (name, below) = path.split_once('/').map_or((path, None), |(name, below)| (name, Some(below)));
        let mut found = None;
        if let Some(object) = self.git.0.try_find_object(tree)? {
            for entry in TreeRefIter::from_bytes(&object.data, tree.kind()) {
                let entry = entry?;
                if entry.filename == name && entry.mode.is_tree() == below.is_some() {
                    found = (!entry.mode.is_commit()).then(|| entry.oid.to_owned());
                    break;
                }
            }
        }
        if let (Some(folder), Some(below)) = (found, below) {
            found = self.entry(folder, below)?;
        }
        self.entries.borrow_mut().entry(path.into()).or_default().insert(tree, found);
        Ok(found)
    }

    fn file(&self, id: ObjectId, path: &RelPath) -> Result<Option<FileAt>> {
        let Some(commit) = self.commit(id)? else { return Ok(None) };
        let blob = self.entry(commit.tree, path.as_str())?;
        Ok(blob.map(|blob| FileAt { committed: commit.committed, commit: id, path: path.clone(), blob }))
    }

    /// `None` in a partial clone that has not fetched it.
    pub fn text(&self, blob: ObjectId) -> Result<Option<Vec<u8>>> {
        Ok(self.git.0.try_find_object(blob)?.map(|object| object.detach().data))
    }

    /// The commits that a file may have come from at `time`, the likeliest first.
    pub fn likely_sources(&self, time: Timestamp) -> impl Iterator<Item = ObjectId> + '_ {
        let reflog = self.reflog.get_or_init(|| self.git.checkouts());
        // The reflog counts in seconds, so an entry of the same second may really be later.
        let end = reflog.iter().rposition(|checkout| checkout.at <= time).map_or(0, |last| last + 1);
        let start = reflog[..end].iter().rposition(|checkout| checkout.at.seconds() < time.seconds());
        let checked_out = reflog[start.unwrap_or(0)..end].iter().rev();
        let named = ["HEAD", "MERGE_HEAD"].into_iter().filter_map(|name| self.git.commit(name));
        let branches =
            std::iter::once(()).flat_map(|()| self.branches.get_or_init(|| self.recent_branches()));
        checked_out.map(|checkout| checkout.commit).chain(named).chain(branches.copied())
    }

    fn recent_branches(&self) -> Vec<ObjectId> {
        let branches = self.git.tips(&["refs/heads/", "refs/remotes/"]);
        let dated = |id: ObjectId| Some((std::cmp::Reverse(self.commit(id).ok()??.committed), id));
        let mut tips: Vec<_> = branches.into_iter().filter_map(dated).collect();
        tips.sort_unstable();
        tips.dedup();
        tips.into_iter().take(MAX_BRANCHES).map(|(_, id)| id).collect()
    }

    /// The file in `commit`, under the first of `names` that it has.
    pub fn file_named(&self, commit: ObjectId, names: &[RelPath]) -> Result<Option<FileAt>> {
        names.iter().find_map(|name| self.file(commit, name).transpose()).transpose()
    }

    /// Goes back from `start` past the commits that left the file alone.
    fn version(&self, start: &FileAt) -> Result<Rc<Version>> {
        let (mut file, mut passed) = (start.clone(), Vec::new());
        let version = loop {
            if let Some(version) = self.versions.borrow().get(&file) {
                break version.clone();
            }
            passed.push(file.clone());
            let mut parents = self.in_parents(&file)?;
            if parents.last().is_none_or(|parent| parent.blob != file.blob) {
                break Rc::new(Version { file, parents });
            }
            file = parents.swap_remove(parents.len() - 1);
        };
        self.versions.borrow_mut().extend(passed.into_iter().map(|file| (file, version.clone())));
        Ok(version)
    }

    /// The file in each parent that has it, up to the first in which it is the same.
    fn in_parents(&self, file: &FileAt) -> Result<Vec<FileAt>> {
        let Some(commit) = self.commit(file.commit)? else { return Ok(Vec::new()) };
        let (mut found, mut lacking) = (Vec::new(), Vec::new());
        for &parent in &commit.parents {
            match self.file(parent, &file.path)? {
                Some(same) if same.blob == file.blob => return Ok(vec![same]),
                Some(other) => found.push(other),
                None => lacking.push(parent),
            }
        }
        for parent in lacking {
            match self.renamed_from(parent, commit.tree, file)? {
                Some(same) if same.blob == file.blob => return Ok(vec![same]),
                other => found.extend(other),
            }
        }
        Ok(found)
    }

    /// The file of `parent` that is gone from `tree`, and that has at least half of the lines of `file`.
    fn renamed_from(&self, parent: ObjectId, tree: ObjectId, file: &FileAt) -> Result<Option<FileAt>> {
        let Some(commit) = self.commit(parent)? else { return Ok(None) };
        let repository = &self.git.0;
        let trees = repository.try_find_object(commit.tree)?.zip(repository.try_find_object(tree)?);
        let (Some((old, new)), Some(text)) = (trees, self.text(file.blob)?) else { return Ok(None) };
        let mut recorder = gix::diff::tree::Recorder::default();
        let [old, new] = [&old, &new].map(|tree| TreeRefIter::from_bytes(&tree.data, tree.id.kind()));
        gix::diff::tree(old, new, gix::diff::tree::State::default(), &repository.objects, &mut recorder)?;
        let deleted = recorder.records.into_iter().filter_map(|change| match change {
            TreeChange::Deletion { entry_mode, oid, path, .. } if entry_mode.is_blob() => {
                let path = RelPath::new(path.to_str().ok()?)?;
                Some(FileAt { committed: commit.committed, commit: parent, path, blob: oid })
            }
            _ => None,
        });
        let mut deleted: Vec<_> = deleted.collect();
        deleted.sort_by_key(|old| (old.blob != file.blob, old.path.name() != file.path.name()));
        let lines: FxHashSet<_> = split_lines(&text).map(<[u8]>::trim_ascii).collect();
        let (mut best, mut most) = (None, 0);
        for old in deleted.into_iter().take(MAX_RENAME_CANDIDATES) {
            if old.blob == file.blob {
                return Ok(Some(old));
            }
            let Some(old_text) = self.text(old.blob)? else { continue };
            let shared = split_lines(&old_text).filter(|line| lines.contains(line.trim_ascii()));
            let shared: usize = shared.map(<[u8]>::len).sum();
            if shared > most && shared * 2 >= old_text.len().max(text.len()) {
                (best, most) = (Some(old), shared);
            }
        }
        Ok(best)
    }

    /// For each of `lines`, whose `old` is a line of `start`: its `new`, and the file as introduced.
    pub fn blame(&self, start: &FileAt, lines: Vec<Match>) -> Result<Vec<(u32, FileAt)>> {
        let mut pending = BTreeMap::from([(self.version(start)?.file.clone(), lines)]);
        let (mut blamed, mut last_read) = (Vec::new(), None);
        while let Some((file, mut lines)) = pending.pop_last() {
            let text = match last_read.take() {
                Some((blob, text)) if blob == file.blob => Some(text),
                _ => self.text(file.blob)?,
            };
            for parent in &self.version(&file)?.parents {
                let (Some(text), Some(old)) = (&text, self.text(parent.blob)?) else { continue };
                let passed = pass_to_parent(&old, text, &mut lines);
                if !passed.is_empty() {
                    pending.entry(self.version(parent)?.file.clone()).or_default().extend(passed);
                }
                last_read = Some((parent.blob, old));
            }
            blamed.extend(lines.into_iter().map(|line| (line.new, file.clone())));
        }
        Ok(blamed)
    }

    /// The latest commit, from `start` back, whose file passes `test` although no parent's does.
    pub fn that_made(&self, start: &FileAt, test: impl Fn(&[u8]) -> bool) -> Result<Option<ObjectId>> {
        let passes = |file: &FileAt| anyhow::Ok(self.text(file.blob)?.is_some_and(|text| test(&text)));
        let (mut pending, mut seen) = (BTreeSet::new(), FxHashSet::default());
        if passes(start)? {
            pending.insert(self.version(start)?.file.clone());
        }
        while let Some(file) = pending.pop_last()
            && seen.len() < MAX_VERSIONS
        {
            let version = self.version(&file)?;
            let mut is_first = !version.parents.is_empty();
            for parent in &version.parents {
                if passes(parent)? {
                    is_first = false;
                    let parent = self.version(parent)?.file.clone();
                    pending.extend(seen.insert(parent.commit).then_some(parent));
                }
            }
            if is_first {
                return Ok(Some(file.commit));
            }
        }
        Ok(None)
    }

    /// The latest commit, from `start` back, that deleted a file at `path` which passes `test`.
    pub fn that_deleted(
        &self,
        start: ObjectId,
        path: &RelPath,
        test: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<ObjectId>> {
        let (mut pending, mut seen) = (BTreeSet::from([(i64::MAX, start)]), FxHashSet::default());
        while let Some((_, id)) = pending.pop_last()
            && seen.len() < MAX_VERSIONS
        {
            let Some(commit) = self.commit(id)? else { continue };
            let mut is_first = !commit.parents.is_empty();
            for &parent in &commit.parents {
                match (self.file(parent, path)?, self.commit(parent)?) {
                    (Some(file), _) => is_first &= self.text(file.blob)?.is_some_and(|text| test(&text)),
                    (None, earlier) => {
                        is_first = false;
                        if seen.insert(parent) {
                            pending.extend(earlier.map(|earlier| (earlier.committed, parent)));
                        }
                    }
                }
            }
            if is_first {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// The file as it was before the latest commit, from `start` back, that deleted it.
    pub fn before_deletion(&self, start: ObjectId, path: &RelPath) -> Result<Option<FileAt>> {
        let Some(deleted_by) = self.that_deleted(start, path, |_| true)? else { return Ok(None) };
        let parent = self.commit(deleted_by)?.and_then(|commit| commit.parents.first().copied());
        parent.map_or(Ok(None), |parent| self.file(parent, path))
    }

    pub fn authored(&self, id: ObjectId) -> Result<Timestamp> {
        Ok(Timestamp::from_parts(self.commit(id)?.map_or(0, |commit| commit.authored), 0))
    }

    /// Whether the commit had been authored before `time`.
    pub fn existed_at(&self, id: ObjectId, time: Timestamp) -> Result<bool> {
        let authored = self.authored(id)?.seconds();
        if authored != time.seconds() {
            return Ok(authored < time.seconds());
        }
        // Git counts in seconds. A commit that was made here has a file, whose time is finer.
        let hex = id.to_string();
        let loose = self.git.0.common_dir().join("objects").join(&hex[..2]).join(&hex[2..]);
        Ok(loose.metadata().and_then(|file| file.modified()).is_ok_and(|made| Timestamp::from(made) < time))
    }

    /// Whether a shallow clone lacks its parents.
    pub fn is_boundary(&self, id: ObjectId) -> Result<bool> {
        Ok(self.commit(id)?.is_some_and(|commit| commit.parents.iter().any(|id| !self.git.0.has_object(id))))
    }

    pub fn describe(&self, id: ObjectId) -> Result<CommitInfo> {
        let commit = self.git.0.find_commit(id)?;
        Ok(CommitInfo {
            id: id.to_string(),
            author: commit.author()?.name.to_str_lossy().into(),
            subject: redact(&commit.message()?.summary().to_str_lossy()).into(),
            at: self.authored(id)?,
        })
    }
}

/// Takes the lines that `old` has too out of `lines`, and gives them numbered as in `old`.
fn pass_to_parent(old: &[u8], new: &[u8], lines: &mut Vec<Match>) -> Vec<Match> {
    let comparison = Comparison::new(old, new);
    let mut passed = Vec::new();
    lines.retain(|line| {
        let old = comparison.unchanged(line.old);
        passed.extend(old.map(|old| Match { old, ..*line }));
        old.is_none()
    });
    if !lines.is_empty() {
        let mut sources: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
        for found in comparison.rearranged(Tolerance::Formatter).matches {
            sources.entry(found.new).or_default().push(found.old);
        }
        lines.retain(|line| {
            let old = sources.get(&line.old);
            passed.extend(old.into_iter().flatten().map(|&old| Match { old, ..*line }));
            old.is_none()
        });
    }
    passed
}
