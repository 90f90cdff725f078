//! Sessions, steps and searches as the front end needs them, in the dashboard and in the offline report.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::diff::{DiffScope, FileDiff, file_diffs};
use crate::coverage::{Recording, SeenLines};
use crate::diagnose::find::Finding;
use crate::model::text::brief;
use crate::model::{
    AccessKind, Confidence, LineSet, RelPath, Session, SessionId, StateQuality, StepId, StepKind, TestRun,
    Tokens, hinted,
};
use crate::snapshot::WorkingCopy;
use crate::store::{SearchRow, StepCall, StepRow, Store};

const MAX_PROMPT: usize = 300;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Overview {
    pub project: String,
    /// Oldest first, with their prompts cut short.
    pub sessions: Vec<Session>,
    /// The session that commands work on.
    pub default_session: Option<SessionId>,
    /// Oldest first.
    pub searches: Vec<SearchRow>,
}

impl Overview {
    pub fn of(Recording { worktree, store, .. }: Recording<'_>) -> Result<Self> {
        let mut sessions = store.sessions()?;
        for prompt in sessions.iter_mut().flat_map(|session| &mut session.prompt) {
            *prompt = brief(prompt, MAX_PROMPT).into_owned();
        }
        Ok(Self {
            project: worktree.name(),
            sessions,
            default_session: store.latest_session(&worktree.id)?,
            searches: store.search_rows()?,
        })
    }
}

/// A few numbers for every step of a session, from step 0: enough to draw it and to lay its list out.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Outline {
    /// The id of step 1, which changes when the steps are renumbered.
    pub first_id: Option<StepId>,
    pub changed_files: Vec<u32>,
    /// The first step under each prompt.
    pub prompts: Vec<(u32, String)>,
    /// Input, output and cached tokens of the requests made since the step before. Empty when the
    /// agent reports none.
    pub tokens: Vec<[u64; 3]>,
    pub last_rewind: Option<StepRow>,
    /// The id and the task of each subagent, in the order in which they began.
    pub subagents: Vec<(String, String)>,
    /// The tests that the agent ran itself, by step.
    pub tests: Vec<(u32, TestRun)>,
}

impl Outline {
    pub fn of(store: &Store, session: &SessionId) -> Result<Self> {
        store.at_one_moment(|| {
            let marks = store.step_marks(session)?;
            if marks.is_empty() {
                let hint = "run `agentcov sessions` to list them";
                return Err(hinted(format!("no recorded session has the id {session}"), hint));
            }
            let mut prompts: Vec<_> =
                (0..).zip(&marks).filter_map(|(number, mark)| Some((number, mark.prompt?))).collect();
            prompts.dedup_by_key(|(_, prompt)| *prompt);
            let text = |prompt| -> Result<String> {
                Ok(brief(&store.prompt_text(prompt)?.unwrap_or_default(), MAX_PROMPT).into_owned())
            };
            let prompts = prompts.into_iter().map(|(number, prompt)| Ok((number, text(prompt)?)));
            let subagents = store.subagents(session)?.into_iter();
            let subagents = subagents.map(|(id, task)| Ok((id, task.map_or(Ok(String::new()), text)?)));

            let mut requests =
                store.requests(session)?.into_iter().filter(|(at, ..)| at.is_known()).peekable();
            let timed_marks = if requests.peek().is_some() { &marks[..] } else { &[] };
            let tokens = timed_marks.iter().map(|mark| {
                let mut sum = Tokens::default();
                while let Some((_, tokens, _)) = requests.next_if(|(at, ..)| *at <= mark.at) {
                    sum += tokens;
                }
                [sum.input, sum.output, sum.cached]
            });
            Ok(Self {
                first_id: store.listed_steps(session, 1..2)?.first().map(|step| step.id),
                changed_files: marks.iter().map(|mark| mark.changed_files).collect(),
                prompts: prompts.collect::<Result<_>>()?,
                tests: store.test_runs_of(session)?.into_iter().map(|row| (row.number, row.run)).collect(),
                subagents: subagents.collect::<Result<_>>()?,
                tokens: tokens.collect(),
                last_rewind: store
                    .last_rewind(session)?
                    .map(|number| step_row(store, session, number))
                    .transpose()?,
            })
        })
    }
}

pub fn step_row(store: &Store, session: &SessionId, number: u32) -> Result<StepRow> {
    let row = store.listed_steps(session, number..number.saturating_add(1))?.pop();
    row.ok_or_else(|| {
        hinted(format!("session {session} has no step {number}"), "run `agentcov steps` to list them")
    })
}

/// All of one step.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StepView {
    pub step: StepRow,
    pub call: Option<StepCall>,
    pub shown: Vec<Shown>,
    /// Absent when the files before or after it were not captured.
    pub files: Option<Vec<FileDiff>>,
}

/// Lines that reached the model.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Shown {
    pub path: RelPath,
    pub kind: AccessKind,
    pub confidence: Confidence,
    pub lines: LineSet,
}

impl StepView {
    /// `seen_lines` must not have gone past the step. Without one, no line is marked as unread.
    pub fn of(
        Recording { worktree, store, snapshots }: Recording<'_>,
        session: &SessionId,
        step: StepRow,
        seen_lines: Option<&mut SeenLines<'_>>,
        scope: &DiffScope,
    ) -> Result<Self> {
        let before = step_row(store, session, step.number.saturating_sub(1))?;
        let is_call = step.kind == StepKind::Call;
        let files = before.tree.zip(step.tree).map(|(old, new)| -> Result<_> {
            let seen_lines =
                if is_call { seen_lines.map(|seen_lines| seen_lines.go_to(step.number)) } else { None };
            let mut changes = snapshots.diff(old, new)?;
            // A file that grew too large, or came to be ignored, was not deleted.
            let uncaptured =
                WorkingCopy::new(snapshots, worktree).uncaptured_between((old, before.at), (new, step.at))?;
            changes.retain(|change| !uncaptured.contains(&change.path));
            let mut files =
                file_diffs(snapshots, &changes, &snapshots.renames(&changes)?, seen_lines, scope)?;
            let is_guess = before.state.min(step.state) < StateQuality::Replayed;
            files.iter_mut().for_each(|file| file.is_in_doubt |= is_guess);
            files.extend(uncaptured.into_iter().map(FileDiff::not_captured));
            Ok(files)
        });
        let shown = store.shown_by(step.id)?.into_iter().map(|seen| Shown {
            path: seen.path,
            kind: seen.kind,
            confidence: seen.confidence,
            lines: seen.lines,
        });
        Ok(Self {
            call: if is_call { store.call_of(step.id)? } else { None },
            shown: shown.collect(),
            files: files.transpose()?,
            step,
        })
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SearchView {
    /// Earlier work has been imported since, so its step numbers are out of date.
    pub is_renumbered: bool,
    pub finding: Finding,
}

impl SearchView {
    pub fn of(store: &Store, mut finding: Finding) -> Result<Self> {
        let mut is_renumbered = false;
        for step in finding.causes().map(|cause| &cause.step) {
            let now = store.listed_steps(&step.session, step.number..step.number.saturating_add(1))?;
            is_renumbered |= now.first().is_some_and(|now| now.id != step.id);
        }
        // The views show a cause by its hunks, or by its step's diff.
        finding.culprit.iter_mut().chain(&mut finding.other_causes).for_each(|cause| cause.patch.clear());
        Ok(Self { is_renumbered, finding: finding.redacted() })
    }
}
