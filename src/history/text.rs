//! Compares two versions of a file the way a reader would: a line whose spacing changed, that was
//! wrapped or joined, or that moved, is still the same line. No I/O. Line numbers start at 1.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::diff::changes_between;
use crate::model::{LineSet, split_lines};

/// Consecutive matching lines of this weight do not match by chance.
const DISTINCTIVE: usize = 40;
/// A lighter block counts as moved only if it is at least half of what was added or removed there.
pub(super) const MOVED_BLOCK: usize = 20;
/// How many unchanged lines around the changes take part in a diff, which uses them to place its hunks.
const CONTEXT_LINES: usize = 16;
/// How far ahead in a hunk the start of a wrapped statement is looked for.
const REFLOW_LOOKAHEAD: usize = 64;
/// A line that occurs more often than this says nothing about where a block came from.
const MAX_COPIES: usize = 16;

/// Which differences leave a line the same line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// Spacing and line breaks.
    Spacing,
    /// Also the kind of quotes, a final comma or semicolon, the brackets that wrapping adds, and order.
    Formatter,
}

/// Line `new` of one version came from line `old` of another. A joined line has several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    pub new: u32,
    pub old: u32,
}

/// Equal to any line that differs from it only in spacing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Line<'a> {
    pub number: u32,
    pub text: &'a [u8],
    key: u64,
}

impl PartialEq for Line<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Line<'_> {}

impl Hash for Line<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.key);
    }
}

impl AsRef<[u8]> for Line<'_> {
    fn as_ref(&self) -> &[u8] {
        self.text
    }
}

impl Line<'_> {
    pub fn weight(&self) -> usize {
        weight(self.text)
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// How much a line says: the number of its letters and digits.
pub fn weight(line: &[u8]) -> usize {
    line.iter().filter(|byte| is_word(**byte)).count()
}

pub(super) fn total_weight(lines: &[Line<'_>]) -> usize {
    lines.iter().map(Line::weight).sum()
}

/// A hash that is the same for lines that differ only within `tolerance`. Spaces inside quotes count.
pub fn line_key(line: &[u8], tolerance: Tolerance) -> u64 {
    let is_loose = tolerance == Tolerance::Formatter;
    let mut line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
    if let (true, [rest @ .., b',' | b';']) = (is_loose, line) {
        line = rest;
    }
    // FNV-1a, fed a byte at a time so that no normalised copy is needed.
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    let mut feed = |byte: u8| hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let (mut quoted_until, mut after_word, mut after_space) = (0, false, false);
    for (index, &byte) in line.iter().enumerate() {
        if index >= quoted_until {
            if byte.is_ascii_whitespace() {
                after_space = true;
                continue;
            }
            if let b'"' | b'\'' = byte {
                quoted_until = memchr::memchr(byte, &line[index + 1..]).map_or(0, |end| index + end + 2);
            }
        }
        if after_word && after_space && is_word(byte) {
            feed(b' ');
        }
        feed(if is_loose && byte == b'\'' { b'"' } else { byte });
        (after_word, after_space) = (is_word(byte), false);
    }
    hash
}

fn numbered(text: &[u8], first: u32) -> Vec<Line<'_>> {
    let line = |(number, text)| Line { number, text, key: line_key(text, Tolerance::Spacing) };
    (first..).zip(split_lines(text)).map(line).collect()
}

/// One place where two versions differ by more than spacing.
#[derive(Clone, Debug)]
pub(super) struct Hunk<'a> {
    pub removed: Vec<Line<'a>>,
    pub added: Vec<Line<'a>>,
    /// The numbers of the first lines after it.
    next: Match,
}

/// The line numbers of a hunk. An empty side starts at the line that follows it.
pub struct Place {
    pub removed: Range<u32>,
    pub added: Range<u32>,
}

pub struct Comparison<'a> {
    pub(super) hunks: Vec<Hunk<'a>>,
}

impl<'a> Comparison<'a> {
    /// Apart from comparing the bytes, the work depends only on the span from the first change to the last.
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        let (head, tail) = common_ends(old, new);
        let first = 1 + memchr::memchr_iter(b'\n', &old[..head]).count() as u32;
        let [old, new] = [old, new].map(|text| numbered(&text[head..text.len() - tail], first));
        let part =
            |lines: &[Line<'a>], range: &Range<u32>| lines[range.start as usize..range.end as usize].to_vec();
        let hunks =
            changes_between(old.iter().copied(), new.iter().copied()).into_iter().map(|change| Hunk {
                removed: part(&old, &change.before),
                added: part(&new, &change.after),
                next: Match { new: first + change.after.end, old: first + change.before.end },
            });
        Self { hunks: hunks.collect() }
    }

    /// The old number of a new line that is in no hunk.
    pub fn unchanged(&self, line: u32) -> Option<u32> {
        let passed = self.hunks.partition_point(|hunk| hunk.next.new <= line);
        let next_added = self.hunks.get(passed).and_then(|hunk| hunk.added.first());
        if next_added.is_some_and(|first| first.number <= line) {
            return None;
        }
        Some(self.hunks[..passed].last().map_or(line, |hunk| line - hunk.next.new + hunk.next.old))
    }

    /// Takes the lines that were only wrapped, joined or moved out of the hunks, and gives their matches.
    pub(super) fn rearranged(&self, tolerance: Tolerance) -> Rearranged<'a> {
        let mut matches: Vec<_> = self.hunks.iter().flat_map(|hunk| reflowed(hunk, tolerance)).collect();
        let mut added = Blocks(self.hunks.iter().map(|hunk| hunk.added.clone()).collect());
        let mut removed = self.removed();
        added.remove(matches.iter().map(|found| found.new));
        removed.remove(matches.iter().map(|found| found.old));
        // Sorting imports moves lines that are too short to count otherwise.
        let least = if tolerance == Tolerance::Formatter { 4 } else { MOVED_BLOCK };
        matches.extend(added.take_moved(&mut removed, least));
        Rearranged { matches, added, removed }
    }

    pub(super) fn removed(&self) -> Blocks<'a> {
        Blocks(self.hunks.iter().map(|hunk| hunk.removed.clone()).collect())
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.hunks.iter().map(|Hunk { removed, added, next }| Place {
            removed: next.old - removed.len() as u32..next.old,
            added: next.new - added.len() as u32..next.new,
        })
    }

    /// The old lines that are in a hunk.
    pub fn removed_lines(&self) -> LineSet {
        self.hunks.iter().flat_map(|hunk| &hunk.removed).map(|line| line.number).collect()
    }
}

/// Where the lines of `new` came from in `old`, in the order of `new`. A line with no match is new.
pub fn align(old: &[u8], new: &[u8], tolerance: Tolerance) -> Vec<Match> {
    let comparison = Comparison::new(old, new);
    let mut matches = comparison.rearranged(tolerance).matches;
    let numbers = 1..=split_lines(new).count() as u32;
    matches.extend(numbers.filter_map(|new| Some(Match { new, old: comparison.unchanged(new)? })));
    matches.sort_unstable();
    matches
}

/// How many bytes of whole lines at each end are the same in both, and far enough from any change.
fn common_ends(old: &[u8], new: &[u8]) -> (usize, usize) {
    const CHUNK: usize = 64;
    let same_bytes = |(a, b): &(&[u8], &[u8])| a == b;
    let same = old.chunks_exact(CHUNK).zip(new.chunks_exact(CHUNK)).take_while(same_bytes).count() * CHUNK;
    let head = memchr::memrchr_iter(b'\n', &old[..same]).nth(CONTEXT_LINES).map_or(0, |end| end + 1);
    let (old, new) = (&old[same..], &new[same..]);
    let same = old.rchunks_exact(CHUNK).zip(new.rchunks_exact(CHUNK)).take_while(same_bytes).count() * CHUNK;
    let end_of_context = memchr::memchr_iter(b'\n', &old[old.len() - same..]).nth(CONTEXT_LINES);
    (head, end_of_context.map_or(0, |end| same - end - 1))
}

pub(super) struct Rearranged<'a> {
    pub matches: Vec<Match>,
    /// What is left of the hunks.
    pub added: Blocks<'a>,
    pub removed: Blocks<'a>,
}

/// Matches groups of lines of a hunk that hold the same text, broken in different places.
fn reflowed(hunk: &Hunk<'_>, tolerance: Tolerance) -> Vec<Match> {
    if hunk.removed.is_empty() || hunk.added.is_empty() {
        return Vec::new();
    }
    let is_loose = tolerance == Tolerance::Formatter;
    let squeeze = |line: &Line<'_>| -> Vec<u8> {
        let is_layout = |byte: &&u8| byte.is_ascii_whitespace() || is_loose && b"(),;".contains(byte);
        let kept = line.text.iter().filter(|byte| !is_layout(byte));
        kept.map(|&byte| if is_loose && byte == b'\'' { b'"' } else { byte }).collect()
    };
    let [old, new] = [&hunk.removed, &hunk.added].map(|lines| lines.iter().map(squeeze).collect::<Vec<_>>());
    let (mut matches, mut next_old, mut next_new) = (Vec::new(), 0, 0);
    while next_new < new.len() {
        let group = (next_old..old.len().min(next_old + REFLOW_LOOKAHEAD)).find_map(|start| {
            let pairs = same_text(&old[start..], &new[next_new..])?;
            // Within one line, a bracket or a space in a string is no matter of layout.
            let key = |line: &Line<'_>| line_key(line.text, tolerance);
            let is_same = pairs.len() > 1 || key(&hunk.removed[start]) == key(&hunk.added[next_new]);
            is_same.then_some((start, pairs))
        });
        let Some((start, pairs)) = group else {
            next_new += 1;
            continue;
        };
        let first_new = next_new;
        for (old, new) in pairs {
            matches.push(Match {
                new: hunk.added[first_new + new].number,
                old: hunk.removed[start + old].number,
            });
            (next_old, next_new) = (start + old + 1, first_new + new + 1);
        }
    }
    matches
}

/// The indices of the lines that overlap, if some first lines of each side join to the same text.
fn same_text(old: &[Vec<u8>], new: &[Vec<u8>]) -> Option<Vec<(usize, usize)>> {
    let (mut rest_old, mut rest_new) = (&old.first()?[..], &new.first()?[..]);
    if rest_old.first()? != rest_new.first()? {
        return None;
    }
    let (mut pairs, mut at_old, mut at_new) = (Vec::new(), 0, 0);
    loop {
        let shared = rest_old.len().min(rest_new.len());
        if rest_old[..shared] != rest_new[..shared] {
            return None;
        }
        pairs.push((at_old, at_new));
        (rest_old, rest_new) = (&rest_old[shared..], &rest_new[shared..]);
        if !rest_old.is_empty() {
            at_new += 1;
            rest_new = new.get(at_new)?;
        } else if !rest_new.is_empty() {
            at_old += 1;
            rest_old = old.get(at_old)?;
        } else {
            break;
        }
    }
    // A closing bracket on a line of its own ends a wrapped statement.
    if pairs.len() > 1 {
        let closing = |lines: &[Vec<u8>]| lines.iter().take_while(|line| line.is_empty()).count();
        pairs.extend((1..=closing(&new[at_new + 1..])).map(|more| (at_old, at_new + more)));
        let last_new = pairs[pairs.len() - 1].1;
        pairs.extend((1..=closing(&old[at_old + 1..])).map(|more| (at_old + more, last_new)));
    }
    Some(pairs)
}

/// Lines of one version that have no match yet, in order and grouped by their hunks.
#[derive(Clone, Debug, Default)]
pub(super) struct Blocks<'a>(pub Vec<Vec<Line<'a>>>);

impl<'a> Blocks<'a> {
    pub fn lines(&self) -> impl Iterator<Item = &Line<'a>> {
        self.0.iter().flatten()
    }

    pub fn remove(&mut self, numbers: impl Iterator<Item = u32>) {
        let numbers: FxHashSet<u32> = numbers.collect();
        self.0.iter_mut().for_each(|block| block.retain(|line| !numbers.contains(&line.number)));
        self.0.retain(|block| !block.is_empty());
    }

    /// Keeps the blocks that have one of `wanted`, and says whether there is any.
    pub fn narrow(&mut self, wanted: &LineSet) -> bool {
        self.0.retain(|block| block.iter().any(|line| wanted.contains(line.number)));
        !self.0.is_empty()
    }

    /// The lines that `other` has in the same place. These blocks are lines of `text`.
    pub fn found_in(&self, other: &[u8], text: &[u8]) -> Vec<Match> {
        let comparison = Comparison::new(other, text);
        let mut rearranged = comparison.rearranged(Tolerance::Formatter).matches;
        rearranged.sort_unstable();
        let sources = |line: &Line<'_>| {
            let from = &rearranged[rearranged.partition_point(|found| found.new < line.number)..];
            let unchanged = comparison.unchanged(line.number).map(|old| Match { new: line.number, old });
            let number = line.number;
            from.iter().copied().take_while(move |found| found.new == number).chain(unchanged)
        };
        let in_block = |block: &Vec<Line<'_>>| {
            let matched: Vec<_> =
                block.iter().copied().filter(|line| sources(line).next().is_some()).collect();
            if total_weight(&matched) * 2 >= total_weight(block) {
                return matched.iter().flat_map(sources).collect();
            }
            let runs = matched.chunk_by(|line, next| line.number + 1 == next.number);
            runs.filter(|run| total_weight(run) >= DISTINCTIVE)
                .flatten()
                .flat_map(sources)
                .collect::<Vec<_>>()
        };
        self.0.iter().flat_map(in_block).collect()
    }

    /// Takes the lines that came from `removed` out of both. `least` is the weight of the lightest
    /// block that can count as moved.
    pub fn take_moved(&mut self, removed: &mut Blocks<'_>, least: usize) -> Vec<Match> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut places: FxHashMap<u64, Vec<(usize, usize)>> = FxHashMap::default();
        for (block, lines) in removed.0.iter().enumerate() {
            for (index, line) in lines.iter().enumerate().filter(|(_, line)| line.weight() > 0) {
                places.entry(line.key).or_default().push((block, index));
            }
        }
        places.retain(|_, places| places.len() <= MAX_COPIES);
        let source_weights: Vec<_> = removed.0.iter().map(|block| total_weight(block)).collect();
        let (mut matches, mut taken) = (Vec::new(), FxHashSet::default());
        for added in &self.0 {
            let runs = shared_runs(added, removed, &places, &mut taken);
            // The pieces of a block that was edited as it moved count together.
            let mut shared: FxHashMap<usize, usize> = FxHashMap::default();
            runs.iter().for_each(|run| *shared.entry(run.source).or_default() += run.weight);
            let added_weight = total_weight(added);
            for run in runs {
                let (shared, smaller) = (shared[&run.source], added_weight.min(source_weights[run.source]));
                let is_most = shared >= MOVED_BLOCK && shared * 2 >= smaller;
                let is_whole = shared >= least && shared == smaller && run.matches.len() <= 2;
                if run.weight >= DISTINCTIVE || is_most || is_whole {
                    matches.extend(run.matches);
                } else {
                    run.matches.iter().for_each(|found| _ = taken.remove(&found.old));
                }
            }
        }
        self.remove(matches.iter().map(|found| found.new));
        removed.remove(matches.iter().map(|found| found.old));
        matches
    }
}

/// Consecutive lines that a block of added lines shares with one block of removed lines.
struct Run {
    source: usize,
    weight: usize,
    matches: Vec<Match>,
}

/// Goes through `added`, and takes the longest run through each line. No removed line is used twice.
fn shared_runs(
    added: &[Line<'_>],
    removed: &Blocks<'_>,
    places: &FxHashMap<u64, Vec<(usize, usize)>>,
    taken: &mut FxHashSet<u32>,
) -> Vec<Run> {
    let (mut runs, mut index, mut free_from) = (Vec::new(), 0, 0);
    while let Some(line) = added.get(index) {
        let is_free_pair =
            |(new, old): &(&Line<'_>, &Line<'_>)| new.key == old.key && !taken.contains(&old.number);
        let extents = places.get(&line.key).into_iter().flatten().map(|&(source, at)| {
            let (earlier, later) = removed.0[source].split_at(at);
            let ahead = added[index..].iter().zip(later).take_while(is_free_pair).count();
            let back = added[free_from..index].iter().rev().zip(earlier.iter().rev());
            (ahead, back.take_while(is_free_pair).count(), source, at)
        });
        let longest = extents.filter(|(ahead, ..)| *ahead > 0).max_by_key(|(ahead, back, ..)| ahead + back);
        let Some((ahead, back, source, at)) = longest else {
            index += 1;
            continue;
        };
        let lines = &added[index - back..index + ahead];
        let pairs = lines.iter().zip(&removed.0[source][at - back..]);
        let matches: Vec<_> = pairs.map(|(new, old)| Match { new: new.number, old: old.number }).collect();
        taken.extend(matches.iter().map(|found| found.old));
        runs.push(Run { source, weight: total_weight(lines), matches });
        index += ahead;
        free_from = index;
    }
    runs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// For each new line, the old lines that it came from, or `-`.
    fn sources(old: &str, new: &str, tolerance: Tolerance) -> String {
        let matches = align(old.as_bytes(), new.as_bytes(), tolerance);
        let of_line = |number| {
            let old: LineSet =
                matches.iter().filter(|found| found.new == number).map(|found| found.old).collect();
            if old.is_empty() { "-".into() } else { old.to_string() }
        };
        (1..=new.lines().count() as u32).map(of_line).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn spacing_and_line_endings_keep_a_line_but_a_space_in_a_string_or_a_word_does_not() {
        let old = "total = n + 1\nname = 'a, b'\nnot able\nend";
        let new = "\u{feff}\ttotal=n+1\r\nname = 'a,b'\r\nnotable\r\nend\r\n";
        assert_eq!(sources(old, new, Tolerance::Formatter), "1 - - 4");
    }

    #[test]
    fn a_wrapped_statement_keeps_its_lines_and_a_joined_one_has_them_all() {
        let (short, wrapped) = ("x = f('a', b)\ny = 1\n", "x = f(\n    \"a\",\n    b,\n)\ny = 1\n");
        assert_eq!(sources(short, wrapped, Tolerance::Formatter), "1 1 1 1 2");
        assert_eq!(sources(wrapped, short, Tolerance::Formatter), "1-4 5");
        assert_eq!(sources(short, wrapped, Tolerance::Spacing), "- - - - 2");
        assert_eq!(sources(short, "x = f('a',\n      b)\ny = 1\n", Tolerance::Spacing), "1 1 2");
    }

    #[test]
    fn brackets_that_move_within_a_line_change_it() {
        assert_eq!(sources("x = (a + b) * c\n", "x = a + (b * c)\n", Tolerance::Formatter), "-");
    }

    #[test]
    fn sorted_imports_and_a_function_that_was_edited_as_it_moved_keep_their_lines() {
        let sorted = sources(
            "import sys\nimport os\nimport re\n",
            "import os\nimport re\nimport sys\n",
            Tolerance::Formatter,
        );
        assert_eq!(sorted, "2 3 1");
        let middle: String = (1..=5).map(|n| format!("constant_{n} = {n}\n")).collect();
        let function = "def shipping(goods):\n    rate = 4\n    return goods * rate\n";
        let moved = format!("{middle}{}", function.replace('4', "5"));
        assert_eq!(sources(&format!("{function}{middle}"), &moved, Tolerance::Spacing), "4 5 6 7 8 1 - 3");
    }

    #[test]
    fn boilerplate_in_new_code_is_not_found_in_another_version() {
        let other = "fn open() {\n    connect_to_the_server();\n    return None;\n}\n";
        let text = "fn close() {\n    flush_every_open_buffer();\n    return None;\n}\n";
        let added = Comparison::new(b"", text.as_bytes()).rearranged(Tolerance::Spacing).added;
        assert_eq!(added.found_in(other.as_bytes(), text.as_bytes()), []);
        assert_eq!(added.found_in([other, text].concat().as_bytes(), text.as_bytes()).len(), 4);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn distinct_lines_are_followed_through_any_edits(edits in prop::collection::vec(0..60u8, 1..200)) {
            let (mut old, mut new, mut truth) = (String::new(), String::new(), Vec::new());
            for (number, edit) in (1..).zip(edits) {
                old += &format!("value_{number} = {number} + 1\n");
                match edit {
                    0 => continue,
                    1 => new += &format!("inserted_{number}()\n"),
                    _ => {}
                }
                new += &format!("value_{number}{}{number} + 1\n", if edit == 2 { "=" } else { " = " });
                truth.push(Match { new: new.lines().count() as u32, old: number });
            }
            prop_assert_eq!(align(old.as_bytes(), new.as_bytes(), Tolerance::Formatter), truth);
        }

        #[test]
        fn every_match_is_of_lines_that_exist(old in "[a(),\n ']{0,40}", new in "[a(),\n ']{0,40}") {
            for found in align(old.as_bytes(), new.as_bytes(), Tolerance::Formatter) {
                prop_assert!((1..=old.lines().count() as u32).contains(&found.old));
                prop_assert!((1..=new.lines().count() as u32).contains(&found.new));
            }
        }
    }
}
