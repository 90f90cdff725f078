//! The origin of each line of a file.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::coverage::project_path;
use crate::history::{Attribution, History, Provenance};
use crate::model::{LineRange, LineSet, RelPath, SCHEMA_VERSION, count_lines, hinted};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Blame {
    pub schema_version: u32,
    pub path: RelPath,
    /// In order. Each line that was asked about is in exactly one.
    pub ranges: Vec<BlameRange>,
    /// The file as it is today.
    #[serde(skip)]
    pub text: Arc<[u8]>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BlameRange {
    pub start: u32,
    pub end: u32,
    #[serde(flatten)]
    pub provenance: Arc<Provenance>,
}

/// `file` is absolute, or from the project's root.
pub fn blame(workspace: &Workspace, file: &str, lines: Option<LineRange>) -> Result<Blame> {
    let (path, tree) = (file_path(workspace, file)?, workspace.present_tree()?);
    let text = workspace.snapshots.content(tree, &path)?;
    let Some((line_count, text)) = text.and_then(|text| Some((count_lines(&text)?, text))) else {
        return Err(hinted(
            format!("{path} is not a text file that is recorded"),
            "name one file that exists, and that git does not ignore",
        ));
    };
    let asked = asked_lines(&path, line_count, lines)?;
    let history = History::new(&workspace.worktree, &workspace.store, &workspace.snapshots)?;
    let ranges = ranges(&history, history.lines(&path, tree, &asked, None)?)?;
    Ok(Blame { schema_version: SCHEMA_VERSION, path, ranges, text })
}

fn ranges(history: &History<'_>, attributions: Vec<Attribution>) -> Result<Vec<BlameRange>> {
    let mut ranges = Vec::new();
    for Attribution { lines, origin, arrived_by } in attributions {
        let provenance = Arc::new(history.provenance(origin, arrived_by)?);
        let range = |&LineRange { start, end }| BlameRange { start, end, provenance: provenance.clone() };
        ranges.extend(lines.ranges().iter().map(range));
    }
    ranges.sort_by_key(|range| range.start);
    Ok(ranges)
}

/// A link stands for the file that it leads to. A path that does not resolve is taken as it is written.
pub(super) fn file_path(workspace: &Workspace, file: &str) -> Result<RelPath> {
    let real = workspace.worktree.root.join(file).canonicalize().ok();
    real.and_then(|real| workspace.worktree.relative(&real)).map_or_else(|| project_path(workspace, file), Ok)
}

pub(super) fn asked_lines(path: &RelPath, line_count: u32, lines: Option<LineRange>) -> Result<LineSet> {
    let all = LineSet::span(1, line_count);
    let Some(lines) = lines else { return Ok(all) };
    let asked = LineSet::span(lines.start, lines.end).within(&all);
    if asked.is_empty() {
        return Err(hinted(format!("{path} has no line {lines}"), format!("its last line is {line_count}")));
    }
    Ok(asked)
}
