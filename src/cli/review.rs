//! `review`: who wrote a branch, and what a reviewer should look at.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{self, Align, Table, clipped, count};
use crate::app::review::review;
use crate::report::review::{sarif, write_annotations, write_markdown};
use crate::review::{FindingKind, Review};

/// How many findings, prompts and sessions fit on one screen.
const ROWS: [usize; 3] = [10, 6, 4];

/// Review a branch: the sessions and prompts behind it, and what was not read or not tested.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The commit to compare your current files with. `main...` means where the branch left main.
    #[arg(value_name = "REV")]
    revision: String,
    /// `github` prints annotations for a workflow.
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as `--format json`.
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// List everything. By default, the output is cut to fit one screen.
    #[arg(long)]
    all: bool,
    /// Exit with 1 if there is a finding of one of these kinds.
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = kind())]
    fail_on: Vec<FindingKind>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Sarif,
    Github,
}

fn kind() -> impl TypedValueParser<Value = FindingKind> {
    PossibleValuesParser::new(FindingKind::ALL.map(FindingKind::name))
        .try_map(|name| FindingKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such kind"))
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let review = review(&super::workspace::open(start)?, &args.revision)?;
    let filter = |text: &str| output::filtered(text).into_owned();
    match if args.json { Format::Json } else { args.format } {
        Format::Text => output::print(|out| print(out, &review, args.all)),
        Format::Markdown => output::print(|out| write_markdown(out, &review, &filter)),
        Format::Github => output::print(|out| write_annotations(out, &review, &filter)),
        Format::Json => output::result(&review, true, |_, _| Ok(())),
        Format::Sarif => output::result(&sarif(&review)?, true, |_, _| Ok(())),
    }?;
    let fails = review.findings.iter().any(|finding| args.fail_on.contains(&finding.kind));
    Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(out: &mut dyn Write, review: &Review, all: bool) -> std::io::Result<()> {
    let [most_findings, most_prompts, most_sessions] = if all { [usize::MAX; 3] } else { ROWS };
    writeln!(out, "{}", review.headline())?;

    let contributions = review.contributions();
    let mut table =
        Table::new([("BY", Align::Left), ("LINES", Align::Right), ("PROMPT OR SUBJECT", Align::Left)]);
    for part in contributions.iter().take(most_prompts) {
        table.row([clipped(&part.who, 30), part.lines.to_string(), clipped(&part.reason, 80)]);
        table.note(&clipped(&part.places.join(", "), if all { usize::MAX } else { 90 }));
    }
    section(out, &table, contributions.len(), most_prompts)?;

    let headings =
        [("SESSION", Align::Left), ("AGENT", Align::Left), ("LINES", Align::Right), ("TOKENS", Align::Left)];
    let mut table = Table::new(headings);
    for session in review.sessions.iter().take(most_sessions) {
        table.row([
            session.id.0.clone(),
            session.agent.clone(),
            session.lines.to_string(),
            session.tokens_in_words(),
        ]);
    }
    section(out, &table, review.sessions.len(), most_sessions)?;

    let mut table = Table::new([("FINDING", Align::Left), ("WHERE", Align::Left), ("WHAT", Align::Left)]);
    for finding in review.findings.iter().take(most_findings) {
        table.row([finding.kind.to_string(), finding.place(), clipped(&finding.message, 120)]);
    }
    section(out, &table, review.findings.len(), most_findings)?;
    writeln!(out, "\n{}.", count(review.findings.len(), "finding"))
}

fn section<const N: usize>(
    out: &mut dyn Write,
    table: &Table<N>,
    rows: usize,
    shown: usize,
) -> std::io::Result<()> {
    if rows > 0 {
        writeln!(out)?;
        table.write(out)?;
    }
    if rows > shown {
        writeln!(out, "and {} more; --all lists them", rows - shown)?;
    }
    Ok(())
}
