//! Spreads independent work over the processor's cores.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

/// `work` applied to every item, in order. Threads take `batch` items at a time, and none is started
/// for a single batch.
pub fn map<'a, T: Sync, R: Send>(items: &'a [T], batch: usize, work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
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

/// As `ahead`, for very many short items: each thread lasts, and takes every Nth. Few results are held
/// at a time, and the first error of `take` ends the work.
pub fn stream<T: Sync, R: Send, E>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    mut take: impl FnMut(&T, R) -> Result<(), E>,
) -> Result<(), E> {
    /// How far a thread may get ahead of one that has a long item.
    const LEAD: usize = 32;
    let (threads, work) = (cores().min(items.len()), &work);
    thread::scope(|scope| {
        let start = |first| {
            let (sender, results) = mpsc::sync_channel(LEAD);
            let mut own = items.iter().skip(first).step_by(threads);
            scope.spawn(move || own.all(|item| sender.send(work(item)).is_ok()));
            results
        };
        let lanes: Vec<_> = (0..threads).map(start).collect();
        // A lane ends early only by a panic, which the scope passes on.
        let results = lanes.iter().cycle().map_while(|lane| lane.recv().ok());
        items.iter().zip(results).try_for_each(|(item, result)| take(item, result))
    })
}

/// `work` applied to every run of `batch` items, in order.
pub fn map_batches<'a, T: Sync, R: Send>(
    items: &'a [T],
    batch: usize,
    work: impl Fn(&'a [T]) -> R + Sync,
) -> Vec<R> {
    map_batches_on(cores, items, batch, work)
}

/// As `map_batches`, for work that mostly waits for the disk, and so gains from more threads than cores.
pub fn map_waiting<T: Sync, R: Send>(items: &[T], batch: usize, work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    map_batches_on(|| 16, items, batch, work)
}

fn map_batches_on<'a, T: Sync, R: Send>(
    threads: fn() -> usize,
    items: &'a [T],
    batch: usize,
    work: impl Fn(&'a [T]) -> R + Sync,
) -> Vec<R> {
    if items.len() <= batch {
        return vec![work(items)];
    }
    let batches: Vec<&[T]> = items.chunks(batch).collect();
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        turns.map_while(|index| Some((index, work(batches.get(index)?)))).collect::<Vec<_>>()
    };
    let threads = threads().min(batches.len());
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

/// Does the first on another thread, while this one does the second.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(first);
        let second = second();
        (joined(other), second)
    })
}

fn cores() -> usize {
    // Asking reads several files.
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from).min(16))
}

fn joined<R>(thread: thread::ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stream_keeps_its_order_and_stops_at_an_error() {
        let (items, mut taken) = (Vec::from_iter(0..1000), Vec::new());
        let take = |item: &i32, double| {
            taken.push(double);
            if *item < 500 { Ok(()) } else { Err(*item) }
        };
        assert_eq!(super::stream(&items, |item| item * 2, take), Err(500));
        assert_eq!(taken, Vec::from_iter((0..=1000).step_by(2)));
    }
}
