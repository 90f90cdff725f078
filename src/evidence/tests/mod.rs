//! Commands really run in a scratch project, and their output is judged against its files.

mod commands;
mod properties;
mod tools;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::*;
use crate::model::{RelPath, path};

/// Lines that no other file has.
fn distinct(name: &str, count: u32) -> String {
    (1..=count).map(|n| format!("{name}_{n} = 'line {n} of {name}'\n")).collect()
}

struct Project {
    home: TempDir,
    root: String,
    files: BTreeMap<RelPath, Arc<[u8]>>,
    opened: Cell<usize>,
}

impl Files for Project {
    fn locate(&self, name: &str) -> Option<RelPath> {
        RelPath::new(path::below(name, &self.root)?)
    }

    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>> {
        self.files.get(path).cloned().inspect(|_| self.opened.set(self.opened.get() + 1))
    }

    fn list(&self, folder: &RelPath) -> Vec<RelPath> {
        self.files
            .keys()
            .filter(|path| path.below(folder).is_some_and(|rest| !rest.is_empty()))
            .cloned()
            .collect()
    }
}

impl Project {
    fn empty() -> Self {
        let home = TempDir::new().unwrap();
        let root = home.path().join("shop").to_str().unwrap().to_owned();
        Self { home, root, files: BTreeMap::new(), opened: Cell::new(0) }
    }

    fn new() -> Self {
        Self::empty()
            .with("a.py", distinct("a", 60))
            .with("lib/a.py", distinct("inner", 30))
            .with("lib/b.py", distinct("b", 9))
    }

    /// A name that leads out of the project makes a file that is not the project's.
    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let file = std::path::PathBuf::from(path::join(&self.root, name));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, &content).unwrap();
        self.recorded(name, content)
    }

    /// Changes what is recorded of a file, and not the file.
    fn recorded(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.extend(RelPath::new(name).map(|path| (path, content.as_ref().into())));
        self
    }

    fn committed(self) -> Self {
        self.output(
            "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm start",
        );
        self
    }

    fn output(&self, command: &str) -> String {
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        let done =
            shell.current_dir(&self.root).args(["-c", &format!("exec 2>&1\n{command}")]).output().unwrap();
        String::from_utf8_lossy(&done.stdout).into_owned()
    }

    fn call(&self, action: Action, output: &str) -> Call {
        Call { cwd: self.root.clone(), action, output: Output::Seen(output.to_owned()), ..Call::default() }
    }

    /// `a.py 1-5` was read, `a.py hit 3` and `a.py near 2,4` searched; `~` is inferred, `?` unresolved.
    fn judge(&self, call: &Call) -> String {
        let evidence = shown(call, self);
        let accesses = evidence.accesses.iter().map(|access| {
            let kind = match access.kind {
                AccessKind::SearchHit => "hit ",
                AccessKind::SearchContext => "near ",
                _ => "",
            };
            let sure = if access.confidence == Confidence::Exact { "" } else { "~" };
            format!("{} {kind}{sure}{}", access.path, access.lines)
        });
        let doubts = evidence
            .unresolved
            .iter()
            .map(|doubt| format!("{}?", doubt.path.as_ref().map_or("", RelPath::as_str)));
        accesses.chain(doubts).collect::<Vec<_>>().join("; ")
    }

    fn told(&self, command: &str, output: &str) -> String {
        self.judge(&self.call(Action::Shell { command: command.to_owned() }, output))
    }

    #[track_caller]
    fn check(&self, cases: &[(&str, &str)]) {
        let results = cases
            .iter()
            .map(|&(command, expected)| (command, expected, self.told(command, &self.output(command))));
        let wrong = results.filter(|(_, expected, found)| expected != found);
        let wrong: Vec<_> = wrong.map(|(command, _, found)| format!("{command:?} gave {found:?}")).collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
