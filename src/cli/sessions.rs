use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::Align::{Left, Right};
use super::output::{self, Table, clipped};
use crate::app::sessions::{ListedSession, SessionQuery, sessions};
use crate::model::{Source, Timestamp};

/// List the recorded sessions.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only sessions with this text in a prompt, a command or the path of a changed file. Case is ignored.
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
    /// Only sessions active since a time (2027-01-31), or in the last 90m, 12h, 3d or 2w.
    #[arg(long, value_name = "WHEN", value_parser = super::filters::moment)]
    since: Option<Timestamp>,
    /// Only this agent's sessions. May be repeated.
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Only sessions that worked on this branch.
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let workspace = super::workspace::open(start)?;
    let is_blank = workspace.store.is_blank()?;
    let query = SessionQuery { grep: args.grep, since: args.since, agents: args.agent, branch: args.branch };
    output::result(&sessions(&workspace, &query)?, args.json, |out, listed| {
        if listed.sessions.is_empty() && !is_blank {
            return writeln!(out, "No session matches.");
        }
        if listed.sessions.is_empty() {
            return writeln!(out, "No session is recorded. `agentcov backfill` imports past ones.");
        }
        let mut table = Table::new([
            ("SESSION", Left),
            ("AGENT", Left),
            ("STARTED (UTC)", Left),
            ("BRANCH", Left),
            ("STEPS", Right),
            ("FILES", Right),
            ("TOKENS IN", Right),
            ("OUT", Right),
            ("PROMPT", Left),
        ]);
        for ListedSession { session, branches, changed_files } in &listed.sessions {
            let imported = if session.source == Source::Recorded { "" } else { "(imported) " };
            table.row([
                session.id.to_string(),
                session.agent.clone(),
                format!("{:.16}", session.started_at.to_the_second()),
                clipped(&Vec::from_iter(branches.iter().map(String::as_str)).join(", "), 24),
                session.steps.to_string(),
                changed_files.to_string(),
                session.tokens.input.to_string(),
                session.tokens.output.to_string(),
                format!("{imported}{}", clipped(session.prompt.as_deref().unwrap_or(""), 48)),
            ]);
        }
        table.write(out)
    })
}
