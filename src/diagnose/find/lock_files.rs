//! Keeps a lock file in step with a manifest that is undone.
//!
//! An agent often edits the manifest in one step, and lets the package manager update the lock file in
//! the next. The two are still one change.

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashSet;

use crate::model::dependencies::{LOCK_FILES, LockFile, lock_file_of};
use crate::model::{RelPath, Step, TreeId};
use crate::snapshot::{FileChange, SnapshotStore};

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
        if follows(snapshots, lock, &manifest)? {
            restored.push((lock.path.clone(), lock.before));
        }
    }
    snapshots.edit_tree(undone, &restored)
}

/// The changes by which the `undone` lock files caught up with a culprit, which made the changes `owned`
/// and left the state `left`. That is the first of the `later` steps to write each, unless it also locked
/// a change that another step made to a manifest.
pub(super) fn catching_up(
    snapshots: &SnapshotStore,
    undone: &[FileChange],
    left: TreeId,
    owned: &[FileChange],
    later: &[Step],
) -> Result<Vec<FileChange>> {
    let is_behind =
        |path: &&RelPath| LockFile::of(path).is_some() && owned.iter().all(|own| own.path != **path);
    let mut changes = Vec::new();
    for path in undone.iter().map(|file| &file.path).filter(is_behind) {
        let Some(tree) = later.iter().find(|step| step.files.contains(path)).and_then(|step| step.tree)
        else {
            continue;
        };
        let is_manifest = |file: &&FileChange| lock_file_of(&file.path, [path]).is_some();
        let since = snapshots.diff(left, tree)?;
        let Some(lock) = since.iter().find(|file| file.path == *path) else { continue };
        if since.iter().any(|file| is_manifest(&file))
            || !undone.iter().filter(is_manifest).all(|manifest| owned.contains(manifest))
        {
            continue;
        }
        for manifest in undone.iter().filter(is_manifest) {
            if follows(snapshots, lock, manifest)? {
                changes.push(lock.clone());
                break;
            }
        }
    }
    Ok(changes)
}

/// Whether the change to a lock file has a name or a version of the change to its manifest.
fn follows(snapshots: &SnapshotStore, lock: &FileChange, manifest: &FileChange) -> Result<bool> {
    let [old, new, old_lock, new_lock] = [manifest.before, manifest.after, lock.before, lock.after]
        .map(|entry| snapshots.content_or_empty(entry));
    let (old, new, old_lock, new_lock) = (old?, new?, old_lock?, new_lock?);
    let is_locked = |word: &&[u8]| old_lock.find_iter(word).count() != new_lock.find_iter(word).count();
    Ok(words(&old).symmetric_difference(&words(&new)).any(is_locked))
}

/// Names and versions.
fn words(text: &[u8]) -> FxHashSet<&[u8]> {
    let words = text.split(|&byte| !byte.is_ascii_alphanumeric() && !b".-_".contains(&byte));
    words.filter(|word| !word.is_empty()).collect()
}
