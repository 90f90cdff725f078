use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::filters::Filters;
use super::output;
use crate::app::reports::{self, Format};
use crate::model::hinted;
use crate::report::Counts;
use crate::report::json::Detail;

/// Write read coverage as LCOV, JSON, gcov, Markdown or CSV.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The format to write.
    #[arg(long, value_enum, default_value = "lcov")]
    format: FormatName,
    /// Whether a line's count is how often it was read, or at most 1.
    #[arg(long, value_enum, default_value = "full")]
    counts: CountsName,
    /// Add each function to the LCOV file. It counts as read once all its lines are.
    #[arg(long)]
    functions: bool,
    /// The file, relative to the project's root, or `-` for standard output [default: agentcov.info,
    /// agentcov.md, agentcov.csv or .agentcov/coverage.json].
    #[arg(long, value_name = "FILE", value_parser = output::destination())]
    out: Option<PathBuf>,
    /// The folder for gcov's files [default: coverage-gcov].
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum FormatName {
    Json,
    Lcov,
    Gcov,
    Markdown,
    Csv,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum CountsName {
    /// How often each line was read.
    Full,
    /// 1 for a line that was read at all.
    Binary,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let counts = match args.counts {
        CountsName::Full => Counts::Full,
        CountsName::Binary => Counts::Binary,
    };
    let (format, out) = match (args.format, args.out, args.out_dir) {
        (FormatName::Lcov, file, None) if args.functions => (Format::LcovWithFunctions(counts), file),
        (FormatName::Json | FormatName::Gcov, ..) if args.functions => {
            return Err(hinted(
                "--functions is for --format lcov",
                "`unread --by function --json` lists functions too",
            ));
        }
        (FormatName::Markdown, file, None) => (Format::Markdown, file),
        (FormatName::Csv, file, None) => (Format::Csv, file),
        (FormatName::Gcov, None, folder) => (Format::Gcov(counts), folder),
        (FormatName::Lcov, file, None) => (Format::Lcov(counts), file),
        (FormatName::Json, file, None) => (Format::Json(Detail::Complete), file),
        (FormatName::Gcov, ..) => {
            return Err(hinted("gcov writes a folder, and --out names a file", "use --out-dir"));
        }
        _ => return Err(hinted("--out-dir is only for --format gcov", "use --out")),
    };
    let path = reports::write(
        &super::workspace::open_for_coverage(start)?,
        &args.filters.query(start),
        format,
        out.as_deref(),
    )?;
    output::written_to(&path)
}
