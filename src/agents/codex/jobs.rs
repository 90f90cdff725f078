//! Commands that outlive the call that began them. Codex calls this yielding: the call returns a
//! session number, and the model collects more output with `write_stdin`.
//!
//! While the model does nothing but wait, the command is held back, so that all its output is judged
//! together. Once the model begins other work, the command goes out as one that was left running.

use serde::{Deserialize, Serialize};

use crate::agents::shared::stream::Sink;
use crate::model::{Action, Call, Event, Output, Timestamp};

/// The jobs that went out and have not been seen to end: each one's session number and call id.
/// Subagents whose rollouts are lost are jobs with no number.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OpenJobs(Vec<(Option<u64>, String)>);

impl OpenJobs {
    /// Codex itself keeps no more processes than this.
    const MOST: usize = 64;

    pub fn add(&mut self, session: Option<u64>, call: &Call) {
        self.0.extend(call.left_running.clone().map(|job| (session, job)));
        if self.0.len() > Self::MOST {
            self.0.remove(0);
        }
    }

    pub fn end_subagents(&mut self, out: &mut Sink) {
        self.0.extract_if(.., |(session, _)| session.is_none()).for_each(|(_, job)| out.job_ended(&job));
    }
}

struct Held {
    session: u64,
    call: Call,
    /// When it was last heard of.
    at: Timestamp,
}

/// The commands that yielded in the present turn.
#[derive(Default)]
pub struct Yielded {
    held: Vec<Held>,
    /// The session, action and folder of each that went out, for the output that is yet to come.
    released: Vec<(u64, Action, String)>,
}

impl Yielded {
    pub fn hold(&mut self, session: u64, call: Call, at: Timestamp) {
        self.held.push(Held { session, call: Call { left_running: call.id.clone(), ..call }, at });
    }

    /// Takes a `write_stdin` call that has its output. `has_exited` if it saw the command end.
    pub fn poll(
        &mut self,
        session: u64,
        poll: &mut Call,
        has_exited: bool,
        open: &mut OpenJobs,
        out: &mut Sink,
    ) {
        if poll.action != Action::Inert {
            self.release(open, out);
        }
        if let Some(index) = self.held.iter().position(|held| held.session == session) {
            let Held { call, at, .. } = &mut self.held[index];
            if let (Output::Seen(so_far), Output::Seen(more)) = (&mut call.output, &mut poll.output) {
                so_far.push_str(&std::mem::take(more));
            }
            *at = out.at;
            if has_exited {
                out.call(Call { failed: poll.failed, left_running: None, ..self.held.remove(index).call });
            }
            return;
        }
        if poll.action == Action::Inert {
            let earlier = self.released.iter().find(|(own, ..)| *own == session);
            if let Some((.., cwd)) = earlier {
                poll.cwd.clone_from(cwd);
            }
            poll.output_of = Some(Box::new(earlier.map_or(Action::Opaque, |(_, action, _)| action.clone())));
        }
        if has_exited {
            poll.ended_job =
                open.0.extract_if(.., |(own, _)| *own == Some(session)).last().map(|(_, job)| job);
        }
    }

    /// Takes the record that the command of the call `id` has exited.
    pub fn exited(&mut self, id: &str, open: &mut OpenJobs, out: &mut Sink) {
        if let Some(held) = self.held.iter_mut().find(|held| held.call.id.as_deref() == Some(id)) {
            (held.call.left_running, held.at) = (None, out.at);
        }
        open.0.extract_if(.., |(_, job)| job == id).for_each(|(_, job)| out.job_ended(&job));
    }

    /// Sends out the commands that are held back.
    pub fn release(&mut self, open: &mut OpenJobs, out: &mut Sink) {
        for Held { session, call, at } in self.held.drain(..) {
            open.add(Some(session), &call);
            self.released.push((session, call.action.clone(), call.cwd.clone()));
            out.push(at, Event::Call(call));
        }
    }

    pub fn end_turn(&mut self, open: &mut OpenJobs, out: &mut Sink) {
        self.release(open, out);
        self.released.clear();
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.released.is_empty()
    }
}
