//! The list of file contents that were dropped to keep the store within its budget.
//!
//! The states that held them stay, with the same ids. The list is what tells such a content from one
//! that was lost, so it is written before the contents are removed. An id may be listed although the
//! content is stored, because a kill came in between or because the file was captured again.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result};
use gix::ObjectId;

use super::durable::replace_durably;
use super::store::SnapshotStore;
use crate::model::{BlobId, Entry};

/// A line for each content: its id, a space, and the bytes that it took.
const FILE_NAME: &str = "dropped";

/// How many bytes each content took.
pub type DroppedList = BTreeMap<ObjectId, u64>;

impl SnapshotStore {
    /// The contents that were dropped, and have not been stored again.
    pub fn dropped(&self) -> Result<DroppedList> {
        let (mut list, is_stored) = (self.dropped_list()?.clone(), self.existence_check());
        list.retain(|id, _| !is_stored(id));
        Ok(list)
    }

    pub fn was_dropped(&self, blob: BlobId) -> Result<bool> {
        Ok(self.dropped_list()?.contains_key(&blob.0) && self.object(blob.0).is_err())
    }

    /// For following lines through history: as `content_or_empty`, but a dropped content is empty too,
    /// since it had no lines that any step read or changed.
    pub fn lines_or_empty(&self, entry: Option<Entry>) -> Result<Arc<[u8]>> {
        match entry {
            Some(entry) if self.was_dropped(entry.blob)? => Ok(Arc::default()),
            entry => self.content_or_empty(entry),
        }
    }

    /// It is read once, since it changes only while no other process has the store open.
    pub(super) fn dropped_list(&self) -> Result<&DroppedList> {
        if let Some(list) = self.dropped.get() {
            return Ok(list);
        }
        let path = self.dir.join(FILE_NAME);
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The content of a damaged line is then reported as missing.
        let parse = |line: &str| {
            let (id, bytes) = line.split_once(' ')?;
            Some((id.parse().ok()?, bytes.parse().ok()?))
        };
        Ok(self.dropped.get_or_init(|| text.lines().filter_map(parse).collect()))
    }

    pub(super) fn write_dropped_list(&self, list: &DroppedList) -> Result<()> {
        if list == self.dropped_list()? {
            return Ok(());
        }
        let mut text = String::new();
        for (id, bytes) in list {
            writeln!(text, "{id} {bytes}")?;
        }
        replace_durably(&self.dir.join(FILE_NAME), text.as_bytes())
    }
}
