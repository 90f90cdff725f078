//! `coverage.json`: every figure, and for every line the calls that showed it.
//!
//! It can run to gigabytes, so a file's part is made only as it is written. Fields stand in
//! alphabetical order, which the format promises.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use anyhow::Result;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::GitState;
use crate::coverage::{
    Coverage, Event, EventCall, EventDetail, EventKind, FileCoverage, LeftOut, Mark, Stretch, Totals, percent,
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

/// The automatic report is rewritten after every turn, so it must not grow with every read of every line.
const MAX_BOUNDED_BYTES: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Complete,
    /// Complete up to 20 MB. A larger report leaves out the calls of each line, and is not indented.
    Bounded,
}

#[derive(Serialize, JsonSchema)]
pub struct CoverageReport<'a> {
    #[schemars(with = "BTreeMap<String, FileReport>")]
    files: Files<'a>,
    git: &'a GitState,
    left_out: &'a [LeftOut],
    /// True when `attributions`, `commands` and `events` are left out of each line, and `search_seen_ranges`
    /// out of each file, for size. `agentcov report --format json` always has them.
    line_calls_omitted: bool,
    schema_version: u32,
    sessions: Vec<SessionReport<'a>>,
    summary: Totals,
    tool: &'static str,
    unknown_events: Vec<UnknownEvent<'a>>,
}

pub fn write(out: &mut impl Write, coverage: &Coverage, git: &GitState, detail: Detail) -> Result<()> {
    let complete = CoverageReport::of(coverage, git, true);
    if detail == Detail::Complete {
        serde_json::to_writer_pretty(&mut *out, &complete)?;
    } else {
        let mut buffer = vec![0; MAX_BOUNDED_BYTES];
        let mut cursor = Cursor::new(&mut buffer[..]);
        match serde_json::to_writer_pretty(&mut cursor, &complete) {
            Ok(()) => out.write_all(&cursor.get_ref()[..cursor.position() as usize])?,
            Err(error) if error.is_io() => {
                serde_json::to_writer(&mut *out, &CoverageReport::of(coverage, git, false))?
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(writeln!(out)?)
}

impl<'a> CoverageReport<'a> {
    fn of(coverage: &'a Coverage, git: &'a GitState, with_calls: bool) -> Self {
        let unknown = coverage
            .log
            .events
            .iter()
            .filter_map(|event| UnknownEvent::of(event, coverage.log.origin(event)));
        Self {
            files: Files { coverage, with_calls },
            git,
            left_out: &coverage.left_out,
            line_calls_omitted: !with_calls,
            schema_version: SCHEMA_VERSION,
            sessions: sessions(coverage),
            summary: coverage.totals(),
            tool: "agentcov",
            unknown_events: unknown.collect(),
        }
    }
}

struct Files<'a> {
    coverage: &'a Coverage,
    with_calls: bool,
}

impl Serialize for Files<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let report = |file| FileReport::of(self.coverage, file, self.with_calls);
        serializer.collect_map(self.coverage.files.iter().map(|file| (&file.path, report(file))))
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
    #[serde(skip_serializing_if = "Option::is_none")]
    search_seen_ranges: Option<Vec<RangeReport<'a>>>,
    unread_ranges: Vec<Range>,
    written_lines: u64,
    written_ranges: Vec<Range>,
}

impl<'a> FileReport<'a> {
    fn of(coverage: &'a Coverage, file: &'a FileCoverage, with_calls: bool) -> Self {
        let (mut read_ranges, mut search_seen_ranges) = (Vec::new(), Vec::new());
        for mark in &file.marks {
            let report = |range| RangeReport::of(coverage, mark, range);
            let lines = &mark.span.lines;
            match mark.span.kind.into() {
                EventKind::Read => read_ranges.extend(lines.ranges().iter().copied().map(report)),
                EventKind::Search if with_calls => search_seen_ranges
                    .extend(lines.lines().map(|line| report(LineRange { start: line, end: line }))),
                EventKind::Search | EventKind::Write | EventKind::Unknown => {}
            }
        }
        let totals = file.totals();
        Self {
            line_count: totals.counted,
            lines: Lines { coverage, file, with_calls },
            path: &file.path,
            read_lines: totals.read,
            read_percent: percent(totals.read, totals.counted),
            read_ranges,
            search_context_lines: totals.search_context,
            search_hit_lines: totals.search_hit,
            search_seen_lines: totals.search_seen,
            search_seen_ranges: with_calls.then_some(search_seen_ranges),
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

struct Lines<'a> {
    coverage: &'a Coverage,
    file: &'a FileCoverage,
    with_calls: bool,
}

impl Serialize for Lines<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for mut stretch in self.file.stretches() {
            stretch.marks.retain(|mark| mark.span.kind != AccessKind::Written);
            if stretch.marks.is_empty() {
                continue;
            }
            // The lines of a stretch share one report, which is serialised once.
            let report = LineReport::of(self.coverage, &stretch);
            let text = if self.with_calls {
                serde_json::to_string_pretty(&report).map(|text| text.replace('\n', LINE_INDENT))
            } else {
                serde_json::to_string(&LineReport {
                    attributions: None,
                    commands: None,
                    events: None,
                    ..report
                })
            };
            let report = text.and_then(RawValue::from_string).map_err(S::Error::custom)?;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    attributions: Option<Vec<Attribution<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commands: Option<Vec<Cow<'a, str>>>,
    /// That of its surest read or, if it has none, search.
    confidence: Confidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<&'a str>>,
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
            attributions: Some(first().map(|mark| Attribution::of(coverage, mark)).collect()),
            commands: Some(commands),
            confidence: surest.map_or(Confidence::Unknown, |(_, confidence)| confidence),
            events: Some(first().map(|mark| coverage.event(mark).0.id.as_str()).collect()),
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
    fn of(event: &'a Event, origin: &'a EventCall) -> Option<Self> {
        let EventDetail::Unknown { reason } = &event.detail else { return None };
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

fn command(origin: &EventCall, most: usize) -> Option<Cow<'_, str>> {
    origin.command.as_deref().map(|command| brief(command, most)).filter(|command| !command.is_empty())
}
