//! The tool calls in a code-mode script, as far as its text spells them out. Nothing is run.

use std::collections::HashMap;

use serde_json::{Map, Value};

pub struct ToolCall {
    pub tool: String,
    /// `None` when the script computes it.
    pub input: Option<Value>,
}

#[derive(Debug, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    /// `None` for a template with substitutions.
    Text(Option<String>),
    Mark(char),
}

use Token::{Mark, Text, Word};

/// Every use of `tools` in the order of the text. One that is not a plain call has no name.
pub fn tool_calls(source: &str) -> Vec<ToolCall> {
    let tokens = tokens(source);
    let mut constants = HashMap::new();
    let mut calls = Vec::new();
    for at in 0..tokens.len() {
        match &tokens[at..] {
            [Word("const"), Word(name), Mark('='), rest @ ..] => {
                let whole = value(rest, &constants, 0)
                    .filter(|(_, after)| matches!(after, [] | [Mark(';') | Word(_), ..]));
                constants.insert(*name, whole.map(|(value, _)| value));
            }
            [Word("tools"), Mark('.'), Word(tool), Mark('('), rest @ ..] => {
                let input =
                    value(rest, &constants, 0).filter(|(_, after)| matches!(after, [Mark(')' | ','), ..]));
                calls.push(ToolCall { tool: (*tool).to_owned(), input: input.map(|(value, _)| value) });
            }
            [Word("tools"), ..] => calls.push(ToolCall { tool: String::new(), input: None }),
            _ => {}
        }
    }
    calls
}

type Rest<'t, 'a> = &'t [Token<'a>];

/// A literal or a constant at the start of `tokens`, and the tokens after it.
fn value<'t, 'a>(
    tokens: Rest<'t, 'a>,
    constants: &HashMap<&str, Option<Value>>,
    depth: u32,
) -> Option<(Value, Rest<'t, 'a>)> {
    const DEEPEST: u32 = 8;
    if depth >= DEEPEST {
        return None;
    }
    let (first, mut rest) = tokens.split_first()?;
    let close = match first {
        Text(text) => return Some((text.clone()?.into(), rest)),
        Word(word) => return Some((word.parse().ok().or_else(|| constants.get(word)?.clone())?, rest)),
        Mark('{') => Mark('}'),
        Mark('[') => Mark(']'),
        Mark(_) => return None,
    };
    let (mut fields, mut items) = (Map::new(), Vec::new());
    while *rest.first()? != close {
        let (key, from) = match rest {
            _ if close == Mark(']') => (None, rest),
            [Word(key), Mark(':'), from @ ..] => (Some(*key), from),
            [Text(Some(key)), Mark(':'), from @ ..] => (Some(key.as_str()), from),
            [Word(key), ..] => (Some(*key), rest),
            _ => return None,
        };
        let (item, after) = value(from, constants, depth + 1)?;
        match key {
            Some(key) => drop(fields.insert(key.to_owned(), item)),
            None => items.push(item),
        }
        rest = match after {
            [Mark(','), rest @ ..] => rest,
            [next, ..] if *next == close => after,
            _ => return None,
        };
    }
    Some((if close == Mark(']') { items.into() } else { fields.into() }, &rest[1..]))
}

fn tokens(source: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let token;
        (token, rest) = if rest.starts_with("//") {
            (None, rest.split_once('\n').map_or("", |(_, rest)| rest))
        } else if rest.starts_with("/*") {
            (None, rest.split_once("*/").map_or("", |(_, rest)| rest))
        } else if let Some(raw) = rest.strip_prefix("String.raw`") {
            let (body, rest) = quoted(raw, '`');
            (Some(Text((!body.contains("${")).then(|| body.to_owned()))), rest)
        } else if matches!(first, '"' | '\'' | '`') {
            let (body, rest) = quoted(&rest[1..], first);
            (Some(Text(unescaped(body, first))), rest)
        } else if first == '/' && matches!(tokens.last(), Some(Mark('(' | ',' | '=' | ':' | '!' | '&' | '|')))
        {
            (Some(Text(None)), quoted(&rest[1..], '/').1)
        } else if is_word(first) {
            let (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            (Some(Word(word)), rest)
        } else {
            (Some(Mark(first)), &rest[first.len_utf8()..])
        };
        tokens.extend(token);
        rest = rest.trim_start();
    }
    tokens
}

/// The text up to the closing quote, and the text after it.
fn quoted(text: &str, quote: char) -> (&str, &str) {
    let mut escaped = false;
    let closes = |c: char| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    };
    text.split_once(closes).unwrap_or((text, ""))
}

fn unescaped(body: &str, quote: char) -> Option<String> {
    let mut units: Vec<u16> = Vec::with_capacity(body.len());
    let mut rest = body;
    while let Some(at) = rest.find(['\\', '$']) {
        units.extend(rest[..at].encode_utf16());
        let mut after = rest[at + 1..].chars();
        if rest[at..].starts_with('$') {
            if quote == '`' && after.as_str().starts_with('{') {
                return None;
            }
            units.push(b'$'.into());
            rest = after.as_str();
            continue;
        }
        let escape = after.next()?;
        rest = after.as_str();
        let code = match escape {
            '\n' => continue,
            'x' | 'u' => {
                let digits;
                (digits, rest) = match rest.strip_prefix('{') {
                    Some(braced) => braced.split_once('}')?,
                    None => rest.split_at_checked(if escape == 'x' { 2 } else { 4 })?,
                };
                u32::from_str_radix(digits, 16).ok()?
            }
            '0' => 0,
            'b' => 8,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            other => other.into(),
        };
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend(char::from_u32(code)?.encode_utf16(&mut [0; 2]).iter()),
        }
    }
    units.extend(rest.encode_utf16());
    Some(String::from_utf16_lossy(&units))
}
