//! Rewinds that are stopped, or raced, between any two writes.

use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;

use super::write::carry_out_with;
use super::*;
use crate::model::{FileMode, RelPath, SessionId, Timestamp, TreeId};
use crate::repo::{Config, Worktree};
use crate::snapshot::SnapshotStore;

type Files = BTreeMap<String, String>;

struct Scratch {
    _top: tempfile::TempDir,
    worktree: Worktree,
    snapshots: SnapshotStore,
}

impl Scratch {
    /// With `new` on the disk, and a plan to go back to `old`.
    fn planned(old: &Files, new: &Files) -> (Self, JournalEntry) {
        let top = tempfile::tempdir().unwrap();
        let worktree = Worktree::new(top.path().canonicalize().unwrap(), Config::default());
        worktree.create_store().unwrap();
        let snapshots = SnapshotStore::open(&worktree.repository.snapshots_dir()).unwrap();
        let [old, new] = [old, new].map(|files| {
            let entry = |text: &String| crate::model::Entry {
                mode: FileMode::Regular,
                blob: snapshots.put_blob(text.as_bytes()).unwrap(),
            };
            let files: Vec<_> =
                files.iter().map(|(name, text)| (RelPath::new(name).unwrap(), Some(entry(text)))).collect();
            snapshots.edit_tree(TreeId::empty(), &files).unwrap()
        });
        snapshots.lay_out(&worktree.root, &snapshots.diff(TreeId::empty(), new).unwrap()).unwrap();
        let planner = Planner::new(&worktree, &snapshots, false);
        let plan = planner
            .revert("revert".into(), &SessionId("s".into()), [old, new, new], Timestamp::now())
            .unwrap();
        assert_eq!(plan.conflicts, []);
        (Self { _top: top, worktree, snapshots }, plan.rewind)
    }

    fn on_disk(&self) -> Files {
        let all = walkdir::WalkDir::new(&self.worktree.root)
            .into_iter()
            .filter_entry(|found| found.path() != self.worktree.storage);
        let files = all.flatten().filter(|found| found.file_type().is_file());
        files
            .map(|file| {
                (
                    self.worktree.relative(file.path()).unwrap().to_string(),
                    fs::read_to_string(file.path()).unwrap(),
                )
            })
            .collect()
    }

    /// Says whether it got to the end.
    fn stop_after(&self, rewind: &JournalEntry, writes: usize) -> bool {
        let stop = |done| if done == writes { Err(anyhow::anyhow!("killed")) } else { Ok(()) };
        carry_out_with(&self.worktree, &self.snapshots, rewind, stop).is_ok()
    }

    fn undo_plan(&self) -> Plan {
        Planner::new(&self.worktree, &self.snapshots, false).undo(RewindKind::Revert, None).unwrap()
    }
}

fn files(pairs: &[(&str, &str)]) -> Files {
    pairs.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect()
}

fn any_files() -> impl Strategy<Value = Files> {
    prop::collection::btree_map("[abc](/[ab]){0,2}", "(1\n|2\n|3\n){0,3}", 0..7).prop_map(|all: Files| {
        let is_folder = |name: &str| all.keys().any(|other| other.starts_with(&format!("{name}/")));
        all.clone().into_iter().filter(|(name, _)| !is_folder(name)).collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn a_rewind_and_its_undo_may_stop_anywhere(old in any_files(), new in any_files(), stops in prop::array::uniform3(0..8usize)) {
        let (scratch, rewind) = Scratch::planned(&old, &new);
        let journal = Journal::of(&scratch.worktree);
        let finished = scratch.stop_after(&rewind, stops[0]);
        prop_assert_eq!(journal.interruption().is_none(), finished);
        if finished {
            prop_assert_eq!(scratch.on_disk(), old);
        }
        for stop in [stops[1], stops[2], usize::MAX] {
            let plan = scratch.undo_plan();
            prop_assert_eq!(&plan.conflicts, &[]);
            if scratch.stop_after(&plan.rewind, stop) {
                break;
            }
        }
        prop_assert_eq!(scratch.on_disk(), new);
        prop_assert!(journal.interruption().is_none() && journal.entries().unwrap().is_empty());
    }
}

#[test]
fn a_file_that_changes_after_the_plan_stops_it_before_the_first_write() {
    let (scratch, rewind) =
        Scratch::planned(&files(&[("a", "0"), ("b", "0")]), &files(&[("a", "1"), ("b", "1")]));
    fs::write(scratch.worktree.root.join("b"), "2").unwrap();
    let error = carry_out(&scratch.worktree, &scratch.snapshots, &rewind).unwrap_err();
    assert!(error.to_string().starts_with("b changed while"));
    assert_eq!(scratch.on_disk(), files(&[("a", "1"), ("b", "2")]));
    assert_eq!(Journal::of(&scratch.worktree).interruption(), None);
}

#[test]
fn a_file_that_appears_between_two_writes_is_not_overwritten() {
    let (scratch, rewind) = Scratch::planned(&files(&[("a", "0"), ("b", "0")]), &files(&[("a", "1")]));
    let race = |done| {
        if done == 1 {
            fs::write(scratch.worktree.root.join("b"), "theirs")?;
        }
        Ok(())
    };
    assert!(carry_out_with(&scratch.worktree, &scratch.snapshots, &rewind, race).is_err());
    assert_eq!(scratch.on_disk(), files(&[("a", "0"), ("b", "theirs")]));
    assert!(scratch.stop_after(&scratch.undo_plan().rewind, usize::MAX));
    assert_eq!(scratch.on_disk(), files(&[("a", "1"), ("b", "theirs")]));
}

#[test]
fn a_folder_that_becomes_a_link_between_two_writes_is_not_written_through() {
    let (scratch, rewind) = Scratch::planned(&files(&[("a", "0"), ("lib/b", "0")]), &files(&[("a", "1")]));
    let outside = tempfile::tempdir().unwrap();
    let race = |done| {
        if done == 1 {
            crate::sys::os::symlink(outside.path(), scratch.worktree.root.join("lib"))?;
        }
        Ok(())
    };
    assert!(carry_out_with(&scratch.worktree, &scratch.snapshots, &rewind, race).is_err());
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

/// It tells most on a file system that ignores case.
#[test]
fn a_rename_of_case_alone_goes_back_and_forth() {
    let (old, new) = (files(&[("Readme", "0"), ("Src/a", "0")]), files(&[("README", "1"), ("src/a", "0")]));
    let (scratch, rewind) = Scratch::planned(&old, &new);
    assert!(scratch.stop_after(&rewind, usize::MAX));
    assert_eq!(scratch.on_disk(), old);
    assert!(scratch.stop_after(&scratch.undo_plan().rewind, usize::MAX));
    assert_eq!(scratch.on_disk(), new);
}
