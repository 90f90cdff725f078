//! The manual and the completions keep up with the code.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Arg, Command};

use crate::support::Place;

const OPENING: &str = "# Command reference

<!-- Generated from the code: `UPDATE_DOCS=1 cargo test manual` rewrites it. -->

This is each program's `--help`. `agentbisect` is another name for `agentcov`: both accept every command.
A long option may be shortened while it stays unique. An option that is listed for a program works after any of its commands.
";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// As Markdown that means what it says, outside the code spans that it already has.
fn escaped(text: &str) -> String {
    let parts = text.split('`').enumerate().map(|(at, part)| match at % 2 {
        0 => ['*', '<', '~'].iter().fold(part.to_owned(), |part, c| part.replace(*c, &format!("\\{c}"))),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("`")
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|short| format!("`-{short}`"));
    let aliases = argument.get_visible_aliases().into_iter().flatten().map(|alias| format!("`--{alias}`"));
    let names: Vec<_> = short.into_iter().chain([format!("`{argument}`")]).chain(aliases).collect();
    let help = argument.get_long_help().or(argument.get_help());
    let help = help.unwrap_or_else(|| panic!("{argument} has no help")).to_string();
    let mut meaning = format!("{}.", escaped(help.trim_end_matches('.')));
    if argument.get_action().takes_values() {
        let values: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            write!(meaning, " One of {}.", values.join(", ")).unwrap();
        }
        if let [default] = argument.get_default_values() {
            write!(meaning, " Default: `{}`.", default.display()).unwrap();
        }
    }
    format!("| {} | {} |\n", names.join(", "), meaning.replace('\n', " ").replace('|', "\\|"))
}

fn describe(page: &mut String, command: &Command, is_program: bool) {
    let name = command.get_bin_name().unwrap_or(command.get_name());
    let about =
        command.get_long_about().or(command.get_about()).unwrap_or_else(|| panic!("{name} has no help"));
    let about = escaped(&about.to_string());
    let stop = if about.ends_with(['.', '?']) { "" } else { "." };
    let usage =
        command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n    ");
    write!(page, "\n{} {name}\n\n{about}{stop}\n\n    {usage}\n", if is_program { "##" } else { "###" })
        .unwrap();
    let aliases: Vec<_> = command.get_visible_aliases().collect();
    if !aliases.is_empty() {
        writeln!(page, "\nAlso spelled `{}`.", aliases.join("`, `")).unwrap();
    }
    let is_listed = |argument: &&Arg| {
        !argument.is_hide_set()
            && !matches!(argument.get_id().as_str(), "help" | "version")
            && (is_program || !argument.is_global_set())
    };
    let rows: String = command.get_arguments().filter(is_listed).map(row).collect();
    if !rows.is_empty() {
        write!(page, "\n| Argument | Meaning |\n| --- | --- |\n{rows}").unwrap();
    }
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help")
    {
        describe(page, inner, false);
    }
}

#[test]
fn the_command_reference_is_that_of_the_code() {
    let mut page = OPENING.to_owned();
    for mut program in
        agentcov::cli::programs().into_iter().filter(|program| program.get_name() != "agentbisect")
    {
        program.build();
        describe(&mut page, &program, true);
    }
    let file = root().join("docs/reference/cli.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(
        fs::read_to_string(file).is_ok_and(|kept| kept == page),
        "run with UPDATE_DOCS=1 to rewrite docs/reference/cli.md"
    );
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let files =
        walkdir::WalkDir::new(root().join("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md"))
}

#[test]
fn the_readme_lists_every_page_and_no_link_is_broken() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for page in pages() {
        let name = page.strip_prefix(root()).unwrap().display();
        assert!(readme.contains(&format!("({name})")), "README.md does not list {name}");
    }
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'), "")
    };
    for page in pages().chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name))) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(target.exists() && (part.is_empty() || has_part()), "{}: {link}", page.display());
        }
    }
}

/// The lines of a page's examples, which are indented or are steps of a workflow.
fn examples(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let lines = text.lines().filter_map(|line| line.strip_prefix("    ").or(line.strip_prefix("- run: ")));
    lines.map(str::to_owned).collect()
}

#[test]
fn every_command_in_an_example_is_one_that_the_program_accepts() {
    let [agentcov, _, commit_delta, bayesect] = agentcov::cli::programs();
    let programs = [("agentcov", agentcov), ("commit-delta", commit_delta), ("bayesect", bayesect)];
    let mut checked = 0;
    for page in pages().filter(|page| !page.ends_with("cli.md")).chain([root().join("README.md")]) {
        for line in examples(&page) {
            // Output may have an odd quote.
            let words = shell_words::split(&line).unwrap_or_default();
            for command in words.split(|word| ["&&", "|", "2>", ">"].contains(&word.as_str())) {
                let is_prefix = |word: &&String| ["$", "git"].contains(&word.as_str()) || word.contains('=');
                let command: Vec<_> = command.iter().skip_while(is_prefix).collect();
                if let Some((_, program)) =
                    programs.iter().find(|(name, _)| command.first().is_some_and(|first| first == name))
                {
                    let parsed = program.clone().try_get_matches_from(command);
                    assert!(parsed.is_ok(), "{}: {line}\n{}", page.display(), parsed.unwrap_err());
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 50, "only {checked} commands were found");
}

#[test]
fn the_answers_shown_in_the_manual_are_those_of_the_demo() {
    let printed = Place::new().ok(&["agentcov", "demo", "--no-html"]);
    for page in ["README.md", "docs/guides/find.md"] {
        let lines = examples(&root().join(page));
        let answer =
            lines.iter().skip_while(|line| !line.starts_with("Step ")).take_while(|line| *line != "...");
        let answer: Vec<_> = answer.collect();
        assert!(answer.len() > 5, "{page} shows no answer");
        for line in answer {
            assert!(
                printed.lines().any(|real| real == line),
                "{page} has {line:?}, which is not in:\n{printed}"
            );
        }
    }
}

#[test]
fn bash_completes_each_program() {
    let place = Place::new();
    for (typed, wanted) in [
        ("agentcov install-cl", "install-claude-hooks"),
        ("agentbisect find --determ", "--deterministic"),
        ("agentbisect setup --agent cod", "codex"),
        ("commit-delta --hunks", "--hunks-only"),
        ("git-bayesect start --ol", "--old"),
        ("git -C . bayesect run --conf", "--confidence"),
    ] {
        let script = format!(
            r#"eval "$(agentcov completions bash)"
            COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            completer=$(complete -p "$COMP_WORDS" | sed 's/.*-F \([^ ]*\).*/\1/')
            "${{completer:-_git_bayesect}}" "$COMP_WORDS" "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD-1]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(place.ok(&["bash", "-c", &script]).trim(), wanted, "{typed}");
    }
}

#[test]
fn completions_for_one_program_hold_no_other() {
    let script = Place::new().ok(&["agentcov", "completions", "zsh", "commit-delta"]);
    assert!(script.starts_with("#compdef commit-delta\n") && script.matches("#compdef").count() == 1);
}

#[test]
fn both_names_accept_every_command_and_the_help_groups_them_by_job() {
    let place = Place::with(&[("a.py", "x = 1\n")]);
    for words in [["summary", "--json"], ["sessions", "--json"]] {
        let [first, second] = ["agentcov", "agentbisect"].map(|name| place.json(&[name, words[0], words[1]]));
        assert_eq!(first, second);
    }
    insta::assert_snapshot!(place.shown(&["agentbisect", "--help"]), @r"
    The flight recorder for AI coding agents: which lines they read, and which step broke the tests

    Usage: agentbisect [OPTIONS] <COMMAND>

    Find and undo a break:
      find                    Find the step and lines that made a test fail, without changing your files
      revert                  Undo the lines that the last search blamed, or a whole step, and keep later work
      fork                    Restore the files to how they were after a step, and write a prompt for the next agent
      demo                    Create a sample session in a temporary folder, and search it

    See what was read and written:
      summary                 Print how much of the project was read
      unread                  List the lines that no agent read
      html                    Write read coverage as one web page that works offline
      report                  Write read coverage as LCOV, JSON, gcov, Markdown or CSV
      blame                   Show who wrote each line of a file: the step and its prompt, or the commit
      why                     Show who wrote a file or a line and which steps read it, with their commands and prompts
      blind-edits             List the lines that an agent changed or deleted without having seen them
      review                  Review a branch: the sessions and prompts behind it, and what was not read or not tested

    Browse sessions:
      ui                      Open a dashboard to browse sessions, search, revert and fork
      sessions                List the recorded sessions
      steps                   List a session's steps, with the files that each changed
      show                    Show one step: its call, its result, its diff, and what the agent said around it
      diff                    Print a step's changes, or the difference between two steps, as a patch for `git apply`
      analyze                 Turn many transcripts into tables of runs, steps, reads and edits

    Record and share:
      backfill                Import past sessions from the agents' own transcripts
      snapshot                Record the project's files as a step
      wrap                    Run a command, and record what it changes as a step. Its output and exit code pass through
      export                  Write the sessions' reads, changes and test runs to one small file with no source text
      import                  Import files from `agentcov export`, or JSON lists of ranges that another harness says were read
      bundle                  Share a session and its files as one bundle, or import one

    Set up:
      setup                   Give an agent the MCP server, a skill that says when to use it, and the hooks if it has them
      hooks                   Install or remove the hooks that record an agent's sessions
      install-claude-hooks    Record Claude Code's sessions as they happen
      install-codex-hooks     Record Codex's sessions as they happen
      install-pi-hooks        Record Pi's sessions as they happen
      uninstall-claude-hooks  Remove agentcov's hooks from Claude Code's settings
      uninstall-codex-hooks   Remove agentcov's hooks from Codex's settings
      uninstall-pi-hooks      Remove agentcov's extension for Pi
      completions             Print shell completions for the package's programs

    Check and clean up:
      status                  Summarise the session that other commands use by default
      doctor                  Check the hooks and the store, and say what is not being recorded. Exits with 1 on a problem
      gc                      Drop old sessions and idle sandboxes, and repack the store

    Run by agents:
      mcp                     Run the MCP server on standard input and output
      hook                    Record the hook payload on standard input. Always exits with 0

    Options:
      -w, --root <DIR>  Any folder in the project [default: .] [alias: --workspace]
      -h, --help        Print help
      -V, --version     Print version

    Try `agentbisect demo`. `agentbisect help COMMAND` explains a command.
    ");
}

#[test]
fn a_launcher_that_was_copied_away_says_what_is_missing() {
    let place = Place::new();
    place.ok(&["cp", env!("CARGO_BIN_EXE_commit-delta"), "."]);
    insta::assert_snapshot!(place.shown(&["sh", "-c", "./commit-delta"]), @r"
    --- stderr
    commit-delta: error: cannot start agentcov, which must be in the same folder: No such file or directory (os error 2)
    hint: install the package again
    --- exit 2
    ");
}

#[test]
fn a_newcomers_first_mistakes_are_explained() {
    let place = Place::with(&[("a.py", "x = 1\n")]);
    insta::assert_snapshot!(place.shown(&["agentbisect", "find", "pytest", "-q"]), @r#"
    --- stderr
    error: unexpected argument '-q' found

      tip: the test is one argument: put it in quotes, as in `agentbisect find "pytest -q"`

    Usage: agentbisect find [OPTIONS] [COMMAND]

    For more information, try '--help'.
    --- exit 2
    "#);
    insta::assert_snapshot!(place.shown(&["agentcov", "find", "npm", "test"]), @r#"
    --- stderr
    error: unexpected argument 'test' found

      tip: the test is one argument: put it in quotes, as in `agentcov find "pytest -q"`

    Usage: agentcov find [OPTIONS] [COMMAND]

    For more information, try '--help'.
    --- exit 2
    "#);
    insta::assert_snapshot!(place.shown(&["agentbisect", "steps", "-q"]), @r"
    --- stderr
    error: unexpected argument '-q' found

    Usage: agentbisect steps [OPTIONS]

    For more information, try '--help'.
    --- exit 2
    ");
    insta::assert_snapshot!(place.shown(&["agentcov", "report"]), @r"
    ~/shop/agentcov.info
    --- stderr
    warning: no session is recorded here; `agentcov backfill` imports past ones
    ");
    place.start_session();
    assert_eq!(place.run(&["agentcov", "report"]).stderr, "");
}
