//! The choice of a file format.

use std::fs::File;
use std::io::{self, BufWriter};

use super::csv::Csv;
use super::parquet::Parquet;
use super::table::{Column, TableWriter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
        }
    }
}

pub fn writer<'a>(
    format: Format,
    file: &'a mut File,
    columns: &'static [Column],
) -> io::Result<Box<dyn TableWriter + 'a>> {
    let out = BufWriter::new(file);
    Ok(match format {
        Format::Parquet => Box::new(Parquet::new(out, columns).map_err(io::Error::other)?),
        Format::Csv => Box::new(Csv::new(out, columns)?),
    })
}
