//! The answer to "who wrote this?", as it is printed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{LineSet, Step, Timestamp};

/// Where a line, or a change, was first written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub kind: OriginKind,
    /// For `step`, the author. For `outside`, the step that first showed the change, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// For `commit`. For `unknown`, the commit that has the lines, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitInfo>,
    /// For `unknown`, the steps that may have written it. A person may have, too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Step>,
    /// False for `unknown`, and for the oldest commit of a shallow clone, which stands for all before it.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OriginKind {
    /// An agent's call created it: an edit tool, or a command that can write the file.
    Step,
    /// It came from git, and no recorded step created it.
    Commit,
    /// It appeared while no recorded call could have written it.
    Outside,
    /// The evidence does not decide.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommitInfo {
    pub id: String,
    /// The author's name.
    pub author: String,
    pub subject: String,
    /// When it was authored.
    pub at: Timestamp,
}

/// Lines that have one origin, and that arrived the same way.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "LineOrigin")]
pub struct Attribution {
    pub lines: LineSet,
    pub origin: Origin,
    /// The last step that brought the lines in without writing them, such as a merge or a checkout.
    pub arrived_by: Option<Step>,
}

/// Who wrote some lines, why, and how they got here.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Provenance {
    pub origin: Origin,
    /// The last step that brought the lines in without writing them, such as a merge or a checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrived_by: Option<Step>,
    /// When the author's prompt was a reply such as "yes", the last prompt that stated a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_prompt: Option<String>,
}

impl Provenance {
    /// The step that wrote the lines, if one did.
    pub fn author(&self) -> Option<&Step> {
        if self.origin.kind == OriginKind::Step { self.origin.step.as_ref() } else { None }
    }
}
