//! `blame`: a file, with the origin of each line beside it.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::filters::absolute;
use super::output::{self, clipped, one_line};
use crate::app::blame::{Blame, blame};
use crate::history::{OriginKind, Provenance};
use crate::model::text::width;
use crate::model::{LineRange, SessionId, Step, Timestamp, split_lines, without_ending};
use crate::secrets::is_secret_file;

/// The width of the column of prompts and commit subjects.
const REASON_WIDTH: usize = 36;
/// A session's id is cut to this length, or to the least that tells it from the others.
const SHORT_ID: usize = 8;

/// Show who wrote each line of a file: the step and its prompt, or the commit.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file, optionally with a line (a.py:12) or a range (a.py:12-20).
    #[arg(value_name = "FILE[:LINE]")]
    place: String,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let (file, lines) = file_and_lines(start, &args.place);
    let workspace = super::workspace::open(start)?;
    let sessions = Vec::from_iter(workspace.store.sessions_ever_seen()?);
    output::result(&blame(&workspace, &file, lines)?, args.json, |out, blame| print(out, blame, &sessions))
}

/// Splits `a.py:12-20`, unless a file has that very name. The file comes back absolute.
pub(super) fn file_and_lines(start: &Path, place: &str) -> (String, Option<LineRange>) {
    let (file, lines) = crate::app::coverage::file_and_lines(start, place);
    (absolute(start, file), lines)
}

fn print(out: &mut dyn Write, blame: &Blame, sessions: &[SessionId]) -> std::io::Result<()> {
    let labels: Vec<_> = blame.ranges.iter().map(|range| label(&range.provenance, sessions)).collect();
    let widths = [0, 1, 2].map(|column| labels.iter().map(|label| width(&label[column])).max().unwrap_or(0));
    let digits = blame.ranges.last().map_or(0, |last| last.end.to_string().len());
    let lines: Vec<_> = split_lines(&blame.text).map(without_ending).collect();
    // A file that is named like one of secrets gets its origins, without its text.
    let is_secret = is_secret_file(blame.path.as_str());
    for (range, label) in blame.ranges.iter().zip(&labels) {
        let padded = label
            .iter()
            .zip(widths)
            .map(|(text, columns)| format!("{text}{:1$}  ", "", columns - width(text)));
        let padded: String = padded.collect();
        for number in range.start..=range.end {
            let text = String::from_utf8_lossy(if is_secret { b"" } else { lines[number as usize - 1] });
            let text = text.replace(|c: char| c.is_control() && c != '\t', " ");
            writeln!(out, "{padded}{number:digits$}){}{text}", if text.is_empty() { "" } else { " " })?;
        }
    }
    Ok(())
}

/// Who, when and why.
fn label(provenance: &Provenance, sessions: &[SessionId]) -> [String; 3] {
    let origin = &provenance.origin;
    let name = |step: &Step| format!("{} step {}", short_id(&step.session, sessions), step.number);
    let (who, at, reason) = match (origin.kind, &origin.step, &origin.commit) {
        (OriginKind::Step, Some(step), _) => {
            let prompt = provenance.earlier_prompt.as_deref().or(step.prompt.as_deref());
            (name(step), step.at, prompt.unwrap_or(&step.summary).to_owned())
        }
        (OriginKind::Commit, _, Some(commit)) => {
            let mark = if origin.exact { "" } else { "^" };
            (
                format!("commit {mark}{:.8}", commit.id),
                commit.at,
                format!("{}: {}", commit.author, commit.subject),
            )
        }
        (OriginKind::Outside, step, _) => (
            "outside".into(),
            step.as_ref().map_or(Timestamp::default(), |step| step.at),
            "no recorded call".into(),
        ),
        (OriginKind::Unknown, _, Some(commit)) => {
            ("unknown".into(), commit.at, format!("in {:.8}: {}", commit.id, commit.subject))
        }
        _ => {
            let candidates = origin.candidates.iter().map(name).chain(["a person".into()]);
            ("unknown".into(), Timestamp::default(), candidates.collect::<Vec<_>>().join(" or "))
        }
    };
    let date = if at.is_known() { format!("{:.10}", at.to_string()) } else { String::new() };
    [one_line(&who), date, clipped(&reason, REASON_WIDTH)]
}

fn short_id(id: &SessionId, all: &[SessionId]) -> String {
    let shared = |other: &SessionId| id.0.chars().zip(other.0.chars()).take_while(|(a, b)| a == b).count();
    let length =
        all.iter().filter(|other| *other != id).map(|other| shared(other) + 1).fold(SHORT_ID, usize::max);
    id.0.chars().take(length).collect()
}
