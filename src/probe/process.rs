//! Running one command to its end, with nothing left behind.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getpgrp, kill_process_group};

/// How much of the start, and of the end, of a command's output is kept.
const KEPT_BYTES: usize = 2 << 20;
/// How long a command has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long background processes may go on writing once their command has ended.
const LINGER: Duration = Duration::from_millis(100);

/// Asks a search to stop. Clones share one flag, so a signal handler or another thread can hold one.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<(), Interrupted> {
        if self.is_cancelled() { Err(Interrupted) } else { Ok(()) }
    }
}

/// The error of work that a [`Cancel`] stopped. Test for it with `error.is::<Interrupted>()`.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// As a shell reports it: 128 plus the number of a fatal signal, 126 or 127 if it did not start.
    Exited(i32),
    TimedOut,
    Cancelled,
}

/// Runs `command` in a process group of its own, and returns its output and error streams as one.
pub(super) fn run(mut command: Command, timeout: Duration, cancel: &Cancel) -> io::Result<(Ending, Vec<u8>)> {
    let group = Group::new()?;
    // A pipe and not a file, which a script's `echo > /dev/stderr` would empty.
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = match command.process_group(group.id().as_raw_nonzero().get()).spawn() {
        Ok(child) => child,
        Err(error) => {
            let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            return Ok((
                Ending::Exited(code),
                format!("{}: {error}\n", command.get_program().display()).into(),
            ));
        }
    };
    // It holds the pipe's writing end.
    drop(command);

    let mut output = Output { reader: Some(reader), head: Vec::new(), tail: VecDeque::new(), dropped: 0 };
    let started = Instant::now();
    let ending = loop {
        if let Some(status) = child.try_wait()? {
            break Ending::Exited(exit_code(status));
        } else if cancel.is_cancelled() {
            break Ending::Cancelled;
        } else if started.elapsed() >= timeout {
            break Ending::TimedOut;
        }
        output.read_some(started.elapsed())?;
    };

    let mut groups = vec![group.id()];
    let grace = if let Ending::Exited(_) = ending {
        output.read_for(LINGER)?;
        LINGER
    } else {
        groups.extend(groups_below(child.id()));
        GRACE
    };
    signal(&groups, Signal::TERM);
    output.read_for(grace)?;
    signal(&groups, Signal::KILL);
    child.kill()?;
    child.wait()?;
    Ok((ending, output.into_bytes()))
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn signal(groups: &[Pid], signal: Signal) {
    for &group in groups {
        // The group may be empty by now.
        let _ = kill_process_group(group, signal);
    }
}

/// A process group, led by a shell that kills it once its input closes. So the group ends even
/// when we are killed outright, and its id cannot pass to another process while we use it.
struct Group(Child);

impl Group {
    fn new() -> io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader
            .args(["-c", "trap '' TERM INT HUP; read -r line; kill -s KILL 0"])
            .env_clear()
            .process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        signal(&[self.id()], Signal::KILL);
        let _ = self.0.wait();
    }
}

/// The groups of a process's descendants: `timeout`, nextest and browsers' drivers start their own.
fn groups_below(ancestor: u32) -> Vec<Pid> {
    let Ok(listing) = Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="]).output()
    else {
        return Vec::new();
    };
    let processes: Vec<[u32; 3]> = String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter_map(|row| row.split_whitespace().flat_map(str::parse).collect::<Vec<_>>().try_into().ok())
        .collect();
    let mut family = vec![ancestor];
    let mut next = 0;
    while let Some(&elder) = family.get(next) {
        family.extend(processes.iter().filter(|&&[_, parent, _]| parent == elder).map(|&[id, ..]| id));
        next += 1;
    }
    let leaders = processes.iter().filter(|[id, _, group]| id == group && family.contains(id));
    leaders.filter_map(|&[id, ..]| Pid::from_raw(id.try_into().ok()?)).filter(|&id| id != getpgrp()).collect()
}

/// The start and the end of what a command writes.
struct Output {
    /// `None` once every writer has closed it.
    reader: Option<PipeReader>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Output {
    /// Waits briefly for more. With the pipe closed there is nothing to wake us, so the wait is a
    /// small part of the time `spent` so far.
    fn read_some(&mut self, spent: Duration) -> io::Result<()> {
        let Some(reader) = &mut self.reader else {
            std::thread::sleep((spent / 500).clamp(Duration::from_micros(100), Duration::from_millis(20)));
            return Ok(());
        };
        match poll(
            &mut [PollFd::new(reader, PollFlags::IN)],
            Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }),
        ) {
            Ok(0) | Err(rustix::io::Errno::INTR) => return Ok(()),
            ready => ready?,
        };
        let mut chunk = [0; 1 << 16];
        let count = reader.read(&mut chunk)?;
        if count == 0 {
            self.reader = None;
        }
        let (early, late) = chunk[..count].split_at(count.min(KEPT_BYTES - self.head.len()));
        self.head.extend(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess;
        Ok(())
    }

    /// Reads until every writer has closed the pipe, or `limit` has passed.
    fn read_for(&mut self, limit: Duration) -> io::Result<()> {
        let started = Instant::now();
        while self.reader.is_some() && started.elapsed() < limit {
            self.read_some(Duration::ZERO)?;
        }
        Ok(())
    }

    fn into_bytes(mut self) -> Vec<u8> {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        self.head
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn shell(script: &str, timeout: Duration, cancel: &Cancel) -> (Ending, String) {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let (ending, output) = run(command, timeout, cancel).unwrap();
        (ending, String::from_utf8(output).unwrap())
    }

    fn assert_ends(id: &str) {
        let alive = || {
            let state = Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|&letter| letter != b'Z')
        };
        assert!(id.trim().parse::<u32>().is_ok(), "{id:?}");
        assert!((0..200).any(|_| !alive() || (std::thread::sleep(Duration::from_millis(25)), false).1));
    }

    #[test]
    fn both_streams_are_kept_in_order() {
        let ran = shell("echo a; echo b > /dev/stderr; echo c; exit 3", LONG, &Cancel::default());
        assert_eq!(ran, (Ending::Exited(3), "a\nb\nc\n".to_owned()));
    }

    #[test]
    fn a_signal_and_a_missing_program_end_as_in_a_shell() {
        assert_eq!(shell("kill -s SEGV $$", LONG, &Cancel::default()).0, Ending::Exited(139));
        assert_eq!(
            run(Command::new("/no/such/program"), LONG, &Cancel::default()).unwrap().0,
            Ending::Exited(127)
        );
    }

    #[test]
    fn a_background_process_ends_with_its_command() {
        let (ending, id) = shell("trap '' TERM; sleep 600 & echo $!", LONG, &Cancel::default());
        assert_eq!(ending, Ending::Exited(0));
        assert_ends(&id);
    }

    #[test]
    fn cancelling_ends_a_child_that_left_the_group() {
        let folder = tempfile::tempdir().unwrap();
        let ready = folder.path().join("ready");
        let child = "import os, sys, time; os.setsid(); print(os.getpid(), flush=True); os.mkdir(sys.argv[1]); time.sleep(600)";
        let cancel = Cancel::default();
        std::thread::scope(|scope| {
            let running =
                scope.spawn(|| shell(&format!("python3 -c '{child}' {ready:?} & wait"), LONG, &cancel));
            while !ready.exists() && !running.is_finished() {
                std::thread::sleep(Duration::from_millis(10));
            }
            cancel.cancel();
            let (ending, id) = running.join().unwrap();
            assert_eq!(ending, Ending::Cancelled);
            assert_ends(&id);
        });
    }

    #[test]
    fn a_hang_times_out() {
        assert_eq!(shell("sleep 600", Duration::from_millis(50), &Cancel::default()).0, Ending::TimedOut);
    }

    #[test]
    fn long_output_keeps_its_start_and_end() {
        let (_, output) = shell("echo first; yes | head -c 9000000; echo last", LONG, &Cancel::default());
        assert!(
            output.starts_with("first\n") && output.ends_with("last\n") && output.contains("bytes left out")
        );
        assert!(output.len() < 2 * KEPT_BYTES + 100);
    }
}
