//! Reports every way in which recording fails or falls short without anyone being told.
//!
//! It goes on past whatever is broken, and creates no store where there is none.

mod check;
mod recording;
mod store;

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::check::{Check, Level};
use super::Workspace;
use crate::model::SCHEMA_VERSION;
use crate::repo::Worktree;
use crate::runner::Pool;
use crate::snapshot::NoStates;
use crate::sys::disk::bytes_in;

/// Writing more than this after every turn wears the disk, and keeps a core busy.
const LARGE_REPORTS_BYTES: u64 = 100_000_000;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Diagnosis {
    pub schema_version: u32,
    pub version: &'static str,
    pub root: PathBuf,
    /// No check found a problem. There may be warnings.
    pub healthy: bool,
    pub checks: Vec<Check>,
    pub sizes: Sizes,
}

/// In bytes on the disk.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Sizes {
    /// The snapshot store, the database, the inbox and all else.
    pub store: u64,
    #[serde(rename = "ledger")]
    pub snapshots: u64,
    pub database: u64,
    pub inbox: u64,
    pub budget: u64,
    /// This project's, which lie outside the store.
    pub idle_sandboxes: u64,
}

pub fn doctor(start: &Path) -> Result<Diagnosis> {
    let worktree = Worktree::discover_for_hook(start)?;
    let repository = &worktree.repository;
    let broken_settings = Worktree::discover(start).err();
    let workspace = match (&broken_settings, repository.check_store()) {
        (Some(_), _) => None,
        (None, Err(error)) => Some(Err(error)),
        (None, Ok(())) => repository.has_store().then(|| Workspace::open(start)),
    };
    let mut checks = vec![recording::settings(&worktree, broken_settings.as_ref())];
    checks.extend(recording::installations(
        &worktree,
        workspace.as_ref().and_then(|opened| opened.as_ref().ok()),
    ));
    checks.extend([recording::hook_log(&worktree), recording::write_access(&worktree)]);
    match &workspace {
        Some(Ok(workspace)) => checks.extend(store::checks(workspace)),
        Some(Err(error)) => {
            let afresh = format!(
                "to start again, move {} away and run `agentcov backfill`",
                repository.store_dir().display()
            );
            let check = Check::failed("store", error);
            checks.push(if repository.has_store() { check.hint(afresh) } else { check });
        }
        None if worktree.is_home() => {
            checks.push(Check::new("files", Level::Problem, NoStates::Home.to_string()))
        }
        None if !repository.has_store() => checks.push(store::nothing_recorded("sessions")),
        None => {}
    }
    let sizes = sizes(&worktree);
    checks.extend(size_warnings(&worktree, &sizes));
    Ok(Diagnosis {
        schema_version: SCHEMA_VERSION,
        version: env!("CARGO_PKG_VERSION"),
        root: worktree.root,
        healthy: checks.iter().all(|check| check.level != Level::Problem),
        checks,
        sizes,
    })
}

fn sizes(worktree: &Worktree) -> Sizes {
    // A pool that cannot be listed holds nothing that this project could use.
    let sandboxes = Pool::new(None).and_then(|pool| pool.idle()).unwrap_or_default();
    Sizes {
        store: bytes_in(&worktree.repository.store_dir()),
        snapshots: bytes_in(&worktree.repository.snapshots_dir()),
        database: bytes_in(&worktree.repository.database_file()),
        inbox: bytes_in(&worktree.repository.inbox_dir()),
        budget: worktree.config.max_store_bytes,
        idle_sandboxes: sandboxes
            .iter()
            .filter(|idle| idle.worktree == worktree.root)
            .map(|idle| idle.bytes)
            .sum(),
    }
}

fn size_warnings(worktree: &Worktree, sizes: &Sizes) -> Vec<Check> {
    let mut checks = Vec::new();
    if sizes.store > sizes.budget {
        checks.push(
            Check::new("size", Level::Warning, "the store is over its budget").hint(
                "raise `max_store_bytes`, or drop the oldest sessions with `agentcov gc --max-bytes N`",
            ),
        );
    }
    let rewritten: u64 = super::reports::automatic(worktree).0.iter().map(|(_, path)| bytes_in(path)).sum();
    if rewritten > LARGE_REPORTS_BYTES {
        let message =
            format!("{} MB of reports are rewritten whenever an agent stops", rewritten / 1_000_000);
        let hint = "unless a script reads them, set `auto_reports = []` in .agentcov.toml";
        checks.push(Check::new("size", Level::Warning, message).hint(hint));
    }
    checks
}
