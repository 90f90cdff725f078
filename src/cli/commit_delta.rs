//! The `commit-delta` program.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use super::output::{self, clipped, one_line};
use super::testing;
use crate::app::standalone;
use crate::diagnose::delta::{self, DeltaReport, Refusal, Request, Trial};

/// How much of the command's output is shown when it does not behave as it must at one end.
const SHOWN_LINES: usize = 20;

/// Which of your uncommitted changes make a command fail?
///
/// Finds a minimal set of hunks, and then lines, that fails in the same way as your working tree.
/// Trials run in a sandbox, and your files are left alone.
#[derive(Debug, Parser)]
#[command(name = "commit-delta", version, infer_long_args = true, args_override_self = true)]
#[command(after_help = "Example: commit-delta -o bug.patch -- pytest -q")]
pub struct Cli {
    /// The commit that is known to be good.
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    /// Run every candidate at least N times. A flaky test is repeated even without this.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    confirm: u32,
    /// The time limit for one run, or 0 for none. Defaults to five times the longest run, and at least 60s.
    #[arg(long, value_name = "DURATION", value_parser = testing::time_limit)]
    timeout: Option<Duration>,
    /// Consider only these changes: a path, folder, file name or glob. The others are left out.
    #[arg(long, value_name = "PATH")]
    include: Vec<String>,
    /// Leave these changes out of every trial.
    #[arg(long, value_name = "PATH")]
    exclude: Vec<String>,
    /// Keep these changes in every trial, and out of the result.
    #[arg(long, value_name = "PATH")]
    pin: Vec<String>,
    /// Count every failing exit code as the failure, whatever the output.
    #[arg(long, visible_alias = "strict-exits")]
    any_failure: bool,
    /// Stop at whole hunks.
    #[arg(long)]
    hunks_only: bool,
    /// Always run the whole command instead of only the failing tests.
    #[arg(long)]
    no_narrow: bool,
    /// Remove the blamed lines from your files, and keep the other changes.
    #[arg(long)]
    revert: bool,
    /// Write the reduced patch here.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the result here as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the list of trials here.
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// Print each trial to standard error.
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    testing: testing::Args,
}

pub fn main() -> ExitCode {
    super::debug_log::start(".".as_ref(), super::debug_log::Destination::StandardError);
    let outcome = run(Cli::parse());
    let refusal = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>());
    let said: Vec<String> = refusal.iter().flat_map(|refusal| refusal.output.lines()).map(one_line).collect();
    let code = super::exit::conclude_as("commit-delta", super::exit::ERROR, outcome);
    for line in &said[said.len().saturating_sub(SHOWN_LINES)..] {
        output::note(format_args!("  | {line}"));
    }
    code
}

fn run(cli: Cli) -> Result<ExitCode> {
    let mut exclude = cli.exclude;
    for file in [&cli.output, &cli.json, &cli.log_file].into_iter().flatten() {
        // What an earlier run wrote there is not one of the user's changes.
        exclude.push(std::path::absolute(file)?.to_string_lossy().into());
        if let Ok(worktree) = crate::repo::Worktree::discover(Path::new(".")) {
            worktree.check_stays_inside(&std::path::absolute(file)?)?;
        }
        check_writable(file).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let request = Request {
        testing: cli.testing.begin()?,
        base: cli.base,
        timeout: cli.timeout,
        confirm: cli.confirm,
        include: cli.include,
        exclude,
        pin: cli.pin,
        any_failure: cli.any_failure,
        hunks_only: cli.hunks_only,
        narrow: !cli.no_narrow,
        revert: cli.revert,
    };
    let spinner = testing::spinner()?.with_message("preparing a sandbox");
    let reduced = standalone::commit_delta(Path::new("."), &request, &mut |trial| {
        spinner.set_message(row(trial));
        if cli.verbose {
            spinner.suspend(|| output::note(format_args!("{}", row(trial))));
        }
    });
    spinner.finish_and_clear();
    let delta::Delta { report, patch, stopped } = reduced?;

    // A reader that has gone must not cost the files.
    let printed = output::print(|out| write_report(out, &report, stopped.is_some()));
    let log: String = report.trials.iter().map(|trial| row(trial) + "\n").collect();
    for (file, content) in [
        (cli.output, patch),
        (cli.json, (serde_json::to_string_pretty(&report)? + "\n").into_bytes()),
        (cli.log_file, format!("# commit-delta execution log\n\n{log}").into_bytes()),
    ] {
        if let Some(file) = file {
            fs::write(&file, content).with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    stopped.map_or(printed, Err)
}

/// Finds out before a long search, and leaves the file as it was.
fn check_writable(file: &Path) -> io::Result<()> {
    match file.metadata() {
        Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
        Ok(_) => OpenOptions::new().append(true).open(file).map(drop),
        Err(_) => tempfile::tempfile_in(std::path::absolute(file)?.with_file_name("")).map(drop),
    }
}

fn row(trial: &Trial) -> String {
    let Trial { n, outcome, elapsed_s, label, detail, .. } = trial;
    one_line(&format!("{n:4}  {outcome:<11}  {elapsed_s:7.2}s  {label}  {detail}"))
}

fn write_report(out: &mut dyn Write, report: &DeltaReport, stopped: bool) -> io::Result<()> {
    let heading = if stopped && !report.one_minimal { "Smallest so far" } else { "Minimal" };
    writeln!(out, "{heading} failure-inducing change set:")?;
    for hunks in report.minimal.chunk_by(|a, b| a.path == b.path) {
        writeln!(out, "\n{}", one_line(hunks[0].path.as_str()))?;
        for hunk in hunks {
            writeln!(
                out,
                "{}",
                format!("  hunk {}  {}", hunk.hunk_index, clipped(&hunk.section, 80)).trim_end()
            )?;
            for line in &hunk.preview {
                writeln!(out, "    {}", clipped(&line.replace('\t', "    "), 200))?;
            }
            if hunk.changed_lines > hunk.preview.len() {
                writeln!(out, "    ... {} more", hunk.changed_lines - hunk.preview.len())?;
            }
        }
    }
    let stats = &report.stats;
    writeln!(out)?;
    for (label, files, hunks, lines) in [
        ("Full working tree:", stats.input_files, stats.input_hunks, stats.input_lines),
        ("Reduced patch:", stats.output_files, stats.output_hunks, stats.output_lines),
    ] {
        writeln!(out, "{label:<19}FAIL  {files} files, {hunks} hunks, {lines} changed lines")?;
    }
    let fewer = 100.0 * (1.0 - stats.hunk_ratio);
    write!(
        out,
        "Reduction:         {} -> {} hunks ({fewer:.0}% fewer), ",
        stats.input_hunks, stats.output_hunks
    )?;
    writeln!(out, "{} -> {} lines\n\nRemoving any remaining hunk:", stats.input_lines, stats.output_lines)?;
    for witness in &report.witnesses {
        match report.minimal.len() {
            1 => writeln!(out, "  (single remaining hunk)")?,
            _ => writeln!(out, "  without {}: {}", one_line(&witness.removed_id), witness.outcome)?,
        }
    }
    let minimal = if report.one_minimal { "yes" } else { "no (the search ended before that was shown)" };
    writeln!(out, "  1-minimal: {minimal}\n")?;
    write!(out, "Trials: {}  (PASS {}, FAIL {}, ", stats.trials, stats.pass, stats.fail)?;
    writeln!(out, "UNRESOLVED {}, cache hits {})", stats.unresolved, stats.cache_hits)?;
    writeln!(out, "Elapsed: {:.2}s\n", stats.elapsed_s)?;
    report.notes.iter().try_for_each(|note| writeln!(out, "Note: {}", one_line(note)))
}
