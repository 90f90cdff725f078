//! Checks of everything that hooks need in order to record.

use super::check::{Check, Level};
use crate::agents::install::{Hooks, Scope, Status};
use crate::agents::{AGENTS, Agent};
use crate::app::Workspace;
use crate::hook::{access, log};
use crate::model::Timestamp;
use crate::repo::{CONFIG_FILE, Worktree};
use crate::sys::home;

/// How many of the hook log's last lines are given.
const LOG_LINES: usize = 10;

/// `error` is why the settings could not be understood.
pub(super) fn settings(worktree: &Worktree, error: Option<&anyhow::Error>) -> Check {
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
        Check::new(NAME, Level::Ok, "valid")
    };
    check.details.extend(unknown.iter().map(ToString::to_string));
    check
}

/// A check for each place where an agent has our hooks.
pub(super) fn installations(worktree: &Worktree, workspace: Option<&Workspace>) -> Vec<Check> {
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
        let summary = "none are installed, so snapshots can only be rebuilt from transcripts";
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
            Check::new(&name, Level::Problem, "incomplete, or from an older version").hint(reinstall)
        }
        (Ok(Status::ProgramMissing(program)), _) => {
            Check::new(&name, Level::Problem, format!("they run {program}, which does not exist"))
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

pub(super) fn hook_log(worktree: &Worktree) -> Check {
    let log = log::read(worktree);
    let failures = format!("{} failure(s), of which these are the last", log.len());
    let hint = format!("after you have looked into them, remove {}", log::glob(worktree).display());
    let last = log[log.len().saturating_sub(LOG_LINES)..].to_vec();
    Check::listing("hook log", Level::Warning, ["no failures", &failures], last, &hint)
}

pub(super) fn write_access(worktree: &Worktree) -> Check {
    let store = worktree.repository.store_dir();
    let storage = store.parent().unwrap_or(&store);
    Check::listing(
        "access",
        Level::Problem,
        ["hooks can write the store", "hooks cannot record, because you cannot write these"],
        access::unwritable(worktree).iter().map(|path| path.display().to_string()).collect(),
        &format!("if another user made them, run `sudo chown -R \"$USER\" {}`", storage.display()),
    )
}
