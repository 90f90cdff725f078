//! Spreads independent work over the processor's cores.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// `work` applied to every item, in order. Threads take `batch` items at a time, and none is started
/// for a single batch.
pub fn map<T: Sync, R: Send>(items: &[T], batch: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let batches = map_batches(items, batch, |items| items.iter().map(&work).collect::<Vec<R>>());
    batches.into_iter().flatten().collect()
}

/// Gives `take` the result of `work` on each item, in order. Meanwhile other threads work on the next.
pub fn ahead<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
    mut take: impl FnMut(&T, R),
) {
    if let [only] = items {
        return take(only, work(only));
    }
    thread::scope(|scope| {
        let mut started = items.iter().map(|item| (item, scope.spawn(|| work(item))));
        // More than the cores, so that one long item does not leave the others idle.
        let mut running: VecDeque<_> = started.by_ref().take(cores() + 4).collect();
        while let Some((item, thread)) = running.pop_front() {
            let result = joined(thread);
            running.extend(started.next());
            take(item, result);
        }
    });
}

/// `work` applied to every run of `batch` items, in order.
pub fn map_batches<T: Sync, R: Send>(items: &[T], batch: usize, work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    if items.len() <= batch {
        return vec![work(items)];
    }
    let batches: Vec<&[T]> = items.chunks(batch).collect();
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        turns.map_while(|index| Some((index, work(batches.get(index)?)))).collect::<Vec<_>>()
    };
    let threads = cores().min(batches.len());
    let mut done = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_turns)).collect();
        let mut done = take_turns();
        for other in others {
            done.extend(joined(other));
        }
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

fn cores() -> usize {
    // Asking reads several files.
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from).min(16))
}

fn joined<R>(thread: thread::ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
