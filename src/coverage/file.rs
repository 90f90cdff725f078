//! The coverage of one file, numbered as the file is in the state that is reported on.

use super::Span;
use crate::model::{AccessKind, BlobId, LineRange, LineSet, RelPath};

#[derive(Clone, Debug)]
pub struct FileCoverage {
    pub path: RelPath,
    pub blob: BlobId,
    pub line_count: u32,
    /// False for changed code that cannot be read as text. It counts in a diff, as unread.
    pub is_text: bool,
    /// All of its lines, unless only those of a diff are asked for.
    pub counted: LineSet,
    /// The log indexes of all its events, including those whose lines have changed since.
    pub events: Vec<usize>,
    /// Oldest first, and within `counted`.
    pub marks: Vec<Mark>,
    /// The same for the other lines, which a page shows although they count for nothing.
    pub uncounted_marks: Vec<Mark>,
}

/// The lines of an event's span that still exist.
#[derive(Clone, Debug)]
pub struct Mark {
    /// The event's index in the log.
    pub event: usize,
    pub span: Span,
}

/// Adjacent lines that have the same marks, oldest first.
pub struct Stretch<'a> {
    pub lines: LineRange,
    pub marks: Vec<&'a Mark>,
}

impl Stretch<'_> {
    pub fn count(&self, kind: AccessKind) -> usize {
        self.marks.iter().filter(|mark| mark.span.kind == kind).count()
    }
}

impl FileCoverage {
    pub(super) fn new(path: RelPath, blob: BlobId, line_count: u32, counted: LineSet) -> Self {
        Self {
            path,
            blob,
            line_count,
            is_text: true,
            counted,
            events: Vec::new(),
            marks: Vec::new(),
            uncounted_marks: Vec::new(),
        }
    }

    /// The lines that have a mark of one of `kinds`.
    pub fn lines(&self, kinds: &[AccessKind]) -> LineSet {
        let mut lines = LineSet::default();
        for mark in self.marks.iter().filter(|mark| kinds.contains(&mark.span.kind)) {
            lines.add_all(&mark.span.lines);
        }
        lines
    }

    pub fn unread(&self) -> LineSet {
        self.counted.without(&self.lines(&[AccessKind::Read]))
    }

    /// How often each line was read, from line 1 on.
    pub fn read_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.line_count as usize];
        for mark in self.marks.iter().filter(|mark| mark.span.kind == AccessKind::Read) {
            for range in mark.span.lines.ranges() {
                counts[range.start as usize - 1..range.end as usize].iter_mut().for_each(|count| *count += 1);
            }
        }
        counts
    }

    /// The lines that have a mark, in order.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch<'_>> {
        // A mark's ranges never touch, so each of its edges turns it on or off.
        let mut edges = Vec::new();
        for (index, mark) in self.marks.iter().enumerate() {
            edges.extend(
                mark.span
                    .lines
                    .ranges()
                    .iter()
                    .flat_map(|range| [(range.start, index), (range.end + 1, index)]),
            );
        }
        edges.sort_unstable();
        let mut active = std::collections::BTreeSet::new();
        (1..edges.len()).filter_map(move |next| {
            let ((start, mark), (past, _)) = (edges[next - 1], edges[next]);
            if !active.remove(&mark) {
                active.insert(mark);
            }
            (start < past && !active.is_empty()).then(|| Stretch {
                lines: LineRange { start, end: past - 1 },
                marks: active.iter().map(|&index| &self.marks[index]).collect(),
            })
        })
    }
}
