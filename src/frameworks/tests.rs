//! Reading what real tools printed. `tests/cli/frameworks.rs` runs the tools themselves.

use super::*;

fn failures(output: &str) -> Vec<String> {
    let text = plain(output.as_bytes());
    let output = Output { text: &text, events: "", exit_code: 1, root: "/home/dev/shop" };
    Report::read(output).failures.iter().map(Failure::to_string).collect()
}

/// Each fixture is a tool's real output below the failures expected of it.
#[test]
fn the_failures_in_real_output_are_found() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/failures");
    let mut wrong = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let (expected, output) = text.split_once("\n%%\n").unwrap();
        for output in [output.to_owned(), output.replace('\n', "\r\n")] {
            if failures(&output).join("\n") != expected {
                wrong.push(format!("{}: {:#?}", path.display(), failures(&output)));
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
        assert_eq!(failures(one), failures(other));
    }
}

#[test]
fn a_workspace_runners_prefix_is_no_part_of_a_line() {
    for (start, prefix) in
        [("apps/web test$ vitest", "apps/web test: "), ("web:test: cache miss", "web:test: ")]
    {
        let output = format!("{start}\n{prefix} FAIL  a.test.js > tax\n{prefix}TypeError: no\n");
        assert_eq!(failures(&output), ["a.test.js > tax (TypeError)"]);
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
        assert_ne!(failures(one), failures(other));
    }
}

#[test]
fn a_test_is_recognised_under_another_framework() {
    use crate::model::FrameworkId::{Jest, Mocha, Pytest, Unittest, Vitest};
    let id = crate::model::TestId::new;
    let (jest, unittest) = (id(Jest, "a/t.test.js", "cart › adds"), id(Unittest, "test_t", "T.test_z"));
    for (test, other, is_same) in [
        (&jest, id(Vitest, "a/t.test.js", "cart > adds"), true),
        (&jest, id(Mocha, "", "cart › adds"), true),
        (&jest, id(Vitest, "b/t.test.js", "cart > adds"), false),
        (&jest, id(Vitest, "a/t.test.js", "adds"), false),
        (&jest, id(Jest, "t.test.js", "cart › adds"), false),
        (&unittest, id(Pytest, "tests/test_t.py", "T::test_z"), true),
        (&unittest, id(Pytest, "tests/test_u.py", "T::test_z"), false),
    ] {
        assert_eq!(
            [test.is_same_in_another_framework(&other), other.is_same_in_another_framework(test)],
            [is_same; 2],
            "{other}"
        );
    }
}

#[test]
fn a_test_is_not_matched_with_one_of_several_in_another_framework() {
    let test = crate::model::TestId::new(crate::model::FrameworkId::Mocha, "", "adds");
    let unit_among = |files: &[&str]| {
        let event =
            |file| serde_json::json!({"framework": "jest", "kind": "failed", "file": file, "name": "adds"});
        let events = Vec::from_iter(files.iter().map(|file| event(file).to_string())).join("\n");
        Report::read(Output { text: "", events: &events, exit_code: 1, root: "/shop" })
            .id_of(&test)
            .unit
            .clone()
    };
    assert_eq!(unit_among(&["a.test.js"]), "a.test.js");
    assert_eq!(unit_among(&["a.test.js", "b.test.js"]), "");
}
