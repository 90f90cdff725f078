//! The review of a branch, as the dashboard shows it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::Workspace;
use crate::model::SessionId;
use crate::model::text::brief;
use crate::review::FindingKind;

const MAX_REASON: usize = 300;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ReviewView {
    headline: String,
    findings: Vec<FindingView>,
    /// Most lines first.
    changes: Vec<ChangeView>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct FindingView {
    kind: FindingKind,
    place: String,
    message: String,
    /// The session and the number of the edit or the test run.
    step: Option<(SessionId, u32)>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct ChangeView {
    who: String,
    /// The prompt, or the commit's subject.
    reason: String,
    lines: u32,
    places: Vec<String>,
}

pub fn review(workspace: &Workspace, revision: &str) -> Result<ReviewView> {
    let review = crate::app::review::review(workspace, revision)?;
    let findings = review.findings.iter().map(|finding| FindingView {
        kind: finding.kind,
        place: finding.place(),
        message: finding.message.clone(),
        step: finding.step.as_ref().map(|step| (step.session.clone(), step.number)),
    });
    let changes = review.contributions().into_iter().map(|part| ChangeView {
        reason: brief(&part.reason, MAX_REASON).into_owned(),
        who: part.who,
        lines: part.lines,
        places: part.places,
    });
    Ok(ReviewView { headline: review.headline(), findings: findings.collect(), changes: changes.collect() })
}
