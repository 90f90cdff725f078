//! How much attention a line is taken to have had. A line that was asked for by number counts for
//! more than one that came with the whole file, and a search's for least.

use crate::model::{AccessKind, RelPath};

pub const SEARCH_HIT: f64 = 0.35;
const SEARCH_CONTEXT: f64 = 0.2;

pub(super) fn of(kind: AccessKind, command: &str, path: &RelPath) -> f64 {
    match kind {
        AccessKind::Read => of_read(command, path),
        AccessKind::SearchHit => SEARCH_HIT,
        AccessKind::SearchContext => SEARCH_CONTEXT,
        AccessKind::Written => 0.0,
    }
}

/// By the most selective program in the pipeline that names the file. Only a score hangs on this,
/// so the command is split, not parsed.
fn of_read(command: &str, path: &RelPath) -> f64 {
    let pipeline = command.split([';', '&', '\n']).find(|part| part.contains(path.name())).unwrap_or(command);
    let programs = pipeline.split('|').filter_map(|stage| stage.split_whitespace().next());
    let weights = programs.filter_map(|program| match program {
        "cat" | "sort" => Some(0.4),
        "head" | "tail" => Some(0.8),
        "sed" | "awk" => Some(1.0),
        _ => None,
    });
    weights.reduce(f64::max).unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_weighs_by_how_its_lines_were_chosen() {
        for (command, weight) in [
            ("Read src/a.py", 1.0),
            ("cat src/a.py", 0.4),
            ("cd src && tail -5 a.py", 0.8),
            ("cat src/a.py | sed -n 1,5p", 1.0),
            ("sed -n 1,5p b.py; cat src/a.py", 0.4),
        ] {
            assert_eq!(of_read(command, &RelPath::new("src/a.py").unwrap()), weight, "{command}");
        }
    }
}
