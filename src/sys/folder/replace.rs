//! The one way to replace a file atomically.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Stat, Uid};
use rustix::io::Errno;

use super::attributes::{copy_attributes, copy_owner_and_mode, if_permitted, permissions};
use super::handle::{Access, Folder, if_present, not_below};
use crate::sys::disk;

/// Begins the name of a file that has not yet been moved into place. A killed process can leave one.
pub const UNFINISHED_PREFIX: &str = ".agentcov-unfinished-";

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
            Some(true) if !is_expected(&self.path().join(&aside)) => {
                // If it cannot be put back, it is still the only copy of somebody's work.
                draft.is_moved = true;
                if rename(&aside, name, way_back)? != Some(true) {
                    let kept = self.path().join(format!("{}.kept{}", name.display(), std::process::id()));
                    std::fs::rename(self.path().join(&aside), &kept)?;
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
