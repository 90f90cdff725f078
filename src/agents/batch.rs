//! What one reading of a transcript gives.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::model::Activity;

#[derive(Clone, Debug, Default)]
pub struct ParsedBatch {
    /// In the order in which things happened, with calls placed where they ended. It may repeat
    /// activity from the reading before, unchanged; every call has an id.
    pub activity: Vec<Activity>,
    /// Where to go on from. It is stored, so it holds no prompt, tool input or output.
    pub cursor: String,
    /// Reading stopped early to bound memory: read again from `cursor`.
    pub more: bool,
    /// The files read. While none of them changes, there is nothing new to read.
    pub files: Vec<PathBuf>,
    /// How many records were not used, by reason. Every call, result, prompt and usage record is either
    /// in `activity` or counted here, in one reading only, unless its reason [`Self::is_provisional`].
    pub skipped: BTreeMap<String, u64>,
    /// How many records were read with U+FFFD in place of invalid text.
    pub with_invalid_text: u64,
    pub outcome: Outcome,
}

/// What a benchmark's harness wrote of a whole run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The benchmark's name for the task.
    pub task: Option<String>,
    /// The model that was configured, which a run without a reply names nowhere else.
    pub model: Option<String>,
    /// How the run ended, in the harness's own word.
    pub status: Option<String>,
    pub dollars: Option<f64>,
}

impl ParsedBatch {
    pub const UNFINISHED: &str = "unfinished last line";
    pub(super) const NO_RESULT_YET: &str = "call with no result yet";
    pub(super) const NO_RESULT: &str = "call with no result";
    pub(super) const NO_CALL_YET: &str = "result with no call yet";
    pub(super) const NO_CALL: &str = "result with no call";
    pub(super) const LOST_SUBAGENT: &str = "subagent whose transcript is missing";

    /// Whether records skipped for this reason may still be used, once more is written. Every
    /// reading counts those afresh.
    pub fn is_provisional(reason: &str) -> bool {
        [Self::UNFINISHED, Self::NO_RESULT_YET, Self::NO_CALL_YET, Self::LOST_SUBAGENT].contains(&reason)
    }
}
