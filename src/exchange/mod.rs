//! Exports: the reads, changes and test runs of many sessions in one small file with no source text.
//!
//! An export describes each version of a file by the hashes of its lines. An importer rebuilds the
//! versions from the lines that its own clone has, today or in git, and puts a placeholder for each
//! other line. The sessions then are ordinary steps, so origins and reads follow content as they always
//! do, through a squash or a rebase. A placeholder matches no real line, so it earns no credit.
//!
//! An export is untrusted: it is checked against the limits in `format`, and nothing in it is run.

mod export;
mod format;
mod import;
mod lines;

pub use export::{Options, export};
pub use format::is_export;
pub use import::{ImportedSessions, import};
