//! How an agent is told to run our hook program.

use std::path::PathBuf;

use super::program::HookProgram;

pub struct HookSetup {
    pub program: HookProgram,
    /// A file or, for [`Form::Scripts`], a folder.
    pub user_path: PathBuf,
    /// The same, relative to a project's root.
    pub repo_path: &'static str,
    pub form: Form,
    /// What the user must do or know before the hooks run, in either scope and in a project's.
    pub advice: Vec<&'static str>,
    pub repo_advice: &'static str,
}

pub enum Form {
    /// Handlers for these events, in a JSON file that may also hold the user's own settings.
    Handlers(Layout, Vec<&'static str>),
    /// A JavaScript module of our own, in which one line names the program.
    Extension(&'static str),
    /// A shell script for each of these events, named after it.
    Scripts(&'static [&'static str]),
}

/// How handlers are listed under `hooks.EVENT`.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// In groups, as `{"hooks": [HANDLER]}`, with timeouts in seconds.
    Grouped,
    /// The same, with timeouts in milliseconds.
    GroupedMillis,
    /// Directly, with the command and the timeout under these keys. The file has `"version": 1`.
    Flat { command: &'static str, timeout: &'static str },
}

/// The events that most agents have, by Claude Code's names.
pub const EVENTS: [&str; 6] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"];
