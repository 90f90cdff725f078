//! The failures of a command that no framework or known checker explains.

use super::failure::Failure;
use super::findings;
use super::text::{described, exception, masked, pattern};

/// Never empty. The first kind of evidence that the output has is used.
pub(super) fn failures(lines: &[&str], exit_code: i32) -> Vec<Failure> {
    let readers = [uncaught, failed_checks, findings::of_other_tools, first_complaint];
    let found = readers.iter().map(|read| read(lines)).find(|failures| !failures.is_empty());
    found.unwrap_or_else(|| vec![Failure::Exit(exit_code)])
}

/// The last exception or panic, since earlier ones may have been caught and logged.
fn uncaught(lines: &[&str]) -> Vec<Failure> {
    let read = |(at, line): (usize, &&str)| {
        if let Some(raised) = exception(line) {
            Some(described(raised))
        } else if line.starts_with("thread '") && line.contains(" panicked at ") {
            Some(described(("panic", lines.get(at + 1)?)))
        } else {
            Some(described(("panic", line.strip_prefix("panic: ")?)))
        }
    };
    lines.iter().enumerate().rev().find_map(read).map(Failure::Error).into_iter().collect()
}

/// A script's own list of checks, such as `FAIL: tax`. Totals are left out.
fn failed_checks(lines: &[&str]) -> Vec<Failure> {
    let check = pattern!(r"^\s*\[?FAIL(?:ED)?\]?:?\s+[A-Za-z_./]");
    lines.iter().filter(|line| check.is_match(line)).map(|line| Failure::Error(masked(line))).collect()
}

/// The first line that speaks of a failure. Under `make`, that is at least the line that names the target.
fn first_complaint(lines: &[&str]) -> Vec<Failure> {
    let loud = pattern!(
        r"\b(?:FAIL(?:ED|URE)?|ERROR|FATAL)\b|^\s*(?i-u:error|fatal|fail(?:ed)?)\b|Assertion .* failed|: \*\*\* "
    );
    let first = lines.iter().find(|line| loud.is_match(line));
    first.map(|line| Failure::Error(masked(line))).into_iter().collect()
}
