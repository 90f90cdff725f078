//! Checks of what the store holds.

use anyhow::Result;

use super::check::{Check, Level};
use crate::app::{Workspace, gc};
use crate::model::StateQuality;
use crate::snapshot::Reachable;

/// A check that cannot be made is reported as a problem, and the others are still made.
pub(super) fn checks(workspace: &Workspace) -> Vec<Check> {
    type Examine = fn(&str, &Workspace) -> Result<Check>;
    let all: [(&str, Examine); 6] = [
        ("files", files),
        ("catching up", catching_up),
        ("sessions", sessions),
        ("database", database),
        ("ledger", snapshots),
        ("old contents", old_contents),
    ];
    all.map(|(name, examine)| examine(name, workspace).unwrap_or_else(|error| Check::failed(name, &error)))
        .into()
}

fn files(name: &str, workspace: &Workspace) -> Result<Check> {
    let skipped = workspace.present.as_ref().map_err(|no_states| *no_states)?.skipped.iter();
    Ok(Check::listing(
        name,
        Level::Warning,
        ["all that are not ignored are captured", "some are not in snapshots, and cannot be restored"],
        skipped.map(|(path, reason)| format!("{path}: {reason}")).collect(),
        "ignore them; or, for large ones, track them in git or raise `max_new_file_bytes` in .agentcov.toml",
    ))
}

fn catching_up(name: &str, workspace: &Workspace) -> Result<Check> {
    let summaries = ["nothing is unfinished", "something is unfinished"];
    let of_settings = Vec::from_iter(workspace.worktree.config.unknown_keys.iter().map(ToString::to_string));
    Ok(Check::listing(
        name,
        Level::Problem,
        summaries,
        workspace.problems.iter().filter(|problem| !of_settings.contains(problem)).cloned().collect(),
        "every command warns of this until it is fixed",
    ))
}

pub(super) fn nothing_recorded(name: &str) -> Check {
    Check::new(name, Level::Warning, "none is recorded").hint("run `agentcov backfill` to import past ones")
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
                    "{}: {count} of {} snapshots {quality}, from step {first}",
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
    let [complete, incomplete] =
        ["with every snapshot known", "with gaps"].map(|how| format!("{} recorded, {how}", sessions.len()));
    Ok(Check::listing(
        name,
        Level::Warning,
        [&complete, &incomplete],
        gaps,
        "`agentcov steps --session ID` shows each step's state; with hooks, snapshots are exact",
    ))
}

fn database(name: &str, workspace: &Workspace) -> Result<Check> {
    let hint = format!(
        "move {} away, and run `agentcov backfill`",
        workspace.worktree.repository.database_file().display()
    );
    Ok(Check::listing(name, Level::Problem, ["intact", "damaged"], workspace.store.faults()?, &hint))
}

fn old_contents(name: &str, workspace: &Workspace) -> Result<Check> {
    let dropped = gc::DroppedContents::of(&workspace.snapshots.dropped()?);
    if dropped.files == 0 {
        return Ok(Check::new(name, Level::Ok, "all are kept"));
    }
    let summary = format!("dropped {dropped} to meet the budget, so some old snapshots cannot be restored");
    Ok(Check::new(name, Level::Warning, summary)
        .hint("to keep more, raise `max_store_bytes` in .agentcov.toml"))
}

fn snapshots(name: &str, workspace: &Workspace) -> Result<Check> {
    let mut reach = Reachable::new(&workspace.snapshots)?;
    let sound = format!("{} objects, all intact", reach.check(&gc::roots::all(workspace)?)?);
    let missing = reach.faults.missing.iter().map(|id| format!("{id} is missing"));
    Ok(Check::listing(
        name,
        Level::Problem,
        [&sound, "some snapshots cannot be restored"],
        missing.chain(reach.faults.damaged.iter().map(|id| format!("{id} is damaged"))).collect(),
        "run `agentcov gc --keep-sessions` to repair what it can from your current files",
    ))
}
