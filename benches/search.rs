//! Counts the runs and wrong answers of both searches on simulated tests. Seeded, so the tables in
//! `docs/reference/benchmarks.md` come out the same anywhere: `cargo bench --bench search [-- bisect|reduce]`.
//! Exits 1 if a promised figure is missed.

use std::process::ExitCode;

use agentcov::search::{
    Beta, ChangePoint, Conclusion, GROUP_TRIALS, History, Item, Outcome, RatePrior, Trial, favouring, reduce,
};
use fastrand::Rng;

const SIZES: [(usize, usize); 3] = [(30, 5), (93, 14), (500, 40)];
const RATES: [(f64, f64); 6] = [(0.0, 1.0), (0.0, 0.5), (0.0, 0.2), (0.1, 0.9), (0.01, 0.2), (0.1, 0.4)];

fn main() -> ExitCode {
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| asked.is_empty() || asked.iter().any(|word| word == part);
    let mut missed = Vec::new();
    if wanted("bisect") {
        bisect_tables(&mut missed);
    }
    if wanted("reduce") {
        reduce_tables(&mut missed);
    }
    for promise in &missed {
        println!("MISSED: {promise}");
    }
    ExitCode::from(u8::from(!missed.is_empty()))
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

fn row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {name} | {} |", Vec::from_iter(cells).join(" | "));
}

/// Means over many searches.
#[derive(Clone, Copy, Default)]
struct Score {
    runs: f64,
    rounds: f64,
    wrong: f64,
}

impl Score {
    fn mean(trials: u64, one: impl Fn(&mut Rng) -> Self) -> Self {
        (0..trials).map(|seed| one(&mut Rng::with_seed(seed))).fold(Self::default(), |sum, one| Self {
            runs: sum.runs + one.runs / trials as f64,
            rounds: sum.rounds + one.rounds / trials as f64,
            wrong: sum.wrong + one.wrong / trials as f64,
        })
    }

    fn cell(self) -> String {
        format!("{:.1} ({:.1}%)", self.runs, 100.0 * self.wrong)
    }
}

#[derive(Clone)]
struct Bisection {
    steps: usize,
    rates: (f64, f64),
    prior: RatePrior,
    jobs: usize,
    /// How often the tenth of the steps that a failure names includes the guilty one.
    hint: Option<f64>,
}

impl Bisection {
    fn new(steps: usize, rates: (f64, f64)) -> Self {
        Self { steps, rates, prior: RatePrior::rising(), jobs: 1, hint: None }
    }

    fn score(&self) -> Score {
        Score::mean(if self.steps > 100 { 100 } else { 300 }, |random| self.once(random))
    }

    fn once(&self, random: &mut Rng) -> Score {
        let guilty = random.usize(1..=self.steps);
        let mut search = ChangePoint::new(History::line(self.steps + 1), self.prior.clone());
        if let Some(right) = self.hint {
            let mut named: Vec<bool> = (0..=self.steps).map(|_| random.f64() < 0.1).collect();
            named[guilty] = random.f64() < right;
            search = search.with_weights(&favouring(&named));
        }
        let mut score = Score::default();
        loop {
            let changed = self.rates.0 != self.rates.1;
            match search.conclusion() {
                Some(Conclusion::Change(shift)) => {
                    return Score { wrong: f64::from(!changed || shift.positions != [guilty]), ..score };
                }
                Some(_) => return Score { wrong: f64::from(changed), ..score },
                None => score.rounds += 1.0,
            }
            for step in search.next(self.jobs) {
                let fails = random.f64() < if step >= guilty { self.rates.1 } else { self.rates.0 };
                search.record(step, if fails { Outcome::Fail } else { Outcome::Pass });
                score.runs += 1.0;
            }
        }
    }
}

fn bisect_tables(missed: &mut Vec<String>) {
    let name = |(old, new): (f64, f64)| format!("{old} to {new}");
    heading("Mean runs (wrong answers)", &["Failure rate", "40 steps", "100", "1000"]);
    for rates in RATES {
        let cell = |steps: usize| {
            let bisection = Bisection::new(steps, rates);
            if !RATES[..2].contains(&rates) {
                return bisection.score().cell();
            }
            // A promise gets more trials.
            let score = Score::mean(if steps > 100 { 300 } else { 1500 }, |random| bisection.once(random));
            if rates == RATES[0] && (score.runs > (steps as f64).log2() + 5.0 || score.wrong > 0.0) {
                missed.push(format!("under log2 N + 5 runs on a steady test of {steps} steps"));
            }
            if score.wrong > 0.05 {
                missed.push(format!("at most 5% wrong on a half-failing test of {steps} steps"));
            }
            score.cell()
        };
        row(&name(rates), [40, 100, 1000].map(cell));
    }

    heading("Looking for a rise or a fall in 100 commits", &["Failure rate", "Runs"]);
    for rates in RATES.into_iter().chain([(0.3, 0.6), (1.0, 0.0)]) {
        let prior = RatePrior::either_way(Beta::JEFFREYS, Beta::JEFFREYS);
        let bisection = Bisection { prior, ..Bisection::new(100, rates) };
        let score = Score::mean(5000, |random| bisection.once(random));
        // The worst of these rates is wrong about 5% of the time, give or take 0.3 points.
        if RATES.contains(&rates) && score.wrong > 0.06 {
            missed.push(format!("at most 6% of commits wrong at {}", name(rates)));
        }
        row(&name(rates), [score.cell()]);
    }

    heading("No change in 100 steps: mean runs (a step blamed)", &["Failure rate", "Runs"]);
    for rate in [1.0, 0.0, 0.3] {
        row(&rate.to_string(), [Bisection::new(100, (rate, rate)).score().cell()]);
    }

    let columns =
        ["Failure rate", "Plain bisection", "Hint right 75%", "Hint always wrong", "Rounds, 4 jobs"];
    heading("Variants at 100 steps", &columns);
    for rates in [RATES[0], RATES[1]] {
        let plain = Bisection::new(100, rates);
        let parallel = Bisection { jobs: 4, ..plain.clone() };
        let cells = [
            Bisection { prior: RatePrior::deterministic(), ..plain.clone() }.score().cell(),
            Bisection { hint: Some(0.75), ..plain.clone() }.score().cell(),
            Bisection { hint: Some(0.0), ..plain }.score().cell(),
            format!("{:.1}", parallel.score().rounds),
        ];
        row(&name(rates), cells);
    }
}

#[derive(Clone, Copy, Default)]
struct Reducing {
    size: (usize, usize),
    culprits: usize,
    one_file: bool,
    jobs: usize,
    /// The shares of hunks that use another, of those uses that are guessed, and that an error shows.
    uses: f64,
    guessed: f64,
    shown: f64,
}

impl Reducing {
    fn score(self) -> Score {
        Score::mean(if self.uses > 0.0 && self.size.0 > 100 { 50 } else { 300 }, |random| self.once(random))
    }

    fn once(self, random: &mut Rng) -> Score {
        let (count, files) = self.size;
        let shares: Vec<f64> = (0..files).map(|_| -(1.0 - random.f64()).ln()).collect();
        let mut groups: Vec<usize> = (0..files).collect();
        while groups.len() < count {
            let mut left = random.f64() * shares.iter().sum::<f64>();
            groups.extend(shares.iter().position(|share| {
                left -= share;
                left <= 0.0
            }));
        }
        groups.sort_unstable();

        let mut ranked: Vec<usize> = (0..count).collect();
        random.shuffle(&mut ranked);
        let is_roomy = |file: &usize| groups.iter().filter(|&group| group == file).count() >= self.culprits;
        let home = ranked.iter().map(|&hunk| groups[hunk]).find(is_roomy).filter(|_| self.one_file);
        let eligible = ranked.iter().copied().filter(|&hunk| home.is_none_or(|file| groups[hunk] == file));
        let culprits: Vec<usize> = eligible.take(self.culprits).collect();

        random.shuffle(&mut ranked);
        let item = |&group: &usize| Item { weight: 1.0 / count as f64, group, needs: Vec::new() };
        let (mut items, mut edges) = (Vec::from_iter(groups.iter().map(item)), Vec::new());
        for (rank, &user) in ranked.iter().enumerate() {
            let near = random.bool();
            let earlier =
                ranked[..rank].iter().copied().filter(|&hunk| !near || groups[hunk] == groups[user]);
            if let Some(definition) =
                random.choice(Vec::from_iter(earlier)).filter(|_| random.f64() < self.uses)
            {
                edges.push((user, definition, random.f64() < self.shown));
                items[user].needs.extend((random.f64() < self.guessed).then_some(definition));
            }
            if self.guessed > 0.0 && self.guessed < 1.0 && random.f64() < 0.05 {
                items[user].needs.push(random.usize(..count));
            }
        }
        edges.sort_unstable();

        let test = |set: &[usize]| {
            let holds = |hunk: &usize| set.binary_search(hunk).is_ok();
            match edges.iter().find(|(user, definition, _)| holds(user) && !holds(definition)) {
                Some(&(user, definition, shown)) => Trial {
                    outcome: Outcome::Unresolved,
                    lacked: Vec::from_iter(shown.then_some((user, definition))),
                },
                None if culprits.iter().all(holds) => Outcome::Fail.into(),
                None => Outcome::Pass.into(),
            }
        };
        let mut score = Score { runs: 2.0, rounds: if self.jobs > 1 { 1.0 } else { 2.0 }, wrong: 0.0 };
        let reduction = reduce::<()>(items, self.jobs, GROUP_TRIALS, |sets| {
            score.runs += sets.len() as f64;
            score.rounds += 1.0;
            Ok(sets.iter().map(|set| test(set)).collect())
        });
        let kept = reduction.kept;
        let spare =
            |index: usize| test(&[&kept[..index], &kept[index + 1..]].concat()).outcome == Outcome::Fail;
        Score {
            wrong: f64::from(test(&kept).outcome != Outcome::Fail || (0..kept.len()).any(spare)),
            ..score
        }
    }
}

fn reduce_tables(missed: &mut Vec<String>) {
    let mut runs = |case: Reducing| {
        let score = case.score();
        if score.wrong > 0.0 {
            missed.push(format!("every reduction of {} hunks is 1-minimal", case.size.0));
        }
        format!("{:.1}", score.runs)
    };
    heading("Reduction: mean runs, both ends included", &["Culprits", "30 hunks", "93", "500"]);
    for (culprits, one_file) in
        [(1, false), (2, false), (3, false), (5, false), (2, true), (3, true), (5, true)]
    {
        let name = format!("{culprits}{}", if one_file { " in one file" } else { "" });
        row(&name, SIZES.map(|size| runs(Reducing { size, culprits, one_file, ..Reducing::default() })));
    }

    heading(
        "When 30% of hunks use another: 1 culprit / 3 culprits",
        &["Uses known", "30 hunks", "93", "500"],
    );
    for (name, guessed, shown) in [
        ("All guessed", 1.0, 0.0),
        ("80% guessed, 80% shown by errors", 0.8, 0.8),
        ("80% guessed", 0.8, 0.0),
        ("80% shown by errors", 0.0, 0.8),
        ("None", 0.0, 0.0),
    ] {
        let case =
            |size, culprits| Reducing { size, culprits, uses: 0.3, guessed, shown, ..Reducing::default() };
        row(name, SIZES.map(|size| [1, 3].map(|culprits| runs(case(size, culprits))).join(" / ")));
    }

    heading("Rounds at 93 hunks", &["Culprits", "1 job", "2", "4", "8"]);
    for culprits in [1, 3, 5] {
        let case = |jobs| Reducing { size: SIZES[1], culprits, jobs, ..Reducing::default() };
        row(&culprits.to_string(), [1, 2, 4, 8].map(|jobs| format!("{:.1}", case(jobs).score().rounds)));
    }
}
