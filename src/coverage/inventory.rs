//! Lists the files that coverage is measured against: the text files of a snapshot, tracked or not,
//! except for excluded files and our own reports. A file that may hold code is never dropped
//! silently: it is counted, or listed as left out.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Recording;
use super::exclusions::{Exclusions, Patterns};
use super::file::FileCoverage;
use super::filter::Filter;
use super::generated::GeneratedFiles;
use super::own_reports::OwnReports;
use crate::model::{FileMode, LineSet, RelPath, count_lines};
use crate::snapshot::{Capture, SkipReason, WorkingCopy};

/// Endings of files that hold media or data. Any other file may be code, even if it looks binary:
/// UTF-16 does, and so does a script with one NUL byte in a comment.
const ASSET_ENDINGS: &str = "7z aac ai arrow avi avif avro bin bmp br bz2 dat db doc docx ds_store eot flac gif \
    glb gz h5 heic icns ico jpeg jpg m4a mkv mo mov mp3 mp4 npy npz odp ods odt ogg onnx opus otf parquet \
    pdf png ppt pptx psd pyc rar safetensors sqlite sqlite3 tar tgz tif tiff ttc ttf wav webm webp woff \
    woff2 xls xlsx xz zip zst";

#[derive(Default)]
pub(super) struct Inventory {
    /// Sorted by path, and without marks.
    pub files: Vec<FileCoverage>,
    /// Sorted by path.
    pub left_out: Vec<LeftOut>,
}

/// A file that may hold code, and is in no total.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: LeftOutReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeftOutReason {
    /// By `exclude`, `--exclude` or `include_lockfiles`.
    Excluded,
    TooLarge,
    /// Its content or its name cannot be read as text.
    Unreadable,
    /// Marked as generated in `.gitattributes`.
    Generated,
    /// By `--skip-tests`.
    Test,
}

impl LeftOutReason {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Excluded => "excluded",
            Self::TooLarge => "too large to capture",
            Self::Unreadable => "not readable as text",
            Self::Generated => "marked as generated in .gitattributes",
            Self::Test => "skipped as tests",
        }
    }
}

impl Inventory {
    pub fn of(record: Recording<'_>, state: &Capture, filter: &Filter) -> Result<Self> {
        let exclusions = Exclusions::new(record.worktree)?;
        let reports = OwnReports::load(record.store)?;
        let known_counts = WorkingCopy::new(record.snapshots, record.worktree).line_counts();
        let mut inventory = Self::default();
        let files = record.snapshots.files(state.tree)?;
        let generated = GeneratedFiles::among(record.snapshots, &files)?;
        for (path, entry) in files {
            if entry.mode == FileMode::Link || reports.is_report(record.snapshots, &path, entry.blob)? {
                continue;
            }
            let line_count = match known_counts.get(&entry.blob) {
                Some(known) => *known,
                None if record.snapshots.was_dropped(entry.blob)? => None,
                None => count_lines(&record.snapshots.blob(entry.blob)?),
            };
            match (line_count, exclusions.cover(&path)) {
                (Some(_), false) if !filter.include_generated && generated.contains(&path) => {
                    inventory.leave_out(&path, LeftOutReason::Generated);
                }
                (Some(count), false) => {
                    inventory.files.push(FileCoverage::new(path, entry.blob, count, LineSet::span(1, count)));
                }
                (Some(_), true) => inventory.leave_out(&path, LeftOutReason::Excluded),
                (None, false) if !is_asset(&path) => inventory.leave_out(&path, LeftOutReason::Unreadable),
                (None, _) => {}
            }
        }
        for (path, reason) in skipped_files(state) {
            if RelPath::new(path).is_none_or(|path| !reports.holds(&path) && !exclusions.cover(&path)) {
                inventory.leave_out(path, reason);
            }
        }
        Ok(inventory.sorted())
    }

    /// Applies the paths, line ranges and exclusions that were given for this one command.
    pub fn narrow(&mut self, filter: &Filter) -> Result<()> {
        let excluded = Patterns::new(&Vec::from_iter(filter.exclude.iter().map(String::as_str)))?;
        self.left_out.retain(|file| RelPath::new(&*file.path).is_none_or(|path| filter.admits_path(&path)));
        for mut file in std::mem::take(&mut self.files) {
            if !filter.admits_path(&file.path) {
                continue;
            }
            if excluded.matches(&file.path) {
                self.leave_out(&file.path, LeftOutReason::Excluded);
            } else if filter.skip_tests && crate::frameworks::is_test_file(&file.path) {
                self.leave_out(&file.path, LeftOutReason::Test);
            } else {
                if let Some(lines) = filter.lines_of(&file.path) {
                    file.counted = file.counted.within(&lines);
                }
                self.files.push(file);
            }
        }
        self.left_out.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    pub fn leave_out(&mut self, path: impl ToString, reason: LeftOutReason) {
        self.left_out.push(LeftOut { path: path.to_string(), reason });
    }

    pub fn sorted(mut self) -> Self {
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        self.left_out.sort_by(|a, b| a.path.cmp(&b.path));
        self
    }
}

/// The ordinary files that are on disk but not in the snapshot.
pub(super) fn skipped_files(state: &Capture) -> impl Iterator<Item = (&str, LeftOutReason)> {
    state.skipped.iter().filter_map(|(path, reason)| match reason {
        SkipReason::Special => None,
        SkipReason::TooLarge => Some((path.as_str(), LeftOutReason::TooLarge)),
        SkipReason::Unreadable | SkipReason::Name => Some((path.as_str(), LeftOutReason::Unreadable)),
    })
}

/// Whether a file that cannot be read as text is, by its name, media or data.
pub(super) fn is_asset(path: &RelPath) -> bool {
    let Some((_, ending)) = path.name().rsplit_once('.') else { return false };
    ASSET_ENDINGS.split(' ').any(|known| known.eq_ignore_ascii_case(ending))
}
