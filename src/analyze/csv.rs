//! CSV as RFC 4180 has it, with a header. A null is an empty field.

use std::io::{self, Write};

use super::table::{Cell, Column, TableWriter};
use crate::model::text::spreadsheet_text;

pub struct Csv<W: Write>(csv::Writer<W>);

impl<W: Write> Csv<W> {
    pub fn new(out: W, columns: &[Column]) -> io::Result<Self> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(columns.iter().map(|(name, _)| name))?;
        Ok(Self(table))
    }
}

impl<W: Write> TableWriter for Csv<W> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        let field = |cell: &Cell| match cell {
            Cell::Null => String::new(),
            Cell::Text(text) => spreadsheet_text(text),
            Cell::Integer(number) => number.to_string(),
            Cell::Real(number) => number.to_string(),
            Cell::Flag(flag) => flag.to_string(),
        };
        Ok(self.0.write_record(cells.iter().map(field))?)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}
