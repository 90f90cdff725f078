//! The command line: a file for each command, and the only code that prints.

mod backfill;
mod bayesect;
mod blame;
mod blind_edits;
mod browser;
mod bundle;
mod commands;
mod commit_delta;
mod completions;
mod demo;
mod diff;
mod doctor;
mod filters;
mod find;
mod gc;
mod help;
mod hook;
mod hooks;
mod html;
mod import;
mod mcp;
mod output;
mod report;
mod rewind;
mod sessions;
mod setup;
mod snapshot;
mod status;
mod steps;
mod summary;
mod testing;
mod ui;
mod unread;
mod why;
mod wrap;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::app::Workspace;
use crate::model::Hinted;
use crate::runner::Interrupted;

const ERROR: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs the program that this process was started as. All of them are in one executable.
pub fn main() -> ExitCode {
    let started_as = std::env::args_os().next().unwrap_or_default();
    match Path::new(&started_as).file_name().and_then(|name| name.to_str()) {
        Some("agentbisect") => commands::main("agentbisect"),
        Some("commit-delta") => commit_delta::main(),
        Some("git-bayesect") => bayesect::main(),
        _ => commands::main("agentcov"),
    }
}

/// The whole of a launcher: replaces this process with `agentcov`, started under `name`.
pub fn launch(name: &str) -> ExitCode {
    let error = crate::sys::launch::replace_with("agentcov", name);
    eprintln!("{name}: error: cannot start agentcov, which must be in the same folder: {error}");
    eprintln!("hint: install the package again");
    ExitCode::from(ERROR)
}

/// The command line of each program that a person runs.
pub fn programs() -> [clap::Command; 4] {
    use clap::CommandFactory;
    [
        commands::definition("agentcov"),
        commands::definition("agentbisect"),
        commit_delta::Cli::command(),
        bayesect::Cli::command(),
    ]
}

/// Has Ctrl-C, TERM and HUP stop the work, and not the program, so that it can clean up and answer.
fn cancel_on_interrupt() -> Result<crate::runner::Cancel> {
    let cancel = crate::runner::Cancel::default();
    let handle = cancel.clone();
    ctrlc::set_handler(move || {
        if handle.is_cancelled() { std::process::exit(INTERRUPTED.into()) } else { handle.cancel() }
    })?;
    Ok(cancel)
}

/// Prints a command's error, if any, as one line and a hint.
fn conclude(program: &str, outcome: Result<ExitCode>) -> ExitCode {
    conclude_as(&format!("{program}: error"), ERROR, outcome)
}

/// As `conclude`, for a program whose errors have a `label` and an exit `code` of their own.
fn conclude_as(label: &str, code: u8, outcome: Result<ExitCode>) -> ExitCode {
    let error = match outcome {
        Ok(code) => return code,
        Err(error) => error,
    };
    let is_closed_pipe = |io: &std::io::Error| io.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("{label}: {}", output::one_line(&format!("{error:#}"))));
    if let Some(hinted) = error.chain().find_map(|cause| cause.downcast_ref::<Hinted>()) {
        output::note(format_args!("hint: {}", hinted.hint));
    }
    if std::env::var_os("AGENTCOV_DEBUG").is_some_and(|value| !value.is_empty()) {
        output::note(format_args!("{error:?}"));
    }
    ExitCode::from(if error.is::<Interrupted>() { INTERRUPTED } else { code })
}

/// Opens the project's record, and warns of what could not be taken into it.
fn open(start: &Path) -> Result<Workspace> {
    Workspace::open(start).inspect(warn_of_problems)
}

/// As `open`, and also warns of what could not be taken in from `events.jsonl`.
fn open_for_coverage(start: &Path) -> Result<Workspace> {
    let workspace = open(start)?;
    crate::app::events::sync(&workspace)?.iter().for_each(|warning| output::warn(warning));
    if workspace.store.is_blank()? {
        output::warn("no session is recorded here; `agentcov backfill` takes in past ones");
    }
    Ok(workspace)
}

fn warn_of_problems(workspace: &Workspace) {
    workspace.problems.iter().for_each(|problem| output::warn(problem));
}
