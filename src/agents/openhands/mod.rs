//! OpenHands: a folder of event files for each conversation, an exported array of the same events,
//! or a line of a benchmark's `output.jsonl`.

mod events;
mod tools;

use std::ops::ControlFlow::Break;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::agent::sessions_in;
use super::shared::jsonl::{self, Lines};
use super::shared::loose::Loose;
use super::shared::results::between;
use super::shared::stream::Sink;
use super::shared::tools::{items, text};
use super::shared::{clock, document, folders};
use super::{Agent, AgentName, Catalog, Outcome, ParsedBatch, Transcript, Wanted};
use events::Events;

const STATE_FILE: &str = "base_state.json";

pub struct OpenHands;

impl Agent for OpenHands {
    fn name(&self) -> AgentName {
        AgentName::OpenHands
    }

    fn has_loose_times(&self) -> bool {
        true
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let moved = ["OPENHANDS_PERSISTENCE_DIR", "OH_PERSISTENCE_DIR"]
            .map(|name| folders::from_environment(name, home));
        let bases = moved.into_iter().flatten().chain([home.join(".openhands")]);
        let users = |base: &Path| catalog.subfolders(self.name(), &base.join("users"), |_| true);
        let places = bases.flat_map(|base| [users(&base), vec![base]].concat());
        let places = places.flat_map(|base| ["conversations", "sessions"].map(|name| base.join(name)));
        let places = places.chain(folders::from_environment("OPENHANDS_CONVERSATIONS_DIR", home));
        let conversations = places.flat_map(|place| catalog.subfolders(self.name(), &place, |_| true));
        let files = conversations.flat_map(|folder| [folder.join(STATE_FILE), folder.join("events/0.json")]);
        sessions_in(self, catalog, files, wanted)
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        if let Some(folder) = conversation_of(path) {
            return Ok(conversation(folder)?.into_iter().collect());
        }
        let opening = document::opening(path)?;
        if opening.starts_with('[') && document::has_keys(&opening, &["id", "timestamp", "source"]) {
            let events = document::json(path)?;
            let found = items(&events).first().is_some_and(events::is_event);
            return Ok(found.then(|| exported(path, items(&events))).into_iter().collect());
        }
        let is_instance =
            |line: &str| Break(serde_json::from_str::<Instance<'_>>(line).is_ok().then_some(()));
        if document::has_keys(&opening, &["instance_id"]) && jsonl::head(path, 5, is_instance)?.is_some() {
            return instances(path);
        }
        Ok(Vec::new())
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let (path, mut out) = (&transcript.path, Sink::default());
        let mut files = vec![path.clone()];
        if let Some(folder) = conversation_of(path) {
            read_folder(transcript, folder, &mut files, &mut out)?;
        } else if document::opening(path)?.starts_with('[') {
            let mut events = Events::new(transcript);
            items(&document::json(path)?).iter().for_each(|event| events.take(event, &mut out));
            events.pause(&mut out);
        } else {
            let outcome = read_instance(transcript, &mut out)
                .with_context(|| format!("cannot read the instance at byte {}", transcript.offset))?;
            return Ok(ParsedBatch { outcome, ..document::reading(out, files, cursor)? });
        }
        document::reading(out, files, cursor)
    }
}

/// The top-level conversation's folder, given its state or its first event. Other events do not
/// lead to it, so that a walk over the folder opens it once or twice.
fn conversation_of(path: &Path) -> Option<&Path> {
    let (name, beside) = (folders::name(path), folders::parent(path));
    let folder = if name == STATE_FILE {
        beside
    } else if folders::name(beside) == "events" && event_number(name) == Some(0) {
        folders::parent(beside)
    } else {
        return None;
    };
    let mut above = folder.ancestors().step_by(2);
    above.find(|folder| folders::name(folders::parent(folder)) != "subagents")
}

fn event_number(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.trim_start_matches("event-").split('-').next()?.parse().ok()
}

fn event_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = folders::files(&folder.join("events"), 1, |name| event_number(name).is_some());
    files.sort_by_cached_key(|file| event_number(folders::name(file)));
    files
}

fn state_of(folder: &Path) -> Result<Value> {
    let path = folder.join(STATE_FILE);
    if path.exists() { document::json(&path) } else { Ok(Value::Null) }
}

fn conversation(folder: &Path) -> Result<Option<Transcript>> {
    let (state, files) = (state_of(folder)?, event_files(folder));
    let cwd = state["workspace"]["working_dir"].as_str().map(str::to_owned);
    let wanted = if cwd.is_some() { 1 } else { 100 };
    let first: Vec<Value> = files.iter().filter_map(|file| document::json(file).ok()).take(wanted).collect();
    if !first.first().is_some_and(events::is_event) {
        return Ok(None);
    }
    let path = if state.is_null() { files[0].clone() } else { folder.join(STATE_FILE) };
    let id = state["id"].as_str().unwrap_or(folders::name(folder));
    let (started, cwd) =
        (clock::of(&first[0]["timestamp"]).unwrap_or_default(), cwd.or_else(|| events::folder(&first)));
    Ok(Some(Transcript { cwd, started, ..Transcript::new(AgentName::OpenHands, id, &path) }))
}

fn read_folder(
    transcript: &Transcript,
    folder: &Path,
    files: &mut Vec<PathBuf>,
    out: &mut Sink,
) -> Result<()> {
    let mut events = Events::new(transcript);
    for file in event_files(folder) {
        match document::json(&file) {
            Ok(event) => events.take(&event, out),
            Err(_) => out.skip("event file that cannot be read"),
        }
    }
    events.pause(out);
    // A parent's state repeats its subagents' requests, under the same ids.
    let state = state_of(folder)?;
    let metrics = state["stats"]["usage_to_metrics"].as_object().into_iter().flatten();
    metrics.for_each(|(_, metrics)| events.take_metrics(metrics, out));
    files.extend([folder.join("events"), folder.join("subagents")]);
    for child in folders::subfolders(&folder.join("subagents"), |_| true) {
        out.thread = Some(folders::name(&child).to_owned());
        read_folder(transcript, &child, files, out)?;
    }
    Ok(())
}

/// An export has no id, and is usually called `trajectory.json`.
fn exported(path: &Path, events: &[Value]) -> Transcript {
    let first = &events[0]["timestamp"];
    let digits: String = text(first).chars().filter(char::is_ascii_digit).collect();
    let transcript = Transcript::new(AgentName::OpenHands, format!("openhands-{digits}"), path);
    Transcript { cwd: events::folder(events), started: clock::of(first).unwrap_or_default(), ..transcript }
}

/// A line of `output.jsonl`.
#[derive(Deserialize)]
struct Instance<'a> {
    instance_id: Value,
    /// Null after an error, but always there.
    #[serde(borrow)]
    history: Loose<'a, &'a RawValue>,
    #[serde(rename = "test_result")]
    _test_result: serde::de::IgnoredAny,
    #[serde(default)]
    instruction: Value,
    #[serde(default)]
    instance: Value,
    #[serde(default)]
    metrics: Value,
    #[serde(default)]
    report: Value,
    #[serde(default)]
    error: Value,
}

impl Instance<'_> {
    /// The oldest files hold pairs of an action and its observation.
    fn events(&self) -> impl Iterator<Item = Value> {
        let history = if let Loose::List(entries) = &self.history { &entries[..] } else { &[] };
        history.iter().flat_map(|entry| match serde_json::from_str(entry.get()).unwrap_or_default() {
            Value::Array(pair) => pair,
            event => vec![event],
        })
    }
}

fn instances(path: &Path) -> Result<Vec<Transcript>> {
    let (mut lines, mut found) = (Lines::open(path, 0)?, Vec::new());
    loop {
        let offset = lines.offset;
        let Some(line) = lines.next_line()? else { return Ok(found) };
        if line.bytes.is_some_and(<[u8]>::is_empty) {
            continue;
        }
        let line = jsonl::lossy_json(line.bytes.unwrap_or_default());
        let Ok(instance) = serde_json::from_str::<Instance<'_>>(&line) else {
            // Reading it will fail, and so name it.
            found.push(Transcript {
                offset,
                ..Transcript::new(AgentName::OpenHands, format!("byte-{offset}"), path)
            });
            continue;
        };
        let first: Vec<Value> = instance.events().take(20).collect();
        let stamp = first.first().map_or(&Value::Null, |first| &first["timestamp"]);
        let uploaded = between(text(&instance.instruction), "<uploaded_files>", "</uploaded_files>");
        // A task is run many times, in one file or in several.
        let digits: String = text(stamp).chars().filter(char::is_ascii_digit).take(14).collect();
        let name = instance.instance_id.to_string();
        found.push(Transcript {
            cwd: uploaded.map(|folder| folder.trim().to_owned()).or_else(|| events::folder(&first)),
            started: clock::of(stamp).unwrap_or_default(),
            commit: instance.instance["base_commit"].as_str().map(str::to_owned),
            offset,
            ..Transcript::new(AgentName::OpenHands, format!("{}@{digits}", name.trim_matches('"')), path)
        });
    }
}

fn read_instance(transcript: &Transcript, out: &mut Sink) -> Result<Outcome> {
    let mut lines = Lines::open(&transcript.path, transcript.offset)?;
    let line = lines.next_line()?.and_then(|line| line.bytes);
    let line =
        jsonl::lossy_json(line.with_context(|| format!("it is over {} MiB", jsonl::MAX_RECORD_BYTES >> 20))?);
    let (instance, mut events) = (serde_json::from_str::<Instance<'_>>(&line)?, Events::new(transcript));
    instance.events().for_each(|event| events.take(&event, out));
    events.take_metrics(&instance.metrics, out);
    events.end(out);
    let verdict = instance.report["resolved"].as_bool().map(|is| if is { "resolved" } else { "unresolved" });
    Ok(Outcome {
        task: Some(instance.instance_id.to_string().trim_matches('"').to_owned()),
        model: None,
        status: verdict.or(instance.error.is_string().then_some("error")).map(str::to_owned),
        dollars: instance.metrics["accumulated_cost"].as_f64(),
    })
}
