//! Runs the `git` program in the user's repository, for what gix cannot do. Hooks never use this.
//!
//! Git's own hooks and its file system monitor are turned off, and it never prompts.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// Variables that name a repository or its parts, as git sets them for hooks and aliases.
pub const REPOSITORY_VARIABLES: [&str; 13] = [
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

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.negotiationAlgorithm=noop",
];

pub(super) struct GitCommand {
    command: Command,
    name: &'static str,
}

impl GitCommand {
    /// `git name`, in the repository's worktree if it has one.
    pub fn new(repository: &gix::Repository, name: &'static str) -> Self {
        let mut command = Command::new("git");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        let worktree = repository.workdir().filter(|folder| folder.is_dir());
        command.current_dir(worktree.unwrap_or(repository.git_dir())).env("GIT_TERMINAL_PROMPT", "0");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).arg(name);
        Self { command, name }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<Path>) -> Self {
        self.command.env(name, value.as_ref());
        self
    }

    /// What it prints, for a query that must not fetch a partial clone's missing objects.
    pub fn text(self) -> Result<String> {
        let printed = self.env("GIT_NO_LAZY_FETCH", "1").run(b"")?;
        Ok(String::from_utf8_lossy(printed.trim_ascii()).into_owned())
    }

    pub fn run(mut self, input: &[u8]) -> Result<Vec<u8>> {
        // A file cannot fill up and block, as a pipe could while git's output goes unread.
        let stdin = if input.is_empty() {
            Stdio::null()
        } else {
            let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
            file.write_all(input)?;
            std::io::Seek::rewind(&mut file)?;
            file.into()
        };
        tracing::debug!(command = self.name, "running git");
        let done = self.command.stdin(stdin).output().context("cannot run git")?;
        if !done.status.success() {
            let said = String::from_utf8_lossy(&done.stderr);
            bail!("git {} failed: {}", self.name, Vec::from_iter(said.split_whitespace()).join(" "));
        }
        Ok(done.stdout)
    }
}
