use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, one_line};
use crate::app::manual_steps;

/// Record the project's files as a step.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the step did.
    #[arg(default_value = "snapshot")]
    summary: String,
    /// The session. Defaults to the active one, or else a manual one.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let (workspace, recorded) = manual_steps::snapshot(start, args.session.as_deref(), &args.summary)?;
    super::workspace::warn_of_problems(&workspace);
    for (path, reason) in workspace.present.iter().flat_map(|present| &present.skipped) {
        output::warn(&format!("{path} was not captured: {reason}"));
    }
    output::print(|out| {
        writeln!(out, "recorded step {} of session {}", recorded.number, one_line(&recorded.session.0))
    })
}
