//! Maps the paths of a session, which may have run in another folder or on another machine, onto
//! the project.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::ledger::Ledger;
use crate::model::{Action, Call, RelPath, TreeId, path};
use crate::project::Project;

/// How many of a session's calls are asked where its project lay.
const CALLS_SAMPLED: usize = 400;

pub(super) struct Places<'a> {
    project: &'a Project,
    /// The project's folder, as the session knew it.
    pub root: String,
}

impl<'a> Places<'a> {
    /// For a session that ran in the project itself.
    pub fn here(project: &'a Project) -> Self {
        Self::at(project, project.root.to_string_lossy().into_owned())
    }

    pub fn at(project: &'a Project, root: String) -> Self {
        Self { project, root }
    }

    /// Finds the folder that makes a session's paths fit the files of `present`. `None` when no
    /// folder does.
    pub fn fit<'c>(
        project: &'a Project,
        ledger: &Ledger,
        present: Option<TreeId>,
        cwd: &str,
        calls: impl Iterator<Item = &'c Call>,
    ) -> Result<Option<Self>> {
        let here = Self::here(project);
        if cwd.is_empty() || project.owns_folder(Path::new(cwd)) {
            return Ok(Some(here));
        }
        let Some(present) = present else { return Ok(None) };
        let (files, words) = named_paths(calls.take(CALLS_SAMPLED));
        if files.is_empty() && words.is_empty() {
            return Ok(Some(Self::at(project, path::join(cwd, "."))));
        }
        let folders = std::iter::successors(Some(path::join(cwd, ".")), |folder| {
            Some(folder.rsplit_once('/')?.0.to_owned())
        });
        let mut best = (0, None);
        for places in [here].into_iter().chain(folders.map(|folder| Self::at(project, folder))) {
            let (mut found, mut missing) = (0, 0);
            for (named, is_file) in
                files.iter().map(|file| (file, true)).chain(words.iter().map(|word| (word, false)))
            {
                match places.below_root(named).map(|file| ledger.entry(present, &file)).transpose()? {
                    Some(Some(_)) => found += 1,
                    Some(None) if is_file => missing += 1,
                    _ => {}
                }
            }
            // Every project has a README, so a stray match is not enough.
            if found > best.0 && found * 2 >= missing {
                best = (found, Some(places));
            }
        }
        Ok(best.1)
    }

    /// Where a path made by `model::path::join` lies in the project.
    pub fn locate(&self, path: &str) -> Option<RelPath> {
        let is_here = self.project.root == Path::new(&self.root);
        let Some(in_home) = path.strip_prefix('~') else {
            let through_links = || self.project.locate(Path::new(path));
            return self
                .below_root(path)
                .or_else(|| (is_here && path.starts_with('/')).then(through_links)?);
        };
        let home = if is_here {
            std::env::home_dir()?.to_str()?.to_owned()
        } else {
            let names: Vec<_> = self.root.split('/').collect();
            names.get(..if matches!(*names.get(1)?, "home" | "Users") { 3 } else { 2 })?.join("/")
        };
        self.locate(&path::join("/", &(home + in_home)))
    }

    fn below_root(&self, path: &str) -> Option<RelPath> {
        RelPath::new(path::below(path, &self.root)?)
    }

    /// A path as a person in the project would write it.
    pub fn shorten(&self, cwd: &str, path: &str) -> String {
        match self.locate(&path::join(cwd, path)) {
            Some(inside) if inside.is_root() => ".".into(),
            Some(inside) => inside.to_string(),
            None => path.into(),
        }
    }
}

/// The files that tools were given, and the words of commands, any of which may be a file.
fn named_paths<'c>(calls: impl Iterator<Item = &'c Call>) -> (BTreeSet<String>, BTreeSet<String>) {
    let (mut files, mut words) = (BTreeSet::new(), BTreeSet::new());
    for call in calls.filter(|call| !call.failed) {
        let whole = |given: &str| path::join(&call.cwd, given);
        match &call.action {
            Action::Read { paths, .. } => files.extend(paths.iter().map(|given| whole(given))),
            Action::Edit(edits) => files.extend(edits.iter().map(|edit| whole(&edit.path))),
            Action::Shell { command } => {
                words.extend(
                    command
                        .split(|c: char| c.is_whitespace() || "'\";|&<>()".contains(c))
                        .take(64)
                        .map(whole),
                );
            }
            Action::Search { .. } | Action::Inert | Action::Opaque => {}
        }
    }
    words.retain(|word| !files.contains(word));
    (files, words)
}
