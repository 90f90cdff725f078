//! Writes coverage to files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Workspace;
use super::coverage::{Query, coverage, record};
use crate::coverage::{Coverage, OwnReports};
use crate::report::{Counts, GitState, gcov, json, lcov, replace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Lcov(Counts),
    Gcov(Counts),
}

/// Writes one report, and gives its absolute path. A relative `out` starts at the project's root.
pub fn write(workspace: &Workspace, query: &Query, format: Format, out: Option<&Path>) -> Result<PathBuf> {
    let project = &workspace.project;
    let path = match (format, out) {
        (_, Some(out)) => project.root.join(out),
        (Format::Json, None) => project.storage.join("coverage.json"),
        (Format::Lcov(_), None) => project.root.join("agentcov.info"),
        (Format::Gcov(_), None) => project.root.join("coverage-gcov"),
    };
    let path: PathBuf = path.components().collect();
    render(workspace, &coverage(workspace, query)?, format, &path)?;
    Ok(path)
}

fn render(workspace: &Workspace, coverage: &Coverage, format: Format, path: &Path) -> Result<()> {
    let project = &workspace.project;
    match format {
        Format::Json => {
            let git = GitState::of(record(workspace), workspace.present_tree()?)?;
            replace(path, |out| json::write(out, coverage, &git))?;
        }
        Format::Lcov(counts) => replace(path, |out| Ok(lcov::write(out, coverage, counts)?))?,
        Format::Gcov(counts) => gcov::write(path, coverage, &workspace.ledger, counts)?,
    }
    match project.locate(path).filter(|_| !path.starts_with(&project.storage)) {
        Some(inside) => OwnReports::note(&workspace.store, inside, matches!(format, Format::Gcov(_))),
        None => Ok(()),
    }
}
