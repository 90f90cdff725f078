//! Reads steps, by session or by worktree, and the files that each changed.
//!
//! A step has a number in its session and a position on its worktree's timeline. Its changes are
//! those against the step before it on the timeline, so each change is in exactly one step.

use anyhow::Result;
use rusqlite::{Params, Row};

use super::Store;
use super::browse::ShortPrompts;
use super::columns::Json;
use crate::model::{Cause, RelPath, SessionId, Step, StepId, StepKind, Timestamp, TreeId, WorktreeId};
use crate::snapshot::Rename;

/// One file that a step changed.
#[derive(Clone, Debug, PartialEq)]
pub struct StepChange {
    pub path: RelPath,
    pub moved_from: Option<RelPath>,
    pub cause: Cause,
}

/// One file that a step of another session changed.
#[derive(Clone, Debug)]
pub struct OthersEdit {
    pub session: SessionId,
    pub kind: StepKind,
    pub at: Timestamp,
    pub tree: Option<TreeId>,
    pub path: RelPath,
}

impl Store {
    /// A session's steps in order, from step 0.
    pub fn steps(&self, session: &SessionId) -> Result<Vec<Step>> {
        let steps = self.select_steps("s.id = ? ORDER BY number", [session])?;
        Ok(steps.into_iter().map(seen_from_session).collect())
    }

    pub fn step(&self, session: &SessionId, number: u32) -> Result<Option<Step>> {
        Ok(self.select_steps("s.id = ? AND number = ?", (session, number))?.pop().map(seen_from_session))
    }

    /// The steps of every session in a worktree, oldest first. Each begins where the one before ended.
    pub fn timeline(&self, worktree: &WorktreeId) -> Result<Vec<Step>> {
        let steps = self.select_steps("t.worktree = ? ORDER BY position", [worktree])?;
        Ok(steps.into_iter().map(seen_from_timeline).collect())
    }

    /// A step as its timeline shows it.
    pub fn step_by_id(&self, id: StepId) -> Result<Option<Step>> {
        Ok(self.select_steps("t.id = ?", [id])?.pop().map(seen_from_timeline))
    }

    pub fn changes_of(&self, step: StepId) -> Result<Vec<StepChange>> {
        self.all("SELECT path, moved_from, cause FROM changes WHERE step = ? ORDER BY path", [step], |row| {
            Ok(StepChange { path: row.get(0)?, moved_from: row.get(1)?, cause: row.get(2)? })
        })
    }

    /// The calls that can have made a change whose cause is a guess, oldest first. A person can too.
    pub fn candidates(&self, step: StepId, path: &RelPath) -> Result<Vec<Step>> {
        let condition = "t.id IN (
            SELECT other.id FROM changes JOIN steps own ON own.id = changes.step
            JOIN steps other ON other.worktree = own.worktree
            LEFT JOIN jobs ON jobs.step = other.id
            WHERE own.id = ? AND path = ? AND other.kind = 'call' AND (
                other.id = own.id OR other.writes_unnamed AND coalesce(other.began, other.at) <= own.at
                AND coalesce(jobs.until, other.at) >= changes.since)
            ) ORDER BY position";
        self.select_steps(condition, (step, path))
    }

    fn select_steps(&self, condition: &str, params: impl Params) -> Result<Vec<Step>> {
        let sql = format!(
            "SELECT t.id, s.id, number, t.kind, at, summary, tool, tool_use_id, c.thread, c.prompt, state, tree,
                    (SELECT json_group_array(path) FROM changes WHERE step = t.id), t.worktree, t.tree_before
             FROM steps t JOIN sessions s ON s.key = t.session
             LEFT JOIN calls c ON t.kind = 'call' AND c.key = (SELECT min(key) FROM calls WHERE step = t.id)
             WHERE {condition}"
        );
        let mut prompts = ShortPrompts::new(self);
        self.all(&sql, params, |row| step_from(row, &mut prompts))
    }

    /// The files that other sessions' own steps changed in a worktree after `since`, oldest first.
    /// Calls that `session` holds too, as a fork and its origin do, are left out.
    pub fn edits_of_others(
        &self,
        worktree: &WorktreeId,
        session: &SessionId,
        since: Timestamp,
    ) -> Result<Vec<OthersEdit>> {
        let sql = "
            SELECT s.id, t.kind, t.at, t.tree, path FROM steps t JOIN sessions s ON s.key = t.session
            JOIN changes ON changes.step = t.id
            WHERE t.worktree = ?3 AND s.id != ?1 AND t.at > ?2 AND t.kind IN ('call', 'wrap', 'snapshot')
            AND s.key NOT IN (SELECT session FROM imports) AND NOT EXISTS (
                SELECT 1 FROM calls theirs JOIN calls ours INDEXED BY calls_by_id USING (tool_use_id, transcript_at)
                WHERE theirs.step = t.id AND ours.session = (SELECT key FROM sessions WHERE id = ?1))
            ORDER BY t.at";
        self.all(sql, (session, since, worktree), |row| {
            Ok(OthersEdit {
                session: row.get(0)?,
                kind: row.get(1)?,
                at: row.get(2)?,
                tree: row.get(3)?,
                path: row.get(4)?,
            })
        })
    }

    /// The renames made during a session by anyone, in order. Each comes with the number of the
    /// session's first step that has it.
    pub fn renames(&self, session: &SessionId) -> Result<Vec<(u32, Rename)>> {
        let sql = "
            SELECT * FROM (
                SELECT (SELECT min(number) FROM steps own WHERE own.session = s.key
                        AND own.worktree = t.worktree AND own.position >= t.position) number, moved_from, path, position
                FROM sessions s, changes JOIN steps t ON t.id = changes.step WHERE s.id = ? AND moved_from IS NOT NULL
            ) WHERE number > 0 ORDER BY number, position";
        self.all(sql, [session], |row| Ok((row.get(0)?, Rename { from: row.get(1)?, to: row.get(2)? })))
    }
}

fn step_from(row: &Row<'_>, prompts: &mut ShortPrompts<'_>) -> rusqlite::Result<Step> {
    Ok(Step {
        id: row.get(0)?,
        session: row.get(1)?,
        number: row.get(2)?,
        kind: row.get(3)?,
        at: row.get(4)?,
        summary: row.get(5)?,
        tool: row.get(6)?,
        tool_use_id: row.get(7)?,
        subagent: row.get(8)?,
        prompt: prompts.get(row.get(9)?)?,
        state: row.get(10)?,
        tree: row.get(11)?,
        files: row.get::<_, Json<_>>(12)?.0,
        worktree: row.get(13)?,
        before: row.get(14)?,
    })
}

/// What changed before a session began is no part of that session.
fn seen_from_session(mut step: Step) -> Step {
    if step.kind == StepKind::Start {
        step.files.clear();
        step.before = None;
    }
    step
}

/// On a timeline, what changed between two sessions is a change from outside.
fn seen_from_timeline(mut step: Step) -> Step {
    if step.kind == StepKind::Start && !step.files.is_empty() {
        step.kind = StepKind::Outside;
        step.summary = "changes between sessions".into();
    }
    step
}
