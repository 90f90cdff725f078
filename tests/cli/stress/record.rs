//! Whatever happens to hooks, ingest and upkeep, what was acknowledged stays in the record.

use std::collections::BTreeMap;

use serde_json::json;

use super::faults::{Fault, Saboteur, under_each_fault};
use super::{assert_sound, missed_a_deadline, true_tree};
use crate::support::{Place, numbered};
use crate::transcript::Transcript;

under_each_fault!(
    hooks_lose_no_acknowledged_call,
    ingest_takes_each_call_once,
    backfill_rebuilds_every_state,
    gc_and_upkeep_keep_every_state,
    large_versions_outlive_gc_and_upkeep
);

const HOOK: [&str; 1] = ["agentcov-codex-hook"];

/// An agent that knows which of its calls were acknowledged, and the true files after each.
struct Agent<'a> {
    place: &'a Place,
    calls: u64,
    acknowledged: BTreeMap<String, String>,
}

impl<'a> Agent<'a> {
    fn new(place: &'a Place) -> Self {
        Self { place, calls: 0, acknowledged: BTreeMap::new() }
    }

    /// `fire` runs a hook, and says whether it acknowledged the payload.
    fn call(&mut self, mut fire: impl FnMut(&str) -> bool) {
        self.calls += 1;
        let (id, place) = (format!("call-{}", self.calls), self.place);
        let mut payload = json!({"session_id": "s1", "cwd": place.root, "hook_event_name": "PreToolUse",
            "tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": "./make; cat a.py"}});
        fire(&payload.to_string());
        // Some calls write enough files for a pack.
        for file in 0..if self.calls.is_multiple_of(5) { 40 } else { 2 } {
            place.write(format!("made/{}/{file}", file % 3), format!("{id} {file}\n"));
        }
        (payload["hook_event_name"], payload["tool_response"]) =
            ("PostToolUse".into(), place.read("a.py").into());
        if fire(&payload.to_string()) {
            self.acknowledged.insert(id, true_tree(place));
        }
    }

    fn call_in_peace(&mut self) {
        let place = self.place;
        self.call(|payload| Place::finish(&mut place.command(&HOOK), payload.as_bytes()).exits(0).is_empty());
    }

    #[track_caller]
    fn check(&self) {
        let mut recorded = BTreeMap::new();
        for step in self.place.steps().into_iter().filter(|step| step["kind"] == "call") {
            let id = step["tool_use_id"].as_str().unwrap().to_owned();
            assert_eq!(recorded.insert(id, step), None, "a call is recorded twice");
        }
        for (id, tree) in &self.acknowledged {
            let step = recorded.get(id).unwrap_or_else(|| panic!("{id} is lost"));
            let is_gap = step["state"] == "unknown" && missed_a_deadline(self.place);
            assert!(is_gap || step["state"] == "captured" && step["tree"] == *tree, "{step} is not {tree}");
        }
        assert_sound(self.place);
        let ran = self.place.run(&["agentcov", "summary"]);
        assert_eq!((ran.code, ran.stderr.as_str()), (0, ""));
        let events = self.place.read(".agentcov/events.jsonl");
        self.place.sh("rm .agentcov/events.jsonl; agentcov summary");
        assert_eq!(events, self.place.read(".agentcov/events.jsonl"));
    }
}

/// Scenarios begin afresh now and then, since making a store and first filling it have gaps too.
fn shop() -> Place {
    Place::with(&[("a.py", &numbered("a", 20))])
}

fn hooks_lose_no_acknowledged_call(fault: Fault) {
    let mut saboteur = Saboteur::new(fault, 24);
    while saboteur.wants_more() {
        let place = &shop();
        let mut agent = Agent::new(place);
        for _ in 0..12 {
            agent.call(|payload| saboteur.run(place, &HOOK, payload));
            if saboteur.random.u8(..4) == 0 {
                agent.call_in_peace();
                place.ok(&["agentbisect", "status"]);
            }
        }
        agent.call_in_peace();
        agent.check();
    }
}

fn ingest_takes_each_call_once(fault: Fault) {
    let commands = [
        ["agentbisect", "steps"],
        ["agentbisect", "snapshot"],
        ["agentcov", "summary"],
        ["agentcov", "refresh"],
    ];
    let mut saboteur = Saboteur::new(fault, 8);
    while saboteur.wants_more() {
        let place = &shop();
        let mut agent = Agent::new(place);
        for _ in 0..12 {
            agent.call_in_peace();
            let command = commands[saboteur.random.usize(..commands.len())];
            saboteur.run(place, &command, "");
        }
        agent.check();
    }
}

fn backfill_rebuilds_every_state(fault: Fault) {
    const ROUNDS: usize = 8;
    let mut saboteur = Saboteur::new(fault, 5);
    while saboteur.wants_more() {
        let place = &shop();
        let session = Transcript::new(place, "s1");
        session.prompt("go");
        for round in 0..ROUNDS {
            session.read(&format!("read-{round}"), "a.py");
            session.edit(&format!("edit-{round}"), "a.py", "a_1 =", &format!("new{round} = 1\na_1 ="));
            saboteur.run(place, &["agentbisect", "backfill"], "");
        }
        session.is_rebuilt_exactly();
        assert_eq!(place.steps().len(), 1 + 2 * ROUNDS);
        let tokens = &place.json(&["agentbisect", "sessions", "--json"])["sessions"][0]["tokens"];
        assert_eq!(tokens["output"], 3 * 2 * ROUNDS);
        assert_sound(place);
    }
}

fn gc_and_upkeep_keep_every_state(fault: Fault) {
    let (gc, upkeep) = (["agentbisect", "gc"], ["agentcov", "upkeep"]);
    let mut saboteur = Saboteur::new(fault, 5);
    while saboteur.wants_more() {
        let place = &shop();
        let mut agent = Agent::new(place);
        for round in 0..5 {
            agent.call_in_peace();
            // A run with nothing to do would end so soon that every fault fell before the real work.
            make_upkeep_due(place, round);
            saboteur.run(place, &upkeep, "");
            agent.call_in_peace();
            saboteur.run(place, &gc, "");
        }
        agent.check();
        place.ok(&gc);
        agent.check();
        assert_eq!(place.sh("find .agentcov/store -name '*tmp*' -o -name 'objects-*'"), "");
    }
}

/// Fills the snapshot store with many small packs, and with loose objects that take a block each.
fn make_upkeep_due(place: &Place, round: u32) {
    let snapshots =
        agentcov::snapshot::SnapshotStore::open(&place.root.join(".agentcov/store/shadow_git")).unwrap();
    for batch in 0..45 {
        for object in 0..if batch < 25 { 32 } else { 28 } {
            snapshots.put_blob(format!("{round} {batch} {object}").as_bytes()).unwrap();
        }
        snapshots.flush().unwrap();
    }
}

/// Each round adds a version of a large file, which upkeep moves into the pack of the earlier ones.
fn large_versions_outlive_gc_and_upkeep(fault: Fault) {
    let mut saboteur = Saboteur::new(fault, 4);
    while saboteur.wants_more() {
        let place = &shop();
        let version = |number: u8| [crate::maintenance::noise(0, 270_000), vec![number]].concat();
        for round in 0..4 {
            place.write("large", version(round));
            place.ok(&["agentbisect", "snapshot"]);
            saboteur.run(place, &["agentcov", if round % 2 == 0 { "upkeep" } else { "gc" }], "");
            assert_sound(place);
        }
        place.ok(&["agentcov", "gc"]);
        let store =
            agentcov::snapshot::SnapshotStore::open(&place.root.join(".agentcov/store/shadow_git")).unwrap();
        assert!(store.sizes().unwrap().values().sum::<u64>() < 320_000);
        for number in 0..4 {
            let id = gix::objs::compute_hash(gix::hash::Kind::Sha1, gix::objs::Kind::Blob, &version(number))
                .unwrap();
            assert!(*store.blob(agentcov::model::BlobId(id)).unwrap() == version(number));
        }
    }
}
