//! What earlier searches saw with the same command and dependencies.
//!
//! It only says where to look first. No answer rests on it, because whatever else a test depends on
//! may have changed since. It is kept with a sandbox, and goes when that does.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::executor::Executor;
use super::narrowing::MOST_SELECTED;
use super::run::Run;
use super::run_log::RunLog;
use super::verdict::Target;
use crate::frameworks::Failure;
use crate::model::{TestId, TreeId};
use crate::search::Tally;
use crate::sys::folder::{self, if_present};

/// Beyond this many entries, it starts again.
const MOST_ENTRIES: usize = 5_000;

#[derive(Debug, Default)]
pub struct Memory {
    file: PathBuf,
    known: Known,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Known {
    /// The passes and failures of each state, by a hash of the state and the failure.
    counts: BTreeMap<String, (u32, u32)>,
    /// The tests that the last search was about, if they could be run alone.
    failing: Vec<TestId>,
}

impl Memory {
    pub(super) fn load(file: PathBuf) -> Result<Self> {
        let bytes = if_present(fs::read(&file)).with_context(|| format!("cannot read {}", file.display()))?;
        // Another version's file is as good as none.
        let known = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Ok(Self { file, known })
    }

    pub fn failing(&self) -> &[TestId] {
        &self.known.failing
    }

    pub fn tally(&self, tree: TreeId, failure: &Failure) -> Result<Tally> {
        if self.known.counts.is_empty() {
            return Ok(Tally::default());
        }
        let &(passes, failures) =
            self.known.counts.get(&digest(&format!("{tree} {failure}"))?).unwrap_or(&(0, 0));
        Ok(Tally { passes, failures, unresolved: 0 })
    }

    /// Saves what `log` says of each failure of `failed`.
    pub fn save(&mut self, log: &RunLog<impl Executor>, failed: &Run) -> Result<()> {
        if self.known.counts.len() > MOST_ENTRIES {
            self.known.counts.clear();
        }
        let trees: rustc_hash::FxHashSet<TreeId> = log.all().iter().map(|run| run.subject.tree).collect();
        let failures = &failed.report.failures[..failed.report.failures.len().min(MOST_SELECTED)];
        for (failure, target) in failures.iter().zip(Target::like(failed).each()) {
            for &tree in &trees {
                let tally = log.tally(tree, &target);
                let counts = self.known.counts.entry(digest(&format!("{tree} {failure}"))?).or_default();
                // Older counts fade, so that a changed environment is soon forgotten.
                *counts = (counts.0 / 2 + tally.passes, counts.1 / 2 + tally.failures);
            }
        }
        let can_run_alone = log.is_narrowed(&Target::like(failed));
        self.known.failing =
            failures.iter().filter_map(Failure::test).filter(|_| can_run_alone).cloned().collect();
        folder::write(&self.file, &serde_json::to_vec(&self.known)?)
            .with_context(|| format!("cannot write {}", self.file.display()))
    }
}

/// Stands for text that is long, or may hold a secret.
pub fn digest(text: &str) -> Result<String> {
    Ok(gix::objs::compute_hash(gix::hash::Kind::Sha1, gix::objs::Kind::Blob, text.as_bytes())?.to_string())
}
