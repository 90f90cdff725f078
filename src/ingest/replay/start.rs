//! A first guess at the files before the session. Repairs correct it for files that were dirty.

use anyhow::Result;
use gix::ObjectId;

use super::Replay;
use crate::agents::Transcript;
use crate::model::{Action, Change, RelPath, TreeId};

impl Replay<'_> {
    /// The commit that the transcript names, else the one that was checked out then.
    pub(super) fn starting_commit(&self, transcript: &Transcript) -> Result<Option<TreeId>> {
        let commit = self.repository.as_ref().and_then(|repository| {
            let named = transcript.commit.as_deref().and_then(|commit| repository.commit(commit));
            named.or_else(|| repository.checked_out_at(self.began))
        });
        let Some(tree) = self.import(commit)? else { return Ok(None) };
        // A file that is too large to capture today is not thereby deleted.
        let skipped = self.ingest.present.iter().flat_map(|present| &present.skipped);
        let skipped: Vec<_> = skipped.filter_map(|(path, _)| Some((RelPath::new(path)?, None))).collect();
        self.ledger.edit_tree(tree, &skipped).map(Some)
    }

    /// `None` too for a commit whose files are not all here, as in a partial clone.
    pub(super) fn import(&self, commit: Option<ObjectId>) -> Result<Option<TreeId>> {
        let (Some(repository), Some(commit), Some(present)) =
            (&self.repository, commit, self.ingest.present_tree())
        else {
            return Ok(None);
        };
        Ok(self.ledger.import_commit(self.ingest.project, repository, commit, present).ok())
    }

    /// With no commit to go by: the files at the end, with the session's edits undone.
    pub(super) fn unwind(&self, end: TreeId) -> Result<TreeId> {
        let mut tree = end;
        // An edit that keeps nothing of what it replaced is taken to have made its file, unless the
        // agent had read that file.
        let read_before = |index: usize, path: &RelPath| {
            let mut reads = self.calls[..index]
                .iter()
                .filter(|told| matches!(told.call.action, Action::Read { .. }) && !told.call.failed);
            reads.any(|told| told.mentions(path))
        };
        for (index, told) in self.calls.iter().enumerate().rev().filter(|(_, told)| !told.call.failed) {
            for edit in told.writes.edits.iter().rev() {
                let Some(path) = self.file_to_edit(&edit.path)? else { continue };
                let now = self.ledger.entry(tree, &path)?;
                let changes = match (self.recorded(&edit.before, now)?, &edit.change) {
                    (_, Change::Move { to }) => {
                        let Some(to) = self.places.locate(to) else { continue };
                        let inside = to
                            .join(path.name())
                            .filter(|_| self.ledger.is_folder(tree, &to).unwrap_or(false));
                        let moved = self.ledger.files_at(tree, inside.as_ref().unwrap_or(&to))?;
                        let top = inside.unwrap_or(to);
                        let back = |file: &RelPath| path.join(file.below(&top)?).or(Some(path.clone()));
                        let restored =
                            moved.iter().filter_map(|(file, entry)| Some((back(file)?, Some(*entry))));
                        moved.iter().map(|(file, _)| (file.clone(), None)).chain(restored).collect()
                    }
                    (Some(before), _) => vec![(path, before)],
                    (None, Change::Write(_)) if !read_before(index, &path) => vec![(path, None)],
                    (None, change) => match change.unapply(&self.ledger.content_or_empty(now)?) {
                        Some(old) => vec![(path, Some(self.with_content(now, &old)?))],
                        None => continue,
                    },
                };
                tree = self.ledger.edit_tree(tree, &changes)?;
            }
        }
        Ok(tree)
    }
}
