use proptest::prelude::*;

use super::*;
use crate::diagnose::reduce::tests::Scratch;

fn merged(before: &str, after: &str, later: &str) -> Result<String, String> {
    let merged = merge::merge_texts([before, after, later].map(str::as_bytes), |_, _| false);
    merged.map(|text| String::from_utf8(text).unwrap()).map_err(|lines| lines.to_string())
}

#[test]
fn later_work_beside_the_change_is_kept() {
    for (before, after, later, undone) in [
        ("a\nb\nc\n", "a\nBUG\nc\n", "A\nBUG\nC\n", "A\nb\nC\n"),
        ("a\nb\n", "a\nBUG\n", "a\nx\nBUG\ny\n", "a\nx\nb\ny\n"),
        ("a\nb\nc\n", "a\nc\n", "A\nc\n", "A\nb\nc\n"),
        ("a\nb", "a\nBUG", "a\nBUG\nmore\n", "a\nb\nmore\n"),
        ("a\nb\n", "a\nb", "A\nb", "A\nb\n"),
        ("a\nb\n", "a\nBUG\n", "a\r\nBUG\r\nc\r\n", "a\r\nb\r\nc\r\n"),
        ("a\nb\n", "a\r\nb\r\n", "a\r\nb\r\nc\r\n", "a\nb\nc\n"),
        ("a\r\nb\nc", "a\r\nBUG\nc", "x\na\r\nBUG\nc", "x\na\r\nb\nc"),
    ] {
        assert_eq!(merged(before, after, later).as_deref(), Ok(undone), "{later:?}");
    }
}

#[test]
fn what_was_already_put_back_is_not_put_back_twice() {
    assert_eq!(merged("a\nb\nc\n", "a\nc\n", "a\nb\nC\n").as_deref(), Ok("a\nb\nC\n"));
    assert_eq!(merged("a\nb\nc\n", "a\nBUG\nc\n", "a\nb\nc\nd\n").as_deref(), Ok("a\nb\nc\nd\n"));
}

#[test]
fn a_conflict_names_the_lines_as_they_are_now() {
    assert_eq!(merged("a\nb\n", "a\nBUG\n", "x\ny\na\nOTHER\n"), Err("4".into()));
    assert_eq!(merged("a\nb\nc\n", "a\nc\n", "a\nx\ny\nc\n"), Err("2-3".into()));
    assert_eq!(merged("a\n", "a\nf\ng\n", "a\nf\nx\ng\n"), Err("3".into()));
}

#[test]
fn renames_modes_and_whole_files_are_undone() {
    let scratch = Scratch::new();
    let (good, bad) = ("one\ntwo\nthree\nfour\n", "one\ntwo\nthree\nBUG\n");
    let before =
        scratch.tree(&[("a", good), ("old", "moved\nby\nthe step\n"), ("gone", "x"), ("run*", "r\n")]);
    let after = scratch.tree(&[("a", bad), ("new", "moved\nby\nthe step\n"), ("made", "\0"), ("run", "r\n")]);
    let later =
        [("dir/b", bad), ("new", "moved\nby\nthe step\n+\n"), ("made", "\0"), ("run", "s\n"), ("z", "")];
    let undone =
        [("dir/b", good), ("old", "moved\nby\nthe step\n+\n"), ("gone", "x"), ("run*", "s\n"), ("z", "")];
    let found = undo(&scratch.snapshots, before, after, scratch.tree(&later)).unwrap();
    assert_eq!(found, Undone::Clean(scratch.tree(&undone)));
}

#[test]
fn later_files_are_never_overwritten_or_dropped() {
    let scratch = Scratch::new();
    let before = scratch.tree(&[("a", "1"), ("b", "2"), ("c/d", "3"), ("e", "4"), ("image", "\0a")]);
    let after = scratch.tree(&[("e", "44"), ("image", "\0b"), ("made", "5\n")]);
    let later = scratch.tree(&[("a", "x"), ("b/x", "y"), ("c", "z"), ("image", "\0c"), ("made", "5\n6\n")]);
    let Undone::Conflicts(conflicts) = undo(&scratch.snapshots, before, after, later).unwrap() else {
        panic!()
    };
    let mut paths: Vec<_> = conflicts.iter().map(|conflict| conflict.path.as_str()).collect();
    paths.sort_unstable();
    assert_eq!(paths, ["a", "b", "c/d", "e", "image", "made"]);
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    /// Each line is rewritten by the change, by later work, or by neither.
    #[test]
    fn edits_to_different_lines_never_conflict(lines in prop::collection::vec((0..3u8, 1..3usize), 1..20)) {
        let text = |by: &[u8]| -> String {
            let line = |(at, (editor, count)): (usize, &(u8, usize))| if by.contains(editor) { format!("{at} by {editor}\n").repeat(*count) } else { format!("{at}\n") };
            lines.iter().enumerate().map(line).collect()
        };
        prop_assert_eq!(merged(&text(&[]), &text(&[1]), &text(&[1, 2])), Ok(text(&[2])));
    }

    #[test]
    fn any_texts_merge_without_losing_a_side(texts in prop::array::uniform3("(a|b|c|\n|\n|\r\n){0,12}")) {
        let [before, after, later] = &texts;
        prop_assert_eq!(&merged(before, after, after).unwrap(), before);
        prop_assert_eq!(&merged(after, after, later).unwrap(), later);
        drop(merged(before, after, later));
    }
}

type Files<'a> = &'a [(&'a str, &'a str)];

/// Undoes the change from `before` to `after`, both of the file `a`. `None` on a conflict.
fn undone(tolerance: Tolerance, before: &str, after: &str, later: Files<'_>) -> Option<Vec<String>> {
    let scratch = Scratch::new();
    let trees = [scratch.tree(&[("a", before)]), scratch.tree(&[("a", after)]), scratch.tree(later)];
    let Undone::Clean(tree) = undo_with(&scratch.snapshots, trees, tolerance).unwrap() else { return None };
    let content = |(_, entry): (RelPath, Entry)| scratch.snapshots.blob(entry.blob).unwrap().to_vec();
    let files = scratch.snapshots.files(tree).unwrap();
    Some(files.into_iter().map(|file| String::from_utf8(content(file)).unwrap()).collect())
}

fn rule(number: usize) -> String {
    format!("def rule_{number}(n):\n    total = n + {number}0\n    log('rule', total)\n    return total\n")
}

fn rules(numbers: &[usize]) -> String {
    Vec::from_iter(numbers.iter().map(|&number| rule(number))).join("\n\n")
}

/// Ways to break rule 2, as the text to replace and its replacement.
const BUGS: [(&str, &str); 7] = [
    ("n + 20", "n - 20"),
    ("n + 20", "n + 20 + 1"),
    ("total = n + 20", "total = 20"),
    ("20\n    log('rule', total)\n", "20\n"),
    ("20\n    log('rule', total)\n    return total\n", "20\n    log('rule', total)\n"),
    ("n + 20\n", "n + 20\n    total *= 2\n"),
    ("20\n    log(", "20\n        log("),
];

/// What a formatter may do to a whole file.
const FORMATTERS: [fn(&str) -> String; 6] = [
    |text| text.into(),
    |text| text.replace("total = ", "total=").replace(", ", ","),
    |text| text.replace("    ", "\t"),
    |text| text.replace("    ", "  ").replace('\'', "\""),
    |text| text.replace('\n', "\r\n").replace("(n)", "( n )"),
    |text| {
        text.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") }).collect()
    },
];

#[test]
fn a_bug_is_undone_where_its_code_is_now_and_in_the_formatting_that_it_has_now() {
    let mut wrong = Vec::new();
    for (old, new) in BUGS {
        let break_it = |text: &str| text.replacen(old, new, 1);
        let good = rules(&[1, 2, 3]);
        let moved = format!("import log\n\n\n{}\n\ndef feature():\n    return 'new'\n", rule(2));
        for layout in [vec![good.clone()], vec![rules(&[3, 1, 2])], vec![rules(&[1, 3]), moved]] {
            for (number, format) in FORMATTERS.iter().enumerate() {
                let later: Vec<String> = layout.iter().map(|text| format(&break_it(text))).collect();
                let later: Vec<_> = ["a", "b"].into_iter().zip(later.iter().map(String::as_str)).collect();
                let found = undone(Tolerance::Formatting, &good, &break_it(&good), &later);
                let found = found.unwrap_or_default();
                let mut pair = [found, layout.iter().map(|text| format(text)).collect()];
                if number == 1 {
                    // Spacing within a line that is restored whole cannot be known.
                    pair.iter_mut().flatten().for_each(|text| *text = text.replace(", ", ","));
                }
                if pair[0] != pair[1] {
                    wrong.push(format!("{new:?} with formatter {number}:\n{:?}\n{:?}", pair[0], pair[1]));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn rewrapped_arguments_keep_their_wrapping() {
    let line = |limit| format!("start();\nsend(order, {limit}, 'post');\nfinish();\n");
    let wrapped = |limit| format!("start()\nsend(\n  order,\n  {limit},\n  \"post\",\n)\nfinish()\n");
    let found = undone(Tolerance::Formatting, &line(5), &line(0), &[("a", &wrapped(0))]);
    assert_eq!(found, Some(vec![wrapped(5)]));
}

#[test]
fn code_is_followed_out_of_a_file_that_was_split_up() {
    let good = rules(&[1, 2, 3, 4, 5]);
    let parts = |two: &str| [rules(&[1]), two.to_owned(), rules(&[3]), rules(&[4]), rules(&[5])];
    let later = parts(&rule(2).replace('+', "-"));
    let later: Vec<_> = ["b", "c", "d", "e", "f"].into_iter().zip(later.iter().map(String::as_str)).collect();
    let found = undone(Tolerance::Formatting, &good, &good.replace("+ 20", "- 20"), &later);
    assert_eq!(found, Some(parts(&rule(2)).into()));
}

#[test]
fn similar_code_is_not_taken_for_code_that_is_gone() {
    let (after, before) = (rules(&[1, 2, 3]), rules(&[1, 2, 3]).replace("+ 20", "* 20"));
    let tabs = rules(&[1, 3]).replace("    ", "\t");
    for later in [&[("a", tabs.as_str())][..], &[("a", &rule(1)), ("b", &rule(3))]] {
        assert_eq!(undone(Tolerance::Edits, &before, &after, later), None, "{later:?}");
    }
    let (copy, rest) = (rule(2), rules(&[1, 3]));
    assert_eq!(undone(Tolerance::Edits, &before, &after, &[("a", &rest), ("b", &copy), ("c", &copy)]), None);
}

#[test]
fn a_line_that_was_edited_since_is_merged_only_when_the_result_will_be_tested() {
    let text = |name: &str, test: &str| {
        format!("def ship({name}):\n    if {test}:\n        return 0\n    return 499\n")
    };
    let (before, after) = (text("goods", "goods and goods >= 5000"), text("goods", "goods > 5000"));
    let later = text("value", "value > 5000");
    assert_eq!(undone(Tolerance::Formatting, &before, &after, &[("a", &later)]), None);
    let found = undone(Tolerance::Edits, &before, &after, &[("a", &later)]);
    assert_eq!(found, Some(vec![text("value", "value and value >= 5000")]));
    assert_eq!(undone(Tolerance::Edits, &before, &after, &[("a", &text("goods", "goods == 5000"))]), None);
}

#[test]
fn a_line_is_located_after_renames_and_moves() {
    let scratch = Scratch::new();
    let then = scratch.tree(&[("a", rules(&[1, 2, 3]))]);
    let place = |now: &[(&str, String)]| {
        let found = locate(&scratch.snapshots, then, &RelPath::new("a").unwrap(), 8, scratch.tree(now));
        found.unwrap().map(|(path, line)| format!("{path}:{line}"))
    };
    assert_eq!(place(&[("b", format!("# top\n{}", rules(&[1, 2, 3])))]).as_deref(), Some("b:9"));
    assert_eq!(place(&[("a", rules(&[1, 3])), ("b", rule(2).replace(" + ", "+"))]).as_deref(), Some("b:2"));
    assert_eq!(place(&[("a", rules(&[1, 3]))]), None);
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn following_never_panics(texts in prop::array::uniform4("(ab|cd|x|\\(|\\)|,|;|'| |\n|\n  |\r\n){0,30}")) {
        let [before, after, later, other] = &texts;
        let found = undone(Tolerance::Edits, before, after, &[("a", later), ("b", other)]);
        prop_assert!(found.is_none_or(|files| files.len() == 2));
    }
}
