//! Goes on past a failed check in `a && b`, so that one failure does not hide the others.
//!
//! That runs commands which the user's own would have skipped, so it is done only when all of them
//! are known to be tests, type checkers or linters.

use std::path::Path;

use crate::frameworks::CommandKind;
use crate::shell;

#[derive(Debug)]
pub(super) struct Chain {
    links: Vec<Link>,
}

#[derive(Debug)]
struct Link {
    text: String,
    kind: CommandKind,
}

impl Link {
    fn is_check(&self) -> bool {
        matches!(self.kind, CommandKind::Check | CommandKind::Tests)
    }

    /// TypeScript's checker is also its compiler.
    fn is_needless_for_tests(&self) -> bool {
        self.kind == CommandKind::Check && (!self.text.contains("tsc") || self.text.contains("--noEmit"))
    }
}

impl Chain {
    /// `None` for a command in which no failure can hide a check.
    pub fn of(command: &str) -> Option<Self> {
        let link = |text: &str| Link { text: text.to_owned(), kind: CommandKind::of(text) };
        let texts = shell::and_links(command);
        if texts.len() < 2 {
            return None;
        }
        let chain = Self { links: texts.into_iter().map(link).collect() };
        let can_fail = |link: &Link| link.kind != CommandKind::Bystander;
        (0..chain.len()).any(|at| can_fail(&chain.links[at]) && chain.can_go_on_after(at)).then_some(chain)
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }

    pub fn can_go_on_after(&self, failed: usize) -> bool {
        let rest = self.links.get(failed + 1..).unwrap_or_default();
        rest.iter().all(|link| link.kind != CommandKind::Other) && rest.iter().any(Link::is_check)
    }

    /// The same links, with the linters and type checkers doing nothing. `None` if no tests would be left.
    pub fn only_tests(&self) -> Option<Self> {
        let kept = |link: &Link| Link {
            text: if link.is_needless_for_tests() { "true".into() } else { link.text.clone() },
            kind: link.kind,
        };
        let has_tests = self.links.iter().any(|link| link.kind == CommandKind::Tests);
        has_tests.then(|| Self { links: self.links.iter().map(kept).collect() })
    }

    /// The command from the first link that has not been tried. `passed` tells of those that have.
    /// Each link that passes adds a line to the file `progress`.
    pub fn script(&self, passed: &[bool], progress: &Path) -> String {
        let mark = format!("echo >> {}", shell_words::quote(&progress.to_string_lossy()));
        // An earlier link may set up the shell for the later ones.
        let setup = self.links.iter().zip(passed).filter(|&(link, &passed)| passed && !link.is_check());
        let rest = self.links[passed.len()..].iter().flat_map(|link| [link.text.as_str(), &mark]);
        Vec::from_iter(setup.map(|(link, _)| link.text.as_str()).chain(rest)).join(" && ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_are_run_after_a_failure() {
        let chain = Chain::of;
        for command in [
            "pytest",
            "cd a && pytest",
            "mypy . && ./deploy",
            "mypy . && pytest && git push",
            "mypy . || pytest",
        ] {
            assert!(chain(command).is_none(), "{command}");
        }
        let script = chain("cd a && ruff check && mypy . && pytest")
            .unwrap()
            .script(&[true, true, false], "/p".as_ref());
        assert_eq!(script, "cd a && pytest && echo >> /p");
    }

    #[test]
    fn a_narrowed_run_skips_the_checks_but_nothing_that_the_tests_may_need() {
        let narrowed = |command| {
            Some(Chain::of(command)?.only_tests()?.script(&[], "p".as_ref()).replace(" && echo >> p", ""))
        };
        assert_eq!(narrowed("cd a && mypy . && pytest").unwrap(), "cd a && true && pytest");
        assert_eq!(narrowed("tsc && node --test").unwrap(), "tsc && node --test");
        assert_eq!(narrowed("make lint && make check"), None);
    }
}
