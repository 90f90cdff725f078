//! Runs commands so that they fail midway.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{random, scaled};
use crate::support::Place;

/// Those that change the disk, each in the forms that Linux has. The commonest come more often.
const SYSTEM_CALLS: [&str; 10] =
    ["write", "write", "pwrite64", "/^rename", "/^rename", "/^unlink", "/^mkdir", "fsync", "flock", "/^open"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// SIGKILL after a random part of the time that the command takes.
    Kill,
    /// SIGKILL at a random system call, which finds gaps too short for a timer. It needs `strace`.
    KillAtCall,
    /// A random amount of room, mostly too little. It needs `tests/disks/run small`.
    FullDisk,
}

/// Makes a test of each scenario under each fault.
macro_rules! under_each_fault {
    ($($scenario:ident),*) => {
        mod killed {
            $(#[test] fn $scenario() { super::$scenario(super::Fault::Kill) })*
        }
        mod killed_at_a_system_call {
            $(#[test] #[ignore = "needs strace"] fn $scenario() { super::$scenario(super::Fault::KillAtCall) })*
        }
        mod on_a_full_disk {
            $(#[test] #[ignore = "needs a small disk"] fn $scenario() { super::$scenario(super::Fault::FullDisk) })*
        }
    };
}
pub(super) use under_each_fault;

pub struct Saboteur {
    fault: Fault,
    pub random: fastrand::Rng,
    wanted: u64,
    tries: u64,
    /// How often each command was really cut short.
    hits: BTreeMap<String, u64>,
    /// For each command, about how far it gets when left alone: in seconds, calls or pages of disk.
    reach: BTreeMap<String, f64>,
}

impl Saboteur {
    /// `hits` is how many commands the quick form cuts short.
    pub fn new(fault: Fault, hits: u64) -> Self {
        let (hits, wanted) = (BTreeMap::new(), scaled(hits));
        Self { fault, random: random(), wanted, tries: 0, hits, reach: BTreeMap::new() }
    }

    /// A scenario goes on until enough faults have struck, so it cannot pass by their missing.
    pub fn wants_more(&self) -> bool {
        assert!(self.tries < 50 * self.wanted, "too few faults strike: {:?}", self.hits);
        let is_done = self.hits.values().sum::<u64>() >= self.wanted;
        if is_done {
            println!("{:?} struck in {} runs: {:?}", self.fault, self.tries, self.hits);
        }
        !is_done
    }

    /// Says whether the command was unharmed, and ended with success.
    pub fn run(&mut self, place: &Place, words: &[&str], input: &str) -> bool {
        let name =
            words[..words.len().min(2)].join(" ") + if words.contains(&"--undo") { " --undo" } else { "" };
        let call = SYSTEM_CALLS[self.random.usize(..SYSTEM_CALLS.len())];
        let key = if self.fault == Fault::KillAtCall { format!("{name} {call}") } else { name.clone() };
        let reach =
            self.reach.get(&key).copied().unwrap_or(if self.fault == Fault::Kill { 1e6 } else { 12.0 });
        // The first run under a timer is left to end, and so tells how long one takes.
        let point = reach * self.random.f64();
        let (is_whole, reach) = match self.fault {
            Fault::Kill => Self::kill_after(place, words, input, Duration::from_secs_f64(point), reach),
            Fault::KillAtCall => {
                adapted(Self::kill_at(place, words, input, call, point as u64 + 1), reach, point + 1.0)
            }
            Fault::FullDisk => {
                adapted(Self::with_room(place, words, input, point as u64 * 4096), reach, point + 1.0)
            }
        };
        self.reach.insert(key, reach);
        self.tries += 1;
        *self.hits.entry(name).or_default() += u64::from(!is_whole);
        is_whole
    }

    fn kill_after(place: &Place, words: &[&str], input: &str, delay: Duration, reach: f64) -> (bool, f64) {
        let mut command = place.command(words);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let began = Instant::now();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        while began.elapsed() < delay && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(100));
        }
        child.kill().unwrap();
        let (took, done) = (began.elapsed(), child.wait_with_output().unwrap());
        assert!(matches!(done.status.code(), None | Some(0)), "{words:?}: {done:?}");
        adapted(done.status.success(), reach, took.as_secs_f64())
    }

    fn kill_at(place: &Place, words: &[&str], input: &str, call: &str, count: u64) -> bool {
        let (trace, inject) = (format!("trace={call}"), format!("inject={call}:signal=KILL:when={count}"));
        let strace = ["strace", "-qq", "-f", "-b", "execve", "-o", "/dev/null", "-e", &trace, "-e", &inject];
        let ran = Place::finish(&mut place.command(&[&strace, words].concat()), input.as_bytes());
        assert!(matches!(ran.code, 0 | -1), "{words:?}: {ran:?}");
        ran.code == 0
    }

    fn with_room(place: &Place, words: &[&str], input: &str, bytes: u64) -> bool {
        let free = agentcov::sys::disk::free_bytes(&place.home).unwrap();
        assert!(free <= 64 << 20, "this would fill a real disk; use `tests/disks/run small`");
        let path = place.home.join("filler");
        let mut filler = File::create(&path).unwrap();
        while filler.write_all(&[0; 1 << 16]).is_ok() {}
        filler.set_len(filler.metadata().unwrap().len().saturating_sub(bytes)).unwrap();
        let worktree = agentcov::repo::Worktree::discover(&place.root).unwrap();
        let log = || agentcov::hook::log::read(&worktree);
        // So that a failure now cannot share its time in the log with the last.
        std::thread::sleep(Duration::from_millis(12));
        let logged = log();
        let ran = Place::finish(&mut place.command(words), input.as_bytes());
        drop(filler);
        std::fs::remove_file(path).unwrap();
        if words[0].ends_with("-hook") {
            assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (0, "", ""));
        } else if ran.code != 0 {
            let names_the_cause = ["No space left", "disk is full", "disk is too full"]
                .iter()
                .any(|cause| ran.stderr.contains(cause));
            assert!(ran.code == 2 && names_the_cause, "{words:?}: {ran:?}");
        }
        // A hook always exits with 0, so it owns up to a failure in its log.
        ran.code == 0 && log() == logged
    }
}

/// Moves the reach so that faults fall all over a command, and now and then just past its end.
fn adapted(is_whole: bool, reach: f64, point: f64) -> (bool, f64) {
    (is_whole, if is_whole { point * 1.1 } else { reach * 1.15 })
}
