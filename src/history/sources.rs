//! The rules that say where the lines added by one change came from.
//!
//! An edit wrote what it added, unless it moved it. Any other change is first taken to have carried
//! its lines: from the same content earlier, from an earlier change to that file in any worktree, from
//! another file, or from a commit. Only what none of these explains was written by the change itself.

use std::fmt;
use std::rc::Rc;

use anyhow::Result;
use gix::ObjectId;
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::changes::{Change, Changes};
use super::commits::{Commits, FileAt};
use super::text::{Blocks, Comparison, MOVED_BLOCK, Match, Tolerance, total_weight};
use super::writer::Writer;
use crate::model::{BlobId, Cause, LineSet, RelPath, StepId, Timestamp};
use crate::store::{ChangeRow, Moment, Store};

/// An agent moves code in two edits, with at most this many other edits between them.
const MOVE_DISTANCE: usize = 3;
/// When it splits a file, it writes all the new files before it edits the old one.
const SPLIT_DISTANCE: usize = 12;
/// A command that names a file is taken to have typed a block of fewer lines, even if the file once had it.
const RESTORED_LINES: usize = 3;

/// One content of a file, at the moment when it appeared.
#[derive(Clone)]
pub(super) struct Version {
    pub moment: Moment,
    pub path: RelPath,
    pub blob: BlobId,
    /// `None` when no step made it, as with the first state of a worktree.
    change: Option<Rc<Change>>,
}

impl Version {
    /// `None` if the change deleted the file.
    pub fn after(changes: &Changes<'_>, change: &Rc<Change>) -> Result<Option<Self>> {
        let ([_, after], ChangeRow { moment, path, .. }) = (changes.blobs(change)?, &change.row);
        Ok(after.map(|blob| Self {
            moment: moment.clone(),
            path: path.clone(),
            blob,
            change: Some(change.clone()),
        }))
    }

    pub fn step(&self) -> Option<StepId> {
        Some(self.change.as_ref()?.row.moment.step)
    }

    pub fn is_captured(&self) -> bool {
        self.change.as_ref().is_some_and(|change| change.row.is_captured)
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} after {:?}", self.path, self.step())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Author {
    Step(StepId),
    Commit(ObjectId),
    /// With the step that first showed the change.
    Outside(Option<StepId>),
    /// With the change whose maker is in doubt, and the commit that has the lines, if one does.
    Unknown(StepId, RelPath, Option<ObjectId>),
}

impl Author {
    /// The maker of what nothing else explains.
    pub fn of(change: &Change, writer: Writer) -> Self {
        let step = change.row.moment.step;
        match writer {
            Writer::Edit | Writer::NamedCommand | Writer::Command => Self::Step(step),
            Writer::Outside => Self::Outside(Some(step)),
            Writer::Carrier | Writer::Guess => Self::Unknown(step, change.row.path.clone(), None),
        }
    }

    pub fn step(&self) -> Option<StepId> {
        match self {
            Self::Step(step) | Self::Unknown(step, ..) => Some(*step),
            Self::Outside(step) => *step,
            Self::Commit(_) => None,
        }
    }
}

#[derive(Debug)]
pub(super) enum Source {
    Version(Version),
    /// With the time of writing.
    Author(Author, Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Moved,
    SameContent,
    EarlierChange,
    Commit,
    /// Replay put the lines here before the edit that made them.
    LaterEdit,
    NothingElse,
}

impl Rule {
    /// Whether the lines came from another branch, worktree or time.
    pub fn is_arrival(self) -> bool {
        !matches!(self, Self::Moved | Self::NothingElse)
    }

    pub fn is_last_resort(self) -> bool {
        self == Self::NothingElse
    }
}

/// Where some added lines came from. For an author, each match is of a line with itself.
pub(super) struct Lead {
    pub source: Source,
    pub matches: Vec<Match>,
    pub rule: Rule,
}

/// For some lines of a version, a time at which each certainly existed. No later step can be its author.
pub(super) type ExistedBy = FxHashMap<u32, Timestamp>;

pub(super) struct Sources<'a> {
    pub store: &'a Store,
    pub changes: Changes<'a>,
    pub commits: Option<Commits>,
}

impl Sources<'_> {
    /// The version that a file with this content, just before `moment`, is.
    pub fn locate(&self, path: &RelPath, blob: BlobId, moment: &Moment) -> Result<Version> {
        let unrecorded = || Version { moment: moment.clone(), path: path.clone(), blob, change: None };
        Ok(self.earlier_version(path, blob, moment)?.unwrap_or_else(unrecorded))
    }

    /// The last time that the file had this content, preferably in the same worktree.
    fn earlier_version(&self, path: &RelPath, blob: BlobId, moment: &Moment) -> Result<Option<Version>> {
        let mut first_seen = None;
        for is_same_worktree in [true, false] {
            let changes = self.changes.before(path, moment)?;
            for change in
                changes.filter(|change| (change.row.moment.worktree == moment.worktree) == is_same_worktree)
            {
                let [before, after] = self.changes.blobs(&change)?;
                if after == Some(blob) {
                    return Version::after(&self.changes, &change);
                }
                if before == Some(blob)
                    && !change.row.follows_later_step
                    && first_seen.as_ref().is_none_or(|first| change.row.moment < *first)
                {
                    first_seen = Some(change.row.moment.clone());
                }
            }
        }
        Ok(first_seen.map(|moment| Version { moment, path: path.clone(), blob, change: None }))
    }

    /// The version that `version` replaced. If that is not known, the last one recorded before it.
    pub fn predecessor(&self, version: &Version) -> Result<Option<Version>> {
        if let Some(change) = version.change.as_ref().filter(|change| !change.row.follows_later_step) {
            let [before, _] = self.changes.blobs(change)?;
            return before.map(|blob| self.locate(change.old_path(), blob, &version.moment)).transpose();
        }
        let earlier = || self.changes.before(&version.path, &version.moment);
        let here = earlier()?.find(|change| change.row.moment.worktree == version.moment.worktree);
        here.or(earlier()?.next()).map_or(Ok(None), |change| Version::after(&self.changes, &change))
    }

    pub fn writer(&self, version: &Version) -> Result<Writer> {
        version.change.as_ref().map_or(Ok(Writer::Outside), |change| self.changes.writer(change))
    }

    /// Accounts for each of `wanted` that is in `added`, the new lines of `version`, whose text is `text`.
    pub fn explain(
        &self,
        version: &Version,
        text: &[u8],
        added: Blocks<'_>,
        wanted: &LineSet,
        existed_by: ExistedBy,
    ) -> Result<Vec<Lead>> {
        let writer = self.writer(version)?;
        let mut search = Search {
            sources: self,
            version,
            writer,
            text,
            open: added,
            wanted,
            existed_by,
            leads: Vec::new(),
        };
        let mut own = Blocks::default();
        if writer.is_deliberate() {
            search.moved()?;
            let is_typed = |block: &mut Vec<_>| writer == Writer::Edit || block.len() < RESTORED_LINES;
            own.0.extend(search.open.0.extract_if(.., is_typed));
        }
        if !search.is_done() {
            let names = self.changes.names(&version.path)?;
            search.same_content()?;
            search.earlier_changes(&names)?;
            if !writer.is_deliberate() {
                search.moved()?;
            }
            search.commits(&names)?;
        }
        let author =
            version.change.as_ref().map_or(Author::Outside(None), |change| Author::of(change, writer));
        let lines = own.lines().chain(search.open.lines()).map(|line| line.number).collect();
        search.credit(lines, author, version.moment.at, Rule::NothingElse);
        Ok(search.leads)
    }

    /// Takes the lines that `change` moved in out of `added`: from another file in the same step or, for an
    /// edit, from a place that a nearby step removes them from. A copy whose original stays is new code.
    pub fn take_moved(&self, change: &Change, added: &mut Blocks<'_>) -> Result<Vec<Lead>> {
        let mut leads = Vec::new();
        let Some(samples) = samples(added) else { return Ok(leads) };
        let [before, _] = self.changes.blobs(change)?;
        let distance = if before.is_none() { SPLIT_DISTANCE } else { MOVE_DISTANCE };
        for other in self.neighbours(change, distance)? {
            // A removal that is still to come is from the file as it is now.
            let earlier = if other.moment < change.row.moment { &other } else { &change.row };
            let path = other.moved_from.as_ref().unwrap_or(&other.path);
            let Some(blob) = self.changes.blob_at(earlier.tree_before, path)? else { continue };
            let old = self.changes.text(Some(blob))?;
            if !samples.iter().any(|sample| sample.find(&old).is_some()) {
                continue;
            }
            let new = self.changes.text(self.changes.blob_at(other.tree_after, &other.path)?)?;
            let comparison = Comparison::new(&old, &new);
            // Seen from before this step, a move within its file shows as a move and not as a removal.
            let mut removed = if other.path == change.row.path {
                comparison.removed()
            } else {
                comparison.rearranged(Tolerance::Spacing).removed
            };
            let matches = added.take_moved(&mut removed, MOVED_BLOCK);
            if !matches.is_empty() {
                let source = Source::Version(self.locate(path, blob, &earlier.moment)?);
                leads.push(Lead { source, matches, rule: Rule::Moved });
            }
        }
        Ok(leads)
    }

    /// Takes the lines that `change` moved to another file out of `removed`.
    pub fn drop_moved_away(&self, change: &Change, removed: &mut Blocks<'_>) -> Result<()> {
        let Some(samples) = samples(removed) else { return Ok(()) };
        for other in self.neighbours(change, 0)? {
            let new = self.changes.text(self.changes.blob_at(other.tree_after, &other.path)?)?;
            if samples.iter().any(|sample| sample.find(&new).is_some()) {
                let path = other.moved_from.as_ref().unwrap_or(&other.path);
                let old = self.changes.text(self.changes.blob_at(other.tree_before, path)?)?;
                Comparison::new(&old, &new)
                    .rearranged(Tolerance::Spacing)
                    .added
                    .take_moved(removed, MOVED_BLOCK);
            }
        }
        Ok(())
    }

    /// The step's other changes and, if it is an edit or was replayed, those of the `distance` changing steps of its
    /// session on each side. Nearest first.
    fn neighbours(&self, change: &Change, distance: usize) -> Result<Vec<ChangeRow>> {
        let can_be_half_a_move = !change.row.is_captured || self.changes.writer(change)?.is_deliberate();
        let distance = if can_be_half_a_move { distance } else { 0 };
        let own = &change.row;
        let mut rows = self.store.changes_around(own.moment.step, distance)?;
        let renamed: FxHashSet<_> =
            rows.iter().filter_map(|row| Some((row.moment.step, row.moved_from.clone()?))).collect();
        rows.retain(|row| {
            let is_own = row.moment.step == own.moment.step && row.path == own.path;
            !is_own && !renamed.contains(&(row.moment.step, row.path.clone()))
        });
        Ok(rows)
    }

    /// Whether `change` can have taken anything from the commit. One that was made later has it from the change.
    pub fn predates(&self, commits: &Commits, commit: ObjectId, change: &Change) -> Result<bool> {
        let ChangeRow { moment, began, .. } = &change.row;
        match self.changes.writer(change)? {
            Writer::Carrier => Ok(true),
            Writer::Outside | Writer::Guess => commits.existed_at(commit, moment.at),
            Writer::Edit | Writer::NamedCommand | Writer::Command => commits.existed_at(commit, *began),
        }
    }
}

/// The weightiest lines of the blocks that are large enough to count as moved. A file that has none of
/// them need not be compared.
fn samples<'a>(blocks: &Blocks<'a>) -> Option<Vec<memmem::Finder<'a>>> {
    let mut samples = Vec::new();
    for block in blocks.0.iter().filter(|block| total_weight(block) >= MOVED_BLOCK) {
        // A new file may be put together from several places.
        let heaviest = block.chunks(4).filter_map(|lines| lines.iter().max_by_key(|line| line.weight()));
        let heaviest = heaviest.filter(|line| line.weight() > 0).step_by(block.len() / 64 + 1);
        samples.extend(heaviest.map(|line| memmem::Finder::new(line.text.trim_ascii())));
    }
    (!samples.is_empty()).then_some(samples)
}

/// The state of `explain`. Each rule takes the lines that it explains out of `open`.
struct Search<'s, 'a> {
    sources: &'s Sources<'a>,
    version: &'s Version,
    writer: Writer,
    text: &'s [u8],
    open: Blocks<'s>,
    wanted: &'s LineSet,
    existed_by: ExistedBy,
    leads: Vec<Lead>,
}

impl Search<'_, '_> {
    fn is_done(&mut self) -> bool {
        !self.open.narrow(self.wanted)
    }

    fn add(&mut self, source: Source, matches: Vec<Match>, rule: Rule) {
        self.open.remove(matches.iter().map(|found| found.new));
        self.leads.push(Lead { source, matches, rule });
    }

    fn credit(&mut self, lines: Vec<u32>, author: Author, at: Timestamp, rule: Rule) {
        let matches = lines.into_iter().map(|line| Match { new: line, old: line });
        self.add(Source::Author(author, at), matches.collect(), rule);
    }

    fn moved(&mut self) -> Result<()> {
        if let (false, Some(change)) = (self.is_done(), &self.version.change) {
            self.leads.extend(self.sources.take_moved(change, &mut self.open)?);
        }
        Ok(())
    }

    fn same_content(&mut self) -> Result<()> {
        let Version { moment, path, blob, .. } = self.version;
        self.sources.changes.load_blobs(path)?;
        if let Some(earlier) = self.sources.earlier_version(path, *blob, moment)? {
            let matches =
                self.open.lines().map(|line| Match { new: line.number, old: line.number }).collect();
            self.add(Source::Version(earlier), matches, Rule::SameContent);
        }
        Ok(())
    }

    fn earlier_changes(&mut self, names: &[RelPath]) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let (changes, moment) = (&self.sources.changes, &self.version.moment);
        let is_earlier =
            |other: &Change| other.row.moment < *moment && moment.shares_files_with(&other.row.moment);
        for change in changes.that_added(names, &self.open, is_earlier)? {
            if let (false, Some(earlier)) = (self.is_done(), Version::after(changes, &change)?) {
                let matches = self.open.found_in(&changes.text(Some(earlier.blob))?, self.text);
                self.add(Source::Version(earlier), matches, Rule::EarlierChange);
            }
        }
        Ok(())
    }

    fn commits(&mut self, names: &[RelPath]) -> Result<()> {
        let Some(commits) = &self.sources.commits else { return self.later_edits(names) };
        let mut by_commit = self.blame(commits, names)?;
        // A step may have written the lines under a name that only git knows of.
        let mut former: Vec<_> = by_commit.iter().map(|(file, _)| file.path.clone()).collect();
        former.retain(|name| !names.contains(name));
        former.dedup();
        self.earlier_changes(&former)?;

        let mut later = Vec::new();
        for (file, lines) in by_commit.drain(..) {
            let predates = match &self.version.change {
                Some(change) => self.sources.predates(commits, file.commit, change)?,
                None => commits.existed_at(file.commit, self.version.moment.at)?,
            };
            if predates {
                self.credit_commit(commits, file.commit, lines)?;
            } else {
                for &line in &lines {
                    let committed = file.committed_by();
                    self.existed_by
                        .entry(line)
                        .and_modify(|by| *by = committed.min(*by))
                        .or_insert(committed);
                }
                later.push((file.commit, lines));
            }
        }
        self.later_edits(names)?;
        // Of lines that are older than the record, or that no call is likely to have written, the commit
        // is all that is known.
        let in_doubt = match &self.version.change {
            None => None,
            Some(_) if self.writer != Writer::Guess || later.is_empty() => return Ok(()),
            Some(change) => self.sources.changes.has_likely_author(change)?.then_some(&change.row),
        };
        for (commit, lines) in later {
            match in_doubt {
                Some(ChangeRow { moment, path, .. }) => {
                    let author = Author::Unknown(moment.step, path.clone(), Some(commit));
                    self.credit(self.still_open(lines), author, moment.at, Rule::NothingElse);
                }
                None => self.credit_commit(commits, commit, lines)?,
            }
        }
        Ok(())
    }

    fn credit_commit(&mut self, commits: &Commits, commit: ObjectId, lines: Vec<u32>) -> Result<()> {
        self.credit(self.still_open(lines), Author::Commit(commit), commits.authored(commit)?, Rule::Commit);
        Ok(())
    }

    fn still_open(&self, mut lines: Vec<u32>) -> Vec<u32> {
        let open = |line: &u32| {
            let block =
                self.open.0.partition_point(|block| block.last().is_some_and(|last| last.number < *line));
            self.open
                .0
                .get(block)
                .is_some_and(|block| block.binary_search_by_key(line, |open| open.number).is_ok())
        };
        lines.retain(open);
        lines
    }

    /// The open lines that git has, by the commit that introduced them.
    fn blame(&mut self, commits: &Commits, names: &[RelPath]) -> Result<Vec<(FileAt, Vec<u32>)>> {
        let mut by_commit = std::collections::BTreeMap::<FileAt, Vec<u32>>::new();
        let (mut open, mut tried) = (self.open.clone(), FxHashSet::default());
        let (mut candidates, mut is_first) = (commits.likely_sources(self.version.moment.at), true);
        while open.narrow(self.wanted) {
            let Some(commit) = candidates.next() else { break };
            let mut file = commits.file_named(commit, names)?;
            // A file from before the record may have been renamed or deleted since.
            if std::mem::take(&mut is_first) && file.is_none() && self.version.change.is_none() {
                file = commits.before_deletion(commit, &self.version.path)?;
            }
            let Some(file) = file else { continue };
            let Some(text) = tried.insert(file.blob).then(|| commits.text(file.blob)).transpose()?.flatten()
            else {
                continue;
            };
            let mut matches = open.found_in(&text, self.text);
            open.remove(matches.iter().map(|found| found.new));
            matches.retain(|found| self.wanted.contains(found.new));
            if !matches.is_empty() {
                for (line, file) in commits.blame(&file, matches)? {
                    by_commit.entry(file).or_default().push(line);
                }
            }
        }
        // Latest first, which decides for a line that was joined from several.
        Ok(by_commit.into_iter().rev().collect())
    }

    /// A replayed state may have lines too early. The edit that spelled them out is still their author,
    /// unless they are known to have existed before it.
    fn later_edits(&mut self, names: &[RelPath]) -> Result<()> {
        let Version { moment, change, .. } = self.version;
        let is_placed_by_replay = change.as_ref().is_none_or(|change| !change.row.is_captured);
        if self.is_done() || !is_placed_by_replay || self.writer.is_deliberate() {
            return Ok(());
        }
        let changes = &self.sources.changes;
        let is_later_edit = |Change { row, .. }: &Change| {
            row.moment > *moment && row.cause == Cause::Edit && moment.shares_files_with(&row.moment)
        };
        for edit in changes.that_added(names, &self.open, is_later_edit)?.into_iter().rev() {
            let [old, new] = changes.texts(&edit)?;
            let written = Comparison::new(&old, &new).rearranged(Tolerance::Spacing).added;
            let written: LineSet = written.lines().map(|line| line.number).collect();
            let matches = self.open.found_in(&new, self.text).into_iter();
            let Moment { step, at, .. } = edit.row.moment;
            let lines = matches.filter(|found| written.contains(found.old)).map(|found| found.new);
            let lines = lines.filter(|line| self.existed_by.get(line).is_none_or(|by| at <= *by)).collect();
            self.credit(lines, Author::Step(step), at, Rule::LaterEdit);
        }
        Ok(())
    }
}
