//! A repository for a sandbox: the real one's history and index, with nowhere to write but here.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::disk;
use super::mirror::{Mirror, Rewrite};
use crate::project::GitDirs;

/// Variables that name a repository or its parts, as git sets them for hooks and aliases.
pub(super) const REPOSITORY_VARIABLES: [&str; 13] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_CONFIG",
    "GIT_PREFIX",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
    "GIT_IMPLICIT_WORK_TREE",
];

/// Makes `sandbox/.git` stand in for `real/.git`, be that a folder or a submodule's or work tree's file.
pub(super) fn borrow(real: &Path, sandbox: &Path, mirror: &Mirror) -> Result<()> {
    let Some(GitDirs { own, common: shared }) = GitDirs::at(real) else { return Ok(()) };
    let copy = sandbox.join(".git");
    disk::make_folder(&copy)?;

    let mut parts: Vec<PathBuf> =
        ["refs", "packed-refs", "reftable", "shallow", "info"].map(|name| shared.join(name)).into();
    parts.extend(["HEAD", "index"].map(|name| own.join(name)));
    let entries = own.read_dir().into_iter().flatten().flatten();
    parts.extend(
        entries
            .filter(|entry| entry.file_name().as_bytes().starts_with(b"sharedindex."))
            .map(|entry| entry.path()),
    );
    for entry in
        copy.read_dir()?.flatten().filter(|entry| !parts.iter().any(|part| part.ends_with(entry.file_name())))
    {
        disk::remove(&entry.path())?;
    }
    for part in &parts {
        // A link here would lead back to the real repository.
        let source = part.canonicalize().unwrap_or_else(|_| part.clone());
        mirror.update(&source, &copy.join(part.file_name().unwrap_or_default()), Rewrite::Nothing)?;
    }

    fs::create_dir_all(copy.join("objects/info"))?;
    fs::write(
        copy.join("objects/info/alternates"),
        [shared.join("objects").as_os_str().as_bytes(), b"\n"].concat(),
    )?;
    let settings = fs::read(shared.join("config")).unwrap_or_default();
    let names_work_tree = |line: &[u8]| {
        line.split(|&byte| byte == b'=')
            .next()
            .is_some_and(|key| key.trim_ascii().eq_ignore_ascii_case(b"worktree"))
    };
    let mut settings: Vec<u8> = crate::model::split_lines(&settings)
        .filter(|line| !names_work_tree(line))
        .flatten()
        .copied()
        .collect();
    settings.extend(
        b"\n[core]\n\tbare = false\n\tfsmonitor = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n",
    );
    Ok(disk::write(&copy.join("config"), &mirror.relocation.text(&settings), 0o644, SystemTime::now())?)
}

/// Puts the borrowed repository's `HEAD` and index at `commit`, and leaves the files alone.
pub(super) fn detach(sandbox: &Path, commit: gix::ObjectId) -> Result<()> {
    for words in [&["update-ref", "--no-deref", "HEAD"][..], &["read-tree"]] {
        let mut git = std::process::Command::new("git");
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        git.args(["--git-dir=.git", "-c", "core.hooksPath=/dev/null"]).args(words).arg(commit.to_string());
        let done = git.current_dir(sandbox).process_group(0).output()?;
        let said = String::from_utf8_lossy(&done.stderr);
        anyhow::ensure!(done.status.success(), "cannot put the sandbox at {commit}: {}", said.trim());
    }
    Ok(())
}
