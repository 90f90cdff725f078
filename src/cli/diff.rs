use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::app::history;

/// Print a step's changes, or the difference between two steps, as a patch for `git apply`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A step's number.
    step: u32,
    /// Compare the files after STEP with the files after this step.
    other: Option<u32>,
    /// The session. Defaults to the latest one that changed files.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let history::Diff { patch, not_captured } =
        history::diff(&super::workspace::open(start)?, args.session.as_deref(), args.step, args.other)?;
    for path in not_captured {
        output::warn(&format!("{path} is left out: it was there, but ignored or too large to be captured"));
    }
    output::print_exact(&patch)
}
