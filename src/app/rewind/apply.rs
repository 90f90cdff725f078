//! What every rewind shares: the checks before it, carrying out its plan, and recording it as a step.

use anyhow::{Context, Result};

use super::outcome::{ChangedFile, Options, Rewound};
use crate::app::Workspace;
use crate::bundle::Withheld;
use crate::diagnose::ChangeKind;
use crate::ingest::Ingest;
use crate::model::dependencies::reinstall_advice;
use crate::model::text::digest;
use crate::model::{SCHEMA_VERSION, SessionId, StateQuality, Step, StepKind, TreeId, hinted};
use crate::rewind::{self, FileReplacement, Plan, Planner, RewindKind};
use crate::snapshot::{Capture, FileChange, SnapshotStore};

/// Takes back the last fork or revert, of `options.session` if that is given, and keeps the work done since.
pub fn undo(workspace: &mut Workspace, verb: RewindKind, options: &Options) -> Result<Rewound> {
    let rewound = workspace.update(|ingest| {
        let plan = Planner::new(ingest.worktree, ingest.snapshots, options.force)
            .undo(verb, options.session.as_deref())?;
        let overwrites = "later edits are overwritten; run the same command again to bring them back";
        let warnings = Vec::from_iter(plan.rewind.is_forced.then(|| overwrites.to_owned()));
        conclude(ingest, plan, warnings, options)
    })?;
    record(workspace, rewound)
}

pub(super) fn present<'a>(ingest: &'a Ingest<'_>) -> Result<&'a Capture> {
    Ok(ingest.present.as_ref().map_err(|no_states| *no_states)?)
}

pub(super) fn withheld<'a>(ingest: &Ingest<'a>, session: &SessionId) -> Result<Withheld<'a>> {
    Withheld::of(ingest.store, ingest.snapshots, session, present(ingest)?.tree)
}

/// A session imported from another project has someone else's files, so it is applied only when named.
pub(super) fn refuse_unnamed_import(
    ingest: &Ingest<'_>,
    session: &SessionId,
    options: &Options,
) -> Result<()> {
    if options.session.is_none() && ingest.store.guests()?.contains(session) {
        return Err(hinted(
            format!("session {session} was imported, and its files may not be this project's"),
            format!(
                "add `--session {}` to continue, or --dry-run to preview it",
                shell_words::quote(&session.0)
            ),
        ));
    }
    Ok(())
}

/// Warns of states that are guesses, and refuses those known to be wrong.
pub(super) fn doubts(steps: &[&Step], force: bool) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for Step { number, state, .. } in steps {
        let unknown = format!("the files of step {number} are unknown: a change is missing from the record");
        match state {
            StateQuality::Unknown if !force => {
                return Err(hinted(unknown, "choose another from `agentcov steps`, or add --force"));
            }
            StateQuality::Unknown => warnings.push(unknown),
            StateQuality::Inferred => warnings.push(format!(
                "the files of step {number} were inferred from the transcript, not recorded, and may differ from what was there"
            )),
            StateQuality::Replayed | StateQuality::Captured => {}
        }
    }
    Ok(warnings)
}

/// Carries the plan out, unless it is a dry run or has a conflict or refusal.
pub(super) fn conclude(
    ingest: &Ingest<'_>,
    plan: Plan,
    mut warnings: Vec<String>,
    options: &Options,
) -> Result<Rewound> {
    let Plan { rewind, left_alone, conflicts, mut refusals } = plan;
    if options.force {
        warnings.extend(refusals.drain(..).map(|refusal| refusal.message));
    }
    let patch = if rewind.verb == RewindKind::Revert {
        patch_of(ingest.snapshots, &rewind.replacements)?
    } else {
        String::new()
    };
    let plan = digest(&serde_json::to_vec(&rewind.replacements)?)?;
    if options.only_plan.as_ref().is_some_and(|shown| *shown != plan) {
        let message = format!("the {} has changed since the preview, so nothing was changed", rewind.label);
        return Err(hinted(message, "preview it again"));
    }
    let changes = rewind.replacements.iter().map(|replacement| FileChange {
        path: replacement.path.clone(),
        before: replacement.before.map(|file| file.entry),
        after: replacement.after.map(|file| file.entry),
    });
    let is_blocked = !conflicts.is_empty() || !refusals.is_empty();
    // An undo with nothing left to change still removes its entry from the journal.
    let applied = !options.dry_run && !is_blocked && (rewind.is_undo || !rewind.replacements.is_empty());
    if applied {
        add_step(ingest, &rewind.session, StepKind::Outside, "")?;
        rewind::carry_out(ingest.worktree, ingest.snapshots, &rewind)?;
    }
    Ok(Rewound {
        schema_version: SCHEMA_VERSION,
        verb: rewind.verb,
        label: rewind.label,
        session: rewind.session,
        applied,
        folder: ingest.worktree.root.clone(),
        files: changed_files(&rewind.replacements),
        patch,
        left_alone,
        conflicts,
        refusals,
        warnings,
        advice: reinstall_advice(rewind.replacements.iter().map(|replacement| &replacement.path)),
        prompt: None,
        prompt_file: None,
        resume: None,
        changes: changes.collect(),
        plan,
    })
}

/// Ends the session with a step for the rewind, so that a search sees where the files came from.
pub(super) fn record(workspace: &mut Workspace, rewound: Rewound) -> Result<Rewound> {
    if rewound.applied && !rewound.files.is_empty() {
        let recorded =
            workspace.update(|ingest| add_step(ingest, &rewound.session, StepKind::Rewind, &rewound.label));
        recorded.with_context(|| format!("the {} is done, but could not be recorded", rewound.label))?;
    }
    Ok(rewound)
}

/// Does nothing if the session is gone, or the project is too large for snapshots. An undo must work even then.
fn add_step(ingest: &Ingest<'_>, session: &SessionId, kind: StepKind, summary: &str) -> Result<()> {
    let known = ingest.store.sessions()?.into_iter().find(|known| known.id == *session);
    if let Some(session) = known
        && ingest.present.is_ok()
    {
        ingest.add_present(&session.id, &session.agent, kind, summary)?;
    }
    Ok(())
}

pub(super) fn changed_files(replacements: &[FileReplacement]) -> Vec<ChangedFile> {
    let change = |replacement: &FileReplacement| {
        ChangeKind::between(replacement.before.is_some(), replacement.after.is_some())
    };
    replacements
        .iter()
        .map(|replacement| ChangedFile { path: replacement.path.clone(), change: change(replacement) })
        .collect()
}

fn patch_of(snapshots: &SnapshotStore, replacements: &[FileReplacement]) -> Result<String> {
    let side = |pick: fn(&FileReplacement) -> Option<rewind::Version>| {
        let files: Vec<_> = replacements
            .iter()
            .map(|replacement| (replacement.path.clone(), pick(replacement).map(|file| file.entry)))
            .collect();
        snapshots.edit_tree(TreeId::empty(), &files)
    };
    Ok(String::from_utf8_lossy(
        &snapshots.patch(side(|replacement| replacement.before)?, side(|replacement| replacement.after)?)?,
    )
    .into_owned())
}
