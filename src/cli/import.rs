use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, count};
use crate::app::{events, export};
use crate::exchange::ImportedSessions;

/// Import files from `agentcov export`, or JSON lists of ranges that another harness says were read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An export, a list such as [{"cmd": "…", "ranges": ["a.py:1:20"]}], or a tree of tasks.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let mut workspace = super::workspace::open(start)?;
    events::sync(&workspace)?.iter().for_each(|warning| output::warn(warning));
    let mut lines = Vec::new();
    let imported = args.paths.iter().try_for_each(|path| {
        if let Some(sessions) = export::import(&mut workspace, path)? {
            lines.push(describe(path, sessions));
            return Ok(());
        }
        let imported = events::import(&workspace, path)?;
        imported.faults.iter().for_each(|fault| output::warn(&format!("{}: {fault}", path.display())));
        let (events, root) = (imported.new_events, workspace.worktree.root.display());
        lines.push(format!("imported {events} event(s) into {root} ({events})"));
        anyhow::Ok(())
    });
    // The files before one that fails stay imported, so they are reported either way.
    let printed = output::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")));
    imported.and(printed)
}

fn describe(path: &Path, sessions: ImportedSessions) -> String {
    let ImportedSessions { added, updated, known, files_here, files } = sessions;
    if files_here == 0 && files > 0 {
        output::warn(&format!(
            "{}: this project has none of its files; is it another repository's?",
            path.display()
        ));
    }
    format!("{}: {} added, {updated} updated, {known} already here", path.display(), count(added, "session"))
}
