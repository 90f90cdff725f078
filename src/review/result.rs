//! The result of a review, as it is printed.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::history::{OriginKind, Provenance};
use crate::model::{LineSet, RelPath, SessionId, Step, Tokens};

/// By path, and by whether the lines were removed.
type LinesByFile<'a> = BTreeMap<(&'a RelPath, bool), LineSet>;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Review {
    pub schema_version: u32,
    /// The commit that today's files are compared with.
    pub base: String,
    /// By path and line. Changes of spacing alone, and of binary files, are left out.
    pub hunks: Vec<ReviewHunk>,
    /// Those that wrote a hunk, most lines first.
    pub sessions: Vec<ReviewSession>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ReviewHunk {
    pub path: RelPath,
    /// Numbered as today or, for a removal, as in the base.
    pub start: u32,
    pub end: u32,
    /// The lines were removed, with nothing in their place.
    pub removed: bool,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl ReviewHunk {
    pub fn line_count(&self) -> u32 {
        self.end - self.start + 1
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ReviewSession {
    pub id: SessionId,
    pub agent: String,
    /// How many lines of the hunks it wrote or removed.
    pub lines: u32,
    /// Of the whole session, which may have done other work too.
    pub tokens: Vec<ModelTokens>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ModelTokens {
    /// Absent when the transcript does not name it.
    pub model: Option<String>,
    #[serde(flatten)]
    pub tokens: Tokens,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelPath>,
    /// Numbered as today.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub message: String,
    /// The edit, or the test run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    TestsRed,
    TestWeakened,
    Untested,
    BlindEdit,
}

impl FindingKind {
    pub const ALL: [Self; 4] = [Self::TestsRed, Self::TestWeakened, Self::Untested, Self::BlindEdit];

    pub fn name(self) -> &'static str {
        match self {
            Self::TestsRed => "tests-red",
            Self::TestWeakened => "test-weakened",
            Self::Untested => "untested",
            Self::BlindEdit => "blind-edit",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::TestsRed => "The last recorded test run failed.",
            Self::TestWeakened => "A test was removed or skipped, or it lost assertions.",
            Self::Untested => "An agent changed code after the last recorded test run that passed.",
            Self::BlindEdit => "An agent changed lines that its session had never been shown.",
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The hunks that one prompt, one commit, or no known author is behind.
pub struct Contribution {
    pub who: String,
    /// The prompt, or the commit's subject.
    pub reason: String,
    pub lines: u32,
    /// One for each file, as `a.py:3-9,12`.
    pub places: Vec<String>,
}

impl Review {
    pub fn headline(&self) -> String {
        let lines_of = |kind| -> u32 {
            let hunks = self.hunks.iter().filter(|hunk| hunk.provenance.origin.kind == kind);
            hunks.map(ReviewHunk::line_count).sum()
        };
        let kinds = [
            (OriginKind::Step, "by agents"),
            (OriginKind::Commit, "from commits"),
            (OriginKind::Outside, "from outside any recorded call"),
            (OriginKind::Unknown, "of unknown origin"),
        ];
        let parts = kinds.into_iter().filter(|(kind, _)| lines_of(*kind) > 0);
        let parts: Vec<_> = parts.map(|(kind, words)| format!("{} {words}", lines_of(kind))).collect();
        if parts.is_empty() {
            return "No line has changed.".into();
        }
        let unchecked = if self.sessions.is_empty() {
            " No recorded session wrote any, so only the diff was checked."
        } else {
            ""
        };
        format!("Changed lines: {}.{unchecked}", parts.join(", "))
    }

    /// Most lines first.
    pub fn contributions(&self) -> Vec<Contribution> {
        let mut groups: BTreeMap<_, LinesByFile<'_>> = BTreeMap::new();
        for hunk in &self.hunks {
            let Provenance { origin, earlier_prompt, .. } = &hunk.provenance;
            let key = match (hunk.provenance.author(), &origin.commit) {
                (Some(step), _) => {
                    let prompt =
                        earlier_prompt.as_deref().or(step.prompt.as_deref()).unwrap_or(&step.summary);
                    (format!("session {:.13}", step.session), prompt)
                }
                (_, Some(commit)) if origin.kind == OriginKind::Commit => {
                    (format!("commit {:.8}, {}", commit.id, commit.author), commit.subject.as_str())
                }
                _ if origin.kind == OriginKind::Outside => ("outside".into(), ""),
                _ => ("unknown".into(), ""),
            };
            groups
                .entry(key)
                .or_default()
                .entry((&hunk.path, hunk.removed))
                .or_default()
                .add(hunk.start, hunk.end);
        }
        let contribution = |((who, reason), files): ((String, &str), LinesByFile<'_>)| {
            let place = |((path, removed), lines): (&(&RelPath, bool), &LineSet)| {
                format!("{path}:{lines}{}", if *removed { " (removed)" } else { "" })
            };
            let lines = files.values().map(LineSet::count).sum();
            Contribution { who, reason: reason.into(), lines, places: files.iter().map(place).collect() }
        };
        let mut contributions: Vec<_> = groups.into_iter().map(contribution).collect();
        contributions.sort_by_key(|contribution| std::cmp::Reverse(contribution.lines));
        contributions
    }
}

impl ReviewSession {
    pub fn tokens_in_words(&self) -> String {
        let describe = |ModelTokens { model, tokens }: &ModelTokens| {
            let model = model.as_ref().map_or(String::new(), |model| format!("{model}: "));
            format!("{model}{} in, {} out", tokens.input, tokens.output)
        };
        self.tokens.iter().map(describe).collect::<Vec<_>>().join("; ")
    }
}

impl Finding {
    pub fn place(&self) -> String {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        self.path.as_ref().map_or(String::new(), |path| format!("{path}{line}"))
    }
}
