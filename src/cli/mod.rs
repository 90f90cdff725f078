//! The command line: a file for each command, and the only code that prints.

mod analyze;
mod backfill;
mod bayesect;
mod blame;
mod blind_edits;
mod breakdown;
mod browser;
mod bundle;
mod commands;
mod commit_delta;
mod completions;
mod debug_log;
mod demo;
mod diff;
mod doctor;
mod exit;
mod export;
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
mod read_gate;
mod report;
mod review;
mod rewind;
mod sessions;
mod setup;
mod show;
mod snapshot;
mod status;
mod steps;
mod summary;
mod testing;
mod ui;
mod unread;
mod why;
mod workspace;
mod wrap;

use std::path::Path;
use std::process::ExitCode;

pub use commands::programs;

/// Runs the program that this process was started as. All of them are in one executable.
pub fn main() -> ExitCode {
    let started_as = std::env::args_os().next().unwrap_or_default();
    match Path::new(&started_as).file_name().and_then(|name| name.to_str()) {
        Some("agentbisect") => commands::main("agentbisect"),
        Some("commit-delta") => commit_delta::main(),
        Some("git-bayesect") => bayesect::main(),
        Some(crate::hook::program::NAME_WITH_DEBUG_LOG) => hook::with_debug_log(),
        _ => commands::main("agentcov"),
    }
}

/// The whole of a launcher: replaces this process with `agentcov`, started under `name`.
pub fn launch(name: &str) -> ExitCode {
    let error = crate::sys::launch::replace_with("agentcov", name, std::env::args_os().skip(1));
    eprintln!("{name}: error: cannot start agentcov, which must be in the same folder: {error}");
    eprintln!("hint: install the package again");
    ExitCode::from(exit::ERROR)
}
