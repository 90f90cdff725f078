//! What is known of programs by their names.

use super::command::{Arguments, is_one_of};
use super::effects::Reach;
use super::word::Word;

/// Write no file under any option, and print nothing.
pub const SILENT: &str = "cd true false : test [ sleep set exit return break continue shift wait mkdir rmdir read \
                          umask ulimit shopt setopt";

/// Write no file under any option, and print no line of one.
pub const REPORTERS: &str = "ls pwd echo printf wc stat du df which whereis type whoami id uname hostname date \
                             printenv env basename dirname realpath readlink seq expr cmp md5 md5sum sha1sum \
                             sha256sum shasum cksum ps pgrep lsof uptime nproc free od hexdump pushd popd \
                             kill pkill killall ping dig nslookup journalctl ss netstat";

/// Write no file under any option, and print lines of those they are given.
pub const VIEWERS: &str = "cat head tail nl tac rev cut tr paste join comm column fold fmt expand unexpand strings \
                           grep egrep fgrep diff jq";

/// Test runners, compilers and checkers, and programs that work on something other than the tree.
const CHECKERS: &str = "pytest py.test unittest tox nox mypy pyright flake8 pylint py_compile compileall coverage \
                        json.tool jest vitest mocha ava playwright tsc vue-tsc rspec phpunit ctest javac gcc g++ cc \
                        clang clang++ rustc shellcheck staticcheck govulncheck actionlint hadolint yamllint ninja \
                        brakeman systemctl open pip pip3 \
                        psql kubectl brew apt apt-get dpkg";

/// Run a task by name, which says what the task does.
const TASK_RUNNERS: &str = "npm pnpm yarn bun deno make just task mise cargo go gradle gradlew mvn mvnw dotnet \
                            swift rake rails mix turbo nx next vite zig bazel cmake tofu terraform";

/// Rewrite the files they are given, unless told only to check.
const FORMATTERS: &str = "black isort rustfmt autoflake pyupgrade stylua ktlint swiftformat";

/// Rewrite the files they are given only under an option.
const FIXERS: &str = "gofmt gofumpt goimports prettier eslint ruff biome rubocop standardrb clang-format shfmt \
                      autopep8 yapf stylelint oxlint golangci-lint markdownlint";

/// The command that a project's launcher starts: `uv run`, `npx`, `python -m`.
pub fn launched(mut words: &[Word]) -> &[Word] {
    loop {
        let text = |index: usize| words.get(index).map_or("", |word| word.text.as_str());
        let skipped = match (base_name(text(0)), text(1)) {
            ("npx" | "bunx" | "uvx" | "pnpx", _) => 1,
            ("uv" | "poetry" | "pipenv" | "pdm" | "hatch", "run") => 2,
            ("pnpm" | "npm" | "yarn" | "bundle" | "mise", "exec" | "dlx") => 2,
            (python, _) if python.starts_with("python") => {
                // As in `python -B -W error -m pytest`.
                let is_option = |at: &usize| {
                    is_one_of(text(*at), "-B -E -I -O -OO -P -W -X -b -bb -q -s -S -u")
                        || is_one_of(text(at - 1), "-W -X")
                        || text(*at).starts_with("-W")
                        || text(*at).starts_with("-X")
                };
                let module = 1 + (1..).take_while(is_option).count();
                if text(module) != "-m" {
                    return words;
                }
                module + 1
            }
            _ => return words,
        };
        let rest =
            Arguments::leading(&words[skipped..], "with python project directory extra group p package").1;
        if rest.is_empty() {
            return words;
        }
        words = rest;
    }
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

pub enum Tool<'a> {
    /// What it prints of a file is a diagnostic.
    Checker,
    /// With the files and folders that it was given.
    Formatter(Vec<&'a Word>),
    /// A known program that can change any file, such as a package manager.
    Task,
    Unknown,
}

impl<'a> Tool<'a> {
    pub fn of(words: &'a [Word]) -> Self {
        let Some((program, words)) = words.split_first() else { return Self::Unknown };
        let program = base_name(&program.text);
        let has = |list| words.iter().any(|word| is_one_of(word.text.split('=').next().unwrap_or(""), list));
        if is_one_of(program, FORMATTERS) || is_one_of(program, FIXERS) {
            let asked = has("-w --write --fix -i --in-place -a -A --autocorrect --apply format fmt");
            let checks = has("--check --check-only --diff --dry-run");
            if checks || !(asked || is_one_of(program, FORMATTERS)) {
                return Self::Checker;
            }
            let valued = "config line-length edition ext select ignore profile ignore-path log-level";
            let mut files = Arguments::parse(words, valued).operands;
            files.retain(|word| !is_one_of(&word.text, "format fmt check lint run"));
            return Self::Formatter(files);
        }
        let rewrites =
            has("-u --update --update-snapshots --updateSnapshot --snapshot-update --fix --write --bless");
        if is_one_of(program, CHECKERS) {
            return if rewrites { Self::Task } else { Self::Checker };
        }
        if !is_one_of(program, TASK_RUNNERS) {
            return if words.len() == 1 && has("--version --help") { Self::Checker } else { Self::Unknown };
        }
        let valued = "C j f prefix filter dir cwd workspace manifest-path";
        let is_task = |word: &&&Word| !is_one_of(&word.text, "run run-script") && !word.text.starts_with('+');
        let operands = Arguments::parse(words, valued).operands;
        let task = operands.iter().find(is_task).map_or("build", |word| word.text.as_str());
        let says = |list| task.split([':', '-', '_']).any(|part| is_one_of(part, list));
        let checks = "test tests nextest spec e2e lint check typecheck tsc build compile vet clippy bench doc list \
                      ls view env version tree metadata verify validate jest vitest eslint audit outdated";
        if (says(checks) || has("--check")) && !says("fix write update") && !rewrites {
            Self::Checker
        } else {
            Self::Task
        }
    }
}

/// What `gh` does on GitHub alone.
const GH_REMOTE_VERBS: &str =
    "view list diff checks status watch comment review edit ready reopen rerun cancel";

/// The reach of a program that mostly talks to something other than the tree.
pub fn remote_reach(program: &str, words: &[Word]) -> Option<Reach> {
    let has = |list| words.iter().any(|word| is_one_of(&word.text, list));
    let asks = |list| words.iter().take(2).any(|word| is_one_of(&word.text, list));
    let writes = match program {
        "gh" if asks("api search status") => return Some(Reach::Nothing),
        "gh" if asks("pr issue run workflow release repo") && asks(GH_REMOTE_VERBS) => {
            return Some(Reach::Nothing);
        }
        "gh" => has("checkout clone download merge sync develop"),
        "docker" | "podman" if asks("ps images logs inspect info version") && !has("run exec cp") => {
            return Some(Reach::Nothing);
        }
        "docker" | "podman" => has("run exec cp up save export"),
        "curl" => {
            let arguments = Arguments::parse(words, "o output H d X F u w b A m");
            if arguments.has("O remote-name J")
                || arguments.values("o output").any(|file| file != "/dev/null")
            {
                return Some(Reach::Anything);
            }
            let only_prints = "s S L f i I v k G N o H d X F u w b A m silent show-error location fail head header data \
                               data-raw json request max-time connect-timeout compressed retry";
            return Some(if arguments.has_only(only_prints) { Reach::Nothing } else { Reach::Unlikely });
        }
        "source" | "." => !words.first().is_some_and(|word| {
            is_one_of(
                base_name(&word.text),
                ".zshrc .bashrc .profile .bash_profile .zprofile activate nvm.sh env .env",
            )
        }),
        _ => return None,
    };
    Some(if writes { Reach::Anything } else { Reach::Unlikely })
}
