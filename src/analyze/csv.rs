//! CSV as RFC 4180 has it, with a header. A null is an empty field.

use std::io::{self, Write};

use super::table::{Cell, Column, TableWriter};

pub struct Csv<W>(W);

impl<W: Write> Csv<W> {
    pub fn new(out: W, columns: &[Column]) -> io::Result<Self> {
        let mut csv = Self(out);
        csv.row(&Vec::from_iter(columns.iter().map(|(name, _)| Cell::from(*name))))?;
        Ok(csv)
    }
}

impl<W: Write> TableWriter for Csv<W> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        let out = &mut self.0;
        for (index, cell) in cells.iter().enumerate() {
            if index > 0 {
                out.write_all(b",")?;
            }
            match cell {
                Cell::Null => {}
                Cell::Text(text) if text.contains([',', '"', '\n', '\r']) => {
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?;
                }
                Cell::Text(text) => out.write_all(text.as_bytes())?,
                Cell::Integer(number) => write!(out, "{number}")?,
                Cell::Real(number) => write!(out, "{number}")?,
                Cell::Flag(flag) => write!(out, "{flag}")?,
            }
        }
        out.write_all(b"\n")
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}
