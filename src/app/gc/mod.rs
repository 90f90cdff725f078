//! Keeps the store within its budget.
//!
//! Sessions hold the evidence: reads, prompts and authorship. They are dropped only when the user
//! runs `gc`. Upkeep, which runs by itself, drops only old file contents.

mod contents;
pub(super) mod roots;
pub(super) mod sandboxes;
mod sessions;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

pub use contents::DroppedContents;

use self::sessions::{DAY, Sessions};
use super::Workspace;
use crate::model::{SCHEMA_VERSION, Session, SessionId, Timestamp, hinted};
use crate::repo::{Lock, Worktree};
use crate::rewind::{Journal, JournalEntry};
use crate::runner::{IdleSandbox, Pool};
use crate::snapshot::{
    DroppedList, PRESENT_BRANCH, Pruning, WorkingCopy, session_branch, sweep_replacements,
};
use crate::sys::disk::bytes_in;

/// Held while objects are moved or dropped.
pub(super) const LOCK_FILE: &str = "gc.lock";
/// Exists from when sessions are dropped until their objects are.
pub(super) const REPACK_OWED: &str = "repack-owed";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub dry_run: bool,
    /// Overrides the setting. With either limit given, snapshots and undo points can be dropped too.
    pub keep_days: Option<u32>,
    /// Overrides the setting. Only with this are sessions dropped for their size.
    pub max_bytes: Option<u64>,
    /// Drop no session, however old.
    pub keep_sessions: bool,
    /// Give up objects that cannot be read.
    pub force: bool,
    /// The sandboxes to look through, if any.
    pub pool: Option<Pool>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Collected {
    pub schema_version: u32,
    pub dry_run: bool,
    /// What was dropped, or would be.
    pub sessions: Vec<Session>,
    pub contents: DroppedContents,
    pub undo_points: Vec<String>,
    pub sandboxes: Vec<IdleSandbox>,
    /// The size of the store. After a dry run it is an estimate.
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub max_bytes: u64,
    /// What could not be done, and why.
    pub warnings: Vec<String>,
}

impl Options {
    fn gives_limits(&self) -> bool {
        self.keep_days.is_some() || self.max_bytes.is_some()
    }
}

pub fn gc(start: &Path, options: &Options) -> Result<Collected> {
    let worktree = Worktree::discover(start)?;
    // This comes first, because on a full disk the store needs room to be repacked.
    let sandboxes = match &options.pool {
        Some(pool) => sandboxes::sweep(pool, Some(&worktree.root), options.dry_run)?,
        None => Vec::new(),
    };
    let _alone = worktree
        .repository
        .has_store()
        .then(|| Lock::wait(&worktree.repository.store_dir().join(LOCK_FILE)))
        .transpose()?;
    Ok(Collected { sandboxes, ..collect(&worktree, options)? })
}

/// The store's part of `gc`. The caller holds `LOCK_FILE`.
pub(super) fn collect(worktree: &Worktree, options: &Options) -> Result<Collected> {
    let mut collected = Collected {
        schema_version: SCHEMA_VERSION,
        dry_run: options.dry_run,
        max_bytes: options.max_bytes.unwrap_or(worktree.config.max_store_bytes),
        ..Collected::default()
    };
    if worktree.repository.has_store() {
        drop_and_repack(worktree, options, &mut collected)?;
        if !options.dry_run {
            collected.bytes_after = bytes_in(&worktree.repository.store_dir());
        }
    }
    if collected.bytes_after > collected.max_bytes && collected.warnings.is_empty() {
        let reason = match options.max_bytes {
            Some(_) => "the latest session, those of the last day and imported ones are always kept",
            None => "sessions are dropped for their size only with --max-bytes",
        };
        collected.warnings.push(format!(
            "the store is still over its budget, since {reason}; \
             ignore large files that change often, or raise `max_store_bytes` in .agentcov.toml"
        ));
    }
    Ok(collected)
}

fn drop_and_repack(worktree: &Worktree, options: &Options, collected: &mut Collected) -> Result<()> {
    let (mut workspace, ()) = Workspace::open_without_upkeep(worktree.clone(), |_| Ok(()))?;
    collected.bytes_before = bytes_in(&worktree.repository.store_dir());
    if collected.bytes_before > collected.max_bytes && !options.dry_run {
        // Nothing is dropped for room that packing would free. A damaged store or a full disk is reported below.
        workspace.snapshots.compact().ok();
    }
    let days = options.keep_days.unwrap_or(worktree.config.keep_days);
    let oldest = if options.keep_sessions {
        Timestamp(i64::MIN)
    } else {
        Timestamp::now().plus_seconds(-DAY * i64::from(days))
    };
    // A fifth is left free, for what the estimate misses and for the sessions to come.
    let room =
        if collected.bytes_before > collected.max_bytes { collected.max_bytes / 5 * 4 } else { u64::MAX };
    let mut sessions = Sessions::of(&workspace, !options.gives_limits())?;
    let room_for_sessions = if options.max_bytes.is_some() { room } else { u64::MAX };
    let (mut dropped, bytes_kept) = sessions.take_excess(&workspace, oldest, room_for_sessions)?;
    let contents = contents::choose(&workspace, &sessions, bytes_kept.saturating_sub(room))?;

    let journal = Journal::of(worktree);
    let is_expired = |point: &JournalEntry| {
        options.gives_limits() && point.at < oldest && point.at.plus_seconds(DAY) < Timestamp::now()
    };
    let expired = || anyhow::Ok(journal.entries()?.into_iter().filter(is_expired));
    collected.undo_points = expired()?.map(|point| point.label).collect();
    if options.dry_run {
        (collected.sessions, collected.contents) = (dropped, DroppedContents::of(&contents));
        collected.bytes_after =
            bytes_kept.saturating_sub(collected.contents.bytes).min(collected.bytes_before);
        return Ok(());
    }

    let owed = worktree.repository.store_dir().join(REPACK_OWED);
    workspace.update(|ingest| {
        std::fs::write(&owed, "")?;
        // A session that has changed since it was chosen stays.
        let now = ingest.store.sessions()?;
        dropped.retain(|session| now.contains(session));
        let ids: Vec<SessionId> = dropped.iter().map(|session| session.id.clone()).collect();
        ingest.store.drop_sessions(&ids)?;
        let kept = now.iter().filter(|session| !ids.contains(&session.id));
        ingest.snapshots.keep_branches(kept.map(|session| session_branch(&session.id)))?;
        if let Ok(present) = &ingest.present {
            ingest.snapshots.extend_branch(
                PRESENT_BRANCH,
                &[(present.tree, Timestamp::now(), "The project's files".into())],
            )?;
        }
        sweep_replacements(journal.folder());
        if journal.unfinished()?.is_none() {
            expired()?.try_for_each(|point| journal.forget(&point))?;
        }
        Ok(())
    })?;
    collected.sessions = dropped;
    // This also syncs the database, before the objects that it no longer names are removed.
    workspace.store.shrink()?;
    if prune(&workspace, options, contents, collected)? {
        std::fs::remove_file(owed)?;
    } else {
        collected.contents = DroppedContents::default();
        collected.warnings.push(
            "the snapshots were not repacked, since another command is using them; run this again later"
                .into(),
        );
    }
    Ok(())
}

/// Removes the objects that nothing names, and `contents`. Returns false if the object store was in use.
fn prune(
    workspace: &Workspace,
    options: &Options,
    contents: DroppedList,
    collected: &mut Collected,
) -> Result<bool> {
    let Workspace { worktree, snapshots, .. } = workspace;
    let Some(mut pruning) = Pruning::begin(snapshots, contents)? else { return Ok(false) };
    pruning.keep(&roots::all(workspace)?)?;
    let lost = BTreeSet::from_iter(pruning.faults().ids().copied());
    if !lost.is_empty() {
        WorkingCopy::new(snapshots, worktree).lock()?.store_again(|id| lost.contains(id))?;
        pruning.retry()?;
        snapshots.flush()?;
    }
    pruning.finish(|pruning| {
        pruning.keep(&roots::all(workspace)?)?;
        if !pruning.dropping().is_empty() {
            // A hook or a fork may have brought one of them back into use meanwhile.
            let needed = contents::needed(workspace, &Sessions::of(workspace, !options.gives_limits())?)?;
            pruning.spare(|id| needed.contains(id))?;
            collected.contents = DroppedContents::of(pruning.dropping());
        }
        let faults = pruning.faults();
        // The disk's fault may be temporary, and the objects below a damaged tree would look unused.
        if let Some(id) = faults.damaged.first()
            && !options.force
        {
            let message = format!("the snapshots were not repacked, since object {id} cannot be read");
            return Err(hinted(message, "run `agentcov gc --force` to discard the damaged objects"));
        }
        let lost = faults.ids().count();
        if lost > 0 {
            collected
                .warnings
                .push(format!("{lost} object(s) are lost, so some snapshots cannot be restored"));
        }
        Ok(())
    })
}
