//! Previews and applies the reverts, forks and undos that the dashboard asks for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::Workspace;
use crate::app::rewind::{self, Options, RewindKind};
use crate::model::{RelPath, SessionId, StepKind};
use crate::report::diff::{DiffScope, FileDiff, file_diffs};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum RewindRequest {
    /// Reverts one step, else what the search `search` blamed, else what the session's last search did.
    Revert {
        session: SessionId,
        step: Option<u32>,
        search: Option<i64>,
    },
    Fork {
        session: SessionId,
        step: u32,
        hint: Option<String>,
    },
    /// Takes back the session's last revert or fork, whatever other sessions have done since.
    Undo {
        session: SessionId,
        verb: RewindKind,
    },
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RewindView {
    /// Names exactly these changes.
    plan: String,
    label: String,
    applied: bool,
    files: Vec<FileDiff>,
    /// The files in which a fork would take back edits that the session did not make.
    not_by_session: Vec<RelPath>,
    warnings: Vec<String>,
    left_alone: Vec<String>,
    conflicts: Vec<String>,
    /// What `force` overrides, each with its advice.
    refusals: Vec<String>,
    prompt_file: Option<PathBuf>,
}

/// Without a `plan`, only says what would change. With the `plan` of that answer, makes exactly those
/// changes, or none.
pub fn rewind(
    workspace: &mut Workspace,
    request: &RewindRequest,
    force: bool,
    plan: Option<String>,
    scope: &DiffScope,
) -> Result<RewindView> {
    use RewindRequest::{Fork, Revert, Undo};
    let (Revert { session, .. } | Fork { session, .. } | Undo { session, .. }) = request;
    let options = Options {
        session: Some(session.0.clone()),
        dry_run: plan.is_none(),
        force,
        only_plan: plan,
        search: None,
    };
    let mut not_by_session = BTreeSet::new();
    let mut rewound = match request {
        Revert { step, search, .. } => {
            rewind::revert(workspace, *step, &Options { search: *search, ..options })?
        }
        Fork { step, hint, .. } => {
            not_by_session = edited_outside(workspace, session, *step)?;
            rewind::fork(workspace, *step, hint.as_deref(), None, &options)?
        }
        Undo { verb, .. } => rewind::undo(workspace, *verb, &options)?,
    };
    if workspace.store.guests()?.contains(&rewound.session) {
        rewound.warnings.push("the session was imported, and its files may not be this project's".into());
    }
    let [left_alone, conflicts] = [rewound.left_alone, rewound.conflicts]
        .map(|obstacles| obstacles.into_iter().map(|obstacle| obstacle.message).collect());
    let refusals = rewound.refusals.iter().map(|refusal| format!("{}. {}", refusal.message, refusal.advice));
    Ok(RewindView {
        plan: rewound.plan,
        label: rewound.label,
        applied: rewound.applied,
        files: file_diffs(&workspace.snapshots, &rewound.changes, &[], None, scope)?,
        not_by_session: rewound
            .changes
            .iter()
            .filter_map(|change| not_by_session.take(&change.path))
            .collect(),
        warnings: rewound.warnings,
        left_alone,
        conflicts,
        refusals: refusals.collect(),
        prompt_file: rewound.prompt_file,
    })
}

/// The files that changed after `step` between the session's own actions, or since the last of them.
fn edited_outside(workspace: &Workspace, session: &SessionId, step: u32) -> Result<BTreeSet<RelPath>> {
    let steps = workspace.store.steps(session)?;
    let is_own =
        |kind| matches!(kind, StepKind::Call | StepKind::Wrap | StepKind::Snapshot | StepKind::Rewind);
    let states = steps.iter().skip(step as usize).filter_map(|step| Some((step.tree?, is_own(step.kind))));
    let states: Vec<_> = states.chain([(workspace.present_tree()?, false)]).collect();
    let mut paths = BTreeSet::new();
    for (&(before, _), &(after, is_own)) in states.iter().zip(&states[1..]) {
        if !is_own {
            paths.extend(workspace.snapshots.diff(before, after)?.into_iter().map(|change| change.path));
        }
    }
    Ok(paths)
}
