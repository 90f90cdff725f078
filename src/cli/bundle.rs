use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::output::{self, clipped, count, one_line};
use crate::app::bundle::{self, ExportOptions, Exported, Imported};
use crate::bundle::format::LeftOut;
use crate::model::Source;

const MOST_LISTED: usize = 20;

/// Share a session and its files as one bundle, or import one.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Write a session's steps, files, reads and searches to a .bisect.zip.
    ///
    /// Secrets are redacted from prompts, commands and test output. Files that look like secrets are
    /// left out, and listed.
    Export {
        /// The file to write, or a folder for it. Defaults to SESSION.bisect.zip in the project.
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
        /// The session. Defaults to the latest one that changed files.
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// Include a file, folder or glob even if it looks like a secret.
        #[arg(long, value_name = "PATH")]
        include: Vec<PathBuf>,
        /// Leave out a file, folder or glob.
        #[arg(long, value_name = "PATH")]
        exclude: Vec<PathBuf>,
        /// Print the result as JSON.
        #[arg(long)]
        json: bool,
    },
    /// Import a bundle, to inspect and search it. It runs nothing, and overwrites no file.
    Import {
        /// A .bisect.zip, or the folder that it was unpacked to.
        #[arg(value_name = "PKG")]
        file: PathBuf,
        /// The project to import into. Defaults to this one. A new or empty folder also gets the session's
        /// last files.
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
        /// Print the result as JSON.
        #[arg(long)]
        json: bool,
    },
    /// Remove an imported session. `gc` never does this.
    Remove {
        /// The session's id, or a unique prefix.
        #[arg(value_name = "ID")]
        session: String,
    },
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    match args.command {
        Command::Export { output, session, include, exclude, json } => {
            let here = start.canonicalize().unwrap_or_default();
            let [include, exclude] = [include, exclude].map(|paths| {
                paths.iter().map(|path| here.join(path).to_string_lossy().into_owned()).collect()
            });
            let options = ExportOptions { session, output, include, exclude };
            output::result(
                &bundle::export(&mut super::workspace::open(start)?, &options)?,
                json,
                write_exported,
            )
        }
        Command::Import { file, folder, json } => {
            output::result(&bundle::import(&file, folder.as_deref().unwrap_or(start))?, json, write_imported)
        }
        Command::Remove { session } => {
            let removed = bundle::remove(&mut super::workspace::open(start)?, &session)?;
            output::print(|out| {
                writeln!(out, "Removed session {}. `agentcov gc` frees its disk space.", removed.id)
            })
        }
    }
}

fn write_exported(out: &mut dyn Write, exported: &Exported) -> std::io::Result<()> {
    let Exported { file, bytes, session, searches, left_out, .. } = exported;
    let (id, steps) = (one_line(&session.id.0), count(session.steps, "step"));
    writeln!(out, "Wrote {} ({})", file.display(), HumanBytes(*bytes))?;
    writeln!(
        out,
        "It holds session {id}: {steps}, {}, and the project's files.",
        count(searches, "search result")
    )?;
    write_left_out(out, left_out)
}

fn write_imported(out: &mut dyn Write, imported: &Imported) -> std::io::Result<()> {
    let Imported { root, session, is_new, files_written, left_out, last_search, .. } = imported;
    let (id, root) = (one_line(&session.id.0), root.to_string_lossy());
    if !is_new {
        return writeln!(out, "Session {id} is already in {root}, so nothing was added.");
    }
    writeln!(out, "Imported session {id} ({}, {}) into {root}", session.agent, count(session.steps, "step"))?;
    let (mut commands, mut named) = (Vec::new(), String::new());
    if session.source == Source::ImportedForeign {
        writeln!(out, "Your files are unchanged, and the session is kept apart from your own.")?;
        named = format!(" --session {}", shell_words::quote(&id));
    } else {
        writeln!(out, "Wrote the last snapshot: {}.", count(files_written, "file"))?;
        commands.push(format!("cd {}", shell_words::quote(&root)));
    }
    write_left_out(out, left_out)?;
    if let Some(search) = last_search {
        let blamed = search.culprit.map_or(String::new(), |step| format!(", step {step}"));
        writeln!(
            out,
            "The sender's last search: {}{blamed}, with: {}",
            search.classification,
            clipped(&search.command, 200)
        )?;
    }
    commands.extend([format!("agentcov steps{named}"), format!("agentcov find{named} \"TEST COMMAND\"")]);
    writeln!(out, "\nNext (`find` runs the bundle's code, so read it first if you do not trust it):")?;
    commands.iter().try_for_each(|command| writeln!(out, "  {command}"))
}

fn write_left_out(out: &mut dyn Write, files: &[LeftOut]) -> std::io::Result<()> {
    for LeftOut { path, reason } in files.iter().take(MOST_LISTED) {
        writeln!(out, "Left out: {} {}", clipped(path, 200), clipped(reason, 100))?;
    }
    match files.len().saturating_sub(MOST_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "Left out: {more} more, which --json lists"),
    }
}
