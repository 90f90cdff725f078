//! Recognises test files by their names.

use super::text::pattern;
use crate::model::RelPath;

/// Whether a file is a test, or a test's fixture, by the usual names.
pub fn is_test_file(file: &RelPath) -> bool {
    let usual = pattern!(
        r"(?x) (?:^|/) (?: tests? | __tests__ | specs? | testdata | __snapshots__ ) /
         | (?:^|/) (?: test_[^/]* | tests? | conftest | [^/]*[._-](?:tests?|spec) | [^/]*Tests? ) \.\w+ $"
    );
    usual.is_match(file.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_known_by_their_names() {
        let is_test = |name| is_test_file(&RelPath::new(name).unwrap());
        assert!(
            ["tests/a.rs", "a/test_b.py", "a_test.go", "a.spec.ts", "src/TaxTest.java"]
                .into_iter()
                .all(is_test)
        );
        assert!(!["latest.py", "src/contest/a.py", "testing.py"].into_iter().any(is_test));
    }
}
