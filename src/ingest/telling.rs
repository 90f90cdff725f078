//! What can be worked out from a transcript without the store, and so for many sessions at once.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::accesses::{Findings, command_of};
use super::places::Places;
use super::replay::{self, Ending, Opening, Rebuilt, Scene};
use crate::agents::Transcript;
use crate::hook::Writes;
use crate::model::{Activity, Call, Event, Timestamp, hinted, path};
use crate::store::PromptKey;
use crate::sys::parallel;

/// One call of the transcript.
pub(super) struct Told {
    pub call: Call,
    pub at: Timestamp,
    pub writes: Writes,
    pub command: String,
    pub thread: Option<String>,
    /// The user has spoken since the call before.
    pub begins_turn: bool,
    /// These two are set once the prompts are stored.
    pub prompt: Option<PromptKey>,
    pub task: Option<PromptKey>,
}

pub(super) struct Telling {
    pub calls: Vec<Told>,
    /// Prompts and usage, each with the number of calls before it.
    pub asides: Vec<(usize, Activity)>,
}

impl Telling {
    pub fn of(activity: Vec<Activity>, transcript: &Transcript, places: &Places<'_>) -> Self {
        let (mut calls, mut asides) = (Vec::new(), Vec::new());
        let (mut seen, mut has_spoken) = (FxHashSet::default(), false);
        for Activity { at, thread, event } in activity {
            let Event::Call(mut call) = event else {
                has_spoken |= thread.is_none() && matches!(event, Event::Prompt(_));
                asides.push((calls.len(), Activity { at, thread, event }));
                continue;
            };
            if !seen.insert((call.id.clone(), at)) {
                continue;
            }
            if !path::is_absolute(&call.cwd) {
                call.cwd = path::join(transcript.cwd.as_ref().unwrap_or(&places.root), &call.cwd);
            }
            let (writes, command, begins_turn) =
                (Writes::default(), String::new(), std::mem::take(&mut has_spoken));
            calls.push(Told { call, at, writes, command, thread, begins_turn, prompt: None, task: None });
        }
        let described =
            parallel::map(&calls, 128, |told| (Writes::of(&told.call), command_of(&told.call, places)));
        for (told, described) in calls.iter_mut().zip(described) {
            (told.writes, told.command) = described;
        }
        Self { calls, asides }
    }
}

/// The states around some calls, and what each call showed of them.
pub(super) struct Replayed {
    pub rebuilt: Rebuilt,
    pub findings: Vec<Findings>,
}

impl Replayed {
    pub fn of(
        scene: Scene<'_>,
        places: &Places<'_>,
        calls: &[Told],
        opening: Opening<'_>,
        ending: Ending,
    ) -> Result<Self> {
        let rebuilt = replay::rebuild(scene, places, calls, opening, ending)?;
        let pairs: Vec<_> = calls.iter().zip(&rebuilt.calls).collect();
        let findings = parallel::map(&pairs, 64, |(told, rebuilt)| {
            Findings::of(&told.call, rebuilt.states, scene.snapshots, places)
        });
        Ok(Self { findings: findings.into_iter().collect::<Result<_>>()?, rebuilt })
    }
}

/// A whole session of which the store has nothing yet.
pub(super) struct NewSession<'a> {
    pub places: Places<'a>,
    pub telling: Telling,
    pub replayed: Replayed,
}

impl<'a> NewSession<'a> {
    pub fn of(scene: Scene<'a>, transcript: &Transcript, activity: Vec<Activity>) -> Result<Self> {
        let places = places_of(scene, transcript, &activity)?;
        let telling = Telling::of(activity, transcript, &places);
        let replayed =
            Replayed::of(scene, &places, &telling.calls, Opening::Unknown(transcript), Ending::Present)?;
        Ok(Self { places, telling, replayed })
    }
}

/// Where the project lay for a session that no hook has told of.
pub(super) fn places_of<'a>(
    scene: Scene<'a>,
    transcript: &Transcript,
    activity: &[Activity],
) -> Result<Places<'a>> {
    let Scene { worktree, snapshots, .. } = scene;
    let calls = || {
        activity.iter().filter_map(|activity| match &activity.event {
            Event::Call(call) => Some(call),
            _ => None,
        })
    };
    let first_named = || calls().map(|call| &*call.cwd).find(|cwd| path::is_absolute(cwd));
    let cwd = transcript.cwd.as_deref().or_else(first_named).unwrap_or_default();
    let fit = |tree| Places::fit(worktree, snapshots, tree, cwd, calls());
    let present = scene.present.map(|present| present.tree);
    // The project may have been rearranged since.
    let then =
        || replay::commit_at(worktree, snapshots, transcript.commit.as_deref(), transcript.started, present?);
    fit(present)?.map_or_else(|| fit(then()), |places| Ok(Some(places)))?.ok_or_else(|| {
        let cwd = if cwd.is_empty() { "another folder" } else { cwd };
        let (session, root) = (&transcript.session, worktree.root.display());
        hinted(
            format!("session {session} ran in {cwd}, and the files that it names are not those of {root}"),
            "run this in that session's project",
        )
    })
}
