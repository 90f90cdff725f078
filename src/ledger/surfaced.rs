//! The files that came into the states after being passed over, as ignored or too large. To a
//! comparison of two states they look new, yet going back must not delete them.

use std::fs::{self, OpenOptions};
use std::io::Write;

use anyhow::{Context, Result};

use super::Ledger;
use crate::model::{RelPath, Timestamp};

/// A line of JSON for each capture that had any: its time, and the paths.
const FILE_NAME: &str = "surfaced";

impl Ledger {
    pub(super) fn note_surfaced(&self, paths: Vec<RelPath>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        // Leading with a line break keeps this line apart from one that a kill left unfinished.
        let line = format!("\n{}", serde_json::to_string(&(Timestamp::now().0, paths))?);
        let file = OpenOptions::new().create(true).append(true).open(self.dir.join(FILE_NAME));
        file.and_then(|mut file| file.write_all(line.as_bytes())).context("cannot note the capture")
    }

    /// The files that were first captured after `time`, having been there before that capture.
    pub fn surfaced_since(&self, time: Timestamp) -> rustc_hash::FxHashSet<RelPath> {
        let text = fs::read(self.dir.join(FILE_NAME)).unwrap_or_default();
        let lines = text.split(|&byte| byte == b'\n');
        let notes = lines.filter_map(|line| serde_json::from_slice::<(i64, Vec<RelPath>)>(line).ok());
        notes.filter(|(at, _)| *at > time.0).flat_map(|(_, paths)| paths).collect()
    }
}
