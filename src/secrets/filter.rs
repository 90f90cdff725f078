//! The filter that text passes through before it leaves the program.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::Result;
use serde::Serialize;

use super::files::{self, MAX_SECRET_FILE_BYTES, is_secret_file, is_unmistakable};
use super::patch::redact_patch;
use super::shapes::{REDACTED, redact_by_line, replace};

/// The start or end of a secret that was cut is hidden from this length.
const MIN_FRAGMENT_BYTES: usize = 4;

/// The JSON fields whose values name a file, a session or a call. Programs look things up by them, so
/// they are never changed.
const NAME_FIELDS: &[&str] = &[
    "default_session",
    "file",
    "files",
    "folder",
    "id",
    "moved_from",
    "path",
    "root",
    "session",
    "session_id",
    "tool_use_id",
];

/// Hides secrets: those known by their shape, and those in the secret files that it was given.
///
/// The default knows no file. Filtering twice gives the same as filtering once, and keeps line numbers.
#[derive(Default)]
pub struct Filter {
    /// What the secret files hold, as the patterns of `finder`.
    known: Vec<String>,
    finder: Option<AhoCorasick>,
    /// The values that are also hidden in part, sorted.
    unmistakable: Vec<String>,
}

impl Filter {
    /// A filter that knows these contents of secret files.
    pub fn new(contents: &[impl AsRef<[u8]>]) -> Result<Self> {
        let (mut known, mut unmistakable) = (BTreeSet::new(), BTreeSet::new());
        for content in
            contents.iter().map(AsRef::as_ref).filter(|content| content.len() <= MAX_SECRET_FILE_BYTES)
        {
            let text = files::secret_file_text(content);
            for value in files::values(&text) {
                known.insert(value.to_owned());
                if is_unmistakable(value) {
                    unmistakable.insert(value.to_owned());
                }
            }
            known.extend(files::possible_secrets(&text).map(String::from));
        }
        known.retain(|text| !REDACTED.contains(text.as_str()));
        let finder = if known.is_empty() {
            None
        } else {
            Some(AhoCorasick::builder().match_kind(MatchKind::Standard).build(&known)?)
        };
        Ok(Self { known: Vec::from_iter(known), finder, unmistakable: Vec::from_iter(unmistakable) })
    }

    /// Any text: a message, a command, a prompt, a test's output, a patch.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = then(redact_patch(text), |text| self.stored_text(text));
        then(text, redact_by_line)
    }

    /// As `text`, but faster, for text that was redacted by shape when it was stored.
    pub fn stored_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(finder) = &self.finder else { return text.into() };
        let whole = finder.find_overlapping_iter(text).filter(|found| {
            is_unmistakable(&self.known[found.pattern()]) || stands_alone(text, found.range())
        });
        let ranges = whole.map(|found| found.range()).chain(self.fragments(text)).collect();
        replace(text.into(), ranges, |_| REDACTED.into())
    }

    /// The text of a file, or `None` for a secret file.
    pub fn source<'a>(&self, path: &str, content: &'a [u8]) -> Option<Cow<'a, str>> {
        if is_secret_file(path) {
            return None;
        }
        Some(then(String::from_utf8_lossy(content), |text| self.text(text)))
    }

    /// `value` as compact JSON, with its strings filtered.
    pub fn to_json(&self, value: &impl Serialize) -> serde_json::Result<String> {
        self.json(&serde_json::to_string(value)?)
    }

    /// Filters the strings of a JSON document. Its layout, its keys and the `NAME_FIELDS` stay as they are.
    pub fn json(&self, json: &str) -> serde_json::Result<String> {
        let (mut kept, mut rest, mut key) = (String::with_capacity(json.len()), json, "");
        while let Some(start) = rest.find('"') {
            let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
            let text = strings.next().transpose()?.unwrap_or_default();
            let end = start + strings.byte_offset();
            let is_key = rest[end..].starts_with(':');
            if is_key {
                key = &rest[start + 1..end - 1];
            }
            let filtered =
                if is_key || NAME_FIELDS.contains(&key) { Cow::from(&text) } else { self.text(&text) };
            match filtered {
                Cow::Borrowed(_) => kept.push_str(&rest[..end]),
                Cow::Owned(changed) => kept.extend([&rest[..start], &serde_json::to_string(&changed)?]),
            }
            rest = &rest[end..];
        }
        Ok(kept + rest)
    }

    /// The starts and ends of known values beside an ellipsis. Summaries and assertion messages cut text anywhere.
    fn fragments(&self, text: &str) -> Vec<Range<usize>> {
        let begins_value = |part: &str| {
            let next = self.unmistakable.partition_point(|value| value.as_str() < part);
            self.unmistakable.get(next).is_some_and(|value| value.starts_with(part))
        };
        let ends_value = |part: &str| self.unmistakable.iter().any(|value| value.ends_with(part));
        let is_border = |c: char| c.is_whitespace() || "\"'`….".contains(c);
        let mut found = Vec::new();
        for (at, ellipsis) in text.match_indices('…').chain(text.match_indices("...")) {
            let word = text[..at].trim_end_matches(|c| !is_border(c)).len();
            let mut starts = word..(at + 1).saturating_sub(MIN_FRAGMENT_BYTES);
            found.extend(
                starts.find(|&start| text.get(start..at).is_some_and(begins_value)).map(|start| start..at),
            );

            let after = at + ellipsis.len();
            let word = text[after..].split(is_border).next().unwrap_or_default();
            if word.len() >= MIN_FRAGMENT_BYTES && ends_value(word) {
                found.push(after..after + word.len());
            }
        }
        found
    }
}

/// Applies `change` to text that may already have been changed, without copying it when it was not.
fn then<'a>(text: Cow<'a, str>, change: impl FnOnce(&str) -> Cow<'_, str>) -> Cow<'a, str> {
    match change(&text) {
        Cow::Owned(changed) => changed.into(),
        Cow::Borrowed(_) => text,
    }
}

/// Whether `range` is a word of its own, and not part of a longer name or of a path.
fn stands_alone(text: &str, range: Range<usize>) -> bool {
    let joins = |c: char| c.is_alphanumeric() || c == '_' || c == '/';
    let after = &text[range.end..];
    !text[..range.start].ends_with(joins) && !after.strip_prefix('.').unwrap_or(after).starts_with(joins)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn filter() -> Filter {
        let env = "\u{feff}SK=k2j4h5g6f7d8s9a0\r\nDB_PASSWORD=letmein\r\nMOTTO=\"plain words\"\r\nDEBUG=1\r\nHOST=localhost\r\n";
        Filter::new(&[env, "db:5432:shop:app:Hj7kL9mNp2Qr\n"]).unwrap()
    }

    #[test]
    fn what_a_secret_file_holds_is_hidden_wherever_it_is_quoted() {
        for (text, secret) in [
            ("curl a.test/#/b", "k2j4h5g6f7d8s9a0"),
            ("psql -W # shop", "letmein"),
            (".env:3:#", "MOTTO=\"plain words\""),
            ("echo #…", "Hj7kL9"),
            ("assert '#...' == ''", "k2j4h5"),
            ("'...#'", "mNp2Qr"),
        ] {
            assert_eq!(filter().text(&text.replace('#', secret)), text.replace('#', REDACTED));
        }
    }

    #[test]
    fn a_secret_file_saved_as_utf16_is_read() {
        let units = || "\u{feff}DB_PASSWORD=letmein\r\n".encode_utf16();
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let filter = Filter::new(&[Vec::from_iter(units().flat_map(to_bytes))]).unwrap();
            assert_eq!(filter.text("psql -W letmein shop"), format!("psql -W {REDACTED} shop"));
        }
    }

    #[test]
    fn settings_and_longer_names_are_left_alone() {
        let text = "DEBUG=1 HOST=localhost pytest tests/letmein letmein.py letmein_test";
        assert_eq!(filter().text(text), text);
    }

    #[test]
    fn json_keeps_its_keys_and_names() {
        let value = |text| json!({"letmein": [1, {"output": text}], "files": ["letmein"], "z": "\\"});
        let filtered = filter().to_json(&value("a\n\"letmein\"\nAPI_KEY = \"abc\"")).unwrap();
        assert_eq!(filtered, value("a\n\"[REDACTED]\"\nAPI_KEY = \"[REDACTED]\"").to_string());
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_known_value_never_survives_and_lines_keep_their_numbers(
            text in "(é|…|\\.|\n|\"| |token=|k2j4|Hj7kL9mNp2Qr|diff --git a/.env b/.env\n|@@|\\+|x){0,24}",
        ) {
            let kept = filter().text(&text).into_owned();
            prop_assert!(!kept.contains("Hj7kL9mNp2Qr"));
            prop_assert_eq!(kept.lines().count(), text.lines().count());
        }
    }
}
