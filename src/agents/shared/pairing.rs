//! Joins calls to their results, which are separate records and may come in either order.
//!
//! Invariant: a record given to [`Pending`] or [`Early`] comes out again as activity or as a counted
//! skip. None is dropped.

use super::stream::Sink;
use crate::agents::ParsedBatch;
use crate::model::{Action, Call, Event};

/// Calls that await their results, each with whatever else its parser must remember.
pub struct Pending<T = ()> {
    waiting: Vec<(Call, T)>,
    /// The ids of calls that went out without waiting for their results.
    sent_ahead: Vec<String>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self { waiting: Vec::new(), sent_ahead: Vec::new() }
    }
}

impl<T> Pending<T> {
    /// A call that is recorded twice waits once.
    pub fn start(&mut self, call: Call, extra: T) {
        self.waiting.retain(|(other, _)| other.id != call.id);
        self.waiting.push((call, extra));
    }

    /// As `start`, but a call whose result cannot matter goes out at once, since many never get one.
    pub fn start_or_end(&mut self, call: Call, extra: T, out: &mut Sink) {
        if call.action == Action::Inert {
            self.sent_ahead.extend(call.id.clone());
            out.call(call);
        } else {
            self.start(call, extra);
        }
    }

    /// Whether the call with this id went out without waiting, so that its result is not needed.
    pub fn was_sent_ahead(&self, id: &str) -> bool {
        self.sent_ahead.iter().rev().any(|sent| sent == id)
    }

    /// The oldest call that `wanted` takes.
    pub fn take_first(&mut self, wanted: impl Fn(&Call, &T) -> bool) -> Option<(Call, T)> {
        let index = self.waiting.iter().position(|(call, extra)| wanted(call, extra))?;
        Some(self.waiting.remove(index))
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Call> {
        self.waiting.iter_mut().map(|(call, _)| call).find(|call| call.id.as_deref() == Some(id))
    }

    pub fn take(&mut self, id: &str) -> Option<(Call, T)> {
        self.take_first(|call, _| call.id.as_deref() == Some(id))
    }

    /// Gives up on calls whose results never came, as when the agent was killed. They may have run.
    pub fn abandon(&mut self, out: &mut Sink) {
        for (call, _) in self.waiting.drain(..) {
            out.push(call.started, Event::Call(Call { failed: true, ..call }));
        }
    }

    /// Counts the calls that still wait at the end of the file.
    pub fn count_unanswered(&self, out: &mut Sink) {
        self.waiting.iter().for_each(|_| out.skip(ParsedBatch::NO_RESULT_YET));
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}

/// Results that were written before their calls, by the call's id.
pub struct Early<R>(Vec<(String, R)>);

impl<R> Default for Early<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R> Early<R> {
    /// A call is never further behind its result than this, so memory and searches stay bounded.
    const MOST: usize = 256;

    pub fn keep(&mut self, id: &str, result: R, out: &mut Sink) {
        if self.0.len() == Self::MOST {
            self.0.remove(0);
            out.skip(ParsedBatch::NO_CALL);
        }
        self.0.push((id.to_owned(), result));
    }

    pub fn take(&mut self, id: &str) -> Option<R> {
        let index = self.0.iter().position(|(own, _)| own == id)?;
        Some(self.0.remove(index).1)
    }

    /// Gives up on results whose calls never came.
    pub fn abandon(&mut self, out: &mut Sink) {
        self.0.drain(..).for_each(|_| out.skip(ParsedBatch::NO_CALL));
    }

    /// Counts the results that still wait at the end of the file.
    pub fn count_unclaimed(&self, out: &mut Sink) {
        self.0.iter().for_each(|_| out.skip(ParsedBatch::NO_CALL_YET));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
