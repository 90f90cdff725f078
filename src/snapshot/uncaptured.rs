//! Keeps "not captured" apart from "absent".
//!
//! A file leaves the states while it is still on disk when it becomes ignored or too large, and it
//! enters them when that ends. Comparing two states shows it as deleted or created. Each such move is
//! logged with its time, so that `diff` does not report a deletion and `fork` does not make one.

use std::fs;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::store::SnapshotStore;
use super::working_copy::{LockedWorkingCopy, WorkingCopy};
use crate::model::{RelPath, Timestamp, TreeId};

/// Each has a log, with a line of JSON per capture: the time and the paths.
#[derive(Clone, Copy)]
pub enum Move {
    /// Captured for the first time, although it was on disk before.
    Entered,
    /// No longer captured, although it is still on disk.
    Left,
}

impl Move {
    fn file_name(self) -> &'static str {
        match self {
            Self::Entered => "surfaced",
            Self::Left => "no-longer-captured",
        }
    }
}

/// The log of one kind of move.
pub struct Moves<'a> {
    snapshots: &'a SnapshotStore,
    captures: Vec<(Timestamp, Vec<RelPath>)>,
}

impl Moves<'_> {
    /// The files that moved between the times of two states, and that `from` has and `to` lacks.
    pub fn between(
        &self,
        (from, from_time): (TreeId, Timestamp),
        (to, to_time): (TreeId, Timestamp),
    ) -> Result<Vec<RelPath>> {
        let (earlier, later) = (from_time.min(to_time), from_time.max(to_time));
        let mut paths = Vec::new();
        for path in
            self.captures.iter().filter(|(at, _)| earlier < *at && *at <= later).flat_map(|(_, paths)| paths)
        {
            if self.snapshots.entry(from, path)?.is_some() && self.snapshots.entry(to, path)?.is_none() {
                paths.push(path.clone());
            }
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }
}

impl LockedWorkingCopy<'_> {
    pub(super) fn log_move(&self, direction: Move, paths: &[RelPath]) -> Result<()> {
        if paths.is_empty() { Ok(()) } else { self.log_move_at(self.capture_time()?, direction, paths) }
    }
}

impl<'a> WorkingCopy<'a> {
    pub fn log_move_at(&self, at: Timestamp, direction: Move, paths: &[RelPath]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        // The leading line break separates this line from one that a kill left unfinished.
        let line = format!("\n{}", serde_json::to_string(&(at.0, paths))?);
        let path = self.file(direction.file_name());
        let file = crate::sys::disk::not_through_link().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The files that were first captured after `time`, but were on disk before that capture.
    pub fn newly_captured_since(&self, time: Timestamp) -> Result<FxHashSet<RelPath>> {
        let entered = self.moves(Move::Entered)?.captures.into_iter();
        Ok(entered.filter(|(at, _)| *at > time).flat_map(|(_, paths)| paths).collect())
    }

    /// The files of the state `from` that the state `to` lacks only because they were not captured
    /// then. Each state comes with the time of its step, and either may be the earlier one.
    pub fn uncaptured_between(
        &self,
        from: (TreeId, Timestamp),
        to: (TreeId, Timestamp),
    ) -> Result<Vec<RelPath>> {
        self.moves(if from.1 <= to.1 { Move::Left } else { Move::Entered })?.between(from, to)
    }

    pub fn moves(&self, direction: Move) -> Result<Moves<'a>> {
        let path = self.file(direction.file_name());
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // A line that does not parse was cut short by a kill, before its capture was published.
        let lines = text.split(|&byte| byte == b'\n');
        let captures = lines.filter_map(|line| serde_json::from_slice::<(i64, Vec<RelPath>)>(line).ok());
        Ok(Moves {
            snapshots: self.snapshots,
            captures: captures.map(|(at, paths)| (Timestamp(at), paths)).collect(),
        })
    }
}
