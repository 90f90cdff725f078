//! What each command of a script prints, and what its filters leave of that.

use super::claim::{Claim, Claims, Cut, Fidelity, Manner, Search, Syntax};
use super::command::{Arguments, Command, Input, Sink, is_one_of};
use super::git::{Git, looks_like_revision};
use super::languages::{Awk, Inline, Sed, integers, path_literals};
use super::programs::{REPORTERS, SILENT, Tool, VIEWERS, launched, remote_reach};
use super::script::Script;
use super::word::{UNKNOWN, Word};
use super::writes::printed;
use crate::model::path;

const SEARCHERS: &str = "grep egrep fgrep rg ag ack ugrep";
const SEARCH_VALUES: &str = "e f m A B C d D g t T M j regexp file max-count context after-context before-context \
                             include exclude exclude-dir glob iglob type type-not type-add max-depth max-columns \
                             sort sortr threads max-filesize replace";

/// What `command`, begun in the folder `cwd`, says that it prints.
pub fn claims(command: &str, cwd: &str) -> Claims {
    claims_of(&Script::parse(command, cwd), command, cwd)
}

pub(super) fn claims_of(script: &Script, command: &str, cwd: &str) -> Claims {
    let mut all = Claims::default();
    let passes_on = |command: &Command| {
        is_one_of(command.program(), "echo printf cat diff")
            && command.arguments().iter().any(|word| word.known().is_none())
    };
    let shows_captures = script.commands.iter().any(passes_on);
    for command in &script.commands {
        let source = match program(command) {
            Role::Prints(claim)
                if claim.names.is_empty() && !claim.is_blind() && claim.manner == Manner::Print =>
            {
                if !matches!(command.input, Input::Text(_)) {
                    continue;
                }
                Role::Reports
            }
            role => role,
        };
        let Some((filters, captured)) = filters(script, command) else { continue };
        match source {
            Role::Prints(mut claim) if !captured || shows_captures => {
                claim.certain = command.certain && !captured;
                if filters.iter().all(|filter| pass_through(&mut claim, filter)) {
                    all.claims.push(claim);
                } else {
                    all.noisy = true;
                }
            }
            Role::Reports if !captured => match printed(script, command) {
                Some(text) if filters.is_empty() => all.echoed.push_str(&text),
                _ => all.noisy = true,
            },
            _ => {}
        }
    }
    if script.is_unparsed || script.commands.iter().any(is_powershell) {
        all.claims.extend(loose_claim(command, cwd));
    }
    all
}

enum Role {
    Silent,
    /// Prints something other than lines of files.
    Reports,
    Prints(Claim),
}

/// The commands that the output of `command` passes through, and whether a substitution then takes
/// it. `None` when it goes nowhere that the model sees.
fn filters<'a>(script: &'a Script, command: &Command) -> Option<(Vec<&'a Command>, bool)> {
    let (mut filters, mut sink) = (Vec::new(), command.output);
    while let Sink::Pipe(pipe) = sink {
        let before = filters.len();
        filters.extend(script.commands.iter().filter(|reader| reader.input == Input::Pipe(pipe)));
        sink = filters[before..].last().filter(|last| last.output != sink)?.output;
        if filters.len() > script.commands.len() {
            return None;
        }
    }
    (sink != Sink::Hidden).then_some((filters, sink == Sink::Captured))
}

/// Adds a filter to a claim; false when no line of the files comes out of it.
fn pass_through(claim: &mut Claim, command: &Command) -> bool {
    let mut filter = match program(command) {
        Role::Prints(filter) => filter,
        // In a loop such as `while read line; do echo "$line"; done`.
        _ if is_one_of(command.program(), "read echo printf test [") => Claim::new(Manner::Script, ""),
        _ => return false,
    };
    let narrowed = claim.manner != Manner::Print
        || !claim.cuts.is_empty()
        || claim.fidelity != Fidelity::Whole
        || !claim.is_one_file();
    let numbers = command.program() == "nl"
        || (command.program() != "head" && Arguments::parse(command.arguments(), "").has("n b line-number"))
            && (filter.search.is_some() || is_one_of(command.program(), "cat grep rg"));
    claim.renumbered |= filter.renumbered || (numbers && narrowed);
    claim.integers.append(&mut filter.integers);
    let from_top = matches!(&filter.cuts[..], [Cut::Ranges(ranges)] if matches!(ranges[..], [(1, _)]));
    if let Some(search) = &mut claim.search {
        search.from_top &= match &filter.search {
            Some(later) => !later.context && !search.context,
            None => filter.fidelity == Fidelity::Whole && (filter.cuts.is_empty() || from_top),
        };
    } else if let Some(search) = filter.search {
        let from_top = claim.fidelity == Fidelity::Whole && claim.manner == Manner::Print && !claim.old;
        claim.search = Some(Search { nameless: true, from_top, ..search });
    }
    // Lines are counted through all that came before, which only for one file are that file's.
    if claim.fidelity == Fidelity::Whole && claim.manner == Manner::Print && (claim.is_one_file() || from_top)
    {
        let several = !claim.is_one_file() && !filter.cuts.is_empty();
        claim.cuts.append(&mut filter.cuts);
        claim.fidelity = if several { Fidelity::Selected } else { Fidelity::Whole };
    } else if !filter.cuts.is_empty() {
        claim.fidelity = claim.fidelity.max(Fidelity::Selected);
    }
    claim.fidelity = claim.fidelity.max(filter.fidelity);
    true
}

/// What one command prints, taken alone.
fn program(command: &Command) -> Role {
    let (program, words) = (command.program(), command.arguments());
    let print = || Claim::new(Manner::Print, &command.cwd);
    let mut claim = match program {
        "sed" | "gsed" => {
            let sed = Sed::parse(words);
            if sed.in_place {
                return Role::Silent;
            }
            let claim = print().naming(&sed.files);
            match sed.ranges() {
                Some(ranges) if sed.files.is_empty() || claim.is_one_file() => {
                    claim.cut(Some(Cut::Ranges(ranges)))
                }
                _ => {
                    let selects =
                        sed.commands().is_none_or(|letters| letters.chars().all(|c| "pdqQn".contains(c)));
                    let fidelity = if selects { Fidelity::Selected } else { Fidelity::Altered };
                    with_integers(Claim { fidelity, ..claim }, &sed.script)
                }
            }
        }
        "cat" | "nl" => cat(program, words, print()),
        "head" | "tail" => head_or_tail(program, words, print()),
        _ if is_one_of(program, SEARCHERS) => {
            match search(program, words, print(), command.input == Input::Terminal) {
                Some(claim) => claim,
                None => return Role::Reports,
            }
        }
        "git" => return git(&Git::parse(command)),
        "awk" | "gawk" | "mawk" => awk(words, print()),
        "diff" | "colordiff" => {
            Claim::new(Manner::Diff, &command.cwd).naming(&Arguments::parse(words, "U x").operands)
        }
        "gh" if words.get(1).is_some_and(|word| word.text == "diff") => {
            Claim { old: true, ..Claim::new(Manner::Diff, &command.cwd) }
        }
        "tee" => print(),
        "read" if matches!(command.input, Input::File(_)) => Claim::new(Manner::Script, &command.cwd),
        "bat" | "batcat" | "less" | "more" => {
            let arguments = Arguments::parse(words, "r l line-range language style");
            let ranges = arguments.values("r line-range").collect::<Vec<_>>().join(" ");
            with_integers(print().naming(&arguments.operands).cut(None), &ranges)
        }
        _ if is_one_of(program, VIEWERS) || is_one_of(program, "sort uniq yq iconv") => {
            let mut arguments =
                Arguments::parse(words, if is_one_of(program, "jq yq") { "" } else { "d f k t w o" });
            match program {
                "jq" | "yq" => drop(arguments.take_script("", "")),
                "tr" => arguments.operands.clear(),
                "sort" if arguments.has("o output") => return Role::Silent,
                _ => {}
            }
            Claim { fidelity: Fidelity::Altered, ..print().naming(&arguments.operands) }
        }
        _ if program.is_empty()
            || is_one_of(program, SILENT)
            || is_one_of(program, "mv cp rm touch chmod source .") =>
        {
            return Role::Silent;
        }
        _ if is_one_of(program, REPORTERS)
            || is_one_of(program, "find fd tree file xxd base64 command apply_patch patch")
            || remote_reach(program, words).is_some()
            || is_powershell(command) =>
        {
            return Role::Reports;
        }
        _ => match tool(command) {
            Some(claim) => claim,
            None => return Role::Reports,
        },
    };
    if let Input::File(file) = &command.input {
        claim.name(&file.text);
    }
    Role::Prints(claim)
}

fn cat(program: &str, words: &[Word], claim: Claim) -> Claim {
    let valued = if program == "nl" { "b s w v i n" } else { "" };
    let arguments = Arguments::parse(words, valued);
    let claim = claim.naming(&arguments.operands);
    let several = claim.names.len() > 1 || claim.names.iter().any(|name| name.contains('*'));
    let (renumbered, fidelity) = match program {
        "nl" => (
            several || !arguments.values("b body-numbering").eq(["a"]) || arguments.has("v i"),
            Fidelity::Whole,
        ),
        _ if arguments.has_only("n b u number") => {
            (arguments.has("b") || (several && arguments.has("n")), Fidelity::Whole)
        }
        _ => (false, Fidelity::Altered),
    };
    Claim { renumbered, fidelity, ..claim }
}

fn head_or_tail(program: &str, words: &[Word], claim: Claim) -> Claim {
    let arguments = Arguments::parse(words, "n c lines bytes");
    let count = arguments.values("n lines #").last().unwrap_or("10");
    let number = if arguments.has_only("n lines # q v") { count.parse::<u32>().ok() } else { None };
    claim.naming(&arguments.operands).cut(number.map(|number| match program {
        "head" => Cut::Ranges(vec![(1, number)]),
        _ if count.starts_with('+') => Cut::Ranges(vec![(number, u32::MAX)]),
        _ => Cut::Last(number),
    }))
}

fn awk(words: &[Word], claim: Claim) -> Claim {
    let awk = Awk::parse(words);
    let settings = awk.arguments.values("v").collect::<Vec<_>>().join(" ");
    let claim = Claim { fidelity: Fidelity::Altered, ..claim.naming(&awk.arguments.operands) };
    match awk.range() {
        Some((range, plain)) if awk.arguments.operands.is_empty() || claim.is_one_file() => {
            let fidelity = if plain { Fidelity::Whole } else { Fidelity::Altered };
            Claim { fidelity, ..claim }.cut(Some(Cut::Ranges(vec![range])))
        }
        _ => with_integers(claim, &[settings, awk.script].join(" ")),
    }
}

fn with_integers(claim: Claim, script: &str) -> Claim {
    Claim { integers: integers(script).collect(), ..claim }
}

/// `None` for a program whose output quotes files only in diagnostics.
fn tool(command: &Command) -> Option<Claim> {
    let words = launched(&command.words);
    if let Some(inline) = Inline::parse(words, command) {
        let mut claim = Claim::new(Manner::Script, &command.cwd).naming(&inline.operands);
        let literals: Vec<_> = path_literals(&inline.code).take(200).collect();
        for (index, (_, literal, after)) in literals.iter().enumerate() {
            claim.name(literal);
            // As in `Path("src") / "a.py"` and `join("src", "a.py")`.
            if let Some((_, next, _)) = literals.get(index + 1)
                && after
                    .trim_start_matches([')', ' ', '/', ','])
                    .get(1..)
                    .is_some_and(|rest| rest.starts_with(next))
            {
                claim.name(&format!("{literal}/{next}"));
            }
        }
        if ["glob", "walk", "listdir", "readdir"].iter().any(|call| inline.code.contains(call)) {
            claim.endings.push("**".to_owned());
        }
        claim.integers = integers(&inline.code).take(200).collect();
        return (!inline.in_place).then_some(claim);
    }
    let Tool::Unknown = Tool::of(words) else { return None };
    // A program's help is often a string in its source, but asking for it is not reading that.
    if words.iter().any(|word| is_one_of(&word.text, "--help help")) {
        return None;
    }
    let mut claim = Claim::new(Manner::Unknown, &command.cwd);
    let interprets = ["python", "node", "ruby", "perl", "php", "bash", "sh"];
    let runs_file = interprets.iter().any(|name| words[0].text.trim_end_matches(['3', '.']).ends_with(name));
    for word in Arguments::parse(&words[1..], "").operands.iter().skip(usize::from(runs_file)) {
        claim.name(&word.text);
        claim.integers.extend(integers(&word.text));
    }
    Some(claim)
}

/// `None` when it prints no whole line.
fn search(program: &str, words: &[Word], claim: Claim, recurses: bool) -> Option<Claim> {
    let is_grep = program.contains("grep");
    let mut arguments = Arguments::parse(words, SEARCH_VALUES);
    let summary = "l c q o files files-with-matches files-without-match count count-matches quiet only-matching \
                   name-only type-list version help";
    if arguments.has(summary) || (is_grep && arguments.has("L")) {
        return None;
    }
    let patterns = arguments.take_script("e regexp", "f file");
    let mut claim = claim.naming(&arguments.operands);
    if arguments.operands.is_empty() && (recurses || (is_grep && arguments.has("r R"))) {
        claim.name(".");
    }
    let context = arguments.has("A B C # context after-context before-context passthru p W");
    let inverted = arguments.has("v invert-match");
    // A pattern that takes every line of one file is a way to number them.
    let is_file = |name: &String| name.rsplit('/').next().is_some_and(|name| name.contains('.'));
    if let [pattern @ ("" | "^" | "$" | "." | ".*" | "^.*")] = patterns[..]
        && !inverted
        && !arguments.has("r R H m")
        && (claim.names.is_empty() || (claim.is_one_file() && is_file(&claim.names[0])))
    {
        return Some(if pattern == "." { claim.cut(None) } else { claim });
    }
    let syntax = if program == "fgrep" || arguments.has("F fixed-strings") {
        Syntax::Fixed
    } else if program == "grep" && !arguments.has("E P extended-regexp perl-regexp") {
        Syntax::Basic
    } else {
        Syntax::Extended
    };
    let known =
        patterns.iter().all(|pattern| !pattern.contains(UNKNOWN)) && !arguments.has("f file U multiline");
    let smart =
        arguments.has("S smart-case") && !patterns.iter().any(|pattern| pattern.contains(char::is_uppercase));
    claim.fidelity = if arguments.has("replace json") { Fidelity::Altered } else { Fidelity::Selected };
    claim.search = Some(Search {
        patterns: if known { patterns.into_iter().map(str::to_owned).collect() } else { Vec::new() },
        syntax,
        ignore_case: smart || arguments.has("i ignore-case"),
        inverted,
        context,
        nameless: arguments.has(if is_grep { "h no-filename" } else { "I no-filename" }),
        headings: arguments.has("heading pretty") || (program == "rg" && arguments.has("p")),
        from_top: true,
    });
    Some(claim)
}

fn git(git: &Git<'_>) -> Role {
    let print = Claim::new(Manner::Print, &git.cwd);
    if git.verb == "grep" {
        let Some(mut claim) = search("grep", git.words, print, true) else { return Role::Reports };
        let arguments = Arguments::parse(git.words, SEARCH_VALUES);
        claim.old = arguments.has("cached")
            || arguments.operands.iter().skip(1).any(|word| looks_like_revision(&word.text));
        // Its operands may be revisions and its globs cross folders; it names files in any case.
        if claim.search.as_ref().is_some_and(|search| !search.nameless) {
            claim.names.clear();
            claim.name(".");
        }
        return Role::Prints(claim);
    }
    let arguments = Arguments::parse(git.words, "L n S G");
    let is_revision = |index: usize, word: &Word| match arguments.before_dashes {
        Some(count) => index < count,
        None => looks_like_revision(&word.text),
    };
    let (mut revisions, mut files) = (Vec::new(), Vec::new());
    for (index, &word) in arguments.operands.iter().enumerate() {
        if is_revision(index, word) { revisions.push(word) } else { files.push(word) }
    }
    let blobs: Vec<_> =
        arguments.operands.iter().filter_map(|word| Some(word.text.split_once(':')?.1)).collect();
    let patch = arguments.has("p u patch U unified L");
    let summary =
        arguments.has("stat shortstat numstat name-only name-status summary check quiet s no-patch raw");
    let old = match git.verb {
        "show" | "cat-file" if !blobs.is_empty() && arguments.before_dashes.is_none() => {
            let mut claim = Claim { old: true, ..print };
            for blob in blobs {
                let blob = blob
                    .strip_prefix(|c: char| c.is_ascii_digit())
                    .and_then(|rest| rest.strip_prefix(':'))
                    .unwrap_or(blob);
                if blob.starts_with("./") || blob.starts_with("../") || blob.contains(UNKNOWN) {
                    claim.name(blob);
                } else {
                    claim.names.push(blob.to_owned());
                }
            }
            return Role::Prints(claim);
        }
        "blame" | "annotate" => {
            return Role::Prints(Claim { old: !revisions.is_empty(), ..print.naming(&files).cut(None) });
        }
        _ if summary && !patch => return Role::Reports,
        "diff" => {
            arguments.has("cached staged R")
                || revisions.len() > 1
                || revisions.iter().any(|word| word.text.contains(".."))
        }
        "show" | "format-patch" => true,
        "log" | "stash" | "diff-tree" if patch => true,
        "add" | "mv" | "restore" => return Role::Silent,
        _ => return Role::Reports,
    };
    Role::Prints(Claim { old, ..Claim::new(Manner::Diff, &git.cwd).naming(&files) })
}

fn is_powershell(command: &Command) -> bool {
    let program = command.program().to_ascii_lowercase();
    is_one_of(program.trim_end_matches(".exe"), "get-content gc select-string sls powershell pwsh")
        || (program == "type" && !command.cwd.starts_with('/'))
}

/// A claim from text that is not bash, or not bash that we follow: any token may be a file.
fn loose_claim(text: &str, cwd: &str) -> Option<Claim> {
    let mut claim = Claim::new(Manner::Script, &path::join(cwd, ""));
    let tokens: Vec<_> =
        text.split(|c: char| c.is_whitespace() || "'\"`;|(),=".contains(c)).take(2000).collect();
    let mentions = |list| tokens.iter().any(|token| is_one_of(&token.to_ascii_lowercase(), list));
    if mentions("select-string sls findstr") {
        let search = Search {
            context: mentions("-context"),
            nameless: mentions("get-content gc cat type"),
            ..Search::default()
        };
        claim.search = Some(search);
    } else if !mentions("get-content gc type") {
        return None;
    }
    // Whatever a `cd` did is not followed here, so only absolute paths would be sure.
    let moved = mentions("cd set-location sl pushd");
    for name in path_literals(text).map(|(_, literal, _)| literal).chain(tokens.iter().copied()) {
        let name = name.trim_end_matches('\\');
        if name.contains(['.', '/', '\\'])
            && !name.starts_with(['$', '-'])
            && (!moved || path::is_absolute(name))
        {
            claim.name(name);
        }
    }
    claim.endings.extend(moved.then(|| "**".to_owned()));
    claim.names.sort_unstable();
    claim.names.dedup();
    claim.integers = integers(text).take(200).collect();
    Some(claim)
}
