//! The member that holds file contents. A large content can be written as its difference from an earlier one.
//!
//! Numbers are four bytes, highest first. A whole content is its size and then its bytes. A difference is its
//! size plus `DIFFERENCE`, a byte that names its `Base`, and pieces until that size is reached. A piece is a
//! count of new bytes, those bytes, and then the offset and length of a part of the base.

use std::io::{self, BufRead, Write};
use std::rc::Rc;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::archive::MAX_BYTES;
use super::error::invalid_bundle;
use super::format::MAX_RECORDS;
use crate::snapshot::{MAX_FILE_BYTES, Match, matches};

const DIFFERENCE: u32 = 1 << 31;
/// The least size of a difference's content, and of its base.
pub(super) const LARGE_BYTES: usize = 256 << 10;
/// A content is rebuilt from a whole one through at most this many differences.
const MAX_DEPTH: usize = 32;
/// This bounds the number of pieces. Only the last piece may copy less, and then it copies nothing.
const SHORTEST_COPY: usize = 64;
/// A changed line is written whole, as far as this on each side of the change.
const MAX_CONTEXT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Base {
    Previous = 0,
    LastWhole = 1,
}

/// The two contents that the next one may differ from, as whatever the user of this type needs of them.
pub(super) struct Bases<T> {
    both: Option<[T; 2]>,
    /// How many differences lead to the previous content.
    depth: usize,
}

impl<T: Clone> Bases<T> {
    pub fn new() -> Self {
        Self { both: None, depth: 0 }
    }

    pub fn get(&self, base: Base) -> Option<&T> {
        self.both
            .as_ref()
            .filter(|_| base == Base::LastWhole || self.depth < MAX_DEPTH)
            .map(|both| &both[base as usize])
    }

    /// Notes the next content, which is whole if it has no `base`. A small one is `None`.
    pub fn push(&mut self, content: Option<T>, base: Option<Base>) {
        let whole = self.both.take().filter(|_| base.is_some()).map(|[_, whole]| whole);
        self.both = content.map(|content| [content.clone(), whole.unwrap_or(content)]);
        self.depth = base.map_or(0, |base| if base == Base::Previous { self.depth + 1 } else { 1 });
    }
}

pub(super) struct ContentWriter<'a> {
    out: &'a mut dyn Write,
    bases: Bases<Rc<Vec<u8>>>,
    pub has_differences: bool,
}

impl<'a> ContentWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, bases: Bases::new(), has_differences: false }
    }

    pub fn whole(&mut self, content: &[u8]) -> Result<()> {
        self.bases.push(None, None);
        write_bytes(self.out, content)
    }

    /// Writes the content as a difference if the format allows that, and that is much smaller.
    pub fn version(&mut self, content: Rc<Vec<u8>>) -> Result<()> {
        if content.len() < LARGE_BYTES {
            return self.whole(&content);
        }
        let base = [Base::Previous, Base::LastWhole]
            .into_iter()
            .find_map(|base| Some((base, self.bases.get(base)?)));
        let difference = base.map(|(base, old)| (base, old, whole_lines(&content, matches(old, &content))));
        let difference = difference
            .filter(|(.., parts)| parts.iter().map(|part| part.length).sum::<usize>() > content.len() / 2);
        let Some((base, old, parts)) = difference else {
            write_bytes(self.out, &content)?;
            self.bases.push(Some(content), None);
            return Ok(());
        };
        self.out.write_all(&(u32::try_from(content.len())? | DIFFERENCE).to_be_bytes())?;
        self.out.write_all(&[base as u8])?;
        let is_end_copied = parts.last().is_some_and(|last| last.at + last.length == content.len());
        let end = (!is_end_copied).then_some(Match { at: content.len(), from: 0, length: 0 });
        let mut done = 0;
        for Match { at, from, length } in parts.into_iter().chain(end) {
            ensure!(
                content[at..][..length] == old[from..][..length],
                "a difference would not give its content back"
            );
            write_bytes(self.out, &content[done..at])?;
            write_number(self.out, from)?;
            write_number(self.out, length)?;
            done = at + length;
        }
        self.bases.push(Some(content), Some(base));
        self.has_differences = true;
        Ok(())
    }
}

/// Shortens each match to whole lines, so that a search of the member finds every line of every version.
fn whole_lines(content: &[u8], matches: Vec<Match>) -> Vec<Match> {
    let is_boundary = |at: &usize| *at == 0 || *at == content.len() || content[at - 1] == b'\n';
    let shorten = |Match { at, from, length }| {
        let (end, reach) = (at + length, length.min(MAX_CONTEXT));
        let start = (at..at + reach).find(is_boundary).unwrap_or(at + reach);
        let end = (end - reach..=end).rfind(is_boundary).unwrap_or(end - reach);
        (end >= start + SHORTEST_COPY).then(|| Match {
            at: start,
            from: from + (start - at),
            length: end - start,
        })
    };
    matches.into_iter().filter_map(shorten).collect()
}

fn write_number(out: &mut dyn Write, number: usize) -> Result<()> {
    Ok(out.write_all(&u32::try_from(number)?.to_be_bytes())?)
}

fn write_bytes(out: &mut dyn Write, bytes: &[u8]) -> Result<()> {
    write_number(out, bytes.len())?;
    Ok(out.write_all(bytes)?)
}

/// A content as the member holds it. Every part that it copies lies within its base.
pub(super) struct Content {
    pub size: usize,
    pub base: Option<Base>,
    pub copied: Vec<Match>,
    /// The bytes between those parts.
    new: Vec<u8>,
}

impl Content {
    /// `base` is not looked at for a whole content.
    pub fn rebuild(&mut self, base: &[u8]) -> Vec<u8> {
        let new = std::mem::take(&mut self.new);
        if self.copied.is_empty() {
            return new;
        }
        let (mut content, mut rest) = (Vec::with_capacity(self.size), &new[..]);
        for &Match { at, from, length } in &self.copied {
            let (before, after) = rest.split_at(at - content.len());
            content.extend_from_slice(before);
            content.extend_from_slice(&base[from..][..length]);
            rest = after;
        }
        content.extend_from_slice(rest);
        content
    }
}

/// Checks each content against the limits, and gives it to `take`. None is rebuilt here.
pub(super) fn each_content(
    member: &mut dyn BufRead,
    mut take: impl FnMut(Content) -> Result<()>,
) -> Result<()> {
    let (mut sizes, mut total) = (Bases::new(), 0);
    for _ in 0..=MAX_RECORDS {
        if member.fill_buf()?.is_empty() {
            return Ok(());
        }
        let content = read_content(member, &sizes)?;
        total += content.size as u64;
        if total > MAX_BYTES {
            return Err(invalid_bundle(format!("its contents would expand past {}", HumanBytes(MAX_BYTES))));
        }
        sizes.push(Some(content.size).filter(|size| *size >= LARGE_BYTES), content.base);
        take(content)?;
    }
    Err(invalid_bundle(format!("there are more than {MAX_RECORDS} contents")))
}

fn read_content(member: &mut dyn BufRead, sizes: &Bases<usize>) -> Result<Content> {
    let first = u32::from_be_bytes(read_array(member)?);
    let size = first & !DIFFERENCE;
    if u64::from(size) > MAX_FILE_BYTES {
        return Err(invalid_bundle(format!("a file is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut content = Content { size: size as usize, base: None, copied: Vec::new(), new: Vec::new() };
    if first == size {
        return read_more(member, size, &mut content.new).map(|()| content);
    }
    let [code] = read_array(member)?;
    content.base = [Base::Previous, Base::LastWhole].into_iter().find(|base| *base as u8 == code);
    let base_size = content.base.and_then(|base| sizes.get(base)).filter(|_| content.size >= LARGE_BYTES);
    let base_size =
        *base_size.ok_or_else(|| invalid_bundle("a difference has no base that it may use"))? as u64;
    let misfit = || invalid_bundle("a piece of a difference does not fit its content or its base");
    let mut left = size;
    while left > 0 {
        let count = u32::from_be_bytes(read_array(member)?);
        left = left.checked_sub(count).ok_or_else(misfit)?;
        read_more(member, count, &mut content.new)?;
        let [from, length] = [read_array(member)?, read_array(member)?].map(u32::from_be_bytes);
        let part = Match { at: (size - left) as usize, from: from as usize, length: length as usize };
        if left > 0 && part.length < SHORTEST_COPY || u64::from(from) + u64::from(length) > base_size {
            return Err(misfit());
        }
        left = left.checked_sub(length).ok_or_else(misfit)?;
        content.copied.extend((length > 0).then_some(part));
    }
    Ok(content)
}

fn read_array<const N: usize>(member: &mut dyn BufRead) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    member.read_exact(&mut bytes).map(|()| bytes).map_err(cut_short)
}

fn read_more(member: &mut dyn BufRead, count: u32, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    out.resize(start + count as usize, 0);
    member.read_exact(&mut out[start..]).map_err(cut_short)
}

fn cut_short(_: io::Error) -> anyhow::Error {
    invalid_bundle("the last content is cut short")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::snapshot::samples::{edited, noise};

    fn written(contents: &[Vec<u8>]) -> Vec<u8> {
        let mut member = Vec::new();
        let mut out = ContentWriter::new(&mut member);
        for content in contents {
            out.version(content.clone().into()).unwrap();
        }
        member
    }

    fn read(mut member: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (mut contents, mut places) = (Vec::<Vec<u8>>::new(), Bases::<usize>::new());
        each_content(&mut member, |mut content| {
            let whole =
                content.rebuild(content.base.map_or(&[], |base| &contents[*places.get(base).unwrap()]));
            assert_eq!(whole.len(), content.size);
            places.push(Some(contents.len()), content.base);
            contents.push(whole);
            Ok(())
        })?;
        Ok(contents)
    }

    #[test]
    fn versions_take_about_one_copy_and_each_new_line_can_be_searched_for() {
        let mut text: String = (0..20_000).map(|row| format!("row {row} has the value old\n")).collect();
        let new_line = |version| format!("row {} has the value new\n", version * 499);
        let change = |version| {
            text = text.replace(&new_line(version).replace("new", "old"), &new_line(version));
            text.clone().into_bytes()
        };
        let versions = Vec::from_iter((0..40).map(change));
        let member = written(&versions);
        assert!(member.len() < versions[0].len() + 5000 && read(&member).unwrap() == versions);
        assert!((0..40).all(|version| memchr::memmem::find(&member, new_line(version).as_bytes()).is_some()));
    }

    proptest! {
        #![proptest_config(crate::seeded(24))]

        #[test]
        fn contents_come_back_exactly_and_damage_never_panics(
            changes in prop::collection::vec((0..12usize, any::<u64>()), 1..8),
            damage in prop::collection::vec((any::<usize>(), any::<u8>()), 8),
        ) {
            let mut contents = vec![noise(0, LARGE_BYTES + 300)];
            for (edits, seed) in changes {
                let last = contents.last().unwrap();
                contents.push(if edits == 11 { noise(seed, LARGE_BYTES) } else { edited(last, seed, edits) });
            }
            let mut member = written(&contents);
            prop_assert!(read(&member).unwrap() == contents);
            prop_assert!(read(&member[..member.len() - 1]).is_err());
            let first_end = 4 + contents[0].len();
            for (at, byte) in damage {
                let at = first_end + at % (member.len() - first_end).min(64);
                let sound = std::mem::replace(&mut member[at], byte);
                read(&member).ok();
                member[at] = sound;
            }
        }
    }
}
