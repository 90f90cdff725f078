//! Decides which files a rewind replaces, which it leaves alone, and which stop it.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::disk::{self, OnDisk, changed_meanwhile};
use super::journal::{Journal, JournalEntry, RewindKind};
use super::refusal::Refusal;
use super::replacement::{FileReplacement, Obstacle, Version};
use crate::diagnose::{Conflict, Undone, undo};
use crate::model::{Entry, RelPath, SessionId, Step, StepKind, Timestamp, TreeId, hinted};
use crate::repo::Worktree;
use crate::snapshot::{Capture, FileChange, Rules, SnapshotStore, WorkingCopy};
use crate::store::OthersEdit;
use crate::sys::names::{Folding, Spellings};

#[derive(Clone, Debug)]
pub struct Plan {
    pub rewind: JournalEntry,
    pub left_alone: Vec<Obstacle>,
    /// While there is any, the plan must not be carried out.
    pub conflicts: Vec<Obstacle>,
    /// While there is any, the plan is carried out only if the user insists.
    pub refusals: Vec<Refusal>,
}

pub struct Planner<'a> {
    worktree: &'a Worktree,
    snapshots: &'a SnapshotStore,
    /// Overwrite what conflicts. It is stored first, like all else.
    force: bool,
    left_alone: Vec<Obstacle>,
    conflicts: Vec<Obstacle>,
}

impl<'a> Planner<'a> {
    pub fn new(worktree: &'a Worktree, snapshots: &'a SnapshotStore, force: bool) -> Self {
        snapshots.check_reads();
        Self { worktree, snapshots, force, left_alone: Vec::new(), conflicts: Vec::new() }
    }

    /// From `present` to `target`, the files of `steps[number]`. `others` are other sessions' edits.
    pub fn fork(
        mut self,
        steps: &[Step],
        number: usize,
        present: &Capture,
        target: TreeId,
        others: &[OthersEdit],
    ) -> Result<Plan> {
        for (path, reason) in &present.skipped {
            let Some(path) = RelPath::new(path) else { continue };
            if self.snapshots.entry(target, &path)?.is_none() {
                self.left_alone.push(Obstacle::new(&path, format_args!("is not in snapshots ({reason})")));
            }
        }
        let present = present.tree;
        let changes = self.snapshots.diff(present, target)?;
        let changes = self.spare_uncaptured(changes, target, first_seen(&steps[..=number]))?;
        let changes = self.spare_ignored(changes);
        let changes = self.spare_others(changes, steps, number, present, others)?;
        let label = format!("fork to step {number}");
        self.build_plan(RewindKind::Fork, label, &steps[number].session, &changes)
    }

    /// Takes back, on `present`, the change from `without` to `with`. `since` is when the files
    /// were as in `without`.
    pub fn revert(
        mut self,
        label: String,
        session: &SessionId,
        [without, with, present]: [TreeId; 3],
        since: Timestamp,
    ) -> Result<Plan> {
        let going_back = self.spare_uncaptured(self.snapshots.diff(with, without)?, without, since)?;
        let going_back: Vec<_> = going_back.into_iter().map(|change| (change.path, change.after)).collect();
        let changes = match undo(self.snapshots, self.snapshots.edit_tree(with, &going_back)?, with, present)?
        {
            Undone::Clean(tree) => self.snapshots.diff(present, tree)?,
            Undone::Conflicts(conflicts) => {
                self.conflicts.extend(conflicts.into_iter().map(Obstacle::from));
                Vec::new()
            }
        };
        self.build_plan(RewindKind::Revert, label, session, &changes)
    }

    /// A revert whose changes were worked out by the caller. Their contents must be in the snapshot store.
    pub fn revert_files(self, label: String, session: &SessionId, changes: &[FileChange]) -> Result<Plan> {
        self.build_plan(RewindKind::Revert, label, session, changes)
    }

    /// Drops the deletions of files that `target` lacks only because it did not capture them.
    fn spare_uncaptured(
        &mut self,
        mut changes: Vec<FileChange>,
        target: TreeId,
        since: Timestamp,
    ) -> Result<Vec<FileChange>> {
        let rules = Rules::in_state(self.worktree, self.snapshots, target);
        let newly_captured = WorkingCopy::new(self.snapshots, self.worktree).newly_captured_since(since)?;
        changes.retain(|FileChange { path, after, .. }| {
            let why = match after {
                _ if rules.is_never_captured(path) => return false,
                None if rules.leaves_out(path) => "was ignored at that step, and may have been there",
                None if newly_captured.contains(path) => {
                    "was not captured at that step, and may have been there"
                }
                _ => return true,
            };
            self.left_alone.push(Obstacle::new(path, why));
            false
        });
        Ok(changes)
    }

    /// Drops the changes to files that git ignores now, although an earlier state holds them. One that
    /// is gone is restored if only a `.gitignore` names it, since it may have been tracked then.
    fn spare_ignored(&mut self, mut changes: Vec<FileChange>) -> Vec<FileChange> {
        let rules = Rules::new(self.worktree);
        let without_gitignores = Rules::in_state(self.worktree, self.snapshots, TreeId::empty());
        changes.retain(|FileChange { path, before, .. }| {
            let is_there = || path.on_disk(&self.worktree.root).symlink_metadata().is_ok();
            let is_spared = !self.force
                && before.is_none()
                && !rules.covers(path)
                && (is_there() || !without_gitignores.covers(path));
            if is_spared {
                self.left_alone.push(Obstacle::new(path, "is ignored now; --force restores it"));
            }
            !is_spared
        });
        changes
    }

    /// Drops the changes to files that only another session edited. One that both did is a conflict.
    fn spare_others(
        &mut self,
        changes: Vec<FileChange>,
        steps: &[Step],
        number: usize,
        present: TreeId,
        others: &[OthersEdit],
    ) -> Result<Vec<FileChange>> {
        let mut edits: FxHashMap<_, Vec<_>> = FxHashMap::default();
        others.iter().for_each(|edit| edits.entry(&edit.path).or_default().push(edit));
        let (kept, dropped) = steps.split_at(number + 1);
        let files_of = |wanted: fn(StepKind) -> bool| -> FxHashSet<_> {
            dropped.iter().filter(|step| wanted(step.kind)).flat_map(|step| &step.files).collect()
        };
        let own = files_of(|kind| !matches!(kind, StepKind::Outside | StepKind::Rewind));
        let outside = files_of(|kind| kind == StepKind::Outside);
        let last = steps.iter().rev().find_map(|step| step.tree).unwrap_or(present);
        // A step that changes no file may not notice another's edit, so each file has its own time.
        let noticed: FxHashMap<_, _> =
            kept.iter().flat_map(|step| step.files.iter().map(|path| (path, step.at))).collect();

        let mut ours = Vec::new();
        for change in changes {
            let (path, mut editor) = (&change.path, None);
            for edit in edits.get(path).into_iter().flatten() {
                // A snapshot holds whatever changed, this session's own work included.
                let is_theirs = edit.kind != StepKind::Snapshot
                    || outside.contains(path)
                    || self.snapshots.entry(last, path)? != change.before;
                let made = edit.tree.map(|tree| self.snapshots.entry(tree, path)).transpose()?;
                if is_theirs && noticed.get(path).is_none_or(|at| *at < edit.at) && made != Some(change.after)
                {
                    editor = Some(&edit.session);
                }
            }
            match editor {
                Some(other) if !own.contains(path) => {
                    self.left_alone.push(Obstacle::new(path, format_args!("was changed by session {other}")));
                }
                Some(other) if !self.force => {
                    self.conflicts
                        .push(Obstacle::new(path, format_args!("was also changed by session {other}")));
                }
                _ => ours.push(change),
            }
        }
        Ok(ours)
    }

    fn build_plan(
        mut self,
        verb: RewindKind,
        label: String,
        session: &SessionId,
        changes: &[FileChange],
    ) -> Result<Plan> {
        let journal = Journal::of(self.worktree);
        journal.refuse_if_interrupted()?;
        let earlier = journal.entries()?;
        // States hold no permissions, but an earlier rewind may have seen those of a file that is gone.
        let replaced = earlier.iter().flat_map(|rewind| &rewind.replacements);
        let seen: FxHashMap<_, _> = replaced
            .filter_map(|replacement| Some((&replacement.path, replacement.before?.permissions?)))
            .collect();

        let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
        let mut wanted = Vec::new();
        for (change, found) in changes.iter().zip(disk::survey(self.snapshots, &self.worktree.root, &paths)?)
        {
            let (path, before) = (change.path.clone(), found.version());
            let here = before.map(|before| before.entry);
            if change.before.is_some() && here != change.before {
                return Err(changed_meanwhile(&path));
            }
            if here != change.before && here != change.after && verb == RewindKind::Revert {
                self.conflicts.push(Obstacle::new(&path, "now has other content, which no snapshot holds"));
            } else if here != change.after {
                let permissions = before.and_then(|before| before.permissions).or(seen.get(&path).copied());
                let after = change.after.map(|entry| Version::like(entry, permissions));
                wanted.push((FileReplacement { path, before, after }, found));
            }
        }
        let (replacements, blocked) = self.clear_the_way(wanted)?;
        // Part of a change taken back is worse than none of it, while a fork is of use without a file.
        if verb == RewindKind::Fork { &mut self.left_alone } else { &mut self.conflicts }.extend(blocked);
        let rewind = JournalEntry {
            number: earlier.last().map_or(1, |last| last.number + 1),
            verb,
            label,
            session: session.clone(),
            at: Timestamp::now(),
            is_undo: false,
            is_forced: false,
            folders: disk::folders_of(&self.worktree.root, &replacements, &[]),
            replacements,
            done: Vec::new(),
        };
        Ok(self.plan(rewind))
    }

    /// Takes back the interrupted rewind, else the last one of this kind (in `session`), and keeps later work.
    pub fn undo(mut self, verb: RewindKind, session: Option<&str>) -> Result<Plan> {
        let journal = Journal::of(self.worktree);
        let mut entries = journal.entries()?.into_iter().rev();
        let unfinished = journal.unfinished()?;
        let was_interrupted = unfinished.is_some();
        let (rewind, attempt) = match unfinished {
            Some(attempt) if attempt.is_undo => {
                // With the entry gone, the attempt had written every file.
                let rewind = entries.find(|rewind| rewind.number == attempt.number);
                (
                    rewind.unwrap_or(JournalEntry { replacements: Vec::new(), ..attempt.clone() }),
                    Some(attempt),
                )
            }
            unfinished => {
                let rewind = unfinished.or_else(|| {
                    entries
                        .find(|rewind| rewind.verb == verb && session.is_none_or(|id| rewind.session.0 == id))
                });
                let none = || {
                    hinted(
                        format!("there is no {verb} to undo"),
                        "`agentcov steps` lists the steps that `fork` can go to",
                    )
                };
                (rewind.ok_or_else(none)?, None)
            }
        };
        let attempted = attempt.iter().flat_map(|attempt| attempt.done.iter().chain(&attempt.replacements));
        let attempted: FxHashMap<_, _> =
            attempted.map(|replacement| (&replacement.path, replacement)).collect();

        let entry = |version: Option<Version>| version.map(|version| version.entry);
        let paths: Vec<_> = rewind.replacements.iter().map(|replacement| &replacement.path).collect();
        let (mut wanted, mut done, mut is_forced) = (Vec::new(), Vec::new(), false);
        for (replacement, found) in
            rewind.replacements.iter().zip(disk::survey(self.snapshots, &self.worktree.root, &paths)?)
        {
            let here = found.version();
            if let Some(earlier) =
                attempted.get(&replacement.path).filter(|earlier| entry(earlier.after) == entry(here))
            {
                done.push(FileReplacement::clone(earlier));
                continue;
            }
            // Whoever made a file that an interrupted rewind was yet to make, it was not we.
            if was_interrupted && replacement.before.is_none() && entry(here) != entry(replacement.after) {
                continue;
            }
            let back = match self
                .merge_back(&replacement.path, [replacement.before, replacement.after, here].map(entry))?
            {
                Ok(back) => back,
                Err(_) if replacement.path.as_str() == crate::snapshot::FORK_PROMPT => continue,
                Err(_) if self.force => {
                    is_forced = true;
                    entry(replacement.before)
                }
                Err(conflicts) => {
                    self.conflicts.extend(conflicts.into_iter().map(Obstacle::from));
                    continue;
                }
            };
            let permissions = |version: Option<Version>| version?.permissions;
            let was_chmodded =
                permissions(replacement.after).zip(permissions(here)).is_some_and(|(ours, now)| ours != now);
            let after = back.map(|back| match replacement.before {
                Some(before) if !was_chmodded && before.entry.mode == back.mode => {
                    Version { entry: back, ..before }
                }
                _ => Version::like(back, permissions(here).or(permissions(replacement.before))),
            });
            if back != entry(here) {
                wanted.push((FileReplacement { path: replacement.path.clone(), before: here, after }, found));
            }
        }
        let (replacements, blocked) = self.clear_the_way(wanted)?;
        self.conflicts.extend(blocked);
        let undoing = JournalEntry {
            label: attempt
                .as_ref()
                .map_or_else(|| format!("undo of the {}", rewind.label), |attempt| attempt.label.clone()),
            at: Timestamp::now(),
            is_undo: true,
            is_forced: is_forced || attempt.as_ref().is_some_and(|attempt| attempt.is_forced),
            folders: disk::folders_of(&self.worktree.root, &replacements, &rewind.folders),
            replacements,
            done,
            ..rewind
        };
        Ok(self.plan(undoing))
    }

    /// One file without the change from `before` to `after`, given what is `here` now.
    fn merge_back(
        &self,
        path: &RelPath,
        sides: [Option<Entry>; 3],
    ) -> Result<Result<Option<Entry>, Vec<Conflict>>> {
        let [before, after, here] = sides;
        if here == after || here == before {
            return Ok(Ok(before));
        }
        let alone = |entry| self.snapshots.edit_tree(TreeId::empty(), &[(path.clone(), entry)]);
        Ok(match undo(self.snapshots, alone(before)?, alone(after)?, alone(here)?)? {
            Undone::Clean(tree) => Ok(self.snapshots.entry(tree, path)?),
            Undone::Conflicts(conflicts) => Err(conflicts),
        })
    }

    /// Parts the replacements that can be made from those that something stands in the way of.
    fn clear_the_way(
        &self,
        wanted: Vec<(FileReplacement, OnDisk)>,
    ) -> Result<(Vec<FileReplacement>, Vec<Obstacle>)> {
        let root = &self.worktree.root;
        let (folding, mut spellings) = (Folding::at(root), Spellings::below(root));
        let leaving = wanted
            .iter()
            .filter(|(replacement, _)| replacement.after.is_none())
            .map(|(replacement, _)| &replacement.path);
        let (leaving, mut coming) = (disk::Names::new(folding, leaving), disk::Names::new(folding, []));
        let (mut replacements, mut blocked) = (Vec::new(), Vec::new());
        for (replacement, found) in wanted {
            let path = &replacement.path;
            let twin = replacement.after.and_then(|_| {
                let on_disk = Some(spellings.of(path)).filter(|spelled| {
                    let is_file = spelled.on_disk(root).symlink_metadata().is_ok_and(|found| !found.is_dir());
                    spelled != path && is_file && leaving.like(spelled).is_none()
                });
                let mut parts = disk::folders_above(path).chain([path.clone()]);
                on_disk.or_else(|| parts.find_map(|part| coming.like(&part).cloned()))
            });
            let file_above = disk::file_above(root, path).filter(|file| leaving.like(file).is_none());
            let why = match (found, file_above) {
                _ if let Some(twin) = twin => {
                    format!("cannot be written, since this disk treats it as the same name as {twin}")
                }
                (_, Some(file)) => format!("cannot be written, since {file} is not a folder"),
                (OnDisk::Unstorable(reason), _) => format!("cannot be stored ({reason})"),
                (OnDisk::Folder, _) if !disk::will_be_empty(root, path, &leaving) => {
                    "is now a folder with other files in it".into()
                }
                _ => {
                    if let Some(folder) = disk::locked_folder(root, path) {
                        let message = format!(
                            "{} is read-only, so no file was touched",
                            folder.on_disk(root).display()
                        );
                        return Err(hinted(message, "make it writable, and run this again"));
                    }
                    replacement.after.map(|after| self.snapshots.blob(after.entry.blob)).transpose()?;
                    if replacement.after.is_some() {
                        coming.insert(path);
                    }
                    replacements.push(replacement);
                    continue;
                }
            };
            blocked.push(Obstacle::new(path, why));
        }
        Ok((replacements, blocked))
    }

    fn plan(mut self, rewind: JournalEntry) -> Plan {
        for obstacles in [&mut self.left_alone, &mut self.conflicts] {
            obstacles.sort_by(|a, b| a.path.cmp(&b.path));
        }
        Plan { rewind, left_alone: self.left_alone, conflicts: self.conflicts, refusals: Vec::new() }
    }
}

impl Plan {
    /// Also writes `text` to `path`, unless a file is there that does not begin with `mark`. Says
    /// whether it will.
    pub fn add_note(
        &mut self,
        worktree: &Worktree,
        snapshots: &SnapshotStore,
        path: RelPath,
        mark: &str,
        text: &str,
    ) -> Result<bool> {
        let found = disk::look(snapshots, &worktree.root, &path)?;
        let is_free = match found {
            OnDisk::Absent => disk::locked_folder(&worktree.root, &path).is_none(),
            OnDisk::File(old) => {
                !old.is_link() && snapshots.blob(old.entry.blob)?.starts_with(mark.as_bytes())
            }
            OnDisk::Folder | OnDisk::Unstorable(_) => false,
        };
        if !is_free
            || self.rewind.replacements.iter().any(|replacement| replacement.path.below(&path).is_some())
        {
            return Ok(false);
        }
        let entry =
            Entry { mode: crate::model::FileMode::Regular, blob: snapshots.put_blob(text.as_bytes())? };
        self.rewind.replacements.push(FileReplacement {
            path,
            before: found.version(),
            after: Some(Version { entry, permissions: None }),
        });
        Ok(true)
    }
}

/// When the files of the last of `steps` were first seen.
pub fn first_seen(steps: &[Step]) -> Timestamp {
    let same = steps.iter().rev().take_while(|step| steps.last().is_some_and(|last| step.tree == last.tree));
    same.last().map(|step| step.at).unwrap_or_default()
}
