//! The container: a zip of a few members, or the folder that unpacking it gives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zip::CompressionMethod::{Deflated, Stored};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::error::invalid_bundle;
use super::format::{FORMAT, MANIFEST, Manifest, PARTS, Part, VERSION};
use super::paths;
use crate::model::hinted;

/// The largest manifest, and the longest line of any other member.
pub(super) const MAX_RECORD_BYTES: u64 = 32 << 20;
const MAX_MEMBERS: usize = 1000;
/// A bundle may grow to the first of these plus so many times its own size, and never past the last.
const FREE_BYTES: u64 = 1 << 30;
const MAX_RATIO: u64 = 200;
pub(super) const MAX_BYTES: u64 = 16 << 30;
const BUFFER_BYTES: usize = 1 << 16;

/// Counts and hashes what passes through it.
pub(super) struct Hashed<T> {
    inner: T,
    hasher: gix::hash::Hasher,
    bytes: u64,
}

impl<T> Hashed<T> {
    fn new(inner: T) -> Self {
        Self { inner, hasher: gix::hash::hasher(gix::hash::Kind::Sha256), bytes: 0 }
    }

    fn note(&mut self, passed: &[u8]) -> usize {
        self.hasher.update(passed);
        self.bytes += passed.len() as u64;
        passed.len()
    }

    fn finish(self) -> Result<Part> {
        Ok(Part { bytes: self.bytes, sha256: self.hasher.try_finalize()?.to_string() })
    }
}

impl<T: Read> Read for Hashed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        Ok(self.note(&buffer[..count]))
    }
}

impl<T: Write> Write for Hashed<T> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(buffer)?;
        Ok(self.note(&buffer[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

pub(super) struct Writer<'a> {
    zip: ZipWriter<BufWriter<&'a File>>,
    parts: BTreeMap<String, Part>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { zip: ZipWriter::new(BufWriter::new(file)), parts: BTreeMap::new() }
    }

    pub fn part<T>(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        self.zip.start_file(name, Self::options().large_file(name == super::format::CONTENTS))?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Hashed::new(&mut self.zip));
        let done = write(&mut out)?;
        let hashed = out.into_inner().map_err(|error| error.into_error())?;
        self.parts.insert(name.into(), hashed.finish()?);
        Ok(done)
    }

    /// Fills in the manifest's `parts`.
    pub fn finish(mut self, manifest: Manifest) -> Result<()> {
        self.zip.start_file(MANIFEST, Self::options())?;
        let text = serde_json::to_string_pretty(&Manifest { parts: self.parts, ..manifest })?;
        writeln!(self.zip, "{text}")?;
        Ok(self.zip.finish()?.flush()?)
    }

    /// With no time, so that one record always gives the same bytes.
    fn options() -> SimpleFileOptions {
        SimpleFileOptions::default().compression_level(Some(2)).last_modified_time(zip::DateTime::DEFAULT)
    }
}

pub(super) fn write_record(out: &mut dyn Write, record: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(out.write_all(&line)?)
}

enum Members {
    /// With the place of each member that lies beside the manifest.
    Zip(ZipArchive<BufReader<File>>, BTreeMap<String, usize>),
    Folder(PathBuf),
}

pub(super) struct Archive {
    members: Members,
    pub manifest: Manifest,
    /// How many bytes it may grow to: as members, as the files of one state, and as folders in the snapshot store.
    pub allowance: u64,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let found = fs::metadata(path)?;
        if found.is_dir() {
            let sizes = PARTS.iter().filter_map(|name| path.join(name).metadata().ok());
            Self::of(
                Members::Folder(path.into()),
                sizes.fold(0, |all: u64, file| all.saturating_add(file.len())),
            )
        } else if found.is_file() {
            Self::in_file(File::open(path)?)
        } else {
            Err(hinted("it is neither a file nor a folder", "save the bundle as a file first"))
        }
    }

    pub fn in_file(file: File) -> Result<Self> {
        let size = file.metadata()?.len();
        Self::of(Members::in_zip(file)?, size)
    }

    fn of(mut members: Members, size: u64) -> Result<Self> {
        let manifest = members.manifest()?;
        let allowance = size.saturating_mul(MAX_RATIO).saturating_add(FREE_BYTES).min(MAX_BYTES);
        let archive = Self { members, manifest, allowance };
        let parts = archive.manifest.parts.values();
        within(allowance, parts.fold(0, |all, part| part.bytes.saturating_add(all)), "its members")?;
        Ok(archive)
    }

    /// Gives `read` a member, and then proves it to be the one that the manifest names.
    pub fn part(&mut self, name: &str, read: impl FnOnce(&mut dyn BufRead) -> Result<()>) -> Result<()> {
        let wanted = self
            .manifest
            .parts
            .get(name)
            .ok_or_else(|| invalid_bundle(format!("its manifest lacks {name}")))?;
        let member = self.members.open(name)?.take(wanted.bytes.saturating_add(1));
        let mut member = BufReader::with_capacity(BUFFER_BYTES, Hashed::new(Damage(member)));
        let outcome = read(&mut member);
        // Damage can look like any other fault, so it is ruled out first.
        io::copy(&mut member, &mut io::sink())
            .map_err(|error| invalid_bundle(format!("{name} is {error}")))?;
        if member.into_inner().finish()? != *wanted {
            return Err(invalid_bundle(format!(
                "{name} does not have the size and hash that the manifest gives it"
            )));
        }
        outcome.with_context(|| format!("in {name}"))
    }

    pub fn records<T: DeserializeOwned>(
        &mut self,
        name: &str,
        most: usize,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.part(name, |lines| {
            let mut line = Vec::new();
            for number in 1.. {
                line.clear();
                if lines.take(MAX_RECORD_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
                    break;
                } else if number > most {
                    return Err(invalid_bundle(format!("there are more than {most} lines")));
                }
                parse(&line).and_then(&mut take).with_context(|| format!("line {number}"))?;
            }
            Ok(())
        })
    }
}

/// Refuses `what` if it is larger than the bundle's allowance.
pub(super) fn within(allowance: u64, bytes: u64, what: &str) -> Result<()> {
    if bytes > allowance {
        return Err(invalid_bundle(format!(
            "{what} would expand past {}, the limit for its size",
            HumanBytes(allowance)
        )));
    }
    Ok(())
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    if text.len() as u64 > MAX_RECORD_BYTES {
        return Err(invalid_bundle(format!("it is longer than {}", HumanBytes(MAX_RECORD_BYTES))));
    }
    serde_json::from_slice(text)
        .map_err(|error| invalid_bundle(crate::model::text::brief(&error.to_string(), 200)))
}

/// Reports the decompressor's errors as damage to the bundle.
struct Damage<R>(R);

impl<R: Read> Read for Damage<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(error.kind(), format!("damaged ({error})")))
    }
}

impl Members {
    /// File managers put the members in a folder, and add files of their own. Neither matters.
    fn in_zip(file: File) -> Result<Self> {
        let mut start = [0; 2];
        let began_as_zip = crate::sys::os::read_exact_at(&file, &mut start, 0).is_ok() && start == *b"PK";
        let zip = ZipArchive::new(BufReader::new(file)).map_err(|error| {
            if began_as_zip {
                invalid_bundle(format!("the zip file is cut short or damaged ({error})"))
            } else {
                invalid_bundle("it is not a zip file")
            }
        })?;
        if zip.len() > MAX_MEMBERS && !zip.file_names_raw().any(|name| name.starts_with(b".agentbisect/")) {
            return Err(invalid_bundle(format!("it has more than {MAX_MEMBERS} members")));
        }
        let mut names = BTreeMap::new();
        for index in 0..zip.len() {
            let member = zip.by_index_data(index)?;
            let name = String::from_utf8_lossy(member.name_raw()).replace('\\', "/");
            let name = name.trim_start_matches("./");
            let fault = if member.is_symlink() {
                Some("is a link")
            } else if crate::model::path::is_absolute(name) {
                Some("leads outside the project")
            } else {
                name.split_terminator('/').find_map(|name| paths::safe_name(name).err())
            };
            if let Some(fault) = fault {
                return Err(invalid_bundle(format!("its member {name} {fault}")));
            } else if names.insert(name.to_owned(), index).is_some() || zip.has_duplicate_names() {
                return Err(invalid_bundle("two of its members have the same name"));
            }
        }
        let folders = names.keys().filter_map(|name| name.strip_suffix(MANIFEST));
        let folders: Vec<_> = folders.filter(|folder| folder.is_empty() || folder.ends_with('/')).collect();
        let [folder] = folders[..] else { return Err(not_one_bundle(folders.len(), names.keys())) };
        let beside =
            names.iter().filter_map(|(name, &index)| Some((name.strip_prefix(folder)?.into(), index)));
        Ok(Self::Zip(zip, beside.collect()))
    }

    fn open(&mut self, name: &str) -> Result<Box<dyn Read + '_>> {
        let missing = || invalid_bundle(format!("it has no {name}"));
        match self {
            Self::Zip(zip, places) => {
                let place = *places.get(name).ok_or_else(missing)?;
                let member = zip.by_index_data(place)?;
                // Explorer has a method of its own for large files.
                if member.encrypted() || ![Stored, Deflated].contains(&member.compression()) {
                    let message =
                        "it was zipped again with a password, or with an unsupported compression method";
                    return Err(hinted(message, "unpack it, and import the folder"));
                }
                Ok(Box::new(
                    zip.by_index(place)
                        .map_err(|error| invalid_bundle(format!("{name} is damaged ({error})")))?,
                ))
            }
            Self::Folder(folder) => {
                let file = folder.join(name);
                crate::sys::folder::if_present(file.symlink_metadata())?
                    .filter(fs::Metadata::is_file)
                    .ok_or_else(missing)?;
                Ok(Box::new(File::open(file)?))
            }
        }
    }

    fn manifest(&mut self) -> Result<Manifest> {
        /// All that a later version promises to keep.
        #[derive(Deserialize)]
        struct Label {
            format: String,
            version: u64,
        }
        let mut text = Vec::new();
        let read = Damage(self.open(MANIFEST)?).take(MAX_RECORD_BYTES + 1).read_to_end(&mut text);
        read.map_err(|error| invalid_bundle(format!("{MANIFEST} is {error}")))?;
        let Label { format, version } = parse(&text).with_context(|| format!("in {MANIFEST}"))?;
        if format != FORMAT || version == 0 {
            return Err(invalid_bundle("its manifest is not that of a bundle"));
        } else if version > VERSION.into() {
            let message = format!("it has format {version}, from a newer agentcov");
            return Err(hinted(message, "upgrade agentcov; nothing was imported"));
        }
        parse(&text).with_context(|| format!("in {MANIFEST}"))
    }
}

fn not_one_bundle<'a>(
    manifests: usize,
    mut names: impl Iterator<Item = &'a String> + Clone,
) -> anyhow::Error {
    if names.clone().any(|name| name.ends_with(".agentbisect/current_session.json")) {
        hinted(
            "it was written by the Python AgentBisect, whose bundles are copies of its own store",
            "have the sender run `agentcov backfill`, and then `agentcov bundle export`, with this version \
             of agentcov",
        )
    } else if manifests > 1 {
        hinted(format!("it holds {manifests} bundles"), "unpack it, and import one of its folders")
    } else if let Some(inner) = names.find(|name| name.ends_with(".zip") && !name.starts_with("__MACOSX/")) {
        hinted(format!("it is a zip file around {inner}"), "unpack it, and import that file")
    } else {
        invalid_bundle(format!("it has no {MANIFEST}, so it is not a bundle"))
    }
}
