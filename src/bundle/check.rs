//! Reads a whole bundle and stores none of it, to check that it is valid and within the limits.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::archive::{Archive, within};
use super::contents::each_content;
use super::error::invalid_bundle;
use super::format::{self, CONTENTS, MAX_RECORDS, Manifest, PROMPTS, REQUESTS, SEARCHES, STATES, STEPS};
use super::paths;
use crate::model::text::{brief, digest};
use crate::model::{RelPath, Timestamp};

/// The files and folders of one state.
const MAX_ENTRIES: u64 = 1_000_000;
pub(super) const MAX_SEARCHES: usize = 20;
/// The causes of one search, and the steps that wrote one cause.
pub(super) const MAX_NAMED_STEPS: usize = 20;
const MAX_ID_BYTES: usize = 200;
/// What git spends on an entry of a folder besides its name.
const ENTRY_BYTES: u64 = 28;

/// A bundle of which every hash, path, link, reference and size has been checked.
pub struct ValidBundle {
    pub(super) archive: Archive,
    /// When its last step was made.
    pub last_at: Timestamp,
}

impl ValidBundle {
    /// `path` is a zip file, or the folder that one was unpacked to.
    pub fn open(path: &Path) -> Result<Self> {
        Self::check(Archive::open(path)?)
    }

    pub fn in_file(zip: File) -> Result<Self> {
        Self::check(Archive::in_file(zip)?)
    }

    fn check(mut archive: Archive) -> Result<Self> {
        check_manifest(&archive.manifest)?;
        let mut validator = Validator { allowance: archive.allowance, ..Validator::default() };
        archive.part(CONTENTS, |contents| {
            each_content(contents, |content| {
                validator.contents.push(content.size.try_into()?);
                Ok(())
            })
        })?;
        archive.records(STATES, MAX_RECORDS, |state| validator.add_state(&state))?;
        archive.records(PROMPTS, MAX_RECORDS, |_: format::Prompt| {
            validator.prompts += 1;
            Ok(())
        })?;
        archive.records(STEPS, MAX_RECORDS, |step| validator.add_step(&step))?;
        archive.records(REQUESTS, MAX_RECORDS, |_: format::Request| Ok(()))?;
        archive.records(SEARCHES, MAX_SEARCHES, |search| validator.check_search(&search))?;
        Ok(Self { archive, last_at: validator.last_at.ok_or_else(|| invalid_bundle("it has no steps"))? })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.archive.manifest
    }

    /// The same for the same record, however it was packed.
    pub fn identity(&self) -> Result<String> {
        let Manifest { session, parts, .. } = self.manifest();
        digest(&serde_json::to_vec(&(session, parts))?)
    }
}

pub(super) fn path(path: &str) -> Result<RelPath> {
    paths::safe_path(path).map_err(|fault| invalid_bundle(format!("{:?} {fault}", brief(path, 200))))
}

/// The item that a record names by its place.
pub(super) fn named<'a, T>(items: &'a [T], place: u32, noun: &str) -> Result<&'a T> {
    among(items.len(), place, noun).map(|()| &items[place as usize])
}

fn among(count: usize, place: u32, noun: &str) -> Result<()> {
    if place as usize >= count {
        return Err(invalid_bundle(format!("there is no {noun} {place}")));
    }
    Ok(())
}

/// A session's id, changed as far as `check_manifest` needs.
pub(super) fn plain_name(name: &str) -> String {
    let name = name.replace(char::is_control, "_");
    let name = if name.is_empty() || name.starts_with('-') { format!("_{name}") } else { name };
    name[..name.floor_char_boundary(MAX_ID_BYTES)].into()
}

/// The names are printed, and end up in commands that users copy.
fn check_manifest(Manifest { session, agent, forked_from, .. }: &Manifest) -> Result<()> {
    if [session, agent].into_iter().chain(forked_from).any(|name| plain_name(name) != *name) {
        return Err(invalid_bundle(
            "the name of its session or agent is empty, too long or not safe in a command",
        ));
    }
    Ok(())
}

/// What the records so far say, which later records are checked against.
#[derive(Default)]
struct Validator {
    allowance: u64,
    /// The size of each.
    contents: Vec<u32>,
    files: FolderNode,
    tally: Tally,
    prompts: usize,
    steps: usize,
    last_state: Option<u32>,
    last_at: Option<Timestamp>,
}

#[derive(Default)]
struct Tally {
    states: usize,
    /// The files and folders of the last state, and the size of the files.
    entries: u64,
    file_bytes: u64,
    /// The size of all the folders that the snapshot store will have to write.
    folder_bytes: u64,
}

#[derive(Default)]
struct FolderNode {
    entries: FxHashMap<Box<str>, Node>,
    bytes: u64,
    /// The last state that changed something in it, counting from 1.
    changed_in: usize,
}

enum Node {
    File(u32),
    Folder(Box<FolderNode>),
}

impl FolderNode {
    /// Sets or removes the file at `path`. False when a file and a folder would have the same name.
    fn change(&mut self, path: &str, size: Option<u32>, tally: &mut Tally) -> bool {
        if std::mem::replace(&mut self.changed_in, tally.states) != tally.states {
            tally.folder_bytes += self.bytes;
        }
        let (name, below) = path.split_once('/').map_or((path, None), |(name, below)| (name, Some(below)));
        let (old, entry_bytes) = (self.entries.remove(name), name.len() as u64 + ENTRY_BYTES);
        let was_there = old.is_some();
        let new = match (old, below) {
            (Some(Node::File(_)), Some(_)) | (Some(Node::Folder(_)), None) => return false,
            (old, Some(below)) => {
                let mut inner = if let Some(Node::Folder(inner)) = old { inner } else { Box::default() };
                if !inner.change(below, size, tally) {
                    return false;
                }
                (!inner.entries.is_empty()).then_some(Node::Folder(inner))
            }
            (old, None) => {
                tally.file_bytes += u64::from(size.unwrap_or(0));
                tally.file_bytes -= if let Some(Node::File(old)) = old { old.into() } else { 0 };
                size.map(Node::File)
            }
        };
        if was_there && new.is_none() {
            (tally.entries, self.bytes) = (tally.entries - 1, self.bytes - entry_bytes);
        } else if !was_there && new.is_some() {
            (tally.entries, self.bytes) = (tally.entries + 1, self.bytes + entry_bytes);
            tally.folder_bytes += entry_bytes;
        }
        self.entries.extend(new.map(|new| (name.into(), new)));
        true
    }

    /// Git takes such a folder for a repository, and then runs what its `config` says.
    fn is_bare_repository(&self) -> bool {
        let has = |wanted: &str| self.entries.keys().any(|name| paths::folded(name) == wanted);
        has("head") && (has("commondir") || has("objects") && has("refs"))
    }
}

impl Validator {
    fn add_state(&mut self, state: &format::State) -> Result<()> {
        self.tally.states += 1;
        let mut may_be_bare = false;
        for change in &state.changes {
            let path = path(&change.path)?;
            let size = match (&change.link, change.content) {
                (Some(target), None) => {
                    paths::link_target(&path, target)
                        .map_err(|fault| invalid_bundle(format!("{path} {fault}")))?;
                    Some(u32::try_from(target.len())?)
                }
                (None, content) => {
                    content.map(|at| named(&self.contents, at, "content")).transpose()?.copied()
                }
                (Some(_), Some(_)) => {
                    return Err(invalid_bundle(format!("{path} is both a link and a file")));
                }
            };
            if !self.files.change(path.as_str(), size, &mut self.tally) {
                return Err(invalid_bundle(format!(
                    "{path} would make one name both a folder and a file or link"
                )));
            } else if self.tally.entries > MAX_ENTRIES {
                return Err(invalid_bundle(format!(
                    "a snapshot has more than {MAX_ENTRIES} files and folders"
                )));
            }
            let top = paths::folded(path.as_str().split('/').next().unwrap_or_default());
            may_be_bare |= ["head", "commondir", "objects", "refs"].contains(&top.as_str());
        }
        if may_be_bare && self.files.is_bare_repository() {
            return Err(invalid_bundle(
                "its top folder would be a git repository, whose settings git would run",
            ));
        }
        within(self.allowance, self.tally.file_bytes, "the files of a snapshot")?;
        within(self.allowance, self.tally.folder_bytes, "the folders of its snapshots")
    }

    fn add_step(&mut self, step: &format::Step) -> Result<()> {
        if let Some(state) = step.state {
            among(self.tally.states, state, "state")?;
            // Else a short list of steps could go back and forth between large states.
            if self.last_state.replace(state).is_some_and(|last| last > state) {
                return Err(invalid_bundle("the snapshots of its steps are out of order"));
            }
        }
        let moved = step.no_longer_captured.iter().chain(&step.newly_captured);
        step.changes
            .iter()
            .map(|change| &change.path)
            .chain(moved)
            .try_for_each(|name| path(name).map(drop))?;
        for call in &step.calls {
            call.prompt.into_iter().chain(call.task).try_for_each(|at| among(self.prompts, at, "prompt"))?;
            call.unresolved.iter().flat_map(|read| &read.path).try_for_each(|name| path(name).map(drop))?;
            for read in &call.reads {
                let (path, size) = (path(&read.path)?, *named(&self.contents, read.content, "content")?);
                let rises =
                    |past: u32, &(first, last): &(u32, u32)| (past < first && first <= last).then_some(last);
                // A content has no more lines than bytes.
                if !read.lines.iter().try_fold(0, rises).is_some_and(|last| (1..=size + 1).contains(&last)) {
                    return Err(invalid_bundle(format!("a read names lines that {path} does not have")));
                }
            }
        }
        (self.steps, self.last_at) = (self.steps + 1, Some(Timestamp(step.at)));
        Ok(())
    }

    fn check_search(&self, search: &format::Search) -> Result<()> {
        let mut steps: Vec<u32> = search.first_bad_step.into_iter().chain(search.last_good_step).collect();
        steps.extend(search.range.into_iter().flat_map(<[u32; 2]>::from));
        steps.extend(search.suspects.iter().map(|suspect| suspect.0));
        steps.extend(search.runs.iter().filter_map(|run| run.step));
        let mut files: Vec<&String> =
            search.trace.iter().map(|file| &file.path).chain(&search.pinned).collect();
        for cause in &search.causes {
            if search.causes.len().max(cause.written_by.len()) > MAX_NAMED_STEPS {
                return Err(invalid_bundle(format!(
                    "a search names more than {MAX_NAMED_STEPS} causes or writers"
                )));
            }
            among(self.tally.states, cause.before, "state")?;
            steps.extend(cause.written_by.iter().chain([&cause.step]).chain(&cause.arrived_by));
            files.extend(cause.hunks.iter().map(|hunk| &hunk.path));
        }
        steps.into_iter().try_for_each(|step| among(self.steps, step, "step"))?;
        files.into_iter().try_for_each(|file| path(file).map(drop))
    }
}
