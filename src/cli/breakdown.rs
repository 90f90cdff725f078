//! The `--by` option of `summary` and `unread`, and its tables.

use std::io::{Result, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{Align, Table, count};
use crate::app::breakdown::{Rows, Unit};
use crate::coverage::breakdown::LineCounts;

pub(super) fn unit() -> impl TypedValueParser<Value = Unit> {
    PossibleValuesParser::new(["folder", "file", "function"])
        .try_map(|name| serde_json::from_value(name.into()))
}

pub(super) fn write(out: &mut dyn Write, rows: &Rows) -> Result<()> {
    let (heading, named): (_, Vec<(String, LineCounts)>) = match rows {
        Rows::Folders { folders } => {
            ("FOLDER", folders.iter().map(|row| (row.path.clone(), row.counts)).collect())
        }
        Rows::Files { files } => ("FILE", files.iter().map(|row| (row.path.clone(), row.counts)).collect()),
        Rows::Functions { functions, .. } => {
            let named = functions
                .iter()
                .map(|row| (format!("{}:{}-{}  {}", row.path, row.start, row.end, row.name), row.counts));
            ("FUNCTION", named.collect())
        }
    };
    let mut table = Table::new([
        ("UNREAD", Align::Right),
        ("LINES", Align::Right),
        ("READ", Align::Right),
        (heading, Align::Left),
    ]);
    for (name, LineCounts { unread_lines, line_count, read_lines, .. }) in named {
        // Rounded down, so that 100% means every line.
        let percent = (read_lines * 100).checked_div(line_count).unwrap_or(100);
        table.row([unread_lines.to_string(), line_count.to_string(), format!("{percent}%"), name]);
    }
    table.write(out)?;
    match rows {
        Rows::Functions { other_unread_lines: lines @ 1.., .. } => {
            writeln!(out, "Outside functions, or in other languages: {}", count(lines, "unread line"))
        }
        _ => Ok(()),
    }
}
