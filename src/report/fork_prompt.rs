//! The prompt that tells the next agent how to continue after a fork.

use std::fmt::{Result, Write};

use crate::diagnose::find::{Cause, Finding};
use crate::model::text::{cut_middle, is_control};
use crate::model::{StateQuality, Step, StepKind};
use crate::rewind::Obstacle;
use crate::secrets::Filter;

/// The first line, by which a later fork knows that the file is not the user's own.
pub const MARK: &str = "<!-- Written by `agentbisect fork`, which may replace it. -->\n";

/// The prompt must fit in an agent's context with room to spare, however long the session was.
const MAX_STEPS: usize = 30;
const MAX_PROMPTS: usize = 6;
const MAX_FILES: usize = 6;
const MAX_LINES: usize = 80;
const MAX_COLUMNS: usize = 6000;

pub struct ForkPrompt<'a> {
    /// The session's steps, up to the one that the files went back to.
    pub kept: &'a [Step],
    pub dropped: &'a [Step],
    /// What the user asked for, oldest first.
    pub prompts: &'a [String],
    /// The session's last search.
    pub finding: Option<&'a Finding>,
    pub left_alone: &'a [Obstacle],
    pub hint: Option<&'a str>,
    pub filter: &'a Filter,
}

impl std::fmt::Display for ForkPrompt<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> Result {
        let mut text = String::new();
        self.write(&mut text)?;
        out.write_str(&self.filter.text(&text))
    }
}

impl ForkPrompt<'_> {
    fn write(&self, out: &mut impl Write) -> Result {
        let Some(target) = self.kept.last() else { return Ok(()) };
        writeln!(out, "{MARK}# Carry on from step {}\n", target.number)?;
        writeln!(
            out,
            "The files were put back as they were after step {} of an earlier attempt at the task below. Read a \
             file again before you change it. Git's branch and index were not moved.",
            target.number
        )?;
        if target.state < StateQuality::Replayed {
            writeln!(
                out,
                "\nThat snapshot is {}, not recorded, so some files may differ from what they were.",
                target.state
            )?;
        }
        if let Some(hint) = self.hint {
            writeln!(out, "\n## Hint from the user\n\n{}", hint.trim())?;
        }
        if let Some((first, later)) = self.prompts.split_first() {
            writeln!(out, "\n## The task\n\n{}", self.quoted("text", first))?;
            if !later.is_empty() {
                writeln!(out, "\nThe user's latest messages:")?;
            }
            for prompt in &later[later.len().saturating_sub(MAX_PROMPTS)..] {
                writeln!(out, "\n{}", self.quoted("text", prompt))?;
            }
        }
        list_steps(out, "Done and kept", self.kept)?;
        list_steps(out, "Taken back", self.dropped)?;
        if !self.left_alone.is_empty() {
            writeln!(out, "\n## Not put back\n")?;
            for file in self.left_alone.iter().take(MAX_STEPS) {
                writeln!(out, "- {}", code(&file.message))?;
            }
            and_more(out, self.left_alone.len(), MAX_STEPS, "- and ", " more\n")?;
        }
        match self.finding.filter(|finding| finding.culprit.is_some()) {
            Some(finding) => self.failure(out, finding),
            None => Ok(()),
        }
    }

    /// Filters before cutting, since part of a secret may not be recognised.
    fn quoted(&self, language: &str, text: &str) -> String {
        quoted(language, &self.filter.text(text))
    }

    fn failure(&self, out: &mut impl Write, finding: &Finding) -> Result {
        writeln!(out, "\n## What went wrong\n\n{} failed:\n", code(&finding.command))?;
        writeln!(out, "{}", self.quoted("text", &finding.output))?;
        for Cause { step, patch, undo_fixes, .. } in finding.causes() {
            let sureness = if *undo_fixes {
                "Undoing it made the test pass."
            } else {
                "That it is the whole cause was not confirmed."
            };
            let fate = if self.dropped.iter().any(|dropped| dropped.id == step.id) {
                "It has been undone. Do not make it again."
            } else {
                "It came before this point, so it may still be in the files."
            };
            writeln!(
                out,
                "\nA search blamed this change, from step {} ({}). {sureness} {fate}\n",
                step.number,
                code(&step.summary)
            )?;
            writeln!(out, "{}", self.quoted("diff", patch))?;
        }
        writeln!(out, "\nRun {} as you go.", code(&finding.command))
    }
}

/// The last of the steps that changed files.
fn list_steps(out: &mut impl Write, title: &str, steps: &[Step]) -> Result {
    let changing: Vec<_> =
        steps.iter().filter(|step| !step.files.is_empty() && step.kind != StepKind::Start).collect();
    if changing.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n## {title}\n")?;
    and_more(out, changing.len(), MAX_STEPS, "- ", " earlier, not listed\n")?;
    for step in &changing[changing.len().saturating_sub(MAX_STEPS)..] {
        let files: Vec<_> = step.files.iter().take(MAX_FILES).map(|file| code(file.as_str())).collect();
        write!(out, "- Step {}, {}: {}", step.number, code(&step.summary), files.join(", "))?;
        and_more(out, step.files.len(), MAX_FILES, " and ", " more")?;
        writeln!(out)?;
    }
    Ok(())
}

fn and_more(out: &mut impl Write, all: usize, shown: usize, lead: &str, trail: &str) -> Result {
    if all > shown { write!(out, "{lead}{}{trail}", all - shown) } else { Ok(()) }
}

/// A run of backticks that `text` cannot close.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let (fence, gap) = (fence(text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{gap}{}{gap}{fence}", text.replace(is_control, " "))
}

/// A block of code with the start and the end of `text`.
fn quoted(language: &str, text: &str) -> String {
    let text = text.trim_end().replace(|c| is_control(c) && !matches!(c, '\n' | '\t'), "");
    let mut lines: Vec<&str> = text.lines().collect();
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES / 2..lines.len() - MAX_LINES / 2, ["[…]"]);
    }
    let text = lines.join("\n");
    let text = cut_middle(&text, MAX_COLUMNS, "\n[…]\n").unwrap_or(text);
    let fence = fence(&text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_end_its_quotation() {
        assert_eq!(quoted("text", "a\n```\n# b\u{1b}\n"), "````text\na\n```\n# b\n````");
        assert_eq!(code("a`b\n# c"), "`` a`b # c ``");
    }

    #[test]
    fn a_long_text_keeps_its_start_and_its_end() {
        for long in
            [format!("first\n{}last", "line\n".repeat(9000)), format!("first{}last", "é".repeat(9000))]
        {
            let cut = quoted("", &long);
            assert!(
                cut.starts_with("```\nfirst")
                    && cut.ends_with("last\n```")
                    && cut.chars().count() < MAX_COLUMNS + 30
            );
        }
    }
}
