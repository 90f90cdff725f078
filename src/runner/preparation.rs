//! Runs the setup command, or the default install, in a sandbox that holds a state's files.
//!
//! A state for which that fails is not tested. The default install runs only where it is known to
//! write into the sandbox and to be what the test uses.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};

use super::ignored::IgnoredFiles;
use super::process::{self, Ending};
use super::python;
use super::sandbox::Sandbox;
use super::setup::Setup;
use super::setup_command::{Installed, Script, SetupMode};
use crate::frameworks;
use crate::model::dependencies::LockFile;
use crate::model::{RelPath, TreeId};
use crate::snapshot::SnapshotStore;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1200);
/// One of these beside a lock file shows that the user has installed it.
const INSTALLED: [&str; 3] = ["node_modules", ".pnp.cjs", ".venv"];

/// What has been prepared in one sandbox.
#[derive(Default)]
pub(super) struct Prepared {
    tree: Option<TreeId>,
    installed: Installed,
}

/// What has been run in all of a search's sandboxes.
#[derive(Default)]
pub(super) struct SetupLog {
    pub succeeded: BTreeSet<Script>,
    pub failures: Vec<SetupFailure>,
}

#[derive(Clone)]
pub(super) struct SetupFailure {
    pub script: Script,
    pub output: String,
}

pub(super) struct Preparation<'a> {
    pub snapshots: &'a SnapshotStore,
    /// The user's state, whose dependencies a new sandbox has.
    pub present: TreeId,
    pub setup: &'a Setup,
    pub ignored: &'a IgnoredFiles,
    pub log: &'a mut SetupLog,
}

impl Preparation<'_> {
    /// Runs whatever is due for `tree`. Returns the failure, if there is one.
    pub fn prepare(
        &mut self,
        sandbox: &mut Sandbox,
        prepared: &mut Prepared,
        tree: TreeId,
    ) -> Result<Option<SetupFailure>> {
        match &self.setup.mode {
            SetupMode::Off | SetupMode::MayInstall => Ok(None),
            SetupMode::Command(command) => {
                if !command.is_due(self.snapshots, prepared.tree, tree)? {
                    return Ok(None);
                }
                let failure = self.run(sandbox, &command.script)?;
                // The next move undoes any change to the state's own files, so it must be made again.
                prepared.tree = (failure.is_none() && !sandbox.has_changed_files()?).then_some(tree);
                Ok(failure)
            }
            SetupMode::Installing => {
                for (lock_file, version) in prepared.installed.outdated(self.snapshots, self.present, tree)? {
                    let Some(script) = install_script(self.setup, &lock_file) else { continue };
                    let failure = self.run(sandbox, &script)?;
                    prepared.installed.set(&lock_file, failure.is_none().then_some(version));
                    if failure.is_some() {
                        return Ok(failure);
                    }
                }
                Ok(None)
            }
        }
    }

    fn run(&mut self, sandbox: &mut Sandbox, script: &Script) -> Result<Option<SetupFailure>> {
        let setup = self.setup;
        tracing::debug!(command = script.text, folder = %script.folder, "running the setup command");
        let environment = sandbox.environment.clone();
        let timeout = setup.timeout.unwrap_or_default().max(SHORTEST_TIMEOUT);
        let finished = sandbox.keeping_outputs(setup, self.ignored, || {
            process::run(environment.setup_command(script, setup), timeout, None, &setup.cancel)
                .with_context(|| format!("cannot run `{}`", script.text))
        })?;
        setup.cancel.check()?;
        if finished.ending == Ending::Exited(0) {
            self.log.succeeded.insert(script.clone());
            return Ok(None);
        }
        let output = environment.relocation.undo(frameworks::plain(&finished.output));
        let failure = SetupFailure { script: script.clone(), output };
        self.log.failures.push(failure.clone());
        Ok(Some(failure))
    }
}

/// How to install `lock_file` in a sandbox. `None` if that is not done by default.
pub(super) fn install_script(setup: &Setup, lock_file: &RelPath) -> Option<Script> {
    let (lock, folder) = (LockFile::of(lock_file)?, lock_file.parent()?);
    let on_disk = folder.on_disk(&setup.root);
    // Any other lock file may be a test's fixture, or belong to an example.
    let is_in_use =
        setup.cwd.below(&folder).is_some() || INSTALLED.iter().any(|name| on_disk.join(name).exists());
    let reaches_test = match lock.name {
        "uv.lock" => is_in_use && python::uses_uv_environment(setup, &on_disk),
        "poetry.lock" => is_in_use && python::active_environment(setup).is_some(),
        _ => is_in_use,
    };
    let text = lock.sandbox_install?.into();
    reaches_test.then_some(Script { text, folder })
}

impl std::fmt::Display for Script {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`", self.text)?;
        if self.folder.is_root() { Ok(()) } else { write!(f, " in {}", self.folder) }
    }
}
