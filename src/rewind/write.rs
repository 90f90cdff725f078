//! Carries a plan out. This is the only code that writes the user's files.
//!
//! No byte is replaced before the snapshot store holds it durably. The journal names every file before
//! the first is written. A file that is no longer as the plan saw it is never replaced.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use super::disk::{self, OnDisk, changed_meanwhile};
use super::journal::{Journal, JournalEntry};
use super::replacement::{FileReplacement, Version};
use crate::model::{FileMode, RelPath, TreeId, hinted};
use crate::repo::Worktree;
use crate::secrets::is_secret_file;
use crate::snapshot::{SnapshotStore, WorkingCopy, is_unfinished};
use crate::sys::folder::{Content, Folder, Replace};
use crate::sys::names::{Folding, Spellings};
use crate::sys::os;

/// Makes the changes of `rewind`, and records them in the journal so that they can be undone.
pub fn carry_out(worktree: &Worktree, snapshots: &SnapshotStore, rewind: &JournalEntry) -> Result<()> {
    carry_out_with(worktree, snapshots, rewind, |_| Ok(()))
}

/// `before_write` is told how many files are done.
pub(super) fn carry_out_with(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    rewind: &JournalEntry,
    mut before_write: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let (root, journal) = (&worktree.root, Journal::of(worktree));
    let _no_captures = WorkingCopy::new(snapshots, worktree).lock()?;
    snapshots.keep_durably(rewind.blobs())?;
    let paths: Vec<_> = rewind.replacements.iter().map(|replacement| &replacement.path).collect();
    for (replacement, found) in rewind.replacements.iter().zip(disk::survey(snapshots, root, &paths)?) {
        if !found.is_start_of(replacement) {
            return Err(changed_meanwhile(&replacement.path));
        }
    }

    let top = Folder::open(root)?;
    journal.begin(rewind)?;
    let mut write_all = || -> Result<()> {
        if rewind.is_undo {
            let folders = rewind.folders.iter().map(|(folder, _)| folder);
            folders.chain([&RelPath::root()]).try_for_each(|folder| remove_unfinished(&top, folder))?;
        }
        let (removals, writes): (Vec<_>, Vec<_>) =
            rewind.replacements.iter().partition(|replacement| replacement.after.is_none());
        for (done, replacement) in removals.iter().chain(&writes).enumerate() {
            before_write(done)?;
            if done == removals.len() {
                respell_folders(&top, &removals, &writes)?;
            }
            write(snapshots, &top, replacement, &rewind.folders)
                .with_context(|| format!("cannot write {}", replacement.path))?;
        }
        Ok(())
    };
    write_all()
        .map_err(|error| hinted(format!("{} stopped midway: {error:#}", rewind.label), rewind.remedy()))?;
    journal.end(rewind)
}

/// Writes or removes one file below `top`, through folder handles, so that no link is followed.
fn write(
    snapshots: &SnapshotStore,
    top: &Folder,
    replacement: &FileReplacement,
    folders: &[(RelPath, Option<u32>)],
) -> Result<()> {
    let changed = "something else has just changed it";
    let found = disk::look(snapshots, top.path(), &replacement.path)?;
    anyhow::ensure!(found.is_start_of(replacement), changed);
    let mut parent = top.folder(".")?;
    for folder in disk::folders_above(&replacement.path) {
        let known = folders.binary_search_by(|(known, _)| known.cmp(&folder)).ok();
        parent = parent.restore_folder(folder.name(), known.and_then(|index| folders[index].1))?;
    }
    if found == OnDisk::Folder {
        remove_empty_folders(&parent, replacement.path.name().as_ref())
            .context("a folder with other files in it is in the way")?;
    }

    let content = snapshots.content_or_empty(replacement.after.map(|after| after.entry))?;
    let new = match replacement.after {
        None => Content::Nothing,
        Some(after) if after.is_link() => Content::Link(os::path_of(&content)),
        Some(after) => Content::File(&content, how_to_write(&replacement.path, after)),
    };
    // An editor takes no lock of ours, so the old file is compared once more after it is moved aside.
    let is_unchanged = |file: &Path| {
        snapshots.put_file(file).is_ok_and(|now| now == replacement.before.map(|old| old.entry))
    };
    let expected = replacement.before.map(|_| &is_unchanged as &dyn Fn(&Path) -> bool);
    anyhow::ensure!(parent.swap(replacement.path.name(), new, expected)?, changed);
    if replacement.after.is_none() {
        // A folder goes with its last file. The first one that is not empty ends this.
        let folders = Vec::from_iter(disk::folders_above(&replacement.path));
        folders.iter().rev().try_for_each(|folder| top.remove_empty_folder(folder.as_str())).ok();
    }
    Ok(())
}

fn how_to_write(path: &RelPath, version: Version) -> Replace {
    let how = Replace::default();
    match (version.permissions, version.entry.mode == FileMode::Executable) {
        (Some(mode), _) => how.mode(mode),
        // Snapshots hold no permissions, and a file of secrets must not come back readable by all.
        (None, true) if is_secret_file(path.as_str()) => how.mode(0o700),
        (None, false) if is_secret_file(path.as_str()) => how.private(),
        (None, true) => how.executable(),
        (None, false) => how,
    }
}

/// Empty folders are in no snapshot, so some may be left where a file is to go.
fn remove_empty_folders(parent: &Folder, name: &OsStr) -> io::Result<()> {
    let folder = parent.folder(name)?;
    for (inner, _) in folder.entries()? {
        remove_empty_folders(&folder, &inner)?;
    }
    parent.remove_empty_folder(name)
}

/// Removes the files that a killed rewind had not yet moved into place.
fn remove_unfinished(top: &Folder, folder: &RelPath) -> io::Result<()> {
    // Whatever has taken the folder's place holds none.
    let Ok(folder) = top.folder(folder.as_str()) else { return Ok(()) };
    let mut unfinished =
        folder.entries()?.into_iter().filter(|(name, _)| is_unfinished(&name.to_string_lossy()));
    unfinished.try_for_each(|(name, _)| folder.remove_file(name))
}

/// A folder that still holds ignored files outlasts the removal of its others. If files are then
/// written to it under another spelling, it takes that spelling.
fn respell_folders(top: &Folder, removals: &[&FileReplacement], writes: &[&FileReplacement]) -> Result<()> {
    let above = |replacements: &[&FileReplacement]| {
        BTreeSet::from_iter(
            replacements.iter().flat_map(|replacement| disk::folders_above(&replacement.path)),
        )
    };
    let left = disk::Names::new(Folding::at(top.path()), &above(removals));
    for folder in above(writes).iter().filter(|folder| left.like(folder).is_some_and(|old| old != *folder)) {
        let spelled = Spellings::below(top.path()).of(folder);
        if spelled.name() != folder.name() {
            top.rename(spelled.as_str(), folder.as_str())?;
        }
    }
    Ok(())
}

/// Lays a state out in `folder`, which must be new or empty. What is private in the project is
/// private there.
pub fn copy_out(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    tree: TreeId,
    folder: &Path,
    dry_run: bool,
) -> Result<Vec<FileReplacement>> {
    let elsewhere = "name a new folder outside the project";
    if worktree.would_hold(folder) {
        return Err(hinted(format!("{} is inside the project", folder.display()), elsewhere));
    }
    if folder.symlink_metadata().is_ok() && !folder.read_dir().is_ok_and(|mut names| names.next().is_none()) {
        return Err(hinted(format!("{} is not an empty folder", folder.display()), elsewhere));
    }
    snapshots.check_reads();
    if let Some(twins) = snapshots.without_twins(tree, Folding::at(folder))?.1.first() {
        let hint = "name a folder on a disk that tells them apart";
        return Err(hinted(format!("{twins} in {}, so no file was written", folder.display()), hint));
    }
    let mut replacements = Vec::new();
    for (path, entry) in snapshots.files(tree)? {
        snapshots.blob(entry.blob)?;
        let here = path.on_disk(&worktree.root).symlink_metadata().ok().filter(fs::Metadata::is_file);
        let after = Version::like(entry, here.map(|file| os::mode(&file)));
        replacements.push(FileReplacement { path, before: None, after: Some(after) });
    }
    if !dry_run {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let (top, folders) = (Folder::open(folder)?, disk::folders_of(&worktree.root, &replacements, &[]));
        for replacement in &replacements {
            write(snapshots, &top, replacement, &folders)
                .with_context(|| format!("cannot write {}", replacement.path.on_disk(folder).display()))?;
        }
    }
    Ok(replacements)
}
