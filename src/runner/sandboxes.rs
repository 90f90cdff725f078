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
use super::preparation::{Preparation, Prepared, SetupFailure, SetupLog, install_script};
use super::process::{Cancel, Ending};
use super::run::{Revision, Run, Subject};
use super::sandbox::Sandbox;
use super::setup::{Setup, TestCommand};
use super::setup_command::{Installed, SetupMode};
use super::{outside, python};
use crate::model::text::cut;
use crate::model::{RelPath, Timestamp, TreeId};
use crate::snapshot::SnapshotStore;

/// Until a run has passed we do not know how long the test takes, since a failure may be quick.
const FIRST_TIMEOUT: Duration = Duration::from_secs(600);

/// It holds its sandboxes until it is dropped, which also ends the runs that are under way.
pub struct Sandboxes<'a> {
    snapshots: &'a SnapshotStore,
    present: TreeId,
    setup: Arc<Setup>,
    setup_log: SetupLog,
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
    prepared: Prepared,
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
    pub fn new(snapshots: &'a SnapshotStore, present: TreeId, mut setup: Setup) -> Result<Self> {
        python::activate_project_environment(&mut setup);
        let files: Vec<RelPath> = snapshots.files(present)?.into_iter().map(|(path, _)| path).collect();
        let chain = match &setup.command {
            TestCommand::Shell(text) => Chain::of(text).map(Arc::new),
            TestCommand::Words(_) => None,
        };
        Ok(Self {
            snapshots,
            present,
            setup_log: SetupLog::default(),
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
            .filter(|path| !self.slots.iter().any(|slot| slot.sandbox.is_setup_output(path)))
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
        let Setup { command, cwd, mode, .. } = &*self.setup;
        let script = if let SetupMode::Command(setup) = mode { Some(&setup.script) } else { None };
        let key = digest(&format!("{:?}", (command.to_string(), cwd, script, versions)))?;
        Memory::load(self.slots[0].sandbox.folder().join(format!("runs-{key}.json")))
    }

    fn add_slot(&mut self) -> Result<()> {
        let sandbox = Sandbox::lease(&self.setup, &self.stand_ins)?;
        self.slots.push(Slot { sandbox, prepared: Prepared::default(), thread: None });
        Ok(())
    }

    /// Whether each state gets the dependencies that it has in this file, and not today's.
    pub fn installs(&self, lock_file: &RelPath) -> bool {
        match self.setup.mode {
            SetupMode::Off | SetupMode::MayInstall => false,
            SetupMode::Installing => install_script(&self.setup, lock_file).is_some(),
            SetupMode::Command(_) => true,
        }
    }

    /// Whether `tree` is tested with today's dependencies, although its own could be installed.
    pub fn could_install_for(&self, tree: TreeId) -> Result<bool> {
        if !matches!(self.setup.mode, SetupMode::MayInstall) {
            return Ok(false);
        }
        let outdated = Installed::default().outdated(self.snapshots, self.present, tree)?;
        Ok(outdated.iter().any(|(lock_file, _)| install_script(&self.setup, lock_file).is_some()))
    }

    /// Installs the dependencies of `tree`. If that works, every state gets its own from now on. If
    /// not, as without a network, every state keeps today's. No run may be under way.
    pub(super) fn start_installing(&mut self, tree: TreeId) -> Result<bool> {
        self.set_mode(SetupMode::Installing);
        let has_failed = self.prepare_slot(0, &Subject::tree(tree))?.is_some();
        if has_failed {
            self.set_mode(SetupMode::Off);
        }
        Ok(!has_failed)
    }

    fn set_mode(&mut self, mode: SetupMode) {
        // What a sandbox copies depends on the mode, so they are all leased again.
        self.slots.clear();
        Arc::make_mut(&mut self.setup).mode = mode;
    }

    /// Tells the user what was run besides the test.
    pub fn setup_notes(&self) -> Vec<String> {
        let SetupLog { succeeded, failures } = &self.setup_log;
        let scripts = Vec::from_iter(succeeded.iter().map(ToString::to_string)).join(" and ");
        let mut notes = Vec::new();
        match self.setup.mode {
            SetupMode::Installing => notes.push(format!(
                "A lock file changed, so each snapshot's dependencies were installed in the sandbox with \
                 {scripts}. `--no-setup` turns that off."
            )),
            SetupMode::Command(_) if !succeeded.is_empty() => {
                notes.push(format!("The sandbox was prepared with {scripts}."));
            }
            _ => {}
        }
        if let Some(SetupFailure { script, output }) = failures.first() {
            let outcome = match self.setup.mode {
                SetupMode::Off => "so every snapshot was tested with your current dependencies".into(),
                _ => format!("so {} run(s) did not test their snapshot", failures.len()),
            };
            notes.push(format!(
                "The setup command {script} failed ({}), {outcome}.",
                cut(&reason(output), 300)
            ));
        }
        notes
    }

    /// Leases the slot's sandbox if it has none, moves it to `subject`, and runs the setup command.
    fn prepare_slot(&mut self, index: usize, subject: &Subject) -> Result<Option<SetupFailure>> {
        if index == self.slots.len() {
            self.add_slot()?;
        }
        if self.has_coarse_make {
            // Sources must be written in a later second than the last run's output was.
            let into_second = SystemTime::now().duration_since(UNIX_EPOCH)?.subsec_nanos();
            self.cancel.sleep(Duration::from_secs(1) - Duration::from_nanos(into_second.into()))?;
        }
        let Self { snapshots, present, setup, ignored, setup_log: log, slots, .. } = self;
        let Slot { sandbox, prepared, .. } = &mut slots[index];
        sandbox.move_to(subject.tree, snapshots, setup, ignored)?;
        if let Some(Revision::Commit(commit)) = subject.revision {
            sandbox.set_head(commit)?;
        }
        Preparation { snapshots, present: *present, setup, ignored, log }.prepare(
            sandbox,
            prepared,
            subject.tree,
        )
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
        let setup_failure = self.prepare_slot(index, &job.subject)?;
        let slot = &mut self.slots[index];
        let attempt = Attempt {
            job,
            setup: self.setup.clone(),
            environment: slot.sandbox.environment.clone(),
            chain: self.chain.clone(),
            setup_failure,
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

/// Why a command failed. Its first error is often only a heading, so the lines after it are given too,
/// without the label that they repeat.
fn reason(output: &str) -> String {
    let lines = Vec::from_iter(output.lines().map(str::trim).filter(|line| !line.is_empty()));
    let Some(at) = lines.iter().position(|line| line.to_lowercase().contains("err")) else {
        return lines.last().copied().unwrap_or("it printed nothing").to_owned();
    };
    let without_label = |line: &&str| {
        let words = line.split_whitespace();
        let label = words.clone().zip(lines[at].split_whitespace()).take_while(|(a, b)| a == b).count();
        Vec::from_iter(words.skip(label)).join(" ")
    };
    let details = lines[at + 1..].iter().map(without_label).filter(|line| !line.is_empty()).take(2);
    Vec::from_iter(std::iter::once(lines[at].to_owned()).chain(details)).join("; ")
}

#[cfg(test)]
mod tests {
    use super::reason;

    #[test]
    fn the_reason_for_a_failed_setup_goes_beyond_its_heading() {
        let npm = "npm warn old\nnpm error code EUSAGE\nnpm error\nnpm error the lock file is behind\n";
        assert_eq!(reason(npm), "npm error code EUSAGE; the lock file is behind");
        assert_eq!(reason("error: No plan\n  Caused by: no wheel\n"), "error: No plan; Caused by: no wheel");
        assert_eq!([reason("one\ntwo\n"), reason("\n")], ["two", "it printed nothing"]);
    }
}
