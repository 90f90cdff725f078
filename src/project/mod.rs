//! The user's project: its root, settings, repository, and where its record is kept.

mod config;
mod git;
mod git_settings;
mod lock;

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use config::{CONFIG_FILE, Config, toml_fault};
pub use git::{Checkout, CheckoutKind, Git, GitDirs, Tracked};
pub use git_settings::Excludes;
pub use lock::Lock;

use crate::model::{RelPath, hinted};
use crate::platform::names::below_in_another_spelling;
pub use crate::secrets::{REDACTED, is_secret_file, redact, redact_by_line};

/// In a project that was laid out from a bundle, lists the files that came in it.
const UNPACKED_INDEX: &str = ".agentcov/store/unpacked-index";

#[derive(Clone, Debug)]
pub struct Project {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    pub git: Option<GitDirs>,
    pub config: Config,
    /// Holds the outputs and the store.
    pub storage: PathBuf,
}

impl Project {
    /// The project that the folder `start` belongs to.
    pub fn discover(start: &Path) -> Result<Self> {
        let root = find_root(start)?;
        let config = Config::load(&root)?;
        Ok(Self::new(root, config))
    }

    /// As `discover`, but broken settings count as none, since a hook has nobody to tell.
    pub fn discover_for_hook(start: &Path) -> Result<Self> {
        let root = find_root(start)?;
        let config = Config::load(&root).unwrap_or_default();
        Ok(Self::new(root, config))
    }

    /// `root` must be absolute, with links resolved.
    pub fn new(root: PathBuf, config: Config) -> Self {
        let storage = storage_path(&root, &config.storage_dir);
        Self { git: GitDirs::at(&root), root, config, storage }
    }

    pub fn store_dir(&self) -> PathBuf {
        self.storage.join("store")
    }

    pub fn inbox_dir(&self) -> PathBuf {
        self.store_dir().join("inbox")
    }

    pub fn ledger_dir(&self) -> PathBuf {
        self.store_dir().join("shadow_git")
    }

    pub fn database_file(&self) -> PathBuf {
        self.store_dir().join("store.db")
    }

    pub fn hook_log_file(&self) -> PathBuf {
        self.store_dir().join("hooks.log")
    }

    /// Whether anything was ever recorded here.
    pub fn has_store(&self) -> bool {
        self.inbox_dir().is_dir()
    }

    /// When the store was made, by the file system's clock.
    pub fn recording_since(&self) -> Option<crate::model::Timestamp> {
        Some(self.store_dir().join(".git").metadata().ok()?.modified().ok()?.into())
    }

    /// Makes the folders of the store, or mends what a `git clean` took of them.
    pub fn create_store(&self) -> Result<()> {
        if self.has_store() && self.storage.join(".gitignore").exists() {
            return Ok(());
        }
        self.write_store().with_context(|| format!("cannot create {}", self.store_dir().display()))
    }

    fn write_store(&self) -> Result<()> {
        fs::create_dir_all(&self.storage)?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.store_dir())?;
        // `git clean -fdx` spares a folder that is a repository, and the exclusion keeps `git add`
        // from taking it for a submodule once the `.gitignore` has been cleaned away.
        self.write_if_absent(&self.store_dir().join(".git"), "gitdir: shadow_git\n")?;
        self.exclude_from_git()?;
        self.write_if_absent(&self.storage.join(".gitignore"), "*\n")?;
        Ok(fs::create_dir_all(self.inbox_dir())?)
    }

    /// Whole or not at all, since a file that a kill or a full disk left empty would pass for done.
    fn write_if_absent(&self, path: &Path, content: &str) -> Result<()> {
        if path.symlink_metadata().is_err() {
            let usual = fs::Permissions::from_mode(0o666);
            let mut file = tempfile::Builder::new().permissions(usual).tempfile_in(self.store_dir())?;
            file.write_all(content.as_bytes())?;
            file.persist(path)?;
        }
        Ok(())
    }

    fn exclude_from_git(&self) -> Result<()> {
        let (Some(git), Some(store)) = (&self.git, self.relative(&self.store_dir())) else { return Ok(()) };
        let (path, line) = (git.exclude_file(), format!("/{store}/"));
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        if !text.lines().any(|present| present == line) {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            fs::create_dir_all(git.common.join("info"))?;
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(path)?
                .write_all(format!("{gap}{line}\n").as_bytes())?;
        }
        Ok(())
    }

    /// Where an absolute path with no links in it lies in the project.
    pub fn relative(&self, path: &Path) -> Option<RelPath> {
        RelPath::new(path.strip_prefix(&self.root).ok()?.to_str()?)
    }

    /// Where an absolute path lies in the project, through whatever links lead to its folder. The
    /// path need not exist, and a link at its end is not followed.
    pub fn locate(&self, path: &Path) -> Option<RelPath> {
        if !crate::model::path::is_within_limits(&path.to_string_lossy()) {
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

    /// Whether an absolute path, which need not exist, leads into the project's folder.
    pub fn would_hold(&self, path: &Path) -> bool {
        let real = path.ancestors().find_map(|above| {
            let (real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
            Some(crate::model::path::join(&real.to_string_lossy(), &rest.to_string_lossy()))
        });
        real.is_some_and(|real| Path::new(&real).starts_with(&*self.root.to_string_lossy()))
    }

    /// Whether `folder` is in the project, and not in another repository or work tree inside it.
    pub fn owns_folder(&self, folder: &Path) -> bool {
        let Some(inside) = self.locate(folder) else { return false };
        std::iter::successors(Some(inside), RelPath::parent)
            .filter(|folder| !folder.is_root())
            .all(|folder| GitDirs::at(&folder.on_disk(&self.root)).is_none_or(|git| git.is_submodule()))
    }

    /// A home folder, or one above it, is too much to keep copies of.
    pub fn is_home(&self) -> bool {
        self.root.parent().is_none() || real_home().is_some_and(|home| home.starts_with(&self.root))
    }

    /// That of its folder.
    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// A name for this project that no other project on the machine has.
    pub fn unique_name(&self) -> String {
        unique_name(&self.root)
    }
}

fn real_home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

/// The git top level, else the nearest folder that has our settings or store, else `start`. A folder
/// that a bundle was laid out in is a project of its own, even inside a repository.
fn find_root(start: &Path) -> Result<PathBuf> {
    let start = start.canonicalize().ok().filter(|start| start.is_dir()).ok_or_else(|| {
        hinted(format!("{} is not a folder", start.display()), "run this in the project's folder")
    })?;
    // A repository of dotfiles in the home folder does not make every folder part of one project.
    let home = real_home();
    let folders = || start.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
    let marked = |folder: &&Path| folder.join(CONFIG_FILE).exists() || folder.join(".agentcov").is_dir();
    let mut up_to_a_repository = folders().take_while(|folder| !folder.join(".git").exists());
    if let Some(unpacked) = up_to_a_repository.find(|folder| folder.join(UNPACKED_INDEX).exists()) {
        return Ok(unpacked.to_owned());
    }
    let mut repositories = folders().filter_map(|folder| Some((folder, GitDirs::at(folder)?)));
    let root = match repositories.next() {
        // An agent that steps into a submodule is still at work on the project around it.
        Some((top, git)) if git.is_submodule() && !marked(&top) => {
            repositories.map(|(outer, _)| outer).find(marked).or(Some(top))
        }
        Some((top, _)) => Some(top),
        None => folders().find(marked),
    };
    Ok(root.unwrap_or(&start).to_owned())
}

fn storage_path(root: &Path, setting: &str) -> PathBuf {
    let given = match (setting.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => root.join(setting),
    };
    let folder = given.to_str().map_or(given.clone(), |given| crate::model::path::join("", given).into());
    // Several projects may name the same folder outside themselves.
    if folder.starts_with(root) { folder } else { folder.join(unique_name(root)) }
}

pub(crate) fn unique_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    format!("{name}-{:08x}", crc32fast::hash(root.as_os_str().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scratch(folders: &[&str]) -> (tempfile::TempDir, PathBuf) {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for folder in folders {
            fs::create_dir_all(top.join(folder)).unwrap();
        }
        (scratch, top)
    }

    #[test]
    fn the_root_is_found_from_a_subfolder_with_or_without_git() {
        let (_keep, top) = scratch(&["a/.git", "a/src/deep", "b/.agentcov", "b/src", "c/src"]);
        fs::write(top.join("a/.git/HEAD"), "").unwrap();
        for (start, root) in [("a/src/deep", "a"), ("b/src", "b"), ("c/src", "c/src")] {
            assert_eq!(Project::discover(&top.join(start)).unwrap().root, top.join(root));
        }
    }

    #[test]
    fn projects_that_share_a_storage_folder_do_not_mix() {
        let config = Config { storage_dir: "../../records".into(), ..Config::default() };
        let [one, two] =
            ["/work/a/shop", "/work/b/shop"].map(|root| Project::new(root.into(), config.clone()));
        assert_ne!(one.storage, two.storage);
        assert_eq!([one.storage.parent(), two.storage.parent()], [Some(Path::new("/work/records")); 2]);
    }

    #[test]
    fn a_path_is_located_through_a_link_to_the_project() {
        let (_keep, top) = scratch(&["shop/src"]);
        std::os::unix::fs::symlink("shop", top.join("alias")).unwrap();
        let project = Project::discover(&top.join("shop")).unwrap();
        assert_eq!(project.locate(&top.join("alias/src/new/a.py")), RelPath::new("src/new/a.py"));
        assert_eq!(project.locate(&top.join("alias")), Some(RelPath::root()));
        assert_eq!(project.locate(&top.join("other/a.py")), None);
    }
}
