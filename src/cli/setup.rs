use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use super::output;
use crate::agents::install::clients::CLIENTS;
use crate::app::setup::{self, Part, Request};

/// Give an agent the MCP server, a skill that says when to use it, and the hooks if it has them.
///
/// Without --write, this only prints what it would change.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent. May be repeated. Defaults to every agent that has settings on this machine. `claude` is
    /// Claude Desktop.
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(CLIENTS.iter().map(|client| client.name)))]
    agent: Vec<String>,
    /// Make the changes.
    #[arg(long)]
    write: bool,
    /// Use this project's settings instead of your own. They are safe to commit.
    #[arg(long)]
    repo: bool,
    /// Remove the server, the skill and the hooks.
    #[arg(long)]
    remove: bool,
}

pub fn run(start: &Path, Args { agent, write, repo, remove }: Args) -> Result<ExitCode> {
    let request = Request { clients: &agent, worktree: repo.then_some(start), remove, write };
    let (mut text, mut is_pending) = (String::new(), false);
    for client in setup::setup(request)? {
        text += &format!("{}\n", client.title);
        for (part, outcome) in &client.files {
            let rewrite = &outcome.rewrite;
            let done = match (&rewrite.before, &rewrite.after) {
                _ if !rewrite.changes() => None,
                (None, _) => Some("created"),
                (_, None) => Some("deleted"),
                _ => Some("updated"),
            };
            let status = match done {
                None if remove => "nothing to remove".to_owned(),
                None => "already set up".to_owned(),
                Some(done) if write => done.to_owned(),
                Some(done) => format!("would be {done}"),
            };
            let label = match part {
                Part::Server => "server",
                Part::Skill => "skill",
                Part::Hooks => "hooks",
            };
            text += &format!("  {label:6} {}: {status}\n", rewrite.path.display());
            text.extend(outcome.backup.iter().map(|old| format!("{:9}as it was: {}\n", "", old.display())));
            is_pending |= done.is_some() && !write;
            if done.is_some() && !write && *part == Part::Server {
                // The lines beside ours may hold another server's keys.
                let difference = outcome.difference()?.replace('\t', "    ");
                for line in difference.lines().filter(|line| line.starts_with(['+', '-'])) {
                    text += &format!("{:9}{}\n", "", output::clipped(line, 200).trim_end());
                }
            }
        }
        text.extend(client.advice.iter().map(|line| format!("  {line}\n")));
        text += "\n";
    }
    if is_pending {
        text += "Nothing was written. Add --write to make these changes.";
    }
    output::print(|out| writeln!(out, "{}", text.trim_end()))
}
