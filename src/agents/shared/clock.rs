//! Times for formats that give them without a zone, or not at all.

use std::path::Path;

use chrono::{Local, NaiveDateTime};
use serde_json::Value;

use crate::model::Timestamp;

/// Reads RFC 3339, or a date and time in this machine's zone.
pub fn parse(text: &str) -> Option<Timestamp> {
    Timestamp::parse(text).or_else(|| {
        let naive: NaiveDateTime = text.trim().replacen(' ', "T", 1).parse().ok()?;
        naive.and_local_timezone(Local).earliest()?.timestamp_nanos_opt().map(Timestamp)
    })
}

/// A time as text, or as seconds or milliseconds since the epoch.
pub fn of(value: &Value) -> Option<Timestamp> {
    /// As seconds this is in the year 5138, and as milliseconds in 1973.
    const LEAST_MILLIS: f64 = 1e11;
    let Some(number) = value.as_f64() else { return parse(value.as_str()?) };
    Some(Timestamp::from_millis(if number < LEAST_MILLIS { number * 1000.0 } else { number } as i64))
}

pub fn modified(path: &Path) -> Timestamp {
    super::folders::stamp(path).map(|(_, time)| Timestamp(time)).unwrap_or_default()
}

/// The best guess at when the session in a file began. A copy is made after it was last modified.
pub fn created(path: &Path) -> Timestamp {
    let born = path.metadata().and_then(|file| file.created()).map(Timestamp::from);
    born.map_or(modified(path), |born| born.min(modified(path)))
}
