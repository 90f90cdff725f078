//! Child processes, their groups and their pipes.

use std::ffi::OsStr;
use std::io::{self, PipeReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getpgrp, kill_process_group};

/// The program that opens a file as the desktop would.
pub const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// macOS makes a pipe and marks it close-on-exec in two calls. A child that another thread started
/// between them would hold the pipe open, so the two take turns.
static STARTING: Mutex<()> = Mutex::new(());

/// The folder that holds this program and the others of the package.
pub fn programs_folder() -> io::Result<PathBuf> {
    // macOS gives the link that the program was started by, which package managers put elsewhere.
    Ok(std::env::current_exe()?.canonicalize()?.with_file_name(""))
}

/// Starts another program of the package. It outlives this one, and holds none of its pipes.
pub fn start_in_background(program: &str, arguments: &[&OsStr]) -> io::Result<Child> {
    let mut command = Command::new(programs_folder()?.join(program));
    command.args(arguments).current_dir("/").process_group(0);
    let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Has `command` start in a process group of its own, which Ctrl-C at the terminal does not reach.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Lowers the priority of this process, if that is allowed.
pub fn yield_to_others() {
    rustix::process::nice(10).ok();
}

/// As a shell reports it: 128 plus the number of a fatal signal.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Waits for something to read, or for the last writer to close. False if `limit` passes first.
pub fn is_readable_within(reader: &PipeReader, limit: Duration) -> io::Result<bool> {
    let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(reader, PollFlags::IN)], Some(&limit)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// A process group, led by a shell that kills it once its input closes. So the group ends even
/// when we are killed outright, and its id cannot pass to another process while we use it.
pub struct Group {
    leader: Child,
    /// Groups that its members started.
    subgroups: Vec<Pid>,
}

impl Group {
    pub fn new() -> io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader
            .args(["-c", "trap '' TERM INT HUP; read -r line; kill -s KILL 0"])
            .env_clear()
            .process_group(0);
        let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let leader = leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { leader, subgroups: Vec::new() })
    }

    /// Starts `command` in the group, with its output and error streams in one pipe. The inner
    /// error is the command's own.
    pub fn start(&self, mut command: Command) -> io::Result<io::Result<(Child, PipeReader)>> {
        let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        // A pipe and not a file, which a script's `echo > /dev/stderr` would empty.
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok(command.process_group(self.leader.id().cast_signed()).spawn().map(|child| (child, reader)))
    }

    /// From now on, signals also reach the groups of `member`'s descendants: `timeout`, nextest and
    /// browsers' drivers start their own.
    pub fn include_groups_below(&mut self, member: &Child) {
        // `ps` with POSIX options, since macOS has no `/proc`.
        let Ok(listing) =
            Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="]).output()
        else {
            return;
        };
        let processes: Vec<[u32; 3]> = String::from_utf8_lossy(&listing.stdout)
            .lines()
            .filter_map(|row| row.split_whitespace().flat_map(str::parse).collect::<Vec<_>>().try_into().ok())
            .collect();
        let mut family = vec![member.id()];
        let mut next = 0;
        while let Some(&ancestor) = family.get(next) {
            family.extend(processes.iter().filter(|&&[_, parent, _]| parent == ancestor).map(|&[id, ..]| id));
            next += 1;
        }
        let leaders = processes.iter().filter(|[id, _, group]| id == group && family.contains(id));
        let leaders = leaders.filter_map(|&[id, ..]| Pid::from_raw(id.try_into().ok()?));
        self.subgroups.extend(leaders.filter(|&id| id != getpgrp()));
    }

    pub fn ask_to_end(&self) {
        self.signal(Signal::TERM);
    }

    fn signal(&self, signal: Signal) {
        for &group in [Pid::from_child(&self.leader)].iter().chain(&self.subgroups) {
            // The group may be empty by now. macOS also refuses one that holds only zombies.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.leader.wait();
    }
}
