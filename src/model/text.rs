//! Shortens text and measures it for display. Text is cut nowhere else.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const ELLIPSIS: &str = "…";

/// How many terminal columns `text` takes.
pub fn width(text: &str) -> usize {
    text.width()
}

/// `text` in at most `columns` columns, with `…` in place of its end.
pub fn cut(text: &str, columns: usize) -> Cow<'_, str> {
    cut_end(text, columns, ELLIPSIS, columns_of)
}

/// `text` in at most `columns` columns, with `…` in place of its start. A path keeps its file name this way.
pub fn cut_start(text: &str, columns: usize) -> Cow<'_, str> {
    if fitting(text.chars(), columns, columns_of) == text.len() {
        return text.into();
    }
    let kept = fitting(text.chars().rev(), columns.saturating_sub(1), columns_of);
    [ELLIPSIS, &text[text.len() - kept..]].concat().into()
}

/// The start and the end of `text`, each in half of `columns`, with `gap` between them. `None` if all of it fits.
pub fn cut_middle(text: &str, columns: usize, gap: &str) -> Option<String> {
    if fitting(text.chars(), columns, columns_of) == text.len() {
        return None;
    }
    let head = fitting(text.chars(), columns / 2, columns_of);
    let tail = fitting(text.chars().rev(), columns / 2, columns_of);
    Some([&text[..head], gap, &text[text.len() - tail..]].concat())
}

/// `text` on one line with single spaces, cut with `...` to `most` characters, as the report formats specify.
pub fn brief(text: &str, most: usize) -> Cow<'_, str> {
    let is_tidy = |word: &str| !word.is_empty() && !word.contains(char::is_whitespace);
    if text.len() <= most && text.split(' ').all(is_tidy) {
        return text.into();
    }
    let spaced = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let line: String = spaced.skip(1).take(most + 1).collect();
    cut_end(&line, most, "...", |_| 1).into_owned().into()
}

/// A spreadsheet runs a cell that starts with one of `=+-@`. Where it splits cells at semicolons or
/// tabs, one can also start in the middle of our text.
pub fn spreadsheet_text(text: &str) -> String {
    let (mut safe, mut is_at_start) = (String::with_capacity(text.len()), true);
    for letter in text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }) {
        if is_at_start && "=+-@＝＋－＠".contains(letter) {
            safe.push('\'');
        }
        safe.push(letter);
        is_at_start = ";,".contains(letter) || is_at_start && (letter.is_whitespace() || letter == '"');
    }
    safe
}

/// Whether a terminal or a browser would act on `c`, or reorder the text around it, instead of showing it.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The SHA-1 of `text`, in hex.
pub fn digest(text: &[u8]) -> anyhow::Result<String> {
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha1);
    hasher.update(text);
    Ok(hasher.try_finalize()?.to_string())
}

fn cut_end<'a>(text: &'a str, room: usize, mark: &str, size: fn(char) -> usize) -> Cow<'a, str> {
    if fitting(text.chars(), room, size) == text.len() {
        return text.into();
    }
    let kept = fitting(text.chars(), room.saturating_sub(mark.chars().count()), size);
    [&text[..kept], mark].concat().into()
}

/// The length in bytes of as many of `chars` as fit in `room`.
fn fitting(chars: impl Iterator<Item = char>, mut room: usize, size: fn(char) -> usize) -> usize {
    let fit = chars.map_while(|c| {
        room = room.checked_sub(size(c))?;
        Some(c.len_utf8())
    });
    fit.sum()
}

/// At least one, so that a cut also bounds the length in bytes.
fn columns_of(c: char) -> usize {
    c.width().unwrap_or(1).max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_label_is_one_line_of_bounded_length() {
        assert_eq!(
            ["a b", " a\n\tb ", "ééé ééé", "ééé éééé"].map(|text| brief(text, 7)),
            ["a b", "a b", "ééé ééé", "ééé ..."]
        );
    }

    #[test]
    fn wide_characters_take_two_columns() {
        assert_eq!(["abcde", "abcdef", "税金の計算"].map(|text| cut(text, 5)), ["abcde", "abcd…", "税金…"]);
        assert_eq!(cut_start("src/税金/tax.py", 9), "…/tax.py");
        assert_eq!(cut_middle("税金の計算", 4, "…").as_deref(), Some("税…算"));
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn cut_text_fits_and_comes_from_the_right_end(text in "[a税é🙂\u{301}]{0,20}", columns in 1..20usize) {
            let (start, end) = (cut(&text, columns), cut_start(&text, columns));
            prop_assert!(width(&start) <= columns && width(&end) <= columns);
            prop_assert!(text.starts_with(start.trim_end_matches(ELLIPSIS)));
            prop_assert!(text.ends_with(end.trim_start_matches(ELLIPSIS)));
        }
    }
}
