//! One execution of the test command: what was tested, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use super::process::Ending;
use crate::frameworks::{Failure, Report, Selection};
use crate::model::{SessionId, Step, Timestamp, TreeId};

/// A point in history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revision {
    /// `tree` is the state that the step left.
    Step { session: SessionId, number: u32, tree: Option<TreeId> },
    /// Git in the sandbox has this commit for its `HEAD`.
    Commit(gix::ObjectId),
}

/// The files to test. They may differ from the revision's own, by a pinned test or an undone change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub tree: TreeId,
    /// `None` for a state made of parts of several revisions.
    pub revision: Option<Revision>,
}

impl Subject {
    pub fn tree(tree: TreeId) -> Self {
        Self { tree, revision: None }
    }

    pub fn step(tree: TreeId, step: &Step) -> Self {
        let revision = Revision::Step { session: step.session.clone(), number: step.number, tree: step.tree };
        Self { tree, revision: Some(revision) }
    }

    pub fn commit(tree: TreeId, commit: gix::ObjectId) -> Self {
        Self { tree, revision: Some(Revision::Commit(commit)) }
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub subject: Subject,
    /// The tests that it was limited to. `None` if it ran the whole command, even when asked not to.
    pub selection: Option<Arc<Selection>>,
    pub ending: Ending,
    /// Both streams as plain text, with the project's path in place of the sandbox's. Not redacted.
    pub output: String,
    pub started_at: Timestamp,
    pub duration: Duration,
    pub report: Arc<Report>,
    /// The failures of each link of `a && b` that was reached. Any other command is one link.
    pub links: Vec<Vec<Failure>>,
}

impl Run {
    pub fn exit_code(&self) -> Option<i32> {
        match self.ending {
            Ending::Exited(code) => Some(code),
            Ending::TimedOut | Ending::Cancelled => None,
        }
    }

    pub fn shows(&self, failure: &Failure) -> bool {
        self.report.shows(failure)
    }

    pub fn is_narrowed(&self) -> bool {
        self.selection.is_some()
    }

    /// Whether it included the test that `failure` is in.
    pub fn covers(&self, failure: &Failure) -> bool {
        let Some(selection) = &self.selection else { return true };
        failure.test().is_some_and(|test| selection.includes(test))
    }
}
