//! The project's files that a command or a failure names.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::frameworks::pattern;
use crate::model::{LineSet, RelPath, path};
use crate::shell;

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
                let (first, second) = (fitting.next(), fitting.next());
                if second.is_none() { first } else { None }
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
    let mut named = rustc_hash::FxHashSet::default();
    for mention in shell::mentions(command, &path::join(&root, cwd.as_str())) {
        let word = mention.word.split("::").next().unwrap_or_default();
        let modules = word.match_indices('.').map(|(at, _)| &word[..at]).chain([word]);
        let spellings = modules.map(|module| module.replace('.', "/") + ".py").chain([word.to_owned()]);
        named.extend(
            spellings
                .filter_map(|name| Some(path::below(&path::join(&mention.cwd, &name), &root)?.to_owned())),
        );
    }
    files.into_iter().filter(|file| named.contains(file.as_str())).cloned().collect()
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
}
