use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::filters::Filters;
use super::output;
use crate::app::reports::{self, Format, PageExtras};

/// Write read coverage as one web page that works offline.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file ending in .html, a folder that gets an index.html, or `-` for standard output
    /// [default: agentcov-html].
    #[arg(long, value_name = "PATH", value_parser = output::destination())]
    out: Option<PathBuf>,
    /// List the functions of each file, and how much of each was read. Every file is parsed for this.
    #[arg(long)]
    functions: bool,
    /// Show who wrote each line. This takes as long as running `blame` on every file.
    #[arg(long)]
    origins: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let path = reports::write(
        &super::workspace::open_for_coverage(start)?,
        &args.filters.query(start),
        Format::Html(PageExtras { functions: args.functions, origins: args.origins }),
        args.out.as_deref(),
    )?;
    output::written_to(&path)
}
