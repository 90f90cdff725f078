//! A Jupyter notebook that a read tool shows as cells, not as the lines of its JSON. The lines that
//! hold the source of those cells are credited.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::accept::Rule;
use super::credits::Credits;
use crate::model::{AccessKind, Action, Call, Confidence, path};

const CELL_END: &str = "</cell id=";

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    /// A string, or a list of strings.
    #[serde(borrow)]
    source: &'a RawValue,
}

pub fn is_cells(call: &Call, text: &str) -> bool {
    notebook_of(call).is_some() && text.starts_with("<cell id=")
}

fn notebook_of(call: &Call) -> Option<&str> {
    match &call.action {
        Action::Read { paths, .. } => {
            paths.first().map(String::as_str).filter(|path| path.ends_with(".ipynb"))
        }
        _ => None,
    }
}

/// False when `text` is not a notebook's cells.
pub fn credit_cells(credits: &mut Credits<'_>, call: &Call, text: &str) -> bool {
    let (Some(name), true) = (notebook_of(call), is_cells(call, text)) else { return false };
    let Some(path) = credits.files.locate(&path::join(&call.cwd, name)) else { return true };
    let lines =
        credits.files.content(&path).and_then(|content| source_lines(&content, text)).unwrap_or_default();
    if lines.is_empty() {
        credits.note_unknown(Some(&path), super::credits::MISMATCH);
    }
    for line in lines {
        credits.credit(&path, AccessKind::Read, Confidence::Exact, line..=line, Rule::NotebookCell);
    }
    true
}

/// The lines of the notebook that hold nothing but source that `shown` has whole.
fn source_lines(content: &[u8], shown: &str) -> Option<Vec<u32>> {
    let json = str::from_utf8(content).ok()?;
    let notebook: Notebook<'_> = serde_json::from_str(json).ok()?;
    let starts: Vec<usize> = [0].into_iter().chain(json.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let mut lines = Vec::new();
    for cell in notebook.cells {
        let pieces: Vec<&RawValue> =
            serde_json::from_str(cell.source.get()).unwrap_or_else(|_| vec![cell.source]);
        let source: String =
            pieces.iter().filter_map(|piece| serde_json::from_str::<String>(piece.get()).ok()).collect();
        if !shown.contains(&format!(">{source}{CELL_END}")) {
            continue;
        }
        for piece in pieces.into_iter().map(RawValue::get) {
            let number =
                starts.partition_point(|&start| start <= piece.as_ptr().addr() - json.as_ptr().addr());
            let line = json[starts[number - 1]..].lines().next()?.trim().trim_end_matches(',');
            if line.trim_start_matches("\"source\":").trim_matches([' ', '[', ']']) == piece {
                lines.push(number as u32);
            }
        }
    }
    Some(lines)
}
