//! Joins what a transcript tells to the steps that a session already has.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Ingest;
use super::accesses::{Findings, summary_of};
use super::places::Places;
use super::replay::{self, Ending, Opening, Rebuilt};
use super::telling::{NewSession, Replayed, Telling, Told, places_of};
use super::timeline::{OUTSIDE, START, Timeline};
use super::transcript::{Imported, agent_of, stamp};
use crate::agents::{Agent, Reading, Transcript};
use crate::model::{Action, Activity, Call, Event, Output, StateQuality, StepId, StepKind, Timestamp};
use crate::store::{KnownCall, LastStep, NewCall, NewStep, PromptKey, States, TranscriptCursor};

/// A call that ended this recently may have a hook that has yet to tell of it.
const HOOK_SECONDS: i64 = 10;

impl Told {
    fn to_store(&self, states: Option<States>) -> NewCall<'_> {
        let Self { call, command, prompt, task, .. } = self;
        let (thread, transcript_at) = (self.thread.as_deref(), Some(self.at));
        NewCall { call, command, thread, prompt: *prompt, task: *task, hook_at: None, transcript_at, states }
    }
}

pub(super) struct Merge<'a, 'i> {
    ingest: &'i Ingest<'a>,
    transcript: &'i Transcript,
    pub timeline: Timeline<'a>,
    pub imported: Imported,
    /// The prompt that each thread is working on.
    prompts: FxHashMap<Option<String>, Option<PromptKey>>,
}

impl<'a, 'i> Merge<'a, 'i> {
    pub fn new(
        ingest: &'i Ingest<'a>,
        transcript: &'i Transcript,
        timeline: Timeline<'a>,
        imported: Imported,
    ) -> Self {
        Self { ingest, transcript, timeline, imported, prompts: FxHashMap::default() }
    }

    pub fn read_on(&mut self, agent: &dyn Agent, followed: &mut TranscriptCursor) -> Result<()> {
        // Work from before the hooks goes in at one stroke, so it is read at one stroke.
        let is_whole = followed.cursor.is_none() && self.timeline.last().is_some();
        let mut more = true;
        while more {
            let mut reading = agent.read(self.transcript, followed.cursor.as_deref())?;
            while is_whole && reading.more {
                let rest = agent.read(self.transcript, Some(&reading.cursor))?;
                reading = joined(reading, rest);
            }
            let mut activity = std::mem::take(&mut reading.activity);
            let places = match &followed.root {
                Some(root) => Places::at(self.ingest.worktree, root.clone()),
                None if self.timeline.last().is_some() => Places::here(self.ingest.worktree),
                None => places_of(self.ingest.scene(), self.transcript, &activity)?,
            };
            followed.root = Some(places.root.clone());
            let too_new = self.first_too_new(&activity)?;
            activity.truncate(too_new.unwrap_or(usize::MAX));
            // Of a session that was dropped and then resumed, only the new part comes in.
            let dropped = self.ingest.store.dropped_at(&self.transcript.session)?;
            activity.retain(|activity| dropped < Some(activity.at));
            more = reading.more && too_new.is_none();
            let calls = self.store_asides(Telling::of(activity, self.transcript, &places))?;
            self.absorb(calls, &places, more)?;
            match too_new {
                None => self.note_progress(followed, reading),
                Some(_) => followed.files.clear(),
            }
        }
        Ok(())
    }

    /// What `read_on` would do, when most of it has been done ahead.
    pub fn add_new(
        &mut self,
        session: NewSession<'_>,
        reading: Reading,
        followed: &mut TranscriptCursor,
    ) -> Result<()> {
        let calls = self.store_asides(session.telling)?;
        self.push_steps(&calls, &session.replayed)?;
        followed.root = Some(session.places.root);
        self.note_progress(followed, reading);
        Ok(())
    }

    fn note_progress(&mut self, followed: &mut TranscriptCursor, reading: Reading) {
        followed.files = reading.files.iter().map(|file| stamp(file)).collect();
        // What was written after the capture may not have been read, so the next command looks again.
        let began = self.ingest.began.plus_seconds(-1).0;
        if followed.files.iter().any(|file| file.size_and_time.is_some_and(|(_, time)| time >= began)) {
            followed.files.clear();
        }
        followed.cursor = Some(reading.cursor);
        add_counts(&mut followed.skipped, reading.skipped);
        self.imported.mended += reading.mended;
    }

    /// The first call that the capture or the inbox may be too old to know of. It waits for the
    /// next command.
    fn first_too_new(&self, activity: &[Activity]) -> Result<Option<usize>> {
        let (began, now) = (self.ingest.began, Timestamp::now());
        // With no times or ids to go by, any call may be the one that hooks have yet to see end.
        if let Some(last) = self.timeline.last().filter(|_| agent_of(self.transcript).has_loose_times())
            && self.ingest.store.has_call_open_since(self.timeline.key, last.at)?
        {
            return Ok(Some(0));
        }
        for (index, activity) in activity.iter().enumerate() {
            if let Event::Call(Call { id: Some(id), failed, .. }) = &activity.event
                && (began.plus_seconds(-HOOK_SECONDS)..=now).contains(&activity.at)
                && (activity.at >= began || !failed && self.ingest.store.is_open(self.timeline.key, id)?)
            {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn absorb(&mut self, calls: Vec<Told>, places: &Places<'_>, more: bool) -> Result<()> {
        let (store, key) = (self.ingest.store, self.timeline.key);
        let (Some(start), Some(last)) = (store.step_up_to(key, 0)?, self.timeline.last()) else {
            return self.append(&calls, places, more);
        };
        let mut unconfirmed = store.unconfirmed_calls(key)?;
        let mut previous = store.last_told_call(key)?;
        let (mut earlier, mut unknown) = (Vec::new(), Vec::new());
        for told in calls {
            let Some(known) = self.known(&told, &mut unconfirmed)? else {
                let is_earlier =
                    previous.is_none() && start.state == StateQuality::Captured && told.at < start.at;
                if is_earlier { &mut earlier } else { &mut unknown }.push(told);
                continue;
            };
            self.join(&std::mem::take(&mut unknown), previous.as_ref(), start, places)?;
            if known.transcript_at.is_none() {
                store.confirm_call(known.key, &told.to_store(None))?;
                // The transcript decides what the model saw, if it says.
                if told.call.output != Output::NotRecorded {
                    store.forget_evidence(known.key)?;
                    let findings = Findings::of(&told.call, known.states, self.ingest.snapshots, places)?;
                    findings.without_written().save(store, known.key)?;
                }
            }
            previous = Some(known);
        }
        // A capture after a call already holds whatever that call changed.
        let is_live = last.state == StateQuality::Captured;
        let covered = unknown.iter().take_while(|told| {
            is_live && (told.at < last.at || !told.writes.is_possible() || told.call.failed)
        });
        let (late, later) = unknown.split_at(covered.count());
        self.join(late, previous.as_ref(), start, places)?;
        if !earlier.is_empty() {
            self.prepend(&earlier, start, places)?;
        }
        if later.is_empty() { Ok(()) } else { self.append(later, places, more) }
    }

    /// Stores the prompts and the usage, and gives the calls.
    fn store_asides(&mut self, Telling { mut calls, asides }: Telling) -> Result<Vec<Told>> {
        let (store, key) = (self.ingest.store, self.timeline.key);
        let mut asides = asides.into_iter().peekable();
        for index in 0..=calls.len() {
            while let Some((_, Activity { at, thread, event })) =
                asides.next_if(|(before, _)| *before == index)
            {
                match event {
                    Event::Usage { request, tokens, .. } => store.add_request(key, &request, at, tokens)?,
                    Event::Prompt(text) => {
                        let prompt = store.add_prompt(key, thread.as_deref(), &text, at)?;
                        self.prompts.insert(thread, Some(prompt));
                    }
                    Event::Call(_) | Event::JobEnded(_) => {}
                }
            }
            if let Some(told) = calls.get_mut(index) {
                told.prompt = self.prompt_of(&None)?;
                told.task = self.prompt_of(&told.thread)?.filter(|_| told.thread.is_some());
            }
        }
        Ok(calls)
    }

    fn prompt_of(&mut self, thread: &Option<String>) -> Result<Option<PromptKey>> {
        if !self.prompts.contains_key(thread) {
            self.prompts
                .insert(thread.clone(), self.ingest.store.last_prompt(self.timeline.key, thread.as_deref())?);
        }
        Ok(self.prompts[thread])
    }

    /// The stored call that `told` is, from an earlier reading or from a hook.
    fn known(&self, told: &Told, unconfirmed: &mut Vec<KnownCall>) -> Result<Option<KnownCall>> {
        let same_id = self
            .ingest
            .store
            .calls_with_id(self.timeline.key, told.call.id.as_deref().unwrap_or_default())?;
        let is_loose = agent_of(self.transcript).has_loose_times();
        let read_before =
            same_id.iter().find(|known| known.transcript_at.is_some_and(|at| is_loose || at == told.at));
        let from_hook = || same_id.iter().find(|known| known.transcript_at.is_none());
        Ok(read_before.or_else(from_hook).cloned().or_else(|| {
            // Old hooks give no id, and old transcripts lack the ids of the calls that a script made.
            let span = told.call.started..=told.at;
            let could_be = |known: &KnownCall| match known.has_id {
                true => is_loose || known.hook_at.is_some_and(|at| span.contains(&at)),
                false => !told.call.failed,
            };
            // Cursor's hooks call every edit tool `Write`.
            let files = told
                .command
                .split_once(' ')
                .filter(|_| is_loose && matches!(told.call.action, Action::Edit(_)));
            let is_same = |known: &KnownCall| {
                known.command == told.command
                    || files.is_some_and(|(_, files)| known.command.strip_prefix("Write ") == Some(files))
            };
            let twin = unconfirmed.iter().position(|known| is_same(known) && could_be(known))?;
            Some(unconfirmed.remove(twin))
        }))
    }

    /// Adds calls that hooks missed to the step before them, so that numbers hold still.
    fn join(
        &mut self,
        calls: &[Told],
        previous: Option<&KnownCall>,
        start: LastStep,
        places: &Places<'_>,
    ) -> Result<()> {
        let (step, tree) = previous
            .map_or((start.id, start.tree), |known| (known.step, known.states.map(|states| states.after)));
        let states = tree.map(|tree| States { before: tree, after: tree });
        for told in calls {
            self.add_call(
                step,
                told,
                states,
                &Findings::of(&told.call, states, self.ingest.snapshots, places)?,
            )?;
        }
        Ok(())
    }

    fn add_call(
        &mut self,
        step: StepId,
        told: &Told,
        states: Option<States>,
        findings: &Findings,
    ) -> Result<()> {
        self.imported.new_calls += 1;
        let store = self.ingest.store;
        findings.save(store, store.add_call(self.timeline.key, step, &told.to_store(states))?)
    }

    /// Adds calls after the last step, or as a whole session.
    fn append(&mut self, calls: &[Told], places: &Places<'_>, more: bool) -> Result<()> {
        let opening = self.timeline.last().map_or(Opening::Unknown(self.transcript), Opening::After);
        let ending = if more { Ending::Unknown } else { Ending::Present };
        self.push_steps(calls, &Replayed::of(self.ingest.scene(), places, calls, opening, ending)?)
    }

    /// Adds the calls from before the hooks began to record.
    fn prepend(&mut self, calls: &[Told], old_start: LastStep, places: &Places<'_>) -> Result<()> {
        let ending = old_start.tree.map_or(Ending::Unknown, Ending::At);
        let replayed =
            Replayed::of(self.ingest.scene(), places, calls, Opening::Unknown(self.transcript), ending)?;
        let rebuilt = &replayed.rebuilt;
        let outside = rebuilt.calls.iter().filter(|call| call.outside.is_some()).count();
        let gap = rebuilt.calls.last().and_then(|call| call.after.tree) != old_start.tree;
        let count = u32::try_from(calls.len() + outside + usize::from(gap))?;
        self.timeline.restart(&self.start_step(rebuilt, calls), count)?;
        self.push_steps(calls, &replayed)?;
        if let Some(tree) = old_start.tree {
            self.timeline.reach(tree, old_start.at)?;
        }
        self.imported.renumbered_by += count;
        self.timeline.go_to_end()
    }

    fn start_step(&self, rebuilt: &Rebuilt, calls: &[Told]) -> NewStep {
        let at = replay::start_time(self.transcript, calls);
        NewStep {
            kind: StepKind::Start,
            at,
            summary: START.into(),
            tree: rebuilt.start.tree,
            state: rebuilt.start.quality,
        }
    }

    fn push_steps(&mut self, calls: &[Told], Replayed { rebuilt, findings }: &Replayed) -> Result<()> {
        if self.timeline.last().is_none() {
            self.timeline.push(self.start_step(rebuilt, calls))?;
        }
        self.imported.reads.checked += rebuilt.reads.checked;
        self.imported.reads.matched += rebuilt.reads.matched;
        for ((told, rebuilt), findings) in calls.iter().zip(&rebuilt.calls).zip(findings) {
            let step = |kind, summary, state: replay::State| NewStep {
                kind,
                at: told.at,
                summary,
                tree: state.tree,
                state: state.quality,
            };
            if let Some(state) = rebuilt.outside {
                self.timeline.push(step(StepKind::Outside, OUTSIDE.into(), state))?;
            }
            let id = self.timeline.push(step(StepKind::Call, summary_of(&told.command), rebuilt.after))?;
            self.add_call(id, told, rebuilt.states, findings)?;
        }
        Ok(())
    }
}

fn joined(mut first: Reading, mut rest: Reading) -> Reading {
    first.activity.append(&mut rest.activity);
    add_counts(&mut first.skipped, rest.skipped);
    Reading { activity: first.activity, skipped: first.skipped, mended: first.mended + rest.mended, ..rest }
}

fn add_counts(counts: &mut BTreeMap<String, u64>, more: BTreeMap<String, u64>) {
    counts.retain(|reason, _| !Reading::is_provisional(reason));
    for (reason, count) in more {
        *counts.entry(reason).or_default() += count;
    }
}
