use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

/// Run the MCP server on standard input and output.
///
/// The agent starts this itself, after `agentcov setup` has configured it.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(start: &Path, Args {}: Args) -> Result<ExitCode> {
    crate::serve::mcp::serve((start != Path::new(".")).then(|| start.to_owned()))?;
    Ok(ExitCode::SUCCESS)
}
