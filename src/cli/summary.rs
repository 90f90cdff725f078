use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::filters::Filters;
use super::output::{self, count, one_line};
use crate::app::breakdown::Unit;
use crate::app::coverage::{Summary, summary};
use crate::coverage::{LeftOut, LeftOutReason};

/// Print how much of the project was read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Exit with 1 if less than this percentage of the lines was read.
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_under: Option<f64>,
    /// Add a table with a row for each folder, file or function.
    #[arg(long, value_name = "UNIT", value_parser = super::breakdown::unit())]
    by: Option<Unit>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let summary = summary(&super::workspace::open_for_coverage(start)?, &args.filters.query(start), args.by)?;
    output::result(&summary, args.json, |out, Summary { totals, by, .. }| {
        writeln!(out, "Files: {}", totals.files)?;
        writeln!(
            out,
            "Lines: {}/{} read ({:?}%)",
            totals.read_lines, totals.total_lines, totals.read_percent
        )?;
        writeln!(out, "Search-seen lines: {}", totals.search_seen_lines)?;
        writeln!(out, "Events: {}", totals.events)?;
        writeln!(out, "Unknown events: {}", totals.unknown_events)?;
        for (reason, events) in &totals.unknown_reasons {
            writeln!(out, "  {}: {events}", one_line(reason))?;
        }
        by.iter().try_for_each(|rows| writeln!(out).and_then(|()| super::breakdown::write(out, rows)))
    })?;
    if !args.json {
        note_left_out(&summary.left_out);
        if let Some(first) = summary.not_text.first() {
            let (files, first) = (count(summary.not_text.len(), "changed file"), one_line(first.as_str()));
            output::note(format_args!(
                "note: {files} not readable as text, counted as unread, such as {first}"
            ));
        }
    }
    // Not by the rounded figure, or one unread line in a large project would pass for 100.
    let (read, total) = (summary.totals.read_lines, summary.totals.total_lines);
    match args.fail_under {
        Some(least) if (read * 100) as f64 / (total as f64) < least => {
            output::note(format_args!("{read} of {} read is under {least}%", count(total, "line")));
            output::note(format_args!("hint: `agentcov unread` with the same filters lists the rest"));
            Ok(ExitCode::FAILURE)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn note_left_out(left_out: &[LeftOut]) {
    let mut by_reason: BTreeMap<LeftOutReason, Vec<&str>> = BTreeMap::new();
    for file in left_out {
        by_reason.entry(file.reason).or_default().push(&file.path);
    }
    for (reason, paths) in by_reason {
        let (files, why, first) = (count(paths.len(), "file"), reason.in_words(), one_line(paths[0]));
        output::note(format_args!("note: {files} not counted, {why}, such as {first}"));
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}
