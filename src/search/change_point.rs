//! Bayesian bisection: finds the state at which a test's failure rate changed, be the test steady
//! or flaky. The caller asks where to run, records what happened, and stops at a conclusion.
//!
//! The belief is worked out afresh from the counts of runs, in logarithms, so it does not drift and
//! the order of runs does not matter. Positions that the runs so far cannot tell apart share one
//! evaluation of the rate pairs, so a step costs a few passes over the history.

use rustc_hash::FxHashMap;

use super::rates::{GRID, RATES, divergence, entropy};
use super::{Evidence, History, Outcome, RatePrior, Tally, untestable};

/// At 0.95 a test that fails half its runs is blamed on the wrong state too often.
pub const DEFAULT_CONFIDENCE: f64 = 0.97;
/// Ruling out ever smaller changes takes ever more runs, so no more than this is asked of "none".
const NO_CHANGE_CONFIDENCE: f64 = 0.95;
/// Plain bisection goes on until one position is left, whatever the weights.
const CERTAIN: f64 = 1.0 - 1e-7;
/// A search that stops early has mostly been lucky, and its runs make the two rates look further
/// apart than they are. So the doubt grows by one of these over the number of runs, for runs that
/// disagree on neither side of the change, on one, or on both. They are set by simulation.
const LUCKY_RUNS: [f64; 3] = [0.0, 30.0, 200.0];
/// How many combinations of the outcomes of parallel runs are weighed when choosing one more.
const FUTURES: usize = 16;

/// A search in progress.
#[derive(Clone, Debug)]
pub struct ChangePoint {
    history: History,
    rates: RatePrior,
    weights: Vec<f64>,
    confidence: f64,
    tallies: Vec<Tally>,
}

/// A change in the failure rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Shift {
    /// The first state with the new rate is one of these, in order. There are several when
    /// untestable states lie at the boundary; on a line, all but the last are those.
    pub positions: Vec<usize>,
    /// Lower than the sum of their beliefs on a flaky test, the more so the fewer the runs.
    pub probability: f64,
    /// The expected failure rates, given that the change is here.
    pub rate_before: f64,
    pub rate_after: f64,
}

impl Shift {
    fn among(positions: Vec<usize>, changes: &[Moments]) -> Self {
        let mass: f64 = positions.iter().map(|&at| changes[at].mass).sum();
        let rate = |side: usize| positions.iter().map(|&at| changes[at].rate[side]).sum::<f64>() / mass;
        Self { probability: mass.min(1.0), rate_before: rate(0), rate_after: rate(1), positions }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    Change(Shift),
    /// Every state that can be tested fails at about this rate.
    NoChange {
        rate: f64,
        probability: f64,
    },
    /// Fewer than two states can be tested.
    Untestable,
}

/// What the runs so far say.
#[derive(Clone, Debug)]
pub struct Belief {
    /// For each position, the probability that it is the first with the new rate.
    pub at: Vec<f64>,
    /// What is left: the probability that the rate is the same everywhere.
    pub no_change: f64,
    /// The likeliest change, however unlikely. `None` when no two states can be compared.
    pub likeliest: Option<Shift>,
    /// Set once the search is sure enough to stop.
    pub conclusion: Option<Conclusion>,
}

impl Belief {
    /// What remains unknown about where the change is, in bits.
    pub fn entropy(&self) -> f64 {
        self.at.iter().chain([&self.no_change]).filter(|&&p| p > 0.0).map(|p| p * p.recip().log2()).sum()
    }
}

/// Sums over rates, each term weighted by its probability.
#[derive(Clone, Copy, Default)]
struct Moments {
    mass: f64,
    /// Of the failure rate, before and after the change.
    rate: [f64; 2],
    /// Of the entropy of one run, likewise.
    noise: [f64; 2],
}

impl Moments {
    fn add(&mut self, mass: f64, rates: [usize; 2]) {
        self.mass += mass;
        for (side, rate) in rates.into_iter().enumerate() {
            self.rate[side] += mass * RATES[rate].fail;
            self.noise[side] += mass * RATES[rate].entropy;
        }
    }

    fn times(self, factor: f64) -> Self {
        let scale = |pair: [f64; 2]| pair.map(|sum| sum * factor);
        Self { mass: self.mass * factor, rate: scale(self.rate), noise: scale(self.noise) }
    }
}

impl ChangePoint {
    /// Nothing is assumed of the two ends: record their runs like any other.
    pub fn new(history: History, rates: RatePrior) -> Self {
        let len = history.len();
        let tallies = vec![Tally::default(); len];
        Self { history, rates, weights: Vec::new(), confidence: DEFAULT_CONFIDENCE, tallies }
            .with_weights(&[])
    }

    /// How likely each position is to be the change, in any unit; see [`super::favouring`].
    /// Position 0's is ignored, a missing one is 1, and all zeros say nothing.
    pub fn with_weights(mut self, weights: &[f64]) -> Self {
        let given = |position| weights.get(position).map_or(1.0, |weight: &f64| weight.clamp(0.0, 1e100));
        let total: f64 = (1..self.history.len()).map(given).sum();
        let even = 1.0 / (self.history.len() as f64 - 1.0);
        let share = |position| if total > 0.0 { given(position) / total } else { even };
        self.weights = (0..self.history.len()).map(|at| if at == 0 { 0.0 } else { share(at) }).collect();
        self
    }

    /// The probability that one position must reach.
    pub fn with_confidence(mut self, confidence: f64) -> Self {
        self.confidence = confidence;
        self
    }

    pub fn record(&mut self, position: usize, outcome: Outcome) {
        self.tallies[position].add(outcome);
    }

    /// The runs recorded at each position.
    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    /// For each position, the runs of the states that lack its change and of those that hold it.
    pub fn evidence(&self) -> Vec<Evidence> {
        Self::split(&self.history, &self.tallies)
    }

    fn split(history: &History, tallies: &[Tally]) -> Vec<Evidence> {
        let all: Tally = tallies.iter().copied().sum();
        let failures = history.sum_descendants(tallies.iter().map(|tally| tally.failures).collect());
        let passes = history.sum_descendants(tallies.iter().map(|tally| tally.passes).collect());
        let split = |(failures, passes)| Evidence {
            good: Tally { passes: all.passes - passes, failures: all.failures - failures, unresolved: 0 },
            bad: Tally { passes, failures, unresolved: 0 },
        };
        failures.into_iter().zip(passes).map(split).collect()
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        self.belief().conclusion
    }

    pub fn belief(&self) -> Belief {
        self.assess().0
    }

    /// The belief, and the states that must still be run before a sure change can be named: an
    /// answer's edges are seen, not presumed.
    fn assess(&self) -> (Belief, Vec<usize>) {
        let (changes, constant) = self.posterior(&self.tallies);
        let testable: Vec<bool> = untestable::chances(&self.tallies).iter().map(|&p| p > 0.0).collect();
        let was_run = |at: usize| self.tallies[at].verdicts() > 0;

        let (prints, everywhere) = self.fingerprints(|at| testable[at]);
        let (mut unseen, mut unseen_rate) = (constant.mass, constant.rate[0]);
        let mut masses: FxHashMap<u64, (usize, f64)> = FxHashMap::default();
        for (at, (&print, change)) in prints.iter().zip(&changes).enumerate() {
            if print == 0 || print == everywhere {
                unseen += change.mass;
                unseen_rate += change.rate[usize::from(print != 0)];
            } else if change.mass > 0.0 {
                masses.entry(print).or_insert((at, 0.0)).1 += change.mass;
            }
        }
        let best = masses.into_values().max_by(|a, b| a.1.total_cmp(&b.1));
        let evidence = self.evidence();
        let discounted = |mass: f64, at: usize| {
            if self.rates.is_deterministic() { mass } else { less_luck(mass, evidence[at]) }
        };
        let like = |prints: &[u64], best: usize| {
            let alike = (1..prints.len()).filter(|&at| prints[at] == prints[best] && self.weights[at] > 0.0);
            let shift = Shift::among(alike.collect(), &changes);
            Shift { probability: discounted(shift.probability, best), ..shift }
        };
        let mut likeliest = best.map(|(at, _)| like(&prints, at));

        let (for_change, for_none) = if self.rates.is_deterministic() {
            (CERTAIN, CERTAIN)
        } else {
            (self.confidence.min(CERTAIN), self.confidence.min(NO_CHANGE_CONFIDENCE))
        };
        let (mut conclusion, mut edges) = (None, Vec::new());
        if testable.iter().filter(|&&testable| testable).count() < 2 {
            conclusion = Some(Conclusion::Untestable);
        } else if let Some((at, _)) = best.filter(|&(at, mass)| discounted(mass, at) >= for_change) {
            let shift = like(&self.fingerprints(was_run).0, at);
            edges.extend(shift.positions.iter().filter(|&&at| testable[at] && !was_run(at)));
            if edges.is_empty() {
                (likeliest, conclusion) = (Some(shift.clone()), Some(Conclusion::Change(shift)));
            }
        } else if unseen >= for_none && (0..testable.len()).any(was_run) {
            conclusion =
                Some(Conclusion::NoChange { rate: unseen_rate / unseen, probability: unseen.min(1.0) });
        }
        let at = changes.iter().map(|change| change.mass).collect();
        (Belief { at, no_change: constant.mass, likeliest, conclusion }, edges)
    }

    /// Two changes can be told apart only by a state that holds one and lacks the other. This gives
    /// a fingerprint of the `usable` states that hold each change, and that of them all.
    fn fingerprints(&self, usable: impl Fn(usize) -> bool) -> (Vec<u64>, u64) {
        let marks: Vec<u64> =
            (0..self.history.len()).map(|at| if usable(at) { mark(at) } else { 0 }).collect();
        let all = marks.iter().sum();
        (self.history.sum_descendants(marks), all)
    }

    /// Up to `jobs` positions to run at once, the most informative first. One may come twice.
    /// Empty only when nothing can be tested; ask [`Self::conclusion`] whether to go on.
    pub fn next(&self, jobs: usize) -> Vec<usize> {
        let mut chances = untestable::chances(&self.tallies);
        let edges = self.assess().1;
        if !edges.is_empty() {
            for (at, chance) in chances.iter_mut().enumerate() {
                *chance *= f64::from(edges.binary_search(&at).is_ok());
            }
        }
        let mut futures = vec![(1.0, self.tallies.clone())];
        let mut chosen = Vec::new();
        while chosen.len() < jobs {
            let forecasts: Vec<_> = futures.iter().map(|(_, tallies)| self.forecast(tallies)).collect();
            let worth = |at: usize| {
                let gains = futures.iter().zip(&forecasts).map(|((p, _), forecast)| p * forecast[at].gain);
                chances[at] * gains.sum::<f64>()
            };
            let open = (0..chances.len()).filter(|&at| chances[at] > 0.0).map(|at| (at, worth(at)));
            let Some((best, worth)) = open.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            if worth < 1e-6 && !chosen.is_empty() {
                break;
            }
            chosen.push(best);
            if self.tallies[best].verdicts() == 0 && chances[best] < 1.0 {
                chances[best] = 0.0;
            }
            let mut branches = Vec::new();
            for ((p, tallies), forecast) in futures.into_iter().zip(&forecasts) {
                let fail = forecast[best].fail;
                for (outcome, chance) in [(Outcome::Fail, fail), (Outcome::Pass, 1.0 - fail)] {
                    let mut tallies = tallies.clone();
                    tallies[best].add(outcome);
                    branches.push((p * chance, tallies));
                }
            }
            branches.sort_by(|a, b| b.0.total_cmp(&a.0));
            branches.truncate(FUTURES);
            futures = branches;
        }
        chosen
    }

    fn forecast(&self, tallies: &[Tally]) -> Vec<Forecast> {
        let (changes, constant) = self.posterior(tallies);
        let expected = |of: fn(&Moments) -> [f64; 2]| {
            let before = of(&constant)[0] + changes.iter().map(|change| of(change)[0]).sum::<f64>();
            let steps: Vec<f64> = changes.iter().map(of).map(|[before, after]| after - before).collect();
            self.history.sum_ancestors(&steps).into_iter().map(move |held| before + held)
        };
        let fails = expected(|moments| moments.rate);
        let Some(favourite) = changes.iter().position(|change| (0.5..CERTAIN).contains(&change.mass)) else {
            let runs = fails.zip(expected(|moments| moments.noise));
            return runs.map(|(fail, noise)| Forecast { fail, gain: entropy(fail) - noise }).collect();
        };
        // What is left is mostly to confirm it, so learning more of the rates is worth little.
        let Moments { mass, rate, .. } = changes[favourite];
        let only_favourite = Vec::from_iter((0..changes.len()).map(|at| f64::from(at == favourite)));
        let forecast = |(fail, holds): (f64, f64)| {
            let share = rate[usize::from(holds > 0.0)];
            Forecast { fail, gain: divergence(share / mass, (fail - share) / (1.0 - mass)) }
        };
        fails.zip(self.history.sum_ancestors(&only_favourite)).map(forecast).collect()
    }

    /// The posterior of a change at each position, and of none.
    fn posterior(&self, tallies: &[Tally]) -> (Vec<Moments>, Moments) {
        let fit =
            |runs: Tally| -> [f64; GRID] { std::array::from_fn(|rate| RATES[rate].ln_likelihood(runs)) };

        // Each sum is kept with the logarithm of its unit, since likelihoods underflow.
        let mut known: FxHashMap<Tally, (f64, Moments)> = FxHashMap::default();
        let evidence = Self::split(&self.history, tallies);
        let splits = || evidence.iter().zip(&self.weights);
        for (split, _) in splits().filter(|(_, weight)| **weight > 0.0) {
            known.entry(split.bad).or_insert_with(|| {
                let (before, after) = (fit(split.good), fit(split.bad));
                let pairs = self.rates.changes.iter();
                scaled_sum(pairs.map(|&(old, new, prior)| ([old, new], prior, before[old] + after[new])))
            });
        }
        let everywhere = fit(tallies.iter().copied().sum());
        let rates = self.rates.constant.iter().enumerate().filter(|(_, prior)| **prior > 0.0);
        let mut constant = scaled_sum(rates.map(|(rate, &prior)| ([rate; 2], prior, everywhere[rate])));

        let unit = known.values().map(|&(unit, _)| unit).fold(constant.0, f64::max);
        for (own, moments) in known.values_mut().chain([&mut constant]) {
            *moments = moments.times((*own - unit).exp());
        }
        let changes: Vec<Moments> = splits()
            .map(|(split, &weight)| {
                known.get(&split.bad).map_or(Moments::default(), |sum| sum.1.times(weight))
            })
            .collect();
        let share = (constant.1.mass + changes.iter().map(|change| change.mass).sum::<f64>()).recip();
        (changes.into_iter().map(|change| change.times(share)).collect(), constant.1.times(share))
    }
}

/// The probability of a change, given the runs on its two sides. Even odds and less are left alone.
fn less_luck(probability: f64, Evidence { good, bad }: Evidence) -> f64 {
    let noisy = [good, bad].iter().filter(|side| side.is_mixed()).count();
    let runs = f64::from(good.verdicts() + bad.verdicts()).max(1.0);
    let doubt = (1.0 - probability).max(0.0) * (1.0 + LUCKY_RUNS[noisy] / runs);
    (probability / (probability + doubt)).max(probability.min(0.5))
}

/// What to expect of one more run at a position.
struct Forecast {
    fail: f64,
    /// The mutual information between its outcome and the hypotheses. Once a position is likelier than
    /// not, how much its log odds should rise if it is right (Chernoff's rule).
    gain: f64,
}

/// Sums terms of (rates, prior, log likelihood) in units of the best likelihood, which it also gives.
fn scaled_sum(terms: impl Iterator<Item = ([usize; 2], f64, f64)> + Clone) -> (f64, Moments) {
    let unit = terms.clone().map(|(.., ln)| ln).fold(f64::MIN, f64::max);
    let mut sum = Moments::default();
    for (rates, prior, ln) in terms {
        sum.add(prior * (ln - unit).exp(), rates);
    }
    (unit, sum)
}

/// A scattered number above zero, small enough that millions can be summed.
fn mark(position: usize) -> u64 {
    let stir = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (stir(stir(stir(position as u64 + 1))) >> 24) + 1
}

#[cfg(test)]
mod tests;
