//! Tables whose columns line up in a terminal, whatever script their text is in.

use std::io::{Result, Write};

use super::one_line;
use crate::model::text::width;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Each column is as wide as its widest cell. Cut long cells first, with `clipped` or `text::cut_start`.
pub struct Table<const N: usize> {
    aligns: [Align; N],
    rows: Vec<Row<N>>,
}

enum Row<const N: usize> {
    Cells([String; N]),
    Note(String),
}

impl<const N: usize> Table<N> {
    /// A table with a row of headings, unless they are all empty.
    pub fn new(columns: [(&str, Align); N]) -> Self {
        let mut table = Self { aligns: columns.map(|(_, align)| align), rows: Vec::new() };
        if columns.iter().any(|(heading, _)| !heading.is_empty()) {
            table.row(columns.map(|(heading, _)| heading.to_owned()));
        }
        table
    }

    pub fn row(&mut self, cells: [String; N]) {
        self.rows.push(Row::Cells(cells.map(|cell| one_line(&cell))));
    }

    /// A line between rows. It starts under the second column, and widens none.
    pub fn note(&mut self, text: &str) {
        self.rows.push(Row::Note(one_line(text)));
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let mut widths = [0; N];
        for row in &self.rows {
            if let Row::Cells(cells) = row {
                widths = std::array::from_fn(|column| widths[column].max(width(&cells[column])));
            }
        }
        for row in &self.rows {
            let line = match row {
                Row::Note(text) => format!("{}  {text}", " ".repeat(widths[0])),
                Row::Cells(cells) => {
                    let padded: [String; N] = std::array::from_fn(|column| {
                        let (cell, padding) =
                            (&cells[column], " ".repeat(widths[column] - width(&cells[column])));
                        if self.aligns[column] == Align::Left {
                            format!("{cell}{padding}")
                        } else {
                            padding + cell
                        }
                    });
                    padded.join("  ")
                }
            };
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_fit_their_headings_and_their_wide_characters() {
        let mut table = Table::new([("SESSION", Align::Left), ("N", Align::Right), ("PROMPT", Align::Left)]);
        table.row(["s1", "120", "fix\nit"].map(String::from));
        table.note("> a note that is wider than any column");
        table.row(["税金の計算", "7", ""].map(String::from));
        let mut text = Vec::new();
        table.write(&mut text).unwrap();
        insta::assert_snapshot!(String::from_utf8(text).unwrap(), @r"
        SESSION       N  PROMPT
        s1          120  fix it
                    > a note that is wider than any column
        税金の計算    7
        ");
    }
}
