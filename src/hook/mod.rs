//! The hook side: appends a payload to the inbox, with a capture of the files that it may have changed.
//!
//! A hook must not hurt the agent. It prints nothing, exits with 0, has one deadline for all of its
//! waiting, never opens the database, and sends its failures to a log.

pub mod access;
pub mod inbox;
pub mod log;
mod payload;
pub mod program;
mod watchdog;
mod writes;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Child;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};

pub use writes::Writes;

use self::inbox::{Captured, Inbox, Record};
use self::watchdog::{DEADLINE, Watchdog};
use crate::agents::hook_event;
use crate::model::{HookEvent, HookKind, RelPath, path};
use crate::repo::Worktree;
use crate::snapshot::{LockedWorkingCopy, NoStates, SnapshotStore, WorkingCopy};
use crate::sys::process::start_in_background;

/// The size of an index of about a thousand files. Capturing more than that would delay the agent.
const LARGE_INDEX_BYTES: u64 = 96 << 10;

/// Records standard input, after `complete` has filled in what it lacks. Returns the background
/// refresh that this started, if any. At the deadline it exits the process.
pub fn record_input(agent: &str, complete: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>) -> Option<Child> {
    std::panic::set_hook(Box::new(|_| {}));
    let watchdog = Watchdog::start();
    let mut payload = Vec::new();
    std::io::stdin().read_to_end(&mut payload).ok()?;
    catch_unwind(AssertUnwindSafe(|| record_watched(agent, complete(payload)?, &watchdog))).ok()?
}

/// Records one payload in the project that it names, however long that takes.
pub fn record(agent: &str, payload: Vec<u8>) -> Option<Child> {
    record_watched(agent, payload, &Watchdog::default())
}

fn record_watched(agent: &str, payload: Vec<u8>, watchdog: &Watchdog) -> Option<Child> {
    let json = inbox::json_of(&payload);
    let event = hook_event(agent, &json);
    let problem = payload::problem(&json, event.as_ref().map(|(_, event)| event));
    let folder = match &event {
        Some((_, event)) => event.cwd.as_str(),
        None if problem.is_some() => json["cwd"].as_str().unwrap_or(""),
        None => return None,
    };
    let folder = Path::new(if folder.is_empty() { "." } else { folder });
    let worktree = Worktree::discover_for_hook(folder).ok().filter(Worktree::is_recorded)?;
    if let Err(error) = worktree.create_store_for_hook() {
        log::append(&worktree, &format!("{agent} hook: {error:#}"));
        return None;
    }
    if let Some(problem) = problem {
        log::append(&worktree, &format!("{agent} hook: {problem}"));
    }
    let (agent, event) = event?;
    let hook = Arc::new(Hook {
        worktree,
        agent,
        session: event.session.clone(),
        payload,
        is_appended: Mutex::new(false),
    });
    let late = hook.clone();
    watchdog.on_timeout(move || late.rescue());
    hook.run(&event).inspect_err(|error| hook.log(&format!("{error:#}"))).ok()?
}

/// What a hook captures.
#[derive(Debug)]
enum Scope {
    Nothing,
    /// The whole project, in a background refresh.
    Later,
    Files(Vec<RelPath>),
    Worktree,
}

struct Hook {
    worktree: Worktree,
    agent: &'static str,
    session: String,
    payload: Vec<u8>,
    /// Both the hook and its watchdog may try to append, and only one must.
    is_appended: Mutex<bool>,
}

impl Hook {
    fn run(&self, event: &HookEvent) -> Result<Option<Child>> {
        let scope = self.scope(event);
        tracing::debug!(agent = self.agent, ?scope, "chose what to capture for an event");
        if matches!(scope, Scope::Nothing | Scope::Later) || self.worktree.is_home() {
            self.append(&Inbox::lock(&self.worktree)?, None)?;
            if event.kind == HookKind::TurnEnded || matches!(scope, Scope::Later) {
                return start_refresh(&self.worktree).map(Some);
            }
            return Ok(None);
        }
        let captured = catch_unwind(AssertUnwindSafe(|| self.capture_and_append(&scope)))
            .unwrap_or_else(|_| Err(anyhow!("the capture panicked")));
        if captured.is_err() {
            self.append(&Inbox::lock(&self.worktree)?, None)?;
        }
        captured.map(|()| None)
    }

    /// At the deadline: keeps the event without its files, and waits for no lock.
    fn rescue(&self) {
        self.log(&format!("gave up after {DEADLINE:?}; the event is recorded, but its files may not be"));
        let appended = Inbox::without_waiting(&self.worktree).and_then(|inbox| self.append(&inbox, None));
        if let Err(error) = appended.and_then(|_| start_refresh(&self.worktree)) {
            self.log(&format!("{error:#}"));
        }
    }

    fn log(&self, message: &str) {
        log::append(&self.worktree, &format!("{} hook: {message}", self.agent));
    }

    fn scope(&self, event: &HookEvent) -> Scope {
        let (call, ended) = match &event.kind {
            // The model has not answered yet, and any call that can write will wait for the capture.
            HookKind::SessionStarted | HookKind::Prompt(_) if self.is_large_and_new() => return Scope::Later,
            HookKind::SessionStarted | HookKind::Prompt(_) | HookKind::JobEnded(_) => return Scope::Worktree,
            HookKind::TurnEnded => return Scope::Nothing,
            HookKind::CallStarted(call) => (call, false),
            HookKind::CallEnded(call) => (call, true),
        };
        let writes = Writes::of(call);
        if ended && writes.needs_scan() {
            return Scope::Worktree;
        }
        // The files are also captured before the call, so that earlier edits are not attributed to it.
        let files = writes.paths().filter(|file| path::is_absolute(file));
        let files: Vec<_> = files.flat_map(|file| self.paths_written_by(&file)).collect();
        let needs_start = || !ended && writes.is_possible() && !WorkingCopy::has_captured(&self.worktree);
        if files.is_empty() && !needs_start() { Scope::Nothing } else { Scope::Files(files) }
    }

    fn is_large_and_new(&self) -> bool {
        let index = || self.worktree.git.as_ref()?.index_file().metadata().ok();
        !WorkingCopy::has_captured(&self.worktree)
            && index().is_some_and(|index| index.len() > LARGE_INDEX_BYTES)
    }

    /// A write to a link may replace the link, or change the file that it leads to.
    fn paths_written_by(&self, file: &str) -> impl Iterator<Item = RelPath> + use<> {
        let file = match (file.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => file.into(),
        };
        let target = file.is_symlink().then(|| self.worktree.relative(&file.canonicalize().ok()?));
        self.worktree.locate(&file).into_iter().chain(target.flatten())
    }

    fn capture_and_append(&self, scope: &Scope) -> Result<()> {
        let snapshots = SnapshotStore::open(&self.worktree.repository.snapshots_dir())?;
        let working_copy = WorkingCopy::new(&snapshots, &self.worktree).lock()?;
        let captured = match capture(&working_copy, scope) {
            Err(error) if error.is::<NoStates>() => None,
            captured => Some(captured?),
        };
        // The working copy is still locked, so that records are in the order of their states.
        let tree = captured.as_ref().map(|captured| captured.tree);
        let was_first = self.append(&Inbox::lock(&self.worktree)?, captured)?;
        match tree {
            Some(tree) if was_first => working_copy.set_reported(tree),
            _ => Ok(()),
        }
    }

    /// Returns false, and does nothing, if the payload is in the inbox already.
    fn append(&self, inbox: &Inbox<'_>, captured: Option<Captured>) -> Result<bool> {
        let mut is_appended = self.is_appended.lock().unwrap_or_else(PoisonError::into_inner);
        if *is_appended {
            return Ok(false);
        }
        let record = Record::new(self.agent, &self.session, &self.worktree);
        inbox.append(Record { captured, ..record }, &self.payload)?;
        *is_appended = true;
        Ok(true)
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
fn start_refresh(worktree: &Worktree) -> Result<Child> {
    Ok(start_in_background("agentcov", &["--root".as_ref(), worktree.root.as_os_str(), "refresh".as_ref()])?)
}
