//! A handle on a folder, and the one way to replace a file atomically.
//!
//! A repository can hold links to anywhere. Nothing below a `Folder` is reached through a link, so
//! whatever is written or removed through the handle lies inside that folder.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Stat, Uid, XattrFlags};
use rustix::io::Errno;

use super::disk;

/// Begins the name of a file that has not yet been moved into place. A killed process can leave one.
pub const UNFINISHED_PREFIX: &str = ".agentcov-unfinished-";

const FOLDER_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Folder {
    handle: File,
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

/// How a file is replaced. By default it keeps the owner, mode and extended attributes of the
/// file that it replaces.
#[derive(Clone, Copy, Debug)]
pub struct Replace {
    /// For a file that replaces none, before the umask.
    new_mode: u32,
    exact_mode: Option<u32>,
    durability: Durability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Durability {
    Disposable,
    Ordinary,
    Durable,
}

impl Default for Replace {
    fn default() -> Self {
        Self { new_mode: 0o666, exact_mode: None, durability: Durability::Ordinary }
    }
}

impl Replace {
    /// Waits until the new file would survive a power cut.
    pub fn durable(self) -> Self {
        Self { durability: Durability::Durable, ..self }
    }

    /// For a cache, which a power cut may leave empty. Renaming over a file makes ext4 write the new
    /// one out first, so the two are exchanged instead where the file system can do that.
    pub fn disposable(self) -> Self {
        Self { durability: Durability::Disposable, ..self }
    }

    /// A file that replaces none is for its owner alone.
    pub fn private(self) -> Self {
        Self { new_mode: 0o600, ..self }
    }

    /// A file that replaces none can be run.
    pub fn executable(self) -> Self {
        Self { new_mode: 0o777, ..self }
    }

    /// The file gets exactly these permissions, before it has any content.
    pub fn mode(self, mode: u32) -> Self {
        Self { exact_mode: Some(mode), ..self }
    }
}

/// What `Folder::swap` leaves under a name.
#[derive(Clone, Copy, Debug)]
pub enum Content<'a> {
    File(&'a [u8], Replace),
    Link(&'a Path),
    Nothing,
}

/// Atomically replaces the file at `path`. The folders above it are trusted, and must exist.
pub fn replace<T, E: From<io::Error>>(
    path: &Path,
    how: Replace,
    fill: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    let name = path.file_name().ok_or_else(|| not_below(path))?;
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    Folder::open(parent.unwrap_or(Path::new(".")))?.replace_here(name, how, fill)
}

/// As `replace`, with the content at hand.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, Replace::default(), |file| file.write_all(content))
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

    /// Replaces a file whole, so that a reader sees the old content or the new. A link there is
    /// replaced, not followed. Missing folders above it are created.
    pub fn replace<T, E: From<io::Error>>(
        &self,
        below: impl AsRef<Path>,
        how: Replace,
        fill: impl FnOnce(&mut File) -> Result<T, E>,
    ) -> Result<T, E> {
        self.in_parent(below.as_ref(), Some(0o777), |parent, name| Ok(parent.replace_here(name, how, fill)))?
    }

    /// As `replace`, with the content at hand.
    pub fn write(&self, below: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        self.replace(below, Replace::default(), |file| file.write_all(content))
    }

    /// As `replace`, but puts a link to `target` there.
    pub fn replace_with_link(&self, below: impl AsRef<Path>, target: &Path) -> io::Result<()> {
        self.in_parent(below.as_ref(), Some(0o777), |parent, name| {
            parent.draft_link(name, target)?.move_to(name)
        })
    }

    /// Puts `new` under `name`, unless another program has just changed what is there. Says whether it did.
    ///
    /// The old file is moved aside in the same step, and only then shown to `is_expected`, so no save
    /// can slip in between the check and the write. A file that is not the expected one is put back.
    /// With no `is_expected`, the name must be free.
    pub fn swap(
        &self,
        name: &str,
        new: Content<'_>,
        is_expected: Option<&dyn Fn(&Path) -> bool>,
    ) -> io::Result<bool> {
        let name = OsStr::new(name);
        let mut draft = match new {
            Content::File(content, how) => self.draft_file(name, how, |file| file.write_all(content))?.0,
            Content::Link(target) => self.draft_link(name, target)?,
            Content::Nothing => self.draft_link(name, Path::new(name))?,
        };
        let rename =
            |from: &OsStr, to: &OsStr, flags| match rustix::fs::renameat_with(self, from, self, to, flags) {
                Ok(()) => Ok(Some(true)),
                Err(Errno::EXIST | Errno::NOENT) => Ok(Some(false)),
                // Some file systems can only rename plainly.
                Err(errno) => if_permitted(Err(errno)),
            };
        let aside = OsString::from(&draft.name);
        let Some(is_expected) = is_expected else {
            self.hand_to_owner(&aside)?;
            return rename(&aside, name, RenameFlags::NOREPLACE)?
                .map_or_else(|| draft.move_to(name).map(|()| true), Ok);
        };
        let (is_moved, way_back) = if matches!(new, Content::Nothing) {
            (rename(name, &aside, RenameFlags::empty())?, RenameFlags::NOREPLACE)
        } else {
            (rename(&aside, name, RenameFlags::EXCHANGE)?, RenameFlags::EXCHANGE)
        };
        match is_moved {
            Some(true) if !is_expected(&self.path.join(&aside)) => {
                // If it cannot be put back, it is still the only copy of somebody's work.
                draft.is_moved = true;
                if rename(&aside, name, way_back)? != Some(true) {
                    let kept = self.path.join(format!("{}.kept{}", name.display(), std::process::id()));
                    std::fs::rename(self.path.join(&aside), &kept)?;
                    return Err(io::Error::other(format!(
                        "another program's version is now {}",
                        kept.display()
                    )));
                }
                draft.is_moved = false;
                Ok(false)
            }
            Some(is_moved) => Ok(is_moved),
            None if matches!(new, Content::Nothing) => self.remove_file(name).map(|()| true),
            None => draft.move_to(name).map(|()| true),
        }
    }

    /// Opens the folder `name`. If it is missing, it is created for the owner of this folder, with
    /// exactly `mode` if that is given.
    pub fn restore_folder(&self, name: &str, mode: Option<u32>) -> io::Result<Self> {
        if let Some(folder) = if_present(self.folder(name))? {
            return Ok(folder);
        }
        let folder = self.child(name.as_ref(), Some(mode.unwrap_or(0o777)))?;
        if let Some(mode) = mode {
            if_permitted(rustix::fs::fchmod(&folder, permissions(mode)))?;
        }
        self.hand_to_owner(name.as_ref())?;
        Ok(folder)
    }

    /// What root creates in a user's folder must be that user's.
    fn hand_to_owner(&self, name: &OsStr) -> io::Result<()> {
        if rustix::process::geteuid().is_root() {
            self.give_away(name, &rustix::fs::fstat(self)?)
        } else {
            Ok(())
        }
    }

    fn give_away(&self, name: &OsStr, like: &Stat) -> io::Result<()> {
        let (owner, group) = (Uid::from_raw(like.st_uid), Gid::from_raw(like.st_gid));
        if_permitted(rustix::fs::chownat(self, name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW))
            .map(drop)
    }

    fn draft_link(&self, name: &OsStr, target: &Path) -> io::Result<Draft<'_>> {
        let (draft, ()) = Draft::new(self, |draft| rustix::fs::symlinkat(target, self, draft))?;
        if let Some(old) = if_present(self.stat(name))? {
            self.give_away(draft.name.as_ref(), &old)?;
        }
        Ok(draft)
    }

    fn replace_here<T, E: From<io::Error>>(
        &self,
        name: &OsStr,
        how: Replace,
        fill: impl FnOnce(&mut File) -> Result<T, E>,
    ) -> Result<T, E> {
        let (draft, filled, replaces_file) = self.draft_file(name, how, fill)?;
        match how.durability {
            Durability::Durable => {
                draft.move_to(name)?;
                disk::sync_open_folder(&self.handle)?;
            }
            Durability::Disposable if replaces_file => draft.exchange_with(name)?,
            Durability::Disposable | Durability::Ordinary => draft.move_to(name)?,
        }
        Ok(filled)
    }

    /// Writes the file that is to take the place of `name`. Also says whether that is a file now.
    fn draft_file<T, E: From<io::Error>>(
        &self,
        name: &OsStr,
        how: Replace,
        fill: impl FnOnce(&mut File) -> Result<T, E>,
    ) -> Result<(Draft<'_>, T, bool), E> {
        let old = if_present(self.stat(name))?;
        let old = old.filter(|old| FileType::from_raw_mode(old.st_mode) == FileType::RegularFile);
        let old_mode = old.map(|old| Mode::from_raw_mode(old.st_mode) & permissions(0o777));
        let mode = how.exact_mode.map(permissions).or(old_mode);
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let (draft, file) = Draft::new(self, |draft| {
            rustix::fs::openat(self, draft, flags, mode.unwrap_or(permissions(how.new_mode)))
        })?;
        let mut file = File::from(file);
        // A file that cannot be read can still be replaced. The mode comes after the attributes,
        // since an access list among them sets it too.
        if old.is_some()
            && how.durability != Durability::Disposable
            && let Ok(old_file) = self.open_file(name, Access::Read)
        {
            copy_attributes(&old_file, &file)?;
        }
        copy_owner_and_mode(&file, old.as_ref(), mode)?;
        let filled = fill(&mut file)?;
        if how.durability == Durability::Durable {
            disk::sync(&file)?;
        }
        Ok((draft, filled, old.is_some()))
    }

    fn unlink(&self, below: &Path, flags: AtFlags) -> io::Result<()> {
        self.in_parent(below, None, |parent, name| Ok(rustix::fs::unlinkat(parent, name, flags)?))
    }

    fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(rustix::fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Does `work` with the folder that holds `below`, and its last name.
    fn in_parent<T>(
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

    fn child(&self, name: &OsStr, create_with: Option<u32>) -> io::Result<Self> {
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

/// A file under a temporary name. It is removed unless it is moved into place.
struct Draft<'a> {
    folder: &'a Folder,
    name: String,
    is_moved: bool,
}

impl<'a> Draft<'a> {
    fn new<T>(folder: &'a Folder, create: impl Fn(&str) -> Result<T, Errno>) -> io::Result<(Self, T)> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        loop {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            let name = format!("{UNFINISHED_PREFIX}{:x}-{number:x}", std::process::id());
            match create(&name) {
                Err(Errno::EXIST) => {}
                created => return Ok(created.map(|made| (Self { folder, name, is_moved: false }, made))?),
            }
        }
    }

    fn move_to(mut self, name: &OsStr) -> io::Result<()> {
        rustix::fs::renameat(self.folder, &self.name, self.folder, name)?;
        self.is_moved = true;
        Ok(())
    }

    /// The old file ends up under the temporary name, and is removed.
    fn exchange_with(self, name: &OsStr) -> io::Result<()> {
        rustix::fs::renameat_with(self.folder, &self.name, self.folder, name, RenameFlags::EXCHANGE)
            .or_else(|_| self.move_to(name))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_moved {
            // The error that brought us here is the one worth reporting.
            let _ = self.folder.remove_file(&self.name);
        }
    }
}

/// Copies the extended attributes that this user may read and set. On Linux, access lists and
/// security labels are among them.
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let names = read_sized(|buffer| rustix::fs::flistxattr(from, buffer))?.unwrap_or_default();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Some(value) = read_sized(|buffer| rustix::fs::fgetxattr(from, name, buffer))? {
            if_permitted(rustix::fs::fsetxattr(to, name, &value, XattrFlags::empty()))?;
        }
    }
    Ok(())
}

/// Makes a call that fills a buffer, with a larger one for as long as it finds that too small.
fn read_sized(call: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> io::Result<Option<Vec<u8>>> {
    let mut buffer = vec![0; 1024];
    loop {
        match call(&mut buffer) {
            Err(Errno::RANGE) => buffer.resize(4 * buffer.len(), 0),
            filled => return Ok(if_permitted(filled)?.map(|length| buffer[..length].to_vec())),
        }
    }
}

fn copy_owner_and_mode(file: &File, old: Option<&Stat>, mode: Option<Mode>) -> io::Result<()> {
    if old.is_none() && mode.is_none() {
        return Ok(());
    }
    let new = rustix::fs::fstat(file)?;
    // One at a time, since a member of the group may set the group but not the owner.
    if let Some(old) = old.filter(|old| old.st_gid != new.st_gid) {
        if_permitted(rustix::fs::fchown(file, None, Some(Gid::from_raw(old.st_gid))))?;
    }
    if let Some(mode) = mode.filter(|mode| *mode != Mode::from_raw_mode(new.st_mode)) {
        if_permitted(rustix::fs::fchmod(file, mode))?;
    }
    if let Some(old) = old.filter(|old| old.st_uid != new.st_uid) {
        if_permitted(rustix::fs::fchown(file, Some(Uid::from_raw(old.st_uid)), None))?;
    }
    Ok(())
}

/// Only root may give a file away, and some file systems have no owners, modes or attributes.
fn if_permitted<T>(done: Result<T, Errno>) -> io::Result<Option<T>> {
    match done {
        Err(Errno::PERM | Errno::ACCESS | Errno::INVAL | Errno::NOTSUP | Errno::NOSYS) => Ok(None),
        done => Ok(Some(done?)),
    }
}

/// `None` for "no such file". Every other error stays one.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn permissions(mode: u32) -> Mode {
    // The raw type is narrower on macOS.
    Mode::from_raw_mode((mode & 0o7777) as rustix::fs::RawMode)
}

fn not_below(path: &Path) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, format!("{} does not name a file in the folder", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::sys::os;

    /// A folder with links to a folder and to a file outside it.
    fn planted() -> (tempfile::TempDir, Folder) {
        let scratch = tempfile::tempdir().unwrap();
        let top = Folder::open(scratch.path()).unwrap();
        top.write("outside/thesis", b"mine").unwrap();
        let worktree = top.create_folder("project").unwrap();
        worktree.replace_with_link("folder", "../outside".as_ref()).unwrap();
        worktree.replace_with_link("deep/file", "../../outside/thesis".as_ref()).unwrap();
        (scratch, worktree)
    }

    #[test]
    fn nothing_is_reached_through_a_link() {
        let (scratch, worktree) = planted();
        for path in ["folder/thesis", "folder/new/file", "../outside/thesis", "/outside"] {
            assert!(worktree.write(path, b"x").is_err(), "{path}");
            assert!(worktree.remove_file(path).is_err(), "{path}");
            assert!(worktree.create_folder(path).is_err(), "{path}");
            assert!(worktree.rename(path, "here").is_err(), "{path}");
        }
        for access in [Access::Read, Access::Update, Access::Append] {
            for path in ["folder/thesis", "deep/file"] {
                let message = worktree.open_file(path, access).unwrap_err().to_string();
                assert!(message.ends_with("is a link, which is not followed"), "{message}");
            }
        }
        worktree.write("deep/file", b"new").unwrap();
        assert_eq!(worktree.kind_of("deep/file").unwrap(), Some(EntryKind::File));
        assert_eq!(fs::read(scratch.path().join("outside/thesis")).unwrap(), b"mine");
        assert_eq!(fs::read_dir(scratch.path().join("outside")).unwrap().count(), 1);
    }

    #[test]
    fn a_replaced_file_keeps_its_owner_and_mode() {
        let (_scratch, worktree) = planted();
        let path = worktree.path().join("script");
        worktree.write("script", b"old").unwrap();
        os::set_mode(&path, 0o772).unwrap();
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&path, Some(1234), Some(4321)).unwrap();
        }
        let identity = || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
        let before = identity();
        for how in
            [Replace::default(), Replace::default().durable().private(), Replace::default().disposable()]
        {
            worktree.replace("script", how, |file| file.write_all(b"new")).unwrap();
            assert_eq!(identity(), before);
        }
        worktree.replace("script", Replace::default().mode(0o640), |file| file.write_all(b"last")).unwrap();
        assert_eq!(identity(), (before.0, before.1, 0o100640));
        assert_eq!(worktree.read("script").unwrap().unwrap(), b"last");
        assert_eq!(worktree.entries().unwrap().len(), 3);
    }

    #[test]
    fn a_replaced_file_keeps_its_extended_attributes_where_the_disk_has_them() {
        let (_scratch, worktree) = planted();
        let path = worktree.path().join("tagged");
        worktree.write("tagged", b"old").unwrap();
        let set = if_permitted(rustix::fs::setxattr(&path, "user.tag", b"red", XattrFlags::empty())).unwrap();
        worktree.write("tagged", b"new").unwrap();
        let kept = read_sized(|buffer| rustix::fs::getxattr(&path, "user.tag", buffer)).unwrap();
        assert_eq!(kept, set.map(|()| b"red".to_vec()));
    }

    #[test]
    fn a_swap_keeps_a_file_that_is_not_the_expected_one() {
        let (_scratch, worktree) = planted();
        let folder = worktree.create_folder("only").unwrap();
        let holds = |text: &'static str| move |file: &Path| fs::read(file).unwrap() == text.as_bytes();
        let new = Content::File(b"new", Replace::default());
        assert!(!folder.swap("file", new, Some(&holds("old"))).unwrap());
        folder.write("file", b"just saved").unwrap();
        assert!(!folder.swap("file", new, None).unwrap());
        for new in [new, Content::Link("elsewhere".as_ref()), Content::Nothing] {
            assert!(!folder.swap("file", new, Some(&holds("old"))).unwrap());
            assert_eq!(folder.read("file").unwrap().unwrap(), b"just saved");
            assert_eq!(folder.entries().unwrap().len(), 1);
        }
        assert!(folder.swap("file", new, Some(&holds("just saved"))).unwrap());
        assert!(folder.swap("file", Content::Nothing, Some(&holds("new"))).unwrap());
        assert_eq!(folder.entries().unwrap(), []);
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let (_scratch, worktree) = planted();
        worktree.write("only/file", b"old").unwrap();
        let fail = |file: &mut File| file.write_all(b"half").and(Err::<(), _>(io::Error::other("full")));
        assert!(worktree.replace("only/file", Replace::default(), fail).is_err());
        assert_eq!(worktree.read("only/file").unwrap().unwrap(), b"old");
        assert_eq!(worktree.folder("only").unwrap().entries().unwrap(), [("file".into(), EntryKind::File)]);
    }
}
