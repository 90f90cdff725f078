//! Starts runs through another program, such as `srun -n1`.
//!
//! The launcher is handed a script that holds the whole run, so it need not pass on the environment,
//! the folder or the exit code. The script prints one mark as it starts and one as it ends. The time
//! limit counts from the first, and without the second it was the launcher that failed.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::disk;
use super::process::{self, Cancel, Ending, Finished};
use super::setup::Setup;
use crate::model::hinted;

const STARTED: &str = "agentcov: the run has started\n";
const ENDED: &str = "\nagentcov: the run has ended with ";
/// The pauses before a launcher that failed is tried again.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(4)];

/// Runs `command` through `launcher`, which is shell text. The file `script` must be visible to it.
pub(super) fn run(
    launcher: &str,
    command: &Command,
    script: &Path,
    setup: &Setup,
    (timeout, cancel): (Duration, &Cancel),
) -> Result<Finished> {
    disk::write(script, &script_for(command), 0o600, SystemTime::now())?;
    let mut pauses = PAUSES.into_iter();
    loop {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("{launcher} /bin/sh \"$0\"")]).arg(script);
        shell.env_clear().envs(&setup.variables).current_dir(script.parent().unwrap_or(script));
        let finished = process::run(shell, timeout, Some(STARTED), cancel)?;
        let text = String::from_utf8_lossy(&finished.output).into_owned();
        let own = text.split_once(STARTED).map_or("", |(_, own)| own);
        let ended =
            own.rsplit_once(ENDED).and_then(|(own, code)| Some((own, code.lines().next()?.parse().ok()?)));
        match (finished.ending, ended) {
            (Ending::Exited(_), Some((own, code))) => {
                return Ok(Finished { ending: Ending::Exited(code), output: own.into(), ..finished });
            }
            (Ending::TimedOut | Ending::Cancelled, _) => {
                return Ok(Finished { output: own.into(), ..finished });
            }
            (Ending::Exited(code), None) => {
                let Some(pause) = pauses.next() else {
                    let said = text.trim_end().lines().last().unwrap_or("it printed nothing");
                    let message =
                        format!("the launcher failed {} times (exit {code}): {said}", PAUSES.len() + 1);
                    return Err(hinted(
                        message,
                        "it must run its arguments where --sandbox-dir is visible, and wait for them",
                    ));
                };
                tracing::debug!(code, "the launcher failed, so the run is started again");
                cancel.sleep(pause)?;
            }
        }
    }
}

fn script_for(command: &Command) -> Vec<u8> {
    let quoted = |word: &[u8]| {
        [b"'", &word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..])[..], b"' "].concat()
    };
    let folder = command.get_current_dir().map_or(OsStr::new("/"), Path::as_os_str);
    let mut script = [b"cd ", &quoted(folder.as_encoded_bytes())[..], b"|| exit\n"].concat();
    // The launcher's own variables stay, since they tell a test which resources are its own.
    script.extend(format!("echo '{}'\nenv ", STARTED.trim_end()).bytes());
    for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
        script.extend(quoted(&[name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat()));
    }
    script.extend(b"/bin/sh -c 'exec \"$@\"' sh ");
    for word in std::iter::once(command.get_program()).chain(command.get_args()) {
        script.extend(quoted(word.as_encoded_bytes()));
    }
    script.extend(format!("< /dev/null 2>&1\necho \"{ENDED}$?\"\n").bytes());
    script
}
