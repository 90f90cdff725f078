//! What a plain read says that a file holds, whatever we have recorded of that file.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::line::{is_substantial, key};
use super::output::{Row, rows};
use super::source::TextFile;
use crate::model::diff::changes_between;
use crate::model::{Action, Call, LineSet, Output, RelPath, split_lines};
use crate::shell::{Claims, Cut, Fidelity, Manner, is_glob};

/// A longer output is not worth the memory that a repair from it takes.
const MAX_BYTES: usize = 4 << 20;
/// Read tools stop early at limits of their own, none of them below these.
const SURELY_WHOLE_LINES: usize = 200;
const SURELY_WHOLE_BYTES: usize = 10_000;
/// A shell tool that truncates output leaves at least this many bytes, removes at least this many
/// lines, and adds a marker of at most this many lines.
const NEVER_CUT_BYTES: usize = 1_000;
const LEAST_CUT_LINES: usize = 10;
const MOST_MARKER_LINES: usize = 6;

/// What a call's output says of a file's content.
pub enum ReadContent<'a> {
    None,
    /// It prints or searches files, in a way that only `shown` can sort out.
    Mixed,
    Excerpt(Excerpt<'a>),
}

/// Adjacent lines of one file.
pub struct Excerpt<'a> {
    pub path: String,
    first: u32,
    /// The last line asked for, when the output was not cut short.
    last_asked: Option<u32>,
    /// With no numbers to go by, blank lines before the first may have been stripped.
    is_numbered: bool,
    lines: Vec<&'a str>,
}

pub fn read_content(call: &Call) -> ReadContent<'_> {
    let Output::Seen(text) = &call.output else { return ReadContent::None };
    if text.trim_ascii().is_empty() || text.len() > MAX_BYTES || matches!(call.action, Action::Edit(_)) {
        return ReadContent::None;
    }
    // Neither cells nor a part of an earlier output are the file's lines as they are now.
    if call.output_of.is_some() || super::notebook::is_cells(call, text) {
        return ReadContent::None;
    }
    let claims = super::claims::claims(call);
    if !claims.claims.iter().any(|claim| claim.manner == Manner::Print && !claim.old) {
        return ReadContent::None;
    }
    Excerpt::of(call, &claims, text).map_or(ReadContent::Mixed, ReadContent::Excerpt)
}

impl<'a> Excerpt<'a> {
    pub(super) fn of(call: &Call, claims: &Claims, text: &'a str) -> Option<Self> {
        let [claim] = &claims.claims[..] else { return None };
        let [path] = &claim.names[..] else { return None };
        let is_tool = matches!(call.action, Action::Read { .. });
        let is_plain =
            claim.fidelity == Fidelity::Whole && claim.search.is_none() && claim.certain && !claim.renumbered;
        if !is_plain || claims.noisy || !claims.echoed.is_empty() || call.failed || !is_tool && is_glob(path)
        {
            return None;
        }
        let (mut first, mut last) = (1u32, u32::MAX);
        for cut in &claim.cuts {
            let Cut::Ranges(ranges) = cut else { return None };
            let [(from, to)] = ranges[..] else { return None };
            (first, last) =
                ((first - 1).saturating_add(from.max(1)), last.min((first - 1).saturating_add(to)));
        }
        let all = rows(text, &[]);
        let uncut = &all[..all.iter().position(|row| row.near_truncation).unwrap_or(all.len())];
        let counts_on = |(row, number): &(&Row<'_>, u32)| row.number == Some(*number);
        let numbered = uncut
            .first()?
            .number
            .map_or(0, |number| uncut.iter().zip(number..=u32::MAX).take_while(counts_on).count());
        let is_numbered = numbered * 2 > uncut.len();
        let lines: Vec<_> = if is_numbered {
            first = uncut[0].number?;
            uncut[..numbered].iter().map(|row| row.body).collect()
        } else if uncut.iter().filter(|row| row.number.is_some()).count() * 2 > uncut.len()
            || is_tool && uncut.len() < 2
        {
            // Numbers with gaps, or a tool's notice in the place of the file.
            return None;
        } else {
            uncut.iter().map(|row| row.text).collect()
        };
        // The numbers go on after a gap.
        let has_more = is_numbered && uncut[numbered..].iter().any(|row| row.number.is_some());
        let is_whole = uncut.len() == all.len()
            && !has_more
            && (!is_tool || lines.len() < SURELY_WHOLE_LINES && text.len() < SURELY_WHOLE_BYTES);
        (first > 0).then(|| Self {
            path: path.clone(),
            first,
            last_asked: is_whole.then_some(last),
            is_numbered,
            lines,
        })
    }

    pub(super) fn line_numbers(&self) -> LineSet {
        let mut numbers = LineSet::default();
        if let Some(more) = self.lines.len().checked_sub(1) {
            numbers.add(self.first, self.first.saturating_add(more as u32));
        }
        numbers
    }

    /// Whether the call can have printed this of a file with `content`.
    pub fn fits(&self, content: Option<&Arc<[u8]>>) -> bool {
        self.end_in(content).is_some_and(|(source, past)| {
            let last = self.last_asked.unwrap_or(0).min(source.line_count());
            (past..=last).all(|line| source.key(line).is_empty())
        })
    }

    /// Whether it may be `content` with a long stretch cut out by the tool, whose marker, if it
    /// leaves one, we need not know.
    pub fn may_be_cut_from(&self, content: Option<&Arc<[u8]>>) -> bool {
        let Some(content) = content else { return false };
        let asked = self.last_asked.unwrap_or(u32::MAX).saturating_sub(self.first) as usize + 1;
        let wanted = || split_lines(content).skip(self.first as usize - 1).take(asked).map(key);
        let is_long = self.lines.iter().map(|line| line.len()).sum::<usize>() >= NEVER_CUT_BYTES;
        if self.is_numbered || !is_long || wanted().count() < self.lines.len() + LEAST_CUT_LINES {
            return false;
        }
        let own: FxHashSet<_> = wanted().collect();
        self.lines.iter().filter(|line| !own.contains(key(line.as_bytes()))).count() <= MOST_MARKER_LINES
    }

    /// The number after that of the excerpt's last line, when all its lines are in their places.
    fn end_in(&self, content: Option<&Arc<[u8]>>) -> Option<(TextFile, u32)> {
        let source = TextFile::new(RelPath::root(), content?.clone())?;
        let (mut number, mut lines) = (self.first, &self.lines[..]);
        if !self.is_numbered {
            lines = &lines[lines.iter().take_while(|line| line.trim_ascii().is_empty()).count()..];
            number =
                (number..=source.line_count()).find(|line| !source.key(*line).is_empty()).unwrap_or(number);
        }
        // A final line break makes some tools show one more, empty line.
        let holds = |(line, at): (&&str, u32)| {
            source.holds(at, line)
                || is_masked(line.as_bytes())
                || line.trim_ascii().is_empty() && at > source.line_count()
        };
        let past = number.checked_add(u32::try_from(lines.len()).ok()?)?;
        lines.iter().zip(number..past).all(holds).then_some((source, past))
    }

    /// `content` with the excerpt in the place of the lines that it resembles. `None` when there is
    /// no telling where that is, or when the excerpt may merely have been cut short.
    pub fn spliced_into(&self, content: Option<&Arc<[u8]>>) -> Option<Vec<u8>> {
        if self.end_in(content).is_some() {
            return None;
        }
        let old: Vec<&[u8]> = content.map(|content| split_lines(content).collect()).unwrap_or_default();
        let shown = self.lines.len()
            - self.lines.iter().rev().take_while(|line| line.trim_ascii().is_empty()).count();
        let new: Vec<&[u8]> = self.lines[..shown].iter().map(|line| line.as_bytes()).collect();
        let changes = changes_between(old.iter().map(|line| key(line)), new.iter().map(|line| key(line)));
        // For each line of the excerpt, the old line that it is.
        let (mut old_lines, mut next) = (Vec::with_capacity(new.len()), 0);
        for change in &changes {
            old_lines.extend((next..change.before.start as usize).map(Some));
            old_lines.extend(change.after.clone().map(|_| None));
            next = change.before.end as usize;
        }
        old_lines.extend((next..old.len()).map(Some));
        let mut anchors = old_lines
            .iter()
            .enumerate()
            .filter(|(at, _)| is_substantial(key(new[*at])))
            .filter_map(|(at, old_line)| Some((at, (*old_line)?)));
        let (top, bottom) = (anchors.next(), anchors.next_back());
        let reaches_end =
            self.last_asked.is_some_and(|last| (last - self.first.min(last)) as usize > self.lines.len() + 1);
        let start = if self.first == 1 { 0 } else { top.map(|(at, old_line)| old_line.saturating_sub(at))? };
        let end = if reaches_end {
            old.len()
        } else {
            bottom.map(|(at, old_line)| (old_line + new.len() - at).min(old.len()))?
        };
        // Lines matched far apart are chance, and would cut out all that lies between them.
        if !reaches_end && end - start > 2 * new.len() + 20 {
            return None;
        }
        let ending: &[u8] =
            if old.first().is_some_and(|line| line.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" };
        let mut out = old[..start].concat();
        for (at, (line, old_line)) in new.iter().zip(old_lines).enumerate() {
            // A tool may strip the first line's indentation, and drops the line endings.
            match old_line.map(|old_line| old[old_line]).filter(|old| {
                old.ends_with(b"\n") && (at == 0 || old.trim_ascii_end() == line.trim_ascii_end())
            }) {
                Some(same) => out.extend_from_slice(same),
                None => out.extend([line, ending].concat()),
            }
        }
        out.extend(old[end..].concat());
        Some(out)
    }
}

/// Tools that publish transcripts blank out what looks like a secret.
pub fn is_masked(line: &[u8]) -> bool {
    memchr::memmem::find(line, b"REDACTED").is_some()
}
