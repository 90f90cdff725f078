//! Antigravity: a log of steps for each conversation, kept both in full and abridged. It names
//! neither the session nor its folder.

mod steps;
mod tools;

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::agent::sessions_in;
use super::shared::jsonl::{self, Lines};
use super::shared::tools::{items, paths, text};
use super::shared::{folders, stream};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
use crate::model::{Timestamp, path};

const FULL: &str = "transcript_full.jsonl";
const ABRIDGED: &str = "transcript.jsonl";
/// How many steps are asked where the session worked.
const STEPS_SAMPLED: usize = 400;

pub struct Antigravity;

impl Agent for Antigravity {
    fn name(&self) -> AgentName {
        AgentName::Antigravity
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let roots =
            catalog.subfolders(self.name(), &home.join(".gemini"), |name| name.starts_with("antigravity"));
        let brains = roots.iter().flat_map(|root| {
            catalog.subfolders(self.name(), &root.join("brain"), |name| wanted.allows_name(name))
        });
        let logs = brains.map(|brain| brain.join(".system_generated/logs"));
        let files = logs.filter_map(|logs| {
            [FULL, ABRIDGED].map(|name| logs.join(name)).into_iter().find(|log| log.is_file())
        });
        sessions_in(self, catalog, files, wanted)
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let is_step = |line: &str| match serde_json::from_str::<Value>(line) {
            Ok(step) => Break((step["step_index"].is_u64() && step["source"].is_string()).then_some(step)),
            Err(_) => Continue(()),
        };
        let Some(first) = jsonl::head(path, 3, is_step)? else { return Ok(Vec::new()) };
        let generated = path.ancestors().take(5).find(|folder| folders::name(folder) == ".system_generated");
        let (id, path) = match generated {
            Some(generated) => (
                folders::name(folders::parent(generated)).to_owned(),
                best(&generated.join("logs"), "", path),
            ),
            None => {
                let digits: String =
                    text(&first["created_at"]).chars().filter(char::is_ascii_digit).collect();
                let prefix = folders::name(path).trim_end_matches(FULL).trim_end_matches(ABRIDGED);
                (format!("antigravity-{digits}"), best(folders::parent(path), prefix, path))
            }
        };
        let started = Timestamp::parse(text(&first["created_at"])).unwrap_or_default();
        Ok(vec![Transcript {
            cwd: folder(&path)?,
            started,
            ..Transcript::new(AgentName::Antigravity, id, &path)
        }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        stream::read(vec![(transcript.path.clone(), steps::Steps::default())], cursor)
    }
}

/// The full log, unless it has fewer steps than its abridged twin.
fn best(logs: &Path, prefix: &str, given: &Path) -> PathBuf {
    let [full, abridged] = [FULL, ABRIDGED].map(|name| logs.join(format!("{prefix}{name}")));
    let size = |log: &Path| log.metadata().map_or(0, |file| file.len());
    let steps = |log: &Path| {
        let Ok(mut lines) = Lines::open(log, 0) else { return 0 };
        std::iter::from_fn(|| lines.next_line().ok()?.map(drop)).count()
    };
    match (size(&full), size(&abridged)) {
        (0, 0) => given.to_owned(),
        (_, 0) => full,
        // One is written a moment before the other.
        _ if steps(&full) + 2 >= steps(&abridged) && size(&full) > 0 => full,
        _ => abridged,
    }
}

/// Where most of the first calls worked. Antigravity's own notes are no part of that.
fn folder(log: &Path) -> Result<Option<String>> {
    let mut named = Vec::new();
    jsonl::head(log, STEPS_SAMPLED, |line| {
        let step: Value = if line.contains("\"tool_calls\"") {
            serde_json::from_str(line).unwrap_or_default()
        } else {
            Value::Null
        };
        for input in items(&step["tool_calls"]).iter().map(|call| tools::arguments(&call["args"]).0) {
            let inside = ["Cwd", "DirectoryPath"].iter().filter_map(|key| input[key].as_str());
            named.extend(inside.map(|folder| path::join(folder, "_")));
            named.extend(paths(&input).iter().map(|file| path::join("", file)));
        }
        Continue::<Option<()>>(())
    })?;
    named.retain(|file| path::is_absolute(file) && !file.contains("/.gemini/"));
    Ok(folders::common_folder(&named))
}
