//! Removes the text of secret files, and the lines of private keys, from git patches.

use std::borrow::Cow;

use super::files::{has_both_cases, is_secret_file};
use super::shapes::REDACTED;

const FILE_HEADER: &str = "diff --git ";
/// PEM and OpenSSH keys are written in lines of 64 and 70 characters.
const KEY_LINE_BYTES: std::ops::RangeInclusive<usize> = 64..=76;

/// Which part of a file's diff a line is in.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Outside,
    Header,
    Hunks,
    Binary,
}

/// Redacts the patches in `text`, which may have other text around them. Every line keeps its number.
///
/// A hunk may show the middle of a private key without the line that marks it as one, so lines that
/// look like part of a key are hidden in any file.
pub fn redact_patch(text: &str) -> Cow<'_, str> {
    if !text.contains(FILE_HEADER) {
        return text.into();
    }
    let (mut part, mut in_secret_file, mut in_key) = (Part::Outside, false, false);
    let mut kept = String::with_capacity(text.len());
    for whole in text.split_inclusive('\n') {
        let line = whole.trim_end_matches(['\r', '\n']);
        if let Some(names) = line.strip_prefix(FILE_HEADER) {
            let names = names.replace('"', "");
            (part, in_secret_file) = (Part::Header, names.split(" b/").any(is_secret_file));
        } else {
            part = next_part(part, line);
        }
        let base64 = if part == Part::Hunks { base64_line(line) } else { None };
        in_key =
            base64.is_some_and(|run| in_key || KEY_LINE_BYTES.contains(&run.len()) && has_both_cases(run));
        match part {
            Part::Hunks if in_secret_file && line.starts_with("@@") => {
                // What follows the line numbers is a line of the file.
                let end = line[2..].find("@@").map_or(line.len(), |at| at + 4);
                kept.push_str(&line[..end]);
            }
            Part::Hunks
                if (in_secret_file || in_key) && line.starts_with([' ', '+', '-']) && line.len() > 1 =>
            {
                kept.extend([&line[..1], REDACTED]);
            }
            Part::Binary if in_secret_file && !line.is_empty() && !line.contains(' ') => {
                kept.push_str(REDACTED)
            }
            _ => kept.push_str(line),
        }
        kept.push_str(&whole[line.len()..]);
    }
    kept.into()
}

fn next_part(part: Part, line: &str) -> Part {
    match part {
        Part::Header if line.starts_with("@@") => Part::Hunks,
        Part::Header if line == "GIT binary patch" => Part::Binary,
        Part::Hunks if !line.is_empty() && !line.starts_with([' ', '+', '-', '@', '\\']) => Part::Outside,
        Part::Binary if !line.is_empty() && !line.starts_with(char::is_alphabetic) => Part::Outside,
        unchanged => unchanged,
    }
}

/// The base64 on a hunk's line, if it holds nothing else but what makes it a string in source code.
fn base64_line(line: &str) -> Option<&str> {
    let run = line.get(1..)?.trim_end_matches([' ', '+']).trim_matches([' ', '\t', '"', '\'', ',']);
    let run = run.trim_end_matches("\\n");
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    (!run.is_empty() && run.bytes().all(is_base64)).then_some(run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_file_keeps_only_its_headers_under_either_name() {
        for names in ["a/.env b/.env", "a/my app/.env b/settings", "\"a/x\\ty\" \"b/x\\ty.pem\""] {
            let patch = |heading, old, new| {
                format!(
                    "Before\ndiff --git {names}\n--- a\n+++ b\n@@ -2 +2 @@{heading}\n-{old}\r\n+{new}\n\
                     diff --git a/a.py b/a.py\n@@ -1 +1 @@ def f():\n-A=1\n+A=2\nAfter\n"
                )
            };
            assert_eq!(redact_patch(&patch(" B=0", "A=1", "A=2")), patch("", REDACTED, REDACTED));
        }
    }

    #[test]
    fn a_binary_secret_file_loses_its_data() {
        let patch =
            |data| format!("diff --git a/k.p12 b/k.p12\nGIT binary patch\nliteral 3\n{data}\n\n```\nAfter\n");
        assert_eq!(redact_patch(&patch("KcmZQzWC8#H2LJ>B")), patch(REDACTED));
    }

    #[test]
    fn the_middle_of_a_key_is_hidden_and_a_hash_is_not() {
        let (key, hash) = (format!("    \"{}\\n\"", "aB3/".repeat(16)), "5e".repeat(32));
        let patch = |first: &str, last| {
            format!("diff --git a/a.py b/a.py\n@@ -9 +9 @@\n {first}\n {last}\n+x = 1\n {hash}\n")
        };
        assert_eq!(redact_patch(&patch(&key, "'aB3=='")), patch(REDACTED, REDACTED));
    }
}
