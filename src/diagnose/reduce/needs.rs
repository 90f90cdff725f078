//! Guesses which changes cannot build without which, in any language, from the names that they
//! define and use and from the nesting of their lines. A wrong guess costs runs, never the answer.

use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::atoms::{Atom, Delta, Part};
use super::file::{File, Side};
use crate::model::split_lines;

type Name<'a> = &'a [u8];

/// A name that more changes than this could supply is too common to learn from.
const MAX_SUPPLIERS: usize = 3;

/// Names that other files may use, in group 1 or later.
static SHARED: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"\b(?: def | class | fn | function\*? | func (?:\ \([^)]*\))? | struct | enum | trait | type | interface
              | mod | macro_rules! | define ) \s+ (\w+)
        | ^ (?: (?: export | pub\S* ) \s+ )? (?: const | static | let | var ) \s+ (?:mut\s+)? (\w+)
        | ^ (\w+) \s* (?: :[^=]* )? =[^=]
        | \b(?: self | this | exports ) \. (\w+) \s* =[^=]
        | ^ \w[\w\ *]*[\ *] (\w+) \( [^;]* $",
    )
});

/// Names that only the same file can use.
static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"^\s* (?: from\ \S+\ import | use ) \s+ (.*)
        | ^\s* import \s+ (.*?) (?: \ from\ .* )? \s*$
        | \b(?: const | let | var ) \s+ (?:mut\s+)? (\w+)
        | ^\s+ (\w+) \s* :?=[^=]",
    )
});

/// How compilers and interpreters say that a name is missing.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r#"(?i) (?: name | named | attribute | argument | variable | symbol:?\s+\w+ | reference\ to | identifier | property
                  | member | cannot\ find (?:\ \w+)+ | unresolved\ import | undeclared (?:\ \w+)+ | no\ (?:field|method)
                  | declaration\ of\ function | undefined: ) \s+ [^\w\s]{0,3} ([\w.:/-]+)
         | ([\w.]+) [^\w\s:]{0,3} \s (?: is\ not\ (?: defined | a\ function ) | undeclared | undefined | was\ not\ declared )"#,
    )
});

fn compiled(pattern: &str) -> Regex {
    Regex::new(&format!("(?x-u){pattern}")).expect("a valid pattern")
}

fn words(text: &[u8]) -> impl Iterator<Item = Name<'_>> {
    let words = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_' && byte.is_ascii());
    words.filter(|word| word.first().is_some_and(|first| !first.is_ascii_digit()))
}

fn captured<'a>(pattern: &Regex, text: &'a [u8]) -> Vec<Name<'a>> {
    let found = split_lines(text).flat_map(|line| pattern.captures_iter(line));
    found
        .filter_map(|groups| groups.iter().skip(1).flatten().next())
        .flat_map(|m| words(m.as_bytes()))
        .collect()
}

/// What other files call this one.
fn module_name(side: &Side) -> Option<Name<'_>> {
    let stems = side.path.as_str().rsplit('/').filter_map(|name| name.split('.').next());
    stems.map(str::as_bytes).find(|stem| !matches!(*stem, b"__init__" | b"mod" | b"index"))
}

/// The names on one side of the changes: among the added lines, or among the removed ones.
#[derive(Default)]
struct Index<'a> {
    /// The changes that hold a name on this side only.
    mentions: FxHashMap<Name<'a>, Vec<usize>>,
    /// Those among them that define it, and whether other files can see it.
    definitions: FxHashMap<Name<'a>, Vec<(usize, bool)>>,
    /// For each file, the names in all of its other side.
    settled: FxHashMap<usize, FxHashSet<Name<'a>>>,
}

impl<'a> Index<'a> {
    fn new(files: &'a [File], atoms: &[Atom], added: bool) -> Self {
        let mut index = Self::default();
        for (at, atom) in atoms.iter().enumerate() {
            let file = &files[atom.file];
            let (new, old) = ((&file.new, atom.lines.after.clone()), (&file.old, atom.lines.before.clone()));
            let ((side, lines), (other, other_lines)) = if added { (new, old) } else { (old, new) };
            index.settled.entry(atom.file).or_insert_with(|| words(other.text(other.all_lines())).collect());

            let (text, opens_file) = (side.text(lines.clone()), other.entry.is_none() && lines.start == 0);
            let mut seen: FxHashSet<Name> = words(other.text(other_lines)).collect();
            let module = if opens_file || atom.part == Part::Rename { module_name(side) } else { None };
            let shared = captured(&SHARED, text).into_iter().chain(module).map(|name| (name, true));
            for (name, shared) in shared.chain(captured(&LOCAL, text).into_iter().map(|name| (name, false))) {
                if !seen.contains(name) {
                    index.definitions.entry(name).or_default().push((at, shared));
                }
            }
            for name in words(text).filter(|name| seen.insert(name)) {
                index.mentions.entry(name).or_default().push(at);
            }
        }
        index
    }

    /// `(user, definition)` for names that exist on this side alone.
    fn uses(&self, atoms: &[Atom]) -> Vec<(usize, usize)> {
        let mut uses = Vec::new();
        for (name, definitions) in &self.definitions {
            let is_new = |at: usize| !self.settled[&atoms[at].file].contains(name);
            let mut shared: Vec<usize> =
                definitions.iter().filter(|d| d.1 && is_new(d.0)).map(|d| d.0).collect();
            shared.dedup();
            for &user in self.mentions.get(name).into_iter().flatten().filter(|&&user| is_new(user)) {
                // The nearest definition above in the same file, else one below, else the only one.
                let in_file = |at: &usize| atoms[*at].file == atoms[user].file;
                let (above, below) = definitions.split_at(definitions.partition_point(|d| d.0 <= user));
                let below = below.first().filter(|d| d.1).map(|d| d.0).filter(in_file);
                let own = above.last().map(|d| d.0).filter(in_file).or(below).filter(|&at| at != user);
                let only = if shared.len() == 1 { Some(shared[0]) } else { None };
                uses.extend(own.or(only).map(|at| (user, at)));
            }
        }
        uses
    }
}

pub(super) struct Needs<'a> {
    added: Index<'a>,
    removed: Index<'a>,
    /// For each change, those that it probably needs.
    pub guessed: Vec<Vec<usize>>,
}

impl<'a> Needs<'a> {
    pub fn new(delta: &'a Delta, atoms: &[Atom]) -> Self {
        let [added, removed] = [true, false].map(|added| Index::new(&delta.files, atoms, added));
        // A definition can go only with its users, as a user can come only with its definition.
        let going = removed.uses(atoms).into_iter().chain(nesting(delta, atoms, false));
        let coming = added.uses(atoms).into_iter().chain(nesting(delta, atoms, true));
        let mut guessed = vec![Vec::new(); atoms.len()];
        for (atom, needed) in coming.chain(going.map(|(user, definition)| (definition, user))) {
            guessed[atom].push(needed);
        }
        for needed in &mut guessed {
            needed.sort_unstable();
            needed.dedup();
        }
        Self { added, removed, guessed }
    }

    /// `(chosen, lacking)` for the names that the `output` of a broken build says are missing.
    pub fn lacked(&self, chosen: &[usize], output: &str) -> Vec<(usize, usize)> {
        let is_chosen = |at: &usize| chosen.binary_search(at).is_ok();
        let sides = |index: &Index, name: Name| -> (Vec<usize>, Vec<usize>) {
            let defining = index.definitions.get(name).into_iter().flatten().map(|d| d.0);
            let mut all: Vec<usize> =
                index.mentions.get(name).into_iter().flatten().copied().chain(defining).collect();
            all.sort_unstable();
            all.dedup();
            all.into_iter().partition(is_chosen)
        };
        let mut names = captured(&MISSING, output.as_bytes());
        names.sort_unstable();
        names.dedup();
        let mut lacked = Vec::new();
        for name in names {
            let (users, mut suppliers) = sides(&self.added, name);
            let defines = |at: &usize| {
                self.added.definitions.get(name).is_some_and(|all| all.iter().any(|d| d.0 == *at))
            };
            if suppliers.iter().any(defines) {
                suppliers.retain(defines);
            }
            if suppliers.len() <= MAX_SUPPLIERS {
                lacked.extend(users.iter().flat_map(|&user| suppliers.iter().map(move |&at| (user, at))));
            }
            let (removers, stale_users) = sides(&self.removed, name);
            if removers.len() <= MAX_SUPPLIERS {
                lacked.extend(
                    removers.iter().flat_map(|&remover| stale_users.iter().map(move |&at| (remover, at))),
                );
            }
        }
        lacked
    }
}

/// `(line, needed)` among the added lines, or the removed ones: a line needs the one that it is
/// indented under, a block's head its first line, and the two ends of a bracket each other.
fn nesting(delta: &Delta, atoms: &[Atom], added: bool) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    // The enclosing lines, as (depth, line, lacks a body), and the open brackets, as (closer, line).
    let mut heads: Vec<(usize, usize, bool)> = Vec::new();
    let mut open: Vec<(u8, usize)> = Vec::new();
    for (at, atom) in atoms.iter().enumerate() {
        if at > 0 && !atom.same_hunk(&atoms[at - 1]) {
            heads.clear();
            open.clear();
        }
        let (file, lines) = (&delta.files[atom.file], &atom.lines);
        let (line, is_edit) = if added {
            (file.new.text(lines.after.clone()), !lines.before.is_empty())
        } else {
            (file.old.text(lines.before.clone()), !lines.after.is_empty())
        };
        if atom.part != Part::Line || line.trim_ascii().is_empty() {
            continue;
        }
        // An edited line is there either way, so it nests others without needing or being needed.
        let mut link = |from: usize, to: usize| {
            let edits = |at: usize| !atoms[at].lines.before.is_empty() && !atoms[at].lines.after.is_empty();
            pairs.extend((from != to && !is_edit && !edits(from) && !edits(to)).then_some((from, to)));
        };
        let depth = line.len() - line.trim_ascii_start().len();
        heads.truncate(heads.partition_point(|head| head.0 < depth));
        if let Some((_, head, lacks_body)) = heads.last_mut() {
            link(at, *head);
            if !line.trim_ascii().starts_with(b"#") && std::mem::take(lacks_body) {
                link(*head, at);
            }
        }
        heads.push((depth, at, line.trim_ascii_end().ends_with(b":")));

        let mut rest = line;
        while let [byte, tail @ ..] = rest {
            let (in_text, is_quote) =
                (open.last().is_some_and(|top| top.0 == b'"'), rest.starts_with(b"\"\"\""));
            rest = if is_quote { &rest[3..] } else { tail };
            if in_text && is_quote || !in_text && open.last().is_some_and(|top| top.0 == *byte) {
                if let Some((_, opener)) = open.pop() {
                    link(at, opener);
                    link(opener, at);
                }
            } else if !in_text {
                let closer = b"([{".iter().zip(b")]}").find(|pair| pair.0 == byte).map(|pair| *pair.1);
                open.extend(closer.or(is_quote.then_some(b'"')).map(|closer| (closer, at)));
            }
        }
    }
    pairs
}
