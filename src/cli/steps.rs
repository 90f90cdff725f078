use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::Align::{Left, Right};
use super::output::{self, Table, clipped, count};
use crate::app::history;
use crate::model::text::cut_start;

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
        &history::steps(&super::workspace::open(start)?, args.session.as_deref())?,
        args.json,
        |out, listed| {
            let mut table =
                Table::new([("STEP", Right), ("STATE", Left), ("SUMMARY", Left), ("CHANGED", Left)]);
            let mut prompt = None;
            for step in &listed.steps {
                if let Some(new) = step.prompt.as_ref().filter(|new| prompt.replace(*new) != Some(*new)) {
                    table.note(&format!("> {}", clipped(new, 90)));
                }
                let files = match &step.files[..] {
                    [] => String::new(),
                    [only] => cut_start(only.as_str(), 80).into(),
                    several => count(several.len(), "file"),
                };
                let summary =
                    format!("{}{}", if step.subagent.is_some() { "(subagent) " } else { "" }, step.summary);
                table.row([step.number.to_string(), step.state.to_string(), clipped(&summary, 56), files]);
            }
            table.write(out)
        },
    )
}
