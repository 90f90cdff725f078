//! Goes on into git's history when no recorded state passes.

use anyhow::Result;

use super::context::SearchContext;
use super::finding::Purpose;
use super::past::distances;
use super::tester::Tester;
use super::timeline::Timeline;
use crate::model::{RelPath, TreeId};

pub(super) enum Reach<'a> {
    /// There is no commit to test.
    Nothing,
    /// Every commit that was tried fails too. This is the latest one's state.
    AllFail(TreeId),
    /// The whole timeline, led by the commits from one that does not fail.
    From(Timeline<'a>),
}

/// Tests commits ever further back from the one that the record began on, with `pins` held.
pub(super) fn reach_back<'a>(
    context: &SearchContext<'a>,
    tester: &mut Tester<'_>,
    pins: &[RelPath],
) -> Result<Reach<'a>> {
    let past = context.past;
    let is_bounded = past.good.is_some() || context.options.original_tests;
    let (Some(commits), false) = (&past.commits, is_bounded) else { return Ok(Reach::Nothing) };
    let (record, ids) = (Timeline::new(&past.steps), commits.before(past.steps[0].at));
    let mut reach = Reach::Nothing;
    for back in distances() {
        let Some(oldest) = ids.len().checked_sub(1).map(|last| back.min(last)) else { break };
        let led_by = |ids| record.after_commits(commits.states(ids)?).pinning(context.snapshots, pins);
        let line = led_by(&ids[oldest..=oldest])?;
        tester.observe_new(Purpose::Search, &[line.subject(0)])?;
        let tally = tester.tally(line.tree(0));
        tracing::debug!(commit = %ids[oldest], ?tally, "tested a commit from before the record");
        if tally.failures == 0 {
            return Ok(Reach::From(led_by(&ids[..=oldest])?));
        } else if oldest == 0 {
            reach = Reach::AllFail(line.tree(0));
        }
        if oldest + 1 == ids.len() {
            break;
        }
    }
    Ok(reach)
}
