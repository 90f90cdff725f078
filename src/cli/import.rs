use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::app::events::import;

/// Import a JSON list of ranges that another harness says were read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A list such as [{"cmd": "…", "ranges": ["a.py:1:20"]}], or a tree of tasks.
    path: PathBuf,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let workspace = super::workspace::open_for_coverage(start)?;
    let imported = import(&workspace, &args.path)?;
    imported.faults.iter().for_each(|fault| output::warn(&format!("{}: {fault}", args.path.display())));
    let (events, root) = (imported.new_events, workspace.worktree.root.display());
    output::print(|out| writeln!(out, "imported {events} event(s) into {root} ({events})"))
}
