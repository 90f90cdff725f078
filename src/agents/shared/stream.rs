//! Reading a session's JSON Lines files from where the last reading stopped, merged by time.
//!
//! A call and its result are separate records, and the cursor may hold nothing of either. So for
//! each file it keeps the last place at which no call was waiting; the next reading parses again
//! from there, and yields only what lies past the place that was reached.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::Hasher;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::jsonl::{self, Lines, MAX_RECORD_BYTES};
use crate::agents::ParsedBatch;
use crate::model::{Action, Activity, Before, Call, Change, Event, Timestamp, Tokens};

/// A reading stops, with `more`, once it holds about this much.
const READING_BYTES: usize = if cfg!(test) { 1 << 20 } else { 64 << 20 };

/// Turns the records of one file into activity.
pub trait Parser {
    /// What later records need to know of earlier ones. It is stored in the cursor and cloned
    /// often, so it is small and holds no prompt, tool input or output.
    type Context: Clone + Serialize + DeserializeOwned;

    fn context(&mut self) -> &mut Self::Context;

    /// An error counts the record as skipped.
    fn record(&mut self, text: &str, out: &mut Sink) -> serde_json::Result<()>;

    /// Whether it holds something outside its context that a later record will complete.
    fn is_waiting(&self) -> bool;

    /// Counts the calls and results that it still holds at the end of the file.
    fn count_waiting(&self, _out: &mut Sink) {}
}

/// Receives what a record says.
#[derive(Default)]
pub struct Sink {
    /// The time and thread given to activity. The parser sets them; both last until it does again.
    pub at: Timestamp,
    pub thread: Option<String>,
    /// The model given to usage.
    model: Option<String>,
    /// Where the record begins in its file: a stable name for a record that has no other.
    pub offset: u64,
    activity: Vec<Activity>,
    skipped: Vec<String>,
    with_invalid_text: u64,
}

impl Sink {
    /// Takes an RFC 3339 time; a record without one happened when the record before it did.
    pub fn set_time(&mut self, text: &str) {
        self.at = Timestamp::parse(text).unwrap_or(self.at);
    }

    pub fn prompt(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.push(self.at, Event::Prompt(text.to_owned()));
        }
    }

    /// A call that begins now.
    pub fn begin(&self, id: impl Into<String>, tool: &str, cwd: &str, action: Action) -> Call {
        let (id, tool, cwd) = (Some(id.into()), tool.to_owned(), cwd.to_owned());
        Call { id, tool, cwd, started: self.at, action, ..Call::default() }
    }

    pub fn call(&mut self, call: Call) {
        self.push(self.at, Event::Call(call));
    }

    pub fn usage(&mut self, request: String, tokens: Tokens) {
        if tokens != Tokens::default() {
            self.push(self.at, Event::Usage { request, tokens, model: self.model.clone() });
        }
    }

    /// Names the model of the usage that follows. An empty name is an unknown one.
    pub fn set_model(&mut self, name: &str) {
        if self.model.as_deref() != Some(name) {
            self.model = (!name.is_empty()).then(|| name.to_owned());
        }
    }

    pub fn job_ended(&mut self, job: &str) {
        self.push(self.at, Event::JobEnded(job.to_owned()));
    }

    pub fn push(&mut self, at: Timestamp, event: Event) {
        self.activity.push(Activity { at, thread: self.thread.clone(), event });
    }

    /// Counts a record, or a part of one, that could not be used.
    pub fn skip(&mut self, reason: &str) {
        self.skipped.push(reason.to_owned());
    }

    /// Moves what it has received into `reading`.
    pub fn hand_over(&mut self, reading: &mut ParsedBatch) {
        reading.activity.append(&mut self.activity);
        reading.with_invalid_text += std::mem::take(&mut self.with_invalid_text);
        for reason in self.skipped.drain(..) {
            *reading.skipped.entry(reason).or_default() += 1;
        }
    }

    pub fn unknown_type(&mut self, name: &str) {
        self.skipped.push(format!("unknown record type {:?}", name.chars().take(40).collect::<String>()));
    }
}

/// How far one file has been read.
#[derive(Clone, Serialize, Deserialize)]
struct Mark<C> {
    /// The last offset at which nothing was waiting, with the context and time there.
    resume: u64,
    context: C,
    time: i64,
    reached: u64,
    /// Of the bytes just before `reached`, to notice a file that shrank or was replaced.
    fingerprint: u64,
}

/// Reads the files of one session, each with its parser. The first is the session's own and must
/// be readable. Files must differ in name, by which the cursor knows them wherever they move.
pub fn read<P: Parser>(files: Vec<(PathBuf, P)>, cursor: Option<&str>) -> Result<ParsedBatch> {
    let mut marks: BTreeMap<String, Mark<P::Context>> =
        cursor.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut reading = ParsedBatch::default();
    let mut streams = Vec::new();
    for (index, (path, parser)) in files.into_iter().enumerate() {
        match Stream::open(&path, parser, marks.get(&name_of(&path)).cloned()) {
            Ok(stream) => streams.push(stream),
            Err(error) if index == 0 => {
                return Err(error).with_context(|| format!("cannot read {}", path.display()));
            }
            Err(_) => *reading.skipped.entry("unreadable subagent file".into()).or_default() += 1,
        }
        reading.files.push(path);
    }
    let mut held = 0;
    while let Some(stream) =
        streams.iter_mut().filter(|stream| !stream.done).min_by_key(|stream| stream.next_time())
    {
        if held > READING_BYTES {
            reading.more = true;
            break;
        }
        held += stream.sink.activity.iter().map(weight).sum::<usize>();
        stream.hand_over(&mut reading).with_context(|| format!("cannot read {}", stream.path.display()))?;
    }
    for Stream { path, settled, .. } in streams {
        let fingerprint = fingerprint(&path, settled.reached).unwrap_or_default();
        marks.insert(name_of(&path), Mark { fingerprint, ..settled });
    }
    reading.cursor = serde_json::to_string(&marks)?;
    Ok(reading)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".zst").to_owned()
}

fn fingerprint(path: &Path, end: u64) -> io::Result<u64> {
    let (length, mut bytes) = (end.min(1024), Vec::new());
    jsonl::open_at(path, end - length)?.take(length).read_to_end(&mut bytes)?;
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(&bytes);
    Ok(hasher.finish())
}

/// About how many bytes an activity holds.
fn weight(activity: &Activity) -> usize {
    let text = match &activity.event {
        Event::Prompt(text) => text.len(),
        Event::Usage { .. } | Event::JobEnded(_) => 0,
        Event::Call(call) => {
            let input = match &call.action {
                Action::Shell { command } => command.len(),
                Action::Edit(edits) => edits.iter().fold(0, |sum, edit| {
                    let before = if let Before::Text(text) = &edit.before { text.len() } else { 0 };
                    sum + before + if let Change::Write(text) = &edit.change { text.len() } else { 2048 }
                }),
                _ => 0,
            };
            input + call.output.text().map_or(0, str::len)
        }
    };
    size_of::<Activity>() + text
}

/// One file, read one yielding record ahead so that files can be merged.
struct Stream<P: Parser> {
    path: PathBuf,
    parser: P,
    lines: Lines,
    sink: Sink,
    /// Past the record whose activity is in `sink`.
    mark: Mark<P::Context>,
    /// Past the last record whose activity was handed over.
    settled: Mark<P::Context>,
    done: bool,
}

impl<P: Parser> Stream<P> {
    fn open(path: &Path, mut parser: P, mark: Option<Mark<P::Context>>) -> io::Result<Self> {
        let mark =
            mark.filter(|mark| fingerprint(path, mark.reached).is_ok_and(|now| now == mark.fingerprint));
        let mark = mark.unwrap_or_else(|| Mark {
            resume: 0,
            context: parser.context().clone(),
            time: 0,
            reached: 0,
            fingerprint: 0,
        });
        *parser.context() = mark.context.clone();
        let mut stream = Self {
            path: path.to_owned(),
            parser,
            lines: Lines::open(path, mark.resume)?,
            sink: Sink { at: Timestamp(mark.time), ..Sink::default() },
            settled: mark.clone(),
            mark,
            done: false,
        };
        stream.fill()?;
        Ok(stream)
    }

    fn next_time(&self) -> Option<Timestamp> {
        self.sink.activity.first().map(|activity| activity.at)
    }

    fn hand_over(&mut self, reading: &mut ParsedBatch) -> io::Result<()> {
        self.done = self.sink.activity.is_empty();
        self.settled.clone_from(&self.mark);
        self.sink.hand_over(reading);
        if !self.done {
            return self.fill();
        }
        self.parser.count_waiting(&mut self.sink);
        self.sink.hand_over(reading);
        Ok(())
    }

    /// Parses records until one yields activity, or to the end.
    fn fill(&mut self) -> io::Result<()> {
        while self.sink.activity.is_empty() {
            self.sink.offset = self.lines.offset;
            let Some(line) = self.lines.next_line()? else { break };
            let text = line.bytes.map(jsonl::lossy_json);
            let whole =
                |text: &Cow<'_, str>| text.is_empty() || serde_json::from_str::<IgnoredAny>(text).is_ok();
            if !line.terminated && !text.as_ref().is_some_and(whole) {
                self.sink.skip(ParsedBatch::UNFINISHED);
                break;
            }
            match text {
                None => self.sink.skipped.push(format!("record over {} MiB", MAX_RECORD_BYTES >> 20)),
                Some(text) if text.is_empty() => {}
                Some(text) => match self.parser.record(&text, &mut self.sink) {
                    Ok(()) => self.sink.with_invalid_text += u64::from(matches!(text, Cow::Owned(_))),
                    Err(error) if error.is_data() => {
                        self.sink.skipped.push("record of an unknown shape".into())
                    }
                    Err(_) => self.sink.skipped.push("line that is not JSON".into()),
                },
            }
            if self.sink.offset < self.mark.reached {
                self.sink = Sink { at: self.sink.at, thread: self.sink.thread.take(), ..Sink::default() };
            } else {
                self.mark.reached = self.lines.offset;
            }
            if !self.parser.is_waiting() {
                (self.mark.resume, self.mark.time) = (self.lines.offset, self.sink.at.0);
                self.mark.context.clone_from(self.parser.context());
            }
        }
        Ok(())
    }
}
