//! Works out which lines of a snapshot were read.
//!
//! The store knows what each call showed, in the file as it was then. This module carries those lines
//! through later edits and renames. A line that changed since it was shown is unread again, and a
//! read that cannot be placed earns nothing.

mod blind;
pub mod breakdown;
mod carry;
mod changed;
mod event;
mod event_line;
mod exclusions;
mod file;
mod filter;
mod foreign;
pub mod functions;
mod generated;
mod import;
mod inventory;
mod log;
mod moves;
mod own_reports;
mod record;
mod seen_lines;
mod totals;
mod weight;

use anyhow::Result;
use rustc_hash::FxHashMap;

pub use blind::{BlindEdit, blind_edits};
pub use event::{Event, EventCall, EventDetail, EventKind, Span};
pub use event_line::{EVENTS_FILE, EventLine};
pub use file::{FileCoverage, Mark, Stretch};
pub use filter::{DiffBase, Filter, PathPattern};
pub use foreign::EventImporter;
pub use import::{Imported, import};
pub use inventory::{LeftOut, LeftOutReason};
pub use log::EventLog;
pub use own_reports::OwnReports;
pub use record::Recording;
pub use seen_lines::SeenLines;
pub use totals::{LineTotals, Totals, percent};

use self::carry::LineMap;
use self::inventory::Inventory;
use crate::model::{BlobId, LineSet, RelPath};
use crate::snapshot::{Capture, SnapshotStore};
use crate::sys::parallel;

pub struct Coverage {
    /// Holds only the events that the filter let through.
    pub log: EventLog,
    /// Sorted by path.
    pub files: Vec<FileCoverage>,
    /// Files that may hold code but are not counted, sorted by path.
    pub left_out: Vec<LeftOut>,
}

impl Coverage {
    /// The coverage of the files of `state`.
    pub fn of(record: Recording<'_>, state: &Capture, filter: &Filter, mut log: EventLog) -> Result<Self> {
        filter.apply(&mut log);
        let mut inventory = match filter.changed_since {
            Some(base) => changed::since(record, base, state, filter)?,
            None => Inventory::of(record, state, filter)?,
        };
        if filter.changed_since.is_some() && changed::brings_own_events(record, &inventory) {
            log.events.retain(|event| log.origins[event.origin_index()].step.is_some());
        }
        let moved_paths = moves::follow(record, &log, state.tree, filter.up_to_step)?;
        inventory.narrow(filter)?;
        let Inventory { mut files, left_out } = inventory;

        // Marks refer to events by index, so events are dropped before any mark is made.
        let index: FxHashMap<&RelPath, usize> = files.iter().map(|file| &file.path).zip(0..).collect();
        let narrowed = filter.narrows_files();
        let mut file_indexes = Vec::with_capacity(log.events.len());
        let mut moved_paths = moved_paths.into_iter();
        log.events.retain_mut(|event| {
            let moved = moved_paths.next().flatten();
            let path = moved.as_ref().or(event.path.as_ref());
            let file_index = path.and_then(|path| index.get(path)).copied();
            if let (Some(path), None, EventKind::Read | EventKind::Search) = (path, file_index, event.kind())
                && left_out.binary_search_by(|file| file.path.as_str().cmp(path.as_str())).is_ok()
            {
                event.detail = EventDetail::Unknown { reason: "the file is left out of coverage".into() };
            }
            let kept = file_index.is_some() || path.is_none() || !narrowed;
            file_indexes.extend(kept.then_some(file_index));
            kept
        });

        let maps = line_maps(record.snapshots, &log, &file_indexes, &files)?;
        for (number, (event, file_index)) in log.events.iter().zip(file_indexes).enumerate() {
            let Some(file) = file_index.map(|file_index| &mut files[file_index]) else { continue };
            file.events.push(number);
            let (EventDetail::Lines { blob, spans }, true) = (&event.detail, file.is_text) else { continue };
            for span in spans {
                let carried = maps.get(&(*blob, file.blob)).map(|map| map.carry(&span.lines));
                let all = carried.as_ref().unwrap_or(&span.lines);
                let mark = |lines: LineSet| {
                    (!lines.is_empty()).then_some(Mark { event: number, span: Span { lines, ..*span } })
                };
                let lines = all.within(&file.counted);
                tracing::debug!(
                    path = %file.path, kind = ?span.kind, shown = %span.lines, counted = %lines,
                    "carried a call's lines to the file as it is now"
                );
                file.marks.extend(mark(lines));
                if file.counted.count() < file.line_count {
                    file.uncounted_marks.extend(mark(all.without(&file.counted)));
                }
            }
        }
        Ok(Self { log, files, left_out })
    }

    pub fn file(&self, path: &RelPath) -> Option<&FileCoverage> {
        self.files.binary_search_by(|file| file.path.cmp(path)).ok().map(|index| &self.files[index])
    }

    pub fn event(&self, mark: &Mark) -> (&Event, &EventCall) {
        let event = &self.log.events[mark.event];
        (event, self.log.origin(event))
    }
}

/// One line map for each pair of a content that was seen and that file's content now.
fn line_maps(
    snapshots: &SnapshotStore,
    log: &EventLog,
    file_indexes: &[Option<usize>],
    files: &[FileCoverage],
) -> Result<FxHashMap<(BlobId, BlobId), LineMap>> {
    let pairs = log
        .events
        .iter()
        .zip(file_indexes)
        .filter_map(|(event, file_index)| Some((event.blob()?, files[(*file_index)?].blob)));
    let mut pairs: Vec<_> = pairs.filter(|(seen, now)| seen != now).collect();
    pairs.sort_unstable();
    pairs.dedup();
    let map =
        |&(seen, now): &_| Ok(((seen, now), LineMap::between(&snapshots.blob(seen)?, &snapshots.blob(now)?)));
    parallel::map(&pairs, 8, map).into_iter().collect()
}
