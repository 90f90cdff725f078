//! Recognises the commands that run tests or checks, and do nothing else.

use crate::shell::{self, SimpleCommand};

const TEST_RUNNERS: [&str; 12] = [
    "pytest", "py.test", "unittest", "tox", "nox", "jest", "vitest", "mocha", "ava", "rspec", "phpunit",
    "ctest",
];
const CHECKERS: [&str; 11] = [
    "mypy",
    "pyright",
    "basedpyright",
    "flake8",
    "pylint",
    "ruff",
    "tsc",
    "vue-tsc",
    "eslint",
    "shellcheck",
    "staticcheck",
];
/// These run a task by name, and the name says what it does.
const TASK_RUNNERS: [&str; 15] = [
    "npm", "pnpm", "yarn", "bun", "deno", "make", "just", "task", "cargo", "go", "gradle", "gradlew", "mvn",
    "dotnet", "mix",
];
const TEST_TASKS: [&str; 4] = ["test", "tests", "t", "nextest"];
const CHECK_TASKS: [&str; 7] = ["check", "lint", "typecheck", "type-check", "types", "clippy", "vet"];
/// These only arrange the shell, or trim what the others print.
const BYSTANDERS: [&str; 12] =
    ["cd", "pushd", "popd", "source", ".", "echo", "true", "set", "export", "head", "tail", "grep"];

/// What shell text is for, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandKind {
    /// It runs nothing of consequence, as `cd app` does.
    Bystander,
    /// A type checker or linter.
    Check,
    Tests,
    /// It runs something else as well, which could do anything.
    Other,
}

impl CommandKind {
    pub fn of(text: &str) -> Self {
        let effects = shell::effects(text, "/");
        let kinds: Vec<Self> = shell::commands(text, "/").iter().map(Self::of_program).collect();
        // This catches `ruff --fix` and `source script`. A test runner alone is known to run any code.
        let is_only_tests = kinds.contains(&Self::Tests) && !kinds.contains(&Self::Check);
        let may_do_more = effects.reach == shell::Reach::Anything && !is_only_tests;
        if may_do_more || effects.detaches || !effects.edits.is_empty() {
            Self::Other
        } else {
            kinds.into_iter().max().unwrap_or(Self::Bystander)
        }
    }

    pub fn of_program(command: &SimpleCommand) -> Self {
        let (program, arguments) = (command.program(), command.arguments());
        let mut tasks = arguments
            .iter()
            .filter(|word| !word.starts_with(['-', '+']) && !word.contains('=') && *word != "run");
        // `test:unit` is a kind of `test`.
        let task = if TASK_RUNNERS.contains(&program) {
            tasks.next().and_then(|task| task.split(':').next())
        } else {
            None
        };
        // In `make test deploy` the second word is a task too.
        let has_more_tasks =
            ["make", "gradle", "gradlew", "mvn"].contains(&program) && tasks.next().is_some();
        let is_django_test =
            command.words.windows(2).any(|pair| pair[0].ends_with("manage.py") && pair[1] == "test");
        // Django's and SymPy's own, among others. The system's `test` compares values.
        let is_own_runner = command.words.iter().take(2).enumerate().any(|(index, word)| {
            (index == 0 || program.starts_with("python"))
                && (word.rsplit('/').next() == Some("runtests.py")
                    || word.trim_start_matches("./") == "bin/test")
        });
        match task {
            Some(_) if has_more_tasks => Self::Other,
            Some(task) if TEST_TASKS.contains(&task) => Self::Tests,
            Some(task) if CHECK_TASKS.contains(&task) => Self::Check,
            _ if TEST_RUNNERS.contains(&program) => Self::Tests,
            _ if program == "node" && arguments.iter().any(|word| word == "--test") => Self::Tests,
            _ if is_django_test || is_own_runner => Self::Tests,
            _ if CHECKERS.contains(&program) => Self::Check,
            _ if BYSTANDERS.contains(&program) => Self::Bystander,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CommandKind::{self, Bystander, Check, Other, Tests};

    #[test]
    fn a_command_is_a_check_only_if_all_of_it_is() {
        for (text, kind) in [
            ("cd app", Bystander),
            ("uv run mypy src", Check),
            ("npm run lint", Check),
            ("cd app && python3 -m pytest -q 2>&1 | tail -5", Tests),
            ("cargo test --offline tax", Tests),
            ("node --test", Tests),
            ("python3 tests/runtests.py queries", Tests),
            ("./bin/test sympy/core", Tests),
            ("cat tests/runtests.py", Other),
            ("ruff check --fix", Other),
            ("make test deploy", Other),
            ("(pytest; git push)", Other),
            ("kubectl apply -f a", Other),
        ] {
            assert_eq!(CommandKind::of(text), kind, "{text}");
        }
    }
}
