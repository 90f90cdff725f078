//! Free text, made fit for a label or a name.

use std::borrow::Cow;

/// `text` with single spaces between its words, and cut with `...` to `most` characters.
pub fn brief(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most
        && text.split(' ').all(|word| !word.is_empty() && !word.contains(char::is_whitespace))
    {
        return text.into();
    }
    let spaced = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let line: String = spaced.skip(1).take(most + 1).collect();
    if line.chars().count() <= most {
        return line.into();
    }
    line.chars().take(most.saturating_sub(3)).chain("...".chars()).collect()
}

/// The SHA-1 of `text`, in hex.
pub fn digest(text: &[u8]) -> anyhow::Result<String> {
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha1);
    hasher.update(text);
    Ok(hasher.try_finalize()?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_one_line_of_bounded_length() {
        assert_eq!(
            ["a b", " a\n\tb ", "ééé ééé", "ééé éééé"].map(|text| brief(text, 7)),
            ["a b", "a b", "ééé ééé", "ééé ..."]
        );
    }
}
