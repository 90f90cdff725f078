//! The lines that a call showed, judged by its text and output alone, for when the files are not at hand.

use std::collections::BTreeMap;

use super::claims::{claims, with_earlier_action};
use super::excerpt::Excerpt;
use super::output::{Mark, Row, leading_number, rows};
use crate::model::{AccessKind, Action, Call, LineSet, path};
use crate::shell::{Claim, Claims, Cut, Fidelity, Manner, is_glob};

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

pub fn unchecked_accesses(call: &Call) -> Vec<UncheckedAccess> {
    let text = call.output.text();
    if matches!(call.action, Action::Edit(_)) || text.is_some_and(|text| text.trim_ascii().is_empty()) {
        return Vec::new();
    }
    let is_part_of_earlier = call.output_of.is_some();
    let call = &*with_earlier_action(call);
    let claims = claims(call);
    let rows = rows(text.unwrap_or_default(), &[]);
    let shows_files = |claim: &&Claim| claim.manner == Manner::Print && !claim.old;
    let (searches, prints): (Vec<_>, Vec<_>) =
        claims.claims.iter().filter(shows_files).partition(|claim| claim.search.is_some());

    let mut found = search_hits(&searches, prints.is_empty(), &rows);
    if let (Some(text), [only], []) = (text, &prints[..], &searches[..])
        && !call.failed
        && let Some(read) = numbered(call, only, &rows)
            .or_else(|| if is_part_of_earlier { None } else { counted(call, &claims, text) })
    {
        return vec![read];
    }
    let is_whole = !call.failed && !is_part_of_earlier && !rows.iter().any(|row| row.near_truncation);
    for claim in prints {
        let asked = if is_whole { asked_range(claim) } else { None };
        found.extend(claim.names.iter().filter(|name| !is_glob(name)).map(|name| match &asked {
            Some(lines) => read(name, Basis::Asked, lines.clone()),
            None => read(name, Basis::Named, LineSet::default()),
        }));
    }
    found
}

fn read(path: &str, basis: Basis, lines: LineSet) -> UncheckedAccess {
    UncheckedAccess { path: path.to_owned(), kind: AccessKind::Read, basis, lines }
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

/// Rows of the form `path:12:text` and, when one file was searched and nothing else printed, `12:text`.
fn search_hits(searches: &[&Claim], is_alone: bool, rows: &[Row<'_>]) -> Vec<UncheckedAccess> {
    let Some(cwd) = searches.first().map(|claim| claim.cwd.as_deref()) else { return Vec::new() };
    if searches.iter().any(|claim| claim.renumbered || claim.cwd.as_deref() != cwd) {
        return Vec::new();
    }
    let only_file = match searches {
        [Claim { names, .. }] if is_alone && names.len() == 1 && !is_glob(&names[0]) => Some(&names[0]),
        _ => None,
    };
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
    let is_a_path = name.contains(char::is_alphabetic) && !name.contains(char::is_whitespace);
    (is_a_path && rest.starts_with(':')).then_some((name, number))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Output;

    fn shown(command: &str, output: &str) -> Vec<String> {
        let (action, output) = (Action::Shell { command: command.into() }, Output::Seen(output.into()));
        let accesses = unchecked_accesses(&Call { cwd: "/p".into(), action, output, ..Call::default() });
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
    }
}
