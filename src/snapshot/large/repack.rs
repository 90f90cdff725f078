//! Copies large contents into new packs, each as a delta from the most similar one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gix::ObjectId;

use super::read::LargeReader;
use super::sketch::Version;
use super::write::LargeWriter;
use crate::snapshot::delta;
use crate::snapshot::pack_file::{PackFile, SMALL_PACK_BYTES};

/// A pack of this size ends even within a family.
const FULL_BYTES: u32 = 256 << 20;

pub(in crate::snapshot) struct Packed {
    /// Those of the new packs.
    pub indexes: Vec<PathBuf>,
    /// The contents that are in none of them.
    pub unreadable: BTreeMap<ObjectId, anyhow::Error>,
}

impl LargeReader<'_> {
    pub(in crate::snapshot) fn has_duplicates(&self) -> bool {
        self.copies.values().any(|copies| copies.len() > 1)
    }

    /// The packs to write again together with the `loose` contents: the small ones, and those with a content
    /// that is also stored elsewhere or has a similar one elsewhere.
    pub(in crate::snapshot) fn packs_to_join(&mut self, loose: &[ObjectId]) -> Vec<PackFile> {
        let all = Vec::from_iter(self.packs.iter().flat_map(PackFile::ids).chain(loose.iter().copied()));
        let families = self.families(&self.in_order(&all));
        let packs_of = |id: &ObjectId| self.copies.get(id).into_iter().flatten().map(|(pack, _)| *pack);
        let mut joined = BTreeSet::from_iter(
            (0..self.packs.len()).filter(|pack| self.packs[*pack].bytes < SMALL_PACK_BYTES),
        );
        let loose = BTreeSet::from_iter(loose);
        for Version { item, parent } in families.into_iter().flatten() {
            let own = packs_of(&item).next();
            let parents = parent.and_then(|parent| packs_of(&parent).next());
            let parents =
                parents.filter(|pack| Some(*pack) != own && self.packs[*pack].bytes < FULL_BYTES.into());
            if parents.is_some() || packs_of(&item).count() > 1 || loose.contains(&item) {
                joined.extend(packs_of(&item).chain(parents));
            }
        }
        joined.into_iter().map(|pack| self.packs[pack].clone()).collect()
    }

    /// Writes the contents to new packs in `folder`, and waits for the disk.
    pub(in crate::snapshot) fn pack(&mut self, ids: &[ObjectId], folder: &Path) -> Result<Packed> {
        let mut pack = || -> Result<_> {
            let families = self.families(&self.in_order(ids));
            self.save_sketches(ids)?;
            let (mut out, mut unreadable) = (LargeWriter::in_folder(folder), BTreeMap::new());
            for family in families {
                out.begin_family()?;
                for version in family {
                    out.end_pack_from(FULL_BYTES)?;
                    unreadable.extend(self.copy(version, &mut out)?.map(|error| (version.item, error)));
                }
            }
            Ok(Packed { indexes: out.finish()?, unreadable })
        };
        pack().with_context(|| format!("cannot write to {}", folder.display()))
    }

    /// If the content cannot be read, returns why. An entry that still fits is copied without being decoded:
    /// its checksum shows that it is as it was written.
    fn copy(
        &mut self,
        Version { item: id, parent }: Version<ObjectId>,
        out: &mut LargeWriter,
    ) -> Result<Option<anyhow::Error>> {
        let base = parent.and_then(|parent| out.base_for(parent));
        let fits = |own: Option<ObjectId>| own.map_or(base.is_none(), |own| out.base_for(own) == Some(own));
        if let Some(entry) = self.entries_of(id).find(|entry| fits(entry.base())) {
            return out.add_encoded(id, entry.base(), &entry.bytes).map(|()| None);
        }
        let base = base.and_then(|base| Some((base, self.read(base).ok()?)));
        let content = match self.read(id) {
            Ok(content) => content,
            Err(error) => return Ok(Some(error)),
        };
        if let Some((base, base_content)) = base
            && let Some(instructions) = delta::if_much_smaller(&base_content, &content)
        {
            // This is about to become the only copy.
            let is_right = delta::apply(&base_content, &instructions).as_ref() == Some(&*content);
            ensure!(is_right, "the delta for {id} would not give its content back");
            return out.add_delta(id, base, &instructions).map(|()| None);
        }
        out.add_whole(id, &content).map(|()| None)
    }
}
