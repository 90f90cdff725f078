//! The test command, and how it is to be run.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::pool::Pool;
use super::process::Cancel;
use super::setup_command::SetupMode;
use crate::frameworks::Variables;
use crate::model::RelPath;
use crate::repo::Worktree;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TestCommand {
    /// Run by bash, or by `sh` where there is none.
    Shell(String),
    /// A program and its arguments.
    Words(Vec<OsString>),
}

impl fmt::Display for TestCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(text) => f.write_str(text),
            Self::Words(words) => {
                f.write_str(&shell_words::join(words.iter().map(|word| word.to_string_lossy())))
            }
        }
    }
}

/// What to run, and how.
#[derive(Clone, Debug)]
pub struct Setup {
    pub command: TestCommand,
    /// The folder that the command starts in.
    pub cwd: RelPath,
    /// For one run. By default, five times the longest run so far.
    pub timeout: Option<Duration>,
    /// The least that the default comes down to.
    pub shortest_timeout: Duration,
    /// How many runs may go on at once, each in a sandbox of its own.
    pub jobs: usize,
    /// Shell text that starts each run, such as `srun -n1`.
    pub launcher: Option<String>,
    /// What runs before the test.
    pub mode: SetupMode,
    pub pool: Pool,
    pub cancel: Cancel,
    /// The command's environment, before it is pointed at the sandbox.
    pub variables: Variables,
    pub(super) root: PathBuf,
    pub(super) store: PathBuf,
}

impl Setup {
    /// One job at the project's root, with this process's environment. `sandbox_dir` is where
    /// sandboxes are kept, if not in the usual place.
    pub fn new(worktree: &Worktree, command: TestCommand, sandbox_dir: Option<&Path>) -> Result<Self> {
        Ok(Self {
            command,
            cwd: RelPath::root(),
            timeout: None,
            shortest_timeout: SHORTEST_TIMEOUT,
            jobs: 1,
            launcher: None,
            mode: SetupMode::Off,
            pool: Pool::for_search(sandbox_dir)?,
            cancel: Cancel::default(),
            variables: std::env::vars_os().collect(),
            root: worktree.root.clone(),
            store: worktree.repository.store_dir(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }
}
