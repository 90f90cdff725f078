//! The settings in `.agentcov.toml`.
//!
//! Keys stand at the top level or under `[agentcov]`, and the table's value wins. Opting out fails
//! closed: anything that looks like `record = false`, wherever it stands, turns recording off.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, TableLike, de};

use crate::model::{RelPath, hinted, path};
use crate::sys::folder::if_present;

pub const CONFIG_FILE: &str = ".agentcov.toml";
pub(super) const DEFAULT_STORAGE: &str = ".agentcov";
const TABLE: &str = "agentcov";
const RECORD: &str = "record";
/// How alike, from 0 to 1, an unknown key and a known one must be for it to count as a slip.
const MIN_LIKENESS: f64 = 0.8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub storage_dir: String,
    /// Paths left out of coverage. Without it, installed packages and build output are.
    pub exclude: Option<Vec<String>>,
    pub include_lockfiles: bool,
    /// Reports rewritten whenever the agent stops.
    pub auto_reports: Vec<String>,
    /// A project with more files gets no states.
    pub max_files: usize,
    /// An untracked file that is larger when first seen is not captured.
    pub max_new_file_bytes: u64,
    /// Whether hooks record in this project.
    pub record: bool,
    /// `gc` drops a session this long after its last step.
    pub keep_days: u32,
    /// Past this size, the store drops old versions of large files.
    pub max_store_bytes: u64,
    /// Shell text that prepares a sandbox for a state, such as `npm ci`.
    pub setup: Option<String>,
    /// Globs of the files that it reads. Without any, manifests and lock files are meant.
    pub setup_inputs: Vec<String>,
    /// Keys in the file that are no setting, and have no effect.
    #[serde(skip)]
    pub unknown_keys: Vec<UnknownKey>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UnknownKey {
    /// With the tables that it stands in, such as `tool.agentcov.exclude`.
    pub name: String,
    pub nearest: Option<String>,
    /// It looks like an attempt to write `record = false`, and is taken for one.
    pub opts_out: bool,
}

impl fmt::Display for UnknownKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{CONFIG_FILE} has the unknown key `{}`", self.name.escape_debug())?;
        if let Some(nearest) = &self.nearest {
            write!(f, "; did you mean `{nearest}`?")?;
        }
        if self.opts_out {
            write!(f, " Hooks record nothing until that is fixed.")?;
        }
        Ok(())
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            storage_dir: DEFAULT_STORAGE.into(),
            exclude: None,
            include_lockfiles: true,
            auto_reports: vec!["json".into()],
            max_files: 200_000,
            max_new_file_bytes: 4 << 20,
            record: true,
            keep_days: 90,
            max_store_bytes: 2 << 30,
            setup: None,
            setup_inputs: Vec::new(),
            unknown_keys: Vec::new(),
        }
    }
}

impl Config {
    /// `None` when the folder `root` has no settings file.
    pub(super) fn load(root: &Path) -> Result<Option<Self>> {
        let file = root.join(CONFIG_FILE);
        let unreadable = || format!("cannot read {}", file.display());
        if if_present(file.symlink_metadata()).with_context(unreadable)?.is_none() {
            return Ok(None);
        }
        // A link to a pipe or a device would never end.
        if !file.metadata().with_context(unreadable)?.is_file() {
            return Err(hinted(format!("{} is not a file", file.display()), "remove it"));
        }
        let text = String::from_utf8(std::fs::read(&file).with_context(unreadable)?)
            .map_err(|_| hinted(format!("{} is not UTF-8 text", file.display()), "save it as UTF-8"))?;
        let parsed = Self::parse(&text).map(Some);
        parsed
            .map_err(|fault| hinted(format!("{}: {fault}", file.display()), "fix that setting, or remove it"))
    }

    /// What stands in for settings that cannot be understood.
    pub(super) fn opted_out() -> Self {
        Self { record: false, ..Self::default() }
    }

    /// The error says what is wrong, and on which line.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Nested {
            agentcov: Option<Config>,
        }
        // Each level is read alone first, since only errors in the text itself have a line number.
        let with_line = |error: de::Error| toml_fault(text, error.span(), error.message());
        let top: Self = de::from_str(text).map_err(with_line)?;
        let nested = de::from_str::<Nested>(text).map_err(with_line)?.agentcov;
        let record = top.record && nested.is_none_or(|nested| nested.record);

        let mut document: DocumentMut = text.parse().map_err(|error| with_line(de::Error::from(error)))?;
        if let Some(Ok(table)) = document.remove(TABLE).map(Item::into_table) {
            document.extend(table);
        }
        let mut unknown_keys = Vec::new();
        find_unknown_keys(document.as_table(), "", &known_keys(), &mut unknown_keys);
        let record = record && !unknown_keys.iter().any(|key| key.opts_out);
        let config = Self { record, unknown_keys, ..de::from_document(document).map_err(with_line)? };
        if RelPath::new(path::join("", &config.storage_dir)).is_some_and(|folder| folder.is_root()) {
            return Err("storage_dir cannot be the project's own folder".into());
        }
        Ok(config)
    }
}

fn known_keys() -> Vec<String> {
    match serde_json::to_value(Config::default()) {
        Ok(serde_json::Value::Object(settings)) => settings.into_iter().map(|(key, _)| key).collect(),
        _ => unreachable!("settings are a struct of plain values"),
    }
}

/// `prefix` names the table, and is empty for the top level. No key is known in any other table.
fn find_unknown_keys(table: &dyn TableLike, prefix: &str, known: &[String], found: &mut Vec<UnknownKey>) {
    for (key, value) in table.iter() {
        if prefix.is_empty() && known.iter().any(|known| known == key) {
            continue;
        }
        let name = format!("{prefix}{key}");
        if let Some(inner) = value.as_table_like() {
            find_unknown_keys(inner, &format!("{name}."), known, found);
            continue;
        }
        let likeness = |known: &String| strsim::jaro_winkler(&key.to_lowercase(), known);
        let nearest = known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
        let nearest = nearest.filter(|nearest| likeness(nearest) >= MIN_LIKENESS).cloned();
        let opts_out = nearest.as_deref() == Some(RECORD) && value.as_bool() != Some(true);
        found.push(UnknownKey { name, nearest, opts_out });
    }
}

/// What is wrong with a TOML file, on one line.
pub fn toml_fault(text: &str, span: Option<std::ops::Range<usize>>, message: &str) -> String {
    let before = &text.as_bytes()[..span.map_or(0, |span| span.start)];
    format!("line {}: {message}", memchr::memchr_iter(b'\n', before).count() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_stand_at_the_top_or_in_a_table() {
        for text in [
            "storage_dir = 'x'",
            "agentcov = { storage_dir = 'x' }",
            "\u{feff}[agentcov]\r\nstorage_dir = 'x'\r\n",
        ] {
            assert_eq!(Config::parse(text), Ok(Config { storage_dir: "x".into(), ..Config::default() }));
        }
    }

    #[test]
    fn both_levels_count_and_the_table_wins() {
        let config = Config::parse("keep_days = 1\nmax_files = 2\n[agentcov]\nmax_files = 3").unwrap();
        assert_eq!((config.keep_days, config.max_files, config.record), (1, 3, true));
    }

    #[test]
    fn whatever_looks_like_opting_out_turns_recording_off() {
        for (text, record) in [
            ("record = false\n[agentcov]\nrecord = true", false),
            ("record = true\n[agentcov]\nrecord = false", false),
            ("Record = false", false),
            ("recording = 'off'", false),
            ("[tool.agentcov]\nrecord = false", false),
            ("recording = true", true),
            ("colour = false", true),
        ] {
            assert_eq!(Config::parse(text).unwrap().record, record, "{text}");
        }
    }

    #[test]
    fn an_unknown_key_is_named_with_the_nearest_known_one() {
        let text = "excludes = []\nzzz = 1\n[agentcov]\ninclude-lockfiles = false\n[tool]\nkeep_days = 1";
        let mut found = Config::parse(text).unwrap().unknown_keys;
        found.sort_by(|one, other| one.name.cmp(&other.name));
        assert_eq!(
            Vec::from_iter(found.iter().map(|key| (key.name.as_str(), key.nearest.as_deref()))),
            [
                ("excludes", Some("exclude")),
                ("include-lockfiles", Some("include_lockfiles")),
                ("tool.keep_days", Some("keep_days")),
                ("zzz", None)
            ]
        );
    }

    #[test]
    fn a_fault_is_given_with_its_line() {
        assert!(Config::parse("\nexclude = 'dist/'").unwrap_err().starts_with("line 2: invalid type"));
        assert!(Config::parse("storage_dir = './'").unwrap_err().contains("own folder"));
    }
}
