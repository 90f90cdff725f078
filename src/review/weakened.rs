//! Finds tests that a diff removes, skips or strips of assertions, from the text alone. No I/O.
//!
//! A test that is renamed, rewritten or moved to another file is not weakened, and neither is a new
//! test that skips itself.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::frameworks::pattern;
use crate::history::text::{Comparison, Tolerance, line_key, weight};
use crate::model::split_lines;

#[derive(Debug, PartialEq)]
pub struct Weakening {
    /// Where it is, or would be, in the new text.
    pub line: u32,
    pub message: String,
}

/// The lines of one side of a file, and the tests that they define.
pub struct TestFile<'a> {
    bytes: &'a [u8],
    lines: Vec<Cow<'a, str>>,
    /// With the number of the line that names each, in order.
    tests: Vec<(u32, String)>,
}

impl<'a> TestFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        let lines: Vec<_> = split_lines(bytes).map(String::from_utf8_lossy).collect();
        let by_name = pattern!(
            r#"(?x) ^\s* (?: (?:async\s+)? def \s+ (test\w*)
                | func \s+ (?:\([^)]*\)\s*)? (Test[A-Z_0-9]\w*) \s*\(
                | (?:public\s+)? function \s+ (test\w+)
                | x? (?:it|test|specify) (?:\.\w+)* \s* [(\s] \s* (?: "([^"]+)" | '([^']+)' | `([^`]+)` ) )"#
        );
        let marker = pattern!(
            r"^\s*(?:#\[(?:\w+::)*(?:test|rstest)\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod)\b)"
        );
        let marked = pattern!(r"\b(?:fn|fun|void|Task)\s+(\w+)");
        let (mut tests, mut is_marked) = (Vec::new(), false);
        for (number, line) in (1..).zip(&lines) {
            is_marked |= marker.is_match(line);
            let found = if is_marked { marked.captures(line) } else { by_name.captures(line) };
            if let Some(name) = found.and_then(|found| found.iter().skip(1).flatten().next()) {
                is_marked = false;
                tests.extend((name.as_str() != "TestMain").then(|| (number, name.as_str().to_owned())));
            }
        }
        Self { bytes, lines, tests }
    }

    fn line(&self, number: u32) -> &str {
        &self.lines[number as usize - 1]
    }

    fn has(&self, name: &str) -> bool {
        self.tests.iter().any(|(_, test)| test == name)
    }

    /// The test that a line is in or, for a decorator, stands before.
    fn test_at(&self, number: u32) -> Option<&str> {
        let after = self.tests.partition_point(|(line, _)| *line <= number);
        let is_decorator = |line: u32| self.line(line).trim_start().starts_with(['@', '#', '[']);
        let next = self.tests.get(after).filter(|(line, _)| (number..*line).all(is_decorator));
        next.or(self.tests[..after].last()).map(|(_, name)| name.as_str())
    }

    fn bodies(&self) -> impl Iterator<Item = Body<'_>> {
        let last = self.lines.len() as u32;
        let skips = (1..=last).filter(|number| is_skip(self.line(*number)));
        let skipped: FxHashSet<_> = skips.filter_map(|number| self.test_at(number)).collect();
        let depth = |number: u32| self.line(number).len() - self.line(number).trim_start().len();
        let is_blank = |number: u32| self.line(number).trim().is_empty();
        self.tests.iter().enumerate().map(move |(index, (first, name))| {
            let next = self.tests.get(index + 1).map_or(last + 1, |(line, _)| *line);
            // A helper may stand between two tests.
            let is_inside =
                |number: &u32| is_blank(*number) || !is_blank(number - 1) || depth(*number) > depth(*first);
            let below = (first + 1..next).take_while(is_inside).map(|number| self.line(number));
            let beside = ["=>", "{"].iter().find_map(|start| Some(self.line(*first).split_once(start)?.1));
            let code = beside.into_iter().chain(below).filter(|line| !is_comment_or_blank(line));
            Body {
                name,
                assertions: code.clone().filter(|line| is_assertion(line)).count(),
                lines: code
                    .map(|line| (key(line), weight(line.as_bytes())))
                    .filter(|line| line.1 > 0)
                    .collect(),
                is_skipped: skipped.contains(name.as_str()),
            }
        })
    }
}

/// What a test does, apart from its name.
struct Body<'a> {
    name: &'a str,
    /// The weight of each line, by its key.
    lines: FxHashMap<u64, usize>,
    assertions: usize,
    is_skipped: bool,
}

impl Body<'_> {
    /// Lighter lines than this, such as `pass` or `assert True`, could be any test's.
    const LEAST_OWN_WEIGHT: usize = 12;

    /// Whether `new` has most of this test, and most of the lines that set it apart, and checks no less.
    fn lives_on_in(&self, new: &Body<'_>, own_lines: &[u64]) -> bool {
        let is_kept = |line: &&u64| new.lines.contains_key(line);
        let weigh = |line: &u64| self.lines[line];
        let own_kept: usize = own_lines.iter().filter(is_kept).map(weigh).sum();
        let kept: usize = self.lines.keys().filter(is_kept).map(weigh).sum();
        own_kept >= Self::LEAST_OWN_WEIGHT
            && own_kept * 2 > own_lines.iter().map(weigh).sum()
            && kept * 2 > self.lines.values().sum()
            && new.assertions >= self.assertions
            && (self.is_skipped || !new.is_skipped)
    }
}

/// What the new side of the whole diff has, so that what only moved is not missed from where it was.
#[derive(Default)]
pub struct Kept {
    /// By their names on either side.
    tests: FxHashSet<String>,
    /// The added tests that are old ones under other names.
    new_names: FxHashSet<String>,
    lines: FxHashSet<u64>,
}

impl Kept {
    /// From the old and new side of each file.
    pub fn of(files: &[[&TestFile<'_>; 2]]) -> Self {
        let mut kept = Self::default();
        for [old, new] in files {
            kept.tests.extend(new.tests.iter().map(|(_, name)| name.clone()));
            let comparison = Comparison::new(old.bytes, new.bytes);
            let added = comparison.places().flat_map(|place| place.added);
            kept.lines.extend(added.map(|number| key(new.line(number))));
        }
        if files.iter().flat_map(|[old, _]| &old.tests).any(|(_, name)| !kept.tests.contains(name)) {
            kept.follow_renames(files);
        }
        kept
    }

    fn follow_renames(&mut self, files: &[[&TestFile<'_>; 2]]) {
        let before: Vec<_> = files.iter().flat_map(|[old, _]| old.bodies()).collect();
        let added: Vec<_> =
            files.iter().flat_map(|[old, new]| new.bodies().filter(|body| !old.has(body.name))).collect();
        let (had, has) = (by_line(&before), by_line(&added));
        let missing: Vec<_> = before.iter().filter(|body| !self.tests.contains(body.name)).collect();
        for old in missing {
            // A line that other tests had too is boilerplate, and does not tell which of them a new test is.
            let is_own = |line: &u64| had[line].iter().all(|other| other.name == old.name);
            let own_lines: Vec<_> = old.lines.keys().copied().filter(is_own).collect();
            let candidates = own_lines.iter().filter_map(|line| has.get(line)).flatten();
            let matches = candidates.filter(|new| old.lives_on_in(new, &own_lines));
            let shared =
                |new: &Body<'_>| old.lines.keys().filter(|line| new.lines.contains_key(line)).count();
            if let Some(new) = matches.max_by_key(|new| (shared(new), new.name)) {
                self.tests.insert(old.name.to_owned());
                self.new_names.insert(new.name.to_owned());
            }
        }
    }
}

/// The tests that have each line.
fn by_line<'a>(bodies: &'a [Body<'a>]) -> FxHashMap<u64, Vec<&'a Body<'a>>> {
    let mut holders: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for body in bodies {
        body.lines.keys().for_each(|line| holders.entry(*line).or_default().push(body));
    }
    holders
}

fn key(line: &str) -> u64 {
    line_key(line.as_bytes(), Tolerance::Formatter)
}

fn is_assertion(line: &str) -> bool {
    let assertion = pattern!(
        r"(?x) ^\s* (?: await\s+ )? (?: (?:self\.|\$this->|prop_|debug_|insta::)? [aA]ssert\w* \b | expect \s* [({]
            | require \. \w+ \( | t \. (?:Fatal|Error)f? \( | (?:ASSERT|EXPECT)_\w+ \( )"
    );
    assertion.is_match(line)
}

fn is_skip(line: &str) -> bool {
    let skip = pattern!(
        r"(?x) ^\s* (?: @ (?:unittest\.|pytest\.mark\.)? (?:skip\w*|xfail|expectedFailure) \b | (?:pytest\.skip|self\.skipTest) \(
            | t \. Skip(?:f|Now)? \( | \#\[ignore\b | @(?:Disabled|Ignore)\b | \$this->markTestSkipped
            | (?:it|test|describe) \. (?:skip|todo|failing) \b | x(?:it|test|describe) \s* [(\x22'] )"
    );
    skip.is_match(line)
}

fn is_comment_or_blank(line: &str) -> bool {
    let line = line.trim_start();
    line.is_empty() || line.starts_with("//") || line.starts_with('#') && !line.starts_with("#[")
}

pub fn weakenings(old: &TestFile<'_>, new: &TestFile<'_>, kept: &Kept) -> Vec<Weakening> {
    let comparison = Comparison::new(old.bytes, new.bytes);
    let in_new = |line: u32| line.clamp(1, (new.lines.len() as u32).max(1));
    let mut found = Vec::new();
    let (mut gone, mut first_gone, mut gained) = (Vec::new(), None, 0);
    for place in comparison.places() {
        let line = in_new(place.added.start);
        for (_, name) in
            old.tests.iter().filter(|(at, name)| place.removed.contains(at) && !kept.tests.contains(name))
        {
            first_gone.get_or_insert(line);
            gone.push(name.as_str());
        }
        let is_new = |name: &str| !old.has(name) && !kept.new_names.contains(name);
        gained += new.tests.iter().filter(|(at, name)| place.added.contains(at) && is_new(name)).count();

        let had_skip = place.removed.clone().any(|number| is_skip(old.line(number)));
        for number in place.added.clone().filter(|number| !had_skip && is_skip(new.line(*number))) {
            // A group's skip stands before its tests.
            let in_group = || Some(new.tests.iter().find(|(at, _)| *at > number)?.1.as_str());
            let test = if new.line(number).contains("describe") { in_group() } else { new.test_at(number) };
            if let Some(test) = test.filter(|test| old.has(test)) {
                found.push(Weakening { line: number, message: format!("{test} is now skipped") });
            }
        }

        if place.added.clone().all(|number| is_comment_or_blank(new.line(number))) {
            let lost = place.removed.filter(|number| {
                is_assertion(old.line(*number)) && !kept.lines.contains(&key(old.line(*number)))
            });
            let tests: Vec<_> =
                lost.filter_map(|number| old.test_at(number)).filter(|test| new.has(test)).collect();
            for same in tests
                .chunk_by(|a, b| a == b)
                .filter(|same| assertions(new, same[0]) < assertions(old, same[0]))
            {
                let plural = if same.len() == 1 { "" } else { "s" };
                found.push(Weakening {
                    line,
                    message: format!("{} lost {} assertion{plural}", same[0], same.len()),
                });
            }
        }
    }
    // As many new tests as went may be the same ones under other names.
    if let (Some(line), true) = (first_gone, gone.len() > gained) {
        let more = if gone.len() > 3 { format!(" and {} more", gone.len() - 3) } else { String::new() };
        let (names, verb) =
            (gone[..gone.len().min(3)].join(", "), if gone.len() == 1 { "is" } else { "are" });
        let instead = if gained > 0 { format!("; the file gains only {gained}") } else { String::new() };
        found.push(Weakening { line, message: format!("{names}{more} {verb} gone{instead}") });
    }
    found
}

fn assertions(file: &TestFile<'_>, test: &str) -> usize {
    let numbers = 1..=file.lines.len() as u32;
    numbers.filter(|number| is_assertion(file.line(*number)) && file.test_at(*number) == Some(test)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(old: &str, new: &str, other_new_file: &str) -> Vec<String> {
        let [old, new, empty, other] =
            [old, new, "", other_new_file].map(|text| TestFile::parse(text.as_bytes()));
        let kept = Kept::of(&[[&old, &new], [&empty, &other]]);
        weakenings(&old, &new, &kept)
            .into_iter()
            .map(|found| format!("{}: {}", found.line, found.message))
            .collect()
    }

    const TAX: &str = "def test_tax():\n    assert tax(100) == 20\n    assert tax(0) == 0\n";
    const FREE: &str = "def test_free():\n    assert shipping(5000) == 0\n";

    #[test]
    fn a_test_that_goes_is_skipped_or_loses_an_assertion_is_found() {
        let old = [TAX, FREE].concat();
        assert_eq!(messages(&old, TAX, ""), ["3: test_free is gone"]);
        assert_eq!(
            messages(&old, &[TAX, "@pytest.mark.skip\n", FREE].concat(), ""),
            ["4: test_free is now skipped"]
        );
        assert_eq!(
            messages(&old, &old.replace("assert tax(0)", "# assert tax(0)"), ""),
            ["3: test_tax lost 1 assertion"]
        );
    }

    #[test]
    fn renaming_moving_rewriting_and_a_new_test_that_skips_itself_are_not() {
        let old = [TAX, FREE].concat();
        let skipping = [&old, "def test_new():\n    pytest.skip('needs a server')\n"].concat();
        let rewritten =
            old.replace("    assert tax(100) == 20\n    assert tax(0) == 0\n", "    check_rates()\n");
        for (new, other) in
            [(&*old.replace("free", "no_charge"), ""), (TAX, FREE), (&rewritten, ""), (&skipping, "")]
        {
            assert_eq!(messages(&old, new, other), [""; 0], "{new}");
        }
    }

    const SIZES: &str = "def test_sizes():\n    cases = {\n        1024: '1.00 KB',\n        1536: '1.50 KB',\n        \
        1048576: '1.00 MB',\n    }\n    for count, text in cases.items():\n        assert size(count) == text\n";

    #[test]
    fn a_test_that_is_both_moved_and_renamed_is_known_by_its_body() {
        let moved = SIZES.replace("size", "human_size");
        let old =
            [TAX, SIZES, "\ndef helper():\n    return a_long_line_that_is_no_part_of_any_test()\n"].concat();
        assert_eq!(messages(&old, TAX, &moved), [""; 0]);
        assert_eq!(messages(&[&old, FREE].concat(), TAX, &moved), ["3: test_free is gone"]);
        let short = "it('adds tax', () => expect(tax(100)).toBe(20));\n";
        assert_eq!(messages(short, "", &short.replace("adds tax", "is a fifth")), [""; 0]);
        for weaker in [["@pytest.mark.skip\n", &moved].concat(), moved.replace("assert ", "")] {
            assert_eq!(messages(&old, TAX, &weaker), ["3: test_sizes is gone"], "{weaker}");
        }
    }

    #[test]
    fn a_renamed_test_does_not_also_stand_in_for_a_removed_one() {
        let renamed = SIZES.replace("test_sizes", "test_units");
        assert_eq!(
            messages(&[FREE, TAX, SIZES].concat(), &[TAX, &renamed].concat(), ""),
            ["1: test_free is gone"]
        );
    }

    #[test]
    fn boilerplate_does_not_make_a_new_test_the_removed_one() {
        let test = |name: &str, check: &str| {
            format!(
                "def test_{name}():\n    shop = open_shop_with_sample_stock()\n    run_case_named_like_test(shop)\n{check}"
            )
        };
        for [a, b, c] in [
            ["", "", ""],
            ["    assert shop.is_open\n", "    assert shop.has_stock\n", "    assert shop.till\n"],
        ] {
            let found = messages(&(test("a", a) + &test("b", b)), &test("a", a), &test("c", c));
            assert!(matches!(&found[..], [only] if only.ends_with("test_b is gone")), "{found:?}");
        }
        assert_eq!(
            messages("def test_a():\n    pass\n", "", "def test_b():\n    pass\n"),
            ["1: test_a is gone"]
        );
    }

    #[test]
    fn other_languages_skip_tests_in_their_own_ways() {
        for (old, from, to, name) in [
            (
                "func TestTax(t *testing.T) {\n\tcheck(t)\n}\n",
                "\tcheck",
                "\tt.Skip(\"later\")\n\tcheck",
                "TestTax",
            ),
            ("#[test]\nfn tax() {}\n", "fn", "#[ignore]\nfn", "tax"),
            ("it('adds tax', () => {});\n", "it(", "it.skip(", "adds tax"),
            ("describe('tax', () => {\n  test(\"adds\", run);\n});\n", "describe", "xdescribe", "adds"),
            ("@Test\nvoid tax() {}\n", "@Test", "@Disabled\n@Test", "tax"),
        ] {
            let found = messages(old, &old.replace(from, to), "");
            assert!(
                matches!(&found[..], [only] if only.ends_with(&format!(": {name} is now skipped"))),
                "{found:?}"
            );
        }
    }
}
