//! OpenCode: one database for every project. Older versions kept the same records as JSON files,
//! and `opencode export` prints one session's.

mod database;
mod messages;
mod tools;
mod v2;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::agent::sessions_in;
use super::install::{Form, HookProgram, HookSetup};
use super::shared::stream::Sink;
use super::shared::tools::{items, text};
use super::shared::{clock, document, folders, payload};
use super::{Agent, AgentName, Catalog, ParsedBatch, Resume, Transcript, Wanted};
use crate::model::HookEvent;
use database::Database;

pub struct OpenCode;

impl Agent for OpenCode {
    fn name(&self) -> AgentName {
        AgentName::OpenCode
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let data =
            folders::from_environment("XDG_DATA_HOME", home).unwrap_or_else(|| home.join(".local/share"));
        let data = data.join("opencode");
        let moved = folders::from_environment("OPENCODE_DB", home).map(|file| data.join(file));
        let databases = catalog
            .files(self.name(), &data, 1, |name| name.starts_with("opencode") && name.ends_with(".db"));
        let older =
            catalog.files(self.name(), &data.join("storage/session"), 2, |name| wanted.allows_name(name));
        let mut found = sessions_in(self, catalog, moved.into_iter().chain(databases).chain(older), wanted);
        // The files stay behind when they are moved into the database.
        let mut seen = rustc_hash::FxHashSet::default();
        found.retain(|transcript| seen.insert(transcript.session.clone()));
        found
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let opening = document::opening(path)?;
        if opening.starts_with(database::MAGIC) {
            return Database::open(path)?.sessions(path);
        }
        if !opening.starts_with('{')
            || !opening.contains("\"ses_")
            || !document::has_keys(&opening, &["projectID", "directory"])
        {
            return Ok(Vec::new());
        }
        let file = document::json(path)?;
        let is_export = file["messages"].is_array();
        let info = if is_export { &file["info"] } else { &file };
        let is_session = text(&info["id"]).starts_with("ses_") && (is_export || info["parentID"].is_null());
        let transcript = Transcript {
            cwd: info["directory"].as_str().map(str::to_owned),
            started: clock::of(&info["time"]["created"]).unwrap_or_default(),
            ..Transcript::new(AgentName::OpenCode, text(&info["id"]), path)
        };
        Ok(is_session.then_some(transcript).into_iter().collect())
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let (path, mut out) = (&transcript.path, Sink::default());
        if document::opening(path)?.starts_with(database::MAGIC) {
            return Database::open(path)?.read(transcript, cursor);
        }
        let file = document::json(path)?;
        if file["messages"].is_array() {
            for message in items(&file["messages"]) {
                messages::take(&message["info"], items(&message["parts"]), &mut out);
            }
        } else {
            read_stored(folders::parent(path), &transcript.session.0, &mut out);
        }
        document::reading(out, vec![path.clone()], cursor)
    }

    fn resume(&self, transcript: &Transcript, _call: Option<&str>) -> Result<Option<Resume>> {
        let advice =
            "That is the whole conversation. OpenCode goes back only to a prompt: choose one with /fork.";
        Ok(Some(Resume::new(["opencode", "--session", &transcript.session.0, "--fork"], advice)))
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        Some(HookSetup {
            program: HookProgram::Generic(self.name()),
            user_path: config_folder(home).join("plugins/agentcov.js"),
            repo_path: ".opencode/plugins/agentcov.js",
            form: Form::Extension(include_str!("../../../hooks/opencode-plugin.js")),
            advice: vec![
                "OpenCode 1 loads the plugin when it next starts. OpenCode 2 is read from its database.",
            ],
            repo_advice: "OpenCode loads a project's plugins when it is started in that project.",
        })
    }

    fn hook_event(&self, given: &Value) -> Option<HookEvent> {
        payload::event(given, tools::action, |call, response| {
            tools::end(call, text(response), &given["metadata"])
        })
    }
}

pub(super) fn config_folder(home: &Path) -> PathBuf {
    folders::from_environment("XDG_CONFIG_HOME", home)
        .unwrap_or_else(|| home.join(".config"))
        .join("opencode")
}

/// Reads a session and its subagents from the files under `storage`, given its project's folder there.
fn read_stored(project: &Path, session: &str, out: &mut Sink) {
    let storage = folders::parent(folders::parent(project));
    let records = |folder: &Path, out: &mut Sink| -> Vec<Value> {
        let files = folders::files(folder, 1, |name| name.ends_with(".json"));
        files
            .iter()
            .filter_map(|file| document::json(file).inspect_err(|_| out.skip("file that is not JSON")).ok())
            .collect()
    };
    // Ids come from the files, and must not lead out of the folder.
    let inside = |kind: &str, id: &str| storage.join(kind).join(id.replace(['/', '.'], "_"));
    let mut others = records(project, &mut Sink::default());
    let mut family = vec![session.to_owned()];
    while let Some(id) = family.pop() {
        out.thread = (id != session).then(|| id.clone());
        for message in records(&inside("message", &id), out) {
            messages::take(&message, &records(&inside("part", text(&message["id"])), out), out);
        }
        let children = others.extract_if(.., |other| other["parentID"] == *id);
        family.extend(children.map(|child| text(&child["id"]).to_owned()));
    }
}
