//! Searches over states that are not all known. The command line's tests cover recorded ones.

use super::*;
use crate::diagnose::reduce::tests::Scratch;
use crate::model::StateQuality::{Inferred, Replayed, Unknown};
use crate::model::{SessionId, StateQuality, Step, StepId, StepKind, Timestamp, TreeId};
use crate::repo::{Config, Worktree};
use crate::runner::{Sandboxes, Setup, TestCommand};

/// Each state is the words of the one file, which must have no `bug` and no `half`.
fn search(commit: Option<&str>, states: &[(&str, StateQuality)]) -> Finding {
    let (scratch, home) = (Scratch::new(), tempfile::tempdir().unwrap());
    let root = home.path().canonicalize().unwrap().join("shop");
    std::fs::create_dir(&root).unwrap();
    let tree = |words: &str| scratch.tree(&[("f", words.replace(' ', "\n") + "\n")]);
    let step = |(number, &(words, state)): (usize, &(&str, StateQuality))| Step {
        id: StepId(number as i64),
        session: SessionId("s".into()),
        number: number as u32,
        kind: if number == 0 { StepKind::Start } else { StepKind::Call },
        at: Timestamp::default(),
        summary: String::new(),
        tool: None,
        tool_use_id: None,
        subagent: None,
        prompt: None,
        files: Vec::new(),
        state,
        tree: Some(tree(words)),
        before: number.checked_sub(1).map(|before| tree(states[before].0)),
        worktree: Default::default(),
    };
    let past = Past {
        steps: states.iter().enumerate().map(step).collect(),
        starts: vec![0],
        commit: commit.map(tree),
    };
    let command = TestCommand::Shell("! grep -q half * || exit 125; ! grep -q bug *".into());
    let setup = Setup::new(&Worktree::new(root, Config::default()), command, Some(&home.path().join("pool")))
        .unwrap();
    let sandboxes = Sandboxes::new(&scratch.snapshots, TreeId::empty(), setup).unwrap();
    find(&scratch.snapshots, sandboxes, &past, &FindOptions::default(), &mut |_| {}).unwrap()
}

fn range(finding: &Finding) -> Option<[u32; 2]> {
    finding.range.as_ref().map(|range| [range.first.number, range.last.number])
}

fn culprit(finding: &Finding) -> Option<(u32, bool)> {
    finding.culprit.as_ref().map(|culprit| (culprit.step.number, culprit.undo_fixes))
}

#[test]
fn a_boundary_among_inferred_states_is_a_range() {
    let words = ["a", "a b", "a b c", "a b c bug", "a b c bug d", "a b c bug d e"];
    let states = |quality| {
        words.into_iter().zip([Replayed, Replayed, quality, quality, Replayed, Inferred]).collect::<Vec<_>>()
    };
    let [sure, inferred, unknown] =
        [Replayed, Inferred, Unknown].map(|quality| search(None, &states(quality)));
    assert_eq!((sure.classification, range(&sure)), (Classification::ConfirmedFirstRegression, None));
    assert_eq!(
        (inferred.classification, range(&inferred)),
        (Classification::ProbableFirstRegression, Some([2, 4]))
    );
    assert_eq!(culprit(&inferred), Some((3, true)));
    assert!(unknown.confidence < inferred.confidence && inferred.confidence < 0.8 && sure.confidence > 0.95);
}

#[test]
fn with_no_passing_state_the_difference_from_the_commit_is_reduced() {
    let states =
        [("a half", Inferred), ("a half b", Inferred), ("a half b bug", Inferred), ("a b bug c", Replayed)];
    let finding = search(Some("a"), &states);
    assert_eq!(
        (finding.classification, culprit(&finding)),
        (Classification::ProbableFirstRegression, Some((2, true)))
    );
    assert!(range(&finding) == Some([1, 3]) && finding.confidence < 0.5);
    assert_eq!(search(None, &states).classification, Classification::Inconclusive);
}

#[test]
fn a_guessed_start_that_fails_is_no_proof_of_a_broken_baseline() {
    let states = [("a bug", Inferred), ("a bug b", Inferred)];
    for (commit, expected) in [
        (None, Classification::Inconclusive),
        (Some("a"), Classification::Inconclusive),
        (Some("bug"), Classification::BrokenBaseline),
    ] {
        let finding = search(commit, &states);
        assert_eq!((finding.classification, culprit(&finding)), (expected, None), "{commit:?}");
    }
}
