//! A handle on a folder, through which no link is followed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::attributes::permissions;

const FOLDER_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Folder {
    pub(super) handle: File,
    /// For messages. The folder may have been moved since it was opened.
    path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Reading and writing. A missing file is created.
    Update,
    /// A missing file is created.
    Append,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Special,
}

impl Folder {
    /// `path` itself is trusted: links on the way to it are followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { handle: rustix::fs::open(path, FOLDER_FLAGS, Mode::empty())?.into(), path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self, below: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(below.as_ref(), None)
    }

    /// Opens the folder, and creates it and those above it if they are missing.
    pub fn create_folder(&self, below: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(below.as_ref(), Some(0o777))
    }

    /// As `create_folder`, but what it creates is for its owner alone.
    pub fn create_private_folder(&self, below: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(below.as_ref(), Some(0o700))
    }

    /// Never waits on a pipe. A file that it creates is for its owner alone.
    pub fn open_file(&self, below: impl AsRef<Path>, access: Access) -> io::Result<File> {
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Update => OFlags::RDWR | OFlags::CREATE,
            Access::Append => OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE,
        };
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        self.in_parent(below.as_ref(), None, |parent, name| {
            let file = rustix::fs::openat(parent, name, flags, permissions(0o600));
            Ok(file.map_err(|errno| parent.explain(name, errno))?.into())
        })
    }

    /// `None` when there is no such file.
    pub fn read(&self, below: impl AsRef<Path>) -> io::Result<Option<Vec<u8>>> {
        let Some(mut file) = if_present(self.open_file(below, Access::Read))? else { return Ok(None) };
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        Ok(Some(content))
    }

    /// `None` when nothing has that name.
    pub fn kind_of(&self, below: impl AsRef<Path>) -> io::Result<Option<EntryKind>> {
        let stat = if_present(self.in_parent(below.as_ref(), None, |parent, name| parent.stat(name)))?;
        Ok(stat.map(|stat| FileType::from_raw_mode(stat.st_mode).into()))
    }

    /// What the folder holds, in no order.
    pub fn entries(&self) -> io::Result<Vec<(OsString, EntryKind)>> {
        let mut entries = Vec::new();
        for entry in rustix::fs::Dir::read_from(self)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => self.kind_of(name)?,
                known => Some(known.into()),
            };
            entries.extend(kind.map(|kind| (name.to_owned(), kind)));
        }
        Ok(entries)
    }

    /// Removes a file, or a link itself.
    pub fn remove_file(&self, below: impl AsRef<Path>) -> io::Result<()> {
        self.unlink(below.as_ref(), AtFlags::empty())
    }

    pub fn remove_empty_folder(&self, below: impl AsRef<Path>) -> io::Result<()> {
        self.unlink(below.as_ref(), AtFlags::REMOVEDIR)
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        self.in_parent(from.as_ref(), None, |old_parent, old_name| {
            self.in_parent(to.as_ref(), None, |new_parent, new_name| {
                Ok(rustix::fs::renameat(old_parent, old_name, new_parent, new_name)?)
            })
        })
    }

    fn unlink(&self, below: &Path, flags: AtFlags) -> io::Result<()> {
        self.in_parent(below, None, |parent, name| Ok(rustix::fs::unlinkat(parent, name, flags)?))
    }

    pub(super) fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(rustix::fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Does `work` with the folder that holds `below`, and its last name.
    pub(super) fn in_parent<T>(
        &self,
        below: &Path,
        create_with: Option<u32>,
        work: impl FnOnce(&Self, &OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        let (Some(parent), Some(name)) = (below.parent(), below.file_name()) else {
            return Err(not_below(below));
        };
        if parent.as_os_str().is_empty() {
            work(self, name)
        } else {
            work(&self.descend(parent, create_with)?, name)
        }
    }

    fn descend(&self, below: &Path, create_with: Option<u32>) -> io::Result<Self> {
        let mut reached: Option<Self> = None;
        for component in below.components() {
            match component {
                Component::Normal(name) => {
                    reached = Some(reached.as_ref().unwrap_or(self).child(name, create_with)?);
                }
                Component::CurDir => {}
                _ => return Err(not_below(below)),
            }
        }
        match reached {
            Some(folder) => Ok(folder),
            None => Ok(Self { handle: self.handle.try_clone()?, path: self.path.clone() }),
        }
    }

    pub(super) fn child(&self, name: &OsStr, create_with: Option<u32>) -> io::Result<Self> {
        let open = || rustix::fs::openat(self, name, FOLDER_FLAGS | OFlags::NOFOLLOW, Mode::empty());
        let opened = match (open(), create_with) {
            (Err(Errno::NOENT), Some(mode)) => match rustix::fs::mkdirat(self, name, permissions(mode)) {
                Ok(()) | Err(Errno::EXIST) => open(),
                Err(errno) => Err(errno),
            },
            (opened, _) => opened,
        };
        let handle = opened.map_err(|errno| self.explain(name, errno))?.into();
        Ok(Self { handle, path: self.path.join(name) })
    }

    /// The system's words for a refused link ("too many levels", "not a directory") would mislead.
    fn explain(&self, name: &OsStr, errno: Errno) -> io::Error {
        if errno != Errno::NOENT && self.kind_of(name).is_ok_and(|kind| kind == Some(EntryKind::Link)) {
            io::Error::other(format!("{} is a link, which is not followed", self.path.join(name).display()))
        } else {
            errno.into()
        }
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl From<FileType> for EntryKind {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Link,
            _ => Self::Special,
        }
    }
}

/// `None` for "no such file". Every other error stays one.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn not_below(path: &Path) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, format!("{} does not name a file in the folder", path.display()))
}
