//! Sorts changes by what made them, which decides whether it can be an author. No I/O.

use rustc_hash::FxHashSet;

use super::text::{Comparison, Rearranged, Tolerance};
use crate::model::{Cause, Change, RelPath};
use crate::shell::{self, Effects, Reach};

/// A new word that starts or ends with this many characters of a word that it replaces is a variant of it.
const SHARED_STEM: usize = 4;

/// What made a change, which decides whether it can be the author of the lines that it added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// A call that spelled the change out.
    Edit,
    /// A command that was told to change this file, such as `sed -i`.
    NamedCommand,
    /// A command that can write any file.
    Command,
    /// A command that only takes content out of git, or a `revert` or `fork` of ours.
    Carrier,
    /// No call.
    Outside,
    /// Replay had to choose among several.
    Guess,
}

impl Writer {
    /// Sets aside the lines that the change only rearranged. An edit's step also holds what its formatter
    /// hook did, but an edit that changes nothing except punctuation or order meant to.
    pub(super) fn rearranged<'a>(self, comparison: &Comparison<'a>) -> Rearranged<'a> {
        let loose = comparison.rearranged(Tolerance::Formatter);
        let is_all = loose.added.lines().chain(loose.removed.lines()).all(|line| line.is_blank());
        if self == Self::Edit && is_all { comparison.rearranged(Tolerance::Spacing) } else { loose }
    }

    /// Whether the call was aimed at this file.
    pub fn is_deliberate(self) -> bool {
        matches!(self, Self::Edit | Self::NamedCommand)
    }
}

/// A shell command as it is stored: redacted, and cut if it is long.
pub(super) struct ShellCall<'a> {
    command: &'a str,
    cwd: &'a str,
    effects: Effects,
}

impl<'a> ShellCall<'a> {
    pub fn parse(command: &'a str, cwd: &'a str) -> Self {
        Self { command, cwd, effects: shell::effects(command, cwd) }
    }

    fn last_write(&self, path: &RelPath) -> Option<&Change> {
        let write = self.effects.edits.iter().rev().find(|edit| match &edit.change {
            Change::Move { to } | Change::Copy { to } => names_file(to, path),
            Change::Delete => std::iter::successors(Some(path.clone()), RelPath::parent)
                .any(|path| names_file(&edit.path, &path)),
            _ => names_file(&edit.path, path),
        });
        write.map(|edit| &edit.change)
    }

    pub fn writer(&self, path: &RelPath, cause: Cause) -> Writer {
        let Effects { creates, edits, .. } = &self.effects;
        match self.last_write(path) {
            Some(Change::Restore { .. }) => Writer::Carrier,
            None if !creates && edits.is_empty() => Writer::Carrier,
            // What is copied from outside the project was made where we cannot see, so the copy is its origin.
            Some(Change::Move { .. } | Change::Copy { .. }) => Writer::Command,
            _ if !creates => Writer::Command,
            _ if cause == Cause::Edit => Writer::Edit,
            Some(_) if !self.takes_from_git() => Writer::NamedCommand,
            _ => Writer::Command,
        }
    }

    /// As in `git show main:a.py > a.py`, or a merge followed by a fix.
    fn takes_from_git(&self) -> bool {
        let keeps_files = ["add", "commit", "diff", "log", "ls-files", "grep", "push", "rm", "status"];
        shell::git_commands(self.command, self.cwd)
            .iter()
            .any(|git| !keeps_files.contains(&git.verb.as_str()))
    }

    /// Whether it can put text in the file that is not in the command: by a script, a copy or a redirect.
    pub fn can_write_anything_to(&self, path: &RelPath) -> bool {
        let mut targets = self.command.split('>').skip(1).filter_map(|rest| rest.split_whitespace().next());
        self.effects.creates && self.effects.reach == Reach::Anything
            || self.command.ends_with('…')
            || matches!(
                self.last_write(path),
                Some(Change::Move { .. } | Change::Copy { .. } | Change::Delete)
            )
            || targets.any(|target| target.trim_end_matches(['"', '\'', ';', ')']).ends_with(path.name()))
    }

    /// Whether the command's text accounts for a change, as that of a `sed -i` does. A formatter or a test
    /// run accounts only for rearranging lines.
    pub fn spells_out(&self, old: &[u8], new: &[u8]) -> bool {
        let changed = Comparison::new(old, new).rearranged(Tolerance::Formatter);
        let editors = ["sed", "gsed", "perl", "ruby", "tee", "truncate"];
        if !shell::commands(self.command, self.cwd).iter().any(|command| editors.contains(&command.program()))
        {
            return changed.removed.lines().chain(changed.added.lines()).all(|line| line.is_blank());
        }
        let [old_words, new_words] = [&changed.removed, &changed.added].map(|lines| {
            let words = lines.lines().flat_map(|line| line.text.split(|byte| !byte.is_ascii_alphanumeric()));
            words.filter(|word| !word.is_empty()).collect::<FxHashSet<_>>()
        });
        let starts: FxHashSet<_> =
            old_words.iter().filter_map(|word| word.first_chunk::<SHARED_STEM>()).collect();
        let ends: FxHashSet<_> =
            old_words.iter().filter_map(|word| word.last_chunk::<SHARED_STEM>()).collect();
        let is_explained = |word: &[u8]| {
            memchr::memmem::find(self.command.as_bytes(), word).is_some()
                || word.first_chunk().is_some_and(|start| starts.contains(start))
                || word.last_chunk().is_some_and(|end| ends.contains(end))
        };
        new_words.difference(&old_words).all(|word| is_explained(word))
    }
}

/// Whether an absolute path or glob ends in `path`. The folder before it is that of another machine or time.
fn names_file(pattern: &str, path: &RelPath) -> bool {
    let depth = path.as_str().split('/').count();
    let tail = pattern.rmatch_indices('/').nth(depth - 1).map_or(pattern, |(at, _)| &pattern[at + 1..]);
    shell::glob_matches(tail, path.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_deliberate_only_where_it_names_the_file_and_takes_nothing_from_git() {
        let path = RelPath::new("src/a.py").unwrap();
        for (command, writer) in [
            ("sed -i s/1/2/ src/*.py && git commit -am two", Writer::NamedCommand),
            ("rm -r src", Writer::NamedCommand),
            ("sed -i s/1/2/ b.py", Writer::Command),
            ("git show main:src/a.py > src/a.py", Writer::Command),
            ("cp /tmp/a.py src/a.py", Writer::Command),
            ("git stash && git pull --rebase && git stash pop", Writer::Carrier),
            ("git checkout main -- src/a.py && pytest", Writer::Carrier),
        ] {
            assert_eq!(ShellCall::parse(command, "/p").writer(&path, Cause::Command), writer, "{command}");
        }
    }

    #[test]
    fn a_formatter_does_not_account_for_new_words() {
        let spells = |command, new: &str| {
            ShellCall::parse(command, "/p").spells_out(b"x = getPrice(1)\n", new.as_bytes())
        };
        assert!(spells("sed -i s/Price/Cost/ a.go", "x = Cost(1)\n"));
        assert!(spells("sed -i s/get/load/ a.go", "x = loadPrice(1)\n"));
        assert!(spells("gofmt -w a.go", "x=getPrice( 1 )\n"));
        assert!(!spells("sed -i s/get/load/ a.go", "x = loadPrice(1, currency)\n"));
        assert!(!spells("gofmt -w a.go", "x = getPrice()\n"));
    }
}
