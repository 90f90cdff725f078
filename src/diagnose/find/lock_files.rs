//! Keeps a lock file in step with a manifest that is undone.
//!
//! An agent often edits the manifest in one step, and lets the package manager update the lock file in
//! the next. The two are still one change.

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashSet;

use crate::model::dependencies::{LOCK_FILES, lock_file_of};
use crate::model::{RelPath, TreeId};
use crate::snapshot::SnapshotStore;

/// `undone` is `base` with a change taken back that was made on `before`. Where that restores a manifest,
/// and the lock file has since followed the change, this restores the lock file too.
pub(super) fn restore(snapshots: &SnapshotStore, [before, base, undone]: [TreeId; 3]) -> Result<TreeId> {
    let mut restored = Vec::new();
    for manifest in snapshots.diff(base, undone)? {
        let is_manifest = LOCK_FILES.iter().any(|lock| lock.manifests.contains(&manifest.path.name()));
        if !is_manifest || manifest.after != snapshots.entry(before, &manifest.path)? {
            continue;
        }
        let since = snapshots.diff(before, undone)?;
        let lock: Option<&RelPath> = lock_file_of(&manifest.path, since.iter().map(|file| &file.path));
        let Some(lock) = since.iter().find(|file| Some(&file.path) == lock) else { continue };
        let [new, old, old_lock, new_lock] = [manifest.before, manifest.after, lock.before, lock.after]
            .map(|entry| snapshots.content_or_empty(entry));
        let (new, old, old_lock, new_lock) = (new?, old?, old_lock?, new_lock?);
        let is_locked = |word: &&[u8]| old_lock.find_iter(word).count() != new_lock.find_iter(word).count();
        if words(&old).symmetric_difference(&words(&new)).any(is_locked) {
            restored.push((lock.path.clone(), lock.before));
        }
    }
    snapshots.edit_tree(undone, &restored)
}

/// Names and versions.
fn words(text: &[u8]) -> FxHashSet<&[u8]> {
    let words = text.split(|&byte| !byte.is_ascii_alphanumeric() && !b".-_".contains(&byte));
    words.filter(|word| !word.is_empty()).collect()
}
