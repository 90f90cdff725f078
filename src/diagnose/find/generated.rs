//! Recognises guilty lines in a generated file, and finds the source change that they were made from.

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::context::SearchContext;
use super::finding::{Cause, Generated, SourceChange};
use crate::frameworks::pattern;
use crate::model::dependencies::LockFile;
use crate::model::diff::line_changes;
use crate::model::{RelPath, Step, TreeId, split_lines};
use crate::snapshot::SnapshotStore;

/// A generator's mark is among the first lines of a file.
const HEADER_LINES: usize = 10;
/// How many steps that changed files are searched for the source, from the culprit backwards.
const MOST_STEPS: usize = 50;
const MOST_SOURCES: usize = 3;

/// `None` unless some of the guilty lines are in a generated file. `after` is a state that has them.
pub(super) fn describe(
    context: &SearchContext<'_>,
    cause: &Cause,
    after: TreeId,
) -> Result<Option<Generated>> {
    let snapshots = context.snapshots;
    for hunk in &cause.hunks {
        let Some(header) = header_if_generated(snapshots, after, &hunk.path)? else { continue };
        let [removed, added] = [&hunk.removed, &hunk.added]
            .map(|lines| lines.iter().flat_map(|(_, text)| words(text.as_bytes())).collect::<FxHashSet<_>>());
        let guilty: FxHashSet<_> = removed.symmetric_difference(&added).cloned().collect();

        let timeline = context.past.store.timeline(&cause.step.worktree)?;
        let until = timeline.iter().position(|step| step.id == cause.step.id).map_or(0, |at| at + 1);
        let mut changing =
            timeline[..until].iter().rev().filter(|step| !step.files.is_empty()).take(MOST_STEPS);
        // A change from before the file was last generated was already in it.
        let steps =
            changing.next().into_iter().chain(changing.take_while(|step| !step.files.contains(&hunk.path)));
        let mut ranked = Vec::new();
        for step in steps {
            for (path, changed) in changed_sources(snapshots, step)? {
                let mut names = header.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
                let is_named =
                    path.name().contains('.') && names.any(|name| name.trim_end_matches('.') == path.name());
                let score = changed.intersection(&guilty).count() + 2 * usize::from(is_named);
                if score > 0 || step.id == cause.step.id {
                    ranked.push((score, SourceChange { path, step: step.clone() }));
                }
            }
        }
        let best = ranked.iter().map(|(score, _)| *score).max();
        let sources = ranked.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, source)| source);
        return Ok(Some(Generated {
            path: hunk.path.clone(),
            sources: sources.take(MOST_SOURCES).collect(),
        }));
    }
    Ok(None)
}

/// The first lines of a file, if they or its name mark it as generated.
fn header_if_generated(snapshots: &SnapshotStore, tree: TreeId, path: &RelPath) -> Result<Option<String>> {
    let Some(content) = snapshots.content(tree, path)? else { return Ok(None) };
    let header =
        Vec::from_iter(split_lines(&content).take(HEADER_LINES)).concat().to_str_lossy().into_owned();
    let mark = pattern!(
        r"@generated|(?i-u:\bdo not (?:edit|modify)\b|\bauto(?:matically)?[- ]?generated\b)|(?m:^[^A-Za-z\n]*(?i-u:(?:code |this file (?:is|was) )?generated (?:by|from|with|file|code)\b))"
    );
    let name = pattern!(
        r"(?:^|/)(?:__)?generated(?:__)?/|(?:_pb2(?:_grpc)?|[._]pb|[._]generated|[._]gen|\.g|\.min)\.\w+$"
    );
    let is_generated =
        LockFile::of(path).is_none() && (mark.is_match(&header) || name.is_match(path.as_str()));
    Ok(is_generated.then_some(header))
}

/// The hand-written files that a step changed, each with the words that came or went.
fn changed_sources(snapshots: &SnapshotStore, step: &Step) -> Result<Vec<(RelPath, FxHashSet<String>)>> {
    let (Some(before), Some(after)) = (step.before, step.tree) else { return Ok(Vec::new()) };
    let mut sources = Vec::new();
    for file in snapshots.diff(before, after)? {
        if header_if_generated(snapshots, after, &file.path)?.is_some() {
            continue;
        }
        let (old, new) = (snapshots.content_or_empty(file.before)?, snapshots.content_or_empty(file.after)?);
        let changes = line_changes(&old, &new);
        let [old, new] = [&old, &new].map(|text| Vec::from_iter(split_lines(text)));
        let removed: FxHashSet<_> = changes
            .iter()
            .flat_map(|hunk| hunk.before.clone())
            .flat_map(|at| words(old[at as usize]))
            .collect();
        let added: FxHashSet<_> = changes
            .iter()
            .flat_map(|hunk| hunk.after.clone())
            .flat_map(|at| words(new[at as usize]))
            .collect();
        sources.push((file.path, removed.symmetric_difference(&added).cloned().collect()));
    }
    Ok(sources)
}

/// Without case or underscores, since generators change the style of names.
fn words(line: &[u8]) -> Vec<String> {
    let line = line.to_str_lossy().to_lowercase().replace('_', "");
    line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}
