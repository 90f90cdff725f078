//! Lines of text and sets of line numbers. Only LF ends a line, and numbers start at 1.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The lines of `text`, each with its ending. An unterminated last line counts.
pub fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let (line, after) = rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1));
        rest = after;
        (!line.is_empty()).then_some(line)
    })
}

/// A line less its LF or CRLF.
pub fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// How many lines a text file has; `None` for a binary one, by git's rule of a NUL near the start.
pub fn count_lines(content: &[u8]) -> Option<u32> {
    if memchr::memchr(0, &content[..content.len().min(8192)]).is_some() {
        return None;
    }
    let unterminated = content.last().is_some_and(|&byte| byte != b'\n');
    u32::try_from(memchr::memchr_iter(b'\n', content).count() + usize::from(unterminated)).ok()
}

/// Lines `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct LineRange {
    pub start: u32,
    pub end: u32,
}

impl LineRange {
    pub fn count(self) -> u32 {
        self.end - self.start + 1
    }
}

impl fmt::Display for LineRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.start == self.end {
            write!(f, "{}", self.start)
        } else {
            write!(f, "{}-{}", self.start, self.end)
        }
    }
}

/// Line numbers, kept as sorted ranges that neither overlap nor touch. As text: `1-20,25`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct LineSet(Vec<LineRange>);

impl LineSet {
    /// Lines `start` to `end`; empty when `end` is the smaller.
    pub fn span(start: u32, end: u32) -> Self {
        let mut set = Self::default();
        set.add(start, end);
        set
    }

    /// Adds lines `start` to `end`; nothing when `end` is the smaller.
    pub fn add(&mut self, start: u32, end: u32) {
        if start > end {
            return;
        }
        let first = self.0.partition_point(|range| range.end.saturating_add(1) < start);
        let past = self.0.partition_point(|range| range.start <= end.saturating_add(1));
        let joined = self.0[first..past].iter().fold(LineRange { start, end }, |all, range| LineRange {
            start: all.start.min(range.start),
            end: all.end.max(range.end),
        });
        self.0.splice(first..past, [joined]);
    }

    pub fn add_all(&mut self, other: &Self) {
        for range in &other.0 {
            self.add(range.start, range.end);
        }
    }

    /// The lines of this set that are not in `other`.
    pub fn without(&self, other: &Self) -> Self {
        self.lines().filter(|&line| !other.contains(line)).collect()
    }

    /// The lines of this set that are also in `other`.
    pub fn within(&self, other: &Self) -> Self {
        let mut both = Vec::new();
        for range in &self.0 {
            let reached = &other.0[other.0.partition_point(|other| other.end < range.start)..];
            let shared = reached.iter().take_while(|other| other.start <= range.end);
            both.extend(shared.map(|other| LineRange {
                start: other.start.max(range.start),
                end: other.end.min(range.end),
            }));
        }
        Self(both)
    }

    pub fn contains(&self, line: u32) -> bool {
        self.0.get(self.0.partition_point(|range| range.end < line)).is_some_and(|range| range.start <= line)
    }

    pub fn ranges(&self) -> &[LineRange] {
        &self.0
    }

    pub fn lines(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|range| range.start..=range.end)
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|range| range.count()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<u32> for LineSet {
    fn from_iter<I: IntoIterator<Item = u32>>(lines: I) -> Self {
        let mut set = Self::default();
        for line in lines {
            match set.0.last_mut() {
                Some(last) if last.end.checked_add(1) == Some(line) => last.end = line,
                _ => set.add(line, line),
            }
        }
        set
    }
}

impl fmt::Display for LineSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            write!(f, "{}{range}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl FromStr for LineSet {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut set = Self::default();
        for range in text.split_terminator(',') {
            let (start, end) = range.split_once('-').unwrap_or((range, range));
            set.add(start.parse()?, end.parse()?);
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_line_feed_ends_a_line() {
        let text = b"a\r\nb\x0cc\rd\ne";
        assert_eq!(split_lines(text).collect::<Vec<_>>(), [&b"a\r\n"[..], b"b\x0cc\rd\n", b"e"]);
        assert_eq!([count_lines(text), count_lines(b""), count_lines(b"a\0")], [Some(3), Some(0), None]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_set_holds_exactly_what_was_added(spans in prop::collection::vec((1..60u32, 1..60u32), 0..8)) {
            let (mut set, mut plain) = (LineSet::default(), BTreeSet::new());
            for (start, end) in spans {
                set.add(start, end);
                plain.extend(start..=end);
            }
            prop_assert!(set.lines().eq(plain.iter().copied()));
            prop_assert!((0..62).all(|line| set.contains(line) == plain.contains(&line)));
            prop_assert!(set.ranges().windows(2).all(|pair| pair[0].end + 1 < pair[1].start));
            let window: LineSet = (5..20).chain(30..45).collect();
            prop_assert_eq!(set.within(&window), set.lines().filter(|&line| window.contains(line)).collect());
            prop_assert_eq!(set.to_string().parse::<LineSet>().unwrap(), set);
        }
    }
}
