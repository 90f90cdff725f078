use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::app::install_hooks::{self, Request};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Record Codex's sessions as they happen.
    #[command(name = "install-codex-hooks")]
    InstallCodex(Args),
    /// Record Claude Code's sessions as they happen.
    #[command(name = "install-claude-hooks")]
    InstallClaude(Args),
    /// Record Pi's sessions as they happen.
    #[command(name = "install-pi-hooks")]
    InstallPi(Args),
    /// Take agentcov's hooks out of Codex's settings.
    #[command(name = "uninstall-codex-hooks")]
    UninstallCodex(Args),
    /// Take agentcov's hooks out of Claude Code's settings.
    #[command(name = "uninstall-claude-hooks")]
    UninstallClaude(Args),
    /// Remove agentcov's extension for Pi.
    #[command(name = "uninstall-pi-hooks")]
    UninstallPi(Args),
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("scope").required(true).args(["user", "repo"]))]
pub struct Args {
    /// In your own settings, for every project.
    #[arg(long)]
    user: bool,
    /// In this project's settings, which are safe to commit.
    #[arg(long)]
    repo: bool,
    /// Print the file as it would be, and write nothing.
    #[arg(long)]
    dry_run: bool,
    /// Allow --repo outside git, and replace a Pi extension that is not agentcov's.
    #[arg(long)]
    force: bool,
}

pub fn run(start: &Path, command: Command) -> Result<ExitCode> {
    let (agent, install, Args { repo, dry_run, force, .. }) = match command {
        Command::InstallCodex(args) => ("codex", true, args),
        Command::InstallClaude(args) => ("claude", true, args),
        Command::InstallPi(args) => ("pi", true, args),
        Command::UninstallCodex(args) => ("codex", false, args),
        Command::UninstallClaude(args) => ("claude", false, args),
        Command::UninstallPi(args) => ("pi", false, args),
    };
    let outcome =
        install_hooks::change(Request { agent, install, worktree: repo.then_some(start), force, dry_run })?;
    let (rewrite, path) = (&outcome.rewrite, outcome.rewrite.path.display());
    let status = match (rewrite.changes(), install) {
        (true, _) if dry_run => "would be updated",
        (true, _) => "updated",
        (false, true) => "already installed",
        (false, false) => "no agentcov hooks found",
    };
    if dry_run {
        output::note(format_args!("{}", format!("{path}: {status}\n{}", outcome.difference()?).trim_end()));
        return output::print(|out| write!(out, "{}", rewrite.after.as_deref().unwrap_or_default()));
    }
    output::print(|out| {
        writeln!(out, "{path}: {status}")?;
        if let Some(backup) = &outcome.backup {
            writeln!(out, "The file as it was is in {}", backup.display())?;
        }
        outcome.advice.iter().try_for_each(|line| writeln!(out, "{line}"))
    })
}
