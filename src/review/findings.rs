//! Puts a review together from a branch's origins, its sessions' reads and test runs, and its diff.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use super::result::{Finding, FindingKind, ModelTokens, Review, ReviewHunk, ReviewSession};
use super::weakened::{Kept, TestFile, Weakening, weakenings};
use crate::coverage::{BlindEdit, DiffBase, EventLog, Filter, Recording, blind_edits};
use crate::frameworks::is_test_file;
use crate::history::{Branch, BranchHunk, History};
use crate::model::{RelPath, SCHEMA_VERSION, Step, TestStatus, TreeId};
use crate::store::TestRunRow;

/// Reviews the difference between `base` and `present`.
pub fn review(record: Recording<'_>, log: &EventLog, base: DiffBase, present: TreeId) -> Result<Review> {
    let history = History::new(record.worktree, record.store, record.snapshots)?;
    let branch = Branch::between(&history, record.snapshots, base.tree, present)?;
    let blind = blind_edits(record, &history, log, &Filter::default(), Some(&branch))?;
    let mut findings = weakened_tests(record, &branch, present)?;
    let mut hunks = Vec::new();
    for BranchHunk { path, lines, is_removal, origin, arrived_by } in branch.hunks {
        let provenance = history.provenance(origin, arrived_by)?;
        hunks.push(ReviewHunk { path, start: lines.start, end: lines.end, removed: is_removal, provenance });
    }
    findings.extend(blind.into_iter().filter(|edit| edit.certain).map(|edit| blind_edit(edit, &hunks)));
    if let Some(began) = authored(&hunks).map(|(_, step)| step.at).min() {
        let runs = record.store.test_runs_since(began)?;
        findings.extend(untested(record, &hunks, &runs));
        findings.extend(left_red(record, &hunks, &runs, present)?);
    }
    findings.sort_by(|a, b| (a.kind, &a.path, a.line).cmp(&(b.kind, &b.path, b.line)));
    let sessions = sessions(record, &hunks)?;
    Ok(Review { schema_version: SCHEMA_VERSION, base: base.commit.to_string(), hunks, sessions, findings })
}

/// The hunks that a step wrote.
fn authored(hunks: &[ReviewHunk]) -> impl Iterator<Item = (&ReviewHunk, &Step)> {
    hunks.iter().filter_map(|hunk| Some((hunk, hunk.provenance.author()?)))
}

fn sessions(record: Recording<'_>, hunks: &[ReviewHunk]) -> Result<Vec<ReviewSession>> {
    let mut lines = BTreeMap::new();
    authored(hunks).for_each(|(hunk, step)| *lines.entry(&step.session).or_insert(0) += hunk.line_count());
    let mut sessions = Vec::new();
    for (id, lines) in lines {
        let tokens = record.store.tokens_by_model(id)?.into_iter();
        let tokens = tokens.map(|(model, tokens)| ModelTokens { model, tokens }).collect();
        sessions.push(ReviewSession { id: id.clone(), agent: record.store.agent_of(id)?, lines, tokens });
    }
    sessions.sort_by_key(|session| Reverse(session.lines));
    Ok(sessions)
}

fn blind_edit(BlindEdit { step, path, lines, deleted, .. }: BlindEdit, hunks: &[ReviewHunk]) -> Finding {
    // The step may have changed the file in several places, and seen some of them.
    let first_blind = lines.lines().next().unwrap_or(1);
    let written = authored(hunks)
        .filter(|(hunk, author)| author.id == step.id && hunk.path == path && !hunk.removed)
        .min_by_key(|(hunk, _)| hunk.start.abs_diff(first_blind));
    let (count, verb) = (lines.count(), if deleted { "deleted the file with" } else { "changed" });
    let noun = if count == 1 { "line" } else { "lines" };
    let message = format!("step {} {verb} {count} {noun} that its session had not been shown", step.number);
    let line = written.map(|(hunk, _)| hunk.start);
    Finding { kind: FindingKind::BlindEdit, path: Some(path), line, message, step: Some(step) }
}

/// Tests say nothing about prose, or about the settings of git and CI.
fn is_tested_by_tests(path: &RelPath) -> bool {
    let extension = path.name().rsplit_once('.').map(|(_, extension)| extension);
    let is_prose = extension.map_or_else(
        || !path.name().contains(char::is_lowercase),
        |extension| ["md", "mdx", "rst", "txt", "adoc", "svg"].contains(&extension),
    );
    !is_prose && !path.as_str().starts_with('.')
}

/// One finding for each file whose last edit no test run followed. One that a failed run followed is `left_red`'s.
fn untested(record: Recording<'_>, hunks: &[ReviewHunk], runs: &[TestRunRow]) -> Vec<Finding> {
    let of_file = |hunks: &[ReviewHunk]| {
        let (hunk, step) =
            authored(hunks).max_by_key(|(hunk, step)| (step.at, !hunk.removed, Reverse(hunk.start)))?;
        // An export does not say which of its sessions shared a worktree.
        let has_the_lines = |run: &&TestRunRow| {
            [&step.worktree, &record.worktree.id].contains(&&run.worktree)
                || step.worktree.is_exported() && run.worktree.is_exported()
        };
        if !is_tested_by_tests(&hunk.path) || runs.iter().filter(has_the_lines).any(|run| run.at >= step.at) {
            return None;
        }
        Some(Finding {
            kind: FindingKind::Untested,
            path: Some(hunk.path.clone()),
            line: (!hunk.removed).then_some(hunk.start),
            message: format!("no recorded test run came after step {} changed it", step.number),
            step: Some(step.clone()),
        })
    };
    hunks.chunk_by(|a, b| a.path == b.path).filter_map(of_file).collect()
}

/// The last run on the branch's code as it is today, if tests failed in it.
fn left_red(
    record: Recording<'_>,
    hunks: &[ReviewHunk],
    runs: &[TestRunRow],
    present: TreeId,
) -> Result<Option<Finding>> {
    let mut files: Vec<_> =
        hunks.iter().map(|hunk| &hunk.path).filter(|path| is_tested_by_tests(path)).collect();
    files.dedup();
    if files.is_empty() {
        return Ok(None);
    }
    // An exported state has today's version of each file that its session did not touch, so its tree
    // cannot show that the run was on this code.
    let is_on_the_branch = |run: &&TestRunRow| {
        !run.worktree.is_exported()
            || authored(hunks).all(|(_, step)| step.at <= run.at)
                && authored(hunks).any(|(_, step)| step.session == run.session)
    };
    'runs: for TestRunRow { step, tree, run, .. } in runs.iter().rev().filter(is_on_the_branch) {
        let Some(tree) = *tree else { continue };
        for path in &files {
            if record.snapshots.entry(tree, path)? != record.snapshots.entry(present, path)? {
                continue 'runs;
            }
        }
        // A command that could not start, as in an agent's sandbox, says nothing about the tests.
        let failed = run.failed.max(run.failing.len() as u32);
        if run.status != TestStatus::Failed || failed == 0 {
            break;
        }
        let example = run.failing.first().map_or(String::new(), |test| format!(", such as {test}"));
        let message = format!("{failed} failed in the last run of `{}`{example}", run.command);
        let step = record.store.step_by_id(*step)?;
        return Ok(Some(Finding { kind: FindingKind::TestsRed, path: None, line: None, message, step }));
    }
    Ok(None)
}

fn weakened_tests(record: Recording<'_>, branch: &Branch, present: TreeId) -> Result<Vec<Finding>> {
    // Rust keeps its unit tests beside the code.
    let files =
        branch.files.iter().filter(|file| is_test_file(&file.old_path) || file.path.name().ends_with(".rs"));
    let mut texts = Vec::new();
    for file in files {
        let [old, new] = [(branch.base, &file.old_path), (present, &file.path)]
            .map(|(tree, path)| record.snapshots.content_or_empty(record.snapshots.entry(tree, path)?));
        texts.push((&file.path, [old?, new?]));
    }
    let parsed: Vec<_> = texts
        .iter()
        .map(|(path, sides)| (*path, sides.each_ref().map(|text| TestFile::parse(text))))
        .collect();
    let kept = Kept::of(&parsed.iter().map(|(_, sides)| sides.each_ref()).collect::<Vec<_>>());
    let mut findings = Vec::new();
    for (path, [old, new]) in &parsed {
        findings.extend(weakenings(old, new, &kept).into_iter().map(|Weakening { line, message }| Finding {
            kind: FindingKind::TestWeakened,
            path: Some((*path).clone()),
            line: Some(line),
            message,
            step: None,
        }));
    }
    Ok(findings)
}
