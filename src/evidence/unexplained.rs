//! Turns the rows that no file explains into unknown events, so that a call that seems to have shown
//! project lines never ends as nothing.

use super::accept::OutputContext;
use super::credits::{Credits, MISMATCH, NOT_RECORDED};
use super::output::{Mark, Row};
use super::target::{ClaimedFile, CompiledClaim};
use crate::model::{Action, Call, RelPath};
use crate::shell::{Claim, Fidelity, Manner};

/// This many rows may be a tool's notice, or the error of a call that failed, and not a file.
const NOTICE_ROWS: usize = 1;
const ERROR_ROWS: usize = 3;

/// Whether the row was echoed, is a heading, or is a viewer's complaint.
pub fn is_not_file_text(row: &Row<'_>, echoed: &str) -> bool {
    let text = row.text.trim_ascii();
    let speaker =
        text.split_once(": ").map_or("", |(speaker, _)| speaker.rsplit('/').next().unwrap_or(speaker));
    let speakers =
        ["cat", "sed", "head", "tail", "nl", "grep", "rg", "awk", "bash", "sh", "fatal", "error", "warning"];
    speakers.contains(&speaker)
        || ["==> ", "zsh:", "(eval):", "Binary file ", "Exit code "]
            .iter()
            .any(|start| text.starts_with(start))
        || echoed.contains(text)
}

pub struct Unexplained<'a> {
    pub call: &'a Call,
    pub claims: &'a [CompiledClaim],
    pub targets: &'a [ClaimedFile<'a>],
    /// Files that a claim prints by name, and that the recorded state lacks.
    pub absent: &'a [(RelPath, &'a Claim)],
    /// The call names a file outside the project.
    pub outside: bool,
    pub rows: &'a [Row<'a>],
    /// The substantial rows that are no line of any file.
    pub left: &'a [&'a Row<'a>],
    pub is_truncated: bool,
}

impl Unexplained<'_> {
    pub fn report(&self, credits: &mut Credits<'_>) {
        let context = credits.context;
        for target in self.targets.iter().filter(|target| prints_lines(target.claim())) {
            let is_unaccounted =
                || !credits.has_judged(&target.source.path) && self.shows_lines_of(target, context);
            if self.lacks_lines(target, context) || is_unaccounted() {
                credits.note_unknown(Some(&target.source.path), MISMATCH);
            }
        }
        let has_content = self.is_listing() || self.is_one_line_of_a_file(context);
        for (path, claim) in self.absent {
            let was_printed = if self.is_quiet(context) && !self.outside {
                has_content
            } else {
                self.is_listing() && self.has_run(claim)
            };
            if was_printed && credits.is_missing(path) && !self.complains_of(path) {
                credits.note_unknown(Some(path), NOT_RECORDED);
            }
        }
        let is_blind = |own: &CompiledClaim| own.claim.is_blind() && own.claim.search.is_none();
        if self.is_quiet(context) && self.is_listing() && !self.outside && self.claims.iter().any(is_blind) {
            credits.note_unknown(None, "the command does not say which files it prints");
        }
    }

    /// Whether everything that the call prints is lines of files.
    fn is_quiet(&self, context: OutputContext) -> bool {
        !context.noisy && self.claims.iter().all(|own| prints_lines(&own.claim))
    }

    fn is_listing(&self) -> bool {
        self.left.len() > if self.call.failed { ERROR_ROWS } else { NOTICE_ROWS }
    }

    /// A read tool's notices have no number, and a shell prints none at all.
    fn is_one_line_of_a_file(&self, context: OutputContext) -> bool {
        let is_shell = matches!(self.call.action, Action::Shell { .. });
        context.alone && !self.call.failed && (is_shell || self.left.iter().any(|row| row.number.is_some()))
    }

    fn has_run(&self, claim: &Claim) -> bool {
        claim.certain && !self.call.failed && claim.search.is_none() && claim.fidelity == Fidelity::Whole
    }

    fn complains_of(&self, path: &RelPath) -> bool {
        self.rows.iter().any(|row| row.text.contains(path.name()) && row.text.contains("o such file"))
    }

    /// Whether rows that are left over are lines of a file that earned no credit at all, or may be
    /// lines that were asked for beyond its recorded end.
    fn shows_lines_of(&self, target: &ClaimedFile<'_>, context: OutputContext) -> bool {
        /// Each row is compared with the whole file.
        const ROWS_TRIED: usize = 20;
        let claim = target.claim();
        let is_blank = || target.window.lines().all(|line| target.source.key(line).is_empty());
        let is_beyond_end = context.noisy && self.has_run(claim) && self.is_listing() && is_blank();
        !context.foreign
            && !claim.old
            && claim.search.is_none()
            && (is_beyond_end
                || self.left.iter().take(ROWS_TRIED).any(|row| target.source.has_line(row.body)))
    }

    /// Whether the rows left over seem to be lines of `target` that its recorded content does not have.
    fn lacks_lines(&self, target: &ClaimedFile<'_>, context: OutputContext) -> bool {
        let (claim, shown) = (target.claim(), target.shown.get());
        let only_project_lines = self.is_quiet(context) && !context.foreign;
        if claim.search.is_some() {
            self.left.iter().any(|row| self.may_be_a_hit(row, target, context))
        } else if context.foreign && claim.fidelity != Fidelity::Whole {
            shown == 0 && self.left.iter().rev().take(2).all(|row| target.source.has_line(row.body))
        } else if claim.old {
            shown == 0 && self.is_listing() && only_project_lines
        } else if claim.fidelity != Fidelity::Whole {
            only_project_lines
                && !context.searches
                && (context.alone || shown == 0)
                && (self.is_listing() || self.has_number_in(target))
        } else {
            self.has_grown(target, context) || self.is_short(target, context)
        }
    }

    fn may_be_a_hit(&self, row: &Row<'_>, target: &ClaimedFile<'_>, context: OutputContext) -> bool {
        let is_marked = row.number.is_some() && row.mark != Mark::Other;
        let is_tools_notice = matches!(self.call.action, Action::Search { .. }) && row.number.is_none();
        !context.foreign
            && (is_marked || self.is_quiet(context))
            && !is_tools_notice
            && target.request.picks(row.body) != Some(false)
    }

    fn has_number_in(&self, target: &ClaimedFile<'_>) -> bool {
        self.left.iter().any(|row| row.number.is_some_and(|line| target.window.contains(line)))
    }

    /// Whether the output goes on past the end of the recorded file.
    fn has_grown(&self, target: &ClaimedFile<'_>, context: OutputContext) -> bool {
        let is_past_end = |row: &&Row<'_>| match row.number {
            Some(line) => line > target.source.line_count(),
            None => matches!(self.call.action, Action::Shell { .. }),
        };
        context.alone && !context.foreign && self.is_listing() && self.left.last().is_some_and(is_past_end)
    }

    /// Whether a claim that prints every line of its window ran, and fewer lines than that were found.
    fn is_short(&self, target: &ClaimedFile<'_>, context: OutputContext) -> bool {
        let (shown, is_quiet, failed) =
            (target.shown.get() as usize, self.is_quiet(context), self.call.failed);
        let wanted = target.window.lines().filter(|&line| !target.source.key(line).is_empty()).count();
        let ran = shown > 0
            || (target.claim().certain && self.is_listing() && (is_quiet || !failed))
            || (context.alone && wanted == 1 && !failed);
        let is_not_the_cut = !self.is_truncated || (is_quiet && !context.foreign);
        shown < wanted && ((ran && is_not_the_cut) || self.has_number_in(target))
    }
}

fn prints_lines(claim: &Claim) -> bool {
    claim.manner == Manner::Print && claim.fidelity != Fidelity::Altered
}
