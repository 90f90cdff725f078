//! Our handlers in the settings of Codex and Claude Code: `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`.

use anyhow::Result;
use serde_json::{Value, json};

use super::settings::Key::{Index, Name};
use super::settings::Settings;

const HOOKS: super::settings::Key<'static> = Name("hooks");

/// The command for a file that a team shares. It names no path of this machine, and does nothing
/// for someone without the program. Agents started from a desktop often have a bare `PATH`.
pub fn shared_command(program: &str) -> String {
    format!(
        "PATH=\"$PATH:$HOME/.cargo/bin:$HOME/.local/bin\"; command -v {program} >/dev/null && exec {program}; cat >/dev/null"
    )
}

/// A handler that runs our program or the Python agentcov.
pub struct Handler {
    event: String,
    /// The program as the command names it; `None` for the Python tool.
    pub program: Option<String>,
    command: String,
    group: usize,
    index: usize,
    alone: bool,
}

pub fn find(settings: &Settings, program: &str) -> Result<Vec<Handler>> {
    let is = |word: &str, name: &str| word.rsplit('/').next() == Some(name);
    let events = settings.get(&[HOOKS])?.unwrap_or_default();
    let mut found = Vec::new();
    for (event, groups) in events.as_object().into_iter().flatten() {
        for (group, handlers) in groups.as_array().into_iter().flatten().enumerate() {
            let handlers = handlers["hooks"].as_array().map_or(&[][..], Vec::as_slice);
            for (index, handler) in handlers.iter().enumerate() {
                let command = handler["command"].as_str().unwrap_or_default().to_owned();
                let words = shell_words::split(&command).unwrap_or_default();
                let program = match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                    _ if command == shared_command(program) => Some(program.to_owned()),
                    [path] if is(path, program) => Some((*path).to_owned()),
                    [tool, "hook", "post-tool-use" | "pre-tool-use" | "stop"]
                    | [_, "-m" | "run", tool, "hook", "post-tool-use" | "pre-tool-use" | "stop"]
                        if is(tool, "agentcov") =>
                    {
                        None
                    }
                    _ => continue,
                };
                found.push(Handler {
                    event: event.clone(),
                    program,
                    command,
                    group,
                    index,
                    alone: handlers.len() == 1,
                });
            }
        }
    }
    Ok(found)
}

/// Leaves exactly one handler running `command` on each of `events`, and none of ours elsewhere.
/// Codex ties its trust in a handler to its position, so other groups keep theirs where they can.
pub fn install(text: &str, program: &str, command: &str, events: &[&str]) -> Result<String> {
    let mut settings = Settings::parse(text)?;
    for &event in events {
        let found = find(&settings, program)?;
        let mut ours = found.iter().filter(|handler| handler.event == event);
        if ours.clone().any(|handler| handler.command == command) {
            continue;
        }
        match ours.find(|handler| handler.alone) {
            Some(old) => settings.set(&[HOOKS, Name(event), Index(old.group)], &group(event, command))?,
            None => settings.push(&[HOOKS, Name(event)], &group(event, command))?,
        }
    }
    let mut kept = Vec::new();
    remove(&mut settings, program, |handler| {
        let wanted =
            handler.command == command && events.contains(&&*handler.event) && !kept.contains(&handler.event);
        kept.extend(wanted.then(|| handler.event.clone()));
        !wanted
    })?;
    Ok(settings.text())
}

pub fn uninstall(text: &str, program: &str) -> Result<String> {
    let mut settings = Settings::parse(text)?;
    remove(&mut settings, program, |_| true)?;
    Ok(settings.text())
}

fn group(event: &str, command: &str) -> Value {
    // Codex allows no more at the end of a session.
    let timeout = if event == "SessionEnd" { 3 } else { 30 };
    json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]})
}

fn remove(settings: &mut Settings, program: &str, unwanted: impl FnMut(&Handler) -> bool) -> Result<()> {
    let doomed: Vec<Handler> = find(settings, program)?.into_iter().filter(unwanted).collect();
    for Handler { event, group, index, .. } in doomed.iter().rev() {
        let path = [HOOKS, Name(event), Index(*group), HOOKS, Index(*index)];
        let has_others = settings.get(&path[..4])?.is_some_and(|handlers| handlers.get(1).is_some());
        settings.remove(if has_others { &path } else { &path[..3] })?;
    }
    Ok(())
}
