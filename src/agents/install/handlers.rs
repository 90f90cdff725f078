//! Our handlers among the lists under `hooks.EVENT` in an agent's JSON settings.

use anyhow::Result;
use serde_json::{Value, json};

use super::program::HookProgram;
use super::settings::Key::{self, Index, Name};
use super::settings::Settings;
use super::setup::Layout;

const HOOKS: Key<'static> = Name("hooks");
const VERSION: [Key<'static>; 1] = [Name("version")];
const TIMEOUT_SECONDS: u32 = 30;
/// Codex allows no more at the end of a session.
const SESSION_END_SECONDS: u32 = 3;

pub struct Handlers {
    pub program: HookProgram,
    pub layout: Layout,
}

/// A handler that runs our program or the Python agentcov.
struct Handler {
    event: String,
    /// The program as the command names it; `None` for the Python tool.
    location: Option<String>,
    command: String,
    /// Its place in the event's list and, unless it is alone there, in its group.
    entry: usize,
    in_group: Option<usize>,
}

impl Handlers {
    pub fn locations(&self, text: &str) -> Result<Vec<Option<String>>> {
        Ok(self.find(&Settings::parse(text)?)?.into_iter().map(|handler| handler.location).collect())
    }

    /// Leaves exactly one handler running `command` on each of `events`, and none of ours elsewhere.
    /// Codex ties its trust in a handler to its position, so other entries keep theirs where they can.
    pub fn install(&self, text: &str, command: &str, events: &[&str]) -> Result<String> {
        let mut settings = Settings::parse(text)?;
        if matches!(self.layout, Layout::Flat { .. }) && settings.get(&VERSION)?.is_none() {
            settings.set(&VERSION, &json!(1))?;
        }
        for &event in events {
            let found = self.find(&settings)?;
            let mut ours = found.iter().filter(|handler| handler.event == event);
            if ours.clone().any(|handler| handler.command == command) {
                continue;
            }
            match ours.find(|handler| handler.in_group.is_none()) {
                Some(old) => {
                    settings.set(&[HOOKS, Name(event), Index(old.entry)], &self.entry(event, command))?
                }
                None => settings.push(&[HOOKS, Name(event)], &self.entry(event, command))?,
            }
        }
        let mut kept = Vec::new();
        self.remove(&mut settings, |handler| {
            let wanted = handler.command == command
                && events.contains(&&*handler.event)
                && !kept.contains(&handler.event);
            kept.extend(wanted.then(|| handler.event.clone()));
            !wanted
        })?;
        Ok(settings.text())
    }

    pub fn uninstall(&self, text: &str) -> Result<String> {
        let mut settings = Settings::parse(text)?;
        self.remove(&mut settings, |_| true)?;
        Ok(settings.text())
    }

    fn entry(&self, event: &str, command: &str) -> Value {
        let seconds = if event == "SessionEnd" { SESSION_END_SECONDS } else { TIMEOUT_SECONDS };
        let group =
            |timeout: u32| json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
        match self.layout {
            Layout::Grouped => group(seconds),
            Layout::GroupedMillis => group(seconds * 1000),
            Layout::Flat { command: key, timeout } => {
                json!({"type": "command", key: command, timeout: seconds})
            }
        }
    }

    fn find(&self, settings: &Settings) -> Result<Vec<Handler>> {
        let events = settings.get(&[HOOKS])?.unwrap_or_default();
        let mut found = Vec::new();
        for (event, entries) in events.as_object().into_iter().flatten() {
            for (entry, given) in entries.as_array().into_iter().flatten().enumerate() {
                let (group, key) = match self.layout {
                    Layout::Flat { command, .. } => (std::slice::from_ref(given), command),
                    _ => (given["hooks"].as_array().map_or(&[][..], Vec::as_slice), "command"),
                };
                for (index, handler) in group.iter().enumerate() {
                    let Some(command) = handler[key].as_str() else { continue };
                    let location = self.program.location_in(command);
                    if location.is_some() || runs_python_tool(command) {
                        let (event, command, in_group) =
                            (event.clone(), command.to_owned(), (group.len() > 1).then_some(index));
                        found.push(Handler { event, location, command, entry, in_group });
                    }
                }
            }
        }
        Ok(found)
    }

    fn remove(&self, settings: &mut Settings, unwanted: impl FnMut(&Handler) -> bool) -> Result<()> {
        let doomed: Vec<Handler> = self.find(settings)?.into_iter().filter(unwanted).collect();
        for Handler { event, entry, in_group, .. } in doomed.iter().rev() {
            let path = [HOOKS, Name(event), Index(*entry), HOOKS, Index(in_group.unwrap_or(0))];
            let has_others = settings.get(&path[..4])?.is_some_and(|handlers| handlers.get(1).is_some());
            settings.remove(if has_others { &path } else { &path[..3] })?;
        }
        Ok(())
    }
}

fn runs_python_tool(command: &str) -> bool {
    let words = shell_words::split(command).unwrap_or_default();
    matches!(
        &words.iter().map(String::as_str).collect::<Vec<_>>()[..],
        [tool, "hook", "post-tool-use" | "pre-tool-use" | "stop"]
        | [_, "-m" | "run", tool, "hook", "post-tool-use" | "pre-tool-use" | "stop"]
            if tool.rsplit('/').next() == Some("agentcov")
    )
}
