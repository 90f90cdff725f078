//! Adds up the lines and events of a coverage.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Coverage, EventDetail, EventKind, FileCoverage};
use crate::model::AccessKind::{Read, SearchContext, SearchHit, Written};

/// How many lines there are of each kind. A line may be of several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LineTotals {
    pub counted: u64,
    pub read: u64,
    pub search_seen: u64,
    pub search_hit: u64,
    pub search_context: u64,
    pub written: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Totals {
    /// Reads, searches and unknown events.
    pub events: usize,
    pub files: usize,
    pub read_lines: u64,
    pub read_percent: f64,
    pub search_context_lines: u64,
    pub search_hit_lines: u64,
    /// Shown by a search, as a hit or as context. That is not reading them.
    pub search_seen_lines: u64,
    pub sessions: usize,
    pub total_lines: u64,
    /// Calls that seem to have shown lines, although we cannot tell which.
    pub unknown_events: usize,
    /// How many of those there are for each reason.
    pub unknown_reasons: BTreeMap<String, usize>,
    /// Written by an agent. That is not reading them either.
    pub written_lines: u64,
}

/// Rounded to two decimal places. It is 100 when there is nothing to read.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 100.0 } else { (part as f64 / whole as f64 * 10_000.0).round_ties_even() / 100.0 }
}

impl FileCoverage {
    pub fn totals(&self) -> LineTotals {
        let count = |kinds: &[_]| self.lines(kinds).count().into();
        LineTotals {
            counted: self.counted.count().into(),
            read: count(&[Read]),
            search_seen: count(&[SearchHit, SearchContext]),
            search_hit: count(&[SearchHit]),
            search_context: count(&[SearchContext]),
            written: count(&[Written]),
        }
    }
}

impl Coverage {
    pub fn totals(&self) -> Totals {
        let mut totals = Totals { files: self.files.len(), ..Totals::default() };
        for lines in self.files.iter().map(FileCoverage::totals) {
            totals.total_lines += lines.counted;
            totals.read_lines += lines.read;
            totals.search_seen_lines += lines.search_seen;
            totals.search_hit_lines += lines.search_hit;
            totals.search_context_lines += lines.search_context;
            totals.written_lines += lines.written;
        }
        let mut sessions = FxHashSet::default();
        for event in self.log.events.iter().filter(|event| event.kind() != EventKind::Write) {
            let origin = self.log.origin(event);
            sessions.insert((&origin.agent, &origin.session));
            totals.events += 1;
            if let EventDetail::Unknown { reason } = &event.detail {
                totals.unknown_events += 1;
                *totals.unknown_reasons.entry(reason.clone()).or_default() += 1;
            }
        }
        Totals {
            sessions: sessions.len(),
            read_percent: percent(totals.read_lines, totals.total_lines),
            ..totals
        }
    }
}
