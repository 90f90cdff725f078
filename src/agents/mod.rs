//! One module for each agent: it finds and reads that agent's transcripts, reads its hook payloads, and
//! says how its hooks are installed. All of them produce the same `model::Activity`.
//!
//! Invariants:
//!
//! - No other module branches on which agent a session belongs to. Whatever differs is a method of
//!   [`Agent`].
//! - Every call, result, prompt and usage record of a transcript is used or counted as skipped.
//! - Reading a transcript writes nothing and runs nothing.

mod agent;
mod aider;
mod antigravity;
mod batch;
mod catalog;
mod claude;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod gemini;
pub mod install;
mod name;
mod opencode;
mod openhands;
mod pi;
mod registry;
mod shared;
#[cfg(test)]
mod tests;
pub mod trajectory;
mod transcript;
mod words;

pub use agent::{Agent, Resume};
pub use batch::{Outcome, ParsedBatch};
pub use catalog::Catalog;
pub use name::AgentName;
pub use registry::{AGENTS, behind_mcp_client, common_payload, hook_event, named};
pub use shared::folders::stamp;
pub use shared::jsonl::{has_extension, lossy_json};
pub use transcript::{Transcript, Wanted};
pub use words::{Words, call_with_words};
