//! Placing hunks in a file.
//!
//! A numbered hunk goes to the exact match nearest its number, as with `git apply`. One without a
//! number follows `apply_patch`: the first match after its anchors and the hunk before, under ever
//! looser comparison, and the file always ends in a newline.

use std::cell::Cell;

use crate::model::hunk::{BOM, uses_crlf};
use crate::model::{Hunk, HunkLine, split_lines};

/// In a file of alike lines each hunk nearly fits everywhere, and the work is the product of their sizes.
const MOST_COMPARISONS: usize = 30_000_000;

pub fn apply_hunks(hunks: &[Hunk], content: &[u8]) -> Option<Vec<u8>> {
    patch(hunks, content, false)
}

/// A candidate for the file before the hunks, which the caller must check by applying them.
pub fn unapply_hunks(hunks: &[Hunk], content: &[u8]) -> Option<Vec<u8>> {
    let mut shift = 0;
    let reversed = hunks.iter().map(|hunk| {
        let old_start = hunk.old_start.map(|start| start.saturating_add_signed(shift));
        let lines = hunk.lines.iter().cloned().map(|line| match line {
            HunkLine::Added(text) => {
                shift += 1;
                HunkLine::Removed(text)
            }
            HunkLine::Removed(text) => {
                shift -= 1;
                HunkLine::Added(text)
            }
            context => context,
        });
        Hunk {
            old_start,
            lines: lines.collect(),
            // An anchor may be a line that an earlier hunk removed.
            anchors: Vec::new(),
            at_end: hunk.at_end || (old_start.is_none() && old_lines(&hunk.lines).is_empty()),
            old_unterminated: hunk.new_unterminated,
            new_unterminated: hunk.old_unterminated,
        }
    });
    patch(&reversed.collect::<Vec<_>>(), content, true)
}

/// A hunk's lines, and the index of the file's line where they begin.
struct Placed<'a> {
    at: usize,
    lines: &'a [HunkLine],
    hunk: &'a Hunk,
}

fn patch(hunks: &[Hunk], content: &[u8], unique: bool) -> Option<Vec<u8>> {
    let names_mark = hunks.iter().flat_map(|hunk| &hunk.lines).any(
        |line| matches!(line, HunkLine::Context(text) | HunkLine::Removed(text) if text.starts_with(BOM)),
    );
    let body = if names_mark { content } else { content.strip_prefix(BOM.as_bytes()).unwrap_or(content) };
    let file: Vec<&[u8]> = split_lines(body).collect();
    let lines = Lines { all: &file, comparisons: Cell::new(0) };
    let mut placed = place(hunks, &lines, unique)?;
    if lines.comparisons.get() > MOST_COMPARISONS {
        return None;
    }
    placed.sort_by_key(|placed| placed.at);

    let usual = if uses_crlf(body) { "\r\n" } else { "\n" };
    let mut result = content[..content.len() - body.len()].to_vec();
    let terminate = |result: &mut Vec<u8>| {
        if result.len() > content.len() - body.len() && !result.ends_with(b"\n") {
            result.extend_from_slice(usual.as_bytes());
        }
    };
    let mut next = 0;
    for Placed { at, lines, hunk } in placed {
        file.get(next..at)?.iter().for_each(|line| result.extend_from_slice(line));
        next = at;
        // A hunk that spells out the file's CRs means its new lines literally too.
        let literal = old_lines(lines).iter().any(|line| line.ends_with('\r'));
        let last_new = lines.iter().rposition(|line| !matches!(line, HunkLine::Removed(_)));
        for (index, line) in lines.iter().enumerate() {
            match line {
                HunkLine::Removed(_) => {}
                HunkLine::Context(text) if exact(file[next], text) => result.extend_from_slice(file[next]),
                HunkLine::Context(text) | HunkLine::Added(text) => {
                    terminate(&mut result);
                    result.extend_from_slice(text.as_bytes());
                    if !(hunk.new_unterminated && Some(index) == last_new) {
                        result.extend_from_slice(
                            if literal || text.ends_with('\r') { "\n" } else { usual }.as_bytes(),
                        );
                    }
                }
            }
            next += usize::from(!matches!(line, HunkLine::Added(_)));
        }
    }
    file[next..].iter().for_each(|line| result.extend_from_slice(line));
    if hunks.iter().any(|hunk| hunk.old_start.is_none()) {
        terminate(&mut result);
    }
    Some(result)
}

struct Lines<'a> {
    all: &'a [&'a [u8]],
    comparisons: Cell<usize>,
}

fn place<'a>(hunks: &'a [Hunk], file: &Lines<'_>, unique: bool) -> Option<Vec<Placed<'a>>> {
    let (mut from, mut drift) = (0, 0);
    let mut placed = Vec::new();
    for hunk in hunks {
        for anchor in &hunk.anchors {
            from = loose_matches(file, &[anchor], from, false).first()? + 1;
        }
        let mut lines = &hunk.lines[..];
        let mut old = old_lines(lines);
        let at = if let Some(start) = hunk.old_start {
            let stated = (start as usize).saturating_sub(1);
            let expected = stated.saturating_add_signed(drift);
            let found = matches(file, &old, from, hunk.at_end, exact);
            let at = found.iter().copied().min_by_key(|at| at.abs_diff(expected))?;
            if at != expected && (old.is_empty() || (unique && found.len() > 1)) {
                return None;
            }
            drift = at.checked_signed_diff(stated)?;
            at
        } else if old.is_empty() {
            if unique && !hunk.at_end {
                return None;
            }
            placed.push(Placed { at: file.all.len(), lines, hunk });
            continue;
        } else {
            let mut found = loose_matches(file, &old, from, hunk.at_end);
            // Models end a hunk with an empty line that stands for the file's final newline.
            if let ([], [rest @ .., HunkLine::Context(last)]) = (&found[..], lines)
                && last.is_empty()
                && old.len() > 1
            {
                (lines, old) = (rest, old_lines(rest));
                found = loose_matches(file, &old, from, hunk.at_end);
            }
            if unique && found.len() > 1 {
                return None;
            }
            *found.first()?
        };
        from = at + old.len();
        placed.push(Placed { at, lines, hunk });
    }
    Some(placed)
}

fn old_lines(lines: &[HunkLine]) -> Vec<&str> {
    let old = lines.iter().filter_map(|line| match line {
        HunkLine::Context(text) | HunkLine::Removed(text) => Some(text.as_str()),
        HunkLine::Added(_) => None,
    });
    old.collect()
}

type Comparison = fn(&[u8], &str) -> bool;

fn matches(file: &Lines<'_>, wanted: &[&str], from: usize, at_end: bool, same: Comparison) -> Vec<usize> {
    let Some(last) = file.all.len().checked_sub(wanted.len()) else { return Vec::new() };
    let starts = if at_end { last.max(from) } else { from }..=last;
    // A long line counts as several, since trimming it may read it all.
    let count = |bytes: usize| {
        file.comparisons.set(file.comparisons.get() + 1 + bytes / 32);
        file.comparisons.get() <= MOST_COMPARISONS
    };
    let fits = |&at: &usize| {
        file.all[at..]
            .iter()
            .zip(wanted)
            .all(|(line, text)| count(line.len() + text.len()) && same(line, text))
    };
    starts.take_while(|_| count(0)).filter(fits).collect()
}

/// The matches under the strictest comparison that has any.
fn loose_matches(file: &Lines<'_>, wanted: &[&str], from: usize, at_end: bool) -> Vec<usize> {
    let comparisons: [Comparison; 4] = [
        exact,
        |line, text| line.trim_ascii_end() == text.as_bytes().trim_ascii_end(),
        |line, text| line.trim_ascii() == text.as_bytes().trim_ascii(),
        |line, text| {
            String::from_utf8_lossy(line).trim().chars().map(plain).eq(text.trim().chars().map(plain))
        },
    ];
    let mut found = comparisons.into_iter().map(|same| matches(file, wanted, from, at_end, same));
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

fn exact(line: &[u8], text: &str) -> bool {
    // Most lines are ruled out by their length alone.
    line.len() <= text.len() + 2 && matches!(line.strip_prefix(text.as_bytes()), Some(b"" | b"\n" | b"\r\n"))
}

/// The ASCII character that a model types for a typographic one.
fn plain(character: char) -> char {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        _ => character,
    }
}
