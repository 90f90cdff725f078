//! Which lines of a file reached the model, and how.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LineSet, RelPath};

/// Lines of one file, numbered as the file was at the call.
#[derive(Clone, Debug, PartialEq)]
pub struct LineAccess {
    pub path: RelPath,
    pub kind: AccessKind,
    pub confidence: Confidence,
    pub lines: LineSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    Read,
    SearchHit,
    SearchContext,
    /// The agent wrote the lines, which is not reading them.
    Written,
}

/// Ordered from least to most sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Unknown,
    Low,
    Inferred,
    /// The call named the file, and the output that the model was sent holds the lines.
    Exact,
}

/// A call that seems to have shown project lines, when we cannot tell which.
#[derive(Clone, Debug, PartialEq)]
pub struct Unresolved {
    pub path: Option<RelPath>,
    /// Never quotes the output.
    pub reason: String,
}
