//! Which files git tracks.

use std::fs;

use anyhow::Result;
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git_dirs::GitDirs;
use super::root::UNPACKED_INDEX;
use super::worktree::Worktree;
use crate::model::{RelPath, Timestamp};

/// The files in git's index.
pub struct Tracked(gix::index::File);

impl Tracked {
    /// `None` when there is no index that can be read.
    pub fn read(git: &GitDirs) -> Option<Self> {
        gix::index::File::at(git.index_file(), git.hash_kind(), true, Default::default()).ok().map(Self)
    }

    /// The files that git tracks in the worktree. Without git, the files of the bundle that it was
    /// unpacked from, since the sender's repository may have tracked files that the ignore rules name.
    pub fn of(worktree: &Worktree) -> Option<Self> {
        let Some(git) = &worktree.git else {
            let file = worktree.root.join(UNPACKED_INDEX);
            return gix::index::File::at(file, gix::hash::Kind::Sha1, true, Default::default())
                .ok()
                .map(Self);
        };
        Self::read(git)
    }

    /// Notes the files that came in the bundle that `worktree` was unpacked from.
    pub fn note_unpacked(worktree: &Worktree, files: &[&RelPath]) -> Result<()> {
        use gix::index::entry::{Flags, Mode};
        let hash = gix::hash::Kind::Sha1;
        let mut index = gix::index::State::new(hash);
        for file in files {
            index.dangerously_push_entry(
                Default::default(),
                hash.null(),
                Flags::empty(),
                Mode::FILE,
                file.as_str().into(),
            );
        }
        index.sort_entries();
        let mut file = gix::index::File::from_state(index, worktree.root.join(UNPACKED_INDEX));
        Ok(file.write(Default::default(), Default::default())?)
    }

    /// Whether `path` is tracked, or is a folder with a tracked file in it.
    pub fn holds(&self, path: &RelPath) -> bool {
        self.0.entry_range(path.as_str().into()).is_some() || self.holds_below(path)
    }

    pub(super) fn holds_below(&self, folder: &RelPath) -> bool {
        self.0.prefixed_entries(format!("{folder}/").as_str().into()).is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.0.entries().iter().map(|entry| entry.path(&self.0).as_bytes())
    }

    /// The blob that git has for `path`, if git last saw the file as it is on disk now. The two
    /// then differ only by git's filters and line-ending rules.
    pub fn clean_blob(&self, path: &RelPath, on_disk: &fs::Metadata) -> Option<ObjectId> {
        let entry = self.0.entry_by_path(path.as_str().into())?;
        let modified = Timestamp::from_parts(entry.stat.mtime.secs.into(), entry.stat.mtime.nsecs.into());
        (u64::from(entry.stat.size) == on_disk.len() && modified == on_disk.modified().ok()?.into())
            .then_some(entry.id)
    }
}
