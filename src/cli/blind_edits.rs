//! `blind-edits`: lines that were changed without having been read.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::filters::Calls;
use super::output::{self, clipped, count, one_line, ranges};
use crate::app::blind_edits::blind_edits;
use crate::app::coverage::Query;

/// List the lines that an agent changed or deleted without having seen them.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these files, folders or globs.
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Also list the edits that are not certain to be blind.
    #[arg(long)]
    all: bool,
    /// Only the edits behind the changes since this commit. `main...` means since the branch left main.
    #[arg(long, value_name = "REV")]
    diff: Option<String>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    calls: Calls,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let query = Query { diff: args.diff, ..args.calls.query(start, &args.paths) };
    let found = blind_edits(&super::workspace::open_for_coverage(start)?, &query, args.all)?;
    output::result(&found, args.json, |out, found| {
        if found.edits.is_empty() {
            writeln!(out, "No blind edits.")?;
        }
        for session in found.edits.chunk_by(|a, b| a.step.session == b.step.session) {
            writeln!(out, "session {}", one_line(&session[0].step.session.0))?;
            for edits in session.chunk_by(|a, b| a.step.id == b.step.id) {
                writeln!(out, "  step {}: {}", edits[0].step.number, clipped(&edits[0].step.summary, 100))?;
                for edit in edits {
                    let (path, lines) =
                        (one_line(edit.path.as_str()), count(edit.lines.count(), "unseen line"));
                    let verb = if edit.deleted { "deleted with" } else { "changed" };
                    let doubt = if edit.certain { "" } else { " (not certain)" };
                    writeln!(out, "    {path}: {verb} {lines} [{}]{doubt}", ranges(&edit.lines))?;
                }
            }
        }
        if found.left_out > 0 {
            writeln!(out, "{} may be blind; --all lists them.", count(found.left_out, "other edit"))?;
        }
        Ok(())
    })
}
