//! Decides in which worktrees an event is recorded.
//!
//! A call belongs to the worktrees whose files it touches, not to the folder where the shell happens
//! to be. A prompt or the end of a turn goes to each repository in which the session has worked.
//! Only the start of a session, or a call that writes there, makes a repository's first record.

use std::path::{Path, PathBuf};

use super::session_notes::SessionNotes;
use super::writes::Writes;
use crate::model::{Action, Call, HookEvent, HookKind, path};
use crate::repo::Worktree;
use crate::shell;
use crate::sys::home;

/// No more of the paths that a call only looks at are followed up. Each costs a few `stat` calls.
const MAX_PATHS_LOOKED_AT: usize = 64;

pub(super) struct Route {
    /// The worktrees in which the call can write come first.
    pub targets: Vec<Target>,
    /// Nothing, for an event that is not a call.
    pub writes: Writes,
}

pub(super) struct Target {
    pub worktree: Worktree,
    pub touch: Touch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Touch {
    Writes,
    /// The call names a path there. It reads it, or passes it to a program that may do anything.
    Names,
    /// The event names no worktree, and the session is at work in this one.
    Nothing,
}

/// `is_new_session` tells a real start from the one that follows a compaction.
pub(super) fn route(event: &HookEvent, is_new_session: bool) -> Route {
    let folder = if event.cwd.is_empty() { "." } else { &event.cwd };
    let mut router = Router {
        // The call may have removed the shell's folder.
        current: Worktree::discover_for_hook(folder.as_ref()).ok(),
        notes: SessionNotes::read(&event.session),
        found: Vec::new(),
        targets: Vec::new(),
    };
    let writes = match &event.kind {
        HookKind::CallStarted(call) => router.follow_call(call, Moment::Start),
        HookKind::CallEnded(call) => router.follow_call(call, Moment::End),
        kind => {
            router.follow_session(kind, is_new_session);
            Writes::default()
        }
    };
    for Target { worktree, touch } in &router.targets {
        tracing::debug!(worktree = %worktree.id, root = %worktree.root.display(), ?touch, "the event is recorded here");
        router.notes.add(worktree);
    }
    Route { targets: router.targets, writes }
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Start,
    End,
}

struct Router {
    /// Where the shell is.
    current: Option<Worktree>,
    notes: SessionNotes,
    /// The worktree, if any, of each folder that has been looked up.
    found: Vec<(PathBuf, Option<Worktree>)>,
    targets: Vec<Target>,
}

impl Router {
    fn follow_session(&mut self, kind: &HookKind, is_new_session: bool) {
        let is_prompt = matches!(kind, HookKind::Prompt(_));
        let begins = match kind {
            HookKind::SessionStarted if is_new_session => true,
            HookKind::SessionStarted | HookKind::Prompt(_) => !self.knows_session(),
            _ => false,
        };
        if begins && let Some(current) = &self.current {
            self.notes.begin_in(current);
        }
        let visits = self.notes.visits().to_vec();
        if is_prompt
            && let Some(first) = visits.first()
            && self.worktree_in(&first.worktree).is_some_and(|first| !first.config.record)
        {
            tracing::debug!("the prompt is dropped, since the session began in a project that opted out");
            return;
        }
        if let Some(current) = self.current.clone() {
            self.add(current, Touch::Nothing);
        }
        for visit in visits.iter().rev() {
            if !self.targets.iter().any(|target| target.worktree.repository.root() == visit.repository)
                && let Some(worktree) =
                    self.worktree_in(&visit.worktree).or_else(|| self.worktree_in(&visit.repository))
            {
                self.add(worktree, Touch::Nothing);
            }
        }
    }

    fn follow_call(&mut self, call: &Call, moment: Moment) -> Writes {
        let whole = |paths: &[String]| Vec::from_iter(paths.iter().map(|given| path::join(&call.cwd, given)));
        let (writes, writes_in, looks_at) = match &call.action {
            Action::Shell { command } => {
                let footprint = self.footprint(call, command, moment);
                (Writes::of_command(footprint.effects), footprint.writes_in, footprint.looks_at)
            }
            Action::Read { paths, .. } | Action::Search { paths, .. } => {
                (Writes::default(), Vec::new(), whole(paths))
            }
            _ => (Writes::of(call), Vec::new(), Vec::new()),
        };
        let mut is_in_a_project = false;
        for written in writes.paths().chain(writes_in) {
            for real in real_paths(&home::expand(written)) {
                is_in_a_project |= self.add_owners(&real, Touch::Writes);
            }
        }
        for named in looks_at.iter().take(MAX_PATHS_LOOKED_AT) {
            is_in_a_project |= self.add_owners(&home::expand(named), Touch::Names);
        }
        if self.targets.is_empty() && !is_in_a_project {
            // Codex gives each call a folder of its own.
            self.add_owners(call.cwd.as_ref(), Touch::Nothing);
        }
        if self.targets.is_empty() {
            self.add_fallback();
        }
        writes
    }

    fn footprint(&self, call: &Call, command: &str, moment: Moment) -> shell::Footprint {
        let footprint = shell::footprint(command, &call.cwd);
        if !footprint.changes_folder {
            return footprint;
        }
        if moment == Moment::Start {
            self.notes.note_starting_folder(call);
            return footprint;
        }
        match self.notes.starting_folder(call) {
            Some(folder) if folder != call.cwd => shell::footprint(command, &folder),
            _ => footprint,
        }
    }

    /// A call that touches no recorded worktree is still a step of its session, unless it was made
    /// in a project that opted out.
    fn add_fallback(&mut self) {
        if let Some(current) = self.current.clone() {
            if !current.config.record {
                return;
            }
            self.add(current, Touch::Nothing);
        }
        for visit in self.notes.visits().to_vec() {
            if self.targets.is_empty()
                && let Some(worktree) = self.worktree_in(&visit.worktree)
            {
                self.add(worktree, Touch::Nothing);
            }
        }
    }

    /// Adds the worktrees whose snapshots hold `path`. False if it lies in no project.
    fn add_owners(&mut self, path: &Path, touch: Touch) -> bool {
        if !path.is_absolute() || !path::is_within_limits(&path.to_string_lossy()) {
            return false;
        }
        let innermost = self.innermost(path).or_else(|| match touch {
            Touch::Writes => self.worktree_in(path.ancestors().find(|folder| folder.is_dir())?),
            Touch::Names | Touch::Nothing => None,
        });
        let Some(inner) = innermost.filter(Worktree::is_project) else { return false };
        let is_own = self.is_own(&inner.root);
        // A repository of dotfiles does not make every file in the home folder part of a project.
        if !is_own && inner.is_home() {
            return false;
        }
        // A clone inside a worktree is in that worktree's snapshots. A linked worktree never is.
        let outer = if inner.id.is_main() { self.own_worktree_around(&inner.root) } else { None };
        if is_own || outer.is_none() {
            self.add(inner, touch);
        }
        if let Some(outer) = outer {
            self.add(outer, touch);
        }
        true
    }

    fn innermost(&mut self, path: &Path) -> Option<Worktree> {
        let is_top = |folder: &&Path| self.is_own(folder) || folder.join(".git").symlink_metadata().is_ok();
        let top = path.ancestors().find(is_top)?;
        self.worktree_in(top)
    }

    fn own_worktree_around(&mut self, root: &Path) -> Option<Worktree> {
        let outer = root.ancestors().skip(1).find(|folder| self.is_own(folder))?;
        self.worktree_in(outer).filter(|outer| outer.is_recorded() && !outer.is_home())
    }

    /// Whether `root` is the top of the shell's worktree, or of one that the session has worked in.
    fn is_own(&self, root: &Path) -> bool {
        self.current.as_ref().is_some_and(|current| current.root == root)
            || self.notes.visits().iter().any(|visit| visit.worktree == root)
    }

    fn worktree_in(&mut self, folder: &Path) -> Option<Worktree> {
        if let Some(current) = self.current.as_ref().filter(|current| current.root == folder) {
            return Some(current.clone());
        }
        if let Some((_, found)) = self.found.iter().find(|(known, _)| known == folder) {
            return found.clone();
        }
        let worktree = Worktree::discover_for_hook(folder).ok();
        self.found.push((folder.into(), worktree.clone()));
        worktree
    }

    /// False if no hook saw the session begin, or if its project has been renamed since.
    fn knows_session(&self) -> bool {
        self.notes.visits().first().is_some_and(|first| first.repository.exists())
    }

    fn add(&mut self, worktree: Worktree, touch: Touch) {
        if self.targets.iter().any(|target| target.worktree.root == worktree.root) {
            return;
        }
        let repository = worktree.repository.root();
        let is_of_session = || {
            self.notes.visits().iter().any(|visit| visit.repository == repository)
                || self.current.as_ref().is_some_and(|current| current.repository.root() == repository)
                    && !self.knows_session()
        };
        if worktree.is_recorded()
            && (touch == Touch::Writes || is_of_session() || worktree.repository.has_store())
        {
            self.targets.push(Target { worktree, touch });
        } else {
            tracing::debug!(root = %worktree.root.display(), ?touch, "not recorded: opted out, no project, or only read");
        }
    }
}

/// Where a write to `path` lands. It may replace a link, or change the file that the link leads to.
pub(super) fn real_paths(path: &Path) -> Vec<PathBuf> {
    if !path.is_absolute() || !path::is_within_limits(&path.to_string_lossy()) {
        return Vec::new();
    }
    let in_real_folder =
        |folder: &Path| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?));
    let mut real = Vec::from_iter(path.ancestors().skip(1).find_map(in_real_folder));
    if path.is_symlink() {
        real.extend(path.canonicalize());
    }
    real
}
