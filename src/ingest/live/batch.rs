//! Commits one file of the inbox, exactly once.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;

use super::record::HookRecord;
use super::steps::add_steps;
use crate::hook::inbox::Captured;
use crate::hook::log;
use crate::ingest::context::IngestContext;
use crate::model::TreeId;

/// Records are held in memory this many bytes at a time.
const CHUNK_BYTES: usize = 32 << 20;
/// The fact that names the last batch committed.
const LAST_BATCH: &str = "last_batch";

/// Commits the file and removes it. `latest` is a capture of the current worktree made after all of it.
pub fn import_batch(context: IngestContext<'_>, batch: &Path, latest: Option<&Captured>) -> Result<()> {
    // A kill between the commit and the removal leaves a batch that is already in the store.
    if context.store.fact::<String>(LAST_BATCH)? != Some(name_of(batch)) {
        // A power cut can keep a record and lose the state that it names. Checking for that is slow,
        // so it is done only after a failure.
        let torn = commit(context, batch, latest, |_| true).or_else(|error| {
            let has_lost = Cell::new(false);
            let is_intact = |captured: &Captured| {
                let is_intact = read_back(context, captured).is_ok();
                has_lost.set(has_lost.get() || !is_intact);
                is_intact
            };
            let torn = commit(context, batch, latest, is_intact)?;
            if has_lost.get() {
                log::append(
                    context.worktree,
                    &format!("some calls were imported without their snapshots: {error:#}"),
                );
            }
            anyhow::Ok(torn)
        })?;
        if torn > 0 {
            log::append(context.worktree, &format!("{torn} unfinished record(s) of the inbox were skipped"));
        }
    }
    Ok(fs::remove_file(batch)?)
}

fn name_of(batch: &Path) -> String {
    batch.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Gives how many records were torn.
fn commit(
    context: IngestContext<'_>,
    batch: &Path,
    latest: Option<&Captured>,
    is_intact: impl Fn(&Captured) -> bool,
) -> Result<usize> {
    let mut torn = 0;
    context.store.transaction(|| {
        let mut lines = BufReader::new(File::open(batch)?).split(b'\n').peekable();
        while lines.peek().is_some() {
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            while bytes < CHUNK_BYTES
                && let Some(line) = lines.next().transpose()?
            {
                bytes += line.len();
                match HookRecord::parse(&line) {
                    Some(record) => {
                        chunk.push(HookRecord { captured: record.captured.filter(&is_intact), ..record })
                    }
                    None => torn += usize::from(!line.is_empty()),
                }
            }
            let is_last = lines.peek().is_none();
            add_steps(context, &chunk, latest.filter(|latest| is_last && is_intact(latest)))?;
        }
        context.store.set_fact(LAST_BATCH, &name_of(batch))
    })?;
    Ok(torn)
}

/// Reads every object that a capture added to the snapshot store.
fn read_back(context: IngestContext<'_>, captured: &Captured) -> Result<()> {
    let (snapshots, present) = (context.snapshots, context.present_tree().unwrap_or(TreeId::empty()));
    // Comparing with today's files opens every folder of the state that they do not share.
    snapshots.diff(present, captured.tree)?;
    let changes = snapshots.diff(captured.before.unwrap_or(present), captured.tree)?;
    let entries = changes.iter().flat_map(|change| [change.before, change.after]);
    entries.flatten().try_for_each(|entry| snapshots.blob(entry.blob).map(drop))
}
