//! Parquet in its plainest form: flat nullable columns, plain encoding, and one gzipped page for each
//! column of a row group. Field numbers and constants are those of the format's `parquet.thrift`.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::table::{Cell, Column, TableWriter, Type};
use super::thrift::Thrift::{self, I32, I64, List, Struct, Text};
use super::thrift::varint;

const MAGIC: &[u8] = b"PAR1";
/// A row group is held in memory until it has about this many bytes.
const GROUP_BYTES: usize = 4 << 20;

const DATA_PAGE: Thrift = I32(0);
const PLAIN: Thrift = I32(0);
const RLE: Thrift = I32(3);
const GZIP: Thrift = I32(2);
const OPTIONAL: Thrift = I32(1);
const UTF8: Thrift = I32(0);

pub struct Parquet<W> {
    out: W,
    written: usize,
    columns: &'static [Column],
    pages: Vec<Page>,
    groups: Vec<Thrift>,
    rows: usize,
}

#[derive(Default)]
struct Page {
    /// One byte for each row: 1 unless it is null.
    present: Vec<u8>,
    /// Flags take a byte each until the page is written.
    values: Vec<u8>,
}

impl<W: Write> Parquet<W> {
    pub fn new(mut out: W, columns: &'static [Column]) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        let pages = columns.iter().map(|_| Page::default()).collect();
        Ok(Self { out, written: MAGIC.len(), columns, pages, groups: Vec::new(), rows: 0 })
    }

    fn end_group(&mut self) -> io::Result<()> {
        let (rows, start) = (self.pages[0].present.len(), self.written);
        if rows == 0 {
            return Ok(());
        }
        let mut chunks = Vec::new();
        for (&(name, kind), page) in self.columns.iter().zip(&mut self.pages) {
            let plain = std::mem::take(page).into_bytes(kind);
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&plain)?;
            let packed = encoder.finish()?;
            let encodings = Struct(vec![(1, short(rows)?), (2, PLAIN), (3, RLE), (4, RLE)]);
            let header = Struct(vec![
                (1, DATA_PAGE),
                (2, short(plain.len())?),
                (3, short(packed.len())?),
                (5, encodings),
            ])
            .bytes();
            let metadata = Struct(vec![
                (1, physical(kind)),
                (2, List(vec![PLAIN, RLE])),
                (3, List(vec![Text(name)])),
                (4, GZIP),
                (5, long(rows)),
                (6, long(header.len() + plain.len())),
                (7, long(header.len() + packed.len())),
                (9, long(self.written)),
            ]);
            chunks.push(Struct(vec![(2, long(self.written)), (3, metadata)]));
            self.out.write_all(&header)?;
            self.out.write_all(&packed)?;
            self.written += header.len() + packed.len();
        }
        self.groups.push(Struct(vec![(1, List(chunks)), (2, long(self.written - start)), (3, long(rows))]));
        self.rows += rows;
        Ok(())
    }
}

impl<W: Write> TableWriter for Parquet<W> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        let mut held = 0;
        for (cell, Page { present, values }) in cells.iter().zip(&mut self.pages) {
            present.push((*cell != Cell::Null).into());
            match cell {
                Cell::Null => {}
                Cell::Text(text) => {
                    values.extend((text.len() as u32).to_le_bytes());
                    values.extend(text.as_bytes());
                }
                Cell::Integer(number) => values.extend(number.to_le_bytes()),
                Cell::Real(number) => values.extend(number.to_le_bytes()),
                Cell::Flag(flag) => values.push((*flag).into()),
            }
            held += present.len() + values.len();
        }
        if held >= GROUP_BYTES { self.end_group() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.end_group()?;
        let mut schema = vec![Struct(vec![(4, Text("schema")), (5, short(self.columns.len())?)])];
        schema.extend(self.columns.iter().map(|&(name, kind)| {
            let fields = [(1, physical(kind)), (3, OPTIONAL), (4, Text(name))];
            Struct(fields.into_iter().chain((kind == Type::Text).then_some((6, UTF8))).collect())
        }));
        let writer = Text(concat!("agentcov version ", env!("CARGO_PKG_VERSION")));
        let groups = List(std::mem::take(&mut self.groups));
        let footer =
            Struct(vec![(1, I32(1)), (2, List(schema)), (3, long(self.rows)), (4, groups), (6, writer)])
                .bytes();
        self.out.write_all(&[&footer[..], &(footer.len() as u32).to_le_bytes(), MAGIC].concat())?;
        self.out.flush()
    }
}

impl Page {
    /// The definition levels, as one bit-packed run after its length, and then the values.
    fn into_bytes(self, kind: Type) -> Vec<u8> {
        let (mut levels, present) = (Vec::new(), bits(&self.present));
        varint((present.len() as u64) << 1 | 1, &mut levels);
        levels.extend(present);
        let values = if kind == Type::Flag { bits(&self.values) } else { self.values };
        [&(levels.len() as u32).to_le_bytes()[..], &levels, &values].concat()
    }
}

/// Eight to a byte, the first in the lowest bit.
fn bits(flags: &[u8]) -> Vec<u8> {
    flags.chunks(8).map(|eight| eight.iter().rfold(0, |byte, flag| byte << 1 | flag)).collect()
}

fn physical(kind: Type) -> Thrift {
    I32(match kind {
        Type::Flag => 0,
        Type::Integer => 2,
        Type::Real => 5,
        Type::Text => 6,
    })
}

fn short(number: usize) -> io::Result<Thrift> {
    number.try_into().map(I32).map_err(io::Error::other)
}

fn long(number: usize) -> Thrift {
    I64(number as i64)
}
