//! One simple command, as the shell would run it.

use std::ops::Range;
use std::sync::Arc;

use super::word::{UNKNOWN, Word};
use crate::model::path;

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The program, without wrappers such as `env` and `xargs`, and its arguments. Empty for the
    /// redirects of a block.
    pub words: Vec<Word>,
    /// Holds `UNKNOWN` after a `cd` that we could not follow.
    pub cwd: String,
    pub input: Input,
    pub output: Sink,
    pub redirects: Vec<Redirect>,
    /// If the whole call succeeded, this ran once, with these words.
    pub certain: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Input {
    #[default]
    Terminal,
    File(Word),
    /// A heredoc or a here-string.
    Text(Arc<Word>),
    Pipe(usize),
}

/// Where standard output goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sink {
    #[default]
    Shown,
    Hidden,
    /// Into a substitution.
    Captured,
    Pipe(usize),
}

/// A file opened for writing.
#[derive(Clone, Debug)]
pub struct Redirect {
    pub target: Word,
    pub append: bool,
    /// It receives standard output and nothing else.
    pub stdout: bool,
}

impl Command {
    /// The program's name. One given by a path outside the system's folders keeps that path, since
    /// `./cat` is not `cat`.
    pub fn program(&self) -> &str {
        self.words.first().map_or("", program_name)
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The absolute path or glob that `text` names.
    pub fn path(&self, text: &str) -> Option<String> {
        resolve(&self.cwd, text)
    }
}

pub fn program_name(word: &Word) -> &str {
    match word.text.rsplit_once('/') {
        Some(("/bin" | "/usr/bin" | "/usr/local/bin" | "/opt/homebrew/bin", name)) => name,
        _ => &word.text,
    }
}

pub fn resolve(cwd: &str, text: &str) -> Option<String> {
    let known = !text.contains(UNKNOWN) && (path::is_absolute(text) || !cwd.contains(UNKNOWN));
    (known && !text.is_empty()).then(|| path::join(cwd, text)).filter(|path| path::is_within_limits(path))
}

pub fn is_one_of(word: &str, list: &str) -> bool {
    !word.is_empty() && list.as_bytes().split(u8::is_ascii_whitespace).any(|entry| entry == word.as_bytes())
}

/// Arguments sorted by the usual conventions. Options are named without their dashes.
#[derive(Default)]
pub struct Arguments<'a> {
    pub options: Vec<(&'a str, Option<&'a str>)>,
    pub operands: Vec<&'a Word>,
    /// How many operands came before `--`, if that was given.
    pub before_dashes: Option<usize>,
}

impl<'a> Arguments<'a> {
    /// `valued` lists the options that take a value. A number, as in `head -5`, is the value of `#`.
    pub fn parse(words: &'a [Word], valued: &str) -> Self {
        Self::read(words, valued, false).0
    }

    /// The options before the first operand, and the words from that one on.
    pub fn leading(words: &'a [Word], valued: &str) -> (Self, &'a [Word]) {
        Self::read(words, valued, true)
    }

    fn read(words: &'a [Word], valued: &str, stop_at_operand: bool) -> (Self, &'a [Word]) {
        let mut parsed = Self::default();
        let mut rest = words.iter();
        loop {
            let remaining = rest.as_slice();
            let Some(word) = rest.next() else { return (parsed, remaining) };
            let text = word.text.as_str();
            let mut next_value = || rest.next().map(|word| word.text.as_str());
            if parsed.before_dashes.is_some() || !text.starts_with('-') || text == "-" {
                if stop_at_operand {
                    return (parsed, remaining);
                }
                parsed.operands.push(word);
            } else if text == "--" {
                parsed.before_dashes = Some(parsed.operands.len());
            } else if let Some(long) = text.strip_prefix("--") {
                parsed.options.push(match long.split_once('=') {
                    Some((name, value)) => (name, Some(value)),
                    None => (long, is_one_of(long, valued).then(next_value).flatten()),
                });
            } else if text[1..].bytes().all(|byte| byte.is_ascii_digit()) {
                parsed.options.push(("#", Some(&text[1..])));
            } else {
                for (at, letter) in text.char_indices().skip(1) {
                    let Range { start, end } = at..at + letter.len_utf8();
                    if is_one_of(&text[start..end], valued) {
                        let value = if end < text.len() { Some(&text[end..]) } else { next_value() };
                        parsed.options.push((&text[start..end], value));
                        break;
                    }
                    parsed.options.push((&text[start..end], None));
                }
            }
        }
    }

    pub fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| is_one_of(name, names))
    }

    pub fn has_only(&self, names: &str) -> bool {
        self.options.iter().all(|(name, _)| is_one_of(name, names))
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |(name, _)| is_one_of(name, names)).filter_map(|(_, value)| *value)
    }

    /// The values of the options `names` or, without any, the first operand, which is then no
    /// longer one: the script of `sed`, the pattern of `grep`.
    pub fn take_script(&mut self, names: &str, from_file: &str) -> Vec<&'a str> {
        let given: Vec<_> = self.values(names).collect();
        if !given.is_empty() || self.has(from_file) || self.operands.is_empty() {
            return given;
        }
        vec![&self.operands.remove(0).text]
    }
}
