//! JSON Lines as agents leave them: compressed, damaged, half written or enormous.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ruzstd::decoding::StreamingDecoder;

use crate::model::hinted;

/// A longer record is passed over without being held in memory.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    buffer: Vec<u8>,
    /// Where the next line begins, in uncompressed bytes.
    pub offset: u64,
}

pub struct Line<'a> {
    /// Without surrounding space or a byte-order mark; `None` when it is too long.
    pub bytes: Option<&'a [u8]>,
    pub terminated: bool,
}

impl Lines {
    pub fn open(path: &Path, offset: u64) -> io::Result<Self> {
        let reader = BufReader::with_capacity(64 << 10, open_at(path, offset)?);
        Ok(Self { reader, buffer: Vec::new(), offset })
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        self.buffer.clear();
        let (mut length, mut terminated) = (0, false);
        while !terminated {
            let chunk = self.reader.fill_buf()?;
            if chunk.is_empty() {
                break;
            }
            let end = memchr::memchr(b'\n', chunk);
            let taken = end.map_or(chunk.len(), |end| end + 1);
            (length, terminated) = (length + taken, end.is_some());
            if length <= MAX_RECORD_BYTES {
                self.buffer.extend_from_slice(&chunk[..taken]);
            }
            self.reader.consume(taken);
        }
        self.offset += length as u64;
        let bytes = self.buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.buffer).trim_ascii();
        Ok((length > 0).then_some(Line { bytes: (length <= MAX_RECORD_BYTES).then_some(bytes), terminated }))
    }
}

/// The file's uncompressed bytes from `offset` on.
pub fn open_at(path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
    let file = |offset| Reopening { path: path.to_owned(), offset };
    if !has_extension(path, &["zst"]) {
        return Ok(Box::new(file(offset)));
    }
    let mut decoder =
        StreamingDecoder::new(BufReader::with_capacity(64 << 10, file(0))).map_err(io::Error::other)?;
    io::copy(&mut decoder.by_ref().take(offset), &mut io::sink())?;
    Ok(Box::new(decoder))
}

/// Holds no descriptor between reads, since a session may have more subagents than a process may
/// have open files.
struct Reopening {
    path: PathBuf,
    offset: u64,
}

impl Read for Reopening {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = crate::sys::os::read_at(&File::open(&self.path)?, buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

pub fn has_jsonl_extension(path: &Path) -> bool {
    has_extension(path, &["jsonl"])
}

/// In either case.
pub fn has_extension(path: &Path, wanted: &[&str]) -> bool {
    path.extension().is_some_and(|extension| wanted.iter().any(|one| extension.eq_ignore_ascii_case(one)))
}

/// Shows `look` the file's first records, `limit` at most, until it has its answer.
pub fn head<T>(
    path: &Path,
    limit: usize,
    mut look: impl FnMut(&str) -> ControlFlow<Option<T>>,
) -> Result<Option<T>> {
    let failure = || format!("cannot read {}", path.display());
    let mut lines = Lines::open(path, 0).with_context(failure)?;
    for _ in 0..limit {
        let Some(line) = lines.next_line().with_context(failure)? else { break };
        let Some(bytes) = line.bytes.filter(|bytes| !bytes.is_empty()) else { continue };
        if bytes.starts_with(b"\xff\xfe{\0") || bytes.starts_with(b"\xfe\xff\0{") {
            let message = format!("{} is UTF-16, and transcripts are UTF-8", path.display());
            return Err(hinted(message, "convert it with `iconv -f UTF-16 -t UTF-8`"));
        }
        if let ControlFlow::Break(answer) = look(&lossy_json(bytes)) {
            return Ok(answer);
        }
    }
    Ok(None)
}

/// JSON text with U+FFFD for invalid UTF-8 and for the half of a surrogate pair that JavaScript
/// leaves when it cuts a string, either of which would cost the whole record. Borrowed if sound.
pub fn lossy_json(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster than the lossy conversion.
    let mut text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let unit =
        |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let finder = memchr::memmem::Finder::new(b"\\u");
    let mut from = 0;
    while let Some(at) = finder.find(&text.as_bytes()[from..]).map(|found| from + found) {
        from = at + 2;
        if text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            continue;
        }
        match (unit(&text, at), unit(&text, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => from = at + 12,
            (Some(0xd800..=0xdfff), _) => text.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    text
}
