//! Trajectories that a harness saved, which have no usual place: the generic format that any program
//! can write, and those of mini-swe-agent, SWE-agent and Harbor (ATIF).

mod atif;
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
use super::{Agent, AgentName, Catalog, Outcome, ParsedBatch, Transcript, Wanted};
use format::Format;
pub use generic::{Metadata, Step, Trajectory};

/// A file with none of these keys near its start is not parsed.
const SIGNATURE_KEYS: [&str; 6] =
    ["trajectory", "mini_version", "schema_version", "role", "steps", "environment"];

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
                let list = ["steps", "trajectory", "messages"]
                    .iter()
                    .map(|key| &file[key])
                    .find(|list| list.is_array());
                let steps = items(list.unwrap_or(&file));
                let first_reply =
                    steps.iter().position(|step| step["role"] != "system" && step["role"] != "user");
                ((format.about)(&file), steps.get(..=first_reply.unwrap_or(0)).unwrap_or_default().into())
            }
        };
        let id = about.id.unwrap_or_else(|| name_for(path, &first));
        let started = about.started.unwrap_or_else(|| clock::created(path));
        Ok(vec![Transcript {
            cwd: about.cwd,
            commit: about.commit,
            started,
            ..Transcript::new(AgentName::Trajectory, id, path)
        }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let path = &transcript.path;
        let is_unfinished = || jsonl::has_jsonl_extension(path) && document::json(path).is_err();
        if first_step(path)?.is_some() || is_unfinished() {
            return stream::read(vec![(path.clone(), generic::Steps::new(transcript))], cursor);
        }
        let (file, mut out) = (document::json(path)?, Sink::default());
        out.at = transcript.started;
        if let Some(format) = FORMATS.iter().find(|format| (format.fits)(&file)) {
            (format.read)(&file, transcript, &mut out);
        }
        Ok(ParsedBatch { outcome: outcome(&file), ..document::reading(out, vec![path.clone()], cursor)? })
    }
}

fn outcome(file: &Value) -> Outcome {
    let (info, owned) = (&file["info"], |value: &Value| value.as_str().map(str::to_owned));
    let dollars = info["model_stats"]["instance_cost"].as_f64();
    Outcome {
        task: owned(&file["instance_id"]),
        status: owned(&info["exit_status"]),
        dollars: dollars.or_else(|| file["final_metrics"]["total_cost_usd"].as_f64()),
    }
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
