//! Fast `stat` calls on many files below one folder. The raw fields have different types on each system.

use std::hash::{Hash, Hasher};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use crate::model::Timestamp;

/// A folder, held open so that each `stat` below it walks a short path.
pub struct Top(Arc<OwnedFd>);

impl Top {
    const FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

    pub fn open(root: &Path) -> Result<Self> {
        let folder = rustix::fs::open(root, Self::FLAGS, Mode::empty());
        Ok(Self(folder.with_context(|| format!("cannot open {}", root.display()))?.into()))
    }

    /// A descriptor for one thread, since threads that share one contend for its reference count.
    pub fn for_thread(&self) -> Self {
        let own = rustix::fs::openat(&self.0, ".", Self::FLAGS, Mode::empty());
        Self(own.map_or_else(|_| self.0.clone(), Arc::new))
    }

    /// Does not follow a link at the end of `path`. `None` if the file is missing or cannot be reached.
    pub fn stat(&self, path: &str) -> Option<Stat> {
        let path = if path.is_empty() { "." } else { path };
        rustix::fs::statat(&self.0, path, AtFlags::SYMLINK_NOFOLLOW).ok().map(Stat)
    }
}

#[derive(Clone, Copy)]
pub struct Stat(rustix::fs::Stat);

impl Stat {
    pub fn of(path: &Path) -> Option<Self> {
        rustix::fs::stat(path).ok().map(Self)
    }

    pub fn size(&self) -> u64 {
        self.0.st_size.unsigned_abs()
    }

    pub fn is_folder(&self) -> bool {
        FileType::from_raw_mode(self.0.st_mode) == FileType::Directory
    }

    pub fn is_file_or_link(&self) -> bool {
        matches!(FileType::from_raw_mode(self.0.st_mode), FileType::RegularFile | FileType::Symlink)
    }

    /// The latest time at which it can have last changed.
    pub fn changed_by(&self) -> Timestamp {
        let nanos = i64::try_from(i128::from(self.0.st_ctime_nsec)).unwrap_or(0);
        let changed = Timestamp::from_parts(self.0.st_ctime, nanos);
        // Some file systems keep only every second or every other one.
        if nanos == 0 { changed.plus_seconds(2) } else { changed }
    }

    /// Whether its last change was to its content, and not to its name or mode.
    pub fn was_last_written(&self) -> bool {
        (self.0.st_ctime, self.0.st_ctime_nsec) == (self.0.st_mtime, self.0.st_mtime_nsec)
    }
}

/// Hashes every field that changes with the file's content.
impl Hash for Stat {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self(stat) = self;
        // A rewrite can keep the size and the modification time, but not the time of change.
        let times = (stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec);
        (times, stat.st_size, stat.st_ino, stat.st_mode).hash(state);
    }
}
