//! Finds the functions in the counted files, with tree-sitter. The hooks never call this module, so
//! the grammars are not linked into them.

mod cache;
mod languages;
mod parse;

use anyhow::Result;

pub use parse::Function;

use self::cache::Cache;
use self::languages::Language;
use super::file::FileCoverage;
use super::record::Recording;
use crate::sys::parallel;

/// The functions of each of `files`. `None` where they are not known: the language is not
/// supported, or the file is past the parser's limits.
pub fn of(record: Recording<'_>, files: &[FileCoverage]) -> Result<Vec<Option<Vec<Function>>>> {
    let keyed = |file: &FileCoverage| {
        let language = if file.is_text { Language::of(&file.path)? } else { return None };
        Some((format!("{} {}", language.name, file.blob), language, file.blob))
    };
    let wanted: Vec<_> = files.iter().map(keyed).collect();
    let mut cache = Cache::load(record.worktree)?;
    let missing: Vec<_> =
        wanted.iter().flatten().filter(|(key, ..)| !cache.entries.contains_key(key)).collect();
    if !missing.is_empty() {
        let snapshots = record.snapshots;
        let parsed = parallel::map(&missing, 4, |(_, language, blob)| {
            parse::functions(language, &snapshots.blob(*blob)?)
        });
        for ((key, ..), functions) in missing.iter().zip(parsed) {
            cache.entries.insert(key.clone(), functions?);
        }
        cache.save(&wanted.iter().flatten().map(|(key, ..)| key.as_str()).collect())?;
    }
    Ok(wanted.iter().map(|wanted| cache.entries[&wanted.as_ref()?.0].clone()).collect())
}
