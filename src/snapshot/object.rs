//! A git object in memory.

use std::sync::Arc;

use gix::ObjectId;
use gix::objs::Kind;

/// No file larger than this is ever captured.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// From this size on, a file's content is packed with its other versions, and read one at a time.
pub(super) const LARGE_BYTES: usize = 256 << 10;
pub(super) const HASH: gix::hash::Kind = gix::hash::Kind::Sha1;

#[derive(Clone)]
pub(super) struct Object {
    pub id: ObjectId,
    pub kind: Kind,
    pub data: Arc<[u8]>,
}

impl Object {
    pub fn is_large(&self) -> bool {
        self.kind == Kind::Blob && self.data.len() >= LARGE_BYTES
    }
}
