//! Decides whose change it is, when a capture finds that a file has changed. No I/O.
//!
//! A call that names the file has the best claim. Next comes a call that was running when the file was
//! written, and that can write files that it does not name. A call that can do neither never has one.

use crate::model::{Cause, RelPath, Timestamp};
use crate::store::{Freedom, Job, JobKind, OpenCall};

/// A call that was refused never ends, so one whose end is not in sight is believed to be running for
/// only this long.
const CLAIM_SECONDS: i64 = 60;
/// For this long, changes that nothing else explains wait for a script whose end is not in sight.
const HOLD_SECONDS: i64 = 600;

/// A call that has begun.
pub(super) struct Running {
    pub call: OpenCall,
    /// Its end is among the records being imported, so it was not refused.
    pub will_end: bool,
}

/// The call that has just ended.
pub(super) struct Ended<'a> {
    pub call: &'a OpenCall,
    /// The files whose change it spelled out.
    pub spelled_out: &'a [RelPath],
}

/// Everyone who can have made a change that a capture at `now` found.
pub(super) struct Claimants<'a> {
    pub now: Timestamp,
    pub ended: Option<Ended<'a>>,
    pub running: &'a [&'a Running],
    pub jobs: &'a [Job],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner {
    Ended(Cause),
    /// A running call names the file.
    Named,
    /// The change is held for the running call at this index.
    Held(usize, Cause),
    Job(usize, Cause),
    Outside(Cause),
}

impl Claimants<'_> {
    /// `time` is when the file was written, if that is known.
    pub fn owner(&self, path: &RelPath, time: Option<Timestamp>) -> Owner {
        let by_time = || self.by_name_of_job(path, time?).or_else(|| self.by_time(time?));
        let (owner, rule) = self
            .by_name(path, time)
            .or_else(by_time)
            .unwrap_or((Owner::Outside(Cause::Outside), "no call that can write it was running"));
        tracing::debug!(%path, ?owner, rule, "attributed a captured change");
        owner
    }

    fn by_name(&self, path: &RelPath, time: Option<Timestamp>) -> Option<(Owner, &'static str)> {
        let held = |call: &OpenCall| call.held.iter().find(|(held, _)| held == path).map(|(_, cause)| *cause);
        if let Some(Ended { call, spelled_out }) = &self.ended {
            if call.paths.contains(path) {
                let cause = if spelled_out.contains(path) { Cause::Edit } else { Cause::Command };
                return Some((Owner::Ended(cause), "the call names the file"));
            }
            if let Some(cause) = held(call) {
                return Some((Owner::Ended(cause), "the change was held for the call"));
            }
        }
        for (index, running) in self.running.iter().enumerate() {
            if running.call.paths.contains(path) && (running.will_end || self.keeps_claim(running, time)) {
                return Some((Owner::Named, "a running call names the file"));
            }
            if let Some(cause) = held(&running.call)
                && self.is_believed(running, HOLD_SECONDS)
            {
                return Some((Owner::Held(index, cause), "the change is held for a running call"));
            }
        }
        None
    }

    /// Whether a call whose end is not in sight has a claim to a file that it names. It may have been
    /// refused, and a script of the same session have done the work instead.
    fn keeps_claim(&self, named: &Running, time: Option<Timestamp>) -> bool {
        let is_stand_in = |call: &OpenCall| {
            call.session == named.call.session
                && call.freedom == Freedom::Any
                && time.is_some_and(|time| time >= call.at)
        };
        let certain = self.running.iter().filter(|running| running.will_end).map(|running| &running.call);
        self.is_believed(named, CLAIM_SECONDS)
            && time.is_none_or(|time| time >= named.call.at)
            && !self.ended.iter().map(|ended| ended.call).chain(certain).any(is_stand_in)
    }

    fn is_believed(&self, running: &Running, seconds: i64) -> bool {
        running.will_end || !running.call.spans_turn && self.now <= running.call.at.plus_seconds(seconds)
    }

    fn by_name_of_job(&self, path: &RelPath, time: Timestamp) -> Option<(Owner, &'static str)> {
        let index = self
            .jobs
            .iter()
            .position(|job| job.paths.contains(path) && (job.since..job.until).contains(&time))?;
        Some(match self.jobs[index].kind {
            JobKind::Formatter => {
                (Owner::Job(index, Cause::Edit), "it changed just after an edit tool wrote it")
            }
            _ if self.jobs[index].turn_ended.is_some_and(|ended| ended.plus_seconds(HOLD_SECONDS) < time) => {
                (Owner::Outside(Cause::Guess), "a background command names the file, but began long ago")
            }
            _ => (Owner::Job(index, Cause::Command), "a background command names the file"),
        })
    }

    /// Of the calls that were running, a script comes before a command that seldom writes, and the call
    /// that has ended comes before one that has not.
    fn by_time(&self, time: Timestamp) -> Option<(Owner, &'static str)> {
        let was_writing = |call: &OpenCall| call.freedom > Freedom::Named && time >= call.at;
        let ended = self.ended.as_ref().map(|ended| ended.call).filter(|call| was_writing(call));
        let running = |freedom: Freedom, is_in: &dyn Fn(&Running) -> bool| -> Vec<usize> {
            let fits = |running: &Running| {
                was_writing(&running.call) && running.call.freedom == freedom && is_in(running)
            };
            (0..self.running.len()).filter(|index| fits(self.running[*index])).collect()
        };
        let job = self
            .jobs
            .iter()
            .position(|job| job.kind == JobKind::Script && (job.since..job.until).contains(&time));
        let scripts = running(Freedom::Any, &|running| self.is_believed(running, CLAIM_SECONDS));
        let other_scripts = scripts.len() + usize::from(job.is_some());
        // While a call runs on past its turn, a person is at work too.
        let cause = |call: &OpenCall, rivals: usize| {
            if rivals > 0 || call.spans_turn { Cause::Guess } else { Cause::Command }
        };
        let held = |index: usize, rivals: usize| Owner::Held(index, cause(&self.running[index].call, rivals));

        if let Some(call) = ended.filter(|call| call.freedom == Freedom::Any) {
            return Some((Owner::Ended(cause(call, other_scripts)), "the script was running"));
        }
        if let Some(&index) = scripts.iter().find(|index| self.running[**index].will_end) {
            return Some((held(index, other_scripts - 1), "another script was running"));
        }
        if let Some(index) = job {
            return Some(if self.jobs[index].turn_ended.is_some_and(|ended| ended <= time) {
                (Owner::Outside(Cause::Guess), "a background script was running, but the agent had stopped")
            } else {
                (Owner::Job(index, Cause::Guess), "a background script was running")
            });
        }
        if let Some(call) = ended {
            return Some((Owner::Ended(cause(call, other_scripts)), "the command was running"));
        }
        let unfinished = running(Freedom::Any, &|running| self.is_believed(running, HOLD_SECONDS));
        if let Some(&index) = unfinished.first() {
            return Some((held(index, unfinished.len() - 1), "a script has not ended yet"));
        }
        let &index = running(Freedom::Incidental, &|running| running.will_end).first()?;
        Some((held(index, 0), "another command was running"))
    }
}
