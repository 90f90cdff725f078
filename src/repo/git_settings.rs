//! Git's settings, and the ignore rules that they lead to.
//!
//! They are read from the same places as git reads them, includes and all, but without starting
//! `git`, because every scan in a hook needs them. A settings file that is missing or malformed is
//! skipped.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use gix::config::file::{Metadata, includes, init};
use gix::config::path::interpolate;
use gix::config::{File, Source};

use super::git_dirs::GitDirs;

/// The ignore rules that apply to a whole worktree, as opposed to those in `.gitignore` files.
#[derive(Clone, Debug, Default, Hash)]
pub struct Excludes {
    /// The contents of `core.excludesFile` and then `info/exclude`. A later rule overrides an earlier one.
    pub files: Vec<Vec<u8>>,
    /// `core.ignoreCase`, which git turns on by default on macOS.
    pub ignore_case: bool,
}

impl Excludes {
    /// For the worktree at `root`. Without a repository, the user's own settings still apply.
    pub fn read(root: &Path, git: Option<&GitDirs>) -> Self {
        let settings = GitSettings::read(root, git, &["excludesfile", "ignorecase"]);
        let files =
            settings.file("core.excludesFile", "ignore").into_iter().chain(git.map(GitDirs::exclude_file));
        Self {
            files: files.filter_map(|file| fs::read(file).ok()).collect(),
            ignore_case: git.is_some() && settings.is_on("core.ignoreCase"),
        }
    }
}

pub(super) struct GitSettings {
    values: File,
    /// Relative paths start here.
    root: PathBuf,
    home: Option<PathBuf>,
}

impl GitSettings {
    /// `keys` are the last parts, in lower case, of the keys that will be asked for. A file that
    /// mentions none of them is not parsed.
    fn read(root: &Path, git: Option<&GitDirs>, keys: &[&str]) -> Self {
        let home = gix::path::env::home_dir();
        let context = interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
        Self { values: settings(git, context, keys), root: root.into(), home }
    }

    pub fn of(repository: &gix::Repository, keys: &[&str]) -> Self {
        let dirs = GitDirs { own: repository.git_dir().into(), common: repository.common_dir().into() };
        Self::read(repository.workdir().unwrap_or(&dirs.own), Some(&dirs), keys)
    }

    pub fn is_on(&self, key: &str) -> bool {
        is_on(&self.values, key)
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.values.string(key).is_some_and(|found| found == value)
    }

    /// The file that `key` names, or else `default_name` in the user's git folder.
    pub fn file(&self, key: &str, default_name: &str) -> Option<PathBuf> {
        let context = interpolate::Context { home_dir: self.home.as_deref(), ..Default::default() };
        match self.values.path(key) {
            Some(path) => path.interpolate(context).ok().map(|path| self.root.join(path)),
            None => gix::path::env::xdg_config(default_name, &mut |name| env::var_os(name)),
        }
    }
}

fn settings(git: Option<&GitDirs>, interpolate: interpolate::Context<'_>, keys: &[&str]) -> File {
    let mut sources: Vec<_> = system_files().into_iter().map(|path| (Source::System, path)).collect();
    for source in [Source::Git, Source::User] {
        sources.extend(source.storage_location(&mut |name| env::var_os(name)).map(|path| (source, path)));
    }
    sources.extend(git.map(|git| (Source::Local, git.common.join("config"))));

    let mut settings = File::default();
    let mut has_includes = false;
    for (source, path) in sources {
        let Ok(text) = fs::read(&path) else { continue };
        let lowercase = text.to_ascii_lowercase();
        has_includes |= lowercase.contains_str("include");
        // An include can be conditional on the remotes, which any later file may define.
        if has_includes || keys.iter().chain(&["worktreeconfig"]).any(|key| lowercase.contains_str(key)) {
            let metadata = Metadata::from(source).at(path);
            append(&mut settings, File::from_bytes_no_includes(&text, metadata, Default::default()).ok());
        }
    }
    if let Some(git) = git
        && is_on(&settings, "extensions.worktreeConfig")
    {
        let own = File::from_path_no_includes(git.own.join("config.worktree"), Source::Worktree);
        append(&mut settings, own.ok());
        has_includes = true;
    }
    if has_includes {
        resolve_includes(&mut settings, git, interpolate);
    }
    append(&mut settings, File::from_env(Default::default()).ok().flatten());
    settings
}

fn append(settings: &mut File, file: Option<File>) {
    if let Some(Err(error)) = file.map(|file| settings.append(file)) {
        tracing::debug!(%error, "skipped a git settings file");
    }
}

fn resolve_includes(settings: &mut File, git: Option<&GitDirs>, interpolate: interpolate::Context<'_>) {
    let head = git.and_then(|git| fs::read_to_string(git.own.join("HEAD")).ok());
    let branch = head.as_deref().and_then(|head| head.strip_prefix("ref:")?.trim().try_into().ok());
    let conditions =
        includes::conditional::Context { git_dir: git.map(|git| &*git.own), branch_name: branch };
    let includes = includes::Options {
        err_on_missing_config_path: false,
        ..includes::Options::follow(interpolate, conditions)
    };
    if let Err(error) = settings.resolve_includes(init::Options { includes, ..Default::default() }) {
        tracing::debug!(%error, "skipped an include in git's settings");
    }
}

/// Git has this path compiled in, and only a running `git` can tell it, so the usual ones are tried.
fn system_files() -> Vec<PathBuf> {
    let disabled = env::var_os("GIT_CONFIG_NOSYSTEM").map(gix::config::Boolean::try_from);
    if disabled.is_some_and(|value| value.is_ok_and(|value| value.0)) {
        return Vec::new();
    }
    match env::var_os("GIT_CONFIG_SYSTEM") {
        Some(path) => vec![path.into()],
        None => ["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"]
            .map(Into::into)
            .into(),
    }
}

fn is_on(settings: &File, key: &str) -> bool {
    matches!(settings.boolean(key), Ok(Some(true)))
}
