//! Works out which worktree each call of a session belongs to.
//!
//! A call belongs to the worktrees whose files it writes, else to the one whose files it reads, else to
//! the one that it ran in. A call that touches none stays with the call before it.

use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::fit::{NamedPaths, edited_our_files};
use crate::agents::Transcript;
use crate::ingest::call::TranscriptCall;
use crate::ingest::paths::PathMapper;
use crate::ingest::replay::{announced_commits, commit_at};
use crate::model::{Action, Call, SessionId, TreeId, WorktreeId, hinted, path};
use crate::repo::{Git, Worktree, WorktreeMap};
use crate::shell::{self, Reach};
use crate::snapshot::SnapshotStore;

/// How many folders that a session moves to are tested for being a checkout of the project.
const MAX_MOVES: usize = 8;

/// The repository, as far as it is needed to place sessions in it.
pub(super) struct Checkouts<'a> {
    /// The worktree that the command runs in, and its files.
    pub worktree: &'a Worktree,
    pub present: Option<TreeId>,
    pub snapshots: &'a SnapshotStore,
    pub worktrees: Vec<Worktree>,
    pub map: WorktreeMap,
    /// The sessions from other checkouts that get timelines of their own.
    pub apart: FxHashSet<SessionId>,
}

/// The top folder of a checkout that a session worked in.
#[derive(Clone)]
pub(super) struct Folder {
    pub root: String,
    /// The timeline that its calls go to.
    pub worktree: WorktreeId,
    pub mapper: PathMapper,
}

impl Checkouts<'_> {
    pub fn worktree(&self, id: &WorktreeId, root: &str) -> Worktree {
        if *id == self.worktree.id {
            return self.worktree.clone();
        }
        let known = self.worktrees.iter().find(|worktree| worktree.id == *id);
        known.cloned().unwrap_or_else(|| self.worktree.repository.worktree_at(root.as_ref()))
    }

    fn local(&self, worktree: WorktreeId, root: &str) -> Folder {
        let mut mapper = PathMapper::local(&self.worktree(&worktree, root));
        mapper.add_root(root);
        Folder { root: root.into(), worktree, mapper }
    }

    fn here(&self) -> Folder {
        self.local(self.worktree.id.clone(), &self.worktree.root.to_string_lossy())
    }

    /// The worktree that `folder` is or was in, unless it is in another repository inside that one.
    pub fn holding(&self, folder: &str) -> Option<Folder> {
        if !path::is_absolute(folder) || !path::is_within_limits(folder) {
            return None;
        }
        let owns = |worktree: &Worktree| worktree.exists() && worktree.owns_folder(folder.as_ref());
        if let Some((id, root)) = self.map.root_of(folder) {
            let worktree = self.worktree(&id, root);
            if !worktree.exists() || worktree.root != Path::new(root) || owns(&worktree) {
                return Some(self.local(id, root));
            }
        }
        // The folder may be reached through a link.
        let worktree = [self.worktree].into_iter().chain(&self.worktrees).find(|worktree| owns(worktree))?;
        Some(self.local(worktree.id.clone(), &worktree.root.to_string_lossy()))
    }

    /// The first folder of a session that has steps, which are in `worktree`.
    pub fn stored(&self, worktree: WorktreeId, root: Option<&str>) -> Folder {
        match root {
            Some(root) if self.map.root_of(root).is_none_or(|(_, top)| top != root) => {
                Folder { root: root.into(), worktree, mapper: PathMapper::foreign(root) }
            }
            Some(root) => self.local(worktree, root),
            None => match self.worktrees.iter().find(|known| known.id == worktree) {
                Some(known) => self.local(worktree, &known.root.to_string_lossy()),
                None => self.here(),
            },
        }
    }

    /// The folder in which a session began that no hook has reported. One that ran elsewhere goes to the
    /// current worktree, if it is of this project.
    pub fn first_folder(&self, transcript: &Transcript, calls: &[&Call]) -> Result<Folder> {
        let first_named = || calls.iter().map(|call| &*call.cwd).find(|cwd| path::is_absolute(cwd));
        let cwd = transcript.cwd.as_deref().or_else(first_named).unwrap_or_default();
        if let Some(folder) = self.holding(cwd) {
            return Ok(folder);
        }
        let (here, named) = (self.here(), NamedPaths::of(cwd, calls.iter().copied()));
        let is_placed = path::is_absolute(cwd) && path::is_within_limits(cwd);
        let fit = |tree: Option<TreeId>| {
            anyhow::Ok(
                tree.map(|tree| named.best_root(&here.root, self.snapshots, tree)).transpose()?.flatten(),
            )
        };
        let mut root = fit(self.present)?;
        // A session that does not say where it ran is from here, unless its paths lead elsewhere.
        if root.is_none() && !is_placed && named.may_be_in(&here.mapper) {
            return Ok(here);
        }
        if let (None, Some(present)) = (&root, self.present) {
            // The project may have been rearranged since.
            root = fit(commit_at(
                self.worktree,
                self.snapshots,
                transcript.commit.as_deref(),
                transcript.started,
                present,
            ))?;
        }
        if root.is_none()
            && is_placed
            && (named.is_empty() || names_our_commit(self.worktree, transcript, calls)?)
        {
            root = Some(path::join(cwd, "."));
        }
        tracing::debug!(session = %transcript.session, cwd, ?root, "fitted a session from another folder");
        let root = root.ok_or_else(|| {
            let cwd = if cwd.is_empty() { "another folder" } else { cwd };
            let (session, root) = (&transcript.session, self.worktree.root.display());
            hinted(
                format!(
                    "session {session} ran in {cwd}, and the files that it names are not those of {root}"
                ),
                "run this in that session's project",
            )
        })?;
        let worktree = match self.map.root_of(&root) {
            Some((id, top)) if top == root => id,
            _ if self.apart.contains(&transcript.session) => {
                self.worktree.repository.worktree_at(root.as_ref()).id
            }
            _ => here.worktree,
        };
        Ok(self.stored(worktree, Some(&root)))
    }
}

/// Whether a session began on one of the repository's commits, or made one.
pub(super) fn names_our_commit(
    worktree: &Worktree,
    transcript: &Transcript,
    calls: &[&Call],
) -> Result<bool> {
    let Some(git) = Git::open(worktree)? else { return Ok(false) };
    let is_id = |id: &&str| id.len() >= 7 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Git prints short ids, which match by chance in a large repository, so the subject must match too.
    let is_ours = |(id, subject): (String, &str)| {
        let commit = git.commit(&id).and_then(|id| git.0.find_commit(id).ok());
        commit.is_some_and(|commit| commit.message().is_ok_and(|message| *message.summary() == *subject))
    };
    Ok(transcript.commit.as_deref().filter(is_id).is_some_and(|id| git.commit(id).is_some())
        || calls.iter().flat_map(|call| announced_commits(call)).any(is_ours))
}

/// The folders of one session. The first is where it began.
pub(super) struct SessionFolders<'c, 'a> {
    checkouts: &'c Checkouts<'a>,
    map: WorktreeMap,
    folders: Vec<Folder>,
}

impl<'c, 'a> SessionFolders<'c, 'a> {
    pub fn new(checkouts: &'c Checkouts<'a>, first: Folder) -> Self {
        Self { checkouts, map: checkouts.map.clone(), folders: vec![first] }
    }

    /// Sets the folder of each call. One that writes in several worktrees is repeated for each.
    pub fn assign(mut self, calls: Vec<TranscriptCall>) -> Result<(Vec<Folder>, Vec<TranscriptCall>)> {
        self.add_created_worktrees(&calls);
        self.add_moves(&calls)?;
        self.add_edited_by_path(&calls)?;
        let (mut assigned, mut folder) = (Vec::with_capacity(calls.len()), 0);
        for mut call in calls {
            let mut written: Vec<_> = call.writes.paths().filter_map(|path| self.index_of(&path)).collect();
            written.sort_unstable();
            written.dedup_by(|one, other| self.folders[*one].worktree == self.folders[*other].worktree);
            folder = written.pop().or_else(|| self.worked_in(&call)).unwrap_or(folder);
            assigned.extend(written.into_iter().map(|folder| TranscriptCall { folder, ..call.clone() }));
            call.folder = folder;
            assigned.push(call);
        }
        Ok((self.folders, assigned))
    }

    /// The worktrees that the session added or removed may be gone, but its commands say where they were.
    fn add_created_worktrees(&mut self, calls: &[TranscriptCall]) {
        for TranscriptCall { call, .. } in calls {
            let Action::Shell { command } = &call.action else { continue };
            if !command.contains("worktree ") {
                continue;
            }
            for git in shell::git_commands(command, &call.cwd) {
                let is_value = |at: usize| matches!(&*git.words[at - 1], "-b" | "-B" | "--reason");
                let target =
                    (1..git.words.len()).find(|at| !git.words[*at].starts_with('-') && !is_value(*at));
                if let Some(target) = target.map(|at| &git.words[at])
                    && git.verb == "worktree"
                    && matches!(&*git.words[0], "add" | "remove")
                    && !target.contains(shell::UNKNOWN)
                    && self.index_of(&git.cwd).is_some()
                    && (git.words[0] == "add" || target.contains('/'))
                    && !call.failed
                {
                    self.map.add(&path::join(&git.cwd, target));
                }
            }
        }
    }

    /// Adds the other checkouts of the project that the session moved to.
    fn add_moves(&mut self, calls: &[TranscriptCall]) -> Result<()> {
        let (Checkouts { snapshots, present, .. }, mut tried) = (self.checkouts, FxHashSet::default());
        let is_local = self.folders[0].mapper.is_local();
        for (index, TranscriptCall { call, .. }) in calls.iter().enumerate() {
            if tried.len() == MAX_MOVES || self.index_of(&call.cwd).is_some() || !tried.insert(&call.cwd) {
                continue;
            }
            // A folder that is on this machine, and is no worktree of ours, is another project.
            let Some(present) = present else { continue };
            if is_local && Path::new(&call.cwd).exists() {
                continue;
            }
            let there = calls[index..].iter().map(|later| &later.call).filter(|later| later.cwd == call.cwd);
            let root =
                NamedPaths::of(&call.cwd, there).best_root(&self.folders[0].root, snapshots, *present)?;
            let Some(root) = root.filter(|root| path::below(&call.cwd, root).is_some()) else { continue };
            let first = &self.folders[0];
            let returns =
                calls[index..].iter().any(|later| path::below(&later.call.cwd, &first.root).is_some());
            tracing::debug!(root, returns, "a session moved to another checkout");
            if is_local || returns {
                self.map.add(&root);
            } else {
                // It was resumed after its project had been moved or copied.
                self.folders.push(Folder {
                    worktree: first.worktree.clone(),
                    mapper: PathMapper::foreign(&root),
                    root,
                });
            }
        }
        Ok(())
    }

    /// Adds a checkout that is gone, and that the session edited without moving to it.
    fn add_edited_by_path(&mut self, calls: &[TranscriptCall]) -> Result<()> {
        let Checkouts { worktree, snapshots, present: Some(present), .. } = self.checkouts else {
            return Ok(());
        };
        let is_stray = |call: &&TranscriptCall| {
            !call.writes.by_shell && call.writes.paths().any(|path| self.index_of(&path).is_none())
        };
        let strays: Vec<_> = calls.iter().filter(is_stray).map(|call| &call.call).collect();
        if strays.is_empty() {
            return Ok(());
        }
        let root = NamedPaths::of("", strays.iter().copied()).best_root(
            &self.folders[0].root,
            snapshots,
            *present,
        )?;
        if let Some(root) = root.filter(|root| !Path::new(root).exists())
            && self.index_of(&root).is_none()
            && Git::open(worktree)?.is_some_and(|git| edited_our_files(&git, &strays))
        {
            self.map.add(&root);
        }
        Ok(())
    }

    /// The folder of a call that names no file as written.
    fn worked_in(&mut self, TranscriptCall { call, writes, .. }: &TranscriptCall) -> Option<usize> {
        let has_choice = self.map.roots().nth(1).is_some() || self.folders.len() > 1;
        let named: Vec<String> = match &call.action {
            Action::Read { paths, .. } | Action::Search { paths, .. } => {
                paths.iter().map(|given| path::join(&call.cwd, given)).collect()
            }
            Action::Shell { command } if has_choice || command.contains("worktrees") => {
                let gits =
                    shell::git_commands(command, &call.cwd).into_iter().filter(|git| git.verb != "worktree");
                let mut named: Vec<_> = gits.map(|git| git.cwd).collect();
                if named.is_empty() && writes.reach == Reach::Nothing {
                    let mentions = shell::mentions(command, &call.cwd)
                        .into_iter()
                        .filter(|mention| mention.word.contains('/'));
                    named.extend(mentions.map(|mention| mention.path()));
                }
                named.extend(shell::commands(command, &call.cwd).pop().and_then(|last| last.cwd));
                named
            }
            _ => Vec::new(),
        };
        named.iter().chain([&call.cwd]).find_map(|path| self.index_of(path))
    }

    /// The innermost folder that holds `path`.
    fn index_of(&mut self, path: &str) -> Option<usize> {
        let holding =
            (0..self.folders.len()).filter(|index| path::below(path, &self.folders[*index].root).is_some());
        let known = holding.max_by_key(|index| self.folders[*index].root.len());
        let known_root = known.map_or("", |index| &self.folders[index].root);
        let inner = self.map.root_of(path).filter(|(_, root)| root.len() > known_root.len());
        let folder = match (inner, known) {
            (Some((id, root)), _) => self.checkouts.local(id, root),
            (None, Some(index)) if !self.folders[index].mapper.is_local() => {
                // An agent's worktree inside a checkout on another machine.
                let twin = path::join(
                    &self.checkouts.worktree.root.to_string_lossy(),
                    path::below(path, known_root)?,
                );
                let Some((id, top)) =
                    self.map.root_of(&twin).filter(|(id, _)| *id != self.checkouts.worktree.id)
                else {
                    return known;
                };
                let root = &path[..path.len().checked_sub(twin.len() - top.len())?];
                if root.len() <= known_root.len() {
                    return known;
                }
                Folder { root: root.into(), worktree: id, mapper: PathMapper::foreign(root) }
            }
            (None, _) => return known,
        };
        self.folders.push(folder);
        Some(self.folders.len() - 1)
    }
}
