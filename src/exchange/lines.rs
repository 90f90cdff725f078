//! Turns versions of a file into hashes of lines, and back. No I/O.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustc_hash::{FxHashMap, FxHashSet};

use super::format::{Hunk, MAX_LINES_IN_A_FILE};
use crate::model::diff::{LineChange, changes_between};
use crate::model::{split_lines, without_ending};
use crate::secrets::Filter;

const HALF: usize = 6;
type Half = [u8; HALF];

/// The start of the SHA-1 of a line without its ending, and of the same line without any white space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineHash {
    exact: Half,
    loose: Half,
}

impl LineHash {
    /// Stands for a line with a secret in it, which could be guessed from its hash.
    const WITHHELD: Self = Self { exact: [0; HALF], loose: [0; HALF] };

    fn of(line: &[u8]) -> Result<Self> {
        let half = |text: &[u8]| -> Result<Half> {
            let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha1);
            hasher.update(text);
            Ok(hasher.try_finalize()?.as_bytes()[..HALF].try_into()?)
        };
        let dense = Vec::from_iter(line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
        Ok(Self { exact: half(line)?, loose: half(&dense)? })
    }
}

/// The hunks that turn `old` into `new`.
pub fn hunks(old: &[u8], new: &[u8], filter: &Filter) -> Result<Vec<Hunk>> {
    let lines = Vec::from_iter(split_lines(new).map(without_ending));
    let (mut hunks, mut position) = (Vec::new(), 0);
    for LineChange { before, after } in
        changes_between(split_lines(old).map(without_ending), lines.iter().copied())
    {
        let added = &lines[after.start as usize..after.end as usize];
        let text = String::from_utf8_lossy(&added.join(&b'\n')).into_owned();
        let filtered = filter.text(&text);
        let mut filtered = filtered.split('\n');
        let mut hashes = Vec::new();
        for (line, shown) in added.iter().zip(text.split('\n')) {
            let hash = if filtered.next() == Some(shown) { LineHash::of(line)? } else { LineHash::WITHHELD };
            hashes.extend(hash.exact.into_iter().chain(hash.loose));
        }
        hunks.push(Hunk(before.start - position, before.end - before.start, BASE64_STANDARD.encode(hashes)));
        position = before.end;
    }
    Ok(hunks)
}

fn decode(Hunk(_, _, hashes): &Hunk) -> Result<Vec<LineHash>> {
    let bytes = BASE64_STANDARD.decode(hashes).context("a line's hash is damaged")?;
    ensure!(bytes.len() % (2 * HALF) == 0, "a line's hash is cut short");
    let hash =
        |both: &[u8]| Ok(LineHash { exact: both[..HALF].try_into()?, loose: both[HALF..].try_into()? });
    bytes.chunks(2 * HALF).map(hash).collect()
}

/// The version that `hunks` make of `old`.
pub fn apply(mut old: &[LineHash], hunks: &[Hunk]) -> Result<Vec<LineHash>> {
    let mut new = Vec::new();
    for hunk @ &Hunk(kept, dropped, _) in hunks {
        let parts = old.split_at_checked(kept as usize);
        let parts = parts.and_then(|(kept, rest)| Some((kept, rest.get(dropped as usize..)?)));
        let (kept, rest) = parts.context("a change lies outside its file")?;
        new.extend_from_slice(kept);
        new.extend(decode(hunk)?);
        old = rest;
    }
    new.extend_from_slice(old);
    ensure!(new.len() <= MAX_LINES_IN_A_FILE, "a file has more than {MAX_LINES_IN_A_FILE} lines");
    Ok(new)
}

/// The text of those lines of an export that the importer has itself.
#[derive(Default)]
pub struct KnownLines {
    wanted: FxHashSet<Half>,
    /// By their exact hash, and by their loose one. Each keeps its ending.
    exact: FxHashMap<Half, Vec<u8>>,
    loose: FxHashMap<Half, Vec<u8>>,
}

pub struct Rebuilt {
    pub text: Vec<u8>,
    pub has_placeholders: bool,
}

impl KnownLines {
    pub fn wanting<'a>(hunks: impl Iterator<Item = &'a Hunk>) -> Result<Self> {
        let mut known = Self::default();
        for hunk in hunks {
            known.wanted.extend(decode(hunk)?.into_iter().map(|hash| hash.loose));
        }
        Ok(known)
    }

    /// Learns the lines of `text`, and returns their hashes. What was learned first is kept.
    pub fn learn(&mut self, text: &[u8]) -> Result<Vec<LineHash>> {
        let mut hashes = Vec::new();
        for line in split_lines(text) {
            let hash = LineHash::of(without_ending(line))?;
            if self.wanted.contains(&hash.loose) {
                self.exact.entry(hash.exact).or_insert_with(|| line.into());
                self.loose.entry(hash.loose).or_insert_with(|| line.into());
            }
            hashes.push(hash);
        }
        Ok(hashes)
    }

    /// Stops with `None` once the text is longer than `max_bytes`.
    pub fn rebuild(&self, lines: &[LineHash], max_bytes: usize) -> Option<Rebuilt> {
        let mut rebuilt = Rebuilt { text: Vec::new(), has_placeholders: false };
        let text = &mut rebuilt.text;
        for hash in lines {
            if let Some(line) = self.exact.get(&hash.exact) {
                text.extend_from_slice(line);
            } else if let Some(line) = self.loose.get(&hash.loose) {
                // Its real spacing is not known. This spacing spells its hash, so that it is the same
                // line to `history`, and a changed one to `coverage`.
                text.extend_from_slice(without_ending(line));
                text.extend(
                    (0..24).map(|bit| if hash.exact[bit / 8] >> (bit % 8) & 1 == 0 { b' ' } else { b'\t' }),
                );
            } else {
                let hex = String::from_iter(hash.exact.iter().map(|byte| format!("{byte:02x}")));
                text.extend_from_slice(format!("<a line that this clone does not have: {hex}>").as_bytes());
                rebuilt.has_placeholders = true;
            }
            if text.last() != Some(&b'\n') || !self.exact.contains_key(&hash.exact) {
                text.push(b'\n');
            }
            if text.len() > max_bytes {
                return None;
            }
        }
        Some(rebuilt)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rebuilt(versions: &[&str], at_hand: &str) -> Vec<String> {
        let olds = [""].into_iter().chain(versions.iter().copied());
        let encode =
            |(old, new): (&str, &&str)| hunks(old.as_bytes(), new.as_bytes(), &Filter::default()).unwrap();
        let encoded = Vec::from_iter(olds.zip(versions).map(encode));
        let mut known = KnownLines::wanting(encoded.iter().flatten()).unwrap();
        known.learn(at_hand.as_bytes()).unwrap();
        let mut lines = Vec::new();
        let rebuild = |hunks: &Vec<Hunk>| {
            lines = apply(&lines, hunks).unwrap();
            String::from_utf8(known.rebuild(&lines, usize::MAX).unwrap().text).unwrap()
        };
        encoded.iter().map(rebuild).collect()
    }

    #[test]
    fn only_a_line_that_the_importer_has_comes_back_as_it_was() {
        let secret = "password = \"hunter2hunter2\"";
        let text =
            &rebuilt(&[&format!("same\nx=1\ngone\n{secret}\n")], &format!("same\nx = 1\n{secret}\n"))[0];
        let lines = Vec::from_iter(text.lines());
        assert_eq!([lines[0], lines[1].trim_end()], ["same", "x = 1"]);
        assert_ne!(lines[1], "x = 1");
        assert!(lines[2].starts_with("<a line") && lines[3].ends_with(": 000000000000>"), "{text}");
    }

    #[test]
    fn a_hunk_outside_its_file_is_refused() {
        for hunk in [Hunk(1, 0, String::new()), Hunk(0, u32::MAX, String::new()), Hunk(0, 0, "AAAA".into())] {
            assert!(apply(&[], &[hunk]).is_err());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn versions_come_back_whole_when_all_their_lines_are_at_hand(
            versions in prop::collection::vec("((|\\}|  x|line [a-e])\n){0,12}", 1..6),
        ) {
            let borrowed = Vec::from_iter(versions.iter().map(String::as_str));
            prop_assert_eq!(&rebuilt(&borrowed, &versions.concat()), &versions);
        }
    }
}
