//! Maps the lines that were read in one content of a file to their places in a later one. No I/O.
//!
//! A line is only ever mapped to the same text, so a line that changed is unread again.

use std::cell::LazyCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::diff::{LineChange, changes_between};
use crate::model::{LineSet, split_lines, without_ending};

/// A run of matching lines with this many letters and digits is not a match by chance.
const DISTINCTIVE_RUN: usize = 40;
/// Neither is a single line with this many, if each content has it only once.
const DISTINCTIVE_LINE: usize = 8;
/// Taking out up to this many lines between two sure matches is an edit, not a rewrite.
const SMALL_EDIT: usize = 2;

/// The old lines `old` now start at line `new`. Both count from 0.
#[derive(Clone, Debug)]
struct Run {
    old: Range<usize>,
    new: usize,
}

/// The lines that two contents share, in order.
pub(super) struct LineMap(Vec<Run>);

/// Where two contents differ, other than in their line endings.
pub(super) fn changes(old: &[u8], new: &[u8]) -> Vec<LineChange> {
    changes_between(split_lines(old).map(without_ending), split_lines(new).map(without_ending))
}

impl LineMap {
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let Self(runs) = Self::with_chance_matches(old, new);
        let [old, new] = [old, new].map(|text| split_lines(text).map(without_ending).collect::<Vec<_>>());
        Self(without_chance_matches(&runs, &old, &new))
    }

    /// Every line that a diff leaves alone.
    fn with_chance_matches(old: &[u8], new: &[u8]) -> Self {
        let mut runs = Vec::new();
        let mut next = (0, 0);
        for LineChange { before, after } in changes(old, new) {
            runs.push(Run { old: next.0..before.start as usize, new: next.1 });
            next = (before.end as usize, after.end as usize);
        }
        runs.push(Run { old: next.0..split_lines(old).count(), new: next.1 });
        runs.retain(|run| !run.old.is_empty());
        Self(runs)
    }

    /// The new numbers of those of `lines` that are unchanged.
    pub fn carry(&self, lines: &LineSet) -> LineSet {
        let mut carried = LineSet::default();
        for range in lines.ranges() {
            let wanted = (range.start as usize).saturating_sub(1)..range.end as usize;
            let reached = &self.0[self.0.partition_point(|run| run.old.end <= wanted.start)..];
            for run in reached.iter().take_while(|run| run.old.start < wanted.end) {
                let moved = |line: usize| (line - run.old.start + run.new) as u32;
                carried.add(moved(wanted.start.max(run.old.start)) + 1, moved(wanted.end.min(run.old.end)));
            }
        }
        carried
    }
}

/// A diff pairs up the blank lines and braces of any two texts. Such a match stands only where the
/// text around it, up to the nearest distinctive matches, was not rewritten.
fn without_chance_matches(runs: &[Run], old: &[&[u8]], new: &[&[u8]]) -> Vec<Run> {
    let letters = |lines: &[&[u8]]| {
        lines
            .iter()
            .copied()
            .flatten()
            .filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
            .count()
    };
    let copies = LazyCell::new(|| {
        let mut copies: FxHashMap<&[u8], usize> = FxHashMap::default();
        old.iter().chain(new).for_each(|line| *copies.entry(line).or_default() += 1);
        copies
    });
    let is_distinctive = |run: &Run| {
        let lines = &old[run.old.clone()];
        letters(lines) >= DISTINCTIVE_RUN
            || lines.iter().any(|line| letters(&[line]) >= DISTINCTIVE_LINE && copies[line] == 2)
    };
    let distinctive: Vec<usize> = (0..runs.len()).filter(|&index| is_distinctive(&runs[index])).collect();

    let mut kept = Vec::new();
    let (mut first_run, mut first_line) = (0, 0);
    for index in distinctive.iter().copied().chain([runs.len()]) {
        let doubtful = &runs[first_run..index];
        let stretch = &old[first_line..runs.get(index).map_or(old.len(), |run| run.old.start)];
        let lines_gone = stretch.len() - doubtful.iter().map(|run| run.old.len()).sum::<usize>();
        let letters_kept: usize = doubtful.iter().map(|run| letters(&old[run.old.clone()])).sum();
        if letters_kept * 2 >= letters(stretch) || !distinctive.is_empty() && lines_gone <= SMALL_EDIT {
            kept.extend_from_slice(doubtful);
        }
        if let Some(run) = runs.get(index) {
            kept.push(run.clone());
            (first_run, first_line) = (index + 1, run.old.end);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn carried(old: &str, new: &str) -> String {
        LineMap::between(old.as_bytes(), new.as_bytes()).carry(&LineSet::span(1, u32::MAX)).to_string()
    }

    #[test]
    fn line_endings_alone_do_not_make_a_line_new() {
        assert_eq!(carried("a\nb\nc", "a\r\nb\r\nc\r\nd\r\n"), "1-3");
    }

    #[test]
    fn braces_and_blank_lines_of_a_rewritten_file_earn_nothing() {
        let old = "fn price() {\n    base * rate\n}\n\nfn tax() {\n    price() / 5\n}\n";
        let new = "fn open() {\n    File::open(name)\n}\n\nfn close() {\n    drop(file)\n}\n";
        assert_eq!(carried(old, new), "");
        let header = "// Copyright the authors of the shop, all rights reserved.\n";
        assert_eq!(carried(&[header, old].concat(), &[header, new].concat()), "1");
    }

    #[test]
    fn a_brace_beside_a_small_edit_stays_read() {
        let old = "fn total_price() {\n    base * rate\n}\n";
        assert_eq!(carried(old, &old.replace('*', "+")), "1,3");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_line_is_only_ever_carried_to_the_same_text(
            old in prop::collection::vec("|\\}|x|a long line [a-d]", 0..30),
            new in prop::collection::vec("|\\}|x|a long line [a-d]", 0..30),
        ) {
            let text = |lines: &[String]| lines.iter().flat_map(|line| [line, "\n"]).collect::<String>();
            let map = LineMap::between(text(&old).as_bytes(), text(&new).as_bytes());
            for (number, line) in (1..).zip(&old) {
                for now in map.carry(&LineSet::span(number, number)).lines() {
                    prop_assert_eq!(line, &new[now as usize - 1]);
                }
            }
        }

        #[test]
        fn distinct_lines_survive_any_edits_around_them(edits in prop::collection::vec(0..4u8, 1..40)) {
            let (mut old, mut new, mut survivors) = (String::new(), String::new(), LineSet::default());
            for (number, edit) in edits.into_iter().enumerate() {
                let line = format!("original line {number}\n");
                old += &line;
                if edit & 1 == 1 {
                    new += &format!("inserted {number}\n");
                }
                if edit & 2 == 2 {
                    new += &line;
                    let now = new.lines().count() as u32;
                    survivors.add(now, now);
                }
            }
            prop_assert_eq!(carried(&old, &new), survivors.to_string());
        }
    }
}
