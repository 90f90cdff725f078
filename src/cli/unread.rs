use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::filters::Filters;
use super::output::{self, one_line, ranges};
use crate::app::breakdown::Unit;
use crate::app::coverage::{unread, unread_by};

/// List the lines that no agent read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// At most this many rows.
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// List folders, files or functions, with the most unread first.
    #[arg(long, value_name = "UNIT", value_parser = super::breakdown::unit())]
    by: Option<Unit>,
    /// Print the result as JSON, with every range.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let (workspace, query) = (super::workspace::open_for_coverage(start)?, args.filters.query(start));
    if let Some(unit) = args.by {
        let unread = unread_by(&workspace, &query, unit, args.limit)?;
        return output::result(&unread, args.json, |out, unread| super::breakdown::write(out, &unread.rows));
    }
    let unread = unread(&workspace, &query, args.limit)?;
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
