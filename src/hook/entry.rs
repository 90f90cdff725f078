//! Records one event in one worktree: captures the files that it may have changed, and appends it to
//! the repository's inbox.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Child;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};

use super::inbox::{Captured, Inbox, Record};
use super::log;
use super::route::{Target, Touch, real_paths};
use super::watchdog::DEADLINE;
use super::writes::Writes;
use crate::model::{HookKind, RelPath};
use crate::repo::Worktree;
use crate::snapshot::{LockedWorkingCopy, NoStates, SnapshotStore, WorkingCopy};
use crate::sys::home;
use crate::sys::process::start_in_background;

/// The size of an index of about a thousand files. Capturing more than that would delay the agent.
const LARGE_INDEX_BYTES: u64 = 96 << 10;

/// What the hook was given.
pub(super) struct Input {
    pub agent: &'static str,
    pub session: String,
    pub payload: Vec<u8>,
}

/// One line of an inbox, before it is written.
pub(super) struct Entry {
    input: Arc<Input>,
    worktree: Worktree,
    scope: Scope,
    is_extra: bool,
    /// Both the hook and its watchdog may try to append, and only one must.
    is_appended: Mutex<bool>,
}

/// What is captured.
#[derive(Debug)]
enum Scope {
    Nothing,
    /// The whole worktree, by a refresh in the background, which also empties the inbox.
    Later,
    Files(Vec<RelPath>),
    Everything,
}

impl Entry {
    /// `earlier` holds the same event's entries so far. `None` if the event needs no entry here.
    pub fn plan(
        input: &Arc<Input>,
        kind: &HookKind,
        writes: &Writes,
        Target { worktree, touch }: Target,
        earlier: &[Self],
    ) -> Option<Self> {
        let is_extra =
            earlier.iter().any(|other| other.worktree.repository.root() == worktree.repository.root());
        // Such as the worktree that `git worktree add` has just made: nothing is known of it before.
        let is_only_named = is_extra && touch == Touch::Names && writes.needs_scan();
        if is_only_named && matches!(kind, HookKind::CallEnded(_)) && !WorkingCopy::has_captured(&worktree) {
            return None;
        }
        let scope = scope(&worktree, kind, writes);
        tracing::debug!(agent = input.agent, worktree = %worktree.id, ?scope, "chose what to capture for an event");
        Some(Self { input: input.clone(), worktree, scope, is_extra, is_appended: Mutex::new(false) })
    }

    /// Returns the background refresh that this started, if any. Failures go to the log.
    pub fn write(&self) -> Option<Child> {
        self.try_write().inspect_err(|error| self.log(&format!("{error:#}"))).ok()?
    }

    fn try_write(&self) -> Result<Option<Child>> {
        if matches!(self.scope, Scope::Nothing | Scope::Later) || self.worktree.is_home() {
            self.append(&Inbox::lock(&self.worktree)?, None)?;
            return matches!(self.scope, Scope::Later).then(|| start_refresh(&self.worktree)).transpose();
        }
        let captured = catch_unwind(AssertUnwindSafe(|| self.capture_and_append()))
            .unwrap_or_else(|_| Err(anyhow!("the capture panicked")));
        if captured.is_err() {
            self.append(&Inbox::lock(&self.worktree)?, None)?;
        }
        captured.map(|()| None)
    }

    /// At the deadline: keeps the event without its files, and waits for no lock.
    pub fn rescue(&self) {
        self.log(&format!("gave up after {DEADLINE:?}; the event is recorded, but its files may not be"));
        let appended = Inbox::without_waiting(&self.worktree).and_then(|inbox| self.append(&inbox, None));
        if let Err(error) = appended.and_then(|_| start_refresh(&self.worktree)) {
            self.log(&format!("{error:#}"));
        }
    }

    fn log(&self, message: &str) {
        log::append(&self.worktree, &format!("{} hook: {message}", self.input.agent));
    }

    fn capture_and_append(&self) -> Result<()> {
        let snapshots = SnapshotStore::open(&self.worktree.repository.snapshots_dir())?;
        let working_copy = WorkingCopy::new(&snapshots, &self.worktree).lock()?;
        let captured = match capture(&working_copy, &self.scope) {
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
        let Input { agent, session, payload } = &*self.input;
        let record = Record::new(agent, session, &self.worktree);
        inbox.append(Record { captured, is_extra: self.is_extra, ..record }, payload)?;
        *is_appended = true;
        Ok(true)
    }
}

fn scope(worktree: &Worktree, kind: &HookKind, writes: &Writes) -> Scope {
    let is_new = || !WorkingCopy::has_captured(worktree);
    // No file can change before the next call that can write, and that one waits for the capture.
    let everything_soon = || if is_new() && is_large(worktree) { Scope::Later } else { Scope::Everything };
    let has_ended = match kind {
        HookKind::SessionStarted | HookKind::Prompt(_) => return everything_soon(),
        HookKind::JobEnded(_) => return Scope::Everything,
        HookKind::TurnEnded => return Scope::Later,
        HookKind::CallStarted(_) => false,
        HookKind::CallEnded(_) => true,
    };
    if has_ended && writes.needs_scan() {
        return Scope::Everything;
    }
    // The files are also captured before the call, so that earlier edits are not attributed to it.
    let written = writes.paths().flat_map(|file| real_paths(&home::expand(file)));
    let files = Vec::from_iter(
        written.filter_map(|file| worktree.relative(&file).or_else(|| worktree.locate(&file))),
    );
    if !files.is_empty() || !has_ended && writes.is_possible() && is_new() {
        Scope::Files(files)
    } else if has_ended && !worktree.id.is_main() && is_new() {
        // A subagent's worktree may be gone before anything else can see what was read in it.
        everything_soon()
    } else {
        Scope::Nothing
    }
}

fn is_large(worktree: &Worktree) -> bool {
    let index = worktree.git.as_ref().and_then(|git| git.index_file().metadata().ok());
    index.is_some_and(|index| index.len() > LARGE_INDEX_BYTES)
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
    // The refresh does not create it, and without it only writes no reports.
    if let Err(error) = worktree.create_storage() {
        log::append(worktree, &format!("{error:#}"));
    }
    Ok(start_in_background("agentcov", &["--root".as_ref(), worktree.root.as_os_str(), "refresh".as_ref()])?)
}
