//! The vocabulary that every other module shares. No I/O.

mod activity;
pub mod dependencies;
pub mod diff;
mod edit;
mod error;
mod hunk;
mod line_access;
mod lines;
mod object;
pub mod patch;
pub mod path;
mod session;
mod test_run;
pub mod text;
mod time;
mod worktree;

pub use activity::{Action, Activity, Call, Event, HookEvent, HookKind, Output, Tokens};
pub use edit::{Before, Change, FileEdit, Replacement};
pub use error::{Hinted, hinted};
pub use hunk::{Hunk, HunkLine};
pub use line_access::{AccessKind, Confidence, LineAccess, Unresolved};
pub use lines::{LineRange, LineSet, count_lines, split_lines, without_ending};
pub use object::{BlobId, Entry, FileMode, TreeId};
pub use path::RelPath;
pub use session::{Cause, SCHEMA_VERSION, Session, SessionId, Source, StateQuality, Step, StepId, StepKind};
pub use test_run::{FrameworkId, TestId, TestRun, TestStatus};
pub use time::Timestamp;
pub use worktree::WorktreeId;
