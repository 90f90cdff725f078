//! Reads the findings of compilers, type checkers and linters.

use rustc_hash::{FxHashMap, FxHashSet};

use super::failure::{Checker, Failure, Finding};
use super::text::{masked, pattern};

/// A finding as it was printed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Printed<'a> {
    checker: Checker,
    file: &'a str,
    position: &'a str,
    message: &'a str,
}

/// Errors in formats that a test's own output is unlikely to have.
pub(super) fn of_known_tools(lines: &[&str]) -> Vec<Failure> {
    let mut printed: Vec<_> = (0..lines.len())
        .filter_map(|at| on_one_line(lines[at]).or_else(|| above_arrow(&lines[at..])))
        .collect();
    printed.extend(eslint(lines));
    counted(printed)
}

/// Any `file:line: message` that is not a warning or a note.
pub(super) fn of_other_tools(lines: &[&str]) -> Vec<Failure> {
    let read = |line| {
        let (_, [file, position, message]) =
            pattern!(r"^([\w@./+-]*\w\.[A-Za-z]\w*):(\d+(?::\d+)?):? +(\S.*)$").captures(line)?.extract();
        // ShellCheck fails on what it calls warnings and notes.
        let is_aside =
            pattern!(r"^(?:\w*[Ww]arning|note|hint|info)\b").is_match(message) && !message.contains("[SC");
        (!is_aside).then_some(Printed { checker: Checker::Other, file, position, message })
    };
    counted(lines.iter().copied().filter_map(read).collect())
}

fn on_one_line(line: &str) -> Option<Printed<'_>> {
    if let Some(at) = line.find("undefined reference to ") {
        return Some(Printed {
            checker: Checker::Compiler,
            file: "the linker",
            position: "",
            message: &line[at..],
        });
    }
    let place = pattern!(r"^(?:vet: | *)([^\s:(][^:(]*\.\w+)[:(](\d+(?:[:,]\d+)?)\)?(?::| -) (.+)$");
    let (_, [file, position, rest]) = line.contains(':').then(|| place.captures(line))??.extract();
    let is_python = file.ends_with(".py") || file.ends_with(".pyi") || file.ends_with(".ipynb");
    let error = rest.strip_prefix("error: ").or(rest.strip_prefix("fatal error: "));
    let (checker, message) = match error {
        Some(message) if is_python && line.contains(" - error: ") => (Checker::Pyright, message),
        // Go's tests indent what they log.
        _ if line.starts_with(' ') => return None,
        Some(message) if is_python => (Checker::Mypy, message),
        _ if rest.starts_with("error TS") => (Checker::TypeScript, &rest["error ".len()..]),
        _ if file.ends_with(".rs") && rest.starts_with("error") => (Checker::Rust, rest.split_once(": ")?.1),
        Some(message) => (Checker::Compiler, message),
        None if file.ends_with(".go") && position.contains(':') => (Checker::Go, rest),
        None if is_python && is_ruffs(rest) => (Checker::Ruff, rest),
        None => return None,
    };
    Some(Printed { checker, file, position, message })
}

/// A message with its place on the next line, as rustc and ruff print them.
fn above_arrow<'a>(lines: &[&'a str]) -> Option<Printed<'a>> {
    let place = lines.get(1)?.trim_start().strip_prefix("--> ")?;
    let (file, position) = place.split_once(':')?;
    let (checker, message) = if file.ends_with(".rs") {
        (Checker::Rust, lines[0].strip_prefix("error")?.split_once(": ")?.1)
    } else if is_ruffs(lines[0]) || lines[0].starts_with("error") {
        (Checker::Ruff, lines[0])
    } else {
        return None;
    };
    Some(Printed { checker, file, position, message })
}

/// Whether a message begins with a rule's code or name.
fn is_ruffs(message: &str) -> bool {
    pattern!(r"^(?:[A-Z]+\d+:?|[a-z]+(?:-[a-z]+)+:) ").is_match(message)
}

/// ESLint's default format, which names each file once. Warnings count when nothing else failed it.
fn eslint<'a>(lines: &[&'a str]) -> Vec<Printed<'a>> {
    let Some(summary) = lines.iter().find(|line| line.starts_with("✖ ") && line.contains(" problem"))
    else {
        return Vec::new();
    };
    let too_many_warnings =
        summary.contains("(0 errors") && lines.iter().any(|line| line.contains("too many warnings"));
    let (mut file, mut printed) = ("", Vec::new());
    for &line in lines {
        if let Some(row) = pattern!(r"^ +(\d+:\d+) +(error|warning) +(.+)$").captures(line) {
            let (_, [position, severity, message]) = row.extract();
            if severity == "error" || too_many_warnings {
                printed.push(Printed { checker: Checker::Eslint, file, position, message });
            }
        } else if !line.is_empty() && !line.starts_with(' ') {
            file = line;
        }
    }
    printed
}

fn counted(mut printed: Vec<Printed<'_>>) -> Vec<Failure> {
    // A file that is built twice, for the library and for its tests, is reported twice.
    let mut seen = FxHashSet::default();
    printed.retain(|finding| seen.insert(*finding));
    let mut counts = FxHashMap::<_, usize>::default();
    let finding = |Printed { checker, file, message, .. }| {
        let is_fatal = match checker {
            Checker::Compiler | Checker::Rust | Checker::Go | Checker::Other => true,
            _ => pattern!(r"\[syntax\]|^TS1\d{3}:|^E999|syntax|Parsing error").is_match(message),
        };
        let spaced = Vec::from_iter(message.split_whitespace()).join(" ");
        let message = if checker == Checker::Other {
            masked(&spaced)
        } else {
            pattern!(r"\b\d+\b").replace_all(&spaced, "_").into_owned()
        };
        let file = file.trim_start_matches("./").to_owned();
        let count = counts.entry((file.clone(), message.clone())).or_default();
        *count += 1;
        Failure::Finding(Finding { checker, file, message, repeat: *count - 1, is_fatal })
    };
    printed.into_iter().map(finding).collect()
}
