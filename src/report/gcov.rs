//! gcov's annotated source: a copy of each file, with a count beside every line.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::{Counts, replace};
use crate::coverage::{Coverage, FileCoverage};
use crate::model::text::digest;
use crate::model::{RelPath, split_lines, without_ending};
use crate::repo::Worktree;
use crate::secrets::{Filter, REDACTED};
use crate::snapshot::SnapshotStore;
use crate::sys::parallel;

pub fn write(
    worktree: &Worktree,
    folder: &Path,
    coverage: &Coverage,
    snapshots: &SnapshotStore,
    filter: &Filter,
    counts: Counts,
) -> Result<()> {
    let mut taken = FxHashSet::default();
    let named = coverage.files.iter().map(|file| Ok((file, unused_name(&file.path, &mut taken)?)));
    let written = parallel::map(&named.collect::<Result<Vec<_>>>()?, 64, |(file, name)| {
        let blob = snapshots.blob(file.blob)?;
        let hidden = format!("{REDACTED}\n");
        let text = filter
            .source(file.path.as_str(), &blob)
            .unwrap_or_else(|| hidden.repeat(file.line_count as usize).into());
        // A file without secrets keeps its bytes, whatever its encoding.
        let content = if text.contains(REDACTED) { text.as_bytes() } else { &blob };
        replace(worktree, &folder.join(name), |out| annotate(out, file, content, counts))
    });
    written.into_iter().collect()
}

fn unused_name(path: &RelPath, taken: &mut FxHashSet<String>) -> Result<String> {
    let plain = path.as_str().replace(|c: char| !c.is_alphanumeric() && !"._-/".contains(c), "_");
    if taken.insert(plain.clone()) {
        return Ok(plain + ".gcov");
    }
    Ok(format!("{plain}.{:.10}.gcov", digest(path.as_str().as_bytes())?))
}

fn annotate(out: &mut impl Write, file: &FileCoverage, content: &[u8], counts: Counts) -> Result<()> {
    writeln!(out, "        -:    0:Source:{}", file.path.as_str().replace(['\n', '\r'], "?"))?;
    for ((number, line), reads) in (1..).zip(split_lines(content)).zip(file.read_counts()) {
        match counts.of(reads) {
            0 if file.counted.contains(number) => out.write_all(b"    #####")?,
            0 => out.write_all(b"        -")?,
            count => write!(out, "{count:>9}")?,
        }
        write!(out, ":{number:>5}:")?;
        out.write_all(without_ending(line))?;
        out.write_all(b"\n")?;
    }
    Ok(())
}
