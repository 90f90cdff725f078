use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::output;
use crate::app::manual_steps;
use crate::sys::process::exit_code;

/// Run a command, and record what it changes as a step. Its output and exit code pass through.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session. Defaults to the active one, or else a manual one.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// A program and its arguments, or one quoted shell command.
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let words: Vec<_> = args.command.iter().map(|word| word.to_string_lossy()).collect();
    let (text, argv) = match &args.command[..] {
        [text] => (words[0].to_string(), vec!["sh".into(), "-c".into(), text.clone()]),
        argv => (shell_words::join(&words), argv.to_vec()),
    };
    // Ctrl-C reaches the command too. We outlive it, to record what it had done.
    ctrlc::set_handler(|| {})?;
    let run = || {
        Command::new(&argv[0])
            .args(&argv[1..])
            .current_dir(start)
            .status()
            .with_context(|| format!("cannot run {}", words[0]))
    };
    let (status, recorded) = manual_steps::wrap(start, args.session.as_deref(), &text, run)?;
    if let Err(error) = recorded {
        output::warn(&format!("the step was not recorded: {error:#}"));
    }
    Ok(u8::try_from(exit_code(status)).unwrap_or(super::exit::ERROR).into())
}
