//! The difference between two states, cut into changes that can be taken in any combination.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{File, Side};
use super::pairing;
use crate::model::dependencies::{LockFile, lock_file_of};
use crate::model::diff::{LineChange, line_changes};
use crate::model::{Entry, RelPath, TreeId};
use crate::snapshot::SnapshotStore;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    /// All of the change to a file that is deleted, empty, binary or a link.
    Whole,
    /// All of the change to a lock file and to its manifests. A part of it would not install.
    Dependencies,
    Rename,
    Mode,
    /// A whole hunk, with no context.
    Hunk,
    /// One line of a hunk removed, added or replaced.
    Line,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Atom {
    pub file: usize,
    /// Which of its file's hunks this is or comes from, counting from 1.
    pub hunk: usize,
    pub part: Part,
    pub lines: LineChange,
}

impl Atom {
    /// The order in which atoms are applied.
    pub fn place(&self) -> (usize, usize, u32, u32) {
        (self.file, self.hunk, self.lines.before.start, self.lines.after.start)
    }

    pub fn same_hunk(&self, other: &Self) -> bool {
        (self.file, self.hunk) == (other.file, other.hunk)
    }
}

pub(super) struct Delta<'a> {
    snapshots: &'a SnapshotStore,
    before: TreeId,
    pub files: Vec<File>,
    pub hunks: Vec<Atom>,
}

impl<'a> Delta<'a> {
    pub fn new(snapshots: &'a SnapshotStore, before: TreeId, after: TreeId) -> Result<Self> {
        let changes = snapshots.diff(before, after)?;
        let renames = snapshots.renames(&changes)?;
        let sources: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
        let moved: FxHashSet<_> = sources.values().copied().collect();
        let (mut files, mut hunks) = (Vec::new(), Vec::new());
        let is_in_place = |path: &&RelPath| !moved.contains(path) && !sources.contains_key(path);
        let paths = || changes.iter().map(|change| &change.path).filter(is_in_place);
        let locks: Vec<&RelPath> = paths().filter(|path| LockFile::of(path).is_some()).collect();
        let lock_of: FxHashMap<&RelPath, &RelPath> =
            paths().filter_map(|path| Some((path, lock_file_of(path, locks.iter().copied())?))).collect();
        for change in &changes {
            if moved.contains(&change.path) || lock_of.contains_key(&change.path) {
                continue;
            }
            let source = sources.get(&change.path).copied().unwrap_or(&change.path);
            let old = Side::new(snapshots, source, snapshots.entry(before, source)?)?;
            let new = Side::new(snapshots, &change.path, change.after)?;
            let mut manifests = Vec::new();
            let parts = if locks.contains(&&change.path) {
                for manifest in changes.iter().filter(|other| lock_of.get(&other.path) == Some(&&change.path))
                {
                    let side = |entry| Side::new(snapshots, &manifest.path, entry);
                    manifests.push([side(manifest.before)?, side(manifest.after)?]);
                }
                vec![(Part::Dependencies, LineChange { before: 0..0, after: 0..0 })]
            } else {
                parts(&old, &new)
            };
            let file = files.len();
            files.push(File { old, new, manifests, hunks: parts.len() });
            hunks.extend(parts.into_iter().zip(1..).map(|((part, lines), hunk)| Atom {
                file,
                hunk,
                part,
                lines,
            }));
        }
        Ok(Self { snapshots, before, files, hunks })
    }

    /// A hunk's lines, with those that replace one another kept together.
    pub fn split(&self, atom: &Atom) -> Vec<Atom> {
        if atom.part != Part::Hunk {
            return vec![atom.clone()];
        }
        let lines = pairing::split(&self.files[atom.file], &atom.lines);
        lines.into_iter().map(|lines| Atom { part: Part::Line, lines, ..*atom }).collect()
    }

    /// The first state with `atoms` applied. They must be in order.
    pub fn tree<'b>(&self, atoms: impl IntoIterator<Item = &'b Atom>) -> Result<TreeId> {
        let mut edits = Vec::new();
        for atoms in Vec::from_iter(atoms).chunk_by(|a, b| a.file == b.file) {
            let file = &self.files[atoms[0].file];
            edits.extend(file.manifests.iter().map(|[_, new]| (new.path.clone(), new.entry)));
            let renamed = atoms.iter().any(|atom| atom.part == Part::Rename);
            if renamed {
                edits.push((file.old.path.clone(), None));
            }
            edits.push((if renamed { &file.new } else { &file.old }.path.clone(), self.entry(file, atoms)?));
        }
        self.snapshots.edit_tree(self.before, &edits)
    }

    fn entry(&self, file: &File, atoms: &[&Atom]) -> Result<Option<Entry>> {
        let has = |part| atoms.iter().any(|atom| atom.part == part);
        let (old, new) = (file.old.entry, file.new.entry);
        if has(Part::Whole) || atoms.len() == file.hunks && !has(Part::Line) {
            return Ok(new);
        }
        let Some(mut entry) = old.or(new) else { return Ok(None) };
        if has(Part::Hunk) || has(Part::Line) {
            let (mut text, mut done) = (Vec::new(), 0);
            let mut append = |lines: &[u8]| {
                // The line that was last may have had no ending.
                if !lines.is_empty() && text.last().is_some_and(|&byte| byte != b'\n') {
                    text.push(b'\n');
                }
                text.extend_from_slice(lines);
            };
            for atom in atoms.iter().filter(|atom| matches!(atom.part, Part::Hunk | Part::Line)) {
                append(file.old.text(done..atom.lines.before.start));
                append(file.new.text(atom.lines.after.clone()));
                done = atom.lines.before.end;
            }
            append(file.old.text(done..file.old.all_lines().end));
            entry.blob = self.snapshots.put_blob(&text)?;
        }
        if has(Part::Mode)
            && let Some(new) = new
        {
            entry.mode = new.mode;
        }
        Ok(Some(entry))
    }
}

fn parts(old: &Side, new: &Side) -> Vec<(Part, LineChange)> {
    let none = || LineChange { before: 0..0, after: 0..0 };
    let mut parts = Vec::from_iter((old.path != new.path).then(|| (Part::Rename, none())));
    if parts.len() == 1 && old.entry == new.entry {
        return parts;
    }
    let by_lines = old.is_text() && new.is_text() && new.entry.is_some();
    if !by_lines || old.entry.is_none() && new.content.is_empty() {
        parts.push((Part::Whole, LineChange { before: old.all_lines(), after: new.all_lines() }));
        return parts;
    }
    if old.entry.zip(new.entry).is_some_and(|(old, new)| old.mode != new.mode) {
        parts.push((Part::Mode, none()));
    }
    parts.extend(line_changes(&old.content, &new.content).into_iter().map(|lines| (Part::Hunk, lines)));
    parts
}
