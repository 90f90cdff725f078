//! The records of one rollout file. `response_item`s are the model's view and decide what it saw;
//! `event_msg`s are the interface's, and give prompts, exact patches and a script's inner calls.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::folder_in;
use super::jobs::{OpenJobs, Yielded};
use super::patches;
use super::record::{Payload, Record, TokenCount, Usage};
use super::script::{Inner, Script};
use super::tools::{self, Chunk};
use crate::agents::ParsedBatch;
use crate::agents::shared::loose::{parsed, type_of};
use crate::agents::shared::pairing::{Early, Pending};
use crate::agents::shared::printed;
use crate::agents::shared::stream::{Parser, Sink};
use crate::agents::shared::tools::{result_text, string, unwrapped};
use crate::model::{Action, Call, Event, Output, Timestamp, Tokens, path};

const BOOKKEEPING: &[&str] = &[
    "world_state",
    "compacted",
    "inter_agent_communication",
    "inter_agent_communication_metadata",
    "dynamic_tools_updated",
    "security_risk_score",
    "realtime_item",
    "retained_context",
];
const QUIET_ITEMS: &[&str] = &[
    "reasoning",
    "tool_search_output",
    "additional_tools",
    "agent_message",
    "ghost_snapshot",
    "compaction",
    "compaction_summary",
    "context_compaction",
    "compaction_trigger",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Context {
    id: String,
    cwd: String,
    turn: Option<String>,
    /// A script's commands are recorded as items.
    has_items: bool,
    /// Requests have records of their own, which the running totals only repeat.
    has_usage_records: bool,
    totals: Tokens,
    /// Records below this ordinal were copied from the parent.
    own_from: u64,
    /// Files without ordinals do not mark their copied records; see `follow_copy`.
    forked_at: Option<Timestamp>,
    copying: bool,
    #[serde(default)]
    model: String,
    #[serde(default)]
    jobs: OpenJobs,
    /// The subagents that this thread started. A call's result, an event, or both may name each.
    #[serde(default)]
    spawned: BTreeSet<String>,
}

#[derive(Default)]
pub struct Rollout {
    context: Context,
    thread: Option<String>,
    /// The session's subagents that have a rollout.
    children: Vec<String>,
    /// With the input of each `write_stdin` and `wait`.
    pending: Pending<Value>,
    /// The parts and time of each.
    early: Early<(Vec<String>, Timestamp)>,
    yielded: Yielded,
    scripts: Vec<Script>,
    /// What scripts printed of commands that had not ended.
    unowned: Vec<String>,
}

impl Parser for Rollout {
    type Context = Context;

    fn context(&mut self) -> &mut Context {
        &mut self.context
    }

    fn is_waiting(&self) -> bool {
        !(self.pending.is_empty()
            && self.early.is_empty()
            && self.yielded.is_empty()
            && self.scripts.is_empty()
            && self.unowned.is_empty())
    }

    fn count_waiting(&self, out: &mut Sink) {
        self.pending.count_unanswered(out);
        self.early.count_unclaimed(out);
        (0..self.scripts.len() + self.yielded.held()).for_each(|_| out.skip(ParsedBatch::NO_RESULT_YET));
        let lost = self.context.spawned.iter().filter(|thread| !self.children.contains(thread));
        lost.for_each(|_| out.skip(ParsedBatch::LOST_SUBAGENT));
    }

    fn record(&mut self, text: &str, out: &mut Sink) -> serde_json::Result<()> {
        let record: Record<'_> = match serde_json::from_str(text) {
            Err(_) if BOOKKEEPING.contains(&&*type_of(text)?) => return Ok(()),
            record => record?,
        };
        out.set_time(&record.timestamp);
        out.thread.clone_from(&self.thread);
        let Some(payload) = record.payload else {
            return self.bare(serde_json::from_str(text)?, out);
        };
        if record.ordinal.0.is_some() && record.ordinal.count() < self.context.own_from {
            return Ok(());
        }
        self.follow_copy(&payload, out.at);
        match &*record.r#type {
            "session_meta" => self.meta(&payload, out.at),
            "turn_context" => {
                self.context.cwd = payload.cwd.given().unwrap_or(self.context.cwd.clone());
                self.context.model = payload.model.to_string();
            }
            "event_msg" if &*payload.r#type == "token_count" => self.token_count(parsed(payload.info), out),
            _ if self.context.copying => {}
            "response_item" => self.item(payload, out),
            "event_msg" => self.event(payload, out),
            "token_usage_record" => {
                self.context.has_usage_records = true;
                let request = payload
                    .response_id
                    .given()
                    .unwrap_or_else(|| format!("{}@{}", self.context.id, out.at.0));
                out.set_model(if payload.model.is_empty() { &self.context.model } else { &payload.model });
                out.usage(request, parsed::<Usage>(payload.usage).into());
            }
            kind if BOOKKEEPING.contains(&kind) => {}
            kind => out.unknown_type(kind),
        }
        Ok(())
    }
}

impl Rollout {
    pub fn new(thread: Option<String>, children: Vec<String>) -> Self {
        Self { thread, children, ..Self::default() }
    }

    fn meta(&mut self, meta: &Payload<'_>, at: Timestamp) {
        let context = &mut self.context;
        if context.id.is_empty() {
            *context = Context {
                id: meta.id.to_string(),
                cwd: meta.cwd.to_string(),
                has_items: &*meta.history_mode == "paginated",
                own_from: meta.subagent_history_start_ordinal.count(),
                forked_at: (!meta.forked_from_id.is_empty()).then_some(at),
                ..Context::default()
            };
        } else if *meta.id != context.id {
            (context.copying, context.forked_at) = (true, Some(at));
        }
    }

    /// An old fork writes its parent's records again with new times. Thread and turn ids begin with
    /// their own time, so a turn older than the thread is a copy; without turn ids, the copy is
    /// what was written in the first moment.
    fn follow_copy(&mut self, payload: &Payload<'_>, at: Timestamp) {
        let context = &mut self.context;
        let time_in =
            |id: &str| if id.get(14..15) == Some("7") { id.get(..13).map(str::to_owned) } else { None };
        if !payload.turn_id.is_empty() && context.turn.as_deref() != Some(&payload.turn_id) {
            context.turn = payload.turn_id.given();
        }
        if let Some(forked_at) = context.forked_at {
            match context.turn.as_deref().and_then(time_in).zip(time_in(&context.id)) {
                Some((turn, thread)) => context.copying = turn < thread,
                None => context.copying &= at < forked_at.plus_seconds(1),
            }
            if !context.copying && at > forked_at.plus_seconds(60) {
                context.forked_at = None;
            }
        }
    }

    fn bare(&mut self, item: Payload<'_>, out: &mut Sink) -> serde_json::Result<()> {
        match &*item.r#type {
            "" => {}
            "message" if &*item.role == "user" => {
                let text = item.text();
                if let Some(folder) = folder_in(&text) {
                    self.context.cwd = folder;
                } else if !text.starts_with("<user_instructions>") {
                    self.prompt(&text, out);
                }
            }
            _ => self.item(item, out),
        }
        Ok(())
    }

    /// Totals are repeated, and inherited by forks, so only a rise in them is a request.
    fn token_count(&mut self, count: TokenCount, out: &mut Sink) {
        let (context, totals) = (&mut self.context, Tokens::from(count.total_token_usage));
        if totals != Tokens::default()
            && std::mem::replace(&mut context.totals, totals) != totals
            && !(context.has_usage_records || context.copying)
        {
            let request = format!("{}@{}:{}", context.id, totals.input, totals.output);
            out.set_model(&context.model);
            out.usage(request, count.last_token_usage.into());
        }
    }

    fn prompt(&mut self, text: &str, out: &mut Sink) {
        self.end_turn(out);
        self.unowned.clear();
        out.prompt(text);
    }

    fn end_turn(&mut self, out: &mut Sink) {
        for script in std::mem::take(&mut self.scripts) {
            self.end_script(script, out);
        }
        self.yielded.end_turn(&mut self.context.jobs, out);
        self.pending.abandon(out);
        self.early.abandon(out);
        self.context.jobs.end_subagents(out);
    }

    fn new_call(&self, id: &str, tool: String, action: Action, folder: &str, started: Timestamp) -> Call {
        let (id, turn) = (Some(id.to_owned()), self.context.turn.clone());
        Call {
            id,
            tool,
            turn,
            cwd: path::join(&self.context.cwd, folder),
            started,
            action,
            ..Call::default()
        }
    }

    fn item(&mut self, item: Payload<'_>, out: &mut Sink) {
        match &*item.r#type {
            "function_call" | "custom_tool_call" | "local_shell_call" => {
                let id = item.call_id.to_string();
                self.start(item, out);
                if let Some((parts, at)) = self.early.take(&id) {
                    out.at = at.max(out.at);
                    self.output(&id, parts, out);
                }
            }
            "function_call_output" | "custom_tool_call_output" => {
                self.output(&item.call_id, item.output.into_texts(), out)
            }
            // These need no result. The ones that the server runs often have no id either.
            kind @ ("tool_search_call" | "web_search_call" | "image_generation_call") => {
                let id = item.call_id.given().or_else(|| item.id.given());
                let id = id.unwrap_or_else(|| format!("{}@{}:{}", self.context.id, out.at.0, out.offset));
                out.call(self.new_call(&id, kind.trim_end_matches("_call").into(), Action::Inert, "", out.at))
            }
            kind if kind == "message" || QUIET_ITEMS.contains(&kind) => {}
            kind => out.unknown_type(kind),
        }
    }

    fn start(&mut self, item: Payload<'_>, out: &mut Sink) {
        let tool = match (&*item.namespace, &*item.name) {
            (_, "") => "local_shell".to_owned(),
            (server, name) if server.starts_with("mcp__") => {
                format!("{}__{name}", server.trim_end_matches('_'))
            }
            (_, name) => name.to_owned(),
        };
        if let ("exec", Some(source)) = (&*tool, item.arguments.as_str()) {
            let outer = self.new_call(&item.call_id, tool, Action::Opaque, "", out.at);
            return self.scripts.push(Script::new(outer, source));
        }
        if !matches!(&*tool, "write_stdin" | "wait") {
            self.yielded.release(&mut self.context.jobs, out);
        }
        let input = unwrapped(&item.arguments);
        // With a subagent's rollout lost, whatever it changed must be put down to the call that set it to work.
        let unseen_work =
            self.children.is_empty() && matches!(&*tool, "spawn_agent" | "send_input" | "followup_task");
        let action = if unseen_work { Action::Opaque } else { tools::action(&tool, &input) };
        let folder = string(&input, &["workdir", "working_directory"]).unwrap_or_default();
        let mut call = self.new_call(&item.call_id, tool, action, folder, out.at);
        call.left_running = unseen_work.then(|| item.call_id.to_string());
        let kept =
            if matches!(&*call.tool, "write_stdin" | "wait") { input.into_owned() } else { Value::Null };
        self.pending.start(call, kept);
    }

    fn output(&mut self, id: &str, parts: Vec<String>, out: &mut Sink) {
        let waited = self.pending.take(id);
        let cell = waited.as_ref().and_then(|(_, input)| input["cell_id"].as_str());
        let script = self.scripts.iter().position(|script| {
            script.outer.id.as_deref() == Some(id) || (cell.is_some() && script.cell.as_deref() == cell)
        });
        if let Some(index) = script {
            if self.scripts[index].receive(parts) {
                let script = self.scripts.remove(index);
                self.end_script(script, out);
            }
            if let Some((wait, _)) = waited {
                out.call(Call { output: Output::Seen(String::new()), ..wait });
            }
        } else if let Some((mut call, input)) = waited {
            let text = parts.into_iter().reduce(|all, part| all + "\n" + &part).unwrap_or_default();
            if call.tool == "spawn_agent" {
                let result: Value = serde_json::from_str(&text).unwrap_or_default();
                self.context.spawned.extend(string(&result, &["agent_id"]).map(str::to_owned));
            }
            let has_header = matches!(call.action, Action::Shell { .. } | Action::Edit(_))
                || matches!(&*call.tool, "write_stdin" | "apply_patch");
            let chunk = has_header.then(|| Chunk::parse(&text)).flatten().unwrap_or_else(|| {
                call.failed |= has_header && !text.starts_with("Success");
                Chunk { text, ..Chunk::default() }
            });
            self.end(call, &input, chunk, out);
        } else {
            self.early.keep(id, (parts, out.at), out);
        }
    }

    fn end(&mut self, mut call: Call, input: &Value, chunk: Chunk, out: &mut Sink) {
        let was_refused = call.failed && chunk.exit_code.is_none() && chunk.running.is_none();
        call.failed |= chunk.exit_code.is_some_and(|code| code != 0);
        call.exit_code = chunk.exit_code;
        call.output = Output::Seen(tools::without_warning(chunk.text));
        if call.tool == "write_stdin" && was_refused {
            call.action = Action::Inert;
        } else if let ("write_stdin", Some(session)) = (&*call.tool, input["session_id"].as_u64()) {
            self.yielded.poll(session, &mut call, chunk.running.is_none(), &mut self.context.jobs, out);
        }
        if let (Some(session), Action::Shell { .. }) = (chunk.running, &call.action) {
            return self.yielded.hold(session, call, out.at);
        }
        self.context.jobs.add(None, &call);
        out.call(call);
    }

    fn end_script(&mut self, script: Script, out: &mut Sink) {
        let calls = if self.context.has_items {
            script.recorded_calls(&mut self.unowned, out.at)
        } else {
            script.recovered_calls(out.at)
        };
        if calls.iter().any(|inner| inner.call.tool != "write_stdin") {
            self.yielded.release(&mut self.context.jobs, out);
        }
        for Inner { call, ended, recovered } in calls {
            match recovered {
                Some((input, chunk)) => self.end(call, &input, chunk, out),
                None => out.push(ended, Event::Call(call)),
            }
        }
    }

    fn event(&mut self, event: Payload<'_>, out: &mut Sink) {
        let item = match event.item.as_deref() {
            Some(item) if &*event.r#type == "item_completed" => item,
            _ => &event,
        };
        let started = event.started_at_ms.0.map_or(out.at, Timestamp::from_millis);
        let id = if item.call_id.is_empty() { &item.id } else { &item.call_id };
        let from_script = id.starts_with("exec-");
        let (tool, action, returned) = match &*item.r#type {
            "user_message" if !self.context.has_items => {
                return self.prompt(&parsed::<String>(item.message), out);
            }
            "UserMessage" => return self.prompt(&item.text(), out),
            "task_complete" | "turn_aborted" => return self.end_turn(out),
            "SubAgentActivity" if &*item.kind == "started" => {
                return self.context.spawned.extend(item.agent_thread_id.given());
            }
            "FileChange" | "patch_apply_end" => match (self.pending.get_mut(id), item.edits()) {
                (Some(call), Some(edits)) => {
                    return call.action = Action::Edit(patches::completed(edits, &call.action, &call.cwd));
                }
                (None, edits) if from_script => {
                    ("apply_patch".to_owned(), edits.map_or(Action::Opaque, Action::Edit), String::new())
                }
                _ => return,
            },
            "CommandExecution" | "exec_command_end" if parsed::<String>(item.source) == "user_shell" => {
                let call = self.new_call(
                    id,
                    "user_shell".into(),
                    item.shell_action(),
                    &path::from_url(&item.cwd),
                    started,
                );
                let exit_code = item.exit_code.0;
                return out.call(Call { failed: exit_code != Some(0), exit_code, ..call });
            }
            "CommandExecution" if from_script => {
                ("exec_command".to_owned(), item.shell_action(), parsed(item.aggregated_output))
            }
            "CommandExecution" | "exec_command_end" => {
                return self.yielded.exited(id, &mut self.context.jobs, out);
            }
            "McpToolCall" if from_script => {
                let tool = format!("mcp__{}__{}", &*item.server, &*item.tool);
                let action = tools::action(&tool, &item.arguments);
                (tool, action, result_text(&parsed(item.result)))
            }
            // Nothing else records a script's calls.
            kind if from_script && event.item.is_some() => return out.unknown_type(kind),
            _ => return,
        };
        let failed = item.success == Some(false)
            || matches!(&*item.status, "failed" | "declined")
            || item.exit_code.0.is_some_and(|code| code != 0);
        let call = Call {
            failed,
            exit_code: item.exit_code.0,
            ..self.new_call(id, tool, action, &path::from_url(&item.cwd), started)
        };
        if let Some(script) = self.scripts.last_mut() {
            let call = Call { output: Output::Seen(returned), ..call };
            script.add_item(call, out.at);
        } else {
            // It outlived its script. Keep what was printed of it so far, for none will come later.
            let shown = printed::by_content(&self.unowned, &[&returned, ""]).swap_remove(0);
            out.call(Call { output: Output::Seen(shown), ..call });
        }
    }
}
