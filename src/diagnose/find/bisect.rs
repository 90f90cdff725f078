//! Finds where on a timeline the test last went from passing to failing.

use anyhow::Result;

use super::context::SearchContext;
use super::finding::{FailureRates, Purpose, Suspect};
use super::options::FindOptions;
use super::priors;
use super::tester::Tester;
use super::timeline::Timeline;
use crate::search::{
    ChangePoint, Conclusion, Evidence, History, Outcome, RatePrior, Shift, Tally, favouring, keep_farthest,
};

/// How many states are tried between a start and an end that both fail.
const SAMPLES: usize = 4;
/// How often a state must pass, and earlier and later ones fail, before that is taken for a fixed
/// test and not for luck.
const PASSES_OF_FIXED: u32 = 5;
const FAILURES_AROUND_FIXED: u32 = 3;

/// Two states of a timeline. Any between them cannot be tested.
#[derive(Clone, Copy, Debug)]
pub(super) struct Boundary {
    pub good: usize,
    pub bad: usize,
    pub probability: f64,
    pub evidence: Evidence,
    pub rates: FailureRates,
}

/// When [`locate`] stops.
#[derive(Clone, Debug)]
pub(super) enum Until {
    /// Two neighbours pass and fail, and no run has gone against that. It may still be luck.
    Edge,
    /// The boundary is as likely as the options ask. The outcomes are of runs that were made on other
    /// states, and count as runs of the states at these positions.
    Sure(Vec<(usize, Outcome)>),
}

/// Tries the start of a timeline, and a few more states if that fails like the end.
pub(super) fn may_have_passed(tester: &mut Tester<'_>, line: &Timeline<'_>) -> Result<bool> {
    if line.states[0].testable {
        tester.observe_new(Purpose::Search, &[line.subject(0)])?;
    }
    if tester.tally(line.tree(0)).failures == 0 || !line.states[0].testable {
        return Ok(true);
    }
    sample(tester, line)?;
    Ok(has_passed(tester, line))
}

/// Runs a few states of a timeline whose start fails, since the test may have passed in between.
fn sample(tester: &mut Tester<'_>, line: &Timeline<'_>) -> Result<()> {
    let mut spread: Vec<usize> = (1..=SAMPLES).rev().map(|nth| nth * line.last() / (SAMPLES + 1)).collect();
    spread.dedup();
    spread.retain(|&at| line.states[at].testable);
    for round in spread.chunks(tester.jobs()) {
        if has_passed(tester, line) {
            break;
        }
        tester.observe_new(Purpose::Search, &round.iter().map(|&at| line.subject(at)).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Whether any state but the last was seen to pass.
fn has_passed(tester: &Tester<'_>, line: &Timeline<'_>) -> bool {
    tallies(tester, line)[..line.last()].iter().any(|tally| tally.passes > 0)
}

fn tallies(tester: &Tester<'_>, line: &Timeline<'_>) -> Vec<Tally> {
    line.states
        .iter()
        .map(|state| if state.testable { tester.tally(state.tree) } else { Tally::default() })
        .collect()
}

/// Searches the states from `floor` on. `None` when the failure rate is the same in all that can
/// be tested. Earlier runs count, so asking again costs nothing unless new ones cast doubt.
pub(super) fn locate(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    line: &Timeline<'_>,
    floor: usize,
    until: &Until,
) -> Result<Option<Boundary>> {
    let (options, named) = (context.options, context.favoured());
    loop {
        let from = last_fixed(tester, line, floor, options)?;
        let states = &line.states[from..];
        let is_named: Vec<bool> = (from..=line.last())
            .map(|at| at > from && line.step(at).files.iter().any(|file| named.contains(file)))
            .collect();
        let mut weights = favouring(&is_named);
        if let Some(failure) = tester.target.failures().first() {
            let earlier = (from..=line.last())
                .map(|at| tester.priors.tally(line.tree(at), line.step(at).tree, failure));
            priors::adjust(&mut weights, &earlier.collect::<Result<Vec<_>>>()?);
        }
        let rates = if options.deterministic { RatePrior::deterministic() } else { RatePrior::rising() };
        let mut engine = ChangePoint::new(History::line(states.len()), rates)
            .with_weights(&weights)
            .with_confidence(options.confidence);
        for (at, state) in states.iter().enumerate() {
            if state.testable {
                tester.outcomes(state.tree).for_each(|outcome| engine.record(at, outcome));
            } else {
                engine.record(at, Outcome::Unresolved);
            }
        }
        if let Until::Sure(borrowed) = until {
            let in_range =
                borrowed.iter().filter_map(|&(at, outcome)| Some((at.checked_sub(from)?, outcome)));
            in_range.for_each(|(at, outcome)| engine.record(at, outcome));
        }

        let belief = engine.belief();
        let likely = belief.at.iter().enumerate().filter(|&(_, &probability)| probability >= 0.001);
        let suspect = |(at, &probability): (usize, &f64)| {
            let step = line.step(from + at);
            Suspect { session: step.session.clone(), step: step.number, probability }
        };
        tester.suspects = likely.map(suspect).collect();
        let edge = belief.likeliest.filter(|shift| matches!(until, Until::Edge) && is_edge(&engine, shift));
        let conclusion = belief.conclusion.or(edge.map(Conclusion::Change));
        // A run that is still under way may overturn the conclusion.
        if conclusion.is_some() && tester.finish_runs()? {
            continue;
        }
        let mut next = match conclusion {
            Some(Conclusion::Change(shift)) => {
                let (Some(&first), Some(&bad)) = (shift.positions.first(), shift.positions.last()) else {
                    return Ok(None);
                };
                return Ok(Some(Boundary {
                    good: from + first - 1,
                    bad: from + bad,
                    probability: shift.probability,
                    evidence: engine.evidence()[bad],
                    rates: FailureRates { before: shift.rate_before, after: shift.rate_after },
                }));
            }
            Some(_) => Vec::new(),
            None => engine.next(tester.jobs()),
        };
        if next.is_empty() && !tester.finish_runs()? {
            return Ok(None);
        }
        let busy: Vec<usize> = (0..states.len()).filter(|&at| tester.is_testing(states[at].tree)).collect();
        keep_farthest(&mut next, &busy, tester.jobs());
        tester.observe_some(
            Purpose::Search,
            &next.iter().map(|&at| line.subject(from + at)).collect::<Vec<_>>(),
        )?;
    }
}

fn is_edge(engine: &ChangePoint, shift: &Shift) -> bool {
    let ([bad], tallies) = (&shift.positions[..], engine.tallies()) else { return false };
    tallies[bad - 1].passes > 0 && tallies[*bad].failures > 0 && engine.evidence()[*bad].is_steady()
}

/// The engine expects one change, and would take a pass after a failure for flakiness. On a test
/// that proves steady, this gives the last state that passes after one that fails; else `floor`.
fn last_fixed(
    tester: &mut Tester<'_>,
    line: &Timeline<'_>,
    floor: usize,
    options: &FindOptions,
) -> Result<usize> {
    loop {
        let tallies = tallies(tester, line);
        let passing = (floor..line.last()).rfind(|&at| tallies[at].passes > 0).unwrap_or(floor);
        let Some(failing) = (floor..passing).rfind(|&at| tallies[at].failures > 0) else { return Ok(floor) };
        if options.deterministic {
            return Ok(passing);
        } else if tallies.iter().any(|tally| tally.is_mixed()) {
            return Ok(floor);
        }
        let wanted = [
            (passing, PASSES_OF_FIXED),
            (failing, FAILURES_AROUND_FIXED),
            (line.last(), FAILURES_AROUND_FIXED),
        ];
        match wanted.into_iter().find(|&(at, runs)| tallies[at].verdicts() + tallies[at].unresolved < runs) {
            Some((at, _)) => tester.observe(Purpose::Search, &[line.subject(at)])?,
            None => return Ok(passing),
        }
    }
}
