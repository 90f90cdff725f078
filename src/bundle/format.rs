//! The format. Every later program must read all of its versions, so these types stand apart from the
//! store's and change only by gaining optional fields.
//!
//! Times are nanoseconds since the Unix epoch. Prompts, contents, states and steps are named by their
//! place in their part, counting from 0.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnose::{self, find};
use crate::{model, runner};

pub const FORMAT: &str = "agentbisect-bundle";
/// Version 2 adds only differences between large contents. A bundle that has none is of version 1.
pub const VERSION: u32 = 2;
/// Of each kind: contents, states, prompts, steps and requests.
pub(super) const MAX_RECORDS: usize = 2_000_000;

pub const MANIFEST: &str = "manifest.json";
pub const CONTENTS: &str = "contents.bin";
pub const STATES: &str = "states.jsonl";
pub const PROMPTS: &str = "prompts.jsonl";
pub const STEPS: &str = "steps.jsonl";
pub const REQUESTS: &str = "requests.jsonl";
pub const SEARCHES: &str = "searches.jsonl";
/// In the order in which they are read: each names only things in those before it.
pub const PARTS: [&str; 6] = [CONTENTS, STATES, PROMPTS, STEPS, REQUESTS, SEARCHES];

/// The members of a `.bisect.zip`, less `contents.bin`. An array stands for the lines of a JSON Lines file.
#[derive(JsonSchema)]
pub struct Bundle {
    #[schemars(rename = "manifest.json")]
    pub manifest: Manifest,
    #[schemars(rename = "states.jsonl")]
    pub states: Vec<State>,
    #[schemars(rename = "prompts.jsonl")]
    pub prompts: Vec<Prompt>,
    #[schemars(rename = "steps.jsonl")]
    pub steps: Vec<Step>,
    #[schemars(rename = "requests.jsonl")]
    pub requests: Vec<Request>,
    #[schemars(rename = "searches.jsonl")]
    pub searches: Vec<Search>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// Always "agentbisect-bundle".
    pub format: String,
    /// A reader refuses a version above its own.
    pub version: u32,
    pub written_by: String,
    pub session: String,
    pub agent: String,
    /// The session whose conversation this one began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The files that no state, read or search holds.
    pub left_out: Vec<LeftOut>,
    /// The other members, by name.
    pub parts: BTreeMap<String, Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    /// Words that follow the path, such as "holds a secret".
    pub reason: String,
}

/// The project's files, as changes to the state before. The first changes an empty folder.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct State {
    /// A file goes before a folder takes its name, and a folder's files before a file takes its name.
    pub changes: Vec<Change>,
}

/// With neither `content` nor `link`, the file is removed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
    /// The target of a symbolic link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Prompt {
    /// The subagent that was given it.
    pub subagent: Option<String>,
    pub text: String,
    pub first_at: i64,
    pub last_at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub kind: StepKind,
    pub at: i64,
    pub summary: String,
    /// The files after it. Never an earlier state than that of a step before.
    pub state: Option<u32>,
    pub quality: Quality,
    /// The step's own call comes first.
    pub calls: Vec<Call>,
    /// When its call began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began: Option<i64>,
    /// Its call can write files that it does not name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writes_unnamed: bool,
    /// An outside step that stands for the work of other sessions, which are not in the bundle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_other_sessions: bool,
    /// What made each change, where the step's kind and quality do not say it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<CausedChange>,
    /// Files that its state lacks although they were still on disk, since they had become too large or ignored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub no_longer_captured: Vec<String>,
    /// Files that the state before lacks although they were on disk already.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub newly_captured: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CausedChange {
    pub path: String,
    pub cause: ChangeCause,
    /// For a guess, the earliest time at which it can have been made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: Option<String>,
    pub tool: String,
    pub command: String,
    pub cwd: String,
    pub turn: Option<String>,
    pub subagent: Option<String>,
    /// The user's prompt.
    pub prompt: Option<u32>,
    /// The subagent's prompt.
    pub task: Option<u32>,
    /// When a hook saw it end.
    pub hook_at: Option<i64>,
    /// When the transcript says that it ended.
    pub transcript_at: Option<i64>,
    pub reads: Vec<Read>,
    /// What it seems to have shown, where the lines are not known.
    pub unresolved: Vec<Unresolved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<Tests>,
}

/// The result of the tests that a call ran. Its command is only for reading.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tests {
    pub command: String,
    pub status: TestStatus,
    pub passed: u32,
    pub failed: u32,
    /// The first of the tests that the output names as failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<FailingTest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailingTest {
    /// Such as "pytest". A reader skips the tests of a framework that it does not know.
    pub framework: String,
    /// The test's file, module, package or binary.
    pub unit: String,
    pub name: String,
}

/// Lines that a call showed or wrote.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Read {
    pub path: String,
    /// The content that the lines are numbered in.
    pub content: u32,
    pub kind: ReadKind,
    pub confidence: Confidence,
    /// The first and last line of each range, in rising order.
    pub lines: Vec<(u32, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unresolved {
    pub path: Option<String>,
    pub reason: String,
}

/// The tokens of one request to the model.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub at: i64,
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// What a `find` reported. It is only for reading: it holds nothing that `revert` could apply.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Search {
    pub at: i64,
    pub command: String,
    pub classification: Classification,
    pub confidence: f64,
    pub notes: Vec<String>,
    pub failures: Vec<String>,
    pub unexplained: Vec<String>,
    pub output: String,
    pub first_bad_step: Option<u32>,
    pub last_good_step: Option<u32>,
    /// The first and last of the steps among which the break lies.
    pub range: Option<(u32, u32)>,
    /// The culprit comes first.
    pub causes: Vec<Cause>,
    /// How often a flaky test failed before the break, and after it.
    pub failure_rates: Option<(f64, f64)>,
    pub rules_out_rate: Option<f64>,
    pub pinned: Vec<String>,
    pub trace: Vec<Traced>,
    /// Steps, each with the probability that it is the first bad one.
    pub suspects: Vec<(u32, f64)>,
    pub states_searched: u32,
    pub interrupted: bool,
    pub seconds: f64,
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    pub step: u32,
    /// The last good state, which numbers the removed lines.
    pub before: u32,
    pub patch: String,
    pub hunks: Vec<Hunk>,
    pub undo_fixes: bool,
    pub undo_extent: UndoExtent,
    pub obstacles: Vec<String>,
    pub failures: Vec<String>,
    pub written_by: Vec<u32>,
    /// How many of the guilty lines the agent had been shown, and of how many.
    pub had_read: Option<(u32, u32)>,
    /// Who wrote the lines. Unless it is a step, `step` is only where they first showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The step that carried the lines in without writing them, such as a merge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrived_by: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub kind: OriginKind,
    pub exact: bool,
    pub commit: Option<Commit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub id: String,
    pub author: String,
    pub subject: String,
    pub at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Hunk {
    pub path: String,
    pub index: u32,
    pub kind: ChangeKind,
    pub section: String,
    pub removed: Vec<(u32, String)>,
    pub added: Vec<(u32, String)>,
}

/// A file that the failure names.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Traced {
    pub path: String,
    pub lines: Vec<u32>,
    pub had_read: Option<(u32, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub purpose: Purpose,
    pub step: Option<u32>,
    #[serde(default)]
    pub is_altered: bool,
    #[serde(default)]
    pub narrowed: bool,
    pub verdict: Verdict,
    pub exit_code: Option<i32>,
    pub at: i64,
    pub seconds: f64,
    pub failures: Vec<String>,
    pub output: String,
}

/// An enum of the format beside the one that the program works with. When that one changes, the
/// conversion stops compiling, and the format stays as it is.
macro_rules! fixed {
    ($($name:ident = $ours:ty { $($variant:ident),* $(; $extra:ident => $stand_in:ident)? })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variant),* }

        impl From<$ours> for $name {
            fn from(ours: $ours) -> Self {
                type Ours = $ours;
                match ours { $(Ours::$variant => Self::$variant,)* $(Ours::$extra => Self::$stand_in)? }
            }
        }

        impl From<$name> for $ours {
            fn from(fixed: $name) -> Self {
                match fixed { $($name::$variant => Self::$variant),* }
            }
        }
    )*};
}

fixed! {
    StepKind = model::StepKind { Start, Call, Snapshot, Wrap, Rewind, Outside; OtherSession => Outside }
    ChangeCause = model::Cause { Edit, Command, Outside, Guess }
    OriginKind = crate::history::OriginKind { Step, Commit, Outside, Unknown }
    TestStatus = model::TestStatus { Passed, Failed, Unknown }
    Quality = model::StateQuality { Unknown, Inferred, Replayed, Captured }
    ReadKind = model::AccessKind { Read, SearchHit, SearchContext, Written }
    Confidence = model::Confidence { Unknown, Low, Inferred, Exact }
    Classification = find::Classification {
        ConfirmedFirstRegression, ProbableFirstRegression, EarliestObservedFailure, Inconclusive, NoRegression,
        BrokenBaseline
    }
    UndoExtent = find::UndoExtent { Lines, Hunks, Step }
    ChangeKind = diagnose::ChangeKind { Modify, Add, Delete }
    Purpose = find::Purpose { Search, Reduce, Verify }
    Verdict = runner::Verdict { Pass, Fail, Inconclusive, Error }
}
