//! Answers that are dear to work out, kept for any thread that asks again.

use std::hash::Hash;
use std::sync::{PoisonError, RwLock};

use rustc_hash::FxHashMap;

/// Forgets everything once it holds more than its limit, which costs less than tracking use.
pub struct Memo<K, V> {
    most_bytes: usize,
    held: RwLock<(FxHashMap<K, V>, usize)>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, held: RwLock::default() }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.held.read().unwrap_or_else(PoisonError::into_inner).0.get(key).cloned()
    }

    /// `bytes` is what the value holds beyond itself. Gives the value back.
    pub fn keep(&self, key: K, value: V, bytes: usize) -> V {
        let mut held = self.held.write().unwrap_or_else(PoisonError::into_inner);
        if held.1 > self.most_bytes {
            *held = Default::default();
        }
        held.1 += size_of::<(K, V)>() + bytes;
        held.0.insert(key, value.clone());
        value
    }

    pub fn forget(&self) {
        *self.held.write().unwrap_or_else(PoisonError::into_inner) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_starts_afresh_past_its_limit() {
        let memo = Memo::new(100);
        for key in 0..3u8 {
            memo.keep(key, key, 60);
            assert_eq!(memo.get(&0).is_some(), key < 2);
        }
        assert_eq!(memo.get(&2), Some(2));
    }
}
