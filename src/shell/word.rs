//! Expands the quotes, variables and braces in a simple command's text, to give its words.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// Stands in a word for whatever only running the command would tell.
pub const UNKNOWN: char = '\0';

// Unquoted braces and commas are kept apart from quoted ones until the word is whole.
const OPEN: char = '\u{1}';
const COMMA: char = '\u{2}';
const CLOSE: char = '\u{3}';
const MOST_EXPANSIONS: usize = 256;
const MOST_WORDS: usize = 10_000;
const LONGEST_VALUE: usize = 1 << 14;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// It has an unquoted `*`, `?` or `[`.
    pub glob: bool,
}

impl Word {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), glob: false }
    }

    pub fn unknown() -> Self {
        Self::plain(UNKNOWN)
    }

    pub fn known(&self) -> Option<&str> {
        (!self.text.contains(UNKNOWN)).then_some(&self.text)
    }

    /// The text, when the program receives exactly that.
    pub fn literal(&self) -> Option<&str> {
        if self.glob { None } else { self.known() }
    }
}

pub type Variables = FxHashMap<String, Word>;

/// A substitution that the parser found, and what it stands for.
pub struct Substitution {
    pub bytes: Range<usize>,
    pub value: Word,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Arguments,
    /// An assignment's value or a here-string: one word, whatever it holds.
    Value,
    /// The body of a heredoc with an unquoted delimiter.
    Heredoc,
}

pub struct Expander<'a> {
    pub source: &'a str,
    pub variables: &'a Variables,
    pub cwd: &'a str,
    pub substitutions: &'a [Substitution],
    /// On Windows a backslash separates folders.
    pub windows: bool,
    /// How many bytes it may make.
    pub room: usize,
}

#[derive(Default)]
pub struct Expansion {
    pub words: Vec<Word>,
    /// It held syntax that is no part of a word, so the words may be wrong.
    pub has_other_syntax: bool,
    /// How many bytes were read and made.
    pub bytes: usize,
    current: Option<Word>,
}

impl Expansion {
    fn word(&mut self) -> &mut Word {
        self.current.get_or_insert_default()
    }

    fn end_word(&mut self) {
        match self.current.take() {
            Some(word) if word.text.contains([OPEN, COMMA, CLOSE]) => {
                let mut texts = Vec::new();
                self.has_other_syntax |= expand_braces(word.text, &mut texts).is_none();
                self.bytes += texts.iter().map(String::len).sum::<usize>();
                self.words.extend(texts.into_iter().map(|text| Word { text, glob: word.glob }));
            }
            word => self.words.extend(word),
        }
    }

    fn insert(&mut self, value: &Word, split: bool) {
        if value.text.len() > LONGEST_VALUE {
            return self.word().text.push(UNKNOWN);
        }
        self.bytes += value.text.len();
        if !split {
            self.word().text.push_str(&value.text);
            self.word().glob |= value.glob;
            return;
        }
        for character in value.text.chars() {
            if character.is_ascii_whitespace() {
                self.end_word();
            } else {
                self.word().text.push(character);
                self.word().glob |= matches!(character, '*' | '?' | '[');
            }
        }
    }
}

impl Expander<'_> {
    pub fn expand(&self, bytes: Range<usize>, context: Context) -> Expansion {
        let mut out = Expansion { bytes: bytes.len(), ..Expansion::default() };
        let (mut at, mut quoted) = (bytes.start, context == Context::Heredoc);
        let mut substitutions = self.substitutions.iter().peekable();
        while let Some(rest) = self.source.get(at..bytes.end)
            && let Some(character) = rest.chars().next()
        {
            if out.words.len() > MOST_WORDS || out.bytes > self.room {
                out.has_other_syntax = true;
                break;
            }
            let splits = !quoted && context == Context::Arguments;
            while substitutions.next_if(|substitution| substitution.bytes.start < at).is_some() {}
            if let Some(substitution) = substitutions.next_if(|substitution| substitution.bytes.start == at) {
                out.insert(&substitution.value, splits);
                at = substitution.bytes.end;
                continue;
            }
            let after = &rest[character.len_utf8()..];
            at += character.len_utf8();
            match character {
                '\\' if self.windows => out.word().text.push('\\'),
                '\\' => match after.chars().next() {
                    Some('\n') => at += 1,
                    Some(next)
                        if !quoted
                            || matches!(next, '$' | '`' | '\\')
                            || (next == '"' && context != Context::Heredoc) =>
                    {
                        out.word().text.push(next);
                        at += next.len_utf8();
                    }
                    _ => out.word().text.push('\\'),
                },
                '"' if context != Context::Heredoc => {
                    out.word();
                    quoted = !quoted;
                }
                '$' if !quoted && after.starts_with('\'') => at += 1 + ansi_c(&after[1..], &mut out),
                '$' => at += self.variable(after, splits, &mut out),
                '`' => out.has_other_syntax = true,
                _ if quoted => out.word().text.push(character),
                '\'' => {
                    let end = after.find('\'');
                    out.has_other_syntax |= end.is_none();
                    out.word().text.push_str(&after[..end.unwrap_or(after.len())]);
                    at += end.map_or(after.len(), |end| end + 1);
                }
                ' ' | '\t' => out.end_word(),
                '\n' | '\r' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => {
                    out.has_other_syntax = true;
                    out.end_word();
                }
                '#' if out.current.is_none() && splits => out.has_other_syntax = true,
                '~' if out.current.is_none() && after.starts_with(|c: char| !"/ \t".contains(c)) => {
                    out.word().text.push(UNKNOWN);
                }
                '{' if splits => out.word().text.push(OPEN),
                ',' if splits => out.word().text.push(COMMA),
                '}' if splits => out.word().text.push(CLOSE),
                _ => {
                    let word = out.word();
                    word.text.push(character);
                    word.glob |= splits && matches!(character, '*' | '?' | '[');
                }
            }
        }
        out.has_other_syntax |= quoted && context != Context::Heredoc;
        out.end_word();
        out
    }

    /// Inserts the variable named at the start of `text`, and returns the length of its name.
    fn variable(&self, text: &str, split: bool, out: &mut Expansion) -> usize {
        let braced = text.strip_prefix('{').and_then(|inner| {
            let name = leading_name(inner);
            inner[name.len()..].starts_with('}').then_some(name)
        });
        let name = braced.unwrap_or_else(|| leading_name(text));
        if !name.is_empty() {
            match (self.variables.get(name), name) {
                (Some(value), _) => out.insert(value, split),
                (None, "PWD") => out.insert(&Word::plain(self.cwd), false),
                (None, "HOME") => out.word().text.push('~'),
                (None, _) => out.word().text.push(UNKNOWN),
            }
            return name.len() + if braced.is_some() { 2 } else { 0 };
        }
        out.has_other_syntax |= text.starts_with(['(', '{', '[']);
        let special = text.starts_with(['@', '*', '#', '?', '$', '!', '-']);
        out.word().text.push(if special { UNKNOWN } else { '$' });
        usize::from(special)
    }
}

pub fn leading_name(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())]
}

/// Whether `text` holds a character that this module reserves as a marker.
pub fn has_reserved(text: &str) -> bool {
    text.bytes().any(|byte| byte <= CLOSE as u8)
}

/// The character that a backslash and `letter` stand for in `$'…'` and in `printf`.
pub fn escaped(letter: char) -> Option<char> {
    match letter {
        'n' => Some('\n'),
        't' => Some('\t'),
        'r' => Some('\r'),
        '\\' | '\'' | '"' => Some(letter),
        _ => None,
    }
}

/// Reads what follows `$'`, and returns its length with the closing quote.
fn ansi_c(text: &str, out: &mut Expansion) -> usize {
    let word = out.word();
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        word.text.push(match character {
            '\'' => return at + 1,
            '\\' => characters.next().and_then(|(_, letter)| escaped(letter)).unwrap_or(UNKNOWN),
            _ => character,
        });
    }
    out.has_other_syntax = true;
    text.len()
}

/// `None` when there are too many.
fn expand_braces(text: String, out: &mut Vec<String>) -> Option<()> {
    let mut pending = vec![text];
    for _ in 0..4 * MOST_EXPANSIONS {
        let Some(text) = pending.pop() else { return Some(()) };
        let pair = text.find(CLOSE).and_then(|close| Some((text[..close].rfind(OPEN)?, close)));
        let Some((open, close)) = pair else {
            out.push(text.replace(OPEN, "{").replace(COMMA, ",").replace(CLOSE, "}"));
            continue;
        };
        let inner = &text[open + 1..close];
        let choices: Vec<String> = match inner.split_once("..") {
            _ if inner.contains(COMMA) => inner.split(COMMA).map(str::to_owned).collect(),
            Some((first, last)) => match (first.parse::<u8>(), last.parse::<u8>()) {
                (Ok(from), Ok(to)) if from <= to && !first.starts_with('0') => {
                    (from..=to).map(|number| number.to_string()).collect()
                }
                _ => vec![UNKNOWN.to_string()],
            },
            None => vec![format!("{{{inner}}}")],
        };
        if pending.len() + out.len() + choices.len() > MOST_EXPANSIONS
            || choices.len() > 1 && text.len() > LONGEST_VALUE
        {
            return None;
        }
        pending
            .extend(choices.iter().rev().map(|choice| [&text[..open], choice, &text[close + 1..]].concat()));
    }
    None
}
