use super::*;
use crate::model::{Change, FileEdit};

fn read(path: &str, first_line: Option<u32>, line_count: Option<u32>) -> Action {
    Action::Read { paths: vec![path.to_owned()], first_line, line_count }
}

fn search(pattern: &str, paths: &[&str]) -> Action {
    Action::Search { pattern: pattern.to_owned(), paths: paths.iter().map(|&path| path.to_owned()).collect() }
}

fn listing(lines: std::ops::RangeInclusive<u32>, label: impl Fn(u32) -> String) -> String {
    lines.map(|n| format!("{}a_{n} = 'line {n} of a'\n", label(n))).collect()
}

#[test]
fn every_style_of_numbering_is_read() {
    let project = Project::new();
    for style in ["N\t", "     N→", "    N\t", "N: ", "  N | ", "N|", "LN: ", "000N| ", ""] {
        let output = listing(8..=11, |n| style.replace('N', &n.to_string()));
        assert_eq!(
            project.judge(&project.call(read("a.py", Some(8), Some(9)), &output)),
            "a.py 8-11",
            "{style}"
        );
    }
}

#[test]
fn a_numbered_line_must_match_in_number_and_text() {
    let project = Project::new();
    let judge = |output: String| project.judge(&project.call(read("a.py", None, None), &output));
    assert_eq!(judge(listing(8..=11, |n| format!("{}\t", n + 1))), "a.py?");
    assert_eq!(judge(listing(59..=60, |n| format!("{n}\t")) + "61\t"), "a.py 59-60");
    let renumbered = listing(1..=2, |n| format!("{n}\t")) + "3\ta_<response clipped><NOTE>x</NOTE> of a'\n";
    assert_eq!(judge(renumbered + &listing(58..=60, |n| format!("{}\t", n - 54))), "a.py ~58-60; a.py 1-2");
}

#[test]
fn a_read_is_no_surer_than_its_output() {
    let project = Project::new();
    let call = project.call(read("a.py", Some(58), Some(20)), &listing(58..=59, |_| String::new()));
    let unconfirmed = Output::Unconfirmed(call.output.text().unwrap().to_owned());
    assert_eq!(project.judge(&Call { output: unconfirmed, ..call.clone() }), "a.py ~58-59");
    assert_eq!(project.judge(&Call { output: Output::NotRecorded, ..call.clone() }), "a.py ~58-60");
    assert_eq!(project.judge(&Call { output: Output::NotRecorded, failed: true, ..call.clone() }), "");
    assert_eq!(project.judge(&Call { action: read("../a.py", None, None), ..call.clone() }), "");
    assert_eq!(
        project.judge(&project.call(call.action, "The file is unchanged since it was last read.")),
        ""
    );
}

#[test]
fn every_search_tool_gives_its_hits() {
    let project = Project::new().with("b.py", distinct("b", 9));
    let (hit, near) = ("b_3 = 'line 3 of b'", "b_4 = 'line 4 of b'");
    let both = "lib/b.py hit 3; lib/b.py near 4";
    for (path, output, expected) in [
        ("lib", format!("lib/b.py:3:{hit}\nlib/b.py-4-{near}"), both),
        ("lib", format!("b.py:3: {hit}\nb.py-4- {near}"), both),
        ("lib", format!("lib/b.py:{hit}\nlib/b.py-{near}"), both),
        ("lib/b.py", format!("3:{hit}\n4-{near}"), both),
        ("lib/b.py", format!("{hit}\n{near}"), both),
        (".", format!("Found 1 match:\n---\nFile: lib/b.py\nL3: {hit}\nL4- {near}\n---"), both),
        (".", format!("lib/b.py\n│----\n│{hit}\n│{near}\n│----"), both),
        (".", format!("{}/lib/b.py:\n  Line 3: {hit}\n\n", project.root), "lib/b.py hit 3"),
        (".", format!("lib/b.py:3:1\n  4: {near}\n"), "lib/b.py near 4"),
        (".", "Found 2 files\nlib/b.py\nb.py".to_owned(), ""),
        ("lib/b.py", "No matches found".to_owned(), ""),
        ("/elsewhere", format!("b.py:3: {hit}"), ""),
    ] {
        assert_eq!(project.judge(&project.call(search("b_3", &[path]), &output)), expected, "{output}");
    }
}

#[test]
fn an_edit_shows_its_snippet_but_not_the_text_that_it_failed_to_find() {
    let project = Project::new();
    let edit = || Action::Edit(vec![FileEdit::new("a.py", Change::Unknown)]);
    let snippet = "The file was updated:\n".to_owned() + &listing(4..=7, |n| format!("{n}→"));
    assert_eq!(project.judge(&project.call(edit(), &snippet)), "a.py 4-7");
    let quoted = "No match for:\n".to_owned() + &listing(4..=7, |_| String::new()) + "a_8 = 'wrong'";
    assert_eq!(project.judge(&Call { failed: true, ..project.call(edit(), &quoted) }), "");
}

#[test]
fn a_tool_that_we_do_not_know_needs_a_long_run() {
    let project = Project::new();
    let judge = |last| project.judge(&project.call(Action::Opaque, &listing(3..=last, |_| String::new())));
    assert_eq!([judge(7), judge(12)], ["", "a.py ~3-12"]);
}

#[test]
fn powershell_reads_and_searches() {
    let project = Project { root: "c:/shop".to_owned(), ..Project::new() };
    let lines = listing(3..=5, |_| String::new()).replace('\n', "\r\n");
    for command in [
        r#"Get-Content -Path "C:\shop\a.py" | Select-Object -Skip 2 -First 3"#,
        r"(Get-Content .\a.py)[2..4]",
        r#"powershell -Command "$c = Get-Content 'a.py'; $c[2..4]""#,
    ] {
        assert_eq!(project.told(command, &lines), "a.py 3-5", "{command}");
    }
    let found = "\n> lib\\b.py:3:b_3 = 'line 3 of b'\n  lib\\b.py:4:b_4 = 'line 4 of b'\n";
    let command = r"Select-String -Path lib\b.py -Pattern b_3 -Context 0,1";
    assert_eq!(project.told(command, found), "lib/b.py hit 3; lib/b.py near 4");
}

#[test]
fn a_notebooks_cells_credit_the_lines_that_hold_their_source() {
    let notebook = r#"{
 "cells": [
  {"id": "a", "source": [
    "import math\n",
    "print(\"é\")"
  ]},
  {"id": "b",
   "source": "never shown"}
 ]
}"#;
    let project = Project::empty().recorded("n.ipynb", notebook);
    let judge = |cell: &str| {
        project.judge(
            &project.call(read("n.ipynb", None, None), &format!("<cell id=\"a\">{cell}</cell id=\"a\">")),
        )
    };
    assert_eq!([judge("import math\nprint(\"é\")"), judge("import other")], ["n.ipynb 4-5", "n.ipynb?"]);
}

#[test]
fn part_of_a_saved_output_is_judged_by_the_command_that_produced_it() {
    let project = Project::new();
    let call =
        project.call(read("/elsewhere/saved.txt", Some(20), Some(3)), &listing(20..=22, |_| String::new()));
    let output_of = Some(Box::new(Action::Shell { command: "cat a.py".into() }));
    assert_eq!(
        [project.judge(&call), project.judge(&Call { output_of, ..call.clone() })],
        ["", "a.py 20-22"]
    );
}

#[test]
fn a_read_tool_finds_a_file_by_a_name_that_only_looks_the_same() {
    let project = Project::empty()
        .recorded("docs/it\u{2019}s\u{202f}here.py", distinct("a", 3))
        .recorded("a.py", distinct("a", 3));
    let judge = |name: &str| {
        project.judge(&project.call(read(name, None, None), &listing(1..=3, |n| format!("{n}\t"))))
    };
    assert_eq!(
        [judge("docs/it's here.py"), judge("@a.py")],
        ["docs/it\u{2019}s\u{202f}here.py 1-3", "a.py 1-3"]
    );
}

#[test]
fn lines_of_a_file_that_the_state_lacks_are_an_unknown_event() {
    let (project, line) = (Project::new(), "value = 'not recorded'");
    assert_eq!(
        project.judge(&project.call(read("new/c.py", None, None), &format!("1\t{line}"))),
        "new/c.py?"
    );
    assert_eq!(project.told("grep -rn value .", &format!("./new/c.py:4:{line}\n")), "new/c.py?");
    assert_eq!(project.told("cat node_modules/x/index.js", &format!("{line}\n{line}\n")), "");
    assert_eq!(
        project.told("cat c.py; make", &format!("cat: c.py: No such file or directory\n{line}\n{line}\n")),
        ""
    );
}
