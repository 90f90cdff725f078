//! What the last scan found, so that the next one reads only what has changed. It can always be
//! rebuilt, so a cache that cannot be read counts as empty.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{BlobId, Entry, FileMode, Timestamp, TreeId};
use crate::sys::folder::{self, Replace};
use crate::sys::stat::Stat;

/// Change it whenever the layout or the meaning of the cache changes.
pub(super) const FILE_NAME: &str = "stat-cache-1";

pub(super) fn write(path: &Path, content: &[u8]) -> std::io::Result<()> {
    folder::replace(path, Replace::default().disposable().private(), |file| file.write_all(content))
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StatCache<'a> {
    /// The state that the listings make up.
    pub tree: Option<[u8; 20]>,
    /// A digest of the settings and of the ignore rules that are not in `.gitignore` files.
    pub rules: u64,
    pub index: Signature,
    /// A digest of the paths in the index.
    pub tracked: u64,
    #[serde(borrow)]
    pub listings: Vec<Listing<'a>>,
}

impl<'a> StatCache<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    pub fn tree(&self) -> Option<TreeId> {
        self.tree.map(|tree| TreeId(tree.into()))
    }

    /// The folder, name and content of each captured file.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str, Stored)> {
        self.items().filter_map(|(folder, item)| match item.kind {
            ItemKind::File { stored, .. } => Some((folder, &*item.name, stored)),
            _ => None,
        })
    }

    /// Sorted by path.
    pub fn skipped(&self) -> Vec<(String, SkipReason)> {
        let mut skipped = Vec::new();
        for (folder, item) in self.items() {
            if let ItemKind::Skipped { reason, .. } = item.kind {
                skipped.push((Path::new(folder).join(&*item.name).display().to_string(), reason));
            }
        }
        skipped.sort_by(|a, b| a.0.cmp(&b.0));
        skipped
    }

    fn items(&self) -> impl Iterator<Item = (&str, &Item<'a>)> {
        self.listings.iter().flat_map(|listing| listing.items.iter().map(|item| (&*listing.path, item)))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Listing<'a> {
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    pub signature: Signature,
    /// The signature of the folder's `.gitignore`, which may ignore itself.
    pub rules: Signature,
    /// Only tracked files count in this folder.
    pub ignored: bool,
    /// Sorted by name.
    #[serde(borrow)]
    pub items: Vec<Item<'a>>,
}

impl<'a> Listing<'a> {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.items.binary_search_by(|item| item.name.as_ref().cmp(name)).ok()
    }

    pub fn item(&self, name: &str) -> Option<&Item<'a>> {
        self.position(name).map(|index| &self.items[index])
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Item<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// It is ignored, so it is captured only while it is tracked.
    pub ignored: bool,
    pub kind: ItemKind,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum ItemKind {
    File { signature: Signature, stored: Stored },
    Skipped { signature: Signature, reason: SkipReason },
    Folder,
    Excluded { is_folder: bool },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stored {
    pub mode: FileMode,
    pub blob: PackedId,
    /// `None` for a binary file.
    pub lines: Option<u32>,
}

/// The bytes of an id as two numbers, since serde takes an array one byte at a time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PackedId(
    #[serde(with = "postcard::fixint::le")] u128,
    #[serde(with = "postcard::fixint::le")] u32,
);

impl From<[u8; 20]> for PackedId {
    fn from([first @ .., a, b, c, d]: [u8; 20]) -> Self {
        Self(u128::from_le_bytes(first), u32::from_le_bytes([a, b, c, d]))
    }
}

impl Stored {
    pub fn entry(self) -> Entry {
        let mut id = [0; 20];
        id[..16].copy_from_slice(&self.blob.0.to_le_bytes());
        id[16..].copy_from_slice(&self.blob.1.to_le_bytes());
        Entry { mode: self.mode, blob: BlobId(id.into()) }
    }
}

/// Why a file that is there is in no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    TooLarge,
    Unreadable,
    /// A socket, a pipe or a device.
    Special,
    /// Its name is not UTF-8, or is one that git keeps for itself.
    Name,
}

/// A digest of the `stat` fields that change with a file's content. The default matches no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Signature(#[serde(with = "postcard::fixint::le")] u64);

impl Signature {
    pub const ABSENT: Self = Self(u64::from_le_bytes([1; 8]));

    pub fn of(stat: &Stat) -> Self {
        Self(digest(stat))
    }

    /// A file that changed in the clock tick in which the scan began may change again within that
    /// tick, unseen. It gets a signature that makes the next scan read it again.
    pub fn to_keep(stat: &Stat, scan_began: Timestamp) -> Self {
        if stat.changed_by() < scan_began { Self::of(stat) } else { Self::default() }
    }
}

pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl std::fmt::Display for SkipReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "too large",
            Self::Unreadable => "cannot be read",
            Self::Special => "not a regular file",
            Self::Name => "its name cannot be stored",
        })
    }
}
