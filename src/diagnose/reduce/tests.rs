use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::model::{Entry, FileMode, RelPath};
use crate::search::Tally;

pub struct Scratch {
    pub snapshots: SnapshotStore,
    _dir: tempfile::TempDir,
}

type Files = BTreeMap<String, String>;

impl Scratch {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { snapshots: SnapshotStore::open(dir.path()).unwrap(), _dir: dir }
    }

    /// As `ls -F` shows them, an executable's name ends in `*` and a link's in `@`.
    pub fn tree(&self, files: &[(impl AsRef<str>, impl AsRef<str>)]) -> TreeId {
        let file = |name: &str, text: &str| {
            let mode = match name.chars().last() {
                Some('*') => FileMode::Executable,
                Some('@') => FileMode::Link,
                _ => FileMode::Regular,
            };
            let blob = self.snapshots.put_blob(text.as_bytes()).unwrap();
            (RelPath::new(name.trim_end_matches(['*', '@'])).unwrap(), Some(Entry { mode, blob }))
        };
        let files: Vec<_> = files.iter().map(|(name, text)| file(name.as_ref(), text.as_ref())).collect();
        self.snapshots.edit_tree(TreeId::empty(), &files).unwrap()
    }

    fn read(&self, tree: TreeId) -> Files {
        let file = |(path, entry): (RelPath, Entry)| {
            let mark = ["", "*", "@"][entry.mode as usize];
            (
                format!("{path}{mark}"),
                String::from_utf8(self.snapshots.blob(entry.blob).unwrap().to_vec()).unwrap(),
            )
        };
        self.snapshots.files(tree).unwrap().into_iter().map(file).collect()
    }

    /// The reduction, and how many runs it took.
    fn reduce(
        &self,
        ends: [TreeId; 2],
        jobs: usize,
        mut test: impl FnMut(&Files) -> Tested,
    ) -> (Reduced, usize) {
        let evidence = Evidence {
            good: Tally { passes: 1, ..Tally::default() },
            bad: Tally { failures: 1, ..Tally::default() },
        };
        let (options, mut runs) = (ReduceOptions { jobs, evidence, ..ReduceOptions::default() }, 0);
        let reduced = reduce(&self.snapshots, ends[0], ends[1], &options, |trees, _| {
            assert!(trees.len() <= jobs);
            runs += trees.len();
            Ok(trees.iter().map(|&tree| test(&self.read(tree))).collect())
        });
        (reduced.unwrap(), runs)
    }
}

fn fails_if(fails: bool) -> Tested {
    Tested { outcome: if fails { Outcome::Fail } else { Outcome::Pass }, output: String::new() }
}

fn holds(files: &Files, text: &str) -> bool {
    files.values().any(|content| content.contains(text))
}

fn lines_of(reduced: &Reduced) -> Vec<String> {
    let marked =
        |mark, lines: &[(u32, String)]| Vec::from_iter(lines.iter().map(|line| format!("{mark}{}", line.1)));
    reduced
        .kept
        .iter()
        .flat_map(|hunk| [marked('-', &hunk.removed), marked('+', &hunk.added)].concat())
        .collect()
}

/// Twenty files, each changed by `change`.
fn many(scratch: &Scratch, change: impl Fn(usize) -> String) -> [TreeId; 2] {
    let tree = |text: &dyn Fn(usize) -> String| {
        scratch.tree(&Vec::from_iter((0..20).map(|n| (format!("f{n:02}.py"), text(n)))))
    };
    [tree(&|_| "pass\n".into()), tree(&change)]
}

#[test]
fn every_kind_of_change_can_be_the_culprit() {
    let scratch = Scratch::new();
    let moved = "a file\nthat moves\nand changes\n";
    let before = [
        ("bin", "\0a"),
        ("crlf", "a\n"),
        ("empty", ""),
        ("end", "a\n"),
        ("link@", "a"),
        ("old", moved),
        ("run*", "x\n"),
    ];
    let moved = format!("{moved}a bit\n");
    let after = [
        ("bin", "\0b"),
        ("crlf", "a\r\n"),
        ("end", "a"),
        ("link", "b"),
        ("made", ""),
        ("new", &moved),
        ("run", "y\n"),
    ];
    let ends = [scratch.tree(&before), scratch.tree(&after)];
    let start = scratch.read(ends[0]);
    for (watched, blamed) in [
        ("bin", "bin#1"),
        ("crlf", "crlf#1"),
        ("empty", "empty#1"),
        ("end", "end#1"),
        ("link@", "link#1"),
        ("made", "made#1"),
        ("new", "new#1"),
        ("run", "run#1"),
    ] {
        let (reduced, _) =
            scratch.reduce(ends, 1, |files| fails_if(files.get(watched) != start.get(watched)));
        let kept: Vec<_> = reduced.kept.iter().map(|hunk| format!("{}#{}", hunk.path, hunk.index)).collect();
        assert_eq!(kept, [blamed]);
        assert_eq!(scratch.read(reduced.lines.without).get(watched), start.get(watched));
    }
}

#[test]
fn an_edited_line_stays_one_change_inside_a_larger_hunk() {
    let scratch = Scratch::new();
    let after = "def tax(n):\n    log(n)\n    return n - 1\n# end\n";
    let ends = ["def tax(n):\n    return n + 1\n", after].map(|text| scratch.tree(&[("a.py", text)]));
    let (reduced, _) = scratch.reduce(ends, 1, |files| fails_if(!holds(files, "n + 1")));
    assert_eq!(lines_of(&reduced), ["-    return n + 1", "+    return n - 1"]);
    assert_eq!(scratch.read(reduced.lines.without)["a.py"], after.replace('-', "+"));
    assert_eq!(reduced.hunks, Culprit { only: ends[1], without: ends[0] });
}

#[test]
fn definitions_come_before_their_users() {
    let scratch = Scratch::new();
    let ends =
        many(
            &scratch,
            |n| if n < 10 { format!("print(name{})\n", n + 10) } else { format!("name{n} = 1\n") },
        );
    let (reduced, runs) = scratch.reduce(ends, 1, |files| {
        let builds =
            (10..20).all(|n| !holds(files, &format!("(name{n})")) || holds(files, &format!("name{n} =")));
        if builds {
            fails_if(holds(files, "(name14)"))
        } else {
            Tested { outcome: Outcome::Unresolved, output: String::new() }
        }
    });
    assert!(reduced.output.hunks == 2 && runs <= 10, "{:?} in {runs}", reduced.output);
}

#[test]
fn errors_of_many_languages_show_what_a_change_lacks() {
    let scratch = Scratch::new();
    let before = scratch.tree(&[("a", "1\n"), ("b", "2\n"), ("c", "gone\n"), ("d", "gone()\n")]);
    let after = scratch.tree(&[("a", "rate()\n"), ("b", "(rate)\n"), ("c", "3\n"), ("d", "4\n")]);
    let delta = Delta::new(&scratch.snapshots, before, after).unwrap();
    let needs = Needs::new(&delta, &delta.hunks);
    for error in [
        "NameError: name 'rate' is not defined",
        "ImportError: cannot import name 'rate' from 'b'",
        "AttributeError: module 'b' has no attribute 'rate'",
        "ReferenceError: rate is not defined",
        "TypeError: b.rate is not a function",
        "error[E0425]: cannot find function `rate` in this scope",
        "./a.go:3:2: undefined: rate",
        "a.c:1:2: error: ‘rate’ undeclared (first use in this function)",
        "a.ts(1,1): error TS2304: Cannot find name 'rate'.",
    ] {
        assert_eq!(needs.lacked(&[0, 2], error), [(0, 1)], "{error}");
        assert_eq!(needs.lacked(&[0, 2], &error.replace("rate", "gone")), [(2, 3)], "{error}");
    }
}

#[test]
fn lines_are_tried_with_the_blocks_around_them() {
    let scratch = Scratch::new();
    let function = |n| format!("fn f{n}() {{\n    if ready {{\n        step({n});\n    }}\n}}\n");
    let ends = [TreeId::empty(), scratch.tree(&[("a.rs", (0..80).map(function).collect::<String>())])];
    let (reduced, runs) = scratch.reduce(ends, 1, |files| {
        let text = &files["a.rs"];
        let nested = !text.contains("step(") || text.contains("() {\n    if ready {\n        step(");
        let builds = nested && text.matches('{').count() == text.matches('}').count();
        if builds {
            fails_if(text.contains("(57)"))
        } else {
            Tested { outcome: Outcome::Unresolved, output: String::new() }
        }
    });
    assert_eq!(scratch.read(reduced.lines.only)["a.rs"], function(57));
    assert!(runs <= 22, "{runs} runs");
}

#[test]
fn hunks_that_build_only_together_are_searched_by_file() {
    let scratch = Scratch::new();
    let file = |n: usize, word: &str| {
        (format!("f{n:02}"), (0..8).map(|at| format!("{word} {n}.\n{at}\n")).collect::<String>())
    };
    let ends = ["old", "new"].map(|word| scratch.tree(&Vec::from_iter((0..30).map(|n| file(n, word)))));
    let (reduced, runs) = scratch.reduce(ends, 1, |files| {
        if files.values().any(|text| text.contains("old") && text.contains("new")) {
            Tested { outcome: Outcome::Unresolved, output: String::new() }
        } else {
            fails_if(holds(files, "new 3."))
        }
    });
    assert!(
        reduced.output == Extent { files: 1, hunks: 8, lines: 16 } && runs < 45,
        "{:?} in {runs}",
        reduced.output
    );
}

#[test]
fn a_flaky_test_is_noticed_and_still_reduced() {
    let scratch = Scratch::new();
    let ends = many(&scratch, |n| format!("change {n}.\n"));
    // Where the fault itself comes and goes, a lucky pass that goes unnoticed leaves a spare hunk.
    for (background, with_bug, least_exact) in [(0.15, 1.0, 39), (0.0, 0.5, 32), (0.1, 0.7, 32)] {
        let (mut found, mut exact) = (0, 0);
        for seed in 0..40 {
            let (mut random, bug) = (fastrand::Rng::with_seed(seed), format!("change {}.", seed % 20));
            let test = |files: &Files| {
                fails_if(random.f64() < if holds(files, &bug) { with_bug } else { background })
            };
            let (reduced, _) = scratch.reduce(ends, 1, test);
            if lines_of(&reduced).contains(&format!("+{bug}")) {
                found += 1;
                exact += usize::from(reduced.output.hunks == 1);
            }
        }
        assert!(found >= 39 && exact >= least_exact, "{found}, {exact} at {background} and {with_bug}");
    }
}

#[test]
fn a_test_that_fails_as_often_without_the_changes_blames_none() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let (reduced, _) =
        scratch.reduce(many(&scratch, |n| format!("{n}\n")), 1, |_| fails_if(random.f64() < 0.3));
    assert!(reduced.stopped.unwrap().to_string().contains("flaky") && !reduced.is_minimal);
}

#[test]
fn an_error_of_the_test_leaves_the_best_so_far() {
    let (scratch, mut runs) = (Scratch::new(), 0);
    let [before, after] = many(&scratch, |n| format!("change {n}.\n"));
    let reduced = reduce(&scratch.snapshots, before, after, &ReduceOptions::default(), |trees, _| {
        runs += 1;
        anyhow::ensure!(runs < 3, "interrupted");
        Ok(vec![fails_if(holds(&scratch.read(trees[0]), "change 2."))])
    });
    let reduced = reduced.unwrap();
    assert!(reduced.stopped.is_some() && !reduced.is_minimal && reduced.output.hunks < 10);
    assert!(holds(&scratch.read(reduced.lines.only), "change 2."));
}

fn states() -> impl Strategy<Value = Vec<(String, String)>> {
    prop::collection::vec(("(a|b|c|a/x|d/y)[*@]?", "(a|bb|def c|\\(|\\)|  |\n|\n|\n|\r\n){0,14}\0?"), 0..5)
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn all_the_hunks_or_all_the_lines_make_the_second_state(before in states(), after in states()) {
        let scratch = Scratch::new();
        let (before, after) = (scratch.tree(&before), scratch.tree(&after));
        let delta = Delta::new(&scratch.snapshots, before, after).unwrap();
        let lines: Vec<Atom> = delta.hunks.iter().flat_map(|hunk| delta.split(hunk)).collect();
        prop_assert!(lines.is_sorted_by_key(Atom::place));
        prop_assert_eq!([delta.tree(&[]).unwrap(), delta.tree(&delta.hunks).unwrap(), delta.tree(&lines).unwrap()], [before, after, after]);
        prop_assert!(Needs::new(&delta, &lines).guessed.iter().flatten().all(|&at| at < lines.len()));
    }

    #[test]
    fn exactly_the_guilty_lines_are_kept(
        changed in prop::collection::vec(any::<bool>(), 60),
        guilty in prop::collection::btree_set(0..60usize, 1..4),
        jobs in 1..4usize,
    ) {
        let scratch = Scratch::new();
        let state = |is_new: &dyn Fn(usize) -> bool| {
            let line = |n: usize| format!("line {n} is {}\n", if is_new(n) { "new" } else { "old" });
            scratch.tree(&[0, 20, 40].map(|first| (format!("f{first}"), (first..first + 20).map(line).collect::<String>())))
        };
        let ends = [state(&|_| false), state(&|n| changed[n] || guilty.contains(&n))];
        let test = |files: &Files| fails_if(guilty.iter().all(|n| holds(files, &format!("line {n} is new"))));
        let (reduced, _) = scratch.reduce(ends, jobs, test);
        let (only, without) = (state(&|n| guilty.contains(&n)), state(&|n| changed[n] && !guilty.contains(&n)));
        prop_assert_eq!(reduced.lines, Culprit { only, without });
        prop_assert!(reduced.is_minimal && reduced.kept.iter().all(|hunk| hunk.witness == Some(Outcome::Pass)));
    }
}

#[test]
fn a_lock_file_and_its_manifests_are_one_change() {
    let scratch = Scratch::new();
    let tree = |version: u32, note: &str| {
        let lock = format!("fmt {version}\nsame\nhash of {version}\n");
        let [top, member] = ["fmt", "other"].map(|name| format!("{name} ^{version}\n"));
        let files =
            [("package.json", top), ("web/package.json", member), ("yarn.lock", lock), ("z", note.into())];
        scratch.tree(&files)
    };
    let (reduced, _) =
        scratch.reduce([tree(1, "a"), tree(2, "b")], 1, |files| fails_if(holds(files, "fmt 2")));
    assert_eq!((reduced.lines.only, reduced.lines.without), (tree(2, "a"), tree(1, "b")));
    assert_eq!(lines_of(&reduced), ["-fmt ^1", "+fmt ^2"]);
    assert_eq!(reduced.kept[0].section, "with web/package.json, yarn.lock");
}
