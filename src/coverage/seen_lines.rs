//! Tracks the lines that a session had been shown, by a read or a search, or had written itself, before
//! each of its steps. A line stays seen when it is reformatted or moved, or shows up in another worktree.

use std::cell::OnceCell;
use std::iter::Peekable;
use std::vec::IntoIter;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::event::{Event, EventCall};
use super::log::EventLog;
use super::record::Recording;
use crate::history::text::{Tolerance, align, line_key, weight};
use crate::model::{BlobId, Confidence, LineSet, RelPath, SessionId, split_lines};
use crate::snapshot::{Rename, SnapshotStore};

/// Adjacent lines with this many letters and digits are the same lines, in whatever file they were seen.
const DISTINCTIVE: usize = 20;

/// The lines seen of one content of a file.
struct SeenContent {
    blob: BlobId,
    lines: LineSet,
    texts: OnceCell<FxHashSet<u64>>,
}

impl SeenContent {
    /// Hashes of the lines. A file may have had thousands of contents, and these rule most out with no diff.
    fn texts(&self, snapshots: &SnapshotStore) -> Result<&FxHashSet<u64>> {
        if let Some(texts) = self.texts.get() {
            return Ok(texts);
        }
        let text = snapshots.blob(self.blob)?;
        Ok(self.texts.get_or_init(|| keyed(&text, &self.lines).map(|line| line.key).collect()))
    }
}

/// The lines seen so far. It moves through a session's steps, forwards only.
pub struct SeenLines<'a> {
    snapshots: &'a SnapshotStore,
    least: Option<Confidence>,
    step: u32,
    events: Peekable<IntoIter<(u32, &'a Event)>>,
    renames: Vec<(u32, Rename)>,
    renames_done: usize,
    /// For each content of a file, the latest last.
    contents: FxHashMap<RelPath, Vec<SeenContent>>,
    /// The files of unknown events; `None` for one that may have shown any file.
    doubts: FxHashSet<Option<RelPath>>,
}

impl<'a> SeenLines<'a> {
    /// Reads less sure than `least` do not count.
    pub fn new(
        record: Recording<'a>,
        log: &'a EventLog,
        session: &SessionId,
        least: Option<Confidence>,
    ) -> Result<Self> {
        // What a fork's parents had seen by then, it has seen from its step 0.
        let parents = record.store.inherited_from(session)?;
        let step_of = |call: &EventCall| {
            let id = call.session.as_ref()?;
            if id == session {
                return call.step;
            }
            parents.iter().any(|(parent, forked_at)| parent == id && call.at <= *forked_at).then_some(0)
        };
        let steps: Vec<_> = log.origins.iter().map(step_of).collect();
        let mut events: Vec<_> =
            log.events.iter().filter_map(|event| Some((steps[event.origin_index()]?, event))).collect();
        let is_past_unknown = !parents.is_empty() && !steps.contains(&Some(0));
        events.sort_by_key(|(step, _)| *step);
        Ok(Self {
            snapshots: record.snapshots,
            least,
            step: 0,
            events: events.into_iter().peekable(),
            renames: record.store.renames(session)?,
            renames_done: 0,
            contents: FxHashMap::default(),
            doubts: is_past_unknown.then_some(None).into_iter().collect(),
        })
    }

    /// Goes on to just before `step`. What a step itself printed came too late to inform it.
    pub fn go_to(&mut self, step: u32) -> &Self {
        self.step = step;
        while let Some((at, rename)) =
            self.renames.get(self.renames_done).filter(|(at, _)| *at < step).cloned()
        {
            self.learn_before(at);
            self.rename(&rename);
            self.renames_done += 1;
        }
        self.learn_before(step);
        self
    }

    /// Those of the step that it has gone to.
    pub fn renames(&self) -> impl Iterator<Item = &Rename> {
        self.renames[self.renames_done..]
            .iter()
            .take_while(|(at, _)| *at == self.step)
            .map(|(_, rename)| rename)
    }

    fn learn_before(&mut self, step: u32) {
        while let Some((_, event)) = self.events.next_if(|(number, _)| *number < step) {
            let (Some(path), Some(blob)) = (&event.path, event.blob()) else {
                self.doubts.insert(event.path.clone());
                continue;
            };
            let contents = self.contents.entry(path.clone()).or_default();
            let earlier = contents.iter().rposition(|content| content.blob == blob);
            let mut lines = earlier.map(|index| contents.remove(index).lines).unwrap_or_default();
            let sure_enough = event.spans().iter().filter(|span| self.least <= Some(span.confidence));
            sure_enough.for_each(|span| lines.add_all(&span.lines));
            contents.push(SeenContent { blob, lines, texts: OnceCell::new() });
        }
    }

    fn rename(&mut self, Rename { from, to }: &Rename) {
        let moved = self.contents.remove(from).unwrap_or_default();
        self.contents.entry(to.clone()).or_default().extend(moved);
        if self.doubts.contains(&Some(from.clone())) {
            self.doubts.insert(Some(to.clone()));
        }
    }

    /// Whether an unknown event may have shown more of the file.
    pub fn is_in_doubt(&self, path: &RelPath) -> bool {
        [None, Some(path.clone())].iter().any(|file| self.doubts.contains(file))
    }

    /// Whether each of `lines` of `text` is only punctuation, or was seen somewhere in the file. Then a
    /// diff may have taken it for its twin, and an edit that replaces every copy knows what it replaces.
    pub fn saw_the_like(&self, path: &RelPath, text: &[u8], lines: &LineSet) -> Result<bool> {
        let mut unlike: Vec<_> = keyed(text, lines).filter(|line| line.weight > 0).collect();
        for content in self.contents.get(path).into_iter().flatten() {
            let texts = content.texts(self.snapshots)?;
            unlike.retain(|line| !texts.contains(&line.key));
        }
        Ok(unlike.is_empty())
    }

    /// Those of the lines `wanted` of `text`, the file as it now is, that are not blank and were never shown.
    pub fn unseen(&self, path: &RelPath, text: &[u8], wanted: &LineSet) -> Result<LineSet> {
        let mut unseen: Vec<_> = keyed(text, wanted).collect();
        for (age, content) in self.contents.get(path).into_iter().flatten().rev().enumerate() {
            if unseen.is_empty() {
                break;
            }
            let texts = content.texts(self.snapshots)?;
            // The latest content is always compared, since a formatter may have wrapped its lines since.
            if age == 0 || unseen.iter().any(|line| texts.contains(&line.key)) {
                // This is an accusation, so even a match by chance clears a line.
                let matches =
                    align(&self.snapshots.blob(content.blob)?, text, Tolerance::Formatter).into_iter();
                let seen: LineSet = matches
                    .filter(|found| content.lines.contains(found.old))
                    .map(|found| found.new)
                    .collect();
                unseen.retain(|line| !seen.contains(line.number));
            }
        }
        let mut elsewhere = LineSet::default();
        if is_distinctive(&unseen) {
            for (_, contents) in self.contents.iter().filter(|(other, _)| *other != path) {
                for content in contents {
                    let texts = content.texts(self.snapshots)?;
                    let is_all_there = |run: &&[KeyedLine]| {
                        run.iter().all(|line| texts.contains(&line.key)) && is_distinctive(run)
                    };
                    let runs = unseen.chunk_by(|a, b| {
                        a.number + 2 >= b.number && texts.contains(&a.key) == texts.contains(&b.key)
                    });
                    runs.filter(is_all_there)
                        .for_each(|run| elsewhere.add(run[0].number, run[run.len() - 1].number));
                }
            }
        }
        Ok(unseen.into_iter().map(|line| line.number).filter(|line| !elsewhere.contains(*line)).collect())
    }
}

struct KeyedLine {
    number: u32,
    key: u64,
    weight: usize,
}

fn is_distinctive(lines: &[KeyedLine]) -> bool {
    lines.iter().map(|line| line.weight).sum::<usize>() >= DISTINCTIVE
}

/// Those of `lines` that are not blank.
fn keyed<'a>(text: &'a [u8], lines: &'a LineSet) -> impl Iterator<Item = KeyedLine> + 'a {
    let numbered = (1..).zip(split_lines(text));
    let wanted = numbered.filter(|(number, line)| lines.contains(*number) && !line.trim_ascii().is_empty());
    wanted.map(|(number, line)| KeyedLine {
        number,
        key: line_key(line, Tolerance::Formatter),
        weight: weight(line),
    })
}
