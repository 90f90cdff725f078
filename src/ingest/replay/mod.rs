//! Rebuilds file states from a transcript alone. Nothing in it is ever run.
//!
//! Edits are replayed forward from the commit that was checked out. Wherever the true content of a
//! file is known, from the transcript or from the files at the end, and replay disagrees, a change
//! was missed: `repair` finds the likeliest place for it.

mod edits;
mod history;
mod repair;
mod start;

use anyhow::Result;

use self::history::{History, Slot};
use super::Ingest;
use super::places::Places;
use super::transcript::Told;
use crate::agents::Transcript;
use crate::ledger::{Ledger, Rules};
use crate::model::{StateQuality, Timestamp, TreeId};
use crate::project::Repository;
use crate::store::{LastStep, States};

/// What is known of the files before the first call.
#[derive(Clone, Copy)]
pub(super) enum Opening<'a> {
    Unknown(&'a Transcript),
    After(LastStep),
}

/// What is known of the files at some time after the last call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Unknown,
    At(TreeId),
    /// The files on disk, whose times tell more.
    Present,
}

#[derive(Clone, Copy)]
pub(super) struct State {
    pub tree: Option<TreeId>,
    pub quality: StateQuality,
}

#[derive(Clone)]
pub(super) struct RebuiltCall {
    /// The files after a change from outside that came before the call.
    pub outside: Option<State>,
    pub after: State,
    pub states: Option<States>,
}

pub(super) struct Rebuilt {
    pub start: State,
    pub calls: Vec<RebuiltCall>,
}

struct Replay<'a> {
    ingest: &'a Ingest<'a>,
    ledger: &'a Ledger,
    places: &'a Places<'a>,
    rules: Rules<'a>,
    repository: Option<Repository>,
    calls: &'a [Told],
    began: Timestamp,
    /// The start is stored already, so a missed change cannot be put there.
    is_start_fixed: bool,
    history: History<'a>,
}

pub(super) fn start_time(transcript: &Transcript, calls: &[Told]) -> Timestamp {
    let times = [transcript.started].into_iter().chain(calls.first().map(|first| first.at));
    times.filter(|time| time.is_known()).min().unwrap_or_default()
}

pub(super) fn rebuild(
    ingest: &Ingest<'_>,
    places: &Places<'_>,
    calls: &[Told],
    opening: Opening<'_>,
    ending: Ending,
) -> Result<Rebuilt> {
    let Some(present) = ingest.present_tree() else {
        let unknown = State { tree: None, quality: StateQuality::Unknown };
        return Ok(Rebuilt {
            start: unknown,
            calls: vec![RebuiltCall { outside: None, after: unknown, states: None }; calls.len()],
        });
    };
    let end = match ending {
        Ending::Unknown => None,
        Ending::At(tree) => Some(tree),
        Ending::Present => Some(present),
    };
    let mut replay = Replay {
        ingest,
        ledger: ingest.ledger,
        places,
        rules: Rules::new(ingest.project),
        // A repository that cannot be opened leaves the files themselves to go by.
        repository: Repository::open(ingest.project).ok().flatten(),
        calls,
        began: match opening {
            Opening::Unknown(transcript) => start_time(transcript, calls),
            Opening::After(last) => last.at,
        },
        is_start_fixed: matches!(opening, Opening::After(_)),
        history: History::new(ingest.ledger, present),
    };
    let (start, best) = match opening {
        Opening::After(LastStep { tree: Some(tree), state, .. }) => {
            (tree, state.clamp(StateQuality::Inferred, StateQuality::Replayed))
        }
        Opening::After(_) => (replay.unwind(end.unwrap_or(present))?, StateQuality::Inferred),
        Opening::Unknown(transcript) => match replay.starting_commit(transcript)? {
            Some(tree) => (tree, StateQuality::Replayed),
            None => (replay.unwind(end.unwrap_or(present))?, StateQuality::Inferred),
        },
    };
    replay.history = History::new(ingest.ledger, start);
    for index in 0..calls.len() {
        replay.apply_call(index)?;
    }
    match end {
        Some(end) => replay.reconcile(end, ending == Ending::Present)?,
        None => replay.doubt_unchecked_writers(),
    }
    replay.finish(best)
}

impl Replay<'_> {
    fn end(&self) -> Slot {
        Slot::before_call(self.calls.len())
    }

    fn finish(&self, best: StateQuality) -> Result<Rebuilt> {
        let mut states = self
            .history
            .states(self.end())?
            .into_iter()
            .map(|(tree, quality)| State { tree: Some(tree), quality: quality.min(best) });
        let start = states.next().expect("there is a state for the start");
        let (mut previous, mut calls) = (start, Vec::new());
        while let (Some(before), Some(after)) = (states.next(), states.next()) {
            let outside = Some(before).filter(|before| before.tree != previous.tree);
            let states = before.tree.zip(after.tree).map(|(before, after)| States { before, after });
            calls.push(RebuiltCall { outside, after, states });
            previous = after;
        }
        Ok(Rebuilt { start, calls })
    }
}
