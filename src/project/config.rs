//! The settings in `.agentcov.toml`. Keys stand at the top level or under `[agentcov]`, and unknown
//! ones are ignored.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use toml_edit::de;

use crate::model::{RelPath, hinted, path};

pub const CONFIG_FILE: &str = ".agentcov.toml";

#[derive(Clone, Debug, PartialEq, Deserialize)]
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
    /// And drops the oldest sessions while the store is larger than this.
    pub max_store_bytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            storage_dir: ".agentcov".into(),
            exclude: None,
            include_lockfiles: true,
            auto_reports: vec!["json".into()],
            max_files: 200_000,
            max_new_file_bytes: 4 << 20,
            record: true,
            keep_days: 90,
            max_store_bytes: 2 << 30,
        }
    }
}

impl Config {
    pub fn load(root: &Path) -> Result<Self> {
        let file = root.join(CONFIG_FILE);
        match std::fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            text => Self::parse(&text.with_context(|| format!("cannot read {}", file.display()))?).map_err(
                |fault| hinted(format!("{}: {fault}", file.display()), "mend that setting, or remove it"),
            ),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Nested {
            agentcov: Option<Config>,
        }
        let place = |error: de::Error| toml_fault(text, error.span(), error.message());
        let config = match de::from_str::<Nested>(text).map_err(place)?.agentcov {
            Some(config) => config,
            None => de::from_str(text).map_err(place)?,
        };
        if RelPath::new(path::join("", &config.storage_dir)).is_some_and(|folder| folder.is_root()) {
            return Err("storage_dir cannot be the project's own folder".into());
        }
        Ok(config)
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
        for text in ["storage_dir = 'x'\nother = 1", "\u{feff}[agentcov]\r\nstorage_dir = 'x'\r\n"] {
            assert_eq!(Config::parse(text), Ok(Config { storage_dir: "x".into(), ..Config::default() }));
        }
    }

    #[test]
    fn a_fault_is_given_with_its_line() {
        assert!(Config::parse("\nexclude = 'dist/'").unwrap_err().starts_with("line 2: invalid type"));
        assert!(Config::parse("storage_dir = './'").unwrap_err().contains("own folder"));
    }
}
