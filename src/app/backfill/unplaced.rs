//! Picks this project's sessions among those that ran in folders that are not on this machine.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::agents::{self, Transcript};
use crate::ingest::Ingest;
use crate::model::text::digest;

/// The fact that lists the lost folders found to be of other projects, so that they are read only once.
const OTHER_PROJECTS: &str = "folders-of-other-projects";
/// Nobody has said that a session in a lost folder is ours, so it must have read more of our files.
const MIN_FILES_IF_LOST: usize = 3;

/// For transcripts that the user gave, such as a colleague's.
pub(super) fn of_this_project(ingest: &Ingest<'_>, transcripts: Vec<Transcript>) -> Vec<Transcript> {
    let groups = by_folder(transcripts);
    let recognised = ingest.recognise(&groups, 1);
    groups
        .into_iter()
        .zip(recognised)
        .filter(|(_, found)| found.is_some())
        .flat_map(|(group, _)| group)
        .collect()
}

/// For the user's own transcripts. The repository remembers the worktrees that are found.
pub(super) fn of_removed_worktrees(
    ingest: &Ingest<'_>,
    transcripts: Vec<Transcript>,
) -> Result<Vec<Transcript>> {
    if transcripts.is_empty() {
        return Ok(transcripts);
    }
    let known: BTreeSet<String> = ingest.store.fact(OTHER_PROJECTS)?.unwrap_or_default();
    let (mut others, mut groups) = (BTreeSet::new(), Vec::new());
    for group in by_folder(transcripts) {
        let stamp = stamp_of(&group)?;
        if known.contains(&stamp) {
            others.insert(stamp);
        } else {
            groups.push(group);
        }
    }
    let (repository, mut ours) = (&ingest.worktree.repository, Vec::new());
    for (found, group) in ingest.recognise(&groups, MIN_FILES_IF_LOST).into_iter().zip(groups) {
        let Some(found) = found else {
            others.insert(stamp_of(&group)?);
            continue;
        };
        if !found.is_renamed {
            repository.remember(&repository.worktree_at(found.root.as_ref()))?;
        }
        ours.extend(group);
    }
    ingest.store.set_fact(OTHER_PROJECTS, &others)?;
    Ok(ours)
}

/// Sessions of one folder are of one project. That does not hold for a container's `/workspace`.
fn by_folder(transcripts: Vec<Transcript>) -> Vec<Vec<Transcript>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for transcript in transcripts {
        let key = transcript
            .cwd
            .clone()
            .filter(|cwd| cwd.matches(['/', '\\']).count() > 2)
            .ok_or_else(|| transcript.session.clone());
        groups.entry(key).or_default().push(transcript);
    }
    groups.into_values().collect()
}

/// Changes whenever one of the transcripts does.
fn stamp_of(group: &[Transcript]) -> Result<String> {
    let stamps: Vec<_> =
        group.iter().map(|transcript| (&transcript.session, agents::stamp(&transcript.path))).collect();
    digest(&serde_json::to_vec(&stamps)?)
}
