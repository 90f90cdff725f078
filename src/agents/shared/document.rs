//! Formats that are rewritten rather than appended to, and so are read whole each time.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::jsonl::{MAX_RECORD_BYTES, lossy_json};
use super::pruned::Keep;
use super::stream::Sink;
use crate::agents::ParsedBatch;
use crate::model::{Activity, Event, hinted};

/// How much of a file is looked at to tell its format.
const OPENING_BYTES: u64 = 256 << 10;

/// The start of a file, without a byte-order mark and space.
pub fn opening(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(OPENING_BYTES).read_to_end(&mut bytes)?;
    // The strict check is several times faster than the lossy conversion.
    let text = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
    Ok(text.trim_start_matches('\u{feff}').trim_start().to_owned())
}

/// Whether JSON text has all of `keys`, at any depth.
pub fn has_keys(text: &str, keys: &[&str]) -> bool {
    keys.iter().all(|key| text.contains(&format!("\"{key}\"")))
}

/// A whole file, which counts as one record and has the same limit.
pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let failure = || format!("cannot read {}", path.display());
    if path.metadata().with_context(failure)?.len() > MAX_RECORD_BYTES as u64 {
        let message = format!("{} is one record of over {} MiB", path.display(), MAX_RECORD_BYTES >> 20);
        return Err(hinted(message, "make a copy without its images, and import that with --path"));
    }
    std::fs::read(path).with_context(failure)
}

pub fn json(path: &Path) -> Result<Value> {
    json_parts(path, Keep::All)
}

pub fn json_parts(path: &Path, keep: Keep) -> Result<Value> {
    keep.of(lossy_json(&bytes(path)?).trim_start_matches('\u{feff}')).map_err(|error| {
        let message = format!("{} is not complete JSON: {error}", path.display());
        hinted(message, "if the agent is still writing it, try again")
    })
}

/// What earlier readings gave.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    told: usize,
    digest: u64,
    skipped: BTreeMap<String, u64>,
}

/// What is new in `out`, which holds all of a session: its activity in order of time, without what
/// was given before if that still stands.
pub fn reading(mut out: Sink, files: Vec<PathBuf>, cursor: Option<&str>) -> Result<ParsedBatch> {
    let mut reading = ParsedBatch { files, ..ParsedBatch::default() };
    out.hand_over(&mut reading);
    if reading.activity.iter().any(|activity| activity.thread.is_some()) {
        reading.activity.sort_by_key(|activity| activity.at);
    }
    let before: Progress = cursor.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut now =
        Progress { told: reading.activity.len(), digest: digest(&reading.activity), skipped: before.skipped };
    if reading.activity.get(..before.told).is_some_and(|told| digest(told) == before.digest) {
        reading.activity.drain(..before.told);
    }
    reading.skipped.retain(|reason, count| {
        if ParsedBatch::is_provisional(reason) {
            return true;
        }
        let counted = now.skipped.entry(reason.clone()).or_default();
        *count = count.saturating_sub(*counted);
        *counted += *count;
        *count > 0
    });
    reading.cursor = serde_json::to_string(&now)?;
    Ok(reading)
}

fn digest(activity: &[Activity]) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    for Activity { at, event, .. } in activity {
        match event {
            Event::Prompt(text) => (at, text.len()).hash(&mut hasher),
            Event::Call(call) => (call.started, &call.id).hash(&mut hasher),
            Event::JobEnded(job) => job.hash(&mut hasher),
            Event::Usage { request, tokens, .. } => (request, tokens.input, tokens.output).hash(&mut hasher),
        }
    }
    hasher.finish()
}
