//! Finds which runs of output rows are which consecutive lines of which claimed file.
//!
//! Each row is given to one place at most. A run must be the best explanation of its rows, the only
//! such one, and be accepted by a rule in `accept`.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::accept::{ClaimedLines, OutputContext, Rule, Trial};
use super::candidate::{Candidate, Edge, MatchBy, Matcher};
use super::line::key;
use super::output::{Mark, Row};
use super::target::ClaimedFile;
use crate::shell::Fidelity;

/// A line with more places than this leaves it to the next row to anchor the run, if that has fewer.
const COMMON_LINE_PLACES: usize = 16;
/// A place this far inside a window cannot have an edge that the call asked for.
const WINDOW_MARGIN: u32 = 8;
/// How many rows beyond a run are looked at for a truncation marker.
const MARKER_ROWS: usize = 3;
/// In a run longer than the first of these, up to the second of lines outside the numbers that the
/// command mentions are put down to chance.
const TRIMMED_RUN_ROWS: usize = 3;
const CHANCE_LINES: u32 = 1;
const COMPARISONS_PER_LINE: usize = 32;
/// Comparisons allowed beyond a fixed number for each row and line, so that work stays linear.
const SPARE_COMPARISONS: usize = 1 << 23;
/// A tie counts as this many comparisons, since it is ranked and then kept in memory.
const TIE_COST: usize = 12;

pub struct MatchedRows {
    pub rows: Range<usize>,
    pub target: usize,
    pub first: u32,
    pub rule: Rule,
}

/// Candidates over the same rows that nothing tells apart, and the rule that accepted them.
struct Accepted {
    candidates: Vec<Candidate>,
    rule: Rule,
}

/// Every line of the targets' windows by its text, as chains through one list.
#[derive(Default)]
struct Index<'a> {
    heads: FxHashMap<&'a [u8], (usize, usize)>,
    places: Vec<(usize, u32, usize)>,
}

impl<'a> Index<'a> {
    fn new(targets: &'a [ClaimedFile<'_>]) -> Self {
        let size = targets.iter().map(|target| target.window.count() as usize).sum();
        let mut index = Self::default();
        index.heads.reserve(size);
        index.places.reserve(size);
        for (number, target) in targets.iter().enumerate().rev() {
            for line in target.window.ranges().iter().rev().flat_map(|range| (range.start..=range.end).rev())
            {
                let (head, count) = index.heads.entry(target.source.key(line)).or_insert((usize::MAX, 0));
                index.places.push((number, line, *head));
                (*head, *count) = (index.places.len() - 1, *count + 1);
            }
        }
        index
    }

    fn count(&self, text: &str) -> usize {
        self.heads.get(key(text.as_bytes())).map_or(0, |&(_, count)| count)
    }

    fn places(&self, text: &str) -> impl Iterator<Item = (usize, u32)> {
        let head = self.heads.get(key(text.as_bytes())).and_then(|&(head, _)| self.places.get(head));
        std::iter::successors(head, |&&(_, _, next)| self.places.get(next))
            .map(|&(target, line, _)| (target, line))
    }
}

struct Aligner<'a> {
    rows: &'a [Row<'a>],
    targets: &'a [ClaimedFile<'a>],
    by: MatchBy,
    matcher: &'a Matcher<'a>,
    context: OutputContext,
}

pub fn align<'a>(
    matcher: &'a Matcher<'a>,
    context: OutputContext,
    claimed: &ClaimedLines,
) -> Vec<MatchedRows> {
    let Matcher { rows, targets, by } = *matcher;
    let aligner = Aligner { rows, targets, by, matcher, context };
    if targets.is_empty() || !(0..rows.len()).any(|at| aligner.can_anchor(at)) {
        return Vec::new();
    }
    let index = if by == MatchBy::Number { Index::default() } else { Index::new(targets) };
    let mut budget = SPARE_COMPARISONS + COMPARISONS_PER_LINE * (rows.len() + index.places.len());
    let mut found: Vec<Accepted> = Vec::new();
    let mut at = 0;
    while at < rows.len() {
        // A run extends backwards too, so a common line can leave the anchoring to a rarer one.
        let count = |at: usize| {
            if at < rows.len() && aligner.can_anchor(at) { index.count(aligner.matcher.text(at)) } else { 0 }
        };
        let defers = by != MatchBy::Line
            && by != MatchBy::Number
            && count(at) > COMMON_LINE_PLACES
            && (1..count(at)).contains(&count(at + 1));
        let best = match rows[at].number {
            _ if defers || !aligner.can_anchor(at) => Vec::new(),
            Some(number) if by == MatchBy::Number => {
                aligner.best(at, (0..targets.len()).map(|target| (target, number)), &mut budget)
            }
            _ => aligner.best(at, index.places(aligner.matcher.text(at)), &mut budget),
        };
        at = best.first().map_or(0, |candidate| candidate.rows.end).max(at + 1);
        let best = aligner.narrow(best);
        if let Some(rule) = best.first().and_then(|run| Trial { matcher, context, claimed, run }.verdict()) {
            add(&mut found, best, rule);
        }
    }
    aligner.settle(found)
}

/// Appends a run, and takes the rows that it shares with the last one from whichever did not ask for them.
fn add(found: &mut Vec<Accepted>, mut candidates: Vec<Candidate>, rule: Rule) {
    while let Some(Accepted { candidates: earlier, .. }) = found.last_mut()
        && candidates[0].rows.start < earlier[0].rows.end
    {
        let (old, new) = (earlier[0].clone(), candidates[0].clone());
        let contained = new.rows.start <= old.rows.start;
        if contained && (!old.is_asked() || (new.is_closed() && new.whole >= old.whole)) {
            found.pop();
            continue;
        }
        let (old_keeps, new_keeps) = (old.end == Edge::Asked, !contained && new.start == Edge::Asked);
        if !old_keeps || new_keeps {
            earlier.iter_mut().for_each(|candidate| candidate.keep(0..new.rows.start));
        }
        if !new_keeps || old_keeps {
            candidates.iter_mut().for_each(|candidate| candidate.keep(old.rows.end..usize::MAX));
        }
        break;
    }
    found.push(Accepted { candidates, rule });
}

impl<'a> Aligner<'a> {
    fn can_anchor(&self, at: usize) -> bool {
        let row = &self.rows[at];
        match self.by {
            _ if row.taken => false,
            MatchBy::Number => row.number.is_some(),
            // Part of one line can look like the whole of another.
            _ => !row.near_truncation && !self.matcher.text(at).trim_ascii().is_empty(),
        }
    }

    fn matches(&self, at: usize, target: &ClaimedFile<'_>, line: u32) -> bool {
        let row = &self.rows[at];
        if self.by == MatchBy::Number {
            let can_mark = match &target.claim().search {
                Some(search) => row.mark != Mark::Other || search.nameless,
                None => row.mark != Mark::Dash,
            };
            if row.number != Some(line) || !can_mark || target.claim().renumbered {
                return false;
            }
        }
        // Next to a cut, the end of a line can be all of its text and still not all of it.
        let is_whole = || {
            let own = target.source.line(line).trim_ascii_end();
            !own.is_empty() && self.matcher.text(at).as_bytes().trim_ascii_end().ends_with(own)
        };
        !row.taken && target.source.holds(line, self.matcher.text(at)) && (!row.near_truncation || is_whole())
    }

    /// The runs through row `at` that explain the most; several when they tie.
    fn best(
        &self,
        at: usize,
        places: impl Iterator<Item = (usize, u32)>,
        budget: &mut usize,
    ) -> Vec<Candidate> {
        let worth = |candidate: &Candidate| (candidate.is_asked() && candidate.whole, candidate.rows.len());
        let mut best: Vec<Candidate> = Vec::new();
        for (number, line) in places {
            if *budget == 0 {
                // The places not tried could tie with any run but one of exactly the lines asked for.
                best.retain(|candidate| worth(candidate).0);
                break;
            }
            *budget -= 1;
            let target = &self.targets[number];
            let Some((top, bottom)) = target.range_holding(line) else { continue };
            let (above, below) = match self.by {
                MatchBy::Line => (0, 0),
                _ => {
                    (at.min((line - top) as usize), (self.rows.len() - 1 - at).min((bottom - line) as usize))
                }
            };
            let beaten = best.first().is_some_and(|candidate| worth(candidate) > (true, above + below + 1));
            // Rows that fill the output from cut to cut, and already tie, can only be won at a window's edge.
            let is_one_more = best.len() > 1 && best[0].whole && self.fills_a_piece(&best[0]) && {
                let (first, last) = (
                    line.saturating_sub(at.saturating_sub(best[0].rows.start) as u32),
                    line + best[0].rows.end.saturating_sub(at) as u32,
                );
                best[0].target == number && first > top + WINDOW_MARGIN && last + WINDOW_MARGIN < bottom
            };
            if beaten || is_one_more || !self.matches(at, target, line) {
                continue;
            }
            let up =
                (1..=above).take_while(|&step| self.matches(at - step, target, line - step as u32)).count();
            let down =
                (1..=below).take_while(|&step| self.matches(at + step, target, line + step as u32)).count();
            *budget = budget.saturating_sub(up + down);
            let candidate = self.with_edges(at - up..at + down + 1, number, line - up as u32);
            if best.first().is_none_or(|other| worth(&candidate) > worth(other)) {
                best = vec![candidate];
            } else if candidate.rows == best[0].rows && worth(&candidate) == worth(&best[0]) {
                *budget = budget.saturating_sub(TIE_COST);
                best.push(candidate);
            }
        }
        best
    }

    fn fills_a_piece(&self, candidate: &Candidate) -> bool {
        (candidate.rows.start == 0 || candidate.start == Edge::Cut)
            && (candidate.rows.end == self.rows.len() || candidate.end == Edge::Cut)
    }

    /// Judges the edges of a run, and drops blank rows there that something else may have printed.
    fn with_edges(&self, mut rows: Range<usize>, number: usize, mut first: u32) -> Candidate {
        let target = &self.targets[number];
        let (claim, source) = (target.claim(), &target.source);
        let (top, bottom) = target.range_holding(first).unwrap_or_default();
        // Scripts count from 0, or compare with `>` and `<`.
        let loose = claim.fidelity == Fidelity::Altered;
        let mentioned =
            |line: u32, off: u32| claim.integers.iter().any(|&n| n == line || (loose && n == off));
        let asks_start = |line: u32| claim.search.is_none() && (line == top || mentioned(line, line - 1));
        let asks_end = |line: u32| claim.search.is_none() && (line == bottom || mentioned(line, line + 1));
        let is_padding = |at: usize, beyond: Option<&Row<'_>>| {
            self.by != MatchBy::Number
                && self.rows[at].is_blank()
                && !(self.context.alone && beyond.is_none_or(|row| row.near_truncation || row.text == "--"))
        };
        let before = |rows: &Range<usize>| rows.start.checked_sub(1).map(|at| &self.rows[at]);
        while rows.len() > 1 && is_padding(rows.start, before(&rows)) && !asks_start(first) {
            (rows.start, first) = (rows.start + 1, first + 1);
        }
        let last = |rows: &Range<usize>, first: u32| first + rows.len() as u32 - 1;
        while rows.len() > 1
            && is_padding(rows.end - 1, self.rows.get(rows.end))
            && !asks_end(last(&rows, first))
        {
            rows.end -= 1;
        }
        // Just past the lines that were asked for, a match is the chance work of the next command.
        if self.context.several && rows.len() > TRIMMED_RUN_ROWS {
            let early =
                (0..=CHANCE_LINES).find(|&step| mentioned(first + step, first + step - 1)).unwrap_or(0);
            let last = last(&rows, first);
            let late = (0..=CHANCE_LINES).find(|&step| mentioned(last - step, last - step + 1)).unwrap_or(0);
            (rows, first) = (rows.start + early as usize..rows.end - late as usize, first + early);
        }
        // Agents strip blank lines from both ends of the output.
        let is_blank = |line: &u32| source.key(*line).is_empty();
        let is_cut = |row: Option<&Row<'_>>| row.is_some_and(|row| row.near_truncation);
        let start = match before(&rows) {
            Some(_)
                if is_cut(
                    self.rows[..rows.start].iter().rev().take(MARKER_ROWS).find(|row| !row.is_blank()),
                ) =>
            {
                Edge::Cut
            }
            _ if asks_start(first) => Edge::Asked,
            None if (top..first).rev().take_while(is_blank).any(asks_start) => Edge::Asked,
            None => Edge::Cut,
            Some(_) => Edge::Open,
        };
        let end = match self.rows.get(rows.end) {
            Some(_) if is_cut(self.rows[rows.end..].iter().take(MARKER_ROWS).find(|row| !row.is_blank())) => {
                Edge::Cut
            }
            _ if asks_end(last(&rows, first)) => Edge::Asked,
            None if (last(&rows, first) + 1..=bottom).take_while(is_blank).any(asks_end) => Edge::Asked,
            None => Edge::Cut,
            Some(_) => Edge::Open,
        };
        Candidate {
            rows,
            target: number,
            first,
            start,
            end,
            whole: claim.fidelity == Fidelity::Whole && !claim.old,
        }
    }

    /// Of runs over the same rows, those that nothing tells apart.
    fn narrow(&self, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
        if candidates.len() < 2 {
            return candidates;
        }
        let rank = |candidate: &Candidate| {
            let claim = self.targets[candidate.target].claim();
            let asked_edges = match (candidate.start, candidate.end) {
                // Any script may begin at the top, but not one that speaks of later lines.
                _ if candidate.first == 1
                    && claim.integers.iter().any(|&line| line as usize > candidate.rows.len() + 1) =>
                {
                    0
                }
                (Edge::Asked, Edge::Asked) => 2,
                (Edge::Asked, Edge::Cut) | (Edge::Cut, Edge::Asked) => u8::from(candidate.whole),
                _ => 0,
            };
            let comes_first = candidate.target == 0
                && candidate.rows.start == 0
                && claim.certain
                && candidate.start == Edge::Asked;
            let comes_first = comes_first
                && self.targets[0]
                    .range_holding(candidate.first)
                    .is_some_and(|(top, _)| top == candidate.first);
            let other_files = comes_first && self.targets.len() > 1 && claim.integers.is_empty();
            (
                self.matcher.heading(candidate),
                asked_edges,
                self.matcher.is_picked(candidate),
                other_files,
                self.matcher.is_indented_alike(candidate),
                claim.certain,
            )
        };
        let ranks: Vec<_> = candidates.iter().map(rank).collect();
        let (best, mut ranks) = (ranks.iter().max(), ranks.iter());
        candidates.retain(|_| ranks.next() == best);
        // Two claims on the same lines leave no doubt about the lines; the lesser credit is taken.
        let place = |candidate: &Candidate| (&self.targets[candidate.target].source.path, candidate.first);
        candidates.sort_by_key(|candidate| {
            (place(candidate), self.targets[candidate.target].claim().search.is_none())
        });
        if candidates.iter().all(|candidate| place(candidate) == place(&candidates[0])) {
            candidates.truncate(1);
        }
        candidates
    }

    /// Rows that fit several places are credited when they appear once for each, or when a search
    /// that skips nothing must have begun with the first.
    fn settle(&self, found: Vec<Accepted>) -> Vec<MatchedRows> {
        let uncut = found.iter().any(|run| run.candidates.len() > 1)
            && self.rows.iter().all(|row| !row.near_truncation);
        let mut runs = Vec::new();
        let mut tied: FxHashMap<_, Vec<Accepted>> = FxHashMap::default();
        for accepted in found {
            let Candidate { ref rows, target, first, .. } = accepted.candidates[0];
            match accepted.candidates.len() {
                1 => runs.push(MatchedRows { rows: rows.clone(), target, first, rule: accepted.rule }),
                places => tied.entry((target, first, rows.len(), places)).or_default().push(accepted),
            }
        }
        if tied.is_empty() {
            return runs;
        }
        let used: FxHashSet<_> = runs.iter().map(|run| (run.target, run.first, run.rows.len())).collect();
        for copies in tied.into_values() {
            let is_free = |place: &&Candidate| !used.contains(&(place.target, place.first, place.rows.len()));
            let places: Vec<_> = copies[0].candidates.iter().filter(is_free).collect();
            let Some(first) = places.first() else { continue };
            let search = self.targets[first.target].claim().search.as_ref();
            let in_order = uncut
                && search.is_some_and(|search| search.from_top)
                && places.iter().all(|candidate| candidate.target == first.target);
            if copies.len() >= places.len() || in_order {
                runs.extend(copies.iter().zip(places.iter().cycle()).map(|(copy, place)| MatchedRows {
                    rows: copy.candidates[0].rows.clone(),
                    rule: copy.rule,
                    target: place.target,
                    first: place.first,
                }));
            }
        }
        runs
    }
}
