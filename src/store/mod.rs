//! The SQLite database of a repository: its schema, migrations and queries.
//!
//! It is the lasting record, since agents delete their transcripts. It holds no tool output, and the
//! secrets in commands and prompts are redacted. Only the holder of the ingest lock adds steps.

mod browse;
mod bundles;
mod calls;
mod columns;
mod coverage;
mod database;
mod exports;
mod facts;
mod history;
mod keys;
mod listing;
mod merge;
mod running;
mod searches;
mod sessions;
mod steps;
mod test_runs;
mod timeline;
mod upkeep;
mod worktrees;
mod writers;

pub use browse::{StepCall, StepMark, StepRow};
pub use bundles::{Import, PromptRow, WholeCall};
pub use calls::{KnownCall, NewCall, States};
pub use coverage::{AccessRow, CallRow, ForeignRow, UnresolvedRow};
pub use database::Store;
pub use history::{ChangeRow, Moment};
pub use keys::{CallKey, PromptKey, SessionKey};
pub use running::{Job, OpenCall};
pub use searches::SearchRow;
pub use sessions::{FileStamp, TranscriptCursor};
pub use steps::{OthersEdit, StepChange};
pub use test_runs::TestRunRow;
pub use timeline::{CallSpan, NewStep, StepPlace, StoredStep};
pub use writers::{Freedom, JobKind};
