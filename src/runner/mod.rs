//! Running a test command on any state of a project, in a sandbox, and saying what came of it.
//!
//! A [`Prober`] gives a [`Run`] for a tree of the snapshot store; a [`Target`] gives the run's [`Verdict`].
//! Nothing here writes to the project or needs its store. `docs/sandboxes.md` has the rules.

mod disk;
mod environment;
mod failure;
mod git;
mod ignored;
mod mentions;
mod mirror;
mod neighbours;
mod pool;
mod process;
mod references;
mod relocate;
mod runners;
mod sandbox;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use failure::{Failure, Fault};
pub use mentions::{files_in_command, files_in_failure, is_test_file};
pub use pool::{IdleSandbox, Pool};
pub use process::{Cancel, Ending, Interrupted};
pub use verdict::{Run, Target, Verdict};

use self::failure::pattern;
use self::ignored::IgnoredFiles;
use self::neighbours::StandIns;
use self::sandbox::Sandbox;
use crate::model::{RelPath, Timestamp, TreeId};
use crate::repo::Worktree;
use crate::snapshot::SnapshotStore;

/// Until a run has passed we do not know how long the test takes, since a failure may be quick.
const FIRST_TIMEOUT: Duration = Duration::from_secs(600);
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
    pub pool: Pool,
    pub cancel: Cancel,
    /// The command's environment, before it is pointed at the sandbox.
    pub variables: BTreeMap<OsString, OsString>,
    root: PathBuf,
    store: PathBuf,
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
            pool: Pool::new(sandbox_dir)?,
            cancel: Cancel::default(),
            variables: std::env::vars_os().collect(),
            root: worktree.root.clone(),
            store: worktree.repository.store_dir(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }
}

/// Runs one command on many states. It holds its sandboxes until it is dropped.
pub struct Prober<'a> {
    snapshots: &'a SnapshotStore,
    setup: Setup,
    ignored: IgnoredFiles,
    stand_ins: StandIns,
    sandboxes: Vec<Sandbox>,
    longest: Duration,
    any_passed: bool,
}

impl<'a> Prober<'a> {
    /// `present` is the project's state now. Whatever else is in its folder joins every state.
    pub fn new(snapshots: &'a SnapshotStore, present: TreeId, setup: Setup) -> Result<Self> {
        let files: Vec<RelPath> = snapshots.files(present)?.into_iter().map(|(path, _)| path).collect();
        let ignored = IgnoredFiles::survey(&setup.root, &files, &setup.store);
        let stand_ins = StandIns::survey(&setup);
        Ok(Self {
            snapshots,
            setup,
            ignored,
            stand_ins,
            sandboxes: Vec::new(),
            longest: Duration::ZERO,
            any_passed: false,
        })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The folder that the first job runs in, once it has run.
    pub fn sandbox_folder(&self) -> Option<&Path> {
        self.sandboxes.first().map(|sandbox| sandbox.environment.root.as_path())
    }

    /// The time limit of the next run.
    pub fn timeout(&self) -> Duration {
        let least = if self.any_passed { self.setup.shortest_timeout } else { FIRST_TIMEOUT };
        self.setup.timeout.unwrap_or(least.max(self.longest * 5))
    }

    /// Fails with [`Interrupted`] once cancelled, and the test's processes have ended by then.
    pub fn run(&mut self, tree: TreeId) -> Result<Run> {
        self.run_all(&[tree])?.pop().context("the test did not run")
    }

    /// A run of each tree, in order, as many at a time as there are jobs.
    pub fn run_all(&mut self, trees: &[TreeId]) -> Result<Vec<Run>> {
        self.run_as_commits(trees, &[])
    }

    /// As `run_all`, and git in each sandbox takes the matching one of `commits` for its `HEAD`.
    pub fn run_as_commits(&mut self, trees: &[TreeId], commits: &[gix::ObjectId]) -> Result<Vec<Run>> {
        let (mut runs, mut commits) = (Vec::new(), commits.iter());
        for round in trees.chunks(self.setup.jobs.max(1)) {
            self.setup.cancel.check()?;
            let mut timeout = self.timeout();
            while self.sandboxes.len() < round.len() {
                self.sandboxes.push(Sandbox::lease(&self.setup, &self.stand_ins)?);
                // Its first run may have the whole project to build.
                timeout = self.setup.timeout.unwrap_or(timeout.max(FIRST_TIMEOUT));
            }
            for (sandbox, &tree) in self.sandboxes.iter_mut().zip(round) {
                sandbox.move_to(tree, self.snapshots, &self.setup, &self.ignored)?;
                if let Some(&commit) = commits.next() {
                    git::detach(&sandbox.environment.root, commit)?;
                }
            }
            let (setup, sandboxes) = (&self.setup, &self.sandboxes[..round.len()]);
            let ended: Vec<Result<Run>> = std::thread::scope(|scope| {
                let start = |sandbox| scope.spawn(move || run_in(sandbox, setup, timeout));
                let running: Vec<_> = sandboxes.iter().map(start).collect();
                running
                    .into_iter()
                    .map(|job| job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect()
            });
            for run in ended {
                let run = run?;
                if run.ending != Ending::TimedOut {
                    self.longest = self.longest.max(run.duration);
                }
                self.any_passed |= run.ending == Ending::Exited(0);
                runs.push(run);
            }
        }
        Ok(runs)
    }
}

fn run_in(sandbox: &Sandbox, setup: &Setup, timeout: Duration) -> Result<Run> {
    let (started_at, started) = (Timestamp::now(), Instant::now());
    let (ending, output) = process::run(sandbox.environment.command(setup), timeout, &setup.cancel)
        .with_context(|| format!("cannot run `{}`", setup.command))?;
    let duration = started.elapsed();
    setup.cancel.check()?;
    let output = sandbox.environment.relocation.undo(failure::plain(&output));
    let mut run = Run::new(ending, output, started_at, duration);
    // Not every runner says that it gave up at the first failure.
    let fails_fast = pattern!(r" (?:-f|-b|--?failfast|--bail)\b");
    run.failure.stopped_early |=
        run.failure.finished_suites > 0 && fails_fast.is_match(&setup.command.to_string());
    Ok(run)
}
