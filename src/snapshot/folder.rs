//! One folder of a state, kept as the bytes of its git tree. A session makes a new version of
//! every folder above each edit, so these must be small, and fast to derive and compare.

use std::cmp::Ordering;
use std::sync::Arc;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::tree::EntryKind;

use crate::model::{BlobId, Entry, FileMode, TreeId};

const FOLDER_MODE: &str = "40000";
const ID_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Node {
    File(Entry),
    Folder(TreeId),
}

impl Node {
    /// `None` for a submodule's commit, which a state never holds.
    pub fn new(kind: EntryKind, id: ObjectId) -> Option<Self> {
        let file = |mode| Some(Self::File(Entry { mode, blob: BlobId(id) }));
        match kind {
            EntryKind::Tree => Some(Self::Folder(TreeId(id))),
            EntryKind::Blob => file(FileMode::Regular),
            EntryKind::BlobExecutable => file(FileMode::Executable),
            EntryKind::Link => file(FileMode::Link),
            EntryKind::Commit => None,
        }
    }

    pub fn file(self) -> Option<Entry> {
        if let Self::File(entry) = self { Some(entry) } else { None }
    }

    pub fn folder(self) -> Option<TreeId> {
        if let Self::Folder(tree) = self { Some(tree) } else { None }
    }
}

/// The mode as git writes it in trees and patches.
pub(super) fn octal(mode: FileMode) -> &'static str {
    match mode {
        FileMode::Regular => "100644",
        FileMode::Executable => "100755",
        FileMode::Link => "120000",
    }
}

/// A name's place in git's order, in which a folder's name ends in a slash.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key<'a> {
    name: &'a [u8],
    is_folder: bool,
}

impl Key<'_> {
    fn order(self, other: Key<'_>) -> Ordering {
        let shared = self.name.len().min(other.name.len());
        let next = |key: Key<'_>| key.name.get(shared).copied().or(key.is_folder.then_some(b'/'));
        self.name[..shared].cmp(&other.name[..shared]).then_with(|| next(self).cmp(&next(other)))
    }
}

/// The mode, a space, the name, a zero and the id.
#[derive(Clone, Copy, PartialEq)]
struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    fn key(self) -> Key<'a> {
        let is_folder = self.0[0] == b'4';
        Key { name: &self.0[if is_folder { 6 } else { 7 }..self.0.len() - ID_BYTES - 1], is_folder }
    }

    fn node(self) -> Node {
        let id = ObjectId::from_bytes_or_panic(&self.0[self.0.len() - ID_BYTES..]);
        let file = |mode| Node::File(Entry { mode, blob: BlobId(id) });
        match self.0 {
            [b'4', ..] => Node::Folder(TreeId(id)),
            [_, b'2', ..] => file(FileMode::Link),
            [_, _, _, b'7', ..] => file(FileMode::Executable),
            _ => file(FileMode::Regular),
        }
    }

    fn named(self) -> (&'a str, Node) {
        (str::from_utf8(self.key().name).expect("names are checked in parsing"), self.node())
    }
}

#[derive(Default)]
pub(super) struct Folder {
    pub bytes: Arc<[u8]>,
    /// The start and end of each row in `bytes`.
    rows: Vec<[u32; 2]>,
}

impl Folder {
    pub fn parse(bytes: Arc<[u8]>) -> Result<Self> {
        let modes = [FileMode::Regular, FileMode::Executable, FileMode::Link].map(octal);
        let length = |rest: &[u8]| {
            let text = str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()?;
            let (mode, length) = (text.split_once(' ')?.0, text.len() + 1 + ID_BYTES);
            ((mode == FOLDER_MODE || modes.contains(&mode)) && length <= rest.len()).then_some(length)
        };
        let (mut rows, mut start) = (Vec::with_capacity(bytes.len() / 36), 0);
        while start < bytes.len() {
            let end = start + length(&bytes[start..]).context("a folder in the snapshots is damaged")?;
            rows.push([start.try_into()?, end.try_into()?]);
            start = end;
        }
        Ok(Self { bytes, rows })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    fn row(&self, [start, end]: [u32; 2]) -> Row<'_> {
        Row(&self.bytes[start as usize..end as usize])
    }

    fn search(&self, key: Key<'_>) -> Result<usize, usize> {
        self.rows.binary_search_by(|row| self.row(*row).key().order(key))
    }

    fn position(&self, name: &str) -> Option<usize> {
        let search = |is_folder| self.search(Key { name: name.as_bytes(), is_folder }).ok();
        // The likelier kind first.
        let is_folder = !name.contains('.');
        search(is_folder).or_else(|| search(!is_folder))
    }

    pub fn get(&self, name: &str) -> Option<Node> {
        Some(self.row(self.rows[self.position(name)?]).node())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Node)> {
        self.rows.iter().map(|row| self.row(*row).named())
    }

    /// A copy with each name set to its node, or removed for `None`. No name may be given twice.
    pub fn with<'n>(&self, changes: impl IntoIterator<Item = (&'n str, Option<Node>)>) -> Result<Self> {
        let (mut dropped, mut added) = (Vec::new(), Vec::new());
        for (name, node) in changes {
            dropped.extend(self.position(name));
            added.extend(
                node.map(|node| (Key { name: name.as_bytes(), is_folder: node.folder().is_some() }, node)),
            );
        }
        dropped.sort_unstable();
        added.sort_unstable_by(|(a, _), (b, _)| a.order(*b));
        let mut dropped = dropped.into_iter().peekable();
        let mut added = added
            .into_iter()
            .map(|(key, node)| (self.search(key).unwrap_or_else(|at| at), key, node))
            .peekable();
        let (mut bytes, mut rows) =
            (Vec::with_capacity(self.bytes.len()), Vec::with_capacity(self.len() + 1));
        let mut push = |parts: &[&[u8]]| -> Result<()> {
            let start = bytes.len();
            parts.iter().for_each(|part| bytes.extend_from_slice(part));
            rows.push([start.try_into()?, bytes.len().try_into()?]);
            Ok(())
        };
        for index in 0..=self.len() {
            while let Some((_, key, node)) = added.next_if(|(at, ..)| *at == index) {
                let (mode, id) = match &node {
                    Node::File(entry) => (octal(entry.mode), &entry.blob.0),
                    Node::Folder(tree) => (FOLDER_MODE, &tree.0),
                };
                push(&[mode.as_bytes(), b" ", key.name, b"\0", id.as_bytes()])?;
            }
            if let Some(row) = self.rows.get(index)
                && dropped.next_if_eq(&index).is_none()
            {
                push(&[self.row(*row).0])?;
            }
        }
        Ok(Self { bytes: bytes.into(), rows })
    }

    /// Each name that differs in `new`, with its old and new node. A name that is a file
    /// in one and a folder in the other comes twice.
    pub fn differences<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = (&'a str, [Option<Node>; 2])> {
        let [mut old, mut new] =
            [self, new].map(|side| side.rows.iter().map(|row| side.row(*row)).peekable());
        std::iter::from_fn(move || {
            while old.peek().is_some() && old.peek() == new.peek() {
                old.next();
                new.next();
            }
            let order = match (old.peek(), new.peek()) {
                (Some(before), Some(after)) => before.key().order(after.key()),
                (before, after) => after.is_some().cmp(&before.is_some()),
            };
            let rows = [old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge())];
            Some((rows[0].or(rows[1])?.named().0, rows.map(|row| row.map(Row::node))))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn node(kind: u8) -> Option<Node> {
        let kinds = [EntryKind::Tree, EntryKind::Blob, EntryKind::BlobExecutable, EntryKind::Link];
        Node::new(*kinds.get(usize::from(kind / 2))?, [kind; ID_BYTES].into())
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        /// The characters sort on both sides of a slash.
        #[test]
        fn a_folder_acts_as_a_map_and_is_written_as_git_would(
            rounds in prop::collection::vec(prop::collection::btree_map("a[-.0é]{0,2}", 0..11u8, 0..8), 1..5),
        ) {
            let (mut folder, mut map) = (Folder::default(), BTreeMap::new());
            for changes in &rounds {
                let changes = changes.iter().map(|(name, kind)| (name.as_str(), node(*kind)));
                let (next, mut patched) = (folder.with(changes.clone()).unwrap(), map.clone());
                for (name, node) in changes {
                    prop_assert_eq!(next.get(name), node);
                    map.remove(name);
                    map.extend(node.map(|node| (name, node)));
                }
                let differences: Vec<_> = folder.differences(&next).collect();
                for (name, [before, after]) in &differences {
                    prop_assert_ne!(before, after);
                    prop_assert!(before.is_none() || patched.remove(name) == *before);
                }
                let come = differences.iter().filter_map(|(name, [_, after])| Some((*map.get_key_value(name)?.0, (*after)?)));
                patched.extend(come.collect::<Vec<_>>());
                prop_assert_eq!(&patched, &map);
                prop_assert!(gix::objs::TreeRef::from_bytes(&next.bytes, super::super::object::HASH).unwrap().entries.is_sorted());
                drop(differences);
                folder = Folder::parse(next.bytes).unwrap();
                prop_assert_eq!(&folder.iter().collect::<BTreeMap<_, _>>(), &map);
            }
        }
    }

    #[test]
    fn a_damaged_folder_is_an_error() {
        let whole = Folder::default().with([("a", node(2))]).unwrap().bytes;
        assert!((1..whole.len()).all(|length| Folder::parse(whole[..length].into()).is_err()));
        assert!(Folder::parse([b"160000", &whole[6..]].concat().into()).is_err());
    }
}
