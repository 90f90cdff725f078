//! Keeps "not captured" apart from "absent".
//!
//! A file leaves the states while it is still on disk when it becomes ignored or too large, and it
//! enters them when that ends. Comparing two states shows it as deleted or created. Each such move is
//! logged with its time, so that `diff` does not report a deletion and `fork` does not make one.

use std::fs;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::working_copy::{LockedWorkingCopy, WorkingCopy};
use crate::model::{RelPath, Timestamp, TreeId};

/// Each has a log, with a line of JSON per capture: the time and the paths.
#[derive(Clone, Copy)]
pub(super) enum Move {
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

impl LockedWorkingCopy<'_> {
    pub(super) fn log_move(&self, direction: Move, paths: &[RelPath]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        // The leading line break separates this line from one that a kill left unfinished.
        let line = format!("\n{}", serde_json::to_string(&(self.capture_time()?.0, paths))?);
        let path = self.file(direction.file_name());
        let file = crate::sys::disk::not_through_link().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl WorkingCopy<'_> {
    /// The files that were first captured after `time`, but were on disk before that capture.
    pub fn newly_captured_since(&self, time: Timestamp) -> Result<FxHashSet<RelPath>> {
        let entered = self.moves(Move::Entered)?.into_iter();
        Ok(entered.filter(|(at, _)| *at > time).map(|(_, path)| path).collect())
    }

    /// The files of the state `from` that the state `to` lacks only because they were not captured
    /// then. Each state comes with the time of its step, and either may be the earlier one.
    pub fn uncaptured_between(
        &self,
        (from, from_time): (TreeId, Timestamp),
        (to, to_time): (TreeId, Timestamp),
    ) -> Result<Vec<RelPath>> {
        let direction = if from_time <= to_time { Move::Left } else { Move::Entered };
        let (earlier, later) = (from_time.min(to_time), from_time.max(to_time));
        let mut paths = Vec::new();
        for (at, path) in self.moves(direction)? {
            if earlier < at
                && at <= later
                && self.snapshots.entry(from, &path)?.is_some()
                && self.snapshots.entry(to, &path)?.is_none()
            {
                paths.push(path);
            }
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    fn moves(&self, direction: Move) -> Result<Vec<(Timestamp, RelPath)>> {
        let path = self.file(direction.file_name());
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // A line that does not parse was cut short by a kill, before its capture was published.
        let lines = text.split(|&byte| byte == b'\n');
        let captures = lines.filter_map(|line| serde_json::from_slice::<(i64, Vec<RelPath>)>(line).ok());
        Ok(captures
            .flat_map(|(at, paths)| paths.into_iter().map(move |path| (Timestamp(at), path)))
            .collect())
    }
}
