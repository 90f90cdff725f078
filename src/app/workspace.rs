//! Opens a worktree together with its repository's store, and brings the store up to date.
//!
//! The ingest lock is held only while a `Workspace` is being opened or updated.

use std::path::Path;

use anyhow::Result;

use super::merge_stores::merge_former_stores;
use crate::coverage::Recording;
use crate::ingest::Ingest;
use crate::model::{Session, Source, Step, StepKind, TreeId, hinted};
use crate::repo::Worktree;
use crate::rewind::Journal;
use crate::snapshot::{Capture, NoStates, SnapshotStore};
use crate::store::Store;

const NOTHING_RECORDED: &str = "run `agentcov backfill` to import past sessions, or `agentcov snapshot`";

pub struct Workspace {
    pub worktree: Worktree,
    pub store: Store,
    pub snapshots: SnapshotStore,
    /// The worktree's files at the last update.
    pub present: Result<Capture, NoStates>,
    /// Warnings about what that update could not import.
    pub problems: Vec<String>,
}

impl Workspace {
    pub fn recording(&self) -> Recording<'_> {
        Recording { worktree: &self.worktree, store: &self.store, snapshots: &self.snapshots }
    }

    /// For the worktree that the folder `start` belongs to.
    pub fn open(start: &Path) -> Result<Self> {
        Ok(Self::open_and(start, |_| Ok(()))?.0)
    }

    /// As `open`, with `work` done before anything else can add to the store.
    pub fn open_and<T>(start: &Path, work: impl FnOnce(&Ingest<'_>) -> Result<T>) -> Result<(Self, T)> {
        let worktree = Worktree::discover(start)?;
        worktree.create_storage()?;
        let (mut workspace, done) = Self::open_without_upkeep(worktree, work)?;
        workspace.problems.extend(workspace.worktree.config.unknown_keys.iter().map(ToString::to_string));
        super::upkeep::schedule::start_if_due(&workspace.worktree, &workspace.snapshots);
        Ok((workspace, done))
    }

    /// As `open_and`, for callers that do the upkeep themselves.
    pub(super) fn open_without_upkeep<T>(
        worktree: Worktree,
        work: impl FnOnce(&Ingest<'_>) -> Result<T>,
    ) -> Result<(Self, T)> {
        worktree.create_store()?;
        let (snapshots, store) = (
            SnapshotStore::open(&worktree.repository.snapshots_dir())?,
            Store::open(&worktree.repository.database_file())?,
        );
        let unmerged = merge_former_stores(&worktree.repository, &store, &snapshots)?;
        let ingest = Ingest::catch_up(&worktree, &store, &snapshots)?;
        let done = work(&ingest)?;
        // Under the lock, since a rewind that is still running looks like an interrupted one.
        let interrupted = Journal::of(&worktree).interruption();
        let (present, mut problems) = ingest.finish();
        problems.extend(interrupted.into_iter().chain(unmerged));
        Ok((Self { worktree, store, snapshots, present, problems }, done))
    }

    /// Catches up again, and does `work` before anything else can add to the store.
    pub fn update<T>(&mut self, work: impl FnOnce(&Ingest<'_>) -> Result<T>) -> Result<T> {
        self.worktree.create_store()?;
        let ingest = Ingest::catch_up(&self.worktree, &self.store, &self.snapshots)?;
        let done = work(&ingest);
        (self.present, self.problems) = ingest.finish();
        done
    }

    pub fn present_tree(&self) -> Result<TreeId> {
        Ok(self.present.as_ref().map_err(|no_states| *no_states)?.tree)
    }

    /// The session whose id is or begins with `id`; by default the latest that changed files,
    /// in this worktree if there is one.
    pub fn session(&self, id: Option<&str>) -> Result<Session> {
        let latest = if id.is_none() { self.store.latest_session(&self.worktree.id)? } else { None };
        let Some(id) = id.or(latest.as_ref().map(|latest| latest.0.as_str())) else {
            return Err(hinted(
                format!("no session is recorded for {}", self.worktree.root.display()),
                NOTHING_RECORDED,
            ));
        };
        session_in(&self.store, id)
    }

    /// The session's steps. If the worktree's files are no longer as its last step left them, the
    /// difference is first recorded. A session imported from another project gets no such step.
    pub fn steps_to_present(&mut self, session: &Session) -> Result<Vec<Step>> {
        if session.source != Source::ImportedForeign {
            self.update(|ingest| ingest.add_present(&session.id, &session.agent, StepKind::Outside, ""))?;
        }
        self.store.steps(&session.id)
    }
}

pub(super) fn session_in(store: &Store, id: &str) -> Result<Session> {
    let hint = "run `agentcov sessions` to list them";
    only_match(store.sessions()?, id, |session| &session.id.0, hint)?
        .ok_or_else(|| hinted(format!("no recorded session has the id {id}"), hint))
}

/// The item whose id is `id`, else the one whose id begins with it.
pub(super) fn only_match<T>(
    mut items: Vec<T>,
    id: &str,
    id_of: impl Fn(&T) -> &str,
    hint: &str,
) -> Result<Option<T>> {
    if let Some(exact) = items.iter().position(|item| id_of(item) == id) {
        return Ok(Some(items.swap_remove(exact)));
    }
    items.retain(|item| id_of(item).starts_with(id));
    let ids: std::collections::BTreeSet<_> = items.iter().map(&id_of).collect();
    if ids.len() > 1 {
        let some: Vec<_> = ids.iter().copied().take(4).collect();
        let more = if ids.len() > some.len() { ", …" } else { "" };
        return Err(hinted(
            format!("{id} is a prefix of {} session ids: {}{more}", ids.len(), some.join(", ")),
            hint,
        ));
    }
    Ok(items.into_iter().next())
}
