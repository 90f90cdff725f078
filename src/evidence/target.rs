//! A claim, and each of the project's files that it can have shown.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use regex::{Regex, RegexBuilder};

use super::output::{Mark, Row};
use super::source::TextFile;
use crate::model::{AccessKind, Confidence, LineSet};
use crate::shell::{Claim, Cut, Search, Syntax};

/// A claim with its pattern, which is slow to compile and seldom needed.
pub struct CompiledClaim {
    pub claim: Claim,
    pattern: OnceCell<Option<Regex>>,
}

impl CompiledClaim {
    pub fn new(claim: Claim) -> Self {
        Self { claim, pattern: OnceCell::new() }
    }

    /// Whether its search picks a line with `text`; `None` when the pattern is not known.
    pub fn picks(&self, text: &str) -> Option<bool> {
        let search = self.claim.search.as_ref()?;
        let pattern = self.pattern.get_or_init(|| compile(search)).as_ref()?;
        Some(pattern.is_match(text) != search.inverted)
    }

    /// What showing `row`, whose text in the file is `line`, amounts to.
    pub fn kind(&self, row: &Row<'_>, line: &[u8]) -> AccessKind {
        let Some(search) = &self.claim.search else { return AccessKind::Read };
        let picked = || self.picks(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']));
        let is_hit = match row.mark {
            _ if !search.context => true,
            Mark::Dash => false,
            // In a pipe, the colon may come from whatever numbered the lines.
            Mark::Colon => !search.nameless || picked().unwrap_or(true),
            Mark::Other => picked().unwrap_or(false),
        };
        if is_hit { AccessKind::SearchHit } else { AccessKind::SearchContext }
    }
}

fn compile(search: &Search) -> Option<Regex> {
    let translate = |pattern: &str| match search.syntax {
        Syntax::Fixed => regex::escape(pattern),
        Syntax::Extended => pattern.to_owned(),
        Syntax::Basic => extended(pattern),
    };
    let choices: Vec<_> =
        search.patterns.iter().flat_map(|patterns| patterns.lines()).map(translate).collect();
    if choices.is_empty() {
        return None;
    }
    RegexBuilder::new(&choices.join("|"))
        .case_insensitive(search.ignore_case)
        .size_limit(1 << 20)
        .build()
        .ok()
}

/// In a basic expression, a backslash makes operators of what would be operators without it.
fn extended(basic: &str) -> String {
    let (mut out, mut escaped) = (String::new(), false);
    for character in basic.chars() {
        if character == '\\' && !escaped {
            escaped = true;
            continue;
        }
        if std::mem::take(&mut escaped) != "(){}|+?".contains(character) {
            out.push('\\');
        }
        out.push(character);
    }
    out
}

pub struct ClaimedFile<'a> {
    pub source: Rc<TextFile>,
    pub request: &'a CompiledClaim,
    /// The lines that can have been shown.
    pub window: LineSet,
    /// The call names the file, rather than the output resembling it.
    pub named: bool,
    /// How many lines it has been credited with.
    pub shown: Cell<u32>,
}

impl<'a> ClaimedFile<'a> {
    pub fn new(source: Rc<TextFile>, request: &'a CompiledClaim) -> Self {
        let whole = LineSet::span(1, source.line_count());
        let cuts = if request.claim.old { &[] } else { &request.claim.cuts[..] };
        Self { window: cuts.iter().fold(whole, after_cut), source, request, named: true, shown: Cell::new(0) }
    }

    pub fn unnamed(source: Rc<TextFile>, request: &'a CompiledClaim) -> Self {
        Self { named: false, ..Self::new(source, request) }
    }

    pub fn uncut(self) -> Self {
        Self { window: LineSet::span(1, self.source.line_count()), ..self }
    }

    pub fn claim(&self) -> &'a Claim {
        &self.request.claim
    }

    pub fn confidence(&self) -> Confidence {
        if self.named && !self.claim().old { Confidence::Exact } else { Confidence::Inferred }
    }

    /// The first and last lines of the part of the window that holds `line`.
    pub fn range_holding(&self, line: u32) -> Option<(u32, u32)> {
        let ranges = self.window.ranges();
        let range = ranges.get(ranges.partition_point(|range| range.end < line))?;
        (range.start <= line).then_some((range.start, range.end))
    }
}

fn after_cut(lines: LineSet, cut: &Cut) -> LineSet {
    let last = |count: u32| [(lines.count().saturating_sub(count) + 1, u32::MAX)];
    let wanted = match cut {
        Cut::Ranges(ranges) => &ranges[..],
        &Cut::Last(count) => &last(count),
    };
    let (mut kept, mut passed) = (LineSet::default(), 0);
    for range in lines.ranges() {
        for &(first, last) in wanted {
            let (first, last) =
                (first.saturating_sub(passed).max(1), last.saturating_sub(passed).min(range.count()));
            if first <= last {
                kept.add(range.start + first - 1, range.start + last - 1);
            }
        }
        passed += range.count();
    }
    kept
}
