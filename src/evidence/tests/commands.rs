use super::*;

const LICENCE: &str = "# Copyright the authors of this work\n# Permission is granted to anyone\n# to use it for any purpose\n\
                       # and to alter it as they please,\n# provided that this notice stays\n# in every copy that they make.\n\
                       # It comes with no warranty at all,\n# whether stated or else implied,\n# of fitness for any purpose.\n";

#[test]
fn a_file_that_is_named_but_not_shown_earns_nothing() {
    let commands = [
        "cat a.py > /dev/null",
        "sort -o /dev/null a.py",
        "false && cat a.py",
        "true || cat a.py",
        "cat a.py | wc -l",
        "sed -n 1,5p a.py --bogus 2>&1 | head -1",
        "sed -i.bak 's/12px/14px/' a.py",
        "tail -n +9999 a.py",
        "grep -c a_1 a.py; grep -l a_1 a.py; grep -o a_1 a.py",
        "cat > /dev/null <<'EOF'\ncat a.py\nEOF",
        "x=$(cat a.py)",
    ];
    Project::new().check(&commands.map(|command| (command, "")));
    assert_eq!(Project::new().told("cat a.py", "Permission to use Bash has been denied."), "");
}

#[test]
fn only_the_lines_that_come_out_of_a_command_are_read() {
    Project::new().check(&[
        ("sed -n '5,20p' a.py", "a.py 5-20"),
        ("sed -n '10,+5p;58,$p' a.py", "a.py 10-15,58-60"),
        ("sed -n '/^a_12 /,+3p' a.py", "a.py 12-15"),
        ("sed -n '/_[12]0 /p' a.py", "a.py 10,20"),
        ("cat a.py | sed -n 1,500p | head -3", "a.py 1-3"),
        ("head -40 a.py | tail -5", "a.py 36-40"),
        ("head -c 50 a.py", "a.py 1-2"),
        ("cat lib/b.py # and a.py", "lib/b.py 1-9"),
        ("awk 'NR>=7 && NR<10 { print NR \": \" $0 }' a.py", "a.py 7-9"),
        ("nl -ba a.py | head -40 | tail -5", "a.py 36-40"),
        ("sed -n 20,22p a.py | cat -n", "a.py 20-22"),
        ("grep -n '' a.py | sed -n 4,6p", "a.py 4-6"),
        ("cut -c1-9 a.py", ""),
    ]);
}

#[test]
fn files_are_found_through_folders_variables_loops_and_wrappers() {
    Project::new().check(&[
        ("cd lib && head -n 4 a.py", "lib/a.py 1-4"),
        ("(cd lib; head -1 a.py); head -2 a.py", "a.py 1-2; lib/a.py 1"),
        ("cat lib/b.py lib/a.py", "lib/a.py 1-30; lib/b.py 1-9"),
        ("head -n 5 a.py lib/b.py", "a.py 1-5; lib/b.py 1-5"),
        ("sh -c 'cat < lib/b.py'", "lib/b.py 1-9"),
        ("F=lib/b.py; cat $F", "lib/b.py 1-9"),
        ("cat -n lib/*.py | tail -11", "lib/a.py 29-30; lib/b.py 1-9"),
        ("for f in lib/*.py\ndo\n  head -3 $f\ndone", "lib/a.py 1-3; lib/b.py 1-3"),
        ("show() { sed -n 2,8p \"$1\"; }; show a.py", "a.py 2-8"),
        ("while read -r line; do echo \"$line\"; done < lib/b.py", "lib/b.py 1-9"),
        ("echo \"$(head -3 a.py)\"", "a.py 1-3"),
        ("python3 -c \"print(''.join(open('a.py').readlines()[9:14]))\"", "a.py 10-14"),
        (
            "python3 - <<'E'\nfor n, line in enumerate(open('lib/b.py')): print(n, line, end='')\nE",
            "lib/b.py 1-9",
        ),
    ]);
}

#[test]
fn output_that_no_claim_covers_needs_a_long_run_or_a_heading() {
    Project::new().check(&[
        ("ls lib/b* | xargs cat", "lib/b.py ~1-9"),
        ("ls lib/b* | xargs head -3", "?"),
        ("find lib -name '*.py' | xargs head -2", "lib/a.py ~1-2; lib/b.py ~1-2"),
    ]);
    let twins = Project::new().with("copy.py", distinct("b", 9));
    twins.check(&[("ls lib/b* | xargs cat", "?")]);
}

#[test]
fn shared_lines_earn_nothing_for_a_file_that_was_not_read() {
    let project = Project::empty()
        .with("a.py", LICENCE.to_owned() + &distinct("a", 9))
        .with("b.py", LICENCE.to_owned() + &distinct("b", 9))
        .with("../dependency.py", LICENCE.to_owned() + &distinct("d", 9))
        .with("../copy.py", LICENCE.to_owned() + &distinct("a", 9))
        .with("show", "head -9 ../dependency.py");
    project.check(&[
        ("cat a.py; false && cat b.py", "a.py 1-18"),
        ("false && head -9 b.py; head -9 a.py", "a.py 1-9"),
        ("head -9 a.py; head -9 b.py", "a.py 1-9; b.py 1-9"),
        ("cat a.py b.py | head -5", "a.py 1-5"),
        ("head -5 b.py a.py | head -6", "b.py 1-5"),
        ("cat ../copy.py", ""),
        ("cat ../dependency.py a.py | head -9", "a.py?"),
        ("cat ../dependency.py; sed -n 12,13p a.py", "a.py 12-13"),
        ("cat ../dependency.py; sed -n '/a_2/,/a_4/p' a.py", "a.py?"),
        ("grep -n Copyright ../dependency.py; grep -n a_3 a.py", "a.py hit 12"),
        ("sh show a.py", ""),
        ("cat $(dirname $PWD)/copy.py", ""),
    ]);
}

#[test]
fn the_command_tells_repeated_blocks_apart_or_none_is_credited() {
    let blocks = "if (ready) {\n    go();\n}\n\n".repeat(20);
    let project = Project::empty().with("a.js", &blocks).with("copy.js", &blocks);
    project.check(&[
        ("sed -n '41,48p' a.js", "a.js 41-48"),
        ("sed -n '1,4p;9,12p' a.js", "a.js 1-4,9-12"),
        ("tail -8 a.js", "a.js 73-80"),
        ("head -48 a.js | tail -8 | cat -n", "a.js 41-48"),
        ("awk 'NR>=41 && NR<=47' a.js", "a.js 41-47"),
        ("awk 'NR>40 && NR<=6*8' a.js", ""),
        ("sed -n 1,3p a.js; echo; sed -n 7p copy.js", "a.js 1-3; copy.js 7"),
        ("grep ready a.js | head -2", "a.js hit 1,5"),
        ("grep ready a.js | tail -2", "a.js?"),
    ]);
    let stripped = project.output("sed -n 40,48p a.js");
    assert_eq!(project.told("sed -n 40,48p a.js", stripped.trim()), "a.js 41-47");
}

#[test]
fn truncation_leaves_only_whole_lines() {
    let project =
        Project::new().with("short.py", "first = 'line one'\ntotal = price + tax\nlast = 3\ntotal = price\n");
    let all = project.output("cat a.py");
    let lines: Vec<_> = all.split_inclusive('\n').collect();
    for marker in
        ["…400 tokens truncated…", "\n\n... [40 lines truncated] ...\n\n", "<response clipped><NOTE>x</NOTE>"]
    {
        let cut = [&lines[..10].concat(), &lines[10][..6], marker, &lines[49][16..], &lines[50..].concat()]
            .concat();
        assert_eq!(project.told("cat a.py", &cut), "a.py 1-10,51-60");
    }
    let at_line_ends = [lines[0], lines[1].trim_end(), "…9 tokens truncated…", lines[58], lines[59]].concat();
    assert_eq!(project.told("cat a.py", &at_line_ends), "a.py 1-2,59-60");
    let nested =
        Project::empty().with("a.c", "first(line, here);\n    skipped();\n    }\nlast(line, here);\n");
    assert_eq!(
        nested.told("cat a.c", "first(line, here);\n …2 tokens truncated…  }\nlast(line, here);\n"),
        "a.c 1,4"
    );
    assert_eq!(
        project.told("cat short.py", "first = 'line one'\ntotal = price\n\n[2 lines truncated]"),
        "short.py 1"
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let project = Project::empty()
        .with("crlf", "one = 1\r\ntwo = 2\r\n")
        .with("bom", "\u{feff}marked = 1\nplain = 2\n")
        .with("latin", b"caf\xe9 = 'au lait'\nth\xe9 = 2\nend\n")
        .with("open", "begun = 1\nunended = 2")
        .with("feed", "a = 1\n\x0c\nb = 2\x0c3\nc = 4\n")
        .with("tabs", "func main() {\n\tx := 1\t// one\n}\n");
    project.check(&[
        ("cat crlf bom latin", "bom 1-2; crlf 1-2; latin 1-3"),
        ("cat open bom open; echo ---", "bom 1-2; open 1-2"),
        ("sed -n 3p feed", "feed 3"),
        ("expand tabs", "tabs 1-3"),
        ("grep -n --color=always 2 crlf latin", "crlf hit 2; latin hit 2"),
    ]);
    assert_eq!(project.told("cat latin", "café = 'au lait'\nthé = 2\nend"), "latin 1-3");
}

#[test]
fn a_search_gives_hits_and_context_but_no_reads() {
    Project::new().with("v-2-notes.md", "# Notes\nsee a_30 for more\n").committed().check(&[
        ("grep -n -C2 'a_30 ' a.py", "a.py hit 30; a.py near 28-29,31-32"),
        ("grep -A1 'a_3[05] ' a.py", "a.py hit 30,35; a.py near 31,36"),
        ("grep 'a_1 \\|a_7 ' a.py", "a.py hit 1,7"),
        ("grep -rn -B1 'see a_30' .", "v-2-notes.md hit 2; v-2-notes.md near 1"),
        ("grep -r -B1 'see a_30' .", "v-2-notes.md hit 2; v-2-notes.md near 1"),
        ("cd lib && grep -rn '_9 ' .", "lib/a.py hit 9; lib/b.py hit 9"),
        ("grep -rh '_9 ' lib", "lib/a.py hit 9; lib/b.py hit 9"),
        ("grep -n 'b_2 ' lib/*.py; grep -n 'a_2 ' a.py", "a.py hit 2; lib/b.py hit 2"),
        ("cat a.py | grep -E 'a_(4|5) '", "a.py hit 4-5"),
        ("nl -ba a.py | grep -A1 'a_4 '", "a.py hit 4; a.py near 5"),
        ("sed -n 10,20p a.py | grep -n 'a_12 '", "a.py hit 12"),
        ("head -3 a.py; grep 'a_9 ' a.py", "a.py 1-3; a.py hit 9"),
        ("git grep -n --column 'b_3 '", "lib/b.py hit 3"),
        ("git grep -n --heading -A1 'b_3 '", "lib/b.py hit 3; lib/b.py near 4"),
        ("git grep --heading 'b_3 '", "lib/b.py hit 3"),
        ("git grep -n 'b_3 ' HEAD", "lib/b.py hit ~3"),
        ("git ls-files | xargs grep -n 'b_3 '", "lib/b.py hit ~3"),
    ]);
}

#[test]
fn a_search_opens_only_the_files_that_it_names() {
    let project = (0..300)
        .fold(Project::new(), |project, n| project.recorded(&format!("lib/{n}.py"), distinct("x", 9)));
    assert_eq!(project.told("rg -n b_3 . lib/*.py", "./lib/b.py:3:b_3 = 'line 3 of b'\n"), "lib/b.py hit 3");
    assert_eq!(project.opened.get(), 1);
}

#[test]
fn git_shows_lines_of_the_file_and_of_revisions_that_it_still_has() {
    let changed =
        "new = 'on top of the file'\n".to_owned() + &distinct("a", 60).replace("line 30 of", "changed in");
    Project::new()
        .with("é x.py", "old = 1\n")
        .committed()
        .with("a.py", changed)
        .with("é x.py", "new = 2\n")
        .check(&[
            ("git diff", "a.py 1-4,28-34; é x.py 1"),
            ("cd lib && git diff --color=always -U1 ../a.py", "a.py 1-2,30-32"),
            ("git diff | head -7", "a.py 1-2"),
            ("git diff a.py | tail -n +11", "a.py ~28-34"),
            ("git diff a.py | grep '^[+-]'", "a.py hit ~1,31"),
            ("git diff a.py | grep -n changed", "a.py hit ~31"),
            ("git diff | head -5; git diff --stat", ""),
            ("git show HEAD:lib/b.py", "lib/b.py ~1-9"),
            ("cd lib && git show HEAD:a.py | sed -n 28,33p", "a.py ~29-30,32-34"),
            ("git show HEAD:a.py | nl -ba | sed -n 5,7p", "a.py ~6-8"),
            ("git show HEAD -- a.py lib/b.py", "a.py ~2-30,32-61; lib/b.py ~1-9"),
            ("git blame -L 3,5 a.py", "a.py 3-5"),
        ]);
}

#[test]
fn a_traceback_is_not_a_read() {
    let project =
        Project::empty().with("bad.py", "def divide(total):\n    return total / 0\n\nprint(divide(12345))\n");
    project.check(&[
        ("python3 bad.py", ""),
        ("python3 -B -c \"exec(compile(open('bad.py').read(), 'bad.py', 'exec'))\"", ""),
        ("head -1 bad.py; python3 bad.py", "bad.py 1"),
    ]);
}

#[test]
fn output_that_differs_from_the_recorded_file_is_unresolved() {
    let stale = Project::new()
        .recorded(".gitignore", "/ign*/\n")
        .recorded("a.py", distinct("other", 60))
        .recorded("lib/a.py", "x = 1\n".repeat(3) + &distinct("inner", 30));
    stale.check(&[
        ("sed -n 5,20p a.py", "a.py?"),
        ("grep -rn 'a_5 ' .", "a.py?"),
        ("grep -n 'a_5 ' a.py", "a.py?"),
        ("nl -ba lib/a.py | head", "lib/a.py?"),
        ("sed -n 5,20p lib/a.py", "lib/a.py ~21-23; lib/a.py 8-20; lib/a.py?"),
        ("cp a.py new.py; cat new.py", "new.py?"),
        ("grep -n a_1 new.py", "new.py?"),
        ("mkdir ignored; cp a.py ignored; cat ignored/a.py", ""),
        ("cat new.py >> lib/b.py; cat lib/b.py", "lib/b.py 1-9; lib/b.py?"),
    ]);
}

#[test]
fn a_large_repetitive_file_is_aligned_without_quadratic_work() {
    let text = "if (ready) {\n    go();\n}\n\n".repeat(25_000);
    let project = Project::empty().recorded("a.js", &text);
    assert_eq!(project.told("cat a.js", &text), "a.js 1-100000");
    let cut = [&text[..26 * 250], "…9 tokens truncated…", &text[text.len() - 26 * 250..]].concat();
    assert_eq!(project.told("cat a.js", &cut), "a.js 1-1000,99001-100000");
    assert_eq!(project.told("awk 'NR>x' a.js", &text[..text.len() / 2]), "");
}
