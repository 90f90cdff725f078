//! Edits to a TOML settings file that leave every other byte of it alone.
//!
//! As for JSON, text is spliced at positions that the parser gives. Printing the parsed document
//! again would change its line endings, and move the comments at its end into the last table.

use std::iter::once;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{Document, Item, TableLike};

use crate::repo::toml_fault;

pub struct TomlSettings(Document<String>);

impl TomlSettings {
    pub fn parse(text: &str) -> Result<Self> {
        let document = Document::parse(text.to_owned());
        document.map(Self).map_err(|error| anyhow!(toml_fault(text, error.span(), error.message())))
    }

    pub fn text(&self) -> String {
        self.0.raw().to_owned()
    }

    pub fn get(&self, path: &[&str]) -> Result<Option<Value>> {
        let whole: Value = toml_edit::de::from_document(self.0.clone())?;
        Ok(path.iter().try_fold(&whole, |table, key| table.get(key)).cloned())
    }

    /// Adds a table at the end of the file. Its keys and those of `path` must need no quotes.
    pub fn add_table(&mut self, path: &[&str], fields: &Value) -> Result<()> {
        let (text, newline) = (self.0.raw(), self.newline());
        let gap = match text.trim_start_matches('\u{feff}') {
            "" => 0,
            text => 2 - usize::from(text.ends_with('\n')),
        };
        let mut table = format!("{}[{}]{newline}", newline.repeat(gap), path.join("."));
        for (key, value) in fields.as_object().into_iter().flatten() {
            table += &format!("{key} = {}{newline}", render(value)?);
        }
        self.splice(path, once(text.len()..text.len()), &table)
    }

    /// Replaces a value of a table, or adds it below the table's header.
    pub fn set(&mut self, path: &[&str], key: &str, value: &Value) -> Result<()> {
        let table = self.item(path)?;
        if let Some(old) = table.get(key).and_then(Item::span) {
            return self.splice(path, once(old), &render(value)?);
        }
        let header = table.as_table().filter(|table| !table.is_dotted()).and_then(|table| table.span());
        let at = self.lines_of(header.with_context(|| inline(path))?).end;
        self.splice(path, once(at..at), &format!("{key} = {}{}", render(value)?, self.newline()))
    }

    /// Removes the lines of a table and of those in it, and the blank line that set it apart.
    pub fn remove_table(&mut self, path: &[&str]) -> Result<()> {
        ensure!(self.item(&path[..path.len() - 1])?.is_table(), inline(path));
        let mut spans = Vec::new();
        spans_of(self.item(path)?, &mut spans);
        let mut lines: Vec<_> = spans.into_iter().map(|span| self.lines_of(span)).collect();
        lines.sort_by_key(|lines| lines.start);
        if let Some(first) = lines.first_mut()
            && self.0.raw()[..first.start].ends_with(&self.newline().repeat(2))
        {
            first.start -= self.newline().len();
        }
        self.splice(path, lines.into_iter(), "")
    }

    fn item(&self, path: &[&str]) -> Result<&Item> {
        let found = path.iter().try_fold(self.0.as_item(), |table, key| table.get(key));
        found.with_context(|| format!("`{}` is missing", path.join(".")))
    }

    /// `ranges` are in order. An edit fails to parse where a header cannot extend what is there.
    fn splice(
        &mut self,
        path: &[&str],
        ranges: impl DoubleEndedIterator<Item = Range<usize>>,
        with: &str,
    ) -> Result<()> {
        let mut text = self.text();
        ranges.rev().for_each(|range| text.replace_range(range, with));
        *self = Self::parse(&text).map_err(|_| anyhow!(inline(path)))?;
        Ok(())
    }

    fn lines_of(&self, span: Range<usize>) -> Range<usize> {
        let text = self.0.raw();
        let start = text[..span.start].rfind('\n').map_or(0, |end| end + 1);
        let mark = if start == 0 && text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        start + mark..text[span.end..].find('\n').map_or(text.len(), |end| span.end + end + 1)
    }

    fn newline(&self) -> &'static str {
        if self.0.raw().contains("\r\n") { "\r\n" } else { "\n" }
    }
}

/// Of each header and each value.
fn spans_of(item: &Item, spans: &mut Vec<Range<usize>>) {
    let Some(table) = item.as_table() else { return spans.extend(item.span()) };
    if !table.is_implicit() && !table.is_dotted() {
        spans.extend(table.span());
    }
    TableLike::iter(table).for_each(|(_, item)| spans_of(item, spans));
}

fn render(value: &Value) -> Result<String> {
    Ok(value.serialize(ValueSerializer::new())?.to_string())
}

fn inline(path: &[&str]) -> String {
    format!("`{}` must be a table with a header, and not inline", path.join("."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PATH: [&str; 2] = ["servers", "ours"];

    #[test]
    fn removing_what_was_added_gives_the_same_bytes() {
        for text in [
            "",
            "\u{feff}",
            "\u{feff}a.b = 1 # one\r\nc = 2\r\na.d = '''\r\n[x]'''\r\n\r\n# last\r\n",
            "servers.theirs.command = 'x'\nwhen = 2020-01-01\n",
            "[servers]\ntheirs = { command = 'x' }\n[other]\n\n",
        ] {
            let mut settings = TomlSettings::parse(text).unwrap();
            let entry = json!({"command": "/it's \"my\"\\bin", "args": ["mcp"]});
            settings.add_table(&PATH, &entry).unwrap();
            assert!(settings.text().starts_with(text));
            assert_eq!(settings.get(&PATH).unwrap(), Some(entry));
            settings.remove_table(&PATH).unwrap();
            assert_eq!(settings.text(), text);
        }
    }

    #[test]
    fn an_entry_of_any_shape_is_changed_and_removed_alone() {
        for (text, left) in [
            (
                "[servers.ours]\ncommand = 'x' # c\nargs = [\n1,\n]\n# k\n[b]\n[servers.ours.env]\nA = 1\n",
                "# k\n[b]\n",
            ),
            ("[servers]\nours = { command = 'x' }\nb = 1\n", "[servers]\nb = 1\n"),
            ("[servers]\nours.command = 'x'\nb = 1\nours.args = []\n", "[servers]\nb = 1\n"),
        ] {
            let mut settings = TomlSettings::parse(text).unwrap();
            settings.set(&PATH, "command", &json!("y")).unwrap();
            assert_eq!(settings.text(), text.replace("'x'", "\"y\""));
            settings.remove_table(&PATH).unwrap();
            assert_eq!(settings.text(), left);
        }
    }

    #[test]
    fn a_missing_key_goes_below_the_header() {
        let mut settings = TomlSettings::parse("[servers.ours] # c\na = 1\n").unwrap();
        settings.set(&PATH, "args", &json!(["mcp"])).unwrap();
        assert_eq!(settings.text(), "[servers.ours] # c\nargs = [\"mcp\"]\na = 1\n");
    }

    #[test]
    fn an_inline_list_of_servers_is_refused() {
        let mut settings = TomlSettings::parse("servers = { ours = { a = 1 }, theirs = {} }").unwrap();
        assert!(
            settings.add_table(&["servers", "new"], &json!({})).unwrap_err().to_string().contains("inline")
        );
        assert!(settings.remove_table(&PATH).is_err());
    }
}
