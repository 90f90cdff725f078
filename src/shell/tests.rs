use proptest::prelude::*;

use super::*;
use crate::model::Change;

/// The edits in short, and the reach unless it is nothing.
fn brief(command: &str) -> String {
    let effects = effects(command, "/p");
    let short = |path: &str| path.strip_prefix("/p/").unwrap_or(path).to_owned();
    let edits = effects.edits.iter().map(|edit| {
        let path = short(&edit.path);
        match &edit.change {
            Change::Write(text) => format!("{path} = {text:?}"),
            Change::Append(text) => format!("{path} += {text:?}"),
            Change::Move { to } => format!("mv {path} {}", short(to)),
            Change::Copy { to } => format!("cp {path} {}", short(to)),
            Change::Delete => format!("rm {path}"),
            Change::Restore { revision } => {
                format!("restore {path} {}", revision.as_deref().unwrap_or("index"))
            }
            Change::Patch(_) | Change::Replace(_) | Change::Lines { .. } => format!("patch {path}"),
            Change::Unknown => format!("{path}?"),
        }
    });
    let reach = (effects.reach != Reach::Nothing).then(|| format!("{:?}", effects.reach));
    edits.chain(reach).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter(|(command, expected)| brief(command) != *expected);
    let wrong: Vec<_> = wrong.map(|(command, _)| format!("{command:?} gave {}", brief(command))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_common_ways_to_read_write_nothing() {
    let commands = [
        "",
        "sed -n '1,80p' a.py",
        "sed -n '/^class [A-Z/]*w/,+20p;$p' a.py",
        "sed -e 's/a;w x/b/g' a.py",
        "nl -ba a.py | sed -n '5,9p'",
        "cd src && rg -n 'a|b' . 2>/dev/null | head -20",
        "/usr/bin/grep -rn x . 2>&1 | sort | uniq -c",
        "bash -lc 'cat a.py; ls -la'",
        "git --no-pager -C sub diff HEAD~1 -- a.py && git status --short",
        "git log --oneline @{u}..HEAD",
        "find . -name '*.py' -exec wc -l {} +",
        "git ls-files | xargs grep -n x",
        "awk 'NR>=5 && NR<9 { print NR \": \" $0 }' a.py",
        "for f in src/*.py; do echo \"== $f\"; head -3 \"$f\"; done",
        "F=a.py; if [ -f $F ]; then cat $F; fi # rm a.py",
        "echo \"$(wc -l < a.py) lines, `pwd`\" >&2",
        "cat <<'EOF'\nrm a.py $(rm b.py)\nEOF",
        "LC_ALL=C timeout 5 sort a.py",
    ];
    check(&commands.map(|command| (command, "")));
}

#[test]
fn asking_a_server_writes_nothing() {
    let asking = [
        "gh pr view 3 --json title",
        "gh api repos/a/b | jq .name",
        "curl -sS localhost:80",
        "docker ps",
        "kill 7",
    ];
    check(&asking.map(|command| (command, "")));
    check(&[
        ("gh pr checkout 3", "Anything"),
        ("curl -o a.py host", "Anything"),
        ("curl -D out host", "Unlikely"),
    ]);
}

#[test]
fn carrying_content_is_told_from_creating_it() {
    for (command, creates) in [
        ("git checkout main && git pull --rebase | tail -3", false),
        ("mv a.py b.py; git stash pop", false),
        ("git merge fix && sed -i s/a/b/ a.py", true),
        ("git show HEAD:a.py > b.py", true),
        ("git rebase --exec ./fix main", true),
        ("git apply fix.patch", true),
    ] {
        assert_eq!(effects(command, "/p").creates, creates, "{command}");
    }
}

#[test]
fn a_command_that_is_not_waited_for_goes_on() {
    assert!(effects("./generate > log 2>&1 &", "/p").detaches);
    assert!(!effects("./one & ./two & wait", "/p").detaches);
    assert!(!effects("./one && ./two 2>&1", "/p").detaches);
}

#[test]
fn a_write_cannot_hide_in_a_reading_command() {
    for command in [
        "sed -n 'w out' a.py",
        "sed 's/a/b/w out' a.py",
        "sed 's/a/date/e' a.py",
        "sed -f script a.py",
        "sed -ni 1p a.py",
        "sed --in-place=.bak 1d a.py",
        "sed -n \"$SCRIPT\" a.py",
        "sort -uo a.py a.py",
        "sort --out=b a.py",
        "uniq a b",
        "find . -name x -delete",
        "find . -fprint list",
        "find . -exec rm {} \\;",
        "find . -exec sed -i s/a/b/ {} +",
        "awk '{ print > \"out\" }' a.py",
        "awk '{ print | \"sh\" }' a.py",
        "awk 'BEGIN { system(\"rm a\") }'",
        "gawk -i inplace 1 a.py",
        "ls | xargs rm",
        "ls | xargs -I{} sh -c 'cat {}'",
        "rg --pre ./tool x",
        "git -c core.pager=./tool log",
        "git -c alias.x='!rm a' x",
        "git diff --output=out",
        "git stash",
        "GIT_EXTERNAL_DIFF=./tool git diff",
        "PATH=. cat a",
        "./cat a",
        "cat $(rm a)",
        "cat `rm a`",
        "echo \"${x:-$(rm a)}\"",
        "echo ${x#$(rm a)}",
        "echo ${x:-`rm a`}",
        "echo $((1 + $(rm a)))",
        "[[ -n $(rm a) ]]",
        "x=($(rm a))",
        "export x=$(rm a)",
        "case $(rm a) in x) ;; esac",
        "cat <(rm a)",
        "cat <<EOF\n$(rm a)\nEOF",
        "cat <<EOF\n`rm a`\nEOF",
        "cat <<EOF; rm a\nx\nEOF",
        "cat <<EOF | tee a\nx\nEOF",
        "cat <<EOF && rm a\nx\nEOF",
        "cat() { rm a; }; cat",
        "ls | sort | head\nrm a 2>&1",
        "ls\n\\rm a",
        "ls & rm a",
        "cat a 2> errors",
        "cat a >& both",
        "cat a >| b",
        "cat a 1<> b",
        "{ ls; } > list",
        "while read x; do ls; done > list",
        "> a",
        "env -S 'rm a'",
        "time rm a",
        "eval 'rm a'",
        "trap 'rm a' EXIT",
        "$TOOL a",
        "echo 'rm a' | sh",
        "cat 'a",
        "python3 -c 'print(1)'",
    ] {
        assert!(effects(command, "/p").can_write(), "{command}");
    }
}

#[test]
fn plain_writes_can_be_replayed() {
    check(&[
        ("mv a b && git mv b lib/c", "mv a b, mv b lib/c"),
        ("mkdir -p new && mv a new; cp b c d", "mv a new/a, cp b d/b, cp c d/c"),
        ("mv a.{py,bak}", "mv a.py a.bak"),
        ("rm -rf out *.tmp; git rm -q a; git rm --cached b", "rm out, rm *.tmp, rm a"),
        ("touch a", "a += \"\""),
        ("echo 'a  b' c > f; printf '%s\\n' x y >> f", "f = \"a  b c\\n\", f += \"x\\ny\\n\""),
        ("cd lib && cat > a <<'EOF'\n\n  $x \\n\nEOF\n", "lib/a = \"\\n  $x \\\\n\\n\""),
        ("x=1; cat <<-EOF >> a && rm b\n\t\"$x\" \\$y\n\tEOF", "a += \"\\\"1\\\" $y\\n\", rm b"),
        ("echo x | tee -a a > /dev/null", "a += \"x\\n\""),
        ("git restore a; git checkout HEAD~2 -- b", "restore a index, restore b HEAD~2"),
        ("git restore --staged a", ""),
        ("for x in a b; do mv $x ${x}2; done", "mv a a2, mv b b2"),
        ("apply_patch <<'P'\n*** Begin Patch\n*** Update File: a\n@@\n-x\n+y\n*** End Patch\nP", "patch a"),
        ("cat > a <<'NEVER_CLOSED'\nx", "a = \"x\\n\""),
        ("git -C lib apply <<'P'\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+y\nP", "patch lib/a"),
    ]);
}

#[test]
fn other_writes_name_their_targets() {
    check(&[
        ("sed -i 's/12px/14px/' a b", "a?, b?"),
        ("sed -i '' '1i x = 1\\ny = 2' a", "a?"),
        ("perl -0pi -e 's/a/b/' a", "a?, Unlikely"),
        ("seq 3 > a; echo $RANDOM >> b; echo 'a\\n' > c", "a?, b?, c?"),
        ("cat > a <<EOF\n$USER\nEOF", "a?"),
        ("gofmt -w a.go cmd; uv run ruff format src", "a.go?, cmd?, src?, Unlikely"),
        ("python3 - <<'E'\nopen('a.py', 'w').write(open('b.py').read())\nE", "a.py?, Anything"),
        ("cp -r a/. b", "b?"),
    ]);
}

#[test]
fn a_write_that_may_not_have_run_is_not_replayed() {
    check(&[
        ("test -f a && rm a; ls", "a?"),
        ("test -f a && rm a", "rm a"),
        ("test -f a && rm a || true", "a?"),
        ("ls a || touch a", "a?"),
        ("if ls a; then mv a b; fi", "a?, b?"),
        ("for f in *.py; do rm $f; done", "*.py?"),
        ("ls a || exit 0; rm a", "a?"),
        ("cd lib || exit 1; rm a", "rm lib/a"),
    ]);
}

#[test]
fn the_folder_and_variables_are_followed_as_far_as_they_are_sure() {
    check(&[
        ("(cd lib; rm a); rm b", "rm lib/a, rm b"),
        ("cd lib && ls 2>&1 | head; rm a", "rm lib/a"),
        ("cd lib | ls; rm a", "rm a"),
        ("pushd lib; popd; cd x; cd -; rm a", "rm a"),
        ("zsh -lc 'cd lib && rm \"a b\"'; rm c", "rm lib/a b, rm c"),
        ("D=lib; rm \"$D/a\" $PWD/b", "rm lib/a, rm b"),
        ("cd $SOMEWHERE; rm a /p/b", "rm b, Anything"),
        ("test -d lib && cd lib; rm a", "Anything"),
        ("D=a; if ls; then D=b; fi; rm $D", "Anything"),
    ]);
}

#[test]
fn tests_and_builds_seldom_change_sources_but_scripts_may() {
    let unlikely = [
        "pytest -q",
        "go test ./... 2>&1 | tail",
        "npm run lint",
        "python3 -m unittest",
        "python3 -B -W error -m unittest",
        "cargo fmt --check",
    ];
    check(&unlikely.map(|command| (command, "Unlikely")));
    let anything = ["cargo fmt", "npm run lint:fix", "python3 tool.py", "git checkout main", "npx jest -u"];
    check(&anything.map(|command| (command, "Anything")));
}

#[test]
fn text_too_large_or_deep_to_follow_can_write_anything() {
    for command in
        ["(".repeat(5000) + "ls" + &")".repeat(5000), "ls && ".repeat(5000) + "ls", "ls ".repeat(1 << 20)]
    {
        assert_eq!(effects(&command, "/p").reach, Reach::Anything);
    }
}

#[test]
fn globs_match_as_the_shell_does() {
    for (pattern, path, matches) in [
        ("*.py", "a.py", true),
        ("*.py", "lib/a.py", false),
        ("*.py", ".a.py", false),
        ("**/a?.[o-q]y", "x/y/ab.py", true),
        ("[!a]*", "abc", false),
        ("[id]/*.ts", "[id]/page.ts", true),
    ] {
        assert_eq!(glob_matches(pattern, path), matches, "{pattern} {path}");
    }
}

#[test]
fn a_long_heredoc_is_read_whole_wherever_its_characters_fall() {
    let text = "é€😀 x\n".repeat(40_000);
    let written = effects(&format!("cat > 'é{}' <<E\n{text}E", "€".repeat(40)), "/p");
    assert_eq!((written.reach, &written.edits[0].change), (Reach::Nothing, &Change::Write(text)));
}

#[test]
fn a_command_that_multiplies_its_text_is_given_up_on() {
    let (long, files) = ("x".repeat(10_000), "{1..250} ".repeat(4));
    for command in [
        "cd $PWD$PWD;".repeat(60) + "rm a",
        "cd $(pwd)/$(pwd);".repeat(60) + "rm a",
        format!("a={long}; echo {} > f", "$a".repeat(1000)),
        format!("rm {{1..200}}{long}"),
        format!("for f in {files}; do cat > $f <<'E'\n{long}\nE\ndone"),
        format!("echo {long} | tee {files}"),
        format!("printf {long}%s {files} > f"),
        "(".repeat(100_000) + "rm a" + &")".repeat(100_000),
        "echo ".to_owned() + &long.repeat(60),
        "echo ".to_owned() + &">".repeat(400_000),
        "c (".to_owned() + &"`a, b):".repeat(60_000),
    ] {
        let Effects { edits, reach, .. } = effects(&command, "/p");
        assert_eq!(reach, Reach::Anything, "{command:.60}");
        assert!(format!("{edits:?} {:?}", claims(&command, "/p")).len() < 4 << 20, "{command:.60}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn a_removal_is_noticed_after_any_text_that_ends_cleanly(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "ls", "cat a", "echo 'x'", "echo \"$x é\"", "(ls)", "{ ls; }", "ls 2>&1", "x=1", "! ls", "[ -f a ]",
            "echo $(ls)", "if ls; then ls; fi", "cat <<<x", "ls \\\n -l", "echo a\\ b",
        ]), 1..6),
        joints in prop::collection::vec(prop::sample::select(vec![" && ", " || ", " | ", "; ", "\n", " & ", " # x\n"]), 6),
    ) {
        let text: String = pieces.iter().zip(&joints).flat_map(|(piece, joint)| [*piece, *joint]).collect();
        for removal in ["rm a", "rm a 2>&1", "ls > a"] {
            prop_assert!(effects(&format!("{text}{removal}"), "/p").can_write(), "{text}{removal}");
        }
    }

    #[test]
    fn no_text_causes_a_panic(text in "(cat|sed -n|git show|bash -c|cd|<<E|\nE\n|[ -/:-@\\[-`{-~aé1\n]){0,24}") {
        effects(&text, "/p");
        claims(&text, r"C:\p");
    }
}
