use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, clipped, count, one_line};
use crate::ops::history;

/// List a session's steps, with the files that each changed.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session; by default the latest that changed files.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    output::result(
        &history::steps(&super::open(start)?, args.session.as_deref())?,
        args.json,
        |out, listed| {
            writeln!(out, "STEP  STATE     {:56}  CHANGED", "SUMMARY")?;
            let mut prompt = None;
            for step in &listed.steps {
                if let Some(new) = step.prompt.as_ref().filter(|new| prompt.replace(*new) != Some(*new)) {
                    writeln!(out, "      > {}", clipped(new, 90))?;
                }
                let files = match &step.files[..] {
                    [] => String::new(),
                    [only] => one_line(only.as_str()),
                    several => count(several.len(), "file"),
                };
                let summary =
                    format!("{}{}", if step.subagent.is_some() { "(subagent) " } else { "" }, step.summary);
                let row =
                    format!("{:>4}  {:8}  {:56}  {files}", step.number, step.state, clipped(&summary, 56));
                writeln!(out, "{}", row.trim_end())?;
            }
            Ok(())
        },
    )
}
