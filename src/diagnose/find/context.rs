//! The facts that every part of a search needs. They do not change once the test has been seen to fail.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::options::FindOptions;
use super::past::Past;
use crate::frameworks::is_test_file;
use crate::model::{RelPath, TreeId};
use crate::runner::Run;
use crate::snapshot::SnapshotStore;

pub(super) struct SearchContext<'a> {
    pub snapshots: &'a SnapshotStore,
    pub past: &'a Past<'a>,
    pub options: &'a FindOptions,
    /// The state whose failure is looked for, and the run that showed it.
    pub last: TreeId,
    pub failed: Rc<Run>,
    /// The files that the failure's output names.
    pub traced: BTreeSet<RelPath>,
    /// The files that the test command names.
    pub in_command: Vec<RelPath>,
}

impl SearchContext<'_> {
    /// The files whose changes are tried first.
    pub fn favoured(&self) -> BTreeSet<RelPath> {
        if self.options.follow_trace { self.traced.clone() } else { BTreeSet::new() }
    }

    pub fn is_test(&self, file: &RelPath) -> bool {
        is_test_file(file) || self.in_command.contains(file)
    }
}
