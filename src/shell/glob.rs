//! The shell's file name patterns.

pub fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// Whether `pattern` names `path`. Only `**` crosses folders, and no wildcard takes a leading dot.
pub fn glob_matches(pattern: &str, path: &str) -> bool {
    let (patterns, names): (Vec<_>, Vec<_>) = (pattern.split('/').collect(), path.split('/').collect());
    wildcard(&patterns, &names, |&pattern| pattern == "**", |pattern, name| name_matches(pattern, name))
}

enum Piece<'a> {
    Run,
    Any,
    Class(&'a str),
    Plain(char),
}

fn name_matches(pattern: &str, name: &str) -> bool {
    // A name such as `[id]` is usually meant as it is written.
    if pattern == name || !is_glob(pattern) {
        return pattern == name;
    }
    let (mut pieces, mut rest) = (Vec::new(), pattern.chars());
    while let Some(character) = rest.next() {
        pieces.push(match (character, rest.as_str().split_once(']')) {
            ('*', _) => Piece::Run,
            ('?', _) => Piece::Any,
            ('[', Some((class, after))) => {
                rest = after.chars();
                Piece::Class(class)
            }
            _ => Piece::Plain(character),
        });
    }
    let takes = |piece: &Piece<'_>, &character: &char| match *piece {
        Piece::Run | Piece::Any => true,
        Piece::Plain(plain) => plain == character,
        Piece::Class(class) => {
            let members: Vec<char> = class.strip_prefix(['!', '^']).unwrap_or(class).chars().collect();
            let in_range = |range: &[char]| range[1] == '-' && (range[0]..=range[2]).contains(&character);
            (members.contains(&character) || members.windows(3).any(in_range))
                != class.starts_with(['!', '^'])
        }
    };
    (pattern.starts_with('.') || !name.starts_with('.'))
        && wildcard(&pieces, &name.chars().collect::<Vec<_>>(), |piece| matches!(piece, Piece::Run), takes)
}

/// Backtracks only to the last run, which is enough and cannot explode.
fn wildcard<P, T>(
    pattern: &[P],
    items: &[T],
    is_run: impl Fn(&P) -> bool,
    takes: impl Fn(&P, &T) -> bool,
) -> bool {
    let (mut piece, mut item, mut retry) = (0, 0, None);
    while item < items.len() {
        match (pattern.get(piece), retry) {
            (Some(run), _) if is_run(run) => (piece, retry) = (piece + 1, Some((piece + 1, item))),
            (Some(one), _) if takes(one, &items[item]) => (piece, item) = (piece + 1, item + 1),
            (_, Some((after_run, from))) => {
                (piece, item, retry) = (after_run, from + 1, Some((after_run, from + 1)))
            }
            (_, None) => return false,
        }
    }
    pattern[piece..].iter().all(is_run)
}
