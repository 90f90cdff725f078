use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, count, escaped, filtered, one_line};
use crate::app::show::{CallResult, ShownStep, show};

/// Each text is cut to this many lines. The end of an output says the most, and the start of the rest.
const MAX_LINES: usize = 12;

/// Show one step: its call, its result, its diff, and what the agent said around it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A step's number.
    step: u32,
    /// The session. Defaults to the latest one that changed files.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print the result as JSON, without shortening any text.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    output::result(
        &show(&super::workspace::open(start)?, args.session.as_deref(), args.step)?,
        args.json,
        print,
    )
}

fn print(
    out: &mut dyn Write,
    ShownStep { step, command, result, said, patch, .. }: &ShownStep,
) -> std::io::Result<()> {
    writeln!(
        out,
        "Step {} of session {}, at {} UTC\n",
        step.number,
        one_line(&step.session.0),
        step.at.to_the_second()
    )?;
    let words = said.clone().unwrap_or_default();
    field(out, "Prompt", step.prompt.as_deref(), Keep::Start)?;
    field(out, "Said", words.before.as_deref(), Keep::Start)?;
    match command {
        Some(command) => {
            field(out, "Call", Some(command), Keep::Start)?;
            field(
                out,
                "Result",
                Some(&result.as_ref().map_or("not known without the transcript".into(), status)),
                Keep::Start,
            )?;
        }
        None => field(out, "Summary", Some(&step.summary), Keep::Start)?,
    }
    field(out, "Output", result.as_ref().and_then(|result| result.output.as_deref()), Keep::End)?;
    field(out, "Then said", words.after.as_deref(), Keep::Start)?;
    match patch.as_deref() {
        None => writeln!(out, "\nIts files were not captured."),
        Some("") => writeln!(out, "\nIt changed no file."),
        Some(patch) => write!(out, "\n{}", escaped(&filtered(patch))),
    }
}

fn status(result: &CallResult) -> String {
    match (result.exit_code, result.failed) {
        (Some(code), _) => format!("exit code {code}"),
        (None, true) => "failed".into(),
        (None, false) => "no error reported".into(),
    }
}

#[derive(Clone, Copy)]
enum Keep {
    Start,
    End,
}

fn field(out: &mut dyn Write, mut label: &str, text: Option<&str>, keep: Keep) -> std::io::Result<()> {
    // Secrets are hidden first, since a private key is not recognised without its first line.
    let text = filtered(text.unwrap_or_default().trim_end());
    let mut lines: Vec<_> = text.lines().map(escaped).collect();
    if let Some(left_out @ 1..) = lines.len().checked_sub(MAX_LINES) {
        let cut = match keep {
            Keep::Start => MAX_LINES..lines.len(),
            Keep::End => 0..left_out,
        };
        lines.splice(cut, [format!("({} left out)", count(left_out, "line"))]);
    }
    for line in lines {
        writeln!(out, "{}", format!("{:10} {line}", std::mem::take(&mut label)).trim_end())?;
    }
    Ok(())
}
