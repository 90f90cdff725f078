use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::filters::Filters;
use super::output::{self, one_line, ranges};
use crate::app::coverage::unread;

/// List the lines that no agent read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// At most this many files.
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print the result as JSON, with every range.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let unread =
        unread(&super::workspace::open_for_coverage(start)?, &args.filters.query(start), args.limit)?;
    output::result(&unread, args.json, |out, unread| {
        if unread.files.is_empty() && unread.more_files == 0 {
            return writeln!(out, "No unread tracked lines.");
        }
        unread.files.iter().try_for_each(|file| {
            let (path, lines) = (one_line(file.path.as_str()), ranges(&file.unread_ranges));
            writeln!(
                out,
                "{path}: {}/{} unread ({:?}% read) [{lines}]",
                file.unread_lines, file.line_count, file.read_percent
            )
        })
    })
}
