//! Pieces of the text and the counts that come back from tools and models.

use memchr::memmem;
use serde_json::Value;

use super::loose::Whole;
use crate::model::Tokens;

/// What lies between `open` and the last `close` after it.
pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    let rest = &text[memmem::find(text.as_bytes(), open.as_bytes())? + open.len()..];
    Some(&rest[..memmem::rfind(rest.as_bytes(), close.as_bytes())?])
}

/// What follows the first `marker`, or all of `text` if it has none.
pub fn after<'a>(text: &'a str, marker: &str) -> &'a str {
    text.split_once(marker).map_or(text, |(_, rest)| rest)
}

/// What precedes the last `marker`, or all of `text` if it has none.
pub fn before<'a>(text: &'a str, marker: &str) -> &'a str {
    text.rsplit_once(marker).map_or(text, |(start, _)| start)
}

/// The first `head` and last `tail` characters of `text`, for a cut that an agent makes on the way
/// to the model and does not record.
pub fn without_middle(text: &str, head: usize, tail: usize) -> String {
    let start = text.char_indices().nth(head).map_or(text.len(), |(at, _)| at);
    let end = text.char_indices().rev().take(tail).last().map_or(text.len(), |(at, _)| at);
    if start >= end { text.to_owned() } else { [&text[..start], "\n[truncated]\n", &text[end..]].concat() }
}

/// A count of tokens, or none.
pub fn count(value: &Value) -> u64 {
    Whole::from(value.clone()).count()
}

/// Usage in the terms of a chat completion, where the prompt includes what was cached.
pub fn completion_tokens(usage: &Value) -> Tokens {
    let cached = [
        &usage["prompt_tokens_details"]["cached_tokens"],
        &usage["cache_read_tokens"],
        &usage["cached_tokens"],
    ];
    Tokens {
        input: count(&usage["prompt_tokens"]),
        output: count(&usage["completion_tokens"]),
        cached: cached.into_iter().map(count).max().unwrap_or_default(),
    }
}
