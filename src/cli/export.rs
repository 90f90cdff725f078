use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use super::output::{self, count};
use crate::app::export::{Format, Selection, export};
use crate::model::Timestamp;

/// Write the sessions' reads, changes and test runs to one small file with no source text.
///
/// `agentcov import` reads it in any clone of the repository, even after a squash or a rebase.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write, or `-` for standard output.
    #[arg(short, long, value_name = "FILE", value_parser = output::destination())]
    output: PathBuf,
    /// `agent-trace` gives the lines that each session wrote, for other tools.
    #[arg(long, value_enum, default_value_t)]
    format: FormatName,
    /// Leave out the prompts, and the messages of snapshots.
    #[arg(long)]
    no_prompts: bool,
    /// Only this session, by its id or a unique prefix. May be repeated.
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    session: Vec<String>,
    /// Only this agent's sessions. May be repeated.
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Only sessions with a step since a time (2027-01-31), or in the last 90m, 12h, 3d or 2w.
    #[arg(long, value_name = "WHEN", value_parser = super::filters::moment)]
    since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum FormatName {
    #[default]
    Agentcov,
    AgentTrace,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let workspace = super::workspace::open(start)?;
    let format = match args.format {
        FormatName::Agentcov => Format::Agentcov { with_prompts: !args.no_prompts },
        FormatName::AgentTrace => Format::AgentTrace,
    };
    let selection = Selection { sessions: args.session, agents: args.agent, since: args.since };
    let (file, sessions) = export(&workspace, &selection, format, &args.output)?;
    // The file itself may be standard output.
    output::note(format_args!("exported {} to {}", count(sessions, "session"), file.display()));
    Ok(ExitCode::SUCCESS)
}
