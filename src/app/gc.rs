//! Keeping the store within its budget.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use crate::hook::inbox;
use crate::model::{SCHEMA_VERSION, Session, SessionId, Source, Timestamp, hinted};
use crate::repo::{Lock, Worktree};
use crate::rewind::{Journal, Point};
use crate::runner::{IdleSandbox, Pool};
use crate::snapshot::{
    PRESENT_BRANCH, Pruning, Reach, Roots, WorkingCopy, session_branch, sweep_replacements,
};
use crate::sys::disk::bytes_in;

const DAY: i64 = 24 * 3600;
/// Another project's sandbox is worth keeping warm for this long.
const SANDBOX_DAYS: i64 = 14;
/// Past this much in all, those used longest ago go sooner.
const SANDBOX_BYTES: u64 = 10 << 30;
/// Held while objects are moved or dropped.
pub(super) const LOCK_FILE: &str = "gc.lock";
/// There from when sessions are dropped until their objects are.
pub(super) const REPACK_OWED: &str = "repack-owed";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub dry_run: bool,
    /// In place of the project's settings. Unlike those, they also apply to what the user asked to keep.
    pub keep_days: Option<u32>,
    pub max_bytes: Option<u64>,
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
    // First, since on a full disk the store needs room to be repacked in.
    let sweep = |pool| sweep_sandboxes(pool, Some(&worktree.root), options.dry_run);
    let sandboxes = options.pool.as_ref().map(sweep).transpose()?.unwrap_or_default();
    let _alone = worktree
        .repository
        .has_store()
        .then(|| Lock::wait(&worktree.repository.store_dir().join(LOCK_FILE)))
        .transpose()?;
    Ok(Collected { sandboxes, ..collect(&worktree, options)? })
}

/// Removes the idle sandboxes that are not worth their room, and all those of `worktree`.
pub(super) fn sweep_sandboxes(
    pool: &Pool,
    worktree: Option<&Path>,
    dry_run: bool,
) -> Result<Vec<IdleSandbox>> {
    let mut swept = Vec::new();
    for sandbox in unwanted(pool.idle()?, worktree, Timestamp::now()) {
        if dry_run || sandbox.remove()? {
            swept.push(sandbox);
        }
    }
    Ok(swept)
}

fn unwanted(mut idle: Vec<IdleSandbox>, worktree: Option<&Path>, now: Timestamp) -> Vec<IdleSandbox> {
    idle.sort_by_key(|sandbox| std::cmp::Reverse(sandbox.last_used));
    let mut kept_bytes = 0;
    idle.retain(|sandbox| {
        let days = if kept_bytes + sandbox.bytes > SANDBOX_BYTES { 1 } else { SANDBOX_DAYS };
        let is_unwanted = sandbox.last_used.plus_seconds(days * DAY) < now
            || Some(sandbox.worktree.as_path()) == worktree
            || !sandbox.worktree.exists();
        kept_bytes += if is_unwanted { 0 } else { sandbox.bytes };
        is_unwanted
    });
    idle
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
        let kept = if options.gives_limits() {
            ""
        } else {
            ", and snapshots and rewinds go only with --keep-days or --max-bytes"
        };
        collected.warnings.push(format!(
            "the store is still over its budget, since the latest session, those of the last day and imported ones are always kept{kept}; \
             ignore large files that change often, or raise `max_store_bytes` in .agentcov.toml"
        ));
    }
    Ok(collected)
}

fn drop_and_repack(worktree: &Worktree, options: &Options, collected: &mut Collected) -> Result<()> {
    let (mut workspace, ()) = Workspace::open_without_upkeep(worktree.clone(), |_| Ok(()))?;
    collected.bytes_before = bytes_in(&workspace.worktree.repository.store_dir());
    let days = options.keep_days.unwrap_or(workspace.worktree.config.keep_days);
    let oldest = Timestamp::now().plus_seconds(-DAY * i64::from(days));
    // A fifth is left free, for what the estimate misses and for the sessions to come.
    let room =
        if collected.bytes_before > collected.max_bytes { collected.max_bytes / 5 * 4 } else { u64::MAX };
    let (mut sessions, bytes_kept) = choose(&workspace, oldest, room, options)?;
    let journal = Journal::of(&workspace.worktree);
    let is_expired = |point: &Point| {
        options.gives_limits() && point.at < oldest && point.at.plus_seconds(DAY) < Timestamp::now()
    };
    let expired = || Ok::<_, anyhow::Error>(journal.points()?.into_iter().filter(is_expired));
    collected.undo_points = expired()?.map(|point| point.label).collect();
    if options.dry_run {
        (collected.sessions, collected.bytes_after) = (sessions, bytes_kept.min(collected.bytes_before));
        return Ok(());
    }

    let owed = worktree.repository.store_dir().join(REPACK_OWED);
    workspace.update(|ingest| {
        std::fs::write(&owed, "")?;
        // One that has come back to life since it was chosen stays.
        let now = ingest.store.sessions()?;
        sessions.retain(|session| now.contains(session));
        let dropped: Vec<SessionId> = sessions.iter().map(|session| session.id.clone()).collect();
        ingest.store.drop_sessions(&dropped)?;
        let kept = now.iter().filter(|session| !dropped.contains(&session.id));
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
    collected.sessions = sessions;
    // This also brings the dropping to the disk, before the objects that it let go of are removed.
    workspace.store.shrink()?;
    if prune(&workspace, options.force, &mut collected.warnings)? {
        std::fs::remove_file(owed)?;
    } else {
        collected.warnings.push(
            "the ledger was not repacked, since another command is using it; run this again later".into(),
        );
    }
    Ok(())
}

/// The sessions to drop, oldest first, and about how many bytes will be left.
fn choose(
    workspace: &Workspace,
    oldest: Timestamp,
    max_bytes: u64,
    options: &Options,
) -> Result<(Vec<Session>, u64)> {
    let Workspace { worktree, store, snapshots, .. } = workspace;
    let (sizes, mut reach) = (snapshots.sizes(), Reach::new(snapshots));
    let mut weigh = |roots: &Roots| reach.add(roots).iter().filter_map(|id| sizes.get(id)).sum::<u64>();
    let mut sessions = store.sessions()?;
    let (asked_for, kept) = (store.last_asked_for()?, store.sessions_made_by_hand()?);
    let last_used =
        |session: &Session| session.updated_at.max(asked_for.get(&session.id).copied().unwrap_or_default());
    sessions.sort_by_key(|session| std::cmp::Reverse(last_used(session)));
    // Rows are shared out by steps, which is near enough.
    let all_steps: u64 = sessions.iter().map(|session| u64::from(session.steps) + 1).sum();
    let row_bytes = bytes_in(&worktree.repository.database_file()) / all_steps.max(1);

    let mut bytes = weigh(&Roots { named: roots_in_files(workspace)?, mentioned: Vec::new() });
    let (latest, mut dropped) = (store.latest_session()?, Vec::new());
    let (sure, others): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|session| {
        Some(&session.id) == latest.as_ref()
            || Timestamp::now() < last_used(session).plus_seconds(DAY)
            || session.source != Source::Recorded
            || !options.gives_limits() && kept.contains(&session.id)
    });
    for (is_sure, session) in sure
        .into_iter()
        .map(|session| (true, session))
        .chain(others.into_iter().map(|session| (false, session)))
    {
        if is_sure || dropped.is_empty() && last_used(&session) >= oldest {
            let named = store.steps(&session.id)?.iter().filter_map(|step| Some(step.tree?.0)).collect();
            let own =
                weigh(&Roots { named, mentioned: Vec::new() }) + row_bytes * (u64::from(session.steps) + 1);
            if is_sure || bytes + own <= max_bytes {
                bytes += own;
                continue;
            }
        }
        dropped.push(session);
    }
    dropped.reverse();
    Ok((dropped, bytes))
}

/// Says whether the snapshot store was free to be pruned.
fn prune(workspace: &Workspace, force: bool, warnings: &mut Vec<String>) -> Result<bool> {
    let Workspace { worktree, snapshots, .. } = workspace;
    let Some(mut pruning) = Pruning::begin(snapshots)? else { return Ok(false) };
    pruning.keep(&roots(workspace)?)?;
    let lost = std::collections::BTreeSet::from_iter(pruning.faults().ids().copied());
    if !lost.is_empty() {
        WorkingCopy::new(snapshots, worktree).lock()?.store_again(|id| lost.contains(id))?;
        pruning.retry()?;
        snapshots.flush()?;
    }
    pruning.finish(|pruning| {
        pruning.keep(&roots(workspace)?)?;
        let faults = pruning.faults();
        // The fault may be the disk's, and pass. And what a damaged tree names would look unwanted.
        if let Some(id) = faults.damaged.first().filter(|_| !force) {
            let message = format!("the ledger was not repacked, since object {id} cannot be read");
            return Err(hinted(message, "run `agentbisect gc --force` to give up what is damaged"));
        }
        let lost = faults.ids().count();
        warnings.extend(
            (lost > 0).then(|| format!("{lost} object(s) are lost, so some states cannot be restored")),
        );
        Ok(())
    })
}

/// Every object that anything names. It is whole only while nobody else has the snapshot store open.
pub(super) fn roots(workspace: &Workspace) -> Result<Roots> {
    let mut roots = workspace.store.roots()?;
    roots.named.extend(roots_in_files(workspace)?);
    roots.named.extend(workspace.snapshots.tips());
    Ok(roots)
}

fn roots_in_files(Workspace { worktree, snapshots, .. }: &Workspace) -> Result<Vec<gix::ObjectId>> {
    let mut roots = Vec::from_iter(inbox::named_trees(worktree)?.into_iter().map(|tree| tree.0));
    for worktree in worktree.repository.worktrees()? {
        if WorkingCopy::has_captured(&worktree) {
            let bases = WorkingCopy::new(snapshots, &worktree).lock()?.bases()?;
            roots.extend(bases.into_iter().map(|tree| tree.0));
        }
        roots.extend(Journal::of(&worktree).blobs()?.into_iter().map(|blob| blob.0));
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sandboxes_go_when_stale_or_past_the_pools_room_but_not_on_the_day_of_their_use() {
        let now = Timestamp::now();
        let sandbox = |(hours, gigabytes): (i64, u64)| IdleSandbox {
            folder: hours.to_string().into(),
            worktree: "/".into(),
            last_used: now.plus_seconds(-3600 * hours),
            bytes: gigabytes << 30,
        };
        let gone = |idle: &[(i64, u64)]| {
            let unwanted = unwanted(idle.iter().copied().map(sandbox).collect(), None, now);
            Vec::from_iter(unwanted.iter().map(|sandbox| sandbox.folder.display().to_string()))
        };
        assert_eq!(gone(&[(400, 1), (50, 6), (30, 6), (70, 1)]), ["50", "400"]);
        assert_eq!(gone(&[(1, 20), (2, 20), (30, 1)]), ["30"]);
    }
}
