//! The hook side: append the payload to the inbox, with a capture of whatever it can have changed.
//!
//! A hook cannot hurt the agent. It prints nothing, has a deadline, never opens the database, and
//! sends its failures to a log.

pub mod inbox;
pub mod log;
mod writes;

use std::io::Read;
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};

pub use writes::Writes;

use self::inbox::Captured;
use crate::ledger::{Ledger, LockedWorkingCopy, NoStates, WorkingCopy};
use crate::model::{HookEvent, HookKind, RelPath, path};
use crate::platform::process::start_in_background;
use crate::project::Project;

/// How long a capture may keep the agent waiting.
const DEADLINE: Duration = Duration::from_secs(5);
/// An index of about a thousand files. Reading more than that would be felt.
const LARGE_INDEX_BYTES: u64 = 96 << 10;

/// The whole of a hook program: records the payload on standard input, and never fails.
pub fn hook_main(agent: &str) {
    record_input(agent, Some);
}

/// Records what `complete` makes of standard input. Gives the refresh that this started, if any.
/// Past the deadline it ends the process.
pub fn record_input(agent: &str, complete: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>) -> Option<Child> {
    std::panic::set_hook(Box::new(|_| {}));
    let mut payload = Vec::new();
    std::io::stdin().read_to_end(&mut payload).ok()?;
    let work = || record(agent, complete(payload)?, Some(DEADLINE));
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok()?
}

/// What a hook captures.
enum Scope {
    Nothing,
    /// The project, by a refresh in the background.
    Later,
    Files(Vec<RelPath>),
    Project,
}

struct Hook {
    project: Project,
    agent: &'static str,
    payload: Vec<u8>,
    is_appended: AtomicBool,
}

/// Records one payload in the project that it names. Should a capture outlast `deadline`, the
/// payload is recorded without it, and the process exits with 0.
pub fn record(agent: &str, payload: Vec<u8>, deadline: Option<Duration>) -> Option<Child> {
    let (agent, event) = inbox::event_of(agent, &payload)?;
    let folder = Path::new(if event.cwd.is_empty() { "." } else { &event.cwd });
    let project = Project::discover_for_hook(folder).ok().filter(|project| project.config.record)?;
    let hook = Arc::new(Hook { project, agent, payload, is_appended: AtomicBool::new(false) });
    let outcome = hook.project.create_store().and_then(|()| hook.run(&event, deadline));
    outcome.inspect_err(|error| hook.log(error)).ok()?
}

impl Hook {
    fn run(self: &Arc<Self>, event: &HookEvent, deadline: Option<Duration>) -> Result<Option<Child>> {
        let scope = self.scope(event);
        if matches!(scope, Scope::Nothing | Scope::Later) || self.project.is_home() {
            self.append(None)?;
            let refreshes = event.kind == HookKind::TurnEnded || matches!(scope, Scope::Later);
            return refreshes.then(|| start_refresh(&self.project)).transpose();
        }
        if let Some(deadline) = deadline {
            // A lock or a file system can block for ever. The work stays on this thread, since waking
            // another takes longer than most captures.
            let hook = self.clone();
            std::thread::Builder::new().spawn(move || hook.give_up_after(deadline))?;
        }
        let capture = std::panic::AssertUnwindSafe(|| self.capture_and_append(&scope));
        let captured =
            std::panic::catch_unwind(capture).unwrap_or_else(|_| Err(anyhow!("the capture panicked")));
        if captured.is_err() && !self.is_appended.load(Ordering::Relaxed) {
            self.append(None)?;
        }
        captured.map(|()| None)
    }

    fn give_up_after(&self, deadline: Duration) {
        std::thread::sleep(deadline);
        if !self.is_appended.load(Ordering::Relaxed) {
            let salvaged = self.append(None).and_then(|()| start_refresh(&self.project));
            self.log(
                &salvaged.err().unwrap_or_else(|| anyhow!("the files were not captured within {deadline:?}")),
            );
            std::process::exit(0);
        }
    }

    fn log(&self, error: &Error) {
        log::append(&self.project, &format!("{} hook: {error:#}", self.agent));
    }

    fn scope(&self, event: &HookEvent) -> Scope {
        let (call, ended) = match &event.kind {
            // The model is yet to answer, and a call that can write waits for the capture.
            HookKind::SessionStarted | HookKind::Prompt(_) if self.is_large_and_new() => return Scope::Later,
            HookKind::SessionStarted | HookKind::Prompt(_) => return Scope::Project,
            HookKind::TurnEnded => return Scope::Nothing,
            HookKind::CallStarted(call) => (call, false),
            HookKind::CallEnded(call) => (call, true),
        };
        let writes = Writes::of(call);
        if ended && writes.needs_scan() {
            return Scope::Project;
        }
        // Before a call, its own files are captured so that what others did to them is not its doing.
        let files = writes.paths().filter(|file| path::is_absolute(file));
        let files: Vec<_> = files.flat_map(|file| self.places_of(&file)).collect();
        let needs_start = || !ended && writes.is_possible() && !WorkingCopy::has_captured(&self.project);
        if files.is_empty() && !needs_start() { Scope::Nothing } else { Scope::Files(files) }
    }

    fn is_large_and_new(&self) -> bool {
        let index = || self.project.git.as_ref()?.index_file().metadata().ok();
        !WorkingCopy::has_captured(&self.project)
            && index().is_some_and(|index| index.len() > LARGE_INDEX_BYTES)
    }

    /// A write to a link may replace the link, or change the file that it leads to.
    fn places_of(&self, file: &str) -> impl Iterator<Item = RelPath> + use<> {
        let file = match (file.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => file.into(),
        };
        let target = file.is_symlink().then(|| self.project.relative(&file.canonicalize().ok()?));
        self.project.locate(&file).into_iter().chain(target.flatten())
    }

    fn capture_and_append(&self, scope: &Scope) -> Result<()> {
        let ledger = Ledger::open(&self.project.ledger_dir())?;
        let working_copy = WorkingCopy::new(&ledger, &self.project).lock()?;
        let captured = match capture(&working_copy, scope) {
            Err(error) if error.is::<NoStates>() => None,
            captured => Some(captured?),
        };
        // Still under the working_copy's lock, so that records are in the order of their states.
        let tree = captured.as_ref().map(|captured| captured.tree);
        self.append(captured)?;
        tree.map_or(Ok(()), |tree| working_copy.set_reported(tree))
    }

    fn append(&self, captured: Option<Captured>) -> Result<()> {
        inbox::append(&self.project, self.agent, captured, &self.payload)?;
        self.is_appended.store(true, Ordering::Relaxed);
        Ok(())
    }
}

fn capture(working_copy: &LockedWorkingCopy<'_>, scope: &Scope) -> Result<Captured> {
    if working_copy.was_over_budget() {
        return Err(NoStates::OverBudget.into());
    }
    let before = working_copy.last_reported()?;
    let tree = match (scope, working_copy.last()?) {
        (Scope::Files(paths), Some(last)) => working_copy.capture_files(last, paths)?,
        _ => working_copy.capture()?.tree,
    };
    Captured::new(working_copy, before, tree)
}

/// Starts `agentcov refresh`, which outlives the hook and holds none of the agent's pipes.
fn start_refresh(project: &Project) -> Result<Child> {
    Ok(start_in_background("agentcov", &["--root".as_ref(), project.root.as_os_str(), "refresh".as_ref()])?)
}
