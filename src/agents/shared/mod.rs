//! What the readers of all agents have in common.

pub mod blocks;
pub mod clock;
pub mod document;
pub mod editor;
pub mod folders;
pub mod jsonl;
pub mod loose;
pub mod pairing;
pub mod payload;
pub mod printed;
pub mod pruned;
pub mod results;
pub mod stream;
pub mod tools;
