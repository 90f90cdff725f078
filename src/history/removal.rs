//! Finds the maker of a change that added no new line: a deletion, a move, or a change of spacing.
//!
//! There is no line to follow back. Instead, earlier changes and commits are searched for one that did
//! the same: that made the same exact text go, or come.

use anyhow::Result;
use memchr::memmem;

use super::changes::Change;
use super::sources::{Author, Sources};
use super::text::weight;
use super::writer::Writer;
use crate::model::{LineSet, RelPath, Timestamp, split_lines};
use crate::store::Moment;

/// A text, and whether the change made it go or come.
struct Effect {
    text: memmem::Finder<'static>,
    is_removal: bool,
}

impl Effect {
    /// Of the first range of `lines`: alone if that tells the two sides apart, else with the lines around it.
    fn find(side: &[u8], other: &[u8], lines: &LineSet, is_removal: bool) -> Option<Self> {
        let all: Vec<_> = split_lines(side).collect();
        let margins = [(0, 0), (1, 0), (0, 1), (1, 1), (3, 3)];
        let tries = lines.ranges().iter().flat_map(|range| margins.map(|margins| (range, margins)));
        tries.into_iter().find_map(|(range, (before, after))| {
            let first = (range.start as usize).saturating_sub(1 + before);
            let text = all.get(first..all.len().min(range.end as usize + after))?.concat();
            // The line break before it makes its indentation count.
            let text = if first == 0 { text } else { [b"\n", &text[..]].concat() };
            let text = memmem::Finder::new(&text).into_owned();
            text.find(other).is_none().then_some(Self { text, is_removal })
        })
    }

    fn is_in(&self, file: &[u8]) -> bool {
        self.text.find(file).is_some() != self.is_removal
    }
}

/// The maker of the part of `change` that removed the lines `removed` and added the lines `added`.
pub(super) fn author(
    sources: &Sources<'_>,
    change: &Change,
    removed: &LineSet,
    added: &LineSet,
) -> Result<Author> {
    let writer = sources.changes.writer(change)?;
    let [old, new] = sources.changes.texts(change)?;
    match Effect::find(&old, &new, removed, true).or_else(|| Effect::find(&new, &old, added, false)) {
        Some(effect) if !writer.is_deliberate() => {
            search(sources, &effect, &change.row.path, &change.row.moment, Some(change))
        }
        _ => Ok(Author::of(change, writer)),
    }
}

/// Who removed `lines` of `old` at some time before `now`, when the file is `new`.
pub(super) fn since(
    sources: &Sources<'_>,
    path: &RelPath,
    [old, new]: [&[u8]; 2],
    lines: &LineSet,
    now: &Moment,
) -> Result<Author> {
    // Several steps may have removed a part each, so the weightiest line decides.
    let numbered = (1..).zip(split_lines(old)).filter(|(number, _)| lines.contains(*number));
    let gone = numbered.filter(|(_, line)| memmem::find(new, line).is_none());
    let telling = gone.max_by_key(|(_, line)| weight(line)).map(|(number, _)| LineSet::span(number, number));
    match Effect::find(old, new, telling.as_ref().unwrap_or(lines), true) {
        Some(effect) => search(sources, &effect, path, now, None),
        None => Ok(Author::Outside(None)),
    }
}

/// `arrival` is the change at `moment` that had the effect, if there is one.
fn search(
    sources: &Sources<'_>,
    effect: &Effect,
    path: &RelPath,
    moment: &Moment,
    arrival: Option<&Change>,
) -> Result<Author> {
    let changes = &sources.changes;
    let names = changes.names(path)?;
    let mut earlier = Vec::new();
    for name in &names {
        earlier.extend(changes.before(name, moment)?);
    }
    earlier.sort_by(|a, b| b.row.moment.cmp(&a.row.moment));
    let (mut earliest, mut since) = (None, Timestamp::default());
    for other in earlier {
        let [old, new] = changes.texts(&other)?;
        let [was, is] = [&old, &new].map(|text| effect.is_in(text));
        // A rename shows as the removal of the whole file under its old name.
        if was == is || new.is_empty() && other.row.path != *path {
            continue;
        }
        match (is, changes.writer(&other)?) {
            (true, writer) if writer.is_deliberate() => return Ok(Author::of(&other, writer)),
            // An edit undid it, so what came before is another change that happens to be alike.
            (false, writer) if writer.is_deliberate() => {
                since = other.row.moment.at.plus_seconds(-1);
                break;
            }
            (true, writer) if writer != Writer::Carrier || arrival.is_none() && earliest.is_none() => {
                earliest = Some(other)
            }
            _ => {}
        }
    }

    let maker = earliest.as_deref().or(arrival);
    if let Some(commits) = &sources.commits {
        for commit in commits.likely_sources(moment.at).take(2) {
            let made = match commits.file_named(commit, &names)? {
                Some(file) => commits.that_made(&file, |text| effect.is_in(text))?,
                None => commits.that_deleted(commit, path, |text| !effect.is_in(text))?,
            };
            if let Some(commit) = made
                && (since..=moment.at).contains(&commits.authored(commit)?)
                && maker.map_or(Ok(true), |maker| sources.predates(commits, commit, maker))?
            {
                return Ok(Author::Commit(commit));
            }
        }
    }
    let Some(maker) = maker else { return Ok(Author::Outside(None)) };
    // Taking uncommitted lines away, as a stash or a reset does, is the doing of that very command.
    Ok(match changes.writer(maker)? {
        Writer::Carrier => Author::Step(maker.row.moment.step),
        writer => Author::of(maker, writer),
    })
}
