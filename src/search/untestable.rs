//! Which states are worth running. States that cannot be tested come in stretches (a half-done
//! refactoring), so one such result casts doubt on its neighbours.

use super::Tally;

/// The inside of a stretch is given up once it has been sampled at this many even intervals.
const SAMPLES: usize = 4;
/// The chance that a state midway between two untestable ones can be tested.
const ISLAND: f64 = 0.25;

/// For each position, the chance that a run there passes or fails. Zero means never to try.
pub(super) fn chances(tallies: &[Tally]) -> Vec<f64> {
    // Shifted by one, with a testable mark beyond each end. One timeout among verdicts is no bar.
    let tried = tallies.iter().enumerate().filter(|(_, tally)| **tally != Tally::default());
    let marks: Vec<(usize, bool)> = std::iter::once((0, true))
        .chain(tried.map(|(position, tally)| (position + 1, tally.unresolved <= 2 * tally.verdicts())))
        .chain([(tallies.len() + 1, true)])
        .collect();

    let mut chances = vec![1.0; tallies.len() + 2];
    for pair in marks.windows(2).filter(|pair| pair[0].1 != pair[1].1) {
        let ((from, leaving), (to, _)) = (pair[0], pair[1]);
        for (offset, chance) in chances[from..=to].iter_mut().enumerate() {
            let along = offset as f64 / (to - from) as f64;
            *chance = if leaving { 1.0 - along } else { along };
        }
    }
    for stretch in marks.split(|&(_, testable)| testable) {
        for pair in stretch.windows(2) {
            let (from, to, length) = (pair[0].0, pair[1].0, stretch[stretch.len() - 1].0 - stretch[0].0);
            let peak = if (to - from) * SAMPLES <= length { 0.0 } else { ISLAND };
            for (offset, chance) in chances[from..=to].iter_mut().enumerate() {
                let along = offset as f64 / (to - from) as f64;
                *chance = peak * 4.0 * along * (1.0 - along);
            }
        }
    }
    chances[1..=tallies.len()].to_vec()
}
