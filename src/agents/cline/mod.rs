//! Cline, which has two unrelated layouts: sessions of its SDK, and the task folders of the classic
//! extension. Both rewrite their files whole.

mod classic;
mod hooks;
mod sdk;
mod xml;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::agent::expected_session;
use super::install::{Form, HookProgram, HookSetup};
use super::shared::{document, folders, payload};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
use crate::model::HookEvent;
use crate::sys::home;

/// Where VS Code and its forks keep their data, each in a folder of its own name.
const EDITOR_FOLDERS: [&str; 2] = [".config", "Library/Application Support"];
const REMOTE_FOLDERS: [&str; 3] = [".vscode-server/data", ".vscode-remote/data", ".cursor-server/data"];
const STORAGE: &str = "User/globalStorage/saoudrizwan.claude-dev";

pub struct Cline;

impl Agent for Cline {
    fn name(&self) -> AgentName {
        AgentName::Cline
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let data = data_folder(home);
        let named =
            |folder: PathBuf| catalog.subfolders(self.name(), &folder, |name| wanted.allows_name(name));
        let sessions = named(sessions_folder(home));
        let sessions = sessions.into_iter().map(|folder| sdk::messages_file(&folder, folders::name(&folder)));

        let editors =
            EDITOR_FOLDERS.iter().flat_map(|folder| folders::subfolders(&home.join(folder), |_| true));
        let editors = editors.chain(REMOTE_FOLDERS.map(|folder| home.join(folder)));
        let storages = editors.map(|editor| editor.join(STORAGE)).chain([data]);
        let tasks =
            storages.flat_map(|storage| named(storage.join("tasks"))).map(|task| classic::main_file(&task));
        let found = sessions.chain(tasks).filter_map(|file| expected_session(self, catalog, &file));
        found.filter(|session| wanted.allows(session)).collect()
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let found = match sdk::identify(path)? {
            None => classic::identify(path)?,
            session => session,
        };
        Ok(found.into_iter().collect())
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let is_list = document::opening(&transcript.path)?.starts_with('[');
        if is_list { classic::read(transcript, cursor) } else { sdk::read(transcript, cursor) }
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        Some(HookSetup {
            program: HookProgram::Generic(self.name()),
            user_path: folder(home).join("hooks"),
            repo_path: ".cline/hooks",
            form: Form::Scripts(hooks::EVENTS),
            advice: vec![
                "Cline's CLI runs these from version 3. The classic extension does not, and is read from its transcripts.",
            ],
            repo_advice: "Cline looks for a project's hooks in the root of its workspace.",
        })
    }

    fn hook_event(&self, given: &Value) -> Option<HookEvent> {
        // A payload that is not in the common form was not understood.
        let name = given["hook_event_name"].as_str()?;
        payload::named_event(name, given, sdk::action, |call, response| {
            sdk::end_from_hook(call, &given["tool_input"], response)
        })
    }
}

pub(super) fn common_payload(payload: Vec<u8>) -> Vec<u8> {
    let sessions = home::home().map(|home| sessions_folder(&home));
    hooks::common_payload(payload, std::env::current_dir().ok().as_deref(), sessions.as_deref())
}

fn sessions_folder(home: &Path) -> PathBuf {
    folders::from_environment("CLINE_SESSION_DATA_DIR", home)
        .unwrap_or_else(|| data_folder(home).join("sessions"))
}

pub(super) fn folder(home: &Path) -> PathBuf {
    folders::from_environment("CLINE_DIR", home).unwrap_or_else(|| home.join(".cline"))
}

pub(super) fn data_folder(home: &Path) -> PathBuf {
    folders::from_environment("CLINE_DATA_DIR", home).unwrap_or_else(|| folder(home).join("data"))
}
