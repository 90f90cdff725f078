//! Decides what is secret, and has the one [`Filter`] that every output passes through.
//!
//! A secret is recognised in one of two ways: by its shape, or because one of the project's secret
//! files holds it. Text is redacted by shape before it is stored, and filtered in both ways whenever it
//! is shown, so what an earlier version stored is covered too. Nothing here does I/O.

mod files;
mod filter;
mod patch;
mod shapes;

pub use files::{MAX_SECRET_FILE_BYTES, is_secret_file, secret_file_text, unmistakable_values};
pub use filter::Filter;
pub use patch::redact_patch;
pub use shapes::{REDACTED, holds_secret, redact, redact_by_line};
