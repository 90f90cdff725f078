//! Pi: one file of entries for each session. A session that names a `parentSession` is a session
//! of its own, which may begin with a copy of its parent's entries.

mod entries;
mod tools;

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::agent::expected_session;
use super::install::{Form, HookProgram, HookSetup};
use super::shared::{folders, jsonl, payload, stream};
use super::transcript::by_starting_folder;
use super::{Agent, AgentName, Catalog, ParsedBatch, Resume, Transcript, Wanted};
use crate::model::{HookEvent, Output, SessionId, Timestamp};
use crate::sys::home;

pub struct Pi;

impl Agent for Pi {
    fn name(&self) -> AgentName {
        AgentName::Pi
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let own = folder(home);
        let project = if let Wanted::Project(root) = wanted { Some(root) } else { None };
        let here = project.map(Path::to_owned).or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let configured =
            [own.join("settings.json"), here.join(".pi/settings.json")].into_iter().filter_map(|path| {
                let settings: Value = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
                Some(here.join(home::expand_in(Path::new(settings["sessionDir"].as_str()?), home)))
            });
        let moved =
            folders::from_environment("PI_CODING_AGENT_SESSION_DIR", home).into_iter().chain(configured);
        let places =
            [(own.join("sessions"), 2), (own.clone(), 1)].into_iter().chain(moved.map(|place| (place, 2)));
        let keep = |name: &str| name.ends_with(".jsonl") && wanted.allows_name(name);
        let mut files: Vec<PathBuf> =
            places.flat_map(|(place, depth)| catalog.files(self.name(), &place, depth, keep)).collect();
        files.sort();
        files.dedup();
        by_starting_folder(&files, wanted, |path| {
            if folders::name(folders::parent(path)).starts_with("--") {
                expected_session(self, catalog, path)
            } else {
                catalog.sessions(self.name(), path, || self.identify(path)).pop()
            }
        })
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        Ok(Header::of(path)?.map(|header| header.transcript(path)).into_iter().collect())
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        stream::read(vec![(transcript.path.clone(), entries::Entries::default())], cursor)
    }

    fn related(&self, transcript: &Transcript) -> Vec<Transcript> {
        // A child may have begun in another folder, and then lies in that folder's own.
        let beside = folders::parent(&transcript.path);
        let place = if folders::name(beside).starts_with("--") { folders::parent(beside) } else { beside };
        let files = folders::files(place, 2, |name| name.ends_with(".jsonl"));
        let mut others: Vec<(Header, &PathBuf)> =
            files.iter().filter_map(|path| Some((Header::of(path).ok()??, path))).collect();
        others.retain(|(header, _)| header.id != transcript.session.0);
        let mut family = vec![transcript.clone()];
        let mut next = 0;
        while let Some(parent) = family.get(next).cloned() {
            let children = others.extract_if(.., |(header, _)| header.is_child_of(&parent));
            family.extend(children.map(|(header, path)| header.transcript(path)));
            next += 1;
        }
        family.split_off(1)
    }

    fn resume(&self, transcript: &Transcript, _call: Option<&str>) -> Result<Option<Resume>> {
        let advice = "That is the whole conversation: go back to the step in it with /tree.";
        Ok(Some(Resume::new(["pi", "--fork", &transcript.session.0], advice)))
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        Some(HookSetup {
            program: HookProgram::Own(self.name()),
            user_path: folder(home).join("extensions/agentcov.js"),
            repo_path: ".pi/extensions/agentcov.js",
            form: Form::Extension(include_str!("../../../hooks/pi-extension.js")),
            advice: vec!["A Pi that is already running loads the extension after /reload."],
            repo_advice: "Pi loads a project's extensions only when started in its root, and once you trust the project.",
        })
    }

    fn hook_event(&self, payload: &Value) -> Option<HookEvent> {
        payload::event(payload, tools::action, |call, response| {
            tools::end(call, super::shared::tools::result_text(response), payload["patch"].as_str());
            // The result of a call made by a script goes to the script, not to the model.
            if let (Some(_), Output::Seen(text)) = (payload["parent_tool_use_id"].as_str(), &mut call.output)
            {
                call.output = Output::Unconfirmed(std::mem::take(text));
            }
        })
    }
}

fn folder(home: &Path) -> PathBuf {
    folders::from_environment("PI_CODING_AGENT_DIR", home).unwrap_or_else(|| home.join(".pi/agent"))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    r#type: String,
    id: String,
    cwd: String,
    #[serde(default)]
    timestamp: String,
    #[serde(alias = "branchedFrom")]
    parent_session: Option<String>,
}

impl Header {
    fn of(path: &Path) -> Result<Option<Self>> {
        jsonl::head(path, 5, |text| match serde_json::from_str::<Self>(text) {
            Ok(header) if header.r#type == "session" => Break(Some(header)),
            _ => Continue(()),
        })
    }

    /// The parent is named by its path on the machine where it ran.
    fn is_child_of(&self, parent: &Transcript) -> bool {
        let name = self.parent_session.as_deref().and_then(|path| path.rsplit(['/', '\\']).next());
        name.is_some_and(|name| {
            name == folders::name(&parent.path) || name.ends_with(&format!("_{}.jsonl", parent.session))
        })
    }

    fn transcript(self, path: &Path) -> Transcript {
        // A session's file is named `TIME_ID.jsonl`.
        let parent =
            self.parent_session.as_deref().and_then(|path| path.strip_suffix(".jsonl")?.rsplit_once('_'));
        Transcript {
            cwd: Some(self.cwd),
            started: Timestamp::parse(&self.timestamp).unwrap_or_default(),
            forked_from: parent.map(|(_, id)| SessionId(id.to_owned())),
            ..Transcript::new(AgentName::Pi, self.id, path)
        }
    }
}
