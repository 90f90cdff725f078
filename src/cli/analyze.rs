//! `analyze`: tables from many transcripts.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressBar;

use super::output::{self, count};
use crate::app::analyze::{Format, Request, Shard, analyze};

/// Turn many transcripts into tables of runs, steps, reads and edits.
///
/// It needs no checkout and no store, so the lines read are never compared with the files.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Transcripts, or folders of them.
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The folder for the tables.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The tables' file format.
    #[arg(long, value_enum, default_value = "parquet")]
    format: FormatName,
    /// Reference patches: one patch, a folder of TASK.patch files, or JSON Lines with `instance_id` and `patch`.
    #[arg(long, value_name = "FILE_OR_DIR")]
    gold: Option<PathBuf>,
    /// Read only this share of the files. Shards may be counted from 0 or from 1.
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum FormatName {
    Parquet,
    Csv,
}

pub fn run(Args { paths, out, format, gold, shard }: Args) -> Result<ExitCode> {
    let format = match format {
        FormatName::Parquet => Format::Parquet,
        FormatName::Csv => Format::Csv,
    };
    let (request, bar) = (Request { paths, out, format, gold, shard }, ProgressBar::no_length());
    let analyzed = analyze(&request, |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    let analyzed = analyzed?;
    if analyzed.failures > 0 {
        let failures = count(analyzed.failures, "file");
        output::warn(&format!("{failures} could not be read: see the `error` column of `runs`"));
    }
    if request.gold.is_some() && analyzed.with_gold < analyzed.runs {
        output::warn(&format!("no reference patch for {}", count(analyzed.runs - analyzed.with_gold, "run")));
    }
    if analyzed.with_gold > 0 && analyzed.meeting_gold == 0 {
        output::warn("no run read or edited a file of its reference patch: check the paths in the patches");
    }
    output::print(|out| writeln!(out, "Wrote {} to {}", count(analyzed.runs, "run"), request.out.display()))
}
