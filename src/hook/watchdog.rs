//! Ends a hook that takes too long.
//!
//! Standard input, a lock or a file system can block for ever, so the timer runs on a thread of its
//! own and starts before any of them is touched. The work stays on the main thread, because waking
//! another one takes longer than most hooks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

/// How long a hook may keep the agent waiting.
pub(super) const DEADLINE: Duration = Duration::from_secs(5);
/// The rescue can block too, and gets this long.
const RESCUE_DEADLINE: Duration = Duration::from_millis(500);

type Rescue = Box<dyn Fn() + Send + Sync>;

/// Unless it is dropped first, exits the process with 0 at the deadline. The default one never does.
#[derive(Default)]
pub(super) struct Watchdog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_dropped: AtomicBool,
    rescue: OnceLock<Rescue>,
}

impl Watchdog {
    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let watchdog = Self(shared.clone());
        // If no thread can be started, recording without a deadline is better than not recording.
        thread::Builder::new().spawn(move || watch(shared)).ok();
        watchdog
    }

    /// Has `rescue` run just before the process is ended.
    pub fn on_timeout(&self, rescue: impl Fn() + Send + Sync + 'static) {
        self.0.rescue.get_or_init(|| Box::new(rescue));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, Ordering::Relaxed);
    }
}

fn watch(shared: Arc<Shared>) {
    thread::sleep(DEADLINE);
    if shared.is_dropped.load(Ordering::Relaxed) {
        return;
    }
    let (done, finished) = mpsc::channel();
    let rescue = move || {
        if let Some(rescue) = shared.rescue.get() {
            rescue();
        }
        done.send(())
    };
    if thread::Builder::new().spawn(rescue).is_ok() {
        finished.recv_timeout(RESCUE_DEADLINE).ok();
    }
    std::process::exit(0);
}
