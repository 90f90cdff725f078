use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::Align::{Left, Right};
use super::output::{self, Table, clipped, count};
use crate::app::history;
use crate::model::text::cut_start;
use crate::model::{TestRun, TestStatus};

/// List a session's steps, with the files that each changed.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session. Defaults to the latest one that changed files.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only the steps that changed files.
    #[arg(long)]
    changes: bool,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let mut listed = history::steps(&super::workspace::open(start)?, args.session.as_deref())?;
    if args.changes {
        listed.steps.retain(|step| !step.files.is_empty());
    }
    output::result(&listed, args.json, |out, listed| {
        let mut table = Table::new([
            ("STEP", Right),
            ("TIME (UTC)", Left),
            ("STATE", Left),
            ("SUMMARY", Left),
            ("CHANGED", Left),
        ]);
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
            table.row([
                step.number.to_string(),
                step.at.to_the_second(),
                step.state.to_string(),
                clipped(&summary, 56),
                files,
            ]);
            for tests in listed.test_runs.iter().filter(|tests| tests.step == step.number) {
                table.row([
                    String::new(),
                    String::new(),
                    String::new(),
                    clipped(&outcome(&tests.run), 56),
                    String::new(),
                ]);
            }
        }
        table.write(out)
    })
}

/// Such as `  1 failed, 7 passed: t.py::test_tax`.
fn outcome(run: &TestRun) -> String {
    let counts = match (run.status, run.failed, run.passed) {
        (TestStatus::Unknown, ..) => "tests ran, with no result shown".to_owned(),
        (TestStatus::Passed, _, 0) => "tests passed".to_owned(),
        (TestStatus::Passed, _, passed) => format!("{passed} passed"),
        (TestStatus::Failed, 0, _) => "tests failed".to_owned(),
        (TestStatus::Failed, failed, passed) => format!("{failed} failed, {passed} passed"),
    };
    let names = Vec::from_iter(run.failing.iter().map(ToString::to_string)).join(", ");
    format!("  {counts}{}{names}", if names.is_empty() { "" } else { ": " })
}
