//! SEARCH/REPLACE blocks, in Aider's spelling and in Cline's.

use crate::model::Replacement;

pub struct Block {
    /// The index of its opening marker among the lines.
    pub line: usize,
    pub replacement: Replacement,
}

fn is_marker(line: &str, marks: [char; 2], words: &[&str]) -> bool {
    let line = line.trim_end();
    let word = line.trim_start_matches(marks);
    line.len() - word.len() >= 3 && words.contains(&word.trim_start().trim_end_matches('>'))
}

pub fn opens(line: &str) -> bool {
    is_marker(line, ['<', '-'], &["SEARCH", "ORIGINAL", "HEAD"])
}

pub fn closes(line: &str) -> bool {
    is_marker(line, ['>', '+'], &["REPLACE", "UPDATED", "updated"])
}

/// The whole blocks among `lines`. Both of a block's texts are whole lines.
pub fn parse(lines: &[&str]) -> Vec<Block> {
    let joined = |lines: &[&str]| lines.iter().flat_map(|line| [line, "\n"]).collect::<String>();
    let (mut blocks, mut from) = (Vec::new(), 0);
    while let Some(line) = (from..lines.len()).find(|&at| opens(lines[at]))
        && let Some(end) = (line..lines.len()).find(|&at| closes(lines[at]))
    {
        // A longer or shorter rule in the text, as under a heading, is not the divider if one is exact.
        let rule = |at: &usize| is_marker(lines[*at], ['='; 2], &[""]);
        let exact = (line..end).find(|&at| lines[at].trim_end() == "=======");
        if let Some(divider) = exact.or_else(|| (line..end).find(rule)) {
            let (old, new) = (joined(&lines[line + 1..divider]), joined(&lines[divider + 1..end]));
            blocks.push(Block { line, replacement: Replacement { old, new, all: false } });
        }
        from = end + 1;
    }
    blocks
}
