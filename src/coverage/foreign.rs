//! Imports events that other tools recorded. They give line numbers but not the text that was seen,
//! so each is tied once to the most likely content of its file, and carried on from there.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{EventLine, Recording};
use crate::ingest::commit_at;
use crate::model::text::brief;
use crate::model::{BlobId, FileMode, RelPath, Timestamp, TreeId, path};
use crate::repo::{Checkout, Git};
use crate::secrets::redact;
use crate::store::ForeignRow;

/// Another tool may have kept a whole patch as a command.
const MAX_TEXT: usize = 2000;

/// For use within one transaction of the store.
pub struct EventImporter<'a> {
    record: Recording<'a>,
    present: TreeId,
    repository: Option<Git>,
    checkouts: Vec<Checkout>,
    /// A commit is looked for once a minute, and again whenever `HEAD` has moved.
    trees: FxHashMap<(usize, i64), Option<TreeId>>,
    added: usize,
}

impl<'a> EventImporter<'a> {
    pub fn new(record: Recording<'a>, present: TreeId) -> Result<Self> {
        let repository = Git::open(record.worktree)?;
        Ok(Self {
            record,
            present,
            checkouts: repository.as_ref().map(Git::checkouts).unwrap_or_default(),
            repository,
            trees: FxHashMap::default(),
            added: 0,
        })
    }

    /// Adds the event unless it is there already, and gives its identity.
    pub fn take(&mut self, mut event: EventLine) -> Result<String> {
        for text in event.command.iter_mut().chain(&mut event.reason).chain(&mut event.task_path) {
            *text = brief(&redact(text), MAX_TEXT).into();
        }
        let path = event.file.as_deref().and_then(|file| self.locate(file, event.repo_root.as_deref()));
        event.file = path.as_ref().map(ToString::to_string).or(event.file);
        let identity = event.identity()?;
        if !self.record.store.has_foreign_event(&identity)? {
            let (tree, blob) = match path {
                Some(path) => self.content_then(&path, &event)?,
                None => (self.present, None),
            };
            self.record.store.add_foreign_event(&identity, &ForeignRow { event, tree, blob })?;
            self.added += 1;
        }
        Ok(identity)
    }

    /// Writes out the states that events were tied to, and gives how many events were new.
    pub fn finish(self) -> Result<usize> {
        self.record.snapshots.flush()?;
        Ok(self.added)
    }

    /// `root` is where the project was when the event was written.
    pub(super) fn locate(&self, file: &str, root: Option<&str>) -> Option<RelPath> {
        let file = path::join("", file);
        let inside = root.and_then(|root| path::below(&file, &path::join("", root))).unwrap_or(&file);
        let located = if inside.starts_with('/') {
            self.record.worktree.locate(inside.as_ref())
        } else {
            RelPath::new(inside)
        };
        located.filter(|path| !path.is_root() && path::is_within_limits(path.as_str()))
    }

    /// The file as it is, unless it has been written since the event: then as it was committed.
    fn content_then(&mut self, path: &RelPath, event: &EventLine) -> Result<(TreeId, Option<BlobId>)> {
        let Recording { worktree, snapshots, .. } = self.record;
        let written = path.on_disk(&worktree.root).metadata().and_then(|file| file.modified()).ok();
        let is_untouched = written.is_some_and(|written| Timestamp::from(written) <= event.time());
        let then =
            if is_untouched || !event.time().is_known() { None } else { self.checked_out_at(event.time()) };
        let mut found = (self.present, None);
        for tree in [self.present].into_iter().chain(then) {
            if let Some(entry) = snapshots.entry(tree, path)?.filter(|entry| entry.mode != FileMode::Link) {
                found = (tree, Some(entry.blob));
            }
        }
        // An event from another agentcov store names its exact content, so nothing is guessed.
        Ok((found.0, event.blob.map_or(found.1, |named| self.stored_blob(named))))
    }

    /// `blob`, if we have that content or can copy it from git.
    fn stored_blob(&self, blob: BlobId) -> Option<BlobId> {
        let snapshots = self.record.snapshots;
        let from_git = || snapshots.put_blob(&self.repository.as_ref()?.0.find_blob(blob.0).ok()?.data).ok();
        snapshots.blob(blob).map(|_| blob).ok().or_else(from_git)
    }

    fn checked_out_at(&mut self, time: Timestamp) -> Option<TreeId> {
        let Recording { worktree, snapshots, .. } = self.record;
        let moves = self.checkouts.partition_point(|checkout| checkout.at <= time);
        *self
            .trees
            .entry((moves, time.seconds() / 60))
            .or_insert_with(|| commit_at(worktree, snapshots, None, time, self.present))
    }
}
