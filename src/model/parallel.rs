//! Spreads independent work over the processor's cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// `work` applied to every item, in order. Threads take `batch` items at a time, and none is started
/// for a single batch.
pub fn map<T: Sync, R: Send>(items: &[T], batch: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let batches = map_batches(items, batch, |items| items.iter().map(&work).collect::<Vec<R>>());
    batches.into_iter().flatten().collect()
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
    let threads = thread::available_parallelism().map_or(1, usize::from).min(batches.len()).min(16);
    let mut done = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_turns)).collect();
        let mut done = take_turns();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
