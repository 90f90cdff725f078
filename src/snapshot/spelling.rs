//! Handles file systems that ignore case or Unicode form in names. A state keeps every spelling
//! distinct, since it may have been made on another machine.

use std::collections::hash_map::Entry as Slot;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::folder::Node;
use super::store::SnapshotStore;
use crate::model::{RelPath, TreeId};
use crate::sys::names::Folding;

/// Two paths of one state that cannot both be on the disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Twins(pub RelPath, pub RelPath);

impl std::fmt::Display for Twins {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} and {} are one name", self.0, self.1)
    }
}

impl SnapshotStore {
    /// `path` with each name as the state spells it, as far as the state has such a name.
    pub fn spelled(&self, tree: TreeId, path: &RelPath, folding: Folding) -> Result<RelPath> {
        if folding == Folding::Nothing {
            return Ok(path.clone());
        }
        let (mut names, mut folder) = (Vec::new(), self.folder(tree)?);
        for name in path.as_str().split_terminator('/') {
            let twin = || folder.iter().find(|(held, _)| folding.is_same(held, name));
            let held = folder.get(name).map(|node| (name, node)).or_else(twin);
            names.push(held.map_or(name, |(held, _)| held).to_owned());
            folder = self.folder(held.and_then(|(_, node)| node.folder()).unwrap_or(TreeId::empty()))?;
        }
        Ok(RelPath::new(names.join("/")).unwrap_or_else(|| path.clone()))
    }

    /// The state as git would leave it on such a disk: twin folders are merged under the first one's
    /// name, and of twin files the last stays. Also returns the twins that lose a file.
    pub fn without_twins(&self, tree: TreeId, folding: Folding) -> Result<(TreeId, Vec<Twins>)> {
        let mut twins = Vec::new();
        let tree = match folding {
            Folding::Nothing => tree,
            _ => self.merge(&[(RelPath::root(), tree)], folding, &mut twins)?,
        };
        Ok((tree, twins))
    }

    fn merge(&self, parts: &[(RelPath, TreeId)], folding: Folding, twins: &mut Vec<Twins>) -> Result<TreeId> {
        let folders = parts.iter().map(|(_, tree)| self.folder(*tree)).collect::<Result<Vec<_>>>()?;
        let mut alike: FxHashMap<_, Vec<(&RelPath, &str, Node)>> = FxHashMap::default();
        for ((above, _), folder) in parts.iter().zip(&folders) {
            for (name, node) in folder.iter() {
                match alike.entry(folding.key(name)) {
                    Slot::Occupied(mut earlier) => {
                        let (first_above, first, first_node) = earlier.get()[0];
                        if node.folder().is_none() || first_node.folder().is_none() {
                            twins.extend(
                                first_above.join(first).zip(above.join(name)).map(|(a, b)| Twins(a, b)),
                            );
                            earlier.get_mut().clear();
                        }
                        earlier.get_mut().push((above, name, node));
                    }
                    Slot::Vacant(new) => drop(new.insert(vec![(above, name, node)])),
                }
            }
        }
        let mut merged = Vec::new();
        for same in alike.values() {
            let inner = same.iter().filter_map(|(above, name, node)| above.join(name).zip(node.folder()));
            let (inner, (_, name, node)) = (Vec::from_iter(inner), same[0]);
            merged.push((
                name,
                if inner.is_empty() { node } else { Node::Folder(self.merge(&inner, folding, twins)?) },
            ));
        }
        let is_unchanged = parts.len() == 1
            && merged.len() == folders[0].len()
            && merged.iter().all(|(name, node)| folders[0].get(name) == Some(*node));
        if is_unchanged {
            return Ok(parts[0].1);
        }
        self.put_folder(TreeId::empty(), merged.into_iter().map(|(name, node)| (name, Some(node))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Entry, FileMode};

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    fn state(snapshots: &SnapshotStore, files: &[&str]) -> TreeId {
        let entry = Entry { mode: FileMode::Regular, blob: snapshots.put_blob(b"").unwrap() };
        let files: Vec<_> = files.iter().map(|file| (path(file), Some(entry))).collect();
        snapshots.edit_tree(TreeId::empty(), &files).unwrap()
    }

    #[test]
    fn a_path_takes_the_spelling_of_the_state() {
        let folder = tempfile::tempdir().unwrap();
        let snapshots = SnapshotStore::open(folder.path()).unwrap();
        let tree = state(&snapshots, &["Src/cafe\u{301}.py", "A", "a"]);
        for (folding, given, spelled) in [
            (Folding::CaseAndForm, "SRC/CAF\u{c9}.py", "Src/cafe\u{301}.py"),
            (Folding::CaseAndForm, "src/New/b.py", "Src/New/b.py"),
            (Folding::CaseAndForm, "a", "a"),
            (Folding::Form, "Src/caf\u{e9}.py", "Src/cafe\u{301}.py"),
            (Folding::Form, "src/x", "src/x"),
            (Folding::Nothing, "Src/caf\u{e9}.py", "Src/caf\u{e9}.py"),
        ] {
            assert_eq!(snapshots.spelled(tree, &path(given), folding).unwrap(), path(spelled));
        }
    }

    #[test]
    fn twin_folders_merge_and_twin_files_are_reported() {
        let folder = tempfile::tempdir().unwrap();
        let snapshots = SnapshotStore::open(folder.path()).unwrap();
        let tree = state(&snapshots, &["x/Doc/a", "x/Doc/b", "x/doc/B", "x/doc/c", "y/z"]);
        let merged = state(&snapshots, &["x/Doc/a", "x/Doc/B", "x/Doc/c", "y/z"]);
        let twins = vec![Twins(path("x/Doc/b"), path("x/doc/B"))];
        assert_eq!(snapshots.without_twins(tree, Folding::CaseAndForm).unwrap(), (merged, twins));
        assert_eq!(snapshots.without_twins(merged, Folding::CaseAndForm).unwrap(), (merged, vec![]));
        assert_eq!(snapshots.without_twins(tree, Folding::Form).unwrap(), (tree, vec![]));
    }
}
