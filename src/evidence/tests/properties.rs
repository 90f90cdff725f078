use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

const NAMES: [&str; 3] = ["a.c", "b.c", "lib/a.c"];
const COMMON: [&str; 6] =
    ["}", "", "    return error;", "    if (error != 0) {", "#include <common.h>", "    }"];

/// One piece of output, and the line that it is.
type Piece = (String, Option<(usize, u32)>);

/// Files in which about half of the lines are common to all.
fn files() -> impl Strategy<Value = Vec<Vec<String>>> {
    prop::collection::vec(prop::collection::vec(0..2 * COMMON.len(), 1..40), 3).prop_map(|files| {
        let line = |file, (n, &pick): (usize, &usize)| {
            COMMON.get(pick).map_or(format!("call_{file}({n}, own);"), |&line| line.into())
        };
        files
            .iter()
            .enumerate()
            .map(|(file, picks)| picks.iter().enumerate().map(|pick| line(file, pick)).collect())
            .collect()
    })
}

/// A command of the given shape, and what it prints.
fn command(
    files: &[Vec<String>],
    (shape, file, first, count): (u8, usize, u32, u32),
) -> (String, Vec<Piece>) {
    let (name, lines, last) = (NAMES[file], &files[file], first + count);
    let print = |wanted: &dyn Fn(u32, &str) -> bool, label: &dyn Fn(u32) -> String| {
        let shown = (1..).zip(lines).filter(|(n, line)| wanted(*n, line));
        shown.map(|(n, line)| (format!("{}{line}", label(n)), Some((file, n)))).collect::<Vec<_>>()
    };
    let (in_range, bare) = (|n: u32, _: &str| (first..=last).contains(&n), |_: u32| String::new());
    let is_hit = |_: u32, line: &str| line.contains("error");
    match shape {
        0 => (format!("cat {name}"), print(&|_, _| true, &bare)),
        1 => (format!("sed -n {first},{last}p {name}"), print(&in_range, &bare)),
        2 => (format!("nl -ba {name} | sed -n {first},{last}p"), print(&in_range, &|n| format!("{n:6}\t"))),
        3 => (format!("tail -n {count} {name}"), print(&|n, _| n + count > lines.len() as u32, &bare)),
        4 => (format!("grep -n error {name}"), print(&is_hit, &|n| format!("{n}:"))),
        5 => (format!("grep -Hn error {name}"), print(&is_hit, &|n| format!("{name}:{n}:"))),
        6 => (format!("grep error {name}"), print(&is_hit, &bare)),
        7 => (format!("awk 'NR>={first} && NR<={last}' {name}"), print(&in_range, &bare)),
        8 => (format!("awk -v a={first} -v b={last} 'NR>=a && NR<=b' {name}"), print(&in_range, &bare)),
        9 => (format!("cat {name} > /dev/null"), Vec::new()),
        _ => ("echo; echo ---".to_owned(), vec![(String::new(), None), ("---".to_owned(), None)]),
    }
}

fn credited(files: &[Vec<String>], command: &str, pieces: &[Piece]) -> BTreeSet<(usize, u32)> {
    let record = |project: Project, (name, lines): (&&str, &Vec<String>)| {
        project.recorded(name, lines.join("\n") + "\n")
    };
    let project = NAMES.iter().zip(files).fold(Project::empty(), record);
    let output: String = pieces.iter().flat_map(|(text, _)| [text, "\n"]).collect();
    let evidence = shown(&project.call(Action::Shell { command: command.to_owned() }, &output), &project);
    let file = |path: &RelPath| NAMES.iter().position(|&name| name == path.as_str()).unwrap();
    evidence
        .accesses
        .iter()
        .flat_map(|seen| seen.lines.lines().map(|line| (file(&seen.path), line)))
        .collect()
}

fn truth(pieces: &[Piece]) -> BTreeSet<(usize, u32)> {
    pieces.iter().filter_map(|(_, line)| *line).collect()
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn one_command_is_credited_with_just_what_it_showed(files in files(), step in (0..8u8, 0..3usize, 1..30u32, 1..20u32)) {
        let (text, pieces) = command(&files, step);
        if pieces.iter().any(|(text, _)| !text.is_empty()) {
            prop_assert_eq!(credited(&files, &text, &pieces), truth(&pieces), "{}", text);
        }
    }

    #[test]
    fn a_line_that_was_not_shown_is_never_credited(
        files in files(),
        steps in prop::collection::vec((0..11u8, 0..3usize, 1..30u32, 1..20u32), 1..5),
        cut in prop::option::of((0..40usize, 1..40usize)),
    ) {
        let (texts, pieces): (Vec<_>, Vec<_>) = steps.into_iter().map(|step| command(&files, step)).unzip();
        let (text, mut pieces) = (texts.join("; "), pieces.concat());

        if let Some((kept, lost)) = cut.filter(|(kept, lost)| kept + lost <= pieces.len()) {
            pieces.splice(kept..kept + lost, [("…9 tokens truncated…".to_owned(), None)]);
        }
        let false_credits = &credited(&files, &text, &pieces) - &truth(&pieces);
        prop_assert!(false_credits.is_empty(), "{}: {:?} from {:?}", text, false_credits, pieces);
    }

    #[test]
    fn a_command_that_showed_lines_never_ends_as_nothing(
        files in files(),
        step in (0..3u8, 0..3usize, 1..30u32, 1..20u32),
        (prefix, noise) in prop::sample::select(vec![("", ""), ("source env.sh && ", ""), ("source env.sh && use 22 && ", "Now using version 22\n")]),
        recorded in prop::option::of(0..3usize),
    ) {
        // The state lacks the file, or has it right, or has another file's content.
        let (text, pieces) = command(&files, step);
        let project = recorded.into_iter().fold(Project::empty(), |project, own| project.recorded(NAMES[step.1], files[own].join("\n") + "\n"));
        let output: String = pieces.iter().flat_map(|(text, _)| [text, "\n"]).collect();
        if output.matches("call_").count() > 1 {
            prop_assert_ne!(project.told(&format!("{prefix}{text}"), &format!("{noise}{output}")), "", "{}", text);
        }
    }

    #[test]
    fn no_output_causes_a_panic(
        output in "(a.c|lib/|@@ -1 \\+|4294967295| @@|\\+\\+\\+ |b/|…| truncated…|\x1b\\[|[-+ :\n\n\t│é\"\\\\01}]){0,30}",
        command in prop::sample::select(vec!["cat a.c", "git diff | tail", "grep -r x .", "tool a.c", "git show | grep x"]),
    ) {
        Project::empty().recorded("a.c", "}\n\né").told(command, &output);
    }
}
