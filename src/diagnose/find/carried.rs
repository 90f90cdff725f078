//! Follows a change that a merge or a checkout carried in back to the history where it was made.
//!
//! Such a step brings many changes at once. If one of them moved the guilty code, reducing the step
//! cannot part the bug from the move. Searching the steps or commits that made them can.

use std::collections::BTreeSet;

use anyhow::Result;
use gix::ObjectId;

use super::arrival;
use super::authors::origins_at;
use super::change::Change;
use super::context::SearchContext;
use super::timeline::Timeline;
use crate::diagnose::reduce::{KeptHunk, all_hunks};
use crate::history::Origin;
use crate::model::Step;

const MOST_HUNKS: usize = 200;
const MOST_COMMITS: usize = 64;

/// The histories that the changes at `step` came from, the likeliest first. Each ends
/// where the last of those changes was made. There is none if the step made them itself.
pub(super) fn source_timelines<'a>(
    context: &SearchContext<'_>,
    step: &Step,
    change: &Change,
) -> Result<Vec<Timeline<'a>>> {
    let is_guilty = |hunk: &KeptHunk| change.hunks.iter().any(|guilty| guilty.path == hunk.path);
    let hunks = all_hunks(context.snapshots, change.before, change.after)?;
    let (guilty, others): (Vec<_>, Vec<_>) = hunks.into_iter().partition(is_guilty);
    let mut origins = origins_of(context, step, &guilty)?;
    origins.retain(|origin| origin.step.as_ref().is_none_or(|author| author.id != step.id));
    let worktrees = BTreeSet::from_iter(
        origins.iter().flat_map(|origin| &origin.step).map(|author| author.worktree.clone()),
    );
    if origins.is_empty() {
        return Ok(Vec::new());
    }
    // The code may have gone on to another file, and been broken there.
    origins.extend(origins_of(context, step, &others)?);

    let authors: Vec<&Step> =
        origins.iter().flat_map(|origin| &origin.step).filter(|author| author.id != step.id).collect();
    let mut timelines = Vec::new();
    for worktree in &worktrees {
        let steps = context.past.store.timeline(worktree)?;
        let is_author = |step: &Step| authors.iter().any(|author| author.id == step.id);
        let (Some(first), Some(last)) = (steps.iter().position(is_author), steps.iter().rposition(is_author))
        else {
            continue;
        };
        // A deletion leaves no line that leads to its author, so the search may have to begin earlier.
        for start in BTreeSet::from([0, first.saturating_sub(1)]).into_iter().rev() {
            timelines.push(Timeline::new(steps[start..=last].to_vec()));
        }
    }

    let ids = origins.iter().flat_map(|origin| &origin.commit).map(|commit| commit.id.parse());
    let ids: BTreeSet<ObjectId> = ids.collect::<Result<_, _>>()?;
    if let Some(commits) = &context.past.commits {
        let chains = ids.iter().map(|&id| Vec::from_iter(commits.first_parents(id).take(MOST_COMMITS)));
        let chain = chains
            .max_by_key(|chain| chain.iter().filter(|id| ids.contains(*id)).count())
            .unwrap_or_default();
        let oldest = chain.iter().rposition(|id| ids.contains(id)).unwrap_or(0);
        for length in BTreeSet::from([chain.len().min(oldest + 2), chain.len()]) {
            if length > 1 {
                timelines.push(Timeline::of_commits(commits.states(&chain[..length])?, step));
            }
        }
    }
    Ok(timelines)
}

fn origins_of(context: &SearchContext<'_>, step: &Step, hunks: &[KeptHunk]) -> Result<Vec<Origin>> {
    let mut origins = Vec::new();
    for hunk in hunks.iter().take(MOST_HUNKS) {
        for (_, lines) in arrival::writers(context.snapshots, std::slice::from_ref(step), hunk)? {
            origins.extend(origins_at(context, std::slice::from_ref(step), step, &lines)?);
        }
    }
    Ok(origins)
}
