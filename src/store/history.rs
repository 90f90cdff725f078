//! The queries behind `history`: changes by path or near a step, never all of them.

use anyhow::{Context, Result};
use rusqlite::Row;

use super::Store;
use crate::model::{Cause, RelPath, SessionId, StepId, StepKind, Timestamp, TreeId, WorktreeId};

/// A step that changes more files is a checkout or a generator, and not one half of a move.
const MAX_FILES_IN_A_MOVE: i64 = 64;
/// How many steps away, counting those that change nothing, the other half of a move can be.
const MAX_STEPS_IN_A_MOVE: i64 = 60;

/// A step's place among the steps of all worktrees. Ordered by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub at: Timestamp,
    position: i64,
    pub step: StepId,
    pub worktree: WorktreeId,
    /// The step came in a bundle of another project's files.
    is_foreign: bool,
}

impl Moment {
    /// After every step, in `worktree`.
    pub fn latest(worktree: WorktreeId) -> Self {
        Self {
            at: Timestamp(i64::MAX),
            position: i64::MAX,
            step: StepId(i64::MAX),
            worktree,
            is_foreign: false,
        }
    }

    /// After this step, and before the next.
    pub fn just_after(self) -> Self {
        Self { step: StepId(self.step.0 + 1), ..self }
    }

    /// Whether lines can have passed between the two.
    pub fn shares_files_with(&self, other: &Self) -> bool {
        self.worktree == other.worktree || !self.is_foreign && !other.is_foreign
    }
}

/// What one step did to one file.
#[derive(Clone, Debug)]
pub struct ChangeRow {
    pub moment: Moment,
    /// When the step's call began, or an earlier time if that is not known.
    pub began: Timestamp,
    pub kind: StepKind,
    pub cause: Cause,
    /// The state was read from the disk, and not rebuilt from a transcript.
    pub is_captured: bool,
    pub path: RelPath,
    pub moved_from: Option<RelPath>,
    pub tree_before: TreeId,
    pub tree_after: TreeId,
    /// `tree_before` is from a later time. The sessions of another checkout follow each other on a
    /// timeline as one block, although that checkout was in use at the same time as this one.
    pub follows_later_step: bool,
}

const MOMENT: &str = "t.at, t.position, t.id, t.worktree, EXISTS (SELECT 1 FROM imports WHERE session = t.session AND is_guest AND bundle NOT GLOB 'export:*')";

fn moment(row: &Row<'_>) -> rusqlite::Result<Moment> {
    Ok(Moment {
        at: row.get(0)?,
        position: row.get(1)?,
        step: row.get(2)?,
        worktree: row.get(3)?,
        is_foreign: row.get(4)?,
    })
}

impl Store {
    fn change_rows(&self, condition: &str, params: impl rusqlite::Params) -> Result<Vec<ChangeRow>> {
        let sql = format!(
            "SELECT {MOMENT}, coalesce(t.began, b.at, t.at), t.kind, t.state = 'captured', c.path, c.moved_from,
                    t.tree_before, t.tree, c.cause,
                    CASE WHEN t.kind IN ('start', 'outside') THEN (
                        SELECT p.at > t.at FROM steps p WHERE p.worktree = t.worktree AND p.position < t.position
                        ORDER BY p.position DESC LIMIT 1
                    ) END IS 1
             FROM changes c JOIN steps t ON t.id = c.step
             LEFT JOIN steps b ON b.session = t.session AND b.number = t.number - 1 WHERE {condition}"
        );
        self.all(&sql, params, |row| {
            Ok(ChangeRow {
                moment: moment(row)?,
                began: row.get(5)?,
                kind: row.get(6)?,
                cause: row.get(12)?,
                is_captured: row.get(7)?,
                path: row.get(8)?,
                moved_from: row.get(9)?,
                tree_before: row.get(10)?,
                tree_after: row.get(11)?,
                follows_later_step: row.get(13)?,
            })
        })
    }

    /// In every worktree, oldest first.
    pub fn changes_to(&self, path: &RelPath) -> Result<Vec<ChangeRow>> {
        let mut rows = self.change_rows("c.path = ?", [path])?;
        rows.sort_by(|a, b| a.moment.cmp(&b.moment));
        Ok(rows)
    }

    /// The changes of `step`, and of the `distance` calls that changed files on each side of it in its
    /// session. The nearest come first.
    pub fn changes_around(&self, step: StepId, distance: usize) -> Result<Vec<ChangeRow>> {
        let sql = "
            SELECT t.id, t.number - own.number FROM steps own
            JOIN steps t ON t.session = own.session AND t.number BETWEEN own.number - ?2 AND own.number + ?2
            WHERE own.id = ?1 AND (t.id = ?1 OR t.kind = 'call')
            AND (SELECT count(*) FROM changes WHERE step = t.id) BETWEEN 1 AND ?3
            ORDER BY abs(t.number - own.number)";
        let reach = if distance == 0 { 0 } else { MAX_STEPS_IN_A_MOVE };
        let steps: Vec<(StepId, i64)> =
            self.all(sql, (step, reach, MAX_FILES_IN_A_MOVE), |row| Ok((row.get(0)?, row.get(1)?)))?;
        let (mut rows, mut taken) = (Vec::new(), [0, 0]);
        for (near, offset) in steps {
            let taken = &mut taken[usize::from(offset > 0)];
            *taken += usize::from(offset != 0);
            if *taken <= distance {
                rows.extend(self.change_rows("c.step = ?", [near])?);
            }
        }
        Ok(rows)
    }

    pub fn moment_of(&self, step: StepId) -> Result<Option<Moment>> {
        self.first(&format!("SELECT {MOMENT} FROM steps t WHERE id = ?"), [step], moment)
    }

    /// The text and folder of the step's call, if that is a shell's. Other calls are stored as their
    /// tool's name and its arguments.
    pub fn shell_command(&self, step: StepId) -> Result<Option<(String, String)>> {
        let sql = "SELECT command, cwd FROM calls WHERE key = (SELECT min(key) FROM calls WHERE step = ?)
                   AND substr(command || ' ', 1, length(tool) + 1) != tool || ' '";
        self.first(sql, [step], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The user's prompts in a session up to `time`, latest first.
    pub fn prompts_before(&self, session: &SessionId, time: Timestamp) -> Result<Vec<String>> {
        let sql = "SELECT text FROM prompts p JOIN sessions s ON s.key = p.session
                   WHERE s.id = ?1 AND thread = '' AND first_at <= ?2
                   ORDER BY iif(last_at <= ?2, last_at, first_at) DESC, p.key DESC";
        self.all(sql, (session, time), |row| row.get(0))
    }

    /// The sessions whose conversation `session` began with, nearest first, each with the time of the fork.
    pub fn inherited_from(&self, session: &SessionId) -> Result<Vec<(SessionId, Timestamp)>> {
        let sql = "SELECT forked_from, at FROM sessions s JOIN steps ON session = key AND number = 0
                   WHERE s.id = ? AND forked_from NOT NULL";
        let (mut parents, mut child) = (Vec::new(), session.clone());
        while let Some((parent, at)) = self.first(sql, [&child], |row| Ok((row.get(0)?, row.get(1)?)))? {
            if parent == *session || parents.iter().any(|(earlier, _)| *earlier == parent) {
                break;
            }
            child = SessionId::clone(&parent);
            parents.push((parent, at));
        }
        Ok(parents)
    }

    pub fn agent_of(&self, session: &SessionId) -> Result<String> {
        let agent = self.first("SELECT agent FROM sessions WHERE id = ?", [session], |row| row.get(0))?;
        agent.with_context(|| format!("session {session} is no longer in the store"))
    }
}
