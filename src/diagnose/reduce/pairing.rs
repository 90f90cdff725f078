//! Splits a hunk into lines. An edited line stays one change: taken as a removal and an addition,
//! the removal alone would often be blamed.

use std::ops::Range;

use super::file::File;
use crate::model::diff::LineChange;

/// Larger hunks are paired by position alone.
const MAX_COMPARISONS: usize = 250_000;
/// Two lines that share less than this are not taken for versions of one.
const ALIKE: f32 = 0.5;

/// Changes of at most one line on each side, in order, that together make up `hunk`.
pub(super) fn split(file: &File, hunk: &LineChange) -> Vec<LineChange> {
    let mut lines = Vec::new();
    let (mut old, mut new) = (hunk.before.start, hunk.after.start);
    for (before, after) in alike_pairs(file, hunk) {
        lines.extend(by_position(old..before, new..after));
        (old, new) = (before + 1, after + 1);
        lines.push(LineChange { before: before..old, after: after..new });
    }
    lines.extend(by_position(old..hunk.before.end, new..hunk.after.end));
    lines
}

fn by_position(before: Range<u32>, after: Range<u32>) -> Vec<LineChange> {
    if before.len() == after.len() {
        return before
            .zip(after)
            .map(|(old, new)| LineChange { before: old..old + 1, after: new..new + 1 })
            .collect();
    }
    let removed =
        before.clone().map(|old| LineChange { before: old..old + 1, after: after.start..after.start });
    let added = after.clone().map(|new| LineChange { before: before.end..before.end, after: new..new + 1 });
    removed.chain(added).collect()
}

/// The alignment of old lines with new ones that has the most likeness in all.
fn alike_pairs(file: &File, hunk: &LineChange) -> Vec<(u32, u32)> {
    if !(2..=MAX_COMPARISONS).contains(&(hunk.before.len() * hunk.after.len())) {
        return Vec::new();
    }
    let old: Vec<_> = hunk.before.clone().map(|line| Sketch::of(file.old.line(line))).collect();
    let new: Vec<_> = hunk.after.clone().map(|line| Sketch::of(file.new.line(line))).collect();
    let mut best = vec![vec![0.0f32; new.len() + 1]; old.len() + 1];
    for i in (0..old.len()).rev() {
        for j in (0..new.len()).rev() {
            let likeness = old[i].likeness(&new[j]);
            let paired = if likeness >= ALIKE { likeness + best[i + 1][j + 1] } else { 0.0 };
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut pairs, mut i, mut j) = (Vec::new(), 0, 0);
    while best[i][j] > 0.0 {
        if best[i][j] == best[i + 1][j] {
            i += 1;
        } else if best[i][j] == best[i][j + 1] {
            j += 1;
        } else {
            pairs.push((hunk.before.start + i as u32, hunk.after.start + j as u32));
            (i, j) = (i + 1, j + 1);
        }
    }
    pairs
}

/// The pairs of neighbouring bytes in a line, hashed into a set of bits.
struct Sketch([u64; 8]);

impl Sketch {
    fn of(line: &[u8]) -> Self {
        let mut bits = [0; 8];
        for pair in line.trim_ascii().windows(2) {
            let bit = (usize::from(pair[0]) * 67 + usize::from(pair[1])) % 512;
            bits[bit / 64] |= 1 << (bit % 64);
        }
        Self(bits)
    }

    fn likeness(&self, other: &Self) -> f32 {
        let words = || self.0.iter().zip(&other.0);
        let shared: u32 = words().map(|(a, b)| (a & b).count_ones()).sum();
        let all: u32 = words().map(|(a, b)| a.count_ones() + b.count_ones()).sum();
        2.0 * shared as f32 / all.max(1) as f32
    }
}
