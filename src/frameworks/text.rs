//! Helpers for reading what tools print.

/// A regular expression that is compiled on first use.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::frameworks::compile($source));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// Replaces Unicode's classes, which take longer to compile than a quick test takes to run.
pub(crate) fn compile(source: &str) -> regex::Regex {
    let classes =
        [(r"\w", r"[0-9A-Za-z_[^\x00-\x7f]]"), (r"\d", "[0-9]"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
    let source =
        classes.into_iter().fold(source.to_owned(), |source, (class, plain)| source.replace(class, plain));
    regex::Regex::new(&source).expect("a valid pattern")
}

/// Output as text, without colours and other terminal controls.
pub fn plain(output: &[u8]) -> String {
    let controls =
        pattern!(r"\x1b\[[0-9;:?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f]");
    controls.replace_all(&String::from_utf8_lossy(output), "").into_owned()
}

/// The lines of `output`, without the package's name that pnpm and Turborepo put before each.
pub(super) fn unprefixed(output: &str) -> Vec<&str> {
    if !output.contains("$ ") && !output.contains(": cache ") {
        return output.lines().map(str::trim_end).collect();
    }
    let announced = pattern!(r"(?m)^(\S+ [\w:-]+)\$ |^(\S+:[\w:-]+): cache (?:miss|bypass|hit)");
    let names = announced.captures_iter(output).filter_map(|found| found.get(1).or(found.get(2)));
    let prefixes: std::collections::BTreeSet<_> = names.map(|name| format!("{}: ", name.as_str())).collect();
    let bare =
        |line| prefixes.iter().find_map(|prefix| str::strip_prefix(line, prefix)).unwrap_or(line).trim_end();
    output.lines().map(bare).collect()
}

/// Each line that `heading` matches, with the lines from there to the next such line.
pub(super) fn sections<'a>(
    lines: &'a [&'a str],
    heading: &regex::Regex,
) -> Vec<(regex::Captures<'a>, &'a [&'a str])> {
    let starts: Vec<usize> = (0..lines.len()).filter(|&at| heading.is_match(lines[at])).collect();
    let ends = starts.iter().skip(1).copied().chain([lines.len()]);
    starts
        .iter()
        .zip(ends)
        .filter_map(|(&at, end)| Some((heading.captures(lines[at])?, &lines[at + 1..end])))
        .collect()
}

/// The lines of each run of a tool, and the `summary` line that ended it, if one did.
pub(super) fn runs<'a>(
    lines: &'a [&'a str],
    summary: &'a regex::Regex,
) -> impl Iterator<Item = (&'a [&'a str], Option<&'a str>)> {
    let ended = |run: &'a [&'a str]| (run, run.last().copied().filter(|line| summary.is_match(line)));
    lines.split_inclusive(|line| summary.is_match(line)).map(ended)
}

pub(super) fn until<'a>(lines: &'a [&'a str], ends: impl Fn(&str) -> bool) -> &'a [&'a str] {
    &lines[..lines.iter().position(|line| ends(line)).unwrap_or(lines.len())]
}

/// An exception's class and message.
pub(super) type Raised<'a> = (&'a str, &'a str);

/// Reads a line such as `json.JSONDecodeError: text` or `TypeError [CODE]: text`.
pub(super) fn exception(line: &str) -> Option<Raised<'_>> {
    let shape = pattern!(
        r"^(?:[\w$]+\.)*((?:[A-Z]\w*)?(?:Error|Exception|Exit|Interrupt))(?: \[\w+\])?(?::\s*(.*))?$"
    );
    let parts = shape.captures(line)?;
    Some((parts.get(1)?.as_str(), parts.get(2).map_or("", |message| message.as_str())))
}

pub(super) fn first_exception<'a>(lines: &[&'a str]) -> Option<Raised<'a>> {
    lines.iter().find_map(|line| exception(line.trim_start()))
}

/// An exception without the values that differ from one failing state to the next.
pub(super) fn described((class, message): Raised<'_>) -> String {
    let compared = pattern!(r"^(?:assert |expected |Expected |Lists differ)|[!=]=| not ");
    if message.is_empty() || class == "AssertionError" && compared.is_match(message) {
        class.to_owned()
    } else {
        format!("{class}: {}", masked(message))
    }
}

/// A message with its numbers, addresses, absolute paths and quoted data replaced. Quoted names stay.
pub(super) fn masked(message: &str) -> String {
    let varying = pattern!(
        r#"(?x) (?<name> ['"`‘] [A-Za-z_.@][\w./@:-]* ['"`’] | \bTS\d+ ) | \B'[^']*' | "[^"]*"
           | \B/[^\s:'")]+ | \b[0-9a-f]+(?:-[0-9a-f]{3,})+\b | -?\b\d[\w.]* | \b[a-f]+[0-9][0-9a-f]{4,}\b"#
    );
    let start = &message[..message.floor_char_boundary(200)];
    let replace = |found: &regex::Captures| found.name("name").map_or("_", |name| name.as_str()).to_owned();
    varying.replace_all(start.trim(), replace).into_owned()
}
