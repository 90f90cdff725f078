//! Runs a test command on any state of a project, and says what came of it.
//!
//! Every search goes through one [`RunLog`], which keeps the runs and narrows them to the failing
//! tests. It hands jobs to an [`Executor`], and [`Sandboxes`] is the one that really runs them. A
//! [`Target`] and a [`Policy`] judge a [`Run`]. Nothing here writes to the project or needs its
//! store. `docs/reference/sandboxes.md` has the rules.

mod attempt;
mod chain;
mod disk;
mod environment;
mod executor;
mod git;
mod ignored;
mod installing;
mod launcher;
mod memory;
mod mentions;
mod mirror;
mod narrowing;
mod neighbours;
mod outside;
mod pnp;
mod pool;
mod preparation;
mod process;
mod python;
mod references;
mod relocate;
mod run;
mod run_log;
mod sandbox;
mod sandboxes;
mod setup;
mod setup_command;
#[cfg(test)]
mod tests;
mod verdict;

pub use memory::{Memory, digest};
pub use mentions::{files_in_command, files_in_failure};
pub use narrowing::MOST_SELECTED;
pub use pool::{IdleSandbox, Pool};
pub use process::{Cancel, Ending, Interrupted};
pub use run::{Revision, Run, Subject};
pub use run_log::{OutOfRuns, RunLog};
pub use sandboxes::Sandboxes;
pub use setup::{Setup, TestCommand};
pub use setup_command::{SetupMode, SetupOptions};
pub use verdict::{Judgement, Policy, Target, Verdict};
