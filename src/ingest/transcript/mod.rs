//! Imports transcripts.
//!
//! Each is read and prepared without the store, so that many can be in parallel (`batch`, `folders`). Its
//! calls are matched with those that are stored already (`matching`). The new calls of all sessions are
//! then cut into runs (`runs`), replayed, and added to their worktrees' timelines (`steps`).

mod batch;
mod fit;
mod folders;
mod follow;
mod import;
mod matching;
mod overlap;
mod recognise;
mod runs;
mod session;
mod steps;

pub use batch::EarlyReading;
pub(super) use follow::{await_late_calls, follow_all};
pub use import::ImportOptions;
pub(super) use import::import;
pub use recognise::Recognised;
pub(super) use recognise::recognise;
pub use session::Imported;
