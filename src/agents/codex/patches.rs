//! A patch is known twice: from its text, and from Codex's record of what it did. The record has line
//! numbers, but only one entry for each file, in no order.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Action, Change, FileEdit, path};
use crate::shell;

/// The recorded edits, except for files that several sections name, which only the text tells in full.
/// `asked` is what the call's input says, and `cwd` is where it ran.
pub fn completed(mut recorded: Vec<FileEdit>, asked: &Action, cwd: &str) -> Vec<FileEdit> {
    let mut spelled = match asked {
        Action::Edit(edits) => edits.clone(),
        Action::Shell { command } => shell::effects(command, cwd).edits,
        _ => return recorded,
    };
    for edit in &mut spelled {
        edit.path = path::join(cwd, &edit.path);
        if let Change::Move { to } = &mut edit.change {
            *to = path::join(cwd, to);
        }
    }
    let file_of = |edit: &FileEdit| path::join(cwd, &edit.path);
    let files = |edits: &[FileEdit]| edits.iter().map(file_of).collect::<BTreeSet<_>>();
    if files(&spelled) != files(&recorded) {
        return recorded;
    }
    // One section can both change a file and move it.
    let sections = spelled.chunk_by(|first, second| {
        first.path == second.path
            && matches!((&first.change, &second.change), (Change::Patch(_), Change::Move { .. }))
    });
    let mut mentions = BTreeMap::new();
    for file in sections.clone().flat_map(named_files) {
        *mentions.entry(file).or_insert(0) += 1;
    }
    let overlapping = sections.filter(|section| named_files(section).any(|file| mentions[file] > 1));
    let from_text: Vec<_> = overlapping.flatten().cloned().collect();
    let told = files(&from_text);
    recorded.retain(|edit| !told.contains(&file_of(edit)));
    recorded.extend(from_text);
    recorded
}

fn named_files(section: &[FileEdit]) -> impl Iterator<Item = &String> {
    let destinations = section.iter().filter_map(|edit| match &edit.change {
        Change::Move { to } => Some(to),
        _ => None,
    });
    destinations.chain([&section[0].path])
}
