//! The parsers that need no disk.

use std::sync::Arc;

use agentcov::evidence::{self, Files, ReadContent};
use agentcov::hook::{Writes, inbox};
use agentcov::model::patch::{parse_envelope, parse_hunks, parse_unified};
use agentcov::model::{Action, Call, Change, FileEdit, HookKind, Output, RelPath, path, split_lines};
use agentcov::{frameworks, shell};

use crate::pieces;

pub const ROOT: &str = "/home/dev/shop";
pub const SOURCE: &[u8] =
    b"import os\n\n\ndef total(a, b):\n    return a + b\n\n\ndef tax(amount):\r\n    return 0";

/// A project in which every name is a file, and all have one content.
struct Alike(Arc<[u8]>);

impl Files for Alike {
    fn locate(&self, name: &str) -> Option<RelPath> {
        RelPath::new(path::below(name, ROOT)?)
    }

    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>> {
        path.name().contains('.').then(|| self.0.clone())
    }

    fn list(&self, folder: &RelPath) -> Vec<RelPath> {
        ["a.py", "lib/b.py"]
            .iter()
            .filter(|_| !folder.name().contains('.'))
            .filter_map(|name| folder.join(name))
            .collect()
    }
}

/// Does with a call all that ingest does.
pub fn follow(call: &Call, content: &[u8]) {
    let files = Alike(content.into());
    for access in evidence::shown(call, &files).accesses {
        let exists = |line| (1..=split_lines(content).count()).contains(&(line as usize));
        assert!(
            access.lines.ranges().iter().all(|range| exists(range.start) && exists(range.end)),
            "{access:?}"
        );
    }
    if let ReadContent::Excerpt(excerpt) = evidence::read_content(call) {
        for content in [None, Some(&files.0)] {
            let _ = (excerpt.fits(content), excerpt.may_be_cut_from(content), excerpt.spliced_into(content));
        }
    }
    Writes::of(call).paths().for_each(drop);
    match &call.action {
        Action::Edit(edits) => replay(edits, content),
        Action::Shell { command } => replay(&shell::effects(command, &call.cwd).edits, content),
        _ => {}
    }
}

fn replay(edits: &[FileEdit], content: &[u8]) {
    for FileEdit { change, .. } in edits {
        change.unapply(&change.apply(content).unwrap_or(content.into()));
    }
}

/// A payload, as sent to each agent's hook.
pub fn hook(payload: &[u8]) {
    for (_, event) in ["codex", "claude", "pi"].iter().filter_map(|agent| inbox::event_of(agent, payload)) {
        if let HookKind::CallStarted(call) | HookKind::CallEnded(call) = event.kind {
            follow(&call, SOURCE);
        }
    }
}

/// A patch, and the file that it is applied to.
pub fn patch(input: &[u8]) {
    let [text, content] = pieces(input);
    let text = String::from_utf8_lossy(text);
    let hunks = parse_hunks(&text).map(|hunks| vec![FileEdit::new("a.py", Change::Patch(hunks))]);
    [parse_envelope(&text), parse_unified(&text), hunks]
        .iter()
        .flatten()
        .for_each(|edits| replay(edits, content));
}

/// A command.
pub fn shell(command: &[u8]) {
    let command = String::from_utf8_lossy(command);
    for name in shell::claims(&command, ROOT).claims.iter().flat_map(|claim| &claim.names) {
        shell::glob_matches(name, "/home/dev/shop/lib/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa/b.py");
    }
    replay(&shell::effects(&command, ROOT).edits, SOURCE);
    shell::git_commands(&command, ROOT);
}

/// A command, its output, and the file that it may have shown. It is tried as a read and a search too.
pub fn evidence(input: &[u8]) {
    let [command, output, content] = pieces(input);
    let [command, output] = [command, output].map(|text| String::from_utf8_lossy(text).into_owned());
    let numbers = || command.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    let paths = vec!["a.py".to_owned()];
    for action in [
        Action::Read { paths, first_line: numbers().next(), line_count: numbers().nth(1) },
        Action::Search { pattern: command.clone(), paths: Vec::new() },
        Action::Shell { command: command.clone() },
    ] {
        follow(
            &Call { cwd: ROOT.into(), action, output: Output::Seen(output.clone()), ..Call::default() },
            content,
        );
    }
}

/// What a test printed.
pub fn output(text: &[u8]) {
    agentcov::secrets::holds_secret(text);
    let text = String::from_utf8_lossy(text);
    let filter = agentcov::secrets::Filter::new(&[text.as_bytes()]).unwrap();
    let _ = (
        filter.text(&text),
        frameworks::Report::read(frameworks::Output { text: &text, events: &text, exit_code: 1, root: "/p" }),
    );
}
