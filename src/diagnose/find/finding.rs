//! The answer of a search, as it is printed and stored.

use std::fmt;

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnose::KeptHunk;
use crate::history::Origin;
use crate::model::{LineSet, RelPath, SessionId, Step, Timestamp, Tokens, TreeId};
use crate::runner::Verdict;
use crate::secrets::{REDACTED, is_secret_file, redact, redact_by_line, redact_patch};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The test command, with secrets redacted.
    pub command: String,
    pub classification: Classification,
    /// The search's own probability, lowered for states that are only inferred and for an undo that
    /// does not fix.
    pub confidence: f64,
    /// Why that classification and confidence, and what to try. A sentence or two each.
    pub notes: Vec<String>,
    /// What is wrong with the last state: failing tests, or else the error.
    pub failures: Vec<String>,
    /// The last state's output, redacted and cut to its start and end.
    pub output: String,
    pub first_bad_step: Option<Step>,
    pub last_good_step: Option<Step>,
    /// The failing test did not run at that step, as when it was written later.
    #[serde(default)]
    pub last_good_lacks_test: bool,
    /// The steps among which the break lies, when the states do not tell them apart.
    pub range: Option<StepRange>,
    /// The change behind today's failure.
    pub culprit: Option<Cause>,
    /// Further changes that must be undone, for the same test or for others.
    pub other_causes: Vec<Cause>,
    /// The failures that no cause above explains, such as tests that failed from the start.
    pub unexplained: Vec<String>,
    /// What `revert` undoes: every cause at once.
    pub undo: Option<Undo>,
    /// The same as a patch on the last state: exactly what `revert` would change. Empty if the undo
    /// conflicts with later work.
    #[serde(default)]
    pub undo_patch: String,
    /// The work that this patch removes although no cause wrote it. With any, `revert` needs `--force`.
    #[serde(default)]
    pub undo_removes: Vec<LaterWork>,
    /// Set when some state both passed and failed.
    pub flaky: Option<FailureRates>,
    /// For `NO_REGRESSION`: a test that fails this often would have been caught 95 times in 100.
    pub rules_out_rate: Option<f64>,
    /// The files that were held at their last version in every run.
    pub pinned: Vec<RelPath>,
    /// The project's files that the failure names.
    pub trace: Vec<TracedFile>,
    /// What the session's requests used after the culprit.
    pub tokens_since: Option<Tokens>,
    /// Where the bisection last stood: every step with a probability of 0.001 or more.
    pub suspects: Vec<Suspect>,
    /// How many distinct states were searched.
    pub states: usize,
    /// The search was cancelled, and this is what was known by then.
    pub interrupted: bool,
    /// The search ended early, because it was cancelled or reached its limit on runs.
    #[serde(default)]
    pub stopped: bool,
    /// The steps given as `--good` and `--bad`. They take the place of the start and the last state.
    #[serde(default)]
    pub good_step: Option<u32>,
    #[serde(default)]
    pub bad_step: Option<u32>,
    /// Where the test ran.
    pub sandbox: Option<String>,
    /// The whole search, the runs included.
    pub seconds: f64,
    /// Every execution of the command, in order.
    pub runs: Vec<RunRecord>,
    /// It was made elsewhere. Its command is the sender's word, and it has nothing to `undo`.
    #[serde(default)]
    pub from_bundle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Classification {
    /// The state before passes, and either both states are known, or an exact edit wrote the guilty
    /// lines and undoing them fixes the test.
    ConfirmedFirstRegression,
    /// The author of the guilty lines is in doubt, or undoing the culprit does not fix.
    ProbableFirstRegression,
    /// Later steps passed again, and the culprit is the one that broke it anew.
    EarliestObservedFailure,
    #[default]
    Inconclusive,
    NoRegression,
    BrokenBaseline,
}

impl fmt::Display for Classification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::to_value(self).map_err(|_| fmt::Error)?.as_str().unwrap_or_default())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepRange {
    pub first: Step,
    pub last: Step,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The step that wrote the lines, in whatever session or worktree. If no recorded step did, it is
    /// the one that brought them in.
    pub step: Step,
    /// Who wrote the lines. Absent in a search from an older version.
    #[serde(default)]
    pub origin: Option<Origin>,
    /// The step that carried the lines into this worktree without writing them, such as a merge.
    #[serde(default)]
    pub arrived_by: Option<Step>,
    /// Set when the lines are in a generated file.
    #[serde(default)]
    pub generated: Option<Generated>,
    /// The smallest change seen to fail, against the last good state.
    pub patch: String,
    /// The same by lines. Empty when the step was not reduced.
    pub hunks: Vec<KeptHunk>,
    /// With this and the other causes undone on the last state, its failures were gone and none came.
    pub undo_fixes: bool,
    /// How much had to be undone.
    pub undo_extent: UndoExtent,
    /// What stood in the way of an undo: conflicts, or the failures that it brought.
    pub obstacles: Vec<String>,
    /// The failures that it explains.
    pub failures: Vec<String>,
    /// The steps that wrote the guilty lines, where several steps were reduced together.
    pub written_by: Vec<Step>,
    /// Of the guilty lines that the step changed or deleted, how many the session had been shown.
    /// Absent when it only added lines, or was not an agent's call.
    pub had_read: Option<LinesRead>,
    /// The last good state, which numbers the removed lines.
    #[schemars(with = "String")]
    pub before: TreeId,
    /// Lines of its files that are known for secrets only by where they stand.
    #[serde(skip)]
    pub secret_lines: FxHashSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Generated {
    pub path: RelPath,
    /// The changes that it was most likely generated from. Empty if none is known.
    pub sources: Vec<SourceChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SourceChange {
    pub path: RelPath,
    pub step: Step,
}

/// The lines of a file of secrets, and those of a key that would not be known for one alone.
pub(super) fn secret_lines(path: &RelPath, content: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(content);
    let is_secret = |(line, kept): &(&str, &str)| {
        !line.trim().is_empty() && (is_secret_file(path.as_str()) || line != kept && redact(line) != *kept)
    };
    text.lines().zip(redact_by_line(&text).lines()).filter(is_secret).map(|(line, _)| line.into()).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoExtent {
    #[default]
    Lines,
    Hunks,
    Step,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LinesRead {
    pub seen: u32,
    pub of: u32,
}

/// A change as two states of the snapshot store. `diagnose::undo(snapshot store, without, with, later)` takes it back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Undo {
    #[schemars(with = "String")]
    pub without: TreeId,
    #[schemars(with = "String")]
    pub with: TreeId,
}

/// Work in one file that an undo removes along with the guilty lines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LaterWork {
    pub path: RelPath,
    /// How many lines, blank ones aside.
    pub lines: usize,
}

impl fmt::Display for LaterWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} line{} of {}", self.lines, if self.lines == 1 { "" } else { "s" }, self.path)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailureRates {
    pub before: f64,
    pub after: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TracedFile {
    pub path: RelPath,
    /// The lines named, as the last state numbers them.
    pub lines: Vec<u32>,
    /// How much of the file the session had been shown before the culprit. Absent when it did not
    /// exist yet, or the culprit was not an agent's call.
    pub had_read: Option<LinesRead>,
}

impl TracedFile {
    pub(super) fn new(path: RelPath, lines: &LineSet) -> Self {
        Self { path, lines: lines.lines().collect(), had_read: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    pub session: SessionId,
    pub step: u32,
    pub probability: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// To find the step.
    Search,
    /// To find the lines.
    Reduce,
    /// To check the answer.
    Verify,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunRecord {
    pub purpose: Purpose,
    /// The step whose state was tested; absent for a state made of parts of steps.
    pub step: Option<u32>,
    pub session: Option<SessionId>,
    /// The step's files were not tested as they were: some were pinned, or a cause was undone.
    #[serde(default)]
    pub is_altered: bool,
    /// Only some of the tests were run.
    #[serde(default)]
    pub narrowed: bool,
    /// The failure that `verdict` is about. Absent when it is about any of the last state's.
    #[serde(default)]
    pub target: Option<String>,
    pub verdict: Verdict,
    /// Absent after a timeout.
    pub exit_code: Option<i32>,
    pub started_at: Timestamp,
    pub seconds: f64,
    /// The first few things that went wrong, be they the failure looked for or not.
    pub failures: Vec<String>,
    /// Redacted, and cut to its start and end.
    pub output: String,
}

impl Finding {
    /// The culprit, then the other causes.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.culprit.iter().chain(&self.other_causes)
    }

    /// "the start", or the step given as `--good`.
    pub fn start_name(&self) -> String {
        self.good_step.map_or_else(|| "the start".into(), |step| format!("step {step}"))
    }

    /// "the latest snapshot", or the step given as `--bad`.
    pub fn end_name(&self) -> String {
        self.bad_step.map_or_else(|| "the latest snapshot".into(), |step| format!("step {step}"))
    }

    /// Adds a note, unless it is there already.
    pub(super) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether the test was seen to pass with `undo` applied.
    pub fn undo_fixes(&self) -> bool {
        self.causes().any(|cause| cause.undo_fixes)
    }

    /// The steps and commits whose lines `undo` takes back, such as "step 3".
    pub fn undone_changes(&self) -> Vec<String> {
        let undone = self.causes().filter(|cause| cause.undo_fixes || !self.undo_fixes());
        let mut undone: Vec<&Cause> = undone.take(if self.undo_fixes() { usize::MAX } else { 1 }).collect();
        undone.sort_by_key(|cause| cause.step.at);
        let name = |cause: &Cause| match cause.origin.as_ref().and_then(|origin| origin.commit.as_ref()) {
            Some(commit) => format!("commit {:.8}", commit.id),
            None => format!("step {}", cause.step.number),
        };
        let mut names: Vec<String> = undone.into_iter().map(name).collect();
        names.dedup();
        names
    }

    /// With secrets redacted from the guilty lines too, for wherever it is kept or published.
    pub fn redacted(mut self) -> Self {
        if let Some(culprit) = &self.culprit {
            self.undo_patch = redacted_patch(&self.undo_patch, &culprit.secret_lines);
        }
        for cause in self.culprit.iter_mut().chain(&mut self.other_causes) {
            cause.hunks.iter_mut().for_each(KeptHunk::hide_if_secret);
            let texts = cause.hunks.iter_mut().flat_map(|hunk| {
                hunk.removed
                    .iter_mut()
                    .chain(&mut hunk.added)
                    .map(|(_, text)| text)
                    .chain([&mut hunk.section])
            });
            let hidden = |line: &str| cause.secret_lines.contains(line.trim_end_matches(['\r', '\n']));
            for text in texts {
                *text = if hidden(text) { REDACTED.into() } else { redact(text).into_owned() };
            }
            cause.patch = redacted_patch(&cause.patch, &cause.secret_lines);
        }
        self
    }
}

fn redacted_patch(patch: &str, secret_lines: &FxHashSet<String>) -> String {
    let patch = redact_patch(patch);
    let lines = patch.split_inclusive('\n').map(|line| match line.split_at_checked(1) {
        Some((sign, text)) if secret_lines.contains(text.trim_end_matches(['\r', '\n'])) => {
            format!("{sign}{REDACTED}\n")
        }
        _ => redact(line).into_owned(),
    });
    lines.collect()
}
