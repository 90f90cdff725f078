//! Git in a sandbox. It has the real repository's history and index, writes only to the sandbox,
//! runs none of the user's hooks, and cannot push.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;

use super::disk;
use super::mirror::{Mirror, Rewrite};
use crate::frameworks::{Variables, pattern};
use crate::repo::{GitDirs, REPOSITORY_VARIABLES};
use crate::sys::os;
use crate::sys::process::in_own_group;

/// An address that nothing can be pushed to, and that says why in git's error.
const NO_REMOTE: &str = "/dev/null/a-sandbox-cannot-push/";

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
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"sharedindex."))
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
    fs::write(copy.join("objects/info/alternates"), [os::bytes_of(&shared.join("objects")), b"\n"].concat())?;
    let settings = match fs::read(shared.join("config")) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let unwanted = pattern!(r"^\s*(?i-u:worktree|pushurl|pushinsteadof|hookspath)\s*=");
    let lines = crate::model::split_lines(&settings)
        .filter(|line| !unwanted.is_match(&String::from_utf8_lossy(line)));
    let mut settings = mirror.relocation.text(&lines.collect::<Vec<_>>().concat()).into_owned();
    settings.extend(b"\n[core]\n\tbare = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n");
    // Repeated here for commands that clear the environment, as tox does.
    settings.extend(confining_settings(&copy.join("hooks"))?.bytes());
    disk::write(&copy.join("config"), &settings, 0o644, SystemTime::now())?;
    settings.extend(overrides_by_name(sandbox).bytes());
    Ok(disk::write(&copy.join("config"), &settings, 0o644, SystemTime::now())?)
}

/// Turns off hooks and pushes in every repository inside `slot`, whatever else configures them.
/// Repositories that a test makes elsewhere are not affected.
pub(super) fn confine(slot: &Path, variables: &mut Variables) -> Result<()> {
    let file = slot.join("gitconfig");
    disk::write(&file, confining_settings(&slot.join("git-hooks"))?.as_bytes(), 0o644, SystemTime::now())?;
    let inside = pattern!(r"[*?\[\\]").replace_all(&slot.to_string_lossy(), r"\$0").into_owned();
    let [key, value] = [format!("includeIf.gitdir:{inside}/.path"), file.display().to_string()]
        .map(|text| text.replace('\'', r"'\''"));
    // Git reads this variable last, so the end of it outranks every file and every other variable.
    let parameters = variables.entry("GIT_CONFIG_PARAMETERS".into()).or_default();
    parameters.push(format!("{}'{key}'='{value}'", if parameters.is_empty() { "" } else { " " }));
    Ok(())
}

/// Makes the folder `hooks`, whose only hook refuses a push, and gives the settings that use it.
fn confining_settings(hooks: &Path) -> Result<String> {
    disk::make_folder(hooks)?;
    let refusal = b"#!/bin/sh\necho 'agentcov: a sandbox cannot push' >&2\nexit 1\n";
    disk::write(&hooks.join("pre-push"), refusal, 0o755, SystemTime::now())?;
    let hooks = quoted(&hooks.to_string_lossy());
    Ok(format!(
        "[core]\n\thooksPath = {hooks}\n\tfsmonitor = false\n[url \"{NO_REMOTE}\"]\n\tpushInsteadOf =\n"
    ))
}

/// Settings that turn off each remote and each configured hook, which may come from any included
/// file. A remote's own push address is not subject to `pushInsteadOf`, and `--no-verify` skips hooks.
fn overrides_by_name(sandbox: &Path) -> String {
    let names = ["config", "--name-only", "--get-regexp", r"^(remote\..*url|hook\..*\.command)$"];
    // Where git cannot be run, a test cannot run it either.
    let listed = git_in(sandbox).args(names).output().map(|done| done.stdout).unwrap_or_default();
    let setting = |key: &str| {
        let (section, rest) = key.split_once('.')?;
        let name = quoted(rest.rsplit_once('.')?.0);
        Some(match section {
            "hook" => format!("[hook {name}]\n\tenabled = false\n"),
            // An empty value drops the earlier ones.
            _ => format!("[remote {name}]\n\tpushurl =\n\tpushurl = {NO_REMOTE}\n"),
        })
    };
    String::from_utf8_lossy(&listed).lines().filter_map(setting).collect()
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
}

fn git_in(sandbox: &Path) -> Command {
    let mut git = Command::new("git");
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    git.args(["--git-dir=.git", "-c", "core.hooksPath=/dev/null"]).current_dir(sandbox);
    in_own_group(&mut git);
    git
}

/// Puts the borrowed repository's `HEAD` and index at `commit`, and leaves the files alone.
pub(super) fn detach(sandbox: &Path, commit: gix::ObjectId) -> Result<()> {
    for words in [&["update-ref", "--no-deref", "HEAD"][..], &["read-tree"]] {
        let done = git_in(sandbox).args(words).arg(commit.to_string()).output()?;
        let said = String::from_utf8_lossy(&done.stderr);
        anyhow::ensure!(done.status.success(), "cannot put the sandbox at {commit}: {}", said.trim());
    }
    Ok(())
}
