//! The rules that decide whether matching rows are enough to credit their lines. The more unrelated
//! text the output has, the longer a match must be.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::candidate::{Candidate, Edge, MatchBy, Matcher};
use super::line::is_substantial;
use super::source::TextFile;
use crate::shell::{Fidelity, Manner};

// Each of these counts substantial lines.
/// Enough with nothing else in the run's favour.
pub const LONG_RUN: usize = 8;
/// Enough beside a search's output, where neighbouring hits can look like a few lines of a listing.
const RUN_AMONG_HITS: usize = LONG_RUN / 2;
/// Enough from a program that we do not know, when it was given the file.
const RUN_FROM_UNKNOWN_PROGRAM: usize = 3;
/// Enough when the claim also explains the run, or nothing competes for it.
const SHORT_RUN: usize = 2;

/// Why lines were credited. It appears in the debug log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The format keeps no output, so a read tool is taken to have shown its range.
    RangeAskedFor,
    NotebookCell,
    HitWithPathAndNumber,
    HunkAtItsHeader,
    /// The run is long enough to need no claim.
    LongRun,
    /// The row above it names the file.
    UnderHeading,
    WholeFile,
    FromUnknownProgram,
    /// The output is only this search's, or its numbers place the lines.
    SearchOutput,
    /// The search's pattern picks the line.
    MatchesPattern,
    /// It starts and ends exactly where the call asked.
    ExactRange,
    /// Both its ends are where the call asked, or where the output was cut.
    BothEndsExplained,
    LongerThanHits,
    SubstantialLines,
}

/// What else is in the output.
#[derive(Clone, Copy, Default)]
pub struct OutputContext {
    /// Nothing but one claim's lines.
    pub alone: bool,
    /// The lines of more than one claim.
    pub several: bool,
    /// Text from programs that print no files.
    pub noisy: bool,
    pub searches: bool,
    /// Files that are not the project's, and may share lines with it.
    pub foreign: bool,
    /// The output begins with such a file.
    pub foreign_first: bool,
    /// Text of the agent's own, as when a failed edit quotes what it could not find.
    pub quotes: bool,
}

/// The files that a call claims, when it claims several and its output was truncated.
#[derive(Default)]
pub struct ClaimedLines {
    files: Vec<Rc<TextFile>>,
    /// How often each line's text occurs in them.
    counts: OnceCell<FxHashMap<Vec<u8>, u32>>,
}

impl ClaimedLines {
    pub fn new(mut files: Vec<Rc<TextFile>>) -> Self {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        Self { files, counts: OnceCell::new() }
    }

    fn is_repeated(&self, key: &[u8]) -> bool {
        let counts = self.counts.get_or_init(|| {
            let mut counts = FxHashMap::default();
            for file in &self.files {
                for line in 1..=file.line_count() {
                    *counts.entry(file.key(line).to_vec()).or_default() += 1;
                }
            }
            counts
        });
        counts.get(key).is_some_and(|&count| count > 1)
    }
}

/// One candidate under judgement.
pub struct Trial<'a> {
    pub matcher: &'a Matcher<'a>,
    pub context: OutputContext,
    pub claimed: &'a ClaimedLines,
    pub run: &'a Candidate,
}

impl Trial<'_> {
    /// The rule under which the run is credited, if any.
    pub fn verdict(&self) -> Option<Rule> {
        let (target, context) = (&self.matcher.targets[self.run.target], self.context);
        let by_number = self.matcher.by == MatchBy::Number;
        if self.could_be_another_claims() {
            None
        } else if !target.named {
            first_met([
                (Rule::LongRun, self.is_long()),
                (Rule::UnderHeading, self.is_headed() && self.has(1)),
            ])
        } else if context.quotes && !by_number {
            self.is_whole_file().then_some(Rule::WholeFile)
        } else if target.claim().manner == Manner::Unknown {
            let is_enough =
                self.has_below_header(RUN_FROM_UNKNOWN_PROGRAM) || (self.is_whole_file() && self.has(1));
            (is_enough && self.is_indented_alike()).then_some(Rule::FromUnknownProgram)
        } else if target.claim().search.is_some() {
            self.of_a_search()
        } else if context.foreign {
            self.beside_foreign_files()
        } else if context.searches && !by_number && !(self.run.is_asked() && self.run.whole) {
            self.has(if self.run.is_asked() { SHORT_RUN } else { RUN_AMONG_HITS })
                .then_some(Rule::LongerThanHits)
        } else {
            self.of_a_listing()
        }
    }

    /// A truncation can remove the place where one claim's output ends and the next begins. Beside one,
    /// only a heading or a line that occurs nowhere else says which claim a run belongs to.
    fn could_be_another_claims(&self) -> bool {
        let source = &self.matcher.targets[self.run.target].source;
        !self.claimed.files.is_empty()
            && self.matcher.touches_truncation(self.run)
            && !self.is_headed()
            && self.run.lines().all(|(_, line)| self.claimed.is_repeated(source.key(line)))
    }

    fn of_a_search(&self) -> Option<Rule> {
        let (target, context) = (&self.matcher.targets[self.run.target], self.context);
        let is_placed = context.alone || self.matcher.by == MatchBy::Number;
        if is_placed && !context.foreign && target.claim().manner == Manner::Print {
            return Some(Rule::SearchOutput);
        }
        let is_pattern_known = || target.request.picks("").is_some();
        let is_enough =
            self.matcher.is_picked(self.run) && (self.has(1) || (is_pattern_known() && !context.foreign));
        is_enough.then_some(Rule::MatchesPattern)
    }

    fn beside_foreign_files(&self) -> Option<Rule> {
        let (run, foreign_first) = (self.run, self.context.foreign_first);
        let is_certain = self.matcher.targets[run.target].claim().certain;
        if run.is_asked() && is_certain && (self.is_whole_file() || !foreign_first || run.rows.start > 0) {
            return Some(Rule::ExactRange);
        }
        first_met([
            (Rule::LongRun, self.is_long()),
            (Rule::UnderHeading, self.is_headed()),
            (Rule::BothEndsExplained, run.is_closed() && !foreign_first && self.has_below_header(SHORT_RUN)),
        ])
    }

    fn of_a_listing(&self) -> Option<Rule> {
        let (run, context, claim) = (self.run, self.context, self.matcher.targets[self.run.target].claim());
        if run.is_closed() && (self.has(1) || context.alone || (run.is_asked() && claim.certain)) {
            return Some(if run.is_asked() { Rule::ExactRange } else { Rule::BothEndsExplained });
        }
        let picks_lines = claim.fidelity != Fidelity::Whole || claim.old;
        let least =
            if self.matcher.by == MatchBy::Number || (picks_lines && !context.noisy) { 1 } else { SHORT_RUN };
        (self.has(least) && (!context.noisy || self.is_indented_alike())).then_some(Rule::SubstantialLines)
    }

    /// Whether the run has `least` substantial lines.
    fn has(&self, least: usize) -> bool {
        self.has_after(0, least)
    }

    /// As `has`, not counting the file's opening comment, which other files are likely to share.
    fn has_below_header(&self, least: usize) -> bool {
        self.has_after(self.matcher.targets[self.run.target].source.header, least)
    }

    fn has_after(&self, after: u32, least: usize) -> bool {
        let source = &self.matcher.targets[self.run.target].source;
        self.run
            .lines()
            .filter(|&(_, line)| line > after && is_substantial(source.key(line)))
            .nth(least - 1)
            .is_some()
    }

    fn is_long(&self) -> bool {
        self.has_below_header(LONG_RUN) && self.is_indented_alike()
    }

    fn is_whole_file(&self) -> bool {
        self.run.rows.len() == self.matcher.targets[self.run.target].source.line_count() as usize
    }

    fn is_headed(&self) -> bool {
        self.run.start == Edge::Asked && self.matcher.heading(self.run) > 0
    }

    fn is_indented_alike(&self) -> bool {
        self.matcher.is_indented_alike(self.run)
    }
}

fn first_met<const N: usize>(rules: [(Rule, bool); N]) -> Option<Rule> {
    rules.into_iter().find_map(|(rule, is_met)| is_met.then_some(rule))
}
