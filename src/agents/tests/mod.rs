//! Each agent's formats, from small transcripts written here.

mod accounting;
mod aider;
mod antigravity;
mod claude;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod damage;
mod gemini;
mod hooks;
mod opencode;
mod openhands;
mod pi;
mod trajectory;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{AGENTS, Catalog, ParsedBatch, Transcript, Wanted, named};
use crate::model::{Action, Call, Event, FileEdit, HookKind};

/// A home folder to put transcripts in.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn time(second: u32) -> String {
    format!("2026-03-01T10:{:02}:{:02}.000Z", second / 60, second % 60)
}

/// The file's session, which exactly one agent must claim.
fn identify(path: &Path) -> Transcript {
    let mut found: Vec<Transcript> = AGENTS.iter().flat_map(|agent| agent.identify(path).unwrap()).collect();
    assert_eq!(found.len(), 1, "{found:?}");
    found.remove(0)
}

fn read_on(transcript: &Transcript, cursor: Option<&str>) -> ParsedBatch {
    named(transcript.agent).unwrap().read(transcript, cursor).unwrap()
}

fn read(path: &Path) -> ParsedBatch {
    read_on(&identify(path), None)
}

/// Reads records whole, after checking that reading them as they are written, cut in the middle
/// and at the end of each, gives the same, and that no cursor holds their text.
fn read_records(records: &[Value]) -> ParsedBatch {
    let (home, text) = (Home::new(), lines(records));
    let path = home.write("session.jsonl", &text);
    let (transcript, whole) = (identify(&path), read(&path));
    let (mut activity, mut cursor) = (Vec::new(), None::<String>);
    for end in text.match_indices('\n').flat_map(|(end, _)| [end - 3, end, end + 1]) {
        fs::write(&path, &text.as_bytes()[..end]).unwrap();
        let reading = read_on(&transcript, cursor.as_deref());
        assert!(!reading.cursor.contains(".py"), "{}", reading.cursor);
        activity.extend(reading.activity);
        cursor = Some(reading.cursor);
    }
    assert_eq!(activity, whole.activity);
    whole
}

fn calls(reading: &ParsedBatch) -> Vec<&Call> {
    let calls = reading.activity.iter().filter_map(|activity| match &activity.event {
        Event::Call(call) => Some(call),
        _ => None,
    });
    calls.collect()
}

/// Each prompt and call on a line: its thread, id, action, and what the model saw.
fn story(reading: &ParsedBatch) -> Vec<String> {
    let told = reading.activity.iter().filter_map(|activity| {
        let text = match &activity.event {
            Event::Usage { .. } => return None,
            Event::JobEnded(job) => format!("end of {job}"),
            Event::Prompt(text) => format!("> {text}"),
            Event::Call(call) => describe(call),
        };
        Some(activity.thread.as_ref().map_or_else(|| text.clone(), |thread| format!("[{thread}] {text}")))
    });
    told.collect()
}

fn describe(call: &Call) -> String {
    let action = match &call.action {
        Action::Read { paths, .. } => format!("read {}", paths.join(" ")),
        Action::Search { pattern, .. } => format!("search {pattern}"),
        Action::Shell { command } => format!("$ {command}"),
        Action::Edit(edits) => edits.iter().fold("edit".to_owned(), |text, edit| text + " " + &edit.path),
        Action::Inert => "inert".to_owned(),
        Action::Opaque => "opaque".to_owned(),
    };
    let (id, failed) = (call.id.as_deref().unwrap_or("-"), if call.failed { " (failed)" } else { "" });
    format!("{id}: {action}{failed} => {}", call.output.text().unwrap_or("?"))
}

fn first_edit(call: &Call) -> &FileEdit {
    let Action::Edit(edits) = &call.action else { panic!("{call:?}") };
    &edits[0]
}

/// The call's one edit, applied to `content`.
fn applied(call: &Call, content: &str) -> String {
    String::from_utf8(first_edit(call).change.apply(content.as_bytes()).unwrap()).unwrap()
}

/// Input, output and cached tokens as ingest counts them: each request once, at its largest.
fn all_tokens<'a>(readings: impl IntoIterator<Item = &'a ParsedBatch>) -> [u64; 3] {
    let mut requests = BTreeMap::new();
    for activity in readings.into_iter().flat_map(|reading| &reading.activity) {
        if let Event::Usage { request, tokens, .. } = &activity.event {
            let most = requests.entry(request).or_insert([0; 3]);
            *most = [tokens.input.max(most[0]), tokens.output.max(most[1]), tokens.cached.max(most[2])];
        }
    }
    [0, 1, 2].map(|kind| requests.values().map(|counts| counts[kind]).sum())
}

/// The model and the output tokens of each usage record.
fn models(reading: &ParsedBatch) -> Vec<(&str, u64)> {
    let usage = reading.activity.iter().filter_map(|activity| match &activity.event {
        Event::Usage { model, tokens, .. } => Some((model.as_deref().unwrap_or("?"), tokens.output)),
        _ => None,
    });
    usage.collect()
}

fn tokens(reading: &ParsedBatch) -> [u64; 3] {
    all_tokens([reading])
}

fn output_tokens<'a>(readings: impl IntoIterator<Item = &'a ParsedBatch>) -> u64 {
    all_tokens(readings)[1]
}

fn discovered(agent: &str, home: &Home, wanted: Wanted<'_>) -> Vec<Transcript> {
    named(agent).unwrap().discover(home.path(), wanted, &Catalog::default())
}

fn hooked(agent: &str, payload: Value) -> Call {
    match named(agent).unwrap().hook_event(&payload).unwrap().kind {
        HookKind::CallStarted(call) | HookKind::CallEnded(call) => call,
        other => panic!("{other:?}"),
    }
}
