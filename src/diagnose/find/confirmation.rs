//! Confirms a boundary with runs that the search has to make anyway.
//!
//! Bisection takes a few more runs to rule out luck, and then the reduction and the undo repeat their
//! own. So those go first. The last state without the change says as much as the state before the
//! change, since both pass only if no earlier change is the cause. The guilty lines alone say as much
//! as the state after it.

use anyhow::Result;

use super::bisect::Boundary;
use super::change::{Premature, Reductions};
use super::check;
use super::context::SearchContext;
use super::tester::Tester;
use super::timeline::Timeline;
use crate::diagnose::undo::Undone;
use crate::model::TreeId;
use crate::runner::Subject;
use crate::search::Outcome;

/// Reduces the change at an unconfirmed boundary and undoes it on `base`. Gives the outcomes that the
/// bisection may count, which is none unless every run agreed with the boundary.
pub(super) fn borrowed_outcomes(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    reductions: &mut Reductions,
    line: &Timeline<'_>,
    Boundary { good, bad, evidence, .. }: Boundary,
    base: TreeId,
) -> Result<Vec<(usize, Outcome)>> {
    let change = match reductions.reduce(context, tester, [line.tree(good), line.tree(bad)], evidence, false)
    {
        Err(error) if error.is::<Premature>() => return Ok(Vec::new()),
        reduced => reduced?,
    };
    let Undone::Clean(undone) = check::undone(context, &change, change.narrowest().without, base)? else {
        return Ok(Vec::new());
    };
    tester.decide(Subject::tree(undone), evidence, context.options.least_passes())?;
    // A state of the timeline is counted already.
    let own = |tree| {
        if line.states.iter().any(|state| state.tree == tree) {
            Default::default()
        } else {
            tester.tally(tree)
        }
    };
    let (without, alone) = (own(undone), own(change.only));
    if tester.tally(undone).failures > 0 || alone.passes > 0 {
        return Ok(Vec::new());
    }
    // The lines were picked for their first failure, so only the later ones are evidence.
    let failures = std::iter::repeat_n((bad, Outcome::Fail), alone.failures.saturating_sub(1) as usize);
    Ok(failures.chain(std::iter::repeat_n((good, Outcome::Pass), without.passes as usize)).collect())
}
