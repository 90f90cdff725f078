//! `coverage.json`: every figure, and for every line the calls that showed it.
//!
//! It can run to gigabytes, so a file's part is made only as it is written. Fields stand in
//! alphabetical order, which the format promises.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::GitState;
use crate::coverage::{
    Coverage, Event, EventKind, FileCoverage, Finding, LeftOut, Mark, Origin, Stretch, Totals, percent,
};
use crate::model::text::brief;
use crate::model::{
    AccessKind, Confidence, LineRange, LineSet, RelPath, SCHEMA_VERSION, SessionId, Timestamp,
};

const SHORT_COMMAND: usize = 180;
const ATTRIBUTED_COMMAND: usize = 240;
const UNKNOWN_COMMAND: usize = 300;
const MAX_COMMANDS: usize = 12;
const MAX_ATTRIBUTIONS: usize = 24;
const MAX_TASK_PATHS: usize = 12;
/// Begins each row of a line's report, which lies four levels deep.
const LINE_INDENT: &str = "\n        ";

#[derive(Serialize, JsonSchema)]
pub struct CoverageReport<'a> {
    #[schemars(with = "BTreeMap<String, FileReport>")]
    files: Files<'a>,
    git: &'a GitState,
    left_out: &'a [LeftOut],
    schema_version: u32,
    sessions: Vec<SessionReport<'a>>,
    summary: Totals,
    tool: &'static str,
    unknown_events: Vec<UnknownEvent<'a>>,
}

pub fn write(out: &mut impl Write, coverage: &Coverage, git: &GitState) -> Result<()> {
    let unknown =
        coverage.log.events.iter().filter_map(|event| UnknownEvent::of(event, coverage.log.origin(event)));
    let report = CoverageReport {
        files: Files(coverage),
        git,
        left_out: &coverage.left_out,
        schema_version: SCHEMA_VERSION,
        sessions: sessions(coverage),
        summary: coverage.totals(),
        tool: "agentcov",
        unknown_events: unknown.collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    Ok(writeln!(out)?)
}

struct Files<'a>(&'a Coverage);

impl Serialize for Files<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.files.iter().map(|file| (&file.path, FileReport::of(self.0, file))))
    }
}

#[derive(Serialize, JsonSchema)]
struct FileReport<'a> {
    /// The lines that count: all of them, unless only those of a diff were asked for.
    line_count: u64,
    /// Those that were read or that a search showed, by number.
    #[schemars(with = "BTreeMap<String, LineReport>")]
    lines: Lines<'a>,
    path: &'a RelPath,
    read_lines: u64,
    read_percent: f64,
    read_ranges: Vec<RangeReport<'a>>,
    search_context_lines: u64,
    search_hit_lines: u64,
    search_seen_lines: u64,
    /// One line each.
    search_seen_ranges: Vec<RangeReport<'a>>,
    unread_ranges: Vec<Range>,
    written_lines: u64,
    written_ranges: Vec<Range>,
}

impl<'a> FileReport<'a> {
    fn of(coverage: &'a Coverage, file: &'a FileCoverage) -> Self {
        let (mut read_ranges, mut search_seen_ranges) = (Vec::new(), Vec::new());
        for mark in &file.marks {
            let report = |range| RangeReport::of(coverage, mark, range);
            let lines = &mark.span.lines;
            match mark.span.kind.into() {
                EventKind::Read => read_ranges.extend(lines.ranges().iter().copied().map(report)),
                EventKind::Search => search_seen_ranges
                    .extend(lines.lines().map(|line| report(LineRange { start: line, end: line }))),
                EventKind::Write | EventKind::Unknown => {}
            }
        }
        let totals = file.totals();
        Self {
            line_count: totals.counted,
            lines: Lines(coverage, file),
            path: &file.path,
            read_lines: totals.read,
            read_percent: percent(totals.read, totals.counted),
            read_ranges,
            search_context_lines: totals.search_context,
            search_hit_lines: totals.search_hit,
            search_seen_lines: totals.search_seen,
            search_seen_ranges,
            unread_ranges: ranges(&file.unread()),
            written_lines: totals.written,
            written_ranges: ranges(&file.lines(&[AccessKind::Written])),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Range {
    end: u32,
    start: u32,
}

fn ranges(lines: &LineSet) -> Vec<Range> {
    lines.ranges().iter().map(|&LineRange { start, end }| Range { end, start }).collect()
}

#[derive(Serialize, JsonSchema)]
struct RangeReport<'a> {
    attribution: Attribution<'a>,
    command: Option<Cow<'a, str>>,
    confidence: Confidence,
    end: u32,
    event_id: &'a str,
    /// `hit` or `context`.
    #[serde(skip_serializing_if = "Option::is_none")]
    search_role: Option<&'static str>,
    start: u32,
    timestamp: Timestamp,
    weight: f64,
}

impl<'a> RangeReport<'a> {
    fn of(coverage: &'a Coverage, mark: &Mark, LineRange { start, end }: LineRange) -> Self {
        let (event, origin) = coverage.event(mark);
        Self {
            attribution: Attribution::of(coverage, mark),
            command: command(origin, SHORT_COMMAND),
            confidence: mark.span.confidence,
            end,
            event_id: &event.id,
            search_role: match mark.span.kind {
                AccessKind::SearchHit => Some("hit"),
                AccessKind::SearchContext => Some("context"),
                AccessKind::Read | AccessKind::Written => None,
            },
            start,
            timestamp: origin.at,
            weight: mark.span.weight,
        }
    }
}

struct Lines<'a>(&'a Coverage, &'a FileCoverage);

impl Serialize for Lines<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for mut stretch in self.1.stretches() {
            stretch.marks.retain(|mark| mark.span.kind != AccessKind::Written);
            if stretch.marks.is_empty() {
                continue;
            }
            // The lines of a stretch have one report, which is put into words once.
            let text =
                serde_json::to_string_pretty(&LineReport::of(self.0, &stretch)).map_err(S::Error::custom)?;
            let report = RawValue::from_string(text.replace('\n', LINE_INDENT)).map_err(S::Error::custom)?;
            (stretch.lines.start..=stretch.lines.end)
                .try_for_each(|line| map.serialize_entry(&line, &report))?;
        }
        map.end()
    }
}

#[derive(Serialize, JsonSchema)]
struct LineReport<'a> {
    /// The sum of the weights of its reads.
    attention_score: f64,
    attributions: Vec<Attribution<'a>>,
    commands: Vec<Cow<'a, str>>,
    /// That of its surest read or, if it has none, search.
    confidence: Confidence,
    events: Vec<&'a str>,
    first_read_at: Option<Timestamp>,
    last_read_at: Option<Timestamp>,
    read_count: usize,
    search_context_count: usize,
    search_hit_count: usize,
    search_seen_count: usize,
    /// How many events read it.
    unique_read_count: usize,
}

impl<'a> LineReport<'a> {
    fn of(coverage: &'a Coverage, stretch: &Stretch<'_>) -> Self {
        let reads = || stretch.marks.iter().filter(|mark| mark.span.kind == AccessKind::Read);
        let mut by_event = stretch.marks.clone();
        by_event.dedup_by_key(|mark| mark.event);
        let mut commands = Vec::new();
        for command in by_event.iter().filter_map(|mark| command(coverage.event(mark).1, SHORT_COMMAND)) {
            if !commands.contains(&command) {
                commands.push(command);
            }
            if commands.len() == MAX_COMMANDS {
                break;
            }
        }
        let first = || by_event.iter().take(MAX_ATTRIBUTIONS);
        let surest =
            stretch.marks.iter().map(|mark| (mark.span.kind == AccessKind::Read, mark.span.confidence)).max();
        let [hits, context] =
            [AccessKind::SearchHit, AccessKind::SearchContext].map(|kind| stretch.count(kind));
        Self {
            attention_score: (reads().fold(0.0, |sum, mark| sum + mark.span.weight) * 1e4).round() / 1e4,
            attributions: first().map(|mark| Attribution::of(coverage, mark)).collect(),
            commands,
            confidence: surest.map_or(Confidence::Unknown, |(_, confidence)| confidence),
            events: first().map(|mark| coverage.event(mark).0.id.as_str()).collect(),
            first_read_at: reads().next().map(|mark| coverage.event(mark).1.at),
            last_read_at: reads().next_back().map(|mark| coverage.event(mark).1.at),
            read_count: reads().count(),
            search_context_count: context,
            search_hit_count: hits,
            search_seen_count: hits + context,
            unique_read_count: by_event.iter().filter(|mark| mark.span.kind == AccessKind::Read).count(),
        }
    }
}

/// The call that showed a line. What is not known of it is left out.
#[derive(Serialize, JsonSchema)]
struct Attribution<'a> {
    agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Cow<'a, str>>,
    confidence: Confidence,
    event_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a SessionId>,
    source: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subagent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_path: Option<&'a [String]>,
    timestamp: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_use_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: Option<&'a str>,
}

impl<'a> Attribution<'a> {
    fn of(coverage: &'a Coverage, mark: &Mark) -> Self {
        let (event, origin) = coverage.event(mark);
        Self {
            agent: &origin.agent,
            command: command(origin, ATTRIBUTED_COMMAND),
            confidence: mark.span.confidence,
            event_id: &event.id,
            session_id: origin.session.as_ref(),
            source: &origin.source,
            step: origin.step,
            subagent: origin.subagent.as_deref(),
            task_path: Some(&*origin.task_path).filter(|path| !path.is_empty()),
            timestamp: origin.at,
            tool_name: origin.tool.as_deref(),
            tool_use_id: origin.tool_use_id.as_deref(),
            turn_id: origin.turn.as_deref(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct UnknownEvent<'a> {
    agent: &'a str,
    command: Option<Cow<'a, str>>,
    confidence: Confidence,
    event_id: &'a str,
    file: Option<&'a RelPath>,
    reason: &'a str,
    session_id: Option<&'a SessionId>,
    source: &'a str,
    task_path: &'a [String],
    timestamp: Timestamp,
    tool_name: Option<&'a str>,
    tool_use_id: Option<&'a str>,
    turn_id: Option<&'a str>,
}

impl<'a> UnknownEvent<'a> {
    fn of(event: &'a Event, origin: &'a Origin) -> Option<Self> {
        let Finding::Unknown { reason } = &event.finding else { return None };
        Some(Self {
            agent: &origin.agent,
            command: command(origin, UNKNOWN_COMMAND),
            confidence: Confidence::Unknown,
            event_id: &event.id,
            file: event.path.as_ref(),
            reason,
            session_id: origin.session.as_ref(),
            source: &origin.source,
            task_path: &origin.task_path,
            timestamp: origin.at,
            tool_name: origin.tool.as_deref(),
            tool_use_id: origin.tool_use_id.as_deref(),
            turn_id: origin.turn.as_deref(),
        })
    }
}

#[derive(Default, Serialize, JsonSchema)]
struct SessionReport<'a> {
    agent: &'a str,
    events: usize,
    first_seen_at: Timestamp,
    last_seen_at: Timestamp,
    read_events: usize,
    search_seen_events: usize,
    session_id: Option<&'a SessionId>,
    sources: std::collections::BTreeSet<&'a str>,
    task_paths: Vec<&'a [String]>,
    unknown_events: usize,
}

fn sessions(coverage: &Coverage) -> Vec<SessionReport<'_>> {
    let (mut sessions, mut listed) = (BTreeMap::new(), FxHashSet::default());
    for event in coverage.log.events.iter().filter(|event| event.kind() != EventKind::Write) {
        let origin = coverage.log.origin(event);
        let key = (origin.session.as_ref(), origin.agent.as_str());
        let session = sessions.entry(key).or_insert_with(|| SessionReport {
            session_id: key.0,
            agent: key.1,
            first_seen_at: origin.at,
            ..SessionReport::default()
        });
        session.last_seen_at = origin.at;
        session.events += 1;
        session.read_events += usize::from(event.kind() == EventKind::Read);
        session.search_seen_events += usize::from(event.kind() == EventKind::Search);
        session.unknown_events += usize::from(event.kind() == EventKind::Unknown);
        session.sources.insert(&origin.source);
        let has_room = session.task_paths.len() < MAX_TASK_PATHS;
        if has_room && !origin.task_path.is_empty() && listed.insert((key, &origin.task_path)) {
            session.task_paths.push(&origin.task_path);
        }
    }
    sessions.into_values().collect()
}

fn command(origin: &Origin, most: usize) -> Option<Cow<'_, str>> {
    origin.command.as_deref().map(|command| brief(command, most)).filter(|command| !command.is_empty())
}
