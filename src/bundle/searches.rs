//! The result of a `find`, to and from its form in a bundle.

use anyhow::Result;

use super::check::{self, MAX_NAMED_STEPS, named};
use super::format;
use super::secrets::Secrets;
use crate::diagnose::KeptHunk;
use crate::diagnose::find::{
    Cause, FailureRates, Finding, LinesRead, RunRecord, StepRange, Suspect, TracedFile,
};
use crate::history::{CommitInfo, Origin, OriginKind};
use crate::model::{RelPath, SessionId, Step, Timestamp, TreeId};

/// What a search is packed with.
pub(super) struct Packing<'a> {
    pub session: &'a SessionId,
    pub secrets: &'a Secrets,
    /// A step's number now, if it is of this session.
    pub number: &'a dyn Fn(&Step) -> Option<u32>,
    pub state: &'a dyn Fn(TreeId) -> Option<u32>,
    pub admits: &'a dyn Fn(&RelPath) -> bool,
}

impl Packing<'_> {
    pub fn pack(&self, at: Timestamp, finding: &Finding) -> format::Search {
        let mut notes = self.texts(&finding.notes);
        let mut causes = Vec::new();
        for cause in finding.causes().take(MAX_NAMED_STEPS) {
            let Some((step, before)) = (self.number)(&cause.step).zip((self.state)(cause.before)) else {
                let Step { number, session, .. } = &cause.step;
                notes.push(format!(
                    "It blamed step {number} of session {session}, which is not in the bundle."
                ));
                // A lesser cause must not pass for the culprit.
                if causes.is_empty() { break } else { continue }
            };
            causes.push(self.cause(cause, step, before, &mut notes));
        }
        let traced = |file: &TracedFile| format::Traced {
            path: file.path.to_string(),
            lines: file.lines.clone(),
            had_read: file.had_read.map(pair),
        };
        let run = |run: &RunRecord| format::Run {
            purpose: run.purpose.into(),
            step: if run.session.as_ref().is_none_or(|session| session == self.session) {
                run.step
            } else {
                None
            },
            is_altered: run.is_altered,
            narrowed: run.narrowed,
            verdict: run.verdict.into(),
            exit_code: run.exit_code,
            at: run.started_at.0,
            seconds: run.seconds,
            failures: self.texts(&run.failures),
            output: self.secrets.scrub(&run.output),
        };
        let suspects = finding.suspects.iter().filter(|suspect| suspect.session == *self.session);
        format::Search {
            at: at.0,
            command: self.secrets.scrub(&finding.command),
            classification: finding.classification.into(),
            confidence: finding.confidence,
            notes,
            failures: self.texts(&finding.failures),
            unexplained: self.texts(&finding.unexplained),
            output: self.secrets.scrub(&finding.output),
            first_bad_step: finding.first_bad_step.as_ref().and_then(self.number),
            last_good_step: finding.last_good_step.as_ref().and_then(self.number),
            range: finding
                .range
                .as_ref()
                .and_then(|range| (self.number)(&range.first).zip((self.number)(&range.last))),
            causes,
            failure_rates: finding.flaky.map(|rates| (rates.before, rates.after)),
            rules_out_rate: finding.rules_out_rate,
            pinned: finding
                .pinned
                .iter()
                .filter(|path| (self.admits)(path))
                .map(RelPath::to_string)
                .collect(),
            trace: finding.trace.iter().filter(|file| (self.admits)(&file.path)).map(traced).collect(),
            suspects: suspects.map(|suspect| (suspect.step, suspect.probability)).collect(),
            states_searched: finding.states as u32,
            interrupted: finding.interrupted,
            seconds: finding.seconds,
            runs: finding.runs.iter().map(run).collect(),
        }
    }

    fn cause(&self, cause: &Cause, step: u32, before: u32, notes: &mut Vec<String>) -> format::Cause {
        let lines = |lines: &[(u32, String)]| {
            lines.iter().map(|(at, text)| (*at, self.secrets.scrub(text))).collect()
        };
        let hunk = |hunk: &KeptHunk| format::Hunk {
            path: hunk.path.to_string(),
            index: hunk.index as u32,
            kind: hunk.kind.into(),
            section: self.secrets.scrub(&hunk.section),
            removed: lines(&hunk.removed),
            added: lines(&hunk.added),
        };
        // A patch that was not reduced may hold any file of the steps that it spans.
        let is_whole = if cause.hunks.is_empty() {
            !self.secrets.leaves_out_any()
        } else {
            cause.hunks.iter().all(|hunk| (self.admits)(&hunk.path))
        };
        if !is_whole {
            notes.push(format!(
                "The patch of step {step} is withheld, since it may show a file that was left out."
            ));
        }
        format::Cause {
            step,
            before,
            patch: if is_whole { self.secrets.scrub(&cause.patch) } else { String::new() },
            hunks: cause.hunks.iter().filter(|hunk| (self.admits)(&hunk.path)).map(hunk).collect(),
            undo_fixes: cause.undo_fixes,
            undo_extent: cause.undo_extent.into(),
            obstacles: self.texts(&cause.obstacles),
            failures: self.texts(&cause.failures),
            written_by: cause.written_by.iter().filter_map(self.number).take(MAX_NAMED_STEPS).collect(),
            had_read: cause.had_read.map(pair),
            arrived_by: cause.arrived_by.as_ref().and_then(self.number),
            origin: cause.origin.as_ref().map(|origin| format::Origin {
                kind: origin.kind.into(),
                exact: origin.exact,
                commit: origin.commit.as_ref().map(|commit| format::Commit {
                    id: commit.id.clone(),
                    author: commit.author.clone(),
                    subject: self.secrets.scrub(&commit.subject),
                    at: commit.at.0,
                }),
            }),
        }
    }

    fn texts(&self, texts: &[String]) -> Vec<String> {
        texts.iter().map(|text| self.secrets.scrub(text)).collect()
    }
}

fn pair(read: LinesRead) -> (u32, u32) {
    (read.seen, read.of)
}

fn origin(format::Origin { kind, exact, commit }: format::Origin, step: Step) -> Origin {
    let kind = kind.into();
    let commit = commit.map(|format::Commit { id, author, subject, at }| CommitInfo {
        id,
        author,
        subject,
        at: Timestamp(at),
    });
    let step = matches!(kind, OriginKind::Step | OriginKind::Outside).then_some(step);
    Origin { kind, step, commit, candidates: Vec::new(), exact }
}

fn lines_read((seen, of): (u32, u32)) -> LinesRead {
    LinesRead { seen: seen.min(of), of }
}

/// The finding has no `undo`: what it shows of a change proves nothing about what applying it would do.
pub(super) fn unpack(
    search: format::Search,
    session: &SessionId,
    steps: &[Step],
    states: &[TreeId],
) -> Result<Finding> {
    let step = |number: u32| named(steps, number, "step").cloned();
    let hunk = |hunk: format::Hunk| {
        Ok(KeptHunk {
            path: check::path(&hunk.path)?,
            index: hunk.index as usize,
            kind: hunk.kind.into(),
            section: hunk.section,
            removed: hunk.removed,
            added: hunk.added,
            today: None,
            witness: None,
        })
    };
    let cause = |cause: format::Cause| {
        Ok(Cause {
            secret_lines: Default::default(),
            step: step(cause.step)?,
            origin: cause
                .origin
                .map(|packed| step(cause.step).map(|step| origin(packed, step)))
                .transpose()?,
            arrived_by: cause.arrived_by.map(step).transpose()?,
            generated: None,
            patch: cause.patch,
            hunks: cause.hunks.into_iter().map(hunk).collect::<Result<_>>()?,
            undo_fixes: cause.undo_fixes,
            undo_extent: cause.undo_extent.into(),
            obstacles: cause.obstacles,
            failures: cause.failures,
            written_by: cause.written_by.into_iter().map(step).collect::<Result<_>>()?,
            had_read: cause.had_read.map(lines_read),
            before: *named(states, cause.before, "state")?,
        })
    };
    let traced = |file: format::Traced| {
        Ok(TracedFile {
            path: check::path(&file.path)?,
            lines: file.lines,
            had_read: file.had_read.map(lines_read),
        })
    };
    let run = |run: format::Run| RunRecord {
        purpose: run.purpose.into(),
        step: run.step,
        session: run.step.map(|_| session.clone()),
        target: None,
        is_altered: run.is_altered,
        narrowed: run.narrowed,
        verdict: run.verdict.into(),
        exit_code: run.exit_code,
        started_at: Timestamp(run.at),
        seconds: run.seconds,
        failures: run.failures,
        output: run.output,
    };
    let suspect = |(step, probability): (u32, f64)| Suspect {
        session: session.clone(),
        step,
        probability: probability.clamp(0.0, 1.0),
    };
    let range = |(first, last)| anyhow::Ok(StepRange { first: step(first)?, last: step(last)? });
    let mut causes = search.causes.into_iter().map(cause);
    Ok(Finding {
        command: search.command,
        classification: search.classification.into(),
        confidence: search.confidence.clamp(0.0, 1.0),
        notes: search.notes,
        failures: search.failures,
        output: search.output,
        first_bad_step: search.first_bad_step.map(step).transpose()?,
        last_good_step: search.last_good_step.map(step).transpose()?,
        range: search.range.map(range).transpose()?,
        culprit: causes.next().transpose()?,
        other_causes: causes.collect::<Result<_>>()?,
        unexplained: search.unexplained,
        flaky: search.failure_rates.map(|(before, after)| FailureRates { before, after }),
        rules_out_rate: search.rules_out_rate,
        pinned: search.pinned.iter().map(|path| check::path(path)).collect::<Result<_>>()?,
        trace: search.trace.into_iter().map(traced).collect::<Result<_>>()?,
        suspects: search.suspects.into_iter().map(suspect).collect(),
        states: search.states_searched as usize,
        interrupted: search.interrupted,
        stopped: search.interrupted,
        seconds: search.seconds,
        runs: search.runs.into_iter().map(run).collect(),
        from_bundle: true,
        ..Finding::default()
    })
}
