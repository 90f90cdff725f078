//! How much of the disk a long session takes when nobody runs `gc`.

use agentcov::sys::disk::bytes_in;
use serde_json::json;

use super::{assert_sound, random, scaled, true_tree};
use crate::maintenance::noise;
use crate::support::{Place, eventually};

/// The fixed part is a loose object in each of git's 256 folders, and those not yet worth packing.
const FIXED_BYTES: u64 = 3 << 20;
const BYTES_A_STEP: u64 = 10_000;

/// The dearest shape: a large file that compresses badly, deep in a folder with many others.
fn wide_and_deep() -> Place {
    let place = Place::new();
    (0..300).for_each(|file| place.write(format!("a/b/c/d/{file}"), file.to_string()));
    let line = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n";
    place.write("a/b/c/d/large", noise(0, 80_000).chunks(30).map(line).collect::<String>());
    place.sh("git init -q");
    place
}

fn change_a_line(place: &Place, random: &mut fastrand::Rng) {
    let text = place.read("a/b/c/d/large");
    let (mut lines, new): (Vec<_>, _) = (text.lines().collect(), random.u64(..).to_string());
    let at = random.usize(..lines.len());
    lines[at] = &new;
    place.write("a/b/c/d/large", lines.join("\n"));
}

fn assert_stays_small(place: &Place, steps: u64, mut step: impl FnMut(u64), end: impl Fn()) {
    let store = place.root.join(".agentcov/store");
    let (first, mut random) = (bytes_in(&store), random());
    for number in 0..steps {
        change_a_line(place, &mut random);
        step(number);
    }
    eventually("the store is small", || {
        end();
        bytes_in(&store) < first + FIXED_BYTES + steps * BYTES_A_STEP
    });
    assert_eq!(place.steps().last().unwrap()["tree"], true_tree(place));
    assert_sound(place);
    println!("{steps} steps added {} bytes", bytes_in(&store) - first);
}

#[test]
fn a_session_of_hooks_is_packed_when_its_turn_ends() {
    let place = wide_and_deep();
    place.start_session();
    let edit = |number: u64| {
        let input =
            json!({"file_path": place.root.join("a/b/c/d/large"), "old_string": "x", "new_string": "y"});
        let call = json!({"tool_name": "Edit", "tool_use_id": number.to_string(), "tool_input": input});
        place.fire("claude", "PostToolUse", call);
    };
    let has_stopped = std::cell::Cell::new(false);
    assert_stays_small(&place, scaled(60), edit, || {
        if !has_stopped.replace(true) {
            place.fire("claude", "Stop", json!({}));
        }
    });
}

#[test]
fn snapshots_are_packed_with_no_hook_at_all() {
    let place = wide_and_deep();
    place.ok(&["agentbisect", "snapshot"]);
    let snapshot = |_| drop(place.ok(&["agentbisect", "snapshot"]));
    // The hour after which any command looks, whatever the sample of loose objects says.
    let an_hour_later =
        || drop(place.sh("touch -t 202001010000 .agentcov/store/upkeep-started; agentbisect status"));
    assert_stays_small(&place, scaled(45), snapshot, an_hour_later);
}
