//! `why`: who wrote some lines and who read them, on one screen.

use std::cmp::Reverse;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::blame::file_and_lines;
use super::filters::Calls;
use super::output::{self, clipped, count, one_line, ranges};
use crate::app::why::{Access, Why, why};
use crate::history::{OriginKind, Provenance};
use crate::model::{AccessKind, Confidence, LineRange, LineSet, Step, Timestamp};

/// The lines of output that origins may take, and that origins and reads may take together.
const ORIGIN_ROWS: usize = 14;
const ALL_ROWS: usize = 26;
const TEXT_WIDTH: usize = 160;

/// Show who wrote a file or a line and which steps read it, with their commands and prompts.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file, optionally with a line (a.py:12) or a range (a.py:12-20).
    #[arg(value_name = "FILE[:LINE]")]
    place: String,
    /// List every origin and read. By default, the output is cut to fit one screen.
    #[arg(long)]
    all: bool,
    /// Print the complete result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    calls: Calls,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let (file, lines) = file_and_lines(start, &args.place);
    let why = why(&super::workspace::open_for_coverage(start)?, &args.calls.query(start, &[]), &file, lines)?;
    output::result(&why, args.json, |out, why| print(out, why, lines, args.all))
}

/// A heading, and labelled rows under it.
struct Paragraph {
    heading: String,
    rows: Vec<(&'static str, String)>,
}

fn print(out: &mut dyn Write, why: &Why, lines: Option<LineRange>, all: bool) -> std::io::Result<()> {
    let place = lines.map_or(String::new(), |lines| format!(":{lines}"));
    write!(out, "{}{place}: ", one_line(why.path.as_str()))?;
    match (why.lines.count(), why.unread.count()) {
        (1, 0) => writeln!(out, "read")?,
        (1, _) => writeln!(out, "not read")?,
        (all, 0) => writeln!(out, "all {all} lines read")?,
        (all, unread) => writeln!(
            out,
            "{} of {} read; unread [{}]",
            all - unread,
            count(all, "line"),
            ranges(&why.unread)
        )?,
    }
    let mut reads: Vec<_> =
        why.events.iter().filter(|event| event.kind != Some(AccessKind::Written)).collect();
    reads.reverse();
    reads.sort_by_key(|event| event.lines.is_empty());
    let reads: Vec<_> = reads.into_iter().map(describe_access).collect();

    let (mut rows, mut left_out) = (0, Vec::new());
    for (paragraphs, room, noun) in [(origins(why), ORIGIN_ROWS, "origin"), (reads, ALL_ROWS, "read")] {
        for (index, Paragraph { heading, rows: details }) in paragraphs.iter().enumerate() {
            if !all && index > 0 && rows + 2 + details.len() > room {
                left_out.push(count(paragraphs.len() - index, &format!("more {noun}")));
                break;
            }
            rows += 2 + details.len();
            writeln!(out, "\n{heading}")?;
            details
                .iter()
                .try_for_each(|(label, text)| writeln!(out, "  {label:8} {}", clipped(text, TEXT_WIDTH)))?;
        }
    }
    if !left_out.is_empty() {
        writeln!(out, "\n{}: add --all, or name a line.", left_out.join(" and "))?;
    }
    Ok(())
}

/// Steps first, and those with the most lines first.
fn origins(why: &Why) -> Vec<Paragraph> {
    let mut groups: Vec<(&Arc<Provenance>, LineSet)> = Vec::new();
    for range in &why.origins {
        match groups.iter_mut().find(|(provenance, _)| Arc::ptr_eq(provenance, &range.provenance)) {
            Some((_, lines)) => lines.add(range.start, range.end),
            None => groups.push((&range.provenance, LineSet::span(range.start, range.end))),
        }
    }
    groups.sort_by_key(|(provenance, lines)| (provenance.author().is_none(), Reverse(lines.count())));
    groups.into_iter().filter_map(|(provenance, lines)| describe_origin(why, provenance, lines)).collect()
}

/// `None` for a step that the filters leave out.
fn describe_origin(why: &Why, provenance: &Provenance, lines: LineSet) -> Option<Paragraph> {
    let (origin, list) = (&provenance.origin, ranges(&lines));
    let name = |step: &Step| format!("session {}, step {}: {}", step.session, step.number, step.summary);
    let (heading, mut rows) = match (provenance.author(), &origin.commit) {
        (Some(step), _) => {
            let event = why.events.iter().find(|event| {
                event.kind == Some(AccessKind::Written)
                    && (event.session.as_ref(), event.step) == (Some(&step.session), Some(step.number))
            });
            (format!("wrote [{list}]"), describe_access(event?).rows)
        }
        (_, Some(commit)) if origin.kind == OriginKind::Commit => {
            let by = format!("{}, commit {:.8}, {}", commit.author, commit.id, minute(commit.at));
            let doubt = if origin.exact { "" } else { " (or earlier: the clone is shallow)" };
            (format!("committed [{list}]{doubt}"), vec![("by", by), ("subject", commit.subject.clone())])
        }
        _ if origin.kind == OriginKind::Outside => {
            let seen =
                |step: &Step| format!("session {}, step {}, {}", step.session, step.number, minute(step.at));
            let rows = origin.step.iter().map(|step| ("seen", seen(step)));
            (format!("outside [{list}]: no recorded call wrote it"), rows.collect())
        }
        _ => {
            let perhaps = origin.candidates.iter().rev().take(3).map(name).chain(["a person".into()]);
            let commit = origin
                .commit
                .iter()
                .map(|it| ("commit", format!("{:.8}, {}: {}", it.id, it.author, it.subject)));
            (format!("author unknown [{list}]"), perhaps.map(|who| ("perhaps", who)).chain(commit).collect())
        }
    };
    rows.extend(provenance.earlier_prompt.iter().map(|prompt| ("earlier", prompt.clone())));
    rows.extend(provenance.arrived_by.iter().map(|step| ("arrived", name(step))));
    Some(Paragraph { heading, rows })
}

fn describe_access(event: &Access) -> Paragraph {
    let lines = if event.lines.is_empty() {
        "lines that have changed since".into()
    } else {
        format!("[{}]", ranges(&event.lines))
    };
    let what = match event.kind {
        Some(AccessKind::Read) => format!("read {lines}"),
        Some(AccessKind::SearchHit) => format!("search hit {lines}"),
        Some(AccessKind::SearchContext) => format!("search context {lines}"),
        Some(AccessKind::Written) => format!("wrote {lines}"),
        None => format!("unknown: {}", one_line(event.reason.as_deref().unwrap_or_default())),
    };
    let doubt = if event.kind.is_some() && event.confidence < Confidence::Exact { " (inferred)" } else { "" };
    let who = [
        Some(event.agent.clone()),
        event.session.as_ref().map(|session| format!("session {session}")),
        event.step.map(|step| format!("step {step}")),
        event.subagent.as_ref().map(|subagent| format!("subagent {subagent}")),
        event.at.is_known().then(|| minute(event.at)),
    ];
    let mut rows = vec![("by", who.into_iter().flatten().collect::<Vec<_>>().join(", "))];
    rows.extend(event.command.iter().map(|command| ("command", command.clone())));
    let labels = ["prompt"].into_iter().chain(std::iter::repeat("task"));
    rows.extend(labels.zip(event.task_path.iter().cloned()));
    Paragraph { heading: format!("{what}{doubt}"), rows }
}

fn minute(time: Timestamp) -> String {
    format!("{:.16} UTC", time.to_the_second())
}
