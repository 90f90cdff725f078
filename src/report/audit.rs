//! The report of an audit, for a client: what was in scope, and how much of it was read.
//!
//! It has names and numbers only: no source, prompts or commands. Both formats are written from the
//! same tables, and a name stays plain text in each.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use super::GitState;
use crate::coverage::breakdown::{self, FunctionRows, LineCounts};
use crate::coverage::{Coverage, LeftOutReason};
use crate::model::text::spreadsheet_text;

/// The same columns serve every section, so that a spreadsheet can filter one table.
const CSV_COLUMNS: [&str; 8] =
    ["section", "name", "detail", "files", "lines", "read", "unread", "read_percent"];

pub struct Audit {
    worktree: String,
    facts: Vec<(&'static str, String)>,
    total: Row,
    sections: [Section; 4],
}

struct Section {
    key: &'static str,
    title: &'static str,
    /// The headings of the `name` and `detail` columns. With no second one, there is no such column.
    headings: (&'static str, Option<&'static str>),
    rows: Vec<Row>,
}

#[derive(Default)]
struct Row {
    name: String,
    detail: String,
    files: Option<usize>,
    counts: Option<LineCounts>,
}

impl Row {
    fn counted(name: String, files: usize, counts: LineCounts) -> Self {
        Self { name, files: Some(files), counts: Some(counts), ..Self::default() }
    }

    /// The last five of `CSV_COLUMNS`.
    fn numbers(&self) -> [Option<String>; 5] {
        let count = |pick: fn(LineCounts) -> u64| self.counts.map(|counts| pick(counts).to_string());
        [
            self.files.map(|files| files.to_string()),
            count(|counts| counts.line_count),
            count(|counts| counts.read_lines),
            count(|counts| counts.unread_lines),
            self.counts.map(|counts| format!("{:.2}", counts.read_percent)),
        ]
    }
}

impl Audit {
    /// `scope` describes the filters that were given.
    pub fn new(
        worktree: String,
        git: &GitState,
        scope: &[String],
        coverage: &Coverage,
        functions: FunctionRows,
    ) -> Self {
        let totals = coverage.totals();
        let changes = if git.dirty == Some(true) { ", with uncommitted changes" } else { "" };
        let facts = vec![
            ("Commit", git.head.as_ref().map_or("none".into(), |head| format!("{head}{changes}"))),
            ("Branch", git.branch.clone().unwrap_or("none".into())),
            ("Scope", if scope.is_empty() { "the whole project".into() } else { scope.join("; ") }),
            ("Sessions", totals.sessions.to_string()),
            ("Reads that could not be placed", totals.unknown_events.to_string()),
            ("Unread lines outside the listed functions", functions.other_unread_lines.to_string()),
        ];
        let folders = breakdown::by_folder(coverage).into_iter();
        let agents = breakdown::by_agent(coverage).into_iter();
        let unread = breakdown::most_unread_first(functions.rows, |row| row.counts.unread_lines);
        let unread = unread.into_iter().map(|row| Row {
            detail: format!("{}:{}-{}", row.path, row.start, row.end),
            name: row.name,
            files: None,
            counts: Some(row.counts),
        });
        let sections = [
            Section {
                key: "left_out",
                title: "Left out",
                headings: ("Path", Some("Reason")),
                rows: left_out_rows(coverage),
            },
            Section {
                key: "folder",
                title: "By folder",
                headings: ("Folder", None),
                rows: folders.map(|row| Row::counted(row.path, row.files, row.counts)).collect(),
            },
            Section {
                key: "agent",
                title: "By agent",
                headings: ("Agent", None),
                rows: agents.map(|row| Row::counted(row.agent, row.files, row.counts)).collect(),
            },
            Section {
                key: "unread_function",
                title: "Functions with unread lines",
                headings: ("Function", Some("Location")),
                rows: unread.collect(),
            },
        ];
        let total =
            Row::counted("all".into(), totals.files, LineCounts::new(totals.total_lines, totals.read_lines));
        Self { worktree, facts, total, sections }
    }

    pub fn write_markdown(&self, out: &mut impl Write) -> Result<()> {
        writeln!(out, "# Read coverage of {}\n", markdown_text(&self.worktree))?;
        let [files, lines, read, _, percent] = self.total.numbers().map(Option::unwrap_or_default);
        writeln!(out, "Agents were shown {read} of {lines} lines ({percent}%). Files in scope: {files}.\n")?;
        for (name, value) in &self.facts {
            writeln!(out, "- {name}: {}", markdown_text(value))?;
        }
        for Section { title, headings: (name, detail), rows, .. } in &self.sections {
            writeln!(out, "\n## {title}\n")?;
            let Some(first) = rows.first() else {
                writeln!(out, "None.")?;
                continue;
            };
            let texts: Vec<_> = [*name].into_iter().chain(*detail).collect();
            let numbers = ["Files", "Lines", "Read", "Unread", "Read %"].into_iter().zip(first.numbers());
            let numbers: Vec<_> = numbers.filter_map(|(heading, value)| value.and(Some(heading))).collect();
            writeln!(out, "| {} | {} |", texts.join(" | "), numbers.join(" | "))?;
            writeln!(out, "|{}{}", " --- |".repeat(texts.len()), " ---: |".repeat(numbers.len()))?;
            for row in rows {
                let cells =
                    [&row.name, &row.detail].into_iter().take(texts.len()).map(|text| markdown_text(text));
                let cells: Vec<_> = cells.chain(row.numbers().into_iter().flatten()).collect();
                writeln!(out, "| {} |", cells.join(" | "))?;
            }
        }
        Ok(())
    }

    pub fn write_csv(&self, out: &mut impl Write) -> Result<()> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(CSV_COLUMNS)?;
        let mut write = |section: &str, row: &Row| {
            let texts = [section.into(), spreadsheet_text(&row.name), spreadsheet_text(&row.detail)];
            table.write_record(texts.into_iter().chain(row.numbers().map(Option::unwrap_or_default)))
        };
        for (name, value) in [("Project", self.worktree.clone())].iter().chain(&self.facts) {
            write("about", &Row { name: name.to_string(), detail: value.clone(), ..Row::default() })?;
        }
        write("total", &self.total)?;
        for section in &self.sections {
            section.rows.iter().try_for_each(|row| write(section.key, row))?;
        }
        Ok(table.flush()?)
    }
}

/// A row for each reason and each top folder, since one excluded folder can hold thousands of files.
fn left_out_rows(coverage: &Coverage) -> Vec<Row> {
    let mut groups: BTreeMap<(&str, LeftOutReason), Vec<&str>> = BTreeMap::new();
    for file in &coverage.left_out {
        let top = file.path.split('/').next().unwrap_or_default();
        groups.entry((top, file.reason)).or_default().push(&file.path);
    }
    let row = |((_, reason), paths): ((&str, LeftOutReason), Vec<&str>)| {
        let holds_all =
            |folder: &&str| paths.iter().all(|path| crate::model::path::below(path, folder).is_some());
        let first = paths[0];
        let mut folders = first.rmatch_indices('/').map(|(slash, _)| &first[..slash]);
        let name = match folders.find(holds_all) {
            Some(folder) if paths.len() > 1 => format!("in {folder}/"),
            _ => first.to_owned(),
        };
        Row { name, detail: reason.in_words().into(), files: Some(paths.len()), counts: None }
    };
    groups.into_iter().map(row).collect()
}

/// Escapes whatever Markdown, or GitHub on top of it, would turn into markup, a link or a mention.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if "\\`*_{}[]<>|#!~&$@".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_starts_a_formula() {
        let cells = ["=1+1", " -x.py", "\t@a", "a;=b", "a,\"+b", "a-b=c"].map(spreadsheet_text);
        assert_eq!(cells, ["'=1+1", " '-x.py", " '@a", "a;'=b", "a,\"'+b", "a-b=c"]);
    }

    #[test]
    fn a_name_stays_text_in_markdown() {
        assert_eq!(markdown_text("<b>|[x](http://a)\n__init__"), r"\<b\>\|\[x\](http\://a) \_\_init\_\_");
    }
}
