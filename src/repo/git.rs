//! Opens the user's git repository, and gets the objects that it lacks.
//!
//! No ref, index or file of the user's is ever written. A fetch adds objects, as a checkout would.

use std::path::Path;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git_dirs::GitDirs;
use super::git_program::GitCommand;
use super::worktree::Worktree;
use crate::model::RelPath;

pub struct Git(pub gix::Repository, Reflog, Programs);

/// Git deletes a worktree's reflog with the worktree.
#[derive(PartialEq)]
enum Reflog {
    Kept,
    Deleted,
}

/// Whether git may run the programs that its settings name, to apply filters and to fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Programs {
    /// For work that the user did not ask for. A repository is untrusted, so opening one runs nothing.
    Never,
    /// If one fails, the work goes on with what can be had without it.
    IfPossible,
    /// If one fails, that is an error. A search must not test files that no checkout would give.
    Required,
}

impl Git {
    /// `None` when the project has no git repository. For a worktree that was removed, `HEAD` is the
    /// main worktree's.
    pub fn open(worktree: &Worktree) -> Result<Option<Self>> {
        let (path, reflog) = match (&worktree.git, worktree.repository.git_dir()) {
            (Some(_), _) => (worktree.root.as_path(), Reflog::Kept),
            (None, Some(common)) => (common, Reflog::Deleted),
            (None, None) => return Ok(None),
        };
        Ok(Some(Self(open(path)?, reflog, Programs::Never)))
    }

    pub fn with_programs(self, programs: Programs) -> Self {
        Self(self.0, self.1, programs)
    }

    /// Does `work`, which runs programs, if that is allowed. `None` if it is not, or if it failed and
    /// is not required.
    pub fn if_allowed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        match self.2 {
            Programs::Never => Ok(None),
            Programs::IfPossible => {
                Ok(work().inspect_err(|error| tracing::debug!("going on without git: {error:#}")).ok())
            }
            Programs::Required => work().map(Some),
        }
    }

    pub(super) fn has_reflog(&self) -> bool {
        self.1 == Reflog::Kept
    }

    /// Fetches objects by id: what a partial clone left out, or a submodule's commit.
    pub fn fetch(&self, objects: &[ObjectId]) -> Result<()> {
        let config = self.0.config_snapshot();
        let remotes = Vec::from_iter(self.0.remote_names().iter().map(ToString::to_string));
        let is_promisor = |remote: &String| {
            config.string(&*format!("remote.{remote}.promisor")).is_some_and(|on| on == "true")
        };
        let promisor = remotes.into_iter().find(is_promisor);
        let promisor = promisor.or_else(|| Some(config.string("extensions.partialClone")?.to_string()));
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--stdin"];
        let source: &[&str] = match &promisor {
            Some(remote) => &["--filter=blob:none", "--", remote],
            None => &["origin"],
        };
        let ids: String = objects.iter().map(|id| format!("{id}\n")).collect();
        GitCommand::new(&self.0, "fetch").args(&options).args(source).run(ids.as_bytes()).map(drop)
    }

    /// The repository of the submodule that `commit` has at `path`. `None` if it was never cloned.
    pub fn submodule(&self, commit: ObjectId, path: &RelPath) -> Result<Option<Self>> {
        let checked_out =
            self.0.workdir().map(|top| path.on_disk(top)).filter(|top| GitDirs::at(top).is_some());
        // Git keeps the repository of a submodule that has since been moved or removed.
        let folder = match checked_out {
            Some(top) => Some(top),
            None => {
                self.submodule_name(commit, path)?.map(|name| name.on_disk(&self.0.git_dir().join("modules")))
            }
        };
        let repository = folder.filter(|folder| folder.is_dir()).map(|folder| open(&folder)).transpose()?;
        Ok(repository.map(|repository| Self(repository, Reflog::Kept, self.2)))
    }

    fn submodule_name(&self, commit: ObjectId, path: &RelPath) -> Result<Option<RelPath>> {
        let entry = self.0.find_commit(commit)?.tree()?.lookup_entry_by_path(".gitmodules")?;
        let Some(Ok(file)) = entry.map(|entry| entry.object()) else { return Ok(None) };
        let source = gix::config::file::Metadata::api();
        let Ok(modules) = gix::config::File::from_bytes_no_includes(&file.data, source, Default::default())
        else {
            return Ok(None);
        };
        let mut sections = modules.sections_by_name("submodule").into_iter().flatten();
        let section =
            sections.find(|section| section.value("path").is_some_and(|found| found == path.as_str()));
        Ok(section.and_then(|section| RelPath::new(section.header().subsection_name()?.to_str().ok()?)))
    }
}

fn open(path: &Path) -> Result<gix::Repository> {
    gix::open_opts(path, gix::open::Options::isolated())
        .with_context(|| format!("cannot open the git repository of {}", path.display()))
}
