//! Reference patches: the lines that a right answer changes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::agents::has_extension;
use crate::model::patch::parse_unified;
use crate::model::{Change, Hunk, HunkLine, LineSet, hinted};

/// For each file that a patch touches, the lines that it changes, numbered as before it.
#[derive(Debug, Default)]
pub struct Patch(pub BTreeMap<String, LineSet>);

#[derive(Debug)]
pub enum Gold {
    ForEveryRun(Patch),
    ByTask(BTreeMap<String, Patch>),
}

/// A line of a benchmark's data set.
#[derive(Deserialize)]
struct Instance {
    instance_id: String,
    patch: String,
}

const FORMS: &str =
    "give a patch, a folder of TASK.patch or TASK.diff files, or JSON objects with `instance_id` and `patch`";

impl Gold {
    pub fn load(path: &Path) -> Result<Self> {
        Self::read(path).with_context(|| format!("cannot read the reference patches in {}", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let from_file = |path: &Path| Patch::parse(&text_of(path)?);
        let mut tasks = BTreeMap::new();
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                let file = entry?.path();
                if has_extension(&file, &["patch", "diff"]) {
                    let task = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    tasks.insert(task.clone(), from_file(&file).context(task)?);
                }
            }
        } else if has_extension(path, &["jsonl", "json"]) {
            let text = text_of(path)?;
            let instances: serde_json::Result<Vec<Instance>> = if text.trim_start().starts_with('[') {
                serde_json::from_str(&text)
            } else {
                serde_json::Deserializer::from_str(&text).into_iter().collect()
            };
            for Instance { instance_id, patch } in
                instances.map_err(|error| hinted(error.to_string(), FORMS))?
            {
                tasks.insert(instance_id.trim().to_owned(), Patch::parse(&patch).context(instance_id)?);
            }
        } else {
            return from_file(path).map(Self::ForEveryRun);
        }
        if tasks.is_empty() { Err(hinted("there are none", FORMS)) } else { Ok(Self::ByTask(tasks)) }
    }

    /// A run's task is the one that it names, or else the one that its file or a folder above it is
    /// named after.
    pub(super) fn of(&self, task: Option<&str>, file: &Path) -> Option<(Option<&str>, &Patch)> {
        let tasks = match self {
            Self::ForEveryRun(patch) => return Some((None, patch)),
            Self::ByTask(tasks) => tasks,
        };
        let names = file.iter().rev().filter_map(|name| name.to_str());
        let stems =
            names.flat_map(|name| std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0)));
        let (task, patch) = task.into_iter().chain(stems).find_map(|name| tasks.get_key_value(name))?;
        Some((Some(task), patch))
    }
}

fn text_of(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim_start_matches('\u{feff}').to_owned())
}

impl Patch {
    fn parse(text: &str) -> Result<Self> {
        let mut files = BTreeMap::<String, LineSet>::new();
        for edit in parse_unified(text).ok_or_else(|| hinted("it is not a unified diff", FORMS))? {
            let lines = files.entry(edit.path.trim_start_matches("./").to_owned()).or_default();
            if let Change::Patch(hunks) = &edit.change {
                hunks.iter().for_each(|hunk| add_changed_lines(hunk, lines));
            }
        }
        Ok(Self(files))
    }

    /// The run's folder may lie above the repository's, so paths are compared by their ends.
    pub(super) fn file(&self, path: &str) -> Option<(&String, &LineSet)> {
        let tails = std::iter::successors(Some(path), |path| Some(path.split_once('/')?.1));
        tails.into_iter().find_map(|tail| self.0.get_key_value(tail))
    }
}

/// The removed lines and, where lines are only added, the one above them.
fn add_changed_lines(hunk: &Hunk, changed: &mut LineSet) {
    let (mut next, mut follows_removal) = (hunk.old_start.unwrap_or(1).max(1), false);
    for line in &hunk.lines {
        match line {
            HunkLine::Added(_) if follows_removal => {}
            HunkLine::Added(_) => changed.add((next - 1).max(1), (next - 1).max(1)),
            HunkLine::Removed(_) => {
                changed.add(next, next);
                (next, follows_removal) = (next.saturating_add(1), true);
            }
            HunkLine::Context(_) => (next, follows_removal) = (next.saturating_add(1), false),
        }
    }
}
