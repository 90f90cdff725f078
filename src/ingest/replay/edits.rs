//! Replays the writes of one call.

use anyhow::Result;

use super::files::{Basis, FileVersions, Maker, Version};
use super::head::{Head, HeadTracker};
use super::repair::{Proof, learn};
use super::slot::Slot;
use super::versions::find_version;
use crate::model::{Before, Change, Entry, FileEdit, RelPath, path};

/// Each copy of a folder into itself doubles it, so a few lines of a transcript could fill any memory.
const MAX_COPIED: usize = 5000;

pub(super) struct CallWrites<'w, 'a> {
    pub files: &'w mut FileVersions<'a>,
    pub git: &'w mut HeadTracker<'a>,
    /// How many files all the copies so far have made.
    pub copied: &'w mut usize,
}

impl<'a> CallWrites<'_, 'a> {
    pub fn apply(&mut self, index: usize) -> Result<()> {
        let (call, slot) = (&self.files.inputs.calls[index], Slot::of_call(index));
        if call.call.failed && !call.writes.by_shell {
            return Ok(());
        }
        for edit in &call.writes.edits {
            // It is not known how far a failed command got, or when a background one wrote.
            if call.call.failed || call.runs_until.is_some() && call.call.left_running.is_some() {
                let destination = match &edit.change {
                    Change::Move { to } | Change::Copy { to } => Some(to),
                    _ => None,
                };
                for named in [&edit.path].into_iter().chain(destination) {
                    self.suspect(named, slot)?;
                }
            } else {
                self.apply_edit(edit, index)?;
            }
        }
        Ok(())
    }

    fn apply_edit(&mut self, edit: &'a FileEdit, index: usize) -> Result<()> {
        let slot = Slot::of_call(index);
        match &edit.change {
            Change::Unknown => self.suspect(&edit.path, slot)?,
            Change::Move { to } | Change::Copy { to } => self.transfer(edit, to, slot)?,
            Change::Restore { revision } => self.restore(edit, revision.as_deref(), index)?,
            Change::Delete => {
                if let Some(path) = self.files.file_to_edit(&edit.path)? {
                    self.check_before(&path, &edit.before, slot)?;
                }
                for (path, _) in self.matching(&edit.path)? {
                    self.files.push(&path, slot, None, Basis::Known);
                }
            }
            change => {
                if let Some(path) = self.files.file_to_edit(&edit.path)? {
                    self.check_before(&path, &edit.before, slot)?;
                    self.change_content(&path, change, index)?;
                }
            }
        }
        Ok(())
    }

    fn change_content(&mut self, path: &RelPath, change: &'a Change, index: usize) -> Result<()> {
        let (inputs, slot) = (self.files.inputs, Slot::of_call(index));
        let mut old = self.files.latest(path)?;
        let mut new = change.apply(&inputs.snapshots.content_or_empty(old)?);
        if new.is_none() && self.is_first_write(path, slot) {
            // Look for the version of the file that the edit was made to.
            if let Some(content) =
                find_version(self.files, self.git, index, path, |_, content| change.apply(content).is_some())?
            {
                let truth = inputs.with_content(self.files.latest(path)?, &content)?;
                learn(self.files, path, slot.previous(), Some(truth), Proof::Guess)?;
            }
            old = self.files.latest(path)?;
            new = change.apply(&inputs.snapshots.content_or_empty(old)?);
        }
        let (entry, basis) = match new {
            Some(new) if matches!(change, Change::Write(_)) => {
                (Some(inputs.with_content(old, &new)?), Basis::Known)
            }
            Some(new) => (Some(inputs.with_content(old, &new)?), Basis::Edit(change)),
            None => {
                tracing::debug!(%path, call = index, "an edit fits no known version of its file");
                (old, Basis::Misfit(change))
            }
        };
        self.files.push_version(path, Version { slot, entry, basis, maker: Maker::EDIT });
        Ok(())
    }

    fn is_first_write(&self, path: &RelPath, slot: Slot) -> bool {
        self.files.versions(path).last().is_none_or(|last| last.slot < slot)
    }

    fn check_before(&mut self, path: &RelPath, before: &Before, slot: Slot) -> Result<()> {
        match self.files.recorded(before, self.files.latest(path)?)? {
            // After an earlier edit of the same call, the record may be of either moment.
            Some(truth) if self.is_first_write(path, slot) => {
                learn(self.files, path, slot.previous(), truth, Proof::Record)
            }
            _ => Ok(()),
        }
    }

    /// The files that a path, a folder or a glob names.
    fn matching(&self, named: &str) -> Result<Vec<(RelPath, Entry)>> {
        let Some(path) = self.files.locate_name(named)? else { return Ok(Vec::new()) };
        let plain = self.files.latest_at(&path)?;
        if !plain.is_empty() || !is_glob(path.as_str()) {
            return Ok(plain);
        }
        let fixed =
            std::iter::successors(path.parent(), RelPath::parent).find(|folder| !is_glob(folder.as_str()));
        let mut files = self.files.latest_at(&fixed.unwrap_or_default())?;
        files.retain(|(file, _)| matched_part(&path, file).is_some());
        Ok(files)
    }

    fn suspect(&mut self, named: &str, slot: Slot) -> Result<()> {
        let mut files: Vec<_> = self.matching(named)?.into_iter().map(|(path, _)| path).collect();
        if files.len() <= 1 && !is_glob(named) {
            files.extend(self.files.file_to_edit(named)?.filter(|path| !files.contains(path)));
        }
        for path in files {
            self.files.push(&path, slot, self.files.latest(&path)?, Basis::Suspect);
        }
        Ok(())
    }

    fn transfer(&mut self, edit: &FileEdit, to: &str, slot: Slot) -> Result<()> {
        let is_move = matches!(edit.change, Change::Move { .. });
        let (source, mut target) =
            (self.files.locate_name(&edit.path)?.unwrap_or_default(), self.files.locate_name(to)?);
        if target.as_ref() == Some(&source) {
            // `mv Foo.py foo.py` changes only the spelling.
            target = self.files.inputs.mapper.locate(to);
        }
        let files = self.matching(&edit.path)?;
        *self.copied += if is_move { 0 } else { files.len() };
        if files.is_empty() || !is_move && *self.copied > MAX_COPIED {
            return self.suspect(to, slot);
        }
        let into_folder = match &target {
            Some(target) => {
                let holds_files =
                    self.files.latest(target)?.is_none() && !self.files.latest_at(target)?.is_empty();
                // A folder made empty is in no state, but may be there today.
                let is_made =
                    files[0].0 == source && target.on_disk(&self.files.inputs.context.worktree.root).is_dir();
                holds_files || is_made || files[0].0.below(&source).is_none()
            }
            None => false,
        };
        for (path, entry) in files {
            let top = matched_part(&source, &path).unwrap_or_else(|| source.clone());
            let rest =
                if into_folder { path.below(&top.parent().unwrap_or_default()) } else { path.below(&top) };
            let new = target.as_ref().zip(rest).and_then(|(target, rest)| {
                if rest.is_empty() { Some(target.clone()) } else { target.join(rest) }
            });
            if new.as_ref() == Some(&path) {
                continue;
            }
            if let Some(new) =
                new.filter(|new| path::is_within_limits(new.as_str()) && self.files.inputs.rules.covers(new))
            {
                self.files.push(
                    &new,
                    slot,
                    Some(entry),
                    if is_move { Basis::MovedFrom(path.clone()) } else { Basis::Known },
                );
            }
            if is_move {
                self.files.push(&path, slot, None, Basis::Known);
            }
        }
        Ok(())
    }

    /// The index is not recorded, so it is taken to hold the commit that was checked out.
    fn restore(&mut self, edit: &FileEdit, revision: Option<&str>, index: usize) -> Result<()> {
        let slot = Slot::of_call(index);
        let from = match revision {
            None | Some("HEAD") => self.git.head,
            Some(revision) => self.files.inputs.commits.as_ref().and_then(|commits| {
                Head::of(self.files.inputs, commits.as_of(revision, self.files.inputs.calls[index].at)?)
            }),
        };
        if let (Some(Head { tree, .. }), Some(path)) = (from, self.files.inputs.mapper.locate(&edit.path)) {
            for (file, entry) in self.files.inputs.snapshots.files_at(tree, &path)? {
                if self.files.latest(&file)? != Some(entry) {
                    self.files.push(&file, slot, Some(entry), Basis::Known);
                }
            }
        }
        self.suspect(&edit.path, slot)
    }
}

fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// The file, or the folder above it, that `pattern` matches as a shell would.
fn matched_part(pattern: &RelPath, file: &RelPath) -> Option<RelPath> {
    let mode = gix::glob::wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
    std::iter::successors(Some(file.clone()), RelPath::parent).find(|part| {
        let is_hidden = part.name().starts_with('.') && !pattern.name().starts_with('.');
        !is_hidden && gix::glob::wildmatch(pattern.as_str().into(), part.as_str().into(), mode)
    })
}
