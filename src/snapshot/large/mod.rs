//! Keeps the versions of a large file in about the room of one, with only a few in memory at a time.
//!
//! A capture writes each version as a loose object. Upkeep and `gc` then move it into the pack that holds
//! the most similar one, as a delta. These are ordinary git packs, so each holds the bases of its own
//! deltas. They hold only large contents, and their names say so.

mod read;
mod repack;
mod sketch;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::LargeReader;
pub(crate) use write::LargeWriter;
pub(super) use write::is_index;
