//! Names the author of a guilty change.
//!
//! The bisection only shows where the change arrived on this timeline. `history` is then asked who
//! wrote those lines, which may be a step of another session or worktree, or a commit.

use anyhow::{Context, Result};
use gix::ObjectId;

use super::arrival;
use super::authors::{origin, origins_at};
use super::context::SearchContext;
use super::culprit::Break;
use super::finding::Undo;
use crate::diagnose::reduce::{KeptHunk, all_hunks};
use crate::history::{Origin, OriginKind};
use crate::model::{self, Step, Timestamp};

/// Of a change that was not reduced, only so many hunks are traced.
const MOST_HUNKS: usize = 200;

pub(super) struct Blame {
    /// The step that wrote the lines or, if none did, the one that brought them in.
    pub step: Step,
    pub origin: Origin,
    /// The step that carried the lines into this timeline without writing them.
    pub arrived_by: Option<Step>,
    /// Every step that wrote some of the lines, where there was a choice.
    pub written_by: Vec<Step>,
    /// One edit spelled out all the lines, so its authorship does not rest on any state.
    pub is_exact_edit: bool,
}

impl Blame {
    /// All that the author changed along with the guilty lines.
    pub fn whole_change(&self, context: &SearchContext<'_>) -> Result<Option<Undo>> {
        if let (Some(commit), Some(commits)) = (&self.origin.commit, &context.past.commits) {
            return commits.change(commit.id.parse()?);
        }
        Ok(self.step.before.zip(self.step.tree).map(|(without, with)| Undo { without, with }))
    }
}

/// An origin, and the step at which its lines showed on the timeline.
struct Lead<'a> {
    origin: Origin,
    seen_at: &'a Step,
    hunk: &'a KeptHunk,
}

impl Lead<'_> {
    fn written_at(&self) -> Timestamp {
        let Origin { step, commit, .. } = &self.origin;
        commit
            .as_ref()
            .map(|commit| commit.at)
            .or(step.as_ref().map(|step| step.at))
            .unwrap_or(self.seen_at.at)
    }
}

pub(super) fn blame(context: &SearchContext<'_>, found: &Break<'_>) -> Result<Blame> {
    let Break { line, boundary, change, .. } = found;
    let span = &line.steps[found.steps()];
    let is_reduced = !change.hunks.is_empty();
    let hunks = if is_reduced {
        change.hunks.clone()
    } else {
        all_hunks(context.snapshots, change.before, change.after)?
    };
    let mut leads = Vec::new();
    for hunk in hunks.iter().take(MOST_HUNKS) {
        let writers = if line.states[boundary.bad].commit.is_some() {
            Vec::new()
        } else {
            arrival::writers(context.snapshots, span, hunk)?
        };
        if writers.is_empty() && line.states[boundary.good].commit.is_some() {
            leads.push(Lead { origin: before_the_record(context, found, hunk)?, seen_at: &span[0], hunk });
        }
        for (at, lines) in writers {
            let origins = origins_at(context, span, &span[at], &lines)?;
            leads.extend(origins.into_iter().map(|origin| Lead { origin, seen_at: &span[at], hunk }));
        }
    }

    // The change that was made last is the one that completed the break.
    leads.sort_by_key(Lead::written_at);
    leads.dedup_by(|a, b| a.origin == b.origin);
    let bad = line.step(boundary.bad);
    let is_own = |lead: &Lead<'_>| lead.origin.step.as_ref().is_some_and(|step| step.id == bad.id);
    let lead = match leads.last() {
        Some(lead) if is_reduced || leads.len() == 1 || span.len() == 1 && is_own(lead) => lead,
        _ => {
            tracing::debug!(step = bad.number, "the guilty lines do not single out an author");
            let candidates = span.iter().filter(|step| !step.files.is_empty()).cloned().collect();
            let origin = Origin { candidates, exact: false, ..origin(OriginKind::Unknown) };
            return Ok(Blame {
                step: bad.clone(),
                origin,
                arrived_by: None,
                written_by: Vec::new(),
                is_exact_edit: false,
            });
        }
    };
    let mut seen_at =
        found.arrival.as_ref().map_or(lead.seen_at, |arrival| arrival.line.step(arrival.boundary.bad));
    if lead.origin.kind == OriginKind::Commit {
        seen_at = first_arrival(context, lead, seen_at)?;
    }
    let step = lead.origin.step.as_ref().unwrap_or(seen_at).clone();
    let is_carried = lead.origin.kind == OriginKind::Commit || step.id != seen_at.id;
    let causes = context.past.store.changes_of(step.id)?;
    let is_edit = !causes.is_empty() && causes.iter().all(|change| change.cause == model::Cause::Edit);
    let authors = leads.iter().filter_map(|lead| lead.origin.step.clone());
    tracing::debug!(kind = ?lead.origin.kind, step = step.number, is_carried, is_edit, "the culprit's origin");
    Ok(Blame {
        arrived_by: (is_carried && seen_at.before.is_some()).then(|| seen_at.clone()),
        written_by: if leads.len() > 1 || boundary.bad - boundary.good > 1 {
            authors.collect()
        } else {
            Vec::new()
        },
        is_exact_edit: is_edit && leads.len() == 1 && lead.origin.kind == OriginKind::Step,
        origin: lead.origin.clone(),
        step,
    })
}

/// A commit's lines can arrive again and again, as with each return from another branch. This is the
/// step that first brought them.
fn first_arrival<'a>(context: &'a SearchContext<'_>, lead: &Lead<'_>, seen_at: &'a Step) -> Result<&'a Step> {
    // A rebase gives the same commit another id.
    let identity = |origin: &Origin| origin.commit.as_ref().map(|commit| (commit.at, commit.subject.clone()));
    let earlier = context.past.steps.iter().take_while(|step| step.id != seen_at.id);
    for step in earlier.filter(|step| step.files.contains(&lead.hunk.path)) {
        for (_, lines) in arrival::writers(context.snapshots, std::slice::from_ref(step), lead.hunk)? {
            let found = context.past.history.change(step.id, &lines.path, &lines.removed, &lines.added)?;
            if found.iter().any(|found| identity(&found.origin) == identity(&lead.origin)) {
                return Ok(step);
            }
        }
    }
    Ok(seen_at)
}

/// The origin of a hunk that the worktree already had when its record began.
fn before_the_record(context: &SearchContext<'_>, found: &Break<'_>, hunk: &KeptHunk) -> Result<Origin> {
    let Break { line, boundary, change, .. } = found;
    let (snapshots, history, start) = (context.snapshots, &context.past.history, &line.steps[0]);
    let start_tree = start.tree.unwrap_or(change.after);
    let lines = arrival::lines_in(snapshots, hunk, [change.before, start_tree])?;
    let is_only_rearranged = hunk.added.iter().all(|(_, added)| {
        hunk.removed
            .iter()
            .any(|(_, removed)| arrival::unspaced(added.as_bytes()) == arrival::unspaced(removed.as_bytes()))
    });
    let written = if !is_only_rearranged {
        history.lines(&hunk.path, start_tree, &lines.added, Some(start.id))?.pop()
    } else if lines.removed.is_empty() {
        None
    } else {
        let [old, new] = [change.before, start_tree]
            .map(|tree| snapshots.content_or_empty(snapshots.entry(tree, &hunk.path)?));
        Some(history.removal(&hunk.path, &old?, &new?, &lines.removed)?)
    };
    let written = written.map(|found| found.origin);

    let commits = context.past.commits.as_ref().context("a commit was tested without a repository")?;
    let is_merge = |commit: ObjectId| commits.parents(commit).len() > 1;
    let is_single = boundary.bad - boundary.good == 1;
    Ok(match (written, line.states[boundary.bad].commit) {
        (Some(written), _) if written.kind == OriginKind::Step => written,
        // The runs name the commit, unless it only merged others or some could not be tested.
        (Some(written), Some(commit))
            if written.kind == OriginKind::Commit && (is_merge(commit) || !is_single) =>
        {
            written
        }
        (_, Some(commit)) => {
            Origin { commit: Some(history.commit(commit)?), exact: is_single, ..origin(OriginKind::Commit) }
        }
        (Some(written), None) if written.kind == OriginKind::Commit && !is_single => written,
        (_, None) => origin(OriginKind::Outside),
    })
}
