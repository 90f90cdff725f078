//! What a user can ask for, whole. Every front end calls these and serialises the same results.

pub mod backfill;
pub mod blame;
pub mod blind_edits;
pub mod breakdown;
pub mod browse;
pub mod bundle;
pub mod caller;
pub mod coverage;
pub mod demo;
pub mod doctor;
pub mod events;
pub mod export;
pub mod find;
pub mod gc;
pub mod history;
pub mod hook;
pub mod install_hooks;
pub mod manual_steps;
mod merge_stores;
pub mod read_gate;
pub mod refresh;
pub mod reports;
pub mod review;
pub mod rewind;
pub mod running;
pub mod secrets;
pub mod sessions;
pub mod setup;
pub mod show;
pub mod standalone;
mod test_runs;
pub mod upkeep;
pub mod why;
mod workspace;

pub use workspace::Workspace;
