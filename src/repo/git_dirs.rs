//! Where git keeps a worktree's data. Nothing here opens a repository or starts a process, so hooks
//! can afford it.

use std::fs;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use crate::sys::os;

#[derive(Clone, Debug)]
pub struct GitDirs {
    /// This worktree's own: `HEAD` and the index.
    pub own: PathBuf,
    /// Shared by all worktrees of the repository: objects, refs and `info`.
    pub common: PathBuf,
}

impl GitDirs {
    /// `None` unless `top` is the top folder of a worktree. Like git, this takes a `.git` that it
    /// cannot make sense of for no repository.
    pub fn at(top: &Path) -> Option<Self> {
        let marker = top.join(".git");
        let own = if marker.metadata().ok()?.is_dir() {
            marker
        } else {
            let text = fs::read(marker).ok()?;
            top.join(os::path_of(text.strip_prefix(b"gitdir:")?.trim_ascii())).canonicalize().ok()?
        };
        let common = match path_in_file(&own, "commondir") {
            Some(common) => common.canonicalize().ok()?,
            None => own.clone(),
        };
        own.join("HEAD").exists().then_some(Self { own, common })
    }

    /// Each linked worktree that git lists, with the folder where git last saw it.
    pub(super) fn linked_to(common: &Path) -> std::io::Result<Vec<(PathBuf, Self)>> {
        let entries = crate::sys::folder::if_present(common.join("worktrees").read_dir())?;
        let mut linked = Vec::new();
        for entry in entries.into_iter().flatten() {
            let dirs = Self { own: entry?.path(), common: common.into() };
            linked.extend(dirs.listed_top().map(|top| (top, dirs)));
        }
        linked.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(linked)
    }

    /// The folder where git last saw this linked worktree.
    pub(super) fn listed_top(&self) -> Option<PathBuf> {
        let top = path_in_file(&self.own, "gitdir")?.parent()?.to_owned();
        Some(top.canonicalize().unwrap_or(top))
    }

    /// The top folder of the repository's main worktree. `None` for a bare repository.
    pub(super) fn main_top(&self) -> Option<PathBuf> {
        if self.is_bare() {
            return None;
        }
        // A submodule's data lies in the outer repository, and names its worktree.
        match self.setting("worktree") {
            Some(top) => self.common.join(os::path_of(&top)).canonicalize().ok(),
            None if self.common.ends_with(".git") => self.common.parent().map(Path::to_owned),
            None => None,
        }
    }

    pub fn is_linked_work_tree(&self) -> bool {
        self.own != self.common
    }

    pub fn is_submodule(&self) -> bool {
        !self.is_linked_work_tree()
            && self.own.iter().skip_while(|name| *name != ".git").any(|name| name == "modules")
    }

    pub(super) fn is_bare(&self) -> bool {
        self.has_setting("bare", "true")
    }

    pub fn exclude_file(&self) -> PathBuf {
        self.common.join("info/exclude")
    }

    pub fn index_file(&self) -> PathBuf {
        self.own.join("index")
    }

    pub(super) fn hash_kind(&self) -> gix::hash::Kind {
        if self.has_setting("objectformat", "sha256") {
            gix::hash::Kind::Sha256
        } else {
            gix::hash::Kind::Sha1
        }
    }

    fn has_setting(&self, key: &str, value: &str) -> bool {
        self.setting(key).is_some_and(|found| found.eq_ignore_ascii_case(value.as_bytes()))
    }

    /// Good only for the few settings that git itself writes when it makes a repository.
    fn setting(&self, key: &str) -> Option<Vec<u8>> {
        let config = fs::read(self.common.join("config")).ok()?;
        let mut settings = config.lines().filter_map(|line| line.split_once_str("="));
        let (_, value) = settings.find(|(name, _)| name.trim_ascii().eq_ignore_ascii_case(key.as_bytes()))?;
        Some(value.trim_ascii().to_vec())
    }
}

/// The path that a one-line file of git's names, relative to the file's folder.
fn path_in_file(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(os::path_of(fs::read(folder.join(name)).ok()?.trim_ascii())))
}
