//! One checkout of a repository: a folder of the user's files, with its settings and reports.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::config::Config;
use super::git_dirs::GitDirs;
use super::repository::Repository;
use super::root::{find_root, is_marked, real_home};
use super::{identity, storage};
use crate::model::{RelPath, Timestamp, WorktreeId, hinted, path};
use crate::sys::folder::{self, Folder, Replace};
use crate::sys::names::below_in_another_spelling;

#[derive(Clone, Debug)]
pub struct Worktree {
    pub id: WorktreeId,
    /// Absolute, with links resolved. For a worktree that was removed, where it last was.
    pub root: PathBuf,
    /// `None` for a project without git, and for a worktree that was removed.
    pub git: Option<GitDirs>,
    pub config: Config,
    /// Holds this worktree's reports. The main worktree's also holds the store.
    pub storage: PathBuf,
    pub repository: Repository,
}

impl Worktree {
    /// The worktree that the folder `start` belongs to.
    pub fn discover(start: &Path) -> Result<Self> {
        Self::load(find_root(start)?, Config::load)
    }

    /// As `discover`, but settings that cannot be understood count as `record = false`.
    pub fn discover_for_hook(start: &Path) -> Result<Self> {
        Ok(Self::load_leniently(find_root(start)?))
    }

    /// With the given settings in place of any file's. `root` must be absolute, with links resolved.
    pub fn new(root: PathBuf, config: Config) -> Self {
        let Ok(worktree) = Self::load::<Infallible>(root, |_| Ok(Some(config.clone())));
        worktree
    }

    pub(super) fn load_leniently(root: PathBuf) -> Self {
        let read = |folder: &Path| Ok(Config::load(folder).unwrap_or_else(|_| Some(Config::opted_out())));
        let Ok(worktree) = Self::load::<Infallible>(root, read);
        worktree
    }

    fn load<E>(root: PathBuf, read: impl Fn(&Path) -> Result<Option<Config>, E>) -> Result<Self, E> {
        let git = GitDirs::at(&root);
        let repository = Repository::of(&root, git.as_ref(), |top| Ok(read(top)?.unwrap_or_default()))?;
        let shared = &repository.config;
        let Some(linked) = git.as_ref().filter(|git| git.is_linked_work_tree()) else {
            let (config, storage) = (shared.clone(), repository.storage.clone());
            return Ok(Self { id: WorktreeId::main(), root, git, config, storage, repository });
        };
        // Settings that git does not track exist only in the main worktree.
        let own = read(&root)?.unwrap_or_else(|| shared.clone());
        let config = Config {
            record: own.record && shared.record,
            keep_days: shared.keep_days,
            max_store_bytes: shared.max_store_bytes,
            ..own
        };
        let id = identity::of_linked(&repository.root, &root, linked);
        let storage = storage::locate(&root, &config.storage_dir);
        Ok(Self { id, root, git, config, storage, repository })
    }

    /// A linked worktree of `repository` that was at `root`, and is no longer.
    pub(super) fn removed(repository: &Repository, id: WorktreeId, root: PathBuf) -> Self {
        let (config, storage) = (repository.config.clone(), repository.state_dir_of(&id));
        Self { id, root, git: None, config, storage, repository: repository.clone() }
    }

    /// False for a worktree that was removed. Another folder may have taken its place.
    pub fn exists(&self) -> bool {
        self.id.is_main() || self.git.is_some()
    }

    /// Whether this is a repository, or a folder that the user has marked as a project. Any other
    /// folder is just where a program happened to be started.
    pub fn is_project(&self) -> bool {
        self.git.is_some() || is_marked(&self.root)
    }

    /// Whether hooks may record here.
    pub fn is_recorded(&self) -> bool {
        self.config.record && self.is_project()
    }

    /// The folder in the store that belongs to this worktree alone. It outlives the worktree.
    pub fn state_dir(&self) -> PathBuf {
        self.repository.state_dir_of(&self.id)
    }

    /// When hooks began to record in this worktree, by the file system's clock.
    pub fn recording_since(&self) -> Option<Timestamp> {
        if self.id.is_main() {
            return self.repository.recording_since();
        }
        Some(self.state_dir().join(ROOTS_FILE).metadata().ok()?.modified().ok()?.into())
    }

    /// Where an absolute path with no links in it lies in the worktree.
    pub fn relative(&self, path: &Path) -> Option<RelPath> {
        RelPath::new(path.strip_prefix(&self.root).ok()?.to_str()?)
    }

    /// Where an absolute path lies in the worktree, through whatever links lead to its folder. The
    /// path need not exist, and a link at its end is not followed.
    pub fn locate(&self, path: &Path) -> Option<RelPath> {
        if !path::is_within_limits(&path.to_string_lossy()) {
            return None;
        }
        let in_real_folder = path.ancestors().skip(1).find_map(|folder| {
            let real = folder.canonicalize().ok()?;
            Some(real.join(path.strip_prefix(folder).ok()?))
        })?;
        self.relative(&in_real_folder)
            .or_else(|| RelPath::new(below_in_another_spelling(&in_real_folder, &self.root)?.to_str()?))
            .or_else(|| (path.canonicalize().ok()? == self.root).then(RelPath::root))
    }

    /// Whether an absolute path, which need not exist, leads into the worktree's folder.
    pub fn would_hold(&self, path: &Path) -> bool {
        let real = path.ancestors().find_map(|above| {
            let (real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
            Some(path::join(&real.to_string_lossy(), &rest.to_string_lossy()))
        });
        real.is_some_and(|real| Path::new(&real).starts_with(&*self.root.to_string_lossy()))
    }

    /// Whether `folder` is in this worktree, and not in another repository or worktree inside it.
    pub fn owns_folder(&self, folder: &Path) -> bool {
        let Some(inside) = self.locate(folder) else { return false };
        std::iter::successors(Some(inside), RelPath::parent)
            .filter(|folder| !folder.is_root())
            .all(|folder| GitDirs::at(&folder.on_disk(&self.root)).is_none_or(|git| git.is_submodule()))
    }

    /// Atomically replaces the file at the absolute `path`, and creates the folders above it. Inside
    /// the worktree or its storage no link is followed, since the repository may have planted it.
    /// Anywhere else the user chose the path.
    pub fn replace_file<T, E: From<io::Error>>(
        &self,
        path: &Path,
        how: Replace,
        fill: impl FnOnce(&mut File) -> Result<T, E>,
    ) -> Result<T, E> {
        // Without `..`, which could otherwise leave the worktree by way of a link.
        let plain = path.to_str().map_or(path.to_owned(), |text| path::join("", text).into());
        if let Ok(below) = plain.strip_prefix(&self.storage) {
            // It is not made again here, since the worktree may be in the middle of being removed.
            return storage::open_existing(&self.root, &self.storage)?.replace(below, how, fill);
        }
        if let Ok(below) = plain.strip_prefix(&self.root) {
            return Folder::open(&self.root)?.replace(below, how, fill);
        }
        std::fs::create_dir_all(plain.parent().unwrap_or(&plain))?;
        folder::replace(&plain, how, fill)
    }

    /// Fails if a link in the worktree would lead a write to `path` out of it, or into git's folder.
    /// For files of the user's, which may well be links to others in the worktree.
    pub fn check_stays_inside(&self, path: &Path) -> Result<()> {
        let is_inside =
            |link: &Path| link.canonicalize().is_ok_and(|target| self.relative(&target).is_some());
        let mut parts = path.ancestors().take_while(|part| part.starts_with(&self.root));
        match parts.find(|part| part.is_symlink() && !is_inside(part)) {
            Some(link) => Err(hinted(
                format!("{} is a link that leads to none of the project's files", link.display()),
                "nothing was changed; replace the link with a real file or folder",
            )),
            None => Ok(()),
        }
    }

    /// A home folder, or one above it, is too much to keep copies of.
    pub fn is_home(&self) -> bool {
        self.root.parent().is_none() || real_home().is_some_and(|home| home.starts_with(&self.root))
    }

    /// The name of its folder.
    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// A name for this worktree that no other on the machine has.
    pub fn unique_name(&self) -> String {
        storage::unique_name(&self.root)
    }
}

/// In a worktree's state folder: every folder that it has had, oldest first, each ended by a NUL.
pub(super) const ROOTS_FILE: &str = "roots";
