//! One worktree's side of snapshotting: its lock, its stat cache and the last state captured.
//!
//! All worktrees of a repository share one object store, but each has its own `WorkingCopy`. Its lock
//! orders every capture of that worktree and every write to its files. A state is recorded here only
//! after its objects have been written.

use std::cell::RefCell;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::stat_cache::{self, StatCache};
use super::store::SnapshotStore;
use crate::model::{BlobId, RelPath, Timestamp, TreeId};
use crate::repo::{Lock, Worktree};
use crate::sys::os;

/// It also holds two tree ids in hex, one for each `Mark`.
const LOCK_FILE: &str = "last-capture";
const ID_LENGTH: usize = 40;

#[derive(Clone, Copy)]
enum Mark {
    Captured,
    Reported,
}

impl Mark {
    fn offset(self) -> u64 {
        self as u64 * ID_LENGTH as u64
    }
}

#[derive(Clone)]
pub struct WorkingCopy<'a> {
    pub snapshots: &'a SnapshotStore,
    pub worktree: &'a Worktree,
    dir: PathBuf,
}

/// The right to capture a worktree, and to write its files. One process has it at a time.
pub struct LockedWorkingCopy<'a> {
    working_copy: WorkingCopy<'a>,
    lock: Lock,
    locked_at: Timestamp,
    pub(super) late_changes: RefCell<Vec<(RelPath, Timestamp)>>,
}

impl<'a> WorkingCopy<'a> {
    pub fn new(snapshots: &'a SnapshotStore, worktree: &'a Worktree) -> Self {
        // A temporary object store serves one worktree, and must not disturb that worktree's record.
        let dir = if snapshots.dir() == worktree.repository.snapshots_dir() {
            worktree.state_dir()
        } else {
            snapshots.dir().into()
        };
        Self { snapshots, worktree, dir }
    }

    /// Whether the worktree was ever captured. This is faster than opening the object store.
    pub fn has_captured(worktree: &Worktree) -> bool {
        let file = worktree.state_dir().join(LOCK_FILE);
        file.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Waits for the lock.
    pub fn lock(self) -> Result<LockedWorkingCopy<'a>> {
        let lock = match Lock::wait(&self.file(LOCK_FILE)) {
            // No hook or command has run in this worktree yet.
            Err(_) if !self.dir.exists() => {
                self.worktree.repository.remember(self.worktree)?;
                Lock::wait(&self.file(LOCK_FILE))?
            }
            lock => lock?,
        };
        Ok(LockedWorkingCopy {
            working_copy: self,
            lock,
            locked_at: Timestamp::now(),
            late_changes: RefCell::default(),
        })
    }

    /// Frees the space of the stat cache, for a worktree that was removed.
    pub fn drop_stat_cache(&self) -> Result<()> {
        let file = self.file(stat_cache::FILE_NAME);
        let removed = crate::sys::folder::if_present(fs::remove_file(&file));
        removed.map(drop).with_context(|| format!("cannot remove {}", file.display()))
    }

    /// The number of lines in each file of the last full capture; `None` for a binary file.
    pub fn line_counts(&self) -> FxHashMap<BlobId, Option<u32>> {
        let bytes = self.stat_cache_bytes();
        let cache = StatCache::parse(&bytes);
        cache.files().map(|(_, _, stored)| (stored.entry().blob, stored.lines)).collect()
    }

    /// Empty if it cannot be read, since the next scan rebuilds it.
    pub(super) fn stat_cache_bytes(&self) -> Vec<u8> {
        fs::read(self.file(stat_cache::FILE_NAME)).unwrap_or_default()
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }
}

impl<'a> std::ops::Deref for LockedWorkingCopy<'a> {
    type Target = WorkingCopy<'a>;

    fn deref(&self) -> &Self::Target {
        &self.working_copy
    }
}

impl LockedWorkingCopy<'_> {
    /// The last state captured.
    pub fn last(&self) -> Result<Option<TreeId>> {
        self.read_mark(Mark::Captured)
    }

    /// The last state that a hook put in the inbox. Commands also capture between two hooks, and
    /// that must not hide a change from the call that made it.
    pub fn last_reported(&self) -> Result<Option<TreeId>> {
        match self.read_mark(Mark::Reported)? {
            Some(tree) => Ok(Some(tree)),
            None => self.last(),
        }
    }

    pub fn set_reported(&self, tree: TreeId) -> Result<()> {
        self.write_mark(Mark::Reported, tree)
    }

    /// Every state that the next capture may build on.
    pub fn bases(&self) -> Result<Vec<TreeId>> {
        let cached = StatCache::parse(&self.stat_cache_bytes()).tree();
        Ok([self.last()?, self.last_reported()?, cached].into_iter().flatten().collect())
    }

    /// After the worktree's first capture: the files that had already changed since recording began,
    /// and when.
    pub fn late_changes(&self) -> Vec<(RelPath, Timestamp)> {
        self.late_changes.take()
    }

    /// Writes the new objects, and makes `tree` the last state captured.
    pub(super) fn publish(&self, tree: TreeId) -> Result<()> {
        self.snapshots.flush()?;
        self.write_mark(Mark::Captured, tree)
    }

    pub(super) fn file_system_time(&self) -> Result<Timestamp> {
        self.lock.file_system_time()
    }

    /// A time that is no later than that of any step made from a capture under this lock. Commands
    /// date their steps by the system's clock, and hooks by the file system's.
    pub(super) fn capture_time(&self) -> Result<Timestamp> {
        Ok(self.locked_at.min(self.file_system_time()?))
    }

    fn write_mark(&self, mark: Mark, tree: TreeId) -> Result<()> {
        let written = os::write_all_at(self.lock.file(), tree.to_string().as_bytes(), mark.offset());
        written.with_context(|| format!("cannot write {}", self.file(LOCK_FILE).display()))
    }

    /// `None` if it was never set, or if a power cut lost the mark or its state.
    fn read_mark(&self, mark: Mark) -> Result<Option<TreeId>> {
        let mut hex = [0; ID_LENGTH];
        match os::read_exact_at(self.lock.file(), &mut hex, mark.offset()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", self.file(LOCK_FILE).display()))?,
        }
        let tree = gix::ObjectId::from_hex(&hex).ok().map(TreeId);
        Ok(tree.filter(|tree| self.snapshots.has_state(*tree)))
    }
}
