//! The result of `commit-delta`, with the fields that its `--json` has always had.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gix::ObjectId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::diagnose::{ChangeKind, KeptHunk, Reduced};
use crate::model::{RelPath, SCHEMA_VERSION};
use crate::runner::Run;
use crate::search::{Evidence, Outcome};

const PREVIEW_LINES: usize = 8;

#[derive(Debug, Serialize, JsonSchema)]
pub struct DeltaReport {
    pub schema_version: u32,
    pub version: &'static str,
    /// Always true: another set of changes may fail too.
    pub unique_not_guaranteed: bool,
    /// No hunk, and no line of one, can be dropped. False if the search did not finish.
    pub one_minimal: bool,
    pub minimal: Vec<Hunk>,
    pub stats: Stats,
    pub witnesses: Vec<Witness>,
    pub trials: Vec<Trial>,
    pub notes: Vec<String>,
    /// Against `head`. Bytes that are not UTF-8 are exact only in the file of `--output`.
    pub patch: String,
    /// The commit that the changes were compared with.
    pub head: String,
    pub repo: PathBuf,
}

/// What is left of one hunk.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Hunk {
    /// `PATH#K`.
    pub id: String,
    pub path: RelPath,
    pub hunk_index: usize,
    pub kind: ChangeKind,
    pub changed_lines: usize,
    pub section: String,
    pub preview: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Stats {
    pub input_files: usize,
    pub input_hunks: usize,
    pub input_lines: usize,
    pub output_files: usize,
    pub output_hunks: usize,
    pub output_lines: usize,
    pub hunk_ratio: f64,
    pub line_ratio: f64,
    /// Cache hits included.
    pub trials: usize,
    pub cache_hits: usize,
    pub pass: usize,
    pub fail: usize,
    pub unresolved: usize,
    pub elapsed_s: f64,
}

/// What happened without one of the hunks.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Witness {
    pub removed_id: String,
    pub outcome: TrialOutcome,
    pub detail: String,
}

/// One run of the command, or a verdict that was already known.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Trial {
    pub n: usize,
    pub label: String,
    pub outcome: TrialOutcome,
    pub elapsed_s: f64,
    pub detail: String,
    pub cached: bool,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum TrialOutcome {
    Pass,
    Fail,
    Unresolved,
}

impl From<Outcome> for TrialOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Pass => Self::Pass,
            Outcome::Fail => Self::Fail,
            Outcome::Unresolved => Self::Unresolved,
        }
    }
}

impl fmt::Display for TrialOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}

impl Trial {
    pub(super) fn new(n: usize, label: &str, outcome: Outcome, detail: String, run: Option<&Run>) -> Self {
        let (elapsed_s, exit_code) =
            run.map_or((0.0, None), |run| (run.duration.as_secs_f64(), run.exit_code()));
        Self {
            n,
            label: label.into(),
            outcome: outcome.into(),
            elapsed_s,
            detail,
            cached: run.is_none(),
            exit_code,
        }
    }
}

impl Hunk {
    fn new(hunk: &KeptHunk) -> Self {
        let mut hunk = hunk.clone();
        hunk.hide_if_secret();
        // Neither side may crowd the other out.
        let shown = hunk.removed.len().min(PREVIEW_LINES - hunk.added.len().min(PREVIEW_LINES / 2));
        let removed = hunk.removed[..shown].iter().map(|(_, line)| format!("-{line}"));
        let added = hunk.added.iter().map(|(_, line)| format!("+{line}"));
        Self {
            id: format!("{}#{}", hunk.path, hunk.index),
            path: hunk.path.clone(),
            hunk_index: hunk.index,
            kind: hunk.kind,
            changed_lines: hunk.removed.len() + hunk.added.len(),
            section: hunk.section.clone(),
            preview: removed.chain(added).take(PREVIEW_LINES).collect(),
        }
    }
}

impl DeltaReport {
    pub(super) fn new(
        reduced: &Reduced,
        mut trials: Vec<Trial>,
        mut notes: Vec<String>,
        patch: &[u8],
        head: ObjectId,
        repo: &Path,
        elapsed: Duration,
    ) -> Self {
        let minimal: Vec<Hunk> = reduced.kept.iter().map(Hunk::new).collect();
        let mut witnesses = Vec::new();
        for (hunk, outcome) in
            minimal.iter().zip(&reduced.kept).filter_map(|(hunk, kept)| Some((hunk, kept.witness?)))
        {
            let removed_id = if minimal.len() == 1 { "(empty / HEAD)".into() } else { hunk.id.clone() };
            if minimal.len() > 1 {
                trials.push(Trial::new(
                    trials.len() + 1,
                    &format!("without {removed_id}"),
                    outcome,
                    "cache".into(),
                    None,
                ));
            }
            witnesses.push(Witness { removed_id, outcome: outcome.into(), detail: String::new() });
        }
        if let Some(Evidence { good, bad }) = reduced.flakiness {
            notes.push(format!(
                "the command is flaky, so trials were repeated: it failed {} of {} runs with the changes and {} of {} without",
                bad.failures,
                bad.verdicts() + bad.unresolved,
                good.failures,
                good.verdicts() + good.unresolved,
            ));
        }
        notes.push("uniqueness is not guaranteed: another 1-minimal subset may also FAIL".into());

        let (input, output) = (reduced.input, reduced.output);
        let real = |outcome| trials.iter().filter(|trial| !trial.cached && trial.outcome == outcome).count();
        let ratio = |part: usize, whole: usize| if whole == 0 { 1.0 } else { part as f64 / whole as f64 };
        let stats = Stats {
            input_files: input.files,
            input_hunks: input.hunks,
            input_lines: input.lines,
            output_files: output.files,
            output_hunks: output.hunks,
            output_lines: output.lines,
            hunk_ratio: ratio(output.hunks, input.hunks),
            line_ratio: ratio(output.lines, input.lines),
            trials: trials.len(),
            cache_hits: trials.iter().filter(|trial| trial.cached).count(),
            pass: real(TrialOutcome::Pass),
            fail: real(TrialOutcome::Fail),
            unresolved: real(TrialOutcome::Unresolved),
            elapsed_s: elapsed.as_secs_f64(),
        };
        Self {
            schema_version: SCHEMA_VERSION,
            version: env!("CARGO_PKG_VERSION"),
            unique_not_guaranteed: true,
            one_minimal: reduced.is_minimal,
            minimal,
            stats,
            witnesses,
            trials,
            notes,
            patch: String::from_utf8_lossy(patch).into_owned(),
            head: head.to_string(),
            repo: repo.into(),
        }
    }
}
