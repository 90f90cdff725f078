//! The lines that a call showed, judged by its text and output alone, for when the files are not at hand.

use std::collections::{BTreeMap, BTreeSet};

use super::claims::{claims, with_earlier_action};
use super::excerpt::Excerpt;
use super::output::{Mark, Row, leading_number, rows};
use crate::model::{AccessKind, Action, Call, LineSet, path};
use crate::shell::{Claim, Claims, Cut, Fidelity, Manner, Parsed, is_glob};

/// Lines that were never compared with their file.
#[derive(Clone, Debug, PartialEq)]
pub struct UncheckedAccess {
    /// Absolute where the call's folder is known.
    pub path: String,
    pub kind: AccessKind,
    pub basis: Basis,
    /// Empty exactly when the basis is `Named`.
    pub lines: LineSet,
}

/// Where the line numbers come from, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The output numbers its lines.
    Numbered,
    /// The call says where it starts, and the output's lines were counted.
    Counted,
    /// The range that the call asked for, which may run past the file's end.
    Asked,
    /// The call names the file, and nothing tells which lines it showed.
    Named,
}

/// `parsed` is the call's own command, if the caller has parsed it.
pub fn unchecked_accesses(call: &Call, parsed: Option<&Parsed<'_>>) -> Vec<UncheckedAccess> {
    let text = call.output.text();
    if matches!(call.action, Action::Edit(_)) || text.is_some_and(|text| text.trim_ascii().is_empty()) {
        return Vec::new();
    }
    let is_part_of_earlier = call.output_of.is_some();
    let call = &*with_earlier_action(call);
    let claims = parsed.filter(|_| !is_part_of_earlier).map_or_else(|| claims(call), Parsed::claims);
    let shows_files = |claim: &&Claim| claim.manner == Manner::Print && !claim.old;
    let (searches, prints): (Vec<_>, Vec<_>) =
        claims.claims.iter().filter(shows_files).partition(|claim| claim.search.is_some());
    if searches.is_empty() && prints.is_empty() {
        return Vec::new();
    }
    let rows = rows(text.unwrap_or_default(), &[]);
    let complaints: Vec<_> = rows.iter().map(|row| row.text).filter(|row| is_complaint(row)).collect();
    let is_shown = |name: &&String| {
        let file = name.rsplit('/').next().unwrap_or_default();
        !is_glob(name) && !complaints.iter().any(|complaint| complaint.contains(file))
    };

    let mut found = search_hits(&searches, prints.is_empty(), &rows);
    if found.is_empty() && prints.is_empty() && !call.failed && !claims.noisy && claims.echoed.is_empty() {
        let names = unnumbered_hits(&searches, &rows);
        let kind = AccessKind::SearchHit;
        found.extend(names.iter().filter(is_shown).map(|name| UncheckedAccess { kind, ..named(name) }));
    }
    if let (Some(text), [only], []) = (text, &prints[..], &searches[..])
        && !call.failed
        && only.names.iter().all(|name| is_shown(&name))
        && let Some(read) = numbered(call, only, &rows)
            .or_else(|| if is_part_of_earlier { None } else { counted(call, &claims, text) })
    {
        return vec![read];
    }
    let is_whole = !call.failed && !is_part_of_earlier && !rows.iter().any(|row| row.near_truncation);
    for claim in prints {
        let asked = if is_whole { asked_range(claim) } else { None };
        found.extend(claim.names.iter().filter(is_shown).map(|name| match &asked {
            Some(lines) => read(name, Basis::Asked, lines.clone()),
            None => named(name),
        }));
    }
    found
}

fn read(path: &str, basis: Basis, lines: LineSet) -> UncheckedAccess {
    UncheckedAccess { path: path.to_owned(), kind: AccessKind::Read, basis, lines }
}

fn named(path: &str) -> UncheckedAccess {
    read(path, Basis::Named, LineSet::default())
}

/// A program's word that it could not open a file. Some formats keep no exit code.
fn is_complaint(row: &str) -> bool {
    [": No such file or directory", ": Is a directory", ": Permission denied"]
        .iter()
        .any(|end| row.ends_with(end))
        && row
            .split_once(": ")
            .is_some_and(|(program, _)| program.bytes().all(|byte| byte.is_ascii_lowercase()))
}

/// Rows that count up one by one are numbered lines, where they are most of the output. A file's own
/// lines may begin with numbers, but seldom like that.
fn numbered(call: &Call, claim: &Claim, rows: &[Row<'_>]) -> Option<UncheckedAccess> {
    let [name] = &claim.names[..] else { return None };
    let is_tool = matches!(call.action, Action::Read { .. });
    let counts_on =
        |a: &Row<'_>, b: &Row<'_>| a.number.is_some_and(|number| number.checked_add(1) == b.number);
    let mut lines = LineSet::default();
    for run in rows.chunk_by(counts_on).filter(|run| run.len() > 1 || is_tool) {
        let whole = run.iter().filter(|row| !row.near_truncation).filter_map(|row| row.number);
        whole.filter(|number| *number > 0).for_each(|number| lines.add(number, number));
    }
    let is_most = lines.count() as usize * 2 > rows.iter().filter(|row| !row.is_blank()).count();
    let is_enough = is_most || is_tool && lines.count() > 1;
    (is_enough && !claim.renumbered && !is_glob(name)).then(|| read(name, Basis::Numbered, lines))
}

fn counted(call: &Call, claims: &Claims, text: &str) -> Option<UncheckedAccess> {
    let excerpt = Excerpt::of(call, claims, text)?;
    let lines = excerpt.line_numbers();
    (!lines.is_empty()).then(|| read(&excerpt.path, Basis::Counted, lines))
}

fn asked_range(claim: &Claim) -> Option<LineSet> {
    let [Cut::Ranges(ranges)] = &claim.cuts[..] else { return None };
    let is_plain = claim.certain && claim.fidelity == Fidelity::Whole && claim.names.len() == 1;
    if !is_plain || ranges.iter().any(|&(first, last)| first.max(1) > last || last == u32::MAX) {
        return None;
    }
    let mut lines = LineSet::default();
    ranges.iter().for_each(|&(first, last)| lines.add(first.max(1), last));
    (!lines.is_empty()).then_some(lines)
}

/// The one file or folder that all the searches are given.
fn only_name<'a>(searches: &[&'a Claim]) -> Option<&'a String> {
    let name = searches.first()?.names.first()?;
    let is_only = searches.iter().all(|claim| claim.names.iter().eq([name]) && !claim.is_blind());
    (is_only && !is_glob(name)).then_some(name)
}

/// The files of a search that printed no line numbers: those that label its rows, or else the one searched.
fn unnumbered_hits(searches: &[&Claim], rows: &[Row<'_>]) -> BTreeSet<String> {
    let labelled = |row: &Row<'_>| {
        let (label, _) =
            row.text.split_once(':').filter(|(label, _)| is_a_path(label) && !row.near_truncation)?;
        searches.iter().find_map(|claim| {
            let file = path::join(claim.cwd.as_deref()?, label);
            // In a search of one file, a row is a line of it, whatever it begins with.
            let is_inside = |name: &String| {
                path::below(&file, name).is_some_and(|rest| !rest.is_empty() || claim.names.len() > 1)
            };
            (claim.names.iter().any(is_inside) && label.contains(['.', '/'])).then_some(file)
        })
    };
    let files: BTreeSet<_> = rows.iter().filter_map(labelled).collect();
    let is_a_file = |name: &&String| name.rsplit('/').next().is_some_and(|last| last.contains('.'));
    if files.is_empty() {
        only_name(searches).filter(is_a_file).cloned().into_iter().collect()
    } else {
        files
    }
}

/// Rows of the form `path:12:text` and, when one file was searched and nothing else printed, `12:text`.
fn search_hits(searches: &[&Claim], is_alone: bool, rows: &[Row<'_>]) -> Vec<UncheckedAccess> {
    let Some(cwd) = searches.first().map(|claim| claim.cwd.as_deref()) else { return Vec::new() };
    if searches.iter().any(|claim| claim.renumbered || claim.cwd.as_deref() != cwd) {
        return Vec::new();
    }
    let only_file = only_name(searches).filter(|_| is_alone);
    let has_context = searches.iter().filter_map(|claim| claim.search.as_ref()).any(|search| search.context);
    let rows = || rows.iter().filter(|row| !row.near_truncation);
    let mut hit_files: Vec<&str> = rows().filter_map(|row| Some(labelled_hit(row.text)?.0)).collect();
    hit_files.dedup();
    let mut found = BTreeMap::<(String, AccessKind), LineSet>::new();
    for row in rows() {
        let in_context = |name: &&str| {
            let (number, rest) = leading_number(row.text.strip_prefix(*name)?.strip_prefix('-')?)?;
            rest.starts_with('-').then(|| (name.to_string(), number, AccessKind::SearchContext))
        };
        let place = match (only_file.zip(row.number), row.mark) {
            (Some((name, number)), Mark::Colon) => Some((name.clone(), number, AccessKind::SearchHit)),
            (Some((name, number)), Mark::Dash) => Some((name.clone(), number, AccessKind::SearchContext)),
            // Numbered by `nl` or `cat -n` before the search, so nothing tells a hit from its context.
            (Some((name, number)), _)
                if row.text.as_bytes().get(6) == Some(&b'\t') && row.text.starts_with(' ') =>
            {
                Some((
                    name.clone(),
                    number,
                    if has_context { AccessKind::SearchContext } else { AccessKind::SearchHit },
                ))
            }
            _ => labelled_hit(row.text)
                .map(|(name, number)| (name.to_owned(), number, AccessKind::SearchHit))
                .or_else(|| hit_files.iter().find_map(in_context)),
        };
        if let Some((name, number @ 1.., kind)) = place {
            found.entry((path::join(cwd.unwrap_or_default(), &name), kind)).or_default().add(number, number);
        }
    }
    let access = |((path, kind), lines)| UncheckedAccess { path, kind, basis: Basis::Numbered, lines };
    found.into_iter().map(access).collect()
}

fn labelled_hit(text: &str) -> Option<(&str, u32)> {
    let (name, rest) = text.split_once(':')?;
    let (number, rest) = leading_number(rest)?;
    (is_a_path(name) && rest.starts_with(':')).then_some((name, number))
}

fn is_a_path(label: &str) -> bool {
    label.contains(char::is_alphabetic) && !label.contains(char::is_whitespace)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Output;

    fn shown(command: &str, output: &str) -> Vec<String> {
        let (action, output) = (Action::Shell { command: command.into() }, Output::Seen(output.into()));
        let accesses =
            unchecked_accesses(&Call { cwd: "/p".into(), action, output, ..Call::default() }, None);
        let describe = |access: &UncheckedAccess| {
            let lines: Vec<_> = access.lines.lines().collect();
            format!("{} {:?} {:?} {lines:?}", access.path, access.kind, access.basis)
        };
        accesses.iter().map(describe).collect()
    }

    #[test]
    fn lines_come_from_numbers_then_counting_then_the_range_asked_for() {
        assert_eq!(shown("nl -ba a | sed -n 7,9p", "  7\tx\n  8\ty\n"), ["/p/a Read Numbered [7, 8]"]);
        assert_eq!(shown("sed -n 4,90p a", "x\ny\n"), ["/p/a Read Counted [4, 5]"]);
        assert_eq!(
            shown("head -2 a && cat b", "x\ny\nz\n"),
            ["/p/a Read Asked [1, 2]", "/p/b Read Named []"]
        );
        assert_eq!(shown("tail -2 a", "x\ny\n"), ["/p/a Read Named []"]);
        assert_eq!(shown("git show HEAD~3:a", "x\ny\n"), [""; 0]);
    }

    #[test]
    fn a_search_gives_its_hits_and_their_context() {
        assert_eq!(
            shown("grep -rn -B1 x src", "src/a-1.py-2-y\nsrc/a-1.py:3:x\n"),
            ["/p/src/a-1.py SearchHit Numbered [3]", "/p/src/a-1.py SearchContext Numbered [2]"]
        );
        assert_eq!(shown("grep -n x a", "3:x\n"), ["/p/a SearchHit Numbered [3]"]);
        assert_eq!(shown("grep -n x a\ngrep -n y a", "3:x\n9:y\n"), ["/p/a SearchHit Numbered [3, 9]"]);
        assert_eq!(
            shown("nl -ba a | grep -A1 x", "     3\tx\n     4\ty\n"),
            ["/p/a SearchContext Numbered [3, 4]"]
        );
    }

    #[test]
    fn a_search_without_numbers_names_its_files() {
        assert_eq!(shown("cat a.py | grep -A1 x", "else:\nx\n"), ["/p/a.py SearchHit Named []"]);
        assert_eq!(shown("grep x ids.tsv", "7\tx\n"), ["/p/ids.tsv SearchHit Named []"]);
        assert_eq!(shown("grep -r x src", "src/a.py:x\nsrc/a.py:x\n"), ["/p/src/a.py SearchHit Named []"]);
    }

    #[test]
    fn a_file_that_could_not_be_opened_was_not_read() {
        assert_eq!(shown("cat a.py", "cat: a.py: No such file or directory\n"), [""; 0]);
        assert_eq!(shown("cat a.py b.py", "cat: a.py: Permission denied\nx\n"), ["/p/b.py Read Named []"]);
    }
}
