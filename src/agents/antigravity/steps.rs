//! Pairs calls with results. They have no ids: the calls of step N are answered by the steps after
//! N, in order, though the file may have a result ahead of its call. A rewind reuses numbers.

use serde_json::Value;

use super::tools;
use crate::agents::ParsedBatch;
use crate::agents::shared::pairing::Pending;
use crate::agents::shared::results::{after, before, between};
use crate::agents::shared::stream::{Parser, Sink};
use crate::agents::shared::tools::{items, text};
use crate::model::{Action, Call, Event};

/// Steps that never answer a call.
const BOOKKEEPING: &[&str] =
    &["EPHEMERAL_MESSAGE", "CONVERSATION_HISTORY", "KNOWLEDGE_ARTIFACTS", "CHECKPOINT"];

#[derive(Default)]
pub struct Steps {
    /// The last step that answers the latest reply.
    answered_up_to: u64,
    /// Each with the step that will answer it.
    pending: Pending<u64>,
    /// Commands that went on in the background, with the step that said so.
    running: Pending<u64>,
    early: Vec<(u64, Value)>,
}

impl Parser for Steps {
    type Context = u64;

    fn context(&mut self) -> &mut u64 {
        &mut self.answered_up_to
    }

    fn is_waiting(&self) -> bool {
        !(self.pending.is_empty() && self.running.is_empty() && self.early.is_empty())
    }

    fn count_waiting(&self, out: &mut Sink) {
        self.pending.count_unanswered(out);
        self.running.count_unanswered(out);
        self.early.iter().for_each(|_| out.skip(ParsedBatch::NO_CALL_YET));
    }

    fn record(&mut self, line: &str, out: &mut Sink) -> serde_json::Result<()> {
        let step: Value = serde_json::from_str(line)?;
        let Some(index) = step["step_index"].as_u64() else {
            return Err(serde::de::Error::missing_field("step_index"));
        };
        let content = text(&step["content"]);
        out.set_time(text(&step["created_at"]));
        match text(&step["type"]) {
            "USER_INPUT" => {
                self.pending.abandon(out);
                self.leave_running(out);
                self.early.drain(..).for_each(|_| out.skip(ParsedBatch::NO_CALL));
                self.answered_up_to = index;
                out.prompt(between(content, "<USER_REQUEST>", "</USER_REQUEST>").unwrap_or(content).trim());
            }
            "PLANNER_RESPONSE" => self.reply(index, items(&step["tool_calls"]), out),
            "SYSTEM_MESSAGE" => self.finish_task(content, out),
            kind if BOOKKEEPING.contains(&kind) => {}
            _ if step["source"] == "USER_EXPLICIT" => {
                if let Some((tool, action)) = tools::by_user(content) {
                    let mut call = out.begin(format!("step-{index}"), tool, "", action);
                    tools::end(&mut call, &step, content, out);
                    out.call(call);
                }
            }
            // The model failed to reply, which answers no call.
            "ERROR_MESSAGE" if index > self.answered_up_to && step["source"] == "SYSTEM" => {}
            _ if index > self.answered_up_to => self.early.push((index, step)),
            _ => self.answer(index, &step, out),
        }
        Ok(())
    }
}

impl Steps {
    fn reply(&mut self, index: u64, calls: &[Value], out: &mut Sink) {
        self.pending.abandon(out);
        if calls.is_empty() {
            self.leave_running(out);
        }
        self.answered_up_to = index;
        for given in calls {
            self.answered_up_to = self.answered_up_to.saturating_add(1);
            let (tool, (input, is_cut)) = (text(&given["name"]), tools::arguments(&given["args"]));
            let action = tools::action(tool, &input);
            if is_cut && matches!(action, Action::Edit(_) | Action::Opaque) {
                out.skip("argument cut short in an abridged log");
            }
            let call = out.begin(format!("step-{}", self.answered_up_to), tool, text(&input["Cwd"]), action);
            self.pending.start_or_end(call, self.answered_up_to, out);
        }
        for (answer, step) in std::mem::take(&mut self.early) {
            if (index..=self.answered_up_to).contains(&answer) {
                self.answer(answer, &step, out);
            } else {
                out.skip(ParsedBatch::NO_CALL);
            }
        }
    }

    fn answer(&mut self, index: u64, step: &Value, out: &mut Sink) {
        let Some((mut call, _)) = self.pending.take_first(|_, expected| *expected == index) else { return };
        if step["status"] == "RUNNING" && matches!(call.action, Action::Shell { .. }) {
            return self.running.start(call, index);
        }
        let content = text(&step["content"]);
        out.set_time(
            content.lines().take(2).find_map(|line| line.strip_prefix("Completed At: ")).unwrap_or_default(),
        );
        tools::end(&mut call, step, content, out);
        out.call(call);
    }

    fn finish_task(&mut self, message: &str, out: &mut Sink) {
        const FINISHED: &str = "\" finished with result:";
        let ended = |_: &Call, index: &u64| message.contains(&format!("/task-{index}{FINISHED}"));
        if let Some((mut call, _)) = self.running.take_first(ended) {
            let result = before(before(after(message, FINISHED), "</SYSTEM_MESSAGE>"), "\nLog: ");
            tools::end(&mut call, &Value::Null, result, out);
            out.call(call);
        }
    }

    /// A server never ends, so commands still running when the agent stops go out with no output.
    fn leave_running(&mut self, out: &mut Sink) {
        while let Some((call, _)) = self.running.take_first(|_, _| true) {
            out.push(call.started, Event::Call(Call { left_running: call.id.clone(), ..call }));
        }
    }
}
