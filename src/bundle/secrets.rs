//! Decides which files stay out of a bundle, and removes their secrets from its texts.
//!
//! A file is in every state or in none, and is never rewritten. It stays out if its name says that it
//! holds secrets, if it ever was a copy of such a file, or if any version of it holds a secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use anyhow::Result;
use gix::objs::{Kind, compute_hash};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choices::FileChoices;
use super::paths;
use crate::model::{BlobId, Entry, FileMode, RelPath};
use crate::repo::Worktree;
use crate::secrets::{
    Filter, MAX_SECRET_FILE_BYTES, holds_secret, is_secret_file, secret_file_text, unmistakable_values,
};
use crate::snapshot::{LargeReader, Rename, SnapshotStore, secret_files};
use crate::sys::parallel;

const BY_NAME: &str = "is named like a secret file";
const COPY: &str = "is a copy of a secret file";
const BY_CONTENT: &str = "holds a secret";

/// Every version of every file that a session's states and reads name.
pub(super) type Versions = BTreeMap<RelPath, FxHashSet<Entry>>;

pub(super) struct Secrets {
    pub left_out: BTreeMap<RelPath, &'static str>,
    /// Also knows the copies of secret files, and every version in this session.
    filter: Filter,
}

impl Secrets {
    pub fn find(
        worktree: &Worktree,
        snapshots: &SnapshotStore,
        versions: &Versions,
        renames: &[Rename],
        choices: &FileChoices,
    ) -> Result<Self> {
        let mut scan = SecretScan {
            snapshots,
            versions,
            choices,
            left_out: BTreeMap::new(),
            known: SecretContents::default(),
        };
        scan.follow_copies(worktree, renames)?;
        scan.scan_contents()?;
        Ok(Self { filter: Filter::new(&scan.known.contents)?, left_out: scan.left_out })
    }

    pub fn leaves_out_any(&self) -> bool {
        !self.left_out.is_empty()
    }

    pub fn scrub(&self, text: &str) -> String {
        self.filter.text(text).into_owned()
    }
}

/// What the secret files hold.
#[derive(Default)]
struct SecretContents {
    blobs: FxHashSet<BlobId>,
    contents: Vec<Arc<[u8]>>,
}

impl SecretContents {
    /// Returns whether the content is new, and makes other files that have it copies. An empty file does not.
    fn learn(&mut self, blob: BlobId, content: &Arc<[u8]>) -> bool {
        let is_new = content.iter().any(u8::is_ascii_alphanumeric) && self.blobs.insert(blob);
        if is_new && content.len() <= MAX_SECRET_FILE_BYTES {
            self.contents.push(content.clone());
        }
        is_new
    }
}

struct SecretScan<'a> {
    snapshots: &'a SnapshotStore,
    versions: &'a Versions,
    choices: &'a FileChoices,
    left_out: BTreeMap<RelPath, &'static str>,
    known: SecretContents,
}

impl<'a> SecretScan<'a> {
    /// Leaves out the files that are named for secrets, and all that a copy, a move or a link joins to one.
    fn follow_copies(&mut self, worktree: &Worktree, renames: &[Rename]) -> Result<()> {
        let mut holders: FxHashMap<BlobId, Vec<&RelPath>> = FxHashMap::default();
        for (path, entries) in self.versions {
            let files = entries.iter().filter(|entry| entry.mode != FileMode::Link);
            files.for_each(|entry| holders.entry(entry.blob).or_default().push(path));
        }
        let copies = |blob| holders.get(&blob).into_iter().flatten().map(|path| (RelPath::clone(path), COPY));
        let mut waiting = Vec::new();
        // Most secret files are ignored, and so in no state, while a copy of one is in all.
        for (_, content) in
            secret_files(worktree)?.into_iter().filter(|(path, _)| !self.choices.includes(path))
        {
            let blob = BlobId(compute_hash(gix::hash::Kind::Sha1, Kind::Blob, &content)?);
            // What the states hold too is learned from them, under its own name.
            let is_recorded = holders
                .get(&blob)
                .is_some_and(|paths| paths.iter().any(|path| is_secret_file(path.as_str())));
            if !is_recorded && self.known.learn(blob, &content.into()) {
                waiting.extend(copies(blob));
            }
        }
        waiting.extend(
            self.versions
                .keys()
                .filter(|path| is_secret_file(path.as_str()))
                .map(|path| (path.clone(), BY_NAME)),
        );
        while let Some((path, reason)) = waiting.pop() {
            let Some(entries) = self.versions.get(&path) else { continue };
            if self.choices.includes(&path) || self.left_out.contains_key(&path) {
                continue;
            }
            for entry in entries {
                let content = self.snapshots.blob(entry.blob)?;
                if entry.mode == FileMode::Link {
                    let target = paths::link_target(&path, &String::from_utf8_lossy(&content));
                    waiting.extend(target.ok().map(|target| (target, COPY)));
                } else if self.known.learn(entry.blob, &content) {
                    waiting.extend(copies(entry.blob));
                }
            }
            for Rename { from, to } in
                renames.iter().filter(|rename| [&rename.from, &rename.to].contains(&&path))
            {
                waiting.extend([(from.clone(), COPY), (to.clone(), COPY)]);
            }
            let reason = if is_secret_file(path.as_str()) { BY_NAME } else { reason };
            self.left_out.insert(path, reason);
        }
        Ok(())
    }

    /// Leaves out the files that hold a secret, that the user named, or that no bundle may hold.
    fn scan_contents(&mut self) -> Result<()> {
        let texts: Vec<_> = self.known.contents.iter().map(|content| secret_file_text(content)).collect();
        let values = AhoCorasick::new(
            texts.iter().flat_map(|text| unmistakable_values(text)).collect::<FxHashSet<_>>(),
        )?;
        let reason_in = |path: &RelPath, entry: &Entry, content: &[u8]| {
            if entry.mode == FileMode::Link
                && let Err(fault) = paths::link_target(path, str::from_utf8(content).unwrap_or_default())
            {
                return Some(fault);
            }
            (!self.choices.includes(path) && (values.is_match(content) || holds_secret(content)))
                .then_some(BY_CONTENT)
        };
        // Also gives the file's large versions, which are read afterwards, one at a time.
        let scan =
            |(path, entries): &(&RelPath, &FxHashSet<Entry>)| -> Result<(Option<&'static str>, Vec<Entry>)> {
                if let Err(fault) = paths::safe_path(path.as_str()) {
                    return Ok((Some(fault), Vec::new()));
                } else if self.choices.excludes(path) {
                    return Ok((Some("was excluded"), Vec::new()));
                }
                let mut large = Vec::new();
                for entry in *entries {
                    if self.snapshots.is_large(entry.blob.0) {
                        large.push(*entry);
                    } else if let Some(reason) = reason_in(path, entry, &self.snapshots.blob(entry.blob)?) {
                        return Ok((Some(reason), Vec::new()));
                    }
                }
                Ok((None, large))
            };
        let open: Vec<(&'a RelPath, _)> =
            self.versions.iter().filter(|(path, _)| !self.left_out.contains_key(*path)).collect();
        let mut large = BTreeMap::<_, Vec<_>>::new();
        for ((path, _), scanned) in open.iter().zip(parallel::map(&open, 16, scan)) {
            let (reason, entries) = scanned?;
            self.left_out.extend(reason.map(|reason| (RelPath::clone(path), reason)));
            entries.into_iter().for_each(|entry| large.entry(entry.blob.0).or_default().push((*path, entry)));
        }
        let mut reader = LargeReader::new(self.snapshots)?;
        for id in reader.in_order(&Vec::from_iter(large.keys().copied())) {
            for (path, entry) in &large[&id] {
                if !self.left_out.contains_key(*path) {
                    let reason = reason_in(path, entry, &reader.read(id)?);
                    self.left_out.extend(reason.map(|reason| (RelPath::clone(path), reason)));
                }
            }
        }
        Ok(())
    }
}
