use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::output::{self, count, one_line};
use crate::app::gc::{self, Options};
use crate::runner::Pool;

/// Drop old sessions and idle sandboxes, and repack the store.
///
/// Over its budget, the store first loses old versions of large files, which keeps every read and
/// prompt. The latest session, those of the last day and imported ones are always kept. Undo points, and
/// sessions with a snapshot or a rewind, go only when --keep-days or --max-bytes is given.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show what would go, and drop nothing.
    #[arg(long)]
    dry_run: bool,
    /// Drop what is older than this; by default `keep_days`, or 90.
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<u32>,
    /// Drop the oldest sessions until the store fits in this size.
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<u64>,
    /// Drop no session: only repair and repack.
    #[arg(long, conflicts_with_all = ["keep_days", "max_bytes"])]
    keep_sessions: bool,
    /// Where searches were told to keep their sandboxes.
    #[arg(long, value_name = "DIR")]
    sandbox_dir: Option<PathBuf>,
    /// Give up objects that are damaged.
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
            writeln!(out, "{dropped} the way back from the {label}")?;
        }
        for sandbox in &collected.sandboxes {
            writeln!(out, "{dropped} sandbox {} ({})", sandbox.folder.display(), HumanBytes(sandbox.bytes))?;
        }
        let [before, after] = [collected.bytes_before, collected.bytes_after].map(HumanBytes);
        writeln!(out, "The store {went} from {before} to {}{after}.", if dry_run { "about " } else { "" })
    })
}
