//! Which lines of a state were read: what calls showed, carried through later edits and renames.

mod blind;
mod carry;
mod changed;
mod event_line;
mod exclusions;
mod file;
mod filter;
mod foreign;
mod import;
mod inventory;
mod log;
mod moves;
mod own_reports;
mod recall;
mod totals;
mod weight;

use anyhow::Result;
use rustc_hash::FxHashMap;

pub use blind::{BlindEdit, blind_edits};
pub use event_line::EventLine;
pub use file::{FileCoverage, Mark, Stretch};
pub use filter::{DiffBase, Filter, PathPattern};
pub use foreign::Intake;
pub use import::{Imported, import};
pub use inventory::{LeftOut, LeftOutReason};
pub use log::{Event, EventKind, Finding, Log, Origin, Span};
pub use own_reports::OwnReports;
pub use recall::Recall;
pub use totals::{LineTotals, Totals, percent};

use self::carry::LineMap;
use self::inventory::Inventory;
use crate::ledger::{Capture, Ledger};
use crate::model::{BlobId, RelPath, parallel};
use crate::project::Project;
use crate::store::Store;

/// Where coverage is worked out from.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub ledger: &'a Ledger,
}

pub struct Coverage {
    /// Holds only the events that the filter let through.
    pub log: Log,
    /// Sorted by path.
    pub files: Vec<FileCoverage>,
    /// Text files that count for nothing, sorted by path.
    pub left_out: Vec<LeftOut>,
}

impl Coverage {
    /// The coverage of the files of `state`.
    pub fn of(record: Record<'_>, state: &Capture, filter: &Filter, mut log: Log) -> Result<Self> {
        filter.apply(&mut log);
        let Inventory { mut files, mut left_out } = match filter.changed_since {
            Some(base) => changed::since(record, base, state, filter)?,
            None => Inventory::of(record, state)?,
        };
        let places = moves::follow(record, &log, state.tree, filter.up_to_step)?;
        files.retain(|file| filter.admits_path(&file.path));
        left_out.retain(|file| RelPath::new(&*file.path).is_none_or(|path| filter.admits_path(&path)));

        // From here on an event is known by its place in the log, so those left out go first.
        let index: FxHashMap<&RelPath, usize> = files.iter().map(|file| &file.path).zip(0..).collect();
        let narrowed = !filter.paths.is_empty() || filter.changed_since.is_some();
        let mut homes = Vec::with_capacity(log.events.len());
        let mut places = places.into_iter();
        log.events.retain_mut(|event| {
            let moved = places.next().flatten();
            let path = moved.as_ref().or(event.path.as_ref());
            let home = path.and_then(|path| index.get(path)).copied();
            if let (Some(path), None, EventKind::Read | EventKind::Search) = (path, home, event.kind()) {
                let is_left_out =
                    left_out.binary_search_by(|file| file.path.as_str().cmp(path.as_str())).is_ok();
                let reason = if is_left_out {
                    "the file is left out of coverage"
                } else {
                    "the file is gone, or is not text"
                };
                event.finding = Finding::Unknown { reason: reason.into() };
            }
            let kept = home.is_some() || path.is_none() || !narrowed;
            homes.extend(kept.then_some(home));
            kept
        });

        let maps = line_maps(record.ledger, &log, &homes, &files)?;
        for (number, (event, home)) in log.events.iter().zip(homes).enumerate() {
            let Some(file) = home.map(|home| &mut files[home]) else { continue };
            file.events.push(number);
            let Finding::Lines { blob, spans } = &event.finding else { continue };
            for span in spans {
                let lines = match maps.get(&(*blob, file.blob)) {
                    Some(map) => map.carry(&span.lines).within(&file.counted),
                    None => span.lines.within(&file.counted),
                };
                if !lines.is_empty() {
                    file.marks.push(Mark { event: number, span: Span { lines, ..*span } });
                }
            }
        }
        Ok(Self { log, files, left_out })
    }

    pub fn file(&self, path: &RelPath) -> Option<&FileCoverage> {
        self.files.binary_search_by(|file| file.path.cmp(path)).ok().map(|index| &self.files[index])
    }

    pub fn event(&self, mark: &Mark) -> (&Event, &Origin) {
        let event = &self.log.events[mark.event];
        (event, self.log.origin(event))
    }
}

/// One map for each distinct pair of a content that was seen and the one that has taken its place.
fn line_maps(
    ledger: &Ledger,
    log: &Log,
    homes: &[Option<usize>],
    files: &[FileCoverage],
) -> Result<FxHashMap<(BlobId, BlobId), LineMap>> {
    let pairs =
        log.events.iter().zip(homes).filter_map(|(event, home)| Some((event.blob()?, files[(*home)?].blob)));
    let mut pairs: Vec<_> = pairs.filter(|(seen, now)| seen != now).collect();
    pairs.sort_unstable();
    pairs.dedup();
    let map = |&(seen, now): &_| Ok(((seen, now), LineMap::between(&ledger.blob(seen)?, &ledger.blob(now)?)));
    parallel::map(&pairs, 8, map).into_iter().collect()
}
