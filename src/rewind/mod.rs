//! Changing the user's files, for `fork`, `revert` and the undoing of either.
//!
//! A plan is drawn up against the disk and changes nothing. Carrying it out follows three rules: no
//! byte goes before the snapshot store holds it durably, the journal names every file before the first is
//! written, and a file that is no longer as the plan saw it is never replaced.

mod disk;
mod journal;
mod plan;
mod refusal;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

pub use journal::{Journal, Point, Verb};
pub use plan::{Obstacle, Plan, Planner, Swap, Version, first_seen};
pub use refusal::{Refusal, RefusalKind, refusals};

use self::disk::Found;
use crate::model::{FileMode, RelPath, TreeId, hinted};
use crate::repo::Worktree;
use crate::snapshot::{FileChange, SnapshotStore, sweep_unfinished};
use crate::sys::names::Folding;

/// Makes the changes of `point`, and leaves it in the journal as a way back.
pub fn carry_out(worktree: &Worktree, snapshots: &SnapshotStore, point: &Point) -> Result<()> {
    carry_out_with(worktree, snapshots, point, |_| Ok(()))
}

/// `before_write` is told how many files are done.
fn carry_out_with(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    point: &Point,
    mut before_write: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let (root, journal) = (&worktree.root, Journal::of(worktree));
    let _no_captures = crate::snapshot::WorkingCopy::new(snapshots, worktree).lock()?;
    snapshots.keep_durably(point.blobs())?;
    let paths: Vec<_> = point.swaps.iter().map(|swap| &swap.path).collect();
    for (swap, found) in point.swaps.iter().zip(disk::survey(snapshots, root, &paths)?) {
        if !swap.starts_from(found) {
            return Err(changed_meanwhile(&swap.path));
        }
    }

    journal.begin(point)?;
    let mut write_all = || -> Result<()> {
        if point.is_undo {
            let folders = point.folders.iter().map(|(folder, _)| folder.on_disk(root));
            folders.chain([root.clone()]).for_each(|folder| sweep_unfinished(&folder));
        }
        let (removals, writes): (Vec<_>, Vec<_>) = point.swaps.iter().partition(|swap| swap.after.is_none());
        for (done, swap) in removals.iter().chain(&writes).enumerate() {
            before_write(done)?;
            if done == removals.len() {
                disk::respell_folders(root, &removals, &writes)?;
            }
            write(snapshots, root, swap, &point.folders)
                .with_context(|| format!("cannot write {}", swap.path))?;
        }
        Ok(())
    };
    write_all()
        .map_err(|error| hinted(format!("{} stopped midway: {error:#}", point.label), point.remedy()))?;
    journal.end(point)
}

fn write(
    snapshots: &SnapshotStore,
    root: &Path,
    swap: &Swap,
    folders: &[(RelPath, Option<u32>)],
) -> Result<()> {
    // An editor takes no lock of ours, so the last look comes as late as it can.
    anyhow::ensure!(
        swap.starts_from(disk::look(snapshots, root, &swap.path)?),
        "something else has just changed it"
    );
    let Some(after) = swap.after else {
        let before = swap.before.map(|before| before.entry);
        return snapshots.lay_out(root, &[FileChange { path: swap.path.clone(), before, after: None }]);
    };
    for folder in disk::folders_above(&swap.path) {
        let known = folders.binary_search_by(|(known, _)| known.cmp(&folder)).ok();
        let on_disk = folder.on_disk(root);
        match (on_disk.symlink_metadata(), known.and_then(|index| folders[index].1)) {
            (Ok(found), _) if found.is_dir() => {}
            (Err(_), Some(mode)) => {
                DirBuilder::new().mode(mode).create(&on_disk)?;
                fs::set_permissions(&on_disk, Permissions::from_mode(mode))?;
            }
            _ => fs::create_dir(on_disk)?,
        }
    }
    snapshots.write_entry(root, &swap.path, after.entry, after.permissions)
}

fn changed_meanwhile(path: &RelPath) -> anyhow::Error {
    hinted(
        format!("{path} changed while its new content was being prepared, so no file was touched"),
        "wait for the agent or editor to finish, and run this again",
    )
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
        let after = Version::like(entry, here.map(|file| file.permissions().mode()));
        swaps.push(Swap { path, before: None, after: Some(after) });
    }
    if !dry_run {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let folders = disk::folders_of(&worktree.root, &swaps, &[]);
        for swap in &swaps {
            write(snapshots, folder, swap, &folders)
                .with_context(|| format!("cannot write {}", swap.path.on_disk(folder).display()))?;
        }
    }
    Ok(swaps)
}

impl Swap {
    fn starts_from(&self, found: Found) -> bool {
        match found {
            Found::File(version) => Some(version.entry) == self.before.map(|before| before.entry),
            Found::Absent | Found::Folder => self.before.is_none(),
            Found::Unstorable(_) => false,
        }
    }
}

impl Version {
    /// With the permissions that a file takes when it replaces one that has `permissions`.
    fn like(entry: crate::model::Entry, permissions: Option<u32>) -> Self {
        Self {
            entry,
            permissions: permissions.and_then(|old| crate::snapshot::carried_permissions(old, entry.mode)),
        }
    }

    fn is_link(&self) -> bool {
        self.entry.mode == FileMode::Link
    }
}
