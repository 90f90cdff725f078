use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::output::{self, count, one_line};
use crate::app::gc::{self, Options};
use crate::runner::Pool;

/// Drop old sessions and idle sandboxes, and repack the store.
///
/// If the store is over its budget, old versions of large files are dropped, but every read and prompt is
/// kept. The latest session, those of the last day and imported ones are always kept. Undo points, and
/// sessions with a snapshot or a rewind, are dropped only with --keep-days or --max-bytes.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only show what would be dropped.
    #[arg(long)]
    dry_run: bool,
    /// Drop sessions that are older than this. Defaults to the `keep_days` setting, or 90.
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<u32>,
    /// Drop the oldest sessions until the store fits in this size.
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<u64>,
    /// Keep every session, and only repair and repack.
    #[arg(long, conflicts_with_all = ["keep_days", "max_bytes"])]
    keep_sessions: bool,
    /// The folder that was given to searches with --sandbox-dir.
    #[arg(long, value_name = "DIR")]
    sandbox_dir: Option<PathBuf>,
    /// Discard damaged objects.
    #[arg(long)]
    force: bool,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let Args { dry_run, keep_days, max_bytes, keep_sessions, sandbox_dir, force, json } = args;
    let pool = Some(Pool::new(sandbox_dir.as_deref())?);
    let collected = gc::gc(start, &Options { dry_run, keep_days, max_bytes, keep_sessions, force, pool })?;
    collected.warnings.iter().for_each(|warning| output::warn(warning));
    output::result(&collected, json, |out, collected| {
        let (dropped, went) = if dry_run { ("Would drop", "would go") } else { ("Dropped", "went") };
        for session in &collected.sessions {
            let (id, steps) = (one_line(&session.id.0), count(session.steps, "step"));
            writeln!(
                out,
                "{dropped} session {id} ({}, {steps}, last at {})",
                session.agent, session.updated_at
            )?;
        }
        if collected.contents.files > 0 {
            writeln!(out, "{dropped} {}", collected.contents)?;
        }
        for label in &collected.undo_points {
            writeln!(out, "{dropped} the undo point for the {label}")?;
        }
        for sandbox in &collected.sandboxes {
            writeln!(out, "{dropped} sandbox {} ({})", sandbox.folder.display(), HumanBytes(sandbox.bytes))?;
        }
        let [before, after] = [collected.bytes_before, collected.bytes_after].map(HumanBytes);
        writeln!(out, "The store {went} from {before} to {}{after}.", if dry_run { "about " } else { "" })
    })
}
