//! A candidate is a run of rows that matches consecutive lines of one claimed file. This file has the
//! facts about one that both the search for runs and the rules that accept them use.

use std::ops::Range;

use super::output::Row;
use super::target::ClaimedFile;
use crate::model::path;

/// How many rows above a run are looked at for a heading that names its file.
const HEADING_ROWS: usize = 3;

/// What part of a row is compared with a line.
#[derive(Clone, Copy, PartialEq)]
pub enum MatchBy {
    /// A row's number and what follows it.
    Number,
    /// A row's whole text.
    Text,
    /// What follows a row's number, which is not to be trusted.
    Body,
    /// The whole text of each row alone, since neighbouring hits need not be neighbouring lines.
    Line,
}

/// Why a run starts or ends where it does.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Edge {
    /// Nothing explains it.
    Open,
    /// The output ends or was cut there.
    Cut,
    /// The call asked for the lines to start or end there.
    Asked,
}

#[derive(Clone)]
pub struct Candidate {
    pub rows: Range<usize>,
    pub target: usize,
    pub first: u32,
    pub start: Edge,
    pub end: Edge,
    /// The claim prints every line of its window.
    pub whole: bool,
}

impl Candidate {
    pub fn is_asked(&self) -> bool {
        self.start == Edge::Asked && self.end == Edge::Asked
    }

    pub fn is_closed(&self) -> bool {
        self.start != Edge::Open && self.end != Edge::Open
    }

    pub fn lines(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        self.rows.clone().zip(self.first..)
    }

    pub fn keep(&mut self, rows: Range<usize>) {
        let start = self.rows.start.max(rows.start);
        self.first += (start - self.rows.start) as u32;
        self.rows = start..self.rows.end.min(rows.end).max(start);
    }
}

/// The rows and the files that are being compared.
pub struct Matcher<'a> {
    pub rows: &'a [Row<'a>],
    pub targets: &'a [ClaimedFile<'a>],
    pub by: MatchBy,
}

impl<'a> Matcher<'a> {
    pub fn text(&self, at: usize) -> &'a str {
        if matches!(self.by, MatchBy::Text | MatchBy::Line) { self.rows[at].text } else { self.rows[at].body }
    }

    /// Whether only blank rows lie between the run and a place where the output was truncated.
    pub fn touches_truncation(&self, candidate: &Candidate) -> bool {
        let Range { start, end } = candidate.rows;
        let before = self.rows[..start].iter().rev().find(|row| !row.is_blank());
        let after = self.rows[end..].iter().find(|row| !row.is_blank());
        before.into_iter().chain(after).any(|row| row.near_truncation)
    }

    /// How fully the row above the run names its file, as in `==> lib/a.py <==`.
    pub fn heading(&self, candidate: &Candidate) -> usize {
        let target = &self.targets[candidate.target];
        let (file, cwd) = (target.source.path.as_str(), target.claim().cwd.as_deref().unwrap_or("/"));
        let above = self.rows[..candidate.rows.start]
            .iter()
            .rev()
            .take(HEADING_ROWS)
            .find(|row| row.text.contains(char::is_alphanumeric));
        let names_it =
            |name: &str| path::join(cwd, name).strip_suffix(file).is_some_and(|rest| rest.ends_with('/'));
        let named = above.is_some_and(|row| {
            row.text.contains(target.source.path.name()) && tokens(row.text).any(names_it)
        });
        if named { file.len() } else { 0 }
    }

    /// False when the run is a search's, and its pattern picks none of the lines.
    pub fn is_picked(&self, candidate: &Candidate) -> bool {
        let target = &self.targets[candidate.target];
        let picks = |text: &str| target.request.picks(text) != Some(false);
        candidate.lines().any(|(at, _)| picks(self.text(at)) || picks(self.rows[at].text))
    }

    pub fn is_indented_alike(&self, candidate: &Candidate) -> bool {
        let source = &self.targets[candidate.target].source;
        let alike =
            |(at, line)| self.text(at).as_bytes().trim_ascii_end() == source.line(line).trim_ascii_end();
        // The first row of the output may have lost its indentation.
        matches!(self.by, MatchBy::Number | MatchBy::Body)
            || candidate.lines().filter(|&(at, _)| at > 0).all(alike)
    }
}

/// The words of a heading that could be a path.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "=<>:'\"`*#,".contains(c))
        .map(|token| token.trim_matches('-'))
        .filter(|token| !token.is_empty())
}
