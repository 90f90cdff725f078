use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output;
use crate::agents::AgentName;
use crate::app::install_hooks::{self, Outcome, Request};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Install or remove the hooks that record an agent's sessions.
    #[command(subcommand)]
    Hooks(Change),
    /// Record Codex's sessions as they happen.
    #[command(name = "install-codex-hooks")]
    InstallCodex(Args),
    /// Record Claude Code's sessions as they happen.
    #[command(name = "install-claude-hooks")]
    InstallClaude(Args),
    /// Record Pi's sessions as they happen.
    #[command(name = "install-pi-hooks")]
    InstallPi(Args),
    /// Remove agentcov's hooks from Codex's settings.
    #[command(name = "uninstall-codex-hooks")]
    UninstallCodex(Args),
    /// Remove agentcov's hooks from Claude Code's settings.
    #[command(name = "uninstall-claude-hooks")]
    UninstallClaude(Args),
    /// Remove agentcov's extension for Pi.
    #[command(name = "uninstall-pi-hooks")]
    UninstallPi(Args),
}

#[derive(Debug, clap::Subcommand)]
pub enum Change {
    /// Add agentcov's hooks to an agent's settings.
    Install(Named),
    /// Remove agentcov's hooks from an agent's settings.
    Uninstall(Named),
}

#[derive(Debug, clap::Args)]
pub struct Named {
    /// The agent. Here `claude` is Claude Code.
    #[arg(value_parser = PossibleValuesParser::new(AgentName::HOOKED.map(AgentName::as_str)).try_map(|name| AgentName::parse(&name).ok_or("no such agent")))]
    agent: AgentName,
    #[command(flatten)]
    args: Args,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("scope").required(true).args(["user", "repo"]))]
pub struct Args {
    /// Use your own settings, which apply to every project.
    #[arg(long)]
    user: bool,
    /// Use this project's settings, which are safe to commit.
    #[arg(long)]
    repo: bool,
    /// Print the file as it would be, and write nothing.
    #[arg(long)]
    dry_run: bool,
    /// Allow --repo outside git, and replace an extension or a script that is not agentcov's.
    #[arg(long)]
    force: bool,
}

pub fn run(start: &Path, command: Command) -> Result<ExitCode> {
    let (agent, install, Args { repo, dry_run, force, .. }) = match command {
        Command::Hooks(Change::Install(Named { agent, args })) => (agent, true, args),
        Command::Hooks(Change::Uninstall(Named { agent, args })) => (agent, false, args),
        Command::InstallCodex(args) => (AgentName::Codex, true, args),
        Command::InstallClaude(args) => (AgentName::Claude, true, args),
        Command::InstallPi(args) => (AgentName::Pi, true, args),
        Command::UninstallCodex(args) => (AgentName::Codex, false, args),
        Command::UninstallClaude(args) => (AgentName::Claude, false, args),
        Command::UninstallPi(args) => (AgentName::Pi, false, args),
    };
    let changes =
        install_hooks::change(Request { agent, install, worktree: repo.then_some(start), force, dry_run })?;
    let status = |outcome: &Outcome| {
        let status = match (outcome.rewrite.changes(), install) {
            (true, _) if dry_run => "would be updated",
            (true, _) => "updated",
            (false, true) => "already installed",
            (false, false) => "no agentcov hooks found",
        };
        format!("{}: {status}", outcome.rewrite.path.display())
    };
    if dry_run {
        for outcome in &changes.files {
            output::note(format_args!(
                "{}",
                format!("{}\n{}", status(outcome), outcome.difference()?).trim_end()
            ));
        }
        let mut texts = changes.files.iter().filter_map(|outcome| outcome.rewrite.after.as_deref());
        return output::print(|out| texts.try_for_each(|text| write!(out, "{text}")));
    }
    output::print(|out| {
        for outcome in &changes.files {
            writeln!(out, "{}", status(outcome))?;
            if let Some(backup) = &outcome.backup {
                writeln!(out, "The original file is saved as {}", backup.display())?;
            }
        }
        changes.advice.iter().try_for_each(|line| writeln!(out, "{line}"))
    })
}
