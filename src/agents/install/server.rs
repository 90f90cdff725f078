//! Our entry in a client's list of MCP servers.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::clients::{Client, Entries};
use super::file::{Rewrite, refusal};
use super::settings::Key::{self, Name};
use super::settings::Settings;
use super::toml::TomlSettings;
use crate::agents::shared::tools::items;

/// Also the entry's name.
pub const PROGRAM: &str = "agentbisect";

pub fn install(client: &Client, path: PathBuf, command: &str) -> Result<Rewrite> {
    let mut rewrite = Rewrite::of(path)?;
    let before = rewrite.before.as_deref().unwrap_or_default();
    let after =
        installed(client, &rewrite.path, before, command).map_err(|error| refusal(&rewrite.path, &error))?;
    // Clients add their own and other servers' tokens to these files.
    rewrite.is_private = command.contains('/');
    rewrite.after = Some(after);
    Ok(rewrite)
}

pub fn uninstall(client: &Client, path: PathBuf, command: &str) -> Result<Rewrite> {
    let mut rewrite = Rewrite::of(path)?;
    let (Some(before), path) = (&rewrite.before, &rewrite.path) else { return Ok(rewrite) };
    let without = |text: &str| Servers::parse(client, path, text)?.without_entry();
    let Some(after) = without(before).map_err(|error| refusal(path, &error))? else { return Ok(rewrite) };
    // Removal cannot tell the empty containers that the user had from ours, but the backup can.
    let untouched_since = |backup: &String| {
        without(backup).is_ok_and(|removed| removed.is_none())
            && installed(client, path, backup, command).is_ok_and(|text| text == *before)
    };
    let is_needed = !matches!(after.trim(), "" | "{}") || path.is_symlink();
    rewrite.after = rewrite.last_backup().filter(untouched_since).or(is_needed.then_some(after));
    Ok(rewrite)
}

/// An entry that is there keeps all but its command, and its arguments too if they run our server.
fn installed(client: &Client, path: &Path, text: &str, command: &str) -> Result<String> {
    let mut servers = Servers::parse(client, path, text)?;
    let old = servers.entry()?;
    let old_words: Vec<&Value> = match (&old, client.entries) {
        (None, _) => Vec::new(),
        (Some(old), Entries::Words) => items(&old["command"]).iter().collect(),
        (Some(old), Entries::CommandAndArguments) => {
            [&old["command"]].into_iter().chain(items(&old["args"])).collect()
        }
    };
    let arguments = match old_words.split_first() {
        Some((program, arguments))
            if program.as_str().is_some_and(|old| old.rsplit('/').next() == Some(PROGRAM))
                && arguments.iter().any(|word| *word == "mcp") =>
        {
            arguments.iter().map(|&word| word.clone()).collect()
        }
        _ => vec![json!("mcp")],
    };
    let fields: Vec<(&str, Value)> = match client.entries {
        Entries::Words => vec![("command", [command.into()].into_iter().chain(arguments).collect())],
        Entries::CommandAndArguments => vec![("command", command.into()), ("args", arguments.into())],
    };
    let Some(old) = old else {
        let mut entry = (client.extras)();
        for (key, value) in fields {
            entry[key] = value;
        }
        return servers.with_entry(&entry);
    };
    for (key, value) in fields.iter().filter(|(key, value)| old[key] != *value) {
        servers.set(key, value)?;
    }
    Ok(servers.text())
}

enum Servers {
    /// With the way to our entry.
    Json(Settings, [Key<'static>; 2]),
    Toml(TomlSettings),
}

const IN_TOML: [&str; 2] = ["mcp_servers", PROGRAM];

impl Servers {
    fn parse(client: &Client, path: &Path, text: &str) -> Result<Self> {
        if path.extension().is_some_and(|extension| extension == "toml") {
            return Ok(Self::Toml(TomlSettings::parse(text)?));
        }
        let list = if client.entries == Entries::Words { "mcp" } else { "mcpServers" };
        Ok(Self::Json(Settings::parse(text)?, [Name(list), Name(PROGRAM)]))
    }

    fn entry(&self) -> Result<Option<Value>> {
        match self {
            Self::Json(settings, place) => settings.get(place),
            Self::Toml(settings) => settings.get(&IN_TOML),
        }
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match self {
            Self::Json(settings, place) => settings.set(&[place[0], place[1], Name(key)], value),
            Self::Toml(settings) => settings.set(&IN_TOML, key, value),
        }
    }

    fn with_entry(mut self, entry: &Value) -> Result<String> {
        match &mut self {
            Self::Json(settings, place) => settings.set(place, entry)?,
            Self::Toml(settings) => settings.add_table(&IN_TOML, entry)?,
        }
        Ok(self.text())
    }

    /// `None` if there is no entry.
    fn without_entry(mut self) -> Result<Option<String>> {
        if self.entry()?.is_none() {
            return Ok(None);
        }
        match &mut self {
            Self::Json(settings, place) => settings.remove(place)?,
            Self::Toml(settings) => settings.remove_table(&IN_TOML)?,
        }
        Ok(Some(self.text()))
    }

    fn text(&self) -> String {
        match self {
            Self::Json(settings, _) => settings.text(),
            Self::Toml(settings) => settings.text(),
        }
    }
}
