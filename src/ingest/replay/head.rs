//! Follows the commit that was checked out, and the files with it.
//!
//! A commit made here holds the files as they were, so it corrects replay. A move to any other
//! commit changes the files. The reflog shows both. Without it, commands and their output do.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::commits::{Commit, Commits};
use super::files::{Basis, FileVersions};
use super::git_calls::{GitEvent, announced_commits};
use super::inputs::{Inputs, ReplayContext};
use super::repair::{Proof, learn, learn_together};
use super::slot::Slot;
use crate::model::{Entry, RelPath, Timestamp, TreeId};
use crate::repo::CheckoutKind;
use crate::shell::Reach;

/// A commit, and the files that a checkout of it gives.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub commit: Commit,
    pub tree: TreeId,
}

impl Head {
    /// `None` for a commit whose files are not all here, as in a partial clone.
    pub fn of(inputs: &Inputs<'_>, commit: Commit) -> Option<Self> {
        let ReplayContext { current, snapshots, present, cache, .. } = inputs.context;
        let git = &inputs.commits.as_ref()?.git;
        let import = || {
            let tree = snapshots.import_commit(current, git, commit.id, present.tree)?;
            // A file that is too large to capture today is not thereby deleted.
            let skipped: Vec<_> =
                present.skipped.iter().filter_map(|(path, _)| Some((RelPath::new(path)?, None))).collect();
            anyhow::Ok(cache.states.keep(commit.id, snapshots.edit_tree(tree, &skipped)?, 0))
        };
        let known = || cache.states.get(&commit.id);
        let tree = known().or_else(|| {
            let _turn = cache.importing.lock();
            known().or_else(|| {
                import()
                    .inspect_err(|error| tracing::debug!(commit = %commit.id, "cannot read it: {error:#}"))
                    .ok()
            })
        })?;
        Some(Self { commit, tree })
    }
}

/// A file that was stashed: its path, its content then, and what took its place.
type Stashed = (RelPath, Option<Entry>, Option<Entry>);

pub(super) struct HeadTracker<'a> {
    inputs: &'a Inputs<'a>,
    pub head: Option<Head>,
    /// How many lines of the reflog have been applied.
    checkouts_done: usize,
    /// A call made a commit that the repository lacks, so today's files may lack its work too.
    pub has_lost_commit: bool,
    stashes: Vec<Vec<Stashed>>,
}

impl<'a> HeadTracker<'a> {
    /// `named` is the commit that the transcript says was checked out at its start.
    pub fn new(inputs: &'a Inputs<'a>, named: Option<&str>) -> Self {
        let checkouts_done = inputs.commits.as_ref().map_or(0, |commits| commits.checkouts_before().len());
        let mut tracker =
            Self { inputs, head: None, checkouts_done, has_lost_commit: false, stashes: Vec::new() };
        let first = inputs
            .commits
            .as_ref()
            .and_then(|commits| commits.at_start(named, || tracker.first_commit_shown()));
        tracker.head = first.and_then(|commit| tracker.import(commit));
        tracker
    }

    fn import(&self, commit: Commit) -> Option<Head> {
        Head::of(self.inputs, commit)
    }

    /// The commit that the calls show to have been checked out, before any of them moves `HEAD`.
    fn first_commit_shown(&self) -> Option<Commit> {
        let commits = self.inputs.commits.as_ref()?;
        let by_call = self.inputs.git_events.iter().enumerate();
        let events = by_call.flat_map(|(index, events)| events.iter().map(move |event| (index, event)));
        events.take_while(|(_, event)| !matches!(event, GitEvent::Move(_) | GitEvent::HardReset(_))).find_map(
            |(index, event)| match event {
                GitEvent::Shows(id) => commits.get(commits.git.commit(id)?),
                GitEvent::Commit => commits.get(self.made_by(index).first()?.parent?),
                _ => None,
            },
        )
    }

    /// Whether the commit that was checked out at the end has another version of the file than `HEAD`.
    pub fn is_committed_since(&self, path: &RelPath) -> bool {
        let (Some(commits), Some(then), Some(last)) =
            (&self.inputs.commits, self.head, self.inputs.head_at_end)
        else {
            return false;
        };
        last.tree != then.commit.tree && commits.blob_at(&last, path) != commits.blob_at(&then.commit, path)
    }

    /// Follows what others did to `HEAD` before a call.
    pub fn follow_others(&mut self, files: &mut FileVersions<'a>, index: usize) -> Result<()> {
        let (until, slot) = (*self.inputs.span(index).start(), Slot::before_call(index));
        if self.follow_reflog(files, Timestamp(until.0 - 1), slot)? {
            return Ok(());
        }
        let named = self.inputs.calls[index].commit.as_deref().zip(self.inputs.commits.as_ref());
        let named = named.and_then(|(named, commits)| self.import(commits.get(commits.git.commit(named)?)?));
        self.follow_unlogged_commits(files, until, slot)?;
        if let Some(named) = named
            && self.head.is_some_and(|head| head.commit.id != named.commit.id)
        {
            self.had_moved(files, named, index, true)?;
        }
        Ok(())
    }

    fn follow_unlogged_commits(
        &mut self,
        files: &mut FileVersions<'a>,
        until: Timestamp,
        slot: Slot,
    ) -> Result<()> {
        // With no reflog, a commit on top of ours was made here if it holds what we changed. Most
        // likely it was too if the same person made it, and made no other.
        while let (Some(head), Some(commits)) = (self.head, &self.inputs.commits) {
            // Our last commit is known only as a rebase remade it, so its children are not here.
            if self.import(head.commit).is_some_and(|real| real.tree != head.tree) {
                break;
            }
            let since = self.inputs.began.max(head.commit.committed);
            let children = commits.children_of(head.commit.id);
            let (mut ours, mut is_guess) = (None, false);
            let recent = children.iter().filter(|child| (since..until).contains(&child.committed));
            for child in recent.filter_map(|child| self.import(*child)) {
                for change in self.inputs.snapshots.diff(head.tree, child.tree)? {
                    ours = ours.or((files.latest(&change.path)? == change.after).then_some(child));
                }
                if ours.is_none()
                    && children.len() == 1
                    && commits.have_one_committer(head.commit, child.commit)
                {
                    (ours, is_guess) = (Some(child), true);
                }
            }
            if is_guess {
                files.doubt(slot..self.inputs.last_slot());
            }
            match ours {
                Some(child) => self.committed(files, child, slot)?,
                None => break,
            }
        }
        Ok(())
    }

    /// Applies the reflog up to `until`. False when there is none to go by.
    fn follow_reflog(&mut self, files: &mut FileVersions<'a>, until: Timestamp, slot: Slot) -> Result<bool> {
        while let Some(commits) = self.inputs.commits.as_ref().filter(|commits| commits.is_logged()) {
            let Some(checkout) =
                commits.checkouts.get(self.checkouts_done).filter(|next| next.at <= until).copied()
            else {
                return Ok(true);
            };
            self.checkouts_done += 1;
            let Some(new) = commits.get(checkout.commit).and_then(|commit| self.import(commit)) else {
                continue;
            };
            match checkout.kind {
                CheckoutKind::Commit => self.committed(files, new, slot)?,
                CheckoutKind::Move => self.moved(files, new, slot)?,
                // Whether the files went along is not logged.
                CheckoutKind::Reset => {
                    if self.head.is_some_and(|old| old.tree != new.tree) {
                        files.doubt(slot..self.inputs.last_slot());
                    }
                    files.resets.push((slot, new.tree));
                    self.head = Some(new);
                }
            }
        }
        Ok(false)
    }

    /// Follows the call's own git commands.
    pub fn follow_git(&mut self, files: &mut FileVersions<'a>, index: usize) -> Result<()> {
        let (call, slot, events) =
            (&self.inputs.calls[index], Slot::of_call(index), &self.inputs.git_events[index]);
        let moves_head =
            |event: &GitEvent| matches!(event, GitEvent::Commit | GitEvent::Move(_) | GitEvent::HardReset(_));
        let last_move = events.iter().rposition(moves_head);
        let old = self.head;
        let is_logged = self.inputs.is_logged();
        let is_logged_move = |commits: &Commits<'_>| {
            let mut during =
                commits.checkouts[self.checkouts_done..].iter().take_while(|checkout| checkout.at <= call.at);
            during.any(|checkout| checkout.kind == CheckoutKind::Move)
        };
        if events.contains(&GitEvent::Merge)
            && !self.inputs.commits.as_ref().is_some_and(|commits| is_logged && is_logged_move(commits))
        {
            files.unlogged_moves.push(index);
        }
        for (position, event) in events.iter().enumerate() {
            let Some(commits) = &self.inputs.commits else { break };
            let resolve = |revision: &str| self.import(commits.as_of(revision, call.at)?);
            if is_logged && Some(position) == last_move {
                self.follow_reflog(files, call.at, slot)?;
            } else if !is_logged {
                match event {
                    GitEvent::Commit => self.follow_commits(files, index)?,
                    GitEvent::Move(Some(revision)) | GitEvent::HardReset(revision)
                        if !revision.starts_with("HEAD") =>
                    {
                        resolve(revision).map_or(Ok(()), |new| self.moved(files, new, slot))?;
                    }
                    GitEvent::Move(_) => {
                        self.made_by(index)
                            .pop()
                            .and_then(|made| self.import(made))
                            .map_or(Ok(()), |new| self.moved(files, new, slot))?;
                    }
                    GitEvent::Shows(id) => match (resolve(id), last_move.filter(|last| *last < position)) {
                        (Some(new), Some(last)) if events[last] != GitEvent::Commit => {
                            self.moved(files, new, slot)?
                        }
                        (Some(new), Some(_)) => self.committed_on_parent(files, new, index)?,
                        (Some(new), None) => drop(self.had_moved(files, new, index, true)?),
                        (None, _) => {}
                    },
                    _ => {}
                }
            }
            match event {
                GitEvent::Commit
                    if events.ends_with(&[GitEvent::StageAll, GitEvent::Commit])
                        && position + 1 == events.len() =>
                {
                    self.committed_everything(files, old, index)?;
                }
                GitEvent::HardReset(_) => drop(self.discard(files, &[], old, false, slot)?),
                GitEvent::Stash { paths, includes_untracked } => {
                    let stashed = self.discard(files, paths, self.head, *includes_untracked, slot)?;
                    self.stashes.push(stashed);
                }
                GitEvent::Unstash => match self.stashes.pop() {
                    Some(stashed) => {
                        for (path, entry, clean) in stashed {
                            // Git merges the stash into a file that has changed meanwhile.
                            let basis =
                                if files.latest(&path)? == clean { Basis::Known } else { Basis::Suspect };
                            files.push(&path, slot, entry, basis);
                        }
                    }
                    None if files.unlogged_moves.last() != Some(&index) => files.unlogged_moves.push(index),
                    None => {}
                },
                _ => {}
            }
        }
        Ok(())
    }

    /// The commits that a call made, oldest first.
    fn made_by(&self, index: usize) -> Vec<Commit> {
        let Some(commits) = &self.inputs.commits else { return Vec::new() };
        let mut made = self.line_during(index, |commit| commit.committed);
        if made.is_empty() {
            made.extend(
                announced_commits(&self.inputs.calls[index].call)
                    .filter_map(|(id, _)| commits.get(commits.git.commit(&id)?)),
            );
        }
        made
    }

    /// Of the commits whose `time` falls within a call, the line that is likeliest to be its own,
    /// oldest first. Hooks, other worktrees and other people commit to other branches meanwhile.
    fn line_during(&self, index: usize, time: impl Fn(&Commit) -> Timestamp) -> Vec<Commit> {
        let (Some(commits), span) = (&self.inputs.commits, self.inputs.span(index)) else {
            return Vec::new();
        };
        let during: FxHashMap<_, _> = (commits.near().iter().filter(|commit| span.contains(&time(commit))))
            .map(|commit| (commit.id, *commit))
            .collect();
        let announced: Vec<_> = announced_commits(&self.inputs.calls[index].call).collect();
        let head = self.head.map(|head| head.commit).or(self.inputs.head_at_end);
        let tips = commits.near().iter().filter(|commit| during.contains_key(&commit.id));
        let lines = tips.filter_map(|tip| {
            let mut line: Vec<_> =
                std::iter::successors(Some(*tip), |commit| during.get(&commit.parent?).copied()).collect();
            line.reverse();
            // A rebase keeps the subject.
            let is_announced = line.iter().any(|commit| {
                announced.iter().any(|(_, subject)| commits.subject(*commit).as_deref() == Some(*subject))
            });
            let is_on_head = head.is_some_and(|head| line[0].parent == Some(head.id));
            let is_possible = is_on_head || head.is_none_or(|head| commits.share_files(head, *tip));
            (is_announced || announced.is_empty() && is_possible).then_some((is_on_head, line))
        });
        lines
            .max_by_key(|(is_on_head, line)| (*is_on_head, line.len()))
            .map(|(_, line)| line)
            .unwrap_or_default()
    }

    fn follow_commits(&mut self, files: &mut FileVersions<'a>, index: usize) -> Result<()> {
        let made = self.made_by(index);
        for commit in &made {
            self.import(*commit).map_or(Ok(()), |new| self.committed_on_parent(files, new, index))?;
        }
        // The commit may live on only as a rebase remade it. That still shows the files that were
        // the same below both.
        let (Some(commits), Some(head), []) = (&self.inputs.commits, self.head, &made[..]) else {
            return Ok(());
        };
        let remade = self.line_during(index, |commit| commit.authored).first().copied();
        let Some((new, below)) =
            remade.and_then(|remade| self.import(remade).zip(self.import(commits.get(remade.parent?)?)))
        else {
            return if self.inputs.calls[index].call.failed { Ok(()) } else { self.lost_commit(files, head) };
        };
        let mut same = Vec::new();
        for change in self.inputs.snapshots.diff(below.tree, new.tree)? {
            if self.inputs.snapshots.entry(head.tree, &change.path)? == change.before {
                same.push((change.path, change.after));
            }
        }
        self.committed(
            files,
            Head { tree: self.inputs.snapshots.edit_tree(head.tree, &same)?, ..head },
            Slot::of_call(index),
        )
    }

    fn lost_commit(&mut self, files: &mut FileVersions<'a>, head: Head) -> Result<()> {
        self.has_lost_commit = true;
        for path in files.differing_from(head.tree)? {
            if files.latest(&path)? != self.inputs.snapshots.entry(head.tree, &path)? {
                return Ok(());
            }
        }
        // Replay had nothing to commit, so it missed a change that may be older than the session.
        files.doubt(Slot::START..self.inputs.last_slot());
        Ok(())
    }

    fn committed_on_parent(&mut self, files: &mut FileVersions<'a>, new: Head, index: usize) -> Result<()> {
        let is_on_head = self.head.is_some_and(|head| {
            // The last of these is an amended commit.
            head.commit.id == new.commit.id
                || [Some(head.commit.id), head.commit.parent].contains(&new.commit.parent)
        });
        let parent = || self.import(self.inputs.commits.as_ref()?.get(new.commit.parent?)?);
        if !is_on_head && let Some(parent) = parent() {
            self.had_moved(files, parent, index, true)?;
        }
        self.committed(files, new, Slot::of_call(index))
    }

    fn committed(&mut self, files: &mut FileVersions<'a>, new: Head, slot: Slot) -> Result<()> {
        let old = self.head.replace(new).map_or(TreeId::empty(), |old| old.tree);
        for change in self.inputs.snapshots.diff(old, new.tree)? {
            learn(files, &change.path, slot, change.after, Proof::Record)?;
        }
        Ok(())
    }

    /// A commit of every change shows that the files which it leaves alone had none, whatever replay has.
    fn committed_everything(
        &self,
        files: &mut FileVersions<'a>,
        old: Option<Head>,
        index: usize,
    ) -> Result<()> {
        let call = &self.inputs.calls[index];
        let (Some(old), Some(new)) = (old, self.head) else { return Ok(()) };
        // The call may have written more after the commit.
        if old.commit.id == new.commit.id
            || call.call.failed
            || !call.writes.edits.is_empty()
            || call.writes.reach == Reach::Anything
        {
            return Ok(());
        }
        for path in files.differing_from(new.tree)? {
            let truth = self.inputs.snapshots.entry(new.tree, &path)?;
            if truth.is_some() && truth != files.latest(&path)? {
                learn(files, &path, Slot::before_call(index), truth, Proof::Record)?;
            }
        }
        Ok(())
    }

    fn moved(&mut self, files: &mut FileVersions<'a>, new: Head, slot: Slot) -> Result<()> {
        let Some(old) = self.head.replace(new) else { return Ok(()) };
        for change in self.inputs.snapshots.diff(old.tree, new.tree)? {
            files.push(&change.path, slot, change.after, Basis::Known);
        }
        Ok(())
    }

    /// Records that `HEAD` had moved to `new` at some time before a call. Unless that `is_certain`,
    /// it is believed only if there was a likely moment for it. Says whether it was believed.
    pub fn had_moved(
        &mut self,
        files: &mut FileVersions<'a>,
        new: Head,
        index: usize,
        is_certain: bool,
    ) -> Result<bool> {
        let Some(old) = self.head else { return Ok(false) };
        let mut truths = Vec::new();
        for change in self.inputs.snapshots.diff(old.tree, new.tree)? {
            let ours = files.latest(&change.path)?;
            let last_slot = files.versions(&change.path).last().map_or(Slot::START, |last| last.slot);
            // Edits that came after the commit were made to its version of the file.
            let redone = match change.after {
                Some(entry)
                    if ours != change.before && self.inputs.time_of(last_slot) > new.commit.committed =>
                {
                    let content = files.redo(&change.path, &self.inputs.snapshots.blob(entry.blob)?);
                    content
                        .map(|content| self.inputs.with_content(change.after, &content))
                        .transpose()?
                        .or(ours)
                }
                after => after,
            };
            if ours != redone {
                truths.push((change.path, redone));
            }
        }
        let is_believed = learn_together(files, &truths, index, new.commit.committed, is_certain)?;
        if is_believed {
            self.head = Some(new);
        }
        Ok(is_believed)
    }

    /// Resets files to `HEAD`, if git tracked them at the commit `tracked`. Gives what they were.
    fn discard(
        &self,
        files: &mut FileVersions<'a>,
        paths: &[String],
        tracked: Option<Head>,
        includes_untracked: bool,
        slot: Slot,
    ) -> Result<Vec<Stashed>> {
        let (Some(head), Some(tracked)) = (self.head, tracked) else { return Ok(Vec::new()) };
        let chosen: Vec<_> = paths.iter().filter_map(|path| self.inputs.mapper.locate(path)).collect();
        let mut discarded = Vec::new();
        for path in files.differing_from(head.tree)? {
            let (ours, clean) = (files.latest(&path)?, self.inputs.snapshots.entry(head.tree, &path)?);
            let is_chosen = paths.is_empty() || chosen.iter().any(|chosen| path.below(chosen).is_some());
            if is_chosen
                && ours != clean
                && (includes_untracked
                    || clean.is_some()
                    || self.inputs.snapshots.entry(tracked.tree, &path)?.is_some())
            {
                files.push(&path, slot, clean, Basis::Known);
                discarded.push((path, ours, clean));
            }
        }
        Ok(discarded)
    }
}
