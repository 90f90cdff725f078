//! A git object in memory.

use std::sync::Arc;

use gix::ObjectId;
use gix::objs::Kind;

/// No file larger than this is ever captured.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
pub(super) const HASH: gix::hash::Kind = gix::hash::Kind::Sha1;

#[derive(Clone)]
pub(super) struct Object {
    pub id: ObjectId,
    pub kind: Kind,
    pub data: Arc<[u8]>,
}
