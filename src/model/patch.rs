//! The patch formats that agents write.

use super::FileEdit;

/// Reads a `*** Begin Patch` envelope. A file that is changed and moved gives two edits.
pub fn parse_envelope(_text: &str) -> Option<Vec<FileEdit>> {
    todo!()
}

/// Reads a unified diff with file headers, as `git apply` and `patch -p1` take it.
pub fn parse_unified(_text: &str) -> Option<Vec<FileEdit>> {
    todo!()
}
