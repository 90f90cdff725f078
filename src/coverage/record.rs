//! The inputs of coverage and of the reports.

use crate::ledger::Ledger;
use crate::project::Project;
use crate::store::Store;

/// Everything that is recorded about a project: its database and its snapshots.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub ledger: &'a Ledger,
}
