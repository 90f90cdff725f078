use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressBar;

use super::output::{self, count, one_line};
use crate::app::backfill::{Selection, backfill};

/// Import past sessions from the agents' own transcripts.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this agent's transcripts.
    #[arg(long, value_name = "NAME", default_value = "auto")]
    agent: String,
    /// A session's id, or a unique prefix.
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session_id: Option<String>,
    /// Transcripts, or folders of them.
    #[arg(long = "path", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// Every session of this project (the default).
    #[arg(long, conflicts_with = "session_id")]
    all: bool,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let agent = Some(args.agent).filter(|agent| agent != "auto");
    let bar = ProgressBar::no_length();
    let done = backfill(
        start,
        &Selection { agent, paths: args.paths, session_id: args.session_id },
        |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        },
    );
    bar.finish_and_clear();
    let (workspace, backfilled) = done?;
    super::workspace::warn_of_problems(&workspace);
    backfilled.failures.iter().chain(&backfilled.not_understood).for_each(|failure| output::warn(failure));
    output::result(&backfilled, args.json, |out, backfilled| {
        let calls: usize = backfilled.sessions.iter().map(|session| session.new_calls).sum();
        if calls > 0 {
            writeln!(out, "imported {calls} event(s) into {} ({calls})", workspace.worktree.root.display())?;
        }
        for imported in &backfilled.sessions {
            let news = if imported.new_calls == 0 {
                "no new tool calls".into()
            } else {
                count(imported.new_calls, "new tool call")
            };
            writeln!(out, "{} session {}: {news}", imported.agent, one_line(&imported.session.0))?;
            if imported.reads.matched < imported.reads.checked {
                let (matched, checked) = (imported.reads.matched, count(imported.reads.checked, "read"));
                writeln!(
                    out,
                    "  the rebuilt files matched {matched} of {checked}, and were repaired where they did not"
                )?;
            }
            if imported.renumbered_by > 0 {
                writeln!(
                    out,
                    "  earlier work was added, so step numbers went up by {}",
                    imported.renumbered_by
                )?;
            }
            if imported.with_invalid_text > 0 {
                writeln!(out, "  replaced invalid text in {}", count(imported.with_invalid_text, "record"))?;
            }
            for (reason, records) in &imported.skipped {
                writeln!(out, "  skipped {}: {}", count(records, "record"), one_line(reason))?;
            }
        }
        if backfilled.other_projects > 0 {
            let sessions = count(backfilled.other_projects, "session");
            writeln!(
                out,
                "left out {sessions} of other projects; name a file with --path to import it anyway"
            )?;
        }
        let caveats: BTreeSet<_> =
            backfilled.sessions.iter().filter_map(|session| session.caveat.as_ref()).collect();
        caveats.into_iter().try_for_each(|caveat| writeln!(out, "note: {caveat}"))
    })?;
    // Freeing every object that was captured takes longer than exiting does.
    std::mem::forget(workspace.snapshots);
    Ok(if backfilled.failures.is_empty() { ExitCode::SUCCESS } else { super::exit::ERROR.into() })
}
