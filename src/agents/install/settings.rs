//! Edits to a JSON settings file that leave every other byte of it alone.
//!
//! Each edit splices text at positions that the parser gives, and a removal takes out exactly what
//! the matching addition put in. A syntax-tree editor would lay out again the containers it touches.

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, ParseResult};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Value, json};

/// One step of the way to a value.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

/// A JSON object, which may have comments and trailing commas.
pub struct Settings {
    mark: &'static str,
    text: String,
}

/// An object or an array.
struct Container {
    range: Range,
    members: Vec<Range>,
    commas: Vec<usize>,
}

impl Settings {
    /// An empty file is an empty object.
    pub fn parse(text: &str) -> Result<Self> {
        let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |text| ("\u{feff}", text));
        let settings = Self { mark, text: if text.trim().is_empty() { "{}\n" } else { text }.to_owned() };
        ensure!(settings.get(&[])?.is_some_and(|root| root.is_object()), "it does not hold a JSON object");
        Ok(settings)
    }

    pub fn text(&self) -> String {
        [self.mark, &self.text].concat()
    }

    pub fn get(&self, path: &[Key<'_>]) -> Result<Option<Value>> {
        Ok(find(&self.tree()?, path)?.map(|node| node.clone().into()))
    }

    /// Replaces a value, or adds it with any objects that lead to it.
    pub fn set(&mut self, path: &[Key<'_>], value: &Value) -> Result<()> {
        if let Some(old) = find(&self.tree()?, path)?.map(Ranged::range) {
            let spread = self.text[old.start..old.end].contains('\n');
            let text = self.render(value, spread.then(|| self.indent_at(old.start)))?;
            self.text.replace_range(old.start..old.end, &text);
            return Ok(());
        }
        let [parent @ .., Key::Name(name)] = path else { bail!("{} is missing", describe(path)) };
        match self.get(parent)? {
            None => self.set(parent, &json!({ *name: value })),
            Some(Value::Object(_)) => self.add(parent, &format!("{}: ", json!(name)), value),
            Some(_) => bail!("{} is not an object", describe(parent)),
        }
    }

    /// Adds to the end of an array, which is made if it is missing.
    pub fn push(&mut self, path: &[Key<'_>], value: &Value) -> Result<()> {
        match self.get(path)? {
            None => self.set(path, &json!([value])),
            Some(Value::Array(_)) => self.add(path, "", value),
            Some(_) => bail!("{} is not a list", describe(path)),
        }
    }

    /// Removes a value, and then each container that this leaves with nothing in it, not even a comment.
    pub fn remove(&mut self, path: &[Key<'_>]) -> Result<()> {
        let (Some(node), [parent @ .., _]) = (find(&self.tree()?, path)?.map(Ranged::range), path) else {
            return Ok(());
        };
        let Container { range, members, commas } = self.container(parent)?;
        let index = members.partition_point(|member| member.end < node.end);
        let member = members[index];
        let before = &self.text[..member.start];
        let mut cut = before.trim_end().len()..member.end;
        let comma = commas.get(index).or(commas.last()).copied();
        let after = &self.text[comma.map_or(member.end, |comma| member.end.max(comma + 1))..];
        // What follows on the member's line must not join a comment on the line above.
        let ends_line = after.trim_start_matches([' ', '\t']).starts_with(['\r', '\n']);
        let previous = index.checked_sub(1).map_or(range.start, |previous| members[previous].end);
        if !ends_line
            && before[previous..].trim_end().rsplit('\n').next().is_some_and(|line| line.contains("//"))
        {
            cut.start = member.start;
        }
        let mut cuts: Vec<_> = comma.map(|comma| comma..comma + 1).into_iter().chain([cut]).collect();
        cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
        let mut end = range.end;
        for cut in cuts {
            end -= cut.len();
            self.text.replace_range(cut, "");
        }
        if !self.text[range.start + 1..end - 1].trim().is_empty() {
            return Ok(());
        }
        self.text.replace_range(range.start + 1..end - 1, "");
        self.remove(parent)
    }

    /// Adds a last member, on a line of its own if the others have theirs.
    fn add(&mut self, path: &[Key<'_>], label: &str, value: &Value) -> Result<()> {
        let Container { range, members, commas } = self.container(path)?;
        let inside = &self.text[range.start + 1..range.end - 1];
        let outer = self.indent_at(range.start);
        let indent = match members.last() {
            Some(last) if self.text[range.start..last.start].contains('\n') => {
                Some(self.indent_at(last.start))
            }
            Some(_) if !inside.contains('\n') => None,
            _ => Some(outer.clone() + &self.indent_unit()),
        };
        let gap = indent.as_ref().map_or(" ".to_owned(), |indent| [self.newline(), indent].concat());
        let trailing_comma = !members.is_empty() && commas.len() == members.len();
        let close = match inside {
            "" => [self.newline(), &outer].concat(),
            _ => if trailing_comma { "," } else { "" }.to_owned(),
        };
        let addition = [&gap, label, &self.render(value, indent)?, &close].concat();
        self.text.insert_str(range.start + 1 + inside.trim_end().len(), &addition);
        if !trailing_comma && let Some(last) = members.last() {
            self.text.insert(last.end, ',');
        }
        Ok(())
    }

    /// On one line, or spread over lines that begin with `indent`.
    fn render(&self, value: &Value, indent: Option<String>) -> Result<String> {
        let Some(indent) = indent else { return Ok(value.to_string()) };
        let (unit, mut bytes) = (self.indent_unit(), Vec::new());
        let formatter = PrettyFormatter::with_indent(unit.as_bytes());
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))?;
        Ok(String::from_utf8(bytes)?.replace('\n', &[self.newline(), &indent].concat()))
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn indent_at(&self, offset: usize) -> String {
        indent_of(self.text[..offset].rsplit('\n').next().unwrap_or_default()).to_owned()
    }

    fn indent_unit(&self) -> String {
        let members = self.text.lines().filter(|line| line.trim_start().starts_with('"'));
        members.map(indent_of).find(|indent| !indent.is_empty()).unwrap_or("  ").to_owned()
    }

    fn tree(&self) -> Result<ParseResult<'_>> {
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let collect = CollectOptions { comments: CommentCollectionStrategy::Off, tokens: true };
        Ok(jsonc_parser::parse_to_ast(&self.text, &collect, &options)?)
    }

    fn container(&self, path: &[Key<'_>]) -> Result<Container> {
        let tree = self.tree()?;
        let node = find(&tree, path)?.with_context(|| format!("{} is missing", describe(path)))?;
        let members: Vec<Range> = match node {
            Node::Object(object) => object.properties.iter().map(Ranged::range).collect(),
            Node::Array(array) => array.elements.iter().map(Ranged::range).collect(),
            _ => Vec::new(),
        };
        let range = node.range();
        let within = |range: &Range, at: &usize| (range.start..range.end).contains(at);
        let commas = tree.tokens.iter().flatten().filter(|token| token.token == Token::Comma);
        let commas = commas.map(|token| token.range.start);
        let commas = commas
            .filter(|at| within(&range, at) && !members.iter().any(|member| within(member, at)))
            .collect();
        Ok(Container { range, members, commas })
    }
}

fn find<'t, 'a>(tree: &'t ParseResult<'a>, path: &[Key<'_>]) -> Result<Option<&'t Node<'a>>> {
    let mut node = tree.value.as_ref();
    for key in path {
        node = match (node, key) {
            (Some(Node::Array(array)), Key::Index(index)) => array.elements.get(*index),
            (Some(Node::Object(object)), Key::Name(name)) => {
                let mut named = object.properties.iter().filter(|property| property.name.as_str() == *name);
                let first = named.next();
                ensure!(named.next().is_none(), "it has the key {name:?} twice");
                first.map(|property| &property.value)
            }
            _ => None,
        };
    }
    Ok(node)
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn describe(path: &[Key<'_>]) -> String {
    let steps = path.iter().map(|key| match key {
        Key::Name(name) => (*name).to_owned(),
        Key::Index(index) => index.to_string(),
    });
    format!("`{}`", steps.collect::<Vec<_>>().join("."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Key::{Index, Name};
    use super::*;

    #[test]
    fn an_addition_follows_the_files_layout() {
        let mut settings = Settings::parse("\u{feff}{\r\n\t\"a\": [1, 2] // mine\r\n}").unwrap();
        settings.push(&[Name("a")], &json!({"n": 3})).unwrap();
        settings.set(&[Name("b"), Name("c")], &json!(4)).unwrap();
        let expected =
            "\u{feff}{\r\n\t\"a\": [1, 2, {\"n\":3}], // mine\r\n\t\"b\": {\r\n\t\t\"c\": 4\r\n\t}\r\n}";
        assert_eq!(settings.text(), expected);
    }

    #[test]
    fn what_is_not_a_json_object_is_refused() {
        for text in ["{\"a\": 1", "[]", "{'a': 1}", "{\"a\": 1 \"b\": 2}", "{} {}", "// only this"] {
            assert!(Settings::parse(text).is_err(), "{text}");
        }
        assert!(Settings::parse("{\"a\": 1, \"a\": 2}").unwrap().set(&[Name("a")], &json!(3)).is_err());
    }

    /// An object with the list `[1, 2]`, in any layout.
    fn layouts() -> impl Strategy<Value = String> {
        let gap = prop::sample::select(vec!["", " ", "\n", "\n    ", " // a, ]\n", "\n\t/* b } */ "]);
        (prop::collection::vec(gap, 8), any::<[bool; 2]>()).prop_map(|(g, commas)| {
            let [inner, outer] = commas.map(|comma| if comma { "," } else { "" });
            [
                g[0], "{", g[1], "\"a\":", g[2], "[", g[3], "1,", g[4], "2", inner, g[5], "]", outer, g[6],
                "}", g[7],
            ]
            .concat()
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn removing_what_was_added_gives_the_same_bytes(text in layouts()) {
            let mut settings = Settings::parse(&text).unwrap();
            settings.push(&[Name("a")], &json!({"x": [3]})).unwrap();
            settings.push(&[Name("b"), Name("c")], &json!(4)).unwrap();
            prop_assert_eq!(settings.get(&[]).unwrap(), Some(json!({"a": [1, 2, {"x": [3]}], "b": {"c": [4]}})));
            settings.remove(&[Name("a"), Index(2)]).unwrap();
            settings.remove(&[Name("b"), Name("c"), Index(0)]).unwrap();
            prop_assert_eq!(settings.text(), text);
        }

        #[test]
        fn removing_any_member_keeps_the_others_and_the_comments(text in layouts(), index in 0..2usize) {
            let mut settings = Settings::parse(&text).unwrap();
            settings.remove(&[Name("a"), Index(index)]).unwrap();
            prop_assert_eq!(settings.get(&[]).unwrap(), Some(json!({"a": [2 - index]})));
            prop_assert_eq!(settings.text().matches('/').count(), text.matches('/').count());
        }
    }
}
