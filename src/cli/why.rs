use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::filters::{Calls, absolute};
use super::output::{self, clipped, count, one_line, ranges};
use crate::app::why::{Touch, why};
use crate::model::{AccessKind, Confidence, LineRange};

/// Show which steps read and wrote a file or a line, with their commands and prompts.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file, with a line (a.py:12) or a range (a.py:12-20) if you like.
    #[arg(value_name = "FILE[:LINE]")]
    place: String,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    calls: Calls,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let with_lines = split(&args.place).filter(|_| !start.join(&args.place).exists());
    let (file, lines) = with_lines.map_or((args.place.as_str(), None), |(file, lines)| (file, Some(lines)));
    let why =
        why(&super::open_for_coverage(start)?, &args.calls.query(start, &[]), &absolute(start, file), lines)?;
    output::result(&why, args.json, |out, why| {
        write!(
            out,
            "{}{}: ",
            one_line(why.path.as_str()),
            lines.map_or(String::new(), |lines| format!(":{lines}"))
        )?;
        match (why.lines.count(), why.unread.count()) {
            (1, unread) => writeln!(out, "{}", if unread == 0 { "read" } else { "not read" })?,
            (all, 0) => writeln!(out, "all {all} lines read")?,
            (all, unread) => writeln!(
                out,
                "{} of {} read; unread [{}]",
                all - unread,
                count(all, "line"),
                ranges(&why.unread)
            )?,
        }
        why.events.iter().try_for_each(|touch| describe(out, touch))
    })
}

fn split(place: &str) -> Option<(&str, LineRange)> {
    let (file, lines) = place.rsplit_once(':')?;
    let (start, end) = lines.split_once('-').unwrap_or((lines, lines));
    Some((file, LineRange { start: start.parse().ok()?, end: end.parse().ok()? }))
}

fn describe(out: &mut dyn Write, touch: &Touch) -> std::io::Result<()> {
    let lines = if touch.lines.is_empty() {
        "lines that have changed since".into()
    } else {
        format!("[{}]", ranges(&touch.lines))
    };
    let what = match touch.kind {
        Some(AccessKind::Read) => format!("read {lines}"),
        Some(AccessKind::SearchHit) => format!("search hit {lines}"),
        Some(AccessKind::SearchContext) => format!("search context {lines}"),
        Some(AccessKind::Written) => format!("wrote {lines}"),
        None => format!("unknown: {}", one_line(touch.reason.as_deref().unwrap_or_default())),
    };
    let doubt = if touch.kind.is_some() && touch.confidence < Confidence::Exact { " (inferred)" } else { "" };
    let who = [
        Some(touch.agent.clone()),
        touch.session.as_ref().map(|session| format!("session {session}")),
        touch.step.map(|step| format!("step {step}")),
        touch.subagent.as_ref().map(|subagent| format!("subagent {subagent}")),
        touch.at.is_known().then(|| format!("{:.16} UTC", touch.at.to_string().replace('T', " "))),
    ];
    writeln!(
        out,
        "\n{what}{doubt}\n  by       {}",
        one_line(&who.into_iter().flatten().collect::<Vec<_>>().join(", "))
    )?;
    touch.command.iter().try_for_each(|command| writeln!(out, "  command  {}", clipped(command, 160)))?;
    let labels = ["prompt"].into_iter().chain(std::iter::repeat("task"));
    labels
        .zip(&touch.task_path)
        .try_for_each(|(label, text)| writeln!(out, "  {label:8} {}", clipped(text, 160)))
}
