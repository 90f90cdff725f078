//! The executor that runs each job in a sandbox of its own, on this machine or through a launcher.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::attempt::Attempt;
use super::chain::Chain;
use super::executor::{Executor, Job};
use super::ignored::{IgnoredFiles, Kind};
use super::memory::{Memory, digest};
use super::neighbours::StandIns;
use super::outside;
use super::process::{Cancel, Ending};
use super::run::{Revision, Run};
use super::sandbox::Sandbox;
use super::setup::{Setup, TestCommand};
use crate::model::{RelPath, Timestamp, TreeId};
use crate::snapshot::SnapshotStore;

/// Until a run has passed we do not know how long the test takes, since a failure may be quick.
const FIRST_TIMEOUT: Duration = Duration::from_secs(600);

/// It holds its sandboxes until it is dropped, which also ends the runs that are under way.
pub struct Sandboxes<'a> {
    snapshots: &'a SnapshotStore,
    setup: Arc<Setup>,
    ignored: IgnoredFiles,
    stand_ins: StandIns,
    chain: Option<Arc<Chain>>,
    has_coarse_make: bool,
    slots: Vec<Slot>,
    /// Each thread sends its slot's index as it ends.
    ended: (Sender<usize>, Receiver<usize>),
    cancel: Cancel,
    longest: Duration,
    whole_has_passed: bool,
    any_has_passed: bool,
}

struct Slot {
    sandbox: Sandbox,
    thread: Option<JoinHandle<Result<Run>>>,
}

/// Reports the end of a thread, even one that panics.
struct EndNotice(Sender<usize>, usize);

impl Drop for EndNotice {
    fn drop(&mut self) {
        // The receiver outlives every thread.
        let _ = self.0.send(self.1);
    }
}

impl<'a> Sandboxes<'a> {
    /// `present` is the project's state now. Whatever else is in its folder joins every state.
    pub fn new(snapshots: &'a SnapshotStore, present: TreeId, setup: Setup) -> Result<Self> {
        let files: Vec<RelPath> = snapshots.files(present)?.into_iter().map(|(path, _)| path).collect();
        let chain = match &setup.command {
            TestCommand::Shell(text) => Chain::of(text).map(Arc::new),
            TestCommand::Words(_) => None,
        };
        Ok(Self {
            snapshots,
            ignored: IgnoredFiles::survey(&setup.root, &files, &setup.store),
            stand_ins: StandIns::survey(&setup),
            chain,
            has_coarse_make: files.iter().any(|file| file.name().to_lowercase().ends_with("makefile"))
                && has_coarse_make(&setup),
            slots: Vec::new(),
            ended: mpsc::channel(),
            cancel: setup.cancel.child(),
            longest: Duration::ZERO,
            whole_has_passed: false,
            any_has_passed: false,
            setup: Arc::new(setup),
        })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The folder that the first job runs in, once it has run.
    pub fn sandbox_folder(&self) -> Option<&Path> {
        self.slots.first().map(|slot| slot.sandbox.environment.root.as_path())
    }

    /// The ignored files, and the sibling folders that the test uses, which have changed since `time`.
    /// Every state is tested with today's version of these.
    pub fn changed_since(&self, time: Timestamp) -> Vec<PathBuf> {
        let ignored = self
            .ignored
            .entries
            .keys()
            .filter(|path| outside::has_changed(&self.setup.root.join(path), time));
        let siblings = self.stand_ins.siblings().filter(|path| outside::has_changed(path, time));
        ignored.chain(siblings).cloned().collect()
    }

    /// What earlier searches saw with this command and these dependencies.
    pub fn memory(&mut self) -> Result<Memory> {
        if self.slots.is_empty() {
            self.add_slot()?;
        }
        let installed = self.ignored.entries.iter().filter(|(_, entry)| entry.kind == Kind::Dependencies);
        let versions: Vec<_> =
            installed.map(|(path, _)| (path, outside::installed_at(&self.setup.root.join(path)))).collect();
        let key = digest(&format!("{:?}", (self.setup.command.to_string(), &self.setup.cwd, versions)))?;
        Memory::load(self.slots[0].sandbox.folder().join(format!("runs-{key}.json")))
    }

    fn add_slot(&mut self) -> Result<()> {
        self.slots.push(Slot { sandbox: Sandbox::lease(&self.setup, &self.stand_ins)?, thread: None });
        Ok(())
    }

    fn timeout(&self, job: &Job, is_new_sandbox: bool) -> Duration {
        let has_passed = if job.selection.is_some() { self.any_has_passed } else { self.whole_has_passed };
        // A new sandbox may have the whole project to build.
        let least = if has_passed && !is_new_sandbox { self.setup.shortest_timeout } else { FIRST_TIMEOUT };
        self.setup.timeout.unwrap_or(least.max(self.longest * 5))
    }
}

impl Executor for Sandboxes<'_> {
    fn slots(&self) -> usize {
        self.setup.jobs.max(1)
    }

    fn start(&mut self, job: Job) -> Result<()> {
        self.cancel.check()?;
        let idle = self.slots.iter().position(|slot| slot.thread.is_none());
        let (index, timeout) = (idle.unwrap_or(self.slots.len()), self.timeout(&job, idle.is_none()));
        if idle.is_none() {
            self.add_slot()?;
        }
        if self.has_coarse_make {
            // Sources must be written in a later second than the last run's output was.
            let into_second = SystemTime::now().duration_since(UNIX_EPOCH)?.subsec_nanos();
            self.cancel.sleep(Duration::from_secs(1) - Duration::from_nanos(into_second.into()))?;
        }
        let slot = &mut self.slots[index];
        slot.sandbox.move_to(job.subject.tree, self.snapshots, &self.setup, &self.ignored)?;
        if let Some(Revision::Commit(commit)) = job.subject.revision {
            slot.sandbox.set_head(commit)?;
        }
        let attempt = Attempt {
            job,
            setup: self.setup.clone(),
            environment: slot.sandbox.environment.clone(),
            chain: self.chain.clone(),
            timeout,
            cancel: self.cancel.clone(),
        };
        let notice = EndNotice(self.ended.0.clone(), index);
        slot.thread = Some(std::thread::spawn(move || {
            let _notice = notice;
            attempt.run()
        }));
        Ok(())
    }

    fn wait(&mut self) -> Result<Run> {
        let thread = self.slots[self.ended.1.recv()?].thread.take().context("no test is running")?;
        let run = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if run.ending != Ending::TimedOut {
            self.longest = self.longest.max(run.duration);
        }
        if run.ending == Ending::Exited(0) {
            self.any_has_passed = true;
            self.whole_has_passed |= !run.is_narrowed();
        }
        Ok(run)
    }
}

impl Drop for Sandboxes<'_> {
    fn drop(&mut self) {
        self.cancel.cancel();
        for thread in self.slots.iter_mut().filter_map(|slot| slot.thread.take()) {
            // Nobody is waiting for the result.
            let _ = thread.join();
        }
    }
}

/// Whether `make` is the one that macOS ships, which compares times in whole seconds.
fn has_coarse_make(setup: &Setup) -> bool {
    let version = Command::new("make").arg("--version").env_clear().envs(&setup.variables).output();
    version.is_ok_and(|version| version.stdout.starts_with(b"GNU Make 3."))
}
