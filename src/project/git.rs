//! The user's git repository, which we only read.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::Project;
use crate::model::{RelPath, Timestamp};

#[derive(Clone, Debug)]
pub struct GitDirs {
    /// This work tree's own: `HEAD` and the index.
    pub own: PathBuf,
    /// Shared by all linked work trees: objects, refs and `info`.
    pub common: PathBuf,
}

impl GitDirs {
    /// `None` unless `top` is the top of a work tree. Opens no repository, so hooks can afford it.
    pub fn at(top: &Path) -> Option<Self> {
        let marker = top.join(".git");
        let own = if marker.metadata().ok()?.is_dir() {
            marker
        } else {
            top.join(fs::read_to_string(marker).ok()?.strip_prefix("gitdir:")?.trim())
        };
        let common =
            fs::read_to_string(own.join("commondir")).map_or(own.clone(), |path| own.join(path.trim()));
        own.join("HEAD").exists().then_some(Self { own, common })
    }

    pub fn is_linked_work_tree(&self) -> bool {
        self.own != self.common
    }

    pub fn is_submodule(&self) -> bool {
        !self.is_linked_work_tree()
            && self.own.iter().skip_while(|name| *name != ".git").any(|name| name == "modules")
    }

    pub fn exclude_file(&self) -> PathBuf {
        self.common.join("info/exclude")
    }

    pub fn index_file(&self) -> PathBuf {
        self.own.join("index")
    }

    /// Good for the few settings that git itself writes when it makes a repository.
    fn has_setting(&self, key: &str, value: &str) -> bool {
        let config = fs::read(self.common.join("config")).unwrap_or_default().to_ascii_lowercase();
        config.lines().any(|line| line.trim_ascii().starts_with_str(key) && line.contains_str(value))
    }
}

/// What the user's index holds.
pub struct Tracked(gix::index::File);

impl Tracked {
    /// `None` when there is no index that can be read.
    pub fn read(git: &GitDirs) -> Option<Self> {
        let sha256 = git.has_setting("objectformat", "sha256");
        let hash = if sha256 { gix::hash::Kind::Sha256 } else { gix::hash::Kind::Sha1 };
        gix::index::File::at(git.index_file(), hash, true, Default::default()).ok().map(Self)
    }

    /// Those of the project's repository or, without one, the files of the bundle that it was laid out
    /// from. The sender's repository may have tracked files that the ignore rules name.
    pub fn of(project: &Project) -> Option<Self> {
        let Some(git) = &project.git else {
            let file = project.root.join(super::UNPACKED_INDEX);
            return gix::index::File::at(file, gix::hash::Kind::Sha1, true, Default::default())
                .ok()
                .map(Self);
        };
        Self::read(git)
    }

    pub fn note_unpacked(project: &Project, files: &[&RelPath]) -> Result<()> {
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
        let mut file = gix::index::File::from_state(index, project.root.join(super::UNPACKED_INDEX));
        Ok(file.write(Default::default(), Default::default())?)
    }

    /// Whether `path` is tracked, or is a folder with a tracked file in it.
    pub fn holds(&self, path: &RelPath) -> bool {
        self.0.entry_range(path.as_str().into()).is_some()
            || self.0.prefixed_entries(format!("{path}/").as_str().into()).is_some()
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

pub struct Git(pub gix::Repository);

impl Git {
    /// `None` when the project has no repository.
    pub fn open(project: &Project) -> Result<Option<Self>> {
        if project.git.is_none() {
            return Ok(None);
        }
        let repository = gix::open_opts(&project.root, gix::open::Options::isolated())
            .with_context(|| format!("cannot open the git repository of {}", project.root.display()))?;
        Ok(Some(Self(repository)))
    }

    /// The commit that a revision such as `v1`, `HEAD~2` or an abbreviated id leads to.
    pub fn commit(&self, revision: &str) -> Option<ObjectId> {
        Some(self.0.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id)
    }

    /// The commit that was checked out at `time`: by the reflog when it reaches back that far, else
    /// the last one on the present branch that had been made by then.
    pub fn checked_out_at(&self, time: Timestamp) -> Option<ObjectId> {
        let logged = self.checkouts().into_iter().take_while(|checkout| checkout.at <= time).last();
        let logged = logged.map(|checkout| checkout.commit).filter(|commit| self.0.has_object(commit));
        logged.or_else(|| self.back_to(self.0.head_id().ok()?.detach(), time))
    }

    /// The commit, or the nearest of its first parents, that had been made by `time`.
    pub fn back_to(&self, commit: ObjectId, time: Timestamp) -> Option<ObjectId> {
        let parent = |commit: &gix::Commit<'_>| self.0.find_commit(commit.parent_ids().next()?).ok();
        std::iter::successors(self.0.find_commit(commit).ok(), parent)
            .find(|commit| commit.time().is_ok_and(|made| made.seconds <= time.seconds()))
            .map(|commit| commit.id)
    }

    /// Whether a checkout may turn LF into CRLF, by the user's settings or the top `.gitattributes`.
    pub fn converts_line_endings(&self) -> bool {
        let attributes = self.0.workdir().and_then(|top| fs::read(top.join(".gitattributes")).ok());
        let user = gix::config::File::from_globals().ok();
        let local = self.0.config_snapshot();
        let setting = |key: &str| local.string(key).or_else(|| user.as_ref()?.string(key));
        attributes.is_some_and(|attributes| attributes.contains_str("eol=crlf"))
            || setting("core.autocrlf").is_some_and(|value| value == "true")
            || setting("core.eol").is_some_and(|value| value == "crlf")
    }

    /// Where `HEAD` moved to and when, oldest first.
    pub fn checkouts(&self) -> Vec<Checkout> {
        let log = fs::read(self.0.git_dir().join("logs/HEAD")).unwrap_or_default();
        let checkout = |line: gix::refs::file::log::LineRef<'_>| {
            let kind = match line.message.split(|byte| b": ".contains(byte)).next() {
                Some(b"commit") => CheckoutKind::Commit,
                Some(b"reset") => CheckoutKind::Reset,
                _ => CheckoutKind::Move,
            };
            Checkout { at: Timestamp::from_parts(line.signature.seconds(), 0), commit: line.new_oid(), kind }
        };
        gix::refs::file::log::iter::forward(&log).flatten().map(checkout).collect()
    }
}

/// One line of the reflog.
#[derive(Clone, Copy, Debug)]
pub struct Checkout {
    pub at: Timestamp,
    pub commit: ObjectId,
    pub kind: CheckoutKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckoutKind {
    /// The commit was made of the files.
    Commit,
    /// The files were made of the commit.
    Move,
    Reset,
}
