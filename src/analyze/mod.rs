//! Tables of what agents read and edited in many runs, from their transcripts alone.
//!
//! There is no checkout and no store, so no line is compared with its file: each read says what its
//! numbers rest on. Rows hold no prompt and no output, and commands have their secrets removed.

mod csv;
mod gold;
mod parquet;
mod run;
mod schema;
mod table;
mod writer;

pub use gold::Gold;
pub use run::{Rows, rows_of_failure, rows_of_run};
pub use schema::TABLES;
pub use writer::{Format, writer};
