//! The user's repository and its worktrees: their folders, settings and git data, and where their
//! record is kept.
//!
//! A repository has one store, which all of its worktrees share. A folder without git counts as a
//! repository with one worktree. Everything in a repository is untrusted: no link or setting in it
//! can lead a write out of the project, or into a folder that holds other files.

mod branch_log;
mod config;
mod filters;
mod former;
mod git;
mod git_dirs;
mod git_program;
mod git_settings;
mod identity;
mod lock;
mod repository;
mod revisions;
mod root;
mod sparse;
mod storage;
mod store_folder;
#[cfg(test)]
mod tests;
mod tracked;
mod worktree;
mod worktrees;

pub use branch_log::BranchLog;
pub use config::{CONFIG_FILE, Config, UnknownKey, toml_fault};
pub use filters::{Conversions, lfs_file_size};
pub use git::{Git, Programs};
pub use git_dirs::GitDirs;
pub use git_program::REPOSITORY_VARIABLES;
pub use git_settings::Excludes;
pub use lock::Lock;
pub use repository::Repository;
pub use revisions::{Checkout, CheckoutKind};
pub use sparse::SparsePatterns;
pub(crate) use storage::unique_name;
pub use tracked::Tracked;
pub use worktree::Worktree;
pub use worktrees::WorktreeMap;
