//! Carries a plan out. This is the only code that writes the user's files.
//!
//! No byte is replaced before the snapshot store holds it durably. The journal names every file before
//! the first is written. A file that is no longer as the plan saw it is never replaced.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use super::disk::{self, Found, changed_meanwhile};
use super::journal::{Journal, Point};
use super::replacement::{Swap, Version};
use crate::model::{FileMode, RelPath, TreeId, hinted};
use crate::repo::Worktree;
use crate::secrets::is_secret_file;
use crate::snapshot::{SnapshotStore, WorkingCopy, is_unfinished};
use crate::sys::folder::{Content, Folder, Replace};
use crate::sys::names::{Folding, Spellings};
use crate::sys::os;

/// Makes the changes of `point`, and records them in the journal so that they can be undone.
pub fn carry_out(worktree: &Worktree, snapshots: &SnapshotStore, point: &Point) -> Result<()> {
    carry_out_with(worktree, snapshots, point, |_| Ok(()))
}

/// `before_write` is told how many files are done.
pub(super) fn carry_out_with(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    point: &Point,
    mut before_write: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let (root, journal) = (&worktree.root, Journal::of(worktree));
    let _no_captures = WorkingCopy::new(snapshots, worktree).lock()?;
    snapshots.keep_durably(point.blobs())?;
    let paths: Vec<_> = point.swaps.iter().map(|swap| &swap.path).collect();
    for (swap, found) in point.swaps.iter().zip(disk::survey(snapshots, root, &paths)?) {
        if !found.is_start_of(swap) {
            return Err(changed_meanwhile(&swap.path));
        }
    }

    let top = Folder::open(root)?;
    journal.begin(point)?;
    let mut write_all = || -> Result<()> {
        if point.is_undo {
            let folders = point.folders.iter().map(|(folder, _)| folder);
            folders.chain([&RelPath::root()]).try_for_each(|folder| remove_unfinished(&top, folder))?;
        }
        let (removals, writes): (Vec<_>, Vec<_>) = point.swaps.iter().partition(|swap| swap.after.is_none());
        for (done, swap) in removals.iter().chain(&writes).enumerate() {
            before_write(done)?;
            if done == removals.len() {
                respell_folders(&top, &removals, &writes)?;
            }
            write(snapshots, &top, swap, &point.folders)
                .with_context(|| format!("cannot write {}", swap.path))?;
        }
        Ok(())
    };
    write_all()
        .map_err(|error| hinted(format!("{} stopped midway: {error:#}", point.label), point.remedy()))?;
    journal.end(point)
}

/// Writes or removes one file below `top`, through folder handles, so that no link is followed.
fn write(
    snapshots: &SnapshotStore,
    top: &Folder,
    swap: &Swap,
    folders: &[(RelPath, Option<u32>)],
) -> Result<()> {
    let changed = "something else has just changed it";
    let found = disk::look(snapshots, top.path(), &swap.path)?;
    anyhow::ensure!(found.is_start_of(swap), changed);
    let mut parent = top.folder(".")?;
    for folder in disk::folders_above(&swap.path) {
        let known = folders.binary_search_by(|(known, _)| known.cmp(&folder)).ok();
        parent = parent.restore_folder(folder.name(), known.and_then(|index| folders[index].1))?;
    }
    if found == Found::Folder {
        remove_empty_folders(&parent, swap.path.name().as_ref())
            .context("a folder with other files in it is in the way")?;
    }

    let content = snapshots.content_or_empty(swap.after.map(|after| after.entry))?;
    let new = match swap.after {
        None => Content::Nothing,
        Some(after) if after.is_link() => Content::Link(os::path_of(&content)),
        Some(after) => Content::File(&content, how_to_write(&swap.path, after)),
    };
    // An editor takes no lock of ours, so the old file is compared once more after it is moved aside.
    let is_unchanged =
        |file: &Path| snapshots.put_file(file).is_ok_and(|now| now == swap.before.map(|old| old.entry));
    let expected = swap.before.map(|_| &is_unchanged as &dyn Fn(&Path) -> bool);
    anyhow::ensure!(parent.swap(swap.path.name(), new, expected)?, changed);
    if swap.after.is_none() {
        // A folder goes with its last file. The first one that is not empty ends this.
        let folders = Vec::from_iter(disk::folders_above(&swap.path));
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
fn respell_folders(top: &Folder, removals: &[&Swap], writes: &[&Swap]) -> Result<()> {
    let above =
        |swaps: &[&Swap]| BTreeSet::from_iter(swaps.iter().flat_map(|swap| disk::folders_above(&swap.path)));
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
) -> Result<Vec<Swap>> {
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
    let mut swaps = Vec::new();
    for (path, entry) in snapshots.files(tree)? {
        snapshots.blob(entry.blob)?;
        let here = path.on_disk(&worktree.root).symlink_metadata().ok().filter(fs::Metadata::is_file);
        let after = Version::like(entry, here.map(|file| os::mode(&file)));
        swaps.push(Swap { path, before: None, after: Some(after) });
    }
    if !dry_run {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let (top, folders) = (Folder::open(folder)?, disk::folders_of(&worktree.root, &swaps, &[]));
        for swap in &swaps {
            write(snapshots, &top, swap, &folders)
                .with_context(|| format!("cannot write {}", swap.path.on_disk(folder).display()))?;
        }
    }
    Ok(swaps)
}
