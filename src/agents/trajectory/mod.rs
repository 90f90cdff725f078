//! Trajectories that a harness saved, which have no usual place: the generic format that any program
//! can write, and those of mini-swe-agent, SWE-agent and Harbor (ATIF).

mod atif;
mod benchmark;
mod format;
mod generic;
mod mini;
mod swe;
mod tools;

use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::shared::stream::{self, Sink};
use super::shared::tools::items;
use super::shared::{clock, document, jsonl};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
pub use benchmark::harbor_trial;
use format::{About, Format, is_reply};
pub use generic::{Metadata, Step, Trajectory};

/// A file with none of these keys near its start is not parsed.
const SIGNATURE_KEYS: [&str; 7] =
    ["trajectory", "mini_version", "exit_status", "schema_version", "role", "steps", "environment"];

pub struct Trajectories;

const FORMATS: [Format; 4] = [atif::FORMAT, swe::FORMAT, mini::FORMAT, generic::FORMAT];

impl Agent for Trajectories {
    fn name(&self) -> AgentName {
        AgentName::Trajectory
    }

    fn has_loose_times(&self) -> bool {
        true
    }

    fn discover(&self, _home: &Path, _wanted: Wanted<'_>, _catalog: &Catalog) -> Vec<Transcript> {
        Vec::new()
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let opening = document::opening(path)?;
        let has_key = |key: &&str| document::has_keys(&opening, &[key]);
        if !opening.starts_with(['{', '[']) || !SIGNATURE_KEYS.iter().chain(&generic::KEYS).any(has_key) {
            return Ok(Vec::new());
        }
        let (about, first) = match first_step(path)? {
            Some(step) => ((generic::FORMAT.about)(&Value::Array(vec![step.clone()])), step),
            None if is_lines(&opening) => return Ok(Vec::new()),
            None => {
                // Only a file that is clearly a trajectory is worth a complaint.
                let is_clear = ["trajectory", "mini_version", "tool_name", "tool_calls"].iter().any(has_key);
                let file = document::json(path)
                    .or_else(|error| if is_clear { Err(error) } else { Ok(Value::Null) })?;
                let Some(format) = FORMATS.iter().find(|format| (format.fits)(&file)) else {
                    return Ok(Vec::new());
                };
                ((format.about)(&file), first_steps(&file))
            }
        };
        let transcript = transcript(path, about, &first);
        let started = if transcript.started.is_known() { transcript.started } else { clock::created(path) };
        Ok(vec![Transcript { started, ..transcript }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let path = &transcript.path;
        let is_unfinished = || jsonl::has_jsonl_extension(path) && document::json(path).is_err();
        if first_step(path)?.is_some() || is_unfinished() {
            return stream::read(vec![(path.clone(), generic::Steps::new(transcript))], cursor);
        }
        read_document(&document::json(path)?, transcript, cursor)
    }
}

/// The run in a file of SWE-agent, mini-swe-agent or Harbor, identified and read in one pass. Its times
/// are unknown unless the file gives them. `None` for any other file, which is left to [`Agent::identify`].
pub fn benchmark_run(path: &Path) -> Option<(Transcript, ParsedBatch)> {
    if !jsonl::has_extension(path, &["json", "traj"]) {
        return None;
    }
    let file = document::json_parts(path, benchmark::USED).ok().filter(Value::is_object)?;
    let format = [atif::FORMAT, swe::FORMAT, mini::FORMAT].into_iter().find(|format| (format.fits)(&file))?;
    let transcript = transcript(path, (format.about)(&file), &first_steps(&file));
    let batch = read_document(&file, &transcript, None).ok()?;
    Some((transcript, batch))
}

fn transcript(path: &Path, about: About, first: &Value) -> Transcript {
    let id = about.id.unwrap_or_else(|| name_for(path, first));
    Transcript {
        cwd: about.cwd,
        commit: about.commit,
        started: about.started.unwrap_or_default(),
        ..Transcript::new(AgentName::Trajectory, id, path)
    }
}

fn read_document(file: &Value, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
    let (path, mut out) = (&transcript.path, Sink::default());
    out.at = transcript.started;
    if let Some(format) = FORMATS.iter().find(|format| (format.fits)(file)) {
        (format.read)(file, transcript, &mut out);
    }
    Ok(ParsedBatch {
        outcome: benchmark::outcome(file, path),
        ..document::reading(out, vec![path.clone()], cursor)?
    })
}

/// The steps up to the first reply.
fn first_steps(file: &Value) -> Value {
    let list = ["steps", "trajectory", "messages"].iter().map(|key| &file[key]).find(|list| list.is_array());
    let steps = items(list.unwrap_or(file));
    steps.get(..=steps.iter().position(is_reply).unwrap_or(0)).unwrap_or_default().into()
}

/// The first step, if the file is the generic format as JSON Lines.
fn first_step(path: &Path) -> Result<Option<Value>> {
    jsonl::head(path, 5, |line| match serde_json::from_str::<Value>(line) {
        Ok(record) if record.is_object() && !generic::is_step(&record) => Continue(()),
        Err(_) if jsonl::has_jsonl_extension(path) => Continue(()),
        parsed => Break(parsed.ok().filter(generic::is_step)),
    })
}

fn is_lines(opening: &str) -> bool {
    let mut lines = opening.lines();
    lines.next().is_some_and(|line| line.trim_end().ends_with('}')) && lines.any(|line| line.starts_with('{'))
}

/// Many runs are saved under one name, so the first steps tell them apart.
fn name_for(path: &Path, first: &Value) -> String {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    format!("{}-{:08x}", name.trim_end_matches(".traj"), crc32fast::hash(first.to_string().as_bytes()))
}
