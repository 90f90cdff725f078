//! Parquet with flat, nullable columns, compressed with Snappy.

use std::io::{self, Write};

use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::table::{Cell, Column, TableWriter, Type};

/// A row group is held in memory until it has this many cells.
const GROUP_CELLS: usize = 100_000;

pub struct Parquet<W: Write + Send> {
    file: SerializedFileWriter<W>,
    columns: &'static [Column],
    held: Vec<Values>,
}

/// One column of a row group. Only the list of the column's type is used.
#[derive(Default)]
struct Values {
    /// For each row, 1 unless it is null.
    levels: Vec<i16>,
    /// All the texts, one after another, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W, columns: &'static [Column]) -> Result<Self> {
        let field = |(name, kind): &Column| match kind {
            Type::Text => format!("OPTIONAL BYTE_ARRAY {name} (UTF8);"),
            Type::Integer => format!("OPTIONAL INT64 {name};"),
            Type::Real => format!("OPTIONAL DOUBLE {name};"),
            Type::Flag => format!("OPTIONAL BOOLEAN {name};"),
        };
        let fields: Vec<_> = columns.iter().map(field).collect();
        let schema = parse_message_type(&format!("message schema {{ {} }}", fields.join(" ")))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let file = SerializedFileWriter::new(out, schema.into(), properties.into())?;
        Ok(Self { file, columns, held: columns.iter().map(|_| Values::default()).collect() })
    }

    fn end_group(&mut self) -> Result<()> {
        if self.held[0].levels.is_empty() {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        for ((_, kind), held) in self.columns.iter().zip(&mut self.held) {
            let Some(mut column) = group.next_column()? else { break };
            let values = std::mem::take(held);
            let levels = Some(&values.levels[..]);
            match kind {
                Type::Text => {
                    let (all, mut start) = (ByteArray::from(values.text), 0);
                    let text = |&end: &usize| {
                        let from = std::mem::replace(&mut start, end);
                        all.slice(from, end - from)
                    };
                    let texts: Vec<_> = values.ends.iter().map(text).collect();
                    column.typed::<ByteArrayType>().write_batch(&texts, levels, None)
                }
                Type::Integer => column.typed::<Int64Type>().write_batch(&values.integers, levels, None),
                Type::Real => column.typed::<DoubleType>().write_batch(&values.reals, levels, None),
                Type::Flag => column.typed::<BoolType>().write_batch(&values.flags, levels, None),
            }?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

impl<W: Write + Send> TableWriter for Parquet<W> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        for (cell, values) in cells.iter().zip(&mut self.held) {
            values.levels.push((*cell != Cell::Null).into());
            match cell {
                Cell::Null => {}
                Cell::Text(text) => {
                    values.text.extend(text.as_bytes());
                    values.ends.push(values.text.len());
                }
                Cell::Integer(number) => values.integers.push(*number),
                Cell::Real(number) => values.reals.push(*number),
                Cell::Flag(flag) => values.flags.push(*flag),
            }
        }
        if self.held[0].levels.len() * self.columns.len() < GROUP_CELLS {
            Ok(())
        } else {
            self.end_group().map_err(io::Error::other)
        }
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.end_group().map_err(io::Error::other)?;
        self.file.into_inner().map_err(io::Error::other)?.flush()
    }
}
