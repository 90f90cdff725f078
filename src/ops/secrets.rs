//! The secret filter for whatever is shown about a project.

use std::path::Path;

use anyhow::Result;

use crate::coverage::Record;
use crate::ledger::{Ledger, secret_files};
use crate::project::Project;
use crate::secrets::Filter;
use crate::store::Store;

/// The filter of the project that the folder `start` belongs to. It creates no store and imports nothing.
///
/// It cannot fail, because errors are shown through it too. If the store cannot be read, nothing from the
/// store will be shown, so the files on disk are enough. If the project cannot, the same holds for them.
pub fn filter(start: &Path) -> Filter {
    let Ok(project) = Project::discover(start) else { return Filter::default() };
    let with_store = (project.has_store() && project.database_file().exists()).then(|| of_store(&project));
    with_store.and_then(Result::ok).or_else(|| of_disk(&project).ok()).unwrap_or_default()
}

fn of_store(project: &Project) -> Result<Filter> {
    let (ledger, store) = (Ledger::open(&project.ledger_dir())?, Store::open(&project.database_file())?);
    crate::report::secrets::filter(Record { project, store: &store, ledger: &ledger })
}

fn of_disk(project: &Project) -> Result<Filter> {
    Filter::new(&secret_files(project)?.into_iter().map(|(_, content)| content).collect::<Vec<_>>())
}
