//! Failure signatures: what went wrong in a run, without the values, times and places that vary.

use std::fmt;

use super::runners;

/// A regular expression that is compiled on first use.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::runner::failure::compile($source));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// Unicode's own classes take longer to compile than a quick test takes to run.
pub(super) fn compile(source: &str) -> regex::Regex {
    let classes =
        [(r"\w", r"[0-9A-Za-z_[^\x00-\x7f]]"), (r"\d", "[0-9]"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
    let source =
        classes.into_iter().fold(source.to_owned(), |source, (class, plain)| source.replace(class, plain));
    regex::Regex::new(&source).expect("a valid pattern")
}

/// One thing that went wrong. Two runs fail in the same way when they share a fault.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fault {
    /// The test that ran and failed; `None` when the fault may have kept tests from running.
    pub test: Option<String>,
    /// The kind of error; empty for a test's failed assertion.
    pub kind: String,
}

impl Fault {
    /// `raised` is an exception's class and message.
    pub(super) fn in_test(name: &str, raised: Option<(&str, &str)>) -> Self {
        let kind = match raised {
            None | Some(("AssertionError", _)) => String::new(),
            // Which name is missing tells one half-done state from another.
            Some((
                class @ ("NameError"
                | "ReferenceError"
                | "ImportError"
                | "ModuleNotFoundError"
                | "AttributeError"),
                message,
            )) => described(class, message),
            Some((class, _)) => class.to_owned(),
        };
        Self { test: Some(name.to_owned()), kind }
    }

    /// A file of tests did not load. Its name stands in only when the error is not known, since one
    /// broken import fails every file that uses it.
    pub(super) fn in_loading(file: &str, raised: Option<(&str, &str)>) -> Self {
        Self::general(
            raised.map_or_else(|| format!("{file} does not load"), |(class, text)| described(class, text)),
        )
    }

    pub(super) fn general(kind: impl Into<String>) -> Self {
        Self { test: None, kind: kind.into() }
    }

    /// Whether a check found a wrong value, where the code at least ran.
    pub fn is_assertion(&self) -> bool {
        self.kind.is_empty() || self.kind.starts_with("AssertionError")
    }

    pub(super) fn hang() -> Self {
        Self::general("timed out")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.test {
            None => f.write_str(&self.kind),
            Some(test) if self.kind.is_empty() => f.write_str(test),
            Some(test) => write!(f, "{test} ({})", self.kind),
        }
    }
}

/// How a run failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failure {
    /// In the order of the output, each once. Empty for a run that passed.
    pub faults: Vec<Fault>,
    /// How many suites came to their summary.
    pub(super) finished_suites: usize,
    /// A runner gave up before it had tried every test.
    pub(super) stopped_early: bool,
}

impl Failure {
    /// Whether the only faults are tests that ran and failed, and no runner gave up over them.
    pub fn ran_every_test(&self) -> bool {
        self.finished_suites > 0
            && !self.stopped_early
            && self.faults.iter().all(|fault| fault.test.is_some())
    }

    /// `output` is `plain` text.
    pub fn read(output: &str, exit_code: i32) -> Self {
        let lines: Vec<&str> = unprefixed(output);
        let readers = [runners::faults, compile_errors, uncaught, complaint];
        let mut faults =
            readers.iter().map(|read| read(&lines)).find(|faults| !faults.is_empty()).unwrap_or_default();
        if faults.is_empty() {
            faults.push(Fault::general(format!("exit code {exit_code}")));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        faults.retain(|fault| seen.insert(fault.clone()));
        Self {
            faults,
            finished_suites: runners::finished_suites(&lines),
            stopped_early: runners::stopped_early(&lines),
        }
    }
}

/// The lines of `output`, less the package's name that pnpm and Turborepo put before each.
fn unprefixed(output: &str) -> Vec<&str> {
    let announced = pattern!(r"(?m)^(\S+ [\w:-]+)\$ |^(\S+:[\w:-]+): cache (?:miss|bypass|hit)");
    let names = announced.captures_iter(output).filter_map(|found| found.get(1).or(found.get(2)));
    let prefixes: std::collections::BTreeSet<_> = names.map(|name| format!("{}: ", name.as_str())).collect();
    let bare =
        |line| prefixes.iter().find_map(|prefix| str::strip_prefix(line, prefix)).unwrap_or(line).trim_end();
    output.lines().map(bare).collect()
}

/// Output as text, without colours and other terminal controls.
pub(super) fn plain(output: &[u8]) -> String {
    let controls =
        pattern!(r"\x1b\[[0-9;:?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f]");
    controls.replace_all(&String::from_utf8_lossy(output), "").into_owned()
}

/// The class and message of a line such as `json.JSONDecodeError: text` or `TypeError [CODE]: text`.
pub(super) fn exception(line: &str) -> Option<(&str, &str)> {
    let shape = pattern!(
        r"^(?:[\w$]+\.)*((?:[A-Z]\w*)?(?:Error|Exception|Exit|Interrupt))(?: \[\w+\])?(?::\s*(.*))?$"
    );
    let parts = shape.captures(line)?;
    Some((parts.get(1)?.as_str(), parts.get(2).map_or("", |message| message.as_str())))
}

fn described(class: &str, message: &str) -> String {
    // What an assertion compared differs from one wrong state to the next.
    let compared = pattern!(r"^(?:assert |expected |Expected |Lists differ)|[!=]=| not ");
    if message.is_empty() || class == "AssertionError" && compared.is_match(message) {
        class.to_owned()
    } else {
        format!("{class}: {}", masked(message))
    }
}

/// A message with its numbers, addresses, absolute paths and quoted data replaced. Quoted names stay.
fn masked(message: &str) -> String {
    let varying = pattern!(
        r#"(?x) (?<name> ['"`‘] [A-Za-z_.@][\w./@:-]* ['"`’] ) | \B'[^']*' | "[^"]*"
           | \B/[^\s:'")]+ | \b[0-9a-f]+(?:-[0-9a-f]{3,})+\b | -?\b\d[\w.]* | \b[a-f]+[0-9][0-9a-f]{4,}\b"#
    );
    let start = &message[..message.floor_char_boundary(200)];
    let replace = |found: &regex::Captures| found.name("name").map_or("_", |name| name.as_str()).to_owned();
    varying.replace_all(start.trim(), replace).into_owned()
}

/// Errors of rustc, gcc, clang, Go, javac, tsc and linkers.
fn compile_errors(lines: &[&str]) -> Vec<Fault> {
    let error = pattern!(
        r"(?x)^(?: error\[E\d+\]:\ (.+) | \S+:\d+(?::\d+)?:\ (?:fatal\ )?error:\ (.+) | \S+\.go:\d+:\d+:\ (.+)
           | \S+(?:\(\d+,\d+\):|:\d+:\d+\ -)\ error\ (TS\d+:\ .+) | .*(undefined\ reference\ to\ .+) )$"
    );
    let read = |(at, line): (usize, &&str)| {
        let placed = lines.get(at + 1).is_some_and(|next| next.trim_start().starts_with("--> "));
        let message = match line.strip_prefix("error: ") {
            Some(message) if placed => message,
            _ => error.captures(line)?.iter().skip(1).flatten().next()?.as_str(),
        };
        Some(Fault::general(format!("does not build: {}", masked(message))))
    };
    lines.iter().enumerate().filter_map(read).collect()
}

/// The last exception or panic, since earlier ones may have been caught and logged.
fn uncaught(lines: &[&str]) -> Vec<Fault> {
    let read = |(at, line): (usize, &&str)| {
        if let Some((class, message)) = exception(line) {
            Some(described(class, message))
        } else if line.starts_with("thread '") && line.contains(" panicked at ") {
            Some(described("panic", lines.get(at + 1)?))
        } else {
            Some(described("panic", line.strip_prefix("panic: ")?))
        }
    };
    lines.iter().enumerate().rev().find_map(read).map(Fault::general).into_iter().collect()
}

/// For any other command: the first line that speaks of a failure, which under `make` is at least
/// the line that names the target.
fn complaint(lines: &[&str]) -> Vec<Fault> {
    let loud = pattern!(
        r"\b(?:FAIL(?:ED|URE)?|ERROR|FATAL)\b|^\s*(?i:error|fatal|fail(?:ed)?)\b|Assertion .* failed|: \*\*\* "
    );
    let first = lines.iter().find(|line| loud.is_match(line));
    first.map(|line| Fault::general(masked(line))).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(output: &str) -> Vec<String> {
        Failure::read(&plain(output.as_bytes()), 1).faults.iter().map(Fault::to_string).collect()
    }

    /// Each fixture is a tool's real output below the faults expected of it.
    #[test]
    fn the_faults_in_real_output_are_found() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/failures");
        let mut wrong = Vec::new();
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let text = std::fs::read_to_string(&path).unwrap();
            let (expected, output) = text.split_once("\n%%\n").unwrap();
            for output in [output.to_owned(), output.replace('\n', "\r\n")] {
                if faults(&output).join("\n") != expected {
                    wrong.push(format!("{}: {:#?}", path.display(), faults(&output)));
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn values_and_places_do_not_change_a_signature() {
        for (one, other) in [
            ("AssertionError: 1 != 3", "AssertionError: 'a' != 'b'"),
            ("OSError: cannot open /tmp/x81/a at 0x7f3a", "OSError: cannot open /tmp/y/a at 0x11"),
            ("FAIL: took 1.5s, id 3f2a-99c", "FAIL: took 20ms, id a1b2-0e0"),
            ("make: *** [Makefile:2: test] Error 1", "make: *** [Makefile:9: test] Error 1"),
            ("got apple", "got pear"),
        ] {
            assert_eq!(faults(one), faults(other));
        }
    }

    #[test]
    fn a_workspace_runners_prefix_is_no_part_of_a_line() {
        for (start, prefix) in
            [("apps/web test$ vitest", "apps/web test: "), ("web:test: cache miss", "web:test: ")]
        {
            let output = format!("{start}\n{prefix} FAIL  a.test.js > tax\n{prefix}TypeError: no\n");
            assert_eq!(faults(&output), ["a.test.js > tax (TypeError)"]);
        }
    }

    #[test]
    fn different_errors_have_different_signatures() {
        for (one, other) in [
            ("AssertionError: wrong tax", "AssertionError: wrong total"),
            ("NameError: name 'a1' is not defined", "NameError: name 'a2' is not defined"),
            ("make: *** [Makefile:2: test] Error 1", "make: *** [Makefile:2: build] Error 1"),
            ("a.c:1:2: error: 'x' undeclared", "a.c:1:2: error: 'y' undeclared"),
        ] {
            assert_ne!(faults(one), faults(other));
        }
    }
}
