use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::Align::{Left, Right};
use super::output::{self, Table, clipped};
use crate::app::history;
use crate::model::Source;

/// List the recorded sessions.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    output::result(&history::sessions(&super::workspace::open(start)?)?, args.json, |out, listed| {
        if listed.sessions.is_empty() {
            return writeln!(out, "No session is recorded. `agentbisect backfill` takes in past ones.");
        }
        let mut table = Table::new([
            ("SESSION", Left),
            ("AGENT", Left),
            ("STARTED (UTC)", Left),
            ("STEPS", Right),
            ("TOKENS IN", Right),
            ("OUT", Right),
            ("PROMPT", Left),
        ]);
        for session in &listed.sessions {
            let imported = if session.source == Source::Recorded { "" } else { "(imported) " };
            table.row([
                session.id.to_string(),
                session.agent.clone(),
                format!("{:.16}", session.started_at.to_string().replace('T', " ")),
                session.steps.to_string(),
                session.tokens.input.to_string(),
                session.tokens.output.to_string(),
                format!("{imported}{}", clipped(session.prompt.as_deref().unwrap_or(""), 48)),
            ]);
        }
        table.write(out)
    })
}
