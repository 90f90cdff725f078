//! Runs one command to its end, and leaves none of its processes behind.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::sys::process::{Group, exit_code, is_readable_within};

/// How much of the start, and of the end, of a command's output is kept.
const KEPT_BYTES: usize = 2 << 20;
/// How long a command has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long background processes may go on writing once their command has ended.
const LINGER: Duration = Duration::from_millis(100);

/// Asks a search to stop. Clones share one flag, so a signal handler or another thread can hold one.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    parent: Option<Box<Cancel>>,
}

impl Cancel {
    pub fn cancel(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.flag.load(Ordering::Relaxed) || self.parent.as_ref().is_some_and(|parent| parent.is_cancelled())
    }

    /// One that is cancelled with this one, and can also be cancelled alone.
    pub(super) fn child(&self) -> Self {
        Self { flag: Arc::default(), parent: Some(Box::new(self.clone())) }
    }

    pub(super) fn sleep(&self, duration: Duration) -> Result<(), Interrupted> {
        let started = Instant::now();
        while let Some(left) = duration.checked_sub(started.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        Ok(())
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

pub(super) struct Finished {
    pub ending: Ending,
    /// The output and error streams as one.
    pub output: Vec<u8>,
    pub duration: Duration,
}

/// Runs `command` in a process group of its own. With a `start_mark`, its time counts only from
/// when it prints that.
pub(super) fn run(
    command: Command,
    timeout: Duration,
    mut start_mark: Option<&str>,
    cancel: &Cancel,
) -> io::Result<Finished> {
    let (mut group, program) = (Group::new()?, command.get_program().to_owned());
    let (mut child, reader) = match group.start(command)? {
        Ok(started) => started,
        Err(error) => {
            let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            let output = format!("{}: {error}\n", program.display()).into();
            return Ok(Finished { ending: Ending::Exited(code), output, duration: Duration::ZERO });
        }
    };

    let mut output = Output { reader: Some(reader), head: Vec::new(), tail: VecDeque::new(), dropped: 0 };
    let mut started = Instant::now();
    let ending = loop {
        if let Some(mark) = start_mark {
            started = Instant::now();
            if memchr::memmem::find(&output.head, mark.as_bytes()).is_some() {
                start_mark = None;
            }
        }
        if let Some(status) = child.try_wait()? {
            break Ending::Exited(exit_code(status));
        } else if cancel.is_cancelled() {
            break Ending::Cancelled;
        } else if start_mark.is_none() && started.elapsed() >= timeout {
            break Ending::TimedOut;
        }
        output.read_some(started.elapsed())?;
    };
    let duration = started.elapsed();

    let grace = if let Ending::Exited(_) = ending {
        output.read_for(LINGER)?;
        LINGER
    } else {
        group.include_groups_below(&child);
        GRACE
    };
    group.ask_to_end();
    output.read_for(grace)?;
    drop(group);
    child.kill()?;
    child.wait()?;
    Ok(Finished { ending, output: output.into_bytes(), duration })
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
        if !is_readable_within(reader, Duration::from_millis(20))? {
            return Ok(());
        }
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
        let Finished { ending, output, .. } = run(command, timeout, None, cancel).unwrap();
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
            run(Command::new("/no/such/program"), LONG, None, &Cancel::default()).unwrap().ending,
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
