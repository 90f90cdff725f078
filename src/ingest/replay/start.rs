//! A first guess at the files before the session. Repairs correct it for files that were dirty.

use anyhow::Result;

use super::Replay;
use super::commits::Commit;
use super::git_calls::GitEvent;
use super::head::Head;
use super::history::{Origin, Slot};
use crate::model::{Action, Change, RelPath, TreeId};

impl Replay<'_> {
    pub(super) fn first_head(&self, named: Option<&str>) -> Option<Head> {
        self.import(self.commits.as_ref()?.at_start(named, || self.first_commit_shown())?)
    }

    fn first_commit_shown(&self) -> Option<Commit> {
        let commits = self.commits.as_ref()?;
        let events = self
            .git_events
            .iter()
            .enumerate()
            .flat_map(|(index, events)| events.iter().map(move |event| (index, event)));
        events.take_while(|(_, event)| !matches!(event, GitEvent::Move(_) | GitEvent::HardReset(_))).find_map(
            |(index, event)| match event {
                GitEvent::Shows(id) => commits.get(commits.repository.commit(id)?),
                GitEvent::Commit => commits.get(self.made_by(index).first()?.parent?),
                _ => None,
            },
        )
    }

    /// Files that have not been written since before the session were as they are now.
    pub(super) fn take_old_files(&mut self, present: TreeId) -> Result<()> {
        let may_write = self.calls.iter().any(|told| told.writes.is_possible());
        for change in self.snapshots.diff(self.history.base(), present)? {
            // Moving a file keeps its time.
            let is_named = || {
                self.mentions.any(0..self.calls.len(), &change.path)
                    && self.calls.iter().enumerate().any(|(index, told)| {
                        !told.writes.edits.is_empty() && self.mentions.by(index, &change.path)
                    })
            };
            let is_changed_in_place = change.before.is_some() || !may_write;
            if self.modified(&change.path).is_some_and(|modified| modified < self.began)
                && is_changed_in_place
                && !is_named()
            {
                self.history.push(&change.path, Slot::START, change.after, Origin::Known);
            }
        }
        Ok(())
    }

    /// With no commit to go by: the files at the end, with the session's edits undone.
    pub(super) fn unwind(&self) -> Result<TreeId> {
        let mut tree = self.end_tree;
        // An edit that keeps nothing of what it replaced is taken to have made its file, unless the
        // agent had read that file.
        let read_before = |index: usize, path: &RelPath| {
            let mut reads = self.calls[..index]
                .iter()
                .enumerate()
                .filter(|(_, told)| matches!(told.call.action, Action::Read { .. }) && !told.call.failed);
            reads.any(|(earlier, _)| self.mentions.by(earlier, path))
        };
        for (index, told) in self.calls.iter().enumerate().rev().filter(|(_, told)| !told.call.failed) {
            for edit in told.writes.edits.iter().rev() {
                let Some(path) = self.file_to_edit(&edit.path)? else {
                    continue;
                };
                let now = self.snapshots.entry(tree, &path)?;
                let changes = match (self.recorded(&edit.before, now)?, &edit.change) {
                    (_, Change::Move { to }) => {
                        let Some(to) = self.places.locate(to) else { continue };
                        let inside = to
                            .join(path.name())
                            .filter(|_| self.snapshots.is_folder(tree, &to).unwrap_or(false));
                        let moved = self.snapshots.files_at(tree, inside.as_ref().unwrap_or(&to))?;
                        let top = inside.unwrap_or(to);
                        let back = |file: &RelPath| path.join(file.below(&top)?).or(Some(path.clone()));
                        let restored =
                            moved.iter().filter_map(|(file, entry)| Some((back(file)?, Some(*entry))));
                        moved.iter().map(|(file, _)| (file.clone(), None)).chain(restored).collect()
                    }
                    (Some(before), _) => vec![(path, before)],
                    (None, Change::Write(_)) if !read_before(index, &path) => vec![(path, None)],
                    (None, change) => match change.unapply(&self.snapshots.content_or_empty(now)?) {
                        Some(old) => vec![(path, Some(self.with_content(now, &old)?))],
                        None => continue,
                    },
                };
                tree = self.snapshots.edit_tree(tree, &changes)?;
            }
        }
        Ok(tree)
    }
}
