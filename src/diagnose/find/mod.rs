//! Finds the step that broke a test, reduces it to lines, and checks that undoing them mends the
//! last state. `docs/find.md` gives the rules.

mod answer;
mod bisect;
mod cause;
mod finding;
mod lab;
mod later_work;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

pub use finding::{
    Cause, Classification, FailureRates, Finding, LinesRead, Purpose, RunRecord, StepRange, Suspect,
    TracedFile, Undo, UndoExtent,
};

pub use later_work::LaterWork;

use self::bisect::Boundary;
use self::cause::{Break, Chain, Change, Check, Effect};
use self::lab::{Lab, OutOfRuns, excerpt, named};
use self::timeline::{State, Timeline};
use crate::ledger::Ledger;
use crate::model::{RelPath, StateQuality, Step, TreeId};
use crate::probe::{self, Ending, Failure, Fault, Interrupted, Prober, Run, Target};
use crate::project::redact;
use crate::search::{DEFAULT_CONFIDENCE, Evidence, Outcome};

/// How many runs a last state must pass to be called good: the fewest, and the most while they are quick.
const PASSING_RUNS: std::ops::RangeInclusive<u32> = 8..=60;
const QUICK_SECONDS: f64 = 30.0;
/// How many failures are traced to a cause, each by a search of its own.
const MOST_SEARCHES: usize = 6;

#[derive(Clone, Debug)]
pub struct FindOptions {
    /// Files and folders to keep at their last version in every run.
    pub pins: Vec<RelPath>,
    /// Believe every run.
    pub deterministic: bool,
    /// The probability at which the bisection stops.
    pub confidence: f64,
    pub max_runs: usize,
    pub reduce: bool,
    /// Take any failing exit code for the failure.
    pub any_failure: bool,
    /// How many runs make one verdict, and by what rule.
    pub retries: usize,
    pub stability: Stability,
    /// Begin with the steps that changed the files named in the failure.
    pub follow_trace: bool,
}

impl Default for FindOptions {
    fn default() -> Self {
        Self {
            pins: Vec::new(),
            deterministic: false,
            confidence: DEFAULT_CONFIDENCE,
            max_runs: 1000,
            reduce: true,
            any_failure: false,
            retries: 1,
            stability: Stability::Majority,
            follow_trace: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    Majority,
    RequireAllPass,
}

/// The history to search.
#[derive(Clone, Debug)]
pub struct Past {
    /// Oldest first. The last must have a tree, whose failure is the one looked for.
    pub steps: Vec<Step>,
    /// Where in `steps` the search begins, and then where else while it finds no state that passes.
    pub starts: Vec<usize>,
    /// The commit that a session began on whose states were rebuilt.
    pub commit: Option<TreeId>,
}

/// Where a search stands as a round of runs begins.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    pub purpose: Purpose,
    /// The steps about to be tested. Empty for states made of parts of steps.
    pub testing: &'a [u32],
    pub runs: &'a [RunRecord],
    pub suspects: &'a [Suspect],
}

impl Progress<'_> {
    /// Such as "testing step 12".
    pub fn doing(&self) -> String {
        let steps = self.testing.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        match self.purpose {
            Purpose::Search if self.runs.is_empty() => {
                "preparing a sandbox and testing the last state".into()
            }
            Purpose::Search if !steps.is_empty() => format!("testing step {steps}"),
            Purpose::Search => "testing the starting commit".into(),
            Purpose::Reduce => "narrowing it down to lines".into(),
            Purpose::Verify => "checking the answer".into(),
        }
    }
}

/// Cancelling the prober ends the search with what is known so far. New states are not flushed.
pub fn find<'a>(
    ledger: &'a Ledger,
    prober: Prober<'a>,
    past: &'a Past,
    options: &'a FindOptions,
    watch: &'a mut dyn FnMut(Progress<'_>),
) -> Result<Finding> {
    let started = Instant::now();
    let last = past.steps.last().and_then(|step| step.tree).context("the last step has no state")?;
    let command = redact(&prober.setup().command.to_string()).into_owned();
    let mut inquiry = Inquiry {
        ledger,
        past,
        options,
        lab: Lab::new(prober, options, watch),
        finding: Finding { command, ..Finding::default() },
        last,
        mended: last,
        failure: Failure::default(),
        named: BTreeSet::new(),
        in_command: Vec::new(),
        changes: FxHashMap::default(),
        lead: None,
    };
    if let Err(error) = inquiry.run() {
        if !error.is::<Interrupted>() && !error.is::<OutOfRuns>() {
            return Err(error);
        }
        inquiry.answer_early(error.is::<Interrupted>())?;
    }
    inquiry.describe_undo()?;
    let Inquiry { mut finding, lab, .. } = inquiry;
    finding.sandbox = lab.prober.sandbox_folder().map(|folder| folder.display().to_string());
    finding.pinned.sort();
    finding.pinned.dedup();
    Ok(Finding { runs: lab.records, seconds: started.elapsed().as_secs_f64(), ..finding })
}

/// One search in progress.
struct Inquiry<'a> {
    ledger: &'a Ledger,
    past: &'a Past,
    options: &'a FindOptions,
    lab: Lab<'a>,
    finding: Finding,
    last: TreeId,
    /// The last state without the causes found so far.
    mended: TreeId,
    /// How the last state fails.
    failure: Failure,
    /// The files that its output names.
    named: BTreeSet<RelPath>,
    in_command: Vec<RelPath>,
    /// Reductions already made, by their two states and their target.
    changes: FxHashMap<(TreeId, TreeId, Vec<Fault>), Change>,
    /// The best answer so far to the failure being looked for.
    lead: Option<(Break<'a>, Check)>,
}

impl<'a> Inquiry<'a> {
    fn run(&mut self) -> Result<()> {
        let Some(failed) = self.see_it_fail()? else { return Ok(()) };
        let files: Vec<RelPath> = self.ledger.files(self.last)?.into_iter().map(|(path, _)| path).collect();
        let setup = self.lab.prober.setup();
        let trace = probe::files_in_failure(&failed.output, setup.root(), &setup.cwd, &files);
        self.in_command =
            probe::files_in_command(&setup.command.to_string(), setup.root(), &setup.cwd, &files);
        self.named = trace.keys().filter(|_| self.options.follow_trace).cloned().collect();
        self.finding.trace = trace.into_iter().map(|(path, lines)| TracedFile::new(path, &lines)).collect();

        for &start in &self.past.starts {
            let whole = Timeline::new(&self.past.steps[start..]);
            for (line, pins) in self.pinnings(&whole)? {
                (self.finding.states, self.finding.pinned) = (line.states.len(), pins);
                if self.search(&line, &failed)? {
                    return Ok(());
                }
                self.lab.target = self.target(&failed, &self.failure.faults);
            }
        }
        self.finding.pinned = self.given_pins(&Timeline::new(&self.past.steps))?;
        if !self.search_from_commit()? {
            self.answer_without_step()?;
        }
        Ok(())
    }

    /// Runs the last state until it fails. `None` settles the search.
    fn see_it_fail(&mut self) -> Result<Option<Rc<Run>>> {
        let subject = (self.last, self.past.steps.last());
        loop {
            let passes = self.lab.tally(self.last).passes;
            let round =
                if passes == 0 { 1 } else { self.lab.jobs().min((PASSING_RUNS.end() - passes) as usize) };
            self.lab.observe(Purpose::Search, &vec![subject; round])?;
            let (runs, tally) = (self.lab.runs(self.last), self.lab.tally(self.last));
            let failed = runs.iter().rfind(|run| {
                tally.failures > 0 && run.exit_code().is_some() && !run.failure.faults.is_empty()
            });
            let failed = failed.or(runs.iter().find(|run| run.ending == Ending::TimedOut)).cloned();
            let shown = failed.as_ref().or(runs.last()).context("the test did not run")?.clone();
            self.finding.output = excerpt(&shown.output);
            let seconds: f64 = runs.iter().map(|run| run.duration.as_secs_f64()).sum();
            if let Some(failed) = failed {
                self.failure = failed.failure.clone();
                self.finding.failures = named(&self.failure.faults);
                self.lab.target = self.target(&failed, &self.failure.faults);
                self.lab.restate_verdicts();
                return Ok(Some(failed));
            } else if tally.unresolved > tally.passes {
                self.answer_cannot_run(&shown);
                return Ok(None);
            } else if self.options.deterministic
                || tally.passes
                    >= if seconds < QUICK_SECONDS { *PASSING_RUNS.end() } else { *PASSING_RUNS.start() }
            {
                self.answer_passes(tally.passes);
                return Ok(None);
            }
        }
    }

    fn target(&self, failed: &Run, faults: &[Fault]) -> Target {
        match self.options.any_failure && failed.ending != Ending::TimedOut {
            true => Target::any(),
            false => Target::among(failed, faults.to_vec()),
        }
    }

    /// The timeline under each set of pins that is worth a search, the most promising first.
    fn pinnings(&mut self, whole: &Timeline<'a>) -> Result<Vec<(Timeline<'a>, Vec<RelPath>)>> {
        let given = self.given_pins(whole)?;
        // A new file that the command names is the test, unless it is what broke.
        let mut new = given.clone();
        for file in &self.in_command {
            new.extend(self.ledger.entry(whole.tree(0), file)?.is_none().then(|| file.clone()));
        }
        // An old file may lack the test that the command selects.
        let named = self.in_command.iter().chain(self.finding.trace.iter().map(|file| &file.path));
        let tests = named.filter(|file| probe::is_test_file(file)).chain(&new).cloned().collect();

        let mut pinnings: Vec<(Timeline<'a>, Vec<RelPath>)> = Vec::new();
        for pins in [new, given, tests] {
            let line = whole.pinning(self.ledger, &pins)?;
            if pinnings.iter().any(|(other, _)| other.states == line.states) {
                continue;
            }
            self.lab.observe_new(Purpose::Search, &[line.subject(0)])?;
            let passes = self.lab.tally(line.tree(0)).passes > 0;
            pinnings.insert(if passes { 0 } else { pinnings.len() }, (line, pins));
            if passes {
                break;
            }
        }
        Ok(pinnings)
    }

    /// The files that `--pin` covers, in any state.
    fn given_pins(&self, line: &Timeline<'_>) -> Result<Vec<RelPath>> {
        let mut files = BTreeSet::new();
        for pin in &self.options.pins {
            files.extend(self.ledger.files_at(self.last, pin)?.into_iter().map(|(path, _)| path));
            let changed = line.steps.iter().flat_map(|step| &step.files);
            files.extend(changed.filter(|file| file.below(pin).is_some()).cloned());
        }
        Ok(files.into_iter().collect())
    }

    /// Traces each fault of the last state to its cause. Says whether any had one.
    fn search(&mut self, line: &Timeline<'a>, failed: &Run) -> Result<bool> {
        let mut open = self.failure.faults.clone();
        if self.options.any_failure {
            open.truncate(1);
        }
        // Those that the start has too come last, as do those that do not come every time.
        if open.len() > 1 {
            if !self.options.deterministic && self.lab.runs(self.last).len() == 1 {
                self.lab.observe(Purpose::Search, &[line.subject(line.last())])?;
            }
            let shown =
                |tree, fault: &Fault| self.lab.runs(tree).iter().filter(|run| run.shows(fault)).count();
            open.sort_by_key(|fault| {
                (shown(line.tree(0), fault) > 0, std::cmp::Reverse(shown(self.last, fault)))
            });
        }
        let (mut unexplained, mut searches) = (Vec::new(), 0);
        while !open.is_empty() && searches < MOST_SEARCHES {
            let fault = open.remove(0);
            self.lab.target = self.target(failed, std::slice::from_ref(&fault));
            let runs = self.lab.records.len();
            let chain = if self.may_have_passed(line)? { self.explain(line)? } else { Vec::new() };
            self.lead = None;
            searches += usize::from(self.lab.records.len() > runs);
            let Some((found, check)) = chain.last() else {
                unexplained.push(fault);
                continue;
            };
            let (bad, good) = (found.line.tree(found.boundary.bad), found.line.tree(found.boundary.good));
            let shown = |tree, fault: &Fault| self.lab.runs(tree).iter().any(|run| run.shows(fault));
            let is_explained = |fault: &mut Fault| match &check.result {
                Effect::Fixes(run) => {
                    Target::among(failed, vec![fault.clone()]).judge(run) == probe::Verdict::Pass
                }
                _ => shown(bad, fault) && !shown(good, fault),
            };
            let explained: Vec<Fault> =
                std::iter::once(fault).chain(open.extract_if(.., is_explained)).collect();
            self.answer_with(&chain, &explained)?;
            self.finding.unexplained = named(unexplained.iter().chain(&open));
        }
        let any = self.finding.culprit.is_some();
        self.finding.unexplained = if any { named(unexplained.iter().chain(&open)) } else { Vec::new() };
        Ok(any)
    }

    /// When no rebuilt state passes, the commit that the session began on still may. Then all the
    /// difference from there to today is reduced, and the steps that wrote what is left are named.
    fn search_from_commit(&mut self) -> Result<bool> {
        let Some(commit) = self.past.commit.filter(|_| self.options.reduce) else { return Ok(false) };
        let steps = &self.past.steps[self.past.starts[0]..];
        let end = State { tree: self.last, made_by: steps.len() - 1, testable: true };
        let line = Timeline {
            steps,
            states: vec![
                State { tree: commit, made_by: 0, ..end },
                State { made_by: 1, testable: false, ..end },
                end,
            ],
        };
        let line = line.pinning(self.ledger, &self.finding.pinned)?;
        let (before, bad) = (line.tree(0), self.lab.tally(self.last));
        self.lab.observe_new(Purpose::Search, &[(before, None)])?;
        let evidence = Evidence { good: self.lab.tally(before), bad };
        if steps.len() < 2 || self.lab.decide((before, None), evidence, 1)? != Outcome::Pass {
            return Ok(false);
        }
        let change = self.shrink(before, self.last, evidence)?;
        if line.writers(self.ledger, 1..=steps.len() - 1, &change.hunks)?.is_empty() {
            let files: BTreeSet<_> = change.hunks.iter().map(|hunk| hunk.path.as_str()).collect();
            self.note(format!(
                "The commit that the session began on passes. The cause is in {}, where no step is known to have \
                 made it; `commit-delta` gives the lines.",
                Vec::from_iter(files).join(", ")
            ));
            return Ok(false);
        }
        let check = self.check_narrow_undo(&change)?;
        let rates = FailureRates {
            before: change.evidence.good.failure_rate(),
            after: change.evidence.bad.failure_rate(),
        };
        let probability = answer::trust(StateQuality::Unknown);
        let boundary = Boundary { good: 0, bad: line.last(), probability, evidence, rates };
        self.note(
            "No rebuilt state passes, so everything since the commit that the session began on was reduced.",
        );
        let chain: Chain<'a> = vec![(Break { line, boundary, change, mended: None }, check)];
        self.answer_with(&chain, &self.failure.faults.clone())?;
        Ok(true)
    }

    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.finding.notes.contains(&note) {
            self.finding.notes.push(note);
        }
    }
}
