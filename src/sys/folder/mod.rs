//! Reads and writes files inside one folder.
//!
//! A repository can hold links to anywhere. Nothing below a `Folder` is reached through a link, so
//! whatever is written or removed through the handle lies inside that folder.

mod attributes;
mod handle;
mod replace;
#[cfg(test)]
mod tests;

pub use handle::{Access, EntryKind, Folder, if_present};
pub use replace::{Content, Replace, UNFINISHED_PREFIX, replace, write};
