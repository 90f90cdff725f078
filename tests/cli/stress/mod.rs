//! Commands that are killed, run out of disk, or crowd each other. `docs/internals/testing.md` says what
//! must hold, and how to run the long forms.

mod crowd;
mod faults;
mod growth;
mod record;
mod user_files;

use crate::support::Place;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// `quick` times the factor that the long form sets.
fn scaled(quick: u64) -> u64 {
    quick * setting("STRESS_SCALE", 1)
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("STRESS_SEED", 1))
}

/// By our own checks and by git's.
#[track_caller]
fn assert_sound(place: &Place) {
    // Git would trip over a file that upkeep removes under it.
    let _no_upkeep = agentcov::repo::Lock::wait(&place.root.join(".agentcov/store/gc.lock")).unwrap();
    crate::maintenance::assert_sound(place);
}

/// The tree that git makes of the project's files.
fn true_tree(place: &Place) -> String {
    let script = "[ -d ~/truth ] || git init -q --bare ~/truth
                  export GIT_DIR=~/truth GIT_WORK_TREE=.; git add -A; git write-tree";
    place.sh(script).trim().into()
}

/// Whether a hook gave up on a capture, as it should when the machine is too busy.
fn missed_a_deadline(place: &Place) -> bool {
    let log = std::fs::read_to_string(place.root.join(".agentcov/store/hooks.log"));
    log.is_ok_and(|log| log.contains("not captured within"))
}
