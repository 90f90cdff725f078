use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, clipped, count, one_line};
use crate::app::history;

/// Summarise the session that other commands use by default.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session. Defaults to the latest one that changed files.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    output::result(
        &history::status(&super::workspace::open(start)?, args.session.as_deref())?,
        args.json,
        |out, status| {
            writeln!(out, "Project:    {} ({})", status.root.display(), count(status.sessions, "session"))?;
            if let (Some(session), Some(last)) = (&status.session, &status.last_step) {
                let tokens = session.tokens;
                writeln!(out, "Session:    {} ({})", one_line(&session.id.0), session.agent)?;
                writeln!(
                    out,
                    "Steps:      {}, of which {} changed files",
                    session.steps, session.changing_steps
                )?;
                writeln!(
                    out,
                    "Tokens:     {} in ({} cached), {} out",
                    tokens.input, tokens.cached, tokens.output
                )?;
                writeln!(out, "Last step:  {} ({}) {}", last.number, last.state, clipped(&last.summary, 70))?;
                if let Some(files) = status.files_changed_since {
                    writeln!(out, "Since then: {} changed", count(files, "file"))?;
                }
                if session.skipped_records > 0 {
                    writeln!(
                        out,
                        "Skipped:    {} of the transcript",
                        count(session.skipped_records, "record")
                    )?;
                }
            }
            if let Some(why) = &status.no_states {
                writeln!(out, "No snapshots: {why}")?;
            }
            for file in &status.not_captured {
                writeln!(out, "Not captured: {} ({})", one_line(&file.path), file.reason)?;
            }
            if status.dropped_contents.files > 0 {
                writeln!(
                    out,
                    "Dropped:    {}, to keep the store within its budget",
                    status.dropped_contents
                )?;
            }
            if status.hook_failures > 0 {
                writeln!(
                    out,
                    "Hooks:      {} logged; run `agentcov doctor`",
                    count(status.hook_failures, "failure")
                )?;
            }
            Ok(())
        },
    )
}
