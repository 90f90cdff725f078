//! Prints the answer of `find` for a person to read.

use std::io::{Result, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};

use crate::app::find::Found;
use crate::cli::output::{clipped, count, filtered, one_line};
use crate::diagnose::find::{Cause, Classification, Finding, LinesRead, UndoExtent};
use crate::history::{Origin, OriginKind};
use crate::model::{SessionId, Step};

const WIDTH: usize = 100;
const LABEL: usize = 10;
const MOST_PATCH_LINES: usize = 24;
const MOST_OUTPUT_LINES: usize = 15;
const MOST_LISTED: usize = 3;
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

/// For a GitHub step summary. All that comes from the project stays inside a code block.
pub fn markdown(found: &Found) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    write(&mut text, found, None, false)?;
    let text = filtered(&String::from_utf8_lossy(&text)).as_bytes().to_vec();
    let fence = "`".repeat(text.split(|&byte| byte != b'`').map(<[u8]>::len).max().unwrap_or(0).max(2) + 1);
    let opening = format!("### agentcov: {}\n\n{fence}text\n", found.finding.classification);
    Ok([opening.as_bytes(), &text, fence.as_bytes(), b"\n\n"].concat())
}

/// Rounded down, since a search is never certain.
pub fn percent(probability: f64) -> String {
    format!("{}%", (probability * 100.0).floor().min(99.0))
}

pub fn write(out: &mut dyn Write, found: &Found, report: Option<&Path>, in_colour: bool) -> Result<()> {
    let (finding, mut page) = (&found.finding, Page { out, found, in_colour });
    match &finding.culprit {
        Some(culprit) => page.cause(culprit, "broke it")?,
        None => page.no_culprit()?,
    }
    page.trace()?;
    if let Some(tokens) = finding.tokens_since {
        page.row(
            "Since",
            &format!("{} tokens in ({} cached) and {} out", tokens.input, tokens.cached, tokens.output),
        )?;
    }
    for cause in &finding.other_causes {
        writeln!(page.out)?;
        page.cause(cause, "is a cause too")?;
    }
    page.undo_patch()?;

    writeln!(page.out)?;
    let sure = if finding.confidence > 0.0 {
        format!(", {} sure", percent(finding.confidence))
    } else {
        String::new()
    };
    let runs = count(finding.runs.len(), "run");
    page.row(
        "Result",
        &format!("{}{sure}, after {runs} in {:.1} s", finding.classification, finding.seconds),
    )?;
    let before = if finding.last_good_lacks_test { "does not run" } else { "passes" };
    let is_first_break = finding.classification != Classification::EarliestObservedFailure;
    let arrival = if is_first_break {
        finding.culprit.as_ref().and_then(|cause| cause.arrived_by.as_ref())
    } else {
        None
    };
    if let (Some(good), Some(bad), None) = (&finding.last_good_step, &finding.first_bad_step, &finding.range)
    {
        page.row(
            "",
            &format!(
                "The test {before} after {} and fails after {}.",
                page.name(good),
                page.name(arrival.unwrap_or(bad))
            ),
        )?;
    }
    if let Some(rates) = finding.flaky {
        let [before, after] = [rates.before, rates.after].map(|rate| (rate * 100.0).round());
        page.row(
            "",
            &format!("It is flaky: about {before}% of runs fail before that, and {after}% from then on."),
        )?;
    }
    finding.notes.iter().try_for_each(|note| page.row("", note))?;
    page.list("Pinned", &finding.pinned)?;
    page.list("Also red", &finding.unexplained)?;
    if let Some(report) = report {
        // Never wrapped, so that it can be copied.
        writeln!(page.out, "{:LABEL$}{}", "Report", one_line(&report.to_string_lossy()))?;
    }
    page.next()
}

struct Page<'a> {
    out: &'a mut dyn Write,
    found: &'a Found,
    in_colour: bool,
}

impl Page<'_> {
    fn styled(&mut self, style: Style, line: &str) -> Result<()> {
        let style = if self.in_colour { style } else { Style::new() };
        writeln!(self.out, "{style}{}{style:#}", line.trim_end())
    }

    /// A label, and text wrapped beside it.
    fn row(&mut self, label: &str, text: &str) -> Result<()> {
        let mut line = format!("{label:0$}", LABEL - 1);
        for word in one_line(text).split_whitespace() {
            if line.len() >= LABEL && line.chars().count() + 1 + word.chars().count() > WIDTH {
                writeln!(self.out, "{}", std::mem::replace(&mut line, " ".repeat(LABEL - 1)))?;
            }
            line.extend([" ", word]);
        }
        writeln!(self.out, "{line}")
    }

    fn list(&mut self, label: &str, items: &[impl ToString]) -> Result<()> {
        for (at, item) in items.iter().take(MOST_LISTED).enumerate() {
            self.row(if at == 0 { label } else { "" }, &clipped(&item.to_string(), 2 * WIDTH))?;
        }
        match items.len().saturating_sub(MOST_LISTED) {
            0 => Ok(()),
            more => self.row("", &format!("and {more} more")),
        }
    }

    fn name(&self, step: &Step) -> String {
        if step.session == self.found.session {
            format!("step {}", step.number)
        } else {
            format!("step {} of session {}", step.number, one_line(&step.session.0))
        }
    }

    fn heading(&mut self, heading: &str) -> Result<()> {
        let heading = if self.found.finding.stopped {
            format!("The search was stopped. So far: {heading}")
        } else {
            heading[..1].to_uppercase() + &heading[1..]
        };
        self.styled(Style::new().bold(), &heading)
    }

    /// Who made the change, and a few words on what it was.
    fn author(&self, cause: &Cause) -> (String, String) {
        match &cause.origin {
            Some(Origin { commit: Some(commit), .. }) => {
                (format!("commit {:.8} by {}", commit.id, one_line(&commit.author)), commit.subject.clone())
            }
            Some(Origin { kind: OriginKind::Outside, .. }) if cause.step.number == 0 => {
                let when = format!("it was made before session {} began", cause.step.session);
                ("an uncommitted change".into(), when)
            }
            _ => (self.name(&cause.step), cause.step.summary.clone()),
        }
    }

    fn cause(&mut self, cause: &Cause, verb: &str) -> Result<()> {
        let Finding { classification, range, stopped, .. } = &self.found.finding;
        let is_doubtful = *classification == Classification::ProbableFirstRegression
            || range.is_some() && *classification != Classification::ConfirmedFirstRegression;
        let hedge = if is_doubtful && verb == "broke it" { "probably " } else { "" };
        let (author, summary) = self.author(cause);
        self.heading(&format!("{author} {hedge}{verb}: {}", clipped(&summary, 70)))?;
        writeln!(self.out)?;
        if *stopped && cause.hunks.is_empty() {
            self.row("Lines", "They were not narrowed down.")?;
        } else {
            self.lines(cause)?;
            writeln!(self.out)?;
        }
        self.list("Failure", &cause.failures)?;
        self.provenance(cause)?;
        if cause.written_by.len() > 1 {
            let steps: Vec<_> = cause.written_by.iter().map(|step| self.name(step)).collect();
            self.row("Written", &format!("by {}", steps.join(", ")))?;
        }
        let undone = match cause.undo_extent {
            UndoExtent::Lines if !cause.hunks.is_empty() => "these lines",
            UndoExtent::Hunks => "the hunks with these lines",
            UndoExtent::Lines | UndoExtent::Step => "the whole step",
        };
        let others = if self.found.finding.other_causes.is_empty() { "" } else { ", with the other causes," };
        let end = self.found.finding.end_name();
        let effect = match (cause.undo_fixes, cause.obstacles.is_empty()) {
            (true, true) => format!("Undoing {undone}{others} on {end} fixes it."),
            (true, false) => "Undoing it with the later changes to the same lines fixes it:".to_owned(),
            (false, true) => format!("Undoing {undone} was not seen to fix {end}."),
            (false, false) => format!("Undoing {undone} on {end} is not enough:"),
        };
        self.row("Undo", &effect)?;
        self.list("", &cause.obstacles)?;
        let Some(read) = cause.had_read else { return Ok(()) };
        let share = match (read.seen, read.of) {
            (0, 1) => "had never been shown the line".to_owned(),
            (1, 1) => "had seen the line".to_owned(),
            _ => format!("had seen {}", share(read)),
        };
        self.row("Read", &format!("The agent {share} that it changed here."))
    }

    /// Where the lines were written, and how they came here.
    fn provenance(&mut self, cause: &Cause) -> Result<()> {
        let origin = cause.origin.as_ref();
        if origin.is_none_or(|origin| origin.commit.is_none())
            && let Some(prompt) = &cause.step.prompt
        {
            self.row("Prompt", &clipped(prompt, 2 * (WIDTH - 2 * LABEL)))?;
        }
        if self.found.worktree.as_ref().is_some_and(|searched| *searched != cause.step.worktree) {
            self.row("Worktree", cause.step.worktree.as_str())?;
        }
        if let Some(step) = &cause.arrived_by {
            self.row("Arrived", &format!("by {}: {}", self.name(step), clipped(&step.summary, 70)))?;
        }
        let candidates =
            origin.iter().flat_map(|origin| &origin.candidates).filter(|step| step.id != cause.step.id);
        let candidates: Vec<_> =
            candidates.map(|step| format!("{}: {}", self.name(step), step.summary)).collect();
        self.list("Or else", &candidates)?;
        let Some(generated) = &cause.generated else { return Ok(()) };
        let sources =
            generated.sources.iter().map(|source| format!("{} in {}", source.path, self.name(&source.step)));
        let advice = match Vec::from_iter(sources).join(" and ") {
            sources if sources.is_empty() => "Fix what it is generated from".to_owned(),
            sources => format!("It was made with the change to {sources}. Fix that"),
        };
        self.row(
            "Source",
            &format!(
                "{} is generated. {advice}, or the next run of its generator brings the failure back.",
                generated.path
            ),
        )
    }

    fn lines(&mut self, cause: &Cause) -> Result<()> {
        let mut lines = Vec::new();
        for hunk in &cause.hunks {
            let line = hunk.added.first().or(hunk.removed.first()).map(|(line, _)| format!(":{line}"));
            let then = format!("{}{}", hunk.path, line.unwrap_or_default());
            let heading = match &hunk.today {
                Some(today) if today.path == hunk.path => {
                    format!("{}:{}  {}", today.path, today.line, hunk.section)
                }
                Some(today) => {
                    format!("{}:{}  {}  (moved from {then})", today.path, today.line, hunk.section)
                }
                None if hunk.added.is_empty() => format!("{then}  {}", hunk.section),
                None => format!("{then}  {}  (changed since)", hunk.section),
            };
            lines.push((CYAN, heading));
            lines.extend(hunk.removed.iter().map(|(_, text)| (RED, format!("- {text}"))));
            lines.extend(hunk.added.iter().map(|(_, text)| (GREEN, format!("+ {text}"))));
        }
        if cause.hunks.is_empty() {
            lines.extend(patch_lines(&cause.patch));
        }
        for (style, line) in lines.iter().take(MOST_PATCH_LINES) {
            self.styled(*style, &format!("    {}", clipped(&line.replace('\t', "    "), 2 * WIDTH)))?;
        }
        match lines.len().saturating_sub(MOST_PATCH_LINES) {
            0 => Ok(()),
            more => writeln!(self.out, "    … and {}, which --json gives", count(more, "more line")),
        }
    }

    /// Shown whole, since `revert` applies exactly this.
    fn undo_patch(&mut self) -> Result<()> {
        let finding = &self.found.finding;
        if !finding.undo_fixes() || finding.undo_patch.is_empty() {
            return Ok(());
        }
        writeln!(self.out)?;
        self.styled(Style::new().bold(), "The undo, as a patch on the files that were tested")?;
        writeln!(self.out)?;
        for (style, line) in patch_lines(&finding.undo_patch) {
            self.styled(style, &format!("    {}", one_line(&line.replace('\t', "    "))))?;
        }
        if !finding.undo_removes.is_empty() {
            writeln!(self.out)?;
            self.row("Caution", "It also removes lines that the blamed change did not write:")?;
        }
        self.list("", &finding.undo_removes)
    }

    fn trace(&mut self) -> Result<()> {
        let files = self.found.finding.trace.iter();
        let read = files
            .filter_map(|file| Some(format!("{}: the agent had seen {}", file.path, share(file.had_read?))));
        self.list("Trace", &read.collect::<Vec<_>>())
    }

    fn no_culprit(&mut self) -> Result<()> {
        let finding = &self.found.finding;
        let heading = match finding.classification {
            Classification::NoRegression => {
                format!("nothing to find: the test passes on {}", finding.end_name())
            }
            Classification::BrokenBaseline => {
                format!("no step broke it: it already failed at {}", finding.start_name())
            }
            _ => "no step can be named".to_owned(),
        };
        self.heading(&heading)?;
        let output: Vec<&str> = finding.output.trim_end().lines().collect();
        if !output.is_empty() && finding.suspects.is_empty() {
            writeln!(self.out)?;
            for line in &output[output.len().saturating_sub(MOST_OUTPUT_LINES)..] {
                self.styled(Style::new().dimmed(), &format!("    {}", clipped(line, 2 * WIDTH)))?;
            }
        }
        if !finding.failures.is_empty() {
            writeln!(self.out)?;
        }
        self.list("Failure", &finding.failures)?;
        let likely: Vec<_> = finding.suspects.iter().filter(|suspect| suspect.probability >= 0.01).collect();
        if let (Some(first), Some(last)) = (likely.first(), likely.last()) {
            let chance = percent(likely.iter().map(|suspect| suspect.probability).sum());
            let steps = if first.step == last.step {
                format!("at step {}", first.step)
            } else {
                format!("in steps {} to {}", first.step, last.step)
            };
            self.row("So far", &format!("The break is {steps}, with a probability of {chance}."))?;
        }
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        let finding = &self.found.finding;
        let Some(culprit) = &finding.culprit else {
            return finding.sandbox.iter().try_for_each(|folder| self.row("Ran in", folder));
        };
        let step = &culprit.step;
        let option = |session: &SessionId| {
            if *session == self.found.session && self.found.is_default_session {
                String::new()
            } else {
                format!(" --session {}", shell_words::quote(&one_line(&session.0)))
            }
        };
        let session = option(&step.session);
        let mut commands = Vec::new();
        if let Some(commit) = culprit.origin.as_ref().and_then(|origin| origin.commit.as_ref()) {
            commands.push((format!("git show {:.8}", commit.id), "shows the whole commit"));
        } else if step.number > 0 {
            commands.push((format!("agentcov diff {}{session}", step.number), "shows the whole step"));
        }
        if finding.undo_fixes() {
            let searched = option(&self.found.session);
            let revert = if finding.undo_removes.is_empty() {
                (format!("agentcov revert{searched}"), "applies that patch, and keeps the later work")
            } else {
                (format!("agentcov revert --force{searched}"), "applies that patch, and removes that work")
            };
            commands.insert(0, revert);
        } else if let (Some(before), None) = (step.number.checked_sub(1), &culprit.arrived_by) {
            commands.push((format!("agentcov fork {before}{session}"), "restores the files from before it"));
        }
        let width = commands.iter().map(|(command, _)| command.len()).max().unwrap_or(0);
        writeln!(self.out)?;
        for (at, (command, effect)) in commands.iter().enumerate() {
            writeln!(self.out, "{:LABEL$}{command:width$}   {effect}", if at == 0 { "Next" } else { "" })?;
        }
        Ok(())
    }
}

/// The lines of a patch with their colours, without the headers that repeat the file's name.
fn patch_lines(patch: &str) -> Vec<(Style, String)> {
    let lines: Vec<&str> = patch.lines().collect();
    let has_hunks = |at: usize| lines.get(at + 1).is_some_and(|next| next.starts_with("index "));
    let shown = lines.iter().enumerate().filter(|&(at, line)| {
        let repeats_name = line.starts_with("diff --git ")
            && has_hunks(at)
            && lines.get(at + 2).is_some_and(|next| next.starts_with("--- "));
        !repeats_name && !line.starts_with("index ")
    });
    let styled = shown.map(|(_, &line)| {
        let style = match line.as_bytes().first() {
            Some(b'-') => RED,
            Some(b'+') => GREEN,
            Some(b'@') => CYAN,
            _ => Style::new(),
        };
        (style, line.to_owned())
    });
    styled.collect()
}

fn share(LinesRead { seen, of }: LinesRead) -> String {
    match (seen, of) {
        (0, _) => format!("none of the {}", count(of, "line")),
        _ if seen == of => format!("all of the {}", count(of, "line")),
        _ => format!("{seen} of the {of} lines"),
    }
}
