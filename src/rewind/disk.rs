//! Looks at what is really at a path, whatever the snapshots say. It follows no link and writes no file.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::replacement::{FileReplacement, Version};
use crate::model::{RelPath, hinted};
use crate::snapshot::{MAX_FILE_BYTES, SkipReason, SnapshotStore};
use crate::sys::disk::is_writable;
use crate::sys::names::{Folding, Spellings};
use crate::sys::os;
use crate::sys::parallel;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OnDisk {
    Absent,
    /// Its bytes are now in the snapshot store, though not flushed.
    File(Version),
    Folder,
    Unstorable(SkipReason),
}

impl OnDisk {
    pub fn version(self) -> Option<Version> {
        if let Self::File(version) = self { Some(version) } else { None }
    }

    /// Whether this is what `replacement` was planned to replace.
    pub fn is_start_of(self, replacement: &FileReplacement) -> bool {
        match self {
            Self::File(version) => Some(version.entry) == replacement.before.map(|before| before.entry),
            Self::Absent | Self::Folder => replacement.before.is_none(),
            Self::Unstorable(_) => false,
        }
    }
}

pub(super) fn changed_meanwhile(path: &RelPath) -> anyhow::Error {
    hinted(
        format!("{path} changed while its new content was being prepared, so no file was touched"),
        "wait for the agent or editor to finish, and run this again",
    )
}

/// Outermost first, without the root.
pub(super) fn folders_above(path: &RelPath) -> impl Iterator<Item = RelPath> + use<> {
    let folders = std::iter::successors(path.parent(), RelPath::parent);
    Vec::from_iter(folders.filter(|folder| !folder.is_root())).into_iter().rev()
}

/// The folders above the files, sorted, each with the permissions that `earlier` gives or else has
/// now. A folder goes with its last file, and must come back as private as it was.
pub(super) fn folders_of(
    root: &Path,
    replacements: &[FileReplacement],
    earlier: &[(RelPath, Option<u32>)],
) -> Vec<(RelPath, Option<u32>)> {
    let mut folders: BTreeMap<_, _> = earlier.iter().cloned().collect();
    for folder in
        replacements.iter().flat_map(|replacement| folders_above(&replacement.path)).collect::<FxHashSet<_>>()
    {
        let found = folder.on_disk(root).symlink_metadata().ok().filter(|found| found.is_dir());
        let known = folders.entry(folder).or_default();
        // Its owner must be able to fill it.
        *known = known.or(found.map(|found| os::mode(&found) | 0o700));
    }
    folders.into_iter().collect()
}

/// The file or link that stands where `path` needs a folder.
pub(super) fn file_above(root: &Path, path: &RelPath) -> Option<RelPath> {
    folders_above(path)
        .find(|folder| folder.on_disk(root).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

pub(super) fn look(snapshots: &SnapshotStore, root: &Path, path: &RelPath) -> Result<OnDisk> {
    if file_above(root, path).is_some() {
        return Ok(OnDisk::Absent);
    }
    let on_disk = path.on_disk(root);
    Ok(match on_disk.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => OnDisk::Absent,
        Err(_) => OnDisk::Unstorable(SkipReason::Unreadable),
        Ok(found) if found.is_dir() => OnDisk::Folder,
        Ok(found) if !found.is_file() && !found.is_symlink() => OnDisk::Unstorable(SkipReason::Special),
        Ok(found) if found.len() > MAX_FILE_BYTES => OnDisk::Unstorable(SkipReason::TooLarge),
        Ok(found) => match snapshots.put_file(&on_disk)? {
            Some(entry) => {
                OnDisk::File(Version { entry, permissions: found.is_file().then_some(os::mode(&found)) })
            }
            None => OnDisk::Unstorable(SkipReason::Unreadable),
        },
    })
}

/// As `look`, for many paths. Where the file system takes two of them for one, as it may `Readme`
/// and `README`, the file is at the path that is spelled as on the disk.
pub(super) fn survey(snapshots: &SnapshotStore, root: &Path, paths: &[&RelPath]) -> Result<Vec<OnDisk>> {
    let mut found = parallel::map(paths, 32, |path| look(snapshots, root, path))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let (mut spellings, asked) = (Spellings::below(root), FxHashSet::from_iter(paths.iter().copied()));
    for (path, found) in paths.iter().zip(&mut found).filter(|(_, found)| **found != OnDisk::Absent) {
        let spelled = spellings.of(path);
        if spelled != **path && asked.contains(&spelled) && *found != OnDisk::Folder {
            *found = OnDisk::Absent;
        }
    }
    Ok(found)
}

/// Paths, of which each also stands for its other spellings.
pub(super) struct Names(Folding, FxHashMap<String, RelPath>);

impl Names {
    pub fn new<'p>(folding: Folding, paths: impl IntoIterator<Item = &'p RelPath>) -> Self {
        let mut names = Self(folding, FxHashMap::default());
        paths.into_iter().for_each(|path| names.insert(path));
        names
    }

    pub fn insert(&mut self, path: &RelPath) {
        self.1.insert(self.0.key(path.as_str()).into_owned(), path.clone());
    }

    /// The one that the disk takes `path` for.
    pub fn like(&self, path: &RelPath) -> Option<&RelPath> {
        self.1.get(&*self.0.key(path.as_str()))
    }
}

/// Whether the folder holds no file but those that are `leaving`.
pub(super) fn will_be_empty(root: &Path, folder: &RelPath, leaving: &Names) -> bool {
    walkdir::WalkDir::new(folder.on_disk(root)).into_iter().all(|entry| {
        entry.is_ok_and(|entry| {
            let path = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
            // No path names a `.git`, so even an empty one stays.
            let path = path.and_then(RelPath::new);
            path.is_some_and(|path| entry.file_type().is_dir() || leaving.like(&path).is_some())
                || crate::snapshot::is_unfinished(&entry.file_name().to_string_lossy())
        })
    })
}

/// The nearest folder above `path` that exists, if we may not make or remove names in it.
pub(super) fn locked_folder(root: &Path, path: &RelPath) -> Option<RelPath> {
    let is_folder =
        |folder: &RelPath| folder.on_disk(root).symlink_metadata().is_ok_and(|found| found.is_dir());
    let nearest = folders_above(path).take_while(is_folder).last().unwrap_or_default();
    (!is_writable(&nearest.on_disk(root))).then_some(nearest)
}
