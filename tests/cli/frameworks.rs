//! Searches with the real test frameworks and checkers. `tests/frameworks/run` installs them and runs these.

use serde_json::json;

use crate::find::{find, gist, runs};
use crate::support::Place;
use crate::verdicts::{HALF_DONE, PYTHON, session, whole_runs};

const DATA: [(&str, &str); 2] = [("a", "1\n"), ("z", "1\n")];

/// Step 3 of `HALF_DONE` is named, with two runs of the whole command.
#[track_caller]
fn narrows(here: &Place, command: &str, failure: &str) {
    let found = find(here, &[command, "--deterministic"]);
    assert_eq!(
        (gist(&found).as_str(), &found["failures"]),
        ("CONFIRMED 3", &json!([failure])),
        "{command}: {found:#}"
    );
    assert_eq!(whole_runs(&found), 2, "{command}: {found:#}");
}

/// Whole runs that stop at the other test leave steps 2 to 4 unclear, and the lines decide.
#[track_caller]
fn is_not_fooled_by_stopping_early(here: &Place, command: &str) {
    let found = find(here, &[command, "--deterministic", "--no-narrow"]);
    assert_eq!(gist(&found), "PROBABLE 3", "{command}: {found:#}");
}

/// A file of tests for each of `a` and `z`. Both tests have one name, and so has a third that passes.
fn javascript(imports: &str) -> Place {
    let test = |name: &str| {
        format!(
            "{imports}\ndescribe('reads', () => {{ it('works (1)', () => assert.equal(fs.readFileSync('{name}', 'utf8'), '1\\n')); }});\n\
             describe('other', () => {{ it('works (1)', () => {{}}); }});\n"
        )
    };
    // Jest starts with the largest file.
    let (a, z) = (test("a") + &"// more\n".repeat(50), test("z"));
    session(
        &[&DATA[..], &[("package.json", "{}"), ("test/a.test.js", &a), ("test/z.test.js", &z)]].concat(),
        &HALF_DONE,
    )
}

const REQUIRES: &str = "const assert = require('assert'), fs = require('fs');";

#[test]
#[ignore = "needs pytest 9, pytest-xdist and pytest-cov"]
fn pytest() {
    let here = session(&PYTHON, &HALF_DONE);
    for command in ["pytest -q -x", "pytest -n2 --tb=no -rN", "pytest --cov=. --cov-fail-under=99 test_t.py"]
    {
        narrows(&here, command, "test_t.py::T::test_z");
    }
    is_not_fooled_by_stopping_early(&here, "PYTEST_ADDOPTS=-x pytest");
    // Without the plugin, the failing subtest is read from the text.
    assert_eq!(gist(&find(&here, &["env -u PYTHONPATH pytest -q", "--deterministic"])), "CONFIRMED 3");
}

#[test]
#[ignore = "needs django and tox"]
fn unittest_under_django_and_tox() {
    let tox = "[testenv]\nskip_install = true\npass_env = HOME\ncommands = python -m unittest\n";
    let others = [("settings.py", "SECRET_KEY = 'x'\n"), ("tox.ini", tox)];
    let here = session(&[&PYTHON[..], &others].concat(), &HALF_DONE);
    for command in ["django-admin test --settings settings --pythonpath .", "tox -q -e py"] {
        narrows(&here, command, "test_t.T.test_z");
    }
}

#[test]
#[ignore = "needs jest"]
fn jest() {
    let here = javascript(REQUIRES);
    narrows(&here, "jest -i --bail test", "test/z.test.js › reads › works (1)");
    is_not_fooled_by_stopping_early(&here, "jest -i --bail --no-cache");
}

#[test]
#[ignore = "needs vitest"]
fn vitest() {
    narrows(&javascript(REQUIRES), "vitest run --globals --bail=1", "test/z.test.js > reads > works (1)");
}

#[test]
#[ignore = "needs mocha"]
fn mocha() {
    let here = javascript(REQUIRES);
    narrows(&here, "mocha --bail", "test/z.test.js › reads › works (1)");
    is_not_fooled_by_stopping_early(&here, "mocha --bail");
}

/// Step 2 breaks a test while `first` runs the tests, and step 4 changes to `then`.
#[track_caller]
fn sees_through_a_change_of_framework(files: &[(&str, &str)], first: &str, then: &str) {
    let change = format!("echo '{then}' > test.sh");
    let steps = ["touch n1", "echo 2 > z", "touch n2", &change, "touch n3"];
    let here = session(&[files, &[("test.sh", first)]].concat(), &steps);
    for flags in [&[][..], &["--no-narrow"]] {
        let found = find(&here, &[&["sh test.sh", "--deterministic"], flags].concat());
        assert_eq!(gist(&found), "CONFIRMED 2", "{first}, then {then} {flags:?}: {found:#}");
        assert_eq!(found["culprit"]["undo_fixes"], true);
    }
}

#[test]
#[ignore = "needs pytest, jest, vitest and mocha"]
fn a_change_of_framework_is_not_blamed_for_an_earlier_break() {
    sees_through_a_change_of_framework(&PYTHON, "python3 -m unittest", "pytest -q");
    let test = format!(
        "{REQUIRES}\ndescribe('reads', () => {{\n\
         for (const name of 'az') it(name, () => assert.equal(fs.readFileSync(name, 'utf8'), '1\\n'));\n}});\n"
    );
    let files = [&DATA[..], &[("package.json", "{}"), ("test/data.test.js", &test)]].concat();
    sees_through_a_change_of_framework(&files, "jest -i", "vitest run --globals");
    sees_through_a_change_of_framework(&files, "mocha", "jest -i");
}

#[test]
#[ignore = "needs node"]
fn node_test() {
    let here = javascript(&format!("{REQUIRES} const {{ describe, it }} = require('node:test');"));
    for reporter in ["tap", "spec"] {
        let command = format!("node --test --test-reporter={reporter}");
        narrows(&here, &command, "test/z.test.js › reads › works (1)");
        assert_eq!(gist(&find(&here, &[&command, "--deterministic", "--no-narrow"])), "CONFIRMED 3");
    }
}

#[test]
#[ignore = "needs go"]
fn go_test() {
    let tests = "package shop\nimport (\"os\"; \"testing\")\n\
                 func check(t *testing.T, name string) { if text, _ := os.ReadFile(name); string(text) != \"1\\n\" { t.Error(\"wrong\") } }\n\
                 func TestA(t *testing.T) { check(t, \"a\") }\n\
                 func TestZ(t *testing.T) { t.Run(\"one case\", func(t *testing.T) { check(t, \"z\") }) }\n";
    let here = session(
        &[&DATA[..], &[("go.mod", "module shop\ngo 1.19\n"), ("shop_test.go", tests)]].concat(),
        &HALF_DONE,
    );
    for command in ["go test -failfast ./...", "go test -json ./..."] {
        narrows(&here, command, "shop.TestZ/one_case");
    }
    is_not_fooled_by_stopping_early(&here, "go test -failfast ./...");
}

#[test]
#[ignore = "needs go"]
fn go_builds_only_the_package_of_the_failing_test() {
    let other = "package other\nimport (\"os\"; \"testing\")\n\
                 func TestMain(m *testing.M) { f, _ := os.OpenFile(os.Getenv(\"HOME\")+\"/ran\", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); f.WriteString(\"o\") }\n";
    let test = "package shop\nimport (\"os\"; \"testing\")\n\
                func TestZ(t *testing.T) { if text, _ := os.ReadFile(\"z\"); string(text) != \"1\\n\" { t.Fail() } }\n";
    let files =
        [("go.mod", "module shop\ngo 1.19\n"), ("shop_test.go", test), ("other/other_test.go", other)];
    let here = session(&[&DATA[..], &files].concat(), &HALF_DONE);
    narrows(&here, "go test -count=1 ./...", "shop.TestZ");
    assert_eq!(here.read("../ran"), "oo");
}

#[test]
#[ignore = "needs node and eslint"]
fn a_narrowed_run_skips_a_linter_in_the_test_script() {
    let here = javascript(&format!("{REQUIRES} const {{ describe, it }} = require('node:test');"));
    here.write(
        "../eslint.config.cjs",
        "require('fs').appendFileSync(process.env.HOME + '/ran', 'l'); module.exports = [{}];",
    );
    here.write("../test.sh", "eslint -c ~/eslint.config.cjs test && node --test");
    narrows(&here, "sh ~/test.sh", "test/z.test.js › reads › works (1)");
    assert_eq!(here.read("../ran"), "ll");
}

#[test]
#[ignore = "needs cargo"]
fn cargo_builds_only_the_binary_of_the_failing_test_and_selects_a_documentation_test() {
    let manifest = ("Cargo.toml", "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");
    let check = |name| format!("assert_eq!(std::fs::read(\"{name}\").unwrap(), b\"1\\n\");");
    let test = format!("#[test]\nfn reads() {{ {} }}\n#[test]\nfn other() {{}}\n", check("z"));
    let files = [manifest, ("src/lib.rs", ""), ("tests/read-z.rs", &test)];
    let here = session(&[&DATA[..], &files].concat(), &HALF_DONE);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let command = format!("PATH=${{PATH%%:*}}:{toolchain}:$PATH; cargo test");
    let found = find(&here, &[&command, "--deterministic"]);
    assert_eq!(gist(&found), "CONFIRMED 3");
    for run in runs(&found) {
        assert_eq!(
            run["output"].as_str().unwrap().contains("src/lib.rs"),
            run["narrowed"] == false,
            "{run:#}"
        );
    }

    let library =
        ["a", "z"].map(|name| format!("/// ```\n/// {}\n/// ```\npub fn read_{name}() {{}}\n", check(name)));
    let here = session(&[&DATA[..], &[manifest, ("src/lib.rs", &library.concat())]].concat(), &HALF_DONE);
    narrows(&here, &command, "shop › src/lib.rs - read_z");
}

#[test]
#[ignore = "needs cargo and cargo-nextest"]
fn cargo_test() {
    let test = |name: &str| {
        format!(
            "#[test]\nfn reads() {{ assert_eq!(std::fs::read(\"{name}\").unwrap(), b\"1\\n\"); }}\n#[test]\nfn {name}() {{}}\n"
        )
    };
    let manifest = "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
    let (a, z) = (format!("mod a {{ {} }}", test("a")), test("z"));
    let files = [("Cargo.toml", manifest), ("src/lib.rs", &a), ("tests/z.rs", &z)];
    let here = session(&[&DATA[..], &files].concat(), &HALF_DONE);
    // The throw-away home has no toolchain for rustup to pick.
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    for (command, failure) in [
        ("cargo test", "z tests/z.rs › reads"),
        ("cargo test -q", "--test z › reads"),
        ("cargo nextest run", "shop::z › reads"),
    ] {
        narrows(&here, &format!("PATH={toolchain}:$PATH {command}"), failure);
    }
}

/// One finding is there from the start, and step 2 adds another of the same rule.
#[track_caller]
fn finds_the_new_finding(file: &str, [old, new]: [&str; 2], others: &[(&str, &str)], commands: &[&str]) {
    let here = session(
        &[others, &[(file, old)]].concat(),
        &["touch n1", &format!("echo '{new}' >> {file}"), "touch n2"],
    );
    for command in commands {
        let found = find(&here, &[command, "--deterministic"]);
        let is_old_listed = found["unexplained"][0].as_str().is_some_and(|old| old.starts_with(file));
        assert_eq!((gist(&found).as_str(), is_old_listed), ("CONFIRMED 2", true), "{command}: {found:#}");
    }
}

#[test]
#[ignore = "needs mypy and ruff"]
fn python_checkers() {
    finds_the_new_finding("m.py", ["a: int = \"a\"\n", "b: int = \"b\""], &[], &["mypy m.py"]);
    finds_the_new_finding(
        "m.py",
        ["import os\n", "import re"],
        &[],
        &["ruff check", "ruff check --output-format concise"],
    );
}

#[test]
#[ignore = "needs tsc and eslint"]
fn javascript_checkers() {
    let lines = ["let a: number = \"a\";\n", "let b: number = \"b\";"];
    finds_the_new_finding("m.ts", lines, &[], &["tsc --noEmit m.ts", "tsc --noEmit --pretty m.ts"]);
    let settings = [("eslint.config.mjs", "export default [{ rules: { 'no-var': 'error' } }];")];
    finds_the_new_finding("m.js", ["var a;\n", "var b;"], &settings, &["eslint ."]);
}

#[test]
#[ignore = "needs go"]
fn go_vet() {
    let lines = ["package shop\nfunc A(a int) { a = a }\n", "func B(b int) { b = b }"];
    finds_the_new_finding("m.go", lines, &[("go.mod", "module shop\ngo 1.19\n")], &["go vet ./..."]);
}
