//! As much of Thrift's compact protocol as Parquet's headers and footer need.

#[derive(Clone)]
pub enum Thrift {
    I32(i32),
    I64(i64),
    Text(&'static str),
    /// All of one type.
    List(Vec<Thrift>),
    /// Fields by number, rising by at most 15 at a time.
    Struct(Vec<(u8, Thrift)>),
}

impl Thrift {
    pub fn bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn type_id(&self) -> u8 {
        match self {
            Self::I32(_) => 5,
            Self::I64(_) => 6,
            Self::Text(_) => 8,
            Self::List(_) => 9,
            Self::Struct(_) => 12,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::I32(number) => Self::I64((*number).into()).write(out),
            Self::I64(number) => varint(((number << 1) ^ (number >> 63)) as u64, out),
            Self::Text(text) => {
                varint(text.len() as u64, out);
                out.extend(text.as_bytes());
            }
            Self::List(items) => {
                let type_id = items.first().unwrap_or(&Self::Struct(Vec::new())).type_id();
                out.push((items.len().min(15) as u8) << 4 | type_id);
                if items.len() >= 15 {
                    varint(items.len() as u64, out);
                }
                items.iter().for_each(|item| item.write(out));
            }
            Self::Struct(fields) => {
                let mut previous = 0;
                for (number, value) in fields {
                    out.push((number - previous) << 4 | value.type_id());
                    value.write(out);
                    previous = *number;
                }
                out.push(0);
            }
        }
    }
}

pub fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
