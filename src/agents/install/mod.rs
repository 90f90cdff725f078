//! Puts our hooks, server and skill into an agent's settings, and takes them out again.
//!
//! Invariants: every other byte of a user's file stays as it was; a second install changes nothing;
//! and a hook whose program has gone does nothing, instead of blocking the agent.

pub mod clients;
mod file;
mod handlers;
mod hooks;
mod program;
pub mod server;
pub mod settings;
mod setup;
pub mod skill;
#[cfg(test)]
mod tests;
mod toml;

pub use file::{Rewrite, Scope};
pub use hooks::{Hooks, Status};
pub use program::{HookProgram, stable_path};
pub use setup::{EVENTS, Form, HookSetup, Layout};
