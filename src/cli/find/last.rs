//! `find` without a command: the agent's last failing test run.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::app::find::{Request, last_failing_command};
use crate::cli::output::{self, one_line};
use crate::model::hinted;

/// Puts that command into `request`, and gives the folder to search from. Unless the user asked for
/// it with `--last`, it is only offered.
pub(super) fn take_command(
    start: &Path,
    request: &mut Request,
    is_asked_for: bool,
    json: bool,
) -> Result<PathBuf> {
    let no_command = || {
        hinted("no test command was given", "give one, as in `agentcov find \"pytest -q\"`, or use --last")
    };
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    if !is_asked_for && !can_ask {
        return Err(no_command());
    }
    let (command, folder) = last_failing_command(start, request)?;
    let line = format!("The agent's last failing test run: {}", one_line(&command));
    if is_asked_for && !json {
        output::print(|out| writeln!(out, "{line}\n"))?;
    } else {
        output::note(format_args!("{line}"));
    }
    if !is_asked_for {
        output::note(format_args!("Search with it? [Y/n]"));
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 || !matches!(answer.trim(), "" | "y" | "Y" | "yes") {
            return Err(no_command());
        }
    }
    request.command = command;
    let here = start.canonicalize()?;
    request.pins.iter_mut().for_each(|pin| *pin = here.join(&pin));
    Ok(folder)
}
