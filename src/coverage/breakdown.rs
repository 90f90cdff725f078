//! Adds up coverage by folder, file, function or agent.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Coverage;
use super::file::FileCoverage;
use super::functions::Function;
use super::totals::percent;
use crate::model::{AccessKind, LineSet, RelPath};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct LineCounts {
    pub line_count: u64,
    pub read_lines: u64,
    pub unread_lines: u64,
    pub read_percent: f64,
}

impl LineCounts {
    pub fn new(line_count: u64, read_lines: u64) -> Self {
        let (unread_lines, read_percent) = (line_count - read_lines, percent(read_lines, line_count));
        Self { line_count, read_lines, unread_lines, read_percent }
    }
}

/// A file, or the files directly in a folder. The root folder is `.`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PathRow {
    pub path: String,
    pub files: usize,
    #[serde(flatten)]
    pub counts: LineCounts,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FunctionRow {
    pub path: RelPath,
    /// With the names of the classes, modules and functions around it.
    pub name: String,
    pub start: u32,
    pub end: u32,
    #[serde(flatten)]
    pub counts: LineCounts,
}

#[derive(Clone, Debug, Default)]
pub struct FunctionRows {
    /// Sorted by path and line.
    pub rows: Vec<FunctionRow>,
    /// Unread lines that are in no row: code at a file's top level, and files in other languages.
    pub other_unread_lines: u64,
}

#[derive(Clone, Debug)]
pub struct AgentRow {
    pub agent: String,
    pub files: usize,
    /// Out of all counted lines. A line that two agents read counts for both.
    pub counts: LineCounts,
}

/// Sorted by path.
pub fn by_file(coverage: &Coverage) -> Vec<PathRow> {
    grouped(coverage, |file| file.path.as_str())
}

/// Sorted by path. Each file is in one row, so the rows add up to the total.
pub fn by_folder(coverage: &Coverage) -> Vec<PathRow> {
    grouped(coverage, |file| file.path.as_str().rsplit_once('/').map_or(".", |(folder, _)| folder))
}

fn grouped<'a>(coverage: &'a Coverage, key: impl Fn(&'a FileCoverage) -> &'a str) -> Vec<PathRow> {
    let mut groups: BTreeMap<&str, (usize, u64, u64)> = BTreeMap::new();
    for file in &coverage.files {
        let (files, counted, read) = groups.entry(key(file)).or_default();
        *files += 1;
        *counted += u64::from(file.counted.count());
        *read += u64::from(file.lines(&[AccessKind::Read]).count());
    }
    let row = |(path, (files, counted, read)): (&str, _)| PathRow {
        path: path.into(),
        files,
        counts: LineCounts::new(counted, read),
    };
    groups.into_iter().map(row).collect()
}

/// `functions` has an entry for each of the coverage's files. A function with no counted line, such
/// as one outside a diff, has no row.
pub fn by_function(coverage: &Coverage, functions: Vec<Option<Vec<Function>>>) -> FunctionRows {
    let mut result = FunctionRows::default();
    for (file, functions) in coverage.files.iter().zip(functions) {
        let (unread, mut in_functions) = (file.unread(), LineSet::default());
        for Function { name, lines } in functions.into_iter().flatten() {
            let span = LineSet::span(lines.start, lines.end);
            let counted = u64::from(span.within(&file.counted).count());
            if counted > 0 {
                let counts = LineCounts::new(counted, counted - u64::from(span.within(&unread).count()));
                let (path, start, end) = (file.path.clone(), lines.start, lines.end);
                result.rows.push(FunctionRow { path, name, start, end, counts });
            }
            in_functions.add(lines.start, lines.end);
        }
        result.other_unread_lines += u64::from(unread.without(&in_functions).count());
    }
    result
}

/// Sorted by name. An agent that read no counted line has no row.
pub fn by_agent(coverage: &Coverage) -> Vec<AgentRow> {
    let (mut agents, mut counted) = (BTreeMap::<&str, (usize, u64)>::new(), 0);
    for file in &coverage.files {
        counted += u64::from(file.counted.count());
        let mut read_by: BTreeMap<&str, LineSet> = BTreeMap::new();
        for mark in file.marks.iter().filter(|mark| mark.span.kind == AccessKind::Read) {
            read_by.entry(&coverage.event(mark).1.agent).or_default().add_all(&mark.span.lines);
        }
        for (agent, lines) in read_by {
            let (files, read) = agents.entry(agent).or_default();
            *files += 1;
            *read += u64::from(lines.count());
        }
    }
    let row = |(agent, (files, read)): (&str, _)| AgentRow {
        agent: agent.into(),
        files,
        counts: LineCounts::new(counted, read),
    };
    agents.into_iter().map(row).collect()
}

/// Keeps the rows that have unread lines, and puts those with the most first.
pub fn most_unread_first<Row>(mut rows: Vec<Row>, unread_lines: impl Fn(&Row) -> u64) -> Vec<Row> {
    rows.retain(|row| unread_lines(row) > 0);
    rows.sort_by_key(|row| Reverse(unread_lines(row)));
    rows
}
