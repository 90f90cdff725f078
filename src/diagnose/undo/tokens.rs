//! Source text as tokens and the gaps between them, and the alignment of two token sequences.
//!
//! The tokens of a piece of code stay the same when a formatter changes its spacing, line breaks,
//! quotes, trailing commas or semicolons. No language is parsed.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// How many tokens on each side of a place help to recognise it.
const CONTEXT: usize = 24;
/// How many tokens may have been added among those, and the place still be aligned whole.
const SLACK: usize = 24;
/// How many places in one file are aligned in full.
const MOST_PLACES: usize = 8;
/// What an added, missing or replaced token costs an alignment.
const PENALTY: i32 = 2;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)[\w\x80-\xff]+|[=!]==|[-+*/%&|^<>=!:]=|&&|\|\||//|\*\*|<<|>>|->|=>|::|\S";
    Regex::new(pattern).expect("a valid pattern")
});

struct Token {
    bytes: Range<usize>,
    /// Equal for tokens that a formatter would exchange.
    key: u64,
    /// Counted from 0.
    line: u32,
    /// How many blank lines, or runs of them, come before it.
    paragraph: u32,
}

pub(super) struct Text {
    /// The content with a newline put before it, so that every line's gap begins with one.
    padded: Vec<u8>,
    tokens: Vec<Token>,
    /// How often each key occurs.
    counts: FxHashMap<u64, usize>,
}

/// A place in one text, matched with a place in another.
pub(super) struct Alignment {
    pub score: i32,
    /// For each token that has an equal on the other side, that token.
    pub equal: FxHashMap<usize, usize>,
    /// For each token that was replaced by another, that token.
    pub replaced: FxHashMap<usize, usize>,
}

impl Text {
    pub fn new(content: &[u8]) -> Self {
        let padded = [b"\n", content].concat();
        let found: Vec<Range<usize>> = TOKEN.find_iter(&padded).map(|found| found.range()).collect();
        let (mut tokens, mut counts) = (Vec::new(), FxHashMap::default());
        let (mut line, mut paragraph, mut counted) = (0, 0, 1);
        for (at, bytes) in found.iter().enumerate() {
            let breaks = newlines(&padded[counted..bytes.start]) as u32;
            line += breaks;
            paragraph += u32::from(breaks > 1);
            counted = bytes.start;
            let is_optional = match (&padded[bytes.clone()], found.get(at + 1)) {
                (b",", Some(next)) => b")]}".contains(&padded[next.start]),
                (b";", next) => next.is_none_or(|next| padded[bytes.end..next.start].contains(&b'\n')),
                _ => false,
            };
            if !is_optional {
                let key = FxBuildHasher.hash_one(unquoted(&padded[bytes.clone()]));
                tokens.push(Token { bytes: bytes.clone(), key, line, paragraph });
                *counts.entry(key).or_default() += 1;
            }
        }
        Self { padded, tokens, counts }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn content(&self) -> &[u8] {
        &self.padded[1..]
    }

    pub fn token(&self, at: usize) -> &[u8] {
        &self.padded[self.tokens[at].bytes.clone()]
    }

    /// The tokens in `range`, with both kinds of quote spelled alike.
    pub fn spellings(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        range.map(|at| unquoted(self.token(at)))
    }

    pub fn is_word(&self, at: usize) -> bool {
        is_word_byte(self.token(at)[0])
    }

    pub fn line(&self, at: usize) -> u32 {
        self.tokens[at].line
    }

    /// The tokens on these lines, which count from 0.
    pub fn on_lines(&self, lines: Range<u32>) -> Range<usize> {
        let first_from = |line| self.tokens.partition_point(|token| token.line < line);
        first_from(lines.start)..first_from(lines.end)
    }

    /// The tokens on the same line as the token `at`.
    pub fn line_around(&self, at: usize) -> Range<usize> {
        self.on_lines(self.line(at)..self.line(at) + 1)
    }

    fn gap_bytes(&self, at: usize) -> Range<usize> {
        let start = at.checked_sub(1).map_or(0, |previous| self.tokens[previous].bytes.end);
        start..self.tokens.get(at).map_or(self.padded.len(), |token| token.bytes.start)
    }

    /// What stands before the token `at`, or after the last token when `at` is `len()`.
    pub fn gap(&self, at: usize) -> &[u8] {
        &self.padded[self.gap_bytes(at)]
    }

    /// The content with each range of tokens, and the gaps on both sides of it, replaced. `None` if
    /// the ranges are out of order or share a gap.
    pub fn replacing(&self, edits: &[(Range<usize>, Vec<u8>)]) -> Option<Vec<u8>> {
        let (mut edited, mut done) = (Vec::new(), 0);
        for (tokens, replacement) in edits {
            edited.extend_from_slice(self.padded.get(done..self.gap_bytes(tokens.start).start)?);
            edited.extend_from_slice(replacement);
            done = self.gap_bytes(tokens.end).end;
        }
        edited.extend_from_slice(&self.padded[done..]);
        let padding = edited.iter().position(|&byte| byte != b'\r').filter(|&at| edited[at] == b'\n');
        Some(edited.split_off(padding.map_or(0, |at| at + 1)))
    }

    /// `focus` with its context.
    pub fn window(&self, focus: &Range<usize>) -> Range<usize> {
        focus.start.saturating_sub(CONTEXT)..self.len().min(focus.end + CONTEXT)
    }

    /// The places in `other` that are most like `focus` and its context. Two may be the same place.
    pub fn align(&self, focus: &Range<usize>, other: &Self) -> Vec<Alignment> {
        let offsets = self.likely_offsets(focus, other);
        offsets.into_iter().map(|offset| self.align_at(focus, other, offset)).collect()
    }

    /// Each pair of neighbouring tokens in the window votes for the distances at which `other` has
    /// that pair. A pair that is rare there, or lies in `focus`, counts for more.
    fn likely_offsets(&self, focus: &Range<usize>, other: &Self) -> Vec<isize> {
        let pair =
            |text: &Self, at: usize| (text.tokens[at].key, text.tokens.get(at + 1).map(|next| next.key));
        let mut places: FxHashMap<_, Vec<usize>> =
            self.window(focus).map(|at| (pair(self, at), Vec::new())).collect();
        for at in 0..other.len() {
            places.entry(pair(other, at)).and_modify(|found| found.push(at));
        }
        let mut votes: FxHashMap<isize, f64> = FxHashMap::default();
        for at in self.window(focus) {
            let found = &places[&pair(self, at)];
            let weight = if focus.contains(&at) { 3.0 } else { 1.0 } / found.len() as f64;
            for &there in found {
                *votes.entry(there as isize - at as isize).or_default() += weight;
            }
        }
        // Context alone does not make a place: the focus may have been moved away from it.
        let offsets =
            |at: usize| places[&pair(self, at)].iter().map(move |&there| there as isize - at as isize);
        let of_focus: FxHashSet<isize> =
            (focus.start.saturating_sub(1)..focus.end).flat_map(offsets).collect();
        let mut ranked: Vec<_> = votes.into_iter().filter(|(offset, _)| of_focus.contains(offset)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        ranked.into_iter().take(MOST_PLACES).map(|(offset, _)| offset).collect()
    }

    /// The best local alignment (Smith-Waterman) that has the focus about `offset` tokens from where it
    /// was. Being local, it loses nothing for context that did not move with the code.
    fn align_at(&self, focus: &Range<usize>, other: &Self, offset: isize) -> Alignment {
        let window = self.window(focus);
        let shifted = |at: usize| at.saturating_add_signed(offset).min(other.len());
        let stretch = shifted(window.start).saturating_sub(SLACK)..shifted(window.end + SLACK);
        let drift = 2 + focus.len() / 3;
        let paragraphs = self.tokens[focus.start].paragraph..=self.tokens[focus.end - 1].paragraph;
        // A match says more the rarer the token is, and the likelier it is to have moved with the focus.
        let weight = |at: usize| {
            let Token { key, paragraph, .. } = &self.tokens[at];
            let rarity = if !self.is_word(at) {
                1
            } else if self.counts[key] > 2 {
                2
            } else {
                5
            };
            let nearness = if focus.contains(&at) {
                4
            } else if paragraphs.contains(paragraph) {
                2
            } else {
                1
            };
            rarity * nearness
        };
        let weights: Vec<i32> = window.clone().map(weight).collect();
        let gain = |ours: usize, theirs: usize| {
            let is_astray =
                theirs.abs_diff(shifted(ours)) > if focus.contains(&ours) { drift } else { drift + SLACK };
            if is_astray || self.tokens[ours].key != other.tokens[theirs].key {
                -PENALTY
            } else {
                weights[ours - window.start]
            }
        };
        let mut scores = vec![vec![0; stretch.len() + 1]; window.len() + 1];
        let mut best = (0, 0, 0);
        for (row, ours) in (1..).zip(window.clone()) {
            for (column, theirs) in (1..).zip(stretch.clone()) {
                let skipping = scores[row - 1][column].max(scores[row][column - 1]) - PENALTY;
                scores[row][column] = (scores[row - 1][column - 1] + gain(ours, theirs)).max(skipping).max(0);
                if scores[row][column] > best.0 {
                    best = (scores[row][column], row, column);
                }
            }
        }

        let (score, mut row, mut column) = best;
        let mut alignment = Alignment { score, equal: FxHashMap::default(), replaced: FxHashMap::default() };
        while scores[row][column] > 0 {
            let (ours, theirs) = (window.start + row - 1, stretch.start + column - 1);
            if scores[row][column] == scores[row - 1][column - 1] + gain(ours, theirs) {
                let pairs =
                    if gain(ours, theirs) > 0 { &mut alignment.equal } else { &mut alignment.replaced };
                pairs.insert(ours, theirs);
                (row, column) = (row - 1, column - 1);
            } else if scores[row][column] == scores[row - 1][column] - PENALTY {
                row -= 1;
            } else {
                column -= 1;
            }
        }
        alignment
    }
}

impl Alignment {
    /// The tokens on the other side, from the first to the last that equals one in `range`.
    pub fn image(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let mut images = range.clone().filter_map(|at| self.equal.get(&at).copied());
        let first = images.next()?;
        Some(first..images.next_back().unwrap_or(first) + 1)
    }

    pub fn equal_in(&self, range: &Range<usize>) -> usize {
        range.clone().filter(|at| self.equal.contains_key(at)).count()
    }
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

pub(super) fn newlines(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

/// The indentation at the end of a gap, if a line begins in it.
pub(super) fn indentation(gap: &[u8]) -> Option<&[u8]> {
    gap.iter().rposition(|&byte| byte == b'\n').map(|at| &gap[at + 1..])
}

fn unquoted(token: &[u8]) -> &[u8] {
    if token == b"'" { b"\"" } else { token }
}
