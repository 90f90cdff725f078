//! `agentcov fork` and `agentcov revert`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, count, one_line};
use crate::app::rewind::{self, Options, RewindKind, Rewound};
use crate::diagnose::ChangeKind;

/// Longer lists and patches are cut, except on a dry run, which is there to show them.
const MOST_LINES: usize = 40;

/// Restore the files to how they were after a step, and write a prompt for the next agent.
///
/// Every file is saved before it is replaced, and `--undo` brings it back. Ignored files, other
/// sessions' edits and git's own files are left alone.
#[derive(Debug, clap::Args)]
pub struct ForkArgs {
    /// A step's number.
    #[arg(required_unless_present = "undo", conflicts_with = "undo")]
    step: Option<u32>,
    /// Advice for the next agent, added to AGENT_FORK_PROMPT.md.
    #[arg(long, value_name = "TEXT", conflicts_with = "undo", allow_hyphen_values = true)]
    hint: Option<String>,
    /// Write the step's files to this new folder, and leave the project alone.
    #[arg(long, value_name = "DIR", conflicts_with = "undo")]
    into: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

/// Undo the lines that the last search blamed, or a whole step, and keep later work.
///
/// With no step, it applies the patch that `find` showed. It refuses if the test was not seen to pass
/// with that patch, if the patch removes other work, or if the files have changed since the search.
#[derive(Debug, clap::Args)]
pub struct RevertArgs {
    /// The step to undo. Without it, only the blamed lines are undone.
    #[arg(conflicts_with = "undo")]
    step: Option<u32>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Debug, clap::Args)]
struct Shared {
    /// Only show what would change.
    #[arg(long)]
    dry_run: bool,
    /// Undo the last use of this command, and keep later work.
    #[arg(long)]
    undo: bool,
    /// Continue despite a refusal or an unknown snapshot. With `fork` or `--undo`, also overwrite conflicting
    /// files.
    #[arg(long)]
    force: bool,
    /// The session. Defaults to the latest one that changed files.
    #[arg(long, value_name = "ID", conflicts_with = "undo")]
    session: Option<String>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

impl Shared {
    fn options(&self) -> Options {
        Options {
            session: self.session.clone(),
            dry_run: self.dry_run,
            force: self.force,
            ..Options::default()
        }
    }
}

pub fn fork(start: &Path, ForkArgs { step, hint, into, shared }: ForkArgs) -> Result<ExitCode> {
    let workspace = &mut super::workspace::open(start)?;
    let rewound = match step {
        Some(step) => rewind::fork(workspace, step, hint.as_deref(), into.as_deref(), &shared.options())?,
        None => rewind::undo(workspace, RewindKind::Fork, &shared.options())?,
    };
    show(&rewound, &shared, into.is_none())
}

pub fn revert(start: &Path, RevertArgs { step, shared }: RevertArgs) -> Result<ExitCode> {
    let workspace = &mut super::workspace::open(start)?;
    let rewound = if shared.undo {
        rewind::undo(workspace, RewindKind::Revert, &shared.options())?
    } else {
        rewind::revert(workspace, step, &shared.options())?
    };
    show(&rewound, &shared, true)
}

fn show(rewound: &Rewound, args: &Shared, in_project: bool) -> Result<ExitCode> {
    rewound.warnings.iter().for_each(|warning| output::warn(warning));
    output::result(rewound, args.json, |out, rewound| {
        if !rewound.conflicts.is_empty() {
            write_conflicts(out, rewound, args)
        } else if !rewound.refusals.is_empty() {
            write_refusals(out, rewound)
        } else {
            write_changes(out, rewound, args, in_project)
        }
    })?;
    Ok(if rewound.is_blocked() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn write_refusals(out: &mut dyn Write, rewound: &Rewound) -> std::io::Result<()> {
    writeln!(out, "Nothing was changed, since the {} is not safe:", rewound.label)?;
    for refusal in &rewound.refusals {
        writeln!(out, "  {}", one_line(&refusal.message))?;
    }
    writeln!(out, "\n{}", output::escaped(&rewound.patch))?;
    for refusal in &rewound.refusals {
        writeln!(out, "{}", refusal.advice)?;
    }
    writeln!(out, "To apply this patch anyway, add --force. `agentcov revert --undo` undoes it.")
}

fn write_conflicts(out: &mut dyn Write, rewound: &Rewound, args: &Shared) -> std::io::Result<()> {
    writeln!(out, "Nothing was changed, since the {} conflicts with other work:", rewound.label)?;
    for conflict in &rewound.conflicts {
        writeln!(out, "  {}", one_line(&conflict.message))?;
    }
    let advice = match (rewound.verb, args.undo) {
        (_, true) if args.force => "Move what is in the way, and run this again.",
        (_, true) => "With --force, those edits are saved and then overwritten.",
        (RewindKind::Fork, _) => {
            "With --force, those edits are saved and then overwritten. --into DIR leaves the project alone."
        }
        (RewindKind::Revert, _) => {
            "`agentcov diff STEP` shows the change, so you can undo it by hand. `agentcov fork` restores \
             all the files."
        }
    };
    writeln!(out, "{advice}")
}

fn write_changes(
    out: &mut dyn Write,
    rewound: &Rewound,
    args: &Shared,
    in_project: bool,
) -> std::io::Result<()> {
    if !args.dry_run
        && let Some(prompt) = &rewound.prompt
    {
        writeln!(out, "{}\n---", output::escaped(prompt))?;
    }
    let (label, files) = (&rewound.label, count(rewound.files.len(), "file"));
    let tense = if args.dry_run { "would change" } else { "changed" };
    match (in_project, rewound.files.is_empty()) {
        (false, _) if args.dry_run => {
            writeln!(out, "The {label} would write {files} to {}.", rewound.folder.display())?
        }
        (false, _) => writeln!(out, "The {label} wrote {files} to {}.", rewound.folder.display())?,
        (true, true) => writeln!(out, "The {label} has no file to change.")?,
        (true, false) => writeln!(out, "The {label} {tense} {files}:")?,
    }
    let most = if args.dry_run { usize::MAX } else { MOST_LINES };
    let mut list = |lines: Vec<String>| {
        lines.iter().take(most).try_for_each(|line| writeln!(out, "  {}", one_line(line)))?;
        if lines.len() > most { writeln!(out, "  … and {} more", lines.len() - most) } else { Ok(()) }
    };
    let word = |change| match change {
        ChangeKind::Add => "add   ",
        ChangeKind::Modify => "modify",
        ChangeKind::Delete => "delete",
    };
    let shown = if in_project { rewound.files.iter() } else { [].iter() };
    list(shown.map(|file| format!("{}  {}", word(file.change), file.path)).collect())?;
    list(rewound.left_alone.iter().map(|file| format!("leave   {}", file.message)).collect())?;
    if !rewound.patch.is_empty() && rewound.patch.lines().count() <= most {
        writeln!(out, "\n{}", output::escaped(&rewound.patch))?;
    }
    if rewound.applied
        && let Some(advice) = &rewound.advice
    {
        writeln!(out, "Next, {}.", one_line(advice))?;
    }
    if let Some(file) = &rewound.prompt_file {
        writeln!(out, "Give the next agent {}", file.display())?;
    }
    if let (Some(resume), Some(_)) = (&rewound.resume, &rewound.prompt_file) {
        writeln!(
            out,
            "Or resume the conversation: {}\n  {}",
            output::one_line(&resume.command),
            resume.advice
        )?;
    }
    if rewound.applied && in_project && !args.undo {
        writeln!(out, "To undo this: agentcov {} --undo", rewound.verb)?;
    }
    Ok(())
}
