//! What the readers of all agents have in common.

pub mod folders;
pub mod jsonl;
pub mod loose;
pub mod payload;
pub mod printed;
pub mod stream;
pub mod tools;
