//! Follows the commit that was checked out, and the files with it.
//!
//! A commit made here holds the files as they were, so it corrects replay. A move to any other
//! commit changes the files. The reflog tells of both; without it, commands and their output do.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::commits::Commit;
use super::git_calls::{GitEvent, announced_commits};
use super::history::{Origin, Slot};
use super::repair::Source;
use super::{Replay, Scene};
use crate::model::{Entry, RelPath, Timestamp, TreeId};
use crate::repo::CheckoutKind;

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub commit: Commit,
    pub tree: TreeId,
}

impl Replay<'_> {
    /// `None` too for a commit whose files are not all here, as in a partial clone.
    pub(super) fn import(&self, commit: Commit) -> Option<Head> {
        let Scene { worktree, snapshots, present, recalled } = self.scene;
        let (commits, present) = (self.commits.as_ref()?, present?);
        let import = || {
            let tree =
                snapshots.import_commit(worktree, &commits.repository, commit.id, present.tree).ok()?;
            // A file that is too large to capture today is not thereby deleted.
            let skipped: Vec<_> =
                present.skipped.iter().filter_map(|(path, _)| Some((RelPath::new(path)?, None))).collect();
            Some(recalled.states.keep(commit.id, snapshots.edit_tree(tree, &skipped).ok()?, 0))
        };
        let known = || recalled.states.get(&commit.id);
        let tree = known().or_else(|| {
            let _turn = recalled.importing.lock();
            known().or_else(import)
        })?;
        Some(Head { commit, tree })
    }

    /// Git keeps whole seconds, so a call begins with its second.
    pub(super) fn span(&self, index: usize) -> std::ops::RangeInclusive<Timestamp> {
        let told = &self.calls[index];
        let previous = index.checked_sub(1).map_or(self.began, |previous| self.calls[previous].at);
        let began = Some(told.call.started).filter(|started| started.is_known()).unwrap_or(previous);
        Timestamp::from_parts(began.seconds(), 0)..=told.at
    }

    /// Follows what others did to `HEAD` before a call.
    pub(super) fn follow_others(&mut self, index: usize) -> Result<()> {
        let (until, slot) = (*self.span(index).start(), Slot::before_call(index));
        if self.follow_reflog(Timestamp(until.0 - 1), slot)? {
            return Ok(());
        }
        // With no reflog, a commit on top of ours was made here if it holds what we changed. Most
        // likely it was too if the same person made it, and made no other.
        while let (Some(head), Some(commits)) = (self.head, &self.commits) {
            let since = self.began.max(head.commit.committed);
            let children: Vec<_> =
                commits.near().iter().filter(|commit| commit.parent == Some(head.commit.id)).collect();
            let (mut ours, mut is_guess) = (None, false);
            let recent = children.iter().filter(|child| (since..until).contains(&child.committed));
            for child in recent.filter_map(|child| self.import(**child)) {
                for change in self.snapshots.diff(head.tree, child.tree)? {
                    ours = ours.or((self.history.latest(&change.path)? == change.after).then_some(child));
                }
                if ours.is_none()
                    && children.len() == 1
                    && commits.have_one_committer(head.commit, child.commit)
                {
                    (ours, is_guess) = (Some(child), true);
                }
            }
            if is_guess {
                self.history.doubt(slot..self.end());
            }
            match ours {
                Some(child) => self.committed(child, slot)?,
                None => break,
            }
        }
        Ok(())
    }

    /// Applies the reflog up to `until`. False when there is none to go by.
    pub(super) fn follow_reflog(&mut self, until: Timestamp, slot: Slot) -> Result<bool> {
        while let Some(commits) = self.commits.as_ref().filter(|commits| commits.is_logged()) {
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
                CheckoutKind::Commit => self.committed(new, slot)?,
                CheckoutKind::Move => self.moved(new, slot)?,
                // Whether the files went along is not logged.
                CheckoutKind::Reset => {
                    if self.head.is_some_and(|old| old.tree != new.tree) {
                        self.history.doubt(slot..self.end());
                    }
                    self.head = Some(new);
                }
            }
        }
        Ok(false)
    }

    /// Follows the call's own git commands.
    pub(super) fn follow_git(&mut self, index: usize) -> Result<()> {
        let (told, slot, events) = (&self.calls[index], Slot::of_call(index), self.git_events[index].clone());
        let moves_head =
            |event: &GitEvent| matches!(event, GitEvent::Commit | GitEvent::Move(_) | GitEvent::HardReset(_));
        let last_move = events.iter().rposition(moves_head);
        let old = self.head;
        let is_logged = self.commits.as_ref().is_some_and(|commits| commits.is_logged());
        for (position, event) in events.iter().enumerate() {
            let Some(commits) = &self.commits else { break };
            let resolve = |revision: &str| self.import(commits.as_of(revision, told.at)?);
            if is_logged && Some(position) == last_move {
                self.follow_reflog(told.at, slot)?;
            } else if !is_logged {
                match event {
                    GitEvent::Commit => self.follow_commits(index)?,
                    GitEvent::Move(Some(revision)) | GitEvent::HardReset(revision)
                        if !revision.starts_with("HEAD") =>
                    {
                        resolve(revision).map_or(Ok(()), |new| self.moved(new, slot))?;
                    }
                    GitEvent::Move(_) => {
                        self.made_by(index)
                            .pop()
                            .and_then(|made| self.import(made))
                            .map_or(Ok(()), |new| self.moved(new, slot))?;
                    }
                    GitEvent::Shows(id) => match (resolve(id), last_move.filter(|last| *last < position)) {
                        (Some(new), Some(last)) if events[last] != GitEvent::Commit => {
                            self.moved(new, slot)?
                        }
                        (Some(new), Some(_)) => self.committed_on_parent(new, index)?,
                        (Some(new), None) => drop(self.had_moved(new, index, true)?),
                        (None, _) => {}
                    },
                    _ => {}
                }
            }
            match event {
                GitEvent::HardReset(_) => drop(self.discard(&[], old, slot)?),
                GitEvent::Stash(paths) => {
                    let stashed = self.discard(paths, self.head, slot)?;
                    self.stashes.push(stashed);
                }
                GitEvent::Unstash => {
                    for (path, entry) in self.stashes.pop().unwrap_or_default() {
                        self.history.push(&path, slot, entry, Origin::Suspect);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The commits that a call made, oldest first.
    pub(super) fn made_by(&self, index: usize) -> Vec<Commit> {
        let Some(commits) = &self.commits else { return Vec::new() };
        let mut made = self.line_during(index, |commit| commit.committed);
        if made.is_empty() {
            made.extend(
                announced_commits(&self.calls[index].call)
                    .filter_map(|(id, _)| commits.get(commits.repository.commit(&id)?)),
            );
        }
        made
    }

    /// Of the commits whose `time` falls within a call, the line that is likeliest to be its own,
    /// oldest first. Hooks, other worktrees and other people commit to other branches meanwhile.
    fn line_during(&self, index: usize, time: impl Fn(&Commit) -> Timestamp) -> Vec<Commit> {
        let (Some(commits), span) = (&self.commits, self.span(index)) else { return Vec::new() };
        let during: FxHashMap<_, _> = (commits.near().iter().filter(|commit| span.contains(&time(commit))))
            .map(|commit| (commit.id, *commit))
            .collect();
        let announced: Vec<_> = announced_commits(&self.calls[index].call).collect();
        let head = self.head.map(|head| head.commit).or(self.head_today);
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

    fn follow_commits(&mut self, index: usize) -> Result<()> {
        let made = self.made_by(index);
        for commit in &made {
            self.import(*commit).map_or(Ok(()), |new| self.committed_on_parent(new, index))?;
        }
        // The commit may live on only as a rebase remade it. That still shows the files that were
        // the same below both.
        let (Some(commits), Some(head), []) = (&self.commits, self.head, &made[..]) else {
            return Ok(());
        };
        let remade = self.line_during(index, |commit| commit.authored).first().copied();
        let Some((new, below)) =
            remade.and_then(|remade| self.import(remade).zip(self.import(commits.get(remade.parent?)?)))
        else {
            return if self.calls[index].call.failed { Ok(()) } else { self.lost_commit(head) };
        };
        let mut same = Vec::new();
        for change in self.snapshots.diff(below.tree, new.tree)? {
            if self.snapshots.entry(head.tree, &change.path)? == change.before {
                same.push((change.path, change.after));
            }
        }
        self.committed(
            Head { tree: self.snapshots.edit_tree(head.tree, &same)?, ..head },
            Slot::of_call(index),
        )
    }

    fn lost_commit(&mut self, head: Head) -> Result<()> {
        self.has_lost_commit = true;
        for path in self.history.differing_from(head.tree)? {
            if self.history.latest(&path)? != self.snapshots.entry(head.tree, &path)? {
                return Ok(());
            }
        }
        // Replay had nothing to commit, so it missed a change that may be older than the session.
        self.history.doubt(Slot::START..self.end());
        Ok(())
    }

    fn committed_on_parent(&mut self, new: Head, index: usize) -> Result<()> {
        let is_on_head = self.head.is_some_and(|head| {
            // The last of these is an amended commit.
            head.commit.id == new.commit.id
                || [Some(head.commit.id), head.commit.parent].contains(&new.commit.parent)
        });
        let parent = new
            .commit
            .parent
            .filter(|_| !is_on_head)
            .and_then(|parent| self.import(self.commits.as_ref()?.get(parent)?));
        if let Some(parent) = parent {
            self.had_moved(parent, index, true)?;
        }
        self.committed(new, Slot::of_call(index))
    }

    fn committed(&mut self, new: Head, slot: Slot) -> Result<()> {
        let old = self.head.replace(new).map_or(TreeId::empty(), |old| old.tree);
        for change in self.snapshots.diff(old, new.tree)? {
            self.learn(&change.path, slot, change.after, Source::Record)?;
        }
        Ok(())
    }

    fn moved(&mut self, new: Head, slot: Slot) -> Result<()> {
        let Some(old) = self.head.replace(new) else { return Ok(()) };
        for change in self.snapshots.diff(old.tree, new.tree)? {
            self.history.push(&change.path, slot, change.after, Origin::Known);
        }
        Ok(())
    }

    /// Takes in that `HEAD` had moved to `new` at some time before a call. Unless that `is_certain`,
    /// it is believed only if there was a likely moment for it. Says whether it was believed.
    pub(super) fn had_moved(&mut self, new: Head, index: usize, is_certain: bool) -> Result<bool> {
        let Some(old) = self.head else { return Ok(false) };
        let mut truths = Vec::new();
        for change in self.snapshots.diff(old.tree, new.tree)? {
            let ours = self.history.latest(&change.path)?;
            let last_slot = self.history.versions(&change.path).last().map_or(Slot::START, |last| last.slot);
            // Edits that came after the commit were made to its version of the file.
            let redone = match change.after {
                Some(entry) if ours != change.before && self.time_of(last_slot) > new.commit.committed => {
                    let content = self.history.redo(&change.path, &self.snapshots.blob(entry.blob)?);
                    content.map(|content| self.with_content(change.after, &content)).transpose()?.or(ours)
                }
                after => after,
            };
            if ours != redone {
                truths.push((change.path, redone));
            }
        }
        let is_believed = self.learn_together(&truths, index, new.commit.committed, is_certain)?;
        if is_believed {
            self.head = Some(new);
        }
        Ok(is_believed)
    }

    /// Takes the files that git tracked under `tracked` back to `HEAD`'s. Gives what they were.
    fn discard(
        &mut self,
        paths: &[String],
        tracked: Option<Head>,
        slot: Slot,
    ) -> Result<Vec<(RelPath, Option<Entry>)>> {
        let (Some(head), Some(tracked)) = (self.head, tracked) else { return Ok(Vec::new()) };
        let chosen: Vec<_> = paths.iter().filter_map(|path| self.places.locate(path)).collect();
        let mut discarded = Vec::new();
        for path in self.history.differing_from(head.tree)? {
            let (ours, clean) = (self.history.latest(&path)?, self.snapshots.entry(head.tree, &path)?);
            let is_chosen = paths.is_empty() || chosen.iter().any(|chosen| path.below(chosen).is_some());
            if is_chosen
                && ours != clean
                && (clean.is_some() || self.snapshots.entry(tracked.tree, &path)?.is_some())
            {
                self.history.push(&path, slot, clean, Origin::Known);
                discarded.push((path, ours));
            }
        }
        Ok(discarded)
    }
}
