//! Reads the user's commits and reflog from around the time of a replay.

use std::cell::{OnceCell, RefCell};
use std::collections::BinaryHeap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};

use gix::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::git_calls::announced_commits;
use crate::model::{Call, RelPath, Timestamp, TreeId};
use crate::repo::{Checkout, CheckoutKind, Git};
use crate::sys::memo::Memo;

/// Commits made this long before the session are not looked at.
const HORIZON_SECONDS: i64 = 365 * 24 * 3600;
const MAX_WALKED: usize = 50_000;
/// Of the commits walked, so many nearest to the session are kept.
const MAX_KEPT: usize = 2_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parent: Option<ObjectId>,
    pub committed: Timestamp,
    /// A rebase keeps this time.
    pub authored: Timestamp,
}

/// An entry of a tree, and whether it is a folder.
type Item = (ObjectId, bool);

/// A tree's entries by name.
type Listing = FxHashMap<Box<[u8]>, Item>;

/// What has been read of the repository. The sessions of one project mostly ask for the same things.
pub struct RepoCache {
    tips: OnceLock<Vec<ObjectId>>,
    commits: Memo<ObjectId, (Commit, Arc<[ObjectId]>)>,
    listings: Memo<ObjectId, Arc<Listing>>,
    contents: Memo<ObjectId, Arc<[u8]>>,
    /// The state that a checkout of each commit gives.
    pub(super) states: Memo<ObjectId, TreeId>,
    /// Sessions that are replayed side by side mostly begin on one commit, and one reads it for all.
    pub(super) importing: Mutex<()>,
    /// When each of today's files was last written.
    pub(super) times: Memo<PathBuf, Option<Timestamp>>,
}

impl Default for RepoCache {
    fn default() -> Self {
        const BYTES: usize = 32 << 20;
        Self {
            tips: OnceLock::new(),
            commits: Memo::new(BYTES),
            listings: Memo::new(BYTES),
            contents: Memo::new(BYTES),
            states: Memo::new(BYTES),
            importing: Mutex::default(),
            times: Memo::new(BYTES),
        }
    }
}

pub(super) struct Commits<'a> {
    pub git: Git,
    pub checkouts: Vec<Checkout>,
    began: Timestamp,
    cache: &'a RepoCache,
    near: OnceCell<Vec<Commit>>,
    children: OnceCell<FxHashMap<ObjectId, Vec<Commit>>>,
    /// For each file or folder asked about, what each of the near commits has there.
    by_commit: RefCell<FxHashMap<RelPath, Rc<[Option<Item>]>>>,
}

impl<'a> Commits<'a> {
    pub fn new(mut git: Git, began: Timestamp, cache: &'a RepoCache) -> Self {
        git.0.object_cache_size(4 << 20);
        Self {
            checkouts: git.checkouts(),
            git,
            began,
            cache,
            near: OnceCell::new(),
            children: OnceCell::new(),
            by_commit: RefCell::default(),
        }
    }

    pub fn get(&self, id: ObjectId) -> Option<Commit> {
        Some(self.with_parents(id)?.0)
    }

    fn with_parents(&self, id: ObjectId) -> Option<(Commit, Arc<[ObjectId]>)> {
        self.cache.commits.get(&id).or_else(|| {
            let found = self.git.0.find_commit(id).ok()?;
            let commit = found.decode().ok()?;
            let [committed, authored] = [commit.committer().ok()?, commit.author().ok()?]
                .map(|who| Timestamp::from_parts(who.seconds(), 0));
            let parents: Arc<[ObjectId]> = commit.parents().collect();
            let commit =
                Commit { id, tree: commit.tree(), parent: parents.first().copied(), committed, authored };
            let bytes = size_of_val(&*parents);
            Some(self.cache.commits.keep(id, (commit, parents), bytes))
        })
    }

    fn listing(&self, tree: ObjectId) -> Option<Arc<Listing>> {
        self.cache.listings.get(&tree).or_else(|| {
            let found = self.git.0.find_tree(tree).ok()?;
            let entries =
                found.iter().flatten().filter(|entry| entry.mode().is_tree() || entry.mode().is_blob());
            let listing: Listing = entries
                .map(|entry| (entry.filename().to_vec().into(), (entry.object_id(), entry.mode().is_tree())))
                .collect();
            Some(self.cache.listings.keep(tree, Arc::new(listing), 2 * found.data.len()))
        })
    }

    pub fn have_one_committer(&self, a: Commit, b: Commit) -> bool {
        let [a, b] = [a, b]
            .map(|commit| Some(self.git.0.find_commit(commit.id).ok()?.committer().ok()?.email.to_owned()));
        a == b
    }

    pub fn subject(&self, commit: Commit) -> Option<String> {
        Some(self.git.0.find_commit(commit.id).ok()?.message().ok()?.summary().to_string())
    }

    /// Whether some file or folder is the same in both. A branch of pages or logs has none of the project's.
    pub fn share_files(&self, a: Commit, b: Commit) -> bool {
        let [a, b] = [a, b].map(|commit| {
            let tree = self.git.0.find_tree(commit.tree).ok()?;
            Some(tree.iter().flatten().map(|entry| entry.object_id()).collect::<FxHashSet<_>>())
        });
        a.zip(b).is_some_and(|(a, b)| !a.is_disjoint(&b))
    }

    /// What `revision` led to at `time`, as far as dates tell. A branch may be gone but for its remote.
    pub fn as_of(&self, revision: &str, time: Timestamp) -> Option<Commit> {
        let id = self.git.commit(revision).or_else(|| self.git.commit(&format!("origin/{revision}")))?;
        self.get(self.git.back_to(id, time)?)
    }

    /// For calls that ran in another folder. Our reflog is theirs too if the project was only renamed,
    /// but not if that folder was someone else's clone.
    pub fn forget_reflog_unless_it_fits<'c>(
        &mut self,
        named: Option<&str>,
        calls: impl Iterator<Item = &'c Call>,
    ) {
        let at_start = self.checkouts_before().last().map(|checkout| checkout.commit);
        let was_made_here = |id: &str| self.git.commit(id).is_some_and(|commit| self.was_made_here(commit));
        let mut made = calls.flat_map(announced_commits).take(1);
        if named.is_some_and(|named| self.git.commit(named) != at_start)
            || made.any(|(id, _)| !was_made_here(&id))
        {
            self.checkouts.clear();
        }
    }

    pub fn was_made_here(&self, commit: ObjectId) -> bool {
        self.checkouts
            .iter()
            .any(|checkout| checkout.commit == commit && checkout.kind == CheckoutKind::Commit)
    }

    pub fn checkouts_before(&self) -> &[Checkout] {
        &self.checkouts[..self.checkouts.iter().take_while(|checkout| checkout.at <= self.began).count()]
    }

    /// The commit that the session began on: the one `named` by its transcript, else by the reflog,
    /// else one that came before a commit `shown` in it, else by date.
    pub fn at_start(&self, named: Option<&str>, shown: impl FnOnce() -> Option<Commit>) -> Option<Commit> {
        let mut known = named.and_then(|named| self.git.commit(named));
        if known.is_none() && !self.is_logged() {
            known = shown().and_then(|shown| self.git.back_to(shown.id, self.began));
        }
        self.get(known.or_else(|| self.git.checked_out_at(self.began))?)
    }

    /// Whether the reflog has every move from the start on.
    pub fn is_logged(&self) -> bool {
        !self.checkouts_before().is_empty()
    }

    /// The commits of every branch, and those that only the reflog keeps, oldest first.
    pub fn near(&self) -> &[Commit] {
        self.near.get_or_init(|| {
            let of_references = self.cache.tips.get_or_init(|| self.git.tips(&["refs/"]));
            let mut tips: Vec<_> = self
                .checkouts
                .iter()
                .map(|checkout| checkout.commit)
                .chain(of_references.iter().copied())
                .collect();
            let (mut seen, mut waiting, mut near) = (FxHashSet::default(), BinaryHeap::new(), Vec::new());
            while near.len() < MAX_WALKED {
                let new = tips.drain(..).filter(|id| seen.insert(*id)).filter_map(|id| self.get(id));
                waiting.extend(new.map(|commit| (commit.committed, commit.id)));
                let is_recent =
                    |(time, _): &(Timestamp, _)| *time > self.began.plus_seconds(-HORIZON_SECONDS);
                let Some((_, id)) = waiting.pop().filter(is_recent) else {
                    break;
                };
                if let Some((commit, parents)) = self.with_parents(id) {
                    near.push(commit);
                    tips.extend_from_slice(&parents);
                }
            }
            // The walk meets a child before its parent, which orders those made within one second.
            near.reverse();
            near.sort_by_key(|commit| commit.committed.0.abs_diff(self.began.0));
            near.truncate(MAX_KEPT);
            near.sort_by_key(|commit| commit.committed);
            near
        })
    }

    /// The near commits whose first parent is `parent`, oldest first.
    pub fn children_of(&self, parent: ObjectId) -> &[Commit] {
        let children = self.children.get_or_init(|| {
            let mut children: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for (parent, commit) in self.near().iter().filter_map(|commit| Some((commit.parent?, commit))) {
                children.entry(parent).or_default().push(*commit);
            }
            children
        });
        children.get(&parent).map_or(&[], Vec::as_slice)
    }

    fn inside(&self, (id, is_folder): Item, name: &str) -> Option<Item> {
        is_folder.then(|| self.listing(id)?.get(name.as_bytes()).copied())?
    }

    pub fn blob_at(&self, commit: &Commit, path: &RelPath) -> Option<ObjectId> {
        let mut names = path.as_str().split('/');
        let (id, is_folder) =
            names.try_fold((commit.tree, true), |folder, name| self.inside(folder, name))?;
        (!is_folder).then_some(id)
    }

    /// Each commit that has the file, with its blob there, oldest first.
    pub fn versions_of(&self, path: &RelPath) -> Vec<(Commit, ObjectId)> {
        let blob = |(commit, item): (&Commit, &Option<Item>)| match item {
            Some((blob, false)) => Some((*commit, *blob)),
            _ => None,
        };
        self.near().iter().zip(self.in_each_commit(path).iter()).filter_map(blob).collect()
    }

    /// Works down from the folder's answer, which the files in it share.
    fn in_each_commit(&self, path: &RelPath) -> Rc<[Option<Item>]> {
        if let Some(known) = self.by_commit.borrow().get(path) {
            return known.clone();
        }
        let items: Rc<[_]> = match path.parent() {
            None => self.near().iter().map(|commit| Some((commit.tree, true))).collect(),
            Some(folder) => {
                let folders = self.in_each_commit(&folder);
                let unchanged = folders.chunk_by(|a, b| a == b).flat_map(|same| {
                    std::iter::repeat_n(
                        same[0].and_then(|folder| self.inside(folder, path.name())),
                        same.len(),
                    )
                });
                unchanged.collect()
            }
        };
        self.by_commit.borrow_mut().insert(path.clone(), items.clone());
        items
    }

    pub fn content(&self, blob: ObjectId) -> Option<Arc<[u8]>> {
        self.cache.contents.get(&blob).or_else(|| {
            let found = self.git.0.find_blob(blob).ok()?;
            Some(self.cache.contents.keep(blob, found.data.as_slice().into(), found.data.len()))
        })
    }
}
