//! Takes over the objects and session branches of another object store.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use super::{PRESENT_BRANCH, SnapshotStore};
use crate::sys::disk::sync_folder;
use crate::sys::folder::{self, Replace, UNFINISHED_PREFIX};

impl SnapshotStore {
    /// Adds the files that this store lacks, and waits for the disk. `other` is left as it is.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        let merge = || -> io::Result<()> {
            for entry in other.dir.join("objects").read_dir()? {
                let name = entry?.file_name();
                if name.len() == 2 || name == "pack" {
                    add_missing(
                        &other.dir.join("objects").join(&name),
                        &self.dir.join("objects").join(&name),
                    )?;
                }
            }
            sync_folder(&self.dir.join("objects"))?;
            add_missing(&other.dir.join("refs/heads"), &self.dir.join("refs/heads"))
        };
        merge().with_context(|| format!("cannot copy the snapshots in {}", other.dir.display()))
    }
}

fn add_missing(from: &Path, to: &Path) -> io::Result<()> {
    let mut names = from.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name != PRESENT_BRANCH && !name.to_string_lossy().starts_with(UNFINISHED_PREFIX));
    // A pack must be there before the index that leads to it.
    names.sort_by_key(|name| Path::new(name).extension().is_some_and(|ending| ending == "idx"));
    fs::create_dir_all(to)?;
    for name in names {
        let (source, target) = (from.join(&name), to.join(&name));
        // The two stores may be on different disks.
        if !target.exists() && fs::hard_link(&source, &target).is_err() {
            let mut content = File::open(&source)?;
            folder::replace(&target, Replace::default().durable(), |file| io::copy(&mut content, file))?;
        }
    }
    sync_folder(to)
}
