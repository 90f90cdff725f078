//! Stores a worktree's files as a state, reading only those that changed since the last capture.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::bulk::BulkWriter;
use super::rules::Rules;
use super::scan::{self, Unread};
use super::stat_cache::{self, ItemKind, SkipReason, StatCache, Stored};
use super::store::SnapshotStore;
use super::uncaptured::Move;
use super::working_copy::LockedWorkingCopy;
use crate::model::{BlobId, Entry, FileMode, RelPath, TreeId, count_lines};
use crate::sys::disk::open_file;
use crate::sys::folder::if_present;
use crate::sys::names::Folding;
use crate::sys::os;
use crate::sys::parallel;
use crate::sys::stat::Top;

/// Written by a scan that went over the budget, so that the next hooks do not walk the tree again.
const OVER_BUDGET_FILE: &str = "over-budget";
const RETRY_OVER_BUDGET: Duration = Duration::from_secs(600);
/// From this many files on, their contents are not held in memory.
const BULK_FROM: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Capture {
    pub tree: TreeId,
    /// Files that are on disk and not ignored, but are not in the state.
    pub skipped: Vec<(String, SkipReason)>,
}

/// The error of a capture in a project that gets no states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoStates {
    #[error("snapshots are not taken of a home folder; work in a project's own folder")]
    Home,
    #[error(
        "the project is too large for snapshots; ignore its data folders, or raise `max_files` in \
         .agentcov.toml"
    )]
    OverBudget,
}

impl SnapshotStore {
    /// Stores the file or link at `path`, even if it is ignored. `None` when it cannot be read.
    pub fn put_file(&self, path: &Path) -> Result<Option<Entry>> {
        Ok(store_file(path, &mut Vec::new(), &mut |content| self.put_blob(content))?.map(Stored::entry))
    }

    fn store_files(
        &self,
        bulk: &BulkWriter<'_>,
        root: &Path,
        files: &[Unread],
    ) -> Result<Vec<Option<Stored>>> {
        if files.len() < BULK_FROM {
            let store = |file: &Unread| {
                store_file(&file.path.on_disk(root), &mut Vec::new(), &mut |content| self.put_blob(content))
            };
            return parallel::map(files, 32, store).into_iter().collect();
        }
        bulk.map(files, |file, buffer, put| store_file(&file.path.on_disk(root), buffer, put))
    }
}

fn store_file(
    path: &Path,
    content: &mut Vec<u8>,
    put: &mut dyn FnMut(&[u8]) -> Result<BlobId>,
) -> Result<Option<Stored>> {
    let Some(mode) = read_file(path, content) else { return Ok(None) };
    let blob = <[u8; 20]>::try_from(put(content)?.0.as_bytes())?.into();
    Ok(Some(Stored { mode, blob, lines: count_lines(content) }))
}

impl LockedWorkingCopy<'_> {
    /// Captures the whole worktree.
    pub fn capture(&self) -> Result<Capture> {
        if self.worktree.is_home() {
            return Err(NoStates::Home.into());
        }
        let (snapshots, root) = (self.snapshots, &self.worktree.root);
        let bytes = self.stat_cache_bytes();
        let mut old = StatCache::parse(&bytes);
        if !old.tree().is_some_and(|tree| snapshots.has_state(tree)) {
            old = StatCache::default();
        }
        let Some(mut scan) = scan::scan(self.worktree, old, self.file_system_time()?)? else {
            crate::sys::folder::write(&self.file(OVER_BUDGET_FILE), b"")?;
            return Err(NoStates::OverBudget.into());
        };
        if_present(fs::remove_file(self.file(OVER_BUDGET_FILE)))?;

        if scan.cache.tree.is_none()
            && let Some(since) = self.worktree.recording_since()
        {
            let late = scan.unread.iter().filter(|file| file.changed > since);
            self.late_changes.replace(late.map(|file| (file.path.clone(), file.changed)).collect());
        }
        let bulk = BulkWriter::new(snapshots);
        let stored = snapshots.store_files(&bulk, root, &scan.unread)?;
        let mut changes: Vec<_> = scan.dropped.into_iter().map(|path| (path, None)).collect();
        let mut entered = Vec::new();
        let tree = bulk.finish_during(|| {
            for (file, stored) in scan.unread.into_iter().zip(stored) {
                let listing = &mut scan.cache.listings[file.listing];
                if let Some((stored, index)) = stored.zip(listing.position(file.path.name())) {
                    listing.items[index].kind = ItemKind::File { signature: file.signature, stored };
                    if file.was_uncaptured {
                        entered.push(file.path.clone());
                    }
                    changes.push((file.path, Some(stored.entry())));
                }
            }
            snapshots.edit_tree(scan.cache.tree().unwrap_or(TreeId::empty()), &changes)
        })?;
        let capture = Capture { tree, skipped: scan.cache.skipped() };
        tracing::debug!(%tree, changed = changes.len(), skipped = capture.skipped.len(), "captured the worktree");
        if scan.cache_changed {
            self.log_move(Move::Entered, &entered)?;
            self.log_move(Move::Left, &self.no_longer_captured(&capture)?)?;
        }
        self.publish(tree)?;
        if scan.cache_changed {
            scan.cache.tree = Some(tree.0.as_bytes().try_into()?);
            stat_cache::write(
                &self.file(stat_cache::FILE_NAME),
                &postcard::to_extend(&scan.cache, Vec::with_capacity(bytes.len() + 4096))?,
            )?;
        }
        Ok(capture)
    }

    /// The files of the last state that are missing from `capture` although they are still on disk.
    fn no_longer_captured(&self, capture: &Capture) -> Result<Vec<RelPath>> {
        // If a power cut damaged the last state, that must not stop new ones from being captured.
        let Some(Ok(changes)) = self.last()?.map(|last| self.snapshots.diff(last, capture.tree)) else {
            return Ok(Vec::new());
        };
        let skipped: FxHashSet<&str> = capture.skipped.iter().map(|(path, _)| path.as_str()).collect();
        let rules = Rules::new(self.worktree);
        let is_still_there = |path: &RelPath| {
            let on_disk = path.on_disk(&self.worktree.root).symlink_metadata();
            on_disk.is_ok_and(|file| !file.is_dir())
                && (skipped.contains(path.as_str()) || !rules.covers(path))
        };
        let removed = changes.into_iter().filter(|change| change.after.is_none());
        Ok(removed.map(|change| change.path).filter(is_still_there).collect())
    }

    /// Captures only the files at `paths`, on top of the state `last`.
    pub fn capture_files(&self, last: TreeId, paths: &[RelPath]) -> Result<TreeId> {
        let (top, rules) = (Top::open(&self.worktree.root)?, Rules::new(self.worktree));
        let (mut changes, mut left) = (Vec::new(), Vec::new());
        for path in paths {
            // The disk may treat this as a name that the state spells differently. Only a scan can tell.
            if self.snapshots.spelled(last, path, Folding::CaseAndForm)? != *path {
                return Ok(self.capture()?.tree);
            }
            let was_captured = self.snapshots.entry(last, path)?.is_some();
            let mut entry = None;
            if let Some(stat) = top.stat(path.as_str()).filter(|stat| !stat.is_folder()) {
                if (was_captured || rules.covers(path))
                    && scan::reason_to_skip(self.worktree, &rules, path, &stat, was_captured).is_none()
                {
                    entry = self.snapshots.put_file(&path.on_disk(&self.worktree.root))?;
                }
                if was_captured && entry.is_none() {
                    left.push(path.clone());
                }
            }
            changes.push((path.clone(), entry));
        }
        let tree = self.snapshots.edit_tree(last, &changes)?;
        if tree != last {
            self.log_move(Move::Left, &left)?;
            self.publish(tree)?;
        }
        Ok(tree)
    }

    /// Whether a recent scan found the project too large.
    pub fn was_over_budget(&self) -> bool {
        let found_at = self.file(OVER_BUDGET_FILE).metadata().and_then(|file| file.modified());
        found_at.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < RETRY_OVER_BUDGET))
    }

    /// Stores again, from the worktree's files, the objects of the last full capture that are `lost`.
    pub fn store_again(&self, lost: impl Fn(&gix::ObjectId) -> bool) -> Result<()> {
        let bytes = self.stat_cache_bytes();
        let mut files = Vec::new();
        for (folder, name, stored) in StatCache::parse(&bytes).files() {
            let Some(path) = RelPath::new(folder).and_then(|folder| folder.join(name)) else { continue };
            if lost(&stored.entry().blob.0) {
                self.snapshots.put_file(&path.on_disk(&self.worktree.root))?;
            }
            files.push((path, Some(stored.entry())));
        }
        self.snapshots.edit_tree(TreeId::empty(), &files).map(drop)
    }
}

/// Replaces `content`. `None` if the file cannot be read, which a capture reports as `SkipReason::Unreadable`.
fn read_file(path: &Path, content: &mut Vec<u8>) -> Option<FileMode> {
    let Ok(mut file) = open_file(path) else {
        *content = os::into_bytes(fs::read_link(path).ok()?);
        return Some(FileMode::Link);
    };
    let found = file.metadata().ok().filter(fs::Metadata::is_file)?;
    content.clear();
    content.reserve_exact(usize::try_from(found.len()).ok()? + 1);
    // With `take`, the size is not looked up a second time.
    file.by_ref().take(u64::MAX).read_to_end(content).ok()?;
    Some(if os::is_executable(&found) { FileMode::Executable } else { FileMode::Regular })
}
