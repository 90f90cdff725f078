//! Replays the writes of one call.

use anyhow::Result;
use gix::bstr::ByteSlice;

use super::Replay;
use super::head::Head;
use super::history::{Origin, Slot};
use super::repair::Source;
use crate::ingest::accesses::follow_links;
use crate::model::{Before, Change, Entry, FileEdit, FileMode, RelPath, path};

/// Each copy of a folder into itself doubles it, so a few lines of a transcript could fill any memory.
const MAX_COPIED: usize = 5000;

impl<'a> Replay<'a> {
    pub(super) fn apply_call(&mut self, index: usize) -> Result<()> {
        let (told, slot) = (&self.calls[index], Slot::of_call(index));
        if told.call.failed && !told.writes.by_shell {
            return Ok(());
        }
        for edit in &told.writes.edits {
            // How far a failed command got is not known.
            if told.call.failed {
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
                if let Some(path) = self.file_to_edit(&edit.path)? {
                    self.check_before(&path, &edit.before, slot)?;
                }
                for (path, _) in self.matching(&edit.path)? {
                    self.history.push(&path, slot, None, Origin::Known);
                }
            }
            change => {
                let Some(path) = self.file_to_edit(&edit.path)? else { return Ok(()) };
                self.check_before(&path, &edit.before, slot)?;
                let fits = |content: &[u8]| change.apply(content).is_some();
                if self.is_first_write(&path, slot)
                    && !fits(&self.snapshots.content_or_empty(self.history.latest(&path)?)?)
                {
                    self.repair_for_edit(index, &path, fits)?;
                }
                let old = self.history.latest(&path)?;
                let (entry, origin) = match change.apply(&self.snapshots.content_or_empty(old)?) {
                    Some(new) if matches!(change, Change::Write(_)) => {
                        (Some(self.with_content(old, &new)?), Origin::Known)
                    }
                    Some(new) => (Some(self.with_content(old, &new)?), Origin::Edit(change)),
                    None => (old, Origin::Misfit(change)),
                };
                self.history.push(&path, slot, entry, origin);
            }
        }
        Ok(())
    }

    /// Where `named` leads, through links and whatever its spelling.
    pub(super) fn locate_file(&self, named: &str) -> Result<Option<RelPath>> {
        let Some(given) = self.places.locate(named) else { return Ok(None) };
        let Some(path) = follow_links(self.snapshots, self.places, self.history.base(), given.clone())?
        else {
            return Ok(None);
        };
        // The spelling of the start may have gone with its file.
        let path = if self.places.folding.is_same(path.as_str(), given.as_str()) { given } else { path };
        self.history.spelled(&path, self.places.folding).map(Some)
    }

    /// As `locate_file`, but a link is not followed.
    fn locate_name(&self, named: &str) -> Result<Option<RelPath>> {
        self.places.locate(named).map(|path| self.history.spelled(&path, self.places.folding)).transpose()
    }

    /// The file that a write to `named` changes, if states cover it.
    pub(super) fn file_to_edit(&self, named: &str) -> Result<Option<RelPath>> {
        let Some(path) = self.locate_file(named)? else { return Ok(None) };
        let is_folder = self.snapshots.is_folder(self.history.base(), &path)?;
        Ok((!is_folder && (self.history.latest(&path)?.is_some() || self.rules.covers(&path)))
            .then_some(path))
    }

    pub(super) fn with_content(&self, old: Option<Entry>, content: &[u8]) -> Result<Entry> {
        Ok(Entry {
            mode: old.map_or(FileMode::Regular, |old| old.mode),
            blob: self.snapshots.put_blob(content)?,
        })
    }

    /// What `before` says that a file held, when we have it as `ours`. `None` when it says nothing.
    pub(super) fn recorded(&self, before: &Before, ours: Option<Entry>) -> Result<Option<Option<Entry>>> {
        let text = match before {
            Before::NotRecorded => return Ok(None),
            Before::Absent => return Ok(Some(None)),
            Before::Text(text) => text,
        };
        let content = self.snapshots.content_or_empty(ours)?;
        let as_recorded = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if ours.is_some() && as_recorded(&String::from_utf8_lossy(&content)) == as_recorded(text) {
            return Ok(Some(ours));
        }
        let text =
            if content.contains_str("\r\n") { as_recorded(text).replace('\n', "\r\n") } else { text.clone() };
        Ok(Some(Some(self.with_content(ours, text.as_bytes())?)))
    }

    fn is_first_write(&self, path: &RelPath, slot: Slot) -> bool {
        self.history.versions(path).last().is_none_or(|last| last.slot < slot)
    }

    fn check_before(&mut self, path: &RelPath, before: &Before, slot: Slot) -> Result<()> {
        match self.recorded(before, self.history.latest(path)?)? {
            // After an earlier edit of the same call, the record may be of either moment.
            Some(truth) if self.is_first_write(path, slot) => {
                self.learn(path, slot.previous(), truth, Source::Record)
            }
            _ => Ok(()),
        }
    }

    /// The files that a path, a folder or a glob names.
    fn matching(&self, named: &str) -> Result<Vec<(RelPath, Entry)>> {
        let Some(path) = self.locate_name(named)? else { return Ok(Vec::new()) };
        let plain = self.history.latest_at(&path)?;
        if !plain.is_empty() || !is_glob(path.as_str()) {
            return Ok(plain);
        }
        let fixed =
            std::iter::successors(path.parent(), RelPath::parent).find(|folder| !is_glob(folder.as_str()));
        let mut files = self.history.latest_at(&fixed.unwrap_or_default())?;
        files.retain(|(file, _)| matched_part(&path, file).is_some());
        Ok(files)
    }

    fn suspect(&mut self, named: &str, slot: Slot) -> Result<()> {
        let mut files: Vec<_> = self.matching(named)?.into_iter().map(|(path, _)| path).collect();
        if files.len() <= 1 && !is_glob(named) {
            files.extend(self.file_to_edit(named)?.filter(|path| !files.contains(path)));
        }
        for path in files {
            self.history.push(&path, slot, self.history.latest(&path)?, Origin::Suspect);
        }
        Ok(())
    }

    fn transfer(&mut self, edit: &FileEdit, to: &str, slot: Slot) -> Result<()> {
        let is_move = matches!(edit.change, Change::Move { .. });
        let (source, mut target) = (self.locate_name(&edit.path)?.unwrap_or_default(), self.locate_name(to)?);
        if target.as_ref() == Some(&source) {
            // `mv Foo.py foo.py` changes only the spelling.
            target = self.places.locate(to);
        }
        let files = self.matching(&edit.path)?;
        self.copied += if is_move { 0 } else { files.len() };
        if files.is_empty() || !is_move && self.copied > MAX_COPIED {
            return self.suspect(to, slot);
        }
        let into_folder = match &target {
            Some(target) => {
                let holds_files =
                    self.history.latest(target)?.is_none() && !self.history.latest_at(target)?.is_empty();
                // A folder made empty is in no state, but may be there today.
                let is_made = files[0].0 == source && target.on_disk(&self.scene.worktree.root).is_dir();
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
                new.filter(|new| path::is_within_limits(new.as_str()) && self.rules.covers(new))
            {
                self.history.push(
                    &new,
                    slot,
                    Some(entry),
                    if is_move { Origin::MovedFrom(path.clone()) } else { Origin::Known },
                );
            }
            if is_move {
                self.history.push(&path, slot, None, Origin::Known);
            }
        }
        Ok(())
    }

    /// The index is not recorded, so it is taken to hold the commit that was checked out.
    fn restore(&mut self, edit: &FileEdit, revision: Option<&str>, index: usize) -> Result<()> {
        let slot = Slot::of_call(index);
        let from = match revision {
            None | Some("HEAD") => self.head,
            Some(revision) => self
                .commits
                .as_ref()
                .and_then(|commits| self.import(commits.as_of(revision, self.calls[index].at)?)),
        };
        if let (Some(Head { tree, .. }), Some(path)) = (from, self.places.locate(&edit.path)) {
            for (file, entry) in self.snapshots.files_at(tree, &path)? {
                if self.history.latest(&file)? != Some(entry) {
                    self.history.push(&file, slot, Some(entry), Origin::Known);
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
