//! The agents' own runs of the tests.

use anyhow::Result;
use rusqlite::Row;

use super::CallKey;
use super::columns::Json;
use super::database::Store;
use crate::model::{SessionId, StepId, TestRun, TestStatus, Timestamp, TreeId, WorktreeId};

#[derive(Clone, Debug)]
pub struct TestRunRow {
    pub step: StepId,
    pub session: SessionId,
    pub number: u32,
    pub worktree: WorktreeId,
    pub at: Timestamp,
    /// The files as the call left them.
    pub tree: Option<TreeId>,
    pub run: TestRun,
}

const ROWS: &str = "SELECT steps.id, sessions.id, number, steps.worktree, steps.at, steps.tree, run FROM test_runs
                    JOIN calls ON calls.key = call JOIN steps ON steps.id = step JOIN sessions ON sessions.key = steps.session";

fn row(row: &Row<'_>) -> rusqlite::Result<TestRunRow> {
    Ok(TestRunRow {
        step: row.get(0)?,
        session: row.get(1)?,
        number: row.get(2)?,
        worktree: row.get(3)?,
        at: row.get(4)?,
        tree: row.get(5)?,
        run: row.get::<_, Json<TestRun>>(6)?.0,
    })
}

impl Store {
    /// A hook and the transcript may both tell of a call. The one that saw more is kept.
    pub fn add_test_run(&self, call: CallKey, run: &TestRun) -> Result<()> {
        let known = self.first("SELECT run FROM test_runs WHERE call = ?", [call], |row| {
            row.get::<_, Json<TestRun>>(0)
        })?;
        let detail = |run: &TestRun| {
            (run.failing.len(), run.status == TestStatus::Failed, run.status == TestStatus::Passed)
        };
        if known.is_some_and(|known| detail(&known.0) >= detail(run)) {
            return Ok(());
        }
        self.run("INSERT OR REPLACE INTO test_runs (call, run) VALUES (?, ?)", (call, Json(run)))
    }

    /// Those of every session and worktree, oldest first. A fork's copies are left out.
    pub fn test_runs_since(&self, time: Timestamp) -> Result<Vec<TestRunRow>> {
        self.all(
            &format!("{ROWS} WHERE steps.at >= ? AND NOT is_copy ORDER BY steps.at, position, call"),
            [time],
            row,
        )
    }

    /// In the order of their steps.
    pub fn test_runs_of(&self, session: &SessionId) -> Result<Vec<TestRunRow>> {
        self.all(
            &format!("{ROWS} WHERE sessions.id = ? AND NOT is_copy ORDER BY number, call"),
            [session],
            row,
        )
    }
}
