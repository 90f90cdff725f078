//! Makes every silent shortfall of the recording a visible line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::gc;
use crate::agents::install::{Hooks, Scope, Status};
use crate::agents::{AGENTS, Agent};
use crate::hook::{access, log};
use crate::model::{Hinted, SCHEMA_VERSION, StateQuality, Timestamp};
use crate::repo::{CONFIG_FILE, Worktree};
use crate::runner::Pool;
use crate::snapshot::{NoStates, Reachable};
use crate::sys::disk::bytes_in;
use crate::sys::home;

/// How many of the hook log's last lines are given.
const LOG_LINES: usize = 10;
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

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub level: Level,
    pub summary: String,
    pub details: Vec<String>,
    /// What to do about it.
    pub hints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Answers may be less complete than they could be.
    Warning,
    /// Something is not recorded, or cannot be got back.
    Problem,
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

impl Check {
    fn new(name: &str, level: Level, summary: impl Into<String>) -> Self {
        Self { name: name.into(), level, summary: summary.into(), details: Vec::new(), hints: Vec::new() }
    }

    /// A check that is well when there is nothing to list.
    fn listing(
        name: &str,
        level: Level,
        [well, unwell]: [&str; 2],
        details: Vec<String>,
        hint: &str,
    ) -> Self {
        match details.is_empty() {
            true => Self::new(name, Level::Ok, well),
            false => Self { details, ..Self::new(name, level, unwell).hint(hint) },
        }
    }

    fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    fn failed(name: &str, error: &anyhow::Error) -> Self {
        let hints = error.chain().filter_map(|cause| Some(cause.downcast_ref::<Hinted>()?.hint.clone()));
        let hints = hints.filter(|hint| !hint.contains("agentbisect doctor")).collect();
        Self { hints, ..Self::new(name, Level::Problem, format!("{error:#}")) }
    }
}

/// Goes on past whatever is broken, and makes no store where there is none.
pub fn doctor(start: &Path) -> Result<Diagnosis> {
    let worktree = Worktree::discover_for_hook(start)?;
    let broken_settings = Worktree::discover(start).err();
    let workspace = match (&broken_settings, worktree.repository.check_store()) {
        (Some(_), _) => None,
        (None, Err(error)) => Some(Err(error)),
        (None, Ok(())) => worktree.repository.has_store().then(|| Workspace::open(start)),
    };
    let mut checks = vec![settings(&worktree, broken_settings.as_ref())];
    checks.extend(hooks(&worktree, workspace.as_ref().and_then(|opened| opened.as_ref().ok())));
    let log = log::read(&worktree);
    let failures = format!("{} failure(s), of which these are the last", log.len());
    let hint = format!("once they are understood, remove {}", log::glob(&worktree).display());
    let last = log[log.len().saturating_sub(LOG_LINES)..].to_vec();
    checks.push(Check::listing("hook log", Level::Warning, ["no failures", &failures], last, &hint));
    checks.push(Check::listing(
        "access",
        Level::Problem,
        ["hooks can write the store", "hooks cannot record, because you cannot write these"],
        access::unwritable(&worktree).iter().map(|path| path.display().to_string()).collect(),
        &format!("if another user made them, run `sudo chown -R \"$USER\" {}`", worktree.storage.display()),
    ));

    match &workspace {
        Some(Ok(workspace)) => {
            type Examine = fn(&str, &Workspace) -> Result<Check>;
            let all: [(&str, Examine); 6] = [
                ("files", files),
                ("catching up", catching_up),
                ("sessions", sessions),
                ("database", database),
                ("ledger", snapshots),
                ("old contents", old_contents),
            ];
            checks.extend(all.map(|(name, examine)| {
                examine(name, workspace).unwrap_or_else(|error| Check::failed(name, &error))
            }));
        }
        Some(Err(error)) => {
            let afresh = format!(
                "to start afresh, move {} away and run `agentbisect backfill`",
                worktree.repository.store_dir().display()
            );
            let check = Check::failed("store", error);
            checks.push(if worktree.repository.has_store() { check.hint(afresh) } else { check });
        }
        None if worktree.is_home() => {
            checks.push(Check::new("files", Level::Problem, NoStates::Home.to_string()))
        }
        None if !worktree.repository.has_store() => checks.push(nothing_recorded("sessions")),
        None => {}
    }

    let sandboxes = Pool::new(None).and_then(|pool| pool.idle()).unwrap_or_default();
    let sizes = Sizes {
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
    };
    if sizes.store > sizes.budget {
        checks.push(Check::new("size", Level::Warning, "the store is over its budget").hint(
            "raise `max_store_bytes`, or drop the oldest sessions with `agentbisect gc --max-bytes N`",
        ));
    }
    let rewritten: u64 = super::reports::automatic(&worktree).0.iter().map(|(_, path)| bytes_in(path)).sum();
    if rewritten > LARGE_REPORTS_BYTES {
        let message =
            format!("{} MB of reports are rewritten whenever an agent stops", rewritten / 1_000_000);
        let hint = "unless a script reads them, set `auto_reports = []` in .agentcov.toml";
        checks.push(Check::new("size", Level::Warning, message).hint(hint));
    }
    Ok(Diagnosis {
        schema_version: SCHEMA_VERSION,
        version: env!("CARGO_PKG_VERSION"),
        root: worktree.root,
        healthy: checks.iter().all(|check| check.level != Level::Problem),
        checks,
        sizes,
    })
}

fn settings(worktree: &Worktree, error: Option<&anyhow::Error>) -> Check {
    const NAME: &str = "settings";
    if let Some(error) = error {
        let check = Check::failed(NAME, error);
        return Check { details: vec!["hooks record nothing until this is fixed".into()], ..check };
    }
    let unknown = &worktree.config.unknown_keys;
    let mut check = if unknown.iter().any(|key| key.opts_out) {
        Check::new(NAME, Level::Problem, "hooks record nothing here, because of a mistyped key")
    } else if !worktree.config.record {
        let folder =
            if worktree.repository.config.record { &worktree.root } else { worktree.repository.root() };
        Check::new(NAME, Level::Warning, "hooks record nothing here")
            .hint(format!("remove `record = false` from {}", folder.join(CONFIG_FILE).display()))
    } else if !worktree.is_project() {
        Check::new(NAME, Level::Warning, "hooks record nothing here, because this is not a repository")
            .hint(format!("to record here anyway, create an empty {CONFIG_FILE}"))
    } else if !unknown.is_empty() {
        Check::new(NAME, Level::Warning, "some have no effect")
    } else {
        Check::new(NAME, Level::Ok, "sound")
    };
    check.details.extend(unknown.iter().map(ToString::to_string));
    check
}

/// A check for each place where an agent has our hooks.
fn hooks(worktree: &Worktree, workspace: Option<&Workspace>) -> Vec<Check> {
    let home = home::home().unwrap_or_default();
    let mut checks = Vec::new();
    for agent in AGENTS {
        let fired =
            workspace.and_then(|workspace| workspace.store.last_hook_fired(agent.name().as_str()).ok()?);
        let scopes = [(Scope::User, "--user"), (Scope::Repo(&worktree.root), "--repo")];
        let mut places: Vec<_> = scopes
            .into_iter()
            .filter_map(|(scope, flag)| Some((Hooks::of(*agent, &home, scope)?, flag)))
            .collect();
        places.dedup_by_key(|(hooks, _)| hooks.path());
        checks.extend(places.iter().filter_map(|(hooks, flag)| installed(*agent, hooks, flag, fired)));
    }
    if checks.is_empty() {
        let summary = "none are installed, so states can only be rebuilt from transcripts";
        checks.push(
            Check::new("hooks", Level::Warning, summary)
                .hint("run `agentcov hooks install AGENT --user`, or `agentcov setup`"),
        );
    }
    checks
}

fn installed(agent: &dyn Agent, hooks: &Hooks<'_>, flag: &str, fired: Option<Timestamp>) -> Option<Check> {
    let (name, path) = (format!("{} hooks", agent.name()), hooks.path());
    let reinstall = format!("run `agentcov hooks install {} {flag}`", agent.name());
    let changed = path.metadata().and_then(|file| file.modified()).ok().map(Timestamp::from);
    // An agent may skip hooks in silence until they are approved, and again once they have changed.
    let silent = |summary| Check { hints: hooks.advice(), ..Check::new(&name, Level::Warning, summary) };
    let check = match (hooks.status(), fired) {
        (Err(error), _) => return Some(Check::failed(&name, &error)),
        (Ok(Status::Absent), _) => return None,
        (Ok(Status::Outdated), _) => {
            Check::new(&name, Level::Problem, "incomplete, or an older version's").hint(reinstall)
        }
        (Ok(Status::ProgramMissing(program)), _) => {
            Check::new(&name, Level::Problem, format!("they run {program}, which is not there"))
                .hint(reinstall)
        }
        (Ok(Status::Installed), None) => silent("installed, but never fired in this project"),
        (Ok(Status::Installed), Some(at)) if Some(at) < changed => {
            silent("installed, but not fired here since their file changed")
        }
        (Ok(Status::Installed), Some(at)) => {
            Check::new(&name, Level::Ok, format!("installed, and last fired at {at}"))
        }
    };
    Some(Check { details: vec![path.display().to_string()], ..check })
}

fn files(name: &str, workspace: &Workspace) -> Result<Check> {
    let skipped = workspace.present.as_ref().map_err(|no_states| *no_states)?.skipped.iter();
    Ok(Check::listing(
        name,
        Level::Warning,
        ["all that are not ignored are captured", "some are in no state, and cannot be brought back"],
        skipped.map(|(path, reason)| format!("{path}: {reason}")).collect(),
        "ignore them; or, for large ones, track them in git or raise `max_new_file_bytes` in .agentcov.toml",
    ))
}

fn catching_up(name: &str, workspace: &Workspace) -> Result<Check> {
    let summaries = ["nothing is left over", "something is left unfinished"];
    let of_settings = Vec::from_iter(workspace.worktree.config.unknown_keys.iter().map(ToString::to_string));
    Ok(Check::listing(
        name,
        Level::Problem,
        summaries,
        workspace.problems.iter().filter(|problem| !of_settings.contains(problem)).cloned().collect(),
        "every command warns of this until it is fixed",
    ))
}

fn nothing_recorded(name: &str) -> Check {
    Check::new(name, Level::Warning, "none is recorded")
        .hint("run `agentbisect backfill` to take in past ones")
}

fn sessions(name: &str, workspace: &Workspace) -> Result<Check> {
    let (sessions, mut gaps) = (workspace.store.sessions()?, Vec::new());
    if sessions.is_empty() {
        return Ok(nothing_recorded(name));
    }
    for session in sessions.iter().rev() {
        let steps = workspace.store.steps(&session.id)?;
        for quality in [StateQuality::Unknown, StateQuality::Inferred] {
            let mut numbers = steps.iter().filter(|step| step.state == quality).map(|step| step.number);
            if let Some(first) = numbers.next() {
                let count = numbers.count() + 1;
                gaps.push(format!(
                    "{}: {count} of {} states {quality}, from step {first}",
                    session.id,
                    steps.len()
                ));
            }
        }
        if session.skipped_records > 0 {
            gaps.push(format!(
                "{}: {} record(s) of the transcript not read",
                session.id, session.skipped_records
            ));
        }
    }
    let [well, unwell] =
        ["with every state known", "with gaps"].map(|how| format!("{} recorded, {how}", sessions.len()));
    Ok(Check::listing(
        name,
        Level::Warning,
        [&well, &unwell],
        gaps,
        "`agentbisect steps --session ID` shows each state; hooks record them exactly",
    ))
}

fn database(name: &str, workspace: &Workspace) -> Result<Check> {
    let hint = format!(
        "move {} away, and run `agentbisect backfill`",
        workspace.worktree.repository.database_file().display()
    );
    Ok(Check::listing(name, Level::Problem, ["sound", "damaged"], workspace.store.faults()?, &hint))
}

fn old_contents(name: &str, workspace: &Workspace) -> Result<Check> {
    let dropped = gc::DroppedContents::of(&workspace.snapshots.dropped()?);
    if dropped.files == 0 {
        return Ok(Check::new(name, Level::Ok, "all are kept"));
    }
    let summary = format!("dropped {dropped} to meet the budget, so some old states cannot be restored");
    Ok(Check::new(name, Level::Warning, summary)
        .hint("to keep more, raise `max_store_bytes` in .agentcov.toml"))
}

fn snapshots(name: &str, workspace: &Workspace) -> Result<Check> {
    let mut reach = Reachable::new(&workspace.snapshots)?;
    let sound = format!("{} objects, all sound", reach.check(&gc::roots::all(workspace)?)?);
    let missing = reach.faults.missing.iter().map(|id| format!("{id} is missing"));
    Ok(Check::listing(
        name,
        Level::Problem,
        [&sound, "some states cannot be restored"],
        missing.chain(reach.faults.damaged.iter().map(|id| format!("{id} is damaged"))).collect(),
        "run `agentbisect gc --keep-sessions`, which stores afresh whatever the project's files still hold",
    ))
}
