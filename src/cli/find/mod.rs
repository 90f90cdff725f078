//! `agentcov find`: its options, its progress line and its exit code.

mod answer;
mod last;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use super::output::{self, count};
use super::testing;
use crate::app::find::{Found, Request, find};
use crate::app::{Workspace, reports};
use crate::diagnose::find::{FindOptions, Progress, Stability};
use crate::runner::{Cancel, Verdict};

/// Find the step and lines that made a test fail, without changing your files.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The test, as one shell command. Exit code 0 is a pass, and 125 means that it cannot be tested.
    command: Option<String>,
    /// Use the command of the agent's last failing test run.
    #[arg(long, conflicts_with = "command")]
    last: bool,
    /// The session. Defaults to the latest one that changed files.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Import this transcript, and search its session.
    #[arg(short, long, value_name = "PATH")]
    transcript: Option<PathBuf>,
    /// Search from this step instead of the start.
    #[arg(long, value_name = "STEP")]
    good: Option<u32>,
    /// Search for the failure at this step instead of the current one.
    #[arg(long, value_name = "STEP")]
    bad: Option<u32>,
    /// Use the latest version of this file or folder in every run. May be repeated.
    #[arg(long, value_name = "PATH")]
    pin: Vec<PathBuf>,
    /// Trust every run. This needs the fewest runs, but is usually wrong if the test is flaky.
    #[arg(long)]
    deterministic: bool,
    /// Stop when one step is this likely.
    #[arg(long, value_name = "P", value_parser = probability, default_value_t = FindOptions::default().confidence)]
    confidence: f64,
    /// Stop after this many runs.
    #[arg(long, value_name = "N", value_parser = positive(), default_value_t = FindOptions::default().max_runs)]
    max_runs: usize,
    /// Name the whole step, without reducing it to lines.
    #[arg(long)]
    no_reduce: bool,
    /// Count every failing exit code as the failure, whatever the output.
    #[arg(long)]
    any_failure: bool,
    /// Always run the whole command instead of only the failing tests.
    #[arg(long)]
    no_narrow: bool,
    /// Use the test files from the start in every run, to catch a test that was weakened.
    #[arg(long)]
    original_tests: bool,
    /// The time limit for one run. Defaults to five times the longest run so far.
    #[arg(long, value_name = "SECONDS", value_parser = testing::time_limit)]
    timeout: Option<Duration>,
    /// Run this many tests at once. They must not share ports or databases.
    #[arg(short, long, value_name = "N", value_parser = positive(), default_value_t = 1)]
    jobs: usize,
    /// Repeat each test this many times. Flaky tests are detected without this.
    #[arg(short, long, value_name = "N", value_parser = positive(), default_value_t = 1)]
    retries: usize,
    /// How repeated runs are combined into one verdict.
    #[arg(long, value_name = "POLICY", value_parser = ["majority", "require_all_pass"], default_value = "majority")]
    stability_policy: String,
    /// `heuristic` first tries the steps that changed files named in the failure. `binary` treats all steps
    /// alike.
    #[arg(short, long, value_parser = ["binary", "heuristic"], default_value = "heuristic")]
    strategy: String,
    /// Start each run through this command, such as `srun -n1`. The runs must be able to reach --sandbox-dir.
    #[arg(long, value_name = "CMD")]
    launcher: Option<String>,
    #[command(flatten)]
    setup: testing::SetupArgs,
    /// Keep sandboxes here instead of in the cache folder.
    #[arg(long, value_name = "DIR")]
    sandbox_dir: Option<PathBuf>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    page: Page,
}

/// What becomes of the offline report.
#[derive(Debug, clap::Args)]
pub(super) struct Page {
    /// Write an HTML report to .agentcov/reports/find.html (the default).
    #[arg(long, overrides_with = "no_html")]
    html: bool,
    /// Do not write the HTML report.
    #[arg(long)]
    no_html: bool,
    /// Open the report in a browser.
    #[arg(long, overrides_with = "no_open")]
    open: bool,
    /// Do not open the report (the default).
    #[arg(long)]
    no_open: bool,
}

impl Page {
    /// The answer stands without its page, so a failure is only a warning.
    fn write(&self, workspace: &Workspace, found: &Found) -> Option<PathBuf> {
        let written = (!self.no_html).then(|| reports::write_search(workspace, found))?;
        let path = written.inspect_err(|error| output::warn(&format!("{error:#}"))).ok()?;
        if self.open && !found.finding.interrupted {
            super::browser::open(&path);
        }
        Some(path)
    }
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn probability(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&p| 0.5 < p && p < 1.0).ok_or("give a number between 0.5 and 1")
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let options = FindOptions {
        pins: Vec::new(),
        deterministic: args.deterministic,
        confidence: args.confidence,
        max_runs: args.max_runs,
        reduce: !args.no_reduce,
        any_failure: args.any_failure,
        original_tests: args.original_tests,
        retries: args.retries,
        stability: if args.stability_policy == "majority" {
            Stability::Majority
        } else {
            Stability::RequireAllPass
        },
        narrow: !args.no_narrow,
        agent_runs: Vec::new(),
        follow_trace: args.strategy == "heuristic",
    };
    let Args {
        command,
        last,
        session,
        transcript,
        good,
        bad,
        pin: pins,
        timeout,
        jobs,
        launcher,
        setup,
        sandbox_dir,
        json,
        page,
        ..
    } = args;
    let mut request = Request {
        command: String::new(),
        session,
        transcript,
        good,
        bad,
        pins,
        timeout,
        jobs,
        launcher,
        setup: setup.into(),
        sandbox_dir,
        options,
        cancel: Cancel::default(),
    };
    let start = match command {
        Some(command) => {
            request.command = command;
            start.to_owned()
        }
        None => last::take_command(start, &mut request, last, json)?,
    };
    // Not before, so that Ctrl-C still ends the program at its question.
    request.cancel = super::exit::cancel_on_interrupt()?;
    let (found, page) = search(&start, &request, &page)?;
    if let Some(file) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|file| !file.is_empty()) {
        let appended = std::fs::File::options().append(true).create(true).open(file);
        if let Err(error) = appended.and_then(|mut file| file.write_all(&answer::markdown(&found)?)) {
            output::warn(&format!("cannot write the step summary: {error}"));
        }
    }
    show(&found, page.as_deref(), json)
}

/// Searches, with a line of progress on a terminal. Also gives the page that was written.
pub(super) fn search(start: &Path, request: &Request, page: &Page) -> Result<(Found, Option<PathBuf>)> {
    let spinner = testing::spinner()?;
    let searched = find(start, request, |progress| spinner.set_message(status(progress)));
    spinner.finish_and_clear();
    let (workspace, found) = searched?;
    super::workspace::warn_of_problems(&workspace);
    let page = page.write(&workspace, &found);
    Ok((found, page))
}

pub(super) fn show(found: &Found, page: Option<&Path>, json: bool) -> Result<ExitCode> {
    let in_colour =
        std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    output::result(found, json, |out, found| answer::write(out, found, page, in_colour))?;
    Ok(match &found.finding {
        finding if finding.interrupted => super::exit::INTERRUPTED.into(),
        finding if finding.culprit.is_some() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

fn status(progress: Progress<'_>) -> String {
    let (doing, Progress { runs, .. }) = (progress.doing(), progress);
    let mark = |verdict| match verdict {
        Verdict::Pass => '✓',
        Verdict::Fail => '✗',
        Verdict::Inconclusive | Verdict::Error => '?',
    };
    let marks: String = runs[runs.len().saturating_sub(16)..].iter().map(|run| mark(run.verdict)).collect();
    let lead = progress.likeliest().filter(|suspect| suspect.probability >= 0.2);
    let lead =
        lead.map(|suspect| format!(" · step {} at {}", suspect.step, answer::percent(suspect.probability)));
    format!("{doing} · {} {marks}{}", count(runs.len(), "run"), lead.unwrap_or_default())
}
