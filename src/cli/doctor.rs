use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::output::{self, one_line};
use crate::app::doctor::{self, Level};

/// The JSON has them all.
const MOST_DETAILS: usize = 10;

/// Check the hooks and the store, and say what is not being recorded. Exits with 1 on a problem.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let diagnosis = doctor::doctor(start)?;
    output::result(&diagnosis, args.json, |out, diagnosis| {
        writeln!(out, "agentcov {} in {}", diagnosis.version, diagnosis.root.display())?;
        for check in &diagnosis.checks {
            let level = match check.level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Problem => "PROBLEM",
            };
            writeln!(out, "{level:8} {}: {}", check.name, one_line(&check.summary))?;
            let more = check.details.len().checked_sub(MOST_DETAILS).filter(|more| *more > 0);
            let lines = check.details.iter().take(MOST_DETAILS).cloned();
            let lines = lines.chain(more.map(|more| format!("… and {more} more")));
            for line in lines.chain(check.hints.iter().map(|hint| format!("hint: {hint}"))) {
                writeln!(out, "{:10} {}", "", one_line(&line))?;
            }
        }
        let sizes = &diagnosis.sizes;
        let [store, budget, snapshots, database, sandboxes] =
            [sizes.store, sizes.budget, sizes.snapshots, sizes.database, sizes.idle_sandboxes]
                .map(HumanBytes);
        writeln!(
            out,
            "The store takes {store} of {budget} (snapshots {snapshots}, database {database}); idle sandboxes, {sandboxes}."
        )
    })?;
    Ok(if diagnosis.healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
