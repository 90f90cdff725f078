//! Keeps one costly answer for as long as what it was worked out from stays the same.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;

pub(super) struct Cached<K, V>(Mutex<Option<(K, V)>>);

impl<K, V> Default for Cached<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: PartialEq, V: Clone> Cached<K, V> {
    /// The kept value if it is for `key`, else a new one from `make`. Other callers wait meanwhile.
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let value = match kept.take() {
            Some((known, value)) if known == key => value,
            _ => make()?,
        };
        *kept = Some((key, value.clone()));
        Ok(value)
    }

    pub fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
