//! Notices subagents that have ended without a transcript, whose reads, edits and tokens are absent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::shared::folders;

/// Stands for the id in versions that give a subagent none.
pub const UNNAMED: &str = "subagent";

/// A session's subagent files.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub listed: &'a [PathBuf],
    /// The session's own file.
    pub parent: &'a Path,
}

impl Files<'_> {
    /// `agent` may also be a workflow's run, whose subagents have their files in a folder of that name.
    pub fn has(self, agent: &str) -> bool {
        let is_its = |path: &PathBuf| {
            folders::name(path).contains(agent) || folders::name(folders::parent(path)) == agent
        };
        self.listed.iter().any(|path| agent == UNNAMED || is_its(path))
    }

    /// A file beside the session's is listed only once its first row is whole.
    fn is_begun(self, agent: &str) -> bool {
        self.parent.with_file_name(format!("agent-{agent}.jsonl")).is_file()
    }
}

/// The subagents that had no file when their rows were read. A file may still come, so each reading looks again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unseen {
    /// Each with the id of the background job that runs it.
    running: Vec<(String, String)>,
    ended: Vec<String>,
    /// Old versions put a subagent's rows in its parent's file.
    inline: BTreeSet<String>,
}

impl Unseen {
    pub fn note_row(&mut self, agent: &str) {
        if !self.inline.contains(agent) {
            self.inline.insert(agent.to_owned());
        }
    }

    /// Takes the result of the call that started `agent`.
    pub fn note_result(&mut self, agent: &str, result: &Value) {
        if result["status"] == "async_launched" {
            let job = result["taskId"].as_str().unwrap_or(agent);
            self.running.push((agent.to_owned(), job.to_owned()));
        } else if result["totalToolUseCount"].is_number() && !self.inline.contains(agent) {
            self.ended.push(agent.to_owned());
        }
    }

    pub fn note_end(&mut self, job: &str) {
        self.ended.extend(self.running.extract_if(.., |(_, its_job)| its_job == job).map(|(agent, _)| agent));
    }

    pub fn lost(&self, files: Files<'_>) -> impl Iterator<Item = &String> {
        self.ended
            .iter()
            .filter(move |agent| !(self.inline.contains(*agent) || files.has(agent) || files.is_begun(agent)))
    }
}
