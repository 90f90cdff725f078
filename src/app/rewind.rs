//! `fork` and `revert`, and the undoing of either. Each is planned, shown, and only then carried out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::find::Found;
use super::history::{numbered, tree_of};
use crate::agents::Resume;
use crate::bundle::Withheld;
use crate::diagnose::ChangeKind;
use crate::ingest::Ingest;
use crate::model::dependencies::reinstall_advice;
use crate::model::text::digest;
use crate::model::{RelPath, SCHEMA_VERSION, SessionId, StateQuality, Step, StepKind, TreeId, hinted};
use crate::repo::{Lock, Worktree};
use crate::report::fork_prompt::{self, ForkPrompt};
pub use crate::rewind::RewindKind;
use crate::rewind::{self, FileReplacement, Obstacle, Plan, Planner, Refusal, first_seen};
use crate::snapshot::{Capture, FORK_PROMPT, FileChange, SnapshotStore};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// By default the latest that changed files.
    pub session: Option<String>,
    /// Say what would change, and change nothing.
    pub dry_run: bool,
    /// Go on despite a refusal, an unknown state, or others' edits in the way, which are stored first.
    pub force: bool,
    /// The `plan` of a dry run. If the changes are no longer exactly those, none is made.
    pub only_plan: Option<String>,
    /// The stored search whose culprit is reverted. By default the last.
    pub search: Option<i64>,
}

/// The result of `fork`, of `revert`, and of undoing either.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Rewound {
    pub schema_version: u32,
    pub verb: RewindKind,
    /// Such as "fork to step 19".
    pub label: String,
    pub session: SessionId,
    /// Whether any file was written: not on a dry run, on a conflict or refusal, or with nothing to do.
    pub applied: bool,
    /// Where the files are: the project, or the folder given to `--into`.
    pub folder: PathBuf,
    /// What was changed, or would have been.
    pub files: Vec<ChangedFile>,
    /// The same as a patch. Empty for a fork, which may be of any size.
    pub patch: String,
    pub left_alone: Vec<Obstacle>,
    /// With any of these, nothing is changed.
    pub conflicts: Vec<Obstacle>,
    /// Why the undo of the last search is not safe. With any of these, nothing is changed. `--force`
    /// turns them into warnings.
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// What to do once the files have changed, such as reinstalling the dependencies.
    pub advice: Option<String>,
    /// For a fork, what to tell the next agent.
    pub prompt: Option<String>,
    pub prompt_file: Option<PathBuf>,
    /// For a fork, how to go on with the conversation as it was then.
    pub resume: Option<Resume>,
    /// Every change to the project, a fork's prompt among them.
    #[serde(skip)]
    pub changes: Vec<FileChange>,
    /// A name for exactly those changes.
    #[serde(skip)]
    pub plan: String,
}

impl Rewound {
    /// Whether a conflict or a refusal stops it.
    pub fn is_blocked(&self) -> bool {
        !self.conflicts.is_empty() || !self.refusals.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ChangedFile {
    pub path: RelPath,
    pub change: ChangeKind,
}

/// Puts the files back as they were after `step`: in the project, or in the new folder `into`.
pub fn fork(
    workspace: &mut Workspace,
    step: u32,
    hint: Option<&str>,
    into: Option<&Path>,
    options: &Options,
) -> Result<Rewound> {
    let session = workspace.session(options.session.as_deref())?.id;
    let into = into.map(std::path::absolute).transpose()?;
    let rewound = workspace.update(|ingest| {
        let Ingest { worktree, store, snapshots, .. } = *ingest;
        let steps = store.steps(&session)?;
        let target = numbered(&steps, step)?;
        let (tree, warnings) = (tree_of(target)?, doubts(&[target], options.force)?);
        let (kept, dropped) = steps.split_at(step as usize + 1);
        let (prompts, found) = (store.prompts(&session)?, store.last_search::<Found>(&session)?);
        let finding = found.as_ref().map(|found| &found.finding);
        let filter =
            &crate::report::secrets::filter(crate::coverage::Recording { worktree, store, snapshots })?;
        let prompt = |left_alone| {
            ForkPrompt { kept, dropped, prompts: &prompts, finding, left_alone, hint, filter }.to_string()
        };

        let resume = super::resume::after(store, &session, kept)?;

        if let Some(folder) = &into {
            let replacements = rewind::copy_out(worktree, snapshots, tree, folder, options.dry_run)?;
            let (prompt, file) = (prompt(&[]), folder.join(FORK_PROMPT));
            let is_written = !options.dry_run && file.symlink_metadata().is_err();
            return Ok(Rewound {
                schema_version: SCHEMA_VERSION,
                verb: RewindKind::Fork,
                label: format!("fork to step {step}"),
                session: session.clone(),
                applied: !options.dry_run,
                folder: folder.clone(),
                files: changed_files(&replacements),
                patch: String::new(),
                left_alone: Vec::new(),
                conflicts: Vec::new(),
                refusals: Vec::new(),
                warnings,
                advice: None,
                prompt_file: is_written.then(|| write_prompt(file, &prompt)).transpose()?,
                prompt: Some(prompt),
                resume,
                changes: Vec::new(),
                plan: String::new(),
            });
        }

        refuse_unnamed_import(ingest, &session, options)?;
        if target.worktree != worktree.id && !options.force && !store.guests()?.contains(&session) {
            return Err(hinted(
                format!("step {step} has the files of another worktree, {}", target.worktree),
                "run this there, or add `--into DIR`; --force puts them here",
            ));
        }
        let tree = withheld(ingest, &session)?.put_into(tree)?;
        let others = store.edits_of_others(&worktree.id, &session, steps[0].at)?;
        let planner = Planner::new(worktree, snapshots, options.force);
        let mut plan = planner.fork(&steps, step as usize, present(ingest)?, tree, &others)?;
        let left_alone = plan.left_alone.clone();
        let (prompt, path) = (prompt(&left_alone), RelPath::new(FORK_PROMPT).expect("a plain name"));
        let files = changed_files(&plan.rewind.replacements);
        let is_in_project = plan.add_note(worktree, snapshots, path, fork_prompt::MARK, &prompt)?;
        let rewound = conclude(ingest, plan, warnings, options)?;
        let prompt_file = match (rewound.conflicts.is_empty() && !options.dry_run, is_in_project) {
            (false, _) => None,
            (true, true) => Some(worktree.root.join(FORK_PROMPT)),
            (true, false) => Some(write_prompt(worktree.storage.join(FORK_PROMPT), &prompt)?),
        };
        Ok(Rewound {
            files,
            prompt: rewound.conflicts.is_empty().then_some(prompt),
            prompt_file,
            resume,
            ..rewound
        })
    })?;
    if into.is_some() { Ok(rewound) } else { record(workspace, rewound) }
}

/// Takes back one step, or else what the last search blamed, and keeps the work done since.
pub fn revert(workspace: &mut Workspace, step: Option<u32>, options: &Options) -> Result<Rewound> {
    let named = options.session.as_deref();
    let session = (step.is_some() || named.is_some()).then(|| workspace.session(named)).transpose()?;
    let session = session.map(|session| session.id);
    let rewound = workspace.update(|ingest| {
        let planner = Planner::new(ingest.worktree, ingest.snapshots, options.force);
        let (plan, warnings) = match step.zip(session.as_ref()) {
            Some((step, session)) => plan_step(ingest, planner, session, step, options.force)?,
            None => plan_culprit(ingest, planner, session.as_ref(), options.search)?,
        };
        refuse_unnamed_import(ingest, &plan.rewind.session, options)?;
        conclude(ingest, plan, warnings, options)
    })?;
    record(workspace, rewound)
}

fn plan_step(
    ingest: &Ingest<'_>,
    planner: Planner<'_>,
    session: &SessionId,
    number: u32,
    force: bool,
) -> Result<(Plan, Vec<String>)> {
    let steps = ingest.store.steps(session)?;
    let (step, earlier) = (numbered(&steps, number)?, &steps[..number as usize]);
    if number == 0 && step.files.is_empty() {
        return Err(hinted(
            "step 0 is the start, and changed nothing",
            "run `agentbisect fork 0` to go back to it",
        ));
    }
    // After a gap, the session's previous step lacks what other sessions did meanwhile.
    let before = step.before.map_or_else(|| tree_of(earlier.last().unwrap_or(step)), Ok)?;
    let withheld = withheld(ingest, session)?;
    let trees = [withheld.put_into(before)?, withheld.put_into(tree_of(step)?)?, present(ingest)?.tree];
    let warnings = doubts(&Vec::from_iter(earlier.last().into_iter().chain([step])), force)?;
    Ok((planner.revert(format!("revert of step {number}"), session, trees, first_seen(earlier))?, warnings))
}

fn plan_culprit(
    ingest: &Ingest<'_>,
    planner: Planner<'_>,
    session: Option<&SessionId>,
    search: Option<i64>,
) -> Result<(Plan, Vec<String>)> {
    let hint = "run `agentbisect find \"TEST COMMAND\"` first, or name a step";
    let found = match (search, session) {
        (Some(id), _) => ingest.store.search::<Found>(id)?,
        (None, Some(session)) => ingest.store.last_search(session)?,
        (None, None) => ingest.store.last_search_in(&ingest.worktree.id)?,
    };
    let found = found.ok_or_else(|| hinted("no search has been made", hint))?;
    let finding = &found.finding;
    if finding.from_bundle {
        return Err(hinted("the last search came in a bundle, and was not checked here", hint));
    }
    let Some(undo) = finding.undo else {
        return Err(hinted(format!("the last search blamed no step ({})", finding.classification), hint));
    };
    let label = format!("revert of the culprit in {}", finding.undone_changes().join(" and "));
    let since = finding.last_good_step.as_ref().map(|step| step.at).unwrap_or_default();
    let present = present(ingest)?.tree;
    let mut plan = planner.revert(label, &found.session, [undo.without, undo.with, present], since)?;
    if !plan.rewind.replacements.is_empty() {
        plan.refusals = rewind::refusals(ingest.snapshots, finding, undo, present, &plan.left_alone)?;
    }
    Ok((plan, Vec::new()))
}

/// Applies the revert of `commit-delta`, whose contents are in `source`, so that `revert --undo` can
/// take it back. That program needs no record, so only the files that change are stored.
pub(super) fn revert_unrecorded(
    worktree: &Worktree,
    source: &SnapshotStore,
    changes: &[FileChange],
) -> Result<()> {
    worktree.create_store()?;
    let snapshots = SnapshotStore::open(&worktree.repository.snapshots_dir())?;
    let _one_rewind_at_a_time = Lock::wait(&worktree.repository.store_dir().join("ingest.lock"))?;
    for entry in changes.iter().filter_map(|change| change.after) {
        snapshots.put_blob(&source.blob(entry.blob)?)?;
    }
    let (label, session) = ("revert by commit-delta".into(), SessionId("commit-delta".into()));
    let plan = Planner::new(worktree, &snapshots, false).revert_files(label, &session, changes)?;
    if let Some(conflict) = plan.conflicts.first() {
        let message = format!("nothing was reverted: {}", conflict.message);
        return Err(hinted(message, "move it aside and run commit-delta again"));
    }
    if plan.rewind.replacements.is_empty() {
        Ok(())
    } else {
        rewind::carry_out(worktree, &snapshots, &plan.rewind)
    }
}

/// Takes back the last fork or revert, of `options.session` if that is given, and keeps the work done since.
pub fn undo(workspace: &mut Workspace, verb: RewindKind, options: &Options) -> Result<Rewound> {
    let rewound = workspace.update(|ingest| {
        let plan = Planner::new(ingest.worktree, ingest.snapshots, options.force)
            .undo(verb, options.session.as_deref())?;
        let overwrites = "later edits are overwritten; the same command once more brings them back";
        let warnings = Vec::from_iter(plan.rewind.is_forced.then(|| overwrites.to_owned()));
        conclude(ingest, plan, warnings, options)
    })?;
    record(workspace, rewound)
}

fn present<'a>(ingest: &'a Ingest<'_>) -> Result<&'a Capture> {
    Ok(ingest.present.as_ref().map_err(|no_states| *no_states)?)
}

fn withheld<'a>(ingest: &Ingest<'a>, session: &SessionId) -> Result<Withheld<'a>> {
    Withheld::of(ingest.store, ingest.snapshots, session, present(ingest)?.tree)
}

/// A session imported from another project has someone else's files, so it is applied only when named.
fn refuse_unnamed_import(ingest: &Ingest<'_>, session: &SessionId, options: &Options) -> Result<()> {
    if options.session.is_none() && ingest.store.guests()?.contains(session) {
        return Err(hinted(
            format!("session {session} was imported, and its files may not be this project's"),
            format!(
                "add `--session {}` to go on, and --dry-run to look first",
                shell_words::quote(&session.0)
            ),
        ));
    }
    Ok(())
}

/// Warns of states that are guesses, and refuses those known to be wrong.
fn doubts(steps: &[&Step], force: bool) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for Step { number, state, .. } in steps {
        let unknown = format!("the files of step {number} are unknown: a change is missing from the record");
        match state {
            StateQuality::Unknown if !force => {
                return Err(hinted(unknown, "choose another from `agentbisect steps`, or add --force"));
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
fn conclude(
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
        let message = format!("the {} is no longer as it was shown, so nothing was changed", rewind.label);
        return Err(hinted(message, "look at it again"));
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
fn record(workspace: &mut Workspace, rewound: Rewound) -> Result<Rewound> {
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

fn changed_files(replacements: &[FileReplacement]) -> Vec<ChangedFile> {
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

fn write_prompt(file: PathBuf, prompt: &str) -> Result<PathBuf> {
    crate::sys::folder::write(&file, prompt.as_bytes())
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}
