//! `events.jsonl`: an export of the store's events, which other tools may read and add to.
//!
//! Other tools' lines are imported once and never removed, even damaged ones. Ours are appended, and
//! rewritten only when one is out of date. The file is changed in place, under its own lock, since
//! another writer may have it open.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::secrets;
use crate::agents::lossy_json;
use crate::coverage::{EVENTS_FILE, EventImporter, EventLine, EventLog, Filter, Recording};
use crate::model::text::digest;
use crate::model::{Confidence, SCHEMA_VERSION, TreeId};
use crate::store::ForeignRow;
use crate::sys::folder::{Access, Folder, if_present};
use crate::sys::os;

/// How every line that a tool writes begins, its keys being sorted.
const LINE_START: &[u8] = br#"{"agent":"#;

/// While this stays the same, there is nothing to do.
#[derive(PartialEq, Serialize, Deserialize)]
struct SyncState {
    /// The length and the time of change of each file. The time is in nanoseconds, since a `Timestamp`
    /// is rounded in JSON and would never compare equal.
    files: Vec<Option<(u64, i64)>>,
    events: Vec<(i64, Option<i64>)>,
}

impl SyncState {
    fn now(record: Recording<'_>) -> Result<Self> {
        let stamp = |path: PathBuf| {
            Ok(if_present(fs::metadata(path))?.map(|file| (file.len(), os::changed_at(&file).0)))
        };
        let files = [record.worktree.storage.join(EVENTS_FILE)].into_iter().chain(shared_file(record));
        Ok(Self { files: files.map(stamp).collect::<Result<_>>()?, events: record.store.events_version()? })
    }
}

/// Each worktree has a file of its own.
fn fact_name(record: Recording<'_>) -> String {
    format!("events-file-{}", record.worktree.id)
}

/// In a storage folder outside the project we keep a folder of our own, where other tools put the
/// events of all projects in one file.
fn shared_file(Recording { worktree, .. }: Recording<'_>) -> Option<PathBuf> {
    (!worktree.storage.starts_with(&worktree.root)).then(|| worktree.storage.with_file_name(EVENTS_FILE))
}

/// Brings the file and the store into agreement. Gives a warning for lines that cannot be read.
pub fn sync(record: Recording<'_>, present: TreeId) -> Result<Vec<String>> {
    if record.store.fact(&fact_name(record))? == Some(SyncState::now(record)?) {
        return Ok(Vec::new());
    }
    let path = record.worktree.storage.join(EVENTS_FILE);
    let sync = || -> Result<_> {
        // A repository may have planted a link here, to have us write to another file.
        let file = Folder::open(&record.worktree.storage)?.open_file(EVENTS_FILE, Access::Update)?;
        file.lock()?;
        Exporter::new(record, &file)?.bring_up_to_date(&path, present)
    };
    sync().with_context(|| format!("cannot bring {} up to date", path.display()))
}

struct Exporter<'a> {
    record: Recording<'a>,
    file: &'a File,
    /// Of the store's events, just before the log was read.
    version: Vec<(i64, Option<i64>)>,
    log: EventLog,
    /// Each marks a line as ours. There are several once the stores of worktrees have been merged.
    own_ids: Vec<String>,
}

/// What the file holds.
#[derive(Default)]
struct Contents {
    /// The digests of our lines.
    own: FxHashSet<u64>,
    /// The identities of the others' events.
    foreign: FxHashSet<String>,
    warnings: Vec<String>,
}

impl<'a> Exporter<'a> {
    fn new(record: Recording<'a>, file: &'a File) -> Result<Self> {
        let version = record.store.events_version()?;
        let (filter, mut log) = secrets::filter_during(record, || EventLog::load(record.store))?;
        Filter::default().apply(&mut log);
        let prefixes =
            record.store.merged_event_prefixes()?.into_iter().chain([record.store.event_prefix()?]);
        secrets::filter_log(&mut log, &filter);
        Ok(Self {
            record,
            file,
            version,
            log,
            own_ids: prefixes.map(|prefix| format!(r#""event_id":"{prefix}"#)).collect(),
        })
    }

    fn bring_up_to_date(self, path: &Path, present: TreeId) -> Result<Vec<String>> {
        let store = self.record.store;
        let mut contents = Contents::default();
        let events = store.transaction(|| {
            let is_current = store.events_version()? == self.version;
            let mut intake = EventImporter::new(self.record, present)?;
            self.scan(path, self.file, &mut contents, |event| intake.take(event).map(Some))?;
            if let Some(path) = shared_file(self.record)
                && let Some(file) = if_present(File::open(&path))?
            {
                let is_ours = |event: &EventLine| {
                    event.repo_root.as_ref().is_some_and(|root| self.record.worktree.root == Path::new(root))
                };
                self.scan(&path, &file, &mut contents, |event| {
                    is_ours(&event).then(|| intake.take(event)).transpose().map(|_| None)
                })?;
            }
            intake.finish()?;
            // Events that came after the log was read are left for the next time.
            if is_current { store.events_version() } else { Ok(Vec::new()) }
        })?;

        let mut outdated = contents.own.clone();
        if !outdated.is_empty() {
            self.own_lines()
                .try_for_each(|line| line.map(|line| _ = outdated.remove(&fingerprint(&line))))?;
        }
        if !outdated.is_empty() {
            self.drop_own_lines()?;
            contents.own.clear();
        }
        self.append_missing(&contents)?;

        store.set_fact(&fact_name(self.record), &SyncState { events, ..SyncState::now(self.record)? })?;
        Ok(contents.warnings)
    }

    fn own_lines(&self) -> impl Iterator<Item = serde_json::Result<Vec<u8>>> {
        let witnessed = self.log.events.iter().filter(|event| self.log.origin(event).step.is_some());
        let lines = witnessed
            .filter_map(|event| EventLine::of(event, self.log.origin(event), &self.record.worktree.root));
        lines.map(|line| serde_json::to_vec(&line))
    }

    /// A torn line of ours, to which another writer has added its own, is not ours to remove.
    fn is_own(&self, line: &[u8]) -> bool {
        self.own_ids.iter().any(|id| memchr::memmem::find(line, id.as_bytes()).is_some())
            && memchr::memmem::rfind(line, LINE_START) == Some(0)
    }

    /// `take` gives the identity of an event that need not be appended to our file.
    fn scan(
        &self,
        path: &Path,
        file: &File,
        contents: &mut Contents,
        mut take: impl FnMut(EventLine) -> Result<Option<String>>,
    ) -> Result<()> {
        let (mut faults, mut repeats) = (Vec::new(), FxHashMap::<u64, u32>::default());
        for (number, line) in (1..).zip(BufReader::with_capacity(1 << 16, file).split(b'\n')) {
            let line = line?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if self.is_own(line) {
                contents.own.insert(fingerprint(line));
            } else if !line.is_empty() {
                let glued = || parse(&line[memchr::memmem::rfind(line, LINE_START)?..]).ok();
                let event = parse(line).map_err(|fault| faults.push((number, fault))).ok().or_else(glued);
                let Some(mut event) = event else { continue };
                if event.event_id.is_empty() {
                    let repeat =
                        repeats.entry(fingerprint(line)).and_modify(|count| *count += 1).or_default();
                    event.event_id = digest(&[line, &repeat.to_le_bytes()].concat())?[..32].into();
                }
                event.confidence = event.confidence.min(Confidence::Inferred);
                contents.foreign.extend(take(event)?);
            }
        }
        if let Some((number, fault)) = faults.first() {
            let others =
                if faults.len() > 1 { format!(", as are {} more", faults.len() - 1) } else { String::new() };
            contents
                .warnings
                .push(format!("line {number} of {} is skipped{others}: {fault}", path.display()));
        }
        Ok(())
    }

    fn drop_own_lines(&self) -> Result<()> {
        let (mut file, mut kept) = (self.file, Vec::new());
        file.rewind()?;
        for line in BufReader::new(file).split(b'\n') {
            let line = line?;
            if !self.is_own(line.trim_ascii()) {
                kept.extend(line.into_iter().chain([b'\n']));
            }
        }
        os::write_all_at(file, &kept, 0)?;
        Ok(file.set_len(kept.len() as u64)?)
    }

    fn append_missing(&self, contents: &Contents) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, self.file);
        let (length, mut last) = (out.seek(SeekFrom::End(0))?, [b'\n']);
        os::read_at(self.file, &mut last, length.saturating_sub(1))?;
        if last != [b'\n'] {
            out.write_all(b"\n")?;
        }
        let mut missing = Vec::new();
        self.record.store.each_foreign_event(
            |identity, ForeignRow::<Box<serde_json::value::RawValue>> { event, .. }| {
                missing.extend((!contents.foreign.contains(&identity)).then_some(event));
            },
        )?;
        missing.into_iter().try_for_each(|event| writeln!(out, "{}", event.get()))?;
        for line in self.own_lines() {
            let line = line?;
            if !contents.own.contains(&fingerprint(&line)) {
                out.write_all(&line)?;
                out.write_all(b"\n")?;
            }
        }
        Ok(out.flush()?)
    }
}

fn parse(line: &[u8]) -> Result<EventLine> {
    if !line.starts_with(b"{") {
        bail!("it is not a JSON object");
    }
    match serde_json::from_str::<EventLine>(&lossy_json(line)) {
        Ok(event) if event.schema_version == SCHEMA_VERSION => Ok(event),
        Ok(event) => bail!("it has the schema version {}", event.schema_version),
        Err(error) if error.is_data() => bail!("{}", error.to_string().replace("line 1 column", "column")),
        Err(_) => bail!("it is unfinished or damaged"),
    }
}

fn fingerprint(line: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(line);
    hasher.finish()
}
