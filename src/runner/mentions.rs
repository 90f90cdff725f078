//! The project's files that a command or a failure names.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::failure::pattern;
use crate::model::{LineSet, RelPath, path};

/// Those of `files` that a failure's `output` names, each with the lines named. Where it gives
/// line numbers, files named without one are left out: runners also list the files that passed.
pub fn files_in_failure<'a>(
    output: &str,
    root: &Path,
    cwd: &RelPath,
    files: impl IntoIterator<Item = &'a RelPath>,
) -> BTreeMap<RelPath, LineSet> {
    let mut by_name = FxHashMap::<&str, Vec<&RelPath>>::default();
    for file in files {
        by_name.entry(file.name()).or_default().push(file);
    }
    let place =
        pattern!(r#"File "([^"]+)", line (\d+)|(?:file://)?([\w@+./-]*[\w-]\.\w+|Makefile)(?:[:(](\d+))?"#);
    let output = output.replace(&format!("{}/", root.display()), "<root>/./");
    let mut named = BTreeMap::<RelPath, LineSet>::new();
    for found in place.captures_iter(&output) {
        let Some(text) = found.get(1).or(found.get(3)).map(|text| text.as_str()) else { continue };
        let Some(namesakes) = text.rsplit('/').next().and_then(|name| by_name.get(name)) else { continue };
        let exactly = |whole: String| namesakes.iter().find(|file| file.as_str() == whole);
        let file = match text.trim_start_matches("<root>").strip_prefix("/./") {
            Some(from_root) => exactly(path::join("", from_root)),
            // Go and workspaces name files from a folder of their own.
            None => exactly(path::join(cwd.as_str(), text)).or_else(|| {
                let ending = format!("/{}", path::join("", text));
                let mut fitting = namesakes.iter().filter(|file| format!("/{file}").ends_with(&ending));
                fitting.next().filter(|_| fitting.next().is_none())
            }),
        };
        if let Some(&file) = file {
            let lines = named.entry(file.clone()).or_default();
            if let Some(line) = found.get(2).or(found.get(4)).and_then(|line| line.as_str().parse().ok()) {
                lines.add(line, line);
            }
        }
    }
    if named.values().any(|lines| !lines.is_empty()) {
        named.retain(|_, lines| !lines.is_empty());
    }
    named
}

/// Those of `files` that a command run in `cwd` names: by path, as `path::test`, or as a Python module.
pub fn files_in_command<'a>(
    command: &str,
    root: &Path,
    cwd: &RelPath,
    files: impl IntoIterator<Item = &'a RelPath>,
) -> Vec<RelPath> {
    let root = root.to_string_lossy();
    let quoted = shell_words::split(command).unwrap_or_default();
    let bare = command.split(|letter: char| letter.is_whitespace() || ";&|()<>='\"".contains(letter));
    let mut folder = path::join(&root, cwd.as_str());
    let mut named = rustc_hash::FxHashSet::default();
    let mut previous = "";
    for word in quoted.iter().map(String::as_str).chain(bare).filter(|word| !word.is_empty()) {
        if std::mem::replace(&mut previous, word) == "cd" {
            folder = path::join(&path::join(&root, cwd.as_str()), word.trim_end_matches(';'));
        }
        let word = word.split("::").next().unwrap_or(word);
        let modules = word.match_indices('.').map(|(at, _)| &word[..at]).chain([word]);
        let spellings = modules.map(|module| module.replace('.', "/") + ".py").chain([word.to_owned()]);
        named.extend(
            spellings.filter_map(|name| Some(path::below(&path::join(&folder, &name), &root)?.to_owned())),
        );
    }
    files.into_iter().filter(|file| named.contains(file.as_str())).cloned().collect()
}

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

    fn files() -> Vec<RelPath> {
        let names =
            ["calc.py", "app/calc.py", "app/tests/test_a.py", "pkg/a_test.go", "my file.py", "app/run.sh"];
        names.map(|name| RelPath::new(name).unwrap()).into()
    }

    #[test]
    fn a_failure_names_files_from_the_root_the_folder_or_a_package() {
        let output = "File \"/my shop/my file.py\", line 4, in f\n at f (/my shop/calc.py:9:1)\ncalc.py:7: Error\n\
                      a_test.go:3: got 1\ntests/test_a.py ..\nFile \"/usr/lib/calc.py\", line 1\n";
        let named = files_in_failure(output, Path::new("/my shop"), &RelPath::new("app").unwrap(), &files());
        let named: Vec<_> = named.iter().map(|(file, lines)| format!("{file}:{lines}")).collect();
        assert_eq!(named, ["app/calc.py:7", "calc.py:9", "my file.py:4", "pkg/a_test.go:3"]);
    }

    #[test]
    fn a_command_names_files_by_path_test_id_or_module() {
        for (command, file) in [
            ("pytest -q app/tests/test_a.py::T::test", "app/tests/test_a.py"),
            ("python -m unittest app.tests.test_a.T", "app/tests/test_a.py"),
            ("cd app && ./run.sh; true", "app/run.sh"),
            ("python '/shop/my file.py'", "my file.py"),
        ] {
            let named = files_in_command(command, Path::new("/shop"), &RelPath::root(), &files());
            assert_eq!(named, [RelPath::new(file).unwrap()]);
        }
    }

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
