//! What is compared when a row of output is matched with a line of a file.

use std::borrow::Cow;

/// What is compared of a line: tools trim it, indent it and drop its CR or byte-order mark.
pub fn key(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii();
    line.strip_prefix("\u{feff}".as_bytes()).map_or(line, <[u8]>::trim_ascii_start)
}

/// Whether a line says enough to tell files apart, unlike `}`, `end` or a rule of dashes.
pub fn is_substantial(key: &[u8]) -> bool {
    key.len() >= 10
        && key.iter().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()).nth(4).is_some()
}

/// `text` without a terminal's colour and cursor sequences.
pub fn without_colour(text: &str) -> Cow<'_, str> {
    if memchr::memchr(0x1b, text.as_bytes()).is_none() {
        return Cow::Borrowed(text);
    }
    let mut pieces = text.split('\x1b');
    let first = pieces.next();
    let rest = pieces.map(|piece| match piece.strip_prefix('[') {
        Some(sequence) => {
            let end = sequence.trim_start_matches(|c| (' '..='?').contains(&c));
            end.strip_prefix(|c| ('@'..='~').contains(&c)).unwrap_or(end)
        }
        None => piece.strip_prefix("(B").unwrap_or(piece),
    });
    Cow::Owned(first.into_iter().chain(rest).collect())
}
